//! Applying a plan that was prepared under the lock.

use std::collections::HashMap;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::each;
use super::session::Session;
use crate::apply::{Context, Empty, OwnWrites, Shared, StepRunner, StepsOutcome, apply};
use crate::error::{Error, Result};
use crate::model::{Address, Plan, Run, RunId, Schema, State, Status, Step, SyncPlan, Target};

/// A plan that may be applied. It holds the lock of each base until it is applied or dropped.
pub struct Prepared<'a> {
    pub(super) session: Session<'a>,
    pub(super) plan: Plan,
    /// The syncs whose tables have no records.
    pub(super) found_empty: HashMap<String, Empty>,
    /// Whether a sync that is paused meanwhile stops sending.
    pub(super) heeds_pauses: bool,
}

/// Which syncs of a plan are to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    /// None: the plan was only looked at.
    Nothing,
    ReadyOnly,
    /// A person has seen what the guardrails hold, and wants it.
    AlsoHeld,
}

/// What applying a plan came to.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// With the entries that went wrong. `None` if there was nothing to send.
    pub run: Option<Run>,
    /// Why the run was cut short, where that is the journal's doing and so could not be written in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    pub plan: Plan,
}

impl Approval {
    pub fn covers(self, sync: &SyncPlan) -> bool {
        match sync.status {
            Status::Ready => self != Self::Nothing,
            Status::Held => self == Self::AlsoHeld,
            Status::Blocked => false,
        }
    }
}

