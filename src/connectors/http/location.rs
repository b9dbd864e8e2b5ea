//! Where a paging value, such as a cursor or a total, is in a response: at a JSON path, or in a
//! header.

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::response::ResponseHead;
use crate::error::{Error, Result};
use crate::formats::path::Path;
use crate::formats::raw;

pub enum ResponseLocation {
    Body(Path),
    Header(String),
}

impl ResponseLocation {
    pub fn parse(setting: &'static str, text: &str) -> Result<Self> {
        match text.strip_prefix("header:") {
            Some(name) => Ok(Self::Header(name.trim().to_lowercase())),
            None => Path::parse(setting, text).map(Self::Body),
        }
    }

    /// The value at this location, or null if there is none. `root` is the response's body, if the
    /// body is one JSON document.
    pub fn read(&self, head: &ResponseHead, root: Option<&RawValue>) -> Result<Json> {
        match (self, root) {
            (Self::Header(name), _) => Ok(head.get(name).filter(|value| *value != "null").into()),
            (Self::Body(path), Some(root)) => path.last(root)?.map_or(Ok(Json::Null), |value| {
                serde_json::from_str(value.get()).map_err(raw::broken)
            }),
            (Self::Body(_), None) if head.is_without_content => Ok(Json::Null),
            (Self::Body(_), None) => Err(Error::new(
                "the response is not one JSON document, so no path can be read in it",
            )
            .hint("check `url`, or page by `link_header`, `offset`, `page` or a header")),
        }
    }
}
