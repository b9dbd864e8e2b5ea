//! `schedule`.

use std::process::Child;

use rowplan::sandbox::{Effect, Operation};
use serde_json::{Value as Json, json};

use crate::support::{Env, Output, copy_folder, signal, stock_csv};

/// Logs to the file `log`, and is killed if its test fails.
struct Daemon(Option<Child>);

impl Daemon {
    fn start(env: &Env) -> Self {
        let log = std::fs::File::create(env.path("log")).unwrap();
        Self(Some(env.command("schedule --format json").stdout(log).spawn().unwrap()))
    }

    fn terminate(mut self) -> Output {
        let child = self.0.take().unwrap();
        signal(&child, "TERM");
        child.wait_with_output().unwrap().into()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.as_mut().map(Child::kill);
    }
}

fn passes(env: &Env) -> usize {
    let log = env.read("log");
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.filter(|line| serde_json::from_str::<Json>(line).unwrap()["message"] == "pass").count()
}

/// Waits for the end of one pass that began after now.
fn tick(env: &Env) {
    let before = passes(env);
    env.wait_for(|| passes(env) >= before + 2);
}

fn replace_whole(env: &Env, name: &str, text: &str) {
    env.write("next", text);
    std::fs::rename(env.path("next"), env.path(name)).unwrap();
}

#[test]
fn it_follows_the_source_repairs_edits_and_lets_other_commands_work() {
    let env = Env::new();
    env.configure("schedule: 1s");
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    let daemon = Daemon::start(&env);
    env.wait_for(|| passes(&env) > 0);
    replace_whole(&env, "items.csv", "SKU,Stock\nA1,1\nB2,2\n");
    env.edit("A1", json!({ "Stock": 99 }));
    tick(&env);
    assert_eq!(env.items("SKU,Stock"), "A1|1; B2|2");

    env.run("status").exits(0).says("next pass");
    env.run("revert last --yes").exits(0);
    let reverted = env.items("SKU,Stock");
    tick(&env);
    assert!(reverted != "A1|1; B2|2" && env.items("SKU,Stock") == reverted);
    daemon.terminate().exits(0);
}

#[test]
fn it_takes_a_changed_config_and_keeps_the_old_one_if_that_is_broken() {
    let env = Env::new();
    env.configure("schedule: '* * * * * *'\nfields: {Name: {value: old}}");
    env.write("items.csv", "SKU\nA1\n");
    let daemon = Daemon::start(&env);
    env.wait_for(|| env.items("Name") == "old");
    env.replace("sync.yaml", "{value: old}", "{valeu: new}");
    env.wait_for(|| env.read("log").contains("unknown setting `valeu`"));
    replace_whole(&env, "items.csv", "SKU\nA1\nB2\n");
    env.wait_for(|| env.items("Name") == "old; old");
    env.replace("sync.yaml", "valeu", "value");
    env.wait_for(|| env.items("Name") == "new; new");
    daemon.terminate().exits(0);
}

#[test]
fn a_slow_base_delays_no_other_and_never_overlaps_itself() {
    let (env, slow) = (Env::new(), Env::new());
    slow.fail(Operation::Schema, 0, 1, Effect::Delay(50_000));
    let sync = |env: &Env| {
        format!(
            "{{source: {{file: items.csv}}, key: SKU, schedule: 1s, {}}}",
            env.destination("Items", "")
        )
    };
    env.write("sync.yaml", format!("syncs:\n  slow: {}\n  quick: {}\n", sync(&slow), sync(&env)));
    env.write("items.csv", "SKU\nA1\n");
    let daemon = Daemon::start(&env);
    env.wait_for(|| passes(&env) >= 3);
    assert_eq!((env.items("SKU"), slow.sandbox.calls().len()), ("A1".into(), 1));
    daemon.terminate().exits(0);
}

#[test]
fn sigterm_during_a_write_ends_it_with_0_and_counts_as_no_failure() {
    let env = Env::new();
    env.configure_with(", request_interval_ms: 50", "schedule: 1h");
    env.write("items.csv", stock_csv(0..2000, 1));
    let daemon = Daemon::start(&env);
    env.wait_for(|| env.writes() > 0);
    daemon.terminate().exits(0);
    let status = env.run("status --format json").exits(0).json();
    let created = &status[0]["last_run"]["syncs"][0]["summary"]["created"];
    assert_eq!((created, &status[0]["failures"]), (&json!(env.records("Items").len()), &json!(0)));
}

#[test]
fn it_goes_on_in_a_state_folder_that_is_restored_from_a_copy() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure("schedule: 1s\ndelete_missing: true");
    copy_folder(&env.path(".rowplan"), &env.path("copy"));
    let daemon = Daemon::start(&env);
    tick(&env);
    std::fs::rename(env.path(".rowplan"), env.path("broken")).unwrap();
    copy_folder(&env.path("copy"), &env.path(".rowplan"));
    std::fs::remove_dir_all(env.path("broken")).unwrap();

    replace_whole(&env, "items.csv", &stock_csv(1..20, 1));
    env.wait_for(|| env.records("Items").len() == 19);
    env.run("revert last --yes").exits(0).says("1 created");
    tick(&env);
    assert_eq!(env.records("Items").len(), 20, "the revert's pause is heeded");
    daemon.terminate().exits(0);
}

#[test]
fn syncs_that_would_undo_each_other_are_blocked_although_they_are_due_at_different_times() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure_all(&[
        ("items", "Items", "key: SKU\ndelete_missing: true\nschedule: 1s"),
        ("extra", "Items", "key: SKU\nschedule: '0 0 1 1 *'"),
    ]);
    env.write("extra.csv", "SKU\nZ9\n");
    env.run_dry("run --sync extra").exits(1).says("would undo each other's work");
    env.run("apply --yes --sync extra").exits(0);

    let daemon = Daemon::start(&env);
    tick(&env);
    assert!(env.read("log").contains("one deletes `Z9`, which the other creates"));
    assert_eq!(env.records("Items").len(), 21);
    daemon.terminate().exits(0);
}

#[test]
fn another_syncs_source_is_read_only_if_it_could_undo_the_pass() {
    let env = Env::new();
    let prices = "source: {command: {run: [/bin/sh, -c, 'echo >>reads; echo SKU,Price']}}\nkey: SKU\nfields: {Price: Price}";
    env.configure_all(&[("items", "Items", "key: SKU"), ("prices", "Items", prices)]);
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    env.run("run --sync items").exits(0).says("1 created");
    assert!(!env.path("reads").exists());

    env.write("items.csv", "SKU,Price\nA1,1\n");
    env.run("run --sync items").exits(0).says("1 updated");
    assert_eq!(env.read("reads"), "\n");
}
