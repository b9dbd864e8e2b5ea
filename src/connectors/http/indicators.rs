//! Finds the common indicators that a response is an error, or that more pages follow it. These
//! checks need no setting.

use nom_language::error::VerboseError;
use reqwest::header::LINK;
use serde_json::value::RawValue;

use super::response::ResponseHead;
use crate::error::{Error, Result};
use crate::formats::path::Path;
use crate::formats::raw::{documents, is_list, items, members, scalar};
use crate::formats::{Document, Format};

/// How many levels of a response's nested objects are searched for indicators.
const MAX_DEPTH: usize = 6;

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
    let Some(indicator) = find_in_object(root, "$", progress, MAX_DEPTH)? else { return Ok(()) };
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

/// How far a read has got, to compare with the totals and links in a response.
#[derive(Clone, Copy)]
pub struct ReadProgress {
    /// How many rows and pages have been read. `None` if totals in the response are to be ignored,
    /// as when the config sets `total`.
    pub rows_and_pages: Option<(usize, usize)>,
    /// Whether a next link or a cursor counts as an indicator. It does not always, because an empty
    /// last page may still point to a next page.
    pub counts_links: bool,
    /// Whether this is the first page. On a later page, a cursor may be that page's own and not the
    /// next page's.
    pub is_first: bool,
}

/// Names the header or the JSON member, if any, that shows that there is more than has been read.
pub fn find_more_pages(
    head: &ResponseHead,
    root: Option<&RawValue>,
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
        if progress.shows_more(short_name, value) {
            return Ok(Some(format!("its header `{name}`")));
        }
    }
    root.map_or(Ok(None), |root| find_in_object(root, "$", progress, MAX_DEPTH))
}

/// The path of a member of `value` that shows that there are more pages, searching `depth` levels
/// down.
fn find_in_object(
    value: &RawValue,
    path: &str,
    progress: ReadProgress,
    depth: usize,
) -> Result<Option<String>> {
    for (name, member) in members(value)? {
        let name = name.as_ref();
        let inner = members(member)?;
        let path = format!("{path}.{name}");
        // The value may be wrapped in an object, as in `"next": {"href": …}` and `"total":
        // {"value": …}`.
        let wrapped = inner.iter().find(|(inner, _)| name == "next" || inner.as_ref() == "value");
        let has_next = match name {
            "link" | "links" if is_list(member) => {
                items(member)?.iter().any(|link| link.get().contains("\"next\""))
            }
            "LastEvaluatedKey" => !inner.is_empty(),
            _ => false,
        };
        if (has_next && progress.counts_links)
            || scalar(wrapped.map_or(member, |(_, value)| value))
                .is_some_and(|text| progress.shows_more(name, &text))
        {
            return Ok(Some(format!("`{path}`")));
        }
        if depth > 0
            && let Some(found) = find_in_object(member, &path, progress, depth - 1)?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl ReadProgress {
    /// Whether a header or a member with this name and value shows that there is more to read.
    fn shows_more(self, name: &str, value: &str) -> bool {
        let is_link = self.counts_links && !matches!(value, "" | "0" | "-1" | "false" | "null");
        let (rows, pages) = self.rows_and_pages.unzip();
        let is_above = |so_far: Option<usize>| {
            so_far.zip(value.parse::<usize>().ok()).is_some_and(|(so_far, total)| total > so_far)
        };
        match normalize(name).as_str() {
            "hasmore"
            | "hasnext"
            | "hasnextpage"
            | "more"
            | "morerecords"
            | "moreresults"
            | "istruncated"
            | "exceededtransferlimit"
            | "moreitemsincollection" => value == "true",
            // Elasticsearch's total is only a lower bound.
            "relation" => value == "gte",
            "islast" | "islastpage" | "done" | "endofstream" => value == "false",
            "next" | "nexturl" | "nexturi" | "nextlink" | "nextpage" | "nextpageurl"
            | "nextpageuri" | "nextcursor" | "nextoffset" | "nexttoken" | "nextpagetoken"
            | "odatanextlink" | "nextrecordsurl" | "continuationtoken" | "sforcelocator" => is_link,
            "offset" | "after" | "cursor" => {
                is_link && self.is_first && value.parse::<f64>().is_err()
            }
            "totalpages" | "lastpage" | "pagecount" | "pages" => is_above(pages),
            "total" | "count" | "totalcount" | "totalitems" | "totalrecords" | "totalresults"
            | "totalsize" | "odatacount" | "numfound" => is_above(rows),
            _ => false,
        }
    }
}

/// The name in lower case without punctuation, so that `has_more` and `hasMore` compare equal.
fn normalize(name: &str) -> String {
    name.replace(|character: char| !character.is_alphanumeric(), "").to_lowercase()
}
