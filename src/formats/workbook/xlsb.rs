//! Reads an `.xlsb` workbook. calamine gives its values. This file goes through its records for what
//! calamine leaves out: number formats and links.

use std::collections::HashMap;
use std::io::{BufRead, Cursor, Read};

use calamine::{Dimensions, Reader};

use super::binary::{Bytes, Styles};
use super::cells::{Overlay, Position, Tab, Visit, Workbook, broken, datum};
use super::package::Package;
use crate::error::Result;

pub const WORKBOOK: &str = "xl/workbook.bin";
const STYLES: &str = "xl/styles.bin";

// The types of record, as [MS-XLSB] numbers and names them.
const ROW: u32 = 0; // BrtRowHdr
const PACKED_NUMBER: u32 = 2; // BrtCellRk
const NUMBER: u32 = 5; // BrtCellReal
const NUMBER_FORMULA: u32 = 9; // BrtFmlaNum
const FORMAT: u32 = 44; // BrtFmt
const STYLE: u32 = 47; // BrtXF
const SHEET: u32 = 156; // BrtBundleSh
const MERGE: u32 = 176; // BrtMergeCell
const LINK: u32 = 494; // BrtHLink
const BEGIN_CELL_STYLES: u32 = 617; // BrtBeginCellXFs
const END_CELL_STYLES: u32 = 618; // BrtEndCellXFs

pub struct Xlsb<'a> {
    package: Package<'a>,
    parser: calamine::Xlsb<Cursor<&'a [u8]>>,
    styles: Styles,
    /// The part that holds each sheet, by the sheet's name.
    parts: HashMap<String, String>,
}

impl<'a> Xlsb<'a> {
    pub fn open(mut package: Package<'a>) -> Result<Self> {
        package.check_size(&mut |_, _| {})?;
        let targets = package.relationships(WORKBOOK)?;
        let mut parts = HashMap::new();
        for_each_record(&mut package.part(WORKBOOK)?, &mut |kind, mut content| {
            if kind == SHEET {
                content.take(8)?;
                let target = targets.get(&content.counted_utf16()?)?;
                parts.insert(
                    content.counted_utf16()?,
                    target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned),
                );
            }
            Some(())
        })?;

        let mut styles = Styles::default();
        let mut is_in_cell_styles = false;
        if package.has(STYLES) {
            for_each_record(&mut package.part(STYLES)?, &mut |kind, mut content| {
                match kind {
                    FORMAT => styles.add_format(content.u16()?, &content.counted_utf16()?),
                    BEGIN_CELL_STYLES | END_CELL_STYLES => {
                        is_in_cell_styles = kind == BEGIN_CELL_STYLES
                    }
                    STYLE if is_in_cell_styles => {
                        styles.add_style(content.take(2).and_then(|_| content.u16())?)
                    }
                    _ => {}
                }
                Some(())
            })?;
        }
        let parser = calamine::Xlsb::new(Cursor::new(package.bytes)).map_err(broken)?;
        Ok(Self { package, parser, styles, parts })
    }

    /// The sheet's merged cells and links, and the style of each number whose format matters.
    fn read_extras(&mut self, name: &str) -> Result<(Overlay, HashMap<Position, usize>)> {
        let part = self.parts.get(name).ok_or_else(|| broken("a sheet is missing"))?;
        let urls = self.package.relationships(part)?;
        let (mut overlay, mut cell_styles, mut row) = (Overlay::default(), HashMap::new(), 0);
        for_each_record(&mut self.package.part(part)?, &mut |kind, mut content| {
            match kind {
                ROW => row = content.u32()?,
                PACKED_NUMBER | NUMBER | NUMBER_FORMULA => {
                    let (column, style) = (content.u32()?, content.u32()? as usize & 0xFF_FFFF);
                    cell_styles.extend(self.styles.format(style).map(|_| ((row, column), style)));
                }
                MERGE => overlay.add_merge(range(&mut content)?),
                LINK => overlay.add_link(
                    range(&mut content)?,
                    urls.get(&content.counted_utf16()?)?,
                    &content.counted_utf16()?,
                ),
                _ => {}
            }
            Some(())
        })?;
        Ok((overlay, cell_styles))
    }
}

impl Workbook for Xlsb<'_> {
    fn tabs(&self) -> Vec<Tab> {
        self.parser.sheets_metadata().iter().map(Tab::of).collect()
    }

    fn read(&mut self, name: &str, visit: Visit<'_>) -> Result<()> {
        let (overlay, cell_styles) = self.read_extras(name)?;
        let mut reader = self.parser.worksheet_cells_reader(name).map_err(broken)?;
        while let Some(cell) = reader.next_cell().map_err(broken)? {
            let format =
                cell_styles.get(&cell.get_position()).and_then(|style| self.styles.format(*style));
            if !visit(overlay.place(cell.get_position(), datum(cell.get_value(), format)))? {
                break;
            }
        }
        Ok(())
    }
}

fn range(content: &mut Bytes<'_>) -> Option<Dimensions> {
    let [first_row, last_row, first_column, last_column] =
        [content.u32()?, content.u32()?, content.u32()?, content.u32()?];
    Some(Dimensions { start: (first_row, first_column), end: (last_row, last_column) })
}

/// Calls `read` with each record's type and content. It returns `None` for a record that it cannot use.
fn for_each_record(
    part: &mut dyn BufRead,
    read: &mut dyn FnMut(u32, Bytes<'_>) -> Option<()>,
) -> Result<()> {
    let mut content = Vec::new();
    while !part.fill_buf().map_err(broken)?.is_empty() {
        let (kind, length) = (variable_number(part)?, variable_number(part)?);
        content.clear();
        if part.take(length.into()).read_to_end(&mut content).map_err(broken)? < length as usize {
            return Err(broken("a record is cut short"));
        }
        read(kind, Bytes(&content));
    }
    Ok(())
}

/// Reads seven bits from each of up to four bytes. A byte's top bit says whether another follows.
fn variable_number(part: &mut dyn BufRead) -> Result<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21] {
        let mut byte = [0];
        part.read_exact(&mut byte).map_err(broken)?;
        number |= u32::from(byte[0] & 0x7F) << shift;
        if byte[0] < 0x80 {
            break;
        }
    }
    Ok(number)
}
