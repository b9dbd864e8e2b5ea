//! The shared state that the code which applies a run, and each sync in it, needs.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::own_writes::OwnWrites;
use super::steps::FirstSteps;
use crate::connectors::Destination;
use crate::error::Result;
use crate::model::{Check, FieldId, RunId, Schema, Step, SyncPlan, Target};
use crate::session::{Connection, Session};
use crate::snapshot::EmptyTable;
use crate::spec::SyncSpec;
use crate::store::{Store, SyncNumber};

/// How far this machine's clock may be from the server's.
pub const CLOCK_SKEW: Duration = Duration::from_secs(600);

pub struct RunContext<'a> {
    pub session: &'a Session,
    /// Once it is cancelled, nothing more is sent.
    pub stop: &'a CancellationToken,
    /// The run that this one reverts.
    pub reverts: Option<&'a RunId>,
    /// Whether a sync stops sending if someone pauses it meanwhile.
    pub obeys_pauses: bool,
    /// The syncs whose tables have no records, by name.
    pub empty_tables: &'a HashMap<String, EmptyTable>,
}

pub struct SyncContext<'a> {
    pub run: &'a RunContext<'a>,
    /// The sync under which it is journaled.
    pub number: SyncNumber,
    pub plan: &'a SyncPlan,
    pub target: &'a Target,
    pub connection: &'a Connection,
    /// The schema after `first_steps` were applied.
    pub schema: Arc<Schema>,
    /// `None` for a revert, which does not use the config, or if the table could not be created.
    pub spec: Option<SyncSpec>,
    /// Shared by the run's syncs in this base.
    pub own_writes: &'a OwnWrites,
    pub first_steps: FirstSteps,
}

impl<'a> SyncContext<'a> {
    pub async fn new(
        run: &'a RunContext<'a>,
        plan: &'a SyncPlan,
        target: &'a Target,
        own_writes: &'a OwnWrites,
        first_steps: FirstSteps,
    ) -> Result<Self> {
        let connection = run.session.connection_to(&plan.name, target)?;
        let number =
            connection.journaled_as(&run.session.workspace.store, run.reverts, &plan.name)?;
        let schema = match &first_steps.schema {
            Some(schema) => Arc::clone(schema),
            None => Arc::clone(connection.schema().await?),
        };
        let has_spec = run.reverts.is_none() && first_steps.error.is_none();
        let spec = if has_spec { Some(connection.sync.resolve(&schema)?) } else { None };
        Ok(Self { run, number, plan, target, connection, schema, spec, own_writes, first_steps })
    }

    pub fn store(&self) -> &'a Store {
        &self.run.session.workspace.store
    }

    pub fn destination(&self) -> &'a dyn Destination {
        &*self.connection.destination
    }

    /// What is known about the sync's own table having no records.
    pub fn emptiness(&self) -> Option<EmptyTable> {
        if self.plan.steps.iter().any(Step::is_table) {
            Some(EmptyTable::Likely)
        } else {
            self.run.empty_tables.get(&self.plan.name).copied()
        }
    }

    /// The folder of the field's local files.
    pub fn files_dir(&self, field: FieldId) -> Option<&Path> {
        self.spec.as_ref()?.rule(field)?.settings.files_dir.as_deref()
    }

    /// Whether the run may remove what no revert could bring back. A record can gain such a thing after the
    /// plan was made, or without its mirror showing it, so this is checked again at the write.
    pub fn may_lose(&self) -> bool {
        self.run.reverts.is_some()
            || self.plan.basis.suspects(Check::Unrecoverable)
            || self.connection.sync.settings.guardrails.allow.contains(&Check::Unrecoverable)
    }
}
