//! A request as the config describes it.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value as Json, json};
use url::Url;

use super::Settings;
use crate::connectors::substitution::{Encoding, Substitution};
use crate::error::{Error, Result};
use crate::formats::path::Path;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// A JSON string is sent as plain text. Any other value is sent as JSON or as a form.
    body: Option<Json>,
}

impl Request {
    pub fn new(settings: &Settings, substitution: Substitution<'_>) -> Result<Self> {
        let text = substitution.text(settings.url.trim(), Encoding::Url)?;
        let mut url = Url::parse(&text).map_err(|_| {
            Error::new("`url` is not a valid URL once its values are filled in")
                .hint("check `url`, and the values that it uses")
        })?;
        if settings.root().is_none_or(|root| root.origin() != url.origin()) {
            return Err(Error::new("a value that is filled in would change the server in `url`")
                .hint("use values only in the URL's path and query"));
        }
        for (name, values) in &settings.query {
            for value in &values.0 {
                url.query_pairs_mut()
                    .append_pair(name, &substitution.text(value, Encoding::Plain)?);
            }
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.headers {
            let value =
                HeaderValue::from_str(substitution.text(value, Encoding::Plain)?.trim()).ok();
            let (name, value) = HeaderName::try_from(name).ok().zip(value).ok_or_else(|| {
                Error::new(format!(
                    "the header `{name}` holds a line break, or another character that is not allowed in a header"
                ))
            })?;
            headers.append(name, value);
        }
        let default_method = if settings.body.is_some() { "POST" } else { "GET" };
        let method = settings.method.as_deref().unwrap_or(default_method).trim().to_uppercase();
        let method = method
            .parse()
            .map_err(|_| Error::new("`method` is not an HTTP method").hint("write GET or POST"))?;
        let mut request = Self { method, url, headers, body: None };
        if let Some(body) = &settings.body {
            request.body = Some(request.render_body(body, substitution)?);
        }
        Ok(request)
    }

    /// Puts the record's values into `body`. Also sets the `Content-Type`, unless the config has.
    fn render_body(&mut self, body: &Json, substitution: Substitution<'_>) -> Result<Json> {
        let kind = match body.as_str().map(str::trim_start) {
            Some(text) if text.starts_with('<') => "application/xml",
            Some(text) if !text.starts_with(['{', '[']) || text.starts_with("{{") => "text/plain",
            _ => "application/json",
        };
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        let encoding = if self.has_content_type("json") || self.has_content_type("graphql") {
            Encoding::Quoted
        } else if self.has_content_type("xml") {
            Encoding::Xml
        } else if self.has_content_type("urlencoded") {
            Encoding::Url
        } else {
            Encoding::Plain
        };
        match body.as_str() {
            Some(text) => Ok(substitution.text(text, encoding)?.into()),
            None => substitution.json("", body),
        }
    }

    fn has_content_type(&self, kind: &str) -> bool {
        self.headers
            .get(CONTENT_TYPE)
            .and_then(|header| header.to_str().ok())
            .is_some_and(|header| header.to_lowercase().contains(kind))
    }

    /// What messages call this request. The query is left out, since it may hold a credential.
    pub fn name(&self) -> String {
        format!("{} {}", self.method, &self.url[..url::Position::AfterPath])
    }

    pub fn body(&self) -> Option<String> {
        Some(match self.body.as_ref()? {
            Json::Object(members) if self.has_content_type("urlencoded") => {
                let pairs = members.iter().map(|(name, value)| (name, text_of(value)));
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            }
            body => text_of(body),
        })
    }

    /// This request, redirected to `url`. It becomes a GET with no body, unless `keeps_body`.
    pub fn redirected(mut self, url: Url, keeps_body: bool) -> Self {
        if !keeps_body {
            self.method = Method::GET;
            self.body = None;
            self.headers.remove(CONTENT_TYPE);
        }
        Self { url, ..self }
    }

    /// Sets a parameter of the query or, if its name starts with `$.`, the value at that path in
    /// the JSON body.
    pub fn set(&mut self, param: &str, value: Json) -> Result<()> {
        if !param.starts_with("$.") {
            let is_other = |pair: &&str| {
                url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name != param)
            };
            let others = self.url.query().unwrap_or_default().split('&').filter(is_other);
            let others = others.collect::<Vec<_>>().join("&");
            self.url.set_query(Some(&others));
            self.url.query_pairs_mut().append_pair(param, &text_of(&value));
            return Ok(());
        }
        let bad_path = || {
            Error::new(format!("`{param}` is not a path into a JSON `body`"))
                .hint("check `paginate` and `body`")
        };
        let mut target = self.body.as_mut().ok_or_else(bad_path)?;
        if let Some(text) = target.as_str() {
            *target = serde_json::from_str(text).map_err(|_| bad_path())?;
        }
        for step in Path::parse("param", param)?.steps {
            if target.is_null() {
                *target = json!({});
            }
            target = match target {
                Json::Object(members) => members.entry(step).or_insert(Json::Null),
                Json::Array(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get_mut(index))
                    .ok_or_else(bad_path)?,
                _ => return Err(bad_path()),
            };
        }
        *target = value;
        Ok(())
    }
}

fn text_of(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}
