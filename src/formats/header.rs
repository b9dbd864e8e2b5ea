//! Finds the header below any title rows: by the names of the columns that the sync reads or, if no row
//! has any of them, by the shape of the rows.

use std::cmp::Reverse;

use super::builder::SheetBuilder;
use super::figures::Figure;
use crate::error::{Error, ErrorKind, Result};
use crate::text::clip;

/// How many rows may come before the header.
pub const MAX_TITLE_ROWS: usize = 100;

/// A row that might be the header.
pub struct Candidate<T> {
    /// The row's number, from 1.
    pub row: usize,
    /// How many of its cells name a column that the sync reads.
    pub wanted: usize,
    /// How many cells it has, blank or not.
    pub cells: usize,
    /// How many of its cells are not blank.
    filled: usize,

    first_cell: String,
    /// Whether any cell is a number or a date. A year does not count, since it often names a column.
    has_figures: bool,
    /// What the format's parser needs in order to use this row as the header.
    pub found: T,
}

impl<T> Candidate<T> {
    pub fn has_figures(&self) -> bool {
        self.has_figures
    }

    pub fn has_several_cells(&self) -> bool {
        self.filled > 1
    }
    pub fn new<'a>(
        row: usize,
        cells: impl Iterator<Item = &'a str>,
        sheet: &SheetBuilder,
        found: T,
    ) -> Self {
        let cells: Vec<&str> = cells.map(str::trim).collect();
        let filled = || cells.iter().copied().filter(|cell| !cell.is_empty());
        let is_figure = |cell: &str| {
            !is_year(cell)
                && !cell.contains(char::is_alphabetic)
                && (Figure::of(cell).is_some() || cell.starts_with(char::is_numeric))
        };
        Self {
            row,
            wanted: filled().filter(|cell| sheet.wants(cell)).count(),
            cells: cells.len(),
            filled: filled().count(),
            first_cell: cells.first().map_or_else(String::new, |cell| clip(cell, 100).into_owned()),
            has_figures: filled().any(is_figure),
            found,
        }
    }
}

/// Chooses the header: the row with the most wanted names, then with the most filled cells, then the
/// first. `None` if there are no rows.
pub fn choose<T>(
    mut candidates: Vec<Candidate<T>>,
    header_row: Option<usize>,
) -> Result<Option<Candidate<T>>> {
    let score = |index: &usize| Reverse((candidates[*index].wanted, candidates[*index].filled));
    let Some(best) = (0..candidates.len()).min_by_key(score) else {
        let blank = |row| {
            Error::new(format!("`header_row` is {row}, and that row is blank"))
                .hint("count rows from 1")
        };
        return header_row.map_or(Ok(None), |row| Err(blank(row)));
    };
    if candidates[best].wanted == 0 {
        if header_row.is_none() && candidates.iter().any(|row| !row.first_cell.starts_with("# ")) {
            candidates.retain(|row| !row.first_cell.starts_with("# "));
        }
        let index = choose_by_shape(&candidates)?;
        refuse_second_table(&candidates[index..])?;
        return Ok(Some(candidates.remove(index)));
    }
    let best = candidates.remove(best);
    // If an earlier header were mistaken for a title, the rows below it would silently be lost.
    let is_earlier_header = |other: &&Candidate<T>| {
        other.row + 1 < best.row && other.filled > 1 && other.wanted >= best.wanted.clamp(1, 2)
    };
    let has_rows = |earlier: &&Candidate<T>| {
        candidates.iter().any(|other| other.row > earlier.row && other.row < best.row)
    };
    match candidates.iter().filter(is_earlier_header).find(has_rows) {
        Some(earlier) => Err(two_headers(earlier.row, best.row)
            .hint("give joined exports one header, or name the header with `header_row`")),
        None => Ok(Some(best)),
    }
}

/// Fails if another table starts below a blank row, since the first may be only a summary of it. `rows` start with the header.
fn refuse_second_table<T>(rows: &[Candidate<T>]) -> Result<()> {
    let header = &rows[0];
    let starts_table = |window: &&[Candidate<T>]| {
        let [above, row, below] = window else { return false };
        let is_other_header = !row.has_figures
            && row.filled >= header.filled.max(2)
            && row.first_cell != header.first_cell;
        row.row > above.row + 1
            && is_other_header
            && above.has_figures
            && below.has_figures
            && below.row == row.row + 1
    };
    match rows.windows(3).find(starts_table) {
        Some(window) => Err(name_the_header(header.row, window[1].row, window[1].row)),
        None => Ok(()),
    }
}

fn name_the_header(first: usize, second: usize, likelier: usize) -> Error {
    two_headers(first, second)
        .of_kind(ErrorKind::NeedsSourceSetting)
        .hint(format!("name the header, as in `header_row: {likelier}`"))
}

/// The index of the first row that has a name for each column. `rows` is not empty.
fn choose_by_shape<T>(rows: &[Candidate<T>]) -> Result<usize> {
    // A row with more cells than most has a stray delimiter, or a note beside the table.
    let usual_cells = most_common_length(rows).map_or(1, |(cells, _)| cells);
    let width =
        rows.iter().filter(|row| row.cells <= usual_cells).map(|row| row.filled).max().unwrap_or(0);
    // The corner above the labels of a table's rows is often blank.
    let is_full = |row: &Candidate<T>| row.filled + usize::from(row.first_cell.is_empty()) >= width;
    let mut full = rows.iter().position(is_full).unwrap_or(0);
    // Lines such as `Date,2026-01-31` are as wide as a table of two columns, and have a blank row below them.
    if let Some(gap) =
        (full + 1..rows.len()).find(|index| rows[*index].row > rows[index - 1].row + 1)
        && rows[full].has_figures
        && is_full(&rows[gap])
        && !rows[gap].has_figures
    {
        full = gap;
    }

    // A list of one column may have one row with a stray cell, which must not make a title of all the rows above it.
    if full >= 2
        && !rows[full + 1..].iter().any(Candidate::has_several_cells)
        && rows[full].row == rows[full - 1].row + 1
    {
        return Err(name_the_header(rows[0].row, rows[full].row, rows[0].row));
    }

    // A row above that one is a title, unless it is a header with unnamed columns.
    let partial = (0..full).filter(|index| rows[*index].filled > 1 && !rows[*index].has_figures);
    let Some(partial) = partial.min_by_key(|index| Reverse(rows[*index].filled)) else {
        return Ok(full);
    };
    let is_mostly_filled = rows[partial].filled * 2 > width;
    let has_figures_below = rows.get(full + 1).is_some_and(|below| below.has_figures);
    let has_figures_between =
        rows[partial..full].iter().any(|row| row.has_figures && row.filled * 2 > width);
    if rows[full].has_figures || (is_mostly_filled && has_figures_between) {
        Ok(partial)
    } else if !is_mostly_filled || has_figures_below {
        Ok(full)
    } else {
        Err(name_the_header(rows[partial].row, rows[full].row, rows[partial].row))
    }
}

pub fn is_year(text: &str) -> bool {
    matches!(text.parse(), Ok(1900..2200))
}

/// The number of cells that most rows of several cells have, and how many rows have it.
pub fn most_common_length<T>(rows: &[Candidate<T>]) -> Option<(usize, usize)> {
    let lengths = rows.iter().map(|row| row.cells).filter(|cells| *cells > 1);
    let counted =
        lengths.map(|cells| (cells, rows.iter().filter(|row| row.cells == cells).count()));
    counted.max_by_key(|(cells, rows)| (*rows, *cells))
}

fn two_headers(first: usize, second: usize) -> Error {
    Error::new(format!("rows {first} and {second} both look like the header"))
}
