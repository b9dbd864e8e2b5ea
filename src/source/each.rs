//! One request for each record, side by side.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, stream};

use super::fetched::withhold;
use super::http::{Web, signs};
use super::template::Substitution;
use super::{command, within_deadline};
use crate::config::{Format, Secrets, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::listing::Listing;
use crate::formats::path::Path;
use crate::formats::{Document, raw};
use crate::http::Limiter;
use crate::model::{Event, Events, Sheet};
use crate::text::count;

pub use super::template::Inputs;

const AT_ONCE: usize = 8;
/// After so many failures in a row, the fault is taken to be the service's.
const MAX_FAILURES: usize = 16;

pub struct Answers {
    /// How many of the records were asked about: all, or the first ones.
    pub asked: usize,
    /// A row for each answer with data, numbered by its record's place from 1.
    pub sheet: Sheet,
    /// By that number.
    pub failures: Vec<(u32, Error)>,
}

pub async fn ask(
    source: &Source,
    secrets: &Secrets,
    records: &[Inputs],
    wanted: &[String],
    events: &Events,
) -> Result<Answers> {
    let web = match source {
        Source::Http(http) => Some(Web::new(http, secrets, events)?),
        _ => None,
    };
    let (limiter, web) = (&Limiter::default(), web.as_ref());
    let ask = |at: usize| async move {
        let substitution = Substitution(records.get(at));
        let document = match (source, web) {
            (_, Some(web)) => within_deadline(source, web.answer(substitution)).await?,
            (Source::Command(settings), _) => {
                let words = substitution.arguments(&settings.run)?;
                let _permit = limiter.permit(settings.request_interval).await?;
                Some(within_deadline(source, command::run(settings, &words, secrets)).await?)
            }
            _ => None,
        };
        let Some(document) = document.filter(|it| !it.content().is_empty()) else {
            return Ok(Sheet::default());
        };
        sheet_of(&document, wanted).map_err(|error| error.within(&document.name))
    };
    if let Some(web) = web.filter(|_| !records.is_empty()) {
        // A refused login is the sync's fault, not a record's.
        within_deadline(source, web.log_in()).await?;
    }
    // Unordered, so that one slow answer holds up no other.
    let numbered = |at| async move { (at as u32 + 1, ask(at).await) };
    let failures = AtomicUsize::new(0);
    let due = (0..records.len()).take_while(|_| failures.load(Relaxed) < MAX_FAILURES);
    let mut asked = stream::iter(due).map(numbered).buffer_unordered(AT_ONCE);
    let mut answers: Vec<(u32, Result<Sheet>)> = Vec::new();
    while let Some(answer) = asked.next().await {
        failures.store(if answer.1.is_ok() { 0 } else { failures.load(Relaxed) + 1 }, Relaxed);
        answers.push(answer);
        events(Event::Asking { done: answers.len(), total: records.len() });
    }
    answers.sort_by_key(|(number, _)| *number);
    let asked = answers.len();

    let secrets = web.map_or_else(|| secrets.clone(), Web::secrets);
    let (mut sheet, mut failures) = (SheetBuilder::new(wanted), Vec::new());
    for (number, answer) in answers {
        match answer {
            Ok(answer) => sheet.append(answer, |_| number)?,
            Err(error) => failures.push((number, secrets.redact_error(error))),
        }
    }
    let mut sheet = sheet.finish();
    withhold(&mut sheet, &secrets);
    Ok(Answers { asked, sheet, failures })
}

/// Of one row or none.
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
