//! The values in a config that must not be shown or stored.

use std::fmt;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde_json::Value as Json;
use url::Url;

use crate::error::Error;

/// A credential shorter than this is not searched for in data, where it could occur by chance.
const SHORTEST_IN_DATA: usize = 8;
/// A value of only lowercase letters, up to this length, may be an ordinary word, and is not searched for either.
const LONGEST_WORD: usize = 15;
/// A value shorter than this is never redacted from messages.
const SHORTEST_IN_MESSAGES: usize = 4;

/// A setting that holds a credential, and the environment variable that supplies it if the config does not.
pub struct Credential {
    pub setting: &'static str,
    pub variable: &'static str,
}

/// The values to redact from messages, and the credentials to look for in data.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each spelling of the credentials.
    credentials: Vec<String>,
    /// Each value to redact from messages, with its replacement. The longest value comes first.
    hidden: Vec<(String, String)>,
}

impl Secrets {
    /// The secrets of one source. `variables` has the name and value of each variable that its settings use.
    pub fn of_variables(variables: &[(String, String)]) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables {
            secrets.hide(value, &format!("${{{name}}}"));
            if is_secret(name, value) && !value.contains("://") {
                secrets.add(value);
            }
        }
        secrets
    }

    /// Keeps an environment variable out of messages if it is, or holds, a credential.
    pub fn note_inherited(&mut self, name: &str, value: &str) {
        if is_secret(name, value) {
            self.hide(value, &format!("${{{name}}}"));
        }
        if let Some(password) = password_in(value) {
            self.hide(&password, "[secret]");
        }
    }

    /// Collects the credentials from anywhere in a config, to redact them from messages. `variables` has the
    /// name and value of each variable that the config uses, and `texts` are the config's scalar values.
    pub fn of_config<'a>(
        variables: &'a [(String, String)],
        texts: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables.iter().filter(|(name, value)| is_credential(name, value)) {
            secrets.hide(value, &format!("${{{name}}}"));
        }
        for text in texts {
            secrets.note_url(&filled_in(text, variables));
        }
        for (_, value) in variables {
            secrets.note_url(value);
        }
        // A short value or an ordinary word can occur in any message, and redacting it would make messages unreadable.
        secrets.hidden.retain(|(value, _)| is_distinctive(value) && !value.contains("${"));
        secrets
    }

    pub fn of_url(url: &str) -> Self {
        let mut secrets = Self::default();
        secrets.note_url(url);
        secrets
    }

    /// Registers a credential, which is then both redacted from messages and looked for in data.
    pub fn add(&mut self, credential: &str) {
        self.credentials.extend(spellings(credential));
        self.hide(credential, "[secret]");
    }

    pub fn credentials(&self) -> &[String] {
        &self.credentials
    }

    pub fn has_credentials(&self) -> bool {
        !self.credentials.is_empty()
    }

    pub fn is_credential(&self, value: &str) -> bool {
        self.credentials.iter().any(|credential| credential == value)
    }

    /// Whether `text`, a piece of data, contains one of the credentials.
    pub fn occur_in(&self, text: &str) -> bool {
        self.credentials.iter().any(|credential| {
            credential.len() <= text.len()
                && text.contains(credential)
                && is_distinctive(credential)
        })
    }

    pub fn redact(&self, text: &str) -> String {
        self.hidden.iter().fold(text.to_owned(), |text, (value, shown)| text.replace(value, shown))
    }

    pub fn redact_error(&self, error: Error) -> Error {
        if self.hidden.is_empty() {
            return error;
        }
        let [hint, excerpt] =
            [&error.hint, &error.excerpt].map(|text| text.as_deref().map(|text| self.redact(text)));
        let mut error = Error { message: self.redact(&error.message), hint, excerpt, ..error };
        if let Some(details) = &mut error.details {
            details.others = std::mem::take(&mut details.others)
                .into_iter()
                .map(|other| self.redact_error(other))
                .collect();
        }
        error
    }

    fn hide(&mut self, value: &str, shown: &str) {
        self.hidden.extend(spellings(value).map(|spelling| (spelling, shown.to_owned())));
        self.hidden.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    /// Registers any credentials in the value of a header, parameter or variable called `name`.
    pub fn note(&mut self, name: &str, value: &str) {
        let pieces: Vec<&str> = if name.eq_ignore_ascii_case("cookie") {
            value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1)).collect()
        } else {
            // Only the last word can be a credential. An earlier word is a scheme, such as `Bearer`.
            value.split(',').filter_map(|piece| piece.split_whitespace().last()).collect()
        };
        for piece in pieces.into_iter().filter(|piece| !piece.contains("}}")) {
            if is_secret(name, piece) {
                self.add(piece);
            } else if looks_random(piece) {
                // The value may be a credential even though its name does not suggest that.
                self.hide(piece, "[secret]");
            }
        }
    }

    /// Registers the URL's password, and any credentials in its query.
    pub fn note_url(&mut self, url: &str) {
        if let Some(password) = password_in(url) {
            self.add(&password);
        }
        // The user may have left out the scheme by mistake, so the query is found without parsing the URL.
        let Some((_, rest)) = url.split_once('?') else { return };
        let query = rest.split_once('#').map_or(rest, |(query, _)| query);
        self.note_form(query);
    }

    /// Registers any credentials in URL-encoded `name=value` pairs.
    fn note_form(&mut self, form: &str) {
        for (name, value) in url::form_urlencoded::parse(form.as_bytes()) {
            self.note(&name, &value);
        }
    }

    /// Registers any credentials in a request body. `name` is the member's name, or empty for the whole body.
    pub fn note_body(&mut self, name: &str, json: &Json) {
        match json {
            // The whole body, as text.
            Json::String(text) if name.is_empty() => match serde_json::from_str(text) {
                Ok(json @ Json::Object(_)) => self.note_body("", &json),
                _ => self.note_form(text),
            },
            Json::String(text) if is_secret(name, text) => self.note(name, text),
            Json::Object(members) => {
                for (name, member) in members {
                    self.note_body(name, member);
                }
            }
            _ => {}
        }
    }
}

