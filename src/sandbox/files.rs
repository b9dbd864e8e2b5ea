//! Attachments: uploads, downloads, and files that are given by URL.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use super::base::{Base, Record};
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;

const MAX_UPLOAD: usize = 5 << 20;

/// Appends the file to the cell, so a repeated call attaches it twice.
pub fn upload(base: &mut Base, id: &str, field: &str, request: &Request) -> Outcome {
    let body = request.body()?;
    let table = base.table_of(id).ok_or_else(Failure::no_model)?;
    let field =
        base.tables[table].field(field).ok().filter(|field| field.kind == "multipleAttachments");
    let field = field
        .ok_or_else(|| Failure::bad_request("the field does not hold attachments"))?
        .id
        .clone();
    let bytes = body["file"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let has_metadata = body["filename"].is_string() && body["contentType"].is_string();
    let bytes = match bytes {
        Some(bytes) if has_metadata && bytes.len() <= MAX_UPLOAD => bytes,
        _ => {
            return Err(Failure::bad_request(
                "an upload needs `contentType`, `filename` and a `file` of up to 5 MB",
            ));
        }
    };

    let file = random_id("att");
    let record = base.tables[table].records.get_mut(id).ok_or_else(Failure::no_model)?;
    let entry = json!({ "id": file, "filename": body["filename"], "size": bytes.len(), "type": body["contentType"] });
    if let Some(files) = record.cells.entry(&field).or_insert(json!([])).as_array_mut() {
        files.push(entry);
    }
    record.files.insert(file, BASE64_STANDARD.encode(bytes));
    base.dirty.insert((table, id.to_owned()));
    base.report_cell(table, id, &field);
    let table = &base.tables[table];
    Ok(table.show(&table.records[id], Some(&[table.field(&field)?]), true))
}

/// Imitates Airtable's fetching of a record's new files, with no network: a file's bytes are its URL.
///
/// A file whose URL contains `404` vanishes. If the URL contains `huge`, the file is too large to
/// upload, and if it contains `slow`, the file waits for [`fetch_slow`]. The bytes of files that were
/// removed from the record are dropped.
pub fn fetch(base: &mut Base, table: usize, id: &str) {
    fetch_unless(base, table, id, |url| url.contains("slow"));
}

/// Fetches every file that is still waiting.
pub fn fetch_slow(base: &mut Base) {
    for table in 0..base.tables.len() {
        let is_waiting = |record: &&Record| {
            record
                .cells
                .values()
                .filter_map(Json::as_array)
                .flatten()
                .any(|file| file.get("url").is_some())
        };
        let waiting: Vec<String> = base.tables[table]
            .records
            .values()
            .filter(is_waiting)
            .map(|record| record.id.clone())
            .collect();
        for id in waiting {
            fetch_unless(base, table, &id, |_| false);
            base.dirty.insert((table, id));
        }
    }
}

fn fetch_unless(base: &mut Base, table: usize, id: &str, is_delayed: fn(&str) -> bool) {
    let table = &mut base.tables[table];
    let Some(record) = table.records.get_mut(id) else { return };
    let mut old = std::mem::take(&mut record.files);
    for field in table.fields.iter().filter(|field| field.kind == "multipleAttachments") {
        let Some(files) = record.cells.get_mut(&field.id).and_then(Json::as_array_mut) else {
            continue;
        };
        files.retain(|file| {
            !file["url"].as_str().is_some_and(|url| url.contains("404") && !is_delayed(url))
        });
        for file in files.iter_mut().filter(|file| !file["url"].as_str().is_some_and(is_delayed)) {
            let id = file["id"].as_str().unwrap_or_default().to_owned();
            let url = file.as_object_mut().and_then(|file| file.remove("url"));
            if let Some(url) = url.as_ref().and_then(Json::as_str) {
                file["size"] = if url.contains("huge") { MAX_UPLOAD + 1 } else { url.len() }.into();
                old.insert(id.clone(), BASE64_STANDARD.encode(url));
            }
            record.files.extend(old.remove_entry(&id));
        }
        if files.is_empty() {
            record.cells.remove(&field.id);
        }
    }
}

/// The content of the file at `/sandbox/files/RECORD/FILE`.
pub fn bytes(base: &Base, request: &Request) -> Option<Vec<u8>> {
    let [_, _, record, file] = request.segments.as_slice() else { return None };
    BASE64_STANDARD
        .decode(base.tables[base.table_of(record)?].records[record].files.get(file)?)
        .ok()
}
