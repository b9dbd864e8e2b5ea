//! Walking the pages of a list.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use async_stream::try_stream;
use futures_util::Stream;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::cell::WireRecord;
use super::fault::Cause;
use super::{Airtable, formula};
use crate::destination::Query;
use crate::error::{Error, Result};
use crate::model::{Field, FieldId, ViewId};

const MAX_RESTARTS: usize = 3;
const MAX_PAGES: usize = 100_000;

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

impl Airtable {
    /// A walk is no snapshot: it can repeat a record, and starts again when its offset expires.
    pub(super) fn pages<'a, T: 'a>(
        &'a self,
        query: Query<'a>,
        decode: fn(WireRecord, &[&Field]) -> Result<T>,
    ) -> impl Stream<Item = Result<Vec<T>>> + 'a {
        let Query { table, select, view, fields, count_comments } = query;
        try_stream! {
            let typed: Vec<&Field> = fields.iter().filter_map(|id| table.field(*id)).collect();
            let mut seen = HashSet::new();
            for filter_by_formula in formula::filters(table, select) {
                let counts = count_comments && !self.refuses_counts.load(Ordering::Relaxed);
                let mut request = ListRequest {
                    return_fields_by_field_id: true,
                    fields,
                    record_metadata: counts.then_some(["commentCount"]),
                    view,
                    filter_by_formula,
                    offset: None,
                };
                let mut walk = Walk::default();
                while let Some(records) = self.next_page(&query, &mut request, &mut walk).await? {
                    let fresh = records.into_iter().filter(|record| seen.insert(record.id.clone()));
                    yield fresh.map(|record| decode(record, &typed)).collect::<Result<Vec<_>>>()?;
                }
            }
        }
    }

    async fn next_page(
        &self,
        query: &Query<'_>,
        request: &mut ListRequest<'_>,
        walk: &mut Walk,
    ) -> Result<Option<Vec<WireRecord>>> {
        if walk.pages > 0 && request.offset.is_none() {
            return Ok(None);
        }
        let what = || format!("read table {}", query.table.name);
        let path = ["v0", &self.address.base, query.table.id.as_str(), "listRecords"];
        let page: Page = loop {
            match self.fetch(|| self.client.request(Method::POST, &path).json(request)).await {
                Ok(page) => break page,
                Err(fault)
                    if fault.cause == Cause::OffsetExpired && walk.restarts < MAX_RESTARTS =>
                {
                    walk.restarts += 1;
                    request.offset = None;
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
        Ok(Some(page.records))
    }
}

#[derive(Default)]
struct Walk {
    pages: usize,
    restarts: usize,
}
