//! JSON and JSON Lines. Values are taken from their raw text, so that numbers keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::builder::SheetBuilder;
use crate::error::{Error, Result};
use crate::model::{Datum, Row, Sheet};

const MAX_NESTING: usize = 100;

/// A list of objects. A blank file is broken, not empty: it is what a failed export leaves.
pub fn parse_list(text: &str, mut sheet: SheetBuilder) -> Result<Sheet> {
    if text.trim_start().starts_with('{') {
        return Err(Error::new("the file starts with an object, not with a list of rows")
            .hint("write the rows as [{…}, {…}]; for one object a line, set `format: jsonl`"));
    }
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|cause| broken(&cause))?;
    for (item, number) in items.into_iter().zip(1..) {
        push(&mut sheet, number, item)?;
    }
    Ok(sheet.finish())
}

pub fn parse_lines(text: &str, mut sheet: SheetBuilder) -> Result<Sheet> {
    let mut items = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut line, mut counted) = (1, 0);
    while let Some(item) = items.next() {
        let item = item.map_err(|cause| broken(&cause))?;
        let start = items.byte_offset() - item.get().len();
        line += text[counted..start].matches('\n').count() as u32;
        counted = start;
        push(&mut sheet, line, item)?;
    }
    Ok(sheet.finish())
}

fn broken(cause: &serde_json::Error) -> Error {
    Error::new(format!("the JSON is broken: {cause}")).hint(if cause.is_eof() {
        "the file ends early; export it again"
    } else {
        "mend that place, or export the file again"
    })
}

fn push(sheet: &mut SheetBuilder, number: u32, item: &RawValue) -> Result<()> {
    if !item.get().starts_with(['{', 'n']) {
        return Err(Error::new(format!("row {number} is not an object"))
            .hint("write each row as {\"column\": value, …}"));
    }
    let row =
        row(sheet, number, item).map_err(|cause| Error::new(format!("row {number}: {cause}")))?;
    row.map_or(Ok(()), |row| sheet.push(row))
}

/// `None` for a blank row.
fn row(sheet: &mut SheetBuilder, number: u32, item: &RawValue) -> serde_json::Result<Option<Row>> {
    let Members(members) =
        serde_json::from_str::<Option<Members<'_>>>(item.get())?.unwrap_or_default();
    if members.iter().all(|(_, value)| matches!(value.get(), "null" | "\"\"")) {
        return Ok(None);
    }
    let mut data = vec![Datum::Absent; sheet.width()];
    let mut exact = vec![false; sheet.width()];
    let mut defect = None;
    for (Name(name), value) in members {
        let Some(slot) = sheet.slot(&name) else { continue };
        data.resize(sheet.width(), Datum::Absent);
        exact.resize(sheet.width(), false);
        let is_taken = data[slot.index] != Datum::Absent;
        if is_taken && exact[slot.index] == slot.exact {
            defect = Some(format!("it has two values named `{name}`").into());
        } else if !is_taken || slot.exact {
            data[slot.index] = datum(value, 1)?;
            exact[slot.index] = slot.exact;
        }
    }
    Ok(Some(Row { number, data: data.into(), defect }))
}

fn datum(value: &RawValue, depth: usize) -> serde_json::Result<Datum> {
    if depth > MAX_NESTING {
        return Err(serde_json::Error::custom("values are nested deeper than the limit of 100"));
    }
    let text = value.get();
    Ok(match text.as_bytes().first() {
        Some(b'"') => Datum::Text(serde_json::from_str(text)?),
        Some(b'n') => Datum::Null,
        Some(b't') => Datum::Bool(true),
        Some(b'f') => Datum::Bool(false),
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter();
            Datum::List(items.map(|item| datum(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'{') => {
            let members = serde_json::from_str::<Members<'_>>(text)?.0.into_iter();
            let members =
                members.map(|(Name(name), value)| Ok((name.into(), datum(value, depth + 1)?)));
            Datum::Object(members.collect::<serde_json::Result<_>>()?)
        }
        _ => Datum::Number(text.into()),
    })
}

/// An object's members in order, repeated names included.
#[derive(Default)]
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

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
