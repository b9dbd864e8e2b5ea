//! The modes, and the settings that change what a row or its absence means.

use rowplan::sandbox::Operation;
use serde_json::json;

use crate::support::{Env, stock_csv};

const ANY_SHARE: &str = "guardrails: {max_delete_share: 100%}";

/// Applies `csv` to a table of A1 and B2, checks that it converges and reverts, and returns the table between.
fn outcome(settings: &str, csv: &str) -> String {
    let env = Env::synced("SKU,Name,Stock\nA1,Bolt,1\nB2,Nut,2\n");
    let before = env.items("SKU,Name,Stock");
    env.configure(&format!("{settings}\n{ANY_SHARE}"));
    env.apply(&csv.replace("$A1", &env.id_of("A1")).replace("$B2", &env.id_of("B2"))).exits(0);
    let after = env.items("SKU,Name,Stock");
    env.assert_converged();
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), before);
    after
}

#[test]
fn update_skips_and_lists_the_rows_with_no_record() {
    assert_eq!(outcome("mode: update", "SKU,Stock\nA1,5\nC3,5\n"), "A1|Bolt|5; B2|Nut|2");
    let env = Env::new();
    env.configure("mode: update");
    env.plan("SKU\nC3\n").says("1 skipped").says("row 2 (C3): no record has this key");
}

#[test]
fn create_with_a_key_adds_only_the_rows_not_yet_there() {
    assert_eq!(outcome("mode: create", "SKU,Stock\nA1,5\nC3,5\n"), "A1|Bolt|1; B2|Nut|2; C3||5");
}

#[test]
fn create_with_no_key_adds_every_row_each_time_without_reading_the_table() {
    let env = Env::new();
    env.configure("mode: create\nkey: []");
    env.plan("Name\nlog\nlog\n").says("every apply creates these rows again");
    assert!(env.calls(Operation::Read).is_empty());
    env.run("apply --yes").exits(0);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("Name"), "log; log; log; log");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("Name"), "log; log");
}

#[test]
fn delete_removes_the_records_that_the_rows_name_whatever_else_they_hold() {
    assert_eq!(outcome("mode: delete", "SKU,Stock\nA1,n/a\nC3,5\n"), "B2|Nut|2");
}

#[test]
fn per_row_does_what_each_row_says_and_skips_what_it_does_not_know() {
    let csv =
        "Operation,SKU,Stock\nUPDATE,A1,5\n delete ,B2,n/a\n,C3,5\ninsert,D4,5\nupsert,E5,5\n";
    assert_eq!(outcome("mode: per_row", csv), "A1|Bolt|5; C3||5; D4||5");
}

#[test]
fn truncate_leaves_exactly_the_rows_by_key_or_by_content() {
    assert_eq!(outcome("mode: truncate", "SKU,Stock\nA1,5\nC3,5\n"), "A1|Bolt|5; C3||5");
    assert_eq!(
        outcome("mode: truncate\nkey: []", "SKU,Stock\nA1,1\nA1,1\nB2,3\n,4\n"),
        "A1|Bolt|1; A1||1; B2||3; ||4"
    );
}

#[test]
fn record_ids_stand_in_for_a_key() {
    let by_id = "key: []\nrecord_id: true";
    assert_eq!(outcome(by_id, "airtable_record_id,SKU\n$A1,Z9\n,C3\n"), "B2|Nut|2; Z9|Bolt|1");
    assert_eq!(outcome("key: []\nrecord_id: id\nmode: delete", "id\n$B2\n"), "A1|Bolt|1");

    let env = Env::synced("SKU\nA1\nB2\n");
    env.configure(&format!("{by_id}\nmode: per_row\n{ANY_SHARE}"));
    env.plan("operation,airtable_record_id,SKU\nupdate,rec00000000000000,X\n")
        .fails("are not in the table: `rec00000000000000` (row 2)");
    let id = env.id_of("A1");
    env.apply(&format!("operation,airtable_record_id,SKU\ninsert,,C3\ndelete,{id},\ndelete,,B2\n"))
        .exits(0)
        .says("row 4: it has no record id");
    assert_eq!(env.items("SKU"), "B2; C3");
    env.run("revert last --yes").exits(0);
    env.apply(&format!("operation,airtable_record_id,SKU\nupdate,{id},A2\n")).exits(0);
    assert_eq!(env.items("SKU"), "A2; B2", "the id is followed to the record that came back");
}

#[test]
fn a_computed_field_can_be_the_key_where_nothing_is_created() {
    assert_eq!(
        outcome("mode: update\nkey: Serial", "Serial,Stock\n002,9\n"),
        "A1|Bolt|1; B2|Nut|9"
    );
    assert_eq!(outcome("mode: delete\nkey: Serial", "Serial\n1\n"), "B2|Nut|2");
}

#[test]
fn unlisted_fields_clear_replaces_the_record() {
    assert_eq!(outcome("unlisted_fields: clear", "SKU,Stock\nA1,5\n"), "A1||5; B2|Nut|2");
    assert_eq!(
        outcome("unlisted_fields: clear\nfields: {Stock: n}", "SKU,n,Name\nA1,5,x\n"),
        "A1||5; B2|Nut|2"
    );
}

#[test]
fn mark_missing_sets_cells_instead_of_deleting_under_the_same_guardrail() {
    assert_eq!(
        outcome("mark_missing: {Name: gone, Stock: null}", "SKU\nA1\n"),
        "A1|Bolt|1; B2|gone|"
    );
    let env = Env::synced(&stock_csv(0..10, 1));
    env.configure("mark_missing: {Size: S}");
    env.apply(&stock_csv(2..10, 1)).exits(3).says("would mark as missing 2 of 10 records (20%)");
    env.configure("mark_missing: {Size: XL}");
    env.run("plan").fails("`mark_missing` sets Size to `XL`, which is not an option");
}

#[test]
fn the_deletion_share_and_an_empty_source_hold_in_every_mode_that_removes() {
    let cases = [
        ("mode: delete", stock_csv(0..2, 1)),
        ("mode: truncate", stock_csv(2..10, 1)),
        ("mode: truncate\nkey: []", stock_csv(2..10, 1)),
        ("mode: per_row", "SKU,operation\nA0000,delete\nA0001,delete\n".to_owned()),
    ];
    let env = Env::synced(&stock_csv(0..10, 1));
    for (mode, csv) in cases {
        env.configure(mode);
        env.write("items.csv", &csv);
        env.run_dry("apply --yes").exits(3).says("would delete 2 of 10 records");
        env.write("items.csv", csv.lines().next().unwrap());
        env.run_dry("apply --yes").exits(0).says("the source is empty");
    }
}

#[test]
fn an_invalid_row_holds_a_truncate_by_content_because_its_record_is_not_known() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,2\n");
    env.configure(&format!("mode: truncate\nkey: []\n{ANY_SHARE}"));
    env.write("items.csv", "SKU,Stock\nA1,1\nB2,n/a\n");
    env.run_dry("apply --yes").exits(3);
}

#[test]
fn delete_leaves_a_named_record_that_is_not_in_the_view() {
    let env = Env::new();
    env.add(json!({ "SKU": "A1" }));
    env.configure_with(", view: On sale", &format!("mode: delete\n{ANY_SHARE}"));
    env.write("items.csv", "SKU\nA1\n");
    env.run_dry("apply --yes").exits(0).says("its record is not in the view");
}
