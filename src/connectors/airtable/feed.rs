//! A webhook with no URL, polled as a change feed.

use std::collections::HashMap;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Airtable;
use super::fault::{Cause, Fault};
use crate::connectors::{Delta, Feed};
use crate::error::{Error, Result};
use crate::model::{FieldId, Position, RecordId, TableId, Touched};

const HOOKS_PER_BASE: usize = 10;
/// So many are left for others.
const SPARE_HOOKS: usize = 3;
const PAYLOADS_PER_CALL: u64 = 50;
/// A poll gives a webhook seven more days, so one with less than this left is polled even if it is silent.
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(72);
const SCOPE: &str = "webhook:manage, and that its user is a creator of the base";

#[derive(Deserialize)]
struct Hooks {
    webhooks: Vec<Hook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hook {
    id: String,
    #[serde(default)]
    is_hook_enabled: bool,
    cursor_for_next_payload: Option<u64>,
    expiration_time: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payloads {
    cursor: u64,
    might_have_more: bool,
    payloads: Vec<Payload>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Payload {
    error: bool,
    changed_tables_by_id: HashMap<TableId, TableChanges>,
    created_tables_by_id: HashMap<TableId, IgnoredAny>,
    destroyed_table_ids: Vec<TableId>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct TableChanges {
    created_records_by_id: HashMap<RecordId, IgnoredAny>,
    changed_records_by_id: HashMap<RecordId, RecordChanges>,
    destroyed_record_ids: Vec<RecordId>,
    created_fields_by_id: HashMap<FieldId, IgnoredAny>,
    changed_fields_by_id: HashMap<FieldId, IgnoredAny>,
    destroyed_field_ids: Vec<FieldId>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RecordChanges {
    current: ChangedCells,
    /// In case a cell that was cleared shows only here.
    previous: ChangedCells,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ChangedCells {
    cell_values_by_field_id: HashMap<FieldId, IgnoredAny>,
}

impl Airtable {
    fn hook_request(&self, method: Method, below: &[&str]) -> RequestBuilder {
        self.client
            .request(method, &[&["v0", "bases", &self.address.base, "webhooks"], below].concat())
    }

    async fn hooks(&self) -> Result<Vec<Hook>, Fault> {
        self.fetch(|| self.hook_request(Method::GET, &[])).await.map(|Hooks { webhooks }| webhooks)
    }

    /// A webhook that has expired still answers a poll, so only the list shows that it is alive.
    /// The list also has its cursor, which spares the poll when nothing has happened.
    async fn delta(&self, from: &Position, worth: usize) -> Result<Delta, Fault> {
        let Some(hook) = self.hooks().await?.into_iter().find(|hook| hook.id == from.feed) else {
            return Ok(Delta::Ended("the change feed's webhook was deleted"));
        };
        let left = hook
            .expiration_time
            .map_or(SignedDuration::MAX, |time| time.duration_since(Timestamp::now()));
        let Some(head) =
            hook.cursor_for_next_payload.filter(|_| hook.is_hook_enabled && left.is_positive())
        else {
            return Ok(Delta::Ended("the change feed's webhook has expired"));
        };
        let at = |cursor| Position { feed: hook.id.clone(), cursor };
        let (mut cursor, mut touched) = (from.cursor, Touched::default());
        let mut doubt = match head.checked_sub(cursor) {
            None => Some(GAP),
            Some(behind) if behind / PAYLOADS_PER_CALL > worth as u64 => {
                Some("that takes fewer calls than the change feed's backlog")
            }
            Some(_) => None,
        };
        if doubt.is_some() {
            cursor = head;
        }
        let mut must_renew = left < RENEW_WITHIN;
        while std::mem::take(&mut must_renew) || cursor < head {
            let query = [("cursor", cursor), ("limit", PAYLOADS_PER_CALL)];
            let poll = || self.hook_request(Method::GET, &[&hook.id, "payloads"]).query(&query);
            let response: Payloads = match self.fetch(poll).await {
                // What a cursor of payloads that were dropped gets is not known.
                Err(fault) if matches!(fault.cause, Cause::BadData | Cause::Refused) => {
                    return Ok(Delta::Unknown(GAP, at(head)));
                }
                other => other?,
            };
            if response.payloads.iter().any(|payload| payload.error) {
                return Ok(Delta::Ended("the change feed reported an error"));
            }
            let is_stuck = response.cursor < head
                && (response.payloads.is_empty() || !response.might_have_more);
            if response.cursor != cursor + response.payloads.len() as u64 || is_stuck {
                (doubt, cursor) = (Some(GAP), head);
                break;
            }
            cursor = response.cursor;
            response.payloads.into_iter().for_each(|payload| payload.add_to(&mut touched));
        }
        Ok(match doubt {
            Some(reason) => Delta::Unknown(reason, at(cursor)),
            None => Delta::Known(touched, at(cursor)),
        })
    }
}

const GAP: &str = "the change feed has a gap";

#[async_trait]
impl Feed for Airtable {
    async fn open(&self) -> Result<Position> {
        let refused = |fault: Fault| fault.while_trying("make a webhook", SCOPE);
        let taken = self.hooks().await.map_err(refused)?.len();
        if taken + SPARE_HOOKS >= HOOKS_PER_BASE {
            return Err(Error::new(format!(
                "the base has {taken} of its {HOOKS_PER_BASE} webhooks, and the rest are left for others"
            )));
        }
        let filters = json!({ "dataTypes": ["tableData", "tableFields"] });
        let options =
            json!({ "filters": filters, "includes": { "includePreviousCellValues": true } });
        let request = self
            .hook_request(Method::POST, &[])
            .json(&json!({ "specification": { "options": options } }));
        let Hook { id, .. } = self.call(self.permit().await?, request).await.map_err(refused)?;
        Ok(Position { feed: id, cursor: 1 })
    }

    async fn since(&self, position: &Position, worth: usize) -> Result<Delta> {
        self.delta(position, worth).await.or_else(|fault| match fault.cause {
            Cause::Forbidden | Cause::NotFound | Cause::Refused => {
                Ok(Delta::Ended("the token may not read the change feed"))
            }
            _ => Err(fault.while_trying("read the change feed", SCOPE)),
        })
    }

    async fn remove(&self, position: &Position) -> Result<()> {
        match self
            .fetch::<IgnoredAny>(|| self.hook_request(Method::DELETE, &[&position.feed]))
            .await
        {
            // It is gone, or out of the token's reach and so left to expire.
            Err(fault)
                if !matches!(fault.cause, Cause::Forbidden | Cause::NotFound | Cause::Refused) =>
            {
                Err(fault.while_trying("remove the change feed's webhook", SCOPE))
            }
            _ => Ok(()),
        }
    }
}

impl Payload {
    fn add_to(self, touched: &mut Touched) {
        let tables = self.created_tables_by_id.into_keys().chain(self.destroyed_table_ids);
        touched.doubts.extend(tables.map(|table| (table, "it was deleted and restored")));
        for (table, changes) in self.changed_tables_by_id {
            if changes.created_fields_by_id.len()
                + changes.changed_fields_by_id.len()
                + changes.destroyed_field_ids.len()
                > 0
            {
                touched.doubts.insert(table, "its fields have changed");
            }
            changes.created_records_by_id.keys().for_each(|id| touched.add(table, id, None));
            changes.destroyed_record_ids.iter().for_each(|id| touched.delete(table, id));
            for (id, RecordChanges { current, previous }) in changes.changed_records_by_id {
                let fields = current
                    .cell_values_by_field_id
                    .into_keys()
                    .chain(previous.cell_values_by_field_id.into_keys());
                let fields: Vec<Option<FieldId>> = fields.map(Some).collect();
                let fields = if fields.is_empty() { &[None] } else { &fields[..] };
                fields.iter().for_each(|field| touched.add(table, &id, *field));
            }
        }
    }
}
