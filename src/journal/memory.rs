//! What runs have shown of sources and servers, for later plans to go by.

use rusqlite::{Connection, OptionalExtension, params};

use super::{Journal, Json, SyncNumber, Text, address_column, json, text};
use crate::error::Result;
use crate::model::{Address, Change, Entry, FieldId, File, FileSource, Learned, Memory, Value};

impl Journal {
    pub fn remember_small_batches(&self, address: &Address) -> Result<()> {
        let insert = "REPLACE INTO small_batches VALUES (?, ?, datetime())";
        self.write(|db| db.execute(insert, [&address.server, &address.base]).map(drop))
    }

    /// Forgotten after a month, because Airtable raises its limits without notice.
    pub fn needs_small_batches(&self, address: &Address) -> Result<bool> {
        let select = "SELECT 1 FROM small_batches
            WHERE server = ? AND base = ? AND learned_at > datetime('now', '-30 days')";
        self.read(|db| db.prepare(select)?.exists([&address.server, &address.base]))
    }

    pub fn learned(&self, sync: SyncNumber) -> Result<Learned> {
        let select = "SELECT learned FROM learned WHERE sync = ?";
        let learned =
            self.read(|db| db.query_row(select, [sync], |row| json(row, "learned")).optional())?;
        Ok(learned.unwrap_or_default())
    }

    pub fn store_learned(&self, sync: SyncNumber, learned: &Learned) -> Result<()> {
        if self.learned(sync)? == *learned {
            return Ok(());
        }
        self.write(|db| {
            db.execute("REPLACE INTO learned VALUES (?, ?)", params![sync, Json(learned)]).map(drop)
        })
    }

    pub fn remember_origins(&self, address: &Address, files: &[(FieldId, File)]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let address = address_column(address);
        self.write(|db| {
            files.iter().try_for_each(|(field, file)| note_origin(db, &address, *field, file))
        })
    }

    /// The rewrites and the origins of files in `fields`.
    pub fn memory(&self, address: &Address, fields: &[FieldId]) -> Result<Memory> {
        // Rows with no address come first, so that the base's own replace them.
        let select = |table| {
            format!(
                "SELECT * FROM {table} WHERE address IN ('', ?) AND field IN (SELECT value FROM json_each(?)) ORDER BY address"
            )
        };
        let values = params![address_column(address), Json(fields)];
        self.read(|db| {
            let (mut memory, mut rewrites, mut origins) = (
                Memory::default(),
                db.prepare(&select("rewrites"))?,
                db.prepare(&select("origins"))?,
            );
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
            Ok(memory)
        })
    }
}

/// Notes how the server took the cells of an entry that is done.
pub(super) fn learn(db: &Connection, address: &str, entry: &Entry) -> rusqlite::Result<()> {
    if matches!(entry.op.change, Change::Delete { .. }) {
        return Ok(());
    }
    for (field, sent) in entry.op.change.cells().iter() {
        let stored = entry.stored.value(field);
        stored.files().try_for_each(|file| note_origin(db, address, field, file))?;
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

fn note_origin(
    db: &Connection,
    address: &str,
    field: FieldId,
    file: &File,
) -> rusqlite::Result<()> {
    let Some((id, source)) = file.id.as_ref().zip(file.source.as_ref()) else { return Ok(()) };
    let insert = match source {
        // A file that a revert brings back is from where it was before, if that is known.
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
