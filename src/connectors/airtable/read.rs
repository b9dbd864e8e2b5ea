//! Reads a table's records page by page, following several filtered lists at once.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::Ordering;

use async_stream::try_stream;
use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, TryStreamExt};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::cell::WireRecord;
use super::fault::Cause;
use super::{Airtable, formula};
use crate::connectors::Query;
use crate::error::{Error, Result};
use crate::model::{Field, FieldId, Select, ViewId};

const MAX_RESTARTS: usize = 3;
const MAX_PAGES: usize = 100_000;
/// Enough to use the full rate limit as long as a page takes at most 0.8 s.
const WALKS_AT_ONCE: usize = 4;
/// A read is split only if more than this many pages remain, because splitting costs about three extra calls.
const MIN_PAGES_TO_SPLIT: f64 = 4.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListRequest<'a> {
    return_fields_by_field_id: bool,
    fields: &'a [FieldId],
    #[serde(skip_serializing_if = "Option::is_none")]
    record_metadata: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    view: Option<ViewId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter_by_formula: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
}

#[derive(Deserialize)]
pub struct Page {
    pub records: Vec<WireRecord>,
    pub offset: Option<String>,
    /// Present if the response is partial, as when the token's user may not see some cells.
    pub details: Option<serde_json::Value>,
}

/// The progress through the pages of one list request.
struct Walk<'a> {
    request: ListRequest<'a>,
    pages: usize,
    restarts: usize,
}

impl Airtable {
    /// Streams the query's records, each once. A walk is not a consistent view of the table: it can repeat a
    /// record, and it starts again if its offset expires.
    ///
    /// With `may_split`, a long table is read as several partitions at once, which loses the table's order.
    pub(super) fn pages<'a, T: 'a>(
        &'a self,
        query: Query<'a>,
        may_split: bool,
        decode: fn(WireRecord, &[&Field]) -> Result<T>,
    ) -> impl Stream<Item = Result<Vec<T>>> + 'a {
        try_stream! {
            let fields: Vec<&Field> = query.fields.iter().filter_map(|id| query.table.field(*id)).collect();
            let filters = formula::filters(query.table, query.select).into_iter();
            let mut waiting: VecDeque<Walk<'_>> = filters.map(|filter| self.walk(query, filter)).collect();
            let mut may_split = may_split && matches!(query.select, Select::All);
            let mut in_flight = FuturesOrdered::new();
            let mut seen = HashSet::new();
            loop {
                let to_start = waiting.drain(..waiting.len().min(WALKS_AT_ONCE - in_flight.len()));
                in_flight.extend(to_start.map(|walk| self.next_page(query, walk)));
                let Some((walk, records)) = in_flight.try_next().await? else { break };
                match walk.request.offset {
                    Some(_) if may_split && is_worth_splitting(walk.pages, &records) => {
                        may_split = false;
                        waiting.extend(formula::partitions().map(|filter| self.walk(query, Some(filter))));
                    }
                    Some(_) => waiting.push_front(walk),
                    None => {}
                }
                let unseen = records.into_iter().filter(|record| seen.insert(record.id.clone()));
                yield unseen.map(|record| decode(record, &fields)).collect::<Result<Vec<_>>>()?;
            }
        }
    }

    fn walk<'a>(&self, query: Query<'a>, filter_by_formula: Option<String>) -> Walk<'a> {
        let count_comments = query.count_comments && !self.refuses_counts.load(Ordering::Relaxed);
        let request = ListRequest {
            return_fields_by_field_id: true,
            fields: query.fields,
            record_metadata: count_comments.then_some(["commentCount"]),
            view: query.view,
            filter_by_formula,
            offset: None,
        };
        Walk { request, pages: 0, restarts: 0 }
    }

    async fn next_page<'a>(
        &self,
        query: Query<'a>,
        mut walk: Walk<'a>,
    ) -> Result<(Walk<'a>, Vec<WireRecord>)> {
        let request = &mut walk.request;
        let what = || format!("read table {}", query.table.name);
        let path = ["v0", &self.address.base, query.table.id.as_str(), "listRecords"];
        let page: Page = loop {
            match self.fetch(|| self.client.request(Method::POST, &path).json(request)).await {
                Ok(page) => break page,
                Err(fault)
                    if fault.cause == Cause::OffsetExpired && walk.restarts < MAX_RESTARTS =>
                {
                    walk.restarts += 1;
                    walk.pages = 0;
                    request.offset = None;
                }
                // It is not known whether counting comments needs the comments scope, so try again without counts.
                Err(fault)
                    if fault.cause == Cause::Forbidden && request.record_metadata.is_some() =>
                {
                    request.record_metadata = None;
                    self.refuses_counts.store(true, Ordering::Relaxed);
                    request.offset = None;
                }
                Err(fault) => return Err(fault.while_trying(&what(), "data.records:read")),
            }
        };
        if let Some(details) = &page.details {
            let message = self.client.redact(details["message"].as_str().unwrap_or("details"));
            return Err(Error::new(format!("cannot {}: Airtable marked its response as partial ({}), so cells may have been withheld", what(), crate::text::clip(&message, 100)))
        .hint("use a token whose user may see every field that the sync reads, or try again"));
        }
        walk.pages += 1;
        if walk.pages > MAX_PAGES || (page.offset.is_some() && page.offset == request.offset) {
            return Err(Error::new(format!(
                "cannot {}: the server keeps returning more pages",
                what()
            ))
            .hint("try again"));
        }
        request.offset = page.offset;
        Ok((walk, page.records))
    }
}

/// Guesses whether enough pages remain to make splitting the read worthwhile. Record ids are random, so if
/// a page is sorted by id, its last id shows what share of the table has been read. A wrong guess costs only
/// time or calls.
fn is_worth_splitting(pages: usize, page: &[WireRecord]) -> bool {
    const DIGITS: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let is_sorted = page.is_sorted_by_key(|record| &record.id);
    let last = match page.last() {
        Some(last) if is_sorted => last,
        _ => return pages >= 2,
    };
    let digits = last.id.as_str().chars().skip(3).filter_map(|digit| DIGITS.find(digit));
    let share: f64 = digits.zip(1..4).map(|(digit, place)| digit as f64 / 62f64.powi(place)).sum();
    pages as f64 * (1.0 - share) > MIN_PAGES_TO_SPLIT * share
}
