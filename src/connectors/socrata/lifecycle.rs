//! A dataset that a sync creates. Names are not unique on Socrata, so only the store can find it again.

use serde::Deserialize;

use crate::connectors::Lifecycle;
use crate::error::Result;
use crate::model::{FieldId, Problem, Severity, Step, Table, TableCreation, TableId};
use crate::settings::ConfigPath;
use crate::settings::shapes::flag;
use crate::text::{list, moment};

/// The settings under `create`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDataset {
    pub name: String,
    #[serde(default, deserialize_with = "flag")]
    publish: bool,
    #[serde(default, deserialize_with = "flag")]
    public: bool,
}

impl From<String> for NewDataset {
    fn from(name: String) -> Self {
        Self { name, publish: false, public: false }
    }
}

impl NewDataset {
    pub fn allows(&self, step: &Step) -> bool {
        match step {
            Step::Table { name, .. } => *name == self.name,
            Step::Field(_) | Step::Identifier { .. } => true,
            Step::Geocode | Step::Publish => self.publish,
            Step::MakePublic => self.public,
        }
    }
}

impl Lifecycle for NewDataset {
    fn name(&self) -> &str {
        &self.name
    }

    fn reasons_to_hold(
        &self,
        earlier: Option<&TableCreation>,
        is_unattended: bool,
    ) -> Vec<Problem> {
        let mut holds = Vec::new();
        if let Some(earlier) = earlier {
            holds.push(Severity::Doubt.problem(format!(
                "the request sent at {} to create {} got no clear response, so it may exist: look among your datasets. \
                 If it is there, delete it and approve this plan, or finish it on the site and put its id under `dataset`",
                moment(earlier.tried_at),
                self.name
            )));
        }
        // Otherwise a scheduled job that loses its state folder would create another dataset on every pass.
        if is_unattended {
            holds.push(Severity::Doubt.problem("only `apply` creates a dataset"));
        }
        holds
    }

    fn resume(
        &self,
        table: &Table,
        steps: &[Step],
        listed: &[FieldId],
        config_path: &ConfigPath,
    ) -> Result<Vec<Problem>> {
        if steps.is_empty() {
            return Ok(vec![Severity::Note.problem(format!(
                "an earlier apply created the dataset, and `create` changes nothing more, so publish or share it on the site; you can replace `create` with `dataset: {}`",
                table.id
            ))]);
        }
        // `fields` may have changed since the dataset got its columns.
        let unlisted: Vec<&String> = table
            .writable()
            .filter(|field| !listed.contains(&field.id))
            .map(|field| &field.name)
            .collect();
        if steps.contains(&Step::MakePublic) && !unlisted.is_empty() {
            let message = format!(
                "{} would go public with {}, which `fields` does not name",
                table.name,
                list(unlisted)
            );
            return Err(config_path
                .at("fields")
                .error(message)
                .hint("add them to `fields`, or delete those columns on the site"));
        }
        Ok(Vec::new())
    }

    fn created_note(&self, table: TableId) -> String {
        format!(
            "once every step is done, you can replace `create` with `dataset: {table}` in the config"
        )
    }

    fn uncertain_hint(&self) -> String {
        format!("it may exist: look for {} among your datasets, then plan again", self.name)
    }
}
