//! Where a setting is in the config, so that an error can show its line.

use std::fmt::Debug;
use std::sync::Arc;

use crate::error::{Error, ErrorDetails, ErrorKind};

/// The text of a config file. `keys` lead from its top to one setting.
pub trait ConfigText: Debug + Send + Sync {
    /// Whether the setting is written in the file.
    fn contains(&self, keys: &[String]) -> bool;

    /// The setting's line. If the setting is not written in the file, the line of its nearest parent.
    fn excerpt(&self, keys: &[String]) -> Option<String>;

    /// `message` with anything that looks like a token starred out.
    fn mask(&self, message: &str) -> String;
}

/// The keys that lead from the top of the config to a setting. The default belongs to no file, so its
/// errors have no excerpt.
#[derive(Debug, Clone, Default)]
pub struct ConfigPath {
    text: Option<Arc<dyn ConfigText>>,
    keys: Vec<String>,
}

impl ConfigPath {
    pub fn root(text: Arc<dyn ConfigText>) -> Self {
        Self { text: Some(text), keys: Vec::new() }
    }

    /// The path of a key, or of a list's index, below this setting.
    #[must_use]
    pub fn at(&self, key: impl ToString) -> Self {
        let mut path = self.clone();
        path.keys.push(key.to_string());
        path
    }

    pub fn keys(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    /// An error that shows this setting's line.
    pub fn error(&self, message: impl AsRef<str>) -> Error {
        let (message, excerpt) = match &self.text {
            Some(text) => (text.mask(message.as_ref()), text.excerpt(&self.keys)),
            None => (message.as_ref().to_owned(), None),
        };
        let details = ErrorDetails { setting: self.keys.clone(), ..ErrorDetails::default() };
        Error {
            message,
            excerpt,
            hint: None,
            kind: ErrorKind::Config,
            details: Some(Box::new(details)),
        }
    }

    /// Whether the sync that this setting belongs to has the setting `fields`.
    pub fn sync_has_fields(&self) -> bool {
        match (&self.text, self.keys.get(..2)) {
            (Some(text), Some(sync)) => text.contains(&[sync, &["fields".to_owned()]].concat()),
            _ => false,
        }
    }

    /// What to append to a hint that tells the user to add `fields`, since that turns off mapping by name.
    pub fn fields_caveat(&self) -> &'static str {
        if self.sync_has_fields() {
            ""
        } else {
            "; only what `fields` lists is written, so list the other fields there too"
        }
    }
}
