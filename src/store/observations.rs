//! What runs have shown of sources and servers, for later plans to use.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};

use super::SyncNumber;
use super::columns::{Json, Text, address_column, json, text};
use super::database::Database;
use crate::error::Result;
use crate::model::{
    Address, Cells, Change, Entry, Fetch, FieldId, File, FileObservations, FileSource, Learned,
    Memory, RecordId, Value,
};

/// A file that has not arrived after this long is not going to, so its URL may be sent again.
const FETCH_OVERDUE: SignedDuration = SignedDuration::from_hours(1);

/// What was seen of sources and servers, which later plans need in order to converge.
pub struct Observations {
    pub(super) database: Arc<Database>,
}

impl Observations {
    pub fn learned(&self, sync: SyncNumber) -> Result<Learned> {
        let select = "SELECT learned FROM learned WHERE sync = ?";
        let learned = self
            .database
            .read(|db| db.query_row(select, [sync], |row| json(row, "learned")).optional())?;
        Ok(learned.unwrap_or_default())
    }

    pub fn store_learned(&self, sync: SyncNumber, learned: &Learned) -> Result<()> {
        if self.learned(sync)? == *learned {
            return Ok(());
        }
        self.database.write(|db| {
            db.execute("REPLACE INTO learned VALUES (?, ?)", params![sync, Json(learned)]).map(drop)
        })
    }

    pub fn remember_files(&self, address: &Address, observed: &FileObservations) -> Result<()> {
        if observed.recognised.is_empty() && observed.arrived.is_empty() {
            return Ok(());
        }
        let address = address_column(address);
        let arrived = "DELETE FROM fetches WHERE address = ? AND field = ? AND record = ? AND fingerprint = ?";
        self.database.write(|db| {
            for Fetch { field, record, fingerprint } in &observed.arrived {
                db.prepare_cached(arrived)?.execute([
                    &address,
                    field.as_str(),
                    record.as_str(),
                    fingerprint,
                ])?;
            }
            for (field, file) in &observed.recognised {
                note_origin(db, &address, *field, file)?;
            }
            Ok(())
        })
    }

    /// What is known of `fields`: the values that the server rewrites, where each file came from, and the
    /// URLs that the server has yet to fetch.
    pub fn memory(&self, address: &Address, fields: &[FieldId]) -> Result<Memory> {
        // Rows with no address come first, so that the base's own rows replace them.
        let select = |table| {
            format!(
                "SELECT * FROM {table} WHERE address IN ('', ?) AND field IN (SELECT value FROM json_each(?)) ORDER BY address"
            )
        };
        let values = params![address_column(address), Json(fields)];
        self.database.read(|db| {
            let mut memory = Memory::default();
            let mut rewrites = db.prepare(&select("rewrites"))?;
            let mut origins = db.prepare(&select("origins"))?;
            let mut rows = rewrites.query(values)?;
            while let Some(row) = rows.next()? {
                memory
                    .rewrites
                    .entry(text(row, "field")?)
                    .or_default()
                    .insert(row.get("sent_hash")?, json(row, "stored")?);
            }
            let origin =
                |row: &rusqlite::Row<'_>| Ok((text(row, "attachment")?, row.get("fingerprint")?));
            memory.origins = origins.query_map(values, origin)?.collect::<Result<_, _>>()?;
            let fetch = |row: &rusqlite::Row<'_>| {
                let fetch = Fetch {
                    field: text(row, "field")?,
                    record: text(row, "record")?,
                    fingerprint: row.get("fingerprint")?,
                };
                let is_overdue =
                    Timestamp::now().duration_since(text(row, "sent_at")?).abs() > FETCH_OVERDUE;
                Ok((fetch, is_overdue))
            };
            memory.fetches = db
                .prepare(&select("fetches"))?
                .query_map(values, fetch)?
                .collect::<Result<_, _>>()?;
            Ok(memory)
        })
    }
}

/// Notes what the server did with the cells of an entry that is done: files that it stored or has yet to
/// fetch, and values that it rewrote.
pub fn learn(db: &Connection, address: &str, entry: &Entry) -> rusqlite::Result<()> {
    note_fetches(db, address, entry)?;
    if matches!(entry.op.change, Change::Delete { .. }) {
        return Ok(());
    }
    for (field, sent) in entry.op.change.cells().iter() {
        let stored = entry.stored.value(field);
        for file in stored.files() {
            note_origin(db, address, field, file)?;
        }
        let is_plain =
            sent.items().iter().all(|item| matches!(item, Value::Text(_) | Value::Number(_)));
        if stored != sent && is_plain && !sent.is_empty() {
            db.prepare_cached("REPLACE INTO rewrites VALUES (?, ?, ?, ?)")?.execute(params![
                address,
                Text(field),
                Memory::hash(sent),
                Json(stored)
            ])?;
        }
    }
    Ok(())
}

/// Opens and closes fetches. A fetch is open from when its URL is sent until its file has arrived or is removed.
fn note_fetches(db: &Connection, address: &str, entry: &Entry) -> rusqlite::Result<()> {
    let Some(record) = entry.record().map(RecordId::as_str) else { return Ok(()) };
    let close =
        "DELETE FROM fetches WHERE address = ?1 AND field = ?2 AND record = ?3 AND fingerprint IN
        (SELECT fingerprint FROM origins WHERE address = ?1 AND field = ?2 AND attachment = ?4)";
    for (field, found) in entry.op.change.before().into_iter().flat_map(Cells::iter) {
        let is_removed = |file: &File| !entry.stored.value(field).files().any(|kept| kept == file);
        for file in found.files().filter(|file| file.has_arrived() || is_removed(file)) {
            db.prepare_cached(close)?.execute(params![
                address,
                field.as_str(),
                record,
                file.id.as_deref()
            ])?;
        }
    }
    for (field, stored) in entry.stored.iter() {
        let pending = stored.files().filter(|file| !file.has_arrived());
        for source in
            pending.filter_map(|file| file.source.as_ref()).filter(|source| source.url().is_some())
        {
            let values = params![
                address,
                field.as_str(),
                record,
                source.fingerprint(),
                Text(Timestamp::now())
            ];
            db.prepare_cached("REPLACE INTO fetches VALUES (?, ?, ?, ?, ?)")?.execute(values)?;
        }
    }
    Ok(())
}

fn note_origin(
    db: &Connection,
    address: &str,
    field: FieldId,
    file: &File,
) -> rusqlite::Result<()> {
    let Some((id, source)) = file.id.as_ref().zip(file.source.as_ref()) else { return Ok(()) };
    let insert = match source {
        // A file that a revert restores keeps its earlier origin, if that is known.
        FileSource::Saved(_) => {
            "REPLACE INTO origins SELECT ?1, ?2, ?3, fingerprint FROM saved_attachments
             JOIN origins ON address IN ('', ?1) AND field = ?2 AND attachment = id
             WHERE hash = ?4 ORDER BY saved_at DESC LIMIT 1"
        }
        _ => "REPLACE INTO origins VALUES (?1, ?2, ?3, ?4)",
    };
    db.prepare_cached(insert)?
        .execute([address, field.as_str(), id, source.fingerprint()])
        .map(drop)
}
