//! Parses an xlsx workbook: chooses the sheet, finds its header, and converts its typed cells.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx};
use compact_str::{ToCompactString, format_compact};

use super::Layout;
use super::builder::{MAX_BYTES, SheetBuilder};
use super::grid::{Cell, Grid, Placement};
use super::header::{self, Candidate, MAX_TITLE_ROWS};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Datum, Sheet};
use crate::text::{clock, find_named, list, significant_digits, suggest};

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;
type Header = Candidate<Vec<String>>;

const MAX_COLUMNS: usize = 16_384;

pub fn parse(bytes: &[u8], layout: &Layout, sheet: SheetBuilder) -> Result<Sheet> {
    check_unpacked_size(bytes)?;
    let mut workbook = Workbook::new(Cursor::new(bytes)).map_err(broken)?;
    let Some((name, header)) = choose_sheet(&mut workbook, layout, &sheet)? else {
        return Ok(sheet.finish());
    };
    let mut grid = Grid::new(header.found, sheet, Placement::Fixed, layout);
    // The cells' text is measured too, because any number of cells can refer to one long shared
    // string.
    let mut unpacked = 0;
    // A reader returns either a cell's formula or its style, so a second reader gets the styles.
    let has_formats = workbook
        .worksheet_cells_reader(&name)
        .map_err(broken)?
        .styles()
        .iter()
        .any(|style| DisplayFormat::of(style).is_some());
    let mut style_workbook =
        if has_formats { Some(Workbook::new(Cursor::new(bytes)).map_err(broken)?) } else { None };
    let mut styles = style_workbook
        .as_mut()
        .map(|workbook| workbook.worksheet_cells_reader(&name))
        .transpose()
        .map_err(broken)?;
    let formats: Vec<Option<DisplayFormat>> =
        styles.iter().flat_map(|reader| reader.styles()).map(DisplayFormat::of).collect();
    let mut styled = std::iter::from_fn(|| styles.as_mut()?.next_style_id().ok()?).peekable();

    for_each_row(&mut workbook, &name, |number, cells| {
        while let Some((row, column, style)) = styled.next_if(|(row, ..)| (*row as usize) < number)
        {
            if row as usize + 1 == number
                && let Some(cell) = cells.get_mut(column as usize)
                && let Some(Some(format)) = formats.get(style)
            {
                format.apply(cell);
            }
        }
        unpacked += cells.iter().map(|cell| cell.text().len() as u64).sum::<u64>();
        if unpacked > MAX_BYTES {
            return Err(too_large());
        }
        if number > header.row {
            grid.push((number as u32).into(), cells)?;
        }
        Ok(true)
    })?;
    Ok(grid.finish())
}

/// A number format that changes what a cell says, and not only how it looks.
enum DisplayFormat {
    Percent,
    /// Padded with leading zeros to this width, as for a postal code.
    Padded(usize),
}

impl DisplayFormat {
    fn of(style: &Style) -> Option<Self> {
        let code = &style.number_format.as_ref()?.format_code;
        if code.ends_with('%') && !code.ends_with("\\%") {
            return Some(Self::Percent);
        }
        (code.len() > 1 && code.bytes().all(|byte| byte == b'0'))
            .then_some(Self::Padded(code.len()))
    }

    /// Rewrites a number as the spreadsheet displays it.
    fn apply(&self, cell: &mut Datum) {
        let Datum::Number(literal) = cell else { return };
        *cell = match (self, literal.parse::<f64>()) {
            (Self::Percent, Ok(fraction)) => {
                Datum::Number(significant_digits(fraction * 100.0) + "%")
            }
            (Self::Padded(width), _) if literal.bytes().all(|byte| byte.is_ascii_digit()) => {
                Datum::Text(format_compact!("{literal:0>width$}"))
            }
            _ => return,
        };
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the workbook cannot be read: {cause}"))
        .hint("save it again as .xlsx, with no password")
}

fn too_large() -> Error {
    Error::new("the workbook unpacks to more than the limit of 2 GB")
        .hint("export only the rows that the table needs")
}

/// Fails if the workbook unpacks to more than [`MAX_BYTES`]. Adds up the sizes that the zip entries
/// declare, and then unpacks each entry, because a declared size can be false.
fn check_unpacked_size(bytes: &[u8]) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(broken)?;
    let sizes =
        (0..archive.len()).map(|index| archive.by_index_raw(index).map(|entry| entry.size()));
    let sizes: Vec<u64> = sizes.collect::<Result<_, _>>().map_err(broken)?;
    if sizes.iter().fold(0, |sum, size| size.saturating_add(sum)) > MAX_BYTES {
        return Err(too_large());
    }
    for (index, size) in sizes.into_iter().enumerate() {
        let entry = archive.by_index(index).map_err(broken)?;
        if io::copy(&mut entry.take(size + 1), &mut io::sink()).map_err(broken)? > size {
            return Err(broken("a part is larger than it declares"));
        }
    }
    Ok(())
}

