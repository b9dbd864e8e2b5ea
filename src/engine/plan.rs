//! Planning: reads sources and tables, and writes to neither.

use std::collections::{HashMap, HashSet};

use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, stream};
use indexmap::{IndexMap, IndexSet};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Engine;
use super::apply::Prepared;
use super::session::{Connection, Session};
use crate::destination::{Query, Select};
use crate::error::{Error, Result};
use crate::job::{Identify, Job};
use crate::mapping::{self, Desired};
use crate::model::{
    Address, Event, FieldId, Memory, Plan, Problem, Record, RecordId, Severity, SyncPlan, Table,
    TableId, Target,
};
use crate::plan::{Draft, Work, cost, hold_dependants, judge};
use crate::text::count;
use crate::{current, source};

/// Keeps several bases within Airtable's 50 calls a second for one user.
const BASES_AT_ONCE: usize = 8;

/// A sync's plan, and when its table was seen to have no records.
type Planned = (SyncPlan, Option<Instant>);

impl Engine {
    /// Works out what would make each table match its source, and stores the plan under its id.
    /// A sync that cannot be planned is blocked in the plan, as are those that need its new records.
    pub async fn plan(&self) -> Result<Plan> {
        let session = Session::for_reading(self).await;
        let planned = plan_all(&session).await;
        session.close().await;
        Ok(planned?.0)
    }

    /// Plans as [`Self::plan`] does, but under the lock, so that the plan can be applied.
    pub async fn prepare(&self) -> Result<Prepared<'_>> {
        let session = Session::for_writing(self, "apply").await?;
        let (plan, found_empty) = plan_all(&session).await?;
        Ok(Prepared { session, plan, found_empty })
    }
}

async fn plan_all(session: &Session<'_>) -> Result<(Plan, HashMap<String, Instant>)> {
    let mut bases: IndexMap<&Address, Vec<&Connection<'_>>> = IndexMap::new();
    let mut planned: Vec<Planned> = Vec::new();
    for (sync, connection) in &session.syncs {
        match connection {
            Ok(connection) => bases.entry(connection.address()).or_default().push(connection),
            Err(error) => planned.push((SyncPlan::failed(&sync.name, error.clone()), None)),
        }
    }
    let tasks: Vec<_> =
        bases.into_values().map(|connections| plan_base(session.engine, connections)).collect();
    for base in stream::iter(tasks).buffered(BASES_AT_ONCE).collect::<Vec<_>>().await {
        planned.extend(base?);
    }
    planned
        .sort_by_key(|(plan, _)| session.syncs.iter().position(|(sync, _)| sync.name == plan.name));
    let found_empty =
        planned.iter().filter_map(|(plan, seen)| Some((plan.name.clone(), (*seen)?))).collect();
    let plan = Plan::new(planned.into_iter().map(|(plan, _)| plan).collect(), None)?;
    session.engine.journal.store_plan(&plan)?;
    Ok((plan, found_empty))
}

/// A table that some sync needs, to be read once for all of them.
struct Reading<'a> {
    table: &'a Table,
    fields: IndexSet<FieldId>,
    count_comments: bool,
    records: OnceCell<Result<Vec<Record>>>,
}

/// The tables that a job matches rows in or links to, with the fields that it needs of each.
fn needs(job: &Job) -> impl Iterator<Item = (&Table, Vec<FieldId>)> {
    let own = (job.policy.identify != Identify::Never)
        .then(|| (&job.target.table, job.fields().collect()));
    let links = job.rules.iter().filter_map(|rule| rule.link.as_ref());
    own.into_iter().chain(links.map(|link| (&link.table, vec![link.by.id])))
}

