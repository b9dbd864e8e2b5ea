//! Upserts and deletes, and geocoding. A bad value refuses the whole call; a row that cannot be found is only counted.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::views::Dataset;
use super::{failure, values};
use crate::sandbox::Options;
use crate::sandbox::documents::Documents;
use crate::sandbox::failure::Outcome;

/// Row ids are in no order that a client could know.
const SCRAMBLE: u32 = 0x9e37_79b1;
const UNSCRAMBLE: u32 = 0x0e8b_2f51;

/// The part of a row's path that its `:id` stands for.
pub fn number_of(id: &str) -> Option<String> {
    Some(format!(
        "{:010}",
        u32::from_str_radix(id.strip_prefix("row-")?, 16).ok()?.wrapping_mul(UNSCRAMBLE)
    ))
}

fn address(dataset: &Dataset) -> &str {
    dataset.identifier.as_deref().unwrap_or(":id")
}

/// Whether the dataset has the row that `sent` names.
pub fn holds(documents: &Documents, dataset: &Dataset, sent: &Json) -> bool {
    let name = address(dataset);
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
    let name = address(dataset).to_owned();
    let handle = |value: Option<&Json>| value?.as_str().map(str::to_owned);
    let all = documents.under(&dataset.folder(), "");
    let mut paths: HashMap<String, String> =
        all.filter_map(|(path, row)| Some((handle(row.get(&name))?, path.clone()))).collect();
    let [mut created, mut updated, mut deleted, mut errors] = [0; 4];
    for mut sent in rows {
        let (handle, is_delete) =
            (handle(sent.get(&name)), sent.remove(":deleted").is_some_and(|it| it == true));
        let (path, mut row) =
            match (handle.as_ref().and_then(|it| paths.get(it)).cloned(), is_delete) {
                (Some(path), true) => {
                    handle.map(|it| paths.remove(&it));
                    replace(documents, dataset, path, None, options);
                    deleted += 1;
                    continue;
                }
                (Some(path), false) => {
                    updated += 1;
                    (path.clone(), documents.get(&path).cloned().unwrap_or_default())
                }
                (None, false) if dataset.identifier.is_some() || handle.is_none() => {
                    (created, dataset.last_row) = (created + 1, dataset.last_row + 1);
                    let path = format!("{}{:010}", dataset.folder(), dataset.last_row);
                    paths.extend(handle.map(|it| (it, path.clone())));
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
        if !unfound(dataset, &row).is_empty() {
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
            let unfit = || {
                failure(
                    400,
                    "soda.row.field-type-mismatch",
                    &format!("{value} is not a {} for {name}", column.data_type_name),
                )
            };
            Ok((name.clone(), values::stored(&column.data_type_name, value).ok_or_else(unfit)?))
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
        None => drop(documents.remove(&path)),
    }
}

/// The cells that geocoding would give the row. A place's coordinates are made up from its address.
fn unfound(dataset: &Dataset, row: &Json) -> Vec<(String, Json)> {
    let find = |address: &Json| {
        let [lat, lon, ..] = *blake3::hash(address.as_str()?.as_bytes()).as_bytes();
        Some((f64::from(lat) / 8.0, f64::from(lon) / 8.0))
    };
    let found = |column: &super::views::Column| {
        let mut cell = row[&column.field_name].clone();
        if column.data_type_name == "location" && cell["latitude"].is_null() {
            let (lat, lon) = find(&cell["human_address"])?;
            (cell["latitude"], cell["longitude"]) =
                (lat.to_string().into(), lon.to_string().into());
            return Some((column.field_name.clone(), cell));
        }
        let (lat, lon) = find(&row[column.computation_strategy["source_columns"][0].as_str()?])?;
        let point = json!({ "type": "Point", "coordinates": [lon, lat] });
        (point != cell).then(|| (column.field_name.clone(), point))
    };
    dataset.columns.iter().filter_map(found).collect()
}

/// Counts a call towards the end of the geocoding.
pub fn geocode(documents: &mut Documents, dataset: &mut Dataset, options: &Options) {
    let Some(left) = dataset.geocoding.checked_sub(1) else { return };
    dataset.geocoding = left;
    let rows = documents.under(&dataset.folder(), "").take_while(|_| left == 0);
    let found: Vec<_> = rows
        .map(|(path, row)| (path.clone(), row.clone(), unfound(dataset, row)))
        .filter(|it| !it.2.is_empty())
        .collect();
    for (path, mut row, cells) in found {
        cells.into_iter().for_each(|(name, cell)| row[name] = cell);
        replace(documents, dataset, path, Some(row), options);
        dataset.writes += 1;
    }
}
