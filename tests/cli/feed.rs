//! The mirror and the change feed: runs that cost what changed.

use rowplan::sandbox::{Effect, FeedFault, Operation, Options};
use serde_json::{Value as Json, json};

use crate::support::{BASE, DELETING, Env, Output, field, link, stock_csv};

/// 300 records in step with their source, and a mirror of them.
fn warm() -> Env {
    let env = Env::new();
    env.configure(DELETING);
    env.write("items.csv", stock_csv(0..300, 1));
    warm_up(&env);
    env
}

fn warm_up(env: &Env) {
    env.run("run").exits(0);
    assert_eq!(hooks(env).len(), 0, "one pass is no habit");
    env.run("run").exits(0);
    assert_eq!(hooks(env).len(), 1);
}

fn hooks(env: &Env) -> Vec<Json> {
    let list = env.sandbox.act("GET", &format!("/v0/bases/{BASE}/webhooks"), Json::Null).unwrap();
    list["webhooks"].as_array().unwrap().clone()
}

/// The command's output, its calls, and how many of them began a walk over a whole table.
fn counted(env: &Env, arguments: &str) -> (Output, usize, usize) {
    let before = env.sandbox.calls().len();
    let output = env.run(arguments);
    let calls = &env.sandbox.calls()[before..];
    let is_whole = |body: &Json| {
        body.get("filterByFormula").or(body.get("offset")).or(body.get("view")).is_none()
    };
    (
        output,
        calls.len(),
        calls
            .iter()
            .filter(|call| call.operation == Operation::Read && is_whole(&call.body))
            .count(),
    )
}

#[track_caller]
fn run_warm(env: &Env, arguments: &str) -> Output {
    let (output, _, whole) = counted(env, arguments);
    assert_eq!(whole, 0, "it read a whole table:\n{output}");
    output
}

#[track_caller]
fn assert_right(env: &Env, numbers: std::ops::Range<usize>) {
    let rows: Vec<String> = numbers.map(|n| format!("A{n:04}|1")).collect();
    assert_eq!(env.items("SKU,Stock"), rows.join("; "));
}

fn meddle(env: &Env) {
    env.edit("A0001", json!({ "Stock": 9 }));
    env.remove("A0002");
    env.add(json!({ "SKU": "stray" }));
}

fn age_journal(env: &Env, path: &str) {
    let journal = rusqlite::Connection::open(env.path(".rowplan/journal.db")).unwrap();
    let table: String = journal
        .query_row("SELECT coalesce((SELECT table_id FROM mirrored), '')", [], |row| row.get(0))
        .unwrap();
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(25);
    journal
        .execute(
            "UPDATE feeds SET following = json_set(following, ?, ?)",
            [path.replace('*', &table), then.to_string()],
        )
        .unwrap();
}

#[test]
fn with_nothing_changed_a_run_a_plan_and_an_apply_each_take_two_calls() {
    let env = warm();
    for command in ["run", "plan", "apply --yes"] {
        let (output, calls, _) = counted(&env, command);
        assert_eq!((output.exits(0).lacks("note:").code, calls), (Some(0), 2), "{command}");
    }
}

#[test]
fn plan_and_apply_start_no_feed() {
    let env = Env::synced(&stock_csv(0..3, 1));
    env.run("run").exits(0);
    env.run("plan").exits(0);
    env.run("apply --yes").exits(0);
    assert_eq!(env.calls(Operation::ReadFeed).len() + hooks(&env).len(), 0);
}

#[test]
fn an_edit_a_delete_and_an_insert_by_someone_else_are_repaired_without_a_full_read() {
    let env = warm();
    meddle(&env);
    let plan = run_warm(&env, "plan --format json").json();
    run_warm(&env, "run").exits(0).says("1 created, 1 updated, 1 deleted");
    assert_right(&env, 0..300);
    assert_eq!(plan["syncs"][0]["summary"]["unchanged"], 298);
    run_warm(&env, "plan --detailed-exitcode").exits(0);
}

#[test]
fn a_warm_plan_is_the_cold_plan() {
    let env = warm();
    meddle(&env);
    env.write("items.csv", stock_csv(10..320, 1).replace("A0050,1", "A0050,2"));
    let warm = run_warm(&env, "plan --format json").json();
    let (cold, _, whole) = counted(&env, "plan --refresh --format json");
    assert_eq!((warm, whole), (cold.says("reading all of Items: `--refresh` was given").json(), 1));
}

#[test]
fn edits_of_fields_that_no_sync_reads_cost_no_read() {
    let env = warm();
    env.edit("A0001", json!({ "Notes": "Ring the supplier" }));
    let reads = env.calls(Operation::Read).len();
    env.run("run").exits(0);
    assert_eq!(env.calls(Operation::Read).len(), reads);
}

