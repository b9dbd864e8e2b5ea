//! The fields that a sync needs and its table lacks, with their types.

use crate::blocking::run_blocking;
use crate::connectors::FieldSpec;
use crate::engine::connection::Connection;
use crate::engine::sources::SourceHandle;
use crate::error::{Error, Result};
use crate::mapping;
use crate::model::{FieldId, NewField, Table};
use crate::settings::{FieldSettings, Mode};
use crate::spec::{Policy, Rule};
use crate::text::fold;

/// The fields that the config or the source names and `table` lacks, and whether the source has rows.
pub async fn missing_fields(
    connection: &Connection<'_>,
    source: &SourceHandle<'_>,
    table_name: &str,
    table: Option<&Table>,
) -> Result<(Vec<NewField>, bool)> {
    let (settings, config_path) = (connection.settings, &connection.sync.config_path);
    let is_missing = |name: &str| table.is_none_or(|table| table.field_named(name).is_none());
    let by_name =
        settings.fields.is_none() && settings.mode != Mode::Delete && settings.for_each.is_none();
    let mut named = named_fields(connection);
    let known = table
        .iter()
        .flat_map(|table| &table.fields)
        .filter(|_| by_name)
        .map(|field| field.name.clone());
    let condition = settings.condition.as_ref().map(|text| {
        Rule::probe("where", mapping::as_template(text).into(), config_path.at("where"), false)
    });
    let wanted: Vec<String> = mapping::columns_of(&named)?
        .into_iter()
        .chain(mapping::columns_of(condition.as_slice())?)
        .chain(known)
        .chain(settings.explode.clone())
        .collect();
    named.retain(|rule| is_missing(&rule.field.name));
    if named.is_empty() && !by_name {
        return Ok((Vec::new(), true));
    }
    // The answers of `for_each` come only with the plan, so its fields are text unless they have a `type`.
    let mut sheet = if settings.for_each.is_some() {
        <_>::default()
    } else {
        source.sheet(connection, wanted, by_name).await?
    };
    sheet.rows.retain(|row| row.defect.is_none());
    let has_rows = !sheet.rows.is_empty() || settings.for_each.is_some();
    let listed = named.len();
    for column in sheet
        .columns
        .iter()
        .filter(|column| by_name && is_missing(column) && !is_reserved(connection, column))
    {
        if named.iter().all(|rule| fold(&rule.field.name) != fold(column)) {
            named.push(Rule::probe(column, FieldSettings::default(), config_path.clone(), false));
        }
    }
    let explode = settings.explode.clone();
    let (samples, rules) = run_blocking(move || {
        Ok((mapping::infer(&sheet, &named, explode.as_deref(), condition.as_ref())?, named))
    })
    .await?;
    let field_specs: Vec<FieldSpec<'_>> = rules
        .iter()
        .zip(samples)
        .map(|(Rule { field, settings, .. }, sample)| FieldSpec {
            id: FieldId::planned(table_name, &field.name),
            name: &field.name,
            settings,
            sample,
        })
        .collect();
    let mut fields = Vec::new();
    for (at, (rule, field)) in
        rules.iter().zip(connection.destination.schema_writer()?.design(&field_specs)).enumerate()
    {
        match field.map_err(|error| Error {
            hint: error.hint,
            ..rule.config_path.at("type").error(error.message)
        })? {
            None if at < listed => {
                let error = rule
                    .config_path
                    .error(format!("no type holds the lists or objects of {}", rule.field.name));
                return Err(error.hint(
                    "map a part of them with a path or a template, or give the field a `type`",
                ));
            }
            field => fields.extend(field),
        }
    }
    Ok((fields, has_rows))
}

/// Those of the key first, since the first field of a table names its records.
pub fn named_fields(connection: &Connection<'_>) -> Vec<Rule> {
    let (settings, config_path) = (connection.settings, &connection.sync.config_path);
    let is_key = |name: &str| settings.key.iter().any(|key| fold(key) == fold(name));
    let listed = settings
        .fields
        .iter()
        .flatten()
        .map(|(name, it)| (name, (**it).clone(), config_path.at("fields").at(name)));
    let keys =
        settings.key.iter().map(|name| (name, FieldSettings::default(), config_path.at("key")));
    let marks = settings.mark_missing.iter().flatten();
    let marks = marks.map(|(name, value)| {
        (
            name,
            FieldSettings { value: Some(value.clone()), ..FieldSettings::default() },
            config_path.at("mark_missing").at(name),
        )
    });
    let mut rules: Vec<Rule> = Vec::new();
    for (name, settings, config_path) in listed.chain(keys).chain(marks) {
        if rules.iter().all(|rule| fold(&rule.field.name) != fold(name)) {
            rules.push(Rule::probe(name, settings, config_path, is_key(name)));
        }
    }
    rules.sort_by_key(|rule| !rule.is_key);
    rules
}

/// Whether the column steers the sync, and is not data.
fn is_reserved(connection: &Connection<'_>, column: &str) -> bool {
    let (settings, dialect) =
        (connection.settings, connection.parsed.destination.capabilities().dialect);
    let operation = (settings.mode == Mode::PerRow).then_some(Policy::OPERATION);
    [Some(dialect.id_column()), settings.id_column(dialect), operation]
        .into_iter()
        .flatten()
        .any(|name| fold(name) == fold(column))
}
