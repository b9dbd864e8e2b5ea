//! SQLite, and the PostgreSQL server that `.ci/run` starts.

use serde_json::json;

use crate::api::{configure, documented};
use crate::support::{Env, field};

fn with_sqlite() -> Env {
    let env = Env::synced("SKU,Stock\nA1,5\nGone,1\n");
    let rows = "CREATE TABLE items (sku, stock, price REAL, active BOOLEAN, launched DATE, extra JSON, tag BLOB);
        INSERT INTO items VALUES ('A1', NULL, 0.1, 1, '2026-01-31', '{\"size\": \"M\"}', x'00ff'),
            (9223372036854775807, 2, 1e3, 0, NULL, NULL, NULL)";
    rusqlite::Connection::open(env.path("shop.db")).unwrap().execute_batch(rows).unwrap();
    env
}

#[test]
fn sqlite_values_arrive_exactly_and_null_clears() {
    let env = with_sqlite();
    configure(&env, documented("`sqlite`"));
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), "9223372036854775807|2; A1|");
    let fields =
        "fields: {Price: price, Active: active, Launched: launched, Size: extra.size, Name: tag}";
    configure(
        &env,
        &format!("source: {{sqlite: {{path: shop.db, query: 'SELECT * FROM items;'}}}}\n{fields}"),
    );
    env.run("apply --yes").exits(0);
    assert_eq!(
        env.items("Price,Active,Launched,Size,Name"),
        "0.1|true|2026-01-31|M|\\x00ff; 1000||||"
    );
    env.assert_converged();
}

#[test]
fn a_sqlite_query_that_writes_or_fails_midway_changes_nothing() {
    let env = with_sqlite();
    let before = std::fs::read(env.path("shop.db")).unwrap();
    let cases = [
        ("shop.db", "DELETE FROM items RETURNING sku", "a source may only read"),
        ("shop.db", "VACUUM INTO 'copy.db'", "a source may only read"),
        ("shop.db", "SELECT sku FROM items; DROP TABLE items", "Multiple statements"),
        ("shop.db", "SELECT \"skew\" AS sku FROM items", "no such column"),
        ("shop.db", "SELECT sku, abs(-sku - 1) AS stock FROM items", "overflow"),
        ("missing.db", "SELECT 1", "unable to open"),
    ];
    for (path, query, message) in cases {
        configure(&env, &format!("source: {{sqlite: {{path: {path}, query: {}}}}}", json!(query)));
        env.run_dry("apply --yes").fails(message);
    }
    assert_eq!(std::fs::read(env.path("shop.db")).unwrap(), before);
    assert!(!env.path("missing.db").exists() && !env.path("copy.db").exists());
}

fn postgres() -> String {
    std::env::var("ROWPLAN_POSTGRES").unwrap()
}

/// Runs the statements in a schema of the test's own, and gives a URL that sees it.
fn with_schema(env: &Env, schema: &str, statements: &str) -> String {
    env.runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(&postgres(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let fresh = format!("DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; SET search_path = {schema}");
        client.batch_execute(&format!("{fresh}; {statements}")).await.unwrap();
    });
    format!(
        "{}?options=-c%20search_path%3D{schema}%20-c%20TimeZone%3DAsia/Tokyo%20-c%20DateStyle%3DGerman",
        postgres()
    )
}

fn query(env: &Env, url: &str, query: &str) {
    configure(env, &format!("source: {{postgres: {{url: '{url}', query: {}}}}}", json!(query)));
}

#[test]
#[ignore = "needs ROWPLAN_POSTGRES"]
fn postgres_values_arrive_exactly_whatever_the_servers_zone_and_style() {
    let text = |name| field(name, "singleLineText");
    let tags = json!({ "name": "Tags", "type": "multipleSelects", "options": { "choices": ["a, b", "c"] } });
    let env = Env::with_fields(json!([
        text("Exact"),
        field("Price", "number"),
        field("Day", "date"),
        field("At", "dateTime"),
        field("Live", "checkbox"),
        tags,
        text("Size")
    ]));
    let rows = "CREATE TABLE items (sku uuid, exact numeric, price numeric, day date, at timestamptz, live bool, tags text[], extra jsonb);
        INSERT INTO items VALUES ('123e4567-e89b-12d3-a456-426614174000', 12345678901234567890.1234567890, 1.250, '2026-03-04',
            '2026-03-04 23:30:00.25+01', true, '{\"a, b\",c}', '{\"size\": 9007199254740993}');
        INSERT INTO items (sku) VALUES ('00000000-0000-0000-0000-000000000000')";
    let url = with_schema(&env, "types", rows);
    let fields = "fields: {Exact: exact, Price: price, Day: day, At: at, Live: live, Tags: tags, Size: extra.size}";
    configure(&env, &format!("{}{fields}", documented("`postgres`")));
    env.write(".env", format!("DATABASE_URL='{url}'"));
    env.run("apply --yes").exits(0);
    assert_eq!(
        env.items("SKU,Exact,Price,Day,At,Live,Tags,Size"),
        "00000000-0000-0000-0000-000000000000|||||||; 123e4567-e89b-12d3-a456-426614174000|\
         12345678901234567890.1234567890|1.25|2026-03-04|2026-03-04T22:30:00.250Z|true|a, b+c|9007199254740993"
    );
    env.assert_converged();
}

