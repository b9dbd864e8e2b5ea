//! Collects typed rows as a JSON list, which is compact and keeps every digit.

use serde::Serialize;
use serde_json::Value as Json;

use super::builder::{SheetBuilder, check_bytes};
use super::{Document, Format, Layout};
use crate::error::{Error, Result};
use crate::model::Datum;

/// A JSON list of rows that is being written, and that becomes a [`Document`].
pub struct JsonRows {
    json: Vec<u8>,
    pub row_count: usize,
}

impl JsonRows {
    pub fn new() -> Self {
        Self { json: b"[".to_vec(), row_count: 0 }
    }

    /// Adds a row that is a JSON object already.
    pub fn push_json(&mut self, row: &str) -> Result<()> {
        self.begin_row()?;
        self.json.extend(row.as_bytes());
        Ok(())
    }

    pub fn push<'a>(&mut self, row: impl Iterator<Item = (&'a str, impl Serialize)>) -> Result<()> {
        self.begin_row()?;
        serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut self.json), row)
            .map_err(|cause| {
                Error::new(format!("cannot convert row {} to JSON: {cause}", self.row_count))
            })
    }

    fn begin_row(&mut self) -> Result<()> {
        if self.row_count > 0 {
            self.json.push(b',');
        }
        self.row_count += 1;
        SheetBuilder::check_row_count(self.row_count).and(check_bytes(self.json.len()))
    }

    /// `null_values` are the texts that mean blank.
    pub fn into_document(mut self, name: &str, null_values: Option<Vec<String>>) -> Document {
        self.json.push(b']');
        let layout = Layout { format: Some(Format::Json), null_values, ..Layout::default() };
        Document { name: name.to_owned(), bytes: self.json.into(), layout }
    }
}

/// Stands for a cell of a table that holds an error instead of a value.
pub fn error_mark(description: &str) -> Json {
    serde_json::json!({ "error": description })
}

/// Stands for a cell of a table whose value is not known yet.
pub fn absent_mark() -> Json {
    serde_json::json!({})
}

/// Reads [`error_mark`] and [`absent_mark`]. A list that holds one counts as that mark as a whole.
pub fn unmark(datum: Datum) -> Datum {
    let meaning = |datum: &Datum| match datum {
        Datum::Object(members) if members.is_empty() => Some(Datum::Absent),
        _ => datum.member("error").map(|description| Datum::Error(description.to_string().into())),
    };
    match &datum {
        Datum::List(items) => items.iter().find_map(meaning),
        single => meaning(single),
    }
    .unwrap_or(datum)
}
