//! The sandbox's data: tables, their fields and their records.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::documents::Documents;
use super::failure::{Failure, Outcome};
use super::formula::{Formula, Inputs};
use super::ids::random_id;

pub struct Base {
    pub id: String,
    /// The server's own address.
    pub origin: String,
    pub tables: Vec<Table>,
    /// The people who can be named in a cell; if the list is empty, anybody can.
    pub collaborators: Vec<Json>,
    /// The ids of deleted records. A request for one gets a different error than an id that never existed.
    pub deleted: HashSet<String>,
    /// The records that the store has yet to save, as the index of the table and the record's id.
    pub dirty: BTreeSet<(usize, String)>,
    /// A cache, which is built when a delete needs it and dropped when a link is written.
    pub one_way: Option<OneWayLinks>,
    pub documents: Documents,
    /// What the current call has changed, by the index of the table. The webhooks publish it when the call ends.
    pub changes: BTreeMap<usize, TableChanges>,
}

/// What one call has changed in one table.
#[derive(Default)]
pub struct TableChanges {
    pub created: BTreeSet<String>,
    /// The ids of the fields that were written, by record id.
    pub changed: BTreeMap<String, BTreeSet<String>>,
    pub destroyed: Vec<String>,
    /// The ids of the fields that were added or redefined.
    pub fields: Vec<String>,
}

/// The links that have no inverse field, by the id of the record that they point to. Each is given
/// as the table index, record id and field id of the cell that holds the link.
type OneWayLinks = HashMap<String, Vec<(usize, String, String)>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    pub id: String,
    pub name: String,
    pub primary_field_id: String,
    pub fields: Vec<Field>,
    pub views: Vec<View>,
    /// In the order of their ids, which is how Airtable lists them.
    #[serde(skip)]
    pub records: BTreeMap<String, Record>,
    #[serde(skip)]
    pub last_number: u64,
    /// The server's own address, for the URLs of files.
    #[serde(skip)]
    pub origin: String,
}

#[derive(Serialize)]
pub struct Field {
    pub id: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub options: Json,
    #[serde(skip)]
    pub formula: Option<Formula>,
    /// The select options that `typecast` has added and the store has yet to save.
    #[serde(skip)]
    pub added: Vec<String>,
}

#[derive(Serialize)]
pub struct View {
    pub id: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(skip)]
    pub filter: Option<Formula>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    /// Counts the table's records in the order of their creation. An `autoNumber` field shows it.
    pub number: u64,
    pub created: String,
    /// By field id. Empty cells are left out.
    pub cells: Map<String, Json>,
    /// The bytes of its attachments in base64, by id.
    pub files: BTreeMap<String, String>,
    /// Oldest first.
    pub comments: Vec<Json>,
}

/// A record as a formula reads it.
struct RecordInputs<'a> {
    table: &'a Table,
    record: &'a Record,
}

impl Inputs for RecordInputs<'_> {
    fn record_id(&self) -> &str {
        &self.record.id
    }

    fn created_time(&self) -> &str {
        &self.record.created
    }

    fn cell(&self, field_index: usize) -> Option<Json> {
        self.table.cell(self.record, &self.table.fields[field_index])
    }
}

fn find_one_way_links(tables: &[Table]) -> OneWayLinks {
    let is_one_way = |field: &&Field| {
        field.options["linkedTableId"].is_string() && field.options["inverseLinkFieldId"].is_null()
    };
    let mut links = OneWayLinks::new();
    for (index, table) in tables.iter().enumerate() {
        for field in table.fields.iter().filter(is_one_way) {
            for record in table.records.values() {
                let Some(targets) = record.cells.get(&field.id).and_then(Json::as_array) else {
                    continue;
                };
                for target in targets.iter().filter_map(Json::as_str) {
                    let cell = (index, record.id.clone(), field.id.clone());
                    links.entry(target.to_owned()).or_default().push(cell);
                }
            }
        }
    }
    links
}

/// Parses a formula that may name each of `fields` by its id, or by its name in any case.
pub fn parse_formula(text: &str, fields: &[Field]) -> Result<Formula, String> {
    Formula::parse(text, &|name| {
        fields
            .iter()
            .position(|field| field.id == name || field.name.to_lowercase() == name.to_lowercase())
    })
}

