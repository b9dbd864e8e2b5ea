//! A journal and plan files that the released version wrote, in `tests/fixtures/release-0.1`.

use std::path::Path;

use serde_json::Value as Json;

use crate::support::{Env, Output, copy_folder, plain};

fn upgraded() -> Env {
    let env = Env::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/release-0.1");
    copy_folder(&fixture, &env.path(""));
    std::fs::rename(env.path("state"), env.path(".rowplan")).unwrap();
    env
}

/// The config's embedded sandbox holds the records.
fn records(env: &Env, table: usize) -> Vec<Json> {
    let tables = env.run("sandbox show --format json").exits(0).json();
    tables[table]["records"].as_array().unwrap().clone()
}

fn items(env: &Env) -> String {
    let item = |record: &Json| {
        let fields = &record["fields"];
        let cells =
            [&fields["SKU"], &fields["Stock"], &fields["Launched"], &fields["Files"][0]["size"]];
        cells.map(plain).join("|")
    };
    let mut items: Vec<String> = records(env, 0).iter().map(item).collect();
    items.sort();
    items.join("; ")
}

fn states(status: &Output) -> Vec<String> {
    status.json().as_array().unwrap().iter().map(|sync| plain(&sync["state"])).collect()
}

#[test]
fn its_runs_are_listed_shown_and_reverted() {
    let env = upgraded();
    assert_eq!(env.run("history --format json").exits(0).json().as_array().unwrap().len(), 2);
    env.run("show last").exits(0).says("1 created, 1 updated, 1 deleted");

    env.run("revert last --yes").exits(0);
    assert_eq!(items(&env), "A1|1|2026-12-25|; B2|2|2026-03-04|6");
}

#[test]
fn its_plan_file_is_applied_once_and_reverted() {
    let env = upgraded();
    let before = items(&env);
    env.run("apply plan.json --yes").exits(0);
    assert_eq!(items(&env), "A1|6|2026-01-02|; C3|3|2026-05-06|; D4|4||");
    env.run("apply plan.json --yes").fails("was already applied");

    env.run("revert last --yes").exits(0);
    assert_eq!(items(&env), before);
}

#[test]
fn its_hold_its_pause_and_its_date_format_carry_over() {
    let env = upgraded();
    let status = env.run("status --format json").exits(3);
    assert_eq!(states(&status), ["ok", "held", "paused"]);
    env.run("plan --sync items").exits(0).says("2026-12-25 → 2026-01-02");

    env.run(&format!("apply {} --approve", plain(&status.json()[1]["plan"]))).exits(0);
    assert_eq!(records(&env, 1).len(), 1);
}

#[test]
fn its_state_goes_to_the_first_config_that_has_the_sync_and_its_destination() {
    let env = upgraded();
    env.write("other.yaml", env.read("sync.yaml").replace("table: Depots", "table: Shops"));
    env.write("second.yaml", env.read("sync.yaml"));

    let status = |config| states(&env.run(&format!("-c {config} status --format json")));
    assert_eq!(status("other.yaml"), ["ok", "held", "ok"]);
    assert_eq!(status("sync.yaml"), ["ok", "ok", "paused"]);
    assert_eq!(status("second.yaml"), ["ok", "ok", "ok"]);
}

#[test]
fn its_held_plan_file_stays_held_when_its_counts_are_edited() {
    let env = upgraded();
    env.replace("held.json", "\"deletable\": 20", "\"deletable\": 2000");
    std::fs::remove_file(env.path(".rowplan/journal.db")).unwrap();
    env.run("apply held.json --yes").exits(3).says("19 of 20 records");
    assert_eq!(records(&env, 1).len(), 20);
}
