//! Reads a table of a destination's system as a source.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::SourceData;
use crate::connectors::{Destination, Exported, Query};
use crate::error::Result;
use crate::formats::builder::SheetBuilder;
use crate::formats::json_rows::JsonRows;
use crate::model::{Field, FieldId, RecordId, Schema, Select, Table, TableId, View};

/// Reads the fields that are `wanted`, by name or by id.
pub async fn read(
    base: &dyn Destination,
    schema: &Schema,
    (table, view): (&Table, Option<View>),
    wanted: &[String],
    id_column: &str,
) -> Result<SourceData> {
    let sheet = SheetBuilder::new(wanted);
    let mut columns: Vec<(&str, &Field)> = Vec::new();
    for field in &table.fields {
        for name in [field.name.as_str(), field.id.as_str()] {
            if sheet.wants(name) && name != id_column {
                columns.push((name, field));
            }
        }
    }
    let mut ids: Vec<FieldId> = columns.iter().map(|(_, field)| field.id).collect();
    // A query that names no field would return all fields.
    if ids.is_empty()
        && let Some(primary) = table.fields.first()
    {
        ids.push(primary.id);
    }
    let query = Query { view: view.map(|view| view.id), ..Query::new(table, Select::All, &ids) };
    let mut pages = base.export(query);
    let mut json_rows = JsonRows::new();
    let mut names = Names::new(base, schema);
    let mut waiting: Vec<Exported> = Vec::new();
    let has_links = columns.iter().any(|(_, field)| linked_table(field).is_some());
    let mut push = |records: &mut Vec<Exported>| -> Result<()> {
        for Exported { record, values } in records.drain(..) {
            let cells = columns.iter().map(|(name, _)| *name).zip(values);
            json_rows.push(cells.chain([(id_column, record.id.as_str().into())]))?;
        }
        Ok(())
    };
    while let Some(page) = pages.try_next().await? {
        waiting.extend(page);
        // Records with links wait until all pages are read, so that each request for the names of
        // linked records can cover a full hundred.
        if !has_links {
            push(&mut waiting)?;
        }
    }
    for (index, (_, field)) in columns.iter().enumerate() {
        let cells = waiting.iter_mut().filter_map(|exported| exported.values.get_mut(index));
        names.replace_ids(field, cells.collect()).await?;
    }
    push(&mut waiting)?;
    let unread = table.fields.iter().filter(|field| !ids.contains(&field.id));
    let unread = unread.map(|field| field.name.clone()).collect();
    let mut document = json_rows.into_document(&format!("table {}", table.name), Some(Vec::new()));
    document.layout.is_table = true;
    Ok(SourceData { unread, ..document.into() })
}

/// The table whose record ids the field holds.
fn linked_table(field: &Field) -> Option<TableId> {
    field.details.linked.map(|linked| linked.table).or(field.details.looked_up)
}

/// Looks up and caches the names of linked records, because a record's id means nothing to another
/// base or service.
pub struct Names<'a> {
    base: &'a dyn Destination,
    schema: &'a Schema,
    by_id: HashMap<RecordId, Json>,
}

impl<'a> Names<'a> {
    pub fn new(base: &'a dyn Destination, schema: &'a Schema) -> Self {
        Self { base, schema, by_id: HashMap::new() }
    }

    /// Replaces the ids in `cells` with names, if `field` holds links. A record with no name keeps
    /// its id.
    pub async fn replace_ids(&mut self, field: &Field, cells: Vec<&mut Json>) -> Result<()> {
        let Some(table) = linked_table(field).and_then(|table| self.schema.table(table)) else {
            return Ok(());
        };
        let links: Vec<&mut Json> =
            cells.into_iter().filter_map(Json::as_array_mut).flatten().collect();
        let id_of = |link: &Json| link.as_str().map(RecordId::from);
        let ids =
            links.iter().filter_map(|link| id_of(link)).filter(|id| !self.by_id.contains_key(id));
        let ids = Vec::from_iter(ids.collect::<IndexSet<_>>());
        let primary = table.primary_ids();
        let read =
            self.base.export(Query::new(table, Select::Ids(&ids), &primary)).try_concat().await?;
        for Exported { record, mut values } in read {
            if let Some(name) = values.pop()
                && !name.is_null()
            {
                self.by_id.insert(record.id, name);
            }
        }
        for link in links {
            if let Some(name) = id_of(link).and_then(|id| self.by_id.get(&id)) {
                link.clone_from(name);
            }
        }
        Ok(())
    }
}
