//! A source as it was read, from which each sync that shares it takes its own columns.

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
    /// What the source was given, and so may have echoed.
    pub secrets: Secrets,
}

impl From<Document> for SourceData {
    fn from(document: Document) -> Self {
        Self { documents: vec![document], ..Self::default() }
    }
}

impl SourceData {
    /// A hash of all of its bytes.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for document in &self.documents {
            hasher.update(&document.bytes);
        }
        hasher.finalize()
    }

    /// Whether it is a CSV with no line end after its last row, which would parse even if it were cut there.
    pub fn may_be_cut(&self) -> bool {
        self.documents
            .last()
            .is_some_and(|last| last.format() == Format::Csv && !last.bytes.ends_with(b"\n"))
    }

    /// Gives `read` the rows of all documents, with the `wanted` columns: in batches while they are
    /// parsed if `is_streamed`, and else as one. The last batch has all the columns. Blocks.
    pub fn batches<T>(
        &self,
        wanted: &[String],
        is_streamed: bool,
        read: impl FnOnce(&mut dyn Iterator<Item = Result<Sheet>>) -> T,
    ) -> T {
        let (outlet, batches) = std::sync::mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            let parser = scope.spawn(|| self.parse(wanted, is_streamed.then_some(outlet)));
            let last = std::iter::once_with(|| {
                parser
                    .join()
                    .unwrap_or_else(|_| Err(Error::new("reading the source was cut short")))
            });
            read(&mut batches.into_iter().map(Ok).chain(last).map(|batch| {
                let mut batch = batch?;
                withhold(&mut batch, &self.secrets);
                Ok(batch)
            }))
        })
    }

    /// All rows, with the `wanted` columns or, with `every_column`, with all. Blocks.
    pub fn sheet(&self, wanted: &[String], every_column: bool) -> Result<Sheet> {
        let whole =
            |wanted: &[String]| self.batches(wanted, false, |batches| batches.last().transpose());
        let Sheet { columns, other_columns, .. } = match whole(wanted)?.unwrap_or_default() {
            sheet if !every_column || sheet.other_columns.is_empty() => return Ok(sheet),
            sheet => sheet,
        };
        Ok(whole(&[columns, other_columns].concat())?.unwrap_or_default())
    }

    fn parse(&self, wanted: &[String], outlet: Option<SyncSender<Sheet>>) -> Result<Sheet> {
        let parse = |document: &Document, sheet| {
            formats::parse(document, sheet)
                .map_err(|error| self.secrets.redact_error(error.within(&document.name)))
        };
        let mut all = SheetBuilder::new(wanted).streaming(outlet);
        let mut sheet = if let [only] = &self.documents[..] {
            parse(only, all)?
        } else {
            for document in &self.documents {
                all.append(parse(document, SheetBuilder::new(wanted))?, |before| {
                    before as u32 + 1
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

/// A value that holds a credential becomes an error, so that it is neither written nor altered.
pub(super) fn withhold(sheet: &mut Sheet, secrets: &Secrets) {
    fn visit(datum: &mut Datum, secrets: &Secrets) {
        match datum {
            Datum::Text(text) | Datum::Number(text) if secrets.are_in(text) => {
                *datum = Datum::Error("[a secret of the config]".into());
            }
            Datum::List(items) => items.iter_mut().for_each(|item| visit(item, secrets)),
            Datum::Object(members) => {
                for (name, member) in members {
                    if secrets.are_in(name) {
                        *name = secrets.redact(name).into();
                    }
                    visit(member, secrets);
                }
            }
            _ => {}
        }
    }
    if !secrets.has_credentials() {
        return;
    }
    sheet.other_columns.retain(|name| !secrets.are_in(name));
    for row in &mut sheet.rows {
        row.data.iter_mut().for_each(|datum| visit(datum, secrets));
        row.defect.iter_mut().for_each(|defect| defect.reason = secrets.redact(&defect.reason));
    }
}
