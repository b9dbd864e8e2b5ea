//! However a sync stops doing its work, someone hears of it.

use rusqlite::Connection;
use serde_json::{Value as Json, json};

use crate::api::{Api, reply};
use crate::support::{Env, stock_csv};
use crate::unattended::{hook, states};

const JOURNAL: &str = ".rowplan/journal.db";

fn last_text(hook: &Api) -> String {
    hook.requests().last().unwrap().json()["text"].as_str().unwrap().to_owned()
}

/// After one pass of ten rows.
fn running(settings: &str) -> (Env, Api) {
    let env = Env::new();
    env.configure(settings);
    let hook = hook(&env, 0);
    env.write("items.csv", stock_csv(0..10, 1));
    env.run("run").exits(0);
    (env, hook)
}

#[test]
fn a_damaged_journal_sends_one_alert_and_one_more_when_it_works_again() {
    let (env, hook) = running("schedule: 1h");
    let sound = std::fs::read(env.path(JOURNAL)).unwrap();
    env.write(JOURNAL, [b"x".repeat(16), sound[16..].to_vec()].concat());
    for command in ["run", "run", "schedule"] {
        env.run(command).fails("not a database");
    }
    assert!(last_text(&hook).contains("cannot use the journal"));

    env.write(JOURNAL, sound);
    (0..2).for_each(|_| _ = env.run("run").exits(0));
    assert_eq!(states(&hook), ["failing", "ok"]);
}

#[test]
fn an_emptied_journal_sends_an_alert_and_a_removed_one_starts_afresh() {
    let (env, hook) = running("");
    env.write(JOURNAL, "");
    env.run_dry("run").fails("it has been emptied");

    std::fs::remove_file(env.path(JOURNAL)).unwrap();
    env.run("run").exits(0);
    assert_eq!(states(&hook), ["failing", "ok"]);
}

#[test]
fn rows_that_stop_matching_in_a_sync_that_only_updates_are_a_warning_until_a_person_accepts_it() {
    let (env, hook) = running("");
    env.replace("sync.yaml", "key:", "mode: update\n    key:");
    env.write("items.csv", stock_csv(0..10, 2).replace("A0", "0"));
    (0..2).for_each(|_| _ = env.run("run").says("most rows now match no record"));
    env.run("apply --yes").exits(0);
    env.run("run").exits(0).lacks("most rows");
    assert_eq!(states(&hook), ["warning", "ok"]);
}

#[test]
fn rows_that_lose_a_value_of_where_are_a_warning_and_rows_that_fail_it_are_none() {
    let env = Env::new();
    env.configure("source: {file: items.json}\nwhere: \"state == 'on'\"");
    let pass = |column: &str, state: &str| {
        let rows = (1..20).map(|n| json!({ "SKU": format!("A{n}"), column: state }));
        env.write(
            "items.json",
            Json::from_iter(rows.chain([json!({ "SKU": "B", "state": "on" })])).to_string(),
        );
        env.run("run")
    };
    pass("state", "on").exits(0);
    pass("state", "off").exits(0).lacks("most rows");
    pass("status", "on").says("most rows now lack a value of `where`");
}

#[test]
fn a_mistake_at_the_top_of_the_config_sends_one_alert_and_one_more_when_it_is_mended() {
    let (env, hook) = running("");
    let sound = env.read("sync.yaml");
    env.write("sync.yaml", format!("defalts: 1\n{sound}"));
    (0..2).for_each(|_| _ = env.run("run").fails("defalts"));
    assert!(last_text(&hook).contains("defalts"));

    env.write("sync.yaml", sound);
    env.run("run").exits(0);
    assert_eq!(states(&hook), ["failing", "ok"]);
}

#[test]
fn a_full_disk_sends_one_alert() {
    let (env, hook) = running("");
    // No file of the process can grow, and SQLite is told so instead of being killed.
    let limited = format!("trap '' XFSZ; ulimit -f 0; exec '{}' run", crate::support::BINARY);
    for _ in 0..2 {
        let output = env.command_of("/bin/sh").args(["-c", &limited]).output().unwrap();
        crate::support::Output::from(output).fails("cannot use the journal");
    }
    assert_eq!(states(&hook), ["failing"]);
}

#[test]
fn a_journal_that_takes_no_more_writes_sends_one_alert() {
    let (env, hook) = running("");
    let full = "CREATE TRIGGER full BEFORE INSERT ON health BEGIN SELECT raise(ABORT, 'the disk is full'); END";
    Connection::open(env.path(JOURNAL)).unwrap().execute_batch(full).unwrap();
    (0..2).for_each(|_| _ = env.run("run").fails("the disk is full"));
    assert_eq!(states(&hook), ["failing"]);
}

#[test]
fn a_file_with_no_bytes_or_a_deleting_source_with_no_rows_is_a_warning_with_one_alert() {
    for (settings, content, cause) in
        [("", "", "has no bytes"), ("delete_missing: true", "SKU,Stock\n", "had rows before")]
    {
        let (env, hook) = running(settings);
        env.write("items.csv", content);
        (0..2).for_each(|_| _ = env.run_dry("run").exits(0).says("items: warning").says(cause));
        env.run("status").exits(0).says("warning");

        env.write("items.csv", stock_csv(0..10, 1));
        env.run("run").exits(0);
        assert_eq!(states(&hook), ["warning", "ok"]);
    }
}

