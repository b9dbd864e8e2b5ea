//! Turns a tree of settings into a typed value. A failure is returned as data, for `config` to word.
//!
//! `serde_json`'s own deserializer would report every failure as a sentence.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};
use serde_json::{Map, Value as Json};
use serde_path_to_error::Segment;

#[derive(Debug)]
pub struct ParseError {
    /// The keys that lead from the top of the tree to the setting that is at fault.
    pub keys: Vec<String>,
    pub cause: ShapeError,
}

/// Why a setting does not have the shape that its type needs.
#[derive(Debug)]
pub enum ShapeError {
    UnknownSetting {
        name: String,
        known: &'static [&'static str],
    },
    UnknownChoice {
        name: String,
        known: &'static [&'static str],
    },
    MissingSetting(&'static str),
    /// With what was expected, as the end of "it must be …".
    WrongType(String),
    /// With the rule that it breaks, such as "must be `true` or `false`".
    Invalid(String),
}

pub fn parse<T: DeserializeOwned>(tree: &Json) -> Result<T, ParseError> {
    serde_path_to_error::deserialize(Node(tree)).map_err(|failure| {
        let keys = failure.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            Segment::Unknown => None,
        });
        ParseError { keys: keys.collect(), cause: failure.into_inner() }
    })
}

impl de::Error for ShapeError {
    fn custom<T: std::fmt::Display>(rule: T) -> Self {
        Self::Invalid(rule.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::WrongType(expected.to_string())
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::WrongType(expected.to_string())
    }

    fn invalid_length(_: usize, expected: &dyn de::Expected) -> Self {
        Self::WrongType(expected.to_string())
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownChoice { name: name.to_owned(), known }
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownSetting { name: name.to_owned(), known }
    }

    fn missing_field(name: &'static str) -> Self {
        Self::MissingSetting(name)
    }
}

/// Serde requires this of an error. The messages that people read come from `config`.
impl std::fmt::Display for ShapeError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for ShapeError {}

#[derive(Clone, Copy)]
struct Node<'a>(&'a Json);

fn entries<'de>(
    settings: &Map<String, Json>,
) -> MapDeserializer<'de, impl Iterator<Item = (&str, Node<'_>)>, ShapeError> {
    MapDeserializer::new(settings.iter().map(|(name, value)| (name.as_str(), Node(value))))
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        match self.0 {
            Json::Null => visitor.visit_unit(),
            Json::Bool(truth) => visitor.visit_bool(*truth),
            Json::Number(number) => {
                number.clone().deserialize_any(visitor).map_err(de::Error::custom)
            }
            Json::String(text) => visitor.visit_str(text),
            Json::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Node))),
            Json::Object(settings) => visitor.visit_map(entries(settings)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        visitor.visit_newtype_struct(self)
    }

    /// A key with nothing below it is a map with no entries.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        match self.0 {
            Json::Object(settings) => visitor.visit_map(entries(settings)),
            Json::Null => visitor.visit_map(entries(&Map::new())),
            _ => Err(de::Error::invalid_type(Unexpected::Unit, &visitor)),
        }
    }

    /// Only as a map: serde would also fill a struct from a list, by position.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        self.deserialize_map(visitor)
    }

    /// A choice is written as `name`, or as `{name: settings}`.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        match self.0 {
            Json::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Json::Object(choice) if choice.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(choice)))
            }
            _ => Err(ShapeError::WrongType("one choice".to_owned())),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, ShapeError> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
