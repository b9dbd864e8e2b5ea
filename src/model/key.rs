//! What makes a row and a record the same thing.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cells, FieldId, Value};
use crate::text::tidy;

/// The values of the key fields, as their types, with text trimmed and in Unicode NFC.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(Box<[Value]>);

/// How the records of a table are told apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub fields: Vec<FieldId>,
    /// Unset, a match but for letter case is neither a match nor a difference: it stops the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<KeyCase>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyCase {
    Sensitive,
    Insensitive,
}

impl Identity {
    pub fn key_of(&self, cells: &Cells) -> Key {
        let part = |field: &FieldId| match cells.value(*field) {
            Value::Text(text) => Value::text(&tidy(text)),
            other => other.clone(),
        };
        Key(self.fields.iter().map(part).collect())
    }

    /// The form in which keys that name the same record are equal.
    pub fn matching(&self, key: &Key) -> Key {
        if self.case == Some(KeyCase::Insensitive) { key.lowercase() } else { key.clone() }
    }

    /// The form in which keys that might name the same record are equal.
    pub fn resembling(&self, key: &Key) -> Key {
        if self.case == Some(KeyCase::Sensitive) { key.clone() } else { key.lowercase() }
    }
}

impl Key {
    pub fn parts(&self) -> &[Value] {
        &self.0
    }

    /// A key with any blank part identifies nothing.
    pub fn is_blank(&self) -> bool {
        self.0.iter().any(Value::is_empty)
    }

    fn lowercase(&self) -> Key {
        let part = |part: &Value| match part {
            Value::Text(text) => Value::Text(text.to_lowercase()),
            other => other.clone(),
        };
        Key(self.0.iter().map(part).collect())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::value::write_joined(f, &self.0, " / ")
    }
}
