//! What a response shows without being asked: that it failed, or that there are more pages.

use nom_language::error::VerboseError;
use reqwest::header::LINK;
use serde_json::value::RawValue;

use super::response::Head;
use crate::error::{Error, Result};
use crate::formats::path::Path;
use crate::formats::raw::{documents, is_list, items, members, scalar};
use crate::formats::{Document, Format};

/// How deep in a response's objects the signs are looked for.
const DEPTH: usize = 6;

/// GraphQL, among others, fails with a 200, and may send a part of the data along.
pub fn refuse_errors(root: &RawValue, rows: &Path) -> Result<()> {
    for (name, value) in members(root)? {
        let name = name.as_ref();
        let is_data = rows.steps.first().is_some_and(|first| first.eq_ignore_ascii_case(name));
        let first = match bare(name).as_str() {
            _ if is_data => None,
            "errors" | "errormessages" if is_list(value) => items(value)?.first().copied(),
            "error" | "errormessage" => Some(value),
            "ok" | "success" if value.get() == "false" => {
                return Err(failed(format!("`{name}: false`")));
            }
            "timedout" | "incompleteresults" if value.get() == "true" => {
                return Err(failed(format!("`{name}: true`")));
            }
            _ => None,
        };
        let is_blank =
            |it: &&RawValue| matches!(it.get(), "null" | "false" | "0" | "\"\"" | "{}" | "[]");
        if let Some(error) = first.filter(|it| !is_blank(it)) {
            let inner = members(error)?;
            let member =
                |wanted| inner.iter().find(|(name, _)| name.as_ref() == wanted).map(|it| it.1);
            if member("code").and_then(scalar).is_some_and(|code| code == "ok") {
                continue;
            }
            // Only whole strings are quoted: a secret that was cut could not be redacted.
            let said = scalar(member("message").unwrap_or(error))
                .filter(|said| (1..=1000).contains(&said.len()));
            return Err(failed(format!(
                "`{name}`{}",
                said.map(|said| format!(": {said}")).unwrap_or_default()
            )));
        }
    }
    Ok(())
}

fn failed(sign: String) -> Error {
    Error::new(format!("the response holds {sign}"))
        .hint("check the request's settings, or try again later")
}

/// A program may print an API's response, and exit with 0 whatever that says.
pub fn check_output(document: &Document) -> Result<()> {
    if document.format() != Format::Json || !document.content().starts_with(b"{") {
        return Ok(());
    }
    let text = document.text()?;
    let [(_, root)] = documents(&text)?[..] else { return Ok(()) };
    refuse_errors(root, &Path::parse("rows", document.layout.rows.as_deref().unwrap_or("$"))?)?;
    let read = Read { rows_and_pages: None, heeds_links: true, is_first: true };
    in_object(root, "$", read, DEPTH)?.map_or(Ok(()), |sign| {
        Err(Error::new(format!("{sign} shows that there are more pages")).hint(
            "have it print all the rows and nothing else, or read the API as an `http` source",
        ))
    })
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
            if relations.any(|relation| relation.trim_matches('\'').eq_ignore_ascii_case("next")) {
                return Ok(Some(link.url.to_owned()));
            }
        }
    }
    Ok(None)
}

/// What has been read, for a response's own figures to be held against.
#[derive(Clone, Copy)]
pub struct Read {
    /// `None` where the config has settled what the total is.
    pub rows_and_pages: Option<(usize, usize)>,
    /// An empty page may still point to a next one.
    pub heeds_links: bool,
    /// On a later page, a cursor may be the page's own.
    pub is_first: bool,
}

/// The name of whatever says that there is more than was `read`.
pub fn of_more(head: &Head, root: Option<&RawValue>, read: Read) -> Result<Option<String>> {
    if read.heeds_links && next_link(head)?.is_some() {
        return Ok(Some("its `Link` header".to_owned()));
    }
    for (name, value) in &head.headers {
        let short = ["x-", "wp-", "pagination-"]
            .iter()
            .fold(name.as_str(), |name, it| name.trim_start_matches(it));
        let value = value.to_str().unwrap_or_default();
        let (short, value) = match value
            .rsplit_once('/')
            .filter(|_| short == "content-range" && !value.starts_with("bytes"))
        {
            Some((_, total)) => ("total", total),
            None => (short, value),
        };
        if read.falls_short_of(short, value) {
            return Ok(Some(format!("its header `{name}`")));
        }
    }
    root.map_or(Ok(None), |root| in_object(root, "$", read, DEPTH))
}

fn in_object(value: &RawValue, path: &str, read: Read, depth: usize) -> Result<Option<String>> {
    for (name, member) in members(value)? {
        let (name, inner) = (name.as_ref(), members(member)?);
        let path = format!("{path}.{name}");
        // As in `"next": {"href": …}` and `"total": {"value": …}`.
        let main = inner.iter().find(|(inner, _)| name == "next" || inner.as_ref() == "value");
        let leads_on = match name {
            "link" | "links" if is_list(member) => {
                items(member)?.iter().any(|link| link.get().contains("\"next\""))
            }
            "LastEvaluatedKey" => !inner.is_empty(),
            _ => false,
        };
        if (leads_on && read.heeds_links)
            || scalar(main.map_or(member, |it| it.1))
                .is_some_and(|text| read.falls_short_of(name, &text))
        {
            return Ok(Some(format!("`{path}`")));
        }
        if let Some(found) =
            (depth > 0).then(|| in_object(member, &path, read, depth - 1)).transpose()?.flatten()
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl Read {
    fn falls_short_of(self, name: &str, value: &str) -> bool {
        let is_link = self.heeds_links && !matches!(value, "" | "0" | "-1" | "false" | "null");
        let (rows, pages) = self.rows_and_pages.unzip();
        let is_above = |read: Option<usize>| {
            read.zip(value.parse::<usize>().ok()).is_some_and(|(read, all)| all > read)
        };
        match bare(name).as_str() {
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

fn bare(name: &str) -> String {
    name.replace(|it: char| !it.is_alphanumeric(), "").to_lowercase()
}
