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
    /// A string is sent as it is.
    body: Option<Json>,
}

impl Request {
    pub fn new(settings: &Settings, substitution: Substitution<'_>) -> Result<Self> {
        let mut url = Url::parse(&substitution.text(settings.url.trim(), Encoding::Url)?)
            .ok()
            .filter(|url| settings.root().is_some_and(|root| root.origin() == url.origin()))
            .ok_or_else(|| Error::new("`url` cannot be read"))?;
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
                    "the header `{name}` holds a line break, or a character that no header can"
                ))
            })?;
            headers.append(name, value);
        }
        let usual = if settings.body.is_some() { "POST" } else { "GET" };
        let method = settings.method.as_deref().unwrap_or(usual).trim().to_uppercase();
        let method = method
            .parse()
            .map_err(|_| Error::new("`method` is not a method").hint("write GET or POST"))?;
        let mut request = Self { method, url, headers, body: None };
        request.body =
            settings.body.as_ref().map(|body| request.fill(body, substitution)).transpose()?;
        Ok(request)
    }

    fn fill(&mut self, body: &Json, substitution: Substitution<'_>) -> Result<Json> {
        let kind = match body.as_str().map(str::trim_start) {
            Some(text) if text.starts_with('<') => "application/xml",
            Some(text) if !text.starts_with(['{', '[']) || text.starts_with("{{") => "text/plain",
            _ => "application/json",
        };
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        let encoding = match () {
            () if self.sends("json") || self.sends("graphql") => Encoding::Quoted,
            () if self.sends("xml") => Encoding::Xml,
            () if self.sends("urlencoded") => Encoding::Url,
            () => Encoding::Plain,
        };
        body.as_str().map_or_else(
            || substitution.json("", body),
            |text| Ok(substitution.text(text, encoding)?.into()),
        )
    }

    fn sends(&self, kind: &str) -> bool {
        self.headers
            .get(CONTENT_TYPE)
            .and_then(|it| it.to_str().ok())
            .is_some_and(|it| it.to_lowercase().contains(kind))
    }

    /// For messages, so without its query.
    pub fn name(&self) -> String {
        format!("{} {}", self.method, &self.url[..url::Position::AfterPath])
    }

    pub fn body(&self) -> Option<String> {
        Some(match self.body.as_ref()? {
            Json::Object(members) if self.sends("urlencoded") => {
                let pairs = members.iter().map(|(name, value)| (name, text_of(value)));
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            }
            body => text_of(body),
        })
    }

    /// What a redirect leaves of it: a plain GET, unless `keeps_body`.
    pub fn redirected(mut self, url: Url, keeps_body: bool) -> Self {
        if !keeps_body {
            (self.method, self.body) = (Method::GET, None);
            self.headers.remove(CONTENT_TYPE);
        }
        Self { url, ..self }
    }

    /// Sets a parameter of the query or, if its name starts with `$.`, a place in the JSON body.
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
        let misfit = || {
            Error::new(format!("`{param}` is not a place in a JSON `body`"))
                .hint("check `paginate` and `body`")
        };
        let mut place = self.body.as_mut().ok_or_else(misfit)?;
        if let Some(text) = place.as_str() {
            *place = serde_json::from_str(text).map_err(|_| misfit())?;
        }
        for step in Path::parse("param", param)?.steps {
            if place.is_null() {
                *place = json!({});
            }
            place = match place {
                Json::Object(members) => members.entry(step).or_insert(Json::Null),
                Json::Array(items) => {
                    step.parse().ok().and_then(|at: usize| items.get_mut(at)).ok_or_else(misfit)?
                }
                _ => return Err(misfit()),
            };
        }
        *place = value;
        Ok(())
    }
}

fn text_of(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}
