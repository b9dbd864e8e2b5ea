//! Reads rows, and makes sure that they are up to date. Reads are served by replicas, and a replica that lags
//! still responds with 200.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use indexmap::IndexSet;
use reqwest::Method;
use serde_json::Value as Json;

use super::cell::{self, Handle};
use super::fault::{self, Cause, Fault};
use super::schema::api_name;
use super::{Socrata, filter};
use crate::connectors::Query;
use crate::error::{Error, Result};
use crate::http::Response;
use crate::model::{Event, Field, Record, Select, Sheet, Table, Value};

const PAGE: usize = 25_000;
const MAX_RESTARTS: usize = 3;
const LAST_WRITE_HEADER: &str = "x-soda2-truth-last-modified";

impl Socrata {
    pub(super) async fn rows(
        &self,
        Query { table, select, fields, .. }: Query<'_>,
    ) -> Result<Vec<Record>> {
        let fields: IndexSet<_> = fields.iter().chain(&table.identifier).collect();
        let fields: Vec<&Field> = fields.into_iter().filter_map(|id| table.field(*id)).collect();
        let mut records = Vec::new();
        for filter in filter::filters(table, select) {
            let mut restarts = 0..MAX_RESTARTS;
            records.extend(loop {
                match self.walk(table, &fields, filter.as_deref()).await {
                    Ok(Some(records)) => break records,
                    Ok(None) if restarts.next().is_some() => {}
                    Ok(None) => {
                        return Err(Error::new(format!(
                            "{} keeps changing while it is read",
                            table.name
                        ))
                        .hint("try again when nothing else writes to it"));
                    }
                    Err(fault) => return Err(fault.while_trying(&format!("read {}", table.name))),
                }
            });
        }
        let requested_ids: Option<HashSet<_>> =
            if let Select::Ids(ids) = select { Some(ids.iter().collect()) } else { None };
        let mut seen = HashSet::new();
        records.retain(|record: &Record| {
            requested_ids.as_ref().is_none_or(|ids| ids.contains(&record.id))
                && seen.insert(record.id.clone())
        });
        Ok(records)
    }

    /// Reads the rows in the order of `:id`, starting each page after the previous page's last id.
    /// Returns `None` if the dataset changed during the read.
    async fn walk(
        &self,
        table: &Table,
        fields: &[&Field],
        filter: Option<&str>,
    ) -> Result<Option<Vec<Record>>, Fault> {
        let columns =
            fields.iter().map(|field| format!(",`{}`", api_name(field))).collect::<String>();
        // The column names of a wide dataset would not fit in a URL.
        let select =
            if columns.len() > 1000 { "*,:id".to_owned() } else { format!(":id{columns}") };
        let mut records = Vec::new();
        let mut after: Option<String> = None;
        let mut first_page_last_write = None;
        loop {
            let tests: Vec<String> = filter
                .map(str::to_owned)
                .into_iter()
                .chain(after.as_ref().map(|id| format!(":id > {}", filter::literal(id))))
                .collect();
            let mut query = vec![
                ("$select", select.clone()),
                ("$order", ":id".to_owned()),
                ("$limit", PAGE.to_string()),
            ];
            if !tests.is_empty() {
                query.push(("$where", tests.join(" AND ")));
            }
            let response = self.fresh_page(table, &query).await?;
            let last_write = response.headers.get(LAST_WRITE_HEADER).cloned();
            if *first_page_last_write.get_or_insert_with(|| last_write.clone()) != last_write {
                return Ok(None);
            }
            let rows: Vec<HashMap<CompactString, Json>> = fault::parse(&response)?;
            let unreadable = |what: &str| {
                fault::new(
                    Cause::Refused,
                    what,
                    &response,
                    "if a column's type was just changed, try again",
                )
            };
            for row in &rows {
                records.push(record(table, fields, row).map_err(|what| unreadable(&what))?);
            }
            if rows.len() < PAGE {
                return Ok(Some(records));
            }
            let last_id = rows.last().and_then(|row| cell::text_of(row.get(":id")?));
            if last_id.is_none() {
                return Ok(Some(records));
            }
            if last_id == after || records.len() > 4 * Sheet::MAX_ROWS {
                return Err(unreadable("the server keeps returning more pages"));
            }
            after = last_id;
            (self.events)(Event::Reading { table: table.name.clone(), records: records.len() });
        }
    }

    /// Requests one page, and repeats the request until the replica has caught up with the last write.
    async fn fresh_page(&self, table: &Table, query: &[(&str, String)]) -> Result<Response, Fault> {
        let path = ["resource", &format!("{}.json", table.id)];
        let mut backoff = self.backoff();
        let mut is_replicated = false;
        let mut has_reported_wait = false;
        loop {
            let response =
                self.fetch(|| self.client.request(Method::GET, &path).query(query)).await?;
            match is_fresh(&response) {
                Some(true) => return Ok(response),
                None if is_replicated => return Ok(response),
                // The page may have been read before replication finished, so it is requested again.
                None if self.is_replicated(table).await? => {
                    is_replicated = true;
                    continue;
                }
                _ => {}
            }
            if !has_reported_wait {
                has_reported_wait = true;
                (self.events)(Event::Waiting {
                    reason: "Socrata's reads are behind its writes".to_owned(),
                    time: None,
                });
            }
            if !backoff.sleep(None).await {
                return Err(fault::new(
                    Cause::Busy,
                    "its rows are still older than its last write",
                    &response,
                    "try again later, or raise `timeout_ms`",
                ));
            }
        }
    }

    /// Whether the replicas are up to date. If the server does not say, they are assumed to be.
    async fn is_replicated(&self, table: &Table) -> Result<bool, Fault> {
        match self.get(&["api", "views", table.id.as_str(), "replication.json"]).await {
            Ok(state) => Ok(state["read_replication_up_to_date"] != false),
            Err(fault) if matches!(fault.cause, Cause::Missing | Cause::Refused) => Ok(true),
            Err(fault) => Err(fault),
        }
    }
}

/// Whether the response is up to date, or `None` if its headers do not say. Comparing the two dates in the
/// headers would not help, because both come from the replica.
fn is_fresh(response: &Response) -> Option<bool> {
    let is_out_of_date = response.headers.get("x-soda2-data-out-of-date")?.to_str().ok()?;
    Some(!is_out_of_date.eq_ignore_ascii_case("true"))
}

fn record(
    table: &Table,
    fields: &[&Field],
    row: &HashMap<CompactString, Json>,
) -> Result<Record, String> {
    let system_id = row.get(":id").and_then(cell::text_of).ok_or("a row has no `:id`")?;
    let cell = |field: &&Field| {
        let value = row
            .get(api_name(field))
            .map_or(Some(Value::Empty), |json| cell::decode(field.kind, json));
        Ok((
            field.id,
            value.ok_or_else(|| {
                format!("{} of row {system_id} does not hold a {} value", field.name, field.kind)
            })?,
        ))
    };
    let cells = fields
        .iter()
        .map(cell)
        .collect::<Result<crate::model::Cells, String>>()?
        .filter(|_, value| !value.is_empty());
    let identifier = table.identifier.and_then(|id| cells.value(id).as_text());
    Ok(Record {
        id: identifier.map_or(Handle::System(&system_id), Handle::Identifier).record(table.id),
        cells,
        comments: Some(0),
    })
}
