//! Planning a table or fields that do not exist yet.

mod fields;

use std::sync::Arc;

use super::Engine;
use super::connection::Connection;
use super::sources::SourceHandle;
use crate::config::ParsedSync;
use crate::error::Result;
use crate::model::{
    FieldId, NewField, Problem, Severity, Step, Summary, SyncPlan, Table, TableCreation,
};
use crate::spec::SyncSpec;
use crate::text::fold;
use fields::missing_fields;

pub use fields::named_fields;

/// A sync's job, with the steps that make the table that it is resolved against.
pub struct Setup {
    pub spec: SyncSpec,
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
}

pub async fn plan(
    engine: &Engine,
    connection: &Connection<'_>,
    source: &SourceHandle<'_>,
) -> Result<Setup> {
    let (destination, mut problems) = (&connection.parsed.destination, Vec::new());
    let table = connection.schema().await?.table_named(destination.table());
    let Some(name) = destination.new_table() else {
        return Ok(Setup { spec: connection.spec(&[]).await?, steps: Vec::new(), problems });
    };
    let made = connection.made(&engine.store)?;
    refuse_shared_name(engine, connection, name)?;
    let (mut steps, mut has_rows) = (Vec::new(), true);
    if let (Some(table), Some(TableCreation { due, .. })) = (table, &made) {
        steps.extend(due.iter().filter(|step| destination.allows(step)).cloned());
        steps.retain(|step| {
            step.as_field().is_none_or(|field| table.field_named(&field.name).is_none())
        });
        let listed: Vec<FieldId> = named_fields(connection)
            .iter()
            .filter_map(|rule| Some(table.field_named(&rule.field.name)?.id))
            .collect();
        if let Some(lifecycle) = destination.lifecycle() {
            problems.extend(lifecycle.resume(
                table,
                &steps,
                &listed,
                &connection.sync.config_path,
            )?);
        }
    } else {
        let fields;
        (fields, has_rows) = missing_fields(connection, source, name, table).await?;
        refuse_renamed(engine, connection, name, table, &fields).await?;
        let finishing =
            connection.destination.schema_writer()?.finishing(&fields, &connection.settings.key);
        steps.extend(table.is_none().then(|| Step::Table {
            name: name.to_owned(),
            tried_at: made.as_ref().map(|it| it.tried_at),
        }));
        steps.extend(
            fields
                .into_iter()
                .map(Step::Field)
                .chain(finishing)
                .filter(|step| destination.allows(step)),
        );
        if let Some(lifecycle) = destination.lifecycle() {
            problems.extend(lifecycle.holds(made.as_ref(), false));
        }
    }
    let spec = connection.spec(&steps).await?;
    // With no rows there is nothing to tell a type by.
    steps.retain(|_| has_rows);
    Ok(Setup { spec, steps, problems })
}

/// The journal knows a new dataset by its name, so two syncs with one name would fill one dataset.
fn refuse_shared_name(engine: &Engine, connection: &Connection<'_>, name: &str) -> Result<()> {
    let own = &connection.parsed.destination;
    let is_same = |other: &Arc<ParsedSync>| {
        other.destination.table_address().address == own.table_address().address
            && other
                .destination
                .lifecycle()
                .is_some_and(|lifecycle| fold(lifecycle.name()) == fold(name))
    };
    let mut others = engine.config.syncs.iter().filter(|it| it.name != connection.sync.name);
    let Some(other) = others.find(|it| it.parsed.as_ref().is_ok_and(is_same)) else {
        return Ok(());
    };
    let config_path = connection.parsed.destination_path.at("create");
    let error = config_path.error(format!("the sync `{}` also creates {name}", other.name));
    Err(error.hint(
        "give each its own name; to fill one dataset, let one create it and give the other its id",
    ))
}

/// Nothing is published while rows are missing. A new table's plan keeps its steps, which then stay due.
pub fn defer_publishing(plan: &mut SyncPlan) {
    let Summary { create, update, unchanged, .. } = plan.summary;
    if plan.steps.iter().all(Step::comes_first)
        || (plan.shortfall() == 0 && create + update + unchanged > 0)
    {
        return;
    }
    if !plan.steps.iter().any(Step::is_table) {
        plan.steps.retain(Step::comes_first);
    }
    plan.problems.push(
        Severity::Note
            .problem("it is not published or made public until an apply has written every row"),
    );
}

/// A table or a field that someone has renamed looks missing, and must not be created beside itself.
async fn refuse_renamed(
    engine: &Engine,
    connection: &Connection<'_>,
    name: &str,
    table: Option<&Table>,
    missing: &[NewField],
) -> Result<()> {
    let (store, address, config_path) =
        (&engine.store, connection.address(), &connection.sync.config_path);
    let Some(table) = table else {
        let schema = connection.schema().await?;
        return match store
            .catalog
            .names(address, &address.base)?
            .get(&fold(name))
            .and_then(|id| schema.table(id.as_str().into()))
        {
            Some(Table { name: now, .. }) => {
                let error = connection
                    .parsed
                    .destination_path
                    .at("table")
                    .error(format!("the table {name} was renamed to {now}"));
                Err(error.hint(format!("write `table: {now}`")))
            }
            None => Ok(()),
        };
    };
    let names = store.catalog.names(address, table.id.as_str())?;
    for NewField { name, .. } in missing {
        if let Some(now) = names.get(&fold(name)).and_then(|id| table.field(id.as_str().into())) {
            let error = config_path
                .at("fields")
                .at(name)
                .error(format!("the field {name} was renamed to {}", now.name));
            let warning = config_path.fields_caveat();
            let line = if warning.is_empty() {
                format!("call it {}", now.name)
            } else {
                format!("write `{}: {name}`", now.name)
            };
            return Err(error.hint(format!("rename it back, or {line} under `fields`{warning}")));
        }
    }
    store.catalog.remember_names(address, table)
}
