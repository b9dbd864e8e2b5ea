//! What applying a plan takes.

use std::collections::HashMap;

use crate::model::{Action, Cost, Limits, SyncPlan, TableId};

/// Counts the writes and the reads that guard them. A table just found empty needs no look-ups.
pub fn cost(plan: &SyncPlan, limits: &Limits, found_empty: Option<TableId>) -> Cost {
    let mut groups: HashMap<(Action, TableId), usize> = HashMap::new();
    for op in &plan.changes {
        *groups.entry((op.action(), op.table)).or_default() += 1;
    }
    let calls = |((action, table), ops): ((Action, TableId), usize)| {
        let has_key = plan
            .destination
            .as_ref()
            .and_then(|it| it.table(table))
            .is_some_and(|it| !it.key.fields.is_empty());
        let reads = match action {
            Action::Create if found_empty == Some(table) => 0,
            Action::Create if !has_key => 1,
            _ => ops.div_ceil(limits.per_read(action)),
        };
        reads + ops.div_ceil(limits.per_write(action))
    };
    let api_calls: usize = groups.into_iter().map(calls).sum();
    Cost { api_calls, seconds: (limits.interval.as_secs_f64() * api_calls as f64).ceil() as u64 }
}
