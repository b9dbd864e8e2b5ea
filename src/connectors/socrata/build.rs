//! Creating, publishing and sharing a dataset.

use std::collections::HashSet;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value as Json, json};
use unicode_normalization::UnicodeNormalization;

use super::Socrata;
use super::fault::{self, Cause, Fault};
use super::schema::{Column, api_name};
use crate::connectors::{CreateTableError, FieldSpec, SchemaWriter};
use crate::error::{Error, Result};
use crate::model::{Event, Field, Kind, NewField, Step, Table, TableId};
use crate::text::fold;

/// The column types that `type` can name. Each entry has Socrata's name first, then its aliases.
const TYPES: &[&[&str]] = &[
    &["text"],
    &["number"],
    &["checkbox"],
    &["calendar_date", "floating_timestamp"],
    &["date", "fixed_timestamp"],
    &["url"],
    &["point"],
    &["line"],
    &["polygon"],
    &["multipoint"],
    &["multiline"],
    &["multipolygon"],
    &["location"],
];

#[async_trait]
impl SchemaWriter for Socrata {
    fn design(&self, field_specs: &[FieldSpec<'_>]) -> Vec<Result<Option<NewField>>> {
        let mut taken = HashSet::new();
        let names: Vec<String> =
            field_specs.iter().map(|field_spec| field_name(field_spec.name, &mut taken)).collect();
        let design = |field_spec: &FieldSpec<'_>, field_name: &str| {
            let FieldSpec { id, name, settings, .. } = field_spec;
            let kind = field_spec.kind(TYPES, type_for)?;
            let mut options = json!({ "fieldName": field_name });
            if let (Some("point"), Some(address), None) = (kind, &settings.address, &settings.lat) {
                let is_address_column = |other: &FieldSpec<'_>| {
                    other.settings.address.is_none()
                        && fold(other.settings.from.as_deref().unwrap_or(other.name))
                            == fold(address)
                };
                if !self.settings.geocoding {
                    let message =
                        format!("the point field {name} gets an address, but `geocoding` is off");
                    return Err(
                        Error::new(message).hint("turn `geocoding` on, or give `lat` and `lon`")
                    );
                }
                let Some(index) = field_specs.iter().position(is_address_column) else {
                    let message = format!(
                        "Socrata can geocode the point field {name} only if its address is a column of the dataset"
                    );
                    let hint = format!(
                        "map `{address}` to a field of its own too, or give `lat` and `lon`"
                    );
                    return Err(Error::new(message).hint(hint));
                };
                let source = &names[index];
                let parameters =
                    json!({ "sources": { "address": source }, "defaults": {}, "version": "v1" });
                options["computationStrategy"] = json!({ "type": "geocoding", "source_columns": [source], "parameters": parameters });
            }
            Ok(kind.map(|kind| NewField {
                id: *id,
                name: (*name).to_owned(),
                kind: kind.to_owned(),
                options,
            }))
        };
        field_specs
            .iter()
            .zip(&names)
            .map(|(field_spec, field_name)| design(field_spec, field_name))
            .collect()
    }

    fn preview(&self, new: &NewField) -> Field {
        let unknown = |_| Field {
            id: new.id,
            name: new.name.clone(),
            kind: Kind::Computed,
            details: <_>::default(),
        };
        serde_json::from_value::<Column>(column(new))
            .map_or_else(unknown, |column| column.field(new.id, self.settings.geocoding))
    }

    fn finishing_steps(&self, fields: &[NewField], key: &[String]) -> Vec<Step> {
        let can_be_identifier = |field: &&NewField| {
            matches!(key, [only] if fold(only) == fold(&field.name))
                && matches!(field.kind.as_str(), "text" | "number")
        };
        let needs_geocoding = |field: &NewField| {
            is_computed(field) || (field.kind == "location" && self.settings.geocoding)
        };
        let mut steps = Vec::new();
        if let Some(field) = fields.iter().find(can_be_identifier) {
            steps.push(Step::Identifier { field: field.name.clone() });
        }
        if fields.iter().any(needs_geocoding) {
            steps.push(Step::Geocode);
        }
        steps.extend([Step::Publish, Step::MakePublic]);
        steps
    }

    /// A computed column is added in a later step, since the columns that it refers to have to exist first.
    async fn create_table(
        &self,
        name: &str,
        fields: &[&NewField],
    ) -> Result<TableId, CreateTableError> {
        let columns: Json =
            fields.iter().filter(|field| !is_computed(field)).map(|field| column(field)).collect();
        let request =
            self.client.request(Method::POST, &["api", "views.json"]).query(&[("nbe", "true")]);
        let created = self
            .call(request.json(&json!({ "name": name, "columns": columns })))
            .await
            .and_then(|response| {
                let id = fault::parse::<Json>(&response)?["id"].as_str().map(TableId::from);
                id.ok_or_else(|| fault::unfinished(&response))
            });
        created.map_err(|fault| CreateTableError {
            may_exist: matches!(fault.cause, Cause::Unavailable | Cause::Unclear | Cause::Saved),
            error: fault.while_trying(&format!("create the dataset {name}")),
        })
    }

    async fn apply_step(&self, table: &Table, step: &Step) -> Result<Option<String>> {
        let id = table.id.as_str();
        let failed = |fault: Fault| fault.while_trying(&format!("{step} ({})", table.id));
        let send = async |method: Method, path: &[&str], body: Json| {
            self.fetch(|| {
                self.client.request(method.clone(), &[&["api", "views"], path].concat()).json(&body)
            })
            .await
            .map(drop)
            .map_err(failed)
        };
        match step {
            Step::Table { .. } => {}
            Step::Field(field) => {
                let request = self.client.request(Method::POST, &["api", "views", id, "columns"]);
                self.call(request.json(&column(field))).await.map_err(failed)?;
            }
            Step::Identifier { field } => {
                let view = self.view(table.id).await?;
                let name = table.field_named(field).map(api_name);
                let column = view["columns"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|column| column["fieldName"].as_str() == name);
                // The request replaces all of the metadata, so the existing entries are sent too.
                let mut metadata = view["metadata"].as_object().cloned().unwrap_or_default();
                metadata.insert("rowIdentifier".to_owned(), json!(name));
                let body = json!({ "rowIdentifierColumnId": column.map(|column| &column["id"]), "metadata": metadata });
                send(Method::PUT, &[&format!("{id}.json")], body).await?;
            }
            Step::Geocode => self.await_geocoding(table).await.map_err(failed)?,
            Step::Publish => {
                let is_published = async || {
                    Ok::<_, Error>(self.view(table.id).await?["publicationStage"] == "published")
                };
                // If the first attempt worked but its response was lost, the retry is refused.
                if let Err(error) = send(Method::POST, &[id, "publication.json"], json!({})).await
                    && !is_published().await?
                {
                    return Err(error);
                }
            }
            Step::MakePublic => {
                send(Method::PUT, &[id, "permissions"], json!({ "scope": "public" })).await?;
                if self.get(&["api", "views", id, "permissions"]).await.map_err(failed)?["scope"]
                    != "public"
                {
                    return Ok(Some(
                        "the dataset stays private until someone at the site approves making it public".to_owned(),
                    ));
                }
            }
        }
        Ok(None)
    }
}

