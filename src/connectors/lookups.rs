//! One request for each record, side by side.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, stream};

use super::data::withhold;
use super::http::signs;
use super::substitution::Substitution;
use super::{ReadContext, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::listing::Listing;
use crate::formats::path::Path;
use crate::formats::{Document, Format, raw};
use crate::model::{Event, Sheet};
use crate::text::count;

pub use super::substitution::Inputs;

const AT_ONCE: usize = 8;
/// After so many failures in a row, the fault is taken to be the service's.
const MAX_FAILURES: usize = 16;

pub struct Responses {
    /// How many of the records got a request: all of them, or the first ones.
    pub requested: usize,
    /// A row for each response that has data. Its number is its record's position, from 1.
    pub sheet: Sheet,
    /// Each with that number.
    pub failures: Vec<(u32, Error)>,
}

pub async fn request_all(
    source: &dyn Source,
    records: &[Inputs],
    context: &ReadContext<'_>,
) -> Result<Responses> {
    let client = &*source.lookup_client(context)?;
    if !records.is_empty() {
        client.log_in().await?;
    }
    let request = |index: usize| async move {
        match client.request(Substitution(records.get(index))).await? {
            Some(document) if !document.content().is_empty() => {
                sheet_of(&document, context.wanted).map_err(|error| error.within(&document.name))
            }
            _ => Ok(Sheet::default()),
        }
    };
    let numbered = |index| async move { (index as u32 + 1, request(index).await) };
    let failures_in_a_row = AtomicUsize::new(0);
    let due = (0..records.len()).take_while(|_| failures_in_a_row.load(Relaxed) < MAX_FAILURES);
    // Unordered, so that one slow response holds up no other.
    let mut pending = stream::iter(due).map(numbered).buffer_unordered(AT_ONCE);
    let mut responses: Vec<(u32, Result<Sheet>)> = Vec::new();
    while let Some((number, response)) = pending.next().await {
        if response.is_ok() {
            failures_in_a_row.store(0, Relaxed);
        } else {
            failures_in_a_row.fetch_add(1, Relaxed);
        }
        responses.push((number, response));
        (context.events)(Event::Asking { done: responses.len(), total: records.len() });
    }
    responses.sort_by_key(|(number, _)| *number);

    let (requested, secrets) = (responses.len(), client.secrets());
    let (mut sheet, mut failures) = (SheetBuilder::new(context.wanted), Vec::new());
    for (number, response) in responses {
        match response {
            Ok(row) => sheet.append(row, |_| number)?,
            Err(error) => failures.push((number, secrets.redact_error(error))),
        }
    }
    let mut sheet = sheet.finish();
    withhold(&mut sheet, &secrets);
    Ok(Responses { requested, sheet, failures })
}

/// Has one row or none.
fn sheet_of(document: &Document, wanted: &[String]) -> Result<Sheet> {
    let sheet = if document.format() == Format::Json {
        json_rows(document)?.sheet(wanted)?
    } else {
        document.sheet(wanted)?
    };
    if sheet.rows.len() > 1 {
        let rows = count(sheet.rows.len(), "row");
        return Err(Error::new(format!("the answer has {rows} for one record"))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint("pick one, as in `rows: $.results[0]`"));
    }
    Ok(sheet)
}

/// Here an object is a row too, and a path that finds nothing means that there is no data.
fn json_rows(document: &Document) -> Result<Document> {
    let (text, mut rows) = (document.text()?, Listing::new());
    let path = Path::parse("rows", document.layout.rows.as_deref().unwrap_or("$"))?;
    for (_, root) in raw::documents(&text)? {
        signs::refuse_errors(root, &path)?;
        let start = path.start(root).ok();
        for found in start.map(|start| path.select(start)).transpose()?.into_iter().flatten() {
            let items = if raw::is_list(found) { raw::items(found)? } else { vec![found] };
            items.into_iter().try_for_each(|item| rows.push_json(item.get()))?;
        }
    }
    Ok(rows.into_document(&document.name))
}
