//! Proposes a key that is unique and never blank, in the source and in the table.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::model::{Field, FieldId, Key, Kind, Record, Table, Value};
use crate::text::{count, fold, words};

/// How many fields are considered for the key. Every set of up to three of them is tried.
const MAX_CANDIDATE_FIELDS: usize = 10;
const ID_WORDS: [&str; 14] = [
    "id", "sku", "code", "key", "no", "nr", "number", "email", "ref", "uuid", "isbn", "ean",
    "slug", "line",
];

/// A set of fields that is unique in both the source and the table.
struct KeyCandidate<'a> {
    /// One bit for each of the fields that are considered, set if the field is in this key.
    mask: u32,
    fields: Vec<&'a Field>,
    /// How many rows match a record by this key.
    matched_rows: usize,
}

/// Chooses a key and returns the names of its fields. `columns` has each field's cells, row by row.
pub fn choose(
    table: &Table,
    columns: &IndexMap<FieldId, Vec<Value>>,
    records: &[Record],
    notes: &mut Vec<String>,
) -> Result<Vec<String>> {
    if let Some(identifier) = table.identifier {
        return Ok(vec![table.field_name(&identifier).to_owned()]);
    }
    let is_id =
        |field: &Field| words(&field.name).iter().any(|word| ID_WORDS.contains(&word.as_str()));
    let is_likely = |field: &Field| is_id(field) || table.primary_ids() == [field.id];
    // A number qualifies only if it looks like an id or a year. An amount is unique only by chance,
    // and it changes.
    let can_identify = |field: &&Field| match field.kind {
        Kind::Text | Kind::Select | Kind::Date | Kind::DateTime | Kind::LocalTime => true,
        Kind::Number | Kind::Decimal => is_likely(field) || fold(&field.name) == "year",
        _ => false,
    };
    let is_filled = |field: &&Field| {
        columns.get(&field.id).is_some_and(|cells| !cells.iter().any(Value::is_empty))
            && records.iter().all(|record| record.cells.get(field.id).is_some())
    };
    let mut fields: Vec<&Field> =
        table.fields.iter().filter(can_identify).filter(is_filled).collect();
    fields.sort_by_key(|field| (!is_id(field), !is_likely(field)));
    fields.truncate(MAX_CANDIDATE_FIELDS);

    // How many rows match a record by these fields. `None` if two rows, or two records, share a key.
    let count_matches = |key: &[&Field]| {
        let rows = (0..columns[&key[0].id].len())
            .map(|row| key.iter().map(|field| &columns[&field.id][row]).collect());
        let record_values = records
            .iter()
            .map(|record| key.iter().map(|field| record.cells.value(field.id)).collect());
        Some(distinct(rows)?.intersection(&distinct(record_values)?).count())
    };
    let mut masks: Vec<u32> =
        (1..1 << fields.len()).filter(|mask: &u32| mask.count_ones() <= 3).collect();
    masks.sort_by_key(|mask| mask.count_ones());
    let mut candidates: Vec<KeyCandidate<'_>> = Vec::new();
    for mask in masks {
        let key: Vec<&Field> = fields
            .iter()
            .enumerate()
            .filter(|(index, _)| mask >> index & 1 == 1)
            .map(|(_, field)| *field)
            .collect();
        // A key is skipped if some of its fields are already a key by themselves.
        let is_minimal = candidates.iter().all(|smaller| mask & smaller.mask != smaller.mask);
        if is_minimal && let Some(matched_rows) = count_matches(&key) {
            candidates.push(KeyCandidate { mask, fields: key, matched_rows });
        }
    }
    let max_matched = candidates.iter().map(|key| key.matched_rows).max().unwrap_or(0);
    // Matches rank first only if some key matches more than half of the smaller side. A few rows that
    // match a record by their name must not outweigh an id.
    let rows = columns.values().next().map_or(0, Vec::len);
    let max_matched = if max_matched * 2 > rows.min(records.len()) { max_matched } else { 0 };
    // The lowest rank wins.
    let rank = |key: &&KeyCandidate<'_>| {
        (
            key.matched_rows * 2 < max_matched,
            !key.fields.iter().any(|field| is_likely(field)),
            key.fields.len(),
            Reverse(key.fields.iter().filter(|field| is_id(field)).count()),
            Reverse(key.matched_rows),
        )
    };
    let best = candidates.iter().min_by_key(rank);
    let hint = "name the fields that identify a record with `--key FIELD`; `rowplan check` then lists the rows at fault";
    // If an id field has a few blanks or duplicates, report that. Matching by another field instead
    // would overwrite or duplicate the ids.
    if best.is_none_or(|key| !key.fields.iter().any(|field| is_id(field))) {
        let mut ids = table.fields.iter().filter(can_identify).filter(|field| is_id(field));
        if let Some(flaw) = ids.find_map(|field| flaw(field, columns.get(&field.id)?, records)) {
            return Err(Error::new(flaw).hint(hint));
        }
    }
    let Some(key) = best else {
        let message =
            "no 1 to 3 fields are unique and never blank, in both the source and the table";
        return Err(Error::new(message).hint(hint));
    };
    if key.matched_rows == 0 && !records.is_empty() {
        notes.push(format!(
            "by this key, no row matches any of the table's {}",
            count(records.len(), "record")
        ));
    }
    let in_order = table
        .fields
        .iter()
        .filter(|field| key.fields.iter().any(|key_field| key_field.id == field.id));
    Ok(in_order.map(|field| field.name.clone()).collect())
}

/// Describes the first blank or duplicate that keeps `field` from being the key. `None` if there is
/// none, or if most values on either side are flawed, since the field is then not meant as a key.
fn flaw(field: &Field, cells: &[Value], records: &[Record]) -> Option<String> {
    let record_values: Vec<Value> =
        records.iter().map(|record| record.cells.value(field.id).clone()).collect();
    let mut first = None;
    for (side, cells) in [("the source", cells), ("the table", &record_values)] {
        let mut seen = HashSet::new();
        let flawed: Vec<&Value> = cells
            .iter()
            .filter(|cell| cell.is_empty() || !seen.insert(fold(&cell.to_string())))
            .collect();
        if flawed.len() * 2 > cells.len() {
            return None;
        }
        first = first.or(flawed.first().map(|cell| match cell {
            Value::Empty => format!("it is blank in a row of {side}"),
            twice => format!("{side} has `{twice}` twice"),
        }));
    }
    Some(format!("{} looks like the key, but {}", field.name, first?))
}

/// The set of `keys`, or `None` if two of them are equal when letter case is ignored.
fn distinct(keys: impl Iterator<Item = Key>) -> Option<HashSet<Key>> {
    let mut seen = HashSet::new();
    for key in keys {
        if !seen.insert(key.folded()) {
            return None;
        }
    }
    Some(seen)
}
