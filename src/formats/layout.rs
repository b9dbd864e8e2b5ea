//! How the bytes of a file, a response or a command's output hold their rows.

use encoding_rs::Encoding;
use serde::{Deserialize, Deserializer, de};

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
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
        }

        impl $name {
            pub fn layout(&self) -> crate::formats::layout::Layout {
                let Self { format, header_row, delimiter, encoding, .. } = *self;
                let sheet = self.sheet.clone();
                let rows = self.rows.clone();
                crate::formats::layout::Layout { format, sheet, header_row, delimiter, encoding, rows }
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