/// Whether finding the value in some text is unlikely to be chance.
fn is_distinctive(value: &str) -> bool {
    let is_word =
        value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value.len() >= SHORTEST_IN_DATA && !is_word
}

/// Whether a variable is a credential by its name, or is a URL that holds one.
pub fn is_credential(name: &str, value: &str) -> bool {
    if value.contains("://") {
        let is_hook = name.to_lowercase().contains("hook");
        is_hook
            || Secrets::of_url(value)
                .credentials
                .iter()
                .any(|credential| is_distinctive(credential))
    } else {
        is_secret(name, value) && is_distinctive(value)
    }
}

/// Whether a URL in `text` uses the variable as a credential, as `?token=${CRM}` does.
pub fn is_credential_in(text: &str, variable: &(String, String)) -> bool {
    let url = filled_in(text, std::slice::from_ref(variable));
    is_distinctive(&variable.1) && Secrets::of_url(&url).is_credential(&variable.1)
}

/// Replaces each `${NAME}` in `text` with that variable's value.
fn filled_in(text: &str, variables: &[(String, String)]) -> String {
    let mut text = text.to_owned();
    for (name, value) in variables {
        text = text.replace(&format!("${{{name}}}"), value);
    }
    text
}

fn password_in(url: &str) -> Option<String> {
    Some(percent_decode_str(Url::parse(url).ok()?.password()?).decode_utf8_lossy().into())
}

/// Whether a variable, header or parameter holds a credential. A name that merely ends in `key` often holds
/// something else, so it counts only if its value looks random.
fn is_secret(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let words = "token|secret|passw|pwd|cookie|credential|signature|authoriz|bearer";
        let keys = "(api|app|access|auth|private|subscription|license)(?u:.)?key|^(sig|appid)$";
        Regex::new(&format!("(?i-u){words}|{keys}|(^|[-_])(auth|pat|pass)$")).ok()
    });
    NAME.as_ref().is_none_or(|pattern| pattern.is_match(name))
        || (name.to_lowercase().ends_with("key") && looks_random(value))
}

/// Whether the value looks like a key that a service has issued, and not like a date, a name or an address.
pub fn looks_issued(value: &str) -> bool {
    looks_random(value) && value.len() >= 16 && !value.contains([':', ' ', '@', ','])
}

fn looks_random(value: &str) -> bool {
    value.len() >= 12 && value.contains(char::is_numeric) && value.contains(char::is_alphabetic)
}

/// The value itself, and its URL-encoded and JSON-escaped forms, in which a server may echo it.
/// A value that is too short to redact has no spellings.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let value = value.trim();
    if value.len() < SHORTEST_IN_MESSAGES {
        return Vec::new().into_iter();
    }
    let json = Json::from(value).to_string();
    let mut all = vec![
        value.to_owned(),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
        json[1..json.len() - 1].replace('/', "\\/"),
        json[1..json.len() - 1].to_owned(),
    ];
    all.sort_unstable();
    all.dedup();
    all.into_iter()
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secrets]")
    }
}
