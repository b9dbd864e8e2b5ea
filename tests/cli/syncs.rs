//! Several syncs in one config.

use rowplan::sandbox::Operation;

use crate::support::Env;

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
