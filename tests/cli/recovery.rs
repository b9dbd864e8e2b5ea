//! Lost replies, signals and crashes.

use std::time::Duration;

use rowplan::sandbox::Operation::{Create, Delete, Read, Update};
use rowplan::sandbox::{Effect, Options};
use serde_json::json;

use crate::support::{BASE, DELETING, Env, Output, base, stock_csv};

#[test]
fn a_write_of_any_kind_that_lands_with_no_clear_answer_is_adopted_and_can_be_reverted() {
    for effect in [Effect::HangUp, Effect::FailAfter(503), Effect::Partial] {
        for operation in [Create, Update, Delete] {
            let env = Env::synced("SKU,Stock\nA1,1\nB2,1\n");
            env.configure(DELETING);
            env.fail(operation, 0, 1, effect.clone());
            let (code, table) =
                if operation == Delete { (0, "A1|2; C3|1") } else { (4, "A1|2; B2|1; C3|1") };
            env.apply("SKU,Stock\nA1,2\nC3,1\n").exits(code).says("1 created, 1 updated");
            assert_eq!(env.items("SKU,Stock"), table, "nothing is deleted after a batch in doubt");
            env.run("revert last --yes").exits(0);
            assert_eq!(env.items("SKU,Stock"), "A1|1; B2|1");
        }
    }
}

#[test]
fn one_lost_reply_does_not_stop_the_other_batches_and_show_marks_its_rows() {
    let env = Env::new();
    env.fail(Create, 1, 1, Effect::Hold);
    env.apply(&stock_csv(0..200, 1)).exits(4).says("175 created").says("25 uncertain");
    assert_eq!(env.run("show last").stdout.matches("uncertain: ").count(), 25);
    env.run("plan").says("an earlier run has writes that are not confirmed");
    env.sandbox.release();
    env.run_dry("apply --yes").exits(0).says("No changes.");
    env.run("history").says("200 created");
}

#[test]
fn with_no_key_a_lost_create_is_found_by_content_among_the_records_not_seen_before() {
    let env = Env::new();
    env.configure("mode: create\nkey: []");
    let twin = env.add(json!({ "Name": "log" }));
    env.fail(Create, 0, 1, Effect::Refuse(500, "SERVER_ERROR".into()));
    env.apply("Name\nlog\nlog\n").exits(4).says("2 uncertain");
    env.fail(Create, 0, 1, Effect::FailAfter(500));
    env.run("apply --yes").exits(0).says("2 created");
    env.run("revert last --yes").exits(0);
    assert_eq!(
        env.records("Items").iter().map(|record| &record["id"]).collect::<Vec<_>>(),
        [&json!(twin)]
    );
}

#[test]
fn a_record_that_someone_adds_an_hour_after_a_lost_create_is_not_taken_for_it() {
    for settings in ["key: [SKU]", "mode: create\nkey: []"] {
        let env = Env::new();
        env.configure(settings);
        env.fail(Create, 0, 1, Effect::Refuse(500, "SERVER_ERROR".into()));
        env.apply("SKU,Name\nA1,sent\n").exits(4).says("1 uncertain");
        let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let record = json!({ "fields": { "SKU": "A1", "Name": "typed" } });
        env.sandbox.act_at(later, "POST", &format!("/v0/{BASE}/Items"), record).unwrap();
        env.run("revert last --force --yes").exits(0).says("wrote nothing");
        assert_eq!(env.items("SKU,Name"), "A1|typed");
    }
}

#[test]
fn a_lost_create_that_someone_has_edited_since_is_still_the_runs_own() {
    let env = Env::new();
    env.fail(Create, 0, 1, Effect::Hold);
    env.apply("SKU,Name\nA1,sent\n").exits(4).says("1 uncertain");
    env.sandbox.release();
    env.edit("A1", json!({ "Name": "typed" }));
    env.run("revert last --force --yes").exits(0).says("1 deleted");
}

#[test]
fn awkward_keys_survive_recovery() {
    let env = Env::new();
    let keys = [
        "say \"hi\"",
        r"back\slash\",
        "{SKU}",
        "two\nlines",
        " stray  spaces ",
        "tab\tbed",
        "\"),TRUE(),(\"",
        "'",
    ];
    env.configure("source: {file: items.json}");
    env.write("items.json", json!(keys.map(|key| json!({ "SKU": key }))).to_string());
    env.fail(Create, 0, 1, Effect::Hold);
    env.run("apply --yes").exits(4).says("8 uncertain");
    env.sandbox.release();
    env.run("revert last --yes").exits(0).says("8 deleted");
    assert_eq!(env.items("SKU"), "");
}

