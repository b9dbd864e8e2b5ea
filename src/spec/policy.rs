//! Expresses every mode as a policy, which says what happens to each row and record.
//!
//! | Mode       | Row with a record | Row without | Record without a row |
//! |------------|-------------------|-------------|----------------------|
//! | `upsert`   | update            | create      | as configured        |
//! | `update`   | update            | skip        | as configured        |
//! | `create`   | keep              | create      | as configured        |
//! | `delete`   | delete            | ignore      | keep                 |
//! | `per_row`  | by its operation  | likewise    | keep                 |
//! | `truncate` | update            | create      | delete               |

use crate::model::Dialect;
use crate::settings::{Mode, SyncSettings, Unlisted};

#[derive(Debug, Clone)]
pub struct Policy {
    pub identify: Identify,
    /// `None` if each row gives its own intent, in the column [`Policy::OPERATION`].
    pub intent: Option<Intent>,
    pub missing: OnMissing,
    /// Whether a value that a row lacks clears its cell, instead of keeping it.
    pub clears_absent: bool,
    /// Whether a field with no column is cleared.
    pub clears_unlisted: bool,
}

/// How a row finds its record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identify {
    Key,
    /// By the record id in this column.
    RecordId(String),
    /// The row is the response to one record's `for_each` request, and belongs to that record.
    Lookup,
    /// By all of its cells. Identical rows are matched one to one with identical records.
    Content,
    /// Rows are never matched: every row is new.
    Never,
}

/// What happens to a row if it matches a record, and if it does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Intent {
    pub matched: OnMatch,
    pub new: OnNew,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMatch {
    Update,
    Keep,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnNew {
    Create,
    /// Leave the row out, and list it as skipped.
    Skip,
    /// Do nothing: the row is a delete, and its record is already gone.
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMissing {
    Keep,
    Mark,
    Delete,
}

impl Intent {
    const UPSERT: Self = Self { matched: OnMatch::Update, new: OnNew::Create };
    pub const UPDATE: Self = Self { matched: OnMatch::Update, new: OnNew::Skip };
    pub const INSERT: Self = Self { matched: OnMatch::Keep, new: OnNew::Create };
    pub const DELETE: Self = Self { matched: OnMatch::Delete, new: OnNew::Ignore };
}

impl Policy {
    pub const OPERATION: &str = "operation";

    pub(super) fn from_settings(
        settings: &SyncSettings,
        has_identifier: bool,
        dialect: &dyn Dialect,
    ) -> Self {
        let is_truncate = settings.mode == Mode::Truncate;
        let identify = match settings.id_column(dialect) {
            _ if settings.for_each.is_some() => Identify::Lookup,
            Some(column) => Identify::RecordId(column.to_owned()),
            None if has_identifier || !settings.key.is_empty() => Identify::Key,
            None if is_truncate => Identify::Content,
            None => Identify::Never,
        };
        let intent = match settings.mode {
            // A record cannot be created under an id of our choosing.
            Mode::Upsert if matches!(identify, Identify::RecordId(_) | Identify::Lookup) => {
                Some(Intent::UPDATE)
            }
            Mode::Upsert | Mode::Truncate => Some(Intent::UPSERT),
            Mode::Update => Some(Intent::UPDATE),
            Mode::Create => Some(Intent::INSERT),
            Mode::Delete => Some(Intent::DELETE),
            Mode::PerRow => None,
        };
        let missing = match settings.mark_missing {
            Some(_) => OnMissing::Mark,
            None if settings.delete_missing || is_truncate => OnMissing::Delete,
            None => OnMissing::Keep,
        };
        let clears_unlisted = settings.unlisted_fields == Unlisted::Clear;
        Self {
            identify,
            intent,
            missing,
            clears_absent: clears_unlisted || is_truncate,
            clears_unlisted,
        }
    }

    pub fn may_create(&self) -> bool {
        self.intent.is_none_or(|intent| intent.new == OnNew::Create)
    }

    pub fn may_remove(&self) -> bool {
        self.missing == OnMissing::Mark || self.may_delete()
    }

    pub fn may_delete(&self) -> bool {
        self.missing == OnMissing::Delete
            || self.intent.is_none_or(|intent| intent.matched == OnMatch::Delete)
    }
}
