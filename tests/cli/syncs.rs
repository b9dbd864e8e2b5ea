//! Several syncs in one config.

use rowplan::sandbox::{Operation, Options};
use serde_json::json;

use crate::support::{DELETING, Env, base};

fn two_syncs(first_settings: &str) -> Env {
    let env = Env::new();
    env.configure(first_settings);
    let shops = format!(
        "  shops:\n    source: {{file: shops.csv}}\n    key: [City]\n    {}\n",
        env.destination("Shops", "")
    );
    env.write("sync.yaml", env.read("sync.yaml") + &shops);
    env.write("items.csv", "SKU\nA1\n");
    env.write("shops.csv", "City,Staff\nOslo,3\n");
    env
}

#[test]
fn syncs_share_one_schema_and_one_run_that_reverts_whole_or_by_sync() {
    let env = two_syncs("");
    env.run("apply --yes").exits(0);
    assert_eq!(env.calls(Operation::Schema).len(), 1);
    let run = env.last_run();
    env.run("revert last --yes --sync shops").exits(0);
    assert_eq!((env.items("SKU"), env.table("Shops", "City")), ("A1".into(), String::new()));
    env.run(&format!("revert {run} --yes")).exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn one_syncs_failure_does_not_stop_the_other() {
    for mistake in
        ["source: {file: gone.csv}", "key: [Nothing]", "unknown: 1", "source: {file: \"${UNSET}\"}"]
    {
        let env = two_syncs(mistake);
        env.run("apply --yes").fails("error: items: ");
        assert_eq!(env.table("Shops", "City,Staff"), "Oslo|3");
        env.run("plan --sync shops --detailed-exitcode").exits(0);
    }
}

#[test]
fn an_unknown_sync_gets_the_nearest_name() {
    two_syncs("").run_dry("apply --yes --sync shop").fails("did you mean `shops`?");
}

#[test]
fn a_held_sync_can_be_approved_after_the_other_was_applied() {
    let env = two_syncs("guardrails: {max_creates: 0}");
    let id = env.plan_id("SKU\nA1\n");
    env.run("apply --yes").exits(3).says(&format!("apply {id} --approve"));
    assert_eq!((env.items("SKU"), env.table("Shops", "City")), (String::new(), "Oslo".into()));
    env.run(&format!("apply {id} --approve")).exits(0);
    assert_eq!((env.items("SKU"), env.table("Shops", "City")), ("A1".into(), "Oslo".into()));
}

#[test]
fn two_syncs_that_fill_one_empty_table_do_not_double_a_key() {
    let env = two_syncs("");
    env.replace("sync.yaml", "table: Shops", "table: Items");
    env.replace("sync.yaml", "[City]", "[SKU]");
    env.write("shops.csv", "SKU\nA1\nB2\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU"), "A1; B2");
}

#[test]
fn two_syncs_can_fill_different_fields_of_the_same_new_records() {
    let env = Env::new();
    env.configure_all(&[
        ("stock", "Items", "key: SKU\nmode: update"),
        ("names", "Items", "key: SKU"),
    ]);
    env.write("stock.csv", "SKU,Stock\nA1,5\n");
    env.write("names.csv", "SKU,Name\nA1,Bolt\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "A1|Bolt|5");
    env.assert_converged();
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn two_syncs_that_would_undo_each_other_block_the_plan() {
    let deleting = format!("key: SKU\n{DELETING}");
    let cases = [
        ("key: SKU", "SKU,Stock\nA1,3\n", "one sets Stock of a record to `2`, the other to `3`"),
        ("key: SKU", "SKU,Stock\nN1,3\n", "one sets Stock of a record to `2`, the other to `3`"),
        ("key: SKU\nunlisted_fields: clear", "SKU\nA1\n", "the other to `(empty)`"),
        (&deleting, "SKU\nN1\n", "one deletes `A1`, which the other creates"),
        (&deleting, "SKU\nA1\n", "one deletes `N1`, which the other creates"),
        (
            "key: SKU\nmode: delete\nguardrails: {max_delete_share: 100%}",
            "SKU\nA1\n",
            "one deletes `A1`",
        ),
    ];
    for (settings, csv, message) in cases {
        let env = Env::synced("SKU,Stock\nA1,1\n");
        env.configure_all(&[("first", "Items", "key: SKU"), ("second", "Items", settings)]);
        env.write("first.csv", "SKU,Stock\nA1,2\nN1,2\n");
        env.write("second.csv", csv);
        env.run_dry("apply --yes").exits(1).says("would undo each other's work").says(message);
    }
}

#[test]
fn two_syncs_that_delete_share_a_table_through_their_views() {
    let mut base = base();
    base["tables"][0]["views"] =
        json!([{ "name": "S", "filter": "{Size}='S'" }, { "name": "M", "filter": "{Size}='M'" }]);
    let env = Env::with(base, Options::default());
    let settings = |size| format!("key: SKU\nfields: {{Size: {{value: {size}}}}}\n{DELETING}");
    env.configure_all(&[
        ("small", "Items, view: S", &settings("S")),
        ("medium", "Items, view: M", &settings("M")),
    ]);
    for (small, expected) in [("A1", "A1|S; B2|M"), ("C3", "B2|M; C3|S")] {
        env.write("small.csv", format!("SKU\n{small}\n"));
        env.write("medium.csv", "SKU\nB2\n");
        env.run("apply --yes").exits(0);
        assert_eq!(env.items("SKU,Size"), expected);
        env.assert_converged();
    }
}

#[test]
fn a_sync_that_gives_a_record_the_key_that_another_would_create_blocks_the_plan() {
    let env = Env::synced("SKU\nA1\n");
    env.configure_all(&[("first", "Items", "key: SKU"), ("second", "Items", "key: Name")]);
    env.write("first.csv", "SKU,Name\nA1,Bolt\n");
    env.write("second.csv", "Name,Stock\nBolt,3\n");
    env.run_dry("apply --yes")
        .exits(1)
        .says("one changes the other's key from `(empty)` to `Bolt`");
    env.run("apply --yes --sync first").exits(0);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "A1|Bolt|3");
}
