//! Reads the sources and the tables of one base side by side, and each table once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared, join_all, try_join_all};
use indexmap::IndexSet;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::feed::Mirrors;
use super::lookups::{LookupRound, SourceRows, look_up, lookup_fields};
use super::{SourceHandle, current};
use crate::connectors::Query;
use crate::error::{Error, Result};
use crate::model::{Event, FieldId, Record, RecordId, Select, Table, TableId};
use crate::session::{Connection, Session, Workspace};
use crate::spec::{Identify, SyncSpec};

/// How it is known that a table has no records, which spares looking up the keys of new ones.
#[derive(Clone, Copy)]
pub enum EmptyTable {
    /// By a read that began at this time.
    Seen(Instant),
    /// By a mirror, or by a plan that was made earlier.
    Likely,
}

/// A sync's rows, or the source that they are yet to be read from.
pub enum PendingRows {
    Unread(SourceHandle),
    Read(Box<Result<SourceRows>>),
}

/// Ready once the base's change feed has been polled.
pub type PendingMirrors<'a> = Shared<BoxFuture<'a, Result<Arc<Option<Mirrors>>>>>;

pub struct BaseData {
    /// One for each sync. It is an error if the sync's source or any table that it needs could not be read.
    pub rows: Vec<Result<SourceRows>>,
    pub tables: HashMap<TableId, Vec<Record>>,
    pub empty_tables: HashMap<TableId, EmptyTable>,
}

/// A table that some sync needs, to be read once for all of them.
struct TableRead<'a> {
    table: &'a Table,
    fields: IndexSet<FieldId>,
    count_comments: bool,
    may_use_mirror: bool,
    /// With what to say of the table if there are no records.
    records: OnceCell<Result<(Vec<Record>, EmptyTable)>>,
}

/// `rows` has an item for each of `syncs`. The read of a table is abandoned once no sync waits for it.
pub async fn read_all(
    session: &Session,
    syncs: &[(&Connection, &SyncSpec)],
    rows: Vec<PendingRows>,
    mirrors: PendingMirrors<'_>,
) -> Result<BaseData> {
    let (workspace, reads) = (&session.workspace, table_reads(syncs));
    let mut tasks = Vec::new();
    for (&(connection, spec), rows) in syncs.iter().zip(rows) {
        let tables = needed_tables(spec)
            .map(|(table, _)| reads[&table.id].run(workspace, connection, mirrors.clone()));
        let tables = try_join_all(tables.collect::<Vec<_>>());
        let fields = lookup_fields(syncs.iter().map(|(_, spec)| *spec), spec.target.table.id);
        let rows = read_rows(session, connection, spec, rows, fields);
        tasks.push(async move { tokio::try_join!(biased; rows, tables).map(|(rows, _)| rows) });
    }
    let rows = join_all(tasks).await;

    let (mut tables, mut empty_tables) = (HashMap::new(), HashMap::new());
    for (id, read) in reads {
        if let Some(Ok((records, emptiness))) = read.records.into_inner() {
            if records.is_empty() {
                empty_tables.insert(id, emptiness);
            }
            tables.insert(id, records);
        }
    }
    if let Some(mirrors) = &*mirrors.await? {
        mirrors.save(&workspace.store, &tables)?;
    }
    for ((_, spec), rows) in syncs.iter().zip(&rows) {
        if let (Some(_), Ok(rows)) = (&spec.for_each, rows) {
            add_records(tables.entry(spec.target.table.id).or_default(), &rows.lookups);
        }
    }
    Ok(BaseData { rows, tables, empty_tables })
}

/// The tables that a sync matches rows in or links to, with the fields that it needs of each.
fn needed_tables(spec: &SyncSpec) -> impl Iterator<Item = (&Table, Vec<FieldId>)> {
    let matches_rows = !matches!(spec.policy.identify, Identify::Never | Identify::Lookup);
    let own = matches_rows.then(|| (&spec.target.table, spec.fields().collect()));
    let links = spec.rules.iter().filter_map(|rule| rule.link.as_ref());
    own.into_iter().chain(links.map(|link| (&link.table, vec![link.by.id])))
}

fn table_reads<'a>(syncs: &[(&Connection, &'a SyncSpec)]) -> HashMap<TableId, TableRead<'a>> {
    let specs = || syncs.iter().map(|(_, spec)| *spec);
    let mut reads = HashMap::new();
    for (connection, spec) in syncs {
        for (table, fields) in needed_tables(spec) {
            let read = reads.entry(table.id).or_insert_with(|| TableRead {
                table,
                fields: IndexSet::new(),
                count_comments: specs()
                    .any(|spec| spec.target.table.id == table.id && spec.policy.may_delete()),
                may_use_mirror: true,
                records: OnceCell::new(),
            });
            read.fields.extend(fields.into_iter().chain(lookup_fields(specs(), table.id)));
            read.may_use_mirror &= connection.sync.follows_feed();
        }
    }
    reads
}

async fn read_rows(
    session: &Session,
    connection: &Connection,
    spec: &SyncSpec,
    rows: PendingRows,
    lookup_fields: Vec<FieldId>,
) -> Result<SourceRows> {
    match (rows, &spec.for_each) {
        (PendingRows::Read(rows), _) => *rows,
        (PendingRows::Unread(_), Some(lookup)) => {
            Box::pin(look_up(&session.workspace, connection, spec, lookup, &lookup_fields)).await
        }
        (PendingRows::Unread(source), None) => {
            let desired = source.desired(session, connection, spec).await?;
            Ok(SourceRows { desired, lookups: LookupRound::default() })
        }
    }
}

/// `for_each` reads its own records, and the planner finds them among those of the table.
fn add_records(table: &mut Vec<Record>, lookups: &LookupRound) {
    let present: HashSet<RecordId> = table.iter().map(|record| record.id.clone()).collect();
    table.extend(lookups.records().filter(|record| !present.contains(&record.id)).cloned());
}

impl TableRead<'_> {
    /// Reads the table through `connection`, unless another sync already has.
    async fn run(
        &self,
        workspace: &Workspace,
        connection: &Connection,
        mirrors: PendingMirrors<'_>,
    ) -> Result<()> {
        let records = self.records.get_or_init(|| self.read(workspace, connection, mirrors)).await;
        records.as_ref().map(drop).map_err(Error::clone)
    }

    async fn read(
        &self,
        workspace: &Workspace,
        connection: &Connection,
        mirrors: PendingMirrors<'_>,
    ) -> Result<(Vec<Record>, EmptyTable)> {
        if self.table.id.is_planned() {
            return Ok((Vec::new(), EmptyTable::Likely));
        }
        let fields: Vec<FieldId> =
            self.fields.iter().copied().filter(|field| !field.is_planned()).collect();
        let query = Query {
            count_comments: self.count_comments,
            ..Query::new(self.table, Select::All, &fields)
        };
        let progress =
            |records| workspace.report(Event::Reading { table: self.table.name.clone(), records });
        let (mirrors, destination) = (mirrors.await?, &*connection.destination);
        let began = Instant::now();
        let (records, was_read_whole) = match &*mirrors {
            Some(mirrors) if self.may_use_mirror => {
                mirrors
                    .records(
                        destination,
                        &workspace.store,
                        &workspace.options.events,
                        query,
                        progress,
                    )
                    .await?
            }
            _ => (current::all(destination, query, progress).await?, true),
        };
        Ok((records, if was_read_whole { EmptyTable::Seen(began) } else { EmptyTable::Likely }))
    }
}
