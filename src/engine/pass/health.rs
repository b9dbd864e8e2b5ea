//! Stores a sync's health after a pass, and queues an alert if that is news.

use jiff::Timestamp;

use super::outcome::PassOutcome;
use super::{SyncPass, outage};
use crate::config::SyncConfig;
use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Alert, Channel, Condition, Plan, SyncHealth};
use crate::notify;
use crate::planner::{held_plan, is_still_approvable};
use crate::settings::DEFAULT_PAUSE_AFTER_FAILURES;
use crate::text::count;

impl Engine {
    /// `outcome` is `None` for a sync that was not planned, because it was paused. Returns `None` if such a
    /// sync was resumed during the pass.
    pub(super) fn record_health(
        &self,
        sync: &SyncConfig,
        outcome: Option<PassOutcome>,
        plan: Option<&Plan>,
        began: Timestamp,
    ) -> Result<Option<SyncPass>> {
        let (workspace, health) = (&self.workspace, &self.store().health);
        let number = workspace.number(sync);
        let mut old = health.get(number)?;
        if outage::was_reported(&workspace.config, sync) {
            old.state = Condition::Failing;
        }
        let was_planned = outcome.is_some();
        let (mut new, failed, run) = match outcome {
            Some(PassOutcome { state, detail, failed, run, reported }) => {
                // Changes that a pause kept from being sent are no failure.
                let failed = failed && !workspace.is_paused(sync);
                let failures = if failed { old.failures + 1 } else { 0 };
                (
                    SyncHealth {
                        state,
                        detail,
                        failures,
                        last_pass: Some(began),
                        reported,
                        ..SyncHealth::default()
                    },
                    failed,
                    run,
                )
            }
            None => (SyncHealth { plan: None, announced: None, ..old.clone() }, false, None),
        };

        let limit = sync
            .settings()
            .map_or(DEFAULT_PAUSE_AFTER_FAILURES, |settings| settings.pause_after_failures);
        if failed && limit > 0 && new.failures >= limit {
            let runs = count(new.failures as usize, "run");
            health.pause(number, &format!("{runs} in a row failed; the last: {}", new.detail))?;
        }
        match (health.pause_of(number)?, plan) {
            (Some(reason), _) => (new.state, new.detail) = (Condition::Paused, reason),
            (None, _) if !was_planned => return Ok(None),
            (None, Some(plan)) if new.state == Condition::Held => {
                self.hold(&held_plan(plan, &sync.name)?, &old, &mut new)?
            }
            (None, _) => {}
        }

        let command = self.next_command(&sync.name, &new, run.as_ref());
        let alert = Alert {
            sync: sync.name.clone(),
            state: new.state,
            detail: new.detail.clone(),
            command,
        };
        let channels = match &workspace.config.notify {
            _ if !is_news(&old, &new, failed) => Vec::new(),
            Ok(settings) => notify::channels(settings).collect(),
            // Until `notify` is fixed, it is not known which channels it has.
            Err(_) => Channel::ALL.to_vec(),
        };
        health.set(
            number,
            &new,
            &channels.into_iter().map(|channel| (channel, &alert)).collect::<Vec<_>>(),
        )?;
        outage::forget(&workspace.config, sync);
        let command = (new.state != Condition::Ok).then_some(alert.command);
        Ok(Some(SyncPass { name: sync.name.clone(), standing: new, failed, run, command }))
    }

    /// Stores the `held` plan. The plan that the last alert named stays approvable, with no new alert, while it still stands.
    fn hold(&self, held: &Plan, old: &SyncHealth, new: &mut SyncHealth) -> Result<()> {
        let plans = &self.store().plans;
        plans.save(held)?;
        let announced = match &old.announced {
            Some(id) => plans.get(id.as_str())?,
            None => None,
        };
        new.announced = Some(match announced {
            Some(announced) if is_still_approvable(&announced, held) => announced.id,
            _ => held.id.clone(),
        });
        new.plan = Some(held.id.clone());
        Ok(())
    }
}

fn is_news(old: &SyncHealth, new: &SyncHealth, has_failed: bool) -> bool {
    let has_new_cause = if new.state == Condition::Paused {
        has_failed || new.detail != old.detail
    } else {
        new.reported.iter().any(|cause| !old.reported.contains(cause))
    };
    let has_new_plan = new.announced.is_some() && new.announced != old.announced;
    new.state != old.state || has_new_cause || has_new_plan
}
