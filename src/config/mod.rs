//! YAML to typed settings that remember their line. The only user of `serde_yaml`.

mod document;
mod field;
mod locate;
mod settings;
mod shapes;
mod source;
mod variables;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

pub use document::Place;
pub use field::{Decimal, FieldSettings, Percent, Write};
pub use settings::{Airtable, Guardrails, Mode, OnInvalid, OnRejected, SyncSettings, Unlisted};
pub use shapes::Constant;
pub use source::{Format, Source, SourceFile};

use crate::error::{Error, Result};
use crate::text::suggest;
use variables::Variables;

#[derive(Debug)]
pub struct Config {
    /// The folder that the config's paths are relative to.
    pub folder: PathBuf,
    /// The base that stands in for Airtable.
    pub sandbox: Option<PathBuf>,
    pub syncs: Vec<SyncConfig>,
}

#[derive(Debug)]
pub struct SyncConfig {
    pub name: String,
    pub place: Place,
    /// A mistake inside one sync is that sync's alone.
    pub settings: Result<SyncSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "settings, starting with `syncs:`")]
struct TopLevel {
    syncs: IndexMap<String, serde_yaml::Value>,
    sandbox: Option<String>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let folder = folder_of(path);
        let (root, tree) = Place::load(path)?;
        let variables = Variables::load(&folder)?;
        let top: TopLevel = root.parse(tree)?;
        if top.syncs.is_empty() {
            return Err(root.at("syncs").error("the config has no syncs").hint("add one by name"));
        }
        let sandbox = top.sandbox.map(|file| variables.expand(&file, &root.at("sandbox")));
        let sandbox = sandbox.transpose()?.map(|file| folder.join(file));

        let sync = |(name, mut tree): (String, serde_yaml::Value)| {
            let place = root.at("syncs").at(&name);
            let settings = variables.expand_tree(&mut tree, &place).and_then(|()| {
                let mut settings: SyncSettings = place.parse(tree)?;
                if !settings.source.file.is_stdin() {
                    settings.source.file.path = folder.join(&settings.source.file.path);
                }
                for field in settings.fields.iter_mut().flat_map(IndexMap::values_mut) {
                    field.0.files_dir = field.files_dir.as_ref().map(|files| folder.join(files));
                }
                settings.destination.airtable.token.get_or_insert_with(|| {
                    variables.get("AIRTABLE_TOKEN").unwrap_or_default().into()
                });
                settings.check(&place)?;
                Ok(settings)
            });
            SyncConfig { name, place, settings }
        };
        let syncs = top.syncs.into_iter().map(sync).collect();
        Ok(Self { folder, sandbox, syncs })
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

fn folder_of(config: &Path) -> PathBuf {
    config.parent().unwrap_or(Path::new("")).to_owned()
}
