//! The HTTP server: it admits each request, passes it to its handler, and sends the response.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::Listener;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value as Json, json};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};

use super::base::Base;
use super::failure::{Failure, Outcome};
use super::gate::{Effect, Operation};
use super::request::Request;
use super::{
    FeedFault, Options, Shared, comments, files, list, lock, meta, socrata, webhooks, write,
};

const MAX_URL: usize = 16_000;
/// Room for the largest upload in base64. Airtable's own limit is not known.
const MAX_BODY: usize = 8 << 20;
const MAX_SOCRATA_BODY: usize = 100 << 20;

/// Ends only when its task is dropped.
pub async fn serve(mut listener: TcpListener, shared: Arc<Shared>) {
    let calls =
        async |State(shared): State<Arc<Shared>>| axum::Json(lock(&shared.gate).calls.clone());
    let inject = async |State(shared): State<Arc<Shared>>, axum::Json(fault)| {
        lock(&shared.gate).faults.push(fault)
    };
    let file = async |State(shared): State<Arc<Shared>>, uri: Uri| {
        files::bytes(&lock(&shared.data).0, &Request::new("GET", uri.path(), None))
            .ok_or(StatusCode::NOT_FOUND)
    };
    let router = Router::new()
        .route("/sandbox/calls", get(calls))
        .route("/sandbox/faults", post(inject))
        .route(
            "/sandbox/feed",
            post(async |State(shared): State<Arc<Shared>>, axum::Json(fault)| {
                shared.disturb(fault)
            }),
        )
        .route("/sandbox/release", post(async |State(shared): State<Arc<Shared>>| shared.release()))
        .route("/sandbox/files/{record}/{file}", get(file))
        .fallback(api)
        .layer(DefaultBodyLimit::max(MAX_SOCRATA_BODY))
        .with_state(shared);
    // `axum::serve` would also compile an HTTP/2 server, which no client reaches without TLS.
    loop {
        // After an error, axum waits and tries again.
        let (stream, _) = Listener::accept(&mut listener).await;
        // Without this, small responses wait for an acknowledgement and skew every timing.
        _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

/// Handles every call to Airtable's or Socrata's API.
async fn api(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let arrived = Instant::now();
    let url = uri.path_and_query().map_or("", |url| url.as_str());
    let json = if body.is_empty() { Some(json!({})) } else { serde_json::from_slice(&body).ok() };
    let request = Request::new(method.as_str(), url, json);
    let is_socrata = socrata::serves(&request);
    let operation = if is_socrata {
        socrata::operation(&lock(&shared.data).0.documents, &request)
    } else {
        operation(&request)
    };
    let (call_index, admitted) = {
        let mut gate = lock(&shared.gate);
        let call_index = gate.log(operation, request.json.as_ref(), url.len() + body.len());
        let admitted = match (is_socrata, url.len(), body.len()) {
            (true, socrata::MAX_URL.., _) | (false, MAX_URL.., _) => {
                Err(Failure::new(414, "URI_TOO_LONG", "The URL is too long"))
            }
            (false, _, MAX_BODY..) => {
                Err(Failure::new(413, "REQUEST_TOO_LARGE", "The body is too large"))
            }
            (true, ..) => {
                socrata::admit(&headers, &shared.options).and_then(|()| gate.admit(operation, None))
            }
            (false, ..) if shared.options.lacks.contains(&operation.scope()) => {
                Err(Failure::no_model())
            }
            (false, ..) if shared.options.role < operation.role() => Err(Failure::new(
                403,
                "INVALID_PERMISSIONS",
                "You are not permitted to perform this operation",
            )),
            (false, ..) => admit(&headers, &shared.options)
                .and_then(|()| gate.admit(operation, Some(&shared.options))),
        };
        (call_index, admitted)
    };
    let hangs_up = matches!(admitted, Ok(Some(Effect::HangUp)));
    // The work runs in a task of its own, because a server finishes its work even if the caller hangs up.
    let work = tokio::spawn(async move {
        let delay = if let Ok(Some(Effect::Delay(millis))) = admitted { millis } else { 0 };
        let start = arrived + Duration::from_millis(delay);
        wait_until(start + shared.options.latency / 2).await;
        let outcome = admitted.and_then(|effect| shared.respond_with_effect(request, effect));
        let (status, mut body) =
            outcome.map_or_else(|failure| (failure.status, failure.body), |body| (200, body));
        let headers = if is_socrata { socrata::take_headers(&mut body) } else { HeaderMap::new() };
        let body = serde_json::to_vec(&body).unwrap_or_default();
        {
            let call = &mut lock(&shared.gate).calls[call_index];
            call.status = status;
            call.bytes += body.len();
        }
        wait_until(start + shared.options.latency).await;
        (status, headers, body)
    });
    let (status, headers, body) = work.await.unwrap_or_default();
    if hangs_up {
        let broken = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other(
            "an injected fault",
        ))]);
        return Body::from_stream(broken).into_response();
    }
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, headers, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

