//! The sandbox is as strict as Airtable, and serves other clients.

use std::io::{BufRead, BufReader};

use serde_json::{Value as Json, json};

use crate::support::{BASE, Env, base};

fn refusal(env: &Env, method: &str, path: &str, body: Json) -> String {
    let error = env.sandbox.act(method, &format!("/v0/{BASE}/Items{path}"), body).unwrap_err();
    serde_json::from_str::<Json>(&error.message).unwrap()["error"]["type"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_value_of_the_wrong_type_fails_its_whole_batch() {
    let env = Env::new();
    let cells = [
        (json!({ "Stock": "1" }), "INVALID_VALUE_FOR_COLUMN"),
        (json!({ "Name": 1 }), "INVALID_VALUE_FOR_COLUMN"),
        (json!({ "Active": "yes" }), "INVALID_VALUE_FOR_COLUMN"),
        (json!({ "Launched": "2026-01-31T10:00:00Z" }), "INVALID_VALUE_FOR_COLUMN"),
        (json!({ "Serial": 1 }), "INVALID_VALUE_FOR_COLUMN"),
        (json!({ "Size": "s" }), "INVALID_MULTIPLE_CHOICE_OPTIONS"),
        (json!({ "Size": "" }), "INVALID_MULTIPLE_CHOICE_OPTIONS"),
        (json!({ "Colour": "red" }), "UNKNOWN_FIELD_NAME"),
    ];
    for (cells, kind) in cells {
        let body = json!({ "records": [{ "fields": { "SKU": "A1" } }, { "fields": cells }] });
        assert_eq!(refusal(&env, "POST", "", body), kind, "{cells}");
    }
    assert!(env.records("Items").is_empty());
}

#[test]
fn caps_ids_and_list_parameters_are_enforced() {
    let env = Env::new();
    let ids: Vec<String> = (0..11).map(|_| env.add(json!({}))).collect();
    let updates = |ids: &[String]| json!({ "records": ids.iter().map(|id| json!({ "id": id, "fields": {} })).collect::<Json>() });
    let calls = [
        (
            "POST",
            String::new(),
            json!({ "records": vec![json!({ "fields": {} }); 26] }),
            "INVALID_RECORDS",
        ),
        ("PATCH", String::new(), updates(&ids), "INVALID_RECORDS"),
        ("PATCH", String::new(), updates(&[ids[0].clone(), ids[0].clone()]), "INVALID_RECORDS"),
        ("PATCH", String::new(), updates(&["rec00000000000000".into()]), "ROW_DOES_NOT_EXIST"),
        (
            "DELETE",
            format!("?records[]={}", ids.join("&records[]=")),
            Json::Null,
            "INVALID_RECORDS",
        ),
        (
            "DELETE",
            format!("?records[]={}&records[]=rec00000000000000", ids[0]),
            Json::Null,
            "NOT_FOUND",
        ),
        ("GET", "?pageSize=101".into(), Json::Null, "INVALID_PAGE_SIZE_ARGUMENT"),
        ("GET", "?offset=junk".into(), Json::Null, "INVALID_OFFSET_VALUE"),
        ("GET", "?view=None".into(), Json::Null, "VIEW_NAME_NOT_FOUND"),
        ("GET", "?filterByFormula=OR()".into(), Json::Null, "INVALID_FILTER_BY_FORMULA"),
    ];
    for (method, path, body, kind) in calls {
        assert_eq!(refusal(&env, method, &path, body), kind, "{method} {path}");
    }
    assert_eq!(env.records("Items").len(), 11);
}

#[test]
fn empty_cells_are_left_out_but_zero_is_not() {
    let env = Env::new();
    env.add(json!({ "Name": "", "Active": false, "Stock": 0, "Price": null }));
    assert_eq!(env.records("Items")[0]["fields"], json!({ "Stock": 0, "Serial": 1 }));
}

#[test]
fn sandbox_serve_shares_its_records_with_the_embedded_one() {
    let env = Env::new();
    env.write("base.json", base().to_string());
    env.write("embedded.yaml", format!("sandbox: base.json\n{}", env.read("sync.yaml")));
    let mut server = env.command("-c embedded.yaml sandbox serve --rate-limit 0").spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    env.configure_with(&format!(", api_base_url: \"{url}\""), "");

    let served = env.apply("SKU\nA1\n");
    env.write("items.csv", "SKU\nA1\nB2\n");
    let embedded = env.run("-c embedded.yaml apply --yes");
    let replanned = env.run("plan --detailed-exitcode");
    server.kill().unwrap();
    server.wait().unwrap();
    served.exits(0);
    embedded.exits(0).says("1 created");
    replanned.exits(0).says("2 unchanged");
    assert!(env.sandbox.calls().is_empty(), "with `sandbox`, `api_base_url` is never called");
}
