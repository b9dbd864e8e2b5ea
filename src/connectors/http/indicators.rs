//! Finds the common indicators that a response is an error, or that more pages follow it. These
//! checks need no setting.

use nom_language::error::VerboseError;
use reqwest::header::LINK;
use serde_json::value::RawValue;

use super::progress::ReadProgress;
use super::response::ResponseHead;
use crate::error::{Error, Result};
use crate::formats::builder::MAX_NESTING;
use crate::formats::json_lists::only_list;
use crate::formats::path::Path;
use crate::formats::raw::{documents, is_list, items, members, scalar};
use crate::formats::{Document, Format};

/// Fails if the body reports an error. GraphQL and other APIs report errors with status 200, and
/// may send some of the data too. The member that the `rows` path starts with is never an error.
pub fn check_for_errors(root: &RawValue, rows: &Path) -> Result<()> {
    for (name, value) in members(root)? {
        let name = name.as_ref();
        let is_data = rows.steps.first().is_some_and(|first| first.eq_ignore_ascii_case(name));
        let error = match normalize(name).as_str() {
            _ if is_data => None,
            "errors" | "errormessages" if is_list(value) => items(value)?.first().copied(),
            "error" | "errormessage" => Some(value),
            "ok" | "success" if value.get() == "false" => {
                return Err(reported_error(format!("`{name}: false`")));
            }
            "timedout" | "incompleteresults" if value.get() == "true" => {
                return Err(reported_error(format!("`{name}: true`")));
            }
            _ => None,
        };
        let is_blank =
            |value: &RawValue| matches!(value.get(), "null" | "false" | "0" | "\"\"" | "{}" | "[]");
        if let Some(error) = error.filter(|error| !is_blank(error)) {
            let inner = members(error)?;
            let member = |wanted| {
                inner.iter().find(|(name, _)| name.as_ref() == wanted).map(|(_, value)| *value)
            };
            if member("code").and_then(scalar).is_some_and(|code| code == "ok") {
                continue;
            }
            // Only whole strings are quoted: a secret that was cut could not be redacted.
            let detail = scalar(member("message").unwrap_or(error))
                .filter(|detail| (1..=1000).contains(&detail.len()));
            return Err(reported_error(format!(
                "`{name}`{}",
                detail.map(|detail| format!(": {detail}")).unwrap_or_default()
            )));
        }
    }
    Ok(())
}

fn reported_error(indicator: String) -> Error {
    Error::new(format!("the response holds {indicator}"))
        .hint("check the request's settings, or try again later")
}

/// Fails if a command's output reports an error or more pages. A program may print an API's
/// response, and exit with 0 whatever the response says.
pub fn check_output(document: &Document) -> Result<()> {
    if document.format() != Format::Json || !document.content().starts_with(b"{") {
        return Ok(());
    }
    let text = document.text()?;
    let [(_, root)] = documents(&text)?[..] else { return Ok(()) };
    check_for_errors(root, &Path::parse("rows", document.layout.rows.as_deref().unwrap_or("$"))?)?;
    let progress = ReadProgress { rows_and_pages: None, counts_links: true, is_first: true };
    let rows = rows_in(root, document.layout.rows.as_deref())?;
    let Some(indicator) = find_in_json(root, "$", rows, progress, MAX_NESTING)? else {
        return Ok(());
    };
    Err(Error::new(format!("{indicator} shows that there are more pages")).hint(
        "make the command print all the rows and nothing else, or read the API as an `http` source",
    ))
}

/// The target of the `Link` whose relation is `next`.
pub fn next_link(head: &ResponseHead) -> Result<Option<String>> {
    for header in head.headers.get_all(LINK) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let links = match nom_rfc8288::complete::link_lenient::<VerboseError<&str>>(&header) {
            Ok(links) => links,
            Err(_) if !header.contains("next") => continue,
            Err(_) => {
                return Err(Error::new("its `Link` header cannot be read")
                    .hint("use another kind of `paginate`"));
            }
        };
        for link in links.into_iter().flatten() {
            let relations =
                link.params.iter().filter(|param| param.key.eq_ignore_ascii_case("rel"));
            let mut relations =
                relations.flat_map(|param| &param.val).flat_map(|value| value.split_whitespace());
            if relations.any(|relation| relation.trim_matches('\'').eq_ignore_ascii_case("next")) {
                return Ok(Some(link.url.to_owned()));
            }
        }
    }
    Ok(None)
}

/// A response apart from its rows.
pub enum Envelope<'a> {
    /// The response is only rows.
    None,
    /// With the path to the rows, if that is known.
    Json(&'a RawValue, Option<&'a str>),
    /// The name and the text of each element and attribute outside the rows.
    Xml(&'a [(String, String)]),
}

