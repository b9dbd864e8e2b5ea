//! Rows of cells under a header, as spreadsheets save them: what is data and what is not.

use super::builder::SheetBuilder;
use crate::error::{Error, Result};
use crate::model::{Datum, Row, Sheet};
use crate::text::{count, fold};

/// How many rows may stand above the header.
pub const MAX_TITLE_ROWS: usize = 100;

/// How much `cells` look like the header: the wanted names among them, then how many are filled.
pub fn header_score<'a>(
    cells: impl Iterator<Item = &'a str>,
    sheet: &SheetBuilder,
) -> (usize, usize) {
    let filled = cells.filter(|cell| !cell.trim().is_empty());
    filled.fold((0, 0), |(wanted, all), cell| (wanted + usize::from(sheet.wants(cell)), all + 1))
}

pub struct Grid {
    sheet: SheetBuilder,
    /// Up to the last name: what follows is a trailing separator.
    header: Vec<String>,
    header_cells: usize,
    /// For each column of the sheet, its place in the header.
    places: Vec<usize>,
    /// Rows with more cells than the header, all of the extra ones blank.
    padded: Vec<(usize, usize)>,
    last_is_total: bool,
}

impl Grid {
    pub fn new(mut header: Vec<String>, mut sheet: SheetBuilder) -> Result<Self> {
        let header_cells = header.len();
        header.truncate(header.iter().rposition(|name| !is_blank(name)).map_or(0, |last| last + 1));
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
        Ok(Self { sheet, header, header_cells, places, padded: Vec::new(), last_is_total: false })
    }

    pub fn push(&mut self, number: u32, cells: &[&str]) -> Result<()> {
        if cells.iter().all(|cell| is_blank(cell)) || self.repeats_header(cells) {
            return Ok(());
        }
        let width = self.header.len();
        let total = total_label(cells);
        self.last_is_total = total.is_some();
        let defect = if cells.len() < width || !cells[width..].iter().all(|cell| is_blank(cell)) {
            Some(self.miscount(cells.len()))
        } else {
            // Further up, a plain "Total" could be the name of a company.
            total.filter(|label| label != "total").map(|_| TOTALS.into())
        };
        if defect.is_none() && cells.len() > self.header_cells {
            self.padded.push((self.sheet.rows_mut().len(), cells.len()));
        }
        let datum = |place: &usize| match cells.get(*place) {
            Some(cell) => Datum::Text((*cell).into()),
            None => Datum::Absent,
        };
        self.sheet.push(Row { number, data: self.places.iter().map(datum).collect(), defect })
    }

    pub fn finish(mut self) -> Sheet {
        // A trailing separator is a habit of the whole file. In a few rows only, it is more likely
        // a separator inside a value, which has pushed an empty last cell out.
        if self.padded.len() * 2 <= self.sheet.rows_mut().len() {
            for (row, cells) in std::mem::take(&mut self.padded) {
                self.sheet.rows_mut()[row].defect = Some(self.miscount(cells));
            }
        }
        if let Some(last) = self.sheet.rows_mut().last_mut().filter(|_| self.last_is_total) {
            last.defect = Some(TOTALS.into());
        }
        self.sheet.finish()
    }

    /// As where two exports were joined.
    fn repeats_header(&self, cells: &[&str]) -> bool {
        self.header.len() > 1
            && cells.len() >= self.header.len()
            && self.header.iter().zip(cells).all(|(name, cell)| name.trim() == cell.trim())
    }

    fn miscount(&self, cells: usize) -> Box<str> {
        format!("it has {}, and the header has {}", count(cells, "cell"), self.header.len()).into()
    }
}

const TOTALS: &str = "it is a row of totals";

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The label of a row that holds a word such as "Total" and otherwise only figures.
fn total_label(cells: &[&str]) -> Option<String> {
    const LABELS: [&str; 7] =
        ["total", "totals", "sum", "subtotal", "sub-total", "grand total", "total general"];
    let mut filled = cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
    let label = filled.next()?.trim_end_matches(':');
    let is_figure = |cell: &str| cell.chars().filter(|it| it.is_alphabetic()).count() <= 3;
    (LABELS.iter().any(|known| label.eq_ignore_ascii_case(known)) && filled.all(is_figure))
        .then(|| fold(label))
}
