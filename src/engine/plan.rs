//! Planning: reads sources and tables, and writes to neither.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use indexmap::IndexMap;

use super::apply::Prepared;
use super::connection::Connection;
use super::each::LookupRound;
use super::file_check::BETWEEN_READS;
use super::prefetch::prefetch;
use super::reading::{Base, Read, read_all};
use super::session::Session;
use super::setup::{self, Setup};
use super::sources::{Rows, SourceHandle, Sources};
use super::{Engine, feed, rivals};
use crate::apply::Empty;
use crate::current;
use crate::error::{Error, Result};
use crate::mapping::Desired;
use crate::model::{
    Action, Address, Check, Event, Memory, Op, Phase, Plan, Problem, Record, RecordId, Severity,
    Step, Suspicion, SyncPlan, TableId,
};
use crate::planner::{Draft, Work, hold_dependants, records_to_stay};
use crate::spec::{Identify, SyncSpec};
use crate::text::{count, list};

/// Keeps several bases within Airtable's 50 calls a second for one user.
const BASES_AT_ONCE: usize = 8;

/// What a plan is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// With no lock.
    Look,
    Apply,
    /// With nobody watching, a source is read twice before a record counts as missing from it.
    Unattended,
}

type Planned = (SyncPlan, Option<Empty>);

/// The syncs whose tables have no records, by name.
type FoundEmpty = HashMap<String, Empty>;

impl Engine {
    /// Works out what would make each table match its source, and stores the plan under its id.
    /// A sync that cannot be planned is blocked in the plan, as are those that need its new records.
    pub async fn plan(&self) -> Result<Plan> {
        let session = Session::for_reading(self).await;
        let plan = plan_unlocked(&session).await;
        session.close().await;
        let plan = plan?;
        self.store.plans.save(&plan).map(|()| plan)
    }

    /// Plans as [`Self::plan`] does, but reads the tables under the lock, so that the plan can be applied.
    pub async fn prepare(&self) -> Result<Prepared<'_>> {
        let prepared = plan_locked(Session::for_reading(self).await, Purpose::Apply).await?;
        self.store.plans.save(&prepared.plan)?;
        Ok(prepared)
    }
}

pub async fn plan_unlocked(session: &Session<'_>) -> Result<Plan> {
    let (plans, _) = plan_syncs(session, Sources::default(), Purpose::Look).await?;
    Plan::new(plans, None)
}

/// The locks are given up whenever a source has to be waited for. If one of the syncs writes
/// meanwhile, what was read may be older than what it wrote, so planning starts over.
pub fn plan_locked(session: Session<'_>, purpose: Purpose) -> BoxFuture<'_, Result<Prepared<'_>>> {
    Box::pin(plan_until_current(session, purpose))
}

async fn plan_until_current(mut session: Session<'_>, purpose: Purpose) -> Result<Prepared<'_>> {
    let (events, is_unattended) = (&session.engine.events, purpose == Purpose::Unattended);
    let command = if is_unattended { "run" } else { "apply" };
    loop {
        // A source that is read before a long wait for the lock would be stale after it.
        session.lock(command).await?;
        session.unlock();
        if is_unattended {
            session.leave_out_paused();
        }
        let last_writes = session.last_writes()?;
        events(Event::Phase(Phase::ReadingSource));
        let (sources, files) = prefetch(&session).await;

        session.lock(command).await?;
        if session.last_writes()? != last_writes {
            session.forget_schemas();
            continue;
        }
        session.settle().await;
        let last_writes = session.last_writes()?;
        let reused = (is_unattended && !rivals::neighbours(&session).is_empty())
            .then(|| sources.for_reuse());
        events(Event::Phase(Phase::ReadingTable));
        let (mut plans, mut found_empty) = plan_syncs(&session, sources, purpose).await?;

        if let Some(sources) = reused {
            rivals::block_overlaps(&session, sources, &mut plans).await?;
        }
        for connection in session.connections() {
            let name = &connection.sync.name;
            let plan = plans.iter_mut().find(|plan| plan.name == *name && plan.has_changes());
            if let Some((plan, first_read)) = plan.zip(files.get(name))
                && let Err(error) =
                    first_read.confirm(&session, connection, plan, is_unattended).await
            {
                plan.problems.push(error.into());
                plan.recount();
                session.engine.redact(plan);
            }
        }
        hold_dependants(&mut plans);

        if !session.holds_every_lock() {
            session.lock(command).await?;
            if session.last_writes()? != last_writes {
                session.forget_schemas();
                continue;
            }
            // Another run may have come between, so no table is still known to be empty.
            session.settle().await;
            found_empty.values_mut().for_each(|empty| *empty = Empty::Likely);
        }
        if is_unattended {
            session.leave_out_paused();
            plans.retain(|plan| session.syncs.iter().any(|(sync, _)| sync.name == plan.name));
        }
        return Ok(Prepared {
            session,
            plan: Plan::new(plans, None)?,
            found_empty,
            heeds_pauses: is_unattended,
        });
    }
}

/// One plan for each sync of the session, in its order. What `sources` lacks is read on the way.
///
/// Boxed, or every caller's future would hold, and compile, all of planning.
pub fn plan_syncs<'a>(
    session: &'a Session<'a>,
    sources: Sources,
    purpose: Purpose,
) -> BoxFuture<'a, Result<(Vec<SyncPlan>, FoundEmpty)>> {
    Box::pin(plan_bases(session, sources, purpose))
}

