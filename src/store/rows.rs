//! Queries that both the journal and its history need.

use rusqlite::{Connection, params};

use super::columns::{Json, json, number, optional_text, text};
use crate::model::{Address, Entry, Op, State, Tally};

/// A condition on `parts` that selects the syncs whose numbers are in the JSON list `?1`. The `+` keeps SQLite
/// from using the index on `sync_id`, after which it would have to sort all the runs of those syncs.
pub const SELECTED: &str = "(+sync_id IN (SELECT value FROM json_each(?1)))";

/// One sync's share of one run: a row of the table `parts`.
#[derive(Debug, Clone, Copy)]
pub struct SyncRunId(pub(super) i64);

pub fn address_of(db: &Connection, sync_run: SyncRunId) -> rusqlite::Result<Address> {
    db.prepare_cached("SELECT server, base FROM parts WHERE id = ?")?
        .query_row([sync_run.0], |row| Ok(Address { server: row.get(0)?, base: row.get(1)? }))
}

pub fn entries_of(
    db: &Connection,
    sync_run: SyncRunId,
    states: &[State],
) -> rusqlite::Result<Vec<Entry>> {
    let select = "SELECT * FROM entries WHERE part = ? AND state IN (SELECT value FROM json_each(?)) ORDER BY op_id";
    db.prepare_cached(select)?.query_map(params![sync_run.0, Json(states)], entry)?.collect()
}

pub fn entry(row: &rusqlite::Row<'_>) -> rusqlite::Result<Entry> {
    let op: Op = json(row, "op")?;
    let state = text(row, "state")?;
    let record = optional_text(row, "record")?;
    let is_create = op.change.record().is_none();
    Ok(Entry {
        state,
        created: if is_create { record } else { None },
        op,
        stored: json(row, "stored")?,
        reason: row.get("reason")?,
    })
}

/// Counts the ops of a sync run by their state and action.
pub fn tally(db: &Connection, sync_run: SyncRunId) -> rusqlite::Result<Tally> {
    let plan = |row: &rusqlite::Row<'_>| {
        Ok((number(row, "planned")?, number(row, "skipped")?, number(row, "taken")?))
    };
    let select = "SELECT *, json_array_length(steps) AS taken FROM parts WHERE id = ?";
    let (planned, skipped, steps) = db.prepare_cached(select)?.query_row([sync_run.0], plan)?;
    let mut tally = Tally { skipped, steps, ..Tally::default() };
    let mut unrecorded = planned.saturating_sub(steps);
    let mut counts = db.prepare_cached("SELECT state, action, count(*) AS number FROM entries WHERE part = ? GROUP BY state, action")?;
    let mut counts = counts.query([sync_run.0])?;
    while let Some(count) = counts.next()? {
        let ops = number(count, "number")?;
        tally.add(text(count, "state")?, text(count, "action")?, ops);
        unrecorded = unrecorded.saturating_sub(ops);
    }
    // A killed run never got to the ops that have no entry.
    tally.unsent += unrecorded;
    Ok(tally)
}
