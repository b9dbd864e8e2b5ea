//! The one error type: what went wrong, where, and what to do next.

use serde::{Deserialize, Serialize};

/// What every call of this crate gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the person who has to mend it. Never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error(
    "{message}{}{}",
    excerpt.as_ref().map(|excerpt| format!("\n{excerpt}")).unwrap_or_default(),
    hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
)]
pub struct Error {
    /// What went wrong, and where.
    pub message: String,
    /// The line of the config that is at fault, drawn with its place marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// The next step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip)]
    pub(crate) kind: ErrorKind,
    #[serde(skip)]
    pub(crate) trail: Option<Box<Trail>>,
}

/// What code branches on. It is not stored, so an error that was read back is `Other`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    #[default]
    Other,
    /// The journal cannot be opened, read or written.
    Journal,
    /// A file changed while it was in use, which the next pass may not meet again.
    SourceChanged,
    /// Two syncs would undo each other's work.
    Overlap,
}

/// What lets `check` go on past an error.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Trail {
    /// The way down the config to the setting that is at fault.
    pub setting: Vec<String>,
    /// The errors that were found beside it.
    pub others: Vec<Error>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            excerpt: None,
            hint: None,
            kind: ErrorKind::Other,
            trail: None,
        }
    }

    #[must_use]
    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    #[must_use]
    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The values, or else the first error with the others beside it.
    pub(crate) fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => errors.extend(error.scatter()),
            }
        }
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(values) };
        first.trail.get_or_insert_default().others.extend(errors);
        Err(first)
    }

    /// This error, and those beside it.
    pub(crate) fn scatter(mut self) -> Vec<Self> {
        let others = self.trail.as_mut().map(|trail| std::mem::take(&mut trail.others));
        [self].into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// On one line, without its excerpt.
    pub(crate) fn words(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{}{hint}", crate::text::clip(&self.message, 400))
    }

    pub(crate) fn setting(&self) -> &[String] {
        self.trail.as_ref().map_or(&[], |trail| &trail.setting)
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
