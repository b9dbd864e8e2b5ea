//! A server on loopback that responds as Airtable and Socrata do, for trying rowplan out, tests and benchmarks.
//!
//! It shares no code with the connectors, so that each can catch the other's mistakes.

mod base;
mod cells;
mod comments;
mod documents;
mod failure;
mod files;
mod formula;
mod gate;
mod ids;
mod list;
mod meta;
mod number;
mod request;
mod routes;
mod seed;
mod socrata;
mod store;
mod webhooks;
mod write;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value as Json;

pub use gate::{Call, Effect, Fault, Operation, Role};
pub use seed::Seed;
pub use webhooks::FeedFault;

use crate::error::{Error, Result};
use base::Base;
use gate::Gate;
use request::Request;
use store::Store;

/// How the server behaves.
#[derive(Debug, Clone)]
pub struct Options {
    /// 0 takes any free port.
    pub port: u16,
    /// The only Airtable token, or secret of a Socrata API key, that is accepted. `None` accepts any.
    pub token: Option<String>,
    /// The scopes of Airtable that the token lacks.
    pub lacks: Vec<&'static str>,
    /// What the token's user may do in the base.
    pub role: Role,
    /// The only Socrata app token that is accepted. `None` accepts any.
    pub app_token: Option<String>,
    /// How many reads of a dataset after each write still return the rows as they were before the write.
    pub stale_reads: u64,
    /// Whether a stale read says so in its headers. If not, only `replication.json` shows the lag.
    pub has_lag_headers: bool,
    /// How many reads of a new dataset fail with status 503.
    pub unavailable_reads: u64,
    /// How many calls on a dataset go by before a newly written address gets its coordinates.
    pub geocoding_calls: u64,
    /// How long each call takes. Its work is done halfway through that time, and calls overlap freely.
    pub latency: Duration,
    /// Calls allowed in any one second; `None` is no limit.
    pub rate_limit: Option<usize>,
    /// How long every call is refused after the rate limit was broken.
    pub lockout: Duration,
    /// The most records in one create.
    pub max_creates: usize,
    /// The file that keeps the records; `None` keeps them in memory.
    pub state: Option<PathBuf>,
}

/// Airtable's caps on a call, with no latency and no rate limit.
impl Default for Options {
    fn default() -> Self {
        Self {
            port: 0,
            token: None,
            lacks: Vec::new(),
            role: Role::Create,
            app_token: None,
            stale_reads: 0,
            has_lag_headers: true,
            unavailable_reads: 1,
            geocoding_calls: 3,
            latency: Duration::ZERO,
            rate_limit: None,
            lockout: Duration::from_secs(30),
            max_creates: 25,
            state: None,
        }
    }
}

/// A running server. Dropping it stops it.
pub struct Sandbox {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: tokio::task::JoinHandle<()>,
}

/// The state that the server's tasks and the [`Sandbox`] handle share.
struct Shared {
    options: Options,
    gate: Mutex<Gate>,
    data: Mutex<(Base, Store)>,
}

impl Sandbox {
    /// Serves the base on the current Tokio runtime.
    pub async fn start(seed: &Seed, options: Options) -> Result<Self> {
        let cannot_listen = |cause| {
            Error::new(format!("the sandbox cannot listen on port {}: {cause}", options.port))
                .hint("choose another with `--port`")
        };
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .await
            .map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let mut base = seed.empty_base(&format!("http://{address}"))?;
        let store = Store::open(options.state.as_deref(), &mut base, seed)?;
        let shared =
            Arc::new(Shared { options, gate: Mutex::default(), data: Mutex::new((base, store)) });
        let task = tokio::spawn(routes::serve(listener, Arc::clone(&shared)));
        Ok(Self { address, shared, task })
    }

    /// What to give a client as `api_base_url`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn base_id(&self) -> String {
        lock(&self.shared.data).0.id.clone()
    }

    /// The calls that have arrived, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.shared.gate).calls.clone()
    }

    /// Makes future calls go wrong as `fault` describes.
    pub fn inject(&self, fault: Fault) {
        lock(&self.shared.gate).faults.push(fault);
    }

    /// Applies the fault to every webhook of the base.
    pub fn disturb(&self, fault: FeedFault) {
        self.shared.disturb(fault);
    }

    /// Does the work of an API call as if a person had done it in the table: it takes effect at once,
    /// and is not counted as a call.
    pub fn act(&self, method: &str, path_and_query: &str, body: Json) -> Result<Json> {
        self.act_at(Timestamp::now(), method, path_and_query, body)
    }

    /// As [`Self::act`], with `time` as the created time of the records that it adds.
    pub fn act_at(
        &self,
        time: Timestamp,
        method: &str,
        path_and_query: &str,
        body: Json,
    ) -> Result<Json> {
        let mut request = Request::new(method, path_and_query, Some(body));
        request.time = time;
        self.shared.respond(&request).map_err(|failure| Error::new(failure.body.to_string()))
    }

    /// Changes a field's `type` or `options`, which a person can do but the API cannot. Cells that hold
    /// a renamed option get its new name. All other cells are left as they are.
    pub fn redefine(&self, table: &str, field: &str, definition: &Json) -> Result<()> {
        meta::redefine(&mut lock(&self.shared.data).0, table, field, definition)
            .map_err(|failure| Error::new(failure.body.to_string()))
    }

    /// The bytes behind the URL of an attachment.
    pub fn file(&self, url: &str) -> Option<Vec<u8>> {
        files::bytes(
            &lock(&self.shared.data).0,
            &Request::new("GET", url.strip_prefix(&self.url())?, None),
        )
    }

    /// Does the work of the calls that [`Effect::Hold`] has held back, and fetches the slow files.
    pub fn release(&self) {
        self.shared.release();
    }

    /// Removes the injected faults that have not yet happened.
    pub fn heal(&self) {
        lock(&self.shared.gate).faults.clear();
    }

    /// Every table: its `name`, the names of its `fields`, and its `records`, oldest first.
    pub fn tables(&self) -> Result<Json> {
        let (base, store) = &mut *lock(&self.shared.data);
        store.refresh(base)?;
        Ok(base.dump())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
