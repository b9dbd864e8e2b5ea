//! JSON and JSON Lines. Values are taken from their raw text, so that numbers keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::builder::{MAX_NESTING, SheetBuilder, too_deep};
use crate::config::Format;
use crate::error::{Error, Result};
use crate::model::{Datum, Sheet};
use crate::text::{find_named, list, path_steps, suggest};

/// The rows are a list, the list inside an object, or one object after another. `rows` leads to
/// the list.
pub fn parse(
    text: &str,
    format: Format,
    rows: Option<&str>,
    mut sheet: SheetBuilder,
) -> Result<Sheet> {
    let documents = documents(text)?;
    let items = match (documents.as_slice(), rows) {
        // A blank file is what a failed export leaves; only in JSON Lines is it a valid one.
        ([], _) if format == Format::Json => {
            return Err(Error::new("the JSON is broken: the file is blank").hint(ENDS_EARLY));
        }
        (_, Some(path)) => {
            let lists = documents.iter().map(|(_, document)| items(descend(document, path)?));
            lists
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .zip(1..)
                .map(|(item, at)| (at, item))
                .collect()
        }
        ([(_, only)], None) if !is_row(only, &sheet)? => {
            (1..).zip(items(only_list(only)?)?).collect()
        }
        _ => documents,
    };
    SheetBuilder::check_size(items.len())?;
    for (number, item) in items {
        if !item.get().starts_with(['{', 'n']) {
            return Err(Error::new(format!("row {number} is not an object"))
                .hint("write each row as {\"column\": value, …}"));
        }
        let members = members(item)?;
        let is_blank = |value: &str| value == "null" || value.trim_matches(['"', ' ']).is_empty();
        if !members.iter().all(|(_, value)| is_blank(value.get())) {
            let in_row = |error: Error| Error {
                message: format!("row {number}: {}", error.message),
                ..error
            };
            sheet.push_named(number, members, |value| datum(value, 1).map_err(in_row))?;
        }
    }
    Ok(Sheet { has_decimal_point: true, ..sheet.finish() })
}

const ENDS_EARLY: &str = "the file ends early; export it again";

fn broken(cause: serde_json::Error) -> Error {
    let hint =
        if cause.is_eof() { ENDS_EARLY } else { "mend that place, or export the file again" };
    Error::new(format!("the JSON is broken: {cause}")).hint(hint)
}

/// Each top-level value, with its line.
fn documents(text: &str) -> Result<Vec<(u32, &RawValue)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(document) = stream.next().transpose().map_err(broken)? {
        let start = stream.byte_offset() - document.get().len();
        line += text[counted..start].matches('\n').count() as u32;
        counted = start;
        documents.push((line, document));
        SheetBuilder::check_size(documents.len())?;
    }
    Ok(documents)
}

fn items(list: &RawValue) -> Result<Vec<&RawValue>> {
    if !list.get().starts_with('[') {
        return Err(Error::new("`rows` does not lead to a list")
            .hint("name the list of rows, as in `rows: $.data.items`"));
    }
    serde_json::from_str(list.get()).map_err(broken)
}

/// None for anything but an object.
fn members(value: &RawValue) -> Result<Vec<(Name<'_>, &RawValue)>> {
    if !value.get().starts_with('{') {
        return Ok(Vec::new());
    }
    serde_json::from_str(value.get()).map(|Members(members)| members).map_err(broken)
}

fn descend<'a>(mut value: &'a RawValue, path: &str) -> Result<&'a RawValue> {
    for step in path_steps(path) {
        value = match step.parse::<usize>() {
            Ok(index) if value.get().starts_with('[') => *items(value)?
                .get(index)
                .ok_or_else(|| Error::new(format!("`rows` finds no item {index}")))?,
            _ => {
                let members = members(value)?;
                let found =
                    find_named(&members, step, |(name, _)| name.as_ref()).ok_or_else(|| {
                        let hint = suggest(step, members.iter().map(|(name, _)| name.as_ref()));
                        Error::new(format!("`rows` finds no `{step}`")).hint(hint)
                    });
                found?.1
            }
        };
    }
    Ok(value)
}

/// Whether a lone object is itself a row, rather than a wrapper around the list of rows.
fn is_row(value: &RawValue, sheet: &SheetBuilder) -> Result<bool> {
    let wanted =
        |value| Ok(members(value)?.iter().filter(|(name, _)| sheet.wants(name.as_ref())).count());
    let own: usize = wanted(value)?;
    if own == 0 {
        return Ok(false);
    }
    for (_, list) in lists(value, "$")? {
        if items(list)?.first().map_or(Ok::<_, Error>(0), |first| wanted(first))? > own {
            return Ok(false);
        }
    }
    Ok(true)
}

fn only_list(value: &RawValue) -> Result<&RawValue> {
    if value.get().starts_with('[') {
        return Ok(value);
    }
    let mut lists = lists(value, "$")?;
    if lists.len() > 1 {
        lists.retain(|(_, list)| list.get()[1..].trim_start().starts_with('{'));
    }
    match lists.as_slice() {
        [(_, only)] => Ok(only),
        [] => {
            Err(Error::new("the file holds no list of rows").hint("write the rows as [{…}, {…}]"))
        }
        several => Err(Error::new(format!(
            "the file holds several lists: {}",
            list(several.iter().map(|it| &it.0))
        ))
        .hint(format!("name the one with the rows: `file: {{path: …, rows: {}}}`", several[0].0))),
    }
}

/// The lists of objects, and the empty ones, in the first few levels of an object, with their paths.
fn lists<'a>(value: &'a RawValue, path: &str) -> Result<Vec<(String, &'a RawValue)>> {
    let mut found = Vec::new();
    for (name, member) in members(value)? {
        let path = format!("{path}.{}", name.as_ref());
        if member
            .get()
            .strip_prefix('[')
            .is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
        {
            found.push((path, member));
        } else if path.matches('.').count() < 4 {
            found.extend(lists(member, &path)?);
        }
    }
    Ok(found)
}

fn datum(value: &RawValue, depth: usize) -> Result<Datum> {
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let text = value.get();
    Ok(match text.as_bytes().first() {
        Some(b'"') => Datum::Text(serde_json::from_str(text).map_err(broken)?),
        Some(b'n') => Datum::Null,
        Some(b't') => Datum::Bool(true),
        Some(b'f') => Datum::Bool(false),
        Some(b'[') => Datum::List(
            items(value)?.into_iter().map(|item| datum(item, depth + 1)).collect::<Result<_>>()?,
        ),
        Some(b'{') => {
            let member = |(Name(name), value): (Name<'_>, &RawValue)| {
                Ok((name.into(), datum(value, depth + 1)?))
            };
            Datum::Object(members(value)?.into_iter().map(member).collect::<Result<_>>()?)
        }
        _ => Datum::Number(text.into()),
    })
}

/// An object's members in order, repeated names included.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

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
