//! Puts a sheet's cells into rows, in which a merged cell stands for each cell that it covers.

use std::cell::Cell;
use std::ops::Range;

use super::cells::{BYTES_PER_CELL, MAX_COLUMNS, PlacedCell, Workbook, size_of_datum, too_large};
use crate::error::Result;
use crate::formats::builder::MAX_BYTES;
use crate::model::Datum;

/// A row that has a value of its own.
#[derive(Default, Clone)]
pub struct SheetRow {
    /// From 1.
    pub number: usize,
    /// A cell that is merged downwards is in each of its rows, in its first column.
    pub cells: Vec<Datum>,
    /// The columns of each cell that is merged sideways.
    pub spans: Vec<Range<usize>>,
    /// Whether a cell of an earlier row is merged down into this one.
    pub continues_above: bool,
}

impl SheetRow {
    /// Whether it has only one value, as a title or a heading does.
    pub fn is_lone(&self) -> bool {
        self.cells.iter().filter(|cell| **cell != Datum::Null).nth(1).is_none()
    }

    /// Copies each cell that is merged sideways to the other columns that it covers, if they have a name in `header`.
    pub fn spread_merged_cells(&mut self, header: &[String]) {
        if self.spans.is_empty() || self.is_lone() {
            return;
        }
        for span in &self.spans {
            for column in (span.start + 1..span.end.min(header.len()))
                .filter(|column| !header[*column].is_empty())
            {
                let datum = self.cells[span.start].clone();
                put(&mut self.cells, column, datum);
            }
        }
    }

    fn add(&mut self, cell: PlacedCell) {
        let (column, last_column) = (cell.position.1 as usize, cell.end.1 as usize);
        if last_column > column {
            self.spans.push(column..last_column + 1);
        }
        put(&mut self.cells, column, cell.datum);
    }
}

/// Calls `visit` with each row of the sheet, until it returns false.
pub fn for_each(
    workbook: &mut dyn Workbook,
    name: &str,
    visit: &mut dyn FnMut(&mut SheetRow) -> Result<bool>,
) -> Result<()> {
    let mut row = SheetRow::default();
    // The cells that are merged down from this row or an earlier one.
    let mut tall: Vec<PlacedCell> = Vec::new();
    // The cells are measured too, because any number of them can refer to one long string, or be covered by one merged cell.
    let unpacked = Cell::new(0_u64);
    let count = |bytes: u64| {
        unpacked.set(unpacked.get().saturating_add(bytes));
        if unpacked.get() > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    };
    let size = |cell: &PlacedCell| {
        size_of_datum(&cell.datum)
            * u64::from(cell.end.1.min(MAX_COLUMNS).saturating_sub(cell.position.1) + 1)
    };
    let mut finish = |row: &mut SheetRow, tall: &mut Vec<PlacedCell>| {
        if row.cells.is_empty() {
            return Ok(true);
        }
        tall.retain(|cell| cell.end.0 as usize + 1 >= row.number);
        let number = row.number;
        for cell in tall.iter().filter(|cell| cell.position.0 as usize + 1 < number) {
            count(size(cell))?;
            row.add(cell.clone());
            row.continues_above = true;
        }
        count(row.cells.len() as u64 * BYTES_PER_CELL)?;
        let goes_on = visit(row);
        row.cells.clear();
        row.spans.clear();
        row.continues_above = false;
        goes_on
    };
    workbook.read(name, &mut |cell| {
        let (index, column) = cell.position;
        if matches!(cell.datum, Datum::Null) || column >= MAX_COLUMNS {
            return Ok(true);
        }
        if index as usize + 1 != row.number {
            if !finish(&mut row, &mut tall)? {
                return Ok(false);
            }
            row.number = index as usize + 1;
        }
        // Merging hides the other cells, and some programs keep their old values.
        let covers = |other: &PlacedCell| {
            index <= other.end.0 && (other.position.1..=other.end.1).contains(&column)
        };
        if tall.iter().any(covers)
            || row.spans.last().is_some_and(|span| span.contains(&(column as usize)))
        {
            return Ok(true);
        }
        count(size(&cell))?;
        if cell.end.0 > index {
            tall.push(cell.clone());
        }
        row.add(cell);
        Ok(true)
    })?;
    finish(&mut row, &mut tall).map(drop)
}

fn put(cells: &mut Vec<Datum>, column: usize, datum: Datum) {
    if column < cells.len() {
        cells[column] = datum;
    } else {
        cells.resize(column, Datum::Null);
        cells.push(datum);
    }
}