impl Base {
    pub fn table_index(&self, id_or_name: &str) -> Outcome<usize> {
        let is_named = |table: &Table| table.id == id_or_name || table.name == id_or_name;
        self.tables.iter().position(is_named).ok_or_else(Failure::no_model)
    }

    /// The index of the table that holds the record.
    pub fn table_of(&self, record: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.records.contains_key(record))
    }

    pub fn one_way_links(&mut self) -> &mut OneWayLinks {
        self.one_way.get_or_insert_with(|| find_one_way_links(&self.tables))
    }

    /// Every table and dataset with its records, as [`super::Sandbox::tables`] returns them.
    pub fn dump(&self) -> Json {
        let table = |table: &Table| {
            let mut records: Vec<&Record> = table.records.values().collect();
            records.sort_unstable_by_key(|record| record.number);
            let show = |record: &Record| {
                let mut shown = table.show(record, None, false);
                if !record.comments.is_empty() {
                    shown["comments"] =
                        record.comments.iter().map(|comment| comment["text"].clone()).collect();
                }
                shown
            };
            let records: Json = records.into_iter().map(show).collect();
            let fields: Json = table.fields.iter().map(|field| field.name.as_str()).collect();
            json!({ "name": table.name, "fields": fields, "records": records })
        };
        self.tables.iter().map(table).chain(super::socrata::dump(&self.documents)).collect()
    }
}

impl Table {
    pub fn field(&self, id_or_name: &str) -> Outcome<&Field> {
        let is_named = |field: &&Field| field.id == id_or_name || field.name == id_or_name;
        self.fields.iter().find(is_named).ok_or_else(|| Failure::unknown_field(id_or_name))
    }

    /// A stored or computed cell. Of the computed types, only the simplest are worked out, and the others
    /// hold what the seed gave them.
    pub fn cell(&self, record: &Record, field: &Field) -> Option<Json> {
        match field.kind.as_str() {
            "autoNumber" => Some(record.number.into()),
            "createdTime" => Some(record.created.as_str().into()),
            "formula" if !record.cells.contains_key(&field.id) => {
                field.formula.as_ref()?.cell(&RecordInputs { table: self, record })
            }
            "count" => {
                let links =
                    field.options["recordLinkFieldId"].as_str().and_then(|id| record.cells.get(id));
                Some(links.and_then(Json::as_array).map_or(0, Vec::len).into())
            }
            "multipleAttachments" => {
                record.cells.get(&field.id).map(|cell| with_urls(cell, record, &self.origin))
            }
            _ => record.cells.get(&field.id).cloned(),
        }
    }

    /// Whether the record passes the filter.
    pub fn passes(&self, record: &Record, filter: &Formula) -> bool {
        filter.passes(&RecordInputs { table: self, record })
    }

    /// A record as the API returns it. If `only` is given, other fields are left out. If `by_id` is
    /// true, cells are keyed by field id instead of field name.
    pub fn show(&self, record: &Record, only: Option<&[&Field]>, by_id: bool) -> Json {
        let entry = |field: &Field| {
            Some((if by_id { &field.id } else { &field.name }.clone(), self.cell(record, field)?))
        };
        let fields: Map<String, Json> = match only {
            Some(fields) => fields.iter().filter_map(|field| entry(field)).collect(),
            None => self.fields.iter().filter_map(entry).collect(),
        };
        let mut shown = json!({ "id": record.id, "createdTime": record.created });
        shown["fields"] = fields.into();
        shown
    }
}

impl Field {
    /// Adds the option unless the select has it.
    pub fn add_option(&mut self, name: &str) {
        let Some(choices) = self.options.get_mut("choices").and_then(Json::as_array_mut) else {
            return;
        };
        if choices.iter().all(|choice| choice["name"] != name) {
            choices.push(json!({ "id": random_id("sel"), "name": name }));
            self.added.push(name.to_owned());
        }
    }
}

/// Gives each stored file of an attachment cell a URL, which is different on every read.
fn with_urls(cell: &Json, record: &Record, origin: &str) -> Json {
    let with_url = |file: &Json| {
        let mut file = file.clone();
        if let (None, Some(id)) = (file.get("url"), file["id"].as_str()) {
            let signature = fastrand::u32(..);
            file["url"] =
                format!("{origin}/sandbox/files/{}/{id}?signature={signature}", record.id).into();
        }
        file
    };
    cell.as_array().into_iter().flatten().map(with_url).collect()
}
