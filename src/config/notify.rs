//! Where alerts go.

use secrecy::SecretString;
use serde::Deserialize;

use crate::settings::shapes::names;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `email`, `webhook` or `heartbeat`")]
pub struct Notify {
    pub email: Option<Email>,
    /// Whoever knows it can post.
    #[schemars(with = "Option<String>")]
    pub webhook: Option<SecretString>,
    /// It is requested after each pass that did not fail, so that a service can notice when none comes.
    #[schemars(with = "Option<String>")]
    pub heartbeat: Option<SecretString>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `smtp_url`, `from` and `to`")]
pub struct Email {
    #[schemars(with = "String")]
    pub smtp_url: SecretString,
    pub from: String,
    #[serde(deserialize_with = "names")]
    #[schemars(with = "crate::settings::shapes::Names")]
    pub to: Vec<String>,
}
