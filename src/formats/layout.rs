//! How the bytes of a file, a response or a command's output hold their rows.

use encoding_rs::Encoding;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub format: Option<Format>,
    pub sheet: Option<String>,
    /// The number of the header's row, from 1.
    pub header_row: Option<usize>,
    pub delimiter: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    /// The path to the rows inside JSON or XML.
    pub rows: Option<String>,
    pub quote: Option<Quote>,
    /// The character before a quote that is part of a quoted value.
    pub escape: Option<u8>,
    /// The texts that mean blank. `None` is the default, `\N`.
    pub null_values: Option<Vec<String>>,
    pub all_rows_are_data: bool,
    /// Whether the name of a file or the type of a response says that tabs separate the cells.
    pub is_tsv: bool,
    /// Whether the rows are a table's records, in which [`super::json_rows`] marks errors and absent values.
    pub is_table: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quote {
    /// Quotes are ordinary characters.
    None,
    Character(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[serde(alias = "tsv")]
    Csv,
    Json,
    #[serde(alias = "ndjson")]
    Jsonl,
    /// Any kind of workbook. Its bytes tell which.
    #[serde(rename = "xlsx", alias = "xls", alias = "xlsb", alias = "ods")]
    Workbook,
    Xml,
}

/// Adds the settings of a [`Layout`] to a struct. This is a macro because `serde(flatten)` would
/// let unknown settings through.
macro_rules! with_layout {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        pub struct $name {
            $($own)*
            format: Option<crate::formats::layout::Format>,
            sheet: Option<String>,
            #[serde(default, deserialize_with = "crate::settings::shapes::some_count")]
            header_row: Option<usize>,
            #[serde(default, deserialize_with = "crate::formats::layout::delimiter")]
            #[schemars(with = "String")]
            delimiter: Option<u8>,
            #[serde(default, deserialize_with = "crate::formats::layout::encoding")]
            #[schemars(with = "String")]
            encoding: Option<&'static encoding_rs::Encoding>,
            rows: Option<String>,
            #[serde(default, deserialize_with = "crate::formats::layout::quote")]
            #[schemars(with = "String")]
            quote: Option<crate::formats::layout::Quote>,
            #[serde(default, deserialize_with = "crate::formats::layout::escape")]
            #[schemars(with = "String")]
            escape: Option<u8>,
            #[serde(default, deserialize_with = "crate::formats::layout::null_values")]
            #[schemars(with = "serde_json::Value")]
            null_values: Option<Vec<String>>,
            #[serde(default, deserialize_with = "crate::settings::shapes::flag")]
            all_rows_are_data: bool,
        }

        impl $name {
            pub fn layout(&self) -> crate::formats::layout::Layout {
                crate::formats::layout::Layout {
                    format: self.format,
                    sheet: self.sheet.clone(),
                    header_row: self.header_row,
                    delimiter: self.delimiter,
                    encoding: self.encoding,
                    rows: self.rows.clone(),
                    quote: self.quote,
                    escape: self.escape,
                    null_values: self.null_values.clone(),
                    all_rows_are_data: self.all_rows_are_data,
                    ..Default::default()
                }
            }
        }
    };
}
pub(crate) use with_layout;

pub fn delimiter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    match String::deserialize(deserializer)?.as_bytes() {
        b"tab" | b"\\t" => Ok(Some(b'\t')),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Some(*byte)),
        _ => Err(de::Error::custom("must be one character, such as \";\", or `tab`")),
    }
}

pub fn encoding<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'static Encoding>, D::Error> {
    Encoding::for_label_no_replacement(String::deserialize(deserializer)?.as_bytes())
        .map(Some)
        .ok_or_else(|| de::Error::custom("must name an encoding, such as utf-8 or windows-1252"))
}

pub fn quote<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Quote>, D::Error> {
    match String::deserialize(deserializer)?.as_bytes() {
        b"none" | b"" => Ok(Some(Quote::None)),
        [byte] if byte.is_ascii_punctuation() => Ok(Some(Quote::Character(*byte))),
        _ => Err(de::Error::custom("must be one character, such as \"'\", or `none`")),
    }
}

pub fn escape<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    match String::deserialize(deserializer)?.as_bytes() {
        b"backslash" | b"\\\\" => Ok(Some(b'\\')),
        [byte] if byte.is_ascii_punctuation() => Ok(Some(*byte)),
        _ => Err(de::Error::custom("must be one character, or `backslash`")),
    }
}

/// Reads one text or a list of them. YAML reads an unquoted `NULL` as no value, so that stands for the word.
pub fn null_values<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    let value = Json::deserialize(deserializer)?;
    let mut texts = Vec::new();
    for item in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
        match item {
            Json::String(text) => texts.push(text.trim().to_owned()),
            Json::Null => texts.extend(["NULL", "Null", "null"].map(str::to_owned)),
            _ => {
                return Err(de::Error::custom(
                    "must be a list of texts, such as [\"NULL\", \"n/a\"]",
                ));
            }
        }
    }
    Ok(Some(texts))
}
