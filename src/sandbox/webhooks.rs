//! Webhooks, which a client polls as change feeds, and what can go wrong with them.
//!
//! A webhook is the document `hook/ID`, and its payloads are `payload/ID/CURSOR`. While the feed lags,
//! payloads wait under `late/`, and the document `lag` counts them.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::base::{Base, TableChanges};
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;

const MAX_HOOKS: usize = 10;
const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Airtable drops a payload after a week. The sandbox keeps this many for each webhook instead.
const KEPT_PAYLOADS: u64 = 10_000;

/// A fault that affects every webhook of the base.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedFault {
    /// Changes get their payloads only on `CatchUp`.
    Lag,
    CatchUp,
    /// The payloads so far are dropped, as after a week.
    Gap,
    /// The webhooks still respond to a poll, but report no more changes.
    Expire,
    /// The webhooks report an error.
    Break,
    Delete,
}

impl Base {
    /// Notes a change, if any webhook listens.
    pub fn report(&mut self, table: usize, note: impl FnOnce(&mut TableChanges)) {
        if hooks(self).next().is_some() {
            note(self.changes.entry(table).or_default());
        }
    }

    pub fn report_cell(&mut self, table: usize, record: &str, field: &str) {
        self.report(table, |changes| {
            changes.changed.entry(record.to_owned()).or_default().insert(field.to_owned());
        });
    }
}

fn hooks(base: &Base) -> impl Iterator<Item = &Json> {
    base.documents.under("hook/", "").map(|(_, hook)| hook)
}

