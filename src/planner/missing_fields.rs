//! The fields that a sync needs and its table lacks, and what its rows say about their types.

use crate::error::{Error, Result};
use crate::mapping;
use crate::model::{Dialect, NewField, Problem, Sample, Severity, Sheet, Table};
use crate::settings::{ConfigPath, FieldSettings, Mode, SyncSettings};
use crate::spec::{Policy, Rule};
use crate::text::fold;

/// One sync whose settings allow fields to be created.
pub struct MissingFields {
    /// A rule for each missing field that the settings name.
    listed: Vec<Rule>,
    /// Whether every other column of the source becomes a field too.
    takes_every_column: bool,
    /// The columns to read from the source.
    wanted_columns: Vec<String>,
    /// The folded names of the columns that steer the sync, and so never become fields.
    reserved_columns: Vec<String>,
    table: Option<Table>,
    explode: Option<String>,
    condition: Option<Rule>,
    config_path: ConfigPath,
}

/// A field to create.
pub struct MissingField {
    pub rule: Rule,
    pub sample: Sample,
    /// Whether the settings name it. If they do not, and no type can hold its values, it is left out.
    pub is_listed: bool,
}

impl MissingFields {
    /// `table` is `None` if the table itself is missing.
    pub fn new(
        settings: &SyncSettings,
        table: Option<&Table>,
        dialect: &dyn Dialect,
        config_path: &ConfigPath,
    ) -> Result<Self> {
        let takes_every_column = settings.fields.is_none()
            && settings.mode != Mode::Delete
            && settings.for_each.is_none();
        let mut listed = Self::listed_in(settings, config_path);
        let condition = settings.condition.as_ref().map(|text| {
            Rule::probe("where", mapping::as_template(text).into(), config_path.at("where"), false)
        });

        let mut wanted_columns = mapping::columns_of(&listed)?;
        wanted_columns.extend(mapping::columns_of(condition.as_slice())?);
        if let (Some(table), true) = (table, takes_every_column) {
            wanted_columns.extend(table.fields.iter().map(|field| field.name.clone()));
        }
        wanted_columns.extend(settings.explode.clone());

        listed.retain(|rule| is_missing(table, &rule.field.name));
        let operation = (settings.mode == Mode::PerRow).then_some(Policy::OPERATION);
        let reserved = [Some(dialect.id_column()), settings.id_column(dialect), operation];
        Ok(Self {
            listed,
            takes_every_column,
            wanted_columns,
            reserved_columns: reserved.into_iter().flatten().map(fold).collect(),
            table: table.cloned(),
            explode: settings.explode.clone(),
            condition,
            config_path: config_path.clone(),
        })
    }

    /// A rule for each field that the settings name. Those of the key come first, since the first field of
    /// a table names its records.
    pub fn listed_in(settings: &SyncSettings, config_path: &ConfigPath) -> Vec<Rule> {
        let fields = settings
            .fields
            .iter()
            .flatten()
            .map(|(name, field)| (name, (**field).clone(), config_path.at("fields").at(name)));
        let keys =
            settings.key.iter().map(|name| (name, FieldSettings::default(), config_path.at("key")));
        let marks = settings.mark_missing.iter().flatten().map(|(name, value)| {
            let field = FieldSettings { value: Some(value.clone()), ..FieldSettings::default() };
            (name, field, config_path.at("mark_missing").at(name))
        });
        let mut rules: Vec<Rule> = Vec::new();
        for (name, field, field_path) in fields.chain(keys).chain(marks) {
            if !has_rule_for(&rules, name) {
                let is_key = settings.key.iter().any(|key| fold(key) == fold(name));
                rules.push(Rule::probe(name, field, field_path, is_key));
            }
        }
        rules.sort_by_key(|rule| !rule.is_key);
        rules
    }

    /// The columns to read, and whether to read every other column too. `None` if no field can be missing.
    pub fn columns_to_read(&self) -> Option<(Vec<String>, bool)> {
        (self.takes_every_column || !self.listed.is_empty())
            .then(|| (self.wanted_columns.clone(), self.takes_every_column))
    }

    /// `sheet` has the source's rows, without those that are defective.
    pub fn sample(self, sheet: &Sheet) -> Result<Vec<MissingField>> {
        let (listed, mut rules) = (self.listed.len(), self.listed);
        if self.takes_every_column {
            for column in &sheet.columns {
                let is_data = !self.reserved_columns.contains(&fold(column));
                if is_data
                    && is_missing(self.table.as_ref(), column)
                    && !has_rule_for(&rules, column)
                {
                    rules.push(Rule::probe(
                        column,
                        FieldSettings::default(),
                        self.config_path.clone(),
                        false,
                    ));
                }
            }
        }
        let samples =
            mapping::infer(sheet, &rules, self.explode.as_deref(), self.condition.as_ref())?;
        let fields = rules.into_iter().zip(samples).enumerate();
        Ok(fields
            .map(|(index, (rule, sample))| MissingField { rule, sample, is_listed: index < listed })
            .collect())
    }
}

impl MissingField {
    pub fn note(&self) -> Option<Problem> {
        Some(Severity::Note.problem(format!(
            "{} {}",
            self.rule.field.name,
            self.sample.caveat.as_ref()?
        )))
    }
    /// `designed` is what the destination makes of this field: `None` if it has no type for the values.
    pub fn check(&self, designed: Result<Option<NewField>>) -> Result<Option<NewField>> {
        let Rule { field, config_path, .. } = &self.rule;
        match designed {
            Err(error) => {
                Err(Error { hint: error.hint, ..config_path.at("type").error(error.message) })
            }
            Ok(None) if self.is_listed => Err(config_path
                .error(format!("no type holds the lists or objects of {}", field.name))
                .hint("map a part of them with a path or a template, or give the field a `type`")),
            designed => designed,
        }
    }
}

fn is_missing(table: Option<&Table>, name: &str) -> bool {
    table.is_none_or(|table| table.field_named(name).is_none())
}

fn has_rule_for(rules: &[Rule], name: &str) -> bool {
    rules.iter().any(|rule| fold(&rule.field.name) == fold(name))
}
