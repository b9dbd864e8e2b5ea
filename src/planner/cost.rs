//! Estimates the API calls and the time that applying a plan takes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::{
    Action, Cost, Dialect, Limits, Op, Schema, Select, Step, SyncPlan, TableId, TargetTable, Value,
};

/// The schema, limits and dialect of a base, as one sync's connection sees them.
#[derive(Clone)]
pub struct TableFacts {
    pub schema: Arc<Schema>,
    pub limits: Limits,
    pub dialect: &'static dyn Dialect,
}

struct Estimator<'a> {
    limits: &'a Limits,
    schema: &'a Schema,
    dialect: &'a dyn Dialect,
    sizes: &'a HashMap<TableId, usize>,
}

/// Counts the writes, and the reads that guard them. `sizes` has the number of records in each table that
/// was read, and `commented` is how many of the records to delete may have comments.
pub fn cost(
    plan: &SyncPlan,
    facts: &TableFacts,
    sizes: &HashMap<TableId, usize>,
    commented: usize,
) -> Cost {
    let estimator =
        Estimator { limits: &facts.limits, schema: &facts.schema, dialect: facts.dialect, sizes };
    let is_new = plan.steps.iter().any(Step::is_table);
    // A new table's fields come with it. The schema is read before and after the steps.
    let steps = plan.steps.iter().filter(|step| !is_new || step.as_field().is_none()).count();
    let mut api_calls = commented + if steps > 0 { steps + 2 } else { 0 };
    for (index, target) in
        plan.destination.iter().flat_map(|destination| destination.tables.iter().enumerate())
    {
        for action in Action::ALL {
            let is_here = |op: &&Op| op.table == target.table.id && op.action() == action;
            let ops: Vec<&Op> = plan.changes.iter().filter(is_here).collect();
            let has_creates = plan.summary.create > 0;
            if !ops.is_empty() {
                api_calls += ops.len().div_ceil(estimator.limits.per_write(action));
                api_calls += estimator.reads(target, index == 0, action, &ops, has_creates);
            }
        }
    }
    Cost {
        api_calls,
        seconds: (estimator.limits.interval.as_secs_f64() * api_calls as f64).ceil() as u64,
    }
}

impl Estimator<'_> {
    /// The calls that it takes to read the records of these ops, by id or else by key.
    fn lookup_calls(&self, TargetTable { table, key, .. }: &TargetTable, ops: &[&Op]) -> usize {
        let ids: Vec<_> = ops.iter().filter_map(|op| op.change.record()?.id()).cloned().collect();
        let keys: Vec<_> =
            ops.iter().filter(|op| op.change.record().is_none()).map(|op| op.key.clone()).collect();
        let select =
            if keys.is_empty() { Select::Ids(&ids) } else { Select::Keys(&key.fields, &keys) };
        self.dialect.calls_to_read(table, select).max(1)
    }

    /// The reads that guard `ops`, which all have this action and table. `is_own` says whether the table is
    /// the sync's own, rather than a linked table.
    fn reads(
        &self,
        target: &TargetTable,
        is_own: bool,
        action: Action,
        ops: &[&Op],
        has_creates: bool,
    ) -> usize {
        let table = &target.table;
        let is_first_load = is_own && self.sizes.get(&table.id) == Some(&0);
        let checks_links = ops.iter().any(|op| op.needs_typecast(table));
        let preflight_calls = |ops: &[&Op]| {
            let own = match action {
                Action::Create if is_first_load || target.key.fields.is_empty() => 0,
                Action::Create => self.key_reads(target, ops),
                _ => self.lookup_calls(target, ops),
            };
            let links =
                table.fields.iter().filter(|field| checks_links && field.details.linked.is_some());
            own + links
                .map(|field| {
                    self.link_reads(ops.iter().map(|op| op.change.cells().value(field.id)))
                })
                .sum::<usize>()
        };
        let one_time_calls = match action {
            Action::Create => usize::from(target.key.fields.is_empty() && !is_first_load),
            // A table that was not read is taken to be one page.
            Action::Delete => {
                let linking = self
                    .schema
                    .tables
                    .iter()
                    .filter(|other| !other.one_way_links_to(table.id).is_empty());
                let reads = linking.map(|other| {
                    self.sizes.get(&other.id).map_or(1, |size| self.limits.reads_of_table(*size))
                });
                reads.sum::<usize>() + usize::from(target.key.fields.is_empty() && !has_creates)
            }
            _ => 0,
        };
        // Every full batch is taken to cost as much as the first.
        let mut batches = ops.chunks_exact(self.limits.per_read(action));
        let last_batch = batches.remainder();
        let last_batch_calls = if last_batch.is_empty() { 0 } else { preflight_calls(last_batch) };
        one_time_calls
            + last_batch_calls
            + batches.len() * batches.next().map_or(0, preflight_calls)
    }

    /// A key with a link is looked up through the records that it leads to.
    fn key_reads(&self, target: &TargetTable, ops: &[&Op]) -> usize {
        let has_inverse = |id: &_| {
            target.table.field(*id).and_then(|field| field.details.linked?.inverse).is_some()
        };
        match target.key.fields.iter().position(has_inverse) {
            Some(part) => 1 + self.link_reads(ops.iter().filter_map(|op| op.key.parts().get(part))),
            None => self.lookup_calls(target, ops),
        }
    }

    fn link_reads<'v>(&self, cells: impl Iterator<Item = &'v Value>) -> usize {
        self.pages(cells.flat_map(Value::links).collect::<HashSet<_>>().len())
    }

    fn pages(&self, records: usize) -> usize {
        records.div_ceil(self.limits.ids_per_read)
    }
}
