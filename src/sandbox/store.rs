//! Keeps a sandbox's records in a file, which several processes can share.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::Seed;
use super::base::{Base, Record};
use super::failure::Outcome;
use crate::error::{Error, Result};
use crate::private;

const SETUP: &str = "PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, table_id TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS tables (id TEXT PRIMARY KEY, last_number INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS options (field TEXT NOT NULL, name TEXT NOT NULL, UNIQUE (field, name));
    CREATE TABLE IF NOT EXISTS papers (path TEXT PRIMARY KEY, paper TEXT NOT NULL)";

pub struct Store {
    db: Option<Connection>,
    /// SQLite's `data_version` at the last refresh. It changes when another process has written.
    version: Option<i64>,
}

impl Store {
    /// Fills `base` from the file or, the first time, from the seed.
    pub fn open(path: Option<&Path>, base: &mut Base, seed: &Seed) -> Result<Self> {
        let connect = |path: &Path| {
            private::touch(path)?;
            let db = Connection::open(path).map_err(failure)?;
            db.busy_timeout(Duration::from_secs(30))
                .and_then(|()| db.execute_batch(SETUP))
                .map_err(failure)?;
            Ok(db)
        };
        let mut store = Self { db: path.map(connect).transpose()?, version: None };
        store.run("BEGIN IMMEDIATE")?;
        let is_filled = store.db.as_ref().map(|db| {
            db.prepare("SELECT 1 FROM tables UNION ALL SELECT 1 FROM papers")?.exists([])
        });
        if is_filled.transpose().map_err(failure)? == Some(true) {
            store.refresh(base)?;
        } else {
            seed.fill(base)?;
        }
        store.commit(base)?;
        Ok(store)
    }

    /// Runs `work` on the newest records, and saves what it changed.
    pub fn transact<T>(
        &mut self,
        base: &mut Base,
        work: impl FnOnce(&mut Base) -> Outcome<T>,
    ) -> Outcome<T> {
        self.run("BEGIN IMMEDIATE")?;
        let outcome = self.refresh(base).map_err(Into::into).and_then(|()| work(base));
        self.commit(base)?;
        outcome
    }

    /// Reloads `base` from the file, unless no other process has written since the last refresh.
    pub fn refresh(&mut self, base: &mut Base) -> Result<()> {
        let Some(db) = &self.db else { return Ok(()) };
        let version =
            db.pragma_query_value(None, "data_version", |row| row.get(0)).map_err(failure)?;
        if self.version.replace(version) == Some(version) {
            return Ok(());
        }
        base.one_way = None;
        base.documents.all.clear();
        let mut documents = db.prepare("SELECT path, paper FROM papers").map_err(failure)?;
        for row in
            documents.query_map([], |row| <(String, String)>::try_from(row)).map_err(failure)?
        {
            let (path, document) = row.map_err(failure)?;
            base.documents.all.insert(path, serde_json::from_str(&document).map_err(failure)?);
        }
        super::meta::catch_up(base)?;
        for table in &mut base.tables {
            let last = "SELECT coalesce((SELECT last_number FROM tables WHERE id = ?), 0)";
            table.last_number = db
                .query_row(last, [&table.id], |row| row.get::<_, i64>(0))
                .map_err(failure)? as u64;
            let mut options = db
                .prepare("SELECT name FROM options WHERE field = ? ORDER BY rowid")
                .map_err(failure)?;
            for field in &mut table.fields {
                for name in options
                    .query_map([&field.id], |row| row.get::<_, String>(0))
                    .map_err(failure)?
                {
                    field.add_option(&name.map_err(failure)?);
                }
            }
            table.records.clear();
            let mut select =
                db.prepare("SELECT record FROM records WHERE table_id = ?").map_err(failure)?;
            for json in
                select.query_map([&table.id], |row| row.get::<_, String>(0)).map_err(failure)?
            {
                let record: Record =
                    serde_json::from_str(&json.map_err(failure)?).map_err(failure)?;
                table.records.insert(record.id.clone(), record);
            }
        }
        Ok(())
    }

    fn commit(&self, base: &mut Base) -> Result<()> {
        let dirty_records = std::mem::take(&mut base.dirty);
        let dirty_documents = std::mem::take(&mut base.documents.dirty);
        let Some(db) = &self.db else { return Ok(()) };
        for path in dirty_documents {
            let saved = match base.documents.get(&path) {
                Some(document) => {
                    db.execute("REPLACE INTO papers VALUES (?, ?)", [path, document.to_string()])
                }
                None => db.execute("DELETE FROM papers WHERE path = ?", [path]),
            };
            saved.map_err(failure)?;
        }
        for (table, id) in dirty_records {
            let table = &base.tables[table];
            let saved = match table
                .records
                .get(&id)
                .map(serde_json::to_string)
                .transpose()
                .map_err(failure)?
            {
                Some(json) => {
                    db.execute("REPLACE INTO records VALUES (?, ?, ?)", [&id, &table.id, &json])
                }
                None => db.execute("DELETE FROM records WHERE id = ?", [&id]),
            };
            saved.map_err(failure)?;
        }
        let upsert = "INSERT INTO tables VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last_number = ?2 WHERE last_number != ?2";
        for table in &base.tables {
            db.execute(upsert, params![table.id, table.last_number as i64]).map_err(failure)?;
        }
        for field in base.tables.iter_mut().flat_map(|table| &mut table.fields) {
            for name in field.added.drain(..) {
                db.execute("INSERT OR IGNORE INTO options VALUES (?, ?)", [&field.id, &name])
                    .map_err(failure)?;
            }
        }
        self.run("COMMIT")
    }

    fn run(&self, statement: &str) -> Result<()> {
        self.db.as_ref().map_or(Ok(()), |db| db.execute_batch(statement).map_err(failure))
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use the sandbox's saved records: {cause}"))
        .hint("to start again from its base file, delete the state folder")
}
