//! One unattended pass. It applies what is routine, holds what is drastic for a person, and alerts once.

mod health;
mod marker;
pub mod outage;
mod outcome;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::apply::cancel_when;
use super::prepare::plan_locked;
use super::{Approval, Engine, Report};
use crate::blocking::run_off_workers;
use crate::config::Notify;
use crate::error::{Error, Result};
use crate::model::{Condition, RunId, SyncHealth};
use crate::notify;
use crate::session::{Session, Workspace};
use crate::snapshot::Purpose;
use marker::PassMarker;
use outcome::PassOutcome;

pub use marker::PassUnderWay;

/// How often a pass that is still reading checks whether it has been paused.
const PAUSE_POLL: Duration = Duration::from_millis(250);

/// The result of a pass.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pass {
    pub syncs: Vec<SyncPass>,
    /// Whether the pass was stopped. A stopped pass leaves each sync's stored state as it was.
    pub interrupted: bool,
    /// Why alerts, or the heartbeat, were not sent. That fails no sync.
    pub unsent_alerts: Vec<Error>,
}

/// The result of one sync in a pass.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SyncPass {
    pub name: String,
    /// The sync's health after the pass.
    #[serde(flatten)]
    pub standing: SyncHealth,
    /// Whether this pass failed. If that reached `pause_after_failures`, the state is `paused`.
    pub failed: bool,
    /// The run, if anything was sent.
    pub run: Option<RunId>,
    /// The command to type next. `None` if all is well.
    pub command: Option<String>,
}

impl SyncPass {
    /// Also true if failures have paused it, and nobody has resumed it since.
    fn is_failing(&self) -> bool {
        self.failed || self.standing.state == Condition::Failing || self.standing.failures > 0
    }
}

impl Engine {
    /// Plans and applies each sync that is not paused, with no prompt. A plan that is over a guardrail is stored
    /// and waits for approval. Sends an alert for each change of state. Once `stop` is ready, nothing more is
    /// sent to a table.
    ///
    /// An error means that the pass could not be recorded. An alert about that has then been sent without the journal.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Pass> {
        let token = CancellationToken::new();
        cancel_when(&token, stop, run_off_workers(self.clone().run_pass(token.clone()))).await
    }

    fn run_pass(self, stop: CancellationToken) -> BoxFuture<'static, Result<Pass>> {
        Box::pin(async move {
            let pass = self.pass(&stop).await;
            if let Err(error) = &pass {
                outage::report(&self.workspace.config, &self.workspace.options, error).await;
            }
            pass
        })
    }

    async fn pass(&self, stop: &CancellationToken) -> Result<Pass> {
        let Some(marker) = stop.run_until_cancelled(PassMarker::take(&self.workspace)).await else {
            return Ok(Pass { interrupted: true, ..Pass::default() });
        };
        let (marker, began) = (Arc::new(marker?), Timestamp::now());
        let report = plan_and_apply(&reporting_to(&marker, &self.workspace), stop).await;

        let mut pass = Pass { interrupted: stop.is_cancelled(), ..Pass::default() };
        for sync in self.workspace.syncs() {
            let (outcome, plan) = match &report {
                Ok(Some(report)) => (PassOutcome::of(report, &sync.name), Some(&report.plan)),
                Ok(None) => (None, None),
                Err(error) => (Some(PassOutcome::failed(error)), None),
            };
            if !pass.interrupted {
                pass.syncs.extend(self.record_health(sync, outcome, plan, began)?);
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
        // `notify` is checked on every pass, so that a mistake in it shows before the first alert is due.
        match notify::validated_settings(&self.workspace.config) {
            Ok(_) if pass.interrupted => {}
            Ok(settings) => self.send_alerts(settings, &mut pass).await?,
            Err(error) => pass.unsent_alerts.push(error),
        }
        Ok(pass)
    }

    async fn send_alerts(&self, settings: &Notify, pass: &mut Pass) -> Result<()> {
        let health = &self.store().health;
        for sync in self.workspace.syncs() {
            let number = self.workspace.number(sync);
            for (channel, alert) in health.claim_alerts(number)? {
                let sent = notify::send(settings, channel, &alert).await;
                health.end_alert(number, channel, &alert, sent.is_ok())?;
                pass.unsent_alerts.extend(sent.err());
            }
        }
        if !pass.syncs.iter().any(SyncPass::is_failing) {
            pass.unsent_alerts.extend(notify::heartbeat(settings).await.err());
        }
        Ok(())
    }
}

/// The same workspace, whose events also reach `marker` for as long as that exists.
fn reporting_to(marker: &Arc<PassMarker>, workspace: &Workspace) -> Workspace {
    let (marker, events) = (Arc::downgrade(marker), Arc::clone(&workspace.options.events));
    let mut workspace = workspace.clone();
    workspace.options.events = Arc::new(move |event| {
        if let Some(marker) = marker.upgrade() {
            marker.note(&event);
        }
        events(event);
    });
    workspace
}

/// `None` if the pass was stopped, or all of its syncs were paused, before it could write.
async fn plan_and_apply(workspace: &Workspace, stop: &CancellationToken) -> Result<Option<Report>> {
    let all_paused = async {
        while !workspace.syncs().all(|sync| workspace.is_paused(sync)) {
            tokio::time::sleep(PAUSE_POLL).await;
        }
    };
    let prepare = async {
        let mut session = Session::open(workspace).await;
        session.remove_paused_syncs();
        plan_locked(session, Purpose::Unattended).await
    };
    let prepared = tokio::select! {
        biased;
        () = stop.cancelled() => return Ok(None),
        () = all_paused => return Ok(None),
        prepared = prepare => prepared?,
    };
    prepared.run(Approval::ReadyOnly, stop.clone()).await.map(Some)
}
