//! Applying a plan that was prepared under the lock.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::apply::{RunContext, StartedRun, apply};
use crate::blocking::run_off_workers;
use crate::error::{Error, Result};
use crate::model::{Plan, Run, State, Status, SyncPlan};
use crate::session::Session;
use crate::snapshot::EmptyTable;

/// A plan that may be applied. It holds the lock of each base until it is applied or dropped.
pub struct Prepared {
    pub(super) session: Session,
    pub(super) plan: Plan,
    /// The syncs whose tables have no records, by name.
    pub(super) empty_tables: HashMap<String, EmptyTable>,
    /// Whether a sync stops sending if someone pauses it meanwhile.
    pub(super) obeys_pauses: bool,
}

/// Which syncs of a plan are to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    /// No sync: the plan was only reviewed.
    Nothing,
    /// Those that are within their guardrails.
    ReadyOnly,
    /// The ready syncs and the held ones. A person has seen why those are held, and wants them applied.
    AlsoHeld,
}

/// The result of applying a plan.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// With only the entries that went wrong. `None` if there was nothing to send.
    pub run: Option<Run>,
    /// Set if the run was cut short because the journal failed, which the journal could not record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The plan that was applied.
    pub plan: Plan,
}

impl Approval {
    /// Whether `sync` is applied under this approval.
    pub fn covers(self, sync: &SyncPlan) -> bool {
        match sync.status {
            Status::Ready => self != Self::Nothing,
            Status::Held => self == Self::AlsoHeld,
            Status::Blocked => false,
        }
    }
}

impl Prepared {
    /// The plan, for review.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Releases the locks, so that nobody has to wait while a person decides.
    /// [`Engine::prepare_saved`](crate::Engine::prepare_saved) prepares the plan again.
    pub fn into_plan(self) -> Plan {
        self.plan
    }

    /// Applies the approved syncs, as one run. A sync that fails stops only those that need its new records,
    /// and the report gives the result of each. After an error, nothing has been written.
    pub async fn apply(self, approval: Approval) -> Result<Report> {
        self.apply_until(approval, std::future::pending()).await
    }

    /// As [`Self::apply`], but once `stop` is ready nothing more is sent. The calls in flight are awaited and recorded.
    pub async fn apply_until(
        self,
        approval: Approval,
        stop: impl Future<Output = ()>,
    ) -> Result<Report> {
        let token = CancellationToken::new();
        cancel_when(&token, stop, run_off_workers(self.run(approval, token.clone()))).await
    }

    pub(super) fn run(
        self,
        approval: Approval,
        stop: CancellationToken,
    ) -> BoxFuture<'static, Result<Report>> {
        let Self { session, mut plan, empty_tables, obeys_pauses } = self;
        Box::pin(async move {
            let context = RunContext {
                session: &session,
                stop: &stop,
                reverts: plan.reverts.as_ref(),
                obeys_pauses,
                empty_tables: &empty_tables,
            };
            let approved = plan.syncs.iter_mut().filter(|sync| approval.covers(sync)).collect();
            let started = apply(&context, &plan.id, approved).await;
            let engine = Engine { workspace: session.workspace.clone() };
            session.close().await;

            let Some(StartedRun { id, error }) = started? else {
                return Ok(Report { run: None, error: None, plan });
            };
            let went_wrong = [State::Conflict, State::Rejected, State::Sending, State::Uncertain];
            match engine.find_run(id.as_str(), &went_wrong) {
                Ok(run) => Ok(Report { run: Some(run), error, plan }),
                Err(unreadable) => Err(error.unwrap_or(unreadable)),
            }
        })
    }
}

/// Runs `work` to its end, and cancels `token` on the way if `stop` becomes ready.
pub(super) async fn cancel_when<T>(
    token: &CancellationToken,
    stop: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        stop.await;
        token.cancel();
        std::future::pending().await
    };
    tokio::select! { biased; never = watch => never, outcome = work => outcome }
}
