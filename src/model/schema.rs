//! What a destination is, and what it can hold.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cells, FieldId, TableId, Value, ViewId};
use crate::text::find_named;

/// One base on one server, or a server that has no bases: the unit of locking and of rate limiting.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    /// The URL of the API, or `sandbox` for the embedded one.
    pub server: String,
    /// Empty if the server has no bases.
    pub base: String,
}

impl Address {
    pub(crate) fn new(server: &url::Url, base: &str) -> Self {
        Self { server: server.as_str().trim_end_matches('/').to_owned(), base: base.to_owned() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.base.is_empty() {
            f.write_str(&self.server)
        } else {
            write!(f, "base {} at {}", self.base, self.server)
        }
    }
}

#[derive(Debug, Clone)]
pub struct Schema {
    pub tables: Vec<Table>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: String,
    /// The primary field first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// The field by which the server itself knows a record, which is then the only possible key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identifier: Option<FieldId>,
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
    #[serde(flatten)]
    pub(crate) details: Details,
}

/// A field's settings beyond its type. Only `option_ids` is stored in plans; the rest comes from a live schema.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// The names that a select takes.
    #[serde(skip)]
    pub options: Vec<String>,
    /// The id of each option, by its name. A revert follows an option that was renamed by its id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub option_ids: BTreeMap<String, String>,
    #[serde(skip)]
    pub linked: Option<Linked>,
    /// The table whose records a computed field gives, if it looks up a link field.
    #[serde(skip)]
    pub looked_up: Option<TableId>,
    /// The kind of value that a computed field gives.
    #[serde(skip)]
    pub result: Option<Kind>,
    /// The time zone of a time that is written with no offset.
    #[serde(skip)]
    pub zone: Option<String>,
    /// The highest rating.
    #[serde(skip)]
    pub max_rating: Option<u8>,
    /// Whether a duration is shown in hours and minutes only.
    #[serde(skip)]
    pub in_minutes: bool,
    /// Whether a text field is meant for URLs.
    #[serde(skip)]
    pub is_url: bool,
    /// The field's name in the API, if that differs from `name`. A source's column may have either name.
    #[serde(skip)]
    pub api_name: Option<String>,
    /// Whether a location may be an address alone, whose coordinates the server looks up.
    #[serde(skip)]
    pub is_geocoded: bool,
    /// Whether the server removes NUL characters from text.
    #[serde(skip)]
    pub drops_nul: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Linked {
    pub table: TableId,
    /// The field of that table that the server keeps in step with this one.
    pub inverse: Option<FieldId>,
    /// Whether the field is meant to hold one link.
    pub single: bool,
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
    /// A number of any precision.
    Decimal,
    /// A checkbox with three states: true, false and empty.
    Boolean,
    /// A date and time in no zone.
    LocalTime,
    Url,
    Point,
    Line,
    Polygon,
    MultiPoint,
    MultiLine,
    MultiPolygon,
    /// Coordinates, a street address or both.
    Location,
    /// Filled in by the server, or of a type that is not known.
    Computed,
}

impl Kind {
    /// Whether the field holds a list.
    pub fn is_set(self) -> bool {
        matches!(self, Self::MultiSelect | Self::Collaborators | Self::Links | Self::Attachments)
    }

    /// Whether its values are written with a decimal mark.
    pub fn is_decimal(self) -> bool {
        matches!(self, Self::Number | Self::Currency | Self::Percent | Self::Decimal)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::LocalTime)
    }

    pub fn is_geometry(self) -> bool {
        matches!(
            self,
            Self::Point
                | Self::Line
                | Self::Polygon
                | Self::MultiPoint
                | Self::MultiLine
                | Self::MultiPolygon
        )
    }