async fn plan_bases(
    session: &Session<'_>,
    mut sources: Sources,
    purpose: Purpose,
) -> Result<(Vec<SyncPlan>, FoundEmpty)> {
    let mut bases: IndexMap<&Address, Vec<Input<'_>>> = IndexMap::new();
    for connection in session.connections() {
        let (share, lookups) =
            (sources.share(session, connection), sources.lookups.remove(&connection.sync.name));
        bases.entry(connection.address()).or_default().push(Input { connection, share, lookups });
    }
    drop(sources);
    let mut planned: Vec<Planned> = Vec::new();
    for (sync, connection) in &session.syncs {
        let error = connection.as_ref().err();
        planned.extend(error.map(|error| (SyncPlan::failed(&sync.name, error.clone()), None)));
    }
    let tasks: Vec<_> = bases
        .into_iter()
        .map(|(address, inputs)| plan_base(session, address, inputs, purpose))
        .collect();
    for base in stream::iter(tasks).buffered(BASES_AT_ONCE).collect::<Vec<_>>().await {
        planned.extend(base?);
    }
    planned
        .sort_by_key(|(plan, _)| session.syncs.iter().position(|(sync, _)| sync.name == plan.name));
    for (plan, _) in &mut planned {
        session.engine.redact(plan);
    }
    let found_empty =
        planned.iter().filter_map(|(plan, seen)| Some((plan.name.clone(), (*seen)?))).collect();
    Ok((planned.into_iter().map(|(plan, _)| plan).collect(), found_empty))
}

/// One sync, with what has been read for it so far.
struct Input<'a> {
    connection: &'a Connection<'a>,
    share: SourceHandle<'a>,
    lookups: Option<Result<(Desired, LookupRound)>>,
}

