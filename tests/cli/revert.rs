//! Taking a run back.

use insta::assert_snapshot;
use rowplan::sandbox::{Effect, Operation, Options};
use serde_json::json;

use crate::support::{BASE, DELETING, Env, stock_csv};

#[test]
fn a_deleted_record_returns_with_every_plain_field() {
    let choices = json!({ "choices": ["a", "b"] });
    let cells = [
        ("singleLineText", json!(" spaced ")),
        ("multilineText", json!("two\r\nlines")),
        ("richText", json!("**bold**\n")),
        ("email", json!("shop@example.com")),
        ("url", json!("https://example.com")),
        ("phoneNumber", json!("+1 555")),
        ("number", json!(0)),
        ("currency", json!(0.1 + 0.2)),
        ("percent", json!(0.125)),
        ("duration", json!(90.5)),
        ("rating", json!(4)),
        ("checkbox", json!(true)),
        ("date", json!("2026-01-31")),
        ("dateTime", json!("2026-01-31T08:30:00.000Z")),
        ("singleSelect", json!("b")),
        ("multipleSelects", json!(["b", "a"])),
        ("singleCollaborator", json!({ "id": "usr00000000000001" })),
        ("multipleCollaborators", json!([{ "id": "usr00000000000002" }])),
        ("barcode", json!({ "text": "0123", "type": "upce" })),
    ];
    let mut fields = vec![json!({ "name": "SKU", "type": "singleLineText" })];
    fields.extend(
        cells.iter().map(|(kind, _)| json!({ "name": kind, "type": kind, "options": choices })),
    );
    let env = Env::with(
        json!({ "id": BASE, "tables": [{ "name": "Items", "fields": fields }] }),
        Options::default(),
    );
    let record: serde_json::Value = cells.into_iter().chain([("SKU", json!("A1"))]).collect();
    env.add(record.clone());

    env.configure(DELETING);
    env.apply("SKU\nB2\n").exits(0).says("1 deleted");
    env.run("revert last --yes").exits(0);
    let records = env.records("Items");
    assert_eq!((records.len(), &records[0]["fields"]), (1, &record));
}

#[test]
fn a_revert_keeps_what_people_changed_since_until_it_is_forced() {
    let env = Env::synced("SKU,Price,Stock\nA1,10,1\nB2,20,2\n");
    env.apply("SKU,Price,Stock\nA1,11,1\nB2,21,3\nC3,30,\n").exits(0);
    let run = env.last_run();
    env.edit("B2", json!({ "Price": 25 }));
    env.edit("C3", json!({ "Notes": "ordered" }));

    assert_snapshot!(env.run("revert last --yes").exits(4), @"
    items → Items (appTestBase000001, [server]): 0 to create, 2 to update, 0 to delete, 0 unchanged, 2 skipped

    ~ Update 2
      SKU  Field  Change
      A1   Price  11 → 10
      B2   Stock  3 → 2

    ! Kept 2
      C3: edited since (Notes); `revert [run] --force` deletes it
      B2: edited since (Price); `revert [run] --force` overwrites the edit

    Plan [plan] reverts run [run] and takes 2 API calls, about 1 s.
    items: 0 created, 2 updated, 0 deleted, 2 skipped (2 API calls)
    Run [run]. To take it back: `rowplan revert [run]`
    ");
    assert_eq!(env.items("SKU,Price,Stock"), "A1|10|1; B2|25|2; C3|30|");
    env.run(&format!("revert {run} --yes --force")).exits(0);
    assert_eq!(env.items("SKU,Price,Stock"), "A1|10|1; B2|20|2");
}

#[test]
fn nothing_is_undone_twice() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,1\n");
    env.configure(DELETING);
    env.apply("SKU,Stock\nA1,2\n").exits(0);
    let run = env.last_run();
    env.run(&format!("revert {run} --yes")).exits(0);
    env.edit("A1", json!({ "Stock": 2 }));
    env.remove("B2");
    env.run_dry(&format!("revert {run} --yes")).exits(0).says("No changes.");
}

#[test]
fn an_older_run_follows_a_record_to_its_new_id_and_a_revert_can_be_reverted() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,1\n");
    env.configure(DELETING);
    env.apply("SKU,Stock\nA1,1\nB2,2\n").exits(0);
    let update = env.last_run();
    env.apply("SKU,Stock\nA1,1\n").exits(0);
    for expected in ["A1|1; B2|2", "A1|1", "A1|1; B2|2"] {
        env.run("revert last --yes").exits(0);
        assert_eq!(env.items("SKU,Stock"), expected);
    }
    env.run(&format!("revert {update} --yes")).exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|1; B2|1");
}

#[test]
fn a_deleted_record_whose_key_is_taken_again_is_not_doubled() {
    let env = Env::synced("SKU\nA1\nB2\n");
    env.configure(DELETING);
    env.apply("SKU\nA1\n").exits(0);
    env.add(json!({ "SKU": "B2", "Name": "typed again" }));
    env.run_dry("revert last --yes --force").exits(4).says("B2: another record has its key now");
}

#[test]
fn guardrails_do_not_hold_a_revert_and_it_needs_no_source() {
    let env = Env::synced(&stock_csv(0..30, 1));
    env.configure("source: {file: gone.csv}\nguardrails: {max_deletes: 0}");
    env.run_dry("revert last").fails("no terminal");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn there_is_nothing_to_revert_before_a_run_has_written() {
    Env::new().run("revert last --yes").fails("no run of this config has written anything");
}

#[test]
fn a_run_that_was_redone_can_be_reverted_again() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,1\n");
    env.configure(DELETING);
    env.apply("SKU,Stock\nA1,2\nC3,1\n").exits(0);
    let run = env.last_run();
    env.run("revert last --yes").exits(0);
    env.run("revert last --yes").exits(0).says(&format!("so this does run {run} again"));
    env.run(&format!("revert {run} --yes")).exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|1; B2|1");
}

#[test]
fn a_record_that_stood_beside_its_twin_in_other_letter_case_can_come_back() {
    let env = Env::synced("SKU\nabc\n");
    env.add(json!({ "SKU": "ABC" }));
    env.configure(DELETING);
    env.run("apply --yes").exits(0).says("1 deleted");
    env.run_dry("revert last --yes").exits(4).says("in other letter case");
    env.run("revert last --yes --force").exits(0);
    assert_eq!(env.items("SKU"), "ABC; abc");
}

#[test]
fn last_does_not_slip_to_the_run_before_one_that_turns_out_to_have_written_nothing() {
    let env = Env::synced("SKU\nA1\n");
    env.fail(Operation::Create, 0, 1, Effect::Refuse(500, "SERVER_ERROR".into()));
    env.apply("SKU\nA1\nB2\n").exits(4).says("1 uncertain");
    env.run_dry("revert last --yes").exits(0).says("wrote nothing");
    assert_eq!(env.items("SKU"), "A1");
}

#[test]
fn a_created_record_that_gets_a_comment_after_the_revert_was_planned_stays() {
    let env = Env::synced("SKU\nA1\nB2\n");
    let plan = env.run_dry("revert last --format json").json()["plan"]["id"].clone();
    env.sandbox.act("POST", &(env.url_of("A1") + "/comments"), json!({ "text": "keep" })).unwrap();

    env.run(&format!("apply {} --yes", plan.as_str().unwrap()))
        .exits(4)
        .says("someone commented on it");
    assert_eq!(env.items("SKU"), "A1");
}
