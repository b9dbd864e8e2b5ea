//! Cells as plain JSON, for a table that is a source.

use serde_json::{Value as Json, json};

use super::AirtableDialect;
use super::cell::WireRecord;
use crate::connectors::Exported;
use crate::error::Result;
use crate::formats::json_rows::{absent_mark, error_mark};
use crate::model::{Dialect, Field, Kind};

pub fn export(wire: WireRecord, fields: &[&Field]) -> Result<Exported> {
    let value = |field: &&Field| match (wire.cell(field.id), field.kind) {
        (Some(json), _) => plain(json),
        (None, Kind::Checkbox) => false.into(),
        (None, _) => Json::Null,
    };
    let values = fields.iter().map(value).collect();
    Ok(Exported { record: wire.decode(fields)?, values })
}

/// The id that Airtable gives as the creator or the last editor if it does not know who that was.
const UNKNOWN_USER: &str = "usrUNKNOWN0000000";

/// Reduces a cell to the value that a source would give.
fn plain(json: &Json) -> Json {
    let text = |name| json.get(name).and_then(Json::as_str);
    match json {
        // A lookup field can hold nested lists, which are flattened, and nulls for blank cells.
        Json::Array(items) => {
            let flatten = |item| match plain(item) {
                Json::Array(inner) => inner,
                Json::Null => Vec::new(),
                single => vec![single],
            };
            items.iter().flat_map(flatten).collect()
        }
        Json::Object(members) => {
            match (text("state"), text("id"), text("error").or(text("specialValue"))) {
                (.., Some(error)) => error_mark(error),
                // Generated text.
                (Some("loading"), ..) => absent_mark(),
                (Some("error"), ..) => match text("errorType") {
                    Some("emptyDependency") => Json::Null,
                    error => error_mark(error.unwrap_or("an error")),
                },
                (Some(_), ..) => json["value"].clone(),
                _ if members.contains_key("filename") => {
                    json!({ "id": json["id"], "url": json["url"], "filename": json["filename"] })
                }
                (_, Some(UNKNOWN_USER), _) => Json::Null,
                // A group of collaborators has no address, and neither has a person whom the token may not see.
                (_, Some(id), _) if AirtableDialect.is_collaborator_id(id) => {
                    text("email").unwrap_or(id).into()
                }
                // The source of a synced record.
                (_, Some(id), _) => text("email").or(text("name")).unwrap_or(id).into(),
                // A button.
                _ if members.contains_key("label") => json["url"].clone(),
                _ if members.is_empty() => Json::Null,
                _ => json.clone(),
            }
        }
        _ => json.clone(),
    }
}
