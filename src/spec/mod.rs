//! A sync's settings, resolved against a schema into field rules and a policy. No I/O.
//!
//! Every mode becomes a policy here, so that one planner serves all modes.

mod lookup;
mod policy;
mod rule;

use crate::error::{Error, Result};
use crate::model::{
    Capabilities, Datum, Dialect, Field, FieldId, Identity, Kind, Schema, Table, TargetTable, View,
};
use crate::settings::{
    ConfigPath, Constant, FieldSettings, Guardrails, Mode, OnInvalid, SourceInfo, SourceKind,
    SyncSettings, Unlisted,
};
use crate::text::{find_named, fold, suggest};

pub use lookup::LookupSpec;
pub use policy::{Identify, Intent, OnMatch, OnMissing, OnNew, Policy};
pub use rule::{Input, LinkRule, Rule};

/// One sync, resolved against a schema.
#[derive(Debug, Clone)]
pub struct SyncSpec {
    pub target: TargetTable,
    pub rules: Vec<Rule>,
    /// The constant cells that mark a missing record.
    pub marks: Vec<Rule>,
    /// Whether the config lists its `fields`, and so leaves the other columns out on purpose.
    pub lists_fields: bool,
    pub explode: Option<String>,
    pub condition: Option<String>,
    pub policy: Policy,
    /// The `for_each` setting, if the sync has one.
    pub for_each: Option<LookupSpec>,
    pub on_invalid: OnInvalid,
    pub source: SourceKind,
    pub source_is_paged: bool,
    pub guardrails: Guardrails,
    pub dialect: &'static dyn Dialect,
    pub config_path: ConfigPath,
}

/// The table that a sync's destination settings name.
pub struct TableChoice<'a> {
    /// The table's name or id. `None` if the destination has only one table.
    pub table: Option<&'a str>,
    pub view: Option<&'a str>,
    /// Where these settings are in the config.
    pub config_path: ConfigPath,
}

impl TableChoice<'_> {
    pub fn find<'s>(&self, schema: &'s Schema) -> Result<(&'s Table, Option<View>)> {
        let table = schema.table_named(self.table).ok_or_else(|| {
            let name = self.table.unwrap_or_default();
            let error =
                self.config_path.at("table").error(format!("the base has no table `{name}`"));
            error.suggest(name, schema.tables.iter().map(|table| table.name.as_str()))
        })?;
        Ok((table, view_of(table, self.view, &self.config_path)?))
    }
}

/// The tables that a sync is resolved against.
pub struct TableContext<'a> {
    pub schema: &'a Schema,
    /// The sync's own table, and its view.
    pub table: &'a Table,
    pub view: Option<View>,
    pub capabilities: Capabilities,
}

impl SyncSpec {
    pub fn resolve(
        settings: &SyncSettings,
        source: &SourceInfo,
        TableContext { schema, table, view, capabilities }: TableContext<'_>,
        config_path: &ConfigPath,
    ) -> Result<Self> {
        settings.check_mode(table.identifier.is_some(), config_path)?;
        let policy =
            Policy::from_settings(settings, table.identifier.is_some(), capabilities.dialect);
        check_not_reversed(settings, table, config_path)?;
        let mut key = key_fields(settings, &policy, &config_path.at("key"), table)?;
        let for_each = LookupSpec::resolve(settings, source, config_path, table, view.as_ref())?;
        let builder = RuleBuilder {
            settings,
            config_path,
            schema,
            table,
            capabilities,
            key: if for_each.is_some() { &[] } else { &key },
        };
        let mut rules = builder.row_rules()?;
        let marks = builder.mark_rules()?;
        if let Some(for_each) = &for_each {
            for_each.adapt(&mut key, &mut rules, settings.fields.is_some());
        }
        Ok(SyncSpec {
            rules,
            marks,
            for_each,
            target: TargetTable {
                table: table.clone(),
                key: Identity { fields: key, case: settings.key_case },
                view,
            },
            lists_fields: settings.fields.is_some(),
            explode: settings.explode.clone(),
            condition: settings.condition.clone(),
            policy,
            on_invalid: settings.on_invalid,
            source: source.kind,
            source_is_paged: source.is_paged,
            guardrails: settings.guardrails.clone(),
            dialect: capabilities.dialect,
            config_path: config_path.clone(),
        })
    }

