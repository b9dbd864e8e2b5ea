//! What a destination is, and what it can hold.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FieldId, TableId, Value, ViewId};

/// One base on one server: the unit of locking and of rate limiting.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    /// The URL of the API, or `sandbox` for the embedded one.
    pub server: String,
    pub base: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.base, self.server)
    }
}

/// How much one call carries, and how calls follow one another.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub creates_per_call: usize,
    /// For updates and deletes, and for creates where the server refuses more.
    pub writes_per_call: usize,
    pub ids_per_read: usize,
    pub keys_per_read: usize,
    pub calls_in_flight: usize,
    pub interval: Duration,
    /// How often a write that certainly did not happen is tried again.
    pub retries: u32,
    /// How long after its reply was lost a write can still land.
    pub settle: Duration,
}

#[derive(Debug, Clone)]
pub struct Schema {
    pub tables: Vec<Table>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: String,
    pub fields: Vec<Field>,
    #[serde(skip)]
    pub views: Vec<View>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub id: ViewId,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: FieldId,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// The names that a select takes. Known from a live schema only.
    #[serde(skip)]
    pub options: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One line; also an e-mail address, a URL or a phone number.
    Text,
    LongText,
    RichText,
    Number,
    Currency,
    Percent,
    Duration,
    Rating,
    Checkbox,
    Date,
    DateTime,
    Select,
    MultiSelect,
    Collaborator,
    Collaborators,
    Barcode,
    Links,
    Attachments,
    /// Filled in by the server, or of a type that is not known.
    Computed,
}

impl Kind {
    /// Whether writing back what was read restores the cell, with nothing else needed.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Links | Self::Attachments | Self::Computed)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::LongText => "long text",
            Self::RichText => "rich text",
            Self::Number => "number",
            Self::Currency => "currency",
            Self::Percent => "percent",
            Self::Duration => "duration",
            Self::Rating => "rating",
            Self::Checkbox => "checkbox",
            Self::Date => "date",
            Self::DateTime => "date and time",
            Self::Select => "single select",
            Self::MultiSelect => "multiple select",
            Self::Collaborator | Self::Collaborators => "collaborator",
            Self::Barcode => "barcode",
            Self::Links => "link",
            Self::Attachments => "attachment",
            Self::Computed => "computed",
        })
    }
}

impl Field {
    /// The names in `value` that this select does not offer.
    pub fn unknown_options<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = &'a str> {
        let is_select = matches!(self.kind, Kind::Select | Kind::MultiSelect);
        let names = value.items().iter().filter(move |_| is_select).filter_map(Value::as_text);
        names.filter(|name| !self.options.iter().any(|option| option == name))
    }
}

impl Schema {
    pub fn table(&self, id: TableId) -> Option<&Table> {
        self.tables.iter().find(|table| table.id == id)
    }
}

impl Table {
    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.fields.iter().find(|field| field.id == id)
    }

    /// The name of a field, or its id if the table has no such field.
    pub fn field_name<'a>(&'a self, id: &'a FieldId) -> &'a str {
        self.field(*id).map_or(id.as_str(), |field| &field.name)
    }

    pub fn writable(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.kind != Kind::Computed)
    }

    pub fn writable_ids(&self) -> Vec<FieldId> {
        self.writable().map(|field| field.id).collect()
    }
}
