//! Reads an OpenDocument spreadsheet from its XML. calamine leaves out merged cells, links and percent
//! signs, and expands repeated cells in memory before their size can be checked.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::cells::{
    BYTES_PER_CELL, MAX_COLUMNS, NEVER_CALCULATED, PlacedCell, Tab, Visit, Workbook, broken,
    size_of_datum, too_large, with_date_only, with_link, with_link_of_formula,
};
use super::number_format::NumberFormat;
use super::package::{Package, attribute};
use crate::error::Result;
use crate::formats::builder::{MAX_BYTES, SheetBuilder};
use crate::model::{Datum, Facet};
use crate::text::{clock, significant_digits};

pub const CONTENT: &str = "content.xml";

pub struct Ods<'a> {
    package: Package<'a>,
    /// Each with the offset of its content in the XML.
    tabs: Vec<(Tab, u64)>,
}

/// Equal cells that are side by side.
struct CellRun {
    column: u32,
    repeats: u32,
    /// How many more rows and columns each covers.
    merged: (u32, u32),
    datum: Datum,
}

/// Takes the index of a row, how many times it is repeated, and its cells that have a value.
type VisitRows<'a> = &'a mut dyn FnMut(u32, u32, &[CellRun]) -> Result<bool>;

impl<'a> Ods<'a> {
    pub fn open(mut package: Package<'a>) -> Result<Self> {
        package.check_size(&mut |_, _| {})?;
        let (mut tabs, mut hidden_styles, mut style) = (Vec::new(), HashSet::new(), None);
        let mut xml = Xml::new(Box::new(package.part(CONTENT)?));
        let mut buffer = Vec::new();
        loop {
            let tag = match xml.next(&mut buffer)? {
                Event::Start(tag) => tag,
                Event::Eof => break,
                _ => continue,
            };
            match tag.local_name().into_inner() {
                "style" => style = attribute(&tag, "name"),
                "table-properties"
                    if attribute(&tag, "display").is_some_and(|shown| shown == "false") =>
                {
                    hidden_styles.extend(style.take())
                }
                "table" => {
                    let is_shown = attribute(&tag, "style-name")
                        .is_none_or(|style| !hidden_styles.contains(&style));
                    tabs.push((
                        Tab { name: attribute(&tag, "name").unwrap_or_default(), is_shown },
                        xml.0.buffer_position(),
                    ));
                    check_repeats(&mut xml)?;
                }
                _ => {}
            }
        }
        drop(xml);
        if tabs.is_empty() {
            return Err(broken("it has no sheets"));
        }
        Ok(Self { package, tabs })
    }
}

/// Reads to the end of a table. Fails if the table is past a limit once its rows and cells are repeated.
fn check_repeats(xml: &mut Xml<'_>) -> Result<()> {
    let (mut rows, mut bytes) = (0_usize, 0_u64);
    xml.read_rows(&mut |_, repeats, cells| {
        let texts: u64 =
            cells.iter().map(|run| u64::from(run.repeats) * size_of_datum(&run.datum)).sum();
        let width = cells.last().map_or(0, |last| u64::from(last.column + last.repeats));
        bytes =
            bytes.saturating_add((texts + width * BYTES_PER_CELL).saturating_mul(repeats.into()));
        rows = rows.saturating_add(repeats as usize);
        SheetBuilder::check_row_count(rows.saturating_sub(1))?;
        if bytes > MAX_BYTES { Err(too_large()) } else { Ok(true) }
    })
}

impl Workbook for Ods<'_> {
    fn tabs(&self) -> Vec<Tab> {
        self.tabs.iter().map(|(tab, _)| tab.clone()).collect()
    }

    fn read(&mut self, name: &str, visit: Visit<'_>) -> Result<()> {
        let (_, offset) = self
            .tabs
            .iter()
            .find(|(tab, _)| tab.name == name)
            .ok_or_else(|| broken("a sheet is missing"))?;
        let mut content = self.package.part(CONTENT)?;
        io::copy(&mut content.by_ref().take(*offset), &mut io::sink()).map_err(broken)?;
        Xml::new(Box::new(content)).read_rows(&mut |first_row, repeats, cells| {
            for row in first_row..first_row.saturating_add(repeats) {
                for run in cells {
                    for column in run.column..run.column + run.repeats {
                        let end =
                            (row.saturating_add(run.merged.0), column.saturating_add(run.merged.1));
                        if !visit(PlacedCell {
                            position: (row, column),
                            end,
                            datum: run.datum.clone(),
                        })? {
                            return Ok(false);
                        }
                    }
                }
            }
            Ok(true)
        })
    }
}

