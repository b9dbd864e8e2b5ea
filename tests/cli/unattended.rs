//! `run`, `status`, `pause` and `resume`.

use rowplan::sandbox::{Effect, Operation};
use serde_json::{Value as Json, json};

use crate::api::{Api, configure, ok, reply, rows};
use crate::support::{BASE, Env, field, link, stock_csv};

/// Sends the config's alerts to a webhook that turns away the first `refusals`.
pub fn hook(env: &Env, refusals: usize) -> Api {
    let api = Api::start(env, move |request| {
        reply(if request.after < refusals { 500 } else { 200 }, &[], "")
    });
    env.write(
        "sync.yaml",
        env.read("sync.yaml") + &format!("notify: {{webhook: '{}/hook-secret'}}\n", api.url),
    );
    api
}

pub fn states(hook: &Api) -> Vec<String> {
    hook.requests()
        .iter()
        .map(|request| request.json()["state"].as_str().unwrap().to_owned())
        .collect()
}

/// The arguments of the command in the newest alert.
fn command(hook: &Api) -> String {
    hook.requests().last().unwrap().json()["command"]
        .as_str()
        .unwrap()
        .strip_prefix("rowplan ")
        .unwrap()
        .to_owned()
}

fn status(env: &Env) -> Json {
    env.run("status --format json").json()[0].clone()
}

fn ten_records() -> (Env, Api) {
    let env = Env::synced(&stock_csv(0..10, 1));
    env.configure("delete_missing: true");
    let hook = hook(&env, 0);
    (env, hook)
}

#[test]
fn a_source_that_loses_rows_is_held_with_one_alert_whose_command_applies_it() {
    let (env, hook) = ten_records();
    env.run("run").exits(0).says("items: ok: no changes");
    env.write("items.csv", stock_csv(0..6, 1));
    let plans = [0, 1]
        .map(|_| env.run_dry("run --format json").exits(3).json()["syncs"][0]["plan"].clone());
    assert_eq!((&plans[0], states(&hook)), (&plans[1], vec!["held".to_owned()]));
    assert!(
        hook.requests()[0].json()["text"]
            .as_str()
            .unwrap()
            .contains("delete 4 of 10 records (40%)")
    );
    env.run("status").exits(3).says(&command(&hook));

    env.run(&command(&hook)).exits(0).says("4 deleted");
    env.run("status").exits(0);
    env.run("run").exits(0);
    assert_eq!(states(&hook), ["held", "ok"]);
}

#[test]
fn pruning_keeps_a_plan_that_waits_for_approval() {
    let (env, hook) = ten_records();
    env.write("items.csv", stock_csv(0..6, 1));
    env.run_dry("run").exits(3);
    env.run("prune --older-than 0s").exits(0);
    env.run(&command(&hook)).exits(0).says("4 deleted");
}

#[test]
fn a_hold_stays_approvable_only_while_its_records_are_still_missing() {
    let (env, hook) = ten_records();
    let mut commands = Vec::new();
    for (kept, stock, code) in [(6, 1, 3), (5, 2, 3), (8, 1, 3), (10, 1, 0)] {
        env.write("items.csv", stock_csv(0..kept, stock));
        env.run_dry("run").exits(code);
        commands.push(command(&hook));
    }
    assert_eq!(states(&hook), ["held", "held", "ok"]);
    assert_eq!(commands[0], commands[1]);
    commands[1..3].iter().for_each(|stale| _ = env.run_dry(stale).fails("may have been dropped"));
}

#[test]
fn a_held_sync_keeps_its_plan_while_another_goes_on() {
    let env = Env::synced(&stock_csv(0..10, 1));
    env.configure_all(&[
        ("items", "Items", "key: SKU\ndelete_missing: true"),
        ("shops", "Shops", "key: City"),
    ]);
    let hook = hook(&env, 0);
    env.write("items.csv", stock_csv(0..6, 1));
    for city in ["Oslo", "Rome"] {
        env.write("shops.csv", format!("City\n{city}\n"));
        env.run("run").exits(3).says("shops: ok: 1 created");
    }
    assert_eq!(states(&hook), ["held"]);
    env.run(&command(&hook)).exits(0).says("4 deleted");
}

#[test]
fn only_what_two_reads_both_lack_is_deleted() {
    let env = Env::synced("SKU\nA0\nA1\nA2\nGone\n");
    let api = Api::start(&env, |request| match request.after {
        0 => ok(json!(rows(0)[..2])),
        2 => ok(json!(rows(1)[..2])),
        4 => ok(json!(rows(0)[..1])),
        6 => reply(403, &[], ""),
        _ => ok(json!([])),
    });
    api.configure(&env, "source: {http: {url: API/, paginate: {page: {param: page}}}}");
    env.run("run").exits(0).says("1 deleted");
    assert_eq!(env.items("SKU"), "A0; A1; A2");
    env.run_dry("run").exits(1).says("on the second read");
}

#[test]
fn the_second_read_follows_links_in_a_key_and_counts_equal_rows() {
    let tables = json!([{ "name": "Items", "fields": [field("SKU", "singleLineText"), link("Part of", "Items", "", false)] }]);
    let env = Env::with(json!({ "id": BASE, "tables": tables }), <_>::default());
    env.add(json!({ "SKU": "Kit" }));
    env.configure(
        "key: [SKU, Part of]\ndelete_missing: true\nguardrails: {max_delete_share: 100%}",
    );
    env.apply("SKU,Part of\nA,Kit\nB,A\n").exits(0);
    env.write("items.csv", "SKU,Part of\nA,Kit\nC,Kit\nD,C\n");
    env.run("run").exits(0).says("2 created, 0 updated, 1 deleted");

    let env = Env::new();
    env.configure("key: []\nmode: truncate\nguardrails: {max_delete_share: 100%}");
    env.apply("SKU\nA\nA\nA\n").exits(0);
    env.write("items.csv", "SKU\nA\nA\n");
    env.run("run").exits(0).says("1 deleted");
}