impl Socrata {
    /// Waits until all rows are geocoded. The deadline is extended whenever fewer rows are pending than ever before.
    async fn await_geocoding(&self, table: &Table) -> Result<(), Fault> {
        let path = ["api", "geocoding", table.id.as_str()];
        let mut backoff = self.backoff();
        let mut fewest: Option<u64> = None;
        loop {
            let response = self
                .fetch(|| self.client.request(Method::GET, &path).query(&[("method", "pending")]))
                .await?;
            let pending = fault::parse::<Json>(&response)?["view"].as_u64().unwrap_or(0);
            if pending == 0 {
                return Ok(());
            }
            match fewest {
                None => (self.events)(Event::Waiting {
                    reason: format!("Socrata has {pending} rows to geocode"),
                    time: None,
                }),
                Some(fewest) if pending < fewest => backoff.extend(self.settings.timeout),
                Some(_) => {}
            }
            fewest = Some(pending.min(fewest.unwrap_or(pending)));
            if !backoff.sleep(None).await {
                return Err(fault::new(
                    Cause::Busy,
                    &format!("{pending} rows are still waiting to be geocoded"),
                    &response,
                    "apply again later to continue from this step",
                ));
            }
        }
    }
}

fn is_computed(field: &NewField) -> bool {
    field.options.get("computationStrategy").is_some()
}

fn column(field: &NewField) -> Json {
    let mut column = field.options.as_object().cloned().unwrap_or_default();
    column.extend([
        ("name".to_owned(), json!(field.name)),
        ("dataTypeName".to_owned(), json!(field.kind)),
    ]);
    column.into()
}

/// Makes a column's API name from lowercase letters, digits and `_`. The name differs from all in `taken`,
/// and is added to it.
fn field_name(name: &str, taken: &mut HashSet<String>) -> String {
    let plain: String = name.nfkd().filter(char::is_ascii).collect::<String>().to_ascii_lowercase();
    let mut stem = plain
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_");
    if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
        stem = format!("column_{stem}").trim_end_matches('_').to_owned();
    }
    let mut candidate = stem.clone();
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{stem}_{number}");
    }
    candidate
}

/// The column type to create for values of this kind, if Socrata has one.
fn type_for(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        _ if kind.is_decimal() => "number",
        Kind::Checkbox => "checkbox",
        Kind::Date | Kind::LocalTime => "calendar_date",
        Kind::DateTime => "date",
        Kind::Url => "url",
        Kind::Point => "point",
        Kind::Line => "line",
        Kind::Polygon => "polygon",
        Kind::MultiPoint => "multipoint",
        Kind::MultiLine => "multiline",
        Kind::MultiPolygon => "multipolygon",
        Kind::Location => "location",
        Kind::MultiSelect | Kind::Attachments => return None,
        _ => "text",
    })
}
