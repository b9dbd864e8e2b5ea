//! A record's comments. A mention is never written back: it would notify a person, or run an agent.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;

use super::Airtable;
use super::fault::Cause;
use crate::error::{Error, Result};
use crate::model::{Comment, RecordId, Table};

/// One refusal can mean that the record was just deleted. This many in a row mean that the scope is missing.
const MAX_REFUSALS: usize = 5;

#[derive(Deserialize)]
pub struct Page {
    pub comments: Vec<WireComment>,
    offset: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireComment {
    #[serde(default)]
    author: Person,
    created_time: Timestamp,
    #[serde(default)]
    text: String,
    mentioned: Option<HashMap<String, Person>>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Person {
    display_name: Option<String>,
    name: Option<String>,
    email: Option<String>,
}

impl Person {
    fn into_name(self) -> String {
        self.display_name.or(self.name).or(self.email).unwrap_or_else(|| "someone".to_owned())
    }
}

impl From<WireComment> for Comment {
    fn from(WireComment { author, created_time, mut text, mentioned }: WireComment) -> Self {
        for (id, person) in mentioned.into_iter().flatten() {
            text = text.replace(&format!("@[{id}]"), &format!("@{}", person.into_name()));
        }
        Self {
            author: escape_mentions(&author.into_name()),
            written_at: created_time,
            text: escape_mentions(text.trim()),
        }
    }
}

/// Breaks up the `@[id]` syntax, so that Airtable does not treat it as a mention.
fn escape_mentions(text: &str) -> String {
    text.replace("@[", "@ [")
}

impl Airtable {
    pub(super) fn comment_request(
        &self,
        table: &Table,
        record: &RecordId,
        text: &str,
    ) -> RequestBuilder {
        self.comments_of(Method::POST, table, record)
            .json(&json!({ "text": escape_mentions(text) }))
    }

    pub(super) async fn list_comments(
        &self,
        table: &Table,
        record: &RecordId,
    ) -> Result<Option<Vec<Comment>>> {
        if self.comment_refusals.load(Ordering::Relaxed) >= MAX_REFUSALS {
            return Ok(None);
        }
        let mut comments = Vec::new();
        let mut offset: Option<String> = None;
        loop {
            let page: Page = match self
                .fetch(|| {
                    self.comments_of(Method::GET, table, record).query(&[("offset", &offset)])
                })
                .await
            {
                Ok(page) => page,
                Err(fault) if matches!(fault.cause, Cause::Forbidden | Cause::NotFound) => {
                    self.comment_refusals.fetch_add(1, Ordering::Relaxed);
                    return Ok(None);
                }
                Err(fault) => {
                    return Err(fault.while_trying(
                        &format!("read the comments of {record}"),
                        "data.recordComments:read",
                    ));
                }
            };
            self.comment_refusals.store(0, Ordering::Relaxed);
            comments.extend(page.comments.into_iter().map(Comment::from));
            if page.offset.is_none() {
                comments.reverse();
                return Ok(Some(comments));
            }
            if page.offset == offset {
                let message = format!(
                    "cannot read the comments of {record}: the server keeps returning the same page"
                );
                return Err(Error::new(message).hint("try again"));
            }
            offset = page.offset;
        }
    }

    fn comments_of(&self, method: Method, table: &Table, record: &RecordId) -> RequestBuilder {
        self.client.request(
            method,
            &["v0", &self.address.base, table.id.as_str(), record.as_str(), "comments"],
        )
    }
}
