//! The one error type: what went wrong, where, and what to do next.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{clip, nearest, suggest};

/// What every call of this crate returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the person who has to fix it. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// What went wrong, and where.
    pub message: String,
    /// The line of the config that is at fault, with the setting marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// The next step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip)]
    pub(crate) kind: ErrorKind,
    #[serde(skip)]
    pub(crate) details: Option<Box<ErrorDetails>>,
}

/// What a program can branch on. It is not stored, so an error that was read back is `Other`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    #[default]
    Other,
    /// A setting of the config is wrong, or does not fit the table or the source.
    Config,
    /// The config has a setting that does not exist.
    UnknownSetting,
    /// The source can be read only with one more setting, which the hint names.
    NeedsSourceSetting,
    /// The credentials lack a scope, or do not reach the base.
    MissingScope,
    /// The journal cannot be opened, read or written.
    Journal,
    /// A file changed while it was being planned. The next pass may find it complete.
    SourceChanged,
    /// Two syncs would undo each other's work.
    Overlap,
}

/// What `check` needs in order to work around an error and find the next one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ErrorDetails {
    /// The keys that lead from the top of the config to the setting that is at fault.
    pub setting: Vec<String>,
    /// The name that was probably meant, if the error is about a misspelt one.
    pub suggestion: Option<String>,
    /// Other errors that were found at the same time.
    pub others: Vec<Error>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            excerpt: None,
            hint: None,
            kind: ErrorKind::Other,
            details: None,
        }
    }

    /// A failure to `action` (such as "read") the file at `path`.
    pub(crate) fn file(action: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::new(format!("cannot {action} {}: {cause}", path.display()))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[must_use]
    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    #[must_use]
    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a hint for a `name` that is not among `known`: the nearest one, or else a list of them.
    #[must_use]
    pub(crate) fn suggest<'a>(
        mut self,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        self.details.get_or_insert_default().suggestion =
            nearest(name, known.iter().copied()).map(str::to_owned);
        self.hint(suggest(name, known))
    }

    /// Puts `context`, such as the name of a file, before the message.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Returns all the values. If any result is an error, returns the first error with the others attached.
    pub(crate) fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => errors.extend(error.into_all()),
            }
        }
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(values) };
        first.details.get_or_insert_default().others.extend(errors);
        Err(first)
    }

    /// This error, followed by those that [`Self::gather`] attached to it.
    pub(crate) fn into_all(mut self) -> Vec<Self> {
        let others = self.details.as_mut().map(|details| std::mem::take(&mut details.others));
        [self].into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// The message and the hint, without the excerpt.
    pub(crate) fn one_line(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{}{hint}", clip(&self.message, 400))
    }

    pub(crate) fn setting(&self) -> &[String] {
        self.details.as_ref().map_or(&[], |details| &details.setting)
    }

    pub(crate) fn suggestion(&self) -> Option<&str> {
        self.details.as_ref()?.suggestion.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
