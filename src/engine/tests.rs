//! A destination that is defined wholly in this file, and that the engine plans, applies and reverts against.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};

use super::{Approval, Engine};
use crate::connectors::{
    self, Batch, ConnectContext, Destination, DestinationSettings, Query, WriteOutcome,
};
use crate::error::Result;
use crate::model::{
    Address, Cells, Change, Details, Field, Kind, Limits, Op, Record, RecordId, Schema, Select,
    Table, TableAddress,
};
use crate::session::Options;

/// The one table, which outlives each connection to it.
static RECORDS: Mutex<BTreeMap<RecordId, Cells>> = Mutex::new(BTreeMap::new());
static LAST_ID: AtomicUsize = AtomicUsize::new(0);

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemorySettings {
    name: String,
}

impl DestinationSettings for MemorySettings {
    fn table_address(&self) -> TableAddress {
        TableAddress {
            address: Address { server: "memory".to_owned(), base: String::new() },
            table: self.name.clone(),
        }
    }

    fn connect(&self, context: ConnectContext<'_>) -> Result<Arc<dyn Destination>> {
        Ok(Arc::new(Memory { address: context.address, name: self.name.clone() }))
    }
}

struct Memory {
    address: Address,
    name: String,
}

#[async_trait]
impl Destination for Memory {
    fn address(&self) -> &Address {
        &self.address
    }

    fn limits(&self) -> Limits {
        Limits {
            creates_per_call: 100,
            writes_per_call: 100,
            ids_per_read: 100,
            keys_per_read: 100,
            calls_in_flight: 1,
            largest_upload: 0,
            interval: Duration::ZERO,
            retries: 0,
            settle: Duration::ZERO,
        }
    }

    fn calls(&self) -> usize {
        0
    }

    async fn schema(&self) -> Result<Schema> {
        let field = |name: &str, kind| Field {
            id: name.into(),
            name: name.to_owned(),
            kind,
            details: Details::default(),
        };
        let fields = vec![field("SKU", Kind::Text), field("Stock", Kind::Number)];
        Ok(Schema {
            tables: vec![Table {
                id: "table".into(),
                name: self.name.clone(),
                fields,
                identifier: None,
                views: Vec::new(),
            }],
        })
    }

    fn read<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Record>>> {
        // A selection by key may hold other records too.
        let is_selected = |id: &RecordId| match query.select {
            Select::Ids(ids) => ids.contains(id),
            _ => true,
        };
        let records = RECORDS.lock().unwrap().clone().into_iter().filter(|(id, _)| is_selected(id));
        let page = records.map(|(id, cells)| Record { id, cells, comments: Some(0) }).collect();
        Box::pin(stream::iter([Ok(page)]))
    }

    async fn write(&self, _table: &Table, batch: &Batch) -> WriteOutcome {
        WriteOutcome::Stored(batch.ops.iter().map(write).collect())
    }
}

fn write(op: &Op) -> Record {
    let id = match op.change.record().and_then(|record| record.id()) {
        Some(id) => id.clone(),
        None => LAST_ID.fetch_add(1, Ordering::Relaxed).to_string().as_str().into(),
    };
    let mut records = RECORDS.lock().unwrap();
    let mut cells = records.remove(&id).unwrap_or_default();
    if !matches!(op.change, Change::Delete { .. }) {
        for (field, value) in op.change.cells().iter() {
            cells.set(field, value.clone());
        }
        records.insert(id.clone(), cells.clone());
    }
    Record { id, cells, comments: Some(0) }
}

fn table() -> Vec<String> {
    let row =
        |cells: &Cells| format!("{},{}", cells.value("SKU".into()), cells.value("Stock".into()));
    let mut rows: Vec<String> = RECORDS.lock().unwrap().values().map(row).collect();
    rows.sort();
    rows
}

#[tokio::test]
async fn a_destination_that_is_registered_with_one_line_can_be_planned_applied_and_reverted() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        "sync.yaml",
        "syncs: {items: {source: {file: items.csv}, destination: {memory: {name: Items}}, key: SKU, mode: truncate}}",
    );
    let connectors = Arc::new(connectors::built_in().destination::<MemorySettings>("memory"));
    let engine =
        Engine::open(Options { connectors, ..Options::new(folder.path().join("sync.yaml")) })
            .unwrap();

    write("items.csv", "SKU,Stock\nA,1\nB,1\n");
    engine.prepare().await.unwrap().apply(Approval::ReadyOnly).await.unwrap();
    assert_eq!(table(), ["A,1", "B,1"]);

    write("items.csv", "SKU,Stock\nA,2\nC,1\n");
    let plan = engine.plan().await.unwrap();
    let summary = plan.syncs[0].summary;
    assert_eq!((summary.create, summary.update, summary.delete), (1, 1, 1));
    assert_eq!(table(), ["A,1", "B,1"], "planning writes nothing");

    engine.prepare_saved(plan).await.unwrap().apply(Approval::AlsoHeld).await.unwrap();
    assert_eq!(table(), ["A,2", "C,1"]);
    assert!(!engine.plan().await.unwrap().has_changes());

    engine.prepare_revert("last", false).await.unwrap().apply(Approval::ReadyOnly).await.unwrap();
    assert_eq!(table(), ["A,1", "B,1"]);
}
