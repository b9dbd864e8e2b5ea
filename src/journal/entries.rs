//! What became of each op.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Journal, Json, PartId, Text, json, optional_text, text};
use crate::error::Result;
use crate::model::{Address, Change, Entry, FieldId, Op, OpId, RecordId, RunId, State, Target};

/// The entries of one part that may or may not have been written.
pub struct Doubt {
    pub part: PartId,
    pub target: Target,
    pub entries: Vec<Entry>,
    /// When the last of them lost its reply, or was found left behind by a crash.
    pub since: Timestamp,
}

impl Journal {
    /// Commits the entries to the disk, replacing any earlier state of their ops.
    pub fn record<'a>(
        &self,
        part: PartId,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<()> {
        let now = Timestamp::now().to_string();
        self.write(|db| {
            let mut insert =
                db.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            for Entry { state, op, created, stored, reason } in entries {
                let restores = match &op.change {
                    Change::Create { restores, .. } => restores.as_ref(),
                    _ => None,
                };
                insert.execute(params![
                    part.0,
                    op.id.0,
                    Text(state),
                    Text(op.change.action()),
                    Text(created),
                    Text(restores),
                    now,
                    reason,
                    Json(op),
                    Json(stored)
                ])?;
            }
            Ok(())
        })
    }

    /// Call this holding the base's lock: what is still being sent then belongs to a dead run.
    pub fn doubts(&self, address: &Address) -> Result<Vec<Doubt>> {
        let parts = "SELECT id, target FROM parts WHERE server = ? AND base = ?
            AND id IN (SELECT part FROM entries WHERE state IN ('sending', 'uncertain')) ORDER BY id";
        let found =
            "UPDATE entries SET state = 'uncertain', written_at = ?, reason = 'the run was killed'
            WHERE part = ? AND state = 'sending'";
        let since =
            "SELECT max(written_at) AS since FROM entries WHERE part = ? AND state = 'uncertain'";
        self.write(|db| {
            let parts: Vec<(PartId, Target)> = db
                .prepare(parts)?
                .query_map([&address.server, &address.base], |row| {
                    Ok((PartId(row.get("id")?), json(row, "target")?))
                })?
                .collect::<Result<_, _>>()?;
            let doubt = |(part, target): (PartId, Target)| {
                db.execute(found, params![Text(Timestamp::now()), part.0])?;
                let since = db.query_row(since, [part.0], |row| text(row, "since"))?;
                Ok(Doubt {
                    part,
                    target,
                    entries: entries_of(db, part, &[State::Uncertain])?,
                    since,
                })
            };
            parts.into_iter().map(doubt).collect()
        })
    }

    /// The ops of one sync of `run` that reverts have taken back, with the fields that they wrote.
    pub fn undone(&self, run: &RunId, sync: &str) -> Result<HashMap<OpId, Vec<FieldId>>> {
        let select = "SELECT op FROM runs JOIN parts ON run = seq JOIN entries ON part = parts.id
            WHERE reverts = ? AND sync = ? AND state = 'done'";
        self.read(|db| {
            let mut undone: HashMap<OpId, Vec<FieldId>> = HashMap::new();
            for op in
                db.prepare(select)?.query_map([run.as_str(), sync], |row| json::<Op>(row, "op"))?
            {
                let op = op?;
                if let Some(original) = op.undoes {
                    undone.entry(original).or_default().extend(op.change.cells().fields());
                }
            }
            Ok(undone)
        })
    }

    /// The id that a record has today, after however many deletes that were reverted.
    pub fn current_id(&self, record: &RecordId) -> Result<RecordId> {
        let select = "SELECT created FROM entries WHERE restores = ? AND state = 'done' ORDER BY part DESC LIMIT 1";
        self.read(|db| {
            let mut select = db.prepare_cached(select)?;
            let mut id = record.clone();
            while let Some(next) =
                select.query_row([id.as_str()], |row| text(row, "created")).optional()?
            {
                id = next;
            }
            Ok(id)
        })
    }
}

pub(super) fn entries_of(
    db: &Connection,
    part: PartId,
    states: &[State],
) -> rusqlite::Result<Vec<Entry>> {
    let select = "SELECT * FROM entries WHERE part = ? AND state IN (SELECT value FROM json_each(?)) ORDER BY op_id";
    let entry = |row: &rusqlite::Row<'_>| {
        Ok(Entry {
            state: text(row, "state")?,
            op: json(row, "op")?,
            created: optional_text(row, "created")?,
            stored: json(row, "stored")?,
            reason: row.get("reason")?,
        })
    };
    db.prepare_cached(select)?.query_map(params![part.0, Json(states)], entry)?.collect()
}
