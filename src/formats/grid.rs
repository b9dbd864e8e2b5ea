//! Collects the rows under a header. Skips blank rows and repeated headers, and gives a defect to an
//! annotation or a row with the wrong number of cells.

use std::collections::HashSet;

use super::Layout;
use super::annotations::Annotations;
use super::builder::SheetBuilder;
use crate::error::{Error, Result};
use crate::model::{Datum, Defect, DefectKind, Row, RowNumber, Sheet};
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
            Self::Dual(dual) => dual.usual.text(),
            Self::List(_) => "[…]",
            Self::Object(_) => "{…}",
            Self::Absent | Self::Null => "",
        }
    }

    fn take(&mut self) -> Datum {
        std::mem::take(self)
    }
}

/// How a format tells which column a cell is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// By counting delimiters, so one too many or too few shifts the later cells.
    Counted,
    /// Each cell has its place. A row that ends early is blank from there on.
    Fixed,
}

pub struct Grid {
    sheet: SheetBuilder,
    placement: Placement,
    /// The folded column names, up to the last column that has one.
    header: Vec<String>,
    /// How many cells the header had, including the trailing blank ones.
    header_cells: usize,
    /// For each column of the sheet, its positions in the header.
    positions: Vec<Vec<usize>>,
    /// The positions of the header's blank cells that the sync does not read.
    unnamed: Vec<usize>,
    /// The index and the cell count of each row that has more cells than it would need, which may be
    /// how the file was written.
    long_rows: Vec<(usize, usize)>,
    /// How many rows have fewer cells than the header, how many have as many, and how many have more.
    rows_by_length: [usize; 3],
    /// `None` if every row is data.
    annotations: Option<Annotations>,
    last_row: u32,
}

impl Grid {
    pub fn new(
        mut header: Vec<String>,
        mut sheet: SheetBuilder,
        placement: Placement,
        layout: &Layout,
    ) -> Self {
        let header_cells = header.len();
        let mut positions: Vec<Vec<usize>> = Vec::new();
        let mut unnamed = Vec::new();
        for (position, name) in header.iter().enumerate() {
            let by_position = format!("Column {}", position + 1);
            let is_named = !name.trim().is_empty();
            let has_namesake =
                || header.iter().any(|other| other.trim().eq_ignore_ascii_case(&by_position));
            if !is_named && (!sheet.wants(&by_position) || has_namesake()) {
                unnamed.push(position);
                continue;
            }
            let Some(slot) = sheet.slot(if is_named { name } else { &by_position }) else {
                continue;
            };
            match positions.get_mut(slot.index) {
                Some(earlier) => {
                    let message = format!(
                        "columns {} and {} are both named `{}`",
                        earlier[0] + 1,
                        position + 1,
                        name.trim()
                    );
                    let hint = "rename or remove one of them; only a field that holds a list can take both";
                    sheet.note_repeated(slot.index, Error::new(message).hint(hint));
                    earlier.push(position);
                }
                None => positions.push(vec![position]),
            }
        }
        header.truncate(
            header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
        );
        Self {
            sheet,
            placement,
            annotations: (!layout.all_rows_are_data).then(|| Annotations::new(header.len())),
            header: header.iter().map(|name| fold(name)).collect(),
            header_cells,
            positions,
            unnamed,
            long_rows: Vec::new(),
            rows_by_length: [0; 3],
            last_row: 0,
        }
    }

    pub fn note(&mut self, note: &str) {
        self.sheet.note(note);
    }

