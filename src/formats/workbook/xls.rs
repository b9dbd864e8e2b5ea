//! Reads an `.xls` workbook. calamine gives its values. This file goes through its records for what
//! calamine leaves out: number formats, links, and how large the values will be.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use calamine::{Data, DataRef, Dimensions, Reader, XlsError, XlsOptions};

use super::binary::{Bytes, Styles};
use super::cells::{
    Overlay, Position, Tab, Visit, Workbook, broken, datum, too_large, with_link_of_formula,
};
use crate::error::{Error, Result};
use crate::formats::builder::MAX_BYTES;

// The types of record, as [MS-XLS] numbers and names them.
const FORMULA: u16 = 0x0006; // Formula
const END: u16 = 0x000A; // EOF
const CONTINUE: u16 = 0x003C; // Continue
const SHEET: u16 = 0x0085; // BoundSheet8
const NUMBERS: u16 = 0x00BD; // MulRk
const STYLE: u16 = 0x00E0; // XF
const SHARED_STRINGS: u16 = 0x00FC; // SST
const SHARED_STRING_CELL: u16 = 0x00FD; // LabelSst
const LINK: u16 = 0x01B8; // HLink
const NUMBER: u16 = 0x0203; // Number
const PACKED_NUMBER: u16 = 0x027E; // RK
const FORMAT: u16 = 0x041E; // Format
const BEGIN: u16 = 0x0809; // BOF

/// The id that comes before a link's URL.
const URL_MONIKER: &[u8] = b"\xE0\xC9\xEA\x79\xF9\xBA\xCE\x11\x8C\x82\x00\xAA\x00\x4B\xA9\x0B";

pub struct Xls<'a> {
    parser: calamine::Xls<Cursor<&'a [u8]>>,
    styles: Styles,
    /// In the order of the tabs.
    sheets: Vec<SheetExtras>,
}

#[derive(Default)]
struct SheetExtras {
    overlay: Overlay,
    /// The style of each number whose format matters.
    styles: HashMap<Position, usize>,
}

impl<'a> Xls<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(broken)?;
        if file.is_stream("EncryptedPackage") {
            return Err(broken("it has a password"));
        }
        let name =
            if file.is_stream("Book") && !file.is_stream("Workbook") { "Book" } else { "Workbook" };
        let mut stream = Vec::new();
        file.open_stream(name)
            .and_then(|part| part.take(bytes.len() as u64).read_to_end(&mut stream))
            .map_err(broken)?;

        let (styles, sheet_offsets, string_lengths) = read_globals(&stream);
        // calamine copies a shared string into each cell that has it.
        let mut unpacked = 0;
        let mut sheets = Vec::new();
        for offset in sheet_offsets {
            sheets.push(read_sheet(
                stream.get(offset..).unwrap_or_default(),
                &styles,
                &string_lengths,
                &mut unpacked,
            ));
            if unpacked > MAX_BYTES {
                return Err(too_large());
            }
        }

        // calamine keeps the whole rectangle around a sheet's cells, however few they are.
        let mut options = XlsOptions::default();
        options.max_cells = 2_000_000 + bytes.len();
        let parser =
            calamine::Xls::new_with_options(Cursor::new(bytes), options).map_err(|cause| {
                match cause {
                    XlsError::CellLimitExceeded { .. } => {
                        Error::new("the workbook has few cells, spread over millions of blank ones")
                            .hint(
                                "remove the cells that are far from the table, or save it as .xlsx",
                            )
                    }
                    other => broken(other),
                }
            })?;
        for (sheet, tab) in sheets.iter_mut().zip(parser.sheets_metadata()) {
            parser
                .merge_cells_by_sheet_name(&tab.name)
                .map_err(broken)?
                .into_iter()
                .for_each(|range| sheet.overlay.add_merge(range));
        }
        Ok(Self { parser, styles, sheets })
    }
}

impl Workbook for Xls<'_> {
    fn tabs(&self) -> Vec<Tab> {
        self.parser.sheets_metadata().iter().map(Tab::of).collect()
    }

    fn read(&mut self, name: &str, visit: Visit<'_>) -> Result<()> {
        let index = self.parser.sheets_metadata().iter().position(|tab| tab.name == name);
        let sheet = index
            .and_then(|index| self.sheets.get(index))
            .ok_or_else(|| broken("a sheet is missing"))?;
        let values = self.parser.worksheet_range(name).map_err(broken)?;
        let formulas = self.parser.worksheet_formula(name).map_err(broken)?;
        let (first_row, first_column) = values.start().unwrap_or_default();
        for (row, column, value) in values.used_cells() {
            let position = (first_row + row as u32, first_column + column as u32);
            let format = sheet.styles.get(&position).and_then(|style| self.styles.format(*style));
            let formula = formulas.get_value(position).map_or("", String::as_str);
            if !visit(
                sheet.overlay.place(
                    position,
                    with_link_of_formula(datum(&borrowed(value), format), formula),
                ),
            )? {
                break;
            }
        }
        Ok(())
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::Bool(boolean) => DataRef::Bool(*boolean),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
            DataRef::SharedString(text)
        }
    }
}

