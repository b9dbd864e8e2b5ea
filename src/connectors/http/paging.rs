//! Works out the request for each next page, and checks that the pages end where the data ends.

use std::collections::HashSet;

use serde_json::value::RawValue;
use url::Url;

use super::Settings;
use super::indicators::{self, Envelope};
use super::location::ResponseLocation;
use super::page::{Page, PageShape};
use super::progress::ReadProgress;
use super::request::Request;
use super::response::ResponseHead;
use super::settings::Paginate;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::{Document, Format, raw};
use crate::secrets::Secrets;
use crate::text::count;

const MAX_PAGES: usize = 100_000;
/// How many consecutive empty pages end the read. One is not enough, because some APIs send an
/// empty page in the middle. There has to be a limit, because others never stop sending a next
/// link.
const MAX_EMPTY_IN_A_ROW: usize = 10;

/// The state of a read that goes through a source's pages.
pub struct Pager<'a> {
    settings: &'a Settings,
    secrets: &'a Secrets,
    shape: PageShape<'a>,
    /// Where a response has the link or the cursor for the next page.
    next_pointer: Option<ResponseLocation>,
    has_more: Option<ResponseLocation>,
    total: Option<ResponseLocation>,
    /// How many pages have been read.
    pub pages: usize,
    /// How many rows those pages held.
    pub rows: usize,
    /// Whether the next request only checks that nothing follows. If a full page reaches `total`,
    /// that total may really be a cap or the page size, so one more page is requested. That request
    /// is allowed to fail.
    pub is_probing: bool,
    /// Whether `has_more` has been true on any page.
    has_seen_flag: bool,
    /// Whether the last page had as many rows as any before it.
    was_full: bool,
    largest_page: usize,
    empty_in_a_row: usize,
    /// The largest `total` that any page has reported. A later, smaller total is not trusted: a row
    /// that is deleted during the read can move another row onto a page that was already read.
    expected_rows: usize,
    /// A hash of each request so far.
    request_hashes: HashSet<blake3::Hash>,
    /// A hash of each page that had rows.
    page_hashes: HashSet<blake3::Hash>,
}

impl<'a> Pager<'a> {
    pub fn new(settings: &'a Settings, secrets: &'a Secrets, wanted: &'a [String]) -> Result<Self> {
        let path = |setting, text: Option<&String>| {
            text.map(|text| ResponseLocation::parse(setting, text)).transpose()
        };
        let next_pointer = match &settings.paginate {
            Some(Paginate::NextUrl(text)) => path("next_url", Some(text))?,
            Some(Paginate::Cursor { path: text, .. }) => path("cursor.path", Some(text))?,
            _ => None,
        };
        Ok(Self {
            settings,
            secrets,
            shape: PageShape::new(settings, wanted),
            next_pointer,
            has_more: path("has_more", settings.has_more.as_ref())?,
            total: path("total", settings.total.as_ref().filter(|text| *text != "none"))?,
            pages: 0,
            rows: 0,
            is_probing: false,
            has_seen_flag: false,
            was_full: false,
            largest_page: 0,
            empty_in_a_row: 0,
            expected_rows: 0,
            request_hashes: HashSet::new(),
            page_hashes: HashSet::new(),
        })
    }

    /// Adds the paging parameters of the first page to `request`.
    pub fn first_request(&mut self, mut request: Request) -> Result<Request> {
        if let Some(Paginate::Offset { limit_param: Some(param), limit: Some(limit), .. }) =
            &self.settings.paginate
        {
            request.set(param, (*limit).into())?;
        }
        self.set_position(&mut request)?;
        self.request_hashes.insert(hash_of(&request));
        Ok(request)
    }

    /// Sets the offset or the page's number, if the API is paged by either.
    fn set_position(&self, request: &mut Request) -> Result<()> {
        match &self.settings.paginate {
            Some(Paginate::Offset { param, first, .. }) => {
                request.set(param, (*first as usize + self.rows).into())
            }
            Some(Paginate::Page { param, first }) => {
                request.set(param, (*first as usize + self.pages).into())
            }
            _ => Ok(()),
        }
    }

