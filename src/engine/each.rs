//! `for_each`: which records are asked about, and what is remembered of that.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::connection::Connection;
use super::{Engine, sources};
use crate::connectors::lookups::{self, Inputs, Responses};
use crate::connectors::table_source::Names;
use crate::connectors::{Exported, Query, ReadContext};
use crate::error::{Error, Result};
use crate::mapping::{self, Desired, DesiredRow};
use crate::model::{Cells, FieldId, Record, RecordId, Select, Severity, Status, SyncPlan};
use crate::spec::{Intent, LookupSpec, SyncSpec};
use crate::store::{LastLookup, Store, SyncNumber};
use crate::text::{count, list, tidy};

/// The records of one plan, each with its [`LastLookup::empty_request`] should the plan not change it.
#[derive(Default)]
pub struct LookupRound(Vec<(Record, Option<String>)>);

impl LookupRound {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.0.iter().map(|(record, _)| record)
    }

    /// A record that the plan changes counts as asked only once that is applied, so that a plan that
    /// was only looked at costs it no turn.
    pub fn note_unchanged(&self, store: &Store, sync: SyncNumber, plan: &SyncPlan) -> Result<()> {
        if self.0.is_empty() || plan.status == Status::Blocked {
            return Ok(());
        }
        let changed: HashSet<&RecordId> =
            plan.changes.iter().filter_map(|op| op.change.record()?.id()).collect();
        let unchanged = self.0.iter().filter(|(record, _)| !changed.contains(&record.id));
        let unchanged: Vec<_> =
            unchanged.map(|(record, empty_request)| (&record.id, empty_request.clone())).collect();
        store.lookups.record(sync, &unchanged)
    }
}

/// An answer that fills none of `only_if_empty` waits like one with no data, or every run would ask again.
pub fn note_applied(
    store: &Store,
    sync: SyncNumber,
    plan: &SyncPlan,
    each: &LookupSpec,
) -> Result<()> {
    let mut asked: HashMap<&RecordId, Option<String>> = HashMap::new();
    for op in &plan.changes {
        let Some(record) = op.change.record().and_then(|record| record.id()) else { continue };
        let empty_request = asked.entry(record).or_insert_with(|| Some(each.request_hash(&op.key)));
        if each.only_if_empty.is_empty() || fills(each, op.change.cells()) {
            *empty_request = None;
        }
    }
    store.lookups.record(sync, &Vec::from_iter(asked))
}

fn fills(each: &LookupSpec, cells: &Cells) -> bool {
    let counts = |field| each.only_if_empty.is_empty() || each.only_if_empty.contains(&field);
    cells.iter().any(|(field, value)| counts(field) && !value.is_empty())
}

/// Reads the `fields` of the records that are due, and asks about each.
pub async fn ask(
    engine: &Engine,
    connection: &Connection<'_>,
    spec: &SyncSpec,
    each: &LookupSpec,
    fields: &[FieldId],
) -> Result<(Desired, LookupRound)> {
    let wanted = mapping::wanted_columns(spec)?;
    let (mut records, inputs, mut tally) = choose(engine, connection, spec, each, fields).await?;
    let context = ReadContext {
        secrets: &connection.parsed.source_secrets,
        wanted: &wanted,
        events: &engine.events,
    };
    let Responses { requested: asked, sheet, failures } =
        lookups::request_all(&*connection.parsed.source, &inputs, &context).await?;
    tally.later += records.drain(asked..).len();
    let mut desired =
        sources::map(engine, connection, spec, |map| map(&mut std::iter::once(Ok(sheet)))).await?;
    desired.problems.extend(never_given(spec, &desired).map(|note| Severity::Note.problem(note)));

    let answered: HashSet<u32> = desired.rows.iter().map(|row| row.number).collect();
    let without_data = records.len() - answered.len() - failures.len();
    desired.problems.insert(0, Severity::Note.problem(tally.describe(records.len(), without_data)));
    desired.rows.extend(failures.into_iter().map(failed));
    desired.rows.sort_by_key(|row| row.number);

    let request_hash =
        |record: &Record| Some(each.request_hash(&spec.target.key.key_of(&record.cells)));
    let mut round: Vec<_> =
        records.into_iter().map(|record| (request_hash(&record), record)).collect();
    for row in &mut desired.rows {
        let (empty_request, record) = &mut round[row.number as usize - 1];
        row.record = Some(record.id.clone());
        if !row.is_valid() {
            // For its name in the plan.
            row.cells = record.cells.pick(spec.target.key.fields.iter().copied());
        }
        if !row.is_valid() || fills(each, &row.cells) {
            *empty_request = None;
        }
    }
    Ok((
        desired,
        LookupRound(
            round.into_iter().map(|(empty_request, record)| (record, empty_request)).collect(),
        ),
    ))
}

