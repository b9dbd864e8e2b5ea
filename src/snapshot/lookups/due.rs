//! Chooses the records that `for_each` sends a request for.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::connectors::lookups::Inputs;
use crate::connectors::table_source::Names;
use crate::connectors::{Exported, Query};
use crate::error::Result;
use crate::model::{FieldId, Record, Select};
use crate::session::{Connection, Workspace};
use crate::spec::{LookupSpec, SyncSpec};
use crate::store::LastLookup;
use crate::text::{count, tidy};

pub struct DueRecords {
    /// Those that have waited longest come first.
    pub records: Vec<Record>,
    /// The values for each record's request.
    pub inputs: Vec<Inputs>,
    pub passed_over: PassedOver,
}

/// How many records got no request, by reason.
#[derive(Default)]
pub struct PassedOver {
    blank_input: usize,
    /// They had no data last time, and `retry_after` has not passed.
    waiting: usize,
    /// They are due, but past `max_records`.
    pub postponed: usize,
}

impl PassedOver {
    pub fn describe(&self, requested: usize, without_data: usize) -> String {
        let mut text = format!("looked up {}", count(requested, "record"));
        let others = [
            (without_data, "gave no data"),
            (self.postponed, "left for later runs"),
            (self.waiting, "waiting for `retry_after`"),
            (self.blank_input, "with a blank input"),
        ];
        for (number, reason) in others {
            if number > 0 {
                text += &format!("; {number} {reason}");
            }
        }
        text
    }
}

pub async fn due_records(
    workspace: &Workspace,
    connection: &Connection,
    spec: &SyncSpec,
    lookup: &LookupSpec,
    fields: &[FieldId],
) -> Result<DueRecords> {
    let last_lookups = workspace.store.lookups.last(connection.number)?;
    let view = lookup.view.as_ref().map(|view| view.id);
    let mut pages = connection
        .destination
        .export(Query { view, ..Query::new(&spec.target.table, Select::All, fields) });
    let (mut due, mut passed_over) = (Vec::new(), PassedOver::default());
    while let Some(page) = pages.try_next().await? {
        for Exported { record, values } in page {
            let value = |id: FieldId| {
                fields
                    .iter()
                    .position(|field| *field == id)
                    .and_then(|index| values.get(index))
                    .unwrap_or(&Json::Null)
            };
            if !lookup.only_if_empty.iter().all(|id| is_blank(value(*id)) || *value(*id) == false) {
                continue;
            }
            let inputs: Inputs = lookup
                .inputs
                .iter()
                .map(|(name, field)| (name.clone(), tidied(value(field.id))))
                .collect();
            // If the record's inputs have changed since a request found no data, that request no longer counts.
            let is_same_request = |hash: &String| {
                *hash == lookup.request_hash(&spec.target.key.key_of(&record.cells))
            };
            let last = last_lookups
                .get(&record.id)
                .filter(|last| last.empty_request.as_ref().is_none_or(is_same_request));
            match last {
                _ if inputs.values().any(is_blank) => passed_over.blank_input += 1,
                Some(LastLookup { requested_at, empty_request: Some(_) })
                    if age(*requested_at) < lookup.retry_after =>
                {
                    passed_over.waiting += 1
                }
                _ => due.push((last.map(|last| last.requested_at), record, inputs)),
            }
        }
    }
    due.sort_by_key(|(last, ..)| *last);

    let limit = match &workspace.dry_run {
        None => lookup.max_records,
        Some(_) if due.is_empty() => 0,
        Some(dry_run) => usize::from(!dry_run.has_sent_lookup.swap(true, Ordering::Relaxed)),
    };
    passed_over.postponed = due.len().saturating_sub(limit);
    let (records, mut inputs): (Vec<Record>, Vec<Inputs>) =
        due.into_iter().take(limit).map(|(_, record, inputs)| (record, inputs)).unzip();
    let mut names = Names::new(&*connection.destination, connection.schema().await?);
    for (name, field) in &lookup.inputs {
        names
            .replace_ids(
                field,
                inputs.iter_mut().filter_map(|inputs| inputs.get_mut(name)).collect(),
            )
            .await?;
    }
    Ok(DueRecords { records, inputs, passed_over })
}

fn tidied(value: &Json) -> Json {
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