#[test]
fn a_feed_that_has_failed_means_a_full_read_that_says_why_and_then_a_working_feed() {
    let faults = [
        (FeedFault::Delete, "webhook was deleted"),
        (FeedFault::Expire, "webhook has expired"),
        (FeedFault::Break, "reported an error"),
        (FeedFault::Gap, "has a gap"),
    ];
    for (fault, reason) in faults {
        let env = warm();
        env.edit("A0007", json!({ "Stock": 7 }));
        env.sandbox.disturb(fault);
        meddle(&env);
        env.run("run").exits(0).says(reason).says("1 created, 2 updated, 1 deleted");
        assert_right(&env, 0..300);
        assert_eq!(hooks(&env).len(), 1);
        env.edit("A0008", json!({ "Stock": 8 }));
        run_warm(&env, "run").exits(0).says("1 updated");
    }
}

#[test]
fn a_plan_that_finds_the_feed_expired_is_right_and_leaves_replacing_it_to_a_run() {
    let env = warm();
    env.sandbox.disturb(FeedFault::Expire);
    meddle(&env);
    env.run("plan").says("webhook has expired").says("1 to create, 1 to update, 1 to delete");
    assert_eq!(env.calls(Operation::Webhook).len(), 1);
    env.run("run").exits(0);
    assert_eq!(hooks(&env).iter().map(|hook| &hook["isHookEnabled"]).collect::<Vec<_>>(), [true]);
}

#[test]
fn while_the_feed_lags_our_own_writes_are_not_repeated() {
    let env = warm();
    env.sandbox.disturb(FeedFault::Lag);
    env.write("items.csv", stock_csv(5..330, 1));
    env.run("run").exits(0).says("30 created, 0 updated, 5 deleted");
    run_warm(&env, "plan --detailed-exitcode").exits(0);
    env.run("revert last --yes").exits(0);
    run_warm(&env, "plan").says("30 to create, 0 to update, 5 to delete");
}

#[test]
fn while_the_feed_lags_nothing_of_other_peoples_is_doubled_or_overwritten_unseen() {
    let env = warm();
    env.sandbox.disturb(FeedFault::Lag);
    env.add(json!({ "SKU": "A0300", "Stock": 5 }));
    env.edit("A0001", json!({ "Stock": 9 }));
    env.write("items.csv", stock_csv(0..301, 1).replace("A0001,1", "A0001,2"));
    env.run("run").exits(4).says("2 changed by someone else");
    env.write("items.csv", stock_csv(0..301, 1));
    env.run("run").exits(0).says("the change feed had not reported").says("2 updated");
    env.sandbox.disturb(FeedFault::CatchUp);
    run_warm(&env, "plan --detailed-exitcode").exits(0);
    assert_right(&env, 0..301);
}

#[test]
fn a_table_that_only_its_mirror_shows_empty_still_has_its_keys_looked_up() {
    let env = Env::new();
    env.write("items.csv", "SKU,Stock\n");
    warm_up(&env);
    env.sandbox.disturb(FeedFault::Lag);
    env.add(json!({ "SKU": "A0001", "Stock": 1 }));
    env.write("items.csv", stock_csv(0..3, 1));
    env.run("run").exits(0).says("1 already so");
    assert_right(&env, 0..3);
}

#[test]
fn a_mapping_that_needs_another_field_reads_the_table_again() {
    let env = Env::new();
    env.configure("fields: {Stock: Stock}");
    env.write("items.csv", "SKU,Stock,Name\nA1,1,Kettle\nA2,1,Mug\n");
    warm_up(&env);
    env.edit("A1", json!({ "Name": "Kettle" }));
    env.run("run").exits(0);
    env.configure("fields: {Stock: Stock, Name: Name}");
    env.run("run").exits(0).says("the sync needs data").says("1 updated");
    assert_eq!(env.items("SKU,Name"), "A1|Kettle; A2|Mug");
}

#[test]
fn a_changed_field_and_a_day_without_one_each_mean_a_full_read() {
    let env = warm();
    let schema =
        env.sandbox.act("GET", &format!("/v0/meta/bases/{BASE}/tables"), Json::Null).unwrap();
    let path = format!(
        "/v0/meta/bases/{BASE}/tables/Items/fields/{}",
        schema["tables"][0]["fields"][1]["id"].as_str().unwrap()
    );
    env.sandbox.act("PATCH", &path, json!({ "name": "Title" })).unwrap();
    env.run("run").exits(0).says("reading all of Items: its fields have changed");
    age_journal(&env, "$.mirrors.*.read_at");
    env.run("run").exits(0).says("reading all of Items: it was last read whole a day ago");
    run_warm(&env, "run").exits(0);
}

