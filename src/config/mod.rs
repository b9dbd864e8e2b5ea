//! YAML to typed settings that remember their line. The only user of `serde_yaml`.

mod destination;
mod document;
mod each;
mod field;
mod http;
mod layout;
mod locate;
mod mending;
mod misplaced;
mod notify;
mod schedule;
mod schema;
mod secrets;
mod settings;
mod shapes;
mod source;
mod variables;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_yaml::Value;

pub use destination::{
    AIRTABLE_TOKEN, Airtable, Destination, EMBEDDED_SERVER, SOCRATA_CREDENTIALS, Socrata,
    address_of,
};
pub use document::ConfigPath;
pub use each::{ForEach, record_fields};
pub use field::{DecimalMark, FieldSettings, Percent, Write};
pub use http::{Auth, Http, OAuth2, Paginate};
pub use layout::{Format, Layout};
pub use mending::Document;
pub use notify::{Email, Notify};
pub use schema::json_schema;
pub use secrets::Secrets;
pub use settings::{
    Guardrails, ID_COLUMN, Mode, OnInvalid, OnRejected, SyncSettings, USUAL_FAILURES, Unlisted,
};
pub use shapes::{Constant, quoted, scalar};
pub use source::{Command, Postgres, Source, SourceFile, Sqlite};

use crate::error::{Error, Result};
use crate::model::SyncId;
use crate::text::suggest;
pub use variables::Variables;

#[derive(Debug)]
pub struct Config {
    /// The absolute path of the file.
    pub path: PathBuf,
    /// The folder that the config's paths are relative to.
    pub folder: PathBuf,
    /// The file of a sandbox, which then stands in for both services.
    pub sandbox: Option<PathBuf>,
    pub syncs: Vec<SyncConfig>,
    /// A mistake here matters only to unattended runs.
    pub notify: Result<Notify>,
    /// What no message may show, whichever setting it came from.
    pub secrets: Secrets,
}

#[derive(Debug)]
pub struct SyncConfig {
    pub name: String,
    pub id: SyncId,
    pub config_path: ConfigPath,
    /// Equal among the syncs whose sources have the same settings.
    pub source_id: usize,
    /// A mistake inside one sync is that sync's alone.
    pub settings: Result<SyncSettings>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings, starting with `syncs:`")]
struct TopLevel {
    #[schemars(with = "IndexMap<String, SyncSettings>")]
    syncs: IndexMap<String, Value>,
    sandbox: Option<String>,
    #[schemars(with = "Option<Notify>")]
    notify: Option<Value>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Document::load(path)?.config()
    }

    /// Without its other top-level settings, so that a mistake in those can still be reported.
    pub(crate) fn load_for_alerts(path: &Path) -> Result<Self> {
        let mut document = Document::load(path)?;
        if let Some(settings) = document.tree.as_mapping_mut() {
            settings.retain(|name, _| name == "syncs" || name == "notify");
        }
        document.config()
    }

    fn of(document: &Document) -> Result<Self> {
        let variables = Variables::load(&document.folder)?;
        let texts = misplaced::scalars(&document.tree);
        let used: Vec<_> = texts.iter().flat_map(|text| variables.used_in(text)).collect();
        let secrets = Secrets::of_config(&used, texts.into_iter());

        let mut config =
            Self::parse(document, &variables).map_err(|error| secrets.redact_error(error))?;
        let errors = config.syncs.iter_mut().filter_map(|sync| sync.settings.as_mut().err());
        for error in errors.chain(config.notify.as_mut().err()) {
            *error = secrets.redact_error(error.clone());
        }
        Ok(Self { secrets, ..config })
    }

