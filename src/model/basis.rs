//! What guardrails go by, beside a plan's changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FieldId;
use crate::error::Error;

/// It is kept in the plan, so that a saved plan can be judged by the config of the day it is applied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    /// The records that the sync was allowed to delete, or to mark as missing. Those of a large
    /// view are counted only until the guardrails are met.
    pub deletable: usize,
    /// The missing records that have the mark already, in a sync that marks them and has no view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked: Option<usize>,
    /// The records that a row names and may update.
    pub matched: usize,
    /// In how many of those each field is emptied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cleared: BTreeMap<FieldId, usize>,
    /// In how many of those each field of `cleared` is filled now.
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
    /// As `guardrails.allow` spells it.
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
