//! The values in a config that must not be shown or stored.

use std::fmt;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde_json::Value as Json;
use url::Url;

use crate::error::Error;

/// A shorter one turns up in honest data, and so does a plain word.
const SHORTEST_IN_DATA: usize = 8;
const LONGEST_WORD: usize = 15;
const SHORTEST_IN_MESSAGES: usize = 4;

/// A setting that holds a credential, and the environment variable that supplies it if the config does not.
pub struct Credential {
    pub setting: &'static str,
    pub variable: &'static str,
}

#[derive(Clone, Default)]
pub struct Secrets {
    /// Each spelling of the credentials.
    credentials: Vec<String>,
    /// All that messages leave out, longest first, with what they show instead.
    hidden: Vec<(String, String)>,
}

impl Secrets {
    /// `variables` are the names and values of those that a source's settings use.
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

    /// The credentials of a whole config, wherever they were put, for its messages to leave out.
    /// `variables` are the names and values of those that it uses, and `texts` are its scalars.
    pub fn of_config<'a>(
        variables: &'a [(String, String)],
        texts: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables.iter().filter(|(name, value)| is_credential(name, value)) {
            secrets.hide(value, &format!("${{{name}}}"));
        }
        texts.for_each(|text| secrets.note_url(&filled_in(text, variables)));
        variables.iter().for_each(|(_, value)| secrets.note_url(value));
        // Any message may hold a short value or a plain word, and has to stay legible.
        secrets.hidden.retain(|(value, _)| is_distinctive(value) && !value.contains("${"));
        secrets
    }

    pub fn of_url(url: &str) -> Self {
        let mut secrets = Self::default();
        secrets.note_url(url);
        secrets
    }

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
        self.credentials.iter().any(|it| it == value)
    }

    /// Whether data holds a credential.
    pub fn are_in(&self, text: &str) -> bool {
        self.credentials
            .iter()
            .any(|it| it.len() <= text.len() && text.contains(it) && is_distinctive(it))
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

    pub fn note(&mut self, name: &str, value: &str) {
        let pieces: Vec<&str> = match name.eq_ignore_ascii_case("cookie") {
            true => value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1)).collect(),
            // A word before the last is a scheme, such as `Bearer`.
            false => value.split(',').filter_map(|piece| piece.split_whitespace().last()).collect(),
        };
        for piece in pieces.into_iter().filter(|it| !it.contains("}}")) {
            if is_secret(name, piece) {
                self.add(piece);
            } else if looks_random(piece) {
                // It may be one under a name that nobody could guess.
                self.hide(piece, "[secret]");
            }
        }
    }

    pub fn note_url(&mut self, url: &str) {
        password_in(url).inspect(|password| self.add(password));
        // A slip may have left out the scheme, so it is not parsed as a whole.
        let Some((_, rest)) = url.split_once('?') else { return };
        let query = rest.split_once('#').map_or(rest, |(query, _)| query);
        url::form_urlencoded::parse(query.as_bytes())
            .for_each(|(name, value)| self.note(&name, &value));
    }

    pub fn note_body(&mut self, name: &str, json: &Json) {
        match json {
            // The whole body, as text.
            Json::String(text) if name.is_empty() => match serde_json::from_str(text) {
                Ok(json @ Json::Object(_)) => self.note_body("", &json),
                _ => url::form_urlencoded::parse(text.as_bytes())
                    .for_each(|(name, it)| self.note(&name, &it)),
            },
            Json::String(text) if is_secret(name, text) => self.note(name, text),
            Json::Object(members) => members.iter().for_each(|(name, it)| self.note_body(name, it)),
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

fn filled_in(text: &str, variables: &[(String, String)]) -> String {
    let fill = |text: String, (name, value): &(String, String)| {
        text.replace(&format!("${{{name}}}"), value)
    };
    variables.iter().fold(text.to_owned(), fill)
}

fn password_in(url: &str) -> Option<String> {
    Some(percent_decode_str(Url::parse(url).ok()?.password()?).decode_utf8_lossy().into())
}

/// Whether a variable, header or parameter holds a credential. Many a `key` is only a name.
fn is_secret(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let words = "token|secret|passw|pwd|cookie|credential|signature|authoriz|bearer";
        let keys = "(api|app|access|auth|private|subscription|license)(?u:.)?key|^(sig|appid)$";
        Regex::new(&format!("(?i-u){words}|{keys}|(^|[-_])(auth|pat|pass)$")).ok()
    });
    NAME.as_ref().is_none_or(|pattern| pattern.is_match(name))
        || (name.to_lowercase().ends_with("key") && looks_random(value))
}

/// Like a key that a service has issued, and unlike a date, a name or an address.
pub fn looks_issued(value: &str) -> bool {
    looks_random(value) && value.len() >= 16 && !value.contains([':', ' ', '@', ','])
}

fn looks_random(value: &str) -> bool {
    value.len() >= 12 && value.contains(char::is_numeric) && value.contains(char::is_alphabetic)
}

/// The value as it is, and as a URL or JSON would carry it back.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let value = value.trim();
    let json = Json::from(value).to_string();
    let mut all = vec![
        value.to_owned(),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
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
