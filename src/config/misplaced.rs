//! Refuses a credential in a setting whose value goes into tables, plans or the journal.

use serde_json::Value;

use super::Variables;
use super::tree::scalars;
use crate::connectors::Registry;
use crate::error::Result;
use crate::secrets::{is_credential, is_credential_in};
use crate::settings::ConfigPath;

/// `sync` is a sync's settings as they are written, with their `${NAME}`s.
pub fn refuse_stored_credentials(
    sync: &Value,
    config_path: &ConfigPath,
    variables: &Variables,
    connectors: &Registry,
) -> Result<()> {
    for setting in ["fields", "mark_missing"] {
        refuse_in(&sync[setting], &config_path.at(setting), variables)?;
    }
    refuse_in_destination(sync, config_path, variables, connectors)
}

pub fn refuse_in_destination(
    sync: &Value,
    config_path: &ConfigPath,
    variables: &Variables,
    connectors: &Registry,
) -> Result<()> {
    for (kind, settings) in entries(&sync["destination"]) {
        for (name, value) in entries(settings) {
            let takes_credential =
                connectors.credentials().any(|credential| credential.setting == name);
            if !takes_credential {
                refuse_in(value, &config_path.at("destination").at(kind).at(name), variables)?;
            }
        }
    }
    Ok(())
}

fn entries(tree: &Value) -> impl Iterator<Item = (&str, &Value)> {
    tree.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn refuse_in(tree: &Value, config_path: &ConfigPath, variables: &Variables) -> Result<()> {
    for (key, value) in entries(tree) {
        refuse_in(value, &config_path.at(key), variables)?;
    }
    let credential_in = |text: &str| {
        (variables.used_in(text).into_iter()).find(|variable| {
            is_credential(&variable.0, &variable.1) || is_credential_in(text, variable)
        })
    };
    let Some((name, _)) = scalars(tree).into_iter().find_map(credential_in) else {
        return Ok(());
    };
    let error = config_path.error(format!(
        "${{{name}}} looks like a credential, and here it would go into plans and the journal"
    ));
    Err(error.hint("remove it; if it is not a secret, rename the variable or write its value here"))
}
