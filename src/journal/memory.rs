//! What runs have shown of sources and servers, for later plans to go by.

use rusqlite::{Connection, params};

use super::{Journal, Json, Text, json, text};
use crate::error::Result;
use crate::mapping::Formats;
use crate::model::{Address, Change, Entry, FieldId, File, FileSource, Memory, Value};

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

    pub fn formats(&self, sync: &str) -> Result<Formats> {
        let format = |row: &rusqlite::Row<'_>| {
            Ok((text(row, "field")?, (row.get("shown_by")?, text(row, "way")?)))
        };
        self.read(|db| {
            db.prepare("SELECT * FROM formats WHERE sync = ?")?.query_map([sync], format)?.collect()
        })
    }

    pub fn remember_formats(&self, sync: &str, formats: &Formats) -> Result<()> {
        let known = self.formats(sync)?;
        let mut news =
            formats.iter().filter(|(field, format)| known.get(field) != Some(format)).peekable();
        if news.peek().is_none() {
            return Ok(());
        }
        let insert = "REPLACE INTO formats VALUES (?, ?, ?, ?)";
        self.write(|db| {
            news.try_for_each(|(field, (shown_by, way))| {
                db.execute(insert, params![sync, Text(field), shown_by, Text(way)]).map(drop)
            })
        })
    }

    pub fn remember_origins(&self, files: &[(FieldId, File)]) -> Result<()> {
        if files.is_empty() {
            Ok(())
        } else {
            self.write(|db| {
                files.iter().try_for_each(|(field, file)| note_origin(db, *field, file))
            })
        }
    }

    /// The rewrites and the origins of files in `fields`.
    pub fn memory(&self, fields: &[FieldId]) -> Result<Memory> {
        let select = |table| {
            format!("SELECT * FROM {table} WHERE field IN (SELECT value FROM json_each(?))")
        };
        self.read(|db| {
            let (mut memory, mut rewrites, mut origins) = (
                Memory::default(),
                db.prepare(&select("rewrites"))?,
                db.prepare(&select("origins"))?,
            );
            let mut rows = rewrites.query([Json(fields)])?;
            while let Some(row) = rows.next()? {
                memory
                    .rewrites
                    .entry(text(row, "field")?)
                    .or_default()
                    .insert(row.get("sent_hash")?, json(row, "stored")?);
            }
            let origin =
                |row: &rusqlite::Row<'_>| Ok((text(row, "attachment")?, row.get("fingerprint")?));
            memory.origins =
                origins.query_map([Json(fields)], origin)?.collect::<Result<_, _>>()?;
            Ok(memory)
        })
    }
}

/// Notes how the server took the cells of an entry that is done.
pub(super) fn learn(db: &Connection, entry: &Entry) -> rusqlite::Result<()> {
    if matches!(entry.op.change, Change::Delete { .. }) {
        return Ok(());
    }
    for (field, sent) in entry.op.change.cells().iter() {
        let stored = entry.stored.value(field);
        stored.files().try_for_each(|file| note_origin(db, field, file))?;
        let is_plain =
            sent.items().iter().all(|item| matches!(item, Value::Text(_) | Value::Number(_)));
        if stored != sent && is_plain && !sent.is_empty() {
            db.prepare_cached("REPLACE INTO rewrites VALUES (?, ?, ?)")?.execute(params![
                Text(field),
                Memory::hash(sent),
                Json(stored)
            ])?;
        }
    }
    Ok(())
}

fn note_origin(db: &Connection, field: FieldId, file: &File) -> rusqlite::Result<()> {
    let Some((id, source)) = file.id.as_ref().zip(file.source.as_ref()) else { return Ok(()) };
    let insert = match source {
        // A file that a revert brings back is from where it was before, if that is known.
        FileSource::Saved(_) => {
            "REPLACE INTO origins SELECT ?1, ?2, fingerprint FROM saved_attachments
             JOIN origins ON field = ?1 AND attachment = id WHERE hash = ?3 ORDER BY saved_at DESC LIMIT 1"
        }
        _ => "REPLACE INTO origins VALUES (?1, ?2, ?3)",
    };
    db.prepare_cached(insert)?.execute([field.as_str(), id, source.fingerprint()]).map(drop)
}
