//! Finds where a setting stands in YAML text.
//!
//! `serde_yaml` gives positions only with errors, so this walks down to the setting and fails there.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

const FOUND: &str = "found the place";

/// The byte offset of the key, or the list item, that `steps` lead to.
pub fn locate(text: &str, steps: &[String]) -> Option<usize> {
    let stop = Descend(steps).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    stop.location().filter(|_| stop.to_string().contains(FOUND)).map(|location| location.index())
}

struct Descend<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Descend<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Descend<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { FOUND } else { "more levels" })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (name, below) = self.0.split_first().ok_or_else(|| de::Error::custom(FOUND))?;
        while let Some(matches) = map.next_key_seed(KeyIs { name, is_goal: below.is_empty() })? {
            if matches {
                map.next_value_seed(Descend(below))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (index, below) = self.0.split_first().ok_or_else(|| de::Error::custom(FOUND))?;
        for _ in 0..index.parse::<usize>().map_err(de::Error::custom)? {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Descend(below)).map(drop)
    }
}

struct KeyIs<'a> {
    name: &'a str,
    is_goal: bool,
}

impl<'de> DeserializeSeed<'de> for KeyIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyIs<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.name && self.is_goal { Err(E::custom(FOUND)) } else { Ok(key == self.name) }
    }
}
