//! What runs have done to records: which records they created, deleted, restored and reverted.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use rusqlite::{Connection, OptionalExtension, params};

use super::History;
use crate::error::Result;
use crate::model::{
    Address, Cells, Change, FieldId, NewRecord, Op, OpId, PlanId, RecordId, Ref, RunId,
};
use crate::store::SyncRunId;
use crate::store::columns::{json, text};
use crate::store::rows::address_of;

/// A set of cells and whole records. A field of `None` stands for the whole record.
type CellSet = HashSet<(RecordId, Option<FieldId>)>;

/// A condition on `parts` that selects the base `?2` of the server `?1`. A record's id is not enough, because
/// a duplicated base has the same ids.
const IN_BASE: &str = "server = ?1 AND base = ?2";

impl History {
    /// The records that were created in the base of `sync_run`, by its run and by later runs.
    pub fn created_since(&self, sync_run: SyncRunId) -> Result<HashSet<RecordId>> {
        let select = format!("SELECT record FROM parts JOIN entries ON part = parts.id WHERE {IN_BASE}
             AND run >= (SELECT run FROM parts WHERE id = ?3) AND state = 'done' AND action = 'create'");
        self.database.read(|db| {
            let Address { server, base } = address_of(db, sync_run)?;
            db.prepare(&select)?
                .query_map(params![server, base, sync_run.0], |row| text(row, "record"))?
                .collect()
        })
    }

    /// The ids that earlier runs of a plan have given to its new records.
    pub fn created_by(&self, plan: &PlanId) -> Result<HashMap<NewRecord, RecordId>> {
        let select = "SELECT sync, op_id, record FROM runs JOIN parts ON run = seq JOIN entries ON part = parts.id
            WHERE plan = ? AND state IN ('done', 'unneeded') AND action = 'create' AND record IS NOT NULL";
        let read_created = |row: &rusqlite::Row<'_>| {
            Ok((
                NewRecord { sync: text(row, "sync")?, op: OpId(row.get("op_id")?) },
                text(row, "record")?,
            ))
        };
        self.database
            .read(|db| db.prepare(select)?.query_map([plan.as_str()], read_created)?.collect())
    }

    /// The id that a record has now. A record gets a new id each time that it is deleted and restored.
    pub fn current_id(&self, address: &Address, record: &RecordId) -> Result<RecordId> {
        self.database.read(|db| current_id(db, address, record))
    }

    pub fn has_deleted(&self, address: &Address, record: &RecordId) -> Result<bool> {
        let select = format!(
            "SELECT 1 FROM entries CROSS JOIN parts ON parts.id = part
             WHERE {IN_BASE} AND action = 'delete' AND record = ?3 AND state = 'done'"
        );
        self.database.read(|db| {
            db.prepare_cached(&select)?.exists([&address.server, &address.base, record.as_str()])
        })
    }

