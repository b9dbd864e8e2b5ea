//! Loads the config file: YAML, variables, and the settings of each sync and its connectors. It is the
//! only user of `serde_yaml`.

mod locate;
mod messages;
mod misplaced;
mod notify;
mod quoting;
mod schema;
mod sync;
mod text;
mod tree;
mod variables;
mod workaround;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::connectors::Registry;
use crate::error::{Error, Result};
use crate::model::SyncId;
use crate::secrets::Secrets;
use crate::settings::{ConfigPath, SyncSettings};
use sync::SyncParser;

pub use notify::{Email, Notify};
pub use quoting::{quoted, scalar};
pub use schema::json_schema;
pub use sync::{ParsedSync, SyncConfig};
pub use variables::Variables;

/// The server's name in the [`Address`] of the embedded sandbox. It is used in place of the URL, which changes on each run.
pub const EMBEDDED_SERVER: &str = "sandbox";

/// A config file that has been read, and whose settings have not been parsed yet.
pub struct ConfigFile {
    path: PathBuf,
    root: ConfigPath,
    tree: Json,
}

pub struct Config {
    /// The absolute path of the file.
    pub path: PathBuf,
    /// The folder that the config's paths are relative to.
    pub folder: PathBuf,
    /// The file of a sandbox, which then stands in for every destination.
    pub sandbox: Option<PathBuf>,
    pub syncs: Vec<Arc<SyncConfig>>,
    /// A mistake here matters only to unattended runs.
    pub notify: Result<Notify>,
    /// The credentials that are removed from every message, whichever setting they came from.
    pub secrets: Secrets,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings, starting with `syncs:`")]
struct TopLevel {
    #[schemars(with = "IndexMap<String, SyncSettings>")]
    syncs: IndexMap<String, Json>,
    sandbox: Option<String>,
    #[schemars(with = "Option<Notify>")]
    notify: Option<Json>,
}

impl ConfigFile {
    pub fn load(path: &Path) -> Result<Self> {
        let text = text::read_small(path).map_err(|cause| {
            let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
            let hint = if is_missing {
                "`rowplan init` writes one, and `-c FILE` names another"
            } else {
                "name the config with `-c FILE`"
            };
            Error::file("read the config", path, &cause).hint(hint)
        })?;
        Self::with_text(path, text)
    }

    /// As if the file at `path` held `text`.
    pub fn with_text(path: &Path, text: String) -> Result<Self> {
        let (tree, root) = tree::load(path, text)?;
        Ok(Self { path: path.to_owned(), root, tree })
    }

    /// Drops every top-level setting but `syncs` and `notify`, so that an alert can still be sent about a mistake in one of the others.
    #[must_use]
    pub fn for_alerts(mut self) -> Self {
        if let Some(settings) = self.tree.as_object_mut() {
            settings.retain(|name, _| name == "syncs" || name == "notify");
        }
        self
    }

    /// Corrects or removes the setting that `error` is about, in memory, so that `check` can find the next
    /// mistake. Returns whether anything changed.
    pub fn work_around(&mut self, error: &Error) -> bool {
        workaround::apply(&mut self.tree, error)
    }

    pub fn parse(&self, connectors: &Registry) -> Result<Config> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let variables = Variables::load(folder)?;
        let texts = tree::scalars(&self.tree);
        let used: Vec<_> = texts.iter().flat_map(|text| variables.used_in(text)).collect();
        let secrets = Secrets::of_config(&used, texts.into_iter());
        let parser = SyncParser { connectors, variables: &variables, folder };
        self.parse_with(&parser, &secrets).map_err(|error| secrets.redact_error(error))
    }

    fn parse_with(&self, parser: &SyncParser<'_>, secrets: &Secrets) -> Result<Config> {
        let (root, variables) = (&self.root, parser.variables);
        let path = std::path::absolute(&self.path)
            .map_err(|cause| Error::file("find", &self.path, &cause))?;
        let top: TopLevel = messages::parse_at(&self.tree, root)?;
        check_sync_names(&top.syncs, &root.at("syncs"))?;
        let sandbox = match &top.sandbox {
            Some(file) => Some(parser.folder.join(variables.expand(file, &root.at("sandbox"))?)),
            None => None,
        };

        let mut syncs = Vec::new();
        for (name, tree) in &top.syncs {
            let config_path = root.at("syncs").at(name);
            let mut destination = parser.table_address(tree, &config_path);
            if let (Some(table), Some(_)) = (&mut destination, &sandbox) {
                table.address.server = EMBEDDED_SERVER.to_owned();
            }
            let config_file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            syncs.push(Arc::new(SyncConfig {
                name: name.clone(),
                id: SyncId { config_file, name: name.clone(), destination },
                source_id: first_sync_with_source(&top.syncs, &tree["source"]),
                parsed: parser
                    .parse(tree, &config_path)
                    .map(Arc::new)
                    .map_err(|error| secrets.redact_error(error)),
            }));
        }
        let notify = parse_notify(top.notify, &root.at("notify"), variables)
            .map_err(|error| secrets.redact_error(error));
        Ok(Config {
            path,
            folder: parser.folder.to_owned(),
            sandbox,
            syncs,
            notify,
            secrets: secrets.clone(),
        })
    }
}

impl Config {
    pub fn load(path: &Path, connectors: &Registry) -> Result<Self> {
        ConfigFile::load(path)?.parse(connectors)
    }

    /// Fails unless each of `names` is a sync of this config.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let known = || self.syncs.iter().map(|sync| sync.name.as_str());
        match names.iter().find(|name| !known().any(|known| known == *name)) {
            Some(name) => {
                Err(Error::new(format!("the config has no sync `{name}`")).suggest(name, known()))
            }
            None => Ok(()),
        }
    }
}

/// The index of the first sync whose `source` is written exactly so. Syncs with the same index share one read.
fn first_sync_with_source(syncs: &IndexMap<String, Json>, source: &Json) -> usize {
    syncs.values().take_while(|sync| sync["source"] != *source).count()
}

fn check_sync_names(syncs: &IndexMap<String, Json>, config_path: &ConfigPath) -> Result<()> {
    if syncs.is_empty() {
        return Err(config_path.error("the config has no syncs").hint("add one by name"));
    }
    // A common mistake: a sync's settings directly under `syncs:`, with no name between.
    let is_unnamed = syncs.contains_key("destination")
        && syncs.get("source").is_some_and(|tree| tree.get("source").is_none());
    if is_unnamed {
        let error = config_path.at("source").error("this sync has no name");
        return Err(error
            .hint("put a name such as `items:` below `syncs:`, and indent the settings below it"));
    }
    Ok(())
}

fn parse_notify(
    tree: Option<Json>,
    config_path: &ConfigPath,
    variables: &Variables,
) -> Result<Notify> {
    let Some(mut tree) = tree else { return Ok(Notify::default()) };
    variables.expand_tree(&mut tree, config_path)?;
    messages::parse_at(&tree, config_path)
}