async fn plan_base(
    session: &Session<'_>,
    address: &Address,
    inputs: Vec<Input<'_>>,
    purpose: Purpose,
) -> Result<Vec<Planned>> {
    let engine = session.engine;
    let all: Vec<&Connection<'_>> = inputs.iter().map(|input| input.connection).collect();
    let watch = feed::watch(engine, &all, purpose).map_ok(Arc::new).boxed().shared();
    let (mut planned, mut specs): (Vec<Planned>, Vec<(&Connection<'_>, SyncSpec)>) =
        Default::default();
    let mut setups = HashMap::new();
    let reading = async {
        let mut shares = Vec::new();
        for Input { connection, share, lookups } in inputs {
            match setup::plan(engine, connection, &share).await {
                Ok(Setup { spec, steps, problems }) => {
                    setups.insert(&connection.sync.name, (steps, problems));
                    specs.push((connection, spec));
                    shares.push((share, lookups));
                }
                Err(error) => planned.push((SyncPlan::failed(&connection.sync.name, error), None)),
            }
        }
        let mut sources = Vec::new();
        for ((connection, spec), (share, lookups)) in specs.iter_mut().zip(shares) {
            sources.push(async move {
                match lookups {
                    Some(lookups) => Rows::Read(lookups.into()),
                    None => Rows::of(share, connection, spec).await,
                }
            });
        }
        let sources = join_all(sources).await;
        read_all(engine, &specs, sources, watch.clone()).await
    };
    // The feed is asked while the schema and the sources are read.
    let (_, read) = tokio::join!(biased; watch.clone(), reading);
    let Base { syncs: read, tables, empty } = read?;
    let sizes: HashMap<TableId, usize> =
        tables.iter().map(|(id, records)| (*id, records.len())).collect();

    let (mut work, mut worked, mut unplanned) = (Vec::new(), Vec::new(), Vec::new());
    let mut rounds = Vec::new();
    for ((connection, spec), read) in specs.iter().zip(read) {
        match read {
            Ok(Read { mut plan, desired, round }) => {
                let (steps, problems) = setups.remove(&plan.name).unwrap_or_default();
                plan.problems.extend(
                    problems.into_iter().chain(needs_a_person(connection, &steps, purpose)),
                );
                plan.steps = steps;
                rounds.push(round);
                work.push(Work {
                    plan,
                    spec,
                    desired,
                    largest_upload: connection.limits.largest_upload,
                    learned: engine.store.observations.learned(connection.number)?,
                    is_unattended: purpose == Purpose::Unattended,
                });
                worked.push((connection, spec));
            }
            Err(error) => {
                unplanned.extend(
                    spec.policy
                        .may_create()
                        .then_some((connection.sync.name.as_str(), spec.target.table.id)),
                );
                planned.push((SyncPlan::failed(&connection.sync.name, error), None));
            }
        }
    }

    let memory = memory(engine, address, &work, &tables)?;
    let mut draft = Draft::new(work, tables, &memory, &unplanned);
    for (index, (connection, spec)) in worked.iter().enumerate() {
        if let Some(view) = &spec.target.view
            && let Some((candidates, others)) = draft.removable(index)
        {
            let (limits, shrunk) = (
                &connection.settings.guardrails,
                engine.store.history.shrinkage(connection.number)?,
            );
            let enough = |removed| records_to_stay(removed, limits, shrunk);
            let view = (&spec.target.table, view.id);
            let in_view =
                current::in_view(&*connection.destination, view, &candidates, others, enough).await;
            draft.set_view(index, in_view);
        }
    }
    for (index, (connection, spec)) in worked.iter().enumerate() {
        if purpose == Purpose::Unattended
            && connection.parsed.source_info.is_paged
            && draft.removes_missing(index)
        {
            session.unlock();
            (engine.events)(Event::Phase(Phase::ReadingSource));
            tokio::time::sleep(BETWEEN_READS).await;
            draft.confirm_missing(
                index,
                SourceHandle::fresh(session).desired(connection, spec).await,
            );
        }
    }
    let commented: Vec<_> = (0..worked.len()).map(|index| draft.commented(index)).collect();
    let (mut plans, file_observations) = draft.finish();
    engine.store.observations.remember_files(address, &file_observations)?;

    let mut found_empty = Vec::new();
    for ((plan, (connection, spec)), commented) in plans.iter_mut().zip(&worked).zip(commented) {
        match unreadable_comments(connection, spec, &commented).await {
            Ok(suspicion) => plan.basis.suspicions.extend(suspicion),
            Err(error) => plan.problems.push(error.into()),
        }
        plan.problems.extend(deletes_again(engine, connection, plan)?);
        plan.recount();
        setup::defer_publishing(plan);
        plan.cost = connection.cost(plan, &sizes, commented.len()).await?;
        connection.judge(&engine.store, plan)?;
        found_empty.push(empty.get(&spec.target.table.id).copied());
    }
    hold_dependants(&mut plans);
    for ((plan, (connection, _)), round) in plans.iter().zip(&worked).zip(rounds) {
        round.note_unchanged(&engine.store, connection.number, plan)?;
    }
    planned.extend(plans.into_iter().zip(found_empty));
    Ok(planned)
}

fn needs_a_person(connection: &Connection<'_>, steps: &[Step], purpose: Purpose) -> Vec<Problem> {
    match connection.parsed.destination.lifecycle() {
        Some(lifecycle) if steps.iter().any(Step::is_table) => {
            lifecycle.holds(None, purpose == Purpose::Unattended)
        }
        _ => Vec::new(),
    }
}

/// Nothing but a try tells whether a token may read comments.
async fn unreadable_comments(
    connection: &Connection<'_>,
    spec: &SyncSpec,
    commented: &[RecordId],
) -> Result<Option<Suspicion>> {
    let Some(first) = commented.first() else { return Ok(None) };
    if connection.destination.comments(&spec.target.table, first).await?.is_some() {
        return Ok(None);
    }
    let message = format!(
        "a revert cannot bring back comments on {} to delete: the token may not read them",
        count(commented.len(), "record")
    );
    let hint = "give the token the scopes data.recordComments:read and data.recordComments:write";
    Ok(Some(Check::Unrecoverable.found(Error::new(message).hint(hint))))
}

/// Syncs of two configs are never planned together, so only the journal shows that they undo each other.
fn deletes_again(
    engine: &Engine,
    connection: &Connection<'_>,
    plan: &SyncPlan,
) -> Result<Option<Problem>> {
    let deletes: Vec<&Op> =
        plan.changes.iter().filter(|op| op.action() == Action::Delete).collect();
    if deletes.is_empty() {
        return Ok(None);
    }
    let recreated =
        engine.store.history.recreated(connection.number, connection.address(), &deletes)?;
    let Some((_, name, config)) = recreated.first() else { return Ok(None) };
    let config = config.as_ref().map(|config| format!(" of {config}")).unwrap_or_default();
    let message = format!(
        "the plan would delete {} that the sync `{name}`{config} created again after this one deleted them: {}",
        count(recreated.len(), "record"),
        list(recreated.iter().map(|(op, ..)| op.label()))
    );
    let hint =
        "the two undo each other's work: give this one a `view` that holds only its own records";
    Ok(Some(Problem { severity: Severity::Doubt, detail: Error::new(message).hint(hint) }))
}

fn memory(
    engine: &Engine,
    address: &Address,
    work: &[Work<'_>],
    tables: &HashMap<TableId, Vec<Record>>,
) -> Result<Memory> {
    let store = &engine.store;
    let mut memory = store
        .observations
        .memory(address, &work.iter().flat_map(|work| work.spec.fields()).collect::<Vec<_>>())?;
    for Work { spec, desired, .. } in
        work.iter().filter(|work| matches!(work.spec.policy.identify, Identify::RecordId(_)))
    {
        let there: HashSet<_> = tables
            .get(&spec.target.table.id)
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
            if store.history.has_deleted(address, id)? {
                memory.deleted.insert(
                    id.clone(),
                    Some(store.history.current_id(address, id)?).filter(|now| there.contains(now)),
                );
            }
        }
    }
    Ok(memory)
}