    fn parse(
        Document { path, folder, root, tree }: &Document,
        variables: &Variables,
    ) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|cause| Error::file("find", path, &cause))?;
        let config_file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (folder, tree) = (folder.clone(), tree.clone());
        let top: TopLevel = root.parse(tree)?;
        if top.syncs.is_empty() {
            return Err(root.at("syncs").error("the config has no syncs").hint("add one by name"));
        }
        if top.syncs.contains_key("source")
            && top.syncs.contains_key("destination")
            && top.syncs["source"].get("source").is_none()
        {
            let error = root.at("syncs").at("source").error("this sync has no name");
            return Err(error.hint(
                "put a name such as `items:` below `syncs:`, and indent the settings below it",
            ));
        }
        let sandbox = top.sandbox.map(|file| variables.expand(&file, &root.at("sandbox")));
        let sandbox = sandbox.transpose()?.map(|file| folder.join(file));

        let sources: Vec<Value> = top.syncs.values().map(|tree| tree["source"].clone()).collect();
        let sync = |(name, tree): (String, Value)| {
            let config_path = root.at("syncs").at(&name);
            let source_id = sources.iter().take_while(|other| **other != tree["source"]).count();
            let destination = destination_of(&tree, &config_path, variables)
                .map(|destination| destination.table_address(sandbox.is_some()));
            let id = SyncId { config_file: config_file.clone(), name: name.clone(), destination };
            let settings = settings_of(tree, &config_path, &folder, variables);
            SyncConfig { name, id, config_path, source_id, settings }
        };
        let syncs = top.syncs.into_iter().map(sync).collect();
        let notify = top.notify.map_or_else(
            || Ok(Notify::default()),
            |mut tree| {
                variables.expand_tree(&mut tree, &root.at("notify"))?;
                root.at("notify").parse(tree)
            },
        );
        Ok(Self { path, folder, sandbox, syncs, notify, secrets: Secrets::default() })
    }

    /// Fails unless each of `names` is a sync of this config.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let known = || self.syncs.iter().map(|sync| sync.name.as_str());
        match names.iter().find(|name| !known().any(|known| known == *name)) {
            Some(name) => {
                Err(Error::new(format!("the config has no sync `{name}`"))
                    .hint(suggest(name, known())))
            }
            None => Ok(()),
        }
    }
}

/// Read apart from the other settings, so that a mistake in those leaves the sync its identity.
fn destination_of(
    sync: &Value,
    config_path: &ConfigPath,
    variables: &Variables,
) -> Option<Destination> {
    misplaced::refuse_in_destination(sync, config_path, variables).ok()?;
    let (mut tree, place_of_tree) =
        (sync.get("destination")?.clone(), config_path.at("destination"));
    variables.expand_tree(&mut tree, &place_of_tree).ok()?;
    let destination: Destination = place_of_tree.parse(tree).ok()?;
    destination.check(config_path).is_ok().then_some(destination)
}

fn settings_of(
    mut tree: Value,
    config_path: &ConfigPath,
    folder: &Path,
    variables: &Variables,
) -> Result<SyncSettings> {
    // As they are written, so with no variable's value in them.
    let [source, fields, condition] =
        ["source", "fields", "where"].map(|it| format!("{:?}", tree[it]));
    misplaced::refuse_stored_credentials(&tree, config_path, variables)?;
    variables.expand_tree(&mut tree, config_path)?;
    let mut settings: SyncSettings = config_path.parse(tree)?;
    settings.source.anchor(folder);
    for field in settings.fields.iter_mut().flat_map(IndexMap::values_mut) {
        field.0.files_dir = field.files_dir.as_ref().map(|files| folder.join(files));
    }
    settings.destination.complete(|name| variables.get(name));
    if let Source::Airtable(airtable) = &mut settings.source {
        airtable.token =
            airtable.token.take().or_else(|| variables.get(AIRTABLE_TOKEN).map(Into::into));
    }
    settings.secrets = Secrets::of(&settings.source, &variables.used_in(&source));
    if let Some(each) = &mut settings.for_each {
        each.recipe = source + &fields + &condition;
    }
    settings.check(config_path)?;
    Ok(settings)
}
