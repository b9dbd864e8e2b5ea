//! One sync's way to its destination.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::config::{ParsedSync, SyncConfig};
use crate::connectors::Destination;
use crate::error::{Error, Result};
use crate::model::{
    Address, Cost, Limits, Op, RunId, Schema, Select, Step, SyncPlan, Table, TableCreation,
    TableId, Target, TargetTable,
};
use crate::planner::{CostInputs, cost, judge};
use crate::settings::SyncSettings;
use crate::spec::SyncSpec;
use crate::store::{Store, SyncNumber};

#[derive(Clone)]
pub struct Connection<'a> {
    pub sync: &'a SyncConfig,
    pub number: SyncNumber,
    pub parsed: &'a ParsedSync,
    pub settings: &'a SyncSettings,
    pub destination: Arc<dyn Destination>,
    pub limits: Limits,

    /// Shared by the syncs that reach one base with one token.
    pub schema: Arc<OnceCell<Result<Schema>>>,
}

impl Connection<'_> {
    /// The dataset that an earlier apply created for this sync, or tried to.
    pub fn made(&self, store: &Store) -> Result<Option<TableCreation>> {
        self.parsed
            .destination
            .lifecycle()
            .map_or(Ok(None), |lifecycle| store.catalog.creation(self.address(), lifecycle.name()))
    }

    pub fn address(&self) -> &Address {
        self.destination.address()
    }

    /// The sync under which a plan's part called `name` is journaled. A revert belongs to the sync
    /// that made the run, whichever config lends it a connection.
    pub fn number_in(
        &self,
        store: &Store,
        reverts: Option<&RunId>,
        name: &str,
    ) -> Result<SyncNumber> {
        let original = reverts.map(|run| store.history.sync_of(run, name)).transpose()?;
        Ok(original.flatten().unwrap_or(self.number))
    }

    /// Whether the table that a plan or a run wrote can be reached through this connection.
    pub fn reaches(&self, target: &Target) -> bool {
        *self.address() == target.address
            && target.own().is_none_or(|own| {
                own.table.id.is_planned() || self.destination.reaches(own.table.id)
            })
    }

    pub async fn schema(&self) -> Result<&Schema> {
        self.schema.get_or_init(|| self.destination.schema()).await.as_ref().map_err(Error::clone)
    }

    /// The schema as it will be after these steps.
    pub async fn schema_after(&self, steps: &[Step]) -> Result<Schema> {
        let mut schema = self.schema().await?.clone();
        let mut own = schema.table_named(self.parsed.destination.table()).map(|table| table.id);
        for step in steps {
            match (step, schema.tables.iter_mut().find(|table| Some(table.id) == own)) {
                (Step::Table { name, .. }, None) => {
                    let id = *own.insert(TableId::planned(name));
                    schema.tables.push(Table {
                        id,
                        name: name.clone(),
                        fields: Vec::new(),
                        identifier: None,
                        views: Vec::new(),
                    });
                }
                (Step::Field(field), Some(table)) if table.field_named(&field.name).is_none() => {
                    table.fields.push(self.destination.schema_writer()?.preview(field))
                }
                (Step::Identifier { field }, Some(table)) => {
                    table.identifier = table.field_named(field).map(|it| it.id)
                }
                _ => {}
            }
        }
        Ok(schema)
    }

    /// Resolved against the table as it will be after these steps.
    pub async fn spec(&self, steps: &[Step]) -> Result<SyncSpec> {
        self.parsed.resolve(&self.schema_after(steps).await?)
    }

    /// Holds the plan if it is past the sync's guardrails.
    pub fn judge(&self, store: &Store, plan: &mut SyncPlan) -> Result<()> {
        let shrunk = if plan.removals() > 0 { store.history.shrinkage(self.number)? } else { 0 };
        judge(plan, &self.settings.guardrails, shrunk);
        Ok(())
    }

    /// `sizes` are those of the tables that were read, and `commented` is how many of the records to
    /// delete may have comments.
    pub async fn cost(
        &self,
        plan: &SyncPlan,
        sizes: &HashMap<TableId, usize>,
        commented: usize,
    ) -> Result<Cost> {
        let schema = self.schema().await?;
        let lookup_calls = &|TargetTable { table, key, .. }: &TargetTable, ops: &[&Op]| {
            let ids: Vec<_> =
                ops.iter().filter_map(|op| op.change.record()?.id()).cloned().collect();
            let keys: Vec<_> = ops
                .iter()
                .filter(|op| op.change.record().is_none())
                .map(|op| op.key.clone())
                .collect();
            let select =
                if keys.is_empty() { Select::Ids(&ids) } else { Select::Keys(&key.fields, &keys) };
            self.parsed.destination.capabilities().dialect.calls_to_read(table, select).max(1)
        };
        Ok(cost(plan, &CostInputs { limits: &self.limits, schema, sizes, commented, lookup_calls }))
    }
}
