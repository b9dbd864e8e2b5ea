//! Planning: reads sources and tables, and writes to neither.

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::Engine;
use super::apply::Prepared;
use super::session::{Connection, Session};
use crate::config::SyncConfig;
use crate::error::{Error, Result};
use crate::job::{Job, OnMissing};
use crate::mapping::{self, Desired};
use crate::model::{Event, Plan, Problem, Severity, SyncPlan, Target};
use crate::plan::{Matching, cost, diff, judge};
use crate::{current, source};

/// Keeps several bases within Airtable's 50 calls a second for one user.
const SYNCS_AT_ONCE: usize = 8;

impl Engine {
    /// Works out what would make each table match its source, and stores the plan under its id.
    /// A sync that cannot be planned is blocked in the plan; the others are not affected.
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

/// With, for each sync whose table had no records, when that was seen.
async fn plan_all(session: &Session<'_>) -> Result<(Plan, Vec<Option<Instant>>)> {
    let mut tasks = Vec::new();
    for (sync, connection) in &session.syncs {
        tasks.push(async move {
            let planned = async {
                plan_sync(session.engine, sync, connection.as_ref().map_err(Error::clone)?).await
            };
            planned.await.unwrap_or_else(|error| (SyncPlan::failed(&sync.name, error), None))
        });
    }
    let (syncs, found_empty) = stream::iter(tasks).buffered(SYNCS_AT_ONCE).unzip().await;
    let plan = Plan::new(syncs, None)?;
    session.engine.journal.store_plan(&plan)?;
    Ok((plan, found_empty))
}

async fn plan_sync(
    engine: &Engine,
    sync: &SyncConfig,
    connection: &Connection<'_>,
) -> Result<(SyncPlan, Option<Instant>)> {
    let (settings, destination) = (connection.settings, &*connection.destination);
    let job = Job::resolve(settings, &sync.place, connection.schema().await?)?;
    let target =
        Target { address: destination.address().clone(), tables: vec![job.target.clone()] };
    let mut plan = SyncPlan::new(&sync.name, Some(target));
    // Before the table is read, so that a run that ends meanwhile outdates this plan.
    plan.follows =
        engine.journal.last_write(&sync.name, destination.address())?.map(|write| write.run);

    let (fields, read_at) = (job.fields(), Instant::now());
    let progress = |records| (engine.events)(Event::Reading { sync: &sync.name, records });
    let (mut desired, records) = tokio::try_join!(
        read_source(connection, &job),
        current::all(destination, &job.target.table, &fields, progress)
    )?;
    let is_empty = records.is_empty();
    plan.problems.append(&mut desired.problems);

    if desired.rows.is_empty() {
        plan.problems.push(Severity::Note.problem("the source is empty, so nothing changes"));
    } else {
        match Matching::new(desired.rows, records, &job.target.key) {
            Ok(matching) => {
                let may_delete =
                    job.policy.missing == OnMissing::Delete && !matching.missing.is_empty();
                let in_view = if may_delete {
                    current::in_view(destination, &job.target).await?
                } else {
                    None
                };
                diff(&mut plan, &job, matching, &desired.fields, in_view.as_ref());
            }
            Err(errors) => plan.problems.extend(errors.into_iter().map(Problem::from)),
        }
    }
    plan.recount();
    plan.cost = cost(&plan.summary, &connection.limits, is_empty);
    judge(&mut plan, &settings.guardrails);
    Ok((plan, is_empty.then_some(read_at)))
}

/// On a thread of its own, so that the table is read meanwhile.
async fn read_source(connection: &Connection<'_>, job: &Job) -> Result<Desired> {
    let (file, job) = (connection.settings.source.file.clone(), job.clone());
    tokio::task::spawn_blocking(move || mapping::map(source::read(&file, &job.columns())?, &job))
        .await
        .map_err(|cause| Error::new(format!("reading the source was cut short: {cause}")))?
}
