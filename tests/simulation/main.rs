//! The real engine against the sandbox, over seeded random histories: sources change, people edit,
//! calls fail before or after their work, writes land late, the change feed lags or ends, runs crash and are reverted.
//!
//! `ROWPLAN_SEEDS` is a count, or a range such as `17..18`.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod audit;
mod driver;
mod edit;
mod restore;
mod setup;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rowplan::sandbox::FeedFault;
use rowplan::{Approval, Stored};

use driver::{Job, Trouble};
use setup::MAIN;
use world::World;

/// How often each kind of event was met, to show that the histories are not tame.
static MET: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

fn count(event: &'static str, times: usize) {
    *MET.lock().unwrap().entry(event).or_default() += times;
}

#[test]
fn in_airtable_nothing_is_lost_or_doubled_and_a_calm_run_then_converges() {
    simulate(false);
}

#[test]
fn in_socrata_nothing_is_lost_or_doubled_and_a_calm_run_then_converges() {
    simulate(true);
}

fn simulate(is_socrata: bool) {
    let seeds = std::env::var("ROWPLAN_SEEDS").unwrap_or_else(|_| "40".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let (next, end) = (AtomicU64::new(first.parse().unwrap()), end.parse().unwrap());
    let seeds = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < end)
    };
    let failures: Vec<u64> = std::thread::scope(|scope| {
        let work = || {
            seeds()
                .filter(|seed| std::panic::catch_unwind(|| run(*seed, is_socrata)).is_err())
                .collect::<Vec<_>>()
        };
        let workers: Vec<_> = (0..4).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    println!("{:?}", *MET.lock().unwrap());
    assert!(failures.is_empty(), "{} seeds failed: {failures:?}", failures.len());
}

fn run(seed: u64, is_socrata: bool) {
    // On one thread, so that the driver can move the clock on while everything waits.
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(history(seed, is_socrata));
}

async fn history(seed: u64, is_socrata: bool) {
    let mut world = World::new(seed, is_socrata).await;
    let first = world.content();
    let (has_people, has_feed) =
        (world.random.u8(..3) > 0, world.random.u8(..3) > 0 && !is_socrata);
    if has_feed {
        world.start_feed().await;
    }
    for _ in 0..world.random.usize(2..7) {
        if has_people && world.random.bool() {
            world.people_edit();
        }
        match world.random.u8(..6) {
            0..3 if has_feed => world.trouble_feed().await,
            3 if has_feed => world.compare_warm_and_cold().await,
            _ => {}
        }
        step(&mut world, has_people).await;
    }

    world.sandbox.disturb(FeedFault::CatchUp);
    for config in world.setup.configs() {
        world.drive(config, Job::Apply(Approval::AlsoHeld), Trouble::NONE).await;
    }
    world.audit_journal();
    world.assert_converged().await;
    world.compare_warm_and_cold().await;
    if !has_people {
        for run in world.runs() {
            let revert = || Job::Revert { run: run.clone(), force: false };
            if world.random.bool() {
                let trouble = Trouble::random(&mut world.random, false, is_socrata);
                world.drive(MAIN, revert(), trouble).await;
            }
            world.drive(MAIN, revert(), Trouble::NONE).await;
        }
        world.check(world.content() == first, || {
            format!("reverting every run left\n{:?}\nnot\n{first:?}", world.content())
        });
    }
}

/// One apply or revert through one of the configs, with whatever goes wrong during it.
async fn step(world: &mut World, has_people: bool) {
    let (runs, config) = (world.runs(), *world.random.choice(world.setup.configs()).unwrap());
    let approval = if world.random.u8(..4) == 0 { Approval::ReadyOnly } else { Approval::AlsoHeld };
    let job = match world.random.u8(..4) {
        0 if !runs.is_empty() => {
            let run = runs[world.random.usize(..runs.len().min(3))].clone();
            Job::Revert { run, force: world.random.u8(..3) == 0 }
        }
        1 => Job::Apply(approval),
        _ => {
            world.change_source();
            Job::Apply(approval)
        }
    };
    let is_apply = matches!(job, Job::Apply(_));
    let is_socrata = world.setup.service != setup::Service::Airtable;
    let trouble = Trouble::random(&mut world.random, has_people, is_socrata);
    let before = world.drive(config, job, trouble).await;
    check_last_runs(world);

    let new_run = world.runs().into_iter().next().filter(|run| !runs.contains(run));
    if let Some((run, before)) = new_run.zip(before)
        && is_apply
        && world.random.u8(..3) == 0
    {
        let people_come_first = has_people && world.random.bool();
        world.restore(run, before, people_come_first).await;
    }
}

/// `last` is never a run in the other config's table.
fn check_last_runs(world: &World) {
    for (config, table) in world
        .setup
        .configs()
        .iter()
        .zip(["Groups", "Items"])
        .filter(|_| world.setup.has_two_configs)
    {
        if let Ok(Stored::Run(run)) = world.engine(config).show("last") {
            let written = &run.syncs[0].destination.tables[0].table.name;
            world
                .check(written == table, || format!("the last run of {config} wrote to {written}"));
        }
    }
}