fn admit(headers: &HeaderMap, options: &Options) -> Outcome<()> {
    match headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
    {
        Some(token) if options.token.as_deref().is_none_or(|only| only == token) => Ok(()),
        _ => Err(Failure::new(401, "AUTHENTICATION_REQUIRED", "Authentication required")),
    }
}

/// Does not sleep if `due` has passed, because even such a sleep would wait for the timer's next millisecond.
async fn wait_until(due: Instant) {
    if due > Instant::now() {
        sleep_until(due).await;
    }
}

fn operation(request: &Request) -> Operation {
    let last = request.segments.get(4).map_or("", String::as_str);
    let [is_meta, is_webhook] = ["meta", "bases"]
        .map(|name| request.segments.get(1).is_some_and(|segment| segment == name));
    match request.method.as_str() {
        "GET" if is_meta => Operation::Schema,
        _ if is_meta => Operation::Define,
        "GET" if is_webhook => Operation::ReadFeed,
        _ if is_webhook => Operation::Webhook,
        "POST" if last == "uploadAttachment" => Operation::Upload,
        "GET" if last == "comments" => Operation::ReadComments,
        _ if last == "comments" => Operation::Comment,
        "POST" if request.segments.get(3).is_none_or(|segment| segment != "listRecords") => {
            Operation::Create
        }
        "PATCH" | "PUT" => Operation::Update,
        "DELETE" => Operation::Delete,
        _ => Operation::Read,
    }
}

impl Shared {
    /// Does the work of the requests that were held back, and fetches the slow files.
    pub(super) fn release(&self) {
        let held = std::mem::take(&mut lock(&self.gate).held);
        for request in &held {
            // The caller has already had a 504, so the response goes nowhere.
            let _ = self.respond(request);
        }
        super::files::fetch_slow(&mut lock(&self.data).0);
    }

    fn respond_with_effect(&self, mut request: Request, effect: Option<Effect>) -> Outcome {
        match effect {
            Some(Effect::Hold) => {
                lock(&self.gate).held.push(request);
                Err(Failure::new(504, "GATEWAY_TIMEOUT", "An injected fault"))
            }
            Some(Effect::FailAfter(status)) => {
                _ = self.respond(&request);
                Err(Failure::new(status, "SERVER_ERROR", "An injected fault"))
            }
            Some(Effect::Accepted) => self.respond(&request).and(Err(socrata::accepted())),
            Some(Effect::Saved) => self.respond(&request).and(Err(socrata::failure(
                400,
                "",
                "Row data was saved. An injected fault",
            ))),
            Some(Effect::Partial) if socrata::serves(&request) => {
                let skipped = request.json.as_mut().and_then(Json::as_array_mut).and_then(Vec::pop);
                let mut counts = self.respond(&request)?;
                counts["Errors"] =
                    (counts["Errors"].as_u64().unwrap_or(0) + u64::from(skipped.is_some())).into();
                Ok(counts)
            }
            Some(Effect::Partial) => {
                let mut body = self.respond(&request)?;
                body["details"] = json!({ "message": "partialSuccess", "reasons": ["attachmentsFailedUploading"] });
                Ok(body)
            }
            _ => self.respond(&request),
        }
    }