    pub fn push(&mut self, number: RowNumber, cells: &mut [impl Cell]) -> Result<()> {
        let texts: Vec<&str> = cells.iter().map(|cell| trim(cell.text())).collect();
        let Some(last_filled) = texts.iter().rposition(|text| !text.is_empty()) else {
            return Ok(());
        };
        let is_after_blank_row = self.last_row > 0 && number.row > self.last_row + 1;
        self.last_row = number.row;
        if self.annotations.is_some() && self.repeats_header(number, &texts, is_after_blank_row)? {
            return Ok(());
        }
        // Rows are judged in `finish`, so no batch is sent while any of them may get a defect there.
        if self.long_rows.is_empty()
            && !self.annotations.as_ref().is_some_and(Annotations::has_candidates)
        {
            self.sheet.send_full_batch();
        }
        let index = self.sheet.rows_mut().len();
        let is_annotation = self
            .annotations
            .as_mut()
            .is_some_and(|found| found.push(index, &texts, is_after_blank_row));

        let width = self.header.len();
        let mut defect = None;
        if self.placement == Placement::Counted {
            self.rows_by_length[length_class(texts.len(), self.header_cells)] += 1;
            if texts.len() < width || last_filled >= self.header_cells {
                defect = Some(self.wrong_cell_count(texts.len()));
            } else if texts.len() > self.header_cells || last_filled >= width {
                self.long_rows.push((index, texts.len()));
            }
        }
        if defect.is_none() && !is_annotation {
            for position in self.unnamed.iter().copied().chain(self.header_cells..=last_filled) {
                if texts.get(position).is_some_and(|text| !text.is_empty()) {
                    self.sheet.note_unnamed(position + 1);
                }
            }
        }

        let missing = if self.placement == Placement::Fixed { Datum::Null } else { Datum::Absent };
        let mut take =
            |position: usize| cells.get_mut(position).map_or_else(|| missing.clone(), Cell::take);
        let datum = |positions: &Vec<usize>| match positions[..] {
            [only] => take(only),
            _ => {
                let items = positions.iter().map(|position| take(*position));
                Datum::List(items.filter(|item| !item.text().trim().is_empty()).collect())
            }
        };
        self.sheet.push(Row { number, data: self.positions.iter().map(datum).collect(), defect })
    }

    pub fn finish(mut self) -> Sheet {
        // If most rows are as long, that is how the file was written. In only a few rows, the likelier
        // cause is a delimiter inside a value, which has shifted the later cells.
        let rows: usize = self.rows_by_length.iter().sum();
        for (index, cells) in std::mem::take(&mut self.long_rows) {
            if self.rows_by_length[length_class(cells, self.header_cells)] * 2 <= rows {
                self.sheet.rows_mut()[index].defect = Some(self.wrong_cell_count(cells));
            }
        }
        for (index, what) in self.annotations.map(Annotations::finish).unwrap_or_default() {
            let reason =
                format!("{what}; if it is data, set `all_rows_are_data: true` on the source");
            let defect = &mut self.sheet.rows_mut()[index].defect;
            let is_misaligned =
                defect.as_ref().is_some_and(|defect| defect.kind != DefectKind::Annotation);
            let kind = if is_misaligned {
                DefectKind::MisalignedAnnotation
            } else {
                DefectKind::Annotation
            };
            *defect = Some(Box::new(Defect { reason, kind }));
        }
        self.sheet.finish()
    }

    /// Whether the row repeats the header, as happens when two exports are joined. Fails if the row
    /// is a header with different columns, because no row below it could be trusted.
    fn repeats_header(
        &self,
        number: RowNumber,
        cells: &[&str],
        is_after_blank_row: bool,
    ) -> Result<bool> {
        let width = self.header.len();
        let is_name = |cell: &str| {
            self.header.iter().any(|name| !name.is_empty() && name.eq_ignore_ascii_case(cell))
        };
        let could_be =
            |cell: &&str| if cell.is_ascii() { is_name(cell) } else { is_name(&fold(cell)) };
        if width < 2 || !cells.iter().take(2).any(could_be) {
            return Ok(false);
        }
        let mut names: Vec<String> =
            cells.iter().map(|cell| fold(tidy(cell).trim_matches('"'))).collect();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let known = names.iter().filter(|name| is_name(name)).collect::<HashSet<_>>().len();
        let starts_second_table = is_after_blank_row
            && names.len() > 1
            && names.first() == self.header.first()
            && !cells.concat().contains(char::is_numeric);
        if names != self.header
            && (starts_second_table || (known >= 2 && known * 2 > names.len().min(width)))
        {
            return Err(Error::new(format!(
                "row {number} is a second header, with other columns than the first"
            ))
            .hint("give joined exports the same columns in the same order"));
        }
        Ok(names == self.header)
    }

    fn wrong_cell_count(&self, cells: usize) -> Box<Defect> {
        let reason =
            format!("it has {}, and the header has {}", count(cells, "cell"), self.header.len());
        Box::new(Defect { reason, kind: DefectKind::Misaligned })
    }
}

/// The index in [`Grid::rows_by_length`].
fn length_class(cells: usize, header_cells: usize) -> usize {
    usize::from(cells >= header_cells) + usize::from(cells > header_cells)
}

/// This runs for every cell, and most have nothing to trim.
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}
