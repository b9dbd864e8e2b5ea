//! What became of each op.

use jiff::Timestamp;
use rusqlite::params;

use super::Journal;
use crate::error::Result;
use crate::model::{Address, Change, Entry, State, Target};
use crate::store::columns::{Json, Text, address_column, json, text};
use crate::store::rows::{address_of, entries_of, entry};
use crate::store::{SyncNumber, SyncRunId, observations};

/// The entries of one sync run that may or may not have been written.
pub struct UncertainWrites {
    pub sync_run: SyncRunId,
    pub target: Target,
    pub entries: Vec<Entry>,
    /// When the last of them lost its response, or was found left behind by a crash.
    pub since: Timestamp,
    /// When the last of them was journaled, which after a crash is earlier than `since`.
    pub journaled_at: Timestamp,
}

impl Journal {
    /// Commits the entries to the disk, replacing any earlier state of their ops.
    pub fn record<'a>(
        &self,
        sync_run: SyncRunId,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<()> {
        let now = Timestamp::now().to_string();
        self.database.write(|db| {
            db.prepare_cached("UPDATE parts SET tally = NULL WHERE id = ? AND tally IS NOT NULL")?
                .execute([sync_run.0])?;
            let address = address_column(&address_of(db, sync_run)?);
            let mut insert = db.prepare_cached(
                "REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?;
            for entry @ Entry { state, op, stored, reason, .. } in entries {
                if *state == State::Done {
                    observations::learn(db, &address, entry)?;
                }
                let restores = match &op.change {
                    Change::Create { restores, .. } => restores.as_ref(),
                    _ => None,
                };
                insert.execute(params![
                    sync_run.0,
                    op.id.0,
                    Text(state),
                    Text(op.action()),
                    Text(entry.record()),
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

    /// The number of the newest entry.
    pub fn last_entry(&self) -> Result<i64> {
        let select = "SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'entries'), 0)";
        self.database.read(|db| db.query_row(select, [], |row| row.get(0)))
    }

    /// Visits the base's entries that were journaled after the entry with this number.
    pub fn entries_since(
        &self,
        entry_number: i64,
        address: &Address,
        mut visit: impl FnMut(Entry),
    ) -> Result<()> {
        let select = "SELECT entries.* FROM entries CROSS JOIN parts ON parts.id = part
            WHERE serial > ? AND server = ? AND base = ?";
        self.database.read(|db| {
            let values = params![entry_number, address.server, address.base];
            for entry in db.prepare(select)?.query_map(values, entry)? {
                visit(entry?);
            }
            Ok(())
        })
    }

    pub fn has_uncertain_writes(&self, sync: SyncNumber) -> Result<bool> {
        let select = "SELECT 1 FROM parts WHERE sync_id = ?
            AND id IN (SELECT part FROM entries WHERE state IN ('sending', 'uncertain'))";
        self.database.read(|db| db.prepare(select)?.exists([sync]))
    }

    /// The base's uncertain writes, by sync run. Entries that are still `sending` are first made `uncertain`.
    /// Call this while holding the base's lock, because only then must such entries belong to a dead run.
    pub fn uncertain_writes(&self, address: &Address) -> Result<Vec<UncertainWrites>> {
        let select_sync_runs = "SELECT parts.id, targets.target FROM parts JOIN targets ON targets.id = parts.target
            WHERE server = ? AND base = ?
            AND parts.id IN (SELECT part FROM entries WHERE state IN ('sending', 'uncertain')) ORDER BY parts.id";
        let mark_uncertain =
            "UPDATE entries SET state = 'uncertain', written_at = ?, reason = 'the run was killed'
            WHERE part = ? AND state = 'sending'";
        let select_last_written = "SELECT max(written_at) AS since FROM entries WHERE part = ? AND state IN ('sending', 'uncertain')";
        self.database.write(|db| {
            let sync_runs: Vec<(SyncRunId, Target)> = db
                .prepare(select_sync_runs)?
                .query_map([&address.server, &address.base], |row| {
                    Ok((SyncRunId(row.get("id")?), json(row, "target")?))
                })?
                .collect::<Result<_, _>>()?;
            let mut uncertain = Vec::new();
            for (sync_run, target) in sync_runs {
                let last_written =
                    || db.query_row(select_last_written, [sync_run.0], |row| text(row, "since"));
                let journaled_at = last_written()?;
                db.execute(mark_uncertain, params![Text(Timestamp::now()), sync_run.0])?;
                let since = last_written()?;
                let entries = entries_of(db, sync_run, &[State::Uncertain])?;
                uncertain.push(UncertainWrites { sync_run, target, entries, since, journaled_at });
            }
            Ok(uncertain)
        })
    }
}
