//! Finds the header row below any title rows, by looking for the names of the columns that the sync
//! reads.

use std::cmp::Reverse;

use super::builder::SheetBuilder;
use crate::error::{Error, Result};

/// How many rows may come before the header.
pub const MAX_TITLE_ROWS: usize = 100;

/// A row that might be the header.
pub struct Candidate<T> {
    /// The row's number, from 1.
    pub row: usize,
    /// How many of its cells name a column that the sync reads.
    pub wanted: usize,
    /// How many of its cells are not blank.
    filled: usize,
    /// What the format's parser needs in order to use this row as the header.
    pub found: T,
}

impl<T> Candidate<T> {
    pub fn new<'a>(
        row: usize,
        cells: impl Iterator<Item = &'a str>,
        sheet: &SheetBuilder,
        found: T,
    ) -> Self {
        let mut wanted = 0;
        let mut filled = 0;
        for cell in cells.filter(|cell| !cell.trim().is_empty()) {
            wanted += usize::from(sheet.wants(cell));
            filled += 1;
        }
        Self { row, wanted, filled, found }
    }
}

/// Chooses the header: the row with the most wanted names, then with the most filled cells, then
/// the first. If no row has a wanted name, it is the first row with several cells. `None` if there
/// are no rows.
pub fn choose<T>(
    mut candidates: Vec<Candidate<T>>,
    header_row: Option<usize>,
) -> Result<Option<Candidate<T>>> {
    let score = |candidate: &Candidate<T>| {
        let filled = if candidate.wanted == 0 { candidate.filled.min(2) } else { candidate.filled };
        Reverse((candidate.wanted, filled))
    };
    let Some(best) = (0..candidates.len()).min_by_key(|index| score(&candidates[*index])) else {
        let blank = |row| {
            Error::new(format!("`header_row` is {row}, and that row is blank"))
                .hint("count rows from 1")
        };
        return header_row.map_or(Ok(None), |row| Err(blank(row)));
    };
    let best = candidates.remove(best);
    // If an earlier header were mistaken for a title, the rows below it would silently be lost.
    let is_earlier_header = |other: &&Candidate<T>| {
        other.row + 1 < best.row && other.filled > 1 && other.wanted >= best.wanted.clamp(1, 2)
    };
    let has_rows = |earlier: &&Candidate<T>| {
        candidates.iter().any(|other| other.row > earlier.row && other.row < best.row)
    };
    match candidates.iter().filter(is_earlier_header).find(has_rows) {
        Some(earlier) => Err(Error::new(format!(
            "rows {} and {} both look like the header",
            earlier.row, best.row
        ))
        .hint("give joined exports one header, or name the header with `header_row`")),
        None => Ok(Some(best)),
    }
}
