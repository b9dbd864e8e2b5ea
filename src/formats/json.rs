//! JSON and JSON Lines. Values are taken from their raw text, so that numbers keep every digit.

use serde_json::value::RawValue;

use super::Format;
use super::builder::{MAX_NESTING, SheetBuilder, too_deep};
use super::path::Path;
use super::raw::{ENDS_EARLY, Name, broken, documents, is_list, items, members};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Datum, Sheet};
use crate::text::list;

/// Parses rows that are a list, a list inside an object, or one object after another. `rows` is the
/// path to the list, if the config gives one.
pub fn parse(
    text: &str,
    format: Format,
    rows: Option<&str>,
    mut sheet: SheetBuilder,
) -> Result<Sheet> {
    let documents = documents(text)?;
    let items = match (documents.as_slice(), rows) {
        // A failed export often leaves a blank file. Only in JSON Lines is a blank file valid.
        ([], _) if format == Format::Json => {
            return Err(Error::new("the JSON is broken: it is blank").hint(ENDS_EARLY));
        }
        (_, Some(path)) => {
            let path = Path::parse("rows", path)?;
            let lists = documents.iter().map(|(_, document)| path.rows(path.start(document)?));
            lists
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .zip(1..)
                .map(|(item, number)| (number, item))
                .collect()
        }
        ([(_, only)], None) if !is_row(only, &sheet)? => {
            (1..).zip(items(only_list(only)?.1)?).collect()
        }
        _ => documents,
    };
    SheetBuilder::check_row_count(items.len())?;
    for (number, item) in items {
        if !item.get().starts_with(['{', 'n']) {
            return Err(Error::new(format!("row {number} is not an object"))
                .hint("write each row as {\"column\": value, …}"));
        }
        let members = members(item)?;
        let is_blank = |value: &str| value == "null" || value.trim_matches(['"', ' ']).is_empty();
        if !members.iter().all(|(_, value)| is_blank(value.get())) {
            let in_row = |error: Error| error.within(format_args!("row {number}"));
            sheet.push_named(number, members, |value| datum(value, 1).map_err(in_row))?;
        }
    }
    Ok(sheet.finish())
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

/// Finds the one list of rows in `value`, and returns its path too. Fails if there is none, or
/// several.
pub fn only_list(value: &RawValue) -> Result<(String, &RawValue)> {
    if is_list(value) {
        return Ok(("$".to_owned(), value));
    }
    let mut lists = lists(value, "$")?;
    if lists.len() > 1 {
        lists.retain(|(_, list)| list.get()[1..].trim_start().starts_with('{'));
    }
    match lists.as_slice() {
        [only] => Ok(only.clone()),
        [] => {
            Err(Error::new("the JSON holds no list of rows").hint("write the rows as [{…}, {…}]"))
        }
        several => Err(Error::new(format!(
            "the JSON holds several lists: {}",
            list(several.iter().map(|(path, _)| path))
        ))
        .of_kind(ErrorKind::NeedsSourceSetting)
        .hint(format!("name the one with the rows: `rows: {}`", several[0].0))),
    }
}

/// The lists of objects, and the empty ones, in the first few levels of an object, with their
/// paths.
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
