//! A source's credentials: where they go, and where they never show.

use serde_json::json;

use crate::api::{ALL_ROWS, Api, SECRET, configure, documented, ok, reply, rows};
use crate::paging::github;
use crate::support::{Env, Output};

/// The part of [`SECRET`] that no encoding changes.
const TRACE: &str = "9f8e7d";

/// Applies, and checks each output and file for `trace`.
fn apply_without_leak(env: &Env, trace: &str) -> Output {
    env.run("plan --out plan.json --format json").lacks(trace);
    let output = env.run("apply --yes").lacks(trace);
    let state = std::fs::read_dir(env.path(".rowplan")).unwrap().map(|entry| entry.unwrap().path());
    for file in state.chain([env.path("plan.json")]).filter(|file| file.is_file()) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(trace),
            "in {file:?}"
        );
    }
    assert!(!env.sandbox.tables().unwrap().to_string().contains(trace));
    output
}

const PLACES: [&str; 11] = [
    "url: API/items, headers: {X-Vendor-Access: '${OTHER}'}",
    r#"url: API/items, body: '{"api_key": "SECRET"}'"#,
    "url: API/items, headers: {X-Shop-Key: 'SECRET'}",
    "url: API/items, headers: {Cookie: 'sid=SECRET; lang=en'}",
    "url: API/items, auth: {bearer: '${API_TOKEN}'}",
    "url: API/items, auth: {bearer: 'SECRET'}",
    "url: API/items, headers: {X-Api-Key: 'SECRET'}",
    "url: API/items, query: {k: '${API_TOKEN}'}",
    "url: 'API/items?api_key=sk_live%2F9f8e7d%2B6c5b4a'",
    "url: 'API/bot${API_TOKEN}/items'",
    "url: API/items, body: {login: {password: 'SECRET'}}",
];

#[test]
fn a_secret_that_an_error_echoes_is_in_no_output_or_file() {
    for (place, status) in PLACES.into_iter().flat_map(|place| [(place, 400), (place, 200)]) {
        let env = Env::new();
        let api = Api::start(&env, move |request| {
            let echo = format!("{} {:?} {}", request.target, request.headers, request.body);
            reply(status, &[], json!({ "error": echo }).to_string().replace('/', "\\/"))
        });
        api.configure(&env, &format!("source: {{http: {{{}}}}}", place.replace("SECRET", SECRET)));
        apply_without_leak(&env, TRACE).fails("user-agent");
    }
}

#[test]
fn a_secret_that_a_row_echoes_makes_that_row_invalid() {
    for place in PLACES {
        let env = Env::new();
        let api = Api::start(&env, |request| {
            let echo = format!("{} {:?} {}", request.target, request.headers, request.body);
            ok(json!([{ "sku": "A1", "notes": echo, SECRET: 1 }, { "sku": "B2" }]))
        });
        api.configure(&env, &format!("source: {{http: {{{}}}}}", place.replace("SECRET", SECRET)));
        apply_without_leak(&env, TRACE).exits(4).says("holds `[a secret of the config]`");
        assert_eq!(env.items("SKU"), "B2");
    }
}

#[test]
fn a_variable_that_is_no_secret_may_be_in_the_data() {
    let env = Env::new();
    let api = Api::start(&env, |request| ok(json!([{ "sku": request.query["region"] }])));
    api.configure(&env, "source: {http: {url: API/, query: {region: '${REGION}'}}}");
    env.write(".env", "REGION=europe-west1");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU"), "europe-west1");
}

#[test]
fn a_secret_is_not_shown_with_its_line_of_the_config_or_by_a_command_or_database() {
    let sources = [
        "http: {url: 'https://127.0.0.1:1/?key=SECRET', header: {X-Api-Key: SECRET}}",
        "http: {url: 'https://127.0.0.1:1/', auth: '${API_TOKEN}'}",
        "command: {run: [sh, -c, 'echo wrong password $0 >&2; exit 1', '${API_TOKEN}']}",
        "postgres: {url: 'postgres://me:9f8e7d6c5b4a@127.0.0.1:1/shop', query: SELECT 1}",
        "postgres: {url: 'postgres://me:9f8e7d%zz@127.0.0.1:1/shop?odd=1', query: SELECT 1}",
        "postgres: {url: 'postgres://me:SECRET@127.0.0.1:1/shop', querry: SELECT 1}",
    ];
    for source in sources {
        let env = Env::new();
        configure(&env, &format!("source: {{{}}}", source.replace("SECRET", SECRET)));
        apply_without_leak(&env, TRACE).exits(1);
    }
}

