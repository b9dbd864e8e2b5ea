//! Batches that Airtable turns down, and records that vanish under a batch.

use rowplan::sandbox::Operation::{Create, Delete, Read, Update};
use rowplan::sandbox::{Effect, Options};
use serde_json::json;

use crate::support::{BASE, Env, Output, field, stock_csv};

/// 100 rows, of which those in `bad` name somebody who is not in the base.
fn with_strangers(settings: &str, bad: &[usize]) -> (Env, Output) {
    let people =
        json!([{ "id": "usr00000000000001", "email": "buyer@example.com", "name": "Buyer" }]);
    let fields = [field("SKU", "singleLineText"), field("Owner", "singleCollaborator")];
    let env = Env::with(
        json!({ "id": BASE, "collaborators": people, "tables": [{ "name": "Items", "fields": fields }] }),
        Options::default(),
    );
    env.configure_with(", request_interval_ms: 30", settings);
    let row =
        |n| format!("A{n},{}@example.com\n", if bad.contains(&n) { "stranger" } else { "buyer" });
    let output = env.apply(&format!("SKU,Owner\n{}", (0..100).map(row).collect::<String>()));
    (env, output)
}

#[test]
fn a_rejected_batch_is_halved_until_the_message_names_the_row_the_field_and_the_reason() {
    let (env, output) = with_strangers("", &[7]);
    output.exits(4).says("1 rejected").says(
        "error: items: A7 (row 9): cannot create records in Items: Airtable returned 422 INVALID_VALUE_FOR_COLUMN: Field \"Owner\" cannot accept",
    );
    let written = env.items("SKU");
    assert!(
        (0..25).all(|n| written.split("; ").any(|sku| sku == format!("A{n}")) == (n != 7)),
        "{written}"
    );
    assert!(env.records("Items").len() < 99, "`stop` starts no further batch");
}

#[test]
fn on_rejected_skip_goes_on_until_max_rejected_batches() {
    let (env, output) = with_strangers("on_rejected: skip", &[7, 8, 60]);
    output.exits(4).says("97 created").says("3 rejected");
    env.run("show last").says("A60").says("rejected: ");
    let (_, output) = with_strangers("on_rejected: skip\nmax_rejected_batches: 1", &[7, 99]);
    output.exits(4).says("1 rejected").says("not sent");
}

#[test]
fn an_error_that_no_row_causes_stops_at_once_unhalved_and_says_what_to_change() {
    let errors = [
        (403, "INVALID_PERMISSIONS", "the table is synced from elsewhere"),
        (422, "TOO_MANY_RECORDS_IN_BASE", "the base is full"),
        (422, "UNKNOWN_FIELD_NAME", "plan again"),
    ];
    for (status, kind, hint) in errors {
        let env = Env::new();
        env.configure("on_rejected: skip");
        env.fail(Create, 0, 99, Effect::Refuse(status, kind.into()));
        env.apply(&stock_csv(0..25, 1)).fails(kind).says(hint);
        assert_eq!(env.calls(Create).len(), 1);
    }
}

/// Deletes A0003 while the first write of that kind is on its way.
fn apply_while_one_vanishes(env: &Env, operation: rowplan::sandbox::Operation) -> Output {
    env.fail(operation, 0, 1, Effect::Delay(700));
    let run = env.command("apply --yes").spawn().unwrap();
    env.wait_for(|| !env.calls(operation).is_empty());
    env.remove("A0003");
    run.wait_with_output().unwrap().into()
}

#[test]
fn a_record_that_vanishes_under_an_update_does_not_cost_the_rest_of_its_batch() {
    let env = Env::synced(&stock_csv(0..10, 1));
    env.write("items.csv", stock_csv(0..10, 2));
    apply_while_one_vanishes(&env, Update)
        .exits(4)
        .says("9 updated")
        .says("it was deleted after the plan was made");
}

#[test]
fn a_record_that_someone_else_deletes_under_our_batch_is_not_brought_back_by_a_revert() {
    let env = Env::synced(&stock_csv(0..6, 1));
    env.configure(crate::support::DELETING);
    env.write("items.csv", stock_csv(5..6, 1));
    apply_while_one_vanishes(&env, Delete).exits(0).says("4 deleted, 1 already so");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "A0000; A0001; A0002; A0004; A0005");
}

#[test]
fn what_a_refused_batch_of_deletes_did_all_the_same_belongs_to_the_run() {
    let env = Env::synced(&stock_csv(0..6, 1));
    env.configure(crate::support::DELETING);
    env.fail(Delete, 0, 1, Effect::FailAfter(404));
    env.apply(&stock_csv(5..6, 1)).exits(0).says("5 deleted");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.records("Items").len(), 6);
}

#[test]
fn after_a_rate_limit_pause_records_are_read_again_before_they_are_written() {
    let env = Env::synced(&stock_csv(0..5, 1));
    env.configure_with(", rate_limit_backoff_ms: 1000", "");
    env.write("items.csv", stock_csv(0..5, 2));
    env.fail(Update, 0, 1, Effect::RateLimited);
    let run = env.command("apply --yes").spawn().unwrap();
    env.wait_for(|| !env.calls(Update).is_empty());
    env.edit("A0003", json!({ "Stock": 9 }));
    Output::from(run.wait_with_output().unwrap()).exits(4).says("4 updated");
    assert_eq!(env.items("Stock"), "2; 2; 2; 2; 9");
}

#[test]
fn the_safeguards_add_a_tenth_to_the_calls_of_2000_updates() {
    let env = Env::synced(&stock_csv(0..2000, 1));
    assert_eq!(
        (env.calls(Read).len(), env.calls(Create).len()),
        (1, 80),
        "and nothing to a first load"
    );
    env.write("items.csv", stock_csv(0..2000, 2));
    let report = env.run("apply --yes --format json").exits(0).json();
    assert_eq!(
        (env.calls(Update).len(), &report["run"]["syncs"][0]["api_calls"]),
        (200, &json!(220))
    );
}
