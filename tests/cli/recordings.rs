//! The sandbox against a run of calls recorded from Airtable, in the folder `ROWPLAN_RECORDINGS`.

use rowplan::sandbox::Options;
use serde_json::{Value as Json, json};

use crate::support::{Env, TOKEN};

/// Computed from users, clocks and other tables, which the sandbox does not model.
const NOT_MODELLED: [&str; 6] = [
    "f_button",
    "f_createdBy",
    "f_createdTime",
    "f_lastModifiedBy",
    "f_lastModifiedTime",
    "f_rollup",
];

fn lines(file: &str) -> Vec<String> {
    let folder =
        std::env::var("ROWPLAN_RECORDINGS").expect("ROWPLAN_RECORDINGS names the recordings");
    std::fs::read_to_string(format!("{folder}/{file}"))
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn comparable(mut json: Json) -> Json {
    match &mut json {
        Json::Object(members) => {
            members
                .retain(|name, _| name != "createdTime" && !NOT_MODELLED.contains(&name.as_str()));
            members.values_mut().for_each(|member| *member = comparable(member.take()));
        }
        Json::Array(items) => items.iter_mut().for_each(|item| *item = comparable(item.take())),
        _ => {}
    }
    json
}

#[test]
#[ignore = "needs ROWPLAN_RECORDINGS"]
fn the_sandbox_answers_the_recorded_scenario_as_airtable_did() {
    let mut base =
        serde_json::from_str::<Json>(&lines("schema.jsonl")[0]).unwrap()["response"]["body"].take();
    base["id"] = json!("app21Qak1T4cGoiP7");
    // Schemas of that date left formulas out; this one is evident from its recorded values.
    let table = base["tables"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|table| table["name"] == "Empty")
        .unwrap();
    let formula = table["fields"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|field| field["type"] == "formula")
        .unwrap();
    formula["options"] = json!({ "formula": "{Name}&{f_autoNumber}" });
    let env = Env::with(base, Options::default());
    // The recorded table had numbered 172 records before.
    for _ in 0..172 {
        let path = "/v0/app21Qak1T4cGoiP7/Empty";
        let record = env.sandbox.act("POST", path, json!({ "fields": {} })).unwrap();
        env.sandbox
            .act("DELETE", &format!("{path}/{}", record["id"].as_str().unwrap()), Json::Null)
            .unwrap();
    }

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut ids: Vec<(String, String)> = Vec::new();
    let scenario = lines("scenario.jsonl");
    assert_eq!(scenario.len(), 19);
    for line in scenario {
        let parse = |ids: &[(String, String)]| -> Json {
            serde_json::from_str(
                &ids.iter()
                    .fold(line.clone(), |line, (recorded, ours)| line.replace(recorded, ours)),
            )
            .unwrap()
        };
        let exchange = parse(&ids);
        let [method, path, query] =
            ["method", "path", "query"].map(|part| exchange["request"][part].as_str().unwrap());
        let mut request =
            client.request(method.parse().unwrap(), format!("{}{path}?{query}", env.sandbox.url()));
        if !exchange["request"]["body"].is_null() {
            request = request.json(&exchange["request"]["body"]);
        }
        let (status, body): (u16, Json) = env.runtime.block_on(async {
            let response = request.bearer_auth(TOKEN).send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap())
        });
        assert_eq!(status, exchange["response"]["status"], "{}: {body}", exchange["note"]);
        if method == "POST" && status == 200 {
            let id = |body: &Json| body["records"][0]["id"].as_str().unwrap().to_owned();
            ids.push((id(&exchange["response"]["body"]), id(&body)));
        }
        assert_eq!(
            comparable(body),
            comparable(parse(&ids)["response"]["body"].take()),
            "{}",
            exchange["note"]
        );
    }
}
