//! Sends the lookups of `for_each`: one request for each record, several at a time.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, stream};

use super::data::remove_secrets;
use super::http::indicators;
use super::substitution::Substitution;
use super::{ReadContext, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::json_rows::JsonRows;
use crate::formats::path::Path;
use crate::formats::{Document, Format, raw};
use crate::model::{Event, Sheet};
use crate::text::count;

pub use super::substitution::Inputs;

const MAX_CONCURRENT: usize = 8;
/// After this many consecutive failures, the service is assumed to be down, and no more requests
/// are sent.
const MAX_FAILURES: usize = 16;

pub struct Responses {
    /// How many of the records got a request: all of them, or the first ones.
    pub requested: usize,
    /// A row for each response that has data. Its number is its record's position, from 1.
    pub sheet: Sheet,
    /// The error of each failed lookup, with its record's position, from 1.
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
    let indexes = (0..records.len()).take_while(|_| failures_in_a_row.load(Relaxed) < MAX_FAILURES);
    // Responses are taken in any order, so that a slow one does not hold up the others.
    let mut pending = stream::iter(indexes).map(numbered).buffer_unordered(MAX_CONCURRENT);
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
    responses.sort_unstable_by_key(|(number, _)| *number);

    let requested = responses.len();
    let secrets = client.secrets();
    let mut sheet = SheetBuilder::new(context.wanted);
    let mut failures = Vec::new();
    for (number, response) in responses {
        match response {
            Ok(row) => sheet.append(row, |_| number)?,
            Err(error) => failures.push((number, secrets.redact_error(error))),
        }
    }
    let mut sheet = sheet.finish();
    remove_secrets(&mut sheet, &secrets);
    Ok(Responses { requested, sheet, failures })
}

/// Parses the response to one lookup. Fails if it has more than one row.
fn sheet_of(document: &Document, wanted: &[String]) -> Result<Sheet> {
    let sheet = if document.format() == Format::Json {
        json_rows(document)?.sheet(wanted)?
    } else {
        document.sheet(wanted)?
    };
    if sheet.rows.len() > 1 {
        let rows = count(sheet.rows.len(), "row");
        return Err(Error::new(format!("the response has {rows} for one record"))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint("pick one, as in `rows: $.results[0]`"));
    }
    Ok(sheet)
}

/// The rows of a lookup's JSON response, as a list. Unlike in a whole source, the `rows` path may
/// lead to a single object, and a path that finds nothing means that there is no data.
fn json_rows(document: &Document) -> Result<Document> {
    let text = document.text()?;
    let mut rows = JsonRows::new();
    let path = Path::parse("rows", document.layout.rows.as_deref().unwrap_or("$"))?;
    for (_, root) in raw::documents(&text)? {
        indicators::check_for_errors(root, &path)?;
        let Ok(start) = path.start(root) else { continue };
        for found in path.select(start)? {
            let items = if raw::is_list(found) { raw::items(found)? } else { vec![found] };
            for item in items {
                rows.push_json(item.get())?;
            }
        }
    }
    Ok(rows.into_document(&document.name, document.layout.null_values.clone()))
}
