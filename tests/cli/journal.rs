//! Pruning, and journals that cannot be used.

use rowplan::sandbox::{Effect, Operation};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{DELETING, Env, field, stock_csv};

const JOURNAL: &str = ".rowplan/journal.db";

fn sql(env: &Env, statements: &str) {
    Connection::open(env.path(JOURNAL)).unwrap().execute_batch(statements).unwrap();
}

/// Moves all that the journal holds so far 100 days into the past.
fn age(env: &Env) {
    let earlier = |column| format!("{column} = strftime('%FT%TZ', {column}, '-100 days')");
    sql(
        env,
        &format!(
            "UPDATE runs SET {}; UPDATE saved_attachments SET {}",
            earlier("started_at"),
            earlier("saved_at")
        ),
    );
}

#[test]
fn prune_removes_old_runs_and_the_files_that_only_they_needed() {
    let env = Env::with_fields(json!([field("Files", "multipleAttachments")]));
    env.configure(&format!("fields: {{Files: {{files_dir: .}}}}\n{DELETING}"));
    env.write("old.bin", vec![b'o'; 1_000_000]);
    env.write("new.bin", "new");
    env.apply("SKU,Files\nA1,old.bin\nB2,new.bin\nC3,\n").exits(0);
    env.apply("SKU,Files\nB2,new.bin\nC3,\n").exits(0);
    let old = env.last_run();
    age(&env);
    env.apply("SKU,Files\nC3,\n").exits(0);

    env.run("prune --older-than 101d").exits(0).says("Removed 0 runs and 0 saved files");
    env.run("prune --older-than 90d")
        .exits(0)
        .says("Removed 2 runs and 1 saved file, which freed 1.0 MB");
    assert!(env.path(JOURNAL).metadata().unwrap().len() < 500_000);
    env.run_dry(&format!("revert {old} --yes")).fails("no run");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU,Files"), "B2|new.bin=new; C3|");
    env.run("prune --older-than soon").exits(1).says("as 90d");
}

#[test]
fn prune_keeps_a_run_whose_writes_are_in_doubt() {
    let env = Env::new();
    env.fail(Operation::Create, 0, 1, Effect::Hold);
    env.apply("SKU\nA1\n").exits(4);
    age(&env);
    env.run("prune --older-than 90d").exits(0).says("Removed 0 runs").says("Kept 1 run");
}

#[test]
fn a_newer_damaged_or_foreign_journal_is_refused_and_left_untouched() {
    let spoil = |env: &Env, change: fn(&mut Vec<u8>)| {
        let mut bytes = std::fs::read(env.path(JOURNAL)).unwrap();
        change(&mut bytes);
        env.write(JOURNAL, bytes);
    };
    type Damage<'a> = &'a dyn Fn(&Env);
    let cases: [(Damage<'_>, &str); 5] = [
        (&|env| sql(env, "PRAGMA user_version = 99"), "is from a newer rowplan"),
        (&|env| spoil(env, |bytes| bytes[..16].fill(b'x')), "not a database"),
        (&|env| spoil(env, |bytes| bytes.truncate(bytes.len() / 2)), "malformed"),
        (
            &|env| {
                spoil(env, |bytes| bytes.rchunks_mut(4096).take(2).for_each(|page| page.fill(0xff)))
            },
            "cannot use the journal",
        ),
        (&|env| sql(env, "PRAGMA user_version = 0"), "some other program's database"),
    ];
    for (damage, message) in cases {
        let env = Env::synced(&stock_csv(0..200, 1));
        damage(&env);
        let before = std::fs::read(env.path(JOURNAL)).unwrap();
        env.write("items.csv", stock_csv(0..200, 2));
        for command in ["plan", "apply --yes", "revert last --yes", "prune --older-than 0s"] {
            env.run_dry(command).fails(message);
        }
        assert!(std::fs::read(env.path(JOURNAL)).unwrap() == before, "{message}: it was changed");
    }
}

#[test]
fn a_journal_that_cannot_be_written_stops_the_run_before_the_next_batch() {
    let env = Env::new();
    env.plan(&stock_csv(0..200, 1)).exits(0);
    sql(
        &env,
        "CREATE TRIGGER full BEFORE INSERT ON entries WHEN new.op_id >= 50 BEGIN SELECT raise(ABORT, 'the disk is full'); END",
    );
    env.configure_with(", settle_ms: 500", "");
    env.run("apply --yes").exits(4).says("cannot use the journal").says("the disk is full");
    assert!(env.writes() <= 2, "only the two batches that it holds were sent");
    sql(&env, "DROP TRIGGER full");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn prune_keeps_a_revert_for_as_long_as_a_run_before_it_stays() {
    let env = Env::synced("SKU\nA1\n");
    env.run("revert last --yes").exits(0);
    age(&env);
    sql(&env, "UPDATE entries SET state = 'uncertain' WHERE action = 'create'");
    env.run("prune --older-than 90d").exits(0).says("Removed 0 runs").says("Kept 2 runs");
    sql(&env, "UPDATE entries SET state = 'done'");
    env.run("prune --older-than 90d").exits(0).says("Removed 2 runs");
}
