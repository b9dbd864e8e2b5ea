//! Finds the stored state of each sync of a config, in a journal that other configs may share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql, params};
use serde::Serialize;

use super::columns::optional_text;
use super::database::Database;
use crate::error::Result;
use crate::model::{Address, SyncId, TableAddress, TableId};
use crate::text::fold;

/// The journal's number for a [`SyncId`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct SyncNumber(i64);

/// A sync that is registered in the journal.
#[derive(Debug)]
pub struct StoredSync {
    pub number: SyncNumber,
    pub name: String,
    pub destination: Option<TableAddress>,
    /// The table of its last run, by id and by name.
    pub last_table: Option<(TableId, String)>,
    /// Where its config was last seen. `None` if it is from a version 1 journal and still unclaimed.
    pub config: Option<PathBuf>,
}

/// The syncs that have used this store.
pub struct Syncs {
    pub(super) database: Arc<Database>,
}

impl Syncs {
    /// The number of each of `ids`, which are the syncs of the config at the absolute path `config`.
    ///
    /// A sync keeps its state if its config is renamed, or if its table is named in another way.
    pub fn register(&self, config: &Path, ids: &[SyncId]) -> Result<Vec<SyncNumber>> {
        // Most commands find every sync as they left it, and then have no need to write.
        let stored = self.all()?;
        let unchanged = ids.iter().map(|id| {
            let found = find(&stored, config, id)?;
            let is_same = found.config.as_deref() == Some(config) && found.has_id(id);
            is_same.then_some(found.number)
        });
        if let Some(numbers) = unchanged.collect() {
            return Ok(numbers);
        }
        self.database.write(|db| {
            let stored = stored_syncs(db)?;
            let register = |id| {
                let found = find(&stored, config, id);
                let number = save(db, found, config, id)?;
                if found.is_none() {
                    inherit_pause(db, number)?;
                }
                Ok(number)
            };
            ids.iter().map(register).collect()
        })
    }

    /// Every sync, the one with the latest pass first.
    pub fn all(&self) -> Result<Vec<StoredSync>> {
        self.database.read(stored_syncs)
    }
}

impl StoredSync {
    /// Whether the sync belongs to another config than the one at `config`, and that other one still exists.
    pub fn is_of_another_config(&self, config: &Path) -> bool {
        let Some(other) = &self.config else { return false };
        // The whole folder may have moved.
        let moved = config.with_file_name(other.file_name().unwrap_or_default());
        let found = other.canonicalize().or_else(|_| moved.canonicalize());
        found.is_ok_and(|other| config.canonicalize().is_ok_and(|own| own != other))
    }

    pub fn address(&self) -> Option<&Address> {
        self.destination.as_ref().map(|destination| &destination.address)
    }

    fn has_id(&self, id: &SyncId) -> bool {
        let file_name = self.config.as_deref().and_then(Path::file_name);
        file_name.is_some_and(|name| name.to_string_lossy() == id.config_file)
            && self.name == id.name
            && (id.destination.is_none() || self.destination == id.destination)
    }

    pub fn writes_to(&self, wanted: &TableAddress) -> bool {
        let Some(own) = self.destination.as_ref().filter(|own| own.address == wanted.address)
        else {
            return false;
        };
        let is_last_table = self.last_table.as_ref().is_some_and(|(id, name)| {
            id.as_str() == wanted.table || fold(name) == fold(&wanted.table)
        });
        is_last_table || fold(&own.table) == fold(&wanted.table)
    }
}

/// The stored sync with this `id`, or else the stored sync whose state `id` inherits.
fn find<'a>(stored: &'a [StoredSync], config: &Path, id: &SyncId) -> Option<&'a StoredSync> {
    let candidates =
        || stored.iter().filter(|sync| sync.name == id.name && !sync.is_of_another_config(config));
    let has_same_table =
        |sync: &&StoredSync| id.destination.as_ref().is_none_or(|table| sync.writes_to(table));
    (stored.iter().find(|sync| sync.has_id(id)))
        .or_else(|| candidates().find(has_same_table))
        .or_else(|| candidates().find(|sync| sync.destination.is_none()))
}

fn save(
    db: &Connection,
    found: Option<&StoredSync>,
    config: &Path,
    id: &SyncId,
) -> rusqlite::Result<SyncNumber> {
    let upsert = "INSERT INTO syncs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE
        SET config_file = ?2, config_path = ?3, server = ?5, base = ?6, table_name = ?7 RETURNING id";
    let destination = id.destination.as_ref().or_else(|| found?.destination.as_ref());
    let (server, base, table) = destination.map_or(("", "", ""), |destination| {
        (&destination.address.server, &destination.address.base, &destination.table)
    });
    let number = found.map(|sync| sync.number);
    let path = config.to_string_lossy();
    db.query_row(
        upsert,
        params![number, id.config_file, path, id.name, server, base, table],
        |row| row.get(0),
    )
}

/// Pauses a new sync if its predecessor, with the same config, name and base, is paused. The config may name
/// another table only because the table was renamed, and that must not end the pause.
fn inherit_pause(db: &Connection, sync: SyncNumber) -> rusqlite::Result<()> {
    let insert = "INSERT INTO pauses SELECT ?1, reason FROM pauses WHERE sync = (
        SELECT max(old.id) FROM syncs AS new JOIN syncs AS old USING (config_file, name, server, base)
        WHERE new.id = ?1 AND old.id != ?1)";
    db.execute(insert, [sync]).map(drop)
}

fn stored_syncs(db: &Connection) -> rusqlite::Result<Vec<StoredSync>> {
    let select = "SELECT syncs.*, target ->> '$.tables[0].id' AS last_id, target ->> '$.tables[0].name' AS last_name
        FROM syncs LEFT JOIN health ON health.sync = syncs.id
        LEFT JOIN targets ON targets.id = (SELECT parts.target FROM parts WHERE sync_id = syncs.id ORDER BY parts.id DESC LIMIT 1)
        ORDER BY last_pass DESC, syncs.id DESC";
    let sync = |row: &rusqlite::Row<'_>| {
        let address = Address { server: row.get("server")?, base: row.get("base")? };
        let destination = TableAddress { address, table: row.get("table_name")? };
        Ok(StoredSync {
            number: row.get("id")?,
            name: row.get("name")?,
            destination: (!destination.address.server.is_empty()).then_some(destination),
            last_table: optional_text(row, "last_id")?.zip(row.get("last_name")?),
            config: row.get::<_, Option<String>>("config_path")?.map(PathBuf::from),
        })
    };
    db.prepare(select)?.query_map([], sync)?.collect()
}

impl std::fmt::Display for SyncNumber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl ToSql for SyncNumber {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl FromSql for SyncNumber {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
