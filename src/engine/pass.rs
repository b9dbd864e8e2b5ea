//! One unattended pass: it applies what is routine, keeps what is drastic for a person, and says so once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::apply::{Approval, Report, cancelling};
use super::plan::{Purpose, plan_locked};
use super::session::Session;
use super::under_way::PassMarker;
use super::verdict::PassOutcome;
use super::{Engine, outage};
use crate::config::{Notify, SyncConfig};
use crate::error::{Error, Result};
use crate::model::{
    Alert, Channel, Condition, Plan, PlanId, Ref, RunId, Status, SyncHealth, SyncPlan,
};
use crate::notify;
use crate::settings::DEFAULT_PAUSE_AFTER_FAILURES;
use crate::store::SyncNumber;
use crate::text::count;

/// How often a pass that is still reading looks whether it has been paused.
const PAUSE_POLL: Duration = Duration::from_millis(250);

/// What a pass came to.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pass {
    pub syncs: Vec<SyncPass>,
    /// Whether it was stopped. It then leaves each sync's state as it was.
    pub interrupted: bool,
    /// Why alerts, or the heartbeat, were not sent. That fails no sync.
    pub unsent_alerts: Vec<Error>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SyncPass {
    pub name: String,
    #[serde(flatten)]
    pub standing: SyncHealth,
    /// Whether this pass failed; the state is `paused` if it was one too many.
    pub failed: bool,
    /// The run, if anything was sent.
    pub run: Option<RunId>,
    /// What to type next, unless all is well.
    pub command: Option<String>,
}

impl SyncPass {
    /// Also if failures have paused it, and nobody has resumed it since.
    fn is_failing(&self) -> bool {
        self.failed || self.standing.state == Condition::Failing || self.standing.failures > 0
    }
}