    /// Whether the server may round a value or add to it, so that it is compared by [`Value::fulfils`].
    pub fn is_inexact(self) -> bool {
        self.is_geometry() || matches!(self, Self::Url | Self::Location)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::LongText => "long text",
            Self::RichText => "rich text",
            Self::Number | Self::Decimal => "number",
            Self::Currency => "currency",
            Self::Percent => "percent",
            Self::Duration => "duration",
            Self::Rating => "rating",
            Self::Checkbox | Self::Boolean => "checkbox",
            Self::Date => "date",
            Self::DateTime | Self::LocalTime => "date and time",
            Self::Url => "URL",
            Self::Point => "point",
            Self::Line => "line",
            Self::Polygon => "polygon",
            Self::MultiPoint => "multipoint",
            Self::MultiLine => "multiline",
            Self::MultiPolygon => "multipolygon",
            Self::Location => "location",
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
    /// The kind of value that the field holds, also if it is computed.
    pub fn holds(&self) -> Kind {
        if self.kind == Kind::Computed {
            self.details.result.unwrap_or(Kind::Text)
        } else {
            self.kind
        }
    }

    /// The names in `value` that this select does not offer.
    pub fn unknown_options<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = &'a str> {
        let is_select = matches!(self.kind, Kind::Select | Kind::MultiSelect);
        let items = if is_select { value.items() } else { &[] };
        let names = items.iter().filter_map(Value::as_text);
        names.filter(|name| !self.details.options.iter().any(|option| option == name))
    }
}

impl Schema {
    /// The table with this id or name. If `name` is `None`, the first table.
    pub fn table_named(&self, name: Option<&str>) -> Option<&Table> {
        let Some(name) = name else { return self.tables.first() };
        self.tables
            .iter()
            .find(|table| table.id.as_str() == name)
            .or_else(|| find_named(&self.tables, name, |table| &table.name))
    }

    pub fn table(&self, id: TableId) -> Option<&Table> {
        self.tables.iter().find(|table| table.id == id)
    }
}

impl Table {
    /// The fields to read for a record's name.
    pub fn primary_ids(&self) -> Vec<FieldId> {
        self.fields.iter().take(1).map(|field| field.id).collect()
    }

    /// The field with this id, name or name in the API.
    pub fn field_named(&self, name: &str) -> Option<&Field> {
        let by_id = self.fields.iter().find(|field| field.id.as_str() == name);
        by_id.or_else(|| find_named(&self.fields, name, |field| &field.name)).or_else(|| {
            find_named(&self.fields, name, |field| {
                field.details.api_name.as_ref().unwrap_or(&field.name)
            })
        })
    }

    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.fields.iter().find(|field| field.id == id)
    }

    /// The name of a field, or its id if the table has no such field.
    pub fn field_name<'a>(&'a self, id: &'a FieldId) -> &'a str {
        self.field(*id).map_or(id.as_str(), |field| &field.name)
    }

    pub fn kind(&self, id: FieldId) -> Option<Kind> {
        self.field(id).map(|field| field.kind)
    }

    /// The link fields that lead to `table` and have no inverse there.
    pub fn one_way_links_to(&self, table: TableId) -> Vec<FieldId> {
        let is_one_way = |field: &&Field| {
            field
                .details
                .linked
                .is_some_and(|linked| linked.table == table && linked.inverse.is_none())
        };
        self.fields.iter().filter(is_one_way).map(|field| field.id).collect()
    }

    pub fn writable(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.kind != Kind::Computed)
    }

    /// The content by which a record with no key is recognised: its writable cells that hold one value, each
    /// in a form that the server's rounding does not change.
    pub(crate) fn content_of(&self, cells: &Cells) -> Vec<Value> {
        let values =
            self.writable().filter(|field| !field.kind.is_set()).map(|field| cells.value(field.id));
        values
            .map(|value| {
                value.stable_text().map_or_else(|| value.clone(), |text| Value::text(&text))
            })
            .collect()
    }

    pub fn writable_ids(&self) -> Vec<FieldId> {
        self.writable().map(|field| field.id).collect()
    }
}
