//! Rows that give no desired row. They still help to decide whether their records are missing.

use crate::model::{Cells, RecordId, RowNumber};

#[derive(Debug)]
pub struct DroppedRow {
    pub number: RowNumber,
    pub reason: DropReason,
    /// The id that the row gives for its record.
    pub record: Option<RecordId>,
    /// The key cells that could be read. If the row has no list to explode, the key cells that come
    /// from the list's elements are left out.
    pub key: Cells,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DropReason {
    /// `where` is false for the row, so its record counts as missing.
    Filtered,
    /// The row lacks a value that `where` needs. An absent value is unknown rather than empty, so
    /// the row's record is kept.
    LacksCondition,
    /// The row lacks the list that `explode` names, so its records are kept.
    LacksList,
}