/// The name and the header of the sheet to read: the sheet that the layout names, or else the
/// visible sheet with the most wanted columns. `None` if there are no rows.
fn choose_sheet(
    workbook: &mut Workbook<'_>,
    layout: &Layout,
    sheet: &SheetBuilder,
) -> Result<Option<(String, Header)>> {
    let all = workbook.sheets_metadata();
    let names: Vec<String> = match &layout.sheet {
        Some(name) => {
            let found = find_named(all, name, |tab| &tab.name).ok_or_else(|| {
                Error::new(format!("there is no sheet `{name}`"))
                    .hint(suggest(name, all.iter().map(|tab| tab.name.as_str())))
            });
            vec![found?.name.clone()]
        }
        None => {
            let shown = all.iter().filter(|tab| {
                tab.typ == SheetType::WorkSheet && tab.visible == SheetVisible::Visible
            });
            shown.map(|tab| tab.name.clone()).collect()
        }
    };
    let mut found = Vec::new();
    for name in names {
        let mut candidates = Vec::new();
        for_each_row(workbook, &name, |row, cells| {
            if layout.header_row.is_none_or(|header| header == row) {
                let names = cells.iter().map(|cell| cell.text().to_owned()).collect();
                candidates.push(Candidate::new(row, cells.iter().map(Cell::text), sheet, names));
            }
            Ok(layout.header_row.map_or(candidates.len() <= MAX_TITLE_ROWS, |header| row < header))
        })?;
        if let Some(max_wanted) = candidates.iter().map(|candidate| candidate.wanted).max() {
            found.push((max_wanted, name, candidates));
        }
    }
    let max_wanted = found.iter().map(|(max_wanted, ..)| *max_wanted).max().unwrap_or(0);
    found.retain(|(wanted, ..)| *wanted == max_wanted);
    if max_wanted > 0 && found.len() > 1 {
        return Err(Error::new(format!(
            "the rows could be in any of the sheets {}",
            list(found.iter().map(|(_, name, _)| name))
        ))
        .of_kind(ErrorKind::NeedsSourceSetting)
        .hint(format!("name one: `sheet: {}`", found[0].1)));
    }
    let (_, name, candidates) = found.into_iter().next().unwrap_or_default();
    Ok(header::choose(candidates, layout.header_row)?.map(|header| (name, header)))
}

/// Calls `visit` with the number (from 1) and the cells of each row that has a value. Stops when
/// `visit` returns false.
fn for_each_row(
    workbook: &mut Workbook<'_>,
    name: &str,
    mut visit: impl FnMut(usize, &mut Vec<Datum>) -> Result<bool>,
) -> Result<()> {
    let mut reader = workbook.worksheet_cells_reader(name).map_err(broken)?;
    let mut number = 0;
    let mut cells = Vec::new();
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(broken)? {
        let (row, column) = (cell.pos.0 as usize + 1, cell.pos.1 as usize);
        if row != number {
            if !cells.is_empty() && !visit(number, &mut cells)? {
                return Ok(());
            }
            cells.clear();
            number = row;
        }
        let datum = datum(cell.value, cell.formula.is_some());
        if datum != Datum::Null && column < MAX_COLUMNS {
            cells.resize(cells.len().max(column + 1), Datum::Null);
            cells[column] = datum;
        }
    }
    if !cells.is_empty() {
        visit(number, &mut cells)?;
    }
    Ok(())
}

fn datum(value: DataRef<'_>, is_formula: bool) -> Datum {
    match value {
        DataRef::Empty if is_formula => Datum::Error("a formula that was never calculated".into()),
        DataRef::Empty => Datum::Null,
        DataRef::Bool(boolean) => Datum::Bool(boolean),
        DataRef::Int(number) => Datum::Number(number.to_compact_string()),
        DataRef::Float(number) => Datum::Number(significant_digits(number)),
        DataRef::SharedString(text) => Datum::Text(text.into()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Datum::Text(text.into())
        }
        DataRef::DateTime(time) => Datum::Text(format_time(&time)),
        DataRef::Error(error) => Datum::Error(error.to_compact_string()),
    }
}

/// Writes a date, a date and time, or a duration in an unambiguous form.
fn format_time(time: &ExcelDateTime) -> compact_str::CompactString {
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
