//! Planning a table or fields that do not exist yet.

mod fields;

use fields::missing_fields;
pub use fields::named_fields;

use super::Engine;
use super::connection::Connection;
use super::sources::SourceHandle;
use crate::config::SyncSettings;
use crate::error::Result;
use crate::model::{FieldId, NewField, Problem, Severity, Step, Summary, SyncPlan, Table};
use crate::spec::SyncSpec;
use crate::store::TableCreation;
use crate::text::{fold, list, moment};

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
    let (destination, mut problems) = (&connection.settings.destination, Vec::new());
    let table = connection.schema().await?.table_named(destination.table());
    let Some(name) = destination.new_table() else {
        return Ok(Setup { spec: connection.spec(&[]).await?, steps: Vec::new(), problems });
    };
    let made = connection.made(&engine.journal)?;
    refuse_shared_name(engine, connection, name)?;
    let (mut steps, mut has_rows) = (Vec::new(), true);
    if let (Some(table), Some(TableCreation { due, .. })) = (table, &made) {
        steps.extend(due.iter().filter(|step| destination.allows(step)).cloned());
        steps.retain(|step| {
            step.as_field().is_none_or(|field| table.field_named(&field.name).is_none())
        });
        if steps.contains(&Step::MakePublic) {
            refuse_unnamed(connection, table)?;
        }
        let note = format!(
            "an earlier apply created it, and `create` changes nothing more, so publish or share it on the site; `dataset: {}` can take its place",
            table.id
        );
        problems.extend(steps.is_empty().then(|| Severity::Note.problem(note)));
    } else {
        let fields;
        (fields, has_rows) = missing_fields(connection, source, name, table).await?;
        refuse_renamed(engine, connection, name, table, &fields).await?;
        let finishing = connection.destination.finishing(&fields, &connection.settings.key);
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
        problems.extend(made.map(|made| {
            Severity::Doubt.problem(format!(
                "the call of {} to create {name} got no clear answer, so it may exist: look among your datasets. \
                 If it is there, delete it and approve this plan, or finish it on the site and put its id under `dataset`",
                moment(made.tried_at)
            ))
        }));
    }
    let spec = connection.spec(&steps).await?;
    // With no rows there is nothing to tell a type by.
    steps.retain(|_| has_rows);
    Ok(Setup { spec, steps, problems })
}

/// The journal knows a new dataset by its name, so two syncs with one name would fill one dataset.
fn refuse_shared_name(engine: &Engine, connection: &Connection<'_>, name: &str) -> Result<()> {
    let own = &connection.settings.destination;
    let is_same = |it: &SyncSettings| {
        it.destination.base() == own.base()
            && it.destination.new_dataset().map(fold) == Some(fold(name))
    };
    let mut others = engine.config.syncs.iter().filter(|it| it.name != connection.sync.name);
    let Some(other) = others.find(|it| it.settings.as_ref().is_ok_and(is_same)) else {
        return Ok(());
    };
    let config_path = own.config_path(&connection.sync.config_path).at("create");
    let error = config_path.error(format!("the sync `{}` also creates {name}", other.name));
    Err(error.hint(
        "give each its own name; to fill one dataset, let one create it and give the other its id",
    ))
}

/// `fields` may have changed since the dataset got its columns.
fn refuse_unnamed(connection: &Connection<'_>, table: &Table) -> Result<()> {
    let named: Vec<FieldId> = named_fields(connection)
        .iter()
        .filter_map(|rule| Some(table.field_named(&rule.field.name)?.id))
        .collect();
    let unnamed: Vec<&String> = table
        .writable()
        .filter(|field| !named.contains(&field.id))
        .map(|field| &field.name)
        .collect();
    if unnamed.is_empty() {
        return Ok(());
    }
    let error = connection.sync.config_path.at("fields").error(format!(
        "{} would go public with {}, which `fields` does not name",
        table.name,
        list(unnamed)
    ));
    Err(error.hint("name them, or delete those columns on the site"))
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
    let (journal, address, config_path) =
        (&engine.journal, connection.address(), &connection.sync.config_path);
    let Some(table) = table else {
        let schema = connection.schema().await?;
        return match journal
            .names(address, &address.base)?
            .get(&fold(name))
            .and_then(|id| schema.table(id.as_str().into()))
        {
            Some(Table { name: now, .. }) => {
                let error = connection
                    .settings
                    .destination
                    .config_path(config_path)
                    .at("table")
                    .error(format!("the table {name} was renamed to {now}"));
                Err(error.hint(format!("write `table: {now}`")))
            }
            None => Ok(()),
        };
    };
    let names = journal.names(address, table.id.as_str())?;
    for NewField { name, .. } in missing {
        if let Some(now) = names.get(&fold(name)).and_then(|id| table.field(id.as_str().into())) {
            let error = config_path
                .at("fields")
                .at(name)
                .error(format!("the field {name} was renamed to {}", now.name));
            let warning = config_path.warning_of_fields();
            let line = if warning.is_empty() {
                format!("call it {}", now.name)
            } else {
                format!("write `{}: {name}`", now.name)
            };
            return Err(error.hint(format!("rename it back, or {line} under `fields`{warning}")));
        }
    }
    journal.remember_names(address, table)
}
