//! The file that describes a sandbox's base: Airtable's schema, with records and view filters added.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::base::{Base, Field, Table, View, parse_formula};
use super::ids::id_or_derived;
use super::{cells, files, socrata, write};
use crate::error::{Error, Result};

/// A base's schema and its first records, and Socrata's datasets. Ids that are left out are derived from names.
#[derive(Debug, Clone, Deserialize)]
pub struct Seed {
    #[serde(default)]
    id: String,
    #[serde(default)]
    datasets: Vec<Json>,
    #[serde(default)]
    tables: Vec<SeedTable>,
    #[serde(default)]
    collaborators: Vec<Json>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct SeedTable {
    id: Option<String>,
    name: String,
    fields: Vec<SeedField>,
    #[serde(default)]
    views: Vec<SeedView>,
    #[serde(default)]
    records: Vec<SeedRecord>,
}

#[derive(Debug, Clone, Deserialize)]
struct SeedField {
    id: Option<String>,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    options: Json,
}

#[derive(Debug, Clone, Deserialize)]
struct SeedView {
    id: Option<String>,
    name: String,
    filter: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct SeedRecord {
    id: Option<String>,
    fields: Map<String, Json>,
}

impl Seed {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| {
            Error::file("read the sandbox's base", path, &cause)
                .hint("check `sandbox` in the config")
        })?;
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|cause| invalid(&cause))
    }

    pub fn from_json(base: Json) -> Result<Self> {
        serde_json::from_value(base).map_err(|cause| invalid(&cause))
    }

    /// The base with its tables and fields, but no records.
    pub(super) fn empty_base(&self, origin: &str) -> Result<Base> {
        let tables = self.tables.iter().map(|table| table.build(origin)).collect::<Result<_>>()?;
        let mut base = Base {
            id: self.id.clone(),
            origin: origin.to_owned(),
            tables,
            collaborators: self.collaborators.clone(),
            deleted: <_>::default(),
            dirty: <_>::default(),
            one_way: None,
            documents: <_>::default(),
            changes: <_>::default(),
        };
        resolve_links(&mut base)?;
        Ok(base)
    }

    /// Adds the seed's records and datasets, with the same checks as an API call. Every record is
    /// created before any cell is stored, so that a link can point to a later record.
    pub(super) fn fill(&self, base: &mut Base) -> Result<()> {
        let mut rows = Vec::new();
        for (index, table) in self.tables.iter().enumerate() {
            for (number, record) in table.records.iter().enumerate() {
                let id =
                    id_or_derived(record.id.as_ref(), "rec", &[&table.name, &number.to_string()]);
                write::insert(base, index, id.clone(), jiff::Timestamp::now());
                rows.push((index, id, &record.fields));
            }
        }
        for (index, id, fields) in rows {
            // A computed cell is stored as the seed gives it, so that it can have any shape that Airtable's can.
            let (mut written, mut computed) = (Map::new(), Vec::new());
            for (name, value) in fields {
                match base.tables[index].field(name) {
                    Ok(field) if !cells::WRITABLE.contains(&field.kind.as_str()) => {
                        computed.push((field.id.clone(), value.clone()))
                    }
                    _ => drop(written.insert(name.clone(), value.clone())),
                }
            }
            let mut cells = cells::check(base, index, Some(&id), &written, false)
                .map_err(|failure| invalid(&failure.body["error"]["message"]))?;
            cells.append(&mut computed);
            write::store(base, index, &id, cells);
            files::fetch(base, index, &id);
        }
        for dataset in &self.datasets {
            socrata::seed(&mut base.documents, dataset)
                .map_err(|failure| invalid(&failure.body["message"]))?;
        }
        Ok(())
    }
}

impl SeedTable {
    pub fn from_json(table: &Json) -> Result<Self> {
        Self::deserialize(table).map_err(|cause| invalid(&cause))
    }

    pub fn build(&self, origin: &str) -> Result<Table> {
        let field = |field: &SeedField| {
            let mut options = field.options.clone();
            for choice in
                options.get_mut("choices").and_then(Json::as_array_mut).into_iter().flatten()
            {
                if let Some(name) = choice.as_str() {
                    *choice = json!({ "id": id_or_derived(None, "sel", &[&field.name, name]), "name": name });
                }
            }
            let id = id_or_derived(field.id.as_ref(), "fld", &[&self.name, &field.name]);
            Field {
                id,
                name: field.name.clone(),
                kind: field.kind.clone(),
                options,
                formula: None,
                added: Vec::new(),
            }
        };
        let mut fields: Vec<Field> = self.fields.iter().map(field).collect();
        let parse = |text: &str, fields: &[Field]| {
            parse_formula(text, fields).map_err(|cause| invalid(&cause))
        };
        for index in 0..fields.len() {
            let text = fields[index].options["formula"].as_str();
            // Only stored fields and earlier formulas can be named, so there is never a cycle.
            let formula = text.map(|text| parse(text, &fields)).transpose()?;
            let is_this_or_later_formula =
                |other: usize| other >= index && fields[other].kind == "formula";
            if formula.as_ref().is_some_and(|formula| formula.reads(&is_this_or_later_formula)) {
                return Err(invalid(&format!(
                    "formula {} names itself or a later formula",
                    fields[index].name
                )));
            }
            fields[index].formula = formula;
        }
        let view = |view: &SeedView| {
            let id = id_or_derived(view.id.as_ref(), "viw", &[&self.name, &view.name]);
            let filter = view.filter.as_ref().map(|text| parse(text, &fields)).transpose()?;
            Ok(View { id, name: view.name.clone(), kind: "grid", filter })
        };
        let primary =
            fields.first().ok_or_else(|| invalid(&format!("table {} has no fields", self.name)))?;
        Ok(Table {
            id: id_or_derived(self.id.as_ref(), "tbl", &[&self.name]),
            name: self.name.clone(),
            primary_field_id: primary.id.clone(),
            views: self.views.iter().map(view).collect::<Result<_>>()?,
            fields,
            records: <_>::default(),
            last_number: 0,
            origin: origin.to_owned(),
        })
    }
}

/// Lets a link field name its table and its inverse field instead of giving their ids.
fn resolve_links(base: &mut Base) -> Result<()> {
    for table in 0..base.tables.len() {
        for field in 0..base.tables[table].fields.len() {
            let Field { name, options, .. } = &base.tables[table].fields[field];
            // A lookup of a link field names the table in its result.
            let path = if options["result"].is_object() { "/result/options" } else { "" };
            let Some(linked) =
                options.pointer(path).and_then(|link| link["linkedTableId"].as_str())
            else {
                continue;
            };
            let dangling = |_| {
                invalid(&format!("the link field {name} names a table or field that is not there"))
            };
            let linked = &base.tables[base.table_index(linked).map_err(dangling)?];
            let mut options = options.clone();
            if let Some(inverse) = options["inverseLinkFieldId"].as_str() {
                options["inverseLinkFieldId"] =
                    linked.field(inverse).map_err(dangling)?.id.as_str().into();
            }
            if let Some(link) = options.pointer_mut(path) {
                link["linkedTableId"] = linked.id.as_str().into();
            }
            base.tables[table].fields[field].options = options;
        }
    }
    Ok(())
}

fn invalid(cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("the sandbox's base is not valid: {cause}"))
        .hint("docs/sandbox.md describes the file")
}