#[test]
fn a_feed_with_no_new_rows_is_no_warning() {
    let (env, hook) = running("");
    env.write("items.csv", "SKU,Stock\n");
    env.run("run").exits(0).says("items: ok");
    assert!(hook.requests().is_empty());
}

#[test]
fn a_renamed_column_is_a_warning_until_a_person_accepts_it() {
    let (env, hook) = running("");
    env.write("items.csv", stock_csv(0..11, 2).replace("Stock", "Quantity"));
    (0..2).for_each(|_| _ = env.run("run").exits(0).says("no longer has a column for Stock"));
    assert_eq!(env.records("Items").len(), 11);

    env.run("apply").exits(0).says("warning:");
    env.run("run").exits(0).says("items: ok");
    assert_eq!(states(&hook), ["warning", "ok"]);
}

#[test]
fn a_key_that_only_some_json_rows_had_can_be_absent_with_no_warning() {
    let env = Env::new();
    env.configure("source: {file: items.json}");
    for rows in [json!([{ "SKU": "A", "Notes": "x" }, { "SKU": "B" }]), json!([{ "SKU": "C" }])] {
        env.write("items.json", rows.to_string());
        env.run("run").exits(0).says("items: ok");
    }
}

#[test]
fn invalid_rows_send_a_second_alert_when_they_become_most_of_them() {
    let (env, hook) = running("");
    for invalid in [1, 2, 8, 9] {
        env.write("items.csv", stock_csv(0..10, 1).replacen(",1\n", ",n/a\n", invalid));
        env.run("run").exits(4);
    }
    assert_eq!(states(&hook), ["partial", "partial"]);
    assert!(last_text(&hook).contains("most rows are left out"));
}

#[test]
fn status_exits_with_1_for_a_failing_sync() {
    let (env, _) = running("");
    std::fs::remove_file(env.path("items.csv")).unwrap();
    env.run("run").exits(1);
    env.run("status").exits(1).says("items: failing");
}

#[test]
fn a_sync_is_overdue_a_minute_after_its_time_unless_it_was_paused_meanwhile() {
    let (env, _) = running("schedule: 10m");
    let last_pass = |seconds: u32| {
        let update = format!(
            "UPDATE health SET last_pass = strftime('%FT%TZ', 'now', '-{seconds} seconds')"
        );
        Connection::open(env.path(JOURNAL)).unwrap().execute_batch(&update).unwrap();
    };
    last_pass(630);
    env.run("status").exits(0);
    last_pass(670);
    env.run("status").exits(1).says("items: overdue").says("the scheduler may have stopped");

    env.run("pause").exits(0);
    env.run("status").exits(3);
    env.run("resume").exits(0);
    env.run("status").exits(0);
}

#[test]
fn the_heartbeat_follows_each_pass_that_did_not_fail() {
    let env = Env::new();
    let monitor = Api::start(&env, |_| reply(200, &[], ""));
    env.write(
        "sync.yaml",
        env.read("sync.yaml") + &format!("notify: {{heartbeat: '{}/ping'}}\n", monitor.url),
    );
    env.write("items.csv", "SKU\nA1\n");
    (0..2).for_each(|_| _ = env.run("run").exits(0));

    std::fs::remove_file(env.path("items.csv")).unwrap();
    for code in [1, 1, 1, 3] {
        env.run("run").exits(code);
    }
    let requests: Vec<String> = monitor
        .requests()
        .iter()
        .map(|request| format!("{} {}", request.method, request.target))
        .collect();
    assert_eq!(requests, ["GET /ping"; 2]);
}

/// The body of the alert that a webhook with this path gets, for a row that tries to mention everyone.
fn alert_for(path: &str) -> Json {
    let env = Env::new();
    let hook = hook(&env, 0);
    env.replace("sync.yaml", "/hook-secret", path);
    env.write("items.csv", "SKU,Stock\nA1,1\nB2,@everyone ```[x](y)\n");
    env.run("run").exits(4);
    hook.requests()[0].json()
}

#[test]
fn discord_teams_and_google_chat_each_get_their_own_form() {
    let discord = alert_for("/api/webhooks/1234567890/token");
    let content = discord["content"].as_str().unwrap();
    assert!(
        content.starts_with("rowplan: items is partly applied\n```\n")
            && content.matches("```").count() == 2
    );
    assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));

    for path in
        ["/workflows/0a1b/triggers/manual/paths/invoke?sig=x", "/webhookb2/a@b/IncomingWebhook/c/d"]
    {
        let teams = alert_for(path);
        let card = &teams["attachments"][0];
        assert_eq!(
            (&teams["type"], &card["content"]["type"]),
            (&json!("message"), &json!("AdaptiveCard"))
        );
        assert_eq!(card["contentType"], "application/vnd.microsoft.card.adaptive");
        assert!(
            card["content"]["body"][1]["inlines"][0]["text"]
                .as_str()
                .unwrap()
                .contains("@everyone")
        );
    }

    let chat = alert_for("/v1/spaces/AAAA/messages?key=k&token=t");
    assert_eq!(chat.as_object().unwrap().keys().collect::<Vec<_>>(), ["text"]);
    assert_eq!(alert_for("/api/webhooks/rowplan/alerts")["state"], "partial");
}
