//! What a change feed reports, and what is kept of the tables that it follows.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FieldId, RecordId, TableId};

/// A place in a base's change feed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub feed: String,
    pub cursor: u64,
}

/// The records that have changed in a base. It holds no values: those are read from the table.
#[derive(Debug, Default)]
pub struct Touched {
    /// Each record with the field that changed, or with `None` if the record was created or deleted.
    pub records: HashMap<TableId, HashSet<(RecordId, Option<FieldId>)>>,
    pub deleted: HashSet<RecordId>,
    /// The tables that have to be read whole, and why.
    pub stale_tables: HashMap<TableId, &'static str>,
}

/// How a journal follows one base.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedState {
    /// Changes that the feed reported up to this position are marked in the mirrors' `stale` records.
    pub position: Option<Position>,
    /// The journal's writes up to this entry are marked there too, since the feed may report them late.
    pub entry: i64,
    /// Whether the feed was found stopped.
    pub has_ended: bool,
    /// When the server last refused to create a feed.
    pub refused_at: Option<Timestamp>,
    /// The syncs that use the feed. It is removed when the last one has turned it off.
    pub syncs: BTreeSet<String>,
    pub mirrors: BTreeMap<TableId, Mirror>,
}

/// What is known about the journal's copy of a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    pub fields: Vec<FieldId>,
    pub counts_comments: bool,
    /// A hash of the table's fields as they were defined.
    pub definition: String,
    /// When the read of the whole table began.
    pub read_at: Timestamp,
    pub size: usize,
    /// The records to read again.
    pub stale: BTreeSet<RecordId>,
    /// Deleted records of any table. Records that link to one of them are stale too.
    pub unlinked: BTreeSet<RecordId>,
    /// Why the whole table has to be read again.
    pub doubt: Option<String>,
}

impl Touched {
    pub fn add(&mut self, table: TableId, record: &RecordId, field: Option<FieldId>) {
        self.records.entry(table).or_default().insert((record.clone(), field));
    }

    pub fn delete(&mut self, table: TableId, record: &RecordId) {
        self.add(table, record, None);
        self.deleted.insert(record.clone());
    }
}
