//! The SQLite file that holds the store: opening, migrating and checking it, and transactions.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

use crate::error::{Error, ErrorKind, Result};
use crate::private;

/// A released migration is never edited: add another.
const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("migrations/001_first.sql")),
    M::up(include_str!("migrations/002_sync_ids.sql")),
];

/// A file of more bytes than this is not checked for damage, because reading it all would delay every run.
/// SQLite still reports any damage that it comes across.
const MAX_CHECKED_BYTES: u64 = 256 << 20;

pub struct Database {
    connection: Mutex<Connection>,
    pub path: PathBuf,
    /// Whether the file passed the check that comes before the first write.
    integrity: OnceLock<Result<()>>,
    /// Identifies the file that was opened. `None` for a journal in memory.
    file: Option<FileId>,
}

impl Database {
    /// Opens `journal.db` in the state folder, creating both if they are missing.
    pub fn open(state: &Path) -> Result<Self> {
        Self::open_file(state).map_err(|error| error.of_kind(ErrorKind::Journal))
    }

    fn open_file(state: &Path) -> Result<Self> {
        private::folder(state)?;
        let path = state.join("journal.db");
        // Without this lock, two first runs would both find the tables missing and create them.
        // The lock file's length is set to 1 once the journal is set up, which reveals an emptied journal.
        let guard_path = path.with_extension("lock");
        let guard = private::open(&guard_path)?;
        let guard_error = |cause| Error::file("lock", &guard_path, &cause);
        guard.lock().map_err(guard_error)?;
        let mut is_set_up = guard.metadata().map_err(guard_error)?.len() > 0;
        match path.metadata() {
            Ok(file) if file.len() == 0 && is_set_up => {
                return Err(failure(&path, &"it has been emptied"));
            }
            Ok(_) => {}
            Err(_) => {
                guard.set_len(0).map_err(guard_error)?;
                is_set_up = false;
            }
        }
        // SQLite gives its side files the permissions of this one.
        private::touch(&path)?;
        let connection = Connection::open(&path).map_err(|cause| failure(&path, &cause))?;
        let database = Self {
            connection: Mutex::new(connection),
            file: file_id(&path),
            path,
            integrity: OnceLock::new(),
        };
        database.migrate()?;
        if !is_set_up {
            guard.set_len(1).map_err(guard_error)?;
        }
        Ok(database)
    }

    /// A database in memory. If the state folder has a database, what that one has learned is copied in.
    pub fn scratch(state: &Path) -> Result<Self> {
        let path = state.join("journal.db");
        let mut connection =
            Connection::open_in_memory().map_err(|cause| failure(&path, &cause))?;
        Migrations::from_slice(MIGRATIONS)
            .to_latest(&mut connection)
            .map_err(|cause| failure(&path, &cause))?;
        let database = Self {
            connection: Mutex::new(connection),
            path,
            integrity: OnceLock::new(),
            file: None,
        };
        if database.path.exists() {
            Self::open(state)?.check()?;
            database.read(|db| {
                db.execute("ATTACH ? AS kept", [database.path.to_string_lossy()])?;
                for table in ["syncs", "learned", "lookups", "made", "names", "origins", "rewrites"]
                {
                    db.execute(
                        &format!("INSERT INTO main.{table} SELECT * FROM kept.{table}"),
                        [],
                    )?;
                }
                db.execute_batch("DETACH kept")
            })?;
        }
        Ok(database)
    }

    fn migrate(&self) -> Result<()> {
        let version = || {
            self.read(|db| db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)))
        };
        self.read(|db| db.busy_timeout(Duration::from_secs(30)))?;
        if version()? as usize > MIGRATIONS.len() {
            return Err(Error::new(format!(
                "the journal {} is from a newer rowplan",
                self.path.display()
            ))
            .hint("upgrade rowplan; the journal was left as it is"));
        }
        if (version()? as usize) < MIGRATIONS.len() {
            if version()? == 0
                && self.read(|db| db.prepare("SELECT 1 FROM sqlite_schema")?.exists([]))?
            {
                return Err(failure(&self.path, &"it is some other program's database"));
            }
            self.check()?;
            self.read(|db| db.pragma_update(None, "journal_mode", "WAL"))?;
            let mut db = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
            Migrations::from_slice(MIGRATIONS)
                .to_latest(&mut db)
                .map_err(|cause| failure(&self.path, &cause))?;
        }
        // FULL, because a commit has to be on the disk before its batch is sent.
        self.read(|db| db.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"))
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let db = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        query(&db).map_err(|cause| failure(&self.path, &cause))
    }

    /// Checks the file for damage on the first call, and returns the same result after that.
    fn check(&self) -> Result<()> {
        let check = || {
            if self.path.metadata().is_ok_and(|file| file.len() > MAX_CHECKED_BYTES) {
                return Ok(());
            }
            let verdict: String =
                self.read(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
            match verdict.as_str() {
                "ok" => Ok(()),
                _ => Err(failure(&self.path, &"it is damaged")),
            }
        };
        self.integrity.get_or_init(check).clone()
    }

    /// Runs `change` in one transaction, and commits it.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.check_before_write()?;
        self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        })
    }

    fn check_before_write(&self) -> Result<()> {
        // If the file was replaced or removed, later runs would not see this write and could never revert it.
        if self.file.is_some() && file_id(&self.path) != self.file {
            let message = format!(
                "the journal {} was replaced or removed while it was in use",
                self.path.display()
            );
            return Err(Error::new(message).hint("run again").of_kind(ErrorKind::Journal));
        }
        self.check()
    }
}

/// A device and an inode.
type FileId = (u64, u64);

#[cfg(unix)]
fn file_id(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// On other systems, an open database cannot be replaced.
#[cfg(not(unix))]
fn file_id(_path: &Path) -> Option<FileId> {
    None
}

/// The error for a journal that cannot be used.
pub fn failure(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot use the journal {}: {cause}", path.display()))
        .of_kind(ErrorKind::Journal)
        .hint(
            "check the disk's free space and the file's permissions; \
         if the file is damaged, restore a copy or use another folder with `--state`",
        )
}
