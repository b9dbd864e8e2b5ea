//! The values in a source's settings that must not be shown or stored.

use std::fmt;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex_lite::Regex;
use secrecy::ExposeSecret;
use serde_json::Value as Json;
use url::Url;

use super::{Auth, Source};
use crate::error::Error;

/// A shorter one turns up in honest data.
const SHORTEST_IN_DATA: usize = 8;
const SHORTEST_IN_MESSAGES: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets {
    /// Each spelling of the credentials.
    credentials: Vec<String>,
    /// All that messages leave out, longest first, with what they show instead.
    hidden: Vec<(String, String)>,
}

impl Secrets {
    /// `variables` are the names and values of those that the source's settings use.
    pub(super) fn of(source: &Source, variables: &[(String, String)]) -> Self {
        let mut secrets = Self::default();
        if matches!(source, Source::File(_) | Source::Sqlite(_) | Source::Airtable(_)) {
            return secrets;
        }
        for (name, value) in variables {
            secrets.hide(value, &format!("${{{name}}}"));
            if Self::is_secret_name(name) && !value.contains("://") {
                secrets.add(value);
            }
        }
        match source {
            Source::Http(http) => {
                secrets.note_url(&http.url);
                let query =
                    http.query.iter().flat_map(|(name, it)| it.0.iter().map(move |it| (name, it)));
                query.chain(&http.headers).for_each(|(name, value)| secrets.note(name, value));
                http.body.iter().for_each(|body| secrets.note_body("", body));
                match &http.auth {
                    Some(Auth::Bearer(token)) => secrets.add(token.expose_secret()),
                    // Some services take their key as the name.
                    Some(Auth::Basic { username, password })
                        if password.expose_secret().len() < 2 =>
                    {
                        secrets.add(username);
                    }
                    Some(Auth::Basic { password, .. }) => secrets.add(password.expose_secret()),
                    Some(Auth::Oauth2(oauth2)) => secrets.add(oauth2.client_secret.expose_secret()),
                    None => {}
                }
            }
            Source::Postgres(postgres) => secrets.note_url(postgres.url.expose_secret()),
            Source::Command(command) => {
                command.run.iter().for_each(|argument| secrets.note_url(argument));
                command
                    .env
                    .iter()
                    .for_each(|(name, value)| secrets.note(name, value.expose_secret()));
            }
            _ => {}
        }
        secrets
    }

    /// Whether a variable, header or parameter of this name holds a credential.
    pub fn is_secret_name(name: &str) -> bool {
        static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let words = "token|secret|passw|pwd|cookie|credential|signature|authoriz|bearer";
            let keys =
                "(api|app|access|auth|private|subscription|license|user).?key|^(key|sig|appid)$";
            Regex::new(&format!("(?i){words}|{keys}|(^|[-_])(auth|pat|pass)$")).ok()
        });
        NAME.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    pub fn add(&mut self, credential: &str) {
        self.credentials.extend(spellings(credential));
        self.hide(credential, "[secret]");
    }

    pub fn has_credentials(&self) -> bool {
        !self.credentials.is_empty()
    }

    /// Whether data holds a credential.
    pub fn are_in(&self, text: &str) -> bool {
        let fits = SHORTEST_IN_DATA..=text.len();
        self.credentials.iter().any(|it| fits.contains(&it.len()) && text.contains(it.as_str()))
    }

    pub fn redact(&self, text: &str) -> String {
        self.hidden.iter().fold(text.to_owned(), |text, (value, shown)| text.replace(value, shown))
    }

    pub fn redact_error(&self, error: Error) -> Error {
        let hint = error.hint.as_deref().map(|hint| self.redact(hint));
        Error { message: self.redact(&error.message), hint, ..error }
    }

    fn hide(&mut self, value: &str, shown: &str) {
        self.hidden.extend(spellings(value).map(|spelling| (spelling, shown.to_owned())));
        self.hidden.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    fn note(&mut self, name: &str, value: &str) {
        match value.split_whitespace().last().filter(|it| !it.contains("}}")) {
            // The word before it is a scheme, such as `Bearer`.
            Some(credential) if Self::is_secret_name(name) => self.add(credential),
            // It may be one under a name that nobody could guess.
            Some(word) if word.len() >= SHORTEST_IN_DATA && word.contains(char::is_numeric) => {
                self.hide(word, "[secret]");
            }
            _ => {}
        }
    }

    fn note_url(&mut self, url: &str) {
        let Ok(url) = Url::parse(url) else { return };
        url.password().inspect(|it| self.add(&percent_decode_str(it).decode_utf8_lossy()));
        url.query_pairs().for_each(|(name, value)| self.note(&name, &value));
    }

    fn note_body(&mut self, name: &str, json: &Json) {
        match json {
            Json::String(text) if Self::is_secret_name(name) => self.note(name, text),
            Json::Object(members) => members.iter().for_each(|(name, it)| self.note_body(name, it)),
            _ => {}
        }
    }
}

/// The value as it is, and as a URL or JSON would carry it back.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let value = value.trim();
    let json = Json::from(value).to_string();
    let mut all = vec![
        value.to_owned(),
        form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
        json[1..json.len() - 1].replace('/', "\\/"),
        json[1..json.len() - 1].to_owned(),
    ];
    all.sort();
    all.dedup();
    let is_long_enough = value.len() >= SHORTEST_IN_MESSAGES;
    all.into_iter().filter(move |_| is_long_enough)
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secrets]")
    }
}
