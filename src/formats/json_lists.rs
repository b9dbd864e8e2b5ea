//! Finds the list of rows inside a JSON document.

use serde_json::value::RawValue;

use super::builder::SheetBuilder;
use super::raw::{is_list, items, members, scalar};
use crate::error::{Error, ErrorKind, Result};
use crate::text::list;

/// How many objects deep a list of rows is looked for.
const MAX_DEPTH: usize = 4;
/// The usual names of a list of rows.
const USUAL_NAMES: [&str; 6] = ["items", "entries", "results", "records", "rows", "data"];

/// The usual names of a list that describes the columns of the rows beside it.
const HEADER_NAMES: [&str; 5] = ["columns", "columnHeaders", "headers", "header", "fields"];
/// The members that a feed has, as its items do.
const FEED_MEMBERS: [&str; 8] =
    ["id", "title", "name", "link", "url", "description", "updated", "author"];

/// Whether a lone object is itself a row, rather than a wrapper around the list of rows.
pub fn is_row(value: &RawValue, sheet: &SheetBuilder) -> Result<bool> {
    let wanted = |value| {
        Ok::<_, Error>(
            members(value)?.iter().filter(|(name, _)| sheet.wants(name.as_ref())).count(),
        )
    };
    let own = wanted(value)?;
    if own == 0 {
        return Ok(false);
    }
    let is_feed_member = |name: &str| FEED_MEMBERS.contains(&name.to_lowercase().as_str());
    let may_be_feed = members(value)?
        .iter()
        .all(|(name, _)| !sheet.wants(name.as_ref()) || is_feed_member(name.as_ref()));
    for (path, list) in lists(value, "$")? {
        let first = items(list)?.first().copied().map(wanted).transpose()?;
        // A feed has an id and a title as its items do, and is still a feed when it has no items.
        let name = path.trim_start_matches("$.");
        let holds_rows = may_be_feed && USUAL_NAMES.contains(&name) && !sheet.wants(name);
        if first.is_some_and(|first| first > own)
            || (holds_rows && first.is_none_or(|first| first == own))
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Finds the one list of rows in `value`, and returns its path too. Fails if there is none, or several.
pub fn only_list(value: &RawValue) -> Result<(String, &RawValue)> {
    if is_list(value) {
        return Ok(("$".to_owned(), value));
    }
    let mut lists = lists(value, "$")?;
    if let Some(kind) = ['{', '[']
        .into_iter()
        .find(|kind| lists.iter().any(|(_, list)| first_of(list) == Some(*kind)))
    {
        lists.retain(|(_, list)| first_of(list) == Some(kind));
    }
    let needs_setting = |message: String, hint: String| {
        Err(Error::new(message).of_kind(ErrorKind::NeedsSourceSetting).hint(hint))
    };
    let keyed = keyed_rows(value, "$")?;
    // An empty list may be of something else, such as errors, unless it has a usual name.
    let could_hold_rows = |(list_path, list): &(String, &RawValue), keyed_path: &str| {
        !is_inside_member(list_path, keyed_path)
            && (first_of(list) != Some(']') || has_usual_name(list_path))
    };
    match (lists.as_slice(), keyed) {
        (all, Some(path))
            if !all.iter().any(|list| could_hold_rows(list, &path))
                && !matches!(all, [(only, _)] if is_inside_member(only, &path)) =>
        {
            needs_setting(
                "the JSON holds no list of rows".to_owned(),
                format!(
                    "if each member of `{path}` is a row, set `rows: {path}.*`; if each is a column, as pandas writes by default, export with `orient=\"records\"`"
                ),
            )
        }
        ([only], _) => Ok(only.clone()),
        ([], _) => {
            Err(Error::new("the JSON holds no list of rows").hint("write the rows as [{…}, {…}]"))
        }
        (several, _) => needs_setting(
            format!("the JSON holds several lists: {}", list(several.iter().map(|(path, _)| path))),
            format!(
                "name the one with the rows: `rows: {}`",
                several.iter().find(|(path, _)| has_usual_name(path)).unwrap_or(&several[0]).0
            ),
        ),
    }
}

fn has_usual_name(path: &str) -> bool {
    path.rsplit('.').next().is_some_and(|name| USUAL_NAMES.contains(&name))
}

fn is_inside_member(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent)
        .is_some_and(|rest| rest.starts_with('.') && rest.matches('.').count() > 1)
}

/// The names of the columns, if `root` gives them beside rows that are lists, as in
/// `{"columns": ["SKU"], "data": [["A"]]}`.
pub fn column_names(root: &RawValue) -> Result<Option<Vec<String>>> {
    for (name, value) in members(root)? {
        if HEADER_NAMES.contains(&name.as_ref()) && is_list(value) {
            let name_of = |column: &RawValue| {
                scalar(column).or_else(|| {
                    scalar(members(column).ok()?.iter().find(|(key, _)| key.as_ref() == "name")?.1)
                })
            };
            return Ok(items(value)?.into_iter().map(name_of).collect());
        }
    }
    Ok(None)
}

/// The first character of a list's first item, or `]` if it has none.
pub fn first_of(list: &RawValue) -> Option<char> {
    list.get().strip_prefix('[')?.trim_start().chars().next()
}

/// The lists of objects or of lists, and the empty ones, in the first few levels of an object, with their paths.
fn lists<'a>(value: &'a RawValue, path: &str) -> Result<Vec<(String, &'a RawValue)>> {
    let mut found = Vec::new();
    let members = members(value)?;
    let has_lists_of_lists = members.iter().any(|(_, member)| first_of(member) == Some('['));
    for (name, member) in members {
        let path = format!("{path}.{}", name.as_ref());
        if has_lists_of_lists && HEADER_NAMES.contains(&name.as_ref()) {
            continue;
        } else if matches!(first_of(member), Some('{' | '[' | ']')) {
            found.push((path, member));
        } else if path.matches('.').count() < MAX_DEPTH {
            found.extend(lists(member, &path)?);
        }
    }
    Ok(found)
}

/// The path of an object whose members are all objects with a first member of the same name, as rows by their ids are.
fn keyed_rows(value: &RawValue, path: &str) -> Result<Option<String>> {
    let all = members(value)?;
    let mut first_names = Vec::new();
    for (_, member) in all.iter().take(20) {
        first_names.push(
            members(member)?
                .into_iter()
                .next()
                .filter(|(_, value)| !value.get().starts_with(['{', '[']))
                .map(|(name, _)| name.0),
        );
    }
    if first_names
        .first()
        .is_some_and(|first| first.is_some() && first_names.iter().all(|name| name == first))
    {
        return Ok(Some(path.to_owned()));
    }
    for (name, member) in all.iter().take(20) {
        if path.matches('.').count() < MAX_DEPTH
            && members(member)?.len() > 1
            && let Some(found) = keyed_rows(member, &format!("{path}.{}", name.as_ref()))?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
