//! The content of one cell.

use std::fmt;

use compact_str::CompactString;
use indexmap::IndexSet;
use ordered_float::OrderedFloat;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::member::by_identity;
use super::{Barcode, File, Link, Location, Ref, Shape, WebLink};

/// A cell in the form that the destination stores, so that equal content is `==`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// Also an unticked checkbox, an empty text and an empty list.
    #[default]
    Empty,
    Checked,
    Number(OrderedFloat<f64>),
    /// Also an option's name, a collaborator's address, a date or a time in ISO 8601, an exact
    /// decimal, and `true` or `false` in a field for which false is not the same as empty.
    Text(CompactString),
    /// Options, collaborators, links or files. Never empty.
    Set(Members),
    Barcode(Box<Barcode>),
    Link(Box<Link>),
    File(Box<File>),
    Url(Box<WebLink>),
    Shape(Shape),
    Location(Box<Location>),
}

/// The members of a set: values without repeats. They keep their order when they are written, but order
/// does not count when two sets are compared.
#[derive(Debug, Clone)]
pub struct Members(Box<[Value]>);

by_identity!(Members);

impl Members {
    /// `None` if there is nothing but empty values.
    fn new(items: impl IntoIterator<Item = Value>) -> Option<Self> {
        let mut items: Vec<Value> = items.into_iter().filter(|item| !item.is_empty()).collect();
        if items.len() > 1 {
            items = items.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        }
        (!items.is_empty()).then(|| Self(items.into()))
    }

    fn identity(&self) -> Vec<&Value> {
        let mut sorted: Vec<&Value> = self.0.iter().collect();
        sorted.sort_unstable();
        sorted
    }
}

impl std::ops::Deref for Members {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl From<File> for Value {
    fn from(file: File) -> Self {
        Self::File(Box::new(file))
    }
}

impl Value {
    pub fn text(text: &str) -> Self {
        if text.is_empty() { Self::Empty } else { Self::Text(text.into()) }
    }

    pub fn number(number: f64) -> Self {
        // Adding zero turns -0 into 0.
        Self::Number(OrderedFloat(number + 0.0))
    }

    pub fn checkbox(checked: bool) -> Self {
        if checked { Self::Checked } else { Self::Empty }
    }

    pub fn set(items: impl IntoIterator<Item = Value>) -> Self {
        Members::new(items).map_or(Self::Empty, Self::Set)
    }

