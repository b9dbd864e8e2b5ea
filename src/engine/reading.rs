//! Reads what the syncs of one base need: their sources and their tables, side by side and each once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared, join_all, try_join_all};
use indexmap::IndexSet;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Engine;
use super::connection::Connection;
use super::each::{self, LookupRound};
use super::sources::Rows;
use crate::apply::Empty;
use crate::connectors::Query;
use crate::current::{self, Mirrors};
use crate::error::{Error, Result};
use crate::mapping::Desired;
use crate::model::{
    Address, Event, FieldId, Record, Select, Severity, SyncPlan, Table, TableId, Target,
};
use crate::spec::{Identify, SyncSpec};

pub struct Read {
    pub plan: SyncPlan,
    pub desired: Desired,
    /// The records that `for_each` asked about.
    pub round: LookupRound,
}

/// A table that some sync needs, to be read once for all of them.
struct TableRead<'a> {
    table: &'a Table,
    fields: IndexSet<FieldId>,
    count_comments: bool,
    may_mirror: bool,
    /// With how it is known to be empty, should it be.
    records: OnceCell<Result<(Vec<Record>, Empty)>>,
}

pub struct Base {
    pub syncs: Vec<Result<Read>>,
    pub tables: HashMap<TableId, Vec<Record>>,
    pub empty: HashMap<TableId, Empty>,
}

/// Ready once the base's change feed has been asked.
type Watching<'a> = Shared<BoxFuture<'a, Result<Arc<Option<Mirrors>>>>>;

/// The tables that a job matches rows in or links to, with the fields that it needs of each.
fn needs(spec: &SyncSpec) -> impl Iterator<Item = (&Table, Vec<FieldId>)> {
    let own = (!matches!(spec.policy.identify, Identify::Never | Identify::Lookup))
        .then(|| (&spec.target.table, spec.fields().collect()));
    let links = spec.rules.iter().filter_map(|rule| rule.link.as_ref());
    own.into_iter().chain(links.map(|link| (&link.table, vec![link.by.id])))
}

