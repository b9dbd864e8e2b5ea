//! An API on loopback that answers as a test says, and the configs of the page on sources.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};

use crate::support::{DELETING, Env};

/// With characters that a URL and JSON spell otherwise.
pub const SECRET: &str = "sk_live/9f8e7d+6c5b4a";

#[derive(Clone)]
pub struct Received {
    pub method: String,
    /// With its query.
    pub target: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: String,
    /// How many requests came before it.
    pub after: usize,
}

impl Received {
    pub fn number(&self, param: &str) -> usize {
        self.query.get(param).map_or(0, |text| text.parse().unwrap())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Api {
    pub url: String,
    asked: Arc<Mutex<Vec<Received>>>,
}

impl Api {
    pub fn start(
        env: &Env,
        respond: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (asked, respond) = (Arc::new(Mutex::new(Vec::new())), Arc::new(respond));
        let log = Arc::clone(&asked);
        let handle = async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let query =
                url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            let mut log = log.lock().unwrap();
            let asked = Received {
                method: head.method.to_string(),
                target: head.uri.to_string(),
                query: query.into_owned().collect(),
                headers: head.headers,
                body: String::from_utf8(body.into()).unwrap(),
                after: log.len(),
            };
            log.push(asked.clone());
            respond(&asked)
        };
        let listener = env.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        env.runtime
            .spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, asked }
    }

    pub fn requests(&self) -> Vec<Received> {
        self.asked.lock().unwrap().clone()
    }

    /// Gives the sync these lines, with this API in the place of `https://api.example.com` or `API`.
    pub fn configure(&self, env: &Env, lines: &str) {
        let lines = lines
            .replace("https://api.example.com", &self.url)
            .replace("API/", &format!("{}/", self.url));
        configure(env, &lines);
    }
}

/// The sync `items` with these lines. Unless it has `for_each`, it goes by `SKU` and deletes freely.
pub fn configure(env: &Env, lines: &str) {
    let usual = if lines.contains("for_each") {
        String::new()
    } else {
        format!("key: [SKU]\n{DELETING}\n")
    };
    env.configure_all(&[("items", "Items", &(usual + lines.trim_end()))]);
    env.write(".env", format!("API_TOKEN={SECRET}\nOTHER={SECRET}\n"));
}

/// The first config under a heading of `docs/sources.md`.
pub fn documented(heading: &str) -> &'static str {
    let (_, section) =
        include_str!("../../docs/sources.md").split_once(&format!("# {heading}\n")).unwrap();
    section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0
}

pub fn ok(body: Json) -> Response {
    axum::Json(body).into_response()
}

pub fn reply(status: u16, headers: &[(&'static str, &str)], body: impl ToString) -> Response {
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
        .collect();
    (StatusCode::from_u16(status).unwrap(), headers, body.to_string()).into_response()
}

pub const ROWS: usize = 7;

/// Up to 3 of the [`ROWS`], from this one on.
pub fn rows(from: usize) -> Vec<Json> {
    (from..ROWS)
        .take(3)
        .map(|at| json!({ "id": format!("id{at}"), "sku": format!("A{at}"), "stock": at }))
        .collect()
}

pub const ALL_ROWS: &str = "A0|0; A1|1; A2|2; A3|3; A4|4; A5|5; A6|6";
