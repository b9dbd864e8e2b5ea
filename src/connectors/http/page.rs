//! Counts the rows of a page, and checks that the page has the same shape as the first page.

use serde_json::value::RawValue;

use super::{Settings, indicators};
use crate::error::{Error, Result};
use crate::formats::path::Path;
use crate::formats::{Document, Format, json_lists, raw};

pub struct Page {
    /// The number of rows as the server counts them, so before any filter in the `rows` setting.
    /// `None` if the response has no list of rows, as when a lone object is the only row.
    pub rows: Option<usize>,
    /// A hash of the rows, by which a repeated page is recognised.
    pub hash: blake3::Hash,
    /// See [`Document::xml_envelope`].
    pub xml_envelope: Vec<(String, String)>,
}

impl Page {
    pub fn new(rows: Option<usize>, content: &[u8]) -> Self {
        Self { rows, hash: blake3::hash(content), xml_envelope: Vec::new() }
    }
}

/// The shape of the first page, which every later page must have too.
pub struct PageShape<'a> {
    wanted: &'a [String],
    is_paged: bool,
    pub format: Option<Format>,
    /// The path to the rows. If the config gives none, it is found in the first page.
    pub rows: Option<String>,
    /// The columns of a CSV, or the root element of XML.
    outline: Option<Vec<String>>,
}

impl<'a> PageShape<'a> {
    pub fn new(settings: &Settings, wanted: &'a [String]) -> Self {
        let rows = settings.layout().rows;
        Self { wanted, is_paged: settings.is_paged(), format: None, rows, outline: None }
    }

    /// Counts the rows of a page that is one JSON document.
    pub fn inspect_json(&mut self, root: &RawValue, is_first: bool) -> Result<Page> {
        indicators::check_for_errors(
            root,
            &Path::parse("rows", self.rows.as_deref().unwrap_or("$"))?,
        )?;
        let (path, start) = match (&self.rows, self.is_paged) {
            (Some(text), _) => {
                let path = Path::parse("rows", text)?;
                let start = path.start(root).map_err(|error| {
                    if is_first {
                        error
                    } else {
                        error.hint(
                            "if this is how the API ends its pages, set `has_more` or `total`",
                        )
                    }
                })?;
                (path, start)
            }
            (None, true) => {
                let (text, start) = json_lists::only_list(root)?;
                (Path::parse("rows", self.rows.insert(text))?, start)
            }
            (None, false) => {
                let rows = json_lists::only_list(root)
                    .ok()
                    .map(|(_, list)| raw::items(list))
                    .transpose()?;
                return Ok(Page::new(rows.map(|rows| rows.len()), &[]));
            }
        };
        if self.is_paged
            && json_lists::first_of(start) == Some('[')
            && !path.has_selector()
            && json_lists::column_names(root)?.is_none()
        {
            return Err(Error::new(
                "its rows are lists below a header, which cannot be read page by page",
            )
            .hint("request the rows as objects or as CSV, or all in one response"));
        }
        let rows = match start.get() {
            "null" if !is_first => 0,
            object if object.starts_with('{') && path.has_filter && self.is_paged => {
                return Err(Error::new("the rows before the filter in `rows` cannot be counted")
                    .hint("write the path to the list with names and indexes only, as in $.data.items[?…], or filter by `where`"));
            }
            object if object.starts_with('{') && path.has_selector() => path.rows(start)?.len(),
            _ => raw::items(start)?.len(),
        };
        Ok(Page::new(Some(rows), start.get().as_bytes()))
    }

    /// Counts the rows of any other page. Fails if its columns or its root element differ from the
    /// first page's: an error message in place of a page would otherwise look like a page with no
    /// rows.
    pub fn inspect_other(&mut self, document: &Document) -> Result<Page> {
        let sheet = document.sheet(self.wanted)?;
        let outline = match document.format() {
            Format::Csv => Some(sheet.columns.clone()),
            Format::Xml => Some(Vec::from_iter(document.root_element())),
            _ => None,
        };
        if let Some(outline) = outline
            && *self.outline.get_or_insert_with(|| outline.clone()) != outline
        {
            return Err(Error::new("it does not have the columns of the first page")
                .hint("try again later"));
        }
        Ok(Page {
            xml_envelope: document.xml_envelope(self.wanted)?,
            ..Page::new(Some(sheet.rows.len()), &document.bytes)
        })
    }
}
