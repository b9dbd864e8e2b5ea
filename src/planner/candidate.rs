//! The records that rows can be matched to.

use crate::model::{Cells, Record, Ref};

/// A record of a table, or one that the plan creates.
pub struct CandidateRecord {
    pub id: Ref,
    pub cells: Cells,
    /// How many comments it has, if that is known.
    pub comments: Option<u32>,
    /// `None` if the record exists already.
    pub creator: Option<Creator>,
}

/// What creates a record that does not exist yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Creator {
    /// The index of the sync in the draft.
    pub sync: usize,
    /// The index of its row. `None` for a record that is created only because a link names it.
    pub row: Option<usize>,
}

/// What a row has been matched to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowMatch {
    /// Its key holds a link that has not been resolved yet.
    Pending,
    /// The candidate at this index of its table's pool.
    Record(usize),
    /// It becomes a new record.
    New,
    /// It has no record, and gets none.
    Unmatched,
}

impl From<Record> for CandidateRecord {
    fn from(Record { id, cells, comments }: Record) -> Self {
        Self { id: Ref::Id(id), cells, comments, creator: None }
    }
}
