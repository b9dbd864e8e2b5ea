//! Where alerts go.

use secrecy::SecretString;
use serde::Deserialize;

use crate::settings::shapes::names;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `email`, `webhook` or `heartbeat`")]
pub struct Notify {
    pub email: Option<Email>,
    /// A secret, because anyone who knows the URL can post to it.
    #[schemars(with = "Option<String>")]
    pub webhook: Option<SecretString>,
    /// A URL that is requested after each pass that did not fail, so that a monitor can notice if passes stop.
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