    pub(super) fn respond(&self, request: &Request) -> Outcome {
        let (base, store) = &mut *lock(&self.data);
        store.transact(base, |base| {
            if socrata::serves(request) {
                return socrata::route(&mut base.documents, request, &self.options);
            }
            let outcome = route(base, request, &self.options);
            webhooks::publish(base);
            outcome
        })
    }

    pub(super) fn disturb(&self, fault: FeedFault) {
        let (base, store) = &mut *lock(&self.data);
        // The error can be ignored: if the store cannot be written, the next call fails too.
        _ = store.transact(base, |base| {
            webhooks::disturb(base, fault);
            Ok(())
        });
    }
}

fn route(base: &mut Base, request: &Request, options: &Options) -> Outcome {
    let segments: Vec<&str> = request.segments.iter().map(String::as_str).collect();
    let (method, table, rest) = match (request.method.as_str(), segments.as_slice()) {
        (_, ["v0", "meta", "bases", id, ..] | ["v0", id, _, ..])
            if id.starts_with("app") && *id != base.id =>
        {
            return Err(Failure::no_model());
        }
        ("GET", ["v0", "meta", "bases"]) => {
            return Ok(
                json!({ "bases": [{ "id": base.id, "name": "Sandbox", "permissionLevel": options.role }] }),
            );
        }
        (_, ["v0", "meta", "bases", id, "tables", rest @ ..]) if *id == base.id => {
            return meta::route(base, rest, request);
        }
        (_, ["v0", "bases", id, "webhooks", rest @ ..]) if *id == base.id => {
            return webhooks::route(base, rest, request);
        }
        ("POST", ["v0", id, record, field, "uploadAttachment"]) if *id == base.id => {
            return files::upload(base, record, field, request);
        }
        (method, ["v0", id, table, rest @ ..]) if *id == base.id => {
            (method, base.table_index(table)?, rest)
        }
        _ => return Err(Failure::no_route()),
    };
    match (method, rest) {
        ("GET", []) => list::list(&base.tables[table], request),
        ("POST", ["listRecords"]) => {
            // Refuses a body that is not JSON.
            request.body()?;
            list::list(&base.tables[table], request)
        }
        ("POST", []) => write::create(base, table, request, options.max_creates),
        ("PATCH" | "PUT", []) => write::update(base, table, request),
        ("DELETE", []) => write::delete(base, table, request),
        ("GET", [id, "comments"]) => comments::list(base, table, id, request),
        ("POST", [id, "comments"]) => comments::add(base, table, id, request),
        (_, [id]) if id.starts_with("rec") && id.len() == 17 => one_record(base, id, request),
        _ => Err(Failure::no_route()),
    }
}

/// Airtable finds the record in any table of the base, whichever table the path names.
fn one_record(base: &mut Base, id: &str, request: &Request) -> Outcome {
    if base.deleted.contains(id) {
        return Err(Failure::new(404, "MODEL_ID_NOT_FOUND", "Record not found"));
    }
    let table = base.table_of(id).ok_or_else(Failure::no_model)?;
    match request.method.as_str() {
        "GET" => {
            let by_id = request.text("returnFieldsByFieldId").as_deref() == Some("true");
            Ok(base.tables[table].show(&base.tables[table].records[id], None, by_id))
        }
        "PATCH" | "PUT" => write::update_one(base, table, id, request),
        "DELETE" => Ok(write::delete_one(base, table, id)),
        _ => Err(Failure::no_route()),
    }
}
