//! One change to one record.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cells, FieldId, Key, Kind, NewRecord, OpId, RecordId, Ref, Table, TableId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub id: OpId,
    pub table: TableId,
    /// Has no parts if the sync has no key.
    pub key: Key,
    pub origin: Origin,
    /// The number of the source row that causes the op. For a delete, the row that `where` dropped, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u32>,
    /// Why a record is deleted or marked, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<Box<str>>,
    /// The cells that do not fit their fields as they are, and are cast to fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub casts: Vec<FieldId>,
    /// How many comments a record had when a revert planned to delete it. If it has more by the time of
    /// the delete, it is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comments_seen: Option<u32>,
    /// The links, files and other list members that a revert could not restore. Reverting again retries them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrestored: Option<Box<Cells>>,
    #[serde(flatten)]
    pub change: Change,
}

/// Why an op is in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Row,
    /// No row matches the record.
    Missing,
    /// The op creates a record that a link names and that does not exist.
    Link,
    /// The op adds to a record that the plan creates: links, files or comments that a create cannot include.
    FollowUp,
    /// The op removes old files, after the new files that replace them have arrived.
    Replaced,
    Revert,
}

/// What an op does. An update or a delete always holds the values that it replaces, so that it can be reverted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Create {
        cells: Cells,
        /// The deleted record that this one brings back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        restores: Option<RecordId>,
    },
    /// `before` and `after` hold the same fields: those that differ.
    Update {
        record: Ref,
        before: Cells,
        after: Cells,
    },
    /// Adds the one file of `after` to its cell, which holds `before` as far as is known.
    Attach {
        record: Ref,
        before: Cells,
        after: Cells,
    },
    Comment {
        record: Ref,
        text: String,
    },
    Delete {
        record: Ref,
        seen: Cells,
        /// Filled in just before it is sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        belongings: Option<Box<Belongings>>,
    },
}

/// What is lost with a deleted record, apart from its cells.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Belongings {
    /// Oldest first.
    pub comments: Vec<Comment>,
    /// The cells of other records that link to it through a field with no inverse.
    pub inbound: Vec<Inbound>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub author: String,
    pub written_at: Timestamp,
    /// With each mention as a plain name.
    pub text: String,
}

/// A cell of another record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    pub table: TableId,
    pub field: FieldId,
    pub record: RecordId,
}

/// The kinds of write, in the order in which a run sends them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    /// Links a new record to another that did not exist when it was created.
    Link,
    Attach,
    /// Removes the files that new ones replace.
    Detach,
    Comment,
    /// Marks a record as missing from the source.
    Mark,
    Delete,
}

impl Action {
    pub const ALL: [Action; 8] = [
        Self::Create,
        Self::Update,
        Self::Link,
        Self::Attach,
        Self::Detach,
        Self::Comment,
        Self::Mark,
        Self::Delete,
    ];

    /// Whether the action deletes a record or marks it as missing.
    pub fn removes(self) -> bool {
        matches!(self, Self::Mark | Self::Delete)
    }
}

impl Op {
    pub fn new(id: OpId, table: TableId, key: Key, origin: Origin, change: Change) -> Self {
        Self {
            id,
            table,
            key,
            origin,
            row: None,
            why: None,
            casts: Vec::new(),
            comments_seen: None,
            unrestored: None,
            change,
        }
    }

    pub fn action(&self) -> Action {
        match (&self.change, self.origin) {
            (Change::Create { .. }, _) => Action::Create,
            (Change::Update { .. }, Origin::FollowUp) => Action::Link,
            (Change::Update { .. }, Origin::Replaced) => Action::Detach,
            (Change::Update { .. }, Origin::Missing) => Action::Mark,
            (Change::Update { .. }, _) => Action::Update,
            (Change::Attach { .. }, _) => Action::Attach,
            (Change::Comment { .. }, _) => Action::Comment,
            (Change::Delete { .. }, _) => Action::Delete,
        }
    }

    /// Whether the server has to cast a cell: add an option, or find a collaborator by name.
    pub fn needs_typecast(&self, table: &Table) -> bool {
        self.casts.iter().filter_map(|id| table.field(*id)).any(|field| {
            matches!(field.kind, Kind::Collaborator | Kind::Collaborators)
                || field.unknown_options(self.change.cells().value(field.id)).next().is_some()
        })
    }

    /// The records that have to be created before this op can be sent.
    pub fn new_records(&self) -> impl Iterator<Item = &NewRecord> {
        self.change.record().into_iter().chain(self.change.cells().links()).filter_map(Ref::as_new)
    }

    /// Points each reference to a record at `new_target(record)`. One for which that is `None` stays as it is.
    pub fn relink(&mut self, new_target: &impl Fn(&Ref) -> Option<Ref>) {
        let (record, cells) = self.change.parts_mut();
        if let Some(record) = record
            && let Some(target) = new_target(record)
        {
            *record = target;
        }
        for value in cells.flat_map(Cells::values_mut).chain(self.key.parts_mut()) {
            value.relink(new_target);
        }
    }

    /// The record's name in messages: its key, or else its id or its row.
    pub fn label(&self) -> String {
        match (self.key.parts().is_empty(), self.change.record().and_then(Ref::id), self.row) {
            (false, ..) => self.key.to_string(),
            (true, Some(id), _) => id.to_string(),
            (true, None, Some(row)) => format!("row {row}"),
            (true, None, None) => "new".to_owned(),
        }
    }
}

impl Change {
    pub fn delete(record: Ref, seen: Cells) -> Self {
        Self::Delete { record, seen, belongings: None }
    }

    /// Its record, and all of its cells.
    pub(crate) fn parts_mut(&mut self) -> (Option<&mut Ref>, impl Iterator<Item = &mut Cells>) {
        let (record, cells) = match self {
            Self::Create { cells, .. } => (None, [Some(cells), None]),
            Self::Update { record, before, after } | Self::Attach { record, before, after } => {
                (Some(record), [Some(before), Some(after)])
            }
            Self::Comment { record, .. } => (Some(record), [None, None]),
            Self::Delete { record, seen, .. } => (Some(record), [Some(seen), None]),
        };
        (record, cells.into_iter().flatten())
    }

    pub fn belongings(&self) -> Option<&Belongings> {
        match self {
            Self::Delete { belongings, .. } => belongings.as_deref(),
            _ => None,
        }
    }

    /// The record that the change is about, unless it creates it.
    pub fn record(&self) -> Option<&Ref> {
        match self {
            Self::Create { .. } => None,
            Self::Update { record, .. }
            | Self::Attach { record, .. }
            | Self::Comment { record, .. }
            | Self::Delete { record, .. } => Some(record),
        }
    }

    /// The cells that the change writes or, for a delete, expects to find.
    pub fn cells(&self) -> &Cells {
        match self {
            Self::Create { cells, .. } => cells,
            Self::Update { after, .. } | Self::Attach { after, .. } => after,
            Self::Comment { .. } => Cells::none(),
            Self::Delete { seen, .. } => seen,
        }
    }

    /// The cells as the change expects to find them.
    pub fn before(&self) -> Option<&Cells> {
        match self {
            Self::Create { .. } | Self::Comment { .. } => None,
            Self::Update { before, .. } | Self::Attach { before, .. } => Some(before),
            Self::Delete { seen, .. } => Some(seen),
        }
    }
}
