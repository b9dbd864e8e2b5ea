//! One sync of the config: its own settings, and those that it gives to its two connectors.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::tree::stable_text;
use super::{Variables, messages, misplaced};
use crate::connectors::{Connector, DestinationSettings, Registry, Source, SourceContext};
use crate::error::Result;
use crate::model::{Address, Schema, SyncId, TableAddress};
use crate::secrets::{Credential, Secrets};
use crate::settings::{ConfigPath, SourceInfo, SyncSettings};
use crate::spec::{SyncSpec, TableChoice, TableContext};

pub struct SyncConfig {
    pub name: String,
    pub id: SyncId,
    /// Equal among the syncs whose sources have the same settings.
    pub source_id: usize,
    /// A mistake inside one sync fails only that sync.
    pub parsed: Result<Arc<ParsedSync>>,
}

/// The settings of a sync that has no mistake.
pub struct ParsedSync {
    pub settings: SyncSettings,
    pub config_path: ConfigPath,
    pub source: Box<dyn Source>,
    pub source_info: SourceInfo,
    /// Where the source's own settings are, such as `source.file`.
    pub source_path: ConfigPath,
    pub source_secrets: Secrets,
    pub destination: Box<dyn DestinationSettings>,
    pub destination_path: ConfigPath,
}

impl SyncConfig {
    pub fn settings(&self) -> Option<&SyncSettings> {
        self.parsed.as_ref().ok().map(|sync| &sync.settings)
    }

    /// `None` if a mistake in the config keeps it from being parsed.
    pub fn address(&self) -> Option<&Address> {
        self.id.destination.as_ref().map(|table| &table.address)
    }
}

impl ParsedSync {
    pub fn resolve(&self, schema: &Schema) -> Result<SyncSpec> {
        let destination = &self.destination;
        let choice = TableChoice {
            table: destination.table(),
            view: destination.view(),
            config_path: self.destination_path.clone(),
        };
        let (table, view) = choice.find(schema)?;
        destination.check_table(&self.settings, table, &self.config_path)?;
        let context =
            TableContext { schema, table, view, capabilities: destination.capabilities() };
        SyncSpec::resolve(&self.settings, &self.source_info, context, &self.config_path)
    }

    pub fn follows_feed(&self) -> bool {
        self.destination.capabilities().change_feed && self.settings.may_use_mirror()
    }

    /// Standard input can be read only once, and `for_each` may be billed by the request.
    pub fn can_read_source_again(&self) -> bool {
        self.settings.for_each.is_none() && !self.source_info.is_stdin
    }
}

/// What parsing a sync needs beside its tree.
pub struct SyncParser<'a> {
    pub connectors: &'a Registry,
    pub variables: &'a Variables,
    /// The config's folder.
    pub folder: &'a Path,
}

