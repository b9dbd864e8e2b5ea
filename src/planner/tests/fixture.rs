//! A base with the tables Items and Shops, built from short texts.
//!
//! A table or a source is written as `SKU,Stock; A,1; B,2`: a header, then the rows. A record's id is `rec`
//! followed by its first cell, and a cell of a link field holds the first cell of the record that it links to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::mapping::{self, Desired};
use crate::model::*;
use crate::planner::{
    Planned, Read, ReadResult, RemovalFacts, Snapshot, SyncSnapshot, TableFacts, plan,
};
use crate::settings::{ConfigPath, SourceInfo, SyncSettings, parse};
use crate::spec::{SyncSpec, TableContext};

/// What the planner is given, and what it is told if it asks for more.
#[derive(Default)]
pub struct Case {
    pub items: String,
    pub shops: String,
    pub syncs: Vec<TestSync>,
    pub is_unattended: bool,
    /// The first cells of the records in the view.
    pub in_view: Vec<&'static str>,
    pub second_read: &'static str,
    pub shrinkage: usize,
    pub comments_are_unreadable: bool,
    /// A change to the snapshot, for what the texts cannot say.
    pub adjust: Option<fn(&mut Snapshot)>,
}

pub struct TestSync {
    pub table: &'static str,
    /// Added to `key`, which is the table's first field unless it is given.
    pub settings: Json,
    pub rows: String,
    pub source: SourceInfo,
    pub has_view: bool,
}

pub fn sync(table: &'static str, settings: Json, rows: &str) -> TestSync {
    TestSync {
        table,
        settings,
        rows: rows.to_owned(),
        source: SourceInfo::default(),
        has_view: false,
    }
}

/// `header`, then a row for each of `numbers`.
pub fn rows(
    header: &str,
    numbers: std::ops::Range<usize>,
    row: impl Fn(usize) -> String,
) -> String {
    numbers.fold(header.to_owned(), |text, number| format!("{text}; {}", row(number)))
}

impl Case {
    /// One sync of Items.
    pub fn new(items: &str, settings: Json, rows: &str) -> Self {
        Self {
            items: items.to_owned(),
            syncs: vec![sync("Items", settings, rows)],
            ..Self::default()
        }
    }

    pub fn plan(&self) -> Vec<SyncPlan> {
        self.plan_with_reads().0
    }

    /// Also returns the kind of each read that the planner asked for, in order.
    pub fn plan_with_reads(&self) -> (Vec<SyncPlan>, Vec<&'static str>) {
        let (mut planned, mut asked) = (plan(self.snapshot()), Vec::new());
        loop {
            let pending = match planned {
                Planned::Ready(ready) => return (ready.plans, asked),
                Planned::Needs(pending) => pending,
            };
            let (kinds, results): (Vec<_>, Vec<_>) =
                pending.reads().into_iter().map(|read| self.read(read)).unzip();
            asked.extend(kinds);
            planned = pending.resume(results);
        }
    }

