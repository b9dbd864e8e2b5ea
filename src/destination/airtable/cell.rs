//! Cells to and from Airtable's JSON.

use std::collections::HashMap;

use compact_str::CompactString;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::error::{Error, Result};
use crate::model::{Barcode, Cells, Field, FieldId, Kind, Record, RecordId, Table, Value};

#[derive(Deserialize)]
pub struct WireRecord {
    pub id: RecordId,
    /// By field id. A deleted record has none.
    #[serde(default)]
    pub fields: HashMap<CompactString, Json>,
}

impl WireRecord {
    /// A cell that cannot be read is an error: taken as empty, it would be overwritten unsaved.
    pub fn decode(self, fields: &[&Field]) -> Result<Record> {
        let mut cells = Vec::with_capacity(self.fields.len().min(fields.len()));
        for field in fields {
            let Some(json) = self.fields.get(field.id.as_str()) else { continue };
            let value = decode(field.kind, json).ok_or_else(|| {
                let (name, kind) = (&field.name, field.kind);
                Error::new(format!("{name} of record {} does not hold a {kind} value", self.id))
                    .hint("if the field's type was just changed, try again")
            })?;
            cells.extend((!value.is_empty()).then_some((field.id, value)));
        }
        Ok(Record { id: self.id, cells: cells.into_iter().collect() })
    }
}

pub fn decode(kind: Kind, json: &Json) -> Option<Value> {
    let text = |json: &Json| json.as_str().map(Value::text);
    let person = |json: &Json| text(&json["id"]);
    let set = |item: &dyn Fn(&Json) -> Option<Value>| {
        json.as_array()?.iter().map(item).collect::<Option<Vec<_>>>().map(Value::set)
    };
    match kind {
        _ if json.is_null() => Some(Value::Empty),
        Kind::Text | Kind::LongText | Kind::Date | Kind::DateTime | Kind::Select => text(json),
        // The server ends rich text with a newline, even when there is no text.
        Kind::RichText => Some(Value::text(json.as_str()?.trim_end_matches('\n'))),
        Kind::Number | Kind::Currency | Kind::Percent | Kind::Duration | Kind::Rating => {
            json.as_f64().map(Value::number)
        }
        Kind::Checkbox => json.as_bool().map(Value::checkbox),
        Kind::MultiSelect | Kind::Links => set(&text),
        Kind::Collaborator => person(json),
        Kind::Collaborators => set(&person),
        Kind::Barcode if json["text"].as_str().is_none_or(str::is_empty) => {
            json.is_object().then_some(Value::Empty)
        }
        Kind::Barcode => {
            Barcode::deserialize(json).ok().map(|barcode| Value::Barcode(barcode.into()))
        }
        Kind::Attachments => set(&|file| text(&file["filename"])),
        Kind::Computed => Some(Value::text(&json.to_string())),
    }
}

pub fn encode(table: &Table, cells: &Cells) -> Map<String, Json> {
    let cell = |(id, value): (FieldId, &Value)| {
        let json = match (table.field(id).map(|field| field.kind), value) {
            // `null` clears every type; `""` and `0` do not.
            (_, Value::Empty) => Json::Null,
            (_, Value::Barcode(barcode)) => json!(barcode),
            (Some(Kind::Collaborator), id) => json!({ "id": id }),
            (Some(Kind::Collaborators), ids) => {
                ids.items().iter().map(|id| json!({ "id": id })).collect()
            }
            (_, plain) => json!(plain),
        };
        (id.to_string(), json)
    };
    cells.iter().map(cell).collect()
}
