//! One request for each record.

use std::collections::HashSet;

use axum::response::Response;
use serde_json::json;

use crate::api::{Api, Received, configure, documented, ok, reply};
use crate::support::{Env, field};

fn companies(domains: impl IntoIterator<Item = impl AsRef<str>>) -> Env {
    let text = |name| field(name, "singleLineText");
    let env = Env::with_fields(json!([
        field("Domain", "multilineText"),
        text("Industry"),
        field("Staff", "number"),
        field("Year founded", "number")
    ]));
    for (at, domain) in domains.into_iter().enumerate() {
        env.add(
            json!({ "SKU": format!("C{at}"), "Domain": domain.as_ref(), "Year founded": 1999 }),
        );
    }
    env
}

fn directory(asked: &Received) -> Response {
    match asked.target.trim_start_matches("/companies/") {
        "unknown.example" => reply(404, &[], ""),
        "broken.example" => reply(500, &[("retry-after", "0")], "oops"),
        "vague.example" => ok(json!({ "metrics": { "staff": 3 } })),
        domain => ok(json!({ "industry": format!("Of {domain}"), "metrics": { "staff": 12 } })),
    }
}

fn enriching(env: &Env) -> Api {
    let api = Api::start(env, directory);
    api.configure(env, documented("One request for each record"));
    api
}

fn targets(api: &Api, from: usize) -> Vec<String> {
    let mut targets: Vec<String> = api.requests()[from..]
        .iter()
        .map(|request| request.target.replace("/companies/", ""))
        .collect();
    targets.sort();
    targets
}

#[test]
fn enriching_250_companies_takes_three_runs_asks_once_for_each_and_can_be_reverted() {
    let env = companies((0..250).map(|number| format!("c{number}.example")));
    let (api, before) = (enriching(&env), env.items("SKU,Domain,Industry,Staff"));
    let mut runs = Vec::new();
    for updated in [100, 100, 50] {
        env.run("apply --yes").exits(0).says(&format!("0 created, {updated} updated"));
        runs.push(env.last_run());
    }
    env.run_dry("apply --yes").exits(0).says("looked up 0 records");
    assert_eq!(
        (api.requests().len(), HashSet::<String>::from_iter(targets(&api, 0)).len()),
        (250, 250)
    );
    let is_own = |record: &serde_json::Value| {
        record["fields"]["Industry"]
            == format!("Of {}", record["fields"]["Domain"].as_str().unwrap())
    };
    assert_eq!(env.records("Items").iter().filter(|record| is_own(record)).count(), 250);
    runs.iter().for_each(|run| _ = env.run(&format!("revert {run} --yes")).exits(0));
    assert_eq!(env.items("SKU,Domain,Industry,Staff"), before);
}

#[test]
fn a_failure_costs_one_record_and_an_answer_with_no_data_waits_until_its_input_changes() {
    let env = companies(["a.example", " ", "broken.example", "unknown.example", "vague.example"]);
    let api = enriching(&env);
    let first = env.run("apply --yes").exits(4).says("(broken.example): GET").says("500");
    first.says("looked up 4 records; 1 gave no data; 1 with a blank input");
    assert_eq!(env.items("Industry,Staff"), "Of a.example|12; |; |; |; |3");

    env.edit("C2", json!({ "Domain": "b.example" }));
    let asked = api.requests().len();
    env.run("apply --yes").exits(0).says("2 waiting for `retry_after`");
    env.edit("C3", json!({ "Domain": "known.example" }));
    env.run("apply --yes").exits(0);
    env.replace("sync.yaml", "max_records: 100", "retry_after: 0s");
    env.run("apply --yes").exits(0);
    assert_eq!(targets(&api, asked), ["b.example", "known.example", "vague.example"]);
}

#[test]
fn with_no_condition_runs_go_round_the_table_and_a_mere_plan_takes_no_turn() {
    let env = companies(["a", "b", "c"]);
    let api = enriching(&env);
    env.replace("sync.yaml", "only_if_empty: [Industry]", "");
    env.replace("sync.yaml", "max_records: 100", "max_records: 1");
    for command in
        ["plan", "apply --yes", "apply --yes", "apply --yes", "apply --yes", "apply --yes"]
    {
        env.run(command).exits(0);
    }
    let order: Vec<String> = api.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(order[0], order[1]);
    assert_eq!((&order[4..], HashSet::<&String>::from_iter(&order[1..4]).len()), (&order[1..3], 3));
}

#[test]
fn a_saved_plan_asks_nothing_again_and_spares_a_record_whose_input_has_changed() {
    let env = companies(["a.example", "b.example"]);
    let api = enriching(&env);
    env.run("plan --out plan.json").exits(0);
    env.edit("C1", json!({ "Domain": "other.example" }));
    env.run("apply plan.json --yes").exits(4).says("edited after the plan was made (Domain)");
    assert_eq!((env.items("Industry"), api.requests().len()), ("; Of a.example".into(), 2));
}

