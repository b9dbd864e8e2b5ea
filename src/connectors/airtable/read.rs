//! Walking the pages of a list, several walks at once.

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
/// Keeps the rate limit in use while a page takes up to 0.8 s.
const WALKS_AT_ONCE: usize = 4;
/// Reading in parts costs about three more calls, which so few pages are not worth.
const FEW_PAGES: f64 = 4.0;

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
}

struct Walk<'a> {
    request: ListRequest<'a>,
    pages: usize,
    restarts: usize,
}

impl Airtable {
    /// A walk is no snapshot: it can repeat a record, and starts again when its offset expires.
    /// With `may_split`, a long table is read in parts, which loses its order.
    pub(super) fn pages<'a, T: 'a>(
        &'a self,
        query: Query<'a>,
        may_split: bool,
        decode: fn(WireRecord, &[&Field]) -> Result<T>,
    ) -> impl Stream<Item = Result<Vec<T>>> + 'a {
        try_stream! {
            let typed: Vec<&Field> = query.fields.iter().filter_map(|id| query.table.field(*id)).collect();
            let filters = formula::filters(query.table, query.select).into_iter();
            let mut waiting: VecDeque<Walk<'_>> = filters.map(|it| self.walk(query, it)).collect();
            let mut may_split = may_split && matches!(query.select, Select::All);
            let (mut going, mut seen) = (FuturesOrdered::new(), HashSet::new());
            loop {
                let due = waiting.drain(..waiting.len().min(WALKS_AT_ONCE - going.len()));
                going.extend(due.map(|walk| self.next_page(query, walk)));
                let Some((walk, records)) = going.try_next().await? else { break };
                match walk.request.offset {
                    Some(_) if may_split && has_far_to_go(walk.pages, &records) => {
                        may_split = false;
                        waiting.extend(formula::parts().map(|part| self.walk(query, Some(part))));
                    }
                    Some(_) => waiting.push_front(walk),
                    None => {}
                }
                let fresh = records.into_iter().filter(|record| seen.insert(record.id.clone()));
                yield fresh.map(|record| decode(record, &typed)).collect::<Result<Vec<_>>>()?;
            }
        }
    }

    fn walk<'a>(&self, query: Query<'a>, filter_by_formula: Option<String>) -> Walk<'a> {
        let counts = query.count_comments && !self.refuses_counts.load(Ordering::Relaxed);
        let request = ListRequest {
            return_fields_by_field_id: true,
            fields: query.fields,
            record_metadata: counts.then_some(["commentCount"]),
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
        let (request, what) = (&mut walk.request, || format!("read table {}", query.table.name));
        let path = ["v0", &self.address.base, query.table.id.as_str(), "listRecords"];
        let page: Page = loop {
            match self.fetch(|| self.client.request(Method::POST, &path).json(request)).await {
                Ok(page) => break page,
                Err(fault)
                    if fault.cause == Cause::OffsetExpired && walk.restarts < MAX_RESTARTS =>
                {
                    walk.restarts += 1;
                    (request.offset, walk.pages) = (None, 0);
                }
                // Whether counting needs the scope of comments is not known.
                Err(fault)
                    if fault.cause == Cause::Forbidden
                        && request.record_metadata.take().is_some() =>
                {
                    self.refuses_counts.store(true, Ordering::Relaxed);
                    request.offset = None;
                }
                Err(fault) => return Err(fault.while_trying(&what(), "data.records:read")),
            }
        };
        walk.pages += 1;
        if walk.pages > MAX_PAGES || (page.offset.is_some() && page.offset == request.offset) {
            return Err(
                Error::new(format!("cannot {}: its pages never end", what())).hint("try again")
            );
        }
        request.offset = page.offset;
        Ok((walk, page.records))
    }
}

/// Ids are random, so where they come in order, the last one tells what share of the table has been
/// read. A wrong guess costs only time or calls.
fn has_far_to_go(pages: usize, page: &[WireRecord]) -> bool {
    const DIGITS: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let Some(last) = page.last().filter(|_| page.is_sorted_by_key(|record| &record.id)) else {
        return pages >= 2;
    };
    let digits = last.id.as_str().chars().skip(3).filter_map(|digit| DIGITS.find(digit));
    let share: f64 = digits.zip(1..4).map(|(digit, place)| digit as f64 / 62f64.powi(place)).sum();
    pages as f64 * (1.0 - share) > FEW_PAGES * share
}
