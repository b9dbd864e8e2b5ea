//! What the core needs to know about a destination. Each connector supplies it.

use std::borrow::Cow;
use std::fmt::Debug;

use jiff::Timestamp;

use super::{FieldId, Key, RecordId, Table};

#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    /// Whether the server may be asked to convert a value that does not fit its field.
    pub typecast: bool,
    /// Whether the sync may follow a change feed, and so plan from a mirror.
    pub change_feed: bool,
    pub dialect: &'static dyn Dialect,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self { typecast: false, change_feed: false, dialect: &PlainDialect }
    }
}

/// How a system spells its ids, stores text and selects records. Every method is pure. The defaults
/// describe a system that stores exactly what it is sent.
pub trait Dialect: Debug + Send + Sync {
    /// The column in which an export gives each record's id.
    fn id_column(&self) -> &'static str {
        "record_id"
    }

    fn is_record_id(&self, _text: &str) -> bool {
        false
    }

    fn is_collaborator_id(&self, _text: &str) -> bool {
        false
    }

    /// Whether `text` is the id of an attachment whose URL changes with each read.
    fn is_attachment_id(&self, _text: &str) -> bool {
        false
    }

    /// `text` with each mention of a person replaced by the plain name.
    fn without_mentions<'a>(&self, text: &'a str) -> Cow<'a, str> {
        text.into()
    }

    /// Whether a rich text field that is sent `sent` stores it as `stored`.
    fn is_same_rich_text(&self, sent: &str, stored: &str) -> bool {
        sent == stored
    }

    /// The fewest calls that can read the selection.
    fn calls_to_read(&self, _table: &Table, _select: Select<'_>) -> usize {
        1
    }
}

#[derive(Debug)]
struct PlainDialect;

impl Dialect for PlainDialect {}

/// Which records of a table to read.
#[derive(Debug, Clone, Copy)]
pub enum Select<'a> {
    All,
    Ids(&'a [RecordId]),
    /// The records whose key fields hold one of the keys, in any letter case. The result may include other records too.
    Keys(&'a [FieldId], &'a [Key]),
    CreatedSince(Timestamp),
}
