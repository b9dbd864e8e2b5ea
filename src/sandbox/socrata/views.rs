//! A dataset's metadata: creating it, its columns and identifier, publishing and sharing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::failure;
use crate::sandbox::documents::Documents;
use crate::sandbox::failure::Outcome;
use crate::sandbox::request::Request;

#[derive(Default, Serialize, Deserialize)]
pub struct Dataset {
    pub id: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// The field name of the column that identifies a row.
    pub identifier: Option<String>,
    pub is_published: bool,
    pub is_public: bool,
    /// The number of the newest row.
    pub last_row: u32,
    /// Counts the writes. The lag headers use it as the time of the last write, in seconds.
    pub writes: i64,
    /// How many more reads return the rows as they were before the latest writes.
    pub stale_reads: u64,
    /// How many more reads fail because no replica has the dataset yet.
    #[serde(default)]
    pub unavailable_reads: u64,
    /// What a stale read sees of each changed row, by its path. Null means that the row did not exist.
    pub replica: BTreeMap<String, Json>,
    /// After how many more calls its addresses get their coordinates.
    pub geocoding: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    #[serde(default)]
    pub id: usize,
    pub name: String,
    #[serde(default)]
    pub field_name: String,
    pub data_type_name: String,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub computation_strategy: Json,
}

impl Dataset {
    pub fn find(documents: &Documents, id: &str) -> Outcome<Self> {
        let document = documents.get(&format!("dataset/{}", id.trim_end_matches(".json")));
        document
            .and_then(|document| Self::deserialize(document).ok())
            .ok_or_else(|| failure(404, "dataset.missing", "Not found"))
    }

    /// Every call makes a new dataset, even if another has the same name.
    pub fn create(view: &Json, id: Option<&str>) -> Outcome<Self> {
        let half = || (0..4).map(|_| fastrand::digit(36)).collect::<String>();
        let id = id.map_or_else(|| format!("{}-{}", half(), half()), str::to_owned);
        let name =
            view["name"].as_str().ok_or_else(|| invalid("A dataset needs a name"))?.to_owned();
        let mut dataset = Self { id, name, ..Self::default() };
        for column in view["columns"].as_array().into_iter().flatten() {
            dataset.add_column(column)?;
        }
        dataset.identifier = view["metadata"]["rowIdentifier"].as_str().map(str::to_owned);
        Ok(dataset)
    }

    /// Saves the dataset, and returns its metadata as the API shows it.
    pub fn save(&self, documents: &mut Documents) -> Json {
        documents.set(format!("dataset/{}", self.id), json!(self));
        self.view()
    }

    /// The start of the path of each of the dataset's rows.
    pub fn folder(&self) -> String {
        format!("row/{}/", self.id)
    }

    pub fn column(&self, field_name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.field_name == field_name)
    }

    /// If this read is to be stale, counts it and returns the old versions of the changed rows.
    pub fn take_stale_read(&mut self) -> Option<BTreeMap<String, Json>> {
        self.stale_reads = self.stale_reads.checked_sub(1)?;
        Some(if self.stale_reads == 0 {
            std::mem::take(&mut self.replica)
        } else {
            self.replica.clone()
        })
    }

    fn view(&self) -> Json {
        let mut view = json!({
            "id": self.id, "name": self.name, "viewType": "tabular", "newBackend": true, "columns": self.columns,
            "publicationStage": if self.is_published { "published" } else { "unpublished" },
        });
        if let Some(column) = self.identifier.as_ref().and_then(|name| self.column(name)) {
            view["rowIdentifierColumnId"] = column.id.into();
        }
        view
    }

    fn add_column(&mut self, definition: &Json) -> Outcome {
        let mut column =
            Column::deserialize(definition).map_err(|cause| invalid(&cause.to_string()))?;
        if column.field_name.is_empty() {
            column.field_name = column
                .name
                .to_lowercase()
                .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        }
        let sources =
            column.computation_strategy["source_columns"].as_array().into_iter().flatten();
        if self.column(&column.field_name).is_some()
            || sources.filter_map(Json::as_str).any(|source| self.column(source).is_none())
        {
            return Err(invalid("The column's field name is taken, or its source is missing"));
        }
        column.id = 11 + self.columns.len();
        self.columns.push(column);
        Ok(json!(self.columns.last()))
    }

    /// `rest` is the path below the dataset's view.
    pub fn route(&mut self, rest: &[&str], request: &Request) -> Outcome {
        match (request.method.as_str(), rest) {
            ("GET", []) => {}
            ("PUT", []) => {
                let column = self.columns.iter().find(|column| {
                    request.body().is_ok_and(|body| body["rowIdentifierColumnId"] == column.id)
                });
                self.identifier =
                    Some(column.ok_or_else(|| invalid("No such column"))?.field_name.clone());
            }
            ("POST", ["columns"]) => return self.add_column(request.body()?),
            ("POST", ["publication"]) if self.geocoding > 0 => {
                return Err(invalid("Cannot publish while rows are being geocoded"));
            }
            ("POST", ["publication"]) if self.is_published => {
                return Err(invalid("It is published already"));
            }
            ("POST", ["publication"]) => self.is_published = true,
            ("PUT", ["permissions"]) => self.is_public = request.body()?["scope"] == "public",
            ("GET", ["permissions"]) => {
                return Ok(json!({ "scope": if self.is_public { "public" } else { "private" } }));
            }
            _ => return Err(failure(404, "not_found", "No such route")),
        }
        Ok(self.view())
    }
}

fn invalid(message: &str) -> crate::sandbox::failure::Failure {
    failure(400, "invalid_request", message)
}