#[test]
fn a_redirect_to_another_host_is_followed_bare_and_a_next_link_is_not() {
    let env = Env::new();
    let other = Api::start(&env, |_| ok(json!(rows(0))));
    let elsewhere = format!("{}/export", other.url);
    let api = Api::start(&env, move |request| match request.target.as_str() {
        "/old" => reply(301, &[("location", "/new")], ""),
        "/new" => reply(302, &[("location", &elsewhere)], ""),
        "/leaky" => reply(302, &[("location", &format!("{elsewhere}?t={SECRET}"))], ""),
        _ => reply(200, &[("link", &format!("<{elsewhere}>; rel=next"))], json!(rows(0))),
    });
    let run = |path: &str| {
        let secrets = "auth: {bearer: '${API_TOKEN}'}, headers: {X-Team: blue}";
        api.configure(
            &env,
            &format!("source: {{http: {{url: API/{path}, {secrets}, paginate: link_header}}}}"),
        );
        env.run("plan")
    };
    run("linked").fails("its next link leads to another host");
    run("leaky").fails("which is not followed");
    assert!(other.requests().is_empty());
    run("old").exits(0).says("3 to create");
    assert_eq!(api.requests().last().unwrap().header("x-team"), "blue");
    assert_eq!(
        ["authorization", "x-team"].map(|name| other.requests()[0].headers.contains_key(name)),
        [false; 2]
    );
}

#[test]
fn a_proxy_is_used_and_credentials_never_travel_in_the_clear() {
    let env = Env::new();
    let proxy = Api::start(&env, |_| ok(json!(rows(0))));
    let plan = |more: &str| {
        configure(&env, &format!("source: {{http: {{url: 'http://api.invalid/items'{more}}}}}"));
        Output::from(env.command("plan").env("HTTP_PROXY", &proxy.url).output().unwrap())
    };
    plan(", query: {api_key: '${API_TOKEN}'}").fails("without encryption");
    plan("").exits(0).says("3 to create");
    assert_eq!(
        proxy.requests().iter().map(|request| &request.target).collect::<Vec<_>>(),
        ["http://api.invalid/items"]
    );
}

#[test]
fn an_oauth2_token_is_renewed_when_it_runs_out_or_is_refused() {
    for (life, refused_at, grants) in [(3600, 99, 1), (0, 99, 3), (3600, 2, 2)] {
        let env = Env::new();
        let api = Api::start(&env, move |request| match request.target.as_str() {
            "/token" => ok(
                json!({ "access_token": format!("granted-{}", request.after), "expires_in": life }),
            ),
            _ if request.after == refused_at
                || !request.header("authorization").starts_with("Bearer granted-") =>
            {
                reply(401, &[], "")
            }
            _ => github(request),
        });
        api.configure(&env, documented("OAuth2"));
        env.run("apply --yes").exits(0);
        assert_eq!(env.items("SKU,Stock"), ALL_ROWS);
        assert_eq!(api.requests()[0].body, "grant_type=client_credentials&scope=items.read");
        assert_eq!(
            api.requests().iter().filter(|request| request.target == "/token").count(),
            grants
        );
    }
}

#[test]
fn an_oauth2_secret_goes_in_the_form_where_the_header_is_refused_and_its_token_stays_out() {
    let env = Env::new();
    let api = Api::start(&env, |request| match request.target.as_str() {
        "/token" if request.body.contains("client_secret=") => {
            ok(json!({ "access_token": "granted-1234" }))
        }
        "/token" => reply(400, &[], "invalid_client"),
        _ => reply(403, &[], format!("{} lacks a scope", request.header("authorization"))),
    });
    api.configure(&env, documented("OAuth2"));
    apply_without_leak(&env, "granted").fails("Bearer [secret] lacks a scope");
}