#[test]
fn a_run_of_some_syncs_keeps_the_changes_of_the_other_tables_for_later() {
    let env = Env::new();
    env.configure_all(&[("items", "Items", "key: SKU"), ("shops", "Shops", "key: City")]);
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    env.write("shops.csv", "City,Staff\nOslo,3\n");
    warm_up(&env);
    env.edit("Oslo", json!({ "Staff": 4 }));
    run_warm(&env, "run --sync items").exits(0);
    run_warm(&env, "run --sync items").exits(0);
    run_warm(&env, "run --sync shops").exits(0).says("1 updated");
    assert_eq!(env.table("Shops", "City,Staff"), "Oslo|3");
}

#[test]
fn changes_in_a_linked_table_count() {
    let tables = json!([
        { "name": "Items", "fields": [field("SKU", "singleLineText"), link("Maker", "Makers", "Items", true)] },
        { "name": "Makers", "fields": [field("Title", "singleLineText"), link("Items", "Items", "Maker", false)] },
    ]);
    let env = Env::with(json!({ "id": BASE, "tables": tables }), Options::default());
    for title in ["Acme", "Bolt", "Cog"] {
        env.add_to("Makers", json!({ "Title": title }));
    }
    env.write("items.csv", "SKU,Maker\nA1,Acme\nB2,Bolt\n");
    warm_up(&env);
    env.edit("Acme", json!({ "Title": "Old" }));
    env.edit("Cog", json!({ "Title": "Acme" }));
    env.remove("Bolt");
    env.add_to("Makers", json!({ "Title": "Bolt" }));
    run_warm(&env, "run").exits(0).says("2 updated");
    assert_eq!(env.table("Makers", "Title,Items"), "Acme|A1; Bolt|B2; Old|");
}

#[test]
fn a_token_that_may_not_make_webhooks_just_works_and_is_asked_once_a_day() {
    let env = Env::new();
    env.fail(
        Operation::Webhook,
        0,
        2,
        Effect::Refuse(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND".into()),
    );
    env.write("items.csv", stock_csv(0..3, 1));
    env.run("run").exits(0);
    env.run("run").exits(0).says("there is no change feed").says("webhook:manage");
    assert_eq!(counted(&env, "run").1, 2);
    age_journal(&env, "$.refused_at");
    env.run("run").exits(0);
    assert_eq!(env.calls(Operation::Webhook).len(), 2);
}

#[test]
fn the_last_three_free_webhooks_are_left_for_others() {
    for (theirs, all) in [(6, 7), (7, 7)] {
        let env = Env::new();
        let hook = json!({ "specification": { "options": { "filters": { "dataTypes": ["tableData"] } } } });
        (0..theirs).for_each(|_| {
            _ = env
                .sandbox
                .act("POST", &format!("/v0/bases/{BASE}/webhooks"), hook.clone())
                .unwrap()
        });
        env.write("items.csv", stock_csv(0..3, 1));
        (0..3).for_each(|_| _ = env.run("run").exits(0));
        assert_eq!(hooks(&env).len(), all);
    }
}

#[test]
fn turning_the_feed_off_removes_our_webhook_and_the_mirror() {
    let env = warm();
    env.configure_with(", change_feed: false", DELETING);
    env.run("run").exits(0);
    assert_eq!(hooks(&env).len(), 0);
    let journal = rusqlite::Connection::open(env.path(".rowplan/journal.db")).unwrap();
    assert!(!journal.prepare("SELECT 1 FROM mirrored").unwrap().exists([]).unwrap());
    assert_eq!(counted(&env, "run").1, 4);
}

#[test]
fn a_feed_that_cannot_be_reached_once_costs_one_full_read_and_loses_nothing() {
    let env = warm();
    meddle(&env);
    env.fail(Operation::ReadFeed, 0, 4, Effect::Refuse(500, "SERVER_ERROR".into()));
    env.run("plan")
        .says("cannot read the change feed")
        .says("1 to create, 1 to update, 1 to delete");
    run_warm(&env, "run").exits(0);
    assert_right(&env, 0..300);
}

#[test]
fn pruning_runs_that_a_lagging_feed_has_not_reported_drops_the_mirror() {
    let env = warm();
    env.sandbox.disturb(FeedFault::Lag);
    env.write("items.csv", stock_csv(0..310, 1));
    env.run("run").exits(0);
    env.run("prune --older-than 0s").says("Removed 2 runs");
    env.assert_converged();
}

#[test]
fn records_outside_the_view_do_not_cost_a_read_of_the_view() {
    let env = Env::new();
    env.configure_with(", view: On sale", "delete_missing: true");
    let csv = |from| stock_csv(from..900, 1).replace(",Stock", ",Active");
    env.add(json!({ "SKU": "own brand" }));
    env.write("items.csv", csv(0));
    warm_up(&env);
    assert_eq!(counted(&env, "run").1, 3);
    env.write("items.csv", csv(5));
    let (output, calls, _) = counted(&env, "plan");
    assert_eq!((output.says("5 to delete").lacks("held").code, calls), (Some(0), 4));
    env.plan(&csv(91)).says("91 of 900 records");
}
