//! Creates, updates, upserts and deletes. All of a call's records are checked before any is stored.

use std::collections::HashSet;

use serde_json::{Map, Value as Json, json};

use super::base::{Base, Record};
use super::cells::{self, Checked};
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;

const MAX_RECORDS: usize = 10;

/// A record to write: its id, unless it is new, and its cells.
type Write = (Option<String>, Checked);

pub fn create(base: &mut Base, table: usize, request: &Request, max_records: usize) -> Outcome {
    let body = request.body()?;
    let is_single = body.get("records").is_none();
    let items = if is_single { std::slice::from_ref(body) } else { items(body, max_records)? };
    let write = |item: &Json| match item.get("id") {
        Some(_) => {
            Err(Failure::invalid("INVALID_RECORDS", "A record to create must not have an id"))
        }
        None => Ok((None, checked(base, table, None, item, request)?)),
    };
    let writes = items.iter().map(write).collect::<Outcome<_>>()?;
    let mut response = commit(base, table, writes, request);
    Ok(if is_single { response["records"][0].take() } else { response })
}

pub fn update(base: &mut Base, table: usize, request: &Request) -> Outcome {
    let body = request.body()?;
    let merge_on =
        body.get("performUpsert").map(|upsert| merge_fields(base, table, upsert)).transpose()?;
    let mut ids = HashSet::new();
    let mut writes: Vec<Write> = Vec::new();
    for item in items(body, MAX_RECORDS)? {
        let id = item["id"].as_str();
        let cells = checked(base, table, id, item, request)?;
        let id = match (id, &merge_on) {
            (Some(id), _) if base.tables[table].records.contains_key(id) => Some(id.to_owned()),
            (Some(id), _) => return Err(Failure::no_row(id)),
            (None, Some(fields)) => only_match(base, table, fields, &cells)?,
            (None, None) => {
                return Err(Failure::invalid(
                    "INVALID_RECORDS",
                    "A record to update must have an id",
                ));
            }
        };
        if id.as_ref().is_some_and(|id| !ids.insert(id.clone())) {
            return Err(Failure::invalid(
                "INVALID_RECORDS",
                "You cannot update the same record multiple times in a single request.",
            ));
        }
        writes.push((id, cells));
    }
    let mut response = commit(base, table, writes, request);
    if merge_on.is_some() {
        let all =
            response["records"].as_array().into_iter().flatten().map(|record| record["id"].clone());
        let (updated, created): (Vec<Json>, Vec<Json>) =
            all.partition(|id| id.as_str().is_some_and(|id| ids.contains(id)));
        response["updatedRecords"] = updated.into();
        response["createdRecords"] = created.into();
    }
    Ok(response)
}

pub fn update_one(base: &mut Base, table: usize, id: &str, request: &Request) -> Outcome {
    let cells = checked(base, table, Some(id), request.body()?, request)?;
    Ok(commit(base, table, vec![(Some(id.to_owned()), cells)], request)["records"][0].take())
}

pub fn delete(base: &mut Base, table: usize, request: &Request) -> Outcome {
    let ids = request.list("records");
    if !(1..=MAX_RECORDS).contains(&ids.len()) {
        return Err(wrong_record_count(MAX_RECORDS));
    }
    if let Some(id) = ids.iter().find(|id| !base.tables[table].records.contains_key(**id)) {
        return Err(Failure::new(
            404,
            "NOT_FOUND",
            format!("Could not find a record with ID \"{id}\"."),
        ));
    }
    Ok(json!({ "records": ids.iter().map(|id| delete_one(base, table, id)).collect::<Json>() }))
}

pub fn delete_one(base: &mut Base, table: usize, id: &str) -> Json {
    let earlier_changes = std::mem::take(&mut base.changes);
    let cleared =
        base.tables[table].fields.iter().map(|field| (field.id.clone(), Json::Null)).collect();
    store(base, table, id, cleared);
    for (other, holder, field) in base.one_way_links().remove(id).unwrap_or_default() {
        set_link(base, other, &holder, &field, id, false);
    }
    // It is not known whether Airtable's feed reports the links that are removed along with a record,
    // so the sandbox discards those changes.
    base.changes = earlier_changes;
    base.report(table, |changes| changes.destroyed.push(id.to_owned()));
    base.tables[table].records.remove(id);
    base.deleted.insert(id.to_owned());
    json!({ "deleted": true, "id": id })
}

/// Adds a record with no cells.
pub fn insert(base: &mut Base, table: usize, id: String, time: jiff::Timestamp) {
    base.dirty.insert((table, id.clone()));
    base.report(table, |changes| {
        changes.created.insert(id.clone());
    });
    let table = &mut base.tables[table];
    table.last_number += 1;
    let created = format!("{time:.0}").replace('Z', ".000Z");
    table.records.insert(
        id.clone(),
        Record {
            id,
            number: table.last_number,
            created,
            cells: Map::new(),
            files: <_>::default(),
            comments: Vec::new(),
        },
    );
}

/// Stores the cells, and keeps the other side of each link in step.
pub fn store(base: &mut Base, table: usize, id: &str, cells: Checked) {
    base.dirty.insert((table, id.to_owned()));
    for (field, value) in cells {
        base.report_cell(table, id, &field);
        if let Some(select) = base.tables[table]
            .fields
            .iter_mut()
            .find(|candidate| candidate.id == field && candidate.kind.contains("Select"))
        {
            let names = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            for name in names.iter().filter_map(Json::as_str) {
                select.add_option(name);
            }
        }
        if value.is_array() {
            base.one_way = None;
        }
        let inverse = base.tables[table].field(&field).ok().and_then(|field| {
            let linked = base.table_index(field.options["linkedTableId"].as_str()?).ok()?;
            Some((
                linked,
                field.options["inverseLinkFieldId"].as_str()?.to_owned(),
                links(Some(&value)),
            ))
        });
        let Some(record) = base.tables[table].records.get_mut(id) else { return };
        let old = if value.is_null() {
            record.cells.remove(&field)
        } else {
            record.cells.insert(field, value)
        };
        if let Some((linked, inverse, new)) = inverse {
            for other in links(old.as_ref()).iter().chain(&new) {
                set_link(base, linked, other, &inverse, id, new.contains(other));
            }
        }
    }
}

