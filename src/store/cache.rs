//! The mirrors of tables, and the position in each base's change feed up to which they are current.

use std::sync::Arc;

use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::columns::{Json, Text, json};
use super::database::{Database, failure};
use crate::error::Result;
use crate::model::{Address, FeedState, FieldId, Record, RecordId, TableId, Value};

/// The version number of a base's [`FeedState`] and of its mirrored records. Planning takes no lock, so
/// only this number keeps one process from saving old records over another's newer ones.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Version(i64);

/// What was read of one table.
pub struct MirrorUpdate<'a> {
    pub table: TableId,
    /// The records that were requested. `None` means the whole table.
    pub requested: Option<&'a [RecordId]>,
    pub found: Vec<&'a Record>,
}

/// Data that is kept only to save calls. Losing it changes no plan.
pub struct Cache {
    pub(super) database: Arc<Database>,
}

impl Cache {
    pub fn feed_state(&self, address: &Address) -> Result<(FeedState, Version)> {
        // The column `following` holds the `FeedState` as JSON.
        let select = "SELECT * FROM feeds WHERE server = ? AND base = ?";
        let read =
            |row: &rusqlite::Row<'_>| Ok((json(row, "following")?, Version(row.get("version")?)));
        self.database
            .read(|db| db.query_row(select, [&address.server, &address.base], read).optional())
            .map(Option::unwrap_or_default)
    }

    /// Drops all mirrors and saves the state, with no check of the stored version.
    pub fn reset_feed_state(
        &self,
        address: &Address,
        feed_state: &mut FeedState,
    ) -> Result<Version> {
        feed_state.mirrors.clear();
        self.database.write(|db| save(db, address, feed_state).map(|(_, version)| version))
    }

    /// Saves `feed_state` and the records in one commit, unless `version` is no longer the newest.
    pub fn update_mirrors(
        &self,
        address: &Address,
        version: Version,
        feed_state: &FeedState,
        updates: &[MirrorUpdate<'_>],
    ) -> Result<()> {
        self.database.write(|db| {
            if feed_id_if_current(db, address, version)?.is_none() {
                return Ok(());
            }
            let (feed, _) = save(db, address, feed_state)?;
            let mut remove =
                db.prepare("DELETE FROM mirrored WHERE feed = ? AND table_id = ? AND record = ?")?;
            let mut insert = db.prepare("REPLACE INTO mirrored VALUES (?, ?, ?, ?, ?)")?;
            for MirrorUpdate { table, requested, found } in updates {
                match requested {
                    Some(ids) => {
                        for id in *ids {
                            remove.execute(params![feed, table.as_str(), id.as_str()])?;
                        }
                    }
                    None => {
                        db.execute(
                            "DELETE FROM mirrored WHERE feed = ? AND table_id = ?",
                            params![feed, Text(table)],
                        )?;
                    }
                }
                let Some(mirror) = feed_state.mirrors.get(table) else { continue };
                for Record { id, cells, comments } in found {
                    let cells: Vec<&Value> =
                        mirror.fields.iter().map(|field| cells.value(*field)).collect();
                    insert.execute(params![
                        feed,
                        table.as_str(),
                        id.as_str(),
                        comments,
                        Json(cells)
                    ])?;
                }
            }
            Ok(())
        })
    }

    /// The mirrored records of a table, in the order of their ids. `None` if `version` is no longer the newest.
    /// This blocks, but uses its own connection, so that the journal stays free meanwhile.
    pub fn mirrored(
        &self,
        address: &Address,
        version: Version,
        table: TableId,
        fields: &[FieldId],
    ) -> Result<Option<Vec<Record>>> {
        let select = "SELECT record, comments, cells FROM mirrored WHERE feed = ? AND table_id = ? ORDER BY record";
        let record = |row: &rusqlite::Row<'_>| {
            let Json::<Vec<Value>>(values) = row.get(2)?;
            let cells =
                fields.iter().copied().zip(values).filter(|(_, value)| !value.is_empty()).collect();
            Ok(Record { id: row.get_ref(0)?.as_str()?.into(), comments: row.get(1)?, cells })
        };
        let read = || {
            let mut db =
                Connection::open_with_flags(&self.database.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let snapshot = db.transaction()?;
            let records = |feed| {
                snapshot.prepare(select)?.query_map(params![feed, Text(table)], record)?.collect()
            };
            feed_id_if_current(&snapshot, address, version)?.map(records).transpose()
        };
        read().map_err(|cause: rusqlite::Error| failure(&self.database.path, &cause))
    }

    pub fn remember_small_batches(&self, address: &Address) -> Result<()> {
        let insert = "REPLACE INTO small_batches VALUES (?, ?, datetime())";
        self.database.write(|db| db.execute(insert, [&address.server, &address.base]).map(drop))
    }

    /// Whether the base has refused a batch for having too many records. That is forgotten after a month,
    /// because Airtable raises its limits without notice.
    pub fn needs_small_batches(&self, address: &Address) -> Result<bool> {
        let select = "SELECT 1 FROM small_batches
            WHERE server = ? AND base = ? AND learned_at > datetime('now', '-30 days')";
        self.database.read(|db| db.prepare(select)?.exists([&address.server, &address.base]))
    }
}

/// The id of the base's row in `feeds`, if that row is still at `version`.
fn feed_id_if_current(
    db: &Connection,
    address: &Address,
    version: Version,
) -> rusqlite::Result<Option<i64>> {
    let select = "SELECT id FROM feeds WHERE server = ? AND base = ? AND version = ?";
    db.query_row(select, params![address.server, address.base, version.0], |row| row.get(0))
        .optional()
}

/// Saves the feed's state, and returns the id of its row and its new version. Also deletes the records
/// of each table that no longer has a mirror.
fn save(
    db: &Connection,
    address: &Address,
    feed_state: &FeedState,
) -> rusqlite::Result<(i64, Version)> {
    let delete_unmirrored = "DELETE FROM mirrored WHERE (feed, table_id) IN (
        SELECT feeds.id, stored.key FROM feeds, json_each(following, '$.mirrors') AS stored
        WHERE server = ? AND base = ? AND stored.key NOT IN (SELECT kept.value FROM json_each(?) AS kept))";
    let upsert = "INSERT INTO feeds VALUES (NULL, ?1, ?2, 1, ?3)
        ON CONFLICT DO UPDATE SET version = version + 1, following = ?3 RETURNING id, version";
    db.execute(
        delete_unmirrored,
        params![address.server, address.base, Json(Vec::from_iter(feed_state.mirrors.keys()))],
    )?;
    db.query_row(upsert, params![address.server, address.base, Json(feed_state)], |row| {
        Ok((row.get(0)?, Version(row.get(1)?)))
    })
}
