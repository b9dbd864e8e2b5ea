//! One run of the engine, with whatever goes wrong during it.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use rowplan::model::{Event, Status};
use rowplan::sandbox::{Effect, Fault, Operation};
use rowplan::{Approval, Engine};

use crate::count;
use crate::restore::Before;
use crate::setup::Service;
use crate::world::World;

#[derive(Debug)]
pub enum Job {
    Apply(Approval),
    Revert {
        run: String,
        force: bool,
    },
    /// An unattended pass of a sync that writes nothing.
    Idle,
}

#[derive(Debug)]
pub struct Trouble {
    faults: Vec<Fault>,
    /// The run is dropped where it stands once it has made so many calls, and then so many steps.
    crash_at: Option<(usize, usize)>,
    /// It is asked to stop once it has made so many calls.
    stop_at: Option<usize>,
    /// People edit between the plan and its apply.
    is_meddled_with: bool,
}

impl Trouble {
    pub const NONE: Self =
        Self { faults: Vec::new(), crash_at: None, stop_at: None, is_meddled_with: false };

    pub fn random(random: &mut Rng, has_people: bool, is_socrata: bool) -> Self {
        use Operation::*;
        let refuse = |status, kind: &str| Effect::Refuse(status, kind.to_owned());
        let fault = |random: &mut Rng| {
            let on = random
                .choice([
                    Schema,
                    Read,
                    Read,
                    Create,
                    Create,
                    Create,
                    Update,
                    Update,
                    Delete,
                    Delete,
                    Upload,
                    Comment,
                    ReadComments,
                    ReadFeed,
                ])
                .unwrap();
            let mut effects = vec![
                Effect::RateLimited,
                Effect::QuotaSpent,
                refuse(500, "SERVER_ERROR"),
                refuse(503, "RETRIABLE_ERROR"),
                Effect::FailAfter(502),
                Effect::HangUp,
            ];
            if is_socrata && on.writes() {
                effects.extend([
                    Effect::Accepted,
                    Effect::Saved,
                    Effect::Partial,
                    Effect::FailAfter(400),
                ]);
            }
            match on {
                Read => effects.push(Effect::OffsetExpired),
                _ if on.writes() => effects.extend([
                    Effect::Hold,
                    Effect::Hold,
                    Effect::Hold,
                    Effect::Partial,
                    refuse(422, "INVALID_VALUE_FOR_COLUMN"),
                    refuse(413, "TOO_LARGE"),
                ]),
                _ => {}
            }
            Fault {
                on,
                skip: random.usize(..if on == Read { 8 } else { 3 }),
                times: random.choice([1, 1, 1, 2, 9]).unwrap(),
                effect: random.choice(effects).unwrap(),
            }
        };
        Self {
            faults: (0..random.usize(..4)).map(|_| fault(random)).collect(),
            crash_at: (random.u8(..3) == 0).then(|| (random.usize(2..16), random.usize(..4))),
            stop_at: (random.u8(..10) == 0).then(|| random.usize(2..16)),
            is_meddled_with: has_people && random.bool(),
        }
    }
}

