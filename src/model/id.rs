//! Identifiers, one type each so that they cannot be mixed up.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use ustr::Ustr;

use crate::text::fold;

macro_rules! id {
    ($(#[$attribute:meta])* $name:ident($inner:ty)) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name($inner);

        impl $name {
            pub fn as_str(&self) -> &str {
                self.0.as_str()
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

id! {
    /// Cells refer to fields by id, so renaming or reordering fields does no harm. The id is interned,
    /// which makes it the size of a pointer.
    #[derive(Copy)]
    FieldId(Ustr)
}
id! {
    #[derive(Copy)]
    TableId(Ustr)
}
id! {
    #[derive(Copy)]
    ViewId(Ustr)
}
id!(RecordId(CompactString));
id!(PlanId(CompactString));
id!(RunId(CompactString));

/// Identifies an op within one sync's plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpId(pub u32);

/// A record that exists, or one that the plan creates and that gets its id when it is applied.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Ref {
    Id(RecordId),
    New(NewRecord),
}

/// A record that does not exist yet, identified by the op that creates it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NewRecord {
    pub sync: CompactString,
    pub op: OpId,
}

/// The prefix of the placeholder id of a table or a field that a plan creates.
const PLANNED: &str = "new:";

impl TableId {
    pub fn planned(name: &str) -> Self {
        format!("{PLANNED}{}", fold(name)).as_str().into()
    }

    pub fn is_planned(self) -> bool {
        self.as_str().starts_with(PLANNED)
    }
}

impl FieldId {
    /// For a key of a [`ustr::UstrMap`], which needs no hashing.
    pub(crate) fn interned(self) -> Ustr {
        self.0
    }

    pub fn planned(table: &str, name: &str) -> Self {
        format!("{PLANNED}{}/{}", fold(table), fold(name)).as_str().into()
    }

    pub fn is_planned(self) -> bool {
        self.as_str().starts_with(PLANNED)
    }
}

impl Ref {
    pub fn new(sync: &str, op: OpId) -> Self {
        Self::New(NewRecord { sync: sync.into(), op })
    }

    pub fn id(&self) -> Option<&RecordId> {
        match self {
            Self::Id(id) => Some(id),
            Self::New(_) => None,
        }
    }

    pub fn as_new(&self) -> Option<&NewRecord> {
        match self {
            Self::Id(_) => None,
            Self::New(new) => Some(new),
        }
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id().map_or("a new record", RecordId::as_str))
    }
}
