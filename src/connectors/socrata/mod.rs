//! One dataset, through Socrata's SODA 2.1 and Views APIs.

mod build;
mod cell;
mod dialect;
mod fault;
mod filter;
mod lifecycle;
mod read;
mod schema;
mod settings;
mod write;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use reqwest::header::{AUTHORIZATION, HeaderName, LOCATION};
use reqwest::{Method, RequestBuilder};
use serde_json::Value as Json;

use super::{Batch, Destination, Query, SchemaWriter, WriteOutcome};
use crate::error::{Error, Result};
use crate::http::{Backoff, Client, Limiter, Response, non_blank, retry};
use crate::model::{Address, Events, Limits, Problem, Record, Schema, Table, TableId};
use fault::{Cause, Fault};

pub use dialect::is_dataset_id;
pub use settings::{CREDENTIALS, Settings};

const RETRIES: u32 = 3;

/// A client for one Socrata dataset.
pub struct Socrata {
    address: Address,
    settings: Settings,
    /// The dataset's id. If the sync creates the dataset, this is unset until the dataset exists.
    dataset: OnceLock<TableId>,
    client: Client,
    limiter: Arc<Limiter>,
    events: Events,
    calls: AtomicUsize,
}

impl Socrata {
    pub fn new(
        address: Address,
        settings: Settings,
        limiter: Arc<Limiter>,
        events: Events,
    ) -> Result<Self> {
        let (id, secret) = non_blank(settings.key_id.as_ref())
            .zip(non_blank(settings.key_secret.as_ref()))
            .ok_or_else(|| {
                Error::new("there is no Socrata API key").hint(
                    "make one under Developer Settings in your profile, and set SOCRATA_KEY_ID and \
                 SOCRATA_KEY_SECRET in the environment or in a file `.env` beside the config",
                )
            })?;
        let login = base64::prelude::BASE64_STANDARD.encode(format!("{id}:{secret}"));
        let app_token = non_blank(settings.app_token.as_ref());
        let mut headers = vec![(AUTHORIZATION, format!("Basic {login}"))];
        if let Some(token) = app_token {
            headers.push((HeaderName::from_static("x-app-token"), token.to_owned()));
        }
        let secrets: Vec<&str> = [login.as_str(), secret].into_iter().chain(app_token).collect();
        let client = Client::new(&settings.domain, &headers, &secrets, settings.timeout)?;
        let dataset =
            settings.dataset.as_deref().map_or_else(OnceLock::new, |id| TableId::from(id).into());
        Ok(Self { address, settings, dataset, client, limiter, events, calls: AtomicUsize::new(0) })
    }

    fn backoff(&self) -> Backoff {
        Backoff::lasting(self.settings.timeout)
    }

