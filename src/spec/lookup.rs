//! `for_each`, resolved against the table.

use std::time::Duration;

use super::{Rule, field, view_of};
use crate::error::Result;
use crate::model::{Cells, Field, FieldId, Key, Table, View};
use crate::settings::{ConfigPath, SourceInfo, SyncSettings};

/// Which records `for_each` looks up, and which of their fields each request uses.
#[derive(Debug, Clone)]
pub struct LookupSpec {
    /// The fields that the request reads, each as its templates spell it.
    pub inputs: Vec<(String, Field)>,
    pub view: Option<View>,
    pub only_if_empty: Vec<FieldId>,
    pub max_records: usize,
    pub retry_after: Duration,
    recipe: String,
}

impl LookupSpec {
    /// `None` if the sync has no `for_each`. If `for_each` names no view, the destination's view is used.
    pub(super) fn resolve(
        settings: &SyncSettings,
        source: &SourceInfo,
        config_path: &ConfigPath,
        table: &Table,
        view: Option<&View>,
    ) -> Result<Option<Self>> {
        let Some(each) = &settings.for_each else { return Ok(None) };
        let input = |name: &String| {
            Ok((name.to_owned(), field(table, name, &config_path.at("source"))?.clone()))
        };
        let each_path = config_path.at("for_each");
        let must_be_empty =
            |name: &String| Ok(field(table, name, &each_path.at("only_if_empty"))?.id);
        Ok(Some(Self {
            inputs: source.record_fields.iter().map(input).collect::<Result<_>>()?,
            view: view_of(table, each.view.as_deref(), &each_path)?.or(view.cloned()),
            only_if_empty: each.only_if_empty.iter().map(must_be_empty).collect::<Result<_>>()?,
            max_records: each.max_records as usize,
            retry_after: each.retry_after,
            recipe: each.recipe.clone(),
        }))
    }

    /// Makes the input fields the key. They then name a record in the plan, and a response is not
    /// written to a record whose inputs have changed since. Also makes every column optional, because
    /// a small set of responses may all lack the same value.
    pub(super) fn adapt(&self, key: &mut Vec<FieldId>, rules: &mut Vec<Rule>, lists_fields: bool) {
        for (_, input) in &self.inputs {
            if !key.contains(&input.id) {
                key.push(input.id);
            }
        }
        rules.retain(|rule| lists_fields || !key.contains(&rule.field.id));
        for rule in rules {
            rule.settings.optional = true;
        }
    }

    /// Whether `cells` fill any of the fields of `only_if_empty` or, if that is not set, any field at all.
    pub fn is_filled_by(&self, cells: &Cells) -> bool {
        let counts = |field| self.only_if_empty.is_empty() || self.only_if_empty.contains(&field);
        cells.iter().any(|(field, value)| counts(field) && !value.is_empty())
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = FieldId> {
        self.inputs.iter().map(|(_, field)| field.id).chain(self.only_if_empty.iter().copied())
    }

    /// A hash that changes when the record's inputs or the config change. The lookup is then worth repeating.
    pub fn request_hash(&self, key: &Key) -> String {
        let parts = key.parts().iter().flat_map(|part| part.items());
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.recipe.as_bytes());
        for part in parts {
            // A link is hashed by its id, because only some reads return its name.
            let text = part.links().next().map_or_else(|| part.to_string(), ToString::to_string);
            hasher.update(text.as_bytes()).update(&[0]);
        }
        hasher.finalize().to_hex()[..16].to_owned()
    }
}
