//! Beginning and ending runs and their sync runs.

use std::collections::HashSet;

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::error::{Error, Result};
use crate::model::{Action, Origin, PlanId, RecordId, RunId, Status, SyncPlan, TableId, Target};
use crate::store::columns::{Json, Text, json};
use crate::store::rows::tally;
use crate::store::{SyncNumber, SyncRunId};

/// The records of a table that were created after `since`, as of some moment.
#[derive(Serialize, Deserialize)]
pub struct RecentRecords {
    pub since: Timestamp,
    pub ids: HashSet<RecordId>,
}

impl Journal {
    pub fn begin_run(&self, plan: &PlanId, reverts: Option<&RunId>) -> Result<RunId> {
        // The `r` distinguishes a run's id from a plan's id, which is all hexadecimal.
        let id = RunId::from(format!("r{:09x}", fastrand::u64(..1 << 36)).as_str());
        let insert = "INSERT INTO runs (id, plan, reverts, started_at) VALUES (?, ?, ?, ?)";
        let values = params![Text(&id), Text(plan), Text(reverts), Text(Timestamp::now())];
        self.database.write(|db| db.execute(insert, values))?;
        Ok(id)
    }

    pub fn begin_sync(
        &self,
        run: &RunId,
        number: SyncNumber,
        sync: &SyncPlan,
        target: &Target,
    ) -> Result<SyncRunId> {
        let insert = "INSERT INTO parts (run, sync, server, base, target, planned, skipped, sync_id, approved, linked_creates)
            VALUES ((SELECT seq FROM runs WHERE id = ?), ?, ?, ?, (SELECT id FROM targets WHERE target = ?), ?, ?, ?, ?, ?)";
        let linked_creates = (sync.changes.iter())
            .filter(|op| op.action() == Action::Create && op.origin == Origin::Link)
            .count();
        let address = &target.address;
        let planned = (sync.changes.len() + sync.steps.len()) as i64;
        let skipped = sync.shortfall() as i64;
        let values = params![
            Text(run),
            sync.name,
            address.server,
            address.base,
            Json(target),
            planned,
            skipped,
            number,
            sync.status == Status::Held,
            linked_creates as i64
        ];
        self.database.write(|db| {
            db.execute("INSERT OR IGNORE INTO targets (target) VALUES (?)", [Json(target)])?;
            db.execute(insert, values)?;
            Ok(SyncRunId(db.last_insert_rowid()))
        })
    }

    /// Replaces the sync run's list of the steps that were taken.
    pub fn note_steps(&self, sync_run: SyncRunId, steps: &[String]) -> Result<()> {
        self.database.write(|db| {
            db.execute("UPDATE parts SET steps = ? WHERE id = ?", params![Json(steps), sync_run.0])
                .map(drop)
        })
    }

    pub fn finish_sync(
        &self,
        sync_run: SyncRunId,
        api_calls: usize,
        error: Option<&Error>,
    ) -> Result<()> {
        let update = "UPDATE parts SET api_calls = ?, error = ?, tally = ? WHERE id = ?";
        self.database.write(|db| {
            db.execute(
                update,
                params![api_calls as i64, error.map(Json), Json(tally(db, sync_run)?), sync_run.0],
            )
            .map(drop)
        })
    }

    pub fn finish_run(&self, run: &RunId) -> Result<()> {
        let update = "UPDATE runs SET finished_at = ? WHERE id = ?";
        self.database
            .write(|db| db.execute(update, params![Text(Timestamp::now()), Text(run)]).map(drop))
    }

    /// Saves a table's newest records before the sync run creates records with no key in it.
    pub fn note_recent(
        &self,
        sync_run: SyncRunId,
        table: TableId,
        recent: &RecentRecords,
    ) -> Result<()> {
        self.database.write(|db| {
            db.execute(
                "INSERT INTO recent VALUES (?, ?, ?)",
                params![sync_run.0, Text(table), Json(recent)],
            )
            .map(drop)
        })
    }

    pub fn recent(&self, sync_run: SyncRunId, table: TableId) -> Result<Option<RecentRecords>> {
        let select = "SELECT recent FROM recent WHERE part = ? AND table_id = ?";
        self.database.read(|db| {
            db.query_row(select, params![sync_run.0, Text(table)], |row| json(row, "recent"))
                .optional()
        })
    }
}