/// Adds or removes the link to the record `to` in a cell of the record `holder`.
fn set_link(base: &mut Base, table: usize, holder: &str, field: &str, to: &str, is_linked: bool) {
    let Some(record) = base.tables[table].records.get_mut(holder) else { return };
    let Some(ids) = record.cells.entry(field).or_insert(json!([])).as_array_mut() else { return };
    match ids.iter().position(|id| id == to) {
        None if is_linked => ids.push(to.into()),
        Some(index) if !is_linked => {
            ids.remove(index);
        }
        _ => {}
    }
    if ids.is_empty() {
        record.cells.remove(field);
    }
    base.dirty.insert((table, holder.to_owned()));
    base.report_cell(table, holder, field);
}

fn links(cell: Option<&Json>) -> Vec<String> {
    cell.and_then(Json::as_array)
        .into_iter()
        .flatten()
        .filter_map(|id| Some(id.as_str()?.to_owned()))
        .collect()
}

/// The body's `records`, of which there must be 1 to `max_records`.
fn items(body: &Json, max_records: usize) -> Outcome<&[Json]> {
    let items = body["records"].as_array().filter(|items| (1..=max_records).contains(&items.len()));
    items.map(Vec::as_slice).ok_or_else(|| wrong_record_count(max_records))
}

fn wrong_record_count(max_records: usize) -> Failure {
    Failure::invalid(
        "INVALID_RECORDS",
        format!("You must provide an array of 1 to a maximum of {max_records} records."),
    )
}

/// The checked cells of one record of the request. A PUT also clears every field that it does not send.
fn checked(
    base: &Base,
    table: usize,
    id: Option<&str>,
    item: &Json,
    request: &Request,
) -> Outcome<Checked> {
    let fields = item["fields"]
        .as_object()
        .ok_or_else(|| Failure::bad_request("a record has no `fields`"))?;
    let mut cells = cells::check(base, table, id, fields, request.body()?["typecast"] == true)?;
    if request.method == "PUT" {
        let unsent = base.tables[table]
            .fields
            .iter()
            .filter(|field| cells.iter().all(|(id, _)| *id != field.id));
        cells.extend(unsent.map(|field| (field.id.clone(), Json::Null)).collect::<Vec<_>>());
    }
    Ok(cells)
}

/// The ids of the fields by which an upsert matches records.
fn merge_fields(base: &Base, table: usize, upsert: &Json) -> Outcome<Vec<String>> {
    const MERGEABLE: [&str; 6] =
        ["number", "singleLineText", "multilineText", "singleSelect", "multipleSelects", "date"];
    let invalid_value = || {
        Failure::bad_request(
            "`fieldsToMergeOn` must name 1 to 3 fields of a type that can be merged on",
        )
    };
    let names = upsert["fieldsToMergeOn"]
        .as_array()
        .filter(|names| (1..=3).contains(&names.len()))
        .ok_or_else(invalid_value)?;
    let id = |name: &Json| {
        let field = base.tables[table].field(name.as_str().unwrap_or_default())?;
        MERGEABLE.contains(&field.kind.as_str()).then(|| field.id.clone()).ok_or_else(invalid_value)
    };
    names.iter().map(id).collect()
}

/// The id of the record that has the same values as `cells` in `fields`, if any. Several matches are an error.
fn only_match(
    base: &Base,
    table: usize,
    fields: &[String],
    cells: &Checked,
) -> Outcome<Option<String>> {
    let key: Vec<&(String, Json)> =
        cells.iter().filter(|(field, _)| fields.contains(field)).collect();
    if key.len() < fields.len() {
        return Err(Failure::invalid(
            "INVALID_VALUE_FOR_COLUMN",
            "A record lacks one of the fields to merge on",
        ));
    }
    let records = base.tables[table].records.values();
    let mut matches = records
        .filter(|record| key.iter().all(|(field, value)| record.cells.get(field) == Some(value)));
    match (matches.next(), matches.next()) {
        (_, Some(_)) => Err(Failure::invalid(
            "INVALID_VALUE_FOR_COLUMN",
            "Cannot update more than one record for fields to merge on",
        )),
        (only, None) => Ok(only.map(|record| record.id.clone())),
    }
}

/// Stores the checked writes, and returns the response that lists their records.
fn commit(base: &mut Base, table: usize, writes: Vec<Write>, request: &Request) -> Json {
    let mut ids = Vec::new();
    for (id, cells) in writes {
        let id = id.unwrap_or_else(|| {
            let id = random_id("rec");
            insert(base, table, id.clone(), request.time);
            id
        });
        store(base, table, &id, cells);
        ids.push(id);
    }
    // Like Airtable, the sandbox ignores this option if it is in the query string.
    let by_id = request.body().is_ok_and(|body| body["returnFieldsByFieldId"] == true);
    let records = ids.iter().filter_map(|id| base.tables[table].records.get(id));
    let records: Json =
        records.map(|record| base.tables[table].show(record, None, by_id)).collect();
    // The response echoes the URLs of new files, which are fetched only afterwards.
    for id in &ids {
        super::files::fetch(base, table, id);
    }
    json!({ "records": records })
}
