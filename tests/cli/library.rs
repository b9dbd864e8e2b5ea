//! The engine inside another program.

use std::sync::Arc;
use std::time::Duration;

use rowplan::daemon::{Daemon, DaemonEvent, SystemClock};
use rowplan::model::Event;
use rowplan::sandbox::Operation;
use rowplan::{Approval, Engine, Options};

use crate::api::{ALL_ROWS, Api, documented};
use crate::paging::github;
use crate::support::{Env, TOKEN};

#[test]
fn a_sync_and_its_revert_can_run_as_a_spawned_task() {
    let env = Env::new();
    Api::start(&env, github).configure(&env, documented("Link header"));
    env.replace("sync.yaml", "table: Items", &format!("table: Items, token: {TOKEN}"));
    let engine = || Engine::open(Options::new(env.path("sync.yaml"))).unwrap();

    let first = engine();
    let apply = async move { first.prepare().await?.apply(Approval::ReadyOnly).await };
    env.runtime.block_on(env.runtime.spawn(apply)).unwrap().unwrap();
    assert_eq!(env.items("SKU,Stock"), ALL_ROWS);

    let second = engine();
    let revert =
        async move { second.prepare_revert("last", false).await?.apply(Approval::ReadyOnly).await };
    env.runtime.block_on(env.runtime.spawn(revert)).unwrap().unwrap();
    assert_eq!(env.items("SKU"), "");
}

fn with_token(env: &Env) -> Options {
    env.replace("sync.yaml", "table: Items", &format!("table: Items, token: {TOKEN}"));
    Options::new(env.path("sync.yaml"))
}

#[test]
fn a_prepared_plan_outlives_its_engine_and_events_cross_a_channel() {
    let env = Env::new();
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    let (mut options, (sender, events)) = (with_token(&env), std::sync::mpsc::channel());
    options.events = Arc::new(move |event| sender.send(event).unwrap());

    let prepare = async move { Engine::open(options)?.prepare().await };
    let prepared = env.runtime.block_on(env.runtime.spawn(prepare)).unwrap().unwrap();
    env.runtime.block_on(env.runtime.spawn(prepared.apply(Approval::ReadyOnly))).unwrap().unwrap();
    assert_eq!(env.items("SKU,Stock"), "A1|1");
    assert!(events.try_iter().any(
        |event| matches!(event, Event::Applying { sync, done: 1, total: 1 } if sync == "items")
    ));
}

#[test]
fn a_journal_that_is_busy_holds_up_no_other_task() {
    let env = Env::new();
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    let engine = Engine::open(with_token(&env)).unwrap();
    let other_writer = rusqlite::Connection::open(env.path(".rowplan/journal.db")).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();

    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let plan = runtime.spawn(async move { engine.plan().await });
    env.wait_for(|| !env.calls(Operation::Read).is_empty());
    // Only this task frees the journal, and it has to share the one worker with the plan that waits for it.
    runtime.spawn(async move {
        tokio::time::sleep(Duration::from_millis(300)).await;
        drop(other_writer);
    });
    assert!(runtime.block_on(plan).unwrap().unwrap().has_changes());
}

#[test]
fn a_daemon_runs_a_sync_on_command() {
    let env = Env::new();
    env.configure("schedule: \"0 0 29 2 *\"");
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    let daemon = Daemon::open(with_token(&env)).unwrap();
    let (handle, (passed, mut passes)) = (daemon.handle(), tokio::sync::mpsc::unbounded_channel());
    let commands = async {
        assert_eq!(
            handle.run_now("item").await.unwrap_err().hint.unwrap(),
            "did you mean `items`?"
        );
        handle.run_now("items").await.unwrap();
        passes.recv().await;
    };
    let report = |event| {
        if let DaemonEvent::Passed(pass) = event {
            passed.send(pass).unwrap();
        }
    };
    env.runtime.block_on(daemon.run(SystemClock, commands, report));
    assert_eq!(env.items("SKU,Stock"), "A1|1");
    assert_eq!(
        env.runtime.block_on(handle.run_now("items")).unwrap_err().message,
        "the scheduler has stopped"
    );
}