    /// Whether the last revert of `run`, in any of its syncs in this base, left planned ops undone.
    pub fn has_unfinished_revert(&self, address: &Address, run: &RunId) -> Result<bool> {
        let select = format!("SELECT 1 FROM parts
             WHERE id IN (SELECT max(parts.id) FROM runs JOIN parts ON run = seq WHERE {IN_BASE} AND reverts = ?3 GROUP BY sync)
             AND planned > (SELECT count(*) FROM entries WHERE part = parts.id AND state IN ('done', 'unneeded', 'conflict'))");
        self.database
            .read(|db| db.prepare(&select)?.exists([&address.server, &address.base, run.as_str()]))
    }

    /// The ids of the attachments that reverts have added since `run`.
    pub fn files_restored_since(&self, run: &RunId) -> Result<HashSet<CompactString>> {
        let select = "SELECT stored FROM runs JOIN parts ON run = seq JOIN entries ON part = parts.id
            WHERE reverts IS NOT NULL AND seq > (SELECT seq FROM runs WHERE id = ?) AND state = 'done'";
        self.database.read(|db| {
            let mut ids = HashSet::new();
            for stored in
                db.prepare(select)?.query_map([run.as_str()], |row| json::<Cells>(row, "stored"))?
            {
                let stored = stored?;
                let sent = stored
                    .iter()
                    .flat_map(|(_, value)| value.files())
                    .filter(|file| file.source.is_some());
                ids.extend(sent.filter_map(|file| file.id.clone()));
            }
            Ok(ids)
        })
    }

    /// The members of lists that the reverts of `run` in this base could not restore, by record and with current
    /// ids. Each revert retries everything that the previous one left out, so only a record's last revert counts.
    pub fn unrestored(&self, address: &Address, run: &RunId) -> Result<HashMap<RecordId, Cells>> {
        let select = format!(
            "SELECT record, op FROM runs JOIN parts ON run = seq JOIN entries ON part = parts.id
             WHERE {IN_BASE} AND reverts = ?3 AND state = 'done' AND op ->> 'origin' = 'revert'
             AND action IN ('create', 'update') ORDER BY seq"
        );
        self.database.read(|db| {
            let mut select = db.prepare(&select)?;
            let mut unrestored = HashMap::new();
            let mut rows = select.query([&address.server, &address.base, run.as_str()])?;
            while let Some(row) = rows.next()? {
                let record = current_id(db, address, &text(row, "record")?)?;
                let Some(mut members) = json::<Op>(row, "op")?.unrestored else {
                    unrestored.remove(&record);
                    continue;
                };
                let mut moved = HashMap::new();
                for id in members.links().filter_map(Ref::id) {
                    moved.insert(id.clone(), current_id(db, address, id)?);
                }
                for value in members.values_mut() {
                    value.relink(&|link| moved.get(link.id()?).cloned().map(Ref::Id));
                }
                unrestored.insert(record, *members);
            }
            Ok(unrestored)
        })
    }

    /// The records and cells of `run` in this base that reverts have undone, with current ids. It leaves out
    /// whatever was then redone by a revert of a revert.
    pub fn undone(&self, address: &Address, run: &RunId) -> Result<CellSet> {
        let chain = "WITH RECURSIVE chain AS (
                SELECT seq, id, reverts FROM runs WHERE reverts = ?
                UNION SELECT runs.seq, runs.id, runs.reverts FROM runs JOIN chain ON runs.reverts = chain.id)
            SELECT * FROM chain ORDER BY seq DESC";
        self.database.read(|db| {
            let mut undone: HashMap<RunId, CellSet> = HashMap::new();
            let mut chain = db.prepare(chain)?;
            let read_revert = |row: &rusqlite::Row<'_>| {
                Ok((row.get("seq")?, text(row, "id")?, text(row, "reverts")?))
            };
            // The newest revert comes first. So when a revert is reached, what later reverts undid of it is known.
            for revert in chain.query_map([run.as_str()], read_revert)? {
                let (seq, id, reverts): (i64, RunId, RunId) = revert?;
                let redone = undone.remove(&id).unwrap_or_default();
                undone.entry(reverts).or_default().extend(
                    touched(db, address, seq)?.into_iter().filter(|cell| !redone.contains(cell)),
                );
            }
            Ok(undone.remove(run).unwrap_or_default())
        })
    }
}

/// The records and cells that the run with this sequence number wrote in the base, with current ids.
fn touched(db: &Connection, address: &Address, run: i64) -> rusqlite::Result<CellSet> {
    let mut select = db.prepare_cached(&format!("SELECT record, op FROM parts JOIN entries ON part = parts.id WHERE {IN_BASE} AND run = ?3 AND state = 'done'"))?;
    let mut rows = select.query(params![address.server, address.base, run])?;
    let mut touched = CellSet::new();
    while let Some(row) = rows.next()? {
        let record = current_id(db, address, &text(row, "record")?)?;
        let change = json::<Op>(row, "op")?.change;
        if matches!(change, Change::Create { .. } | Change::Delete { .. }) {
            touched.insert((record.clone(), None));
        }
        if !matches!(change, Change::Delete { .. }) {
            touched.extend(change.cells().fields().map(|field| (record.clone(), Some(field))));
        }
    }
    Ok(touched)
}

fn current_id(db: &Connection, address: &Address, record: &RecordId) -> rusqlite::Result<RecordId> {
    // Each step is to a later run, so the walk ends.
    let next = format!("SELECT record, part FROM entries CROSS JOIN parts ON parts.id = part
         WHERE {IN_BASE} AND restores = ?3 AND state = 'done' AND part > ?4 ORDER BY part DESC LIMIT 1");
    let mut next = db.prepare_cached(&next)?;
    let mut id = record.clone();
    let mut restored_in = 0;
    let step = |row: &rusqlite::Row<'_>| Ok((text(row, "record")?, row.get::<_, i64>("part")?));
    while let Some((new_id, sync_run)) = next
        .query_row(params![address.server, address.base, id.as_str(), restored_in], step)
        .optional()?
    {
        id = new_id;
        restored_in = sync_run;
    }
    Ok(id)
}