impl Engine {
    /// Plans and applies each sync that is not paused, with no prompt. A plan over a guardrail is
    /// stored and waits. Sends an alert for each change of state. Once `stop` is ready, nothing
    /// more is sent to a table.
    ///
    /// An error means that the pass could not be written down. An alert has then gone out without the journal.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Pass> {
        let token = CancellationToken::new();
        let pass = cancelling(&token, stop, self.pass(&token)).await;
        if let Err(error) = &pass {
            outage::report(&self.config, &self.selected, &self.program, error).await;
        }
        pass
    }

    async fn pass(&self, token: &CancellationToken) -> Result<Pass> {
        let Some(marker) = token.run_until_cancelled(PassMarker::take(self)).await.transpose()?
        else {
            return Ok(Pass { interrupted: true, ..Pass::default() });
        };
        let (marker, events, began) =
            (Arc::new(marker), Arc::clone(&self.events), Timestamp::now());
        let noted = Arc::downgrade(&marker);
        let engine = self.with_events(Arc::new(move |event| {
            noted.upgrade().inspect(|marker| marker.note(event));
            events(event);
        }));
        let report = engine.reconcile(token).await;
        let mut pass = Pass { interrupted: token.is_cancelled(), ..Pass::default() };
        for sync in self.syncs() {
            let outcome = match &report {
                Ok(report) => {
                    report.as_ref().and_then(|report| PassOutcome::of(report, &sync.name))
                }
                Err(error) => Some(PassOutcome::failed(error)),
            };
            let plan = report.as_ref().ok().and_then(Option::as_ref).map(|report| &report.plan);
            if !pass.interrupted {
                pass.syncs.extend(self.judge(sync, outcome, plan, began)?);
            } else if let Some(PassOutcome { state, detail, run: run @ Some(_), .. }) = outcome {
                let standing = SyncHealth { state, detail, ..SyncHealth::default() };
                pass.syncs.push(SyncPass {
                    name: sync.name.clone(),
                    standing,
                    failed: false,
                    run,
                    command: None,
                });
            }
        }
        // A slow mail server must not hold up the next pass.
        drop(marker);
        match self.notify() {
            Ok(_) if pass.interrupted => {}
            Ok(settings) => {
                for sync in self.syncs() {
                    pass.unsent_alerts.extend(self.deliver(settings, self.number(sync)).await?);
                }
                if !pass.syncs.iter().any(SyncPass::is_failing) {
                    pass.unsent_alerts.extend(notify::heartbeat(settings).await.err());
                }
            }
            Err(error) => pass.unsent_alerts.push(error),
        }
        Ok(pass)
    }

    /// `None` if it was stopped, or if all of its syncs were paused, before it could write.
    async fn reconcile(&self, stop: &CancellationToken) -> Result<Option<Report>> {
        let all_paused = async {
            while !self.syncs().all(|sync| self.is_paused(sync)) {
                tokio::time::sleep(PAUSE_POLL).await;
            }
        };
        let prepare = async {
            let mut session = Session::for_reading(self).await;
            session.leave_out_paused();
            plan_locked(session, Purpose::Unattended).await
        };
        let prepared = tokio::select! {
        biased;
        () = stop.cancelled() => return Ok(None),
        () = all_paused => return Ok(None),
        prepared = prepare => prepared?,
        };
        prepared.apply_until(Approval::ReadyOnly, stop.cancelled()).await.map(Some)
    }

    /// Writes down the sync's new state, and queues an alert if it is news.
    fn judge(
        &self,
        sync: &SyncConfig,
        outcome: Option<PassOutcome>,
        plan: Option<&Plan>,
        began: Timestamp,
    ) -> Result<Option<SyncPass>> {
        let (store, name) = (&self.store, sync.name.as_str());
        let number = self.number(sync);
        let mut old = store.health.get(number)?;
        if outage::was_reported(&self.config, sync) {
            old.state = Condition::Failing;
        }
        let (mut new, failed, run) = match outcome {
            Some(PassOutcome { state, detail, failed, run, reported }) => {
                // What a pause has kept from being sent is no failure.
                let failed = failed && !self.is_paused(sync);
                let failures = if failed { old.failures + 1 } else { 0 };
                let last_pass = Some(began);
                (
                    SyncHealth {
                        state,
                        detail,
                        failures,
                        last_pass,
                        reported,
                        ..SyncHealth::default()
                    },
                    failed,
                    run,
                )
            }
            None => (SyncHealth { plan: None, announced: None, ..old.clone() }, false, None),
        };
        let most =
            sync.settings().map_or(DEFAULT_PAUSE_AFTER_FAILURES, |it| it.pause_after_failures);
        if failed && most > 0 && new.failures >= most {
            store.health.pause(
                number,
                &format!(
                    "{} in a row failed; the last: {}",
                    count(new.failures as usize, "run"),
                    new.detail
                ),
            )?;
        }
        match (store.health.pause_of(number)?, plan.filter(|_| new.state == Condition::Held)) {
            (Some(reason), _) => (new.state, new.detail) = (Condition::Paused, reason),
            // It was resumed while this pass went on without it.
            (None, _) if new.last_pass != Some(began) => return Ok(None),
            (None, Some(plan)) => {
                let held = held_part(plan, name)?;
                store.plans.save(&held)?;
                new.announced =
                    self.still_true(old.announced.as_ref(), &held)?.or(Some(held.id.clone()));
                new.plan = Some(held.id);
            }
            (None, None) => {}
        }

        let command = self.next_command(name, &new, run.as_ref());
        let alert =
            Alert { sync: name.to_owned(), state: new.state, detail: new.detail.clone(), command };
        let is_paused_anew = new.state == Condition::Paused && (failed || new.detail != old.detail);
        let is_news = new.state != old.state
            || is_paused_anew
            || (new.state != Condition::Paused
                && new.reported.iter().any(|cause| !old.reported.contains(cause)))
            || (new.announced.is_some() && new.announced != old.announced);
        // While `notify` is at fault, an alert waits on both channels.
        let channels: Vec<_> = self
            .config
            .notify
            .as_ref()
            .map_or(Channel::ALL.to_vec(), |it| notify::channels(it).collect());
        let alerts: Vec<_> =
            channels.into_iter().filter(|_| is_news).map(|channel| (channel, &alert)).collect();
        store.health.set(number, &new, &alerts)?;
        outage::forget(&self.config, sync);
        let command = (new.state != Condition::Ok).then(|| alert.command.clone());
        Ok(Some(SyncPass { name: name.to_owned(), standing: new, failed, run, command }))
    }

    /// An alert's plan stays approvable, with no new alert, while all that it removes is still to go.
    fn still_true(&self, announced: Option<&PlanId>, held: &Plan) -> Result<Option<PlanId>> {
        fn removed(plan: &Plan) -> HashSet<&Ref> {
            let ops = plan.syncs.iter().flat_map(|sync| &sync.changes);
            ops.filter(|op| op.action().removes()).filter_map(|op| op.change.record()).collect()
        }
        let old = announced.map(|id| self.store.plans.get(id.as_str())).transpose()?.flatten();
        // One that waited for a record of its own pass has been overtaken by that record.
        let old = old.filter(|old| !old.any_is(Status::Ready));
        Ok(old.filter(|old| removed(old).is_subset(&removed(held))).map(|old| old.id))
    }

    /// Checked on every pass, so that a mistake shows before the first alert is due.
    pub(crate) fn notify(&self) -> Result<&Notify> {
        notify::checked(&self.config)
    }

    async fn deliver(&self, settings: &Notify, sync: SyncNumber) -> Result<Vec<Error>> {
        let mut failures = Vec::new();
        for (channel, alert) in self.store.health.claim_alerts(sync)? {
            let sent = notify::send(settings, channel, &alert).await;
            self.store.health.end_alert(sync, channel, &alert, sent.is_ok())?;
            failures.extend(sent.err());
        }
        Ok(failures)
    }
}

/// The held sync with the held ones whose new records it needs, so that its id does not move with
/// the other syncs. One that needs a record of this very pass can be found only in the whole plan.
fn held_part(plan: &Plan, name: &str) -> Result<Plan> {
    let by_name: HashMap<&str, &SyncPlan> =
        plan.syncs.iter().map(|sync| (sync.name.as_str(), sync)).collect();
    let (mut names, mut seen) = (IndexSet::from([name]), 0);
    while let Some(sync) = names.get_index(seen).and_then(|name| by_name.get(name)) {
        if sync.status != Status::Held {
            return Ok(plan.clone());
        }
        names.extend(sync.needs());
        seen += 1;
    }
    Plan::new(
        plan.syncs.iter().filter(|sync| names.contains(sync.name.as_str())).cloned().collect(),
        None,
    )
}