/// Names the header or the member, if any, that shows that there is more than has been read.
pub fn find_more_pages(
    head: &ResponseHead,
    envelope: Envelope<'_>,
    progress: ReadProgress,
) -> Result<Option<String>> {
    if progress.counts_links && next_link(head)?.is_some() {
        return Ok(Some("its `Link` header".to_owned()));
    }
    for (name, value) in &head.headers {
        let short_name = ["x-", "wp-", "pagination-"]
            .iter()
            .fold(name.as_str(), |name, prefix| name.trim_start_matches(prefix));
        let value = value.to_str().unwrap_or_default();
        let (short_name, value) = match value.rsplit_once('/') {
            Some((_, total)) if short_name == "content-range" && !value.starts_with("bytes") => {
                ("total", total)
            }
            _ => (short_name, value),
        };
        if progress.shows_more(short_name, value, "") {
            return Ok(Some(format!("its header `{name}`")));
        }
    }
    match envelope {
        Envelope::None => Ok(None),
        Envelope::Json(root, path) => {
            find_in_json(root, "$", rows_in(root, path)?, progress, MAX_NESTING)
        }
        Envelope::Xml(values) => {
            // As in Atom's `<link rel="next" …>`.
            let is_next_link =
                |name: &str, text: &str| name == "rel" && text == "next" && progress.counts_links;
            let found = values.iter().find(|(name, text)| {
                is_next_link(name, text) || progress.shows_more(name, text, "")
            });
            Ok(found.map(|(name, text)| {
                if name == "rel" { format!("`rel=\"{text}\"`") } else { format!("`{name}`") }
            }))
        }
    }
}

/// The value in `root` that holds the rows.
fn rows_in<'a>(root: &'a RawValue, path: Option<&str>) -> Result<Option<&'a RawValue>> {
    Ok(match path {
        Some(path) => Path::parse("rows", path)?.start(root).ok(),
        None => only_list(root).ok().map(|(_, list)| list),
    })
}

/// The path of a member of `value` that shows that there are more pages, searching `depth` levels down,
/// and not in the `rows`.
fn find_in_json(
    value: &RawValue,
    path: &str,
    rows: Option<&RawValue>,
    progress: ReadProgress,
    depth: usize,
) -> Result<Option<String>> {
    let is_rows = |value: &RawValue| rows.is_some_and(|rows| std::ptr::eq(rows.get(), value.get()));
    if depth == 0 || (is_rows(value) && (is_list(value) || path != "$")) {
        return Ok(None);
    }
    if is_list(value) {
        // Any other list holds data of its own, such as facets with their counts.
        let holds_rows = rows.is_some_and(|rows| {
            value.get().as_bytes().as_ptr_range().contains(&rows.get().as_ptr())
        });
        let is_metadata = normalize(path).contains("meta") || normalize(path).contains("pagin");
        if !holds_rows && !is_metadata {
            return Ok(None);
        }
        for (index, item) in items(value)?.into_iter().enumerate() {
            if let Some(found) =
                find_in_json(item, &format!("{path}[{index}]"), rows, progress, depth - 1)?
            {
                return Ok(Some(found));
            }
        }
        return Ok(None);
    }
    let all = members(value)?;
    let rows_name =
        all.iter().find(|(_, member)| is_rows(member)).map_or("", |(name, _)| name.as_ref());
    for (name, member) in &all {
        let name = name.as_ref();
        let inner = members(member)?;
        let path = format!("{path}.{name}");
        // The value may be wrapped in an object, as in `"next": {"href": …}` and `"total": {"value": …}`.
        let wrapped = inner
            .iter()
            .find(|(inner, _)| normalize(name).starts_with("next") || inner.as_ref() == "value");
        let has_next = match name {
            "link" | "links" if is_list(member) && !is_rows(member) => {
                items(member)?.iter().any(|link| link.get().contains("\"next\""))
            }
            "LastEvaluatedKey" => !inner.is_empty(),
            _ => false,
        };
        let text = scalar(wrapped.map_or(member, |(_, value)| value));
        if (has_next && progress.counts_links)
            || text.is_some_and(|text| progress.shows_more(name, &text, rows_name))
        {
            return Ok(Some(format!("`{path}`")));
        }
        // With `rows: $.*`, the objects at the top are the rows.
        if !is_rows(value)
            && let Some(found) = find_in_json(member, &path, rows, progress, depth - 1)?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The name in lower case without punctuation, so that `has_more` and `hasMore` compare equal.
fn normalize(name: &str) -> String {
    name.replace(|character: char| !character.is_alphanumeric(), "").to_lowercase()
}