impl SyncParser<'_> {
    /// `tree` is as the user wrote it, with its `${NAME}`s.
    pub fn parse(&self, tree: &Json, config_path: &ConfigPath) -> Result<ParsedSync> {
        misplaced::refuse_stored_credentials(tree, config_path, self.variables, self.connectors)?;
        let mut expanded = tree.clone();
        self.variables.expand_tree(&mut expanded, config_path)?;

        let mut settings: SyncSettings = messages::parse_at(&expanded, config_path)?;
        for field in settings.fields.iter_mut().flat_map(IndexMap::values_mut) {
            field.0.files_dir = field.files_dir.as_ref().map(|files| self.folder.join(files));
        }
        if let Some(for_each) = &mut settings.for_each {
            // From the tree as it is written, so that no variable's value is in it.
            for_each.recipe =
                ["source", "fields", "where"].map(|setting| stable_text(&tree[setting])).concat();
        }

        let (mut source, source_path) = self.connector(
            &self.connectors.sources,
            &expanded["source"],
            &config_path.at("source"),
            "a kind of source, such as {file: items.csv}",
        )?;
        let (destination, destination_path) =
            self.destination(&expanded["destination"], config_path)?;
        let credential_variables: Vec<_> =
            self.connectors.credentials().map(|credential| credential.variable).collect();
        source.prepare(&SourceContext {
            folder: self.folder,
            credential_variables: &credential_variables,
        });
        let source_info = source.info();

        source.check(&source_path)?;
        settings.check(&source_info, Timestamp::now(), config_path)?;
        // As it is written, so that braces can still be sent from a variable.
        check_templates(
            &tree["source"],
            !source_info.record_fields.is_empty(),
            &config_path.at("source"),
        )?;
        destination.check_sync(&settings, config_path)?;
        destination.check(&destination_path)?;

        let source_secrets = source.secrets(&self.variables.used_in(&stable_text(&tree["source"])));
        Ok(ParsedSync {
            settings,
            config_path: config_path.clone(),
            source,
            source_info,
            source_path,
            source_secrets,
            destination,
            destination_path,
        })
    }

    /// The destination alone, so that a sync keeps its identity while its other settings have a mistake.
    pub fn table_address(&self, tree: &Json, config_path: &ConfigPath) -> Option<TableAddress> {
        misplaced::refuse_in_destination(tree, config_path, self.variables, self.connectors)
            .ok()?;
        let mut expanded = tree.get("destination")?.clone();
        self.variables.expand_tree(&mut expanded, &config_path.at("destination")).ok()?;
        let (destination, destination_path) = self.destination(&expanded, config_path).ok()?;
        destination.check(&destination_path).ok()?;
        Some(destination.table_address())
    }

    fn destination(
        &self,
        tree: &Json,
        sync_path: &ConfigPath,
    ) -> Result<(Box<dyn DestinationSettings>, ConfigPath)> {
        self.connector(
            &self.connectors.destinations,
            tree,
            &sync_path.at("destination"),
            "a kind of destination, such as {airtable: {…}}",
        )
    }

    /// Parses `{kind: settings}` with the connector of that kind, and returns the path of those settings too.
    fn connector<T: ?Sized>(
        &self,
        connectors: &[Connector<T>],
        tree: &Json,
        config_path: &ConfigPath,
        expected: &str,
    ) -> Result<(Box<T>, ConfigPath)> {
        let setting = config_path.keys().last().copied().unwrap_or_default();
        let broken_rule =
            |rule: String| messages::with_example(format!("`{setting}` must {rule}"), config_path);
        let kinds = tree.as_object().ok_or_else(|| broken_rule(format!("be {expected}")))?;
        let names: Vec<&str> = connectors.iter().map(|connector| connector.name).collect();

        let mut parsed = Vec::new();
        for (kind, settings) in kinds {
            let kind_path = config_path.at(kind);
            let connector = connectors.iter().find(|connector| connector.name == kind);
            let connector =
                connector.ok_or_else(|| messages::unknown_setting(kind, &names, &kind_path))?;
            let settings = self.with_credentials(settings, connector.credentials);
            parsed.push((
                (connector.parse)(&settings)
                    .map_err(|error| messages::describe(error, &kind_path))?,
                kind_path,
            ));
        }
        match (parsed.pop(), parsed.is_empty(), names.split_last()) {
            (Some(only), true, _) => Ok(only),
            (_, _, Some((last, others))) => Err(broken_rule(format!(
                "have exactly one of `{}` and `{last}`",
                others.join("`, `")
            ))),
            (_, _, None) => Err(broken_rule(format!("be {expected}"))),
        }
    }

    /// Takes each credential that the settings leave out from its usual variable.
    fn with_credentials(&self, settings: &Json, credentials: &[Credential]) -> Json {
        let mut settings = settings.clone();
        for Credential { setting, variable } in credentials {
            if let (Some(settings), Some(value)) =
                (settings.as_object_mut(), self.variables.get(variable))
            {
                settings.entry(*setting).or_insert(value.into());
            }
        }
        settings
    }
}

/// Checks each text in a source's settings for a `{{ … }}` that nothing would fill in.
fn check_templates(tree: &Json, has_record: bool, config_path: &ConfigPath) -> Result<()> {
    match tree {
        Json::String(text) => crate::mapping::check_source_template(text, has_record, config_path),
        Json::Array(items) => {
            items.iter().try_for_each(|item| check_templates(item, has_record, config_path))
        }
        Json::Object(settings) => settings.iter().try_for_each(|(name, value)| {
            check_templates(value, has_record, &config_path.at(name))
        }),
        _ => Ok(()),
    }
}
