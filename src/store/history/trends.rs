//! What a sync's earlier runs add up to, which no single plan shows.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::History;
use crate::error::Result;
use crate::model::{Address, Op, RecordId, Recreated, Value};
use crate::store::SyncNumber;
use crate::store::columns::{json, text};

const SHRINK_WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

impl History {
    /// How many more records the sync has removed than created since its table was at its largest,
    /// within 7 days and since its last approved plan. A revert's deletes do not count, because a person
    /// asked for them.
    pub fn shrinkage(&self, sync: SyncNumber) -> Result<usize> {
        let done =
            "SELECT count(*) FROM entries WHERE part = parts.id AND state = 'done' AND action";
        let select = format!(
            "SELECT approved, started_at, iif(reverts IS NULL, ({done} IN ('delete', 'mark')), 0)
                 - max(0, ({done} = 'create') - linked_creates) AS lost
             FROM parts JOIN runs ON seq = run WHERE sync_id = ? ORDER BY parts.id DESC"
        );
        let now = Timestamp::now();
        self.database.read(|db| {
            let mut select = db.prepare(&select)?;
            let mut rows = select.query([sync])?;
            let mut lost = 0;
            let mut max_lost = 0;
            while let Some(row) = rows.next()? {
                if row.get("approved")?
                    || now.duration_since(text(row, "started_at")?) > SHRINK_WINDOW
                {
                    break;
                }
                lost += row.get::<_, i64>("lost")?;
                max_lost = lost.max(max_lost);
            }
            Ok(max_lost as usize)
        })
    }

    /// The `deletes` whose record was created by another sync, after this sync had deleted a record with the
    /// same key.
    pub fn recreated(
        &self,
        sync: SyncNumber,
        address: &Address,
        deletes: &[&Op],
    ) -> Result<Vec<Recreated>> {
        let by_record: HashMap<&RecordId, &Op> =
            deletes.iter().filter_map(|op| Some((op.change.record()?.id()?, *op))).collect();
        let done = "FROM parts CROSS JOIN runs ON seq = run CROSS JOIN syncs ON syncs.id = sync_id
            CROSS JOIN entries ON part = parts.id WHERE reverts IS NULL AND state = 'done'";
        let created = format!(
            "SELECT record, part, name, config_file {done} AND action = 'create'
             AND sync_id != ? AND parts.server = ? AND parts.base = ?"
        );
        let deleted = format!("SELECT op, part {done} AND action = 'delete' AND sync_id = ?");

        self.database.read(|db| {
            let mut select = db.prepare(&created)?;
            let mut suspects = Vec::new();
            let mut rows = select.query(params![sync, address.server, address.base])?;
            while let Some(row) = rows.next()? {
                if let Some(op) = by_record.get(&text::<RecordId>(row, "record")?) {
                    suspects.push((
                        *op,
                        row.get::<_, i64>("part")?,
                        row.get("name")?,
                        row.get("config_file")?,
                    ));
                }
            }
            if suspects.is_empty() {
                return Ok(Vec::new());
            }
            let wanted: HashSet<_> = suspects.iter().map(|(op, ..)| identity(op)).collect();
            let mut select = db.prepare(&deleted)?;
            let mut first_deleted = HashMap::new();
            let mut rows = select.query([sync])?;
            while let Some(row) = rows.next()? {
                if let Some(identity) = wanted.get(&identity(&json(row, "op")?)) {
                    let deleted_in: i64 = row.get("part")?;
                    first_deleted
                        .entry(identity)
                        .and_modify(|first| *first = deleted_in.min(*first))
                        .or_insert(deleted_in);
                }
            }
            let is_recreated = |op: &Op, created_in: i64| {
                first_deleted.get(&identity(op)).is_some_and(|deleted_in| *deleted_in < created_in)
            };
            let recreated =
                suspects.into_iter().filter(|(op, created_in, ..)| is_recreated(op, *created_in));
            Ok(recreated
                .map(|(op, _, sync, config_file)| Recreated {
                    label: op.label(),
                    sync,
                    config_file,
                })
                .collect())
        })
    }
}

/// What a deleted record and its successor share: the key or, with none, the first filled text or number.
fn identity(delete: &Op) -> Vec<Value> {
    if !delete.key.is_blank() {
        return delete.key.parts().to_vec();
    }
    let plain = (delete.change.cells().iter())
        .filter(|(_, value)| matches!(value, Value::Text(_) | Value::Number(_)));
    plain.take(1).map(|(_, value)| value.clone()).collect()
}
