//! Reading runs back.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::History;
use crate::error::Result;
use crate::model::{Address, PlanId, Run, RunId, RunSync, State, Target};
use crate::store::columns::{Json, Text, json, text};
use crate::store::rows::{SELECTED, entries_of, tally};
use crate::store::{SyncNumber, SyncRunId};

/// A condition on `parts` that selects the syncs named in the JSON list `?1`, or all syncs if the list is empty.
const NAMED: &str = "(?1 = '[]' OR sync IN (SELECT value FROM json_each(?1)))";

/// Selects sync runs with their runs. Its columns are read by position, which is faster for a long history.
const SYNC_RUNS: &str = "SELECT runs.id, plan, reverts, started_at, finished_at, parts.id, sync, target, api_calls, error, tally, steps
    FROM runs CROSS JOIN parts ON run = seq";

/// The condition on `parts` for a sync that wrote, or may have.
const WROTE: &str = "EXISTS (SELECT 1 FROM entries
    WHERE entries.part = parts.id AND state IN ('done', 'sending', 'uncertain'))";

/// The last run in which a sync wrote, or may have written.
#[derive(Debug)]
pub struct LastWrite {
    pub run: RunId,
    pub plan: PlanId,
    seq: i64,
}

impl History {
    /// The newest `limit` runs of any of `syncs`, without their entries and their tables' fields.
    pub fn runs(&self, syncs: &[SyncNumber], limit: usize) -> Result<Vec<Run>> {
        self.database.read(|db| {
            let mut select =
                db.prepare(&format!("{SYNC_RUNS} WHERE {SELECTED} ORDER BY seq DESC, parts.id"))?;
            let mut rows = select.query([Json(syncs)])?;
            let mut runs = Vec::<Run>::new();
            let mut targets: HashMap<i64, Target> = HashMap::new();
            while let Some(row) = rows.next()? {
                let mut run = read_run(row)?;
                match runs.pop_if(|last| last.id == run.id) {
                    Some(begun) => run = begun,
                    None if runs.len() == limit => break,
                    None => {}
                }
                let target = match targets.entry(row.get(7)?) {
                    Occupied(known) => known.into_mut(),
                    Vacant(new) => {
                        let mut target = read_target(db, row)?;
                        for target_table in &mut target.tables {
                            target_table.table.fields.clear();
                        }
                        new.insert(target)
                    }
                };
                run.syncs.push(read_sync_run(db, row, target.clone(), &[])?);
                runs.push(run);
            }
            Ok(runs)
        })
    }

    /// A run with its sync runs for `syncs` (an empty list means all), and with the entries that are in one of `states`.
    pub fn run(&self, id: &str, syncs: &[String], states: &[State]) -> Result<Option<Run>> {
        self.database.read(|db| {
            let mut select = db.prepare(&format!(
                "{SYNC_RUNS} WHERE {NAMED} AND runs.id = ?2 ORDER BY parts.id"
            ))?;
            let mut rows = select.query(params![Json(syncs), id])?;
            let mut found = None;
            while let Some(row) = rows.next()? {
                let run = found.get_or_insert(read_run(row)?);
                run.syncs.push(read_sync_run(db, row, read_target(db, row)?, states)?);
            }
            Ok(found)
        })
    }

    /// The sync that had this name in the run.
    pub fn sync_of(&self, run: &RunId, name: &str) -> Result<Option<SyncNumber>> {
        let select =
            "SELECT sync_id FROM runs JOIN parts ON run = seq WHERE runs.id = ? AND sync = ?";
        self.database
            .read(|db| db.query_row(select, [run.as_str(), name], |row| row.get(0)).optional())
    }

    pub fn sync_run_of(&self, run: &RunId, name: &str) -> Result<Option<SyncRunId>> {
        let select =
            "SELECT parts.id FROM runs JOIN parts ON run = seq WHERE runs.id = ? AND sync = ?";
        self.database.read(|db| {
            db.query_row(select, [run.as_str(), name], |row| row.get(0).map(SyncRunId)).optional()
        })
    }

    pub fn last_run_that_wrote(&self, syncs: &[SyncNumber]) -> Result<Option<RunId>> {
        let select = format!(
            "SELECT runs.id FROM parts JOIN runs ON seq = run WHERE {SELECTED} AND {WROTE} ORDER BY parts.id DESC LIMIT 1"
        );
        self.database
            .read(|db| db.query_row(&select, [Json(syncs)], |row| text(row, "id")).optional())
    }

    pub fn last_write(&self, sync: SyncNumber) -> Result<Option<LastWrite>> {
        self.last_write_where("sync_id = ?", [sync])
    }

    /// The last write in this base by any config's sync of this name.
    pub fn last_write_by_name(&self, name: &str, address: &Address) -> Result<Option<LastWrite>> {
        self.last_write_where(
            "sync = ? AND server = ? AND base = ?",
            [name, &address.server, &address.base],
        )
    }

    fn last_write_where(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Option<LastWrite>> {
        let select = format!(
            "SELECT runs.id, plan, seq FROM parts JOIN runs ON seq = run
             WHERE {condition} AND {WROTE} ORDER BY parts.id DESC LIMIT 1"
        );
        self.database.read(|db| {
            db.query_row(&select, values, |row| {
                Ok(LastWrite {
                    run: text(row, "id")?,
                    plan: text(row, "plan")?,
                    seq: row.get("seq")?,
                })
            })
            .optional()
        })
    }

    /// Whether `write` came after the stored `plan` was made. A plan from another machine follows
    /// a run that is not known here, so it counts from when this journal first saw it.
    pub fn outdates(
        &self,
        write: &LastWrite,
        plan: &PlanId,
        follows: Option<&RunId>,
    ) -> Result<bool> {
        let select = "SELECT coalesce(
            (SELECT seq FROM runs WHERE id = ?), (SELECT seen_after FROM plans WHERE id = ?), 0)";
        let basis: i64 = self.database.read(|db| {
            db.query_row(select, params![Text(follows), Text(plan)], |row| row.get(0))
        })?;
        Ok(write.seq > basis)
    }
}

fn read_run(row: &Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get::<_, Text<_>>(0)?.0,
        plan: row.get::<_, Text<_>>(1)?.0,
        reverts: row.get::<_, Option<Text<_>>>(2)?.map(|Text(id)| id),
        started_at: row.get::<_, Text<_>>(3)?.0,
        finished_at: row.get::<_, Option<Text<_>>>(4)?.map(|Text(time)| time),
        syncs: Vec::with_capacity(1),
    })
}

fn read_target(db: &Connection, sync_run_row: &Row<'_>) -> rusqlite::Result<Target> {
    db.query_row(
        "SELECT target FROM targets WHERE id = ?",
        [sync_run_row.get::<_, i64>(7)?],
        |row| json(row, "target"),
    )
}

fn read_sync_run(
    db: &Connection,
    row: &Row<'_>,
    destination: Target,
    states: &[State],
) -> rusqlite::Result<RunSync> {
    let id = SyncRunId(row.get(5)?);
    Ok(RunSync {
        name: row.get(6)?,
        summary: row
            .get::<_, Option<Json<_>>>(10)?
            .map_or_else(|| tally(db, id), |Json(saved)| Ok(saved))?,
        api_calls: row.get::<_, u32>(8)? as usize,
        error: row.get::<_, Option<Json<_>>>(9)?.map(|Json(error)| error),
        destination,
        steps: row.get::<_, Json<_>>(11)?.0,
        entries: if states.is_empty() { Vec::new() } else { entries_of(db, id, states)? },
    })
}