#[test]
fn three_failures_pause_a_sync_until_it_is_resumed_and_invalid_rows_do_not() {
    let (env, hook) = ten_records();
    env.write("items.csv", stock_csv(0..10, 1) + "B1,many\n");
    (0..4).for_each(|_| _ = env.run("run").exits(4).says("holds `many`"));
    env.write("items.csv", stock_csv(0..11, 1));
    env.fail(Operation::Create, 0, 3, Effect::QuotaSpent);
    (0..3).for_each(|_| _ = env.run("run").exits(1));
    let calls = env.sandbox.calls().len();
    env.run("run").exits(3).says("3 runs in a row failed");
    assert_eq!(
        (env.sandbox.calls().len(), &status(&env)["api_calls_this_month"]),
        (calls, &json!(calls))
    );

    env.run(&command(&hook)).exits(0).says("Resumed items.");
    env.run("run").exits(0).says("1 created");
    assert_eq!(states(&hook), ["partial", "failing", "paused", "ok"]);
}

#[test]
fn a_revert_and_pause_each_stop_the_next_pass() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    env.run("run").exits(0);
    env.run("revert last --yes").exits(0).says("resume --sync items");
    env.run_dry("run").exits(3).says("was reverted");
    env.run("resume").exits(0);
    env.run("pause").exits(0);
    env.run_dry("run").exits(3).says("by hand");
    env.run("resume").exits(0);
    env.run("run").exits(0).says("1 created");
}

#[test]
fn an_alert_that_cannot_be_sent_fails_no_sync_and_goes_with_the_next_pass() {
    let env = Env::new();
    env.write("items.csv", "SKU,Stock\nA1,1\nB2,<!channel> @here\n");
    let hook = hook(&env, 1);
    env.run("run").exits(4).says("cannot send an alert by webhook").lacks("hook-secret");
    assert_eq!((env.items("SKU"), &status(&env)["unsent_alerts"]), ("A1".into(), &json!(1)));
    (0..2).for_each(|_| _ = env.run("run").exits(4).lacks("cannot send"));
    assert_eq!(states(&hook), ["partial", "partial"]);
    assert!(
        hook.requests()[1].json()["text"]
            .as_str()
            .unwrap()
            .contains("`&lt;!channel&gt; @\u{200b}here`")
    );
}

#[test]
fn a_mistake_in_a_schedule_shows_its_line() {
    let cases = [
        ("schedule: 500ms", "from 1s up"),
        ("schedule: 0 0 30 2 *", "matches some date"),
        ("schedule: 1h\ntimezone: Oslo", "Europe/Oslo"),
        ("", "no sync has a `schedule`"),
    ];
    for (lines, message) in cases {
        let env = Env::new();
        configure(&env, &format!("source: {{file: items.csv}}\n{lines}"));
        env.run("schedule").fails(message);
    }
}

#[test]
fn the_documented_set_ups_run() {
    let (env, page) = (Env::new(), include_str!("../../docs/scheduling.md"));
    let mut documents =
        page.split("```yaml\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let base = format!("{BASE}, api_base_url: '{}', request_interval_ms: 0", env.sandbox.url());
    env.write("sync.yaml", documents.next().unwrap().replace("appXXXXXXXXXXXXXX", &base));
    env.write(".env", "SMTP_URL=smtp://127.0.0.1:1\nSLACK_WEBHOOK=http://127.0.0.1:1/\n");
    env.write("items.csv", "SKU\nA1\n");
    documents.for_each(|yaml| _ = serde_yaml::from_str::<serde_yaml::Value>(yaml).unwrap());
    for command in
        ["--state kept plan", "--state kept apply --yes", "-c sync.yaml --state kept run"]
    {
        env.run(command).exits(0);
    }
    let next: jiff::Timestamp = status(&env)["next_run"].as_str().unwrap().parse().unwrap();
    assert_eq!(next.in_tz("Europe/Oslo").unwrap().time().to_string(), "06:00:00");
}

#[test]
fn approving_a_hold_leaves_out_what_the_source_has_mended_since() {
    let (env, hook) = ten_records();
    env.write("items.csv", stock_csv(0..5, 666));
    env.run("run").exits(3);
    std::fs::remove_file(env.path("items.csv")).unwrap();
    env.run_dry(&command(&hook)).fails("cannot read the source");
    env.write("items.csv", stock_csv(0..8, 1));
    env.run(&command(&hook)).exits(0).says("0 updated, 2 deleted").says("left out 8 changes");
}

#[test]
fn a_sync_that_pauses_again_straight_after_resume_says_so_again() {
    let env = Env::new();
    env.configure("pause_after_failures: 1");
    let hook = hook(&env, 0);
    ["run", "run", "resume", "run", "run"].iter().for_each(|command| _ = env.run(command));
    assert_eq!(states(&hook), ["paused", "paused"]);
}

#[test]
fn a_mistake_in_notify_shows_on_a_calm_pass_without_its_secret() {
    let cases = [
        ("webhok: 'https://127.0.0.1:1/T0/hook-secret'", "did you mean `webhook`"),
        ("webhook: hook-secret", "https address"),
    ];
    for (setting, message) in cases {
        let env = Env::synced("SKU\nA1\n");
        env.write("sync.yaml", env.read("sync.yaml") + &format!("notify: {{{setting}}}\n"));
        env.run("run").exits(0).says(message).lacks("hook-secret");
    }
}
