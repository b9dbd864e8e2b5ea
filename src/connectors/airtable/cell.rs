//! Cells to and from Airtable's JSON.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::AirtableDialect;
use crate::error::{Error, Result};
use crate::model::{
    Barcode, Cells, Dialect, Field, FieldId, File, FileSource, Kind, Record, RecordId, Ref, Table,
    Value,
};

/// A record as Airtable sends it.
#[derive(Deserialize)]
pub struct WireRecord {
    pub id: RecordId,
    /// Absent in the response to a delete.
    #[serde(default)]
    fields: ustr::UstrMap<Json>,
    #[serde(rename = "commentCount")]
    pub comments: Option<u32>,
}

impl WireRecord {
    pub fn cell(&self, field: FieldId) -> Option<&Json> {
        self.fields.get(&field.interned())
    }

    /// A cell that cannot be decoded is an error. If it were treated as empty, it could be overwritten without
    /// its value being saved for a revert.
    pub fn decode(self, fields: &[&Field]) -> Result<Record> {
        let mut cells = Vec::with_capacity(self.fields.len().min(fields.len()));
        for field in fields {
            let Some(json) = self.cell(field.id) else { continue };
            let value = decode(field, json).ok_or_else(|| {
                let (name, kind) = (&field.name, field.kind);
                Error::new(format!("{name} of record {} does not hold a {kind} value", self.id))
                    .hint("if the field's type was just changed, try again")
            })?;
            if !value.is_empty() {
                cells.push((field.id, value));
            }
        }
        Ok(Record { id: self.id, cells: cells.into_iter().collect(), comments: self.comments })
    }
}

/// Returns `None` if `json` is not a value of the field's type.
pub fn decode(field: &Field, json: &Json) -> Option<Value> {
    let text = |json: &Json| json.as_str().map(Value::text);
    // A group has no e-mail address, so its id is used.
    let person = |json: &Json| {
        json["email"]
            .as_str()
            .map(|email| Value::text(&email.to_lowercase()))
            .or_else(|| text(&json["id"]))
    };
    let set = |item: &dyn Fn(&Json) -> Option<Value>| {
        json.as_array()?.iter().map(item).collect::<Option<Vec<_>>>().map(Value::set)
    };
    match field.kind {
        _ if json.is_null() => Some(Value::Empty),
        Kind::Text | Kind::LongText | Kind::Date | Kind::DateTime | Kind::Select => text(json),
        // The server ends rich text with a newline, even when there is no text.
        Kind::RichText => Some(Value::text(json.as_str()?.trim_end_matches('\n'))),
        Kind::Number | Kind::Currency | Kind::Percent | Kind::Duration | Kind::Rating => {
            json.as_f64().map(Value::number)
        }
        Kind::Checkbox => json.as_bool().map(Value::checkbox),
        Kind::MultiSelect => set(&text),
        Kind::Links => set(&|id| Some(Value::link(Ref::Id(id.as_str()?.into()), ""))),
        Kind::Collaborator => person(json),
        Kind::Collaborators => set(&person),
        Kind::Barcode if json["text"].as_str().is_none_or(str::is_empty) => {
            json.is_object().then_some(Value::Empty)
        }
        Kind::Barcode => {
            Barcode::deserialize(json).ok().map(|barcode| Value::Barcode(barcode.into()))
        }
        Kind::Attachments => set(&file),
        // A computed field. The remaining kinds do not occur in Airtable.
        _ => Some(computed(json, field.holds())),
    }
}

fn file(json: &Json) -> Option<Value> {
    let file = File {
        name: json["filename"].as_str().unwrap_or_default().to_owned(),
        id: Some(json["id"].as_str()?.into()),
        size: json["size"].as_u64(),
        source: None,
        download: json["url"].as_str().map(str::to_owned),
    };
    Some(file.into())
}

/// Decodes a computed cell only as far as a key or a link's name needs. An error, or a list of several values,
/// identifies no record and so counts as empty.
fn computed(json: &Json, result: Kind) -> Value {
    match json {
        Json::Array(items) if items.len() == 1 => computed(&items[0], result),
        Json::String(text) if result == Kind::Date => {
            Value::text(text.split('T').next().unwrap_or_default())
        }
        Json::String(text) => Value::text(text),
        Json::Number(number) if result.is_decimal() => {
            number.as_f64().map_or(Value::Empty, Value::number)
        }
        Json::Number(number) => Value::text(&number.to_string()),
        _ => Value::Empty,
    }
}

pub fn encode(table: &Table, cells: &Cells) -> Map<String, Json> {
    cells
        .iter()
        .map(|(id, value): (FieldId, &Value)| (id.to_string(), encode_value(table.kind(id), value)))
        .collect()
}

fn encode_value(kind: Option<Kind>, value: &Value) -> Json {
    match value {
        // `null` clears every type; `""` and `0` do not.
        Value::Empty => Json::Null,
        Value::Set(items) => items.iter().map(|item| encode_value(kind, item)).collect(),
        Value::Barcode(barcode) => json!(barcode),
        Value::Link(link) => json!(link.to),
        Value::File(file) => match (&file.id, file.source.as_ref().and_then(FileSource::url)) {
            (None, Some(url)) => json!({ "url": url, "filename": file.name }),
            (id, _) => json!({ "id": id }),
        },
        Value::Text(collaborator)
            if matches!(kind, Some(Kind::Collaborator | Kind::Collaborators)) =>
        {
            match collaborator.as_str() {
                address if address.contains('@') => json!({ "email": address }),
                id if AirtableDialect.is_collaborator_id(id) => {
                    json!({ "id": id })
                }
                name => json!(name),
            }
        }
        plain => json!(plain),
    }
}
