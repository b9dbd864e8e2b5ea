//! Reads an `.xlsx` workbook, going through a sheet's XML only once if it can.

use std::io::{Cursor, Write};

use calamine::{DataRef, Reader, XlsxError, XlsxFormulaMetadata};
use indexmap::IndexMap;
use memchr::memmem;
use zip::write::SimpleFileOptions;

use super::cells::{
    NEVER_CALCULATED, Overlay, Tab, Visit, Workbook, broken, datum, with_link_of_formula,
};
use super::number_format::NumberFormat;
use super::package::Package;
use crate::error::Result;
use crate::model::Datum;

type Parser<'a> = calamine::Xlsx<Cursor<&'a [u8]>>;

pub struct Xlsx<'a> {
    parser: Parser<'a>,
    /// Set if there are formulas. A parser gives either a cell's formula or its style, so this one gets the styles.
    style_parser: Option<Parser<'a>>,
    /// The workbook without its cells. A sheet lists its merged cells and its links after all its cells, and
    /// they are needed first.
    outline: Vec<u8>,
}

/// What is seen of the parts while they are unpacked to check their size.
#[derive(Default)]
struct Survey {
    has_formulas: bool,
    /// What the outline needs of each part: all of it, or what follows a sheet's cells.
    kept: IndexMap<String, Vec<u8>>,
    /// The name of the part that is being unpacked.
    part: String,
    /// The last bytes of the part so far, in case a tag is split between two pieces.
    recent: Vec<u8>,
}

impl Survey {
    fn inspect(&mut self, name: &str, piece: &[u8]) {
        const LONGEST_TAG: usize = 64;
        if let Some(kept) = self.kept.get_mut(name) {
            return kept.extend(piece);
        }
        let lowered = name.to_lowercase();
        if lowered.ends_with(".rels")
            || lowered.rsplit(['/', '\\']).next().is_some_and(|file| file.starts_with("workbook"))
        {
            self.kept.insert(name.to_owned(), piece.to_vec());
            return;
        }
        if self.part != name {
            name.clone_into(&mut self.part);
            self.recent.clear();
        }
        let bytes = &mut self.recent;
        bytes.extend(piece);
        self.has_formulas = self.has_formulas || memmem::find(bytes, b"</f>").is_some();
        for found in memmem::find_iter(bytes, b"sheetData>") {
            let start = memchr::memrchr(b'<', &bytes[..found]).unwrap_or(found);
            if let Some(prefix) = bytes[start..found].strip_prefix(b"</") {
                // If tags have a prefix, formulas have been missed.
                self.has_formulas |= !prefix.is_empty();
                let rest = &bytes[found + b"sheetData>".len()..];
                self.kept.insert(name.to_owned(), [b"<", prefix, b"worksheet>", rest].concat());
            }
        }
        bytes.drain(..bytes.len().saturating_sub(LONGEST_TAG));
    }

    fn into_outline(self) -> zip::result::ZipResult<Vec<u8>> {
        let mut outline = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in self.kept {
            outline.start_file(
                name,
                SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
            )?;
            outline.write_all(&bytes)?;
        }
        Ok(outline.finish()?.into_inner())
    }
}

impl<'a> Xlsx<'a> {
    pub fn open(mut package: Package<'a>) -> Result<Self> {
        let mut survey = Survey::default();
        package.check_size(&mut |name, piece| survey.inspect(name, piece))?;
        let open = || Parser::new(Cursor::new(package.bytes)).map_err(broken);
        Ok(Self {
            parser: open()?,
            style_parser: survey.has_formulas.then(open).transpose()?,
            outline: survey.into_outline().map_err(broken)?,
        })
    }

    fn overlay(&self, name: &str) -> Result<Overlay, XlsxError> {
        let mut outline = Parser::new(Cursor::new(&self.outline))?;
        let mut overlay = Overlay::default();
        match outline.merge_cells_by_sheet_name(name) {
            // It has no cells.
            Err(XlsxError::WorksheetNotFound(_)) => return Ok(overlay),
            merges => merges?.into_iter().for_each(|range| overlay.add_merge(range)),
        }
        for link in outline.hyperlinks_by_sheet_name(name)? {
            if let Some(url) = &link.target {
                overlay.add_link(link.range, url, link.location.as_deref().unwrap_or_default());
            }
        }
        Ok(overlay)
    }
}

impl Workbook for Xlsx<'_> {
    fn tabs(&self) -> Vec<Tab> {
        self.parser.sheets_metadata().iter().map(Tab::of).collect()
    }

    fn read(&mut self, name: &str, visit: Visit<'_>) -> Result<()> {
        let overlay = self.overlay(name).map_err(broken)?;
        let mut reader = self.parser.worksheet_cells_reader(name).map_err(broken)?;
        let format =
            |style: &calamine::Style| NumberFormat::of(&style.number_format.as_ref()?.format_code);
        let formats: Vec<Option<NumberFormat>> = reader.styles().iter().map(format).collect();
        let format_of = |style: usize| formats.get(style)?.as_ref();

        let Some(style_parser) = &mut self.style_parser else {
            while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(broken)? {
                let datum = datum(cell.get_value(), format_of(style));
                if !visit(overlay.place(cell.get_position(), datum))? {
                    break;
                }
            }
            return Ok(());
        };

        // The styles are read only as far as the last cell whose format matters.
        let mut styles = style_parser.worksheet_cells_reader(name).map_err(broken)?;
        let mut styles = std::iter::from_fn(|| styles.next_style_id().ok()?).peekable();
        let has_number_formats =
            formats.iter().flatten().any(|format| !matches!(format, NumberFormat::DateOnly));
        let mut shared_formulas = std::collections::HashMap::new();
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(broken)? {
            let format_matters = match &cell.value {
                DataRef::Int(_) | DataRef::Float(_) => has_number_formats,
                DataRef::DateTime(time) => time.as_f64().fract() != 0.0,
                _ => false,
            };
            let mut format = None;
            while format_matters
                && let Some((row, column, style)) =
                    styles.next_if(|(row, column, _)| (*row, *column) <= cell.pos)
            {
                format = if (row, column) == cell.pos { format_of(style) } else { None };
            }
            let datum = match (&cell.value, &cell.formula) {
                (DataRef::Empty, Some(_)) => Datum::Error(NEVER_CALCULATED.into()),
                (value, Some(XlsxFormulaMetadata::Normal { formula })) => {
                    with_link_of_formula(datum(value, format), formula)
                }
                (value, Some(XlsxFormulaMetadata::Shared { shared_index, formula, .. })) => {
                    shared_formulas.insert(*shared_index, formula.clone());
                    with_link_of_formula(datum(value, format), formula)
                }
                (value, Some(derived)) => {
                    let formula =
                        derived.shared_index().and_then(|index| shared_formulas.get(&index));
                    with_link_of_formula(datum(value, format), formula.map_or("", String::as_str))
                }
                (value, None) => datum(value, format),
            };
            if !visit(overlay.place(cell.pos, datum))? {
                break;
            }
        }
        Ok(())
    }
}