struct Xml<'a>(Reader<Box<dyn BufRead + 'a>>);

impl<'a> Xml<'a> {
    /// The content may start inside an element.
    fn new(content: Box<dyn BufRead + 'a>) -> Self {
        let mut reader = Reader::from_reader(content);
        let config = reader.config_mut();
        config.expand_empty_elements = true;
        config.allow_unmatched_ends = true;
        config.check_end_names = false;
        Self(reader)
    }

    fn next<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<Event<'b>> {
        buffer.clear();
        self.0.read_event_into(buffer).map_err(broken)
    }

    /// Reads to the end of a table, and calls `visit` with the rows that have a value.
    fn read_rows(&mut self, visit: VisitRows<'_>) -> Result<()> {
        let (mut row, mut row_repeats, mut column) = (0_u32, 1, 0_u32);
        let (mut cells, mut buffer, mut inner_buffer) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            match self.next(&mut buffer)? {
                Event::Start(tag) => match tag.local_name().into_inner() {
                    "table-row" => row_repeats = count(attribute(&tag, "number-rows-repeated")),
                    name @ ("table-cell" | "covered-table-cell") => {
                        let cell = CellAttributes::of(&tag);
                        let (text, link) = self.read_text(&mut inner_buffer)?;
                        let repeats = cell.repeats.min(MAX_COLUMNS - column);
                        let (merged, datum) = (cell.merged, cell.into_datum(text, link));
                        if name == "table-cell" && datum != Datum::Null && repeats > 0 {
                            cells.push(CellRun { column, repeats, merged, datum });
                        }
                        column += repeats;
                    }
                    _ => {}
                },
                Event::End(tag) if tag.local_name().into_inner() == "table-row" => {
                    if !cells.is_empty() && !visit(row, row_repeats, &cells)? {
                        return Ok(());
                    }
                    cells.clear();
                    (row, column) = (row.saturating_add(row_repeats), 0);
                }
                Event::End(tag) if tag.local_name().into_inner() == "table" => return Ok(()),
                Event::Eof => return Err(broken("it ends early")),
                _ => {}
            }
        }
    }

    /// Reads to the end of a cell. Returns the text that it shows, if it has a paragraph, and the address of its first link.
    fn read_text(&mut self, buffer: &mut Vec<u8>) -> Result<(Option<String>, Option<String>)> {
        const MAX_SPACES: usize = 200_000;
        let (mut text, mut link) = (String::new(), None);
        // Only the cell's own paragraphs count, and not those of a comment or a drawing.
        let (mut depth, mut is_in_paragraph, mut paragraphs) = (0, false, 0);
        loop {
            match self.next(buffer)? {
                Event::Start(tag) => {
                    let name = tag.local_name().into_inner();
                    if depth == 0 {
                        is_in_paragraph = matches!(name, "p" | "h");
                    }
                    match name {
                        _ if !is_in_paragraph => {}
                        "p" | "h" => {
                            if paragraphs > 0 {
                                text.push('\n');
                            }
                            paragraphs += 1;
                        }
                        "line-break" => text.push('\n'),
                        "tab" => text.push('\t'),
                        "s" => {
                            let spaces = count(attribute(&tag, "c")) as usize;
                            text.extend(std::iter::repeat_n(
                                ' ',
                                spaces.min(MAX_SPACES.saturating_sub(text.len())),
                            ));
                        }
                        "a" if link.is_none() => link = attribute(&tag, "href"),
                        _ => {}
                    }
                    depth += 1;
                }
                Event::End(_) if depth == 0 => return Ok(((paragraphs > 0).then_some(text), link)),
                Event::End(_) => {
                    depth -= 1;
                    is_in_paragraph &= depth > 0;
                }
                Event::Text(piece) if is_in_paragraph => text.push_str(&piece.xml10_content()),
                Event::CData(piece) if is_in_paragraph => text.push_str(&piece.xml10_content()),
                Event::GeneralRef(name) if is_in_paragraph => {
                    text.push_str(
                        &quick_xml::escape::unescape(&format!("&{};", &*name)).map_err(broken)?,
                    );
                }
                Event::Eof => return Err(broken("it ends early")),
                _ => {}
            }
        }
    }
}

