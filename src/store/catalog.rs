//! What keeps a table or a field from being created twice.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{OptionalExtension, params};

use super::columns::{Json, address_column, json};
use super::database::Database;
use crate::error::Result;
use crate::model::{Address, Table, TableCreation};
use crate::text::fold;

/// The tables that syncs have created, and the names that tables and fields have had.
pub struct Catalog {
    pub(super) database: Arc<Database>,
}

impl Catalog {
    /// What is recorded about the creation of the table with this name on this server.
    pub fn creation(&self, address: &Address, name: &str) -> Result<Option<TableCreation>> {
        let select = "SELECT made FROM made WHERE server = ? AND name = ?";
        self.database.read(|db| {
            db.query_row(select, [&address.server, &fold(name)], |row| json(row, "made")).optional()
        })
    }

    /// Records the creation of a table, or forgets it if `creation` is `None`.
    pub fn set_creation(
        &self,
        address: &Address,
        name: &str,
        creation: Option<&TableCreation>,
    ) -> Result<()> {
        self.database
            .write(|db| match creation {
                Some(creation) => db.execute(
                    "REPLACE INTO made VALUES (?, ?, ?)",
                    params![address.server, fold(name), Json(creation)],
                ),
                None => db.execute(
                    "DELETE FROM made WHERE server = ? AND name = ?",
                    [&address.server, &fold(name)],
                ),
            })
            .map(drop)
    }

    /// The ids that the tables of a base, or the fields of a table, have had, by folded name.
    pub fn names(&self, address: &Address, owner: &str) -> Result<HashMap<String, String>> {
        let select =
            "SELECT name, id FROM names WHERE address IN ('', ?) AND owner = ? ORDER BY address";
        let values = [&address_column(address), owner];
        self.database
            .read(|db| db.prepare(select)?.query_map(values, |row| row.try_into())?.collect())
    }

    pub fn remember_names(&self, address: &Address, table: &Table) -> Result<()> {
        let fields = table
            .fields
            .iter()
            .map(|field| (table.id.as_str(), fold(&field.name), field.id.as_str()));
        let all = fields.chain([(address.base.as_str(), fold(&table.name), table.id.as_str())]);
        let upsert = "INSERT INTO names VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET id = ?4 WHERE id != ?4";
        let address = address_column(address);
        self.database.write(|db| {
            for (owner, name, id) in all {
                db.prepare_cached(upsert)?.execute([&address, owner, &name, id])?;
            }
            Ok(())
        })
    }
}