    /// Sends one request, without retrying. A 202 (accepted, but not finished) counts as success.
    async fn call(&self, request: RequestBuilder) -> Result<Response, Fault> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let response = self
            .client
            .send(request)
            .await
            .map_err(|no_response| fault::of_no_response(&no_response, self.client.root()))?;
        if (200..300).contains(&response.status) {
            return Ok(response);
        }
        let fault = fault::of_response(&response, &self.client);
        if fault.cause == Cause::Busy {
            self.limiter.pause(response.retry_after.unwrap_or(Duration::from_secs(1)));
        }
        Err(fault)
    }

    /// Sends a request that is safe to repeat. After a 202, polls until the work is finished. After a 503,
    /// retries for as long as `timeout_ms` allows.
    async fn fetch(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Fault> {
        let attempt = |previous: Option<Result<Response, Fault>>| {
            let accepted = previous.and_then(Result::ok);
            let request = accepted
                .and_then(|response| self.progress_request(&response))
                .unwrap_or_else(&request);
            async move {
                self.ready().await.map_err(|error| Fault { cause: Cause::Refused, error })?;
                self.call(request).await
            }
        };
        let mut backoff = self.backoff();
        let mut retries = 0..RETRIES;
        let wait_after = |result: &Result<Response, Fault>| match result {
            Ok(response) if response.status == 202 => backoff.next_wait(response.retry_after),
            Ok(_) => None,
            Err(fault) => match fault.cause {
                Cause::Unavailable => backoff.next_wait(None),
                Cause::Busy | Cause::Unclear => {
                    retries.next().map(|_| backoff.next_wait(None).unwrap_or_default())
                }
                _ => None,
            },
        };
        let response = retry(attempt, wait_after).await?;
        if response.status == 202 { Err(fault::unfinished(&response)) } else { Ok(response) }
    }

    /// A request for the progress of accepted work, if the 202 response gives a location on the same host.
    fn progress_request(&self, response: &Response) -> Option<RequestBuilder> {
        self.client.follow(response.headers.get(LOCATION)?.to_str().ok()?)
    }

    async fn get(&self, path: &[&str]) -> Result<Json, Fault> {
        fault::parse(&self.fetch(|| self.client.request(Method::GET, path)).await?)
    }

    /// Reads the dataset's metadata, which Socrata calls a view.
    async fn view(&self, dataset: TableId) -> Result<Json> {
        let view = self.get(&["api", "views", &format!("{dataset}.json")]).await;
        view.map_err(|mut fault| {
            if fault.cause == Cause::Missing && self.settings.create.is_some() {
                fault.error.hint = Some(
                    "an earlier apply created it; to create another, change `create.name`"
                        .to_owned(),
                );
            }
            fault.while_trying(&format!("read dataset {dataset}"))
        })
    }
}

#[async_trait]
impl Destination for Socrata {
    fn address(&self) -> &Address {
        &self.address
    }

    fn reaches(&self, table: TableId) -> bool {
        self.dataset.get() == Some(&table)
    }

    fn sibling(&self, table: TableId) -> Result<Option<Arc<dyn Destination>>> {
        let settings =
            Settings { dataset: Some(table.to_string()), create: None, ..self.settings.clone() };
        let limiter = Arc::clone(&self.limiter);
        let events = Arc::clone(&self.events);
        Ok(Some(Arc::new(Self::new(self.address.clone(), settings, limiter, events)?)))
    }

    fn adopt(&self, table: TableId) {
        self.dataset.get_or_init(|| table);
    }

    fn limits(&self) -> Limits {
        let rows = self.settings.batch_size as usize;
        Limits {
            creates_per_call: rows,
            writes_per_call: rows,
            ids_per_read: rows.max(1000),
            keys_per_read: rows.max(1000),
            calls_in_flight: 1,
            largest_upload: 0,
            interval: Duration::ZERO,
            retries: RETRIES,
            settle: self.settings.settle,
        }
    }

    fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }

    async fn schema(&self) -> Result<Schema> {
        let Some(dataset) = self.dataset.get().copied() else {
            return Ok(Schema { tables: Vec::new() });
        };
        Ok(Schema {
            tables: vec![schema::table(
                dataset,
                self.view(dataset).await?,
                self.settings.geocoding,
            )?],
        })
    }

    /// Returns all records as one page, because the read starts over if the dataset changes during it.
    fn read<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Record>>> {
        Box::pin(self.rows(query).into_stream())
    }

    fn schema_writer(&self) -> Result<&dyn SchemaWriter> {
        Ok(self)
    }

    async fn missing_rights(&self) -> Vec<Problem> {
        let Some(dataset) = self.dataset.get() else { return Vec::new() };
        let view = self.view(*dataset).await.unwrap_or_default();
        let may_only_read =
            view["rights"].as_array().is_some_and(|rights| !rights.contains(&"write".into()));
        if !may_only_read {
            return Vec::new();
        }
        let error = Error::new(format!("the API key's user may not write to dataset {dataset}"))
            .hint("ask its owner for the role of contributor");
        vec![error.into()]
    }

    async fn ready(&self) -> Result<Duration> {
        Ok(self.limiter.permit(Duration::ZERO).await?.gap())
    }

    async fn write(&self, table: &Table, batch: &Batch) -> WriteOutcome {
        self.upsert(table, &batch.ops).await
    }
}