struct CellAttributes {
    repeats: u32,
    merged: (u32, u32),
    kind: String,
    /// The stored value, unless that is the cell's text.
    value: Option<String>,
    formula: Option<String>,
}

impl CellAttributes {
    fn of(tag: &BytesStart<'_>) -> Self {
        let mut cell =
            Self { repeats: 1, merged: (0, 0), kind: String::new(), value: None, formula: None };
        for found in tag.attributes().with_checks(false).flatten() {
            let value = || {
                Some(found.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok()?.into_owned())
            };
            match found.key.local_name().into_inner() {
                "number-columns-repeated" => cell.repeats = count(value()),
                "number-rows-spanned" => cell.merged.0 = count(value()) - 1,
                "number-columns-spanned" => cell.merged.1 = count(value()) - 1,
                // LibreOffice gives a second type, which is the only one that can say `error`.
                "value-type" if cell.kind != "error" => cell.kind = value().unwrap_or_default(),
                "value" | "string-value" | "date-value" | "time-value" | "boolean-value" => {
                    cell.value = value()
                }
                "formula" => cell.formula = value(),
                _ => {}
            }
        }
        cell
    }

    fn into_datum(self, shown: Option<String>, link: Option<String>) -> Datum {
        let (has_paragraph, shown) = (shown.is_some(), shown.unwrap_or_default());
        let number = self.value.as_ref().and_then(|value| value.parse::<f64>().ok());
        let datum = match (self.kind.as_str(), &self.value, number) {
            ("error", ..) => Datum::Error(shown.into()),
            ("percentage", _, Some(number)) => NumberFormat::Percent.apply(number),
            ("float" | "currency", _, Some(number)) => shown_number(number, &shown),
            ("boolean", Some(value), _) => Datum::Bool(value.eq_ignore_ascii_case("true")),
            ("date", Some(value), _) => {
                let moment = value.trim_end_matches("T00:00:00").replace('T', " ").into();
                if shown.is_empty() || shown.contains(':') {
                    Datum::Text(moment)
                } else {
                    with_date_only(moment)
                }
            }
            ("time", Some(value), _) => Datum::Text(match value.parse::<jiff::SignedDuration>() {
                Ok(duration) => clock(duration.as_secs_f64()),
                Err(_) => value.into(),
            }),
            _ if !shown.is_empty() => Datum::Text(shown.into()),
            ("string", Some(value), _) if !value.is_empty() => Datum::Text(value.into()),
            _ => Datum::Null,
        };
        match (link, self.formula) {
            (Some(url), _) => with_link(datum, &url),
            (None, Some(_)) if self.kind.is_empty() && !has_paragraph => {
                Datum::Error(NEVER_CALCULATED.into())
            }
            (None, Some(formula)) => with_link_of_formula(datum, &formula),
            (None, None) => datum,
        }
    }
}

/// A cell stores its text as it is shown, which tells what its number format does.
fn shown_number(number: f64, shown: &str) -> Datum {
    let literal = significant_digits(number);
    if let Some(points) = shown.trim_end().strip_suffix('%') {
        let points: f64 = points.trim().replace(',', ".").parse().unwrap_or(number);
        let is_fraction = (points - number * 100.0).abs() < (points - number).abs();
        return if is_fraction { NumberFormat::Percent } else { NumberFormat::PercentLabel }
            .apply(number);
    }
    let digits: String = shown.chars().filter(char::is_ascii_digit).collect();
    // In a column of codes such as `02134-0001`, only some need a zero in front.
    let is_code = digits.len() > literal.len() || shown.contains('-');
    let is_padded = is_code
        && !shown.contains(['.', ','])
        && digits.len() > 1
        && digits.trim_start_matches('0') == literal.trim_start_matches('0');
    let stored = Datum::Number(literal);
    if is_padded { Datum::Text(shown.into()).with_facet(Facet::Number, stored) } else { stored }
}

/// A count of repeats, which is 1 unless it is given.
fn count(text: Option<String>) -> u32 {
    text.and_then(|text| text.parse::<u64>().ok())
        .map_or(1, |count| count.clamp(1, u32::MAX.into()) as u32)
}