/// Settings that take no credential, each with one in it.
const SLIPS: [&str; 23] = [
    "source: {file: 'https://127.0.0.1:1/items.csv?token=${API_TOKEN}'}",
    "source: {file: 'https://127.0.0.1:1/items.csv?api_key=SECRET'}",
    "source: {file: '127.0.0.1/items.csv?token=SECRET'}",
    "source: {file: 'https://127.0.0.1:1/items.csv?token=${CRM}'}",
    "source: {file: '${FEED}'}",
    "source: {file: items.csv}\nfields: {Name: 'https://127.0.0.1:1/{{ SKU }}?token=${CRM}'}",
    "source: {file: '${DATABASE_URL}'}",
    "source: {file: 'exports/${API_TOKEN}.csv'}",
    "source: {file: {path: items.csv, format: '${API_TOKEN}'}}",
    "source: {file: {path: items.json, rows: '${API_TOKEN}'}}",
    "source: {sqlite: {path: '${DATABASE_URL}', query: SELECT 1}}",
    "source: {sqlite: {path: .rowplan/journal.db, query: 'SELECT \"${API_TOKEN}\"'}}",
    "source: {airtable: {base_id: appTestBase000001, table: '${API_TOKEN}', api_base_url: 'SERVER'}}",
    "source: {file: items.csv}\nmode: ${API_TOKEN}",
    "source: {file: items.csv}\nexplode: ${API_TOKEN}",
    "source: {file: items.csv}\nwhere: \"row['${API_TOKEN}'] > 1\"",
    "source: {file: items.csv}\n${API_TOKEN}: 1",
    "source: {file: items.csv}\nfields: {Name: {value: '${API_TOKEN}'}}",
    "source: {file: items.csv}\nfields: {Name: 'https://127.0.0.1:1/{{ SKU }}?token=${API_TOKEN}'}",
    "source: {file: items.csv}\nfields: {'${API_TOKEN}': SKU}",
    "table: '${API_TOKEN}'",
    "table: Items, view: '${DATABASE_URL}'",
    "key: ['${API_TOKEN}']",
];

#[test]
fn a_credential_in_a_setting_that_takes_none_is_in_no_message_document_alert_or_file() {
    for slip in SLIPS {
        let env = Env::new();
        let slip =
            slip.replace("SECRET", "sk_live9f8e7d6c5b4a").replace("SERVER", &env.sandbox.url());
        if slip.starts_with("table:") {
            env.replace("sync.yaml", "table: Items", &slip);
        } else {
            env.configure(&slip);
        }
        env.write(
            ".env",
            format!(
                "CRM=crm9f8e7d6c5b4a\nFEED=127.0.0.1/a.csv?token=feed9f8e7d6c5b4a\nAPI_TOKEN={SECRET}\nDATABASE_URL=postgres://shop:pw9f8e7d6c@127.0.0.1:1/shop\n"
            ),
        );
        env.write("items.csv", "SKU\nA1\n");
        env.write("items.json", r#"{"items": [{"SKU": "A1"}]}"#);
        let hook = crate::unattended::hook(&env, 0);

        for command in ["check", "plan --format markdown", "plan --format html", "run", "status"] {
            env.run(command).exits(1).lacks(TRACE);
        }
        apply_without_leak(&env, TRACE).exits(1);
        assert!(!hook.requests()[0].body.contains(TRACE), "{slip}");
    }
}

#[test]
fn a_variable_that_is_no_credential_can_stand_anywhere() {
    let env = Env::new();
    env.configure("source: {file: '${FOLDER}/items.csv'}\nfields: {Name: {value: '${SHOP}'}}");
    env.write(".env", "FOLDER=.\nSHOP='Oslo 2026 branch'\n");
    env.apply("SKU\nA1\n").exits(0);
    assert_eq!(env.items("Name"), "Oslo 2026 branch");
}