    /// Checks and counts the response to `request`. Returns the document if it is to be parsed, and
    /// the request for the next page if there is one.
    pub fn advance(
        &mut self,
        request: Request,
        head: &ResponseHead,
        mut document: Document,
    ) -> Result<(Option<Document>, Option<Request>)> {
        let is_first = self.pages == 0;
        let is_blank = document.content().is_empty();
        let format = *self.shape.format.get_or_insert(document.format());
        document.layout.format = Some(format);
        let text = if format == Format::Json { document.text()? } else { "".into() };
        let root = match raw::documents(&text)?[..] {
            [(_, root)] => Some(root),
            [_, _, ..] if is_first => {
                self.shape.format = Some(Format::Jsonl);
                None
            }
            _ => None,
        };
        let page = match root {
            Some(root) => self.shape.inspect_json(root, is_first)?,
            None if is_blank && (format != Format::Json || head.is_without_content) => {
                Page::new(Some(0), &[])
            }
            None => self.shape.inspect_other(&document)?,
        };
        let is_empty = page.rows == Some(0);
        if !is_empty && !self.page_hashes.insert(page.hash) {
            if self.has_more.is_some() && !self.has_seen_flag && self.pages == 1 {
                // The first page had no flag, so this API repeats its last page.
                return Ok((None, None));
            }
            return Err(Error::new("it has the same rows as an earlier page").hint(
                "check `paginate`; if the API repeats its last page, set `has_more` or `total`",
            ));
        }
        self.pages += 1;
        self.rows += page.rows.unwrap_or(1);
        self.empty_in_a_row = if is_empty { self.empty_in_a_row + 1 } else { 0 };
        self.largest_page = self.largest_page.max(page.rows.unwrap_or(1));
        self.was_full = page.rows == Some(self.largest_page);
        // This page has proved to be data, so from here on an error is no longer ignored as a
        // failed probe.
        self.is_probing = false;
        SheetBuilder::check_row_count(self.rows)?;

        let next = self.next_request(request, head, root, &page)?;
        if next.is_none() && self.rows < self.expected_rows {
            let rows = count(self.rows, "row");
            let total = self.expected_rows;
            return Err(Error::new(format!("the pages end after {rows}, and `total` is {total}"))
                .hint(
                    "check `paginate`; if rows were added or removed during the read, try again",
                ));
        }
        if next.is_some() && self.pages == MAX_PAGES {
            return Err(Error::new("there are more pages than the limit of 100,000")
                .hint("request larger pages"));
        }
        drop(text);
        document.layout.rows.clone_from(&self.shape.rows);
        // An empty first page is kept, because its header row is checked against the mapping.
        let is_kept = !is_empty || (is_first && !is_blank);
        Ok((is_kept.then_some(document), next))
    }

    /// The request for the next page, or `None` if this page is the last. Fails if the pages go in
    /// a circle, or end although the response shows that there are more.
    fn next_request(
        &mut self,
        request: Request,
        head: &ResponseHead,
        root: Option<&RawValue>,
        page: &Page,
    ) -> Result<Option<Request>> {
        let is_empty = self.empty_in_a_row > 0;
        let mut has_more = None;
        let mut lacks_flag = false;
        if let Some(location) = &self.has_more {
            has_more = match location.read(head, root)?.to_string().trim_matches('"') {
                "true" | "1" => Some(true),
                "false" | "0" => Some(false),
                _ if is_empty => None,
                "null" => {
                    lacks_flag = true;
                    None
                }
                _ => return Err(not_found("`has_more` finds no true or false")),
            };
        }
        let mut total = None;
        if let Some(location) = &self.total {
            total = location.read(head, root)?.to_string().trim_matches('"').parse().ok();
            if total.is_none() && self.pages == 1 && !is_empty {
                return Err(not_found("`total` finds no count"));
            }
        }
        self.expected_rows = self.expected_rows.max(total.unwrap_or(0));
        if has_more == Some(false) {
            return Ok(None);
        }
        // Some APIs, such as ArcGIS, leave the flag out of their last page. If no page has had it, its path may be
        // misspelt, so the read goes on as it would without `has_more`.
        if lacks_flag {
            self.check_end(head, root, page, false)?;
            if self.has_seen_flag {
                return Ok(None);
            }
        }
        let has_more = has_more.is_some();
        self.has_seen_flag |= has_more;
        let Some(next) = self.apply_paginate(request, head, root, has_more)? else {
            self.check_end(head, root, page, has_more)?;
            return Ok(None);
        };
        self.is_probing = !has_more && self.is_at_total() && self.is_paged_by_number();
        if self.is_probing {
            self.check_end(head, root, page, false)?;
        }
        let is_new = self.request_hashes.insert(hash_of(&next));
        let is_stuck = !is_new || self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW;
        if is_empty && !has_more && is_stuck {
            self.check_end(head, root, page, false)?;
            return Ok(None);
        }
        if !is_new {
            return Err(Error::new("its cursor or link leads to a page that was read already")
                .hint("check `paginate`; if this is how the API ends its pages, set `has_more`"));
        }
        Ok(Some(next))
    }

