//! Takes a plan's steps on its table. Creating the table and its fields comes before the records, and the rest after.

use std::sync::Arc;

use jiff::Timestamp;

use crate::connectors::CreateTableError;
use crate::error::{Error, Result};
use crate::model::{NewField, Schema, Step, SyncPlan, Table, TableCreation};
use crate::session::{Connection, Session};
use crate::store::Store;

/// What became of the steps that come before the records.
#[derive(Default)]
pub struct FirstSteps {
    /// A description of each step that was taken.
    pub done: Vec<String>,
    pub api_calls: usize,
    /// The schema after the steps, if there were any and all were taken.
    pub schema: Option<Arc<Schema>>,
    pub error: Option<Error>,
}

/// Creates what the plan's table lacks, and gives the plan the real ids in the place of the planned ones.
pub async fn take_first_steps(session: &Session, plan: &mut SyncPlan) -> Result<FirstSteps> {
    let Some(target) = &plan.destination else { return Ok(FirstSteps::default()) };
    let (connection, store) =
        (session.connection(&plan.name, &target.address)?, &*session.workspace.store);
    let (mut done, calls_before) = (Vec::new(), connection.destination.calls());
    let result =
        create_missing(connection, store, &plan.steps, &mut done).await.and_then(|schema| {
            let table = schema.table_named(connection.sync.destination.table());
            let table = table
                .ok_or_else(|| Error::new("the new table cannot be found").hint("plan again"))?;
            store.catalog.remember_names(connection.address(), table)?;
            plan.bind(table)?;
            Ok(Arc::new(schema))
        });
    let api_calls = connection.destination.calls() - calls_before;
    Ok(FirstSteps { done, api_calls, error: result.as_ref().err().cloned(), schema: result.ok() })
}

/// Returns the schema that results. What exists already is left as it is, since another sync of the run may have created it.
async fn create_missing(
    connection: &Connection,
    store: &Store,
    steps: &[Step],
    done: &mut Vec<String>,
) -> Result<Schema> {
    let (destination, settings) = (&connection.destination, &connection.sync.destination);
    let mut schema = destination.schema().await?;
    let mut is_outdated = false;
    for step in steps.iter().filter(|step| step.comes_first()) {
        let exists = |table: &Table| {
            step.is_table()
                || step.as_field().is_some_and(|field| table.field_named(&field.name).is_some())
        };
        match (step, schema.table_named(settings.table())) {
            (Step::Table { name, tried_at }, None) => {
                let note = create_table(connection, store, name, *tried_at, steps).await?;
                done.push(describe(step, note));
                schema = destination.schema().await?;
            }
            (Step::Table { name, .. }, Some(_)) if settings.lifecycle().is_some() => {
                return Err(Error::new(format!("{name} was created after this plan was made"))
                    .hint("plan again"));
            }
            (_, Some(table)) if exists(table) => {
                mark_taken(connection, store, step)?;
                done.push(describe(step, None));
            }
            (_, Some(table)) => {
                done.push(take_step(connection, store, table, step).await?);
                is_outdated = true;
            }
            (_, None) => {
                return Err(Error::new("the sync's table was deleted after the plan was made")
                    .hint("plan again"));
            }
        }
    }
    if is_outdated { destination.schema().await } else { Ok(schema) }
}

/// Applies one step and returns its description. The step that creates the table is handled elsewhere.
pub async fn take_step(
    connection: &Connection,
    store: &Store,
    table: &Table,
    step: &Step,
) -> Result<String> {
    let note = connection.destination.schema_writer()?.apply_step(table, step).await?;
    mark_taken(connection, store, step)?;
    Ok(describe(step, note))
}

/// If the system cannot find a table by its name, the attempt is stored before the call is sent.
/// `tried_at` is the earlier attempt that the plan knows of. Returns a note for the user.
async fn create_table(
    connection: &Connection,
    store: &Store,
    name: &str,
    tried_at: Option<Timestamp>,
    steps: &[Step],
) -> Result<Option<String>> {
    let fields: Vec<&NewField> = steps.iter().filter_map(Step::as_field).collect();
    let writer = connection.destination.schema_writer()?;
    let Some(lifecycle) = connection.sync.destination.lifecycle() else {
        return writer
            .create_table(name, &fields)
            .await
            .map(|_| None)
            .map_err(|failure| failure.error);
    };
    let (catalog, address) = (&store.catalog, connection.address());
    let earlier = catalog.creation(address, name)?;
    if earlier.as_ref().map(|creation| creation.tried_at) != tried_at {
        return Err(Error::new(format!(
            "another run tried to create {name} after this plan was made, so it may exist"
        ))
        .hint("plan again"));
    }
    let due = steps.iter().filter(|step| !step.is_table()).cloned().collect();
    let mut creation = TableCreation { tried_at: Timestamp::now(), table: None, due };
    catalog.set_creation(address, name, Some(&creation))?;

    let table = match writer.create_table(name, &fields).await {
        Ok(table) => table,
        Err(CreateTableError { may_exist: true, error }) => {
            return Err(error.hint(lifecycle.uncertain_hint()));
        }
        Err(CreateTableError { error, .. }) => {
            catalog.set_creation(address, name, earlier.as_ref())?;
            return Err(error);
        }
    };
    let note = lifecycle.created_note(table);
    creation.table = Some(table);
    connection.destination.adopt(table);
    catalog.set_creation(address, name, Some(&creation)).map_err(|error| error.within(&note))?;
    Ok(Some(note))
}

/// So that no later run takes the step again.
fn mark_taken(connection: &Connection, store: &Store, step: &Step) -> Result<()> {
    let settings = &connection.sync.destination;
    let (Some(lifecycle), Some(mut creation)) = (settings.lifecycle(), connection.creation(store)?)
    else {
        return Ok(());
    };
    creation.due.retain(|due| due != step && settings.allows(due));
    store.catalog.set_creation(connection.address(), lifecycle.name(), Some(&creation))
}

fn describe(step: &Step, note: Option<String>) -> String {
    note.map_or_else(|| step.to_string(), |note| format!("{step}: {note}"))
}