impl Prepared<'_> {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Gives up the locks. [`Engine::prepare_saved`](crate::Engine::prepare_saved) can take the plan
    /// up again, so that nobody has to wait while a person thinks it over.
    pub fn into_plan(self) -> Plan {
        self.plan
    }

    /// Applies the approved syncs, as one run. One that fails stops only those that need its new
    /// records: the report tells how each fared. After an error, nothing has been written.
    pub async fn apply(self, approval: Approval) -> Result<Report> {
        self.apply_until(approval, std::future::pending()).await
    }

    /// As [`Self::apply`], but once `stop` is ready nothing more is sent. What is in flight is
    /// waited for and recorded.
    pub async fn apply_until(
        mut self,
        approval: Approval,
        stop: impl Future<Output = ()>,
    ) -> Result<Report> {
        let (engine, token) = (self.session.engine, CancellationToken::new());
        let outcome = cancelling(&token, stop, self.run(approval, &token)).await;
        self.session.close().await;
        let (id, error) = outcome?.unzip();
        let went_wrong = &[State::Conflict, State::Rejected, State::Sending, State::Uncertain];
        let run = id.map(|id| engine.find_run(id.as_str(), went_wrong));
        match (run.transpose(), error.flatten()) {
            (Err(_), Some(error)) | (Err(error), None) => Err(error),
            (Ok(run), error) => Ok(Report { run, error, plan: self.plan }),
        }
    }

    /// Creates what the approved syncs lack, and gives their plans its ids.
    async fn set_up(
        &mut self,
        approval: Approval,
    ) -> Result<HashMap<String, (StepsOutcome, Option<Schema>)>> {
        let (store, mut all) = (&self.session.engine.store, HashMap::new());
        for plan in self
            .plan
            .syncs
            .iter_mut()
            .filter(|it| approval.covers(it) && it.steps.iter().any(Step::comes_first))
        {
            let Some(Target { address, .. }) = plan.destination.clone() else { continue };
            let Connection { destination, parsed, .. } =
                self.session.connection(&plan.name, &address)?;
            let (mut lines, calls) = (Vec::new(), destination.calls());
            let stepper =
                StepRunner { destination: &**destination, settings: &*parsed.destination, store };
            let schema = stepper.begin(&plan.steps, &mut lines).await.and_then(|schema| {
                let lost = || Error::new("the new table cannot be found").hint("plan again");
                let table = schema.table_named(parsed.destination.table()).ok_or_else(lost)?;
                store.catalog.remember_names(&address, table)?;
                plan.bind(table).map(|()| schema)
            });
            if plan.steps.iter().any(Step::is_table) {
                self.found_empty.insert(plan.name.clone(), Empty::Likely);
            }
            let taken = StepsOutcome {
                lines,
                calls: destination.calls() - calls,
                error: schema.as_ref().err().cloned(),
            };
            all.insert(plan.name.clone(), (taken, schema.ok()));
        }
        Ok(all)
    }

    async fn run(
        &mut self,
        approval: Approval,
        stop: &CancellationToken,
    ) -> Result<Option<(RunId, Option<Error>)>> {
        let set_up = self.set_up(approval).await?;
        let (engine, store) = (self.session.engine, &self.session.engine.store);
        for sync in self.plan.syncs.iter().filter(|sync| approval.covers(sync)) {
            if let Some((number, learned)) =
                engine.numbers.get(&sync.name).zip(sync.learned.as_ref())
            {
                store.observations.store_learned(*number, learned)?;
            }
        }
        let due: Vec<&SyncPlan> = self
            .plan
            .syncs
            .iter()
            .filter(|sync| approval.covers(sync) && sync.has_changes())
            .collect();
        if due.is_empty() {
            return Ok(None);
        }
        let mut created = store.history.created_by(&self.plan.id)?;
        created.retain(|new, _| due.iter().all(|sync| sync.name != new.sync));
        let reverts = self.plan.reverts.as_ref();
        // One for each base, since a duplicated base has the record ids of its original.
        let mut bases: HashMap<&Address, Shared<'_>> = HashMap::new();
        for target in due.iter().filter_map(|sync| sync.destination.as_ref()) {
            bases.entry(&target.address).or_insert_with(|| Shared {
                store,
                events: &engine.events,
                stop,
                reverts,
                heeds_pauses: self.heeds_pauses,
                own_writes: OwnWrites::new(created.clone()),
            });
        }
        let (mut contexts, mut asking) = (Vec::new(), Vec::new());
        for (plan, target) in
            due.iter().filter_map(|sync| Some((*sync, sync.destination.as_ref()?)))
        {
            let connection = self.session.connection_to(&plan.name, target)?;
            let number = connection.number_in(store, reverts, &plan.name)?;
            let (taken, schema) = set_up
                .get(&plan.name)
                .map(|(taken, schema)| (taken.clone(), schema.as_ref()))
                .unwrap_or_default();
            let schema = schema.unwrap_or(connection.schema().await?);
            let has_spec = self.plan.reverts.is_none() && taken.error.is_none();
            let spec = has_spec.then(|| connection.parsed.resolve(schema)).transpose()?;
            let (rules, each) = spec.map(|spec| (spec.rules, spec.each)).unwrap_or_default();
            asking.extend(each.map(|each| (number, plan, each)));
            contexts.push(Context {
                shared: &bases[&target.address],
                number,
                plan,
                target,
                schema,
                taken,
                settings: connection.settings,
                destination_settings: &*connection.parsed.destination,
                destination: &connection.destination,
                limits: connection.limits,
                folders: rules
                    .into_iter()
                    .filter_map(|rule| Some((rule.field.id, rule.settings.files_dir?)))
                    .collect(),
                found_empty: self.found_empty.get(&plan.name).copied(),
            });
        }
        for (number, plan, each) in &asking {
            each::note_applied(store, *number, plan, each)?;
        }
        for context in &contexts {
            store.health.release_hold(context.number)?;
            if let Some(run) = reverts {
                self.pause_after_revert(run, context)?;
            }
        }
        let run = store.journal.begin_run(&self.plan)?;
        let error =
            apply(&run, &contexts).await.and_then(|()| store.journal.finish_run(&run)).err();
        Ok(Some((run, error)))
    }

    /// The next unattended pass would undo a revert. So this pauses the sync that made the run and,
    /// if that has left the config, the syncs that write its table now.
    fn pause_after_revert(&self, run: &RunId, context: &Context<'_>) -> Result<()> {
        let (engine, reason) = (self.session.engine, format!("run {run} was reverted"));
        engine.store.health.pause(context.number, &reason)?;
        let is_former = !engine.numbers.values().any(|number| *number == context.number)
            && engine.own_syncs()?.iter().any(|sync| sync.number == context.number);
        let Some(reverted) = context.target.own().filter(|_| is_former) else { return Ok(()) };
        for connection in self.session.connections() {
            let written = connection.sync.id.destination.as_ref();
            let table = written
                .filter(|written| written.address == context.target.address)
                .and_then(|written| context.schema.table_named(Some(&written.table)));
            if table.is_some_and(|table| table.id == reverted.table.id) {
                engine.store.health.pause(connection.number, &reason)?;
            }
        }
        Ok(())
    }
}

/// Runs `work` to its end, and cancels `token` on the way once `stop` is ready.
pub(super) async fn cancelling<T>(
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
