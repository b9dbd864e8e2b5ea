//! A sync's settings, resolved against a schema into field rules and a policy. No I/O.

use crate::config::{FieldSettings, Place, SyncSettings};
use crate::error::Result;
use crate::model::{Field, FieldId, Identity, Kind, Schema, Table, TargetTable};
use crate::text::{find_named, suggest};

#[derive(Debug, Clone)]
pub struct Job {
    pub target: TargetTable,
    pub rules: Vec<Rule>,
    /// Whether the config lists its `fields`, and so leaves the other columns out on purpose.
    pub lists_fields: bool,
    pub policy: Policy,
}

/// How one field gets its value.
#[derive(Debug, Clone)]
pub struct Rule {
    pub field: Field,
    pub column: String,
    /// Whether a source without the column is in order.
    pub optional: bool,
    pub settings: FieldSettings,
    pub place: Place,
}

/// What the planner does with rows and records once they are matched.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub missing: OnMissing,
}

/// What becomes of a record that no row names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMissing {
    Keep,
    Delete,
}

impl Job {
    pub fn resolve(settings: &SyncSettings, place: &Place, schema: &Schema) -> Result<Job> {
        let airtable = &settings.destination.airtable;
        let at = place.at("destination").at("airtable");
        let table = lookup(&schema.tables, &airtable.table, |it| (it.id.as_str(), &it.name))
            .map_err(|hint| {
                at.at("table")
                    .error(format!("the base has no table `{}`", airtable.table))
                    .hint(hint)
            })?;
        let view = airtable.view.as_ref().map(|name| {
            lookup(&table.views, name, |it| (it.id.as_str(), &it.name)).cloned().map_err(|hint| {
                at.at("view").error(format!("table {} has no view `{name}`", table.name)).hint(hint)
            })
        });
        let view = view.transpose()?;

        let key = key_fields(settings, &place.at("key"), table)?;
        let mut rules = match &settings.fields {
            Some(fields) => listed_rules(fields.iter().map(|(k, v)| (k, &**v)), place, table)?,
            None => table
                .writable()
                .filter(|field| !key.iter().any(|part| part.id == field.id))
                .map(|field| Rule { optional: true, ..Rule::by_name(field, place.clone()) })
                .collect(),
        };
        for (index, field) in key.iter().enumerate().rev() {
            if !rules.iter().any(|rule| rule.field.id == field.id) {
                rules.insert(0, Rule::by_name(field, place.at("key").at(index)));
            }
        }

        let fields = key.iter().map(|field| field.id).collect();
        let key = Identity { fields, case: settings.key_case };
        let missing = if settings.delete_missing { OnMissing::Delete } else { OnMissing::Keep };
        Ok(Job {
            target: TargetTable { table: table.clone(), key, view },
            rules,
            lists_fields: settings.fields.is_some(),
            policy: Policy { missing },
        })
    }

    /// The fields that planning has to read.
    pub fn fields(&self) -> Vec<FieldId> {
        self.rules.iter().map(|rule| rule.field.id).collect()
    }

    /// The names by which a source's header can be told from a title above it.
    pub fn columns(&self) -> Vec<String> {
        self.rules.iter().map(|rule| rule.column.clone()).collect()
    }
}

impl Rule {
    fn by_name(field: &Field, place: Place) -> Self {
        let (field, settings) = (field.clone(), FieldSettings::default());
        Self { column: field.name.clone(), field, optional: false, settings, place }
    }
}

fn key_fields<'a>(
    settings: &SyncSettings,
    place: &Place,
    table: &'a Table,
) -> Result<Vec<&'a Field>> {
    let mut fields: Vec<&Field> = Vec::new();
    for (index, name) in settings.key.iter().enumerate() {
        let place = place.at(index);
        let field = field(table, name, &place)?;
        if fields.iter().any(|earlier| earlier.id == field.id) {
            return Err(place
                .error(format!("`key` names {} twice", field.name))
                .hint("remove one"));
        }
        if field.kind == Kind::Checkbox {
            return Err(place
                .error(format!("the checkbox {} cannot be a key: unticked is blank", field.name))
                .hint("use a text, number, date or single-select field"));
        }
        fields.push(field);
    }
    Ok(fields)
}

fn listed_rules<'a>(
    listed: impl Iterator<Item = (&'a String, &'a FieldSettings)>,
    place: &Place,
    table: &Table,
) -> Result<Vec<Rule>> {
    let mut rules: Vec<Rule> = Vec::new();
    for (name, settings) in listed {
        let place = place.at("fields").at(name);
        let field = field(table, name, &place)?;
        if rules.iter().any(|rule| rule.field.id == field.id) {
            return Err(place
                .error(format!("`fields` names {} twice", field.name))
                .hint("remove one"));
        }
        let misplaced = [
            ("date_format", settings.date_format.is_some() && field.kind != Kind::Date),
            (
                "decimal",
                settings.decimal.is_some() && !matches!(field.kind, Kind::Number | Kind::Currency),
            ),
        ];
        if let Some((setting, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            let message = format!("`{setting}` means nothing for the {} field {name}", field.kind);
            return Err(place.at(setting).error(message).hint("remove it"));
        }
        let column = settings.from.clone().unwrap_or_else(|| field.name.clone());
        rules.push(Rule { column, settings: settings.clone(), ..Rule::by_name(field, place) });
    }
    Ok(rules)
}

fn field<'a>(table: &'a Table, name: &str, place: &Place) -> Result<&'a Field> {
    lookup(&table.fields, name, |it| (it.id.as_str(), &it.name)).map_err(|hint| {
        place.error(format!("table {} has no field `{name}`", table.name)).hint(hint)
    })
}

/// The item with this id or name, or else a hint.
fn lookup<'a, T>(
    items: &'a [T],
    wanted: &str,
    id_and_name: impl Fn(&T) -> (&str, &str),
) -> Result<&'a T, String> {
    items
        .iter()
        .find(|item| id_and_name(item).0 == wanted)
        .or_else(|| find_named(items, wanted, |item| id_and_name(item).1))
        .ok_or_else(|| suggest(wanted, items.iter().map(|item| id_and_name(item).1)))
}
