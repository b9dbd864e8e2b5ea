//! What every kind of workbook gives: its sheets, and their cells in order.

use std::collections::HashMap;
use std::rc::Rc;

use calamine::{DataRef, Dimensions, ExcelDateTime, SheetType, SheetVisible};
use compact_str::{CompactString, ToCompactString, format_compact};

use super::number_format::NumberFormat;
use crate::error::{Error, Result};
use crate::formats::grid::Cell;
use crate::model::{Datum, Facet};
use crate::text::{clock, significant_digits};

pub const MAX_COLUMNS: u32 = 16_384;
/// What each of a row's cells counts against the limit on size, apart from its text, even if it is blank.
pub const BYTES_PER_CELL: u64 = 16;
pub const NEVER_CALCULATED: &str = "a formula that was never calculated";

/// A row and a column, from 0.
pub type Position = (u32, u32);

/// Takes a cell, and returns whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(PlacedCell) -> Result<bool>;

pub trait Workbook {
    fn tabs(&self) -> Vec<Tab>;

    /// Calls `visit` with the cells of the sheet called `name`, row by row.
    fn read(&mut self, name: &str, visit: Visit<'_>) -> Result<()>;
}

#[derive(Clone)]
pub struct Tab {
    pub name: String,
    /// False for a hidden sheet or a chart.
    pub is_shown: bool,
}

#[derive(Clone)]
pub struct PlacedCell {
    pub position: Position,
    /// The last position that it covers. That is its own, unless it is merged with others.
    pub end: Position,
    pub datum: Datum,
}

/// What a sheet stores apart from its cells.
#[derive(Default)]
pub struct Overlay {
    /// The end of each merged range, by its start.
    merges: HashMap<Position, Position>,
    /// The links of single cells and of small ranges.
    links: HashMap<Position, Rc<str>>,
    wide_links: Vec<(Dimensions, Rc<str>)>,
}

impl Tab {
    pub fn of(sheet: &calamine::Sheet) -> Self {
        Self {
            name: sheet.name.clone(),
            is_shown: sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible,
        }
    }
}

impl Overlay {
    pub fn add_merge(&mut self, range: Dimensions) {
        self.merges.insert(range.start, range.end);
    }

    /// `fragment` is the part of the URL after `#`, which workbooks store on its own.
    pub fn add_link(&mut self, range: Dimensions, url: &str, fragment: &str) {
        const SMALL_RANGE: usize = 16;
        /// Every cell is compared with each of them. Beyond this many, a link covers only its first cells.
        const MAX_WIDE_LINKS: usize = 200;
        let url: Rc<str> =
            if fragment.is_empty() { url.into() } else { format!("{url}#{fragment}").into() };
        let columns =
            |row| (range.start.1..=range.end.1.max(range.start.1)).map(move |column| (row, column));
        let mut positions = (range.start.0..=range.end.0).flat_map(columns);
        self.links.extend(
            positions.by_ref().take(SMALL_RANGE).map(|position| (position, Rc::clone(&url))),
        );
        if positions.next().is_some() && self.wide_links.len() < MAX_WIDE_LINKS {
            self.wide_links.push((range, url));
        }
    }

    pub fn place(&self, position: Position, mut datum: Datum) -> PlacedCell {
        if self.links.is_empty() && self.merges.is_empty() {
            return PlacedCell { position, end: position, datum };
        }
        let wide = || {
            self.wide_links
                .iter()
                .find(|(range, _)| range.contains(position.0, position.1))
                .map(|(_, url)| url)
        };
        if let Some(url) = self.links.get(&position).or_else(wide) {
            datum = with_link(datum, url);
        }
        PlacedCell { position, end: self.merges.get(&position).copied().unwrap_or(position), datum }
    }
}

/// Gives the datum its link's address. A cell that shows a URL means that URL, wherever an old link leads.
pub fn with_link(datum: Datum, url: &str) -> Datum {
    if url.contains("://") || url.starts_with("mailto:") {
        with_url(datum, Datum::Text(url.into()))
    } else {
        datum
    }
}

/// Gives the datum the address in its formula, if that calls `HYPERLINK`.
pub fn with_link_of_formula(datum: Datum, formula: &str) -> Datum {
    const CALL: &str = "HYPERLINK(";
    let Some(start) = formula.to_ascii_uppercase().find(CALL) else { return datum };
    let (before, arguments) = (&formula[..start], &formula[start + CALL.len()..]);
    let literal = arguments.trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
    match literal {
        Some((url, after))
            if !before.contains('(') && after.trim_start().starts_with([',', ';', ')']) =>
        {
            with_link(datum, url)
        }
        _ => with_url(datum, Datum::Error("a link whose address a formula works out".into())),
    }
}

fn with_url(datum: Datum, url: Datum) -> Datum {
    let text = datum.text().trim();
    let shows_url = text.starts_with("http://") || text.starts_with("https://");
    if text.is_empty() || shows_url { datum } else { datum.with_facet(Facet::Url, url) }
}

pub fn datum(value: &DataRef<'_>, format: Option<&NumberFormat>) -> Datum {
    match (value, format) {
        (DataRef::Empty, _) => Datum::Null,
        (DataRef::Bool(boolean), _) => Datum::Bool(*boolean),
        (DataRef::Int(number), Some(format)) => format.apply(*number as f64),
        (DataRef::Float(number), Some(format)) => format.apply(*number),
        (DataRef::Int(number), None) => Datum::Number(number.to_compact_string()),
        (DataRef::Float(number), None) => Datum::Number(significant_digits(*number)),
        (DataRef::SharedString(text), _) => Datum::Text((*text).into()),
        (DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text), _) => {
            Datum::Text(text.into())
        }
        (DataRef::DateTime(time), Some(NumberFormat::DateOnly)) => {
            with_date_only(format_time(time))
        }
        (DataRef::DateTime(time), _) => Datum::Text(format_time(time)),
        (DataRef::Error(error), _) => Datum::Error(error.to_compact_string()),
    }
}

/// A date and any time after it, in a cell that shows only the date.
pub fn with_date_only(moment: CompactString) -> Datum {
    match moment.split_once(' ') {
        Some((date, _)) => {
            Datum::Text(moment.clone()).with_facet(Facet::Date, Datum::Text(date.into()))
        }
        None => Datum::Text(moment),
    }
}

/// Writes a date, a date and time, or a duration in an unambiguous form.
fn format_time(time: &ExcelDateTime) -> CompactString {
    if time.is_duration() || time.as_f64() < 1.0 {
        return clock(time.as_f64() * 86_400.0);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format_compact!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        (.., 0) => format_compact!("{date} {hour:02}:{minute:02}:{second:02}"),
        _ => format_compact!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}

/// Roughly how many bytes a copy of the datum takes up.
pub fn size_of_datum(datum: &Datum) -> u64 {
    match datum {
        Datum::Dual(dual) => size_of_datum(&dual.usual) + size_of_datum(&dual.other),
        other => other.text().len() as u64,
    }
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the workbook cannot be read: {cause}"))
        .hint("save it again as .xlsx, with no password")
}

pub fn too_large() -> Error {
    Error::new("the workbook unpacks to more than the limit of 2 GB")
        .hint("export only the rows that the table needs")
}
