//! The config's JSON Schema, for editors, generated from its types.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::TopLevel;
use crate::connectors::{Connector, Registry};

pub fn json_schema(connectors: &Registry) -> Json {
    let mut generator = SchemaSettings::draft07().into_generator();
    let source = one_of_kinds(&connectors.sources, &mut generator);
    let destination = one_of_kinds(&connectors.destinations, &mut generator);
    let mut schema = generator.into_root_schema_for::<TopLevel>();
    if let Some(Json::Object(sync)) = schema.pointer_mut("/definitions/SyncSettings/properties") {
        sync.insert("source".to_owned(), source);
        sync.insert("destination".to_owned(), destination);
    }
    RecursiveTransform(loosen).transform(&mut schema);
    schema.insert("title".to_owned(), "rowplan config".into());
    schema.to_value()
}

fn one_of_kinds<T: ?Sized>(connectors: &[Connector<T>], generator: &mut SchemaGenerator) -> Json {
    let kinds: Json = connectors
        .iter()
        .map(|connector| (connector.name, (connector.json_schema)(generator).to_value()))
        .collect();
    json!({ "type": "object", "properties": kinds, "additionalProperties": false })
}

/// Every scalar is read as text, so a name can be a number, and a number or a flag can be `${NAME}`.
fn loosen(schema: &mut Schema) {
    // These describe the Rust types, and would mislead someone who edits a config.
    for key in ["default", "format", "description"] {
        schema.remove(key);
    }
    let Some(kind) = schema.get("type").map(|kinds| kinds.get(0).unwrap_or(kinds).clone()) else {
        return;
    };
    match kind.as_str() {
        Some("integer" | "boolean") => {
            schema.insert("type".to_owned(), json!([kind, "string"]));
            schema.insert("pattern".to_owned(), r"\$\{|^(\d+|yes|no|on|off)$".into());
        }
        Some("string") => {
            schema.insert("type".to_owned(), json!(["string", "number", "boolean"]));
        }
        _ => {}
    }
}
