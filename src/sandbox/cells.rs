//! What each field type takes, and the form in which it is stored.

use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::{Map, Value as Json, json};

use super::base::{Base, Field, new_id};
use super::failure::{Answer, Failure};

/// Cells by field id, ready to store. `null` clears one.
pub type Checked = Vec<(String, Json)>;

/// `record` is the one that is being updated, if any.
pub fn check(
    base: &Base,
    table: usize,
    record: Option<&str>,
    fields: &Map<String, Json>,
    typecast: bool,
) -> Answer<Checked> {
    let table = &base.tables[table];
    let record = record.and_then(|id| table.records.get(id));
    let cell = |(name, value): (&String, &Json)| {
        let field = table.field(name)?;
        let old = record.and_then(|record| record.cells.get(&field.id)).unwrap_or(&Json::Null);
        let stored = stored_form(base, field, value, old)?;
        let is_empty =
            stored == "" || stored == false || stored.as_array().is_some_and(Vec::is_empty);
        Ok((field.id.clone(), if is_empty { Json::Null } else { stored }))
    };
    if typecast {
        return Err(Failure::bad_request("the sandbox does not model `typecast`"));
    }
    fields.iter().map(cell).collect()
}

fn stored_form(base: &Base, field: &Field, value: &Json, old: &Json) -> Answer {
    let refuse = |why: &str| {
        Failure::invalid("INVALID_VALUE_FOR_COLUMN", format!("Field \"{}\" {why}", field.name))
    };
    let unfit = || refuse("cannot accept the provided value");
    let each = |item: &dyn Fn(&Json) -> Answer| -> Answer {
        value.as_array().ok_or_else(unfit)?.iter().map(item).collect()
    };
    let text = value.as_str().filter(|text| text.encode_utf16().count() <= 100_000);
    let stored = match field.kind.as_str() {
        kind if !WRITABLE.contains(&kind) => {
            return Err(refuse("cannot accept a value because the field is computed"));
        }
        "richText" if value.is_null() => Some("\n".into()),
        _ if value.is_null() => Some(Json::Null),
        "singleLineText" | "multilineText" | "email" | "url" | "phoneNumber" => {
            text.map(Json::from)
        }
        "richText" => text.map(|text| rich_text(text).into()),
        "number" | "currency" | "percent" | "duration" => value.as_f64().map(number),
        "rating" => {
            let most = field.options["max"].as_u64().unwrap_or(5);
            value.as_u64().filter(|stars| (1..=most).contains(stars)).map(Json::from)
        }
        "checkbox" => value.as_bool().map(Json::from),
        "date" => text
            .and_then(|text| Date::strptime("%Y-%m-%d", text).ok())
            .map(|date| date.to_string().into()),
        "dateTime" => instant(value).map(|time| format!("{time:.3}").into()),
        "singleSelect" => Some(choice(field, value)?),
        "multipleSelects" => Some(each(&|name| choice(field, name))?),
        "singleCollaborator" => person(value),
        "multipleCollaborators" => Some(each(&|who| person(who).ok_or_else(unfit))?),
        "barcode" => value["text"].is_string().then(|| value.clone()),
        "multipleRecordLinks" => Some(each(&|id| link(base, field, id))?),
        _ => Some(each(&|file| attachment(field, file, old))?),
    };
    stored.ok_or_else(unfit)
}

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

/// Airtable has one kind of number, which it writes without a fraction where it can.
pub fn number(number: f64) -> Json {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        (number as i64).into()
    } else {
        number.into()
    }
}

fn rich_text(text: &str) -> String {
    let line = |line: &str| {
        line.strip_prefix("* ").map_or_else(|| format!("{line}\n"), |item| format!("- {item}\n"))
    };
    text.trim_end_matches('\n').split('\n').map(line).collect()
}

fn instant(value: &Json) -> Option<Timestamp> {
    match value {
        Json::String(text) => text.parse().ok(),
        _ => Timestamp::from_millisecond(value.as_i64()?).ok(),
    }
}

fn choice(field: &Field, wanted: &Json) -> Answer {
    let mut choices = field.options["choices"].as_array().into_iter().flatten();
    let found = choices.find(|choice| choice["name"] == *wanted || choice["id"] == *wanted);
    found.map(|choice| choice["name"].clone()).ok_or_else(|| {
        let message = format!("Insufficient permissions to create new select option \"{wanted}\"");
        Failure::invalid("INVALID_MULTIPLE_CHOICE_OPTIONS", message)
    })
}

fn person(who: &Json) -> Option<Json> {
    Some(json!({ "id": who["id"].as_str().filter(|id| id.starts_with("usr"))? }))
}

fn link(base: &Base, field: &Field, id: &Json) -> Answer {
    let text =
        id.as_str().filter(|id| id.starts_with("rec") && id.len() == 17).ok_or_else(|| {
            Failure::invalid("INVALID_RECORD_ID", format!("Value {id} is not a valid record ID."))
        })?;
    let holder = base.holder(text).ok_or_else(|| Failure::no_row(text))?;
    if field.options["linkedTableId"] != base.tables[holder].id {
        let message = format!("Record ID {text} belongs to another table than the field links to");
        return Err(Failure::invalid("ROW_TABLE_DOES_NOT_MATCH_LINKED_TABLE", message));
    }
    Ok(id.clone())
}

/// A file is kept by its id, which has to be in the cell still, or added by its URL.
fn attachment(field: &Field, file: &Json, old: &Json) -> Answer {
    let stored = match (file.get("id"), file["url"].as_str()) {
        (Some(id), _) => old.as_array().into_iter().flatten().find(|old| old["id"] == *id).cloned(),
        (None, Some(url)) => {
            let name = file["filename"].as_str().or(url.rsplit('/').next());
            Some(
                json!({ "id": new_id("att", &mut fastrand::Rng::new()), "url": url, "filename": name }),
            )
        }
        (None, None) => None,
    };
    stored.ok_or_else(|| {
        let message = format!("Invalid attachment object for field {}: {file}", field.name);
        Failure::invalid("INVALID_ATTACHMENT_OBJECT", message)
    })
}
