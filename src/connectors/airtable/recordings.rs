//! Tests the client against responses recorded from Airtable, in the folder that `ROWPLAN_RECORDINGS` names.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::fault::{self, Cause};
use super::{cell, read::Page, schema, write::Written};
use crate::http::{Client, Response};
use crate::model::{Field, Kind, Schema, Value};

fn exchanges(file: &str) -> Vec<Json> {
    let folder =
        std::env::var("ROWPLAN_RECORDINGS").expect("ROWPLAN_RECORDINGS names the recordings");
    let text = std::fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn parse<T: serde::de::DeserializeOwned>(status: &Json, body: &Json) -> Result<T, fault::Fault> {
    let root = "http://127.0.0.1:1".parse().unwrap();
    let client = Client::new(&root, &[], &[], Duration::from_secs(1)).unwrap();
    let body = body.as_str().map_or_else(|| body.to_string(), str::to_owned).into_bytes();
    fault::parse(
        &Response {
            status: status.as_u64().unwrap() as u16,
            headers: <_>::default(),
            retry_after: None,
            body,
        },
        &client,
    )
}

fn first_schema() -> Schema {
    parse::<schema::Response>(&json!(200), &exchanges("schema.jsonl")[0]["response"]["body"])
        .unwrap()
        .into()
}

#[test]
#[ignore = "needs ROWPLAN_RECORDINGS"]
fn every_recorded_response_of_a_kind_that_the_client_requests_is_parsed() {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let files = ["list", "records", "scenario", "errors", "schema", "comments"];
    for exchange in files.iter().flat_map(|file| exchanges(&format!("{file}.jsonl"))) {
        let status = &exchange["response"]["status"];
        let body = &exchange["response"]["body"];
        let note = &exchange["note"];
        let path = exchange["request"]["path"].as_str().unwrap();
        // The client always requests lists, so a single record, table or field is wrapped in a list first.
        let kind = if status != 200 {
            let fault = parse::<Json>(status, body).unwrap_err();
            let expected = match status.as_u64().unwrap() {
                301 | 401 => Cause::Refused,
                403 => Cause::Forbidden,
                404 => Cause::NotFound,
                _ => Cause::BadData,
            };
            assert_eq!(fault.cause, expected, "{note}");
            let named = body["error"]["type"].as_str().or(body["error"].as_str()).unwrap_or("301");
            assert!(fault.error.message.contains(named), "{note}: {}", fault.error);
            "error"
        } else if path.contains("/comments") && body.get("deleted").is_none() {
            let list = if body.get("comments").is_some() {
                body.clone()
            } else {
                json!({ "comments": [body] })
            };
            let comment = crate::model::Comment::from(
                parse::<super::comments::Page>(status, &list).unwrap().comments.remove(0),
            );
            assert_eq!(
                (&json!(comment.text), &json!(comment.author)),
                (&list["comments"][0]["text"], &list["comments"][0]["author"]["name"]),
                "{note}"
            );
            "comments"
        } else if path.contains("/comments") || body.get("bases").is_some() {
            "never requested"
        } else if path.starts_with("/v0/meta") {
            let table = if body.get("type").is_some() {
                json!({"id": "t", "name": "t", "fields": [body]})
            } else {
                body.clone()
            };
            let tables = body.get("tables").cloned().unwrap_or(json!([table]));
            let schema: Schema =
                parse::<schema::Response>(status, &json!({ "tables": tables })).unwrap().into();
            assert_eq!(schema.tables[0].fields[0].name, tables[0]["fields"][0]["name"], "{note}");
            "schema"
        } else {
            let list = if body.get("records").is_some() {
                body.clone()
            } else {
                json!({ "records": [body] })
            };
            let page = parse::<Page>(status, &list).unwrap();
            let written = parse::<Written>(status, &list).unwrap();
            let ids: Vec<_> = list["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["id"].as_str().unwrap())
                .collect();
            assert_eq!(
                page.records.iter().map(|record| record.id.as_str()).collect::<Vec<_>>(),
                ids,
                "{note}"
            );
            assert_eq!(written.records.len(), ids.len(), "{note}");
            assert_eq!(page.offset.as_deref(), list["offset"].as_str(), "{note}");
            "records"
        };
        *counts.entry(kind).or_default() += 1;
    }
    assert_eq!(
        counts,
        HashMap::from([
            ("records", 58),
            ("error", 19),
            ("schema", 8),
            ("comments", 3),
            ("never requested", 2)
        ])
    );
}

#[test]
#[ignore = "needs ROWPLAN_RECORDINGS"]
fn recorded_cells_of_every_type_are_decoded_and_writable_ones_survive_a_round_trip() {
    let schema = first_schema();
    let mut kinds: Vec<Kind> = Vec::new();
    for exchange in ["list.jsonl", "scenario.jsonl"].into_iter().flat_map(exchanges) {
        let path = exchange["request"]["path"].as_str().unwrap();
        let Some(table) = schema.tables.iter().find(|table| path.contains(table.id.as_str()))
        else {
            continue;
        };
        let records = exchange["response"]["body"]["records"].as_array().into_iter().flatten();
        for (name, json) in records.filter_map(|record| record["fields"].as_object()).flatten() {
            let field = table.fields.iter().find(|field| field.name == *name).unwrap();
            let Field { id, kind, .. } = *field;
            let value = cell::decode(field, json).unwrap_or_else(|| panic!("{name}: {json}"));
            if kind != Kind::Computed {
                assert_eq!(value == Value::Empty, json == "\n", "{name}: {json}");
                let sent = cell::encode(table, &[(id, value.clone())].into_iter().collect());
                assert_eq!(cell::decode(field, &sent[id.as_str()]), Some(value), "{name}");
            }
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
    }
    assert_eq!(kinds.len(), 19, "every kind of field occurs: {kinds:?}");
}