    fn read(&self, read: Read<'_>) -> (&'static str, ReadResult) {
        match read {
            Read::View { sync, .. } => {
                let in_view: HashSet<RecordId> =
                    self.in_view.iter().map(|name| record_id(name)).collect();
                ("view", ReadResult::View { sync, in_view: Ok(in_view) })
            }
            Read::SourceAgain { sync } => {
                let desired = desired(&self.syncs[sync].spec(), self.second_read);
                ("source", ReadResult::SourceAgain { sync, desired: Ok(Box::new(desired)) })
            }
            Read::Removals { sync, commented, .. } => {
                let can_read_comments = Ok(commented.is_none() || !self.comments_are_unreadable);
                let facts = RemovalFacts {
                    shrinkage: self.shrinkage,
                    can_read_comments,
                    recreated: Vec::new(),
                };
                ("removals", ReadResult::Removals { sync, facts })
            }
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let syncs = self.syncs.iter().enumerate().map(|(index, sync)| {
            let spec = Arc::new(sync.spec());
            SyncSnapshot {
                name: format!("sync{index}"),
                desired: desired(&spec, &sync.rows),
                spec,
                facts: facts(),
                steps: Vec::new(),
                setup_problems: Vec::new(),
                last_run: None,
                has_uncertain_writes: false,
                learned: Learned::default(),
            }
        });
        let mut snapshot = Snapshot {
            address: Address { server: "test".to_owned(), base: "base".to_owned() },
            syncs: syncs.collect(),
            tables: HashMap::from([
                ("Items".into(), records("Items", &self.items)),
                ("Shops".into(), records("Shops", &self.shops)),
            ]),
            memory: Memory::default(),
            failed: Vec::new(),
            is_unattended: self.is_unattended,
        };
        if let Some(adjust) = self.adjust {
            adjust(&mut snapshot);
        }
        snapshot
    }
}

impl TestSync {
    fn spec(&self) -> SyncSpec {
        let schema = schema();
        let table = schema.table(self.table.into()).unwrap();
        let mut tree = json!({ "source": {}, "destination": {}, "key": [table.fields[0].name] });
        tree.as_object_mut().unwrap().extend(self.settings.as_object().unwrap().clone());
        let settings: SyncSettings = parse(&tree).unwrap();
        let view = self.has_view.then(|| View { id: "view".into(), name: "Open".to_owned() });
        let context =
            TableContext { schema: &schema, table, view, capabilities: Capabilities::default() };
        SyncSpec::resolve(&settings, &self.source, context, &ConfigPath::default()).unwrap()
    }
}

/// Each table and field has its name as its id.
fn schema() -> Schema {
    let field = |name: &str, kind| Field {
        id: name.into(),
        name: name.to_owned(),
        kind,
        details: Details::default(),
    };
    let link = |name: &str, table: &str| {
        let linked = Some(Linked { table: table.into(), inverse: None, single: true });
        Field { details: Details { linked, ..Details::default() }, ..field(name, Kind::Links) }
    };
    let table = |name: &str, fields| Table {
        id: name.into(),
        name: name.to_owned(),
        fields,
        identifier: None,
        views: Vec::new(),
    };
    let items = vec![
        field("SKU", Kind::Text),
        field("Name", Kind::Text),
        field("Note", Kind::Text),
        field("Stock", Kind::Number),
        field("Size", Kind::Select),
        field("Files", Kind::Attachments),
        link("Shop", "Shops"),
        link("Parent", "Items"),
    ];
    Schema { tables: vec![table("Items", items), table("Shops", vec![field("City", Kind::Text)])] }
}

pub fn facts() -> TableFacts {
    let limits = Limits {
        creates_per_call: 10,
        writes_per_call: 10,
        ids_per_read: 100,
        keys_per_read: 100,
        calls_in_flight: 1,
        largest_upload: 5 << 20,
        interval: Duration::from_millis(200),
        retries: 0,
        settle: Duration::ZERO,
    };
    TableFacts { schema: Arc::new(schema()), limits, dialect: Capabilities::default().dialect }
}

pub fn record_id(name: &str) -> RecordId {
    format!("rec{name}").as_str().into()
}

fn split(text: &str) -> (Vec<&str>, impl Iterator<Item = Vec<&str>>) {
    let mut lines = text.split("; ").map(|line| line.split(',').collect());
    (lines.next().unwrap_or_default(), lines)
}

pub fn records(table: &str, text: &str) -> Vec<Record> {
    let (schema, (header, lines)) = (schema(), split(text));
    let cell = |(name, text): (&&str, &&str)| {
        let value = match schema.table(table.into()).unwrap().kind((*name).into()).unwrap() {
            Kind::Number => Value::number(text.parse().unwrap()),
            Kind::Links => Value::set([Value::link(Ref::Id(record_id(text)), "")]),
            _ => Value::text(text),
        };
        (FieldId::from(*name), value)
    };
    let record = |line: Vec<&str>| Record {
        id: record_id(line[0]),
        cells: header.iter().zip(&line).filter(|(_, text)| !text.is_empty()).map(cell).collect(),
        comments: Some(0),
    };
    lines.map(record).collect()
}

fn desired(spec: &SyncSpec, text: &str) -> Desired {
    let (header, lines) = split(text);
    let row = |(cells, number): (Vec<&str>, u32)| Row {
        number: number.into(),
        data: cells.into_iter().map(|text| Datum::Text(text.into())).collect(),
        defect: None,
    };
    let sheet = Sheet {
        columns: header.into_iter().map(str::to_owned).collect(),
        rows: lines.zip(2..).map(row).collect(),
        has_decimal_point: true,
        ..Sheet::default()
    };
    let no_files = |_: &std::path::Path, _: &str| Err("which is not a URL".to_owned());
    mapping::map(&mut std::iter::once(Ok(sheet)), spec, &Formats::new(), &no_files)
        .unwrap()
        .unwrap()
}

/// Each op as `action KEY Field=value`, with `; ` between ops. The key's own cells are left out.
pub fn changes(plan: &SyncPlan) -> String {
    let describe = |op: &Op| {
        let key = &plan.destination.as_ref().unwrap().table(op.table).unwrap().key.fields;
        let written = if op.action() == Action::Delete { Cells::none() } else { op.change.cells() };
        let cells: String = written
            .iter()
            .filter(|(field, _)| !key.contains(field))
            .map(|(field, value)| format!(" {field}={value}"))
            .collect();
        format!("{} {}{cells}", json!(op.action()).as_str().unwrap(), op.label())
    };
    plan.changes.iter().map(describe).collect::<Vec<_>>().join("; ")
}

/// The messages of the problems that are more than notes.
pub fn problems(plan: &SyncPlan) -> String {
    let serious = plan.problems.iter().filter(|problem| problem.severity != Severity::Note);
    serious.map(|problem| problem.detail.message.as_str()).collect::<Vec<_>>().join("; ")
}
