//! What each field type takes, and the form in which it is stored.

use std::cmp::Reverse;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::{Map, Value as Json, json};

use super::base::{Base, Field};
use super::failure::{Failure, Outcome};
use super::ids::{id_or_derived, random_id};
use super::number;

/// Cells by field id, ready to store. `null` clears a cell.
pub type Checked = Vec<(String, Json)>;

/// Checks the values in `fields`, and puts each in the form in which it is stored. For an update,
/// `record` is the id of the record.
pub fn check(
    base: &Base,
    table: usize,
    record: Option<&str>,
    fields: &Map<String, Json>,
    typecast: bool,
) -> Outcome<Checked> {
    let table = &base.tables[table];
    let record = record.and_then(|id| table.records.get(id));
    let cell = |(name, value): (&String, &Json)| {
        let field = table.field(name)?;
        let old = record.and_then(|record| record.cells.get(&field.id)).unwrap_or(&Json::Null);
        let stored = stored_form(base, field, value, old, typecast)?;
        let is_empty =
            stored == "" || stored == false || stored.as_array().is_some_and(Vec::is_empty);
        Ok((field.id.clone(), if is_empty { Json::Null } else { stored }))
    };

    fields.iter().map(cell).collect()
}

fn stored_form(base: &Base, field: &Field, value: &Json, old: &Json, typecast: bool) -> Outcome {
    let refuse = |reason: &str| {
        Failure::invalid("INVALID_VALUE_FOR_COLUMN", format!("Field \"{}\" {reason}", field.name))
    };
    let invalid_value = || refuse("cannot accept the provided value");
    let each = |item: &dyn Fn(&Json) -> Outcome| -> Outcome {
        value.as_array().ok_or_else(invalid_value)?.iter().map(item).collect()
    };
    let text = value.as_str().filter(|text| text.encode_utf16().count() <= 100_000);
    let stored = match field.kind.as_str() {
        kind if !WRITABLE.contains(&kind) => {
            return Err(refuse("cannot accept a value because the field is computed"));
        }
        "richText" if value.is_null() => Some("\n".into()),
        _ if value.is_null() => Some(Json::Null),
        "singleLineText" | "email" | "url" | "phoneNumber" => text.map(Json::from),
        "multilineText" => text.map(|text| text.trim_end().into()),
        "richText" => text.map(|text| rich_text(text).into()),
        "number" | "currency" | "percent" | "duration" => value.as_f64().map(number::to_json),
        "rating" => {
            let max_stars = field.options["max"].as_u64().unwrap_or(5);
            value.as_u64().filter(|stars| (1..=max_stars).contains(stars)).map(Json::from)
        }
        "checkbox" => value.as_bool().map(Json::from),
        "date" => text
            .and_then(|text| Date::strptime("%Y-%m-%d", text).ok())
            .map(|date| date.to_string().into()),
        "dateTime" => instant(value, field).map(|time| format!("{time:.3}").into()),
        "singleSelect" => Some(choice(field, value, typecast)?),
        "multipleSelects" => {
            // Airtable does not keep the order in which they were sent.
            let mut names = each(&|name| choice(field, name, typecast))?;
            if let Some(names) = names.as_array_mut() {
                names.sort_by_key(|name| {
                    Reverse(choices(field).position(|choice| choice["name"] == *name))
                });
            }
            Some(names)
        }
        "singleCollaborator" => person(base, value, typecast),
        "multipleCollaborators" => {
            Some(each(&|wanted| person(base, wanted, typecast).ok_or_else(invalid_value))?)
        }
        "barcode" => value["text"].is_string().then(|| value.clone()),
        "multipleRecordLinks" => Some(each(&|id| link(base, field, id))?),
        _ => Some(each(&|file| attachment(field, file, old))?),
    };
    stored.ok_or_else(invalid_value)
}

/// The field types that accept a value. All others are computed.
pub const WRITABLE: [&str; 21] = [
    "singleLineText",
    "multilineText",
    "email",
    "url",
    "phoneNumber",
    "richText",
    "number",
    "currency",
    "percent",
    "duration",
    "rating",
    "checkbox",
    "date",
    "dateTime",
    "singleSelect",
    "multipleSelects",
    "singleCollaborator",
    "multipleCollaborators",
    "barcode",
    "multipleRecordLinks",
    "multipleAttachments",
];

