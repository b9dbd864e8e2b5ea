//! Goes from page to page, and tells the end of the data from a read that stopped short.

use std::collections::HashSet;

use serde_json::value::RawValue;
use url::Url;

use super::location::ResponseLocation;
use super::page::{Page, Shape};
use super::request::Request;
use super::response::Head;
use super::settings::Paginate;
use super::{Settings, signs};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::SheetBuilder;
use crate::formats::{Document, Format, raw};
use crate::secrets::Secrets;
use crate::text::count;

const MAX_PAGES: usize = 100_000;
/// Some APIs send an empty page in the middle, and others a next link for ever.
const MAX_EMPTY_IN_A_ROW: usize = 10;

pub struct Walk<'a> {
    settings: &'a Settings,
    secrets: &'a Secrets,
    shape: Shape<'a>,
    /// Of the next page's link or cursor.
    pointer: Option<ResponseLocation>,
    has_more: Option<ResponseLocation>,
    total: Option<ResponseLocation>,
    pub pages: usize,
    pub rows: usize,
    /// Whether `total` was reached by a full page. It may be a cap, or the size of a page, so one
    /// more is asked for, which may fail.
    pub is_probing: bool,
    /// Whether the last page had as many rows as any before it.
    was_full: bool,
    largest_page: usize,
    empty_in_a_row: usize,
    /// The largest so far: a row that goes while we read can move another onto a page already read.
    promised: usize,
    asked: HashSet<blake3::Hash>,
    seen: HashSet<blake3::Hash>,
}

impl<'a> Walk<'a> {
    pub fn new(settings: &'a Settings, secrets: &'a Secrets, wanted: &'a [String]) -> Result<Self> {
        let path = |setting, text: Option<&String>| {
            text.map(|text| ResponseLocation::parse(setting, text)).transpose()
        };
        let pointer = match &settings.paginate {
            Some(Paginate::NextUrl(text)) => path("next_url", Some(text))?,
            Some(Paginate::Cursor { path: text, .. }) => path("cursor.path", Some(text))?,
            _ => None,
        };
        Ok(Self {
            settings,
            secrets,
            shape: Shape::new(settings, wanted),
            pointer,
            has_more: path("has_more", settings.has_more.as_ref())?,
            total: path("total", settings.total.as_ref().filter(|it| *it != "none"))?,
            pages: 0,
            rows: 0,
            is_probing: false,
            was_full: false,
            largest_page: 0,
            empty_in_a_row: 0,
            promised: 0,
            asked: HashSet::new(),
            seen: HashSet::new(),
        })
    }

    pub fn first(&mut self, mut request: Request) -> Result<Request> {
        if let Some(Paginate::Offset { limit_param: Some(param), limit: Some(limit), .. }) =
            &self.settings.paginate
        {
            request.set(param, (*limit).into())?;
        }
        self.number(&mut request)?;
        self.asked.insert(hash_of(&request));
        Ok(request)
    }

