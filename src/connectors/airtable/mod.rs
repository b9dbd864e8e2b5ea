//! Airtable's Web API.

mod build;
mod cell;
mod comments;
mod dialect;
mod export;
mod fault;
mod feed;
mod files;
mod formula;
mod read;
#[cfg(test)]
mod recordings;
mod schema;
mod scopes;
mod settings;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use reqwest::header::AUTHORIZATION;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use url::Url;

use super::{Batch, Destination, Download, Exported, Feed, Query, SchemaWriter, WriteOutcome};
use crate::error::{Error, Result};
use crate::http::{Client, Limiter, Permit, non_blank, retry};
use crate::model::{
    Address, Comment, Event, Events, File, Limits, Problem, Record, RecordId, Schema, Table,
};
use fault::{Cause, Fault};

pub use dialect::{AirtableDialect, is_id};
pub use settings::{Settings, SourceSettings, TOKEN};

/// The number of records that every Airtable server accepts in one write.
const SAFE_BATCH: usize = 10;
/// The number of records that current servers accept in one create.
const CREATE_BATCH: usize = 25;
/// The number of records in one page of a list.
const PAGE: usize = 100;
/// The wait before each retry of a read that failed in the network or on the server.
const READ_RETRIES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_millis(750), Duration::from_secs(2)];

/// A client for one Airtable base.
pub struct Airtable {
    address: Address,
    settings: Settings,
    client: Client,
    /// The root URL for uploads, which Airtable serves on a separate host.
    uploads: Url,
    limiter: Arc<Limiter>,
    events: Events,
    calls: AtomicUsize,
    /// Whether the server has refused a read that asked for the number of comments.
    refuses_counts: AtomicBool,
    /// How many times in a row the server has refused to list comments.
    comment_refusals: AtomicUsize,
}

impl Airtable {
    /// `limiter` is shared with everything else that calls this base.
    pub fn new(
        address: Address,
        settings: Settings,
        limiter: Arc<Limiter>,
        events: Events,
    ) -> Result<Self> {
        let token = non_blank(settings.token.as_ref()).ok_or_else(|| {
            Error::new("there is no Airtable token").hint(
                "make one at https://airtable.com/create/tokens, \
                 and set AIRTABLE_TOKEN in the environment or in a file `.env` beside the config",
            )
        })?;
        let client = Client::new(
            &settings.api_base_url,
            &[(AUTHORIZATION, format!("Bearer {token}"))],
            &[token],
            settings.timeout,
        )?;
        let uploads = files::upload_root(&settings.api_base_url);
        Ok(Self {
            address,
            settings,
            client,
            uploads,
            limiter,
            events,
            calls: <_>::default(),
            refuses_counts: <_>::default(),
            comment_refusals: <_>::default(),
        })
    }

    /// Sends one request, without retrying. A fault that concerns the whole base is passed on to the limiter.
    async fn call<T: DeserializeOwned>(
        &self,
        permit: Permit,
        request: RequestBuilder,
    ) -> Result<T, Fault> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let fault = match self.client.send(request).await {
            Ok(response) => match fault::parse(&response, &self.client) {
                Ok(body) => return Ok(body),
                Err(fault) => fault,
            },
            Err(no_response) => fault::of_no_response(&no_response, self.client.root()),
        };
        match fault.cause {
            Cause::RateLimit => {
                let time = self.settings.rate_limit_backoff;
                if self.limiter.back_off(&permit, time) {
                    (self.events)(Event::Waiting {
                        reason: "Airtable's rate limit was hit".to_owned(),
                        time: Some(time),
                    });
                }
            }
            Cause::Quota => self.limiter.close(fault.error.clone()),
            Cause::Unavailable(time) => self.limiter.pause(time.unwrap_or(READ_RETRIES[0])),
            _ => {}
        }
        Err(fault)
    }

    async fn call_when_permitted<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Fault> {
        let permit = self.permit().await.map_err(|error| Fault { cause: Cause::Quota, error })?;
        self.call(permit, request).await
    }

    async fn permit(&self) -> Result<Permit> {
        self.limiter.permit(self.settings.request_interval).await
    }

    /// Sends a request that is safe to repeat, and retries it after a temporary failure.
    async fn fetch<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, Fault> {
        let mut waits = READ_RETRIES.into_iter();
        let mut rate_limit_retries = 0..self.settings.rate_limit_max_retries;
        let wait_after = |result: &Result<T, Fault>| match result.as_ref().err()?.cause {
            // The limiter does the waiting.
            Cause::RateLimit => rate_limit_retries.next().map(|_| Duration::ZERO),
            Cause::Unavailable(_) | Cause::Unclear => waits.next(),
            _ => None,
        };
        retry(|_| self.call_when_permitted(request()), wait_after).await
    }
}

#[async_trait]
impl Destination for Airtable {
    fn address(&self) -> &Address {
        &self.address
    }

    fn limits(&self) -> Limits {
        let batch_size = self.settings.batch_size.unwrap_or(CREATE_BATCH);
        Limits {
            creates_per_call: batch_size,
            writes_per_call: batch_size.min(SAFE_BATCH),
            ids_per_read: PAGE,
            keys_per_read: formula::KEYS_PER_READ,
            // Enough to use the full rate limit as long as a response takes at most 1.6 s.
            calls_in_flight: 8,
            largest_upload: files::LARGEST_UPLOAD,
            interval: self.settings.request_interval,
            retries: self.settings.rate_limit_max_retries,
            settle: self.settings.settle,
        }
    }

    fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }

    async fn schema(&self) -> Result<Schema> {
        let path = ["v0", "meta", "bases", &self.address.base, "tables"];
        let response: schema::Response =
            self.fetch(|| self.client.request(Method::GET, &path)).await.map_err(|fault| {
                fault.while_trying(
                    &format!("read the schema of base {}", self.address.base),
                    "schema.bases:read",
                )
            })?;
        Ok(response.into())
    }

    fn read<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Record>>> {
        Box::pin(self.pages(query, true, cell::WireRecord::decode))
    }

    fn export<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Exported>>> {
        Box::pin(self.pages(query, query.view.is_none(), export::export))
    }

    fn schema_writer(&self) -> Result<&dyn SchemaWriter> {
        Ok(self)
    }

    async fn missing_rights(&self) -> Vec<Problem> {
        self.missing_scopes().await
    }

    fn feed(&self) -> Option<&dyn Feed> {
        Some(self)
    }

    async fn ready(&self) -> Result<Duration> {
        Ok(self.permit().await?.gap())
    }

    async fn close(&self) {
        self.limiter.drain().await;
    }

    fn pauses(&self) -> usize {
        self.limiter.back_offs()
    }

    async fn write(&self, table: &Table, batch: &Batch) -> WriteOutcome {
        self.send_batch(self.limiter.granted(self.settings.request_interval), table, batch).await
    }

    async fn comments(&self, table: &Table, record: &RecordId) -> Result<Option<Vec<Comment>>> {
        self.list_comments(table, record).await
    }

    async fn download(&self, file: &File) -> Result<Download> {
        self.fetch_file(file).await
    }
}
