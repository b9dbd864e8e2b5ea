//! A config before it is typed, which can be mended past a mistake so that the next one shows.

use std::path::{Path, PathBuf};

use serde_yaml::{Mapping, Value};

use super::Config;
use super::document::{ConfigPath, read_small};
use crate::error::{Error, ErrorKind, Result};
use crate::text::fold;

/// Without these settings of a destination, it is still the same table that is reached.
const DISPENSABLE: [&str; 6] =
    ["view", "batch_size", "typecast", "change_feed", "geocoding", "rate_limit_max_retries"];

pub struct Document {
    pub(super) path: PathBuf,
    /// What its paths are relative to.
    pub(super) folder: PathBuf,
    pub(super) root: ConfigPath,
    pub(super) tree: Value,
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_small(path).map_err(|cause| {
            let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
            let hint = if is_missing {
                "`rowplan init` writes one, and `-c FILE` names another"
            } else {
                "name the config with `-c FILE`"
            };
            Error::file("read the config", path, &cause).hint(hint)
        })?;
        Self::of(path, text)
    }

    /// As if the file at `path` held `text`.
    pub fn of(path: &Path, text: String) -> Result<Self> {
        let (root, tree) = ConfigPath::top(path, text)?;
        Ok(Self {
            path: path.to_owned(),
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
            root,
            tree,
        })
    }

    pub fn config(&self) -> Result<Config> {
        Config::of(self)
    }

    /// Respells or takes out the setting that `error` is about. Returns false where that would
    /// leave nothing to check, or make mistakes of its own.
    pub fn mend(&mut self, error: &Error) -> bool {
        let steps: Vec<&str> = error.setting().iter().map(String::as_str).collect();
        let is_unknown = error.kind == ErrorKind::UnknownSetting;
        let meant = error.suggestion();
        match (steps.as_slice(), meant) {
            ([above @ .., name], _) if is_unknown => self.mapping(above).is_some_and(|settings| {
                let Some(value) = settings.shift_remove(name) else { return false };
                meant.map(|meant| settings.entry(meant.into()).or_insert(value));
                true
            }),
            ([above @ .., name @ ("table" | "mode")], Some(meant))
                if !above.contains(&"fields") =>
            {
                self.mapping(above)
                    .is_some_and(|it| it.insert((*name).into(), meant.into()) != Some(meant.into()))
            }
            (["syncs", sync, "fields", field, ..], _) => {
                let key = &self.tree["syncs"][sync]["key"];
                let is_key = key
                    .as_sequence()
                    .into_iter()
                    .flatten()
                    .chain([key])
                    .any(|it| it.as_str().map(fold) == Some(fold(field)));
                self.remove(&["syncs", sync, "fields"], field) | (is_key && self.drop_key(sync))
            }
            (["syncs", sync, "key" | "mode" | "record_id", ..], _) => self.drop_key(sync),
            (["syncs", _, "guardrails", name], _) => self.remove(&steps[..3], name),
            (["syncs", _, "destination", _, name], _)
                if name.ends_with("_ms") || DISPENSABLE.contains(name) =>
            {
                self.remove(&steps[..4], name)
            }
            (["syncs", _, "source" | "destination" | "fields" | "for_each" | "explode", ..], _) => {
                false
            }
            (["syncs", sync, setting, ..], _) => self.remove(&["syncs", sync], setting),
            _ => false,
        }
    }

    /// What is left appends rows, which still shows whether they fit.
    fn drop_key(&mut self, sync: &str) -> bool {
        let Some(settings) =
            self.mapping(&["syncs", sync]).filter(|it| !it.contains_key("for_each"))
        else {
            return false;
        };
        let before = settings.clone();
        for name in ["key", "record_id", "delete_missing", "mark_missing"] {
            settings.shift_remove(name);
        }
        settings.insert("mode".into(), "create".into());
        *settings != before
    }

    fn remove(&mut self, above: &[&str], name: &str) -> bool {
        self.mapping(above).is_some_and(|settings| settings.shift_remove(name).is_some())
    }

    fn mapping(&mut self, steps: &[&str]) -> Option<&mut Mapping> {
        steps.iter().try_fold(&mut self.tree, |tree, step| tree.get_mut(step))?.as_mapping_mut()
    }
}