/// A run of 25 creates, 25 updates and 25 deletes, in batches of 5, is ready to be applied.
fn before_a_mixed_run() -> Env {
    let env =
        Env::with(base(), Options { latency: Duration::from_millis(12), ..Options::default() });
    env.apply(&stock_csv(0..50, 1)).exits(0);
    env.configure_with(", batch_size: 5, request_interval_ms: 5, settle_ms: 400", DELETING);
    env.write("items.csv", stock_csv(25..75, 2));
    env
}

#[test]
fn killed_at_20_random_points_a_run_is_either_finished_by_apply_or_undone_by_revert() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..20 {
        let env = before_a_mixed_run();
        let (first, writes) = (env.items("SKU,Stock"), env.writes() + random.usize(1..=14));
        let mut run = env.command("apply --yes").spawn().unwrap();
        env.wait_for(|| env.writes() >= writes);
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        run.kill().unwrap();
        run.wait().unwrap();
        if round % 2 == 0 {
            env.run("apply --yes").exits(0);
            assert_eq!(
                env.items("SKU,Stock"),
                stock_csv(25..75, 2)
                    .replace(',', "|")
                    .lines()
                    .skip(1)
                    .collect::<Vec<_>>()
                    .join("; ")
            );
        } else {
            env.run("revert last --yes").exits(0);
            assert_eq!(env.items("SKU,Stock"), first, "round {round}");
        }
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_and_sigterm_stop_sending_record_what_is_in_flight_and_say_how_to_go_on() {
    for signal in ["INT", "TERM"] {
        let env = Env::new();
        env.configure_with(", request_interval_ms: 200", "");
        env.fail(Create, 0, 1, Effect::Delay(600));
        env.write("items.csv", stock_csv(0..1000, 1));
        let run = env.command("apply --yes").spawn().unwrap();
        env.wait_for(|| env.writes() > 0);
        env.command_of("sh")
            .args(["-c", &format!("kill -{signal} {}", run.id())])
            .status()
            .unwrap();
        let output = Output::from(run.wait_with_output().unwrap()).exits(4).lacks("uncertain");
        output
            .says(&format!("{} created", env.records("Items").len()))
            .says("interrupted")
            .says("`apply` goes on from here");
        env.configure("");
        env.run("apply --yes").exits(0);
        assert_eq!(env.records("Items").len(), 1000);
    }
}

#[test]
fn the_lock_holds_across_configs_says_who_has_it_and_dies_with_its_process() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    std::fs::create_dir(env.path("other")).unwrap();
    for file in ["sync.yaml", "items.csv"] {
        env.write(&format!("other/{file}"), env.read(file));
    }
    env.fail(rowplan::sandbox::Operation::Schema, 0, 1, Effect::Delay(60_000));
    let mut holder = env.command("apply --yes").spawn().unwrap();
    env.wait_for(|| !env.sandbox.calls().is_empty());

    let log = std::fs::File::create(env.path("log")).unwrap();
    let second = env.command("-c other/sync.yaml apply --yes").stderr(log).spawn().unwrap();
    env.wait_for(|| {
        env.read("log").contains(&format!("is in use by `apply` in process {}", holder.id()))
    });
    assert_eq!(env.sandbox.calls().len(), 1, "it waits before it plans");
    holder.kill().unwrap();
    holder.wait().unwrap();
    Output::from(second.wait_with_output().unwrap()).exits(0).says("1 created");
}

#[test]
fn an_update_in_doubt_that_someone_has_overwritten_can_still_be_reverted_by_force() {
    let env = Env::synced("SKU,Stock\nA1,1\n");
    env.fail(Update, 0, 1, Effect::HangUp);
    env.fail(Read, 2, 1, Effect::QuotaSpent);
    env.apply("SKU,Stock\nA1,2\n").exits(4).says("1 uncertain");
    env.edit("A1", json!({ "Stock": 7 }));
    env.run_dry("revert last --yes").says("A1: edited since (Stock)");
    env.run("revert last --yes --force").exits(0);
    assert_eq!(env.items("Stock"), "1");
}

#[test]
fn replies_that_are_only_partial_do_not_stop_a_run_and_are_reported() {
    let env = Env::new();
    env.fail(Create, 0, 99, Effect::Partial);
    env.apply(&stock_csv(0..250, 1))
        .exits(0)
        .says("250 created")
        .says("attachmentsFailedUploading");
    env.assert_converged();
}

#[test]
fn a_first_load_looks_keys_up_again_after_a_pause() {
    let env = Env::new();
    env.configure_with(", rate_limit_backoff_ms: 1000", "");
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    env.fail(Create, 0, 1, Effect::RateLimited);
    let apply = env.command("apply --yes").spawn().unwrap();
    env.wait_for(|| env.writes() == 1);
    env.add(json!({ "SKU": "A1", "Stock": 5 }));
    Output::from(apply.wait_with_output().unwrap()).exits(4);
    assert_eq!(env.items("SKU,Stock"), "A1|5");
}
