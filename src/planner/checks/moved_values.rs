//! Values that have gone to the wrong field or the wrong record: swapped headers, or one column
//! that was sorted without the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{FEW_RECORDS, is_most};
use crate::error::Error;
use crate::model::{Cells, Change, FieldId, Kind, Origin, SyncPlan, Value};
use crate::planner::candidate::CandidateRecord;
use crate::planner::draft::SyncDraft;
use crate::spec::OnMatch;
use crate::text::{count, list};

/// The changed cells of one record, before and after.
type Edit<'a> = (&'a Cells, &'a Cells);

pub fn find(sync: &SyncDraft, pool: &[CandidateRecord], plan: &SyncPlan) -> Option<Error> {
    let edits: Vec<Edit<'_>> = (plan.changes.iter())
        .filter_map(|op| match &op.change {
            Change::Update { before, after, .. } if op.origin == Origin::Row => {
                Some((before, after))
            }
            _ => None,
        })
        .collect();
    if edits.len() < FEW_RECORDS {
        return None;
    }

    let records: Vec<&Cells> =
        sync.rows_to(OnMatch::Update).map(|(_, index)| &pool[index].cells).collect();
    between_fields(sync, &records, &edits).or_else(|| between_records(sync, &records, &edits))
}

fn filled<'a>(field: FieldId, records: &[&'a Cells]) -> impl Iterator<Item = &'a Value> {
    records.iter().map(move |cells| cells.value(field)).filter(|value| !value.is_empty())
}

/// Finds fields that swap their values. Only a full cycle counts: it is ordinary for one field to take
/// another's old value, as "Previous price" does.
fn between_fields(sync: &SyncDraft, records: &[&Cells], edits: &[Edit<'_>]) -> Option<Error> {
    let matched = records.len();
    // In how many records the first field gets the old value of the second.
    let mut moves: BTreeMap<(FieldId, FieldId), usize> = BTreeMap::new();
    for (before, after) in edits.iter().filter(|(_, after)| after.fields().count() > 1) {
        // Values are compared as text, since a number may move to a text field.
        let old: HashMap<String, FieldId> =
            before.iter().map(|(field, value)| (value.to_string(), field)).collect();
        for (field, value) in after.iter() {
            if let Some(from) = old.get(&value.to_string()).filter(|from| **from != field) {
                *moves.entry((field, *from)).or_default() += 1;
            }
        }
    }
    moves.retain(|(field, _), moved| {
        *moved >= FEW_RECORDS && is_most(*moved, filled(*field, records).count())
    });
    let source_of: HashMap<FieldId, FieldId> = moves.keys().copied().collect();
    let (circle, records) = moves.iter().find_map(|((start, _), records)| {
        let path = std::iter::successors(source_of.get(start), |field| source_of.get(field));
        let length = path.clone().take(source_of.len()).position(|field| field == start)?;
        Some((path.take(length + 1), *records))
    })?;
    let fields = list(circle.map(|field| sync.spec.target.table.field_name(field)));
    let message = format!(
        "the plan would swap the values of {fields} in {records} of {}",
        count(matched, "record")
    );
    Some(
        Error::new(message)
            .hint("check that the headers in the source are above the right columns"),
    )
}

/// Finds a text field whose values move between records while another field stays put.
fn between_records(sync: &SyncDraft, records: &[&Cells], edits: &[Edit<'_>]) -> Option<Error> {
    let table = &sync.spec.target.table;
    let matched = records.len();
    let texts: Vec<FieldId> = (sync.desired.fields.iter().copied())
        .filter(|field| matches!(table.kind(*field), Some(Kind::Text | Kind::LongText)))
        .filter(|field| !sync.spec.target.key.fields.contains(field))
        .collect();
    let is_mostly_distinct =
        |field: FieldId| is_most(filled(field, records).collect::<HashSet<_>>().len(), matched);
    texts.iter().find_map(|field| {
        let moved = moved_in(*field, edits);
        if moved.len() * 10 < matched.max(10 * FEW_RECORDS) || !is_mostly_distinct(*field) {
            return None;
        }
        let stays_put = |other: &&FieldId| {
            let unchanged = moved.iter().filter(|(_, after)| after.get(**other).is_none());
            is_most(unchanged.count(), moved.len()) && is_mostly_distinct(**other)
        };
        // As when the key's column is the one that was sorted.
        let moves_too = |other: &FieldId| {
            other != field
                && is_most(moved_in(*other, edits).len(), matched)
                && is_mostly_distinct(*other)
        };
        let other = match texts.iter().find(stays_put) {
            Some(other) => *other,
            None => {
                let key = naming_key(sync, records)?;
                if !texts.iter().any(moves_too) {
                    return None;
                }
                key
            }
        };
        let message = format!(
            "the plan would move values of {} between {}, while {} stays",
            table.field_name(field),
            count(moved.len(), "record"),
            table.field_name(&other)
        );
        Some(
            Error::new(message)
                .hint("check that the column was not sorted or shifted without the others"),
        )
    })
}

/// The key's field, if it names its record. A rank or a date does not: in a ranking or a rota,
/// everything but the key moves.
fn naming_key(sync: &SyncDraft, records: &[&Cells]) -> Option<FieldId> {
    let [key] = sync.spec.target.key.fields[..] else { return None };
    let is_rank = |value: &Value| {
        let text = value.to_string();
        let number = text.trim_matches(['#', '.']);
        !number.starts_with('0')
            && number.parse().is_ok_and(|rank: usize| rank <= 2 * records.len())
    };
    let is_id = matches!(sync.spec.target.table.kind(key), Some(Kind::Text | Kind::Number));
    (is_id && !filled(key, records).all(is_rank)).then_some(key)
}

/// The edits that give `field` a value which another record loses. Empty unless most of the field's
/// edits do so.
fn moved_in<'a>(field: FieldId, edits: &[Edit<'a>]) -> Vec<Edit<'a>> {
    let changed = || edits.iter().copied().filter(|(_, after)| after.get(field).is_some());
    let lost: HashSet<&Value> =
        changed().map(|(before, _)| before.value(field)).filter(|value| is_name(value)).collect();
    let moved: Vec<Edit<'_>> =
        changed().filter(|(_, after)| lost.contains(after.value(field))).collect();
    if is_most(moved.len(), changed().count()) { moved } else { Vec::new() }
}

/// Whether the value is text other than a short number. It is ordinary for a rank or a price in a text
/// field to pass from one record to another.
fn is_name(value: &Value) -> bool {
    const LONGEST_AMOUNT: usize = 6;
    value.as_text().is_some_and(|text| text.len() > LONGEST_AMOUNT || text.parse::<f64>().is_err())
}
