//! What waits for a person, and pausing by hand.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Engine, PassUnderWay};
use crate::config::SyncConfig;
use crate::error::Result;
use crate::model::{Condition, Run, RunId, SyncHealth};
use crate::text::moment;

/// How late a pass may be before its scheduler is taken for dead.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SyncStatus {
    pub name: String,
    #[serde(flatten)]
    pub standing: SyncHealth,
    /// The last run that sent anything, attended or not, without its entries.
    pub last_run: Option<Run>,
    /// When `schedule` runs it next, if that is running.
    pub next_run: Option<Timestamp>,
    pub under_way: Option<PassUnderWay>,
    /// What to type next, unless all is well.
    pub command: Option<String>,
    pub unsent_alerts: usize,
    /// The calls to the destination that this journal has seen in this month of UTC.
    pub api_calls_this_month: usize,
}

impl Engine {
    /// Makes no call.
    pub fn status(&self) -> Result<Vec<SyncStatus>> {
        let (store, now) = (self.store(), Timestamp::now());
        let mut all = Vec::new();
        for sync in self.workspace.syncs() {
            let (name, number) = (sync.name.clone(), self.workspace.number(sync));
            let mut standing = store.health.get(number)?;
            let (state, detail) =
                match (store.health.pause_of(number)?, &sync.parsed, standing.state) {
                    (Some(reason), ..) => (Condition::Paused, reason),
                    (None, Err(error), _) => (Condition::Failing, error.message.clone()),
                    (None, _, Condition::Paused) => (Condition::Ok, "resumed".to_owned()),
                    (None, _, Condition::Held) if standing.plan.is_none() => {
                        (Condition::Ok, "no longer held".to_owned())
                    }
                    (None, _, state) => (state, standing.detail),
                };
            (standing.state, standing.detail) = (state, detail);
            if !matches!(state, Condition::Paused | Condition::Failing)
                && let Some(due) = self.overdue_since(sync, now)?
            {
                let before = format!("; the last one ended as {}", state.name());
                standing.state = Condition::Overdue;
                standing.detail = format!(
                    "its pass of {} has not begun, so the scheduler may have stopped",
                    moment(due)
                );
                standing.detail.extend((state != Condition::Ok).then_some(before));
            }
            let settings = sync.settings().filter(|_| state != Condition::Paused);
            all.push(SyncStatus {
                last_run: store.history.runs(&[number], 1)?.pop(),
                next_run: settings
                    .and_then(|it| it.due(standing.last_pass, now))
                    .map(|due| due.max(now)),
                under_way: self.pass_under_way(sync),
                command: (standing.state != Condition::Ok)
                    .then(|| self.next_command(&name, &standing, None)),
                unsent_alerts: store.health.unsent_alerts(number)?,
                api_calls_this_month: store.health.calls_this_month(number)?,
                name,
                standing,
            });
        }
        Ok(all)
    }

    /// A sync has to wait for any pass in its base, so none of them may be under way.
    fn overdue_since(&self, sync: &SyncConfig, now: Timestamp) -> Result<Option<Timestamp>> {
        let from = self.store().health.scheduled_from(self.workspace.number(sync))?;
        let due = from.and_then(|from| sync.settings()?.due(Some(from), now));
        let Some(due) = due.filter(|due| now.duration_since(*due) > GRACE) else { return Ok(None) };
        let mut in_base =
            self.workspace.config.syncs.iter().filter(|other| other.address() == sync.address());
        Ok(in_base.all(|other| self.pass_under_way(other).is_none()).then_some(due))
    }

    /// Tells the journal that a scheduler runs the selected syncs that have a schedule.
    pub(crate) fn note_scheduled(&self) -> Result<()> {
        let is_scheduled = |sync: &&Arc<SyncConfig>| {
            sync.settings().is_some_and(|settings| settings.schedule.is_some())
        };
        self.workspace
            .syncs()
            .filter(is_scheduled)
            .try_for_each(|sync| self.store().health.note_scheduled(self.workspace.number(sync)))
    }

    /// Stops the unattended runs of the selected syncs, and returns their names. A pass that is under
    /// way stops after the batches that it has in flight.
    pub fn pause(&self) -> Result<Vec<String>> {
        let reason = format!("by hand, at {:.0}", Timestamp::now());
        self.workspace
            .syncs()
            .map(|sync| {
                self.store()
                    .health
                    .pause(self.workspace.number(sync), &reason)
                    .map(|()| sync.name.clone())
            })
            .collect()
    }

    /// Returns the names of the selected syncs that were paused.
    pub fn resume(&self) -> Result<Vec<String>> {
        let mut resumed = Vec::new();
        for sync in self.workspace.syncs() {
            if self.store().health.resume(self.workspace.number(sync))? {
                resumed.push(sync.name.clone());
            }
        }
        Ok(resumed)
    }

    /// A command that works from any folder.
    pub(super) fn next_command(
        &self,
        sync: &str,
        standing: &SyncHealth,
        run: Option<&RunId>,
    ) -> String {
        let only = format!("--sync {}", shlex::try_quote(sync).unwrap_or_default());
        let words = match (standing.state, &standing.plan, run) {
            (Condition::Held, Some(plan), _) => format!("apply {plan} --approve"),
            (Condition::Paused, ..) => format!("resume {only}"),
            (Condition::Ok, ..) => format!("status {only}"),
            (Condition::Overdue, ..) => "schedule".to_owned(),
            (Condition::Warning, ..) => format!("plan {only}"),
            (_, _, Some(run)) => format!("show {run}"),
            _ => format!("plan {only}"),
        };
        format!("{} {words}", self.workspace.options.program())
    }
}
