//! Steps through JSON without converting its values.

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::builder::SheetBuilder;
use crate::error::{Error, ErrorKind, Result};
use crate::model::Sheet;

pub const ENDS_EARLY: &str = "it ends early; export it again";

pub fn broken(cause: serde_json::Error) -> Error {
    let hint =
        if cause.is_eof() { ENDS_EARLY } else { "fix it at that position, or export it again" };
    Error::new(format!("the JSON is broken: {cause}")).hint(hint)
}

/// Each top-level value, with the number of the line that it starts on.
pub fn documents(text: &str) -> Result<Vec<(u32, &RawValue)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    while let Some(document) = stream.next().transpose().map_err(broken)? {
        let start = stream.byte_offset() - document.get().len();
        line += text[counted_to..start].matches('\n').count() as u32;
        counted_to = start;
        documents.push((line, document));
        SheetBuilder::check_row_count(documents.len())?;
    }
    Ok(documents)
}

/// The items of a list. Fails for any other value.
pub fn items(list: &RawValue) -> Result<Vec<&RawValue>> {
    if !list.get().starts_with('[') {
        return Err(Error::new("`rows` does not lead to a list")
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint("name the list of rows, as in `rows: $.data.items`"));
    }
    // If the list could be over the row limit, its items are counted first, which takes no memory.
    if list.get().len() > Sheet::MAX_ROWS * 2 {
        SheetBuilder::check_row_count(
            serde_json::from_str::<Vec<IgnoredAny>>(list.get()).map_err(broken)?.len(),
        )?;
    }
    serde_json::from_str(list.get()).map_err(broken)
}

/// The members of an object, in order. Any other value has no members.
pub fn members(value: &RawValue) -> Result<Vec<(Name<'_>, &RawValue)>> {
    if !value.get().starts_with('{') {
        return Ok(Vec::new());
    }
    serde_json::from_str(value.get()).map(|Members(members)| members).map_err(broken)
}

pub fn is_list(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

/// A string's content, or a number or a boolean as it is written. `None` for anything else.
pub fn scalar(value: &RawValue) -> Option<String> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str(value.get()).ok(),
        b'n' | b'[' | b'{' => None,
        _ => Some(value.get().to_owned()),
    }
}

/// An object's members in order, repeated names included.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

/// A member's name, which borrows from the JSON text unless it has escapes.
#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl AsRef<str> for Name<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Members)
            }
        }
        deserializer.deserialize_map(Collect)
    }
}
