//! Rows of cells under a header, as spreadsheets save them: what is data and what is not.

use std::collections::HashSet;

use super::builder::SheetBuilder;
use crate::error::{Error, Result};
use crate::model::{Datum, Defect, Row, Sheet};
use crate::text::{count, fold, tidy};

pub trait Cell {
    fn text(&self) -> &str;
    fn datum(&self) -> Datum;
}

impl Cell for &str {
    fn text(&self) -> &str {
        self
    }

    fn datum(&self) -> Datum {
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

    fn datum(&self) -> Datum {
        self.clone()
    }
}

pub struct Grid {
    sheet: SheetBuilder,
    /// Folded, and up to the last name: what follows is a trailing separator.
    header: Vec<String>,
    header_cells: usize,
    /// For each column of the sheet, its place in the header.
    places: Vec<usize>,
    /// Rows with more cells than the header, all of the extra ones blank.
    padded: Vec<(usize, usize)>,
    /// The last row that may be one of totals, if only lone remarks have followed it.
    closing_total: Option<usize>,
}

impl Grid {
    pub fn new(mut header: Vec<String>, mut sheet: SheetBuilder) -> Result<Self> {
        let header_cells = header.len();
        header.truncate(
            header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
        );
        let mut places: Vec<usize> = Vec::new();
        for (place, name) in header.iter().enumerate() {
            let Some(slot) = sheet.slot(name) else { continue };
            if let Some(first) = places.get(slot.index) {
                let (first, second, name) = (first + 1, place + 1, name.trim());
                return Err(Error::new(format!(
                    "columns {first} and {second} are both named `{name}`"
                ))
                .hint("rename or remove one of them"));
            }
            places.push(place);
        }
        let header = header.iter().map(|name| fold(name)).collect();
        Ok(Self { sheet, header, header_cells, places, padded: Vec::new(), closing_total: None })
    }

    pub fn width(&self) -> usize {
        self.header.len()
    }

    pub fn push(&mut self, number: u32, cells: &[impl Cell]) -> Result<()> {
        if cells.iter().all(is_blank) || self.repeats_header(number, cells)? {
            return Ok(());
        }
        // Whether such rows are data shows only at the end.
        if self.padded.is_empty() && self.closing_total.is_none() {
            self.sheet.pass_on();
        }
        let (width, position) = (self.width(), self.sheet.rows_mut().len());
        let total = total_label(cells);
        let is_remark = || width > 1 && cells.iter().filter(|cell| !is_blank(*cell)).count() == 1;
        self.closing_total =
            total.as_ref().map(|_| position).or(self.closing_total.filter(|_| is_remark()));
        let defect = if cells.len() < width || !cells[width..].iter().all(is_blank) {
            Some(self.miscount(cells.len()))
        } else {
            // Among the other rows, a full row that starts with "Total" could be about a company.
            total
                .filter(|label| label != "total" || cells[..width].iter().any(is_blank))
                .map(|_| not_data(TOTALS))
        };
        if defect.is_none() && cells.len() > self.header_cells {
            self.padded.push((position, cells.len()));
        }
        let datum = |place: &usize| cells.get(*place).map_or(Datum::Absent, Cell::datum);
        self.sheet.push(Row { number, data: self.places.iter().map(datum).collect(), defect })
    }

    pub fn finish(mut self) -> Sheet {
        // A trailing separator is a habit of the whole file. In a few rows only, it is more likely
        // a separator inside a value, which has pushed an empty last cell out.
        if self.padded.len() * 2 <= self.sheet.count() {
            for (row, cells) in std::mem::take(&mut self.padded) {
                self.sheet.rows_mut()[row].defect = Some(self.miscount(cells));
            }
        }
        if let Some((total, remarks)) =
            self.closing_total.and_then(|at| self.sheet.rows_mut()[at..].split_first_mut())
        {
            total.defect = Some(not_data(TOTALS));
            remarks
                .iter_mut()
                .for_each(|row| row.defect = Some(not_data("it is a remark below the totals")));
        }
        self.sheet.finish()
    }

    /// As where two exports were joined. If their headers differ, no row below can be trusted.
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

    fn miscount(&self, cells: usize) -> Box<Defect> {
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
        cell.starts_with(|it: char| it.is_ascii_digit())
            || cell.chars().filter(|it| it.is_alphabetic()).count() <= 3
    };
    (LABELS.iter().any(|known| label.eq_ignore_ascii_case(known)) && filled.all(is_figure))
        .then(|| fold(label))
}
