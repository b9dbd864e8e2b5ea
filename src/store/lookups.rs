//! When `for_each` last looked up each record.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::params;

use super::SyncNumber;
use super::columns::{Text, optional_text, text};
use super::database::Database;
use crate::error::Result;
use crate::model::RecordId;

/// A record's most recent lookup.
pub struct LastLookup {
    pub requested_at: Timestamp,
    /// The hash of the request, if its response had no data.
    pub empty_request: Option<String>,
}

/// When `for_each` last sent a request for each record.
pub struct Lookups {
    pub(super) database: Arc<Database>,
}

impl Lookups {
    pub fn last(&self, sync: SyncNumber) -> Result<HashMap<RecordId, LastLookup>> {
        let read_lookup = |row: &rusqlite::Row<'_>| {
            let requested_at = text(row, "requested_at")?;
            let empty_request = optional_text(row, "empty_request")?;
            Ok((text(row, "record")?, LastLookup { requested_at, empty_request }))
        };
        self.database.read(|db| {
            db.prepare("SELECT * FROM lookups WHERE sync = ?")?
                .query_map([sync], read_lookup)?
                .collect()
        })
    }

    /// Notes that these records were looked up just now. Each comes with its [`LastLookup::empty_request`].
    pub fn record(&self, sync: SyncNumber, records: &[(&RecordId, Option<String>)]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let now = Timestamp::now();
        self.database.write(|db| {
            let mut insert = db.prepare("REPLACE INTO lookups VALUES (?, ?, ?, ?)")?;
            for (record, empty_request) in records {
                insert.execute(params![sync, record.as_str(), Text(now), empty_request])?;
            }
            Ok(())
        })
    }
}
