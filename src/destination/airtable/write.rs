//! One batch of creates, updates or deletes.

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::cell::{self, WireRecord};
use super::fault::Cause;
use super::{Airtable, SAFE_BATCH};
use crate::destination::Outcome;
use crate::error::{Error, Result};
use crate::http::Turn;
use crate::model::{Action, Change, Field, Record, Table};

#[derive(Deserialize)]
pub struct Written {
    pub records: Vec<WireRecord>,
    /// Present when the server did only a part of what was asked.
    details: Option<Json>,
}

impl Airtable {
    pub(super) async fn send_batch(
        &self,
        turn: Turn,
        table: &Table,
        changes: &[Change],
    ) -> Outcome {
        let Some(action) = changes.first().map(Change::action) else {
            return Outcome::Stored(Vec::new());
        };
        let fault =
            match self.call::<Written>(turn, self.batch_request(table, action, changes)).await {
                Ok(written) => {
                    return self
                        .stored(written, table, changes)
                        .map_or_else(Outcome::Unknown, Outcome::Stored);
                }
                Err(fault) => fault,
            };
        let cause = fault.cause;
        let error = fault.while_trying(
            &format!("{} records in {}", action.verb(), table.name),
            "data.records:write",
        );
        match cause {
            Cause::BadRecordList if changes.len() > SAFE_BATCH => Outcome::TooMany,
            Cause::BodyTooLarge => Outcome::TooLarge(error),
            Cause::RateLimit | Cause::Unavailable(_) => Outcome::Later(error),
            Cause::BadRecordList | Cause::BadData => Outcome::Rejected(error),
            // One id is gone, and nothing says what became of the others.
            Cause::NotFound if action == Action::Delete => Outcome::Unknown(error),
            Cause::Unclear => Outcome::Unknown(error),
            Cause::Quota
            | Cause::Forbidden
            | Cause::NotFound
            | Cause::Refused
            | Cause::OffsetExpired => Outcome::Refused(error),
        }
    }

    fn batch_request(&self, table: &Table, action: Action, changes: &[Change]) -> RequestBuilder {
        let request =
            |method| self.client.request(method, &["v0", &self.address.base, table.id.as_str()]);
        let item = |change: &Change| match change.record() {
            Some(id) => json!({ "id": id, "fields": cell::encode(table, change.cells()) }),
            None => json!({ "fields": cell::encode(table, change.cells()) }),
        };
        let body = || json!({ "records": changes.iter().map(item).collect::<Json>(), "returnFieldsByFieldId": true });
        match action {
            Action::Create => request(Method::POST).json(&body()),
            Action::Update => request(Method::PATCH).json(&body()),
            Action::Delete => {
                let ids: Vec<_> =
                    changes.iter().filter_map(Change::record).map(|id| ("records[]", id)).collect();
                request(Method::DELETE).query(&ids)
            }
        }
    }

    /// The reply's records in the order of `changes`. New ones have only their order to go by.
    fn stored(&self, written: Written, table: &Table, changes: &[Change]) -> Result<Vec<Record>> {
        let unclear = |what: &str| {
            Error::new(format!("Airtable's reply to a write in {} {what}", table.name))
        };
        if let Some(details) = written.details {
            return Err(unclear(&format!(
                "is partial: {}",
                self.client.redact(&details.to_string())
            )));
        }
        let mut records = written.records;
        if records.len() != changes.len() {
            return Err(unclear(&format!("has {} records, not {}", records.len(), changes.len())));
        }
        let fields: Vec<&Field> = table.writable().collect();
        let take = |change: &Change| {
            let at = change
                .record()
                .map_or(Some(0), |id| records.iter().position(|record| record.id == *id));
            records.remove(at.ok_or_else(|| unclear("names other records"))?).decode(&fields)
        };
        changes.iter().map(take).collect()
    }
}