#[test]
fn a_value_is_encoded_for_each_place() {
    let value = "@evil/../x?a=1&b=\"2\"#{{ é }}\\";
    let env = companies([value]);
    let api = Api::start(&env, |_| ok(json!({ "industry": "Tools" })));
    let source = r#"source:
  http:
    url: "API/c/{{record.Domain}}?u={{ record.domain }}"
    query: {q: "is {{record.Domain}}"}
    headers: {X-Name: "{{record.SKU}}"}
    body: {name: "{{record.Domain}}", year: "{{record['Year founded']}}", query: '{ find(name: "{{record.Domain}}") { id } }'}
for_each: {}"#;
    api.configure(&env, source);
    env.run("apply --yes").exits(0).says("1 updated");
    let asked = &api.requests()[0];
    assert!(
        asked.target.starts_with(
            "/c/%40evil%2F..%2Fx%3Fa%3D1%26b%3D%222%22%23%7B%7B%20%C3%A9%20%7D%7D%5C?"
        )
    );
    assert_eq!(
        (&*asked.query["u"], &*asked.query["q"], asked.query.len()),
        (value, &*format!("is {value}"), 2)
    );
    assert_eq!(asked.header("x-name"), "C0");
    let query = format!("{{ find(name: {}) {{ id }} }}", json!(value));
    assert_eq!(asked.json(), json!({ "name": value, "year": 1999, "query": query }));

    api.configure(
        &env,
        "source: {http: {url: API/, body: '{\"name\": \"{{record.Domain}}\"}'}}\nfor_each: {}",
    );
    env.run("plan").exits(0);
    assert_eq!(api.requests()[1].json(), json!({ "name": value }));
}

#[test]
fn a_value_that_no_encoding_makes_safe_costs_its_record() {
    let env = companies(["..", "a\r\nX-Admin: 1", "fine"]);
    let api = Api::start(&env, directory);
    api.configure(&env, "source: {http: {url: 'API/{{record.Domain}}', headers: {X-D: '{{record.Domain}}'}}}\nfor_each: {}");
    env.run("apply --yes").exits(4).says("only dots").says("holds a line break");
    assert_eq!(targets(&api, 0), ["/fine"]);
}

#[test]
fn a_command_gets_each_value_as_one_argument_and_never_as_an_option() {
    let env = companies(["a b; echo $HOME", "--help"]);
    env.write("ask.sh", "echo Industry; echo \"$# $1\"");
    configure(&env, "source: {command: {run: [sh, ask.sh, '{{record.Domain}}']}}\nfor_each: {}");
    env.run("apply --yes").exits(4).says("taken for an option");
    assert_eq!(env.items("Industry"), "; 1 a b; echo $HOME");
}

#[test]
fn an_answer_of_several_rows_is_refused_and_a_misspelt_column_is_named() {
    let env = companies(["a"]);
    let api = Api::start(&env, |_| {
        ok(json!({ "results": [{ "industry": "First" }, { "industry": "Second" }] }))
    });
    let with = |rows: &str, column: &str| {
        let source =
            format!("source: {{http: {{url: 'API/{{{{record.Domain}}}}', rows: '{rows}'}}}}");
        api.configure(&env, &format!("{source}\nfor_each: {{}}\nfields: {{Industry: {column}}}"));
        env.run("apply --yes")
    };
    with("$.results", "industry").exits(4).says("the response has 2 rows");
    with("$.results[0]", "industri").exits(0).says("no response has a value for Industry");
    with("$.results[0]", "industry").exits(0);
    assert_eq!(env.items("Industry"), "First");
}

#[test]
fn a_config_that_lets_a_record_choose_the_host_or_that_would_delete_is_refused() {
    let cases = [
        (
            "source: {http: 'https://{{record.Domain}}/about'}\nfor_each: {}",
            "cannot choose the host",
        ),
        (
            "source: {http: 'http://127.0.0.1:1{{record.Domain}}'}\nfor_each: {}",
            "cannot choose the host",
        ),
        (
            "source: {command: {run: ['{{record.Domain}}']}}\nfor_each: {}",
            "must start with a program",
        ),
        (
            "source: {http: 'http://127.0.0.1:1/{{record.Domian}}'}\nfor_each: {}",
            "no field `Domian`",
        ),
        (
            "source: {http: 'http://127.0.0.1:1/{{record.Domain}}'}\nfor_each: {}\ndelete_missing: true",
            "cannot be used with",
        ),
        ("source: {http: 'http://127.0.0.1:1/{{record.Domain}}'}", "add `for_each: {}`"),
        ("source: {file: a.csv}\nfor_each: {}", "uses no field of the record"),
    ];
    let env = companies(["a"]);
    for (config, message) in cases {
        configure(&env, config);
        env.run_dry("apply --yes").fails(message);
    }
}

#[test]
fn a_service_that_only_fails_is_left_alone_and_the_next_run_starts_with_other_records() {
    let env = companies((0..60).map(|number| format!("c{number}")));
    let api = Api::start(&env, |_| ok(json!({ "results": [], "error_message": "Over the limit" })));
    api.configure(&env, documented("One request for each record"));
    env.run("plan").says("Over the limit").says("left for later runs");
    env.run("plan");
    let targets = targets(&api, 0);
    assert!(targets.len() < 48 && targets.windows(2).all(|pair| pair[0] != pair[1]), "{targets:?}");
}

#[test]
fn an_answer_may_rewrite_its_input_unless_someone_has_changed_that() {
    let env = companies(["A.example", "b.example"]);
    let api = Api::start(&env, |asked| {
        ok(json!({ "domain": asked.target[1..].to_lowercase(), "industry": "Tools" }))
    });
    api.configure(&env, "source: {http: 'API/{{record.Domain}}'}\nfor_each: {}\nfields: {Domain: domain, Industry: industry}");
    env.run("plan --out plan.json").exits(0).says("a.example");
    env.edit("C1", json!({ "Domain": "other.example" }));
    env.run("apply plan.json --yes").exits(4);
    assert_eq!(env.items("Domain,Industry"), "a.example|Tools; other.example|");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("Domain,Industry"), "A.example|; other.example|");
}