    pub fn rule(&self, field: FieldId) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.field.id == field)
    }

    /// Drops the rules of the fields that the source turned out to have no column for.
    pub fn narrow(&mut self, mapped: &[FieldId]) {
        self.rules.retain(|rule| rule.is_key || mapped.contains(&rule.field.id));
    }

    /// The fields of its own table that planning has to read.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> {
        // A request that names no field returns all fields, so a sync with no rules still requests the
        // primary field.
        let primary = if self.rules.is_empty() { self.target.table.fields.first() } else { None };
        // Attachments are read so that the plan can list the files that a delete would lose.
        let files = self
            .target
            .table
            .fields
            .iter()
            .filter(|field| field.kind == Kind::Attachments && self.policy.may_delete());
        self.rules
            .iter()
            .chain(&self.marks)
            .map(|rule| &rule.field)
            .chain(primary)
            .chain(files)
            .map(|field| field.id)
            .chain(self.for_each.iter().flat_map(LookupSpec::fields))
            .chain(self.target.key.fields.iter().copied())
    }
}

/// Fails if every entry of `fields` is written as `column: field` instead of `field: column`.
fn check_not_reversed(
    settings: &SyncSettings,
    table: &Table,
    config_path: &ConfigPath,
) -> Result<()> {
    let entries = || settings.fields.iter().flatten();
    let all_are_reversed = entries().all(|(name, entry)| {
        table.field_named(name).is_none()
            && entry.from.as_ref().is_some_and(|from| table.field_named(from).is_some())
    });
    if all_are_reversed && let Some((column, entry)) = entries().next() {
        let field = entry.from.as_deref().unwrap_or_default();
        return Err(config_path
            .at("fields")
            .error("`fields` has its columns and fields the wrong way round")
            .hint(format!("the field comes first, as in `{field}: {column}`")));
    }
    Ok(())
}

/// Finds the view with this id or name. `None` if no view is named.
fn view_of(table: &Table, name: Option<&str>, config_path: &ConfigPath) -> Result<Option<View>> {
    let Some(name) = name else { return Ok(None) };
    let by_id = table.views.iter().find(|view| view.id.as_str() == name);
    if let Some(view) = by_id.or_else(|| find_named(&table.views, name, |view| &view.name)) {
        return Ok(Some(view.clone()));
    }
    let hint = suggest(name, table.views.iter().map(|view| view.name.as_str()));
    Err(config_path
        .at("view")
        .error(format!("table {} has no view `{name}`", table.name))
        .hint(hint))
}

/// Resolves and checks the fields of `key`. If the table has an identifier, that is the key.
fn key_fields(
    settings: &SyncSettings,
    policy: &Policy,
    config_path: &ConfigPath,
    table: &Table,
) -> Result<Vec<FieldId>> {
    let mut fields = Vec::new();
    for (index, name) in settings.key.iter().enumerate() {
        let config_path = config_path.at(index);
        // If `key` names a column by mistake, the hint names the field that reads that column.
        let entry_for_column =
            settings.fields.iter().flatten().find(|(_, entry)| {
                entry.from.as_ref().is_some_and(|from| fold(from) == fold(name))
            });
        let Field { id, name, kind, .. } =
            field(table, name, &config_path).map_err(|error| match entry_for_column {
                Some((field, _)) => {
                    error.hint(format!("`key` names fields, not columns: write {field}"))
                }
                None => error,
            })?;
        let (message, hint) = match kind {
            _ if fields.contains(id) => (format!("`key` names {name} twice"), "remove one"),
            Kind::Computed if policy.may_create() => (
                format!(
                    "{name} is computed by the server, so a new record cannot be given its key"
                ),
                "use the fields that it is computed from, or `mode: update`",
            ),
            _ if kind.is_inexact()
                || matches!(kind, Kind::Checkbox | Kind::Attachments | Kind::RichText) =>
            {
                (
                    format!("the {kind} field {name} cannot be a key"),
                    "use a text, number, date, select or link field",
                )
            }
            _ => {
                fields.push(*id);
                continue;
            }
        };
        return Err(config_path.error(message).hint(hint));
    }
    match table.identifier {
        Some(identifier) if !fields.is_empty() && fields != [identifier] => {
            let name = table.field_name(&identifier);
            Err(config_path
                .error(format!(
                    "`key` is not the row identifier of {}, which is {name}",
                    table.name
                ))
                .hint("remove `key`"))
        }
        Some(identifier) => Ok(vec![identifier]),
        None => Ok(fields),
    }
}

