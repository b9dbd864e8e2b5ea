//! What holds or blocks a plan, and what is never touched.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Env, stock_csv};

fn fifty_records() -> Env {
    let env = Env::synced(&stock_csv(0..50, 1));
    env.configure("delete_missing: true");
    env
}

#[test]
fn deleting_10_of_50_is_held_even_with_yes_and_applies_once_when_approved() {
    let env = fifty_records();
    let id = env.plan_id(&stock_csv(10..50, 1));
    let held = env.run_dry("apply --yes").exits(3);
    assert_eq!(
        held.stderr,
        format!(
            "held: items: the plan would delete 10 of 50 records (20%); `max_delete_share` is 10%\n\
             hint: if that is what you want, run `rowplan apply {id} --approve`\n"
        )
    );
    env.run_dry(&format!("apply {id} --yes")).exits(3);
    env.run_dry("plan").exits(0);
    env.run_dry("plan --detailed-exitcode").exits(3);

    env.run(&format!("apply {id} --approve")).exits(0);
    assert_eq!(env.records("Items").len(), 40);
    env.run_dry(&format!("apply {id} --approve")).fails("was already applied");
}

#[test]
fn deleting_exactly_the_share_is_not_held() {
    let env = fifty_records();
    env.apply(&stock_csv(5..50, 1)).exits(0);
    assert_eq!(env.records("Items").len(), 45);
}

#[test]
fn each_count_limit_holds_one_past_it() {
    let env = fifty_records();
    env.write("items.csv", stock_csv(2..53, 2));
    for (limit, planned) in
        [("max_creates", 3), ("max_updates", 48), ("max_deletes", 2), ("max_api_calls", 10)]
    {
        env.configure(&format!("delete_missing: true\nguardrails: {{{limit}: {planned}}}"));
        env.run("plan --detailed-exitcode").exits(2);
        env.configure(&format!("delete_missing: true\nguardrails: {{{limit}: {}}}", planned - 1));
        env.run_dry("apply --yes").exits(3).says(&format!("`{limit}` is {}", planned - 1));
    }
}

#[test]
fn an_empty_source_changes_nothing_and_says_so() {
    let env = fifty_records();
    for (file, content) in [
        ("a.csv", ""),
        ("a.csv", "SKU,Stock\n"),
        ("a.csv", "SKU,Stock\n,\n"),
        ("a.json", "[]"),
        ("a.jsonl", "\n"),
    ] {
        env.configure(&format!(
            "source: {{file: {file}}}\ndelete_missing: true\nguardrails: {{max_delete_share: 100%}}"
        ));
        env.write(file, content);
        env.run_dry("apply --yes").exits(0).says("the source is empty");
    }
}

#[test]
fn a_key_shared_by_two_rows_or_two_records_blocks_the_plan_and_names_them() {
    let env = Env::new();
    env.add(json!({ "SKU": "Z9" }));
    env.add(json!({ "SKU": "Z9 " }));
    env.write("items.csv", "SKU\nCafé\nB2\n Cafe\u{301}\n");
    assert_snapshot!(env.run_dry("apply --yes").exits(1), @"
    items → Items (appTestBase000001, [server]): blocked
    --- stderr
    error: items: the source has 1 duplicate key: `Café` (rows 2, 4)
    hint: remove the extra rows, or add a field to `key` that tells them apart
    error: items: the table has 1 duplicate key: `Z9` (records [record], [record])
    hint: remove the extra records, or add a field to `key` that tells them apart
    ");
}

#[test]
fn keys_match_as_their_types_trimmed_and_composed() {
    let env = Env::new();
    env.add(json!({ "SKU": " Cafe\u{301} ", "Stock": 7, "Launched": "2026-01-31", "Price": 1 }));
    env.configure("key: [SKU, Stock, Launched]");
    env.apply("SKU,Stock,Launched,Price\nCafé,07.0,31 Jan 2026,2\nCafé,8,2026-01-31,3\n").exits(0);
    assert_eq!(env.items("SKU,Stock,Price"), " Cafe\u{301} |7|2; Café|8|3");
}

#[test]
fn leading_zeros_tell_text_keys_apart() {
    assert_eq!(Env::synced("SKU\n00123\n123\n").items("SKU"), "00123; 123");
}

#[test]
fn a_match_but_for_letter_case_blocks_the_plan_until_key_case_says_which() {
    let env = Env::synced("SKU,Stock\nab1,1\n");
    env.plan("SKU,Stock\nAB1,2\n").fails("`AB1` (row 2) and `ab1`").says("key_case");
    env.configure("key_case: insensitive");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), "ab1|2");
    env.configure("key_case: sensitive");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), "AB1|2; ab1|2");
}

#[test]
fn a_record_with_a_blank_key_is_never_touched() {
    let env = Env::synced("SKU\nA1\n");
    env.add(json!({ "Name": "draft" }));
    env.add(json!({ "SKU": " ", "Name": "draft" }));
    env.configure("delete_missing: true\nguardrails: {max_delete_share: 100%}");
    env.run_dry("apply --yes").exits(0).says("the key is blank: 2 records");
}

#[test]
fn a_row_with_a_blank_key_is_skipped_and_holds_a_plan_that_deletes() {
    let env = fifty_records();
    env.write("items.csv", stock_csv(0..50, 1) + ",5\n");
    env.run_dry("apply --yes").exits(4).says("row 52: column `SKU` is blank");
    env.write("items.csv", stock_csv(1..50, 1) + ",5\n");
    env.run_dry("plan --detailed-exitcode")
        .exits(3)
        .says("no readable key may be their source (row 51)");
    env.run_dry("apply --yes").exits(3);
}

#[test]
fn an_invalid_row_protects_its_record_and_the_others_are_written() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,2\n");
    env.configure("delete_missing: true\nguardrails: {max_delete_share: 100%}");
    env.apply("SKU,Stock\nA1,n/a\nB2,3\n")
        .exits(4)
        .says("row 2 (A1): column `Stock` holds `n/a`, which is not a number");
    assert_eq!(env.items("SKU,Stock"), "A1|1; B2|3");
}

#[test]
fn matching_sees_the_whole_table_and_deleting_only_the_view() {
    let env = Env::synced("SKU,Active,Stock\nA1,yes,1\nB2,yes,1\nC3,no,1\nD4,no,1\n");
    env.configure_with(
        ", view: On sale",
        "delete_missing: true\nguardrails: {max_delete_share: 49%}",
    );
    let id = env.plan_id("SKU,Stock\nA1,1\nC3,9\n");
    env.run("apply --yes").exits(3).says("delete 1 of 2 records (50%)");
    env.run(&format!("apply {id} --approve")).exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|1; C3|9; D4|1");
}