/// The type and the content of each record of the workbook's first section, or of one sheet. That leaves
/// out the records of any chart in the sheet.
fn records(stream: &[u8]) -> impl Iterator<Item = (u16, Bytes<'_>)> {
    let mut rest = Bytes(stream);
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            let (kind, length) = (rest.u16()?, rest.u16()?);
            let content = Bytes(rest.take(length.into())?);
            match kind {
                END if depth <= 1 => return None,
                END => depth -= 1,
                BEGIN => depth += 1,
                _ => {}
            }
            if depth <= 1 {
                return Some((kind, content));
            }
        }
    })
}

/// The styles, the offset of each sheet, and the length of each shared string.
fn read_globals(stream: &[u8]) -> (Styles, Vec<usize>, Vec<u16>) {
    let (mut styles, mut sheet_offsets, mut string_records) =
        (Styles::default(), Vec::new(), Vec::new());
    let (mut is_excel_97, mut is_in_strings) = (true, false);
    for (kind, mut content) in records(stream) {
        is_in_strings = kind == SHARED_STRINGS || (is_in_strings && kind == CONTINUE);
        match kind {
            _ if is_in_strings => string_records.push(content),
            BEGIN => is_excel_97 = content.u16() == Some(0x0600),
            SHEET => sheet_offsets.extend(content.u32().map(|offset| offset as usize)),
            STYLE => styles.add_style(content.take(2).and_then(|_| content.u16()).unwrap_or(0)),
            FORMAT => {
                if let Some((id, code)) = read_format(content, is_excel_97) {
                    styles.add_format(id, &code);
                }
            }
            _ => {}
        }
    }
    (styles, sheet_offsets, string_lengths(string_records))
}

fn read_format(mut content: Bytes<'_>, is_excel_97: bool) -> Option<(u16, String)> {
    let id = content.u16()?;
    let (length, is_wide) = if is_excel_97 {
        (content.u16()?, content.u8()? & 1 == 1)
    } else {
        (content.u8()?.into(), false)
    };
    let code = if is_wide {
        content.utf16(length.into())?
    } else {
        content.take(length.into())?.iter().map(|byte| char::from(*byte)).collect()
    };
    Some((id, code))
}

/// How many characters each shared string has. A string can go on in the next record, where its characters
/// may have another width.
fn string_lengths(records: Vec<Bytes<'_>>) -> Vec<u16> {
    let mut records = records.into_iter();
    let mut record = records.next().unwrap_or(Bytes(&[]));
    record.take(8);
    let next_length = || {
        if record.0.is_empty() {
            record = records.next()?;
        }
        let (length, flags) = (record.u16()?, record.u8()?);
        let runs = if flags & 8 == 8 { record.u16()? } else { 0 };
        let phonetic_bytes = if flags & 4 == 4 { record.u32()? } else { 0 };
        let mut width = 1 + usize::from(flags & 1);
        let mut characters = usize::from(length);
        while record.take(characters * width).is_none() {
            characters -= record.0.len() / width;
            record = records.next()?;
            width = 1 + usize::from(record.u8()? & 1);
        }
        let mut extra_bytes = usize::from(runs) * 4 + phonetic_bytes as usize;
        while record.take(extra_bytes).is_none() {
            extra_bytes -= record.0.len();
            record = records.next()?;
        }
        Some(length)
    };
    std::iter::from_fn(next_length).collect()
}

/// Adds the size of the sheet's records and of its cells' shared strings to `unpacked`.
fn read_sheet(
    stream: &[u8],
    styles: &Styles,
    string_lengths: &[u16],
    unpacked: &mut u64,
) -> SheetExtras {
    let mut sheet = SheetExtras::default();
    let mut read = |kind: u16, mut content: Bytes<'_>| {
        *unpacked += 4 + content.0.len() as u64;
        match kind {
            SHARED_STRING_CELL => {
                let index = content.take(6).and_then(|_| content.u32())?;
                *unpacked +=
                    u64::from(string_lengths.get(index as usize).copied().unwrap_or(u16::MAX));
            }
            NUMBER | PACKED_NUMBER | FORMULA | NUMBERS => {
                let (row, first_column) = (content.u16()?, content.u16()?);
                let cells = if kind == NUMBERS { content.0.len() / 6 } else { 1 };
                for column in (u32::from(first_column)..).take(cells) {
                    let style = content.u16()?.into();
                    sheet
                        .styles
                        .extend(styles.format(style).map(|_| ((row.into(), column), style)));
                    content.take(4)?;
                }
            }
            LINK => {
                let (range, url, fragment) = read_link(content)?;
                sheet.overlay.add_link(range, &url, &fragment);
            }
            _ => {}
        }
        Some(())
    };
    for (kind, content) in records(stream) {
        // calamine reports a record that is cut short.
        read(kind, content);
    }
    sheet
}

/// A link's cells, its URL and the URL's fragment. `None` if it leads to a file or to another cell.
fn read_link(mut content: Bytes<'_>) -> Option<(Dimensions, String, String)> {
    let [first_row, last_row, first_column, last_column] =
        [content.u16()?, content.u16()?, content.u16()?, content.u16()?].map(u32::from);
    content.take(memchr::memmem::find(content.0, URL_MONIKER)? + URL_MONIKER.len())?;
    let bytes = content.u32()? as usize;
    let until_nul = |text: String| text.split('\0').next().unwrap_or_default().to_owned();
    let url = until_nul(content.utf16(bytes / 2)?);
    let fragment = content.counted_utf16().map(until_nul).unwrap_or_default();
    Some((
        Dimensions { start: (first_row, first_column), end: (last_row, last_column) },
        url,
        fragment,
    ))
}