#[test]
#[ignore = "needs ROWPLAN_POSTGRES"]
fn a_postgres_query_that_writes_or_fails_midway_changes_nothing() {
    let env = Env::synced("SKU\nA1\n");
    let url = with_schema(
        &env,
        "faults",
        "CREATE TABLE items AS SELECT 'A1' AS sku; CREATE SEQUENCE numbers",
    );
    let cases = [
        ("WITH gone AS (DELETE FROM items RETURNING sku) SELECT * FROM gone", "data-modifying"),
        ("SELECT nextval('numbers') AS sku", "read-only transaction"),
        (
            "SELECT n AS sku, 1 / (9000 - n) AS stock FROM generate_series(1, 9999) n",
            "division by zero",
        ),
        (
            "SELECT n AS sku, n = 9000 AND pg_terminate_backend(pg_backend_pid()) AS x FROM generate_series(1, 99999) n",
            "PostgreSQL: ",
        ),
    ];
    for (text, message) in cases {
        query(&env, &url, text);
        env.run_dry("apply --yes").fails(message);
    }
    query(&env, &url, "SELECT * FROM items -- all of them");
    env.assert_converged();
    query(&env, &url.replace("a-test-password", "not-the-password"), "SELECT 1");
    env.run("plan").fails("password authentication failed").lacks("not-the-password");
}

#[test]
#[ignore = "needs ROWPLAN_POSTGRES"]
fn postgres_over_tls_verifies_as_much_as_sslmode_says() {
    let (env, root) = (Env::new(), std::env::var("ROWPLAN_POSTGRES_ROOT").unwrap());
    let stranger = root.replace("root.pem", "client.pem");
    let plan = |host: &str, parameters: &str| {
        let url = format!("{}?{parameters}", postgres().replace("localhost", host));
        query(
            &env,
            &url,
            "SELECT 'TLS' AS sku FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl;",
        );
        env.run("plan")
    };
    // The certificate is for the name `localhost` alone.
    let accepted = [
        ("localhost", format!("sslmode=verify-full&sslrootcert={root}")),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={root}")),
        ("127.0.0.1", "sslmode=require&channel_binding=require&gssencmode=disable".to_owned()),
        ("127.0.0.1", "sslmode=allow".to_owned()),
    ];
    for (host, parameters) in accepted {
        plan(host, &parameters).exits(0).says("1 to create");
    }
    let refused = [
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={root}")),
        ("127.0.0.1", format!("sslrootcert={root}")),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={stranger}")),
        ("localhost", format!("sslmode=require&sslrootcert={stranger}")),
        ("localhost", "sslmode=verify-full".to_owned()),
        ("localhost", "sslmode=verify-ca".to_owned()),
    ];
    for (host, parameters) in refused {
        plan(host, &parameters).fails("invalid peer certificate");
    }
}

#[test]
#[ignore = "needs ROWPLAN_POSTGRES"]
fn postgres_takes_a_client_certificate_or_a_password_file() {
    let (env, root) = (Env::new(), std::env::var("ROWPLAN_POSTGRES_ROOT").unwrap());
    with_schema(&env, "logins", "DROP ROLE IF EXISTS certified; CREATE ROLE certified LOGIN");
    let plan = |url: &str| {
        query(&env, url, "SELECT current_user AS sku");
        env.run("plan")
    };
    let certified = postgres().replace("rowplan:a-test-password", "certified");
    let [certificate, key] =
        ["client.pem", "client.key"].map(|file| root.replace("root.pem", file));
    plan(&format!("{certified}?sslmode=require")).fails("certificate");
    plan(&format!("{certified}?sslmode=require&sslcert={certificate}&sslkey={key}"))
        .exits(0)
        .says("certified");

    let url = postgres().replace(":a-test-password", "");
    plan(&url).fails("password");
    env.write(".pgpass", "other:*:*:*:wrong\nlocalhost:*:postgres:rowplan:a-test-password\n");
    env.command_of("chmod").args(["644", ".pgpass"]).status().unwrap();
    plan(&url).fails("password");
    env.command_of("chmod").args(["600", ".pgpass"]).status().unwrap();
    plan(&url).exits(0).says("1 to create");
}
