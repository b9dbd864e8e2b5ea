//! The one error type: what went wrong, where, and what to do next.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the person who has to mend it. Never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error(
    "{message}{}{}",
    excerpt.as_ref().map(|excerpt| format!("\n{excerpt}")).unwrap_or_default(),
    hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
)]
pub struct Error {
    pub message: String,
    /// The line of the config that is at fault, drawn with its place marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// The next step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), excerpt: None, hint: None }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// With `place` before the message.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// A failure to `action` (such as "read") the file at `path`.
    pub(crate) fn file(action: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::new(format!("cannot {action} {}: {cause}", path.display()))
    }
}
