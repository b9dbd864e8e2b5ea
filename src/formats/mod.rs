//! Bytes to rows, whichever source the bytes came from.

mod annotations;
pub mod builder;
mod delimited;
mod figures;
mod grid;
mod header;
mod json;
pub mod json_lists;
pub mod json_rows;
pub mod layout;
pub mod path;
mod quotes;
pub mod raw;
mod workbook;
mod xml;

use std::borrow::Cow;

use encoding_rs::Encoding;

use crate::error::{Error, ErrorKind, Result};
use crate::model::{Ending, Sheet};
use builder::SheetBuilder;
pub use layout::{Format, Layout};

/// A file, a page of a response, or a program's output.
pub struct Document {
    /// What messages call this document.
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    pub layout: Layout,
}

impl Document {
    /// The layout's format. If the layout names none, the format is guessed from the first bytes.
    pub fn format(&self) -> Format {
        self.layout.format.unwrap_or_else(|| Format::guess(&self.bytes))
    }

    /// The bytes after any byte order mark and leading whitespace.
    pub fn content(&self) -> &[u8] {
        content(&self.bytes)
    }

    pub fn text(&self) -> Result<Cow<'_, str>> {
        decode(&self.bytes, self.layout.encoding)
    }

    pub fn root_element(&self) -> Option<String> {
        xml::root_name(&String::from_utf8_lossy(&self.bytes))
    }

    /// The name and the text of each element and attribute outside the rows. Empty if the format is not XML.
    pub fn xml_envelope(&self, wanted: &[String]) -> Result<Vec<(String, String)>> {
        if self.format() != Format::Xml {
            return Ok(Vec::new());
        }
        xml::envelope(
            &decode_xml(&self.bytes, &self.layout)?,
            self.layout.rows.as_deref(),
            &SheetBuilder::new(wanted),
        )
    }

    /// Parses the rows, with the `wanted` columns.
    pub fn sheet(&self, wanted: &[String]) -> Result<Sheet> {
        parse(self, SheetBuilder::new(wanted))
    }
}

impl Format {
    /// The format that the first bytes suggest.
    pub fn guess(bytes: &[u8]) -> Self {
        match content(bytes) {
            [b'P', b'K', 3, 4, ..] => Self::Workbook,
            bytes if bytes.starts_with(workbook::XLS_SIGNATURE) => Self::Workbook,
            [b'[' | b'{', ..] => Self::Json,
            [b'<', ..] => Self::Xml,
            _ => Self::Csv,
        }
    }
}

fn content(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

/// Parses the document's rows into `sheet`. Fails if the layout has a setting that the format does
/// not use.
pub fn parse(document: &Document, sheet: SheetBuilder) -> Result<Sheet> {
    let Document { bytes, layout, .. } = document;
    let sheet = sheet.with_layout(layout);
    let format = document.format();
    let is_grid = matches!(format, Format::Csv | Format::Workbook);
    let settings = [
        ("sheet", layout.sheet.is_some(), format == Format::Workbook),
        ("header_row", layout.header_row.is_some(), is_grid),
        ("delimiter", layout.delimiter.is_some(), format == Format::Csv),
        ("quote", layout.quote.is_some(), format == Format::Csv),
        ("escape", layout.escape.is_some(), format == Format::Csv),
        ("rows", layout.rows.is_some(), !is_grid),
    ];
    if let Some((setting, ..)) =
        settings.into_iter().find(|(_, is_set, applies)| *is_set && !applies)
    {
        return Err(Error::new(format!("`{setting}` does not apply to this format"))
            .hint("remove it, or check `format`"));
    }
    let mut ending = Ending::Closed;
    let sheet = match format {
        Format::Workbook => workbook::parse(bytes, layout, sheet),
        Format::Csv => {
            let text = decode(bytes, layout.encoding)?;
            ending = delimited::ending(&text);
            delimited::parse(&text, layout, sheet)
        }
        Format::Json | Format::Jsonl => json::parse(
            &decode(bytes, layout.encoding)?,
            format,
            layout,
            sheet.with_decimal_point(true),
        ),
        Format::Xml => xml::parse(
            &decode_xml(bytes, layout)?,
            layout.rows.as_deref(),
            sheet.with_decimal_point(true),
        ),
    }?;
    if document.content().is_empty() {
        ending = Ending::Blank;
    }
    Ok(Sheet { ending, ..sheet })
}

fn decode_xml<'a>(bytes: &'a [u8], layout: &Layout) -> Result<Cow<'a, str>> {
    decode(bytes, layout.encoding.or_else(|| xml::declared_encoding(bytes)))
}

fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Result<Cow<'a, str>> {
    let (text, encoding, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    if is_malformed {
        let valid_start = text.chars().take_while(|character| *character != '\u{fffd}');
        let line = valid_start.filter(|character| *character == '\n').count();
        return Err(Error::new(format!("line {} is not {} text", line + 1, encoding.name()))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint("save it as UTF-8, or name its encoding: `encoding: windows-1252`"));
    }
    Ok(text)
}
