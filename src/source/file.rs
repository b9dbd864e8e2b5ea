//! A file on disk: its size, its encoding and its format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::builder::SheetBuilder;
use super::{delimited, json};
use crate::config::{Format, SourceFile};
use crate::error::{Error, Result};
use crate::model::Sheet;

const MAX_BYTES: u64 = 2 << 30;

/// Reads the file's rows, keeping the `wanted` columns. Blocks.
pub fn read(file: &SourceFile, wanted: &[String]) -> Result<Sheet> {
    let bytes = read_bytes(&file.path).map_err(|cause| {
        Error::file("read the source", &file.path, &cause)
            .hint("check `source.file`; a path is relative to the config")
    })?;
    parse(&bytes, file, SheetBuilder::new(wanted)).map_err(|error| Error {
        message: format!("{}: {}", file.path.display(), error.message),
        ..error
    })
}

fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let too_large = || std::io::Error::other("it is larger than the limit of 2 GB");
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_BYTES {
        return Err(too_large());
    }
    // A pipe has no size to go by.
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

fn parse(bytes: &[u8], file: &SourceFile, sheet: SheetBuilder) -> Result<Sheet> {
    let format = file.format.map_or_else(|| format_of(&file.path), Ok)?;
    let (text, encoding, is_malformed) = file.encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    if is_malformed {
        let line = text.chars().take_while(|it| *it != '\u{fffd}').filter(|it| *it == '\n').count();
        return Err(Error::new(format!("line {} is not {} text", line + 1, encoding.name())).hint(
            "save the file as UTF-8, or name its encoding: `file: {path: …, encoding: windows-1252}`",
        ));
    }
    match format {
        Format::Csv => delimited::parse(&text, file.delimiter, sheet),
        Format::Json => json::parse_list(&text, sheet),
        Format::Jsonl => json::parse_lines(&text, sheet),
    }
}

fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" | "tsv" | "tab" | "txt" => Ok(Format::Csv),
        "json" => Ok(Format::Json),
        "jsonl" | "ndjson" => Ok(Format::Jsonl),
        _ => Err(Error::new("the file's name does not tell its format")
            .hint("name it: `file: {path: …, format: csv}`, or `json` or `jsonl`")),
    }
}
