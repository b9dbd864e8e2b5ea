//! A plan applied later, or elsewhere.

use crate::support::{Env, stock_csv};

fn with_plan_file() -> Env {
    let env = Env::synced("SKU,Stock\nA1,1\n");
    env.write("items.csv", "SKU,Stock\nA1,2\nB2,3\n");
    env.run("plan --out plan.json").exits(0);
    env
}

#[test]
fn a_plan_file_applies_with_no_journal_and_no_source_and_can_be_reverted() {
    let env = with_plan_file();
    std::fs::remove_file(env.path("items.csv")).unwrap();
    env.run("--state elsewhere apply plan.json --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|2; B2|3");
    env.run_dry("--state elsewhere apply plan.json --yes").fails("was already applied");
    env.run("--state elsewhere revert last --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|1");
}

#[test]
fn a_first_load_applied_from_two_machines_doubles_nothing() {
    let env = Env::new();
    env.write("items.csv", stock_csv(0..30, 1));
    env.run("plan --out plan.json").exits(0);
    env.run("--state one apply plan.json --yes").exits(0);
    env.run_dry("--state two apply plan.json --yes").exits(0).says("30 already so");
}

#[test]
fn a_plan_is_refused_once_its_sync_has_written_since() {
    let env = with_plan_file();
    env.apply("SKU,Stock\nA1,1\nC3,1\n").exits(0);
    env.run_dry("apply plan.json --yes")
        .fails(&format!("out of date: run {} has written since", env.last_run()));
}

#[test]
fn a_plan_is_refused_for_any_other_destination() {
    let env = with_plan_file();
    let config = env.read("sync.yaml");
    let other = Env::new();
    let changes = [
        (
            config.replace("appTestBase000001", "appOtherBase00001"),
            "the config's destination is base appOtherBase00001",
        ),
        (
            config.replace(&env.sandbox.url(), &other.sandbox.url()),
            "but the config's destination is",
        ),
        (config.replace("Items", "Shops").replace("SKU", "City"), "another table (Items)"),
        (config.replace("[SKU]", "[Name]"), "another key"),
        (config.replace("table: Items", "table: Items, view: On sale"), "another view"),
        (config.replace("  items:", "  goods:"), "the config has no sync `items`"),
    ];
    for (config, message) in changes {
        env.write("sync.yaml", config);
        env.run_dry("apply plan.json --yes").fails(message);
    }
    assert!(other.sandbox.calls().is_empty());
}

#[test]
fn an_edited_cut_or_newer_plan_file_is_refused() {
    let env = with_plan_file();
    let plan = env.read("plan.json");
    let files = [
        (plan.replace("\"B2\"", "\"B9\""), "was edited"),
        (plan[..plan.len() / 2].to_owned(), "cannot be read as a plan"),
        (plan.replace("\"format_version\": 1", "\"format_version\": 2"), "has format 2"),
    ];
    for (file, message) in files {
        env.write("plan.json", file);
        env.run_dry("apply plan.json --yes").fails(message);
    }
    env.run_dry("apply 0123456789 --yes").fails("neither a plan in this journal nor a file");
}

#[test]
fn a_saved_plan_answers_to_the_guardrails_of_the_config_that_applies_it() {
    let env = with_plan_file();
    env.configure("guardrails: {max_creates: 0}");
    env.run_dry("apply plan.json --yes").exits(3).says("`max_creates` is 0");
}

#[test]
fn a_saved_plan_deletes_nothing_once_the_config_no_longer_deletes() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure("delete_missing: true");
    let id = env.plan_id(&stock_csv(1..20, 1));
    env.configure("");
    env.run_dry(&format!("apply {id} --yes")).fails("no longer asks for");
}

#[test]
fn out_replaces_an_earlier_plan_and_no_other_file() {
    let env = with_plan_file();
    env.run("plan --out plan.json").exits(0);
    env.run("plan --out items.csv").fails("items.csv exists, and is not a plan");
    assert!(env.read("items.csv").starts_with("SKU"));
}
