//! Rows that give no desired row. They still bear on whether their records are missing.

use crate::model::{Cells, RecordId};

#[derive(Debug)]
pub struct DroppedRow {
    pub number: u32,
    pub reason: DropReason,
    /// The id that the row gives for its record.
    pub record: Option<RecordId>,
    /// The parts of its key that can be read. A row with no list to explode lacks those of the elements.
    pub key: Cells,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DropReason {
    /// `where` is false for it, so its record counts as missing.
    Filtered,
    /// It lacks a value that `where` needs. Absent is not empty, so its record stays.
    LacksCondition,
    /// It lacks the list of `explode`, so its records stay.
    LacksList,
}
