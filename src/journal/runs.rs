//! Runs, and each sync's part in one.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::entries::entries_of;
use super::plans::WROTE;
use super::{Journal, Json, Text, json, number, optional_text, text};
use crate::error::{Error, Result};
use crate::model::{Plan, Run, RunId, RunSync, State, SyncPlan, Tally, Target};

/// One sync's part in one run.
#[derive(Debug, Clone, Copy)]
pub struct PartId(pub(super) i64);

/// Passes every sync when the JSON list `?1` is empty.
pub(super) const SELECTED: &str = "(?1 = '[]' OR sync IN (SELECT value FROM json_each(?1)))";

impl Journal {
    pub fn begin_run(&self, plan: &Plan) -> Result<RunId> {
        // The `r` tells it from a plan's id, which is all hexadecimal.
        let id = RunId::from(format!("r{:09x}", fastrand::u64(..1 << 36)).as_str());
        let insert = "INSERT INTO runs (id, plan, reverts, started_at) VALUES (?, ?, ?, ?)";
        let values =
            params![Text(&id), Text(&plan.id), Text(&plan.reverts), Text(Timestamp::now())];
        self.write(|db| db.execute(insert, values))?;
        Ok(id)
    }

    pub fn begin_part(&self, run: &RunId, sync: &SyncPlan, target: &Target) -> Result<PartId> {
        let insert = "INSERT INTO parts (run, sync, server, base, target, planned, skipped)
            VALUES ((SELECT seq FROM runs WHERE id = ?), ?, ?, ?, ?, ?, ?)";
        let (address, planned, skipped) =
            (&target.address, sync.changes.len() as i64, sync.shortfall() as i64);
        let values = params![
            Text(run),
            sync.name,
            address.server,
            address.base,
            Json(target),
            planned,
            skipped
        ];
        self.write(|db| db.execute(insert, values).map(|_| PartId(db.last_insert_rowid())))
    }

    pub fn finish_part(&self, part: PartId, api_calls: usize, error: Option<&Error>) -> Result<()> {
        let update = "UPDATE parts SET api_calls = ?, error = ? WHERE id = ?";
        self.write(|db| {
            db.execute(update, params![api_calls as i64, error.map(Json), part.0]).map(drop)
        })
    }

    pub fn finish_run(&self, run: &RunId) -> Result<()> {
        let update = "UPDATE runs SET finished_at = ? WHERE id = ?";
        self.write(|db| db.execute(update, params![Text(Timestamp::now()), Text(run)]).map(drop))
    }

    /// The newest `most` runs of any of `syncs` (none means all), without their entries.
    pub fn history(&self, syncs: &[String], most: usize) -> Result<Vec<Run>> {
        let select = format!(
            "SELECT * FROM runs WHERE EXISTS (SELECT 1 FROM parts WHERE run = seq AND {SELECTED})
             ORDER BY seq DESC LIMIT ?2"
        );
        self.read(|db| {
            let values = params![Json(syncs), i64::try_from(most).unwrap_or(i64::MAX)];
            db.prepare(&select)?.query_map(values, |row| run(db, row, syncs, |_| false))?.collect()
        })
    }

    /// A run's parts for `syncs` (none means all), with the entries whose state passes `keep`.
    pub fn run(&self, id: &str, syncs: &[String], keep: fn(State) -> bool) -> Result<Option<Run>> {
        let select = "SELECT * FROM runs WHERE id = ?";
        self.read(|db| db.query_row(select, [id], |row| run(db, row, syncs, keep)).optional())
    }

    pub fn last_run_that_wrote(&self, syncs: &[String]) -> Result<Option<RunId>> {
        let select = format!(
            "SELECT runs.id FROM parts JOIN runs ON seq = run
             WHERE {SELECTED} AND {WROTE} ORDER BY parts.id DESC LIMIT 1"
        );
        self.read(|db| db.query_row(&select, [Json(syncs)], |row| text(row, "id")).optional())
    }
}

fn run(
    db: &Connection,
    row: &rusqlite::Row<'_>,
    syncs: &[String],
    keep: fn(State) -> bool,
) -> rusqlite::Result<Run> {
    let mut parts = db.prepare_cached(&format!(
        "SELECT * FROM parts WHERE {SELECTED} AND run = ?2 ORDER BY id"
    ))?;
    let parts = parts
        .query_map(params![Json(syncs), row.get::<_, i64>("seq")?], |row| part(db, row, keep))?;
    Ok(Run {
        id: text(row, "id")?,
        plan: text(row, "plan")?,
        reverts: optional_text(row, "reverts")?,
        started_at: text(row, "started_at")?,
        finished_at: optional_text(row, "finished_at")?,
        syncs: parts.collect::<Result<_, _>>()?,
    })
}

fn part(
    db: &Connection,
    row: &rusqlite::Row<'_>,
    keep: fn(State) -> bool,
) -> rusqlite::Result<RunSync> {
    let id = PartId(row.get("id")?);
    let mut summary = Tally { skipped: number(row, "skipped")?, ..Tally::default() };
    let (mut unrecorded, mut kept) = (number(row, "planned")?, Vec::new());
    let mut counts = db
        .prepare_cached("SELECT state, action, count(*) AS number FROM entries WHERE part = ? GROUP BY state, action")?;
    let mut counts = counts.query([id.0])?;
    while let Some(count) = counts.next()? {
        let (state, ops) = (text(count, "state")?, number(count, "number")?);
        summary.add(state, text(count, "action")?, ops);
        unrecorded = unrecorded.saturating_sub(ops);
        kept.extend(keep(state).then_some(state));
    }
    // A killed run never got to the ops that have no entry.
    summary.unsent += unrecorded;
    Ok(RunSync {
        name: row.get("sync")?,
        summary,
        api_calls: number(row, "api_calls")?,
        error: row.get::<_, Option<Json<Error>>>("error")?.map(|Json(error)| error),
        destination: json(row, "target")?,
        entries: if kept.is_empty() { Vec::new() } else { entries_of(db, id, &kept)? },
    })
}
