//! The counts and findings that guardrails need in addition to a plan's changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FieldId;
use crate::error::Error;

/// The counts that guardrails compare a plan's changes with. They are stored in the plan, so that a saved plan
/// can be checked against the guardrails that the config has when the plan is applied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    /// How many records the sync was allowed to delete, or to mark as missing. In a large view, counting
    /// stops as soon as there are enough for the plan to pass its guardrails.
    pub deletable: usize,
    /// How many missing records are already marked. Set only for a sync with `mark_missing` and no view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked: Option<usize>,
    /// How many records matched a row and may be updated.
    pub matched: usize,
    /// For each field, the number of matched records in which the plan clears it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cleared: BTreeMap<FieldId, usize>,
    /// For each field in `cleared`, the number of matched records in which it has a value now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub filled: BTreeMap<FieldId, usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspicions: Vec<Suspicion>,
}

/// A built-in check for one kind of accident. `guardrails.allow` turns it off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Check {
    Unrecoverable,
    ChangedKeys,
    MovedValues,
    ShortRead,
}

/// What a [`Check`] has found. It holds the plan unless the check is turned off.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspicion {
    pub check: Check,
    #[serde(flatten)]
    pub detail: Error,
}

impl Check {
    /// The check's name in `guardrails.allow`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unrecoverable => "unrecoverable",
            Self::ChangedKeys => "changed_keys",
            Self::MovedValues => "moved_values",
            Self::ShortRead => "short_read",
        }
    }

    pub(crate) fn found(self, detail: Error) -> Suspicion {
        Suspicion { check: self, detail }
    }
}

impl Basis {
    pub(crate) fn suspects(&self, check: Check) -> bool {
        self.suspicions.iter().any(|suspicion| suspicion.check == check)
    }
}
