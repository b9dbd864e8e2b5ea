//! `${NAME}`, from the environment or else from a `.env` beside the config.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use super::text::read_small;
use crate::error::{Error, Result};
use crate::settings::ConfigPath;

pub struct Variables {
    from_file: HashMap<String, String>,
}

impl Variables {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(".env");
        let text = match read_small(&path) {
            // A folder called `.env` is somebody's Python environment.
            Err(cause) if cause.kind() == ErrorKind::NotFound || path.is_dir() => String::new(),
            other => other.map_err(|cause| Error::file("read", &path, &cause))?,
        };
        // The parser's own message quotes the line, which may hold a secret.
        let malformed = |index: usize| {
            Error::new(format!("entry {} of {} cannot be read", index + 1, path.display()))
                .hint("write one NAME=value a line, with quotes around a value that holds spaces")
        };
        let entries = dotenvy::from_read_iter(text.as_bytes()).enumerate();
        let from_file = entries.map(|(index, entry)| entry.map_err(|_| malformed(index)));
        Ok(Self { from_file: from_file.collect::<Result<_>>()? })
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let set = std::env::var(name).ok().filter(|value| !value.is_empty());
        set.or_else(|| self.from_file.get(name).cloned())
    }

    /// The name and value of each variable that `text` names.
    pub fn used_in(&self, text: &str) -> Vec<(String, String)> {
        let names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        names.filter_map(|name| Some((name.to_owned(), self.get(name)?))).collect()
    }

    /// Replaces each `${NAME}` once: a value is never searched for further names.
    pub fn expand(&self, text: &str, config_path: &ConfigPath) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${") {
            // `$${` stands for `${`, and a dollar sign may come before a template's `{{`.
            if before.ends_with('$') || opened.starts_with('{') {
                expanded.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
                rest = opened;
                continue;
            }
            let (name, after) = opened.split_once('}').ok_or_else(|| {
                config_path.error("`${` is never closed").hint("write a variable as `${NAME}`")
            })?;
            let value = self.get(name).ok_or_else(|| {
                config_path
                    .error(format!("the variable {name} is not set"))
                    .hint(format!("export it, or put {name}=… in a file `.env` beside the config"))
            })?;
            expanded.extend([before, &value]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    pub fn expand_tree(&self, tree: &mut Value, config_path: &ConfigPath) -> Result<()> {
        match tree {
            Value::String(text) => *text = self.expand(text, config_path)?,
            Value::Array(items) => {
                let expanded = items
                    .iter_mut()
                    .enumerate()
                    .map(|(index, item)| self.expand_tree(item, &config_path.at(index)));
                Error::gather(expanded)?;
            }
            Value::Object(entries) => {
                let entry = |(key, mut value): (String, Value)| {
                    let config_path = config_path.at(&key);
                    if value.is_null() && !may_be_null(&config_path) {
                        // If an empty `view:` meant "not set", it would widen the deletes to the whole table.
                        let error = config_path.error(format!("`{key}` has no value"));
                        return Err(error
                            .hint("give it one, indent the lines below it, or remove the line"));
                    }
                    let key = self.expand(&key, &config_path)?;
                    self.expand_tree(&mut value, &config_path)?;
                    Ok((key, value))
                };
                *entries = Error::gather(std::mem::take(entries).into_iter().map(entry))?
                    .into_iter()
                    .collect();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether the setting is a cell's value or a part of a request's body, where null has a meaning.
fn may_be_null(config_path: &ConfigPath) -> bool {
    matches!(
        config_path.keys()[..],
        [.., "fields", _, "value"]
            | [.., "fields", _, "map", _]
            | [.., "mark_missing", _]
            | [_, _, "source", "http", "body", _, ..]
    )
}
