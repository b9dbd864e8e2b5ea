//! Webhooks with no URL, as change feeds, and what can go wrong with them.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::base::{Base, TableChanges};
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;

const MAX_HOOKS: usize = 10;
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Stands in for the week after which Airtable drops a payload.
const KEPT_PAYLOADS: u64 = 10_000;

/// Something to happen to every webhook of the base.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedFault {
    /// Changes get their payloads only on `CatchUp`.
    Lag,
    CatchUp,
    /// The payloads so far are dropped, as after a week.
    Gap,
    /// They still answer a poll, and report nothing more.
    Expire,
    /// They report an error.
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
        self.report(table, |news| {
            _ = news.changed.entry(record.to_owned()).or_default().insert(field.to_owned())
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
    format!("{:.3}", Timestamp::now() + LIFE).into()
}

pub fn route(base: &mut Base, rest: &[&str], request: &Request) -> Outcome {
    let found =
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
        ("GET", [id, "payloads"]) => found(id).map(|hook| poll(base, hook, request)),
        ("DELETE", [id]) => found(id).map(|hook| {
            remove(base, &hook);
            json!({})
        }),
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
    let (id, expires) = (random_id("ach"), in_a_week());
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

/// A cursor of payloads that were dropped gets the oldest that are left.
fn poll(base: &mut Base, mut hook: Json, request: &Request) -> Json {
    let number = |name| request.text(name).and_then(|text| text.parse::<u64>().ok());
    let (folder, from) =
        (format!("payload/{}/", id_of(&hook)), format!("{:012}", number("cursor").unwrap_or(1)));
    let reply = {
        let mut rest = base.documents.under(&folder, &from);
        let payloads: Vec<&Json> = rest
            .by_ref()
            .take(number("limit").unwrap_or(50).min(50) as usize)
            .map(|it| it.1)
            .collect();
        let next = rest.next().and_then(|(path, _)| path[folder.len()..].parse::<u64>().ok());
        let cursor = next.or(hook["cursorForNextPayload"].as_u64());
        json!({ "cursor": cursor, "mightHaveMore": next.is_some(), "payloadFormat": "v0", "payloads": payloads })
    };
    if is_alive(&hook) {
        hook["expirationTime"] = in_a_week();
        save(base, hook);
    }
    reply
}

/// Turns what a call has changed into a payload. Cells are in the REST API's form, unlike Airtable's.
pub fn publish(base: &mut Base) {
    let news = std::mem::take(&mut base.changes);
    let table = |(index, news): (usize, TableChanges)| {
        let table = &base.tables[index];
        let cells = |id: &String, fields: &BTreeSet<String>| -> Map<String, Json> {
            let cell =
                |field: &String| table.records.get(id).and_then(|it| it.cells.get(field)).cloned();
            fields.iter().map(|field| (field.clone(), cell(field).unwrap_or_default())).collect()
        };
        let mut changes = json!({});
        for id in &news.created {
            let cells = news.changed.get(id).map(|fields| cells(id, fields)).unwrap_or_default();
            changes["createdRecordsById"][id] = json!({ "cellValuesByFieldId": cells });
        }
        for (id, fields) in news
            .changed
            .iter()
            .filter(|(id, _)| !news.created.contains(*id) && !news.destroyed.contains(id))
        {
            changes["changedRecordsById"][id] =
                json!({ "current": { "cellValuesByFieldId": cells(id, fields) } });
        }
        for field in news.fields.iter().filter_map(|id| table.field(id).ok()) {
            changes["changedFieldsById"][&field.id] = json!({ "current": { "name": field.name } });
        }
        if !news.destroyed.is_empty() {
            changes["destroyedRecordIds"] = news.destroyed.into();
        }
        (table.id.clone(), changes)
    };
    let tables: Map<String, Json> = news.into_iter().map(table).collect();
    if !tables.is_empty() {
        deliver(base, json!({ "changedTablesById": tables }));
    }
}

fn deliver(base: &mut Base, mut payload: Json) {
    if let Some(held) = base.documents.get("lag").and_then(Json::as_u64) {
        base.documents.set(format!("late/{held:012}"), payload);
        return base.documents.set("lag".to_owned(), (held + 1).into());
    }
    payload["timestamp"] = format!("{:.3}", Timestamp::now()).into();
    payload["payloadFormat"] = "v0".into();
    for mut hook in hooks(base).filter(|hook| is_alive(hook)).cloned().collect::<Vec<_>>() {
        let cursor = hook["cursorForNextPayload"].as_u64().unwrap_or(1);
        let path = |cursor: u64| format!("payload/{}/{cursor:012}", id_of(&hook));
        base.documents.set(path(cursor), payload.clone());
        cursor.checked_sub(KEPT_PAYLOADS).map(|old| base.documents.remove(&path(old)));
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
            base.documents.take("late/").into_iter().for_each(|payload| deliver(base, payload));
        }
        FeedFault::Gap => drop(base.documents.take("payload/")),
        FeedFault::Delete => all(base).iter().for_each(|hook| remove(base, hook)),
        FeedFault::Break => deliver(base, json!({ "error": true, "code": "INTERNAL_ERROR" })),
        FeedFault::Expire => {
            for mut hook in all(base) {
                hook["expirationTime"] = format!("{:.3}", Timestamp::now() - LIFE / 7).into();
                save(base, hook);
            }
        }
    }
}