/// Builds the rules of one sync.
struct RuleBuilder<'a> {
    settings: &'a SyncSettings,
    config_path: &'a ConfigPath,
    schema: &'a Schema,
    table: &'a Table,
    key: &'a [FieldId],
    capabilities: Capabilities,
}

impl RuleBuilder<'_> {
    /// The rules that fill a record from a row: for the key, for the listed fields, and for any fields
    /// that are mapped by name or cleared.
    fn row_rules(&self) -> Result<Vec<Rule>> {
        let mut rules: Vec<Rule> = Vec::new();
        let has_rule = |rules: &[Rule], id: FieldId| rules.iter().any(|rule| rule.field.id == id);
        let listed = self.settings.fields.iter().flatten().map(|(name, settings)| {
            let config_path = self.config_path.at("fields").at(name);
            let field = field(self.table, name, &config_path)?;
            if has_rule(&rules, field.id) {
                return Err(config_path
                    .error(format!("`fields` names {} twice", field.name))
                    .hint("remove one"));
            }
            let is_found_by_server = field.kind == Kind::Computed
                && settings.address.is_some()
                && settings.lat.is_none();
            let needs_only_identifier = self.settings.mode == Mode::Delete
                && self.table.identifier.is_some_and(|id| id != field.id);
            if !is_found_by_server && !needs_only_identifier {
                rules.push(self.rule(field, (**settings).clone(), config_path)?);
            }
            Ok(())
        });
        Error::gather(listed)?;
        for (index, id) in self.key.iter().enumerate().rev() {
            if let Some(field) = self.table.field(*id)
                && !has_rule(&rules, *id)
            {
                let config_path = self.config_path.at("key").at(index);
                rules.insert(0, self.rule(field, FieldSettings::default(), config_path)?);
            }
        }

        let by_name = self.settings.fields.is_none() && self.settings.mode != Mode::Delete;
        let clears = self.settings.unlisted_fields == Unlisted::Clear;
        if !by_name && !clears {
            return Ok(rules);
        }
        for field in self.table.writable() {
            if !has_rule(&rules, field.id) {
                let settings = FieldSettings { optional: true, ..FieldSettings::default() };
                let rule = self.rule(field, settings, self.config_path.clone())?;
                rules.push(if by_name {
                    rule
                } else {
                    Rule { input: Input::Constant(Datum::Null), link: None, ..rule }
                });
            }
        }
        Ok(rules)
    }

    /// The rules for the constant cells of `mark_missing`.
    fn mark_rules(&self) -> Result<Vec<Rule>> {
        let mark = |(name, value): (&String, &Constant)| {
            let config_path = self.config_path.at("mark_missing").at(name);
            let field = field(self.table, name, &config_path)?;
            if self.key.contains(&field.id) || matches!(field.kind, Kind::Links | Kind::Attachments)
            {
                let message = format!(
                    "{} cannot mark a record: it is a key, link or attachment field",
                    field.name
                );
                return Err(config_path
                    .error(message)
                    .hint("use a select, a checkbox or a text field"));
            }
            self.rule(
                field,
                FieldSettings { value: Some(value.clone()), ..FieldSettings::default() },
                config_path,
            )
        };
        self.settings.mark_missing.iter().flatten().map(mark).collect()
    }

    fn rule(
        &self,
        field: &Field,
        settings: FieldSettings,
        config_path: ConfigPath,
    ) -> Result<Rule> {
        Rule::new(
            field,
            settings,
            config_path,
            self.schema,
            self.key.contains(&field.id),
            self.capabilities,
        )
    }
}

fn field<'a>(table: &'a Table, name: &str, config_path: &ConfigPath) -> Result<&'a Field> {
    table.field_named(name).ok_or_else(|| {
        let hint = suggest(name, table.fields.iter().map(|field| field.name.as_str()));
        config_path.error(format!("table {} has no field `{name}`", table.name)).hint(hint)
    })
}