async fn plan_base(engine: &Engine, connections: Vec<&Connection<'_>>) -> Result<Vec<Planned>> {
    let (mut planned, mut jobs): (Vec<Planned>, Vec<(&Connection<'_>, Job)>) = Default::default();
    for connection in connections {
        match connection.job().await {
            Ok(job) => jobs.push((connection, job)),
            Err(error) => planned.push((SyncPlan::failed(&connection.sync.name, error), None)),
        }
    }
    let read_at = Instant::now();
    let (read, tables) = read_all(engine, &jobs).await;
    let is_empty: HashSet<TableId> =
        tables.iter().filter(|(_, records)| records.is_empty()).map(|(id, _)| *id).collect();

    let (mut work, mut worked, mut unplanned) = (Vec::new(), Vec::new(), Vec::new());
    for ((connection, job), read) in jobs.iter().zip(read) {
        match read {
            Ok((plan, desired)) => {
                work.push(Work {
                    plan,
                    job,
                    desired,
                    largest_upload: connection.limits.largest_upload,
                });
                worked.push((connection, job));
            }
            Err(error) => {
                unplanned.extend(
                    job.policy
                        .may_create()
                        .then_some((connection.sync.name.as_str(), job.target.table.id)),
                );
                planned.push((SyncPlan::failed(&connection.sync.name, error), None));
            }
        }
    }

    let memory = memory(engine, &work, &tables)?;
    let mut draft = Draft::new(work, tables, &memory, &unplanned);
    for (index, (connection, job)) in worked.iter().enumerate() {
        if let Some(view) = job.target.view.as_ref().filter(|_| draft.needs_view(index)) {
            let in_view = current::ids(
                &*connection.destination,
                &job.target.table,
                Select::All,
                Some(view.id),
            )
            .await;
            draft.set_view(index, in_view);
        }
    }
    let commented: Vec<_> = (0..worked.len()).map(|index| draft.commented(index)).collect();
    let (mut plans, recognised) = draft.finish();
    engine.journal.remember_origins(&recognised)?;

    let mut found_empty = Vec::new();
    for ((plan, (connection, job)), commented) in plans.iter_mut().zip(&worked).zip(commented) {
        plan.problems.extend(unreadable_comments(connection, job, &commented).await);
        let table = Some(job.target.table.id).filter(|table| is_empty.contains(table));
        plan.cost = cost(plan, &connection.limits, table);
        judge(plan, &connection.settings.guardrails);
        found_empty.push(table.map(|_| read_at));
    }
    hold_dependants(&mut plans);
    planned.extend(plans.into_iter().zip(found_empty));
    Ok(planned)
}

/// Nothing but a try tells whether a token may read comments.
async fn unreadable_comments(
    connection: &Connection<'_>,
    job: &Job,
    commented: &[RecordId],
) -> Option<Problem> {
    match connection.destination.comments(&job.target.table, commented.first()?).await {
        Ok(Some(_)) => None,
        Ok(None) => Some(Severity::Note.problem(format!(
            "a revert cannot bring back comments on {} to delete: the token lacks the scope data.recordComments:read",
            count(commented.len(), "record")
        ))),
        Err(error) => Some(error.into()),
    }
}

/// Each sync's source, read while the tables are. A table is given up on once no sync waits for it.
async fn read_all(
    engine: &Engine,
    jobs: &[(&Connection<'_>, Job)],
) -> (Vec<Result<(SyncPlan, Desired)>>, HashMap<TableId, Vec<Record>>) {
    let mut readings: HashMap<TableId, Reading<'_>> = HashMap::new();
    for (table, fields) in jobs.iter().flat_map(|(_, job)| needs(job)) {
        let reading = readings.entry(table.id).or_insert_with(|| Reading {
            table,
            fields: IndexSet::new(),
            count_comments: false,
            records: OnceCell::new(),
        });
        reading.fields.extend(fields);
        reading.count_comments =
            jobs.iter().any(|(_, job)| job.target.table.id == table.id && job.policy.may_delete());
    }
    let mut tasks = Vec::new();
    for (connection, job) in jobs {
        let needed: Vec<&Reading<'_>> = needs(job).map(|(table, _)| &readings[&table.id]).collect();
        tasks.push(read_sync(engine, connection, job, needed));
    }
    let read = join_all(tasks).await;
    (
        read,
        readings
            .into_iter()
            .filter_map(|(id, reading)| Some((id, reading.records.into_inner()?.ok()?)))
            .collect(),
    )
}

async fn read_sync(
    engine: &Engine,
    connection: &Connection<'_>,
    job: &Job,
    needed: Vec<&Reading<'_>>,
) -> Result<(SyncPlan, Desired)> {
    let (name, address) = (&connection.sync.name, connection.address());
    let mut plan = SyncPlan::new(
        name,
        Some(Target { address: address.clone(), tables: vec![job.target.clone()] }),
    );
    // Before the table is read, so that a run that ends meanwhile outdates this plan.
    plan.follows = engine.journal.last_write(name, address)?.map(|write| write.run);
    if engine.journal.has_doubts(name, address)? {
        let message = "an earlier run has writes that are not confirmed; `apply` settles them first, which may change this plan";
        plan.problems.push(Severity::Note.problem(message));
    }
    let tables = try_join_all(
        needed
            .into_iter()
            .map(|reading| read_table(engine, connection, reading))
            .collect::<Vec<_>>(),
    );
    let (desired, _) = tokio::try_join!(read_source(engine, connection, job), tables)?;
    engine.journal.remember_formats(name, &desired.formats)?;
    Ok((plan, desired))
}

async fn read_table(
    engine: &Engine,
    connection: &Connection<'_>,
    reading: &Reading<'_>,
) -> Result<()> {
    let fields: Vec<FieldId> = reading.fields.iter().copied().collect();
    let query = Query {
        count_comments: reading.count_comments,
        ..Query::new(reading.table, Select::All, &fields)
    };
    let progress =
        |records| (engine.events)(Event::Reading { table: &reading.table.name, records });
    let read = || current::all(&*connection.destination, query, progress);
    reading.records.get_or_init(read).await.as_ref().map(drop).map_err(Error::clone)
}

/// On a thread of its own, so that the tables are read meanwhile.
async fn read_source(engine: &Engine, connection: &Connection<'_>, job: &Job) -> Result<Desired> {
    let (file, job, most_bytes) =
        (connection.settings.source.file.clone(), job.clone(), connection.limits.largest_upload);
    let formats = engine.journal.formats(&connection.sync.name)?;
    let read = move || {
        let sheet = source::read(&file, &mapping::wanted_columns(&job)?)?;
        mapping::map(sheet, &job, &formats, &|folder, path| {
            source::inspect_file(folder, path, most_bytes)
        })
    };
    tokio::task::spawn_blocking(read)
        .await
        .map_err(|cause| Error::new(format!("reading the source was cut short: {cause}")))?
}

fn memory(
    engine: &Engine,
    work: &[Work<'_>],
    tables: &HashMap<TableId, Vec<Record>>,
) -> Result<Memory> {
    let journal = &engine.journal;
    let mut memory =
        journal.memory(&work.iter().flat_map(|work| work.job.fields()).collect::<Vec<_>>())?;
    for Work { job, desired, .. } in
        work.iter().filter(|work| matches!(work.job.policy.identify, Identify::RecordId(_)))
    {
        let there: HashSet<_> = tables
            .get(&job.target.table.id)
            .into_iter()
            .flatten()
            .map(|record| &record.id)
            .collect();
        for id in desired
            .rows
            .iter()
            .filter_map(|row| row.record.as_ref())
            .filter(|id| !there.contains(id))
        {
            if journal.has_deleted(id)? {
                memory.deleted.insert(
                    id.clone(),
                    Some(journal.current_id(id)?).filter(|now| there.contains(now)),
                );
            }
        }
    }
    Ok(memory)
}
