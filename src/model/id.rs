//! Identifiers, one type each so that they cannot be mixed up.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use ustr::Ustr;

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
    /// Interned, so that a cell names its field in one word and outlives a rename or a reorder.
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

/// The place of an op among its sync's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpId(pub u32);
