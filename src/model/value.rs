//! The content of one cell.

use std::fmt;

use compact_str::CompactString;
use ordered_float::OrderedFloat;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A cell in the form that the destination stores, so that equal content is `==`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// Also an unticked checkbox, an empty text and an empty list.
    #[default]
    Empty,
    Checked,
    Number(OrderedFloat<f64>),
    /// Also an option's name, a record's id, and a date or a time in ISO 8601.
    Text(CompactString),
    /// Sorted, without repeats and never empty.
    Set(Box<[Value]>),
    Barcode(Box<Barcode>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Barcode {
    pub text: String,
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub symbology: Option<String>,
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
        let mut items: Vec<Value> = items.into_iter().filter(|item| !item.is_empty()).collect();
        items.sort();
        items.dedup();
        if items.is_empty() { Self::Empty } else { Self::Set(items.into()) }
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
        }
    }
}

pub(super) fn write_joined(f: &mut fmt::Formatter<'_>, items: &[Value], gap: &str) -> fmt::Result {
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { gap })?;
    }
    Ok(())
}

/// The values that JSON has no shape for, written as an object with one key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    Barcode(Box<Barcode>),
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
            Self::Set(items) => serializer.collect_seq(items),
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
        })
    }
}
