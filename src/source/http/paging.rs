//! Goes from page to page, and tells the end of the data from a read that stopped short.

use std::collections::HashSet;

use serde_json::value::RawValue;
use url::Url;

use super::page::{Page, Shape};
use super::request::Request;
use super::signs;
use super::web::Head;
use crate::config::{Format, Http, Paginate, Secrets};
use crate::error::{Error, Result};
use crate::source::builder::SheetBuilder;
use crate::source::format::path::Path;
use crate::source::format::{Document, raw};
use crate::text::count;

const MAX_PAGES: usize = 100_000;
/// Some APIs send an empty page in the middle, and others a next link for ever.
const MAX_EMPTY_IN_A_ROW: usize = 10;

pub struct Walk<'a> {
    settings: &'a Http,
    shape: Shape<'a>,
    /// The paths to the next page's link or cursor, to `has_more` and to `total`.
    pointer: Option<Path>,
    has_more: Option<Path>,
    total: Option<Path>,
    pub pages: usize,
    pub rows: usize,
    empty_in_a_row: usize,
    /// The largest so far: a row that goes while we read can move another onto a page already read.
    promised: usize,
    asked: HashSet<blake3::Hash>,
    seen: HashSet<blake3::Hash>,
}

impl<'a> Walk<'a> {
    pub fn new(settings: &'a Http, wanted: &'a [String]) -> Result<Self> {
        let path = |setting, text: Option<&String>| {
            text.map(|text| Path::parse(setting, text)).transpose()
        };
        let pointer = match &settings.paginate {
            Some(Paginate::NextUrl(text)) => path("next_url", Some(text))?,
            Some(Paginate::Cursor { path: text, .. }) => path("cursor.path", Some(text))?,
            _ => None,
        };
        Ok(Self {
            settings,
            shape: Shape::new(settings, wanted),
            pointer,
            has_more: path("has_more", settings.has_more.as_ref())?,
            total: path("total", settings.total.as_ref())?,
            pages: 0,
            rows: 0,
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
            Some(Paginate::Offset { param, .. }) => request.set(param, self.rows.into()),
            Some(Paginate::Page { param, first }) => {
                request.set(param, (*first as usize + self.pages).into())
            }
            _ => Ok(()),
        }
    }

    /// Takes in the reply to `request`. Gives it back unless it is empty, with the next request if there is one.
    pub fn turn(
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
            _ => None,
        };
        let page = match root {
            Some(root) => self.shape.of_json(root, is_first)?,
            None if is_blank && (format != Format::Json || head.is_without_content) => {
                Page { rows: Some(0), hash: blake3::hash(&[]) }
            }
            None if [&self.pointer, &self.has_more, &self.total].iter().any(|it| it.is_some()) => {
                return Err(Error::new(
                    "the reply is not one JSON document, so no path can be read in it",
                )
                .hint("check `url`, or page by `link_header`, `offset` or `page`"));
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
        // The only reply is kept even so, since its header is checked against the mapping.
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
        let truth = |text: &str| match text {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        };
        let has_more = read(
            self.has_more.as_ref(),
            root,
            truth,
            "`has_more` finds no true or false",
            !is_empty,
        )?;
        let is_needed = self.pages == 1 && !is_empty;
        let total = read(
            self.total.as_ref(),
            root,
            |it| it.parse().ok(),
            "`total` finds no count",
            is_needed,
        )?;
        self.promised = self.promised.max(total.unwrap_or(0));
        if has_more == Some(false) {
            return Ok(None);
        }
        let has_more = has_more.is_some();
        let Some(next) = self.following(request, head, root, has_more)? else {
            return self.check_end(head, root, page, has_more).map(|()| None);
        };
        let is_new = self.asked.insert(hash_of(&next));
        match () {
            () if is_empty
                && !has_more
                && (!is_new || self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW) =>
            {
                Ok(None)
            }
            () if is_new => Ok(Some(next)),
            () => Err(Error::new("its cursor or link leads to a page that was read already")
                .hint("check `paginate`; if this is how the API ends its pages, set `has_more`")),
        }
    }

    fn following(
        &self,
        mut request: Request,
        head: &Head,
        root: Option<&RawValue>,
        has_more: bool,
    ) -> Result<Option<Request>> {
        let pointer = self
            .pointer
            .as_ref()
            .zip(root)
            .map(|(path, root)| path.last(root))
            .transpose()?
            .flatten();
        let pointer = pointer.filter(|it| !matches!(it.get(), "null" | "false" | "\"\""));
        let link = match (&self.settings.paginate, pointer) {
            (Some(Paginate::LinkHeader), _) => signs::next_link(head)?,
            (Some(Paginate::NextUrl(_)), Some(pointer)) => {
                Some(raw::scalar(pointer).ok_or_else(|| {
                    Error::new("`next_url` finds something other than a link")
                        .hint("check the path")
                })?)
            }
            (Some(Paginate::Cursor { param, .. }), Some(pointer)) => {
                request.set(param, serde_json::from_str(pointer.get()).map_err(raw::broken)?)?;
                return Ok(Some(request));
            }
            (Some(Paginate::Offset { .. } | Paginate::Page { .. }), _) => {
                let is_complete =
                    self.empty_in_a_row > 0 || (self.promised > 0 && self.rows == self.promised);
                self.number(&mut request)?;
                let is_stuck = self.empty_in_a_row >= MAX_EMPTY_IN_A_ROW;
                return Ok(((has_more && !is_stuck) || !is_complete).then_some(request));
            }
            _ => None,
        };
        link.map(|link| follow(request, &head.url, &link)).transpose()
    }

    /// Fails if the reply shows that there is more, though `paginate` finds no way to it.
    fn check_end(
        &self,
        head: &Head,
        root: Option<&RawValue>,
        page: &Page,
        has_more: bool,
    ) -> Result<()> {
        let sign = match &self.settings.paginate {
            _ if has_more => Some("`has_more`".to_owned()),
            None => signs::of_more(head, root.filter(|_| page.rows.is_some()), page.rows)?,
            Some(Paginate::None | Paginate::Offset { .. } | Paginate::Page { .. }) => None,
            Some(_) if self.empty_in_a_row > 0 || self.promised > 0 => None,
            Some(_) => signs::of_more(head, root, None)?,
        };
        sign.map_or(Ok(()), |sign| {
            Err(Error::new(format!(
                "{sign} shows that there are more pages, and `paginate` does not lead to them"
            ))
            .hint(match self.settings.paginate {
                None => "set `paginate`; `paginate: none` says that this one reply is all",
                Some(_) => "check `paginate`, and `has_more`",
            }))
        })
    }
}

/// The value at `path`, if there is a path.
fn read<T>(
    path: Option<&Path>,
    root: Option<&RawValue>,
    parse: impl Fn(&str) -> Option<T>,
    complaint: &str,
    is_needed: bool,
) -> Result<Option<T>> {
    let Some((path, root)) = path.zip(root) else { return Ok(None) };
    match path.last(root)?.and_then(raw::scalar).and_then(|text| parse(&text)) {
        None if is_needed => Err(Error::new(complaint).hint("check the path")),
        value => Ok(value),
    }
}

/// A link stays on the request's host, and gets the credentials in the query that it leaves out.
fn follow(request: Request, base: &Url, link: &str) -> Result<Request> {
    let mut url = base
        .join(link)
        .map_err(|_| Error::new("its next link is not a URL").hint("check `paginate`"))?;
    if url.origin() != request.url.origin() {
        let host = url.origin().ascii_serialization();
        return Err(Error::new(format!("its next link leads to another host, {host}"))
            .hint("if the API is there, put that address into `url`; or page by `cursor`, `offset` or `page`"));
    }
    for (name, value) in request.url.query_pairs().filter(|(name, _)| Secrets::is_secret_name(name))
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