    /// Applies the `paginate` setting to `request`. `None` if the setting leads to no further page.
    fn apply_paginate(
        &self,
        mut request: Request,
        head: &ResponseHead,
        root: Option<&RawValue>,
        has_more: bool,
    ) -> Result<Option<Request>> {
        let next_pointer =
            self.next_pointer.as_ref().map(|location| location.read(head, root)).transpose()?;
        let next_pointer =
            next_pointer.filter(|value| !value.is_null() && *value != false && value != "");
        let link = match (&self.settings.paginate, next_pointer) {
            (Some(Paginate::LinkHeader), _) => indicators::next_link(head)?,
            (Some(Paginate::NextUrl(_)), Some(next_pointer)) => {
                Some(next_pointer.as_str().map(str::to_owned).ok_or_else(|| {
                    Error::new("`next_url` finds something other than a link")
                        .hint("check the path")
                })?)
            }
            (Some(Paginate::Cursor { param, .. }), Some(next_pointer)) => {
                request.set(param, next_pointer)?;
                return Ok(Some(request));
            }
            (Some(Paginate::Offset { .. } | Paginate::Page { .. }), _) => {
                let is_complete = self.empty_in_a_row > 0 || (self.is_at_total() && !self.was_full);
                self.set_position(&mut request)?;
                let is_stuck = self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW;
                return Ok(((has_more && !is_stuck) || !is_complete).then_some(request));
            }
            _ => None,
        };
        link.map(|link| follow_link(request, &head.url, &link, self.secrets)).transpose()
    }

    /// Whether the API is paged by an offset or a page number, and not by a link or a cursor.
    fn is_paged_by_number(&self) -> bool {
        matches!(self.settings.paginate, Some(Paginate::Offset { .. } | Paginate::Page { .. }))
    }

    fn is_at_total(&self) -> bool {
        self.expected_rows > 0 && self.rows == self.expected_rows
    }

    /// Called on what seems to be the last page. Fails if the response shows that there are more
    /// pages.
    fn check_end(
        &self,
        head: &ResponseHead,
        root: Option<&RawValue>,
        page: &Page,
        has_more: bool,
    ) -> Result<()> {
        let progress = ReadProgress {
            rows_and_pages: self.settings.total.is_none().then_some((self.rows, self.pages)),
            counts_links: !self.is_paged_by_number()
                && self.expected_rows == 0
                && (self.empty_in_a_row == 0 || self.pages == 1),
            is_first: self.pages == 1,
        };
        let indicator = match &self.settings.paginate {
            _ if has_more => Some("`has_more`".to_owned()),
            Some(Paginate::None) => None,
            // A response with no list of rows is itself a row, so its members say nothing about
            // paging.
            _ if page.rows.is_none() => {
                indicators::find_more_pages(head, Envelope::None, progress)?
            }
            _ => {
                let json = root.map(|root| Envelope::Json(root, self.shape.rows.as_deref()));
                indicators::find_more_pages(
                    head,
                    json.unwrap_or(Envelope::Xml(&page.xml_envelope)),
                    progress,
                )?
            }
        };
        let Some(indicator) = indicator else { return Ok(()) };
        let hint = match self.settings.paginate {
            None => "set `paginate`, or `paginate: none` if this one response holds all the rows",
            Some(_) => {
                "check `paginate` and `has_more`; set `total: none` to ignore the totals in the response"
            }
        };
        Err(Error::new(format!(
            "{indicator} shows that there are more pages, and `paginate` does not lead to them"
        ))
        .of_kind(ErrorKind::NeedsSourceSetting)
        .hint(hint))
    }
}

/// The error for a paging setting whose location holds no usable value.
fn not_found(message: &str) -> Error {
    Error::new(message).hint("check the path; a header is written header:NAME")
}

/// The request for a next link, which must stay on the host of `request`. If the link leaves out a
/// credential that `request` has in its query, the credential is added.
fn follow_link(request: Request, base: &Url, link: &str, secrets: &Secrets) -> Result<Request> {
    let mut url = base
        .join(link)
        .map_err(|_| Error::new("its next link is not a URL").hint("check `paginate`"))?;
    if url.origin() != request.url.origin() {
        let host = url.origin().ascii_serialization();
        return Err(Error::new(format!("its next link leads to another host, {host}"))
            .hint("if the API is there, put that address into `url`; or page by `cursor`, `offset` or `page`"));
    }
    for (name, value) in request.url.query_pairs().filter(|(_, value)| secrets.is_credential(value))
    {
        if url.query_pairs().all(|(other, _)| other != name) {
            url.query_pairs_mut().append_pair(&name, &value);
        }
    }
    Ok(request.redirected(url, true))
}

fn hash_of(request: &Request) -> blake3::Hash {
    blake3::hash(format!("{} {}", request.url, request.body().unwrap_or_default()).as_bytes())
}
