//! Words the errors of settings that do not parse.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::error::{Error, ErrorKind, Result};
use crate::settings::{self, ConfigPath, ParseError, ShapeError};

/// Parses the settings at `config_path`.
pub fn parse_at<T: DeserializeOwned>(tree: &Json, config_path: &ConfigPath) -> Result<T> {
    settings::parse(tree).map_err(|error| describe(error, config_path))
}

/// `config_path` points to the settings that were parsed.
pub fn describe(ParseError { keys, cause }: ParseError, config_path: &ConfigPath) -> Error {
    let config_path = keys.iter().fold(config_path.clone(), |path, key| path.at(key));
    let setting =
        config_path.keys().last().map_or_else(|| "the config".to_owned(), |key| format!("`{key}`"));
    match cause {
        ShapeError::UnknownSetting { name, known } => unknown_setting(&name, known, &config_path),
        // The value may be the token itself, so the message does not quote it.
        _ if config_path.keys().last() == Some(&"auth") => config_path
            .error("`auth` has none of the known forms")
            .hint("write {bearer: TOKEN}, {basic: {username, password}} or {oauth2: {token_url, client_id, client_secret}}"),
        ShapeError::UnknownChoice { name, known } => config_path.error(format!("{setting} cannot be `{name}`")).suggest(&name, known.iter().copied()),
        ShapeError::MissingSetting(name) => config_path.error(format!("{setting} lacks the setting `{name}`")).hint(format!("add `{name}:`")),
        ShapeError::WrongType(expected) => with_example(format!("{setting} must be {}", in_plain_words(&expected)), &config_path),
        ShapeError::Invalid(rule) => with_example(format!("{setting} {rule}"), &config_path),
    }
}

pub fn unknown_setting(name: &str, known: &[&str], config_path: &ConfigPath) -> Error {
    let error =
        config_path.error(format!("unknown setting `{name}`")).of_kind(ErrorKind::UnknownSetting);
    match name {
        "view" | "table" | "base_id" | "token" | "typecast" => {
            error.hint("put it under `destination.airtable`")
        }
        "key" | "fields" | "for_each" | "mode" | "delete_missing" | "guardrails" => {
            error.hint("put it directly under the sync's name, beside `source`")
        }
        _ => error.suggest(name, known.iter().copied()),
    }
}

/// Serde's names for its own types mean little to someone who writes YAML.
fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a string" | "path string" => "one value",
        "a map" => "lines of the form `name: value`",
        other => other,
    }
}

pub fn with_example(message: String, config_path: &ConfigPath) -> Error {
    let error = config_path.error(message);
    match config_path.keys()[..] {
        ["syncs", _, "source"] => error.hint("write it as `source: {file: items.csv}`, or `{http: URL}`"),
        ["syncs", _, "destination"] => error.hint("write `airtable:` below it, and below that `base_id` and `table`, each indented further"),
        [.., "max_delete_share" | "max_shrink_share" | "max_clear_share"] => error.hint("write it as 20%"),
        [.., "guardrails", "allow"] => error.hint("write it as [short_read]"),
        _ => error,
    }
}
