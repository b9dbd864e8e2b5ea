//! Creates tables and fields. Their names must be unique, so a repeated call cannot create a duplicate.

use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Airtable;
use super::fault::{Cause, Fault};
use crate::connectors::{CreateTableError, FieldSpec, SchemaWriter};
use crate::error::{Error, Result};
use crate::http::retry;
use crate::model::{Field, Kind, NewField, Sample, Step, Table, TableId};
use crate::text::fold;

/// The field types that `type` can name. Each entry has Airtable's name first, then its aliases.
const TYPES: &[&[&str]] = &[
    &["singleLineText", "text"],
    &["multilineText", "long text"],
    &["richText"],
    &["number"],
    &["currency"],
    &["percent"],
    &["checkbox"],
    &["date"],
    &["dateTime"],
    &["singleSelect", "select"],
    &["multipleSelects", "multiple select", "multi select"],
    &["email"],
    &["url"],
    &["phoneNumber", "phone"],
    &["duration"],
    &["rating"],
    &["barcode"],
    &["multipleAttachments", "attachments", "attachment"],
    &["singleCollaborator", "collaborator"],
    &["multipleCollaborators", "collaborators"],
];

#[derive(Deserialize)]
struct Created {
    id: TableId,
}

#[async_trait]
impl SchemaWriter for Airtable {
    fn design(&self, field_specs: &[FieldSpec<'_>]) -> Vec<Result<Option<NewField>>> {
        let design = |field_spec @ FieldSpec { id, name, sample, .. }: &FieldSpec<'_>| {
            let kind = field_spec.kind(TYPES, type_for)?;
            Ok(kind.map(|kind| NewField {
                id: *id,
                name: (*name).to_owned(),
                kind: kind.to_owned(),
                options: options(kind, sample),
            }))
        };
        field_specs.iter().map(design).collect()
    }

    fn preview(&self, field: &NewField) -> Field {
        field.into()
    }

    async fn create_table(
        &self,
        name: &str,
        fields: &[&NewField],
    ) -> Result<TableId, CreateTableError> {
        // The first field becomes the primary field, and only some types can be primary.
        let mut fields = fields.to_vec();
        let can_be_primary = |field: &&NewField| {
            let kind = Field::from(*field).kind;
            !kind.is_set()
                && !matches!(
                    kind,
                    Kind::Checkbox
                        | Kind::Select
                        | Kind::RichText
                        | Kind::Collaborator
                        | Kind::Rating
                )
        };
        if let Some(first) = fields.iter().position(can_be_primary) {
            fields[..=first].rotate_right(1);
        }
        let body =
            json!({ "name": name, "fields": fields.into_iter().map(definition).collect::<Json>() });
        self.define(&[], &body, &format!("create table {name}")).await
    }

    async fn apply_step(&self, table: &Table, step: &Step) -> Result<Option<String>> {
        let field = step
            .as_field()
            .ok_or_else(|| Error::new(format!("Airtable cannot {step}")).hint("plan again"))?;
        let what = format!("add the field {} to {}", field.name, table.name);
        self.define(&[table.id.as_str(), "fields"], &definition(field), &what)
            .await
            .map(|_| None)
            .map_err(|failure| failure.error)
    }
}

impl Airtable {
    /// Creates a table or a field. Only a call that hit the rate limit is retried.
    async fn define(
        &self,
        subpath: &[&str],
        body: &Json,
        what: &str,
    ) -> Result<TableId, CreateTableError> {
        let path = [&["v0", "meta", "bases", &self.address.base, "tables"], subpath].concat();
        let mut retries = 0..self.settings.rate_limit_max_retries;
        let wait_after = |result: &Result<Created, Fault>| {
            let is_rate_limited =
                result.as_ref().is_err_and(|fault| fault.cause == Cause::RateLimit);
            (is_rate_limited && retries.next().is_some()).then_some(Duration::ZERO)
        };
        let attempt =
            |_| self.call_when_permitted(self.client.request(Method::POST, &path).json(body));
        match retry(attempt, wait_after).await {
            Ok(Created { id }) => Ok(id),
            Err(fault) => Err(CreateTableError {
                may_exist: fault.cause == Cause::Unclear,
                error: fault.while_trying(what, "schema.bases:write"),
            }),
        }
    }
}

fn definition(field: &NewField) -> Json {
    let mut definition = json!({ "name": field.name, "type": field.kind });
    if !field.options.is_null() {
        definition["options"] = field.options.clone();
    }
    definition
}

/// The field type to create for values of this kind, if Airtable has one.
fn type_for(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::LongText => "multilineText",
        Kind::Number => "number",
        Kind::Currency => "currency",
        Kind::Percent => "percent",
        Kind::Checkbox => "checkbox",
        Kind::Date => "date",
        Kind::DateTime | Kind::LocalTime => "dateTime",
        Kind::MultiSelect => "multipleSelects",
        Kind::Attachments => "multipleAttachments",
        Kind::Url | Kind::Location => return None,
        _ => "singleLineText",
    })
}

fn options(kind: &str, sample: &Sample) -> Json {
    let precision = sample.decimals.min(7);
    let date_format = json!({ "name": "iso" });
    match kind {
        "number" | "percent" => json!({ "precision": precision }),
        "currency" => {
            json!({ "precision": precision.max(2), "symbol": sample.currency.unwrap_or("$") })
        }
        "checkbox" => json!({ "icon": "check", "color": "greenBright" }),
        "date" => json!({ "dateFormat": date_format }),
        "dateTime" => {
            json!({ "dateFormat": date_format, "timeFormat": { "name": "24hour" }, "timeZone": "utc" })
        }
        "duration" => json!({ "durationFormat": "h:mm:ss" }),
        "rating" => json!({ "max": 5, "icon": "star", "color": "yellowBright" }),
        "singleSelect" | "multipleSelects" => {
            let mut names = IndexMap::new();
            for name in &sample.names {
                names.entry(fold(name)).or_insert(json!({ "name": name }));
            }
            json!({ "choices": names.into_values().collect::<Json>() })
        }
        _ => Json::Null,
    }
}
