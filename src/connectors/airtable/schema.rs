//! A base's schema as Airtable sends it.

use serde::Deserialize;

use crate::model::{Details, Field, FieldId, Kind, Linked, NewField, Schema, Table, TableId, View};

#[derive(Deserialize)]
pub struct Response {
    tables: Vec<WireTable>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireTable {
    id: TableId,
    name: String,
    primary_field_id: Option<FieldId>,
    fields: Vec<WireField>,
    #[serde(default)]
    views: Vec<View>,
}

#[derive(Deserialize)]
struct WireField {
    id: FieldId,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    /// Kept as raw JSON, because the options of an unknown field type can have any shape.
    #[serde(default)]
    options: serde_json::Value,
}

impl From<Response> for Schema {
    fn from(response: Response) -> Self {
        let table = |WireTable { id, name, primary_field_id, fields, views }| {
            let mut fields: Vec<Field> = fields.into_iter().map(Field::from).collect();
            fields.sort_by_key(|field| Some(field.id) != primary_field_id);
            Table { id, name, fields, identifier: None, views }
        };
        Self { tables: response.tables.into_iter().map(table).collect() }
    }
}

impl From<&NewField> for Field {
    fn from(NewField { id, name, kind, options }: &NewField) -> Self {
        WireField { id: *id, name: name.clone(), kind: kind.clone(), options: options.clone() }
            .into()
    }
}

impl From<WireField> for Field {
    fn from(WireField { id, name, kind, options }: WireField) -> Self {
        let text = |pointer: &str| options.pointer(pointer).and_then(serde_json::Value::as_str);
        let choices = options["choices"].as_array().into_iter().flatten();
        let details = Details {
            option_ids: (choices.clone())
                .filter_map(|choice| {
                    Some((choice["name"].as_str()?.to_owned(), choice["id"].as_str()?.to_owned()))
                })
                .collect(),
            options: choices
                .filter_map(|choice| Some(choice["name"].as_str()?.to_owned()))
                .collect(),
            linked: text("/linkedTableId").map(|table| Linked {
                table: table.into(),
                inverse: text("/inverseLinkFieldId").map(Into::into),
                single: options["prefersSingleRecordLink"] == true,
            }),
            looked_up: text("/result/options/linkedTableId").map(Into::into),
            result: match kind.as_str() {
                "autoNumber" | "count" => Some(Kind::Number),
                _ => text("/result/type")
                    .map(kind_of)
                    .filter(|kind| kind.is_decimal() || kind.has_date()),
            },
            zone: text("/timeZone")
                .filter(|zone| !matches!(*zone, "utc" | "client"))
                .map(str::to_owned),
            is_url: kind == "url",
            max_rating: options["max"].as_u64().and_then(|max| max.try_into().ok()),
            in_minutes: text("/durationFormat").is_none_or(|format| format == "h:mm"),
            ..Details::default()
        };
        Self { id, name, kind: kind_of(&kind), details }
    }
}

fn kind_of(name: &str) -> Kind {
    match name {
        "singleLineText" | "email" | "url" | "phoneNumber" => Kind::Text,
        "multilineText" => Kind::LongText,
        "richText" => Kind::RichText,
        "number" => Kind::Number,
        "currency" => Kind::Currency,
        "percent" => Kind::Percent,
        "duration" => Kind::Duration,
        "rating" => Kind::Rating,
        "checkbox" => Kind::Checkbox,
        "date" => Kind::Date,
        "dateTime" => Kind::DateTime,
        "singleSelect" => Kind::Select,
        "multipleSelects" => Kind::MultiSelect,
        "singleCollaborator" => Kind::Collaborator,
        "multipleCollaborators" => Kind::Collaborators,
        "barcode" => Kind::Barcode,
        "multipleRecordLinks" => Kind::Links,
        "multipleAttachments" => Kind::Attachments,
        _ => Kind::Computed,
    }
}