fn failed((number, error): (u32, Error)) -> DesiredRow {
    let (cells, casts) = (Cells::default(), Vec::new());
    let mut row =
        DesiredRow { number, intent: Intent::UPDATE, record: None, cells, casts, left_out: None };
    let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
    row.leave_out(Severity::Invalid, error.message + &hint, false);
    row
}

/// With every column optional, a misspelt one would go unnoticed.
fn never_given(spec: &SyncSpec, desired: &Desired) -> Option<String> {
    let valid = || desired.rows.iter().filter(|row| row.is_valid());
    let is_missing = |field: FieldId| valid().all(|row| row.cells.get(field).is_none());
    let missing: Vec<&String> = spec
        .rules
        .iter()
        .filter(|rule| is_missing(rule.field.id))
        .map(|rule| &rule.field.name)
        .collect();
    let is_telling = spec.lists_fields || missing.len() == spec.rules.len();
    (is_telling && !missing.is_empty() && valid().next().is_some())
        .then(|| format!("no answer has a value for {}; check `fields` and `rows`", list(missing)))
}

/// Why records were not asked about.
#[derive(Default)]
struct Tally {
    blank: usize,
    waiting: usize,
    later: usize,
}

impl Tally {
    fn describe(&self, asked: usize, without_data: usize) -> String {
        let others = [
            (without_data, "gave no data"),
            (self.later, "left for later runs"),
            (self.waiting, "waiting for `retry_after`"),
            (self.blank, "with a blank input"),
        ];
        let others = others.into_iter().filter(|(number, _)| *number > 0);
        others.fold(format!("asked about {}", count(asked, "record")), |text, (number, why)| {
            format!("{text}; {number} {why}")
        })
    }
}

/// The records that are due, the longest unasked first, with their inputs.
async fn choose(
    engine: &Engine,
    connection: &Connection<'_>,
    spec: &SyncSpec,
    each: &LookupSpec,
    fields: &[FieldId],
) -> Result<(Vec<Record>, Vec<Inputs>, Tally)> {
    let asked = engine.store.lookups.last(connection.number)?;
    let view = each.view.as_ref().map(|view| view.id);
    let mut pages = connection
        .destination
        .export(Query { view, ..Query::new(&spec.target.table, Select::All, fields) });
    let (mut due, mut tally) = (Vec::new(), Tally::default());
    while let Some(page) = pages.try_next().await? {
        for Exported { record, values } in page {
            let value = |id: FieldId| {
                fields.iter().zip(&values).find(|it| *it.0 == id).map_or(&Json::Null, |it| it.1)
            };
            if !each.only_if_empty.iter().all(|id| is_blank(value(*id)) || *value(*id) == false) {
                continue;
            }
            let inputs: Inputs = each
                .inputs
                .iter()
                .map(|(name, field)| (name.clone(), input(value(field.id))))
                .collect();
            let request_hash = || each.request_hash(&spec.target.key.key_of(&record.cells));
            // A record whose inputs were mended starts afresh.
            let last = asked
                .get(&record.id)
                .filter(|it| it.empty_request.as_ref().is_none_or(|old| *old == request_hash()));
            match last {
                _ if inputs.values().any(is_blank) => tally.blank += 1,
                Some(LastLookup { at, empty_request: Some(_) }) if age(*at) < each.retry_after => {
                    tally.waiting += 1
                }
                _ => due.push((last.map(|last| last.at), record, inputs)),
            }
        }
    }
    due.sort_by_key(|(last, ..)| *last);
    let most = match &engine.dry_run {
        Some(dry_run) => {
            usize::from(!due.is_empty() && !dry_run.has_asked.swap(true, Ordering::Relaxed))
        }
        None => each.max_records,
    };
    tally.later = due.len().saturating_sub(most);
    let (records, mut inputs): (Vec<Record>, Vec<Inputs>) =
        due.into_iter().take(most).map(|(_, record, inputs)| (record, inputs)).unzip();
    let mut names = Names::new(&*connection.destination, connection.schema().await?);
    for (name, field) in &each.inputs {
        names
            .put_in(field, inputs.iter_mut().filter_map(|inputs| inputs.get_mut(name)).collect())
            .await?;
    }
    Ok((records, inputs, tally))
}

fn input(value: &Json) -> Json {
    value.as_str().map_or_else(|| value.clone(), |text| tidy(text).into())
}

/// A formula's error counts as blank.
fn is_blank(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.trim().is_empty(),
        Json::Array(items) => items.iter().all(is_blank),
        other => other.get("error").or(other.get("specialValue")).is_some(),
    }
}

fn age(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}
