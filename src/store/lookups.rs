//! When `for_each` last asked about each record.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::params;

use super::SyncNumber;
use super::columns::{Text, optional_text, text};
use super::database::Database;
use crate::error::Result;
use crate::model::RecordId;

pub struct LastLookup {
    pub at: Timestamp,
    /// The hash of the question, if the answer had no data.
    pub empty_request: Option<String>,
}

/// When `for_each` last sent a request for each record.
pub struct Lookups {
    pub(super) database: Arc<Database>,
}

impl Lookups {
    pub fn last(&self, sync: SyncNumber) -> Result<HashMap<RecordId, LastLookup>> {
        let asked = |row: &rusqlite::Row<'_>| {
            let (at, empty_request) =
                (text(row, "requested_at")?, optional_text(row, "empty_request")?);
            Ok((text(row, "record")?, LastLookup { at, empty_request }))
        };
        self.database.read(|db| {
            db.prepare("SELECT * FROM lookups WHERE sync = ?")?.query_map([sync], asked)?.collect()
        })
    }

    /// Takes each record with its [`LastLookup::empty_request`].
    pub fn record(&self, sync: SyncNumber, records: &[(&RecordId, Option<String>)]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let now = Timestamp::now();
        self.database.write(|db| {
            let mut insert = db.prepare("REPLACE INTO lookups VALUES (?, ?, ?, ?)")?;
            records.iter().try_for_each(|(record, empty_request)| {
                insert.execute(params![sync, record.as_str(), Text(now), empty_request]).map(drop)
            })
        })
    }
}
