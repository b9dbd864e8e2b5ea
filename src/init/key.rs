//! A key that is unique and never blank, in the source and in the table.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::model::{Field, FieldId, Key, Kind, Record, Table, Value};
use crate::text::{count, fold, words};

/// Of so many fields, every set of up to three is tried.
const MOST_FIELDS: usize = 10;
const ID_WORDS: [&str; 14] = [
    "id", "sku", "code", "key", "no", "nr", "number", "email", "ref", "uuid", "isbn", "ean",
    "slug", "line",
];

/// The names of its fields. `columns` holds each field's cells, row by row.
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
    // An amount that is unique is so by chance, and changes.
    let can_identify = |field: &&Field| match field.kind {
        Kind::Text | Kind::Select | Kind::Date | Kind::DateTime | Kind::LocalTime => true,
        Kind::Number | Kind::Decimal => is_likely(field) || fold(&field.name) == "year",
        _ => false,
    };
    let is_filled = |field: &&Field| {
        columns.get(&field.id).is_some_and(|cells| !cells.iter().any(Value::is_empty))
            && records.iter().all(|it| it.cells.get(field.id).is_some())
    };
    let mut fields: Vec<&Field> =
        table.fields.iter().filter(can_identify).filter(is_filled).collect();
    fields.sort_by_key(|field| (!is_id(field), !is_likely(field)));
    fields.truncate(MOST_FIELDS);

    // How many rows find a record by these fields, unless two rows or two records are alike in them.
    let matches = |key: &[&Field]| {
        let rows = (0..columns[&key[0].id].len())
            .map(|row| key.iter().map(|field| &columns[&field.id][row]).collect());
        let held = records
            .iter()
            .map(|record| key.iter().map(|field| record.cells.value(field.id)).collect());
        Some(distinct(rows)?.intersection(&distinct(held)?).count())
    };
    let mut sets: Vec<u32> =
        (1..1 << fields.len()).filter(|set: &u32| set.count_ones() <= 3).collect();
    sets.sort_by_key(|set| set.count_ones());
    let mut keys: Vec<(u32, Vec<&Field>, usize)> = Vec::new();
    for set in sets {
        let key: Vec<&Field> = fields
            .iter()
            .enumerate()
            .filter(|(at, _)| set >> at & 1 == 1)
            .map(|(_, field)| *field)
            .collect();
        let is_least = keys.iter().all(|(smaller, ..)| set & smaller != *smaller);
        keys.extend(is_least.then(|| matches(&key)).flatten().map(|found| (set, key, found)));
    }
    let most = keys.iter().map(|(.., found)| *found).max().unwrap_or(0);
    // A few rows that find a record by their name do not outweigh an id.
    let rows = columns.values().next().map_or(0, Vec::len);
    let most = if most * 2 > rows.min(records.len()) { most } else { 0 };
    let rank = |(_, key, found): &&(u32, Vec<&Field>, usize)| {
        (
            *found * 2 < most,
            !key.iter().any(|field| is_likely(field)),
            key.len(),
            Reverse(key.iter().filter(|field| is_id(field)).count()),
            Reverse(*found),
        )
    };
    let best = keys.iter().min_by_key(rank);
    let hint = "name the fields that identify a record with `--key FIELD`; `rowplan check` then lists the rows at fault";
    // Matching by another field instead would overwrite or double the ids.
    if best.is_none_or(|(_, key, _)| !key.iter().any(|field| is_id(field))) {
        let mut ids = table.fields.iter().filter(can_identify).filter(|field| is_id(field));
        if let Some(flaw) = ids.find_map(|field| flaw(field, columns.get(&field.id)?, records)) {
            return Err(Error::new(flaw).hint(hint));
        }
    }
    let Some((_, key, found)) = best else {
        let message =
            "no 1 to 3 fields are unique and never blank, in both the source and the table";
        return Err(Error::new(message).hint(hint));
    };
    if *found == 0 && !records.is_empty() {
        notes.push(format!(
            "by this key, no row matches any of the table's {}",
            count(records.len(), "record")
        ));
    }
    let in_order = table.fields.iter().filter(|field| key.iter().any(|it| it.id == field.id));
    Ok(in_order.map(|field| field.name.clone()).collect())
}

/// What keeps a field from being the key, where most of its values say that it is meant to be.
fn flaw(field: &Field, cells: &[Value], records: &[Record]) -> Option<String> {
    let held: Vec<Value> = records.iter().map(|it| it.cells.value(field.id).clone()).collect();
    let mut first = None;
    for (side, cells) in [("the source", cells), ("the table", &held)] {
        let mut seen = HashSet::new();
        let flawed: Vec<&Value> = cells
            .iter()
            .filter(|it| it.is_empty() || !seen.insert(fold(&it.to_string())))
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

/// `None` if two are alike, even only but for letter case.
fn distinct(mut keys: impl Iterator<Item = Key>) -> Option<HashSet<Key>> {
    keys.try_fold(HashSet::new(), |mut all, key| all.insert(key.folded()).then_some(all))
}
