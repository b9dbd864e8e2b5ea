//! A file on disk, or standard input: its size, its encoding and its format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::sync::OnceLock;

use encoding_rs::Encoding;

use super::builder::{MAX_BYTES, SheetBuilder};
use super::{delimited, json, workbook, xml};
use crate::config::{Format, SourceFile};
use crate::error::{Error, Result};
use crate::model::Sheet;

/// Reads the file's rows, keeping the `wanted` columns. Blocks.
pub fn read(file: &SourceFile, wanted: &[String]) -> Result<Sheet> {
    let name = if file.is_stdin() { "stdin".into() } else { file.path.to_string_lossy() };
    let bytes = read_bytes(file).map_err(|cause| {
        Error::new(format!("cannot read the source {name}: {cause}"))
            .hint("check `source.file`; a path is relative to the config")
    })?;
    parse(&bytes, file, SheetBuilder::new(wanted))
        .map_err(|error| Error { message: format!("{name}: {}", error.message), ..error })
}

fn read_bytes(file: &SourceFile) -> io::Result<Cow<'static, [u8]>> {
    /// It can be read only once, and several syncs may want it.
    static STDIN: OnceLock<io::Result<Vec<u8>>> = OnceLock::new();
    if file.is_stdin() {
        let bytes = STDIN.get_or_init(|| read_capped(io::stdin(), 0)).as_deref();
        return bytes.map(Cow::Borrowed).map_err(|cause| io::Error::other(cause.to_string()));
    }
    let file = File::open(&file.path)?;
    read_capped(&file, file.metadata()?.len()).map(Cow::Owned)
}

/// `size` is 0 for a pipe, which has to be measured by reading it.
fn read_capped(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(if size > MAX_BYTES { 0 } else { size as usize });
    if size > MAX_BYTES || reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 2 GB"));
    }
    Ok(bytes)
}

fn parse(bytes: &[u8], file: &SourceFile, sheet: SheetBuilder) -> Result<Sheet> {
    let format = file.format.map_or_else(|| format_of(file, bytes), Ok)?;
    let is_grid = matches!(format, Format::Csv | Format::Xlsx);
    let uses = [
        ("sheet", file.sheet.is_some(), format == Format::Xlsx),
        ("header_row", file.header_row.is_some(), is_grid),
        ("delimiter", file.delimiter.is_some(), format == Format::Csv),
        ("rows", file.rows.is_some(), !is_grid),
    ];
    if let Some((setting, ..)) = uses.into_iter().find(|(_, is_set, fits)| *is_set && !fits) {
        return Err(Error::new(format!("`{setting}` means nothing for this format"))
            .hint("remove it, or check `format`"));
    }
    match format {
        Format::Xlsx => workbook::parse(bytes, file, sheet),
        Format::Csv => delimited::parse(&decode(bytes, file.encoding)?, file, sheet),
        Format::Json | Format::Jsonl => {
            json::parse(&decode(bytes, file.encoding)?, format, file.rows.as_deref(), sheet)
        }
        Format::Xml => xml::parse(
            &decode(bytes, file.encoding.or_else(|| xml::declared_encoding(bytes)))?,
            file.rows.as_deref(),
            sheet,
        ),
    }
}

fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Result<Cow<'a, str>> {
    let (text, encoding, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    if is_malformed {
        let line = text.chars().take_while(|it| *it != '\u{fffd}').filter(|it| *it == '\n').count();
        return Err(Error::new(format!("line {} is not {} text", line + 1, encoding.name()))
            .hint("save the file as UTF-8, or name its encoding: `file: {path: …, encoding: windows-1252}`"));
    }
    Ok(text)
}

fn format_of(file: &SourceFile, bytes: &[u8]) -> Result<Format> {
    if file.is_stdin() {
        return Ok(
            match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start() {
                [b'P', b'K', 3, 4, ..] => Format::Xlsx,
                [b'[' | b'{', ..] => Format::Json,
                [b'<', ..] => Format::Xml,
                _ => Format::Csv,
            },
        );
    }
    match file.path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" | "tsv" | "tab" | "txt" => Ok(Format::Csv),
        "json" => Ok(Format::Json),
        "jsonl" | "ndjson" => Ok(Format::Jsonl),
        "xlsx" | "xlsm" => Ok(Format::Xlsx),
        "xml" | "rss" | "atom" => Ok(Format::Xml),
        "xls" | "ods" | "numbers" => {
            Err(Error::new("this kind of workbook is not read").hint("save it as .xlsx or .csv"))
        }
        _ => Err(Error::new("the file's name does not tell its format")
            .hint("name it: `file: {path: …, format: csv}`, or `json`, `jsonl`, `xlsx` or `xml`")),
    }
}
