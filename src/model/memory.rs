//! Facts from earlier runs that the planner needs so that it does not plan the same write again.

use std::collections::HashMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{FieldId, File, RecordId, Value};

/// One of two ways to write a value. For numbers, `First` is a decimal point and `Second` a decimal comma.
/// For dates, `First` puts the day first and `Second` the month.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Convention {
    First,
    Second,
}

#[derive(Debug, Default)]
pub struct Memory {
    /// The values that the server stored differently from how they were sent, by the [`Memory::hash`] of the sent value.
    pub rewrites: HashMap<FieldId, HashMap<String, Value>>,
    /// The fingerprint of the source of each file, by its id.
    pub origins: HashMap<CompactString, String>,
    /// For the record ids that a source names and that runs have deleted: the id under which a
    /// revert brought the record back, if one has.
    pub deleted: HashMap<RecordId, Option<RecordId>>,
    /// The files that were sent by URL and have not been seen to arrive, and whether each is overdue.
    pub fetches: HashMap<Fetch, bool>,
}

/// A file that the server was asked to fetch.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fetch {
    pub field: FieldId,
    pub record: RecordId,
    /// The fingerprint of the file's source.
    pub fingerprint: String,
}

/// What planning has seen of the table's files, for the journal to keep.
#[derive(Debug, Default)]
pub struct FileObservations {
    /// The files that were recognised by name alone, with the source that they stand for.
    pub recognised: Vec<(FieldId, File)>,
    pub arrived: Vec<Fetch>,
}

impl Memory {
    pub fn hash(sent: &Value) -> String {
        blake3::hash(&serde_json::to_vec(sent).unwrap_or_default()).to_hex()[..32].to_owned()
    }

    /// What the field holds once it is sent `value`.
    pub fn stored<'a>(&'a self, field: FieldId, value: &'a Value) -> &'a Value {
        self.rewrites.get(&field).and_then(|known| known.get(&Self::hash(value))).unwrap_or(value)
    }
}

/// A record that one sync deleted and that another sync then created again.
#[derive(Debug)]
pub struct Recreated {
    /// The record's name in messages.
    pub label: String,
    /// The name of the sync that created it, and that of its config if it is known.
    pub sync: String,
    pub config_file: Option<String>,
}
