//! How many rows one page holds, and whether it is a page of the same list as the first.

use serde_json::value::RawValue;

use super::{Settings, signs};
use crate::error::{Error, Result};
use crate::formats::path::Path;
use crate::formats::{Document, Format, json, raw};

pub struct Page {
    /// As the server counts them, so before any filter in `rows`. `None` for one object as the only row.
    pub rows: Option<usize>,
    pub hash: blake3::Hash,
}

/// What the first page has settled for the others.
pub struct Shape<'a> {
    wanted: &'a [String],
    is_paged: bool,
    pub format: Option<Format>,
    /// The path to the rows, which the first page shows if the config does not.
    pub rows: Option<String>,
    /// The columns of a CSV, or the root element of XML.
    outline: Option<Vec<String>>,
}

impl<'a> Shape<'a> {
    pub fn new(settings: &Settings, wanted: &'a [String]) -> Self {
        let rows = settings.layout().rows;
        Self { wanted, is_paged: settings.is_paged(), format: None, rows, outline: None }
    }

    pub fn of_json(&mut self, root: &RawValue, is_first: bool) -> Result<Page> {
        signs::refuse_errors(root, &Path::parse("rows", self.rows.as_deref().unwrap_or("$"))?)?;
        let (path, start) = match (&self.rows, self.is_paged) {
            (Some(text), _) => {
                let path = Path::parse("rows", text)?;
                let start = path.start(root).map_err(|error| match is_first {
                    true => error,
                    false => error
                        .hint("if this is how the API ends its pages, set `has_more` or `total`"),
                })?;
                (path, start)
            }
            (None, true) => {
                let (text, start) = json::only_list(root)?;
                (Path::parse("rows", self.rows.insert(text))?, start)
            }
            (None, false) => {
                let rows =
                    json::only_list(root).ok().map(|(_, list)| raw::items(list)).transpose()?;
                return Ok(Page { rows: rows.map(|rows| rows.len()), hash: blake3::hash(&[]) });
            }
        };
        let rows = match start.get() {
            "null" if !is_first => 0,
            object if object.starts_with('{') && path.filters && self.is_paged => {
                return Err(Error::new("the rows before the filter in `rows` cannot be counted")
                    .hint("lead to their list by plain steps, as in $.data.items[?…], or filter by `where`"));
            }
            object if object.starts_with('{') && path.selects() => path.rows(start)?.len(),
            _ => raw::items(start)?.len(),
        };
        Ok(Page { rows: Some(rows), hash: blake3::hash(start.get().as_bytes()) })
    }

    /// A message in place of a later page would pass for a page with no rows.
    pub fn of_other(&mut self, document: &Document) -> Result<Page> {
        let sheet = document.sheet(self.wanted)?;
        let outline = match document.format() {
            Format::Csv => Some(sheet.columns.clone()),
            Format::Xml => Some(Vec::from_iter(document.root_element())),
            _ => None,
        };
        if outline
            .is_some_and(|outline| *self.outline.get_or_insert_with(|| outline.clone()) != outline)
        {
            return Err(Error::new("it does not have the columns of the first page")
                .hint("try again later"));
        }
        Ok(Page { rows: Some(sheet.rows.len()), hash: blake3::hash(&document.bytes) })
    }
}
