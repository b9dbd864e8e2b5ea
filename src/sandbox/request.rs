//! A request, in a form that does not depend on the HTTP server.

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::failure::{Failure, Outcome};

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub segments: Vec<String>,
    query: Vec<(String, String)>,
    /// `None` if what was sent is not JSON.
    pub json: Option<Json>,
    /// The created time of the records that the request adds.
    pub time: Timestamp,
}

impl Request {
    pub fn new(method: &str, path_and_query: &str, json: Option<Json>) -> Self {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self {
            method: method.to_owned(),
            segments: segments
                .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned())
                .collect(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            json,
            time: Timestamp::now(),
        }
    }

    pub fn body(&self) -> Outcome<&Json> {
        self.json.as_ref().ok_or_else(|| {
            Failure::new(400, "INVALID_REQUEST_BODY", "Could not parse request body")
        })
    }

    /// A parameter, which a POST has in its body and any other call in its query.
    pub fn text(&self, name: &str) -> Option<String> {
        if self.method != "POST" {
            return self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        }
        let value = self.json.as_ref()?.get(name).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// A list parameter: in a query, `name[]` or `name`, repeated.
    pub fn list(&self, name: &str) -> Vec<&str> {
        if self.method == "POST" {
            let items = self.json.as_ref().and_then(|body| body[name].as_array());
            return items.into_iter().flatten().filter_map(Json::as_str).collect();
        }
        let named =
            self.query.iter().filter(|(key, _)| key.strip_suffix("[]").unwrap_or(key) == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// Whether the request has the parameter, either plain or as `name[…]` in its query.
    pub fn mentions(&self, name: &str) -> bool {
        self.text(name).is_some()
            || self.query.iter().any(|(key, _)| key.starts_with(&format!("{name}[")))
    }
}
