//! Collects the rows under a header in a CSV or a workbook. Skips blank rows and repeated headers,
//! and gives a defect to a row of totals or a row with the wrong number of cells.

use std::collections::HashSet;

use super::builder::SheetBuilder;
use crate::error::{Error, Result};
use crate::model::{Datum, Defect, Row, Sheet};
use crate::text::{count, fold, tidy};

pub trait Cell {
    fn text(&self) -> &str;
    /// The cell as a datum. The cell itself may be left empty, which saves a copy.
    fn take(&mut self) -> Datum;
}

impl Cell for &str {
    fn text(&self) -> &str {
        self
    }

    fn take(&mut self) -> Datum {
        Datum::Text((*self).into())
    }
}

impl Cell for Datum {
    fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Number(text) | Self::Error(text) => text,
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            _ => "",
        }
    }

    fn take(&mut self) -> Datum {
        std::mem::take(self)
    }
}

pub struct Grid {
    sheet: SheetBuilder,
    /// The folded column names. Blank cells after the last name are left out, since they come from
    /// trailing separators.
    header: Vec<String>,
    /// How many cells the header had, including the trailing blank ones.
    header_cells: usize,
    /// For each column of the sheet, its position in the header.
    positions: Vec<usize>,
    /// The index and the cell count of each row that has more cells than the header, if all the
    /// extra cells are blank.
    padded: Vec<(usize, usize)>,
    /// The index of the last row that looks like totals, if only one-cell remarks have followed it.
    closing_total: Option<usize>,
}

impl Grid {
    pub fn new(mut header: Vec<String>, mut sheet: SheetBuilder) -> Result<Self> {
        let header_cells = header.len();
        header.truncate(
            header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
        );
        let mut positions: Vec<usize> = Vec::new();
        for (position, name) in header.iter().enumerate() {
            let Some(slot) = sheet.slot(name) else { continue };
            if let Some(first) = positions.get(slot.index) {
                let (first, second) = (first + 1, position + 1);
                let name = name.trim();
                return Err(Error::new(format!(
                    "columns {first} and {second} are both named `{name}`"
                ))
                .hint("rename or remove one of them"));
            }
            positions.push(position);
        }
        let header = header.iter().map(|name| fold(name)).collect();
        Ok(Self { sheet, header, header_cells, positions, padded: Vec::new(), closing_total: None })
    }

    pub fn width(&self) -> usize {
        self.header.len()
    }

    pub fn push(&mut self, number: u32, cells: &mut [impl Cell]) -> Result<()> {
        if cells.iter().all(is_blank) || self.repeats_header(number, cells)? {
            return Ok(());
        }
        // Padded rows and closing totals are judged in `finish`, so no batch is sent while there
        // are any.
        if self.padded.is_empty() && self.closing_total.is_none() {
            self.sheet.send_full_batch();
        }
        let width = self.width();
        let row_index = self.sheet.rows_mut().len();
        let total = total_label(cells);
        let is_remark = || width > 1 && cells.iter().filter(|cell| !is_blank(*cell)).count() == 1;
        if total.is_some() {
            self.closing_total = Some(row_index);
        } else if self.closing_total.is_some() && !is_remark() {
            self.closing_total = None;
        }
        let defect = if cells.len() < width || !cells[width..].iter().all(is_blank) {
            Some(self.wrong_cell_count(cells.len()))
        } else if total.is_some_and(|label| label != "total" || cells[..width].iter().any(is_blank))
        {
            // A full row that starts with "Total" could be about the company of that name, so it
            // counts as totals only if it closes the table.
            Some(not_data(TOTALS))
        } else {
            None
        };
        if defect.is_none() && cells.len() > self.header_cells {
            self.padded.push((row_index, cells.len()));
        }
        let datum = |position: &usize| cells.get_mut(*position).map_or(Datum::Absent, Cell::take);
        self.sheet.push(Row { number, data: self.positions.iter().map(datum).collect(), defect })
    }

    pub fn finish(mut self) -> Sheet {
        // If most rows end with an extra separator, that is how the file was written. In only a few
        // rows, the likelier cause is a separator inside a value, which has shifted the later
        // cells.
        if self.padded.len() * 2 <= self.sheet.count() {
            for (row, cells) in std::mem::take(&mut self.padded) {
                self.sheet.rows_mut()[row].defect = Some(self.wrong_cell_count(cells));
            }
        }
        if let Some((total, remarks)) =
            self.closing_total.and_then(|index| self.sheet.rows_mut()[index..].split_first_mut())
        {
            total.defect = Some(not_data(TOTALS));
            for row in remarks {
                row.defect = Some(not_data("it is a remark below the totals"));
            }
        }
        self.sheet.finish()
    }

    /// Whether the row repeats the header, as happens when two exports are joined. Fails if the row
    /// is a header with different columns, because no row below it could be trusted.
    fn repeats_header(&self, number: u32, cells: &[impl Cell]) -> Result<bool> {
        let is_name = |cell: &str| {
            self.header.iter().any(|name| !name.is_empty() && name.eq_ignore_ascii_case(cell))
        };
        let could_be =
            |cell: &str| if cell.is_ascii() { is_name(cell.trim()) } else { is_name(&fold(cell)) };
        if self.width() < 2 || !cells.iter().take(2).any(|cell| could_be(cell.text())) {
            return Ok(false);
        }
        let mut names: Vec<String> =
            cells.iter().map(|cell| fold(tidy(cell.text()).trim_matches('"'))).collect();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let known = names.iter().filter(|name| is_name(name)).collect::<HashSet<_>>().len();
        if names != self.header && known >= 2 && known * 2 > names.len().min(self.width()) {
            return Err(Error::new(format!(
                "row {number} is a second header, with other columns than the first"
            ))
            .hint("give joined exports the same columns in the same order"));
        }
        Ok(names == self.header)
    }

    fn wrong_cell_count(&self, cells: usize) -> Box<Defect> {
        let reason =
            format!("it has {}, and the header has {}", count(cells, "cell"), self.width());
        Box::new(Defect { reason, is_aligned: false })
    }
}

const TOTALS: &str = "it is a row of totals";

fn not_data(reason: &str) -> Box<Defect> {
    Box::new(Defect { reason: reason.to_owned(), is_aligned: true })
}

fn is_blank(cell: &impl Cell) -> bool {
    cell.text().trim().is_empty()
}

/// The label of a row that holds a word such as "Total" and otherwise only figures.
fn total_label(cells: &[impl Cell]) -> Option<String> {
    const LABELS: [&str; 7] =
        ["total", "totals", "sum", "subtotal", "sub-total", "grand total", "total general"];
    let mut filled = cells.iter().map(|cell| cell.text().trim()).filter(|cell| !cell.is_empty());
    let label = filled.next()?.trim_end_matches(':');
    let is_figure = |cell: &str| {
        cell.starts_with(|first: char| first.is_ascii_digit())
            || cell.chars().filter(|character| character.is_alphabetic()).count() <= 3
    };
    (LABELS.iter().any(|known| label.eq_ignore_ascii_case(known)) && filled.all(is_figure))
        .then(|| fold(label))
}