    /// Sets the offset or the page's number, if the API goes by one.
    fn number(&self, request: &mut Request) -> Result<()> {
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

    /// Takes in the response to `request`. Gives it back unless it is empty, with the next request if there is one.
    pub fn advance(
        &mut self,
        request: Request,
        head: &Head,
        mut document: Document,
    ) -> Result<(Option<Document>, Option<Request>)> {
        let (is_first, is_blank) = (self.pages == 0, document.content().is_empty());
        let format = *self.shape.format.get_or_insert(document.format());
        document.layout.format = Some(format);
        let text =
            (format == Format::Json).then(|| document.text()).transpose()?.unwrap_or_default();
        let root = match raw::documents(&text)?[..] {
            [(_, root)] => Some(root),
            [_, _, ..] if is_first => {
                self.shape.format = Some(Format::Jsonl);
                None
            }
            _ => None,
        };
        let page = match root {
            Some(root) => self.shape.of_json(root, is_first)?,
            None if is_blank && (format != Format::Json || head.is_without_content) => {
                Page { rows: Some(0), hash: blake3::hash(&[]) }
            }
            None => self.shape.of_other(&document)?,
        };
        let is_empty = page.rows == Some(0);
        if !is_empty && !self.seen.insert(page.hash) {
            return Err(Error::new("it has the same rows as an earlier page").hint(
                "check `paginate`; if the API repeats its last page, set `has_more` or `total`",
            ));
        }
        (self.pages, self.rows) = (self.pages + 1, self.rows + page.rows.unwrap_or(1));
        self.empty_in_a_row = if is_empty { self.empty_in_a_row + 1 } else { 0 };
        self.largest_page = self.largest_page.max(page.rows.unwrap_or(1));
        self.was_full = page.rows == Some(self.largest_page);
        // A page that gets this far is data, so a fault from here on counts.
        self.is_probing = false;
        SheetBuilder::check_size(self.rows)?;

        let next = self.next(request, head, root, &page)?;
        if next.is_none() && self.rows < self.promised {
            let (rows, total) = (count(self.rows, "row"), self.promised);
            return Err(Error::new(format!("the pages end after {rows}, and `total` is {total}"))
                .hint("check `paginate`; if rows came or went meanwhile, try again"));
        }
        if next.is_some() && self.pages == MAX_PAGES {
            return Err(Error::new("there are more pages than the limit of 100,000")
                .hint("ask for larger pages"));
        }
        drop(text);
        document.layout.rows.clone_from(&self.shape.rows);
        // The only response is kept even so, since its header is checked against the mapping.
        let is_kept = !is_empty || (is_first && !is_blank);
        Ok((is_kept.then_some(document), next))
    }

    fn next(
        &mut self,
        request: Request,
        head: &Head,
        root: Option<&RawValue>,
        page: &Page,
    ) -> Result<Option<Request>> {
        let is_empty = self.empty_in_a_row > 0;
        let read =
            |location: &Option<ResponseLocation>,
             parse: fn(&str) -> Option<usize>,
             is_needed: bool,
             complaint: &str| {
                let Some(location) = location else { return Ok(None) };
                let found = location.read(head, root)?;
                match parse(found.to_string().trim_matches('"')) {
                    None if is_needed => Err(Error::new(complaint)
                        .hint("check the path; a header is written header:NAME")),
                    value => Ok(value),
                }
            };
        let truth = |text: &str| ["false", "true", "0", "1"].iter().position(|word| *word == text);
        let has_more = read(&self.has_more, truth, !is_empty, "`has_more` finds no true or false")?
            .map(|at| at % 2 == 1);
        let total = read(
            &self.total,
            |text| text.parse().ok(),
            self.pages == 1 && !is_empty,
            "`total` finds no count",
        )?;
        self.promised = self.promised.max(total.unwrap_or(0));
        if has_more == Some(false) {
            return Ok(None);
        }
        let has_more = has_more.is_some();
        let Some(next) = self.feed_state(request, head, root, has_more)? else {
            return self.check_end(head, root, page, has_more).map(|()| None);
        };
        self.is_probing = !has_more && self.is_at_total() && self.is_counted();
        if self.is_probing {
            self.check_end(head, root, page, false)?;
        }
        let is_new = self.asked.insert(hash_of(&next));
        match () {
            () if is_empty
                && !has_more
                && (!is_new || self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW) =>
            {
                self.check_end(head, root, page, false).map(|()| None)
            }
            () if is_new => Ok(Some(next)),
            () => Err(Error::new("its cursor or link leads to a page that was read already")
                .hint("check `paginate`; if this is how the API ends its pages, set `has_more`")),
        }
    }

    fn feed_state(
        &self,
        mut request: Request,
        head: &Head,
        root: Option<&RawValue>,
        has_more: bool,
    ) -> Result<Option<Request>> {
        let pointer =
            self.pointer.as_ref().map(|location| location.read(head, root)).transpose()?;
        let pointer = pointer.filter(|it| !it.is_null() && *it != false && it != "");
        let link = match (&self.settings.paginate, pointer) {
            (Some(Paginate::LinkHeader), _) => signs::next_link(head)?,
            (Some(Paginate::NextUrl(_)), Some(pointer)) => {
                Some(pointer.as_str().map(str::to_owned).ok_or_else(|| {
                    Error::new("`next_url` finds something other than a link")
                        .hint("check the path")
                })?)
            }
            (Some(Paginate::Cursor { param, .. }), Some(pointer)) => {
                request.set(param, pointer)?;
                return Ok(Some(request));
            }
            (Some(Paginate::Offset { .. } | Paginate::Page { .. }), _) => {
                let is_complete = self.empty_in_a_row > 0 || (self.is_at_total() && !self.was_full);
                self.number(&mut request)?;
                let is_stuck = self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW;
                return Ok(((has_more && !is_stuck) || !is_complete).then_some(request));
            }
            _ => None,
        };
        link.map(|link| follow(request, &head.url, &link, self.secrets)).transpose()
    }

    fn is_counted(&self) -> bool {
        matches!(self.settings.paginate, Some(Paginate::Offset { .. } | Paginate::Page { .. }))
    }

    fn is_at_total(&self) -> bool {
        self.promised > 0 && self.rows == self.promised
    }

    /// Fails if the response shows that there is more, though `paginate` finds no way to it.
    fn check_end(
        &self,
        head: &Head,
        root: Option<&RawValue>,
        page: &Page,
        has_more: bool,
    ) -> Result<()> {
        let read = signs::Read {
            rows_and_pages: self.settings.total.is_none().then_some((self.rows, self.pages)),
            heeds_links: !self.is_counted()
                && self.promised == 0
                && (self.empty_in_a_row == 0 || self.pages == 1),
            is_first: self.pages == 1,
        };
        let sign = match &self.settings.paginate {
            _ if has_more => Some("`has_more`".to_owned()),
            Some(Paginate::None) => None,
            _ => signs::of_more(head, root.filter(|_| page.rows.is_some()), read)?,
        };
        let hint = match self.settings.paginate {
            None => "set `paginate`; `paginate: none` says that this one response is all",
            Some(_) => {
                "check `paginate` and `has_more`; `total: none` says that the response's totals do not count"
            }
        };
        sign.map_or(Ok(()), |sign| {
            Err(Error::new(format!(
                "{sign} shows that there are more pages, and `paginate` does not lead to them"
            ))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint(hint))
        })
    }
}

/// A link stays on the request's host, and gets the credentials in the query that it leaves out.
fn follow(request: Request, base: &Url, link: &str, secrets: &Secrets) -> Result<Request> {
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
