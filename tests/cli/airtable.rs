//! What goes over the wire, and what happens when the server misbehaves.

use std::time::Duration;

use rowplan::sandbox::Operation::{Create, Delete, Read, Schema, Update};
use rowplan::sandbox::{Call, Effect, Options};
use serde_json::json;

use crate::support::{Env, base, stock_csv};

fn sizes(calls: &[Call], status: u16) -> Vec<usize> {
    let calls = calls.iter().filter(|call| call.status == status);
    let mut sizes: Vec<usize> =
        calls.map(|call| call.body["records"].as_array().unwrap().len()).collect();
    sizes.sort_by(|a, b| b.cmp(a));
    sizes
}

fn refuse(status: u16, kind: &str) -> Effect {
    Effect::Refuse(status, kind.to_owned())
}

#[test]
fn a_first_load_takes_two_reads_and_full_batches_of_25() {
    let env = Env::synced(&stock_csv(0..60, 1));
    assert_eq!(sizes(&env.calls(Create), 200), [25, 25, 10]);
    assert_eq!(env.sandbox.calls().len(), 5);
}

#[test]
fn creates_fall_back_to_10_and_the_next_run_starts_there() {
    let env = Env::with(base(), Options { max_creates: 10, ..Options::default() });
    env.apply(&stock_csv(0..60, 1)).exits(0);
    assert_eq!(sizes(&env.calls(Create), 200), [10; 6]);
    let refused = sizes(&env.calls(Create), 422);
    env.apply(&stock_csv(0..120, 1)).exits(0);
    assert_eq!((sizes(&env.calls(Create), 422), env.records("Items").len()), (refused, 120));
}

#[test]
fn batch_size_caps_every_write_and_a_body_too_large_is_halved() {
    let env = Env::new();
    env.configure_with(", batch_size: 8", "");
    env.fail(Create, 0, 1, refuse(413, "REQUEST_TOO_LARGE"));
    env.apply(&stock_csv(0..8, 1)).exits(0);
    env.apply(&stock_csv(0..9, 2)).exits(0);
    assert_eq!(
        (sizes(&env.calls(Create), 200), sizes(&env.calls(Update), 200)),
        (vec![4, 4, 1], vec![8])
    );
}

#[test]
fn only_changed_cells_are_sent_by_field_id_and_null_clears() {
    let env = Env::synced("SKU,Name,Stock,Size\nA1,Bolt,1,S\nB2,Nut,2,M\n");
    env.apply("SKU,Name,Stock,Size\nA1,Bolt,5,\nB2,Nut,2,M\n").exits(0);
    let body = &env.calls(Update)[0].body;
    let fields = body["records"][0]["fields"].as_object().unwrap();
    assert_eq!(sizes(&env.calls(Update), 200), [1]);
    assert!(fields.keys().all(|id| id.starts_with("fld")), "{body}");
    assert_eq!(fields.values().collect::<Vec<_>>(), [&json!(5), &json!(null)]);
}

#[test]
fn a_rate_limit_429_pauses_and_loses_and_doubles_nothing() {
    let env = Env::new();
    env.fail(Read, 0, 1, Effect::RateLimited);
    env.fail(Create, 1, 1, Effect::RateLimited);
    env.apply(&stock_csv(0..60, 1)).exits(0).says("Airtable's rate limit was hit");
    assert_eq!(env.records("Items").len(), 60);
    env.assert_converged();
}

#[test]
fn with_no_pacing_a_real_lockout_is_waited_out_and_the_pace_slows() {
    let options =
        Options { rate_limit: Some(5), lockout: Duration::from_millis(300), ..Options::default() };
    let env = Env::with(base(), options);
    env.configure_with(", rate_limit_backoff_ms: 1100", "");
    env.apply(&stock_csv(0..200, 1)).exits(0);
    assert_eq!((env.records("Items").len(), sizes(&env.calls(Create), 200)), (200, vec![25; 8]));
}

#[test]
fn a_rate_limit_that_never_lifts_ends_the_run_after_the_retries() {
    let env = Env::new();
    env.configure_with(", rate_limit_max_retries: 1", "");
    env.fail(Create, 0, 99, Effect::RateLimited);
    env.apply("SKU\nA1\n").fails("429 RATE_LIMIT_REACHED").says("1 not sent");
    assert_eq!(env.calls(Create).len(), 2);
}

#[test]
fn a_spent_quota_stops_at_once_and_what_was_written_can_be_reverted() {
    let env = Env::new();
    env.configure_with(", request_interval_ms: 200", "");
    env.fail(Create, 1, 1, Effect::QuotaSpent);
    env.apply(&stock_csv(0..200, 1))
        .exits(4)
        .says("monthly API calls are spent")
        .says("25 created")
        .says("175 not sent");
    env.configure("");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn a_failed_read_is_tried_again_but_never_taken_for_the_end_of_the_table() {
    let env = Env::synced(&stock_csv(0..150, 1));
    env.fail(Schema, 0, 1, refuse(502, "BAD_GATEWAY"));
    env.fail(Read, 1, 1, refuse(500, "SERVER_ERROR"));
    env.assert_converged();
    env.fail(Read, 1, 99, refuse(500, "SERVER_ERROR"));
    env.run_dry("apply --yes").fails("cannot read table Items: Airtable returned 500");
}

#[test]
fn a_walk_whose_offset_expires_starts_again_and_counts_each_record_once() {
    let env = Env::synced(&stock_csv(0..250, 1));
    env.fail(Read, 2, 1, Effect::OffsetExpired);
    let before = env.calls(Read).len();
    env.run("plan --detailed-exitcode").exits(0).says("250 unchanged");
    assert_eq!(env.calls(Read).len() - before, 6);
}

#[test]
fn a_create_whose_reply_is_lost_is_adopted_not_sent_again() {
    let env = Env::new();
    env.fail(Create, 0, 1, Effect::FailAfter(500));
    env.apply(&stock_csv(0..5, 1)).exits(0).says("5 created");
    assert_eq!(env.calls(Create).len(), 1);
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn a_create_that_lands_after_its_timeout_is_waited_for_by_the_next_run() {
    let env = Env::new();
    env.configure_with(", timeout_ms: 1000, settle_ms: 3000", "");
    env.fail(Create, 0, 1, Effect::Delay(2500));
    env.apply(&stock_csv(0..5, 1)).exits(4).says("5 uncertain");
    env.run("apply --yes").exits(0).says("No changes.");
    assert_eq!((env.calls(Create).len(), env.records("Items").len()), (1, 5));
    env.run("history").says("5 created");
}

#[test]
fn nothing_is_deleted_after_a_failed_batch() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure("delete_missing: true");
    env.fail(Update, 0, 1, refuse(422, "INVALID_VALUE_FOR_COLUMN"));
    env.apply(&stock_csv(1..20, 2)).exits(4).says("422 INVALID_VALUE_FOR_COLUMN");
    assert!(env.calls(Delete).is_empty());
}

#[test]
fn a_token_that_may_only_read_fails_with_the_scope_that_it_lacks() {
    let env = Env::new();
    env.fail(Create, 0, 99, refuse(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND"));
    env.apply("SKU\nA1\n").fails("data.records:write").says("wrote nothing");
}

#[test]
fn an_unreachable_server_is_one_clear_error() {
    let env = Env::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    env.configure_with(&format!(", api_base_url: \"http://{closed}\""), "");
    env.apply("SKU\nA1\n").fails(&format!("cannot reach http://{closed}/")).says("api_base_url");
}
