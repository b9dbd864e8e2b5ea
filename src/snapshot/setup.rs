//! Reads what the planner needs in order to plan the creation of a table or of fields.

use super::SourceHandle;
use crate::blocking::run_blocking;
use crate::config::{Config, ParsedSync};
use crate::connectors::FieldSpec;
use crate::error::Result;
use crate::model::{FieldId, NewField, Problem, Sheet, Step, Table};
use crate::planner::setup::{refuse_renamed_fields, refuse_renamed_table, steps_still_due};
use crate::planner::{MissingField, MissingFields};
use crate::session::{Connection, Session};
use crate::spec::SyncSpec;
use crate::store::Store;
use crate::text::fold;

/// A sync's spec, with the steps that lead to the table that it is resolved against.
pub struct Setup {
    pub spec: SyncSpec,
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
    /// The existing table, if the sync may add fields to it. Its names are worth remembering, to notice a rename.
    pub extensible_table: Option<Table>,
}

pub async fn read_setup(
    session: &Session,
    connection: &Connection,
    source: &SourceHandle,
    is_unattended: bool,
) -> Result<Setup> {
    let ParsedSync { settings, destination, config_path, .. } = &*connection.sync;
    let table = connection.schema().await?.table_named(destination.table());
    let Some(name) = destination.new_table() else {
        let spec = connection.spec(&[]).await?;
        return Ok(Setup { spec, steps: Vec::new(), problems: Vec::new(), extensible_table: None });
    };
    let (lifecycle, creation) =
        (destination.lifecycle(), connection.creation(&session.workspace.store)?);
    refuse_shared_name(&session.workspace.config, connection)?;

    if let (Some(table), Some(creation), Some(lifecycle)) = (table, &creation, lifecycle) {
        let mut steps = steps_still_due(creation, table);
        steps.retain(|step| destination.allows(step));
        let listed = MissingFields::listed_in(settings, config_path);
        let listed: Vec<FieldId> = listed
            .iter()
            .filter_map(|rule| Some(table.field_named(&rule.field.name)?.id))
            .collect();
        let problems = lifecycle.resume(table, &steps, &listed, config_path)?;
        return Ok(Setup {
            spec: connection.spec(&steps).await?,
            steps,
            problems,
            extensible_table: None,
        });
    }

    let NewFields { fields, has_rows, notes } =
        design_fields(session, connection, source, name, table).await?;
    refuse_renamed(&session.workspace.store, connection, name, table, &fields).await?;
    let mut steps = Vec::new();
    if table.is_none() {
        steps.push(Step::Table {
            name: name.to_owned(),
            tried_at: creation.as_ref().map(|creation| creation.tried_at),
        });
    }
    let final_steps =
        connection.destination.schema_writer()?.finishing_steps(&fields, &settings.key);
    steps.extend(
        fields
            .into_iter()
            .map(Step::Field)
            .chain(final_steps)
            .filter(|step| destination.allows(step)),
    );
    let spec = connection.spec(&steps).await?;
    // With no rows, there is nothing to tell the fields' types by.
    if !has_rows {
        steps.clear();
    }
    let creates_unattended = is_unattended && steps.iter().any(Step::is_table);
    let mut problems = lifecycle
        .map(|lifecycle| lifecycle.reasons_to_hold(creation.as_ref(), creates_unattended))
        .unwrap_or_default();
    problems.extend(notes);
    Ok(Setup { spec, steps, problems, extensible_table: table.cloned() })
}

#[derive(Default)]
struct NewFields {
    fields: Vec<NewField>,
    /// Whether the source has rows.
    has_rows: bool,
    notes: Vec<Problem>,
}

/// The fields that `table` lacks.
async fn design_fields(
    session: &Session,
    connection: &Connection,
    source: &SourceHandle,
    table_name: &str,
    table: Option<&Table>,
) -> Result<NewFields> {
    let ParsedSync { settings, destination, config_path, .. } = &*connection.sync;
    let missing =
        MissingFields::new(settings, table, destination.capabilities().dialect, config_path)?;
    let Some((wanted, every_column)) = missing.columns_to_read() else {
        return Ok(NewFields { has_rows: true, ..NewFields::default() });
    };
    // The responses of `for_each` come only with the plan, so its fields are text unless they have a `type`.
    let mut sheet = match settings.for_each {
        Some(_) => Sheet::default(),
        None => source.sheet(session, connection, wanted, every_column).await?,
    };
    sheet.rows.retain(|row| row.defect.is_none());
    let has_rows = !sheet.rows.is_empty() || settings.for_each.is_some();

    let missing = run_blocking(move || missing.sample(&sheet)).await?;
    let specs: Vec<FieldSpec<'_>> = missing
        .iter()
        .map(|field| FieldSpec {
            id: FieldId::planned(table_name, &field.rule.field.name),
            name: &field.rule.field.name,
            settings: &field.rule.settings,
            sample: &field.sample,
        })
        .collect();
    let mut fields = Vec::new();
    for (field, designed) in
        missing.iter().zip(connection.destination.schema_writer()?.design(&specs))
    {
        fields.extend(field.check(designed)?);
    }
    Ok(NewFields {
        fields,
        has_rows,
        notes: missing.iter().filter_map(MissingField::note).collect(),
    })
}

/// The store finds a created table by its name, so two syncs that create one name would fill one table.
fn refuse_shared_name(config: &Config, connection: &Connection) -> Result<()> {
    let created_table = |sync: &ParsedSync| {
        Some((sync.destination.table_address().address, fold(sync.destination.lifecycle()?.name())))
    };
    let (Some(own), Some(name)) =
        (created_table(&connection.sync), connection.sync.destination.new_table())
    else {
        return Ok(());
    };
    for other in config.syncs.iter().filter(|other| other.name != connection.name) {
        if other.parsed.as_ref().is_ok_and(|sync| created_table(sync).as_ref() == Some(&own)) {
            let error = connection
                .sync
                .destination_path
                .at("create")
                .error(format!("the sync `{}` also creates {name}", other.name));
            return Err(error.hint("give each its own name; to fill one dataset, let one create it and give the other its id"));
        }
    }
    Ok(())
}

async fn refuse_renamed(
    store: &Store,
    connection: &Connection,
    name: &str,
    table: Option<&Table>,
    missing: &[NewField],
) -> Result<()> {
    let (address, sync) = (connection.address(), &connection.sync);
    match table {
        Some(table) => refuse_renamed_fields(
            missing,
            table,
            &store.catalog.names(address, table.id.as_str())?,
            &sync.config_path,
        ),
        None => {
            let known_ids = store.catalog.names(address, &address.base)?;
            refuse_renamed_table(
                name,
                connection.schema().await?,
                &known_ids,
                &sync.destination_path,
            )
        }
    }
}
