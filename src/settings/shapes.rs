//! The short and long ways in which a setting can be written. Every scalar arrives as text.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::Datum;

pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match String::deserialize(deserializer)?.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(de::Error::custom("must be `true` or `false`")),
    }
}

pub fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse().map_err(|_| de::Error::custom("must be a whole number, such as 100"))
}

pub fn some_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    whole(deserializer).map(|number| Some(number as usize))
}

pub fn millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    whole(deserializer).map(|millis| Duration::from_millis(millis.into()))
}

/// The `%` is required, because `0.1` and `10` could each mean either.
pub fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.strip_suffix('%')
        .and_then(|number| number.trim().parse().ok())
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or_else(|| de::Error::custom("must be a share from 0% to 100%, with its `%` sign"))
}

pub fn some_percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    percent(deserializer).map(Some)
}

/// A list of names, or one name without brackets.
pub fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Names;
    impl<'de> Visitor<'de> for Names {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of names, such as [SKU]")
        }

        fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
            Ok(vec![name.to_owned()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(names))
        }
    }
    deserializer.deserialize_any(Names)
}

/// Settings that can be shortened to their main one, as `file: a.csv` is for `file: {path: a.csv}`.
#[derive(Debug, Clone)]
pub struct Short<T>(pub T);

impl<T> std::ops::Deref for Short<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for Short<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name, or settings in braces")
            }

            fn visit_str<E>(self, main: &str) -> Result<T, E> {
                Ok(main.to_owned().into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either(PhantomData)).map(Short)
    }
}

/// A value that is written in the config. It is converted to its field's type like a value from the source.
#[derive(Debug, Clone)]
pub struct Constant(pub Datum);

impl<'de> Deserialize<'de> for Constant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        fn datum(value: &serde_json::Value) -> Option<Datum> {
            use serde_json::Value;
            Some(match value {
                Value::Null => Datum::Null,
                Value::String(text) if text.parse::<serde_json::Number>().is_ok() => {
                    Datum::Number(text.into())
                }
                Value::String(text) => Datum::Text(text.into()),
                Value::Array(items) => Datum::List(items.iter().map(datum).collect::<Option<_>>()?),
                _ => return None,
            })
        }
        let datum = datum(&serde_json::Value::deserialize(deserializer)?);
        datum.map(Constant).ok_or_else(|| de::Error::custom("must be a value, or a list of values"))
    }
}

/// Reads `value: null` as `Some`, so that it differs from a missing `value`.
pub fn some_constant<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Constant>, D::Error> {
    Constant::deserialize(deserializer).map(Some)
}

pub fn some_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    flag(deserializer).map(Some)
}

pub fn some_millis<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    millis(deserializer).map(Some)
}

pub fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    crate::text::parse_span(&String::deserialize(deserializer)?)
        .ok_or_else(|| de::Error::custom("must be in weeks, days or hours, such as 30d"))
}

pub fn some_deadline<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let time =
        crate::text::parse_span(&String::deserialize(deserializer)?).filter(|time| !time.is_zero());
    time.map(Some)
        .ok_or_else(|| de::Error::custom("must be a length of time, such as 30s, 10m or 2h"))
}

/// A default for `#[serde(default = "…")]`, which takes a function. So are `number` and `yes`.
pub fn ms<const MILLIS: u64>() -> Duration {
    Duration::from_millis(MILLIS)
}

pub fn number<const NUMBER: u32>() -> u32 {
    NUMBER
}

pub fn yes() -> bool {
    true
}

/// The JSON Schema of a setting that [`names`] reads.
pub struct Names;

impl JsonSchema for Names {
    fn schema_name() -> Cow<'static, str> {
        "Names".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }] })
    }
}

impl<T: JsonSchema> JsonSchema for Short<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Short{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] })
    }
}

impl JsonSchema for Constant {
    fn schema_name() -> Cow<'static, str> {
        "Constant".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "not": { "type": "object" } })
    }
}
