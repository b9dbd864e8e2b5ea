//! Cells as plain JSON, for a table that is a source.

use serde_json::{Value as Json, json};

use super::cell::WireRecord;
use crate::connectors::Exported;
use crate::error::Result;
use crate::model::{Field, Kind};

pub fn export(wire: WireRecord, fields: &[&Field]) -> Result<Exported> {
    let value = |field: &&Field| match (wire.cell(field.id), field.kind) {
        (Some(json), _) => plain(json),
        (None, Kind::Checkbox) => false.into(),
        (None, _) => Json::Null,
    };
    let values = fields.iter().map(value).collect();
    Ok(Exported { record: wire.decode(fields)?, values })
}

/// Reduces a cell to the value that a source would give. A formula's error stays an object, so that no field
/// accepts it as a value.
fn plain(json: &Json) -> Json {
    let has = |name| json.get(name).is_some();
    match json {
        // A lookup field can hold nested lists, which are flattened.
        Json::Array(items) => {
            let flatten = |item| match plain(item) {
                Json::Array(inner) => inner,
                single => vec![single],
            };
            items.iter().flat_map(flatten).collect()
        }
        _ if has("filename") => {
            json!({ "id": json["id"], "url": json["url"], "filename": json["filename"] })
        }
        _ if has("email") => json["email"].clone(),
        // A group of collaborators.
        _ if has("id") && has("name") => json["id"].clone(),
        // A button.
        _ if has("label") => json["url"].clone(),
        // Generated text.
        _ if has("state") && json["state"] != "error" => json["value"].clone(),
        _ => json.clone(),
    }
}
