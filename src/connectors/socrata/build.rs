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
        let design = |(field_spec @ FieldSpec { id, name, settings, .. }, field_name): (
            &FieldSpec<'_>,
            &String,
        )| {
            let kind = field_spec.kind(TYPES, type_for)?;
            let mut options = json!({ "fieldName": field_name });
            if let (Some("point"), Some(address), None) = (kind, &settings.address, &settings.lat) {
                let holds_it = |it: &FieldSpec<'_>| {
                    it.settings.address.is_none()
                        && fold(it.settings.from.as_deref().unwrap_or(it.name)) == fold(address)
                };
                let source = field_specs.iter().position(holds_it).filter(|_| self.settings.geocoding).map(|at| &names[at]).ok_or_else(|| {
                    Error::new(format!("Socrata can find the point {name} only with `geocoding` on, from a column of the dataset"))
                        .hint(format!("map `{address}` to a field of its own too, or give `lat` and `lon`"))
                })?;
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
        field_specs.iter().zip(&names).map(design).collect()
    }

    fn preview(&self, new: &NewField) -> Field {
        let unknown = |_| Field {
            id: new.id,
            name: new.name.clone(),
            kind: Kind::Computed,
            details: <_>::default(),
        };
        serde_json::from_value::<Column>(column(new))
            .map_or_else(unknown, |it| it.field(new.id, self.settings.geocoding))
    }

    fn finishing(&self, fields: &[NewField], key: &[String]) -> Vec<Step> {
        let identifies = |it: &&NewField| {
            matches!(key, [only] if fold(only) == fold(&it.name))
                && matches!(it.kind.as_str(), "text" | "number")
        };
        let identifier = fields
            .iter()
            .find(identifies)
            .map(|field| Step::Identifier { field: field.name.clone() });
        let geocodes = fields
            .iter()
            .any(|it| is_computed(it) || (it.kind == "location" && self.settings.geocoding));
        identifier
            .into_iter()
            .chain(geocodes.then_some(Step::Geocode))
            .chain([Step::Publish, Step::MakePublic])
            .collect()
    }

    /// A computed column is left to a step of its own, since it names columns that have to exist.
    async fn create_table(
        &self,
        name: &str,
        fields: &[&NewField],
    ) -> Result<TableId, CreateTableError> {
        let columns: Json =
            fields.iter().filter(|field| !is_computed(field)).map(|field| column(field)).collect();
        let request =
            self.client.request(Method::POST, &["api", "views.json"]).query(&[("nbe", "true")]);
        let made = self
            .call(request.json(&json!({ "name": name, "columns": columns })))
            .await
            .and_then(|response| {
                let id = fault::parse::<Json>(&response)?["id"].as_str().map(TableId::from);
                id.ok_or_else(|| fault::unfinished(&response))
            });
        made.map_err(|fault| CreateTableError {
            may_exist: matches!(fault.cause, Cause::Unavailable | Cause::Unclear | Cause::Saved),
            error: fault.while_trying(&format!("create the dataset {name}")),
        })
    }

    async fn take(&self, table: &Table, step: &Step) -> Result<Option<String>> {
        let (id, failed) = (table.id.as_str(), |fault: Fault| {
            fault.while_trying(&format!("{step} ({})", table.id))
        });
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
                let (view, name) =
                    (self.view(table.id).await?, table.field_named(field).map(api_name));
                let column = view["columns"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|it| it["fieldName"].as_str() == name);
                // The metadata is replaced whole.
                let mut metadata = view["metadata"].as_object().cloned().unwrap_or_default();
                metadata.insert("rowIdentifier".to_owned(), json!(name));
                let body = json!({ "rowIdentifierColumnId": column.map(|it| &it["id"]), "metadata": metadata });
                send(Method::PUT, &[&format!("{id}.json")], body).await?;
            }
            Step::Geocode => self.await_geocoding(table).await.map_err(failed)?,
            Step::Publish => {
                let is_published = async || {
                    Ok::<_, Error>(self.view(table.id).await?["publicationStage"] == "published")
                };
                // A second try of a call whose response was lost is refused, although the first worked.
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
                        "it stays private until someone at the site approves that".to_owned(),
                    ));
                }
            }
        }
        Ok(None)
    }
}

impl Socrata {
    /// For as long as the number of waiting rows keeps falling.
    async fn await_geocoding(&self, table: &Table) -> Result<(), Fault> {
        let (path, mut backoff, mut least) =
            (["api", "geocoding", table.id.as_str()], self.backoff(), None);
        loop {
            let response = self
                .fetch(|| self.client.request(Method::GET, &path).query(&[("method", "pending")]))
                .await?;
            let left = fault::parse::<Json>(&response)?["view"].as_u64().unwrap_or(0);
            match least {
                _ if left == 0 => return Ok(()),
                None => (self.events)(Event::Waiting {
                    reason: format!("Socrata has {left} rows to geocode"),
                    time: None,
                }),
                Some(least) if left < least => backoff.extend(self.settings.timeout),
                Some(_) => {}
            }
            least = Some(left);
            if !backoff.sleep(None).await {
                return Err(fault::new(
                    Cause::Busy,
                    &format!("{left} rows are still waiting"),
                    &response,
                    "apply again later, which goes on from here",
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

/// In lower case, digits and `_`, and unlike those `taken`.
fn field_name(name: &str, taken: &mut HashSet<String>) -> String {
    let plain: String = name.nfkd().filter(char::is_ascii).collect::<String>().to_ascii_lowercase();
    let mut stem = plain
        .split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join("_");
    if !stem.starts_with(|it: char| it.is_ascii_alphabetic()) {
        stem = format!("column_{stem}").trim_end_matches('_').to_owned();
    }
    let mut tries =
        std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
    tries.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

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
