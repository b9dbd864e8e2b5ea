//! A source that is slow, endless or still being written stops no one else, and is never half applied.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::Duration;

use rowplan::sandbox::{Effect, Operation};
use serde_json::json;

use crate::api::{Api, ok};
use crate::support::{DELETING, Env, Output, signal, stock_csv};

/// A server that sends one more byte of its response every 50 ms, for ever. Returns its address.
fn trickle() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        std::thread::sleep(Duration::from_millis(100));
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/csv\r\n\r\nSKU\n");
        while stream.write_all(b"x").is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    url
}

fn make_pipe(env: &Env, name: &str) {
    assert!(Command::new("mkfifo").arg(env.path(name)).status().unwrap().success());
}

/// Each kind of source that can go on for ever, with `more` among its settings.
fn endless_sources(env: &Env, more: &str) -> [String; 4] {
    make_pipe(env, "pipe.csv");
    rusqlite::Connection::open(env.path("shop.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (a)")
        .unwrap();
    let query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS SKU FROM n";
    [
        format!("source: {{http: {{url: '{}'{more}}}}}", trickle()),
        format!("source: {{file: {{path: pipe.csv{more}}}}}"),
        format!("source: {{sqlite: {{path: shop.db, query: '{query}'{more}}}}}"),
        format!("source: {{command: {{run: [/bin/sleep, '600']{more}}}}}"),
    ]
}

fn pass_waiting_for_its_source(env: &Env) -> Child {
    let pass = env.command("run").spawn().unwrap();
    env.wait_for(|| env.run("status").stdout.contains("waiting for the source"));
    pass
}

fn ended(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

/// An apply of another config to the same base, which must not have to wait.
fn apply_beside(env: &Env) {
    let other = format!(
        "syncs: {{shops: {{source: {{file: shops.csv}}, key: City, {}}}}}",
        env.destination("Shops", "")
    );
    env.write("other.yaml", other);
    env.write("shops.csv", "City\nOslo\n");
    env.run("-c other.yaml apply --yes").exits(0).lacks("in use by");
}

#[test]
fn every_kind_of_source_fails_at_its_deadline() {
    let env = Env::new();
    for source in endless_sources(&env, ", deadline: 400ms") {
        env.configure(&source);
        env.run("plan").fails("not read within its `deadline` of 400ms");
    }
}

#[test]
fn a_pass_that_waits_for_its_source_says_so_holds_no_lock_and_ends_at_one_signal() {
    let env = Env::new();
    for source in endless_sources(&env, "") {
        env.configure(&source);
        let pass = pass_waiting_for_its_source(&env);
        apply_beside(&env);
        signal(&pass, "TERM");
        ended(pass).exits(1);
    }
    env.run("status").exits(0).lacks("under way");
}

#[test]
fn the_second_read_before_deletes_holds_no_lock_either() {
    let env = Env::synced("SKU\nA1\nB2\n");
    let api = Api::start(&env, |request| match request.after {
        0 => ok(json!([{ "SKU": "A1" }])),
        1 => ok(json!([])),
        _ => crate::api::reply(429, &[("retry-after", "200")], ""),
    });
    api.configure(&env, "source: {http: {url: API/, paginate: {page: {param: page}}}}");
    let pass = env.command("run").spawn().unwrap();
    env.wait_for(|| api.requests().len() == 3);
    apply_beside(&env);
    signal(&pass, "TERM");
    ended(pass).exits(1);
}

#[test]
fn a_pass_starts_over_if_its_sync_wrote_while_it_waited_for_the_source() {
    let env = Env::new();
    // Only the first read is slow, and it gives the older rows.
    env.write("export.sh", "if [ -e started ]; then echo 'SKU,Stock\nA1,2'; exit; fi\n: >started; read go <gate; echo 'SKU,Stock\nA1,1'");
    make_pipe(&env, "gate");
    env.configure("source: {command: {run: [/bin/sh, export.sh]}}");
    let pass = env.command("run").spawn().unwrap();
    env.wait_for(|| env.path("started").exists());

    env.run("apply --yes").exits(0).says("1 created");
    env.write("gate", "go\n");
    ended(pass).exits(0).says("no changes");
    assert_eq!(env.items("SKU,Stock"), "A1|2");
}

#[test]
fn a_command_that_times_out_or_is_interrupted_leaves_no_children() {
    for (more, interrupt) in [(", timeout_ms: 500", false), ("", true)] {
        let env = Env::new();
        env.write(
            "export.sh",
            "/bin/sleep 600 & echo $! >child.tmp; /bin/mv child.tmp child; wait",
        );
        env.configure(&format!("source: {{command: {{run: [/bin/sh, export.sh]{more}}}}}"));
        let plan = env.command("plan").spawn().unwrap();
        env.wait_for(|| env.path("child").exists());
        if interrupt {
            signal(&plan, "INT");
        }
        ended(plan).exits(if interrupt { 130 } else { 1 });
        let state = format!("/proc/{}/stat", env.read("child").trim());
        env.wait_for(|| {
            std::fs::read_to_string(&state).map_or(true, |state| state.contains(") Z "))
        });
    }
}

#[test]
fn pause_stops_a_pass_that_waits_for_its_source() {
    let env = Env::new();
    env.configure("source: {command: {run: [/bin/sleep, '600']}}");
    let pass = pass_waiting_for_its_source(&env);
    env.run("pause").exits(0);
    ended(pass).exits(3).says("paused: by hand");
}

#[test]
fn pause_stops_a_pass_after_the_batches_in_flight_and_is_no_failure() {
    let env = Env::new();
    env.configure_with(", request_interval_ms: 200", "");
    env.write("items.csv", stock_csv(0..5000, 1));
    let pass = env.command("run").spawn().unwrap();
    env.wait_for(|| env.writes() > 0);
    env.run("pause").exits(0);
    let sent = env.writes();
    ended(pass).exits(3).says("paused: by hand");
    assert!(env.writes() <= sent + 1);

    let status = &env.run("status --format json").json()[0];
    let created = &status["last_run"]["syncs"][0]["summary"]["created"];
    assert_eq!((created, &status["failures"]), (&json!(env.records("Items").len()), &json!(0)));
}

#[test]
fn nothing_is_applied_from_a_file_that_changes_during_the_pass_and_that_pauses_no_sync() {
    let env = Env::new();
    env.configure("pause_after_failures: 1");
    for command in ["run", "apply --yes"] {
        env.write("items.csv", "SKU,Stock\nA1,1\nB2,12");
        let reads = env.calls(Operation::Read).len();
        env.fail(Operation::Read, 0, 1, Effect::Delay(500));
        let pass = env.command(command).spawn().unwrap();
        env.wait_for(|| env.calls(Operation::Read).len() > reads);
        env.write("items.csv", "SKU,Stock\nA1,1\nB2,12345\n");
        ended(pass).exits(1).says("changed while it was in use");
        assert_eq!(env.writes(), 0);
    }
    env.run("run").exits(0);
    assert_eq!(env.items("SKU,Stock"), "A1|1; B2|12345");
}

#[test]
fn an_empty_second_read_confirms_no_delete() {
    let env = Env::synced("SKU\nA1\nB2\n");
    make_pipe(&env, "pipe.csv");
    env.configure(&format!("source: {{file: pipe.csv}}\n{DELETING}"));
    let pass = env.command("run").spawn().unwrap();
    env.write("pipe.csv", "SKU\nA1\n");
    env.wait_for(|| env.calls(Operation::Schema).len() > 1);
    env.write("pipe.csv", "");
    ended(pass).exits(1).says("changed while it was in use");

    let api = Api::start(&env, |request| {
        ok(if request.after == 0 { json!([{ "SKU": "A1" }]) } else { json!([]) })
    });
    api.configure(&env, "source: {http: {url: API/, paginate: {page: {param: page}}}}");
    env.run("run").exits(0);
    assert_eq!(env.items("SKU"), "A1; B2");
}

#[test]
fn a_pipe_that_is_named_as_dev_stdin_is_read_once_and_can_delete() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure("source: {file: {path: /dev/stdin, format: csv}}\ndelete_missing: true");
    let piped = format!("head -n 20 items.csv | '{}' run", crate::support::BINARY);
    let output = env.command_of("/bin/sh").args(["-c", &piped]).output().unwrap();
    crate::support::Output::from(output).exits(0).says("1 deleted");
}
