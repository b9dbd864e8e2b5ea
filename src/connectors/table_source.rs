//! Reads a table of a destination's system as a source.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::SourceData;
use crate::connectors::{Destination, Exported, Query};
use crate::error::Result;
use crate::formats::builder::SheetBuilder;
use crate::formats::listing::Listing;
use crate::model::{Field, FieldId, RecordId, Schema, Select, Table, View};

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
        let names = [field.name.as_str(), field.id.as_str()].into_iter();
        columns.extend(
            names.filter(|name| sheet.wants(name) && *name != id_column).map(|name| (name, field)),
        );
    }
    // Asking for no field would give all.
    let primary = table.fields.first().filter(|_| columns.is_empty());
    let ids: Vec<FieldId> = columns.iter().map(|it| it.1).chain(primary).map(|it| it.id).collect();
    let query = Query { view: view.map(|view| view.id), ..Query::new(table, Select::All, &ids) };
    let (mut pages, mut listing) = (base.export(query), Listing::new());
    let mut names = Names::new(base, schema);
    let mut waiting: Vec<Exported> = Vec::new();
    let has_links = columns.iter().any(|(_, field)| field.details.linked.is_some());
    let mut push = |records: &mut Vec<Exported>| {
        records.drain(..).try_for_each(|Exported { record, values }| {
            let cells = columns.iter().map(|(name, _)| *name).zip(values);
            listing.push(cells.chain([(id_column, record.id.as_str().into())]))
        })
    };
    while let Some(page) = pages.try_next().await? {
        waiting.extend(page);
        // Names are looked up at the end, so that each call asks for a full hundred.
        if !has_links {
            push(&mut waiting)?;
        }
    }
    for (at, (_, field)) in columns.iter().enumerate() {
        names
            .put_in(field, waiting.iter_mut().filter_map(|it| it.values.get_mut(at)).collect())
            .await?;
    }
    push(&mut waiting)?;
    let unread = table.fields.iter().filter(|field| !ids.contains(&field.id));
    let unread = unread.map(|field| field.name.clone()).collect();
    Ok(SourceData { unread, ..listing.into_document(&format!("table {}", table.name)).into() })
}

/// What linked records are called. An id would mean nothing to another base or service.
pub struct Names<'a> {
    base: &'a dyn Destination,
    schema: &'a Schema,
    known: HashMap<RecordId, Json>,
}

impl<'a> Names<'a> {
    pub fn new(base: &'a dyn Destination, schema: &'a Schema) -> Self {
        Self { base, schema, known: HashMap::new() }
    }

    /// Replaces the ids in `cells`, if `field` holds links. A record with no name keeps its id.
    pub async fn put_in(&mut self, field: &Field, cells: Vec<&mut Json>) -> Result<()> {
        let Some(table) = field.details.linked.and_then(|it| self.schema.table(it.table)) else {
            return Ok(());
        };
        let links: Vec<&mut Json> =
            cells.into_iter().filter_map(Json::as_array_mut).flatten().collect();
        let id_of = |link: &Json| link.as_str().map(RecordId::from);
        let ids =
            links.iter().filter_map(|link| id_of(link)).filter(|id| !self.known.contains_key(id));
        let ids = Vec::from_iter(ids.collect::<IndexSet<_>>());
        let primary = table.primary_ids();
        let read =
            self.base.export(Query::new(table, Select::Ids(&ids), &primary)).try_concat().await?;
        for Exported { record, mut values } in read {
            self.known
                .extend(values.pop().filter(|name| !name.is_null()).map(|name| (record.id, name)));
        }
        for link in links {
            if let Some(name) = id_of(link).and_then(|id| self.known.get(&id)) {
                link.clone_from(name);
            }
        }
        Ok(())
    }
}
