//! The unparsed data of a source. Each sync that shares the source parses its own columns from it.

use std::sync::mpsc::SyncSender;

use crate::error::{Error, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::{self, Document, Format};
use crate::model::{Datum, Sheet};
use crate::secrets::Secrets;

#[derive(Default)]
pub struct SourceData {
    pub documents: Vec<Document>,
    /// The columns that the source has, and that were not read because no sync wants them.
    pub unread: Vec<String>,
    /// The secrets that were sent to the source, which its data may therefore contain.
    pub secrets: Secrets,
}

impl From<Document> for SourceData {
    fn from(document: Document) -> Self {
        Self { documents: vec![document], ..Self::default() }
    }
}

impl SourceData {
    /// A hash of the bytes of all documents.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for document in &self.documents {
            hasher.update(&document.bytes);
        }
        hasher.finalize()
    }

    /// Whether the data is a CSV with no line end after its last row. That row may have been cut
    /// short, and would still parse.
    pub fn may_be_cut(&self) -> bool {
        self.documents
            .last()
            .is_some_and(|last| last.format() == Format::Csv && !last.bytes.ends_with(b"\n"))
    }

    /// Passes the rows of all documents to `read`, with the `wanted` columns. If `is_streamed`, the
    /// rows come in batches while parsing goes on; otherwise they come as one batch. Only the last
    /// batch is sure to list all the columns. Blocks the thread.
    pub fn batches<T>(
        &self,
        wanted: &[String],
        is_streamed: bool,
        read: impl FnOnce(&mut dyn Iterator<Item = Result<Sheet>>) -> T,
    ) -> T {
        let (sender, batches) = std::sync::mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            let parser = scope.spawn(|| self.parse(wanted, is_streamed.then_some(sender)));
            let last = std::iter::once_with(|| {
                parser
                    .join()
                    .unwrap_or_else(|_| Err(Error::new("reading the source was cut short")))
            });
            read(&mut batches.into_iter().map(Ok).chain(last).map(|batch| {
                let mut batch = batch?;
                remove_secrets(&mut batch, &self.secrets);
                Ok(batch)
            }))
        })
    }

    /// All rows, with the `wanted` columns, or with all columns if `every_column`. Blocks the
    /// thread.
    pub fn sheet(&self, wanted: &[String], every_column: bool) -> Result<Sheet> {
        let whole =
            |wanted: &[String]| self.batches(wanted, false, |batches| batches.last().transpose());
        let sheet = whole(wanted)?.unwrap_or_default();
        if !every_column || sheet.other_columns.is_empty() {
            return Ok(sheet);
        }
        // The rows are freed before the documents are parsed again.
        drop(sheet.rows);
        Ok(whole(&[sheet.columns, sheet.other_columns].concat())?.unwrap_or_default())
    }

    fn parse(&self, wanted: &[String], sender: Option<SyncSender<Sheet>>) -> Result<Sheet> {
        let parse = |document: &Document, sheet| {
            formats::parse(document, sheet)
                .map_err(|error| self.secrets.redact_error(error.within(&document.name)))
        };
        let mut all = SheetBuilder::new(wanted).streaming(sender);
        let mut sheet = if let [only] = &self.documents[..] {
            parse(only, all)?
        } else {
            for document in &self.documents {
                all.append(parse(document, SheetBuilder::new(wanted))?, |rows_before| {
                    rows_before as u32 + 1
                })?;
            }
            all.finish()
        };
        if !sheet.rows.is_empty() {
            sheet.other_columns.extend_from_slice(&self.unread);
        }
        Ok(sheet)
    }
}

/// Removes credentials from the sheet. A value that holds one becomes an error, so that it is
/// written neither as it is nor in a redacted form.
pub(super) fn remove_secrets(sheet: &mut Sheet, secrets: &Secrets) {
    fn visit(datum: &mut Datum, secrets: &Secrets) {
        match datum {
            Datum::Text(text) | Datum::Number(text) if secrets.occur_in(text) => {
                *datum = Datum::Error("[a secret of the config]".into());
            }
            Datum::List(items) => {
                for item in items {
                    visit(item, secrets);
                }
            }
            Datum::Object(members) => {
                for (name, member) in members {
                    if secrets.occur_in(name) {
                        *name = secrets.redact(name).into();
                    }
                    visit(member, secrets);
                }
            }
            Datum::Dual(dual) => {
                visit(&mut dual.usual, secrets);
                visit(&mut dual.other, secrets);
            }
            _ => {}
        }
    }

    if !secrets.has_credentials() {
        return;
    }
    sheet.other_columns.retain(|name| !secrets.occur_in(name));
    for row in &mut sheet.rows {
        for datum in &mut row.data {
            visit(datum, secrets);
        }
        if let Some(defect) = &mut row.defect {
            defect.reason = secrets.redact(&defect.reason);
        }
    }
}
