//! What a reply shows without being asked: that it failed, or that there are more pages.

use nom_language::error::VerboseError;
use reqwest::header::LINK;
use serde_json::value::RawValue;

use super::web::Head;
use crate::error::{Error, Result};
use crate::source::format::path::Path;
use crate::source::format::raw::{is_list, items, members, scalar};

/// How deep in a reply's objects the signs are looked for.
const DEPTH: usize = 6;

/// GraphQL, among others, fails with a 200, and may send a part of the data along.
pub fn refuse_errors(root: &RawValue, rows: &Path) -> Result<()> {
    for (name, value) in members(root)? {
        let name = name.as_ref();
        let is_data = rows.steps.first().is_some_and(|first| first.eq_ignore_ascii_case(name));
        let first = match name {
            "errors" if is_list(value) && !is_data => items(value)?.first().copied(),
            "error" if !is_data => Some(value),
            _ => None,
        };
        let is_blank =
            |it: &&RawValue| matches!(it.get(), "null" | "false" | "0" | "\"\"" | "{}" | "[]");
        if let Some(error) = first.filter(|it| !is_blank(it)) {
            // Only whole strings are quoted: a secret that was cut could not be redacted.
            let message = members(error)?.into_iter().find(|(name, _)| name.as_ref() == "message");
            let said = scalar(message.map_or(error, |it| it.1)).filter(|said| said.len() <= 1000);
            let said = said.map(|said| format!(": {said}")).unwrap_or_default();
            return Err(Error::new(format!("the reply holds `{name}`{said}"))
                .hint("check the request's settings, or try again later"));
        }
    }
    Ok(())
}

/// The target of the `Link` whose relation is `next`.
pub fn next_link(head: &Head) -> Result<Option<String>> {
    for header in head.headers.get_all(LINK) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let links = match nom_rfc8288::complete::link_lenient::<VerboseError<&str>>(&header) {
            Ok(links) => links,
            Err(_) if !header.contains("next") => continue,
            Err(_) => {
                return Err(Error::new("its `Link` header cannot be read")
                    .hint("page by another form of `paginate`"));
            }
        };
        for link in links.into_iter().flatten() {
            let relations = link.params.iter().filter(|it| it.key.eq_ignore_ascii_case("rel"));
            let mut relations =
                relations.flat_map(|it| &it.val).flat_map(|it| it.split_whitespace());
            if relations.any(|relation| relation.eq_ignore_ascii_case("next")) {
                return Ok(Some(link.url.to_owned()));
            }
        }
    }
    Ok(None)
}

/// The name of whatever says that there are more pages. With `rows`, the number of rows in the only
/// page, a larger total says so too.
pub fn of_more(
    head: &Head,
    root: Option<&RawValue>,
    rows: Option<usize>,
) -> Result<Option<String>> {
    if next_link(head)?.is_some() {
        return Ok(Some("its `Link` header".to_owned()));
    }
    for (name, value) in &head.headers {
        let short = name
            .as_str()
            .trim_start_matches("x-")
            .trim_start_matches("wp-")
            .trim_start_matches("pagination-");
        if says_more(short, value.to_str().unwrap_or_default(), true, rows) {
            return Ok(Some(format!("its header `{name}`")));
        }
    }
    root.map_or(Ok(None), |root| in_object(root, "$", rows, DEPTH))
}

fn in_object(
    value: &RawValue,
    path: &str,
    rows: Option<usize>,
    depth: usize,
) -> Result<Option<String>> {
    for (name, member) in members(value)? {
        let (name, is_text) = (name.as_ref(), member.get().starts_with('"'));
        let path = format!("{path}.{name}");
        // As in `"next": {"href": …}`.
        let is_link = name == "next" && !members(member)?.iter().all(|(_, it)| it.get() == "null");
        if is_link || scalar(member).is_some_and(|text| says_more(name, &text, is_text, rows)) {
            return Ok(Some(format!("`{path}`")));
        }
        if let Some(found) =
            (depth > 0).then(|| in_object(member, &path, rows, depth - 1)).transpose()?.flatten()
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn says_more(name: &str, value: &str, is_text: bool, rows: Option<usize>) -> bool {
    let name = name.replace(|it: char| !it.is_alphanumeric(), "").to_lowercase();
    let is_set = !matches!(value, "" | "0" | "-1" | "false");
    let is_above = |most: Option<usize>| {
        most.zip(value.parse().ok()).is_some_and(|(most, number): (_, usize)| number > most)
    };
    match name.as_str() {
        "hasmore"
        | "hasnext"
        | "hasnextpage"
        | "more"
        | "morerecords"
        | "moreresults"
        | "istruncated"
        | "exceededtransferlimit" => value == "true",
        "islast" | "islastpage" | "done" | "endofstream" => value == "false",
        "next" | "nexturl" | "nexturi" | "nextlink" | "nextpage" | "nextpageurl"
        | "nextpageuri" | "nextcursor" | "nextoffset" | "nexttoken" | "nextpagetoken"
        | "odatanextlink" | "nextrecordsurl" | "continuationtoken" => is_set,
        "offset" => is_text && is_set && value.parse::<f64>().is_err(),
        "totalpages" | "lastpage" | "pagecount" | "pages" => is_above(rows.map(|_| 1)),
        "total" | "count" | "totalcount" | "totalitems" | "totalrecords" | "totalresults"
        | "totalsize" | "odatacount" => is_above(rows),
        _ => false,
    }
}
