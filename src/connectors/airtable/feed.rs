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
/// This many of a base's webhooks are left free for other integrations.
const RESERVED_HOOKS: usize = 3;
const PAYLOADS_PER_CALL: u64 = 50;
/// A poll extends a webhook's life to seven days. A webhook with less time left than this is polled even if it
/// has no new payloads.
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
    /// Also read, in case a cleared cell is listed only among the previous values.
    previous: ChangedCells,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ChangedCells {
    cell_values_by_field_id: HashMap<FieldId, IgnoredAny>,
}

impl Airtable {
    fn hook_request(&self, method: Method, subpath: &[&str]) -> RequestBuilder {
        self.client
            .request(method, &[&["v0", "bases", &self.address.base, "webhooks"], subpath].concat())
    }

    async fn hooks(&self) -> Result<Vec<Hook>, Fault> {
        self.fetch(|| self.hook_request(Method::GET, &[])).await.map(|Hooks { webhooks }| webhooks)
    }

    /// Reads the changes since `from`. The webhooks are listed first, because an expired webhook still responds
    /// to a poll and only the list shows whether it is alive. The list also gives the webhook's cursor, which
    /// saves the poll if nothing has changed.
    async fn delta(&self, from: &Position, max_calls: usize) -> Result<Delta, Fault> {
        let Some(hook) = self.hooks().await?.into_iter().find(|hook| hook.id == from.feed) else {
            return Ok(Delta::Ended("the change feed's webhook was deleted"));
        };
        let time_left = hook
            .expiration_time
            .map_or(SignedDuration::MAX, |time| time.duration_since(Timestamp::now()));
        let head = match hook.cursor_for_next_payload {
            Some(head) if hook.is_hook_enabled && time_left.is_positive() => head,
            _ => return Ok(Delta::Ended("the change feed's webhook has expired")),
        };
        let position_at = |cursor| Position { feed: hook.id.clone(), cursor };
        let mut cursor = from.cursor;
        let mut touched = Touched::default();
        let mut unknown_reason = match head.checked_sub(cursor) {
            None => Some(GAP),
            Some(behind) if behind / PAYLOADS_PER_CALL > max_calls as u64 => {
                Some("a full read takes fewer calls than catching up with the change feed")
            }
            Some(_) => None,
        };
        if unknown_reason.is_some() {
            cursor = head;
        }
        let mut must_renew = time_left < RENEW_WITHIN;
        while must_renew || cursor < head {
            must_renew = false;
            let query = [("cursor", cursor), ("limit", PAYLOADS_PER_CALL)];
            let poll = || self.hook_request(Method::GET, &[&hook.id, "payloads"]).query(&query);
            let response: Payloads = match self.fetch(poll).await {
                // It is not known how Airtable responds to a cursor whose payloads it has dropped, so a refusal counts as a gap.
                Err(fault)
                    if matches!(
                        fault.cause,
                        Cause::BadData | Cause::Refused | Cause::NotPermitted
                    ) =>
                {
                    return Ok(Delta::Unknown(GAP, position_at(head)));
                }
                other => other?,
            };
            if response.payloads.iter().any(|payload| payload.error) {
                return Ok(Delta::Ended("the change feed reported an error"));
            }
            let is_stuck = response.cursor < head
                && (response.payloads.is_empty() || !response.might_have_more);
            if response.cursor != cursor + response.payloads.len() as u64 || is_stuck {
                unknown_reason = Some(GAP);
                cursor = head;
                break;
            }
            cursor = response.cursor;
            for payload in response.payloads {
                payload.add_to(&mut touched);
            }
        }
        Ok(match unknown_reason {
            Some(reason) => Delta::Unknown(reason, position_at(cursor)),
            None => Delta::Known(touched, position_at(cursor)),
        })
    }
}

const GAP: &str = "the change feed has a gap";

#[async_trait]
impl Feed for Airtable {
    async fn open(&self) -> Result<Position> {
        let refused = |fault: Fault| fault.while_trying("make a webhook", SCOPE);
        let hooks_in_use = self.hooks().await.map_err(refused)?.len();
        if hooks_in_use + RESERVED_HOOKS >= HOOKS_PER_BASE {
            return Err(Error::new(format!(
                "{hooks_in_use} of the base's {HOOKS_PER_BASE} webhooks are in use, and rowplan leaves the rest free for other integrations; remove an unused one to allow the feed"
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

    async fn since(&self, position: &Position, max_calls: usize) -> Result<Delta> {
        self.delta(position, max_calls).await.or_else(|fault| match fault.cause {
            Cause::Forbidden | Cause::NotFound | Cause::Refused | Cause::NotPermitted => {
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
            // A refusal is not an error: the webhook is already gone, or the token cannot reach it and it will expire.
            Err(fault)
                if !matches!(
                    fault.cause,
                    Cause::Forbidden | Cause::NotFound | Cause::Refused | Cause::NotPermitted
                ) =>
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
        touched.stale_tables.extend(tables.map(|table| (table, "it was deleted and restored")));
        for (table, changes) in self.changed_tables_by_id {
            if changes.created_fields_by_id.len()
                + changes.changed_fields_by_id.len()
                + changes.destroyed_field_ids.len()
                > 0
            {
                touched.stale_tables.insert(table, "its fields have changed");
            }
            for id in changes.created_records_by_id.keys() {
                touched.add(table, id, None);
            }
            for id in &changes.destroyed_record_ids {
                touched.delete(table, id);
            }
            for (id, RecordChanges { current, previous }) in changes.changed_records_by_id {
                let fields = current
                    .cell_values_by_field_id
                    .into_keys()
                    .chain(previous.cell_values_by_field_id.into_keys());
                let fields: Vec<FieldId> = fields.collect();
                if fields.is_empty() {
                    touched.add(table, &id, None);
                }
                for field in fields {
                    touched.add(table, &id, Some(field));
                }
            }
        }
    }
}
