//! Upserts and deletes, and geocoding. A bad value refuses the whole call; a row that cannot be found is only counted.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::views::Dataset;
use super::{failure, values};
use crate::sandbox::Options;
use crate::sandbox::documents::Documents;
use crate::sandbox::failure::Outcome;

/// A row's id is its number times `SCRAMBLE`, so that ids are in no order that a client could rely on.
/// Multiplying by `UNSCRAMBLE` gives the number back.
const SCRAMBLE: u32 = 0x9e37_79b1;
const UNSCRAMBLE: u32 = 0x0e8b_2f51;

/// The part of a row's path that its `:id` stands for.
pub fn number_of(id: &str) -> Option<String> {
    Some(format!(
        "{:010}",
        u32::from_str_radix(id.strip_prefix("row-")?, 16).ok()?.wrapping_mul(UNSCRAMBLE)
    ))
}

/// The column by which a write names a row: the dataset's identifier, or else `:id`.
fn id_column(dataset: &Dataset) -> &str {
    dataset.identifier.as_deref().unwrap_or(":id")
}

/// Whether the dataset has the row that `sent` names.
pub fn has_row(documents: &Documents, dataset: &Dataset, sent: &Json) -> bool {
    let name = id_column(dataset);
    sent.get(name)
        .is_some_and(|id| documents.under(&dataset.folder(), "").any(|(_, row)| row[name] == *id))
}

pub fn upsert(
    documents: &mut Documents,
    dataset: &mut Dataset,
    body: &Json,
    time: jiff::Timestamp,
    options: &Options,
) -> Outcome {
    let rows = body
        .as_array()
        .ok_or_else(|| failure(400, "soda.row.malformed", "The body is not a list"))?;
    let rows: Vec<Map<String, Json>> =
        rows.iter().map(|row| checked(dataset, row)).collect::<Outcome<_>>()?;
    let name = id_column(dataset).to_owned();
    let text = |value: Option<&Json>| value?.as_str().map(str::to_owned);
    let all = documents.under(&dataset.folder(), "");
    let mut path_by_key: HashMap<String, String> =
        all.filter_map(|(path, row)| Some((text(row.get(&name))?, path.clone()))).collect();
    let [mut created, mut updated, mut deleted, mut errors] = [0; 4];
    for mut sent in rows {
        let key = text(sent.get(&name));
        let is_delete = sent.remove(":deleted").is_some_and(|flag| flag == true);
        let existing_path = key.as_ref().and_then(|key| path_by_key.get(key)).cloned();
        let (path, mut row) = match (existing_path, is_delete) {
            (Some(path), true) => {
                if let Some(key) = &key {
                    path_by_key.remove(key);
                }
                replace(documents, dataset, path, None, options);
                deleted += 1;
                continue;
            }
            (Some(path), false) => {
                updated += 1;
                (path.clone(), documents.get(&path).cloned().unwrap_or_default())
            }
            (None, false) if dataset.identifier.is_some() || key.is_none() => {
                created += 1;
                dataset.last_row += 1;
                let path = format!("{}{:010}", dataset.folder(), dataset.last_row);
                if let Some(key) = key {
                    path_by_key.insert(key, path.clone());
                }
                let id = format!("row-{:08x}", dataset.last_row.wrapping_mul(SCRAMBLE));
                (path, json!({ ":id": id, ":created_at": format!("{time:.3}") }))
            }
            (None, _) => {
                errors += 1;
                continue;
            }
        };
        if let Some(cells) = row.as_object_mut() {
            cells.extend(sent.into_iter().filter(|(name, _)| name != ":id"));
            cells.retain(|_, value| !value.is_null());
        }
        if !geocoded_cells(dataset, &row).is_empty() {
            dataset.geocoding = options.geocoding_calls + 1;
        }
        replace(documents, dataset, path, Some(row), options);
    }
    dataset.writes += 1;
    Ok(
        json!({ "Rows Created": created, "Rows Updated": updated, "Rows Deleted": deleted, "Errors": errors }),
    )
}

fn checked(dataset: &Dataset, row: &Json) -> Outcome<Map<String, Json>> {
    let cell = |(name, value): (&String, &Json)| match dataset.column(name) {
        _ if name == ":id" || name == ":deleted" => Ok((name.clone(), value.clone())),
        Some(column) => {
            let invalid_value = || {
                failure(
                    400,
                    "soda.row.field-type-mismatch",
                    &format!("{value} is not a {} for {name}", column.data_type_name),
                )
            };
            Ok((
                name.clone(),
                values::stored(&column.data_type_name, value).ok_or_else(invalid_value)?,
            ))
        }
        None => Err(failure(400, "soda.row.column-not-found", &format!("No column {name}"))),
    };
    let row: Map<String, Json> =
        row.as_object().into_iter().flatten().map(cell).collect::<Outcome<_>>()?;
    // A seed's row may lack its identifier, as some stored rows do.
    if dataset.writes > 0
        && dataset.identifier.as_ref().is_some_and(|name| row.get(name).is_none_or(Json::is_null))
    {
        return Err(failure(
            400,
            "soda.row.primary-key-nonexistent-or-null",
            "A row has no identifier",
        ));
    }
    Ok(row)
}

/// Stores the row, or deletes it if `row` is `None`. If reads lag, the old version is kept for them.
fn replace(
    documents: &mut Documents,
    dataset: &mut Dataset,
    path: String,
    row: Option<Json>,
    options: &Options,
) {
    if options.stale_reads > 0 {
        dataset.stale_reads = options.stale_reads;
        dataset
            .replica
            .entry(path.clone())
            .or_insert_with(|| documents.get(&path).cloned().unwrap_or_default());
    }
    match row {
        Some(row) => documents.set(path, row),
        None => {
            documents.remove(&path);
        }
    }
}

/// The cells that geocoding would give the row. A place's coordinates are made up from its address.
fn geocoded_cells(dataset: &Dataset, row: &Json) -> Vec<(String, Json)> {
    let find = |address: &Json| {
        let [lat, lon, ..] = *blake3::hash(address.as_str()?.as_bytes()).as_bytes();
        Some((f64::from(lat) / 8.0, f64::from(lon) / 8.0))
    };
    let found = |column: &super::views::Column| {
        let mut cell = row[&column.field_name].clone();
        if column.data_type_name == "location" && cell["latitude"].is_null() {
            let (lat, lon) = find(&cell["human_address"])?;
            cell["latitude"] = lat.to_string().into();
            cell["longitude"] = lon.to_string().into();
            return Some((column.field_name.clone(), cell));
        }
        let (lat, lon) = find(&row[column.computation_strategy["source_columns"][0].as_str()?])?;
        let point = json!({ "type": "Point", "coordinates": [lon, lat] });
        (point != cell).then(|| (column.field_name.clone(), point))
    };
    dataset.columns.iter().filter_map(found).collect()
}

/// Counts one call towards the end of the geocoding. The last such call gives the rows their coordinates.
pub fn geocode(documents: &mut Documents, dataset: &mut Dataset, options: &Options) {
    let Some(left) = dataset.geocoding.checked_sub(1) else { return };
    dataset.geocoding = left;
    if left > 0 {
        return;
    }
    let rows = documents.under(&dataset.folder(), "");
    let found: Vec<_> = rows
        .map(|(path, row)| (path.clone(), row.clone(), geocoded_cells(dataset, row)))
        .filter(|(_, _, cells)| !cells.is_empty())
        .collect();
    for (path, mut row, cells) in found {
        for (name, cell) in cells {
            row[name] = cell;
        }
        replace(documents, dataset, path, Some(row), options);
        dataset.writes += 1;
    }
}
