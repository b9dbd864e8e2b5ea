//! Finds the position of a setting in YAML text.
//!
//! `serde_yaml` gives positions only with errors, so this walks down to the setting and fails there on purpose.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The byte offset of the key, or the list item, that `steps` lead to.
pub fn locate(text: &str, steps: &[String]) -> Option<usize> {
    let is_found = Cell::new(false);
    let stop = Descend { steps, is_found: &is_found }
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .err()?;
    if is_found.get() { stop.location().map(|location| location.index()) } else { None }
}

struct Descend<'a> {
    steps: &'a [String],
    /// Set just before failing at the setting, which tells that failure from any other.
    is_found: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Descend<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.steps.is_empty() {
            self.is_found.set(true);
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Descend<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("more levels")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (name, below) = self.steps.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(matches) =
            map.next_key_seed(KeyIs { name, is_goal: below.is_empty(), is_found: self.is_found })?
        {
            if matches {
                map.next_value_seed(Descend { steps: below, ..self })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (index, below) = self.steps.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..index.parse::<usize>().map_err(de::Error::custom)? {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Descend { steps: below, ..self }).map(drop)
    }
}

struct KeyIs<'a> {
    name: &'a str,
    is_goal: bool,
    is_found: &'a Cell<bool>,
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
        if key == self.name && self.is_goal {
            self.is_found.set(true);
            Err(E::custom("here"))
        } else {
            Ok(key == self.name)
        }
    }
}
