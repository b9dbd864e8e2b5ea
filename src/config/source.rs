//! Where a sync's rows come from.

use std::path::PathBuf;

use encoding_rs::Encoding;
use serde::{Deserialize, Deserializer, de};

use super::shapes::{short, some_count};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a kind of source, such as {file: items.csv}")]
pub struct Source {
    #[serde(deserialize_with = "short")]
    pub file: SourceFile,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    pub path: PathBuf,
    pub format: Option<Format>,
    pub sheet: Option<String>,
    /// From 1.
    #[serde(default, deserialize_with = "some_count")]
    pub header_row: Option<usize>,
    #[serde(default, deserialize_with = "delimiter")]
    pub delimiter: Option<u8>,
    #[serde(default, deserialize_with = "encoding")]
    pub encoding: Option<&'static Encoding>,
    /// The way to the rows inside JSON or XML.
    pub rows: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[serde(alias = "tsv")]
    Csv,
    Json,
    #[serde(alias = "ndjson")]
    Jsonl,
    Xlsx,
    Xml,
}

impl SourceFile {
    pub fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }
}

impl From<String> for SourceFile {
    fn from(path: String) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

fn delimiter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    match String::deserialize(deserializer)?.as_bytes() {
        b"tab" | b"\\t" => Ok(Some(b'\t')),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Some(*byte)),
        _ => Err(de::Error::custom("must be one character, such as \";\", or `tab`")),
    }
}

fn encoding<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'static Encoding>, D::Error> {
    Encoding::for_label_no_replacement(String::deserialize(deserializer)?.as_bytes())
        .map(Some)
        .ok_or_else(|| de::Error::custom("must name an encoding, such as utf-8 or windows-1252"))
}
