//! Keys, by which a row is matched to a record.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cells, FieldId, Value};
use crate::text::{fold, tidy, visible};

/// The values of the key fields, as their types, with text trimmed and in Unicode NFC.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(Box<[Value]>);

/// How the records of a table are told apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The key fields. Empty if records have no key.
    pub fields: Vec<FieldId>,
    /// If this is unset, two keys that differ only in letter case or spacing block the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<KeyCase>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyCase {
    Sensitive,
    Insensitive,
}

impl Identity {
    pub fn key_of(&self, cells: &Cells) -> Key {
        self.fields.iter().map(|field| cells.value(*field)).collect()
    }

    /// The form in which keys that name the same record are equal.
    pub fn matching(&self, key: &Key) -> Key {
        if self.case == Some(KeyCase::Insensitive) { key.folded() } else { key.visible() }
    }

    /// The form in which keys that might name the same record are equal.
    pub fn resembling(&self, key: &Key) -> Key {
        if self.case == Some(KeyCase::Sensitive) { key.visible() } else { key.folded() }
    }
}

impl<'a> FromIterator<&'a Value> for Key {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(parts: I) -> Self {
        let part = |part: &Value| match part {
            Value::Text(text) => Value::text(&tidy(text)),
            Value::Barcode(barcode) => Value::text(&tidy(&barcode.text)),
            other => other.clone(),
        };
        Self(parts.into_iter().map(part).collect())
    }
}

impl Key {
    pub fn parts(&self) -> &[Value] {
        &self.0
    }

    pub fn parts_mut(&mut self) -> &mut [Value] {
        &mut self.0
    }

    /// A key with no parts, or with any blank one, identifies nothing.
    pub fn is_blank(&self) -> bool {
        self.0.is_empty() || self.0.iter().any(Value::is_empty)
    }

    /// The key without the characters that cannot be seen.
    fn visible(&self) -> Key {
        self.with_text(|text| Value::text(&visible(text)))
    }

    /// The key with its text in lower case, with single spaces, and without the characters that cannot be seen.
    pub fn folded(&self) -> Key {
        self.with_text(|text| Value::text(&fold(text)))
    }

    /// The key with `change` applied to each part that is text.
    pub(crate) fn with_text(&self, change: impl Fn(&str) -> Value) -> Key {
        Key(self
            .0
            .iter()
            .map(|part| part.as_text().map_or_else(|| part.clone(), &change))
            .collect())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::value::write_joined(f, &self.0, " / ")
    }
}
