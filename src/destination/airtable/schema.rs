//! A base's schema as Airtable sends it.

use serde::Deserialize;

use crate::model::{Field, FieldId, Kind, Schema, Table, TableId, View};

#[derive(Deserialize)]
pub struct Reply {
    tables: Vec<WireTable>,
}

#[derive(Deserialize)]
struct WireTable {
    id: TableId,
    name: String,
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
    /// Left loose, because the options of a type that is not known can have any shape.
    #[serde(default)]
    options: serde_json::Value,
}

impl From<Reply> for Schema {
    fn from(reply: Reply) -> Self {
        let table = |WireTable { id, name, fields, views }| Table {
            id,
            name,
            fields: fields.into_iter().map(Field::from).collect(),
            views,
        };
        Self { tables: reply.tables.into_iter().map(table).collect() }
    }
}

impl From<WireField> for Field {
    fn from(WireField { id, name, kind, options }: WireField) -> Self {
        let choices = options["choices"].as_array().into_iter().flatten();
        let options =
            choices.filter_map(|choice| Some(choice["name"].as_str()?.to_owned())).collect();
        Self { id, name, kind: kind_of(&kind), options }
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
