//! Collects typed rows as a JSON list, which is compact and keeps every digit.

use serde::Serialize;

use super::builder::{SheetBuilder, check_bytes};
use super::{Document, Format, Layout};
use crate::error::{Error, Result};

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

    pub fn into_document(mut self, name: &str) -> Document {
        self.json.push(b']');
        let layout = Layout { format: Some(Format::Json), ..Layout::default() };
        Document { name: name.to_owned(), bytes: self.json.into(), layout }
    }
}