impl World {
    /// Returns the tables as they were when the plan was about to be applied, if it came to that.
    pub async fn drive(&mut self, config: &str, job: Job, trouble: Trouble) -> Option<Before> {
        count(
            match job {
                Job::Apply(_) => "applies",
                Job::Revert { force: false, .. } => "reverts",
                Job::Revert { force: true, .. } => "forced reverts",
                Job::Idle => "idle passes",
            },
            1,
        );
        self.story.push(format!("{config}: {job:?} with {trouble:?}"));
        trouble.faults.iter().for_each(|fault| self.sandbox.inject(fault.clone()));
        let waits: Arc<Mutex<Vec<Duration>>> = Arc::default();
        let (mut options, reported) = (self.options(config), Arc::clone(&waits));
        options.events = Arc::new(move |event| {
            if let Event::Waiting { time: Some(time), .. } = event {
                reported.lock().unwrap().push(time);
            }
        });
        let (engine, start, world) =
            (Engine::open(options).unwrap(), self.sandbox.calls().len(), RefCell::new(&mut *self));
        let calls = || world.borrow().sandbox.calls().len() - start;

        let before = RefCell::new(None);
        let work = async {
            let prepared = match &job {
                Job::Idle => return drop(engine.run(std::future::pending()).await.unwrap()),
                Job::Apply(_) => engine.prepare().await,
                Job::Revert { run, force } => engine.prepare_revert(run, *force).await,
            }
            .unwrap();
            let approval =
                if let Job::Apply(approval) = job { approval } else { Approval::ReadyOnly };
            count("held plans", usize::from(prepared.plan().any_is(Status::Held)));

            world.borrow_mut().observe();
            world.borrow_mut().audit.approve(prepared.plan(), approval);
            if trouble.is_meddled_with {
                world.borrow_mut().people_edit();
                skip(Duration::from_secs(5)).await;
            }
            before.replace(Some(world.borrow().before_run()));
            world.borrow_mut().audit.keeps_edits = matches!(job, Job::Revert { force: false, .. });
            let stop = std::future::poll_fn(|_| {
                if trouble.stop_at.is_some_and(|at| calls() >= at) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
            let run = prepared.apply_until(approval, stop).await.unwrap().run;
            for tally in run.iter().flat_map(|run| &run.syncs).map(|sync| sync.summary) {
                count(
                    "ops done",
                    tally.created
                        + tally.updated
                        + tally.deleted
                        + tally.linked
                        + tally.uploaded
                        + tally.commented,
                );
                count("ops left uncertain", tally.uncertain);
                count("ops left for a conflict", tally.conflicts);
            }
            let outcome = run.map(|run| {
                format!(
                    "{} {:?}",
                    run.id,
                    run.syncs
                        .iter()
                        .map(|sync| (
                            sync.summary.is_complete(),
                            sync.error.as_ref().map(|error| &error.message)
                        ))
                        .collect::<Vec<_>>()
                )
            });
            world.borrow_mut().story.push(format!("  it ended: {outcome:?}"));
        };
        let (mut work, steps) = (Box::pin(work), Cell::new(0));
        let crashing = std::future::poll_fn(|context| match trouble.crash_at {
            Some((at, after)) if calls() >= at && steps.replace(steps.get() + 1) >= after => {
                count("crashes", 1);
                Poll::Ready(())
            }
            _ => work.as_mut().poll(context),
        });
        let clock = async {
            loop {
                let before = calls();
                tokio::time::sleep(Duration::from_millis(1)).await;
                let wait = waits.lock().unwrap().pop();
                // By the end of `settle_ms`, whatever is going to land has.
                if wait.is_some_and(|wait| wait > Duration::from_secs(60)) {
                    count("waits for late writes", 1);
                    world.borrow().sandbox.release();
                }
                if wait.is_some() || calls() == before {
                    skip(wait.unwrap_or(Duration::from_millis(130))).await;
                }
            }
        };
        tokio::select! { () = crashing => {}, () = clock => {} }
        drop(work);

        // What a crashed run had already sent still arrives.
        let mut quiet = 0;
        while trouble.crash_at.is_some() && quiet < 3 {
            let before = calls();
            tokio::time::sleep(Duration::from_millis(1)).await;
            quiet = if calls() == before { quiet + 1 } else { 0 };
        }
        self.sandbox.heal();
        self.observe();
        self.audit.keeps_edits = false;
        // A config waits only for late writes to its own dataset, so another's would pass for the next run's.
        let has_two_datasets =
            self.setup.has_two_configs && self.setup.service != Service::Airtable;
        if self.random.u8(..4) == 0 || has_two_datasets {
            self.sandbox.release();
            self.observe();
        }
        before.into_inner()
    }
}

/// Moves the runtime's clock on. The clock has to run again before anything else does.
async fn skip(time: Duration) {
    tokio::time::pause();
    let _ = futures_util::poll!(Box::pin(tokio::time::advance(time)));
    tokio::time::resume();
}
