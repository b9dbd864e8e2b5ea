//! The steps that create a table or its fields, and those that follow its records, such as publishing it.

use std::collections::HashMap;

use crate::error::Result;
use crate::model::{
    Field, NewField, Schema, Severity, Step, Summary, SyncPlan, Table, TableCreation, TableId,
};
use crate::settings::ConfigPath;
use crate::text::fold;

/// The schema as it will be after `steps`. `table` names the sync's own table, as in [`Schema::table_named`],
/// and `preview` gives a new field as the schema will have it.
pub fn schema_after(
    schema: &Schema,
    table: Option<&str>,
    steps: &[Step],
    preview: impl Fn(&NewField) -> Result<Field>,
) -> Result<Schema> {
    let mut schema = schema.clone();
    let mut own_id = schema.table_named(table).map(|table| table.id);
    for step in steps {
        match (step, schema.tables.iter_mut().find(|table| Some(table.id) == own_id)) {
            (Step::Table { name, .. }, None) => {
                let id = *own_id.insert(TableId::planned(name));
                schema.tables.push(Table {
                    id,
                    name: name.clone(),
                    fields: Vec::new(),
                    identifier: None,
                    views: Vec::new(),
                });
            }
            (Step::Field(field), Some(table)) if table.field_named(&field.name).is_none() => {
                table.fields.push(preview(field)?)
            }
            (Step::Identifier { field }, Some(table)) => {
                table.identifier = table.field_named(field).map(|field| field.id)
            }
            _ => {}
        }
    }
    Ok(schema)
}

/// The steps that an earlier run left for a `table` that it created, without the fields that it has by now.
pub fn steps_still_due(creation: &TableCreation, table: &Table) -> Vec<Step> {
    let is_due =
        |step: &&Step| step.as_field().is_none_or(|field| table.field_named(&field.name).is_none());
    creation.due.iter().filter(is_due).cloned().collect()
}

/// A table that someone has renamed looks missing, and must not be created a second time.
/// `known_ids` has the id that each folded name last had. `config_path` points to the destination's settings.
pub fn refuse_renamed_table(
    name: &str,
    schema: &Schema,
    known_ids: &HashMap<String, String>,
    config_path: &ConfigPath,
) -> Result<()> {
    let Some(Table { name: new_name, .. }) =
        known_ids.get(&fold(name)).and_then(|id| schema.table(id.as_str().into()))
    else {
        return Ok(());
    };
    let error =
        config_path.at("table").error(format!("the table {name} was renamed to {new_name}"));
    Err(error.hint(format!("write `table: {new_name}`")))
}

/// As [`refuse_renamed_table`], for fields. `config_path` points to the sync in the config.
pub fn refuse_renamed_fields(
    missing: &[NewField],
    table: &Table,
    known_ids: &HashMap<String, String>,
    config_path: &ConfigPath,
) -> Result<()> {
    for NewField { name, .. } in missing {
        let Some(Field { name: new_name, .. }) =
            known_ids.get(&fold(name)).and_then(|id| table.field(id.as_str().into()))
        else {
            continue;
        };
        let caveat = config_path.fields_caveat();
        let fix = if config_path.sync_has_fields() {
            format!("call it {new_name}")
        } else {
            format!("write `{new_name}: {name}`")
        };
        let error = config_path
            .at("fields")
            .at(name)
            .error(format!("the field {name} was renamed to {new_name}"));
        return Err(error.hint(format!("rename it back, or {fix} under `fields`{caveat}")));
    }
    Ok(())
}

/// Nothing is published while rows are missing. A plan that creates its table keeps those steps, so that
/// they are stored as still due.
pub(super) fn defer_final_steps(plan: &mut SyncPlan) {
    let Summary { create, update, unchanged, .. } = plan.summary;
    let has_every_row = plan.shortfall() == 0 && create + update + unchanged > 0;
    if has_every_row || plan.steps.iter().all(Step::comes_first) {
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
