//! The `status`, `pause` and `resume` commands.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Engine, PassUnderWay};
use crate::config::SyncConfig;
use crate::error::Result;
use crate::model::{Condition, Run, RunId, SyncHealth};
use crate::text::moment;

/// How late a pass may be before it is reported as overdue.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SyncStatus {
    pub name: String,
    #[serde(flatten)]
    pub standing: SyncHealth,
    /// The last run that sent anything, attended or not, without its entries.
    pub last_run: Option<Run>,
    /// When the sync's next pass is due. It happens only if `schedule` is running.
    pub next_run: Option<Timestamp>,
    pub under_way: Option<PassUnderWay>,
    /// The command to run next. `None` if the state is `Ok`.
    pub command: Option<String>,
    pub unsent_alerts: usize,
    /// The calls to the destination that this journal has seen in this calendar month (UTC).
    pub api_calls_this_month: usize,
}

impl Engine {
    /// The status of each selected sync. It makes no API call.
    pub fn status(&self) -> Result<Vec<SyncStatus>> {
        let now = Timestamp::now();
        self.workspace.syncs().map(|sync| self.status_of(sync, now)).collect()
    }

    fn status_of(&self, sync: &SyncConfig, now: Timestamp) -> Result<SyncStatus> {
        let store = self.store();
        let number = self.workspace.number(sync);
        let health = self.current_health(sync, now)?;
        let next_run = match sync.settings() {
            Some(settings) if health.state != Condition::Paused => {
                settings.due(health.last_pass, now)
            }
            _ => None,
        };
        Ok(SyncStatus {
            name: sync.name.clone(),
            last_run: store.history.runs(&[number], 1)?.pop(),
            next_run: next_run.map(|due| due.max(now)),
            under_way: self.pass_under_way(sync),
            command: (health.state != Condition::Ok)
                .then(|| self.next_command(&sync.name, &health, None)),
            unsent_alerts: store.health.unsent_alerts(number)?,
            api_calls_this_month: store.health.calls_this_month(number)?,
            standing: health,
        })
    }

    /// What the last pass found, corrected for what has happened since: a pause, a resume, an approval, a
    /// mistake in the config, or a pass that did not run.
    fn current_health(&self, sync: &SyncConfig, now: Timestamp) -> Result<SyncHealth> {
        let number = self.workspace.number(sync);
        let mut health = self.store().health.get(number)?;
        let pause = self.store().health.pause_of(number)?;
        let (state, detail) = match (pause, &sync.parsed, health.state) {
            (Some(reason), ..) => (Condition::Paused, reason),
            (None, Err(error), _) => (Condition::Failing, error.message.clone()),
            (None, _, Condition::Paused) => (Condition::Ok, "resumed".to_owned()),
            (None, _, Condition::Held) if health.plan.is_none() => {
                (Condition::Ok, "no longer held".to_owned())
            }
            (None, _, state) => (state, health.detail),
        };
        health.state = state;
        health.detail = detail;
        if !matches!(state, Condition::Paused | Condition::Failing)
            && let Some(due) = self.overdue_since(sync, now)?
        {
            health.state = Condition::Overdue;
            health.detail = format!(
                "its pass of {} has not begun, so the scheduler may have stopped",
                moment(due)
            );
            if state != Condition::Ok {
                health.detail += &format!("; the last one ended as {}", state.name());
            }
        }
        Ok(health)
    }

    /// When the pass was due, if it is overdue. A sync waits for every other pass in its base, so it is not
    /// overdue while one of those is under way.
    fn overdue_since(&self, sync: &SyncConfig, now: Timestamp) -> Result<Option<Timestamp>> {
        let from = self.store().health.scheduled_from(self.workspace.number(sync))?;
        let due = from.and_then(|from| sync.settings()?.due(Some(from), now));
        let Some(due) = due.filter(|due| now.duration_since(*due) > GRACE) else { return Ok(None) };
        let mut in_base =
            self.workspace.config.syncs.iter().filter(|other| other.address() == sync.address());
        Ok(in_base.all(|other| self.pass_under_way(other).is_none()).then_some(due))
    }

    /// Records in the journal that a scheduler runs the selected syncs that have a schedule.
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
        let mut paused = Vec::new();
        for sync in self.workspace.syncs() {
            self.store().health.pause(self.workspace.number(sync), &reason)?;
            paused.push(sync.name.clone());
        }
        Ok(paused)
    }

    /// Resumes the selected syncs, and returns the names of those that had been paused.
    pub fn resume(&self) -> Result<Vec<String>> {
        let mut resumed = Vec::new();
        for sync in self.workspace.syncs() {
            if self.store().health.resume(self.workspace.number(sync))? {
                resumed.push(sync.name.clone());
            }
        }
        Ok(resumed)
    }

    /// The command that a person should run next for a sync in this state. It works from any folder.
    pub(super) fn next_command(
        &self,
        sync: &str,
        health: &SyncHealth,
        run: Option<&RunId>,
    ) -> String {
        let only = format!("--sync {}", shlex::try_quote(sync).unwrap_or_default());
        let words = match (health.state, &health.plan, run) {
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