/// Rewrites Markdown as Airtable does: `-` for bullets, `**` for bold and `_` for italics, and a final newline.
fn rich_text(text: &str) -> String {
    let word = |word: &str| {
        let wrapped = |mark: &str| {
            word.strip_prefix(mark)?
                .strip_suffix(mark)
                .filter(|inner| !inner.is_empty() && !inner.starts_with(['*', '_']))
        };
        wrapped("__")
            .map(|bold| format!("**{bold}**"))
            .or(wrapped("*").map(|italic| format!("_{italic}_")))
            .unwrap_or(word.to_owned())
    };
    let line = |line: &str| {
        let line =
            line.strip_prefix("* ").map_or_else(|| line.to_owned(), |item| format!("- {item}"));
        line.split(' ').map(word).collect::<Vec<_>>().join(" ") + "\n"
    };
    text.trim_end_matches('\n').split('\n').map(line).collect()
}

/// A time with no offset is in the field's zone.
fn instant(value: &Json, field: &Field) -> Option<Timestamp> {
    let Some(text) = value.as_str() else {
        return Timestamp::from_millisecond(value.as_i64()?).ok();
    };
    let zone = field.options["timeZone"].as_str().filter(|zone| *zone != "client").unwrap_or("UTC");
    text.parse().ok().or_else(|| TimeZone::get(zone).ok()?.to_timestamp(text.parse().ok()?).ok())
}

fn choices(field: &Field) -> impl Iterator<Item = &Json> {
    field.options["choices"].as_array().into_iter().flatten()
}

/// The name of the option that `wanted` gives by name or id. With `typecast`, an unknown name is
/// accepted, and becomes an option when the cell is stored.
fn choice(field: &Field, wanted: &Json, typecast: bool) -> Outcome {
    let found = choices(field).find(|choice| choice["name"] == *wanted || choice["id"] == *wanted);
    match found {
        Some(choice) => Ok(choice["name"].clone()),
        None if typecast && wanted.is_string() => Ok(wanted.clone()),
        None => {
            let message =
                format!("Insufficient permissions to create new select option \"{wanted}\"");
            Err(Failure::invalid("INVALID_MULTIPLE_CHOICE_OPTIONS", message))
        }
    }
}

fn person(base: &Base, wanted: &Json, typecast: bool) -> Option<Json> {
    if !base.collaborators.is_empty() {
        let is_named = |known: &&Json| {
            ["id", "email"].iter().any(|key| wanted.get(key).is_some() && known[key] == wanted[key])
                || (typecast && known["name"] == *wanted)
        };
        return base.collaborators.iter().find(is_named).cloned();
    }
    match wanted["email"].as_str() {
        Some(email) => Some(json!({ "id": id_or_derived(None, "usr", &[email]), "email": email })),
        None => Some(json!({ "id": wanted["id"].as_str().filter(|id| id.starts_with("usr"))? })),
    }
}

fn link(base: &Base, field: &Field, id: &Json) -> Outcome {
    let text =
        id.as_str().filter(|id| id.starts_with("rec") && id.len() == 17).ok_or_else(|| {
            Failure::invalid("INVALID_RECORD_ID", format!("Value {id} is not a valid record ID."))
        })?;
    let linked_table = base.table_of(text).ok_or_else(|| Failure::no_row(text))?;
    if field.options["linkedTableId"] != base.tables[linked_table].id {
        let message = format!("Record ID {text} belongs to another table than the field links to");
        return Err(Failure::invalid("ROW_TABLE_DOES_NOT_MATCH_LINKED_TABLE", message));
    }
    Ok(id.clone())
}

/// A write keeps a file by giving its id, which must still be in the `old` cell, or adds a file by
/// giving its URL.
fn attachment(field: &Field, file: &Json, old: &Json) -> Outcome {
    let stored = match (file.get("id"), file["url"].as_str()) {
        (Some(id), _) => old.as_array().into_iter().flatten().find(|old| old["id"] == *id).cloned(),
        (None, Some(url)) => {
            let name = file["filename"].as_str().or(url.rsplit('/').next());
            Some(json!({ "id": random_id("att"), "url": url, "filename": name }))
        }
        (None, None) => None,
    };
    stored.ok_or_else(|| {
        let message = format!("Invalid attachment object for field {}: {file}", field.name);
        Failure::invalid("INVALID_ATTACHMENT_OBJECT", message)
    })
}
