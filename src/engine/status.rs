//! What waits for a person, and pausing by hand.

use jiff::Timestamp;
use serde::Serialize;

use super::Engine;
use crate::error::Result;
use crate::model::{Condition, Run, RunId, Standing};

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SyncStatus {
    pub name: String,
    #[serde(flatten)]
    pub standing: Standing,
    /// The last run that sent anything, attended or not, without its entries.
    pub last_run: Option<Run>,
    /// When `schedule` runs it next, if that is running.
    pub next_run: Option<Timestamp>,
    /// What to type next, unless all is well.
    pub command: Option<String>,
    pub unsent_alerts: usize,
    /// The calls to the destination that this journal has seen in this month of UTC.
    pub api_calls_this_month: usize,
}

impl Engine {
    /// Makes no call.
    pub fn status(&self) -> Result<Vec<SyncStatus>> {
        let (journal, now) = (&self.journal, Timestamp::now());
        let mut all = Vec::new();
        for sync in self.syncs() {
            let (name, number) = (sync.name.clone(), self.number(sync));
            let mut standing = journal.standing(number)?;
            let (state, detail) = match (journal.pause_of(number)?, &sync.settings, standing.state)
            {
                (Some(reason), ..) => (Condition::Paused, reason),
                (None, Err(error), _) => (Condition::Failing, error.message.clone()),
                (None, _, Condition::Paused) => (Condition::Ok, "resumed".to_owned()),
                (None, _, Condition::Held) if standing.plan.is_none() => {
                    (Condition::Ok, "applied by hand".to_owned())
                }
                (None, _, state) => (state, standing.detail),
            };
            (standing.state, standing.detail) = (state, detail);
            let settings = sync.settings.as_ref().ok().filter(|_| state != Condition::Paused);
            all.push(SyncStatus {
                last_run: journal.history(&[number], 1)?.pop(),
                next_run: settings
                    .and_then(|it| it.due(standing.last_pass, now))
                    .map(|due| due.max(now)),
                command: (state != Condition::Ok)
                    .then(|| self.next_command(&name, &standing, None)),
                unsent_alerts: journal.unsent_alerts(number)?,
                api_calls_this_month: journal.calls_this_month(number)?,
                name,
                standing,
            });
        }
        Ok(all)
    }

    /// Stops the unattended runs of the selected syncs, and returns their names. One that is under way ends first.
    pub fn pause(&self) -> Result<Vec<String>> {
        let reason = format!("by hand, at {:.0}", Timestamp::now());
        self.syncs()
            .map(|sync| self.journal.pause(self.number(sync), &reason).map(|()| sync.name.clone()))
            .collect()
    }

    /// Returns the names of the selected syncs that were paused.
    pub fn resume(&self) -> Result<Vec<String>> {
        let mut resumed = Vec::new();
        for sync in self.syncs() {
            if self.journal.resume(self.number(sync))? {
                resumed.push(sync.name.clone());
            }
        }
        Ok(resumed)
    }

    /// A command that works from any folder.
    pub(super) fn next_command(
        &self,
        sync: &str,
        standing: &Standing,
        run: Option<&RunId>,
    ) -> String {
        let only = format!("--sync {}", shlex::try_quote(sync).unwrap_or_default());
        let words = match (standing.state, &standing.plan, run) {
            (Condition::Held, Some(plan), _) => format!("apply {plan} --approve"),
            (Condition::Paused, ..) => format!("resume {only}"),
            (Condition::Ok, ..) => format!("status {only}"),
            (_, _, Some(run)) => format!("show {run}"),
            _ => format!("plan {only}"),
        };
        format!("{} {words}", self.program)
    }
}
