//! A sync's settings, resolved against a schema into field rules and a policy. No I/O.
//!
//! Every mode is lowered here, so that there is one planner.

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
    pub each: Option<LookupSpec>,
    pub on_invalid: OnInvalid,
    pub source: SourceKind,
    pub source_is_paged: bool,
    pub guardrails: Guardrails,
    pub dialect: &'static dyn Dialect,
    pub config_path: ConfigPath,
}

/// The table that a sync's destination settings name.
pub struct TableChoice<'a> {
    /// Its name or id. `None` if the destination has only one table.
    pub table: Option<&'a str>,
    pub view: Option<&'a str>,
    /// Where these settings are.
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
        let policy = Policy::lower(settings, table.identifier.is_some(), capabilities.dialect);
        let is_reversed = |(name, it): (&String, &FieldSettings)| {
            table.field_named(name).is_none()
                && it.from.as_ref().is_some_and(|from| table.field_named(from).is_some())
        };
        if let Some((name, it)) =
            settings.fields.iter().flatten().next().filter(|_| {
                settings.fields.iter().flatten().all(|(name, it)| is_reversed((name, it)))
            })
        {
            let (error, field) = (
                config_path
                    .at("fields")
                    .error("`fields` has its columns and fields the wrong way round"),
                it.from.as_deref().unwrap_or_default(),
            );
            return Err(error.hint(format!("the field comes first, as in `{field}: {name}`")));
        }
        let mut key = key_fields(settings, &policy, &config_path.at("key"), table)?;
        let each = LookupSpec::resolve(settings, source, config_path, table, view.as_ref())?;
        let builder = Rules {
            settings,
            config_path,
            schema,
            table,
            capabilities,
            key: if each.is_some() { &[] } else { &key },
        };
        let (mut rules, marks) = (builder.of_rows()?, builder.of_missing()?);
        if let Some(each) = &each {
            each.adapt(&mut key, &mut rules, settings.fields.is_some());
        }
        Ok(SyncSpec {
            rules,
            marks,
            each,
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
        // Asking for no field would give all, so a job with no rules still asks for the primary.
        let primary = self.target.table.fields.first().filter(|_| self.rules.is_empty());
        // A plan names the files that would be lost with a record.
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
            .chain(self.each.iter().flat_map(LookupSpec::fields))
            .chain(self.target.key.fields.iter().copied())
    }
}

fn view_of(table: &Table, name: Option<&str>, config_path: &ConfigPath) -> Result<Option<View>> {
    let view = |name| {
        let by_id = table.views.iter().find(|it| it.id.as_str() == name);
        by_id.or_else(|| find_named(&table.views, name, |it| &it.name)).cloned().ok_or_else(|| {
            let hint = suggest(name, table.views.iter().map(|it| it.name.as_str()));
            config_path
                .at("view")
                .error(format!("table {} has no view `{name}`", table.name))
                .hint(hint)
        })
    };
    name.map(view).transpose()
}

fn key_fields(
    settings: &SyncSettings,
    policy: &Policy,
    config_path: &ConfigPath,
    table: &Table,
) -> Result<Vec<FieldId>> {
    let mut fields = Vec::new();
    for (index, name) in settings.key.iter().enumerate() {
        let config_path = config_path.at(index);
        let reader = settings
            .fields
            .iter()
            .flatten()
            .find(|(_, it)| it.from.as_ref().is_some_and(|from| fold(from) == fold(name)));
        let Field { id, name, kind, .. } =
            field(table, name, &config_path).map_err(|error| match reader {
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

struct Rules<'a> {
    settings: &'a SyncSettings,
    config_path: &'a ConfigPath,
    schema: &'a Schema,
    table: &'a Table,
    key: &'a [FieldId],
    capabilities: Capabilities,
}

impl Rules<'_> {
    fn of_rows(&self) -> Result<Vec<Rule>> {
        let mut rules: Vec<Rule> = Vec::new();
        let has = |rules: &[Rule], id: FieldId| rules.iter().any(|rule| rule.field.id == id);
        let listed = self.settings.fields.iter().flatten().map(|(name, settings)| {
            let config_path = self.config_path.at("fields").at(name);
            let field = field(self.table, name, &config_path)?;
            if has(&rules, field.id) {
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
            if let Some(field) = self.table.field(*id).filter(|_| !has(&rules, *id)) {
                rules.insert(
                    0,
                    self.rule(
                        field,
                        FieldSettings::default(),
                        self.config_path.at("key").at(index),
                    )?,
                );
            }
        }

        let by_name = self.settings.fields.is_none() && self.settings.mode != Mode::Delete;
        let clears = self.settings.unlisted_fields == Unlisted::Clear;
        for field in self.table.writable().filter(|_| by_name || clears) {
            if !has(&rules, field.id) {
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

    fn of_missing(&self) -> Result<Vec<Rule>> {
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
        let hint = suggest(name, table.fields.iter().map(|it| it.name.as_str()));
        config_path.error(format!("table {} has no field `{name}`", table.name)).hint(hint)
    })
}
