//! A source as it was read, from which each sync that shares it takes its own columns.

use super::builder::SheetBuilder;
use super::format::Document;
use crate::config::Secrets;
use crate::error::Result;
use crate::model::{Datum, Sheet};

#[derive(Default)]
pub struct Fetched {
    pub(super) documents: Vec<Document>,
    /// The columns that the source has, and that were not read because no sync wants them.
    pub(super) unread: Vec<String>,
    /// What the source was given, and so may have echoed.
    pub(super) secrets: Secrets,
}

impl From<Document> for Fetched {
    fn from(document: Document) -> Self {
        Self { documents: vec![document], ..Self::default() }
    }
}

impl Fetched {
    /// The rows of all documents, with the `wanted` columns. Blocks.
    pub fn sheet(&self, wanted: &[String]) -> Result<Sheet> {
        let parse = |document: &Document| {
            let sheet = document.sheet(wanted);
            sheet.map_err(|error| self.secrets.redact_error(error.within(&document.name)))
        };
        let mut sheet = if let [only] = &self.documents[..] {
            parse(only)?
        } else {
            let mut all = SheetBuilder::new(wanted);
            for document in &self.documents {
                all.append(parse(document)?, |before| before as u32 + 1)?;
            }
            all.finish()
        };
        if !sheet.rows.is_empty() {
            sheet.other_columns.extend_from_slice(&self.unread);
        }
        withhold(&mut sheet, &self.secrets);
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