/// Each sync's source, read while the tables are. A table is given up on once no sync waits for it.
pub async fn read_all(
    engine: &Engine,
    specs: &[(&Connection<'_>, SyncSpec)],
    sources: Vec<Rows<'_>>,
    watch: Watching<'_>,
) -> Result<Base> {
    let mut readings: HashMap<TableId, TableRead<'_>> = HashMap::new();
    for (connection, (table, fields)) in
        specs.iter().flat_map(|(connection, spec)| needs(spec).map(move |it| (connection, it)))
    {
        let reading = readings.entry(table.id).or_insert_with(|| TableRead {
            table,
            fields: IndexSet::new(),
            count_comments: false,
            may_mirror: true,
            records: OnceCell::new(),
        });
        reading.fields.extend(fields.into_iter().chain(asked_fields(
            specs,
            connection.address(),
            table.id,
        )));
        reading.may_mirror &= connection.parsed.follows_feed();
        reading.count_comments = specs
            .iter()
            .any(|(_, spec)| spec.target.table.id == table.id && spec.policy.may_delete());
    }
    let mut tasks = Vec::new();
    for ((connection, spec), source) in specs.iter().zip(sources) {
        let needed: Vec<&TableRead<'_>> =
            needs(spec).map(|(table, _)| &readings[&table.id]).collect();
        let fields = asked_fields(specs, connection.address(), spec.target.table.id);
        tasks.push(read_sync(engine, connection, spec, source, (needed, &watch), fields));
    }
    let read = join_all(tasks).await;
    let (mut tables, mut empty) = (HashMap::new(), HashMap::new());
    for (id, reading) in readings {
        if let Some(Ok((records, how))) = reading.records.into_inner() {
            empty.extend(records.is_empty().then_some((id, how)));
            tables.insert(id, records);
        }
    }
    if let Some(watch) = &*watch.await? {
        watch.save(&engine.store, &tables)?;
    }
    for ((_, spec), read) in specs.iter().zip(&read).filter(|((_, spec), _)| spec.each.is_some()) {
        let table = tables.entry(spec.target.table.id).or_default();
        let there: HashSet<_> = table.iter().map(|record| record.id.clone()).collect();
        let asked = read.iter().flat_map(|read| read.round.records());
        table.extend(asked.filter(|record| !there.contains(&record.id)).cloned());
    }
    Ok(Base { syncs: read, tables, empty })
}

/// What the syncs with `for_each` need of the table. One may plan from a record that another read.
pub fn asked_fields(
    specs: &[(&Connection<'_>, SyncSpec)],
    address: &Address,
    table: TableId,
) -> Vec<FieldId> {
    let specs = specs.iter().filter(|(connection, spec)| {
        spec.each.is_some() && connection.address() == address && spec.target.table.id == table
    });
    Vec::from_iter(
        specs
            .flat_map(|(_, spec)| spec.fields())
            .filter(|id| !id.is_planned())
            .collect::<IndexSet<_>>(),
    )
}

async fn read_sync(
    engine: &Engine,
    connection: &Connection<'_>,
    spec: &SyncSpec,
    source: Rows<'_>,
    (needed, watch): (Vec<&TableRead<'_>>, &Watching<'_>),
    asked_fields: Vec<FieldId>,
) -> Result<Read> {
    let (name, address) = (&connection.sync.name, connection.address());
    let mut plan = SyncPlan::new(
        name,
        Some(Target { address: address.clone(), tables: vec![spec.target.clone()] }),
    );
    // Before the table is read, so that a run that ends meanwhile outdates this plan.
    plan.follows = engine.store.history.last_write(connection.number)?.map(|write| write.run);
    if engine.store.journal.has_uncertain_writes(connection.number)? {
        let message = "an earlier run has writes that are not confirmed; `apply` settles them first, which may change this plan";
        plan.problems.push(Severity::Note.problem(message));
    }
    let tables = try_join_all(
        needed
            .into_iter()
            .map(|reading| read_table(engine, connection, reading, watch.clone()))
            .collect::<Vec<_>>(),
    );
    let rows = async {
        match (source, &spec.each) {
            (Rows::Read(read), _) => *read,
            (Rows::Unread(_), Some(each)) => {
                each::ask(engine, connection, spec, each, &asked_fields).await
            }
            (Rows::Unread(share), None) => {
                Ok((share.desired(connection, spec).await?, LookupRound::default()))
            }
        }
    };
    let ((desired, round), _) = tokio::try_join!(biased; rows, tables)?;

    Ok(Read { plan, desired, round })
}

async fn read_table(
    engine: &Engine,
    connection: &Connection<'_>,
    reading: &TableRead<'_>,
    watch: Watching<'_>,
) -> Result<()> {
    let fields: Vec<FieldId> =
        reading.fields.iter().copied().filter(|id| !id.is_planned()).collect();
    let query = Query {
        count_comments: reading.count_comments,
        ..Query::new(reading.table, Select::All, &fields)
    };
    let progress =
        |records| (engine.events)(Event::Reading { table: &reading.table.name, records });
    let read = || async {
        if reading.table.id.is_planned() {
            return Ok((Vec::new(), Empty::Likely));
        }
        let (watch, destination) = (watch.await?, &*connection.destination);
        let began = Instant::now();
        let (records, is_whole) = match &*watch {
            Some(watch) if reading.may_mirror => {
                watch.records((destination, &engine.store, &engine.events), query, progress).await?
            }
            _ => (current::all(destination, query, progress).await?, true),
        };
        Ok((records, if is_whole { Empty::Seen(began) } else { Empty::Likely }))
    };
    reading.records.get_or_init(read).await.as_ref().map(drop).map_err(Error::clone)
}