    /// `name` is only for display.
    pub fn link(to: Ref, name: &str) -> Self {
        Self::Link(Box::new(Link { to, name: name.into() }))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The members of a set; any other value is its own only member, and `Empty` has none.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::Empty => &[],
            Self::Set(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub fn links(&self) -> impl Iterator<Item = &Ref> {
        self.items().iter().filter_map(|item| match item {
            Self::Link(link) => Some(&link.to),
            _ => None,
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.items().iter().filter_map(Self::as_file)
    }

    pub fn as_file(&self) -> Option<&File> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    #[must_use]
    pub fn union(&self, other: &Value) -> Value {
        Self::set(self.items().iter().chain(other.items()).cloned())
    }

    /// The members of this set that `other` lacks.
    pub fn without<'a>(&'a self, other: &'a Value) -> impl Iterator<Item = &'a Value> {
        let other: std::collections::HashSet<&Value> = other.items().iter().collect();
        self.items().iter().filter(move |item| !other.contains(item))
    }

    /// Points each link at `new_target(record)`. A link for which that is `None` stays as it is.
    pub fn relink(&mut self, new_target: &impl Fn(&Ref) -> Option<Ref>) {
        let relink = |item: &Value| {
            if let Self::Link(link) = item
                && let Some(target) = new_target(&link.to)
            {
                Self::link(target, &link.name)
            } else {
                item.clone()
            }
        };
        if self.links().next().is_some() {
            *self = Self::set(self.items().iter().map(relink));
        }
    }

    /// Whether this stored value can be the result of writing `wanted`. The server may add to a value: a file
    /// gets an id, a barcode with no type may get one, and coordinates are rounded.
    pub fn fulfils(&self, wanted: &Value) -> bool {
        match (self, wanted) {
            _ if self == wanted => true,
            (Self::Barcode(now), Self::Barcode(wanted)) => {
                wanted.symbology.is_none() && now.text == wanted.text
            }
            (Self::Url(now), Self::Url(wanted)) => {
                let description = now.description.as_deref().unwrap_or_default();
                now.url == wanted.url
                    && wanted.description.as_deref().is_none_or(|wanted| wanted == description)
            }
            (Self::Shape(now), Self::Shape(wanted)) => now.is_near(wanted),
            (Self::Location(now), Self::Location(wanted)) => now.fulfils(wanted),
            (Self::File(now), Self::File(wanted)) => wanted.id.is_none() && now.resembles(wanted),
            (Self::Set(now), Self::Set(all))
                if now.len() == all.len() && wanted.files().next().is_some() =>
            {
                all.iter().all(|wanted| now.iter().any(|now| now.fulfils(wanted)))
            }
            _ => false,
        }
    }

    /// For a value that the server may round or add to: a text that is likely to be the same before and after.
    pub(crate) fn stable_text(&self) -> Option<String> {
        match self {
            Self::Url(link) => Some(link.url.clone()),
            Self::Shape(shape) => Some(shape.stable_text()),
            Self::Location(location) => Some(location.stable_text()),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("(empty)"),
            Self::Checked => f.write_str("checked"),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Set(items) => write_joined(f, items, ", "),
            Self::Barcode(barcode) => f.write_str(&barcode.text),
            Self::Link(link) if link.name.is_empty() => link.to.fmt(f),
            Self::Link(link) => f.write_str(&link.name),
            Self::File(file) => f.write_str(&file.name),
            Self::Url(link) => match link.description.as_deref().filter(|text| !text.is_empty()) {
                Some(description) => write!(f, "{description} ({})", link.url),
                None => f.write_str(&link.url),
            },
            Self::Shape(shape) => shape.fmt(f),
            Self::Location(location) => location.fmt(f),
        }
    }
}

pub(super) fn write_joined(
    f: &mut fmt::Formatter<'_>,
    items: &[Value],
    separator: &str,
) -> fmt::Result {
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { separator })?;
    }
    Ok(())
}

/// The values that have no JSON type of their own. Each is written as an object with one key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    Barcode(Box<Barcode>),
    Link(Box<Link>),
    File(Box<File>),
    Url(Box<WebLink>),
    Shape(Shape),
    Location(Box<Location>),
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Empty => serializer.serialize_unit(),
            Self::Checked => serializer.serialize_bool(true),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                serializer.serialize_i64(number.0 as i64)
            }
            Self::Number(number) => serializer.serialize_f64(number.0),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Set(items) => serializer.collect_seq(items.iter()),
            Self::Url(link) => Tagged::Url(link.clone()).serialize(serializer),
            Self::Shape(shape) => Tagged::Shape(shape.clone()).serialize(serializer),
            Self::Location(location) => Tagged::Location(location.clone()).serialize(serializer),
            Self::Link(link) => Tagged::Link(link.clone()).serialize(serializer),
            Self::File(file) => Tagged::File(file.clone()).serialize(serializer),
            Self::Barcode(barcode) => Tagged::Barcode(barcode.clone()).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> de::Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value of a cell")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Empty)
    }

    fn visit_bool<E>(self, checked: bool) -> Result<Value, E> {
        Ok(Value::checkbox(checked))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::number(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Value::set)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Value, A::Error> {
        Ok(match Tagged::deserialize(MapAccessDeserializer::new(map))? {
            Tagged::Barcode(barcode) => Value::Barcode(barcode),
            Tagged::Link(link) => Value::Link(link),
            Tagged::Url(link) => Value::Url(link),
            Tagged::Shape(shape) => Value::Shape(shape),
            Tagged::Location(location) => Value::Location(location),
            Tagged::File(file) => Value::File(file),
        })
    }
}
