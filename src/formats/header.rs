//! Tells a header from the titles above it by the names that the job reads.

use std::cmp::Reverse;

use super::builder::SheetBuilder;
use crate::error::{Error, Result};

/// How many rows may stand above the header.
pub const MAX_TITLE_ROWS: usize = 100;

/// A row that might be the header.
pub struct Candidate<T> {
    /// From 1.
    pub row: usize,
    /// How many of its cells name a column that the job reads.
    pub wanted: usize,
    filled: usize,
    pub found: T,
}

impl<T> Candidate<T> {
    pub fn new<'a>(
        row: usize,
        cells: impl Iterator<Item = &'a str>,
        sheet: &SheetBuilder,
        found: T,
    ) -> Self {
        let filled = cells.filter(|cell| !cell.trim().is_empty());
        let (wanted, filled) = filled
            .fold((0, 0), |(wanted, all), cell| (wanted + usize::from(sheet.wants(cell)), all + 1));
        Self { row, wanted, filled, found }
    }
}

/// The first row with the most wanted names; with none to go by, the first with several cells.
/// `None` if there are no rows.
pub fn choose<T>(
    mut candidates: Vec<Candidate<T>>,
    header_row: Option<usize>,
) -> Result<Option<Candidate<T>>> {
    let score = |it: &Candidate<T>| {
        Reverse((it.wanted, if it.wanted == 0 { it.filled.min(2) } else { it.filled }))
    };
    let Some(best) = (0..candidates.len()).min_by_key(|at| score(&candidates[*at])) else {
        let blank = |row| {
            Error::new(format!("`header_row` is {row}, and that row is blank"))
                .hint("count rows from 1")
        };
        return header_row.map_or(Ok(None), |row| Err(blank(row)));
    };
    let best = candidates.remove(best);
    // Taken for a title, an earlier header would take the rows below it out of the source.
    let is_rival = |it: &&Candidate<T>| {
        it.row + 1 < best.row && it.filled > 1 && it.wanted >= best.wanted.clamp(1, 2)
    };
    let has_rows =
        |rival: &&Candidate<T>| candidates.iter().any(|it| it.row > rival.row && it.row < best.row);
    match candidates.iter().filter(is_rival).find(has_rows) {
        Some(rival) => Err(Error::new(format!(
            "rows {} and {} both look like the header",
            rival.row, best.row
        ))
        .hint("give joined exports one header, or name the header with `header_row`")),
        None => Ok(Some(best)),
    }
}