fn is_alive(hook: &Json) -> bool {
    let expires = hook["expirationTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    hook["isHookEnabled"] == true && expires.is_some_and(|time| time > Timestamp::now())
}

fn id_of(hook: &Json) -> &str {
    hook["id"].as_str().unwrap_or_default()
}

fn save(base: &mut Base, hook: Json) {
    base.documents.set(format!("hook/{}", id_of(&hook)), hook);
}

fn in_a_week() -> Json {
    format!("{:.3}", Timestamp::now() + LIFETIME).into()
}

/// `rest` is the path below the base's `webhooks`.
pub fn route(base: &mut Base, rest: &[&str], request: &Request) -> Outcome {
    let find_hook =
        |id| base.documents.get(&format!("hook/{id}")).cloned().ok_or_else(Failure::no_route);
    match (request.method.as_str(), rest) {
        ("GET", []) => {
            let show = |hook: &Json| {
                let mut shown = hook.clone();
                shown["isHookEnabled"] = is_alive(hook).into();
                shown
            };
            Ok(json!({ "webhooks": hooks(base).map(show).collect::<Json>() }))
        }
        ("POST", []) => create(base, request.body()?),
        ("GET", [id, "payloads"]) => {
            let hook = find_hook(id)?;
            Ok(poll(base, hook, request))
        }
        ("DELETE", [id]) => {
            let hook = find_hook(id)?;
            remove(base, &hook);
            Ok(json!({}))
        }
        _ => Err(Failure::no_route()),
    }
}

fn create(base: &mut Base, body: &Json) -> Outcome {
    if !body["specification"]["options"]["filters"]["dataTypes"].is_array() {
        return Err(Failure::bad_request("a webhook needs `dataTypes`"));
    }
    if hooks(base).count() >= MAX_HOOKS {
        return Err(Failure::invalid("TOO_MANY_WEBHOOKS", "The base has all of its webhooks"));
    }
    let id = random_id("ach");
    let expires = in_a_week();
    let hook = json!({
        "id": id, "isHookEnabled": true, "cursorForNextPayload": 1, "expirationTime": expires,
        "notificationUrl": body["notificationUrl"], "specification": body["specification"],
    });
    save(base, hook);
    Ok(json!({ "id": id, "macSecretBase64": "c2FuZGJveA==", "expirationTime": expires }))
}

fn remove(base: &mut Base, hook: &Json) {
    base.documents.remove(&format!("hook/{}", id_of(hook)));
    base.documents.take(&format!("payload/{}/", id_of(hook)));
}

/// Returns a page of payloads, and extends the life of a webhook that is still alive. If the payload at
/// the cursor was dropped, the page starts at the oldest payload that is left.
fn poll(base: &mut Base, mut hook: Json, request: &Request) -> Json {
    let number = |name| request.text(name).and_then(|text| text.parse::<u64>().ok());
    let folder = format!("payload/{}/", id_of(&hook));
    let from = format!("{:012}", number("cursor").unwrap_or(1));
    let response = {
        let mut rest = base.documents.under(&folder, &from);
        let payloads: Vec<&Json> = rest
            .by_ref()
            .take(number("limit").unwrap_or(50).min(50) as usize)
            .map(|(_, payload)| payload)
            .collect();
        let next = rest.next().and_then(|(path, _)| path[folder.len()..].parse::<u64>().ok());
        let cursor = next.or(hook["cursorForNextPayload"].as_u64());
        json!({ "cursor": cursor, "mightHaveMore": next.is_some(), "payloadFormat": "v0", "payloads": payloads })
    };
    if is_alive(&hook) {
        hook["expirationTime"] = in_a_week();
        save(base, hook);
    }
    response
}

/// Turns what a call has changed into a payload. Its cells are in the REST API's form, although
/// Airtable's own payloads use another form.
pub fn publish(base: &mut Base) {
    let by_table = std::mem::take(&mut base.changes);
    let table = |(index, changes): (usize, TableChanges)| {
        let table = &base.tables[index];
        let cells = |id: &String, fields: &BTreeSet<String>| -> Map<String, Json> {
            let cell = |field: &String| {
                table.records.get(id).and_then(|record| record.cells.get(field)).cloned()
            };
            fields.iter().map(|field| (field.clone(), cell(field).unwrap_or_default())).collect()
        };
        let mut entry = json!({});
        for id in &changes.created {
            let cells = changes.changed.get(id).map(|fields| cells(id, fields)).unwrap_or_default();
            entry["createdRecordsById"][id] = json!({ "cellValuesByFieldId": cells });
        }
        for (id, fields) in changes
            .changed
            .iter()
            .filter(|(id, _)| !changes.created.contains(*id) && !changes.destroyed.contains(id))
        {
            entry["changedRecordsById"][id] =
                json!({ "current": { "cellValuesByFieldId": cells(id, fields) } });
        }
        for field in changes.fields.iter().filter_map(|id| table.field(id).ok()) {
            entry["changedFieldsById"][&field.id] = json!({ "current": { "name": field.name } });
        }
        if !changes.destroyed.is_empty() {
            entry["destroyedRecordIds"] = changes.destroyed.into();
        }
        (table.id.clone(), entry)
    };
    let tables: Map<String, Json> = by_table.into_iter().map(table).collect();
    if !tables.is_empty() {
        deliver(base, json!({ "changedTablesById": tables }));
    }
}

/// Gives the payload to every live webhook or, while the feed lags, keeps it for later.
fn deliver(base: &mut Base, mut payload: Json) {
    if let Some(late_count) = base.documents.get("lag").and_then(Json::as_u64) {
        base.documents.set(format!("late/{late_count:012}"), payload);
        base.documents.set("lag".to_owned(), (late_count + 1).into());
        return;
    }
    payload["timestamp"] = format!("{:.3}", Timestamp::now()).into();
    payload["payloadFormat"] = "v0".into();
    for mut hook in hooks(base).filter(|hook| is_alive(hook)).cloned().collect::<Vec<_>>() {
        let cursor = hook["cursorForNextPayload"].as_u64().unwrap_or(1);
        let path = |cursor: u64| format!("payload/{}/{cursor:012}", id_of(&hook));
        base.documents.set(path(cursor), payload.clone());
        if let Some(old) = cursor.checked_sub(KEPT_PAYLOADS) {
            base.documents.remove(&path(old));
        }
        hook["cursorForNextPayload"] = (cursor + 1).into();
        save(base, hook);
    }
}

pub fn disturb(base: &mut Base, fault: FeedFault) {
    let all = |base: &Base| hooks(base).cloned().collect::<Vec<_>>();
    match fault {
        FeedFault::Lag if base.documents.get("lag").is_some() => {}
        FeedFault::Lag => base.documents.set("lag".to_owned(), 0.into()),
        FeedFault::CatchUp => {
            base.documents.remove("lag");
            for payload in base.documents.take("late/") {
                deliver(base, payload);
            }
        }
        FeedFault::Gap => {
            base.documents.take("payload/");
        }
        FeedFault::Delete => {
            for hook in all(base) {
                remove(base, &hook);
            }
        }
        FeedFault::Break => deliver(base, json!({ "error": true, "code": "INTERNAL_ERROR" })),
        FeedFault::Expire => {
            for mut hook in all(base) {
                hook["expirationTime"] = format!("{:.3}", Timestamp::now() - LIFETIME / 7).into();
                save(base, hook);
            }
        }
    }
}
