//! What a person does at the table, as a call to each service.

use serde_json::{Value as Json, json};

use crate::setup::{BASE, DATASET};

pub enum Edit<'a> {
    /// A key and a name.
    Add(&'a str, String),
    Set(&'a Json, &'a str, String),
    Comment(&'a Json, String),
    Delete(&'a Json),
}

/// A method, a path and a body.
type Call = (&'static str, String, Json);

impl Edit<'_> {
    pub fn in_airtable(self) -> Call {
        let path = |record: &Json| format!("/v0/{BASE}/Items/{}", record["id"].as_str().unwrap());
        match self {
            Self::Add(key, name) => (
                "POST",
                format!("/v0/{BASE}/Items"),
                json!({ "fields": { "SKU": key, "Name": name } }),
            ),
            Self::Set(record, field, text) => {
                ("PATCH", path(record), json!({ "fields": { field: text } }))
            }
            Self::Comment(record, text) => {
                ("POST", path(record) + "/comments", json!({ "text": text }))
            }
            Self::Delete(record) => ("DELETE", path(record), Json::Null),
        }
    }

    pub fn in_socrata(self) -> Call {
        let row = match self {
            Self::Add(key, name) => json!({ "sku": key, "name": name }),
            Self::Set(record, field, text) => {
                json!({ ":id": record["row"], "sku": record["fields"]["SKU"], field.to_lowercase(): text })
            }
            Self::Delete(record) => {
                json!({ ":id": record["row"], "sku": record["fields"]["SKU"], ":deleted": true })
            }
            Self::Comment(..) => unreachable!("a row has no comments"),
        };
        ("POST", format!("/resource/{DATASET}.json"), json!([row]))
    }
}
