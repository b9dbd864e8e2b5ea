//! Each way in which an API pages, and each way in which a read can stop short.

use axum::response::Response;
use serde_json::{Value as Json, json};

use crate::api::{ALL_ROWS, Api, ROWS, Received, SECRET, documented, ok, reply, rows};
use crate::support::Env;

fn syncs(
    config: &str,
    requests: usize,
    answer: impl Fn(&Received) -> Response + Send + Sync + 'static,
) -> Vec<Received> {
    let env = Env::new();
    let api = Api::start(&env, answer);
    api.configure(&env, config);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Stock"), ALL_ROWS);
    let asked = api.requests();
    assert_eq!(asked.len(), requests);
    asked
}

/// The table holds a record that a short read would delete.
fn fails(
    config: &str,
    message: &str,
    answer: impl Fn(&Received) -> Response + Send + Sync + 'static,
) {
    let env = Env::synced("SKU\nA6\n");
    let api = Api::start(&env, answer);
    api.configure(&env, config);
    env.run_dry("apply --yes").fails(message).says(&format!("T {}/", api.url));
}

pub fn github(asked: &Received) -> Response {
    let from = asked.number("from");
    let next = format!("</items?from={}&tags=a,b>; rel=\"next\", ", from + 3);
    let links =
        format!("{}</items?from=6>; rel=\"last\"", if from + 3 < ROWS { &next } else { "" });
    reply(200, &[("link", &links)], json!(rows(from)))
}

fn stripe(asked: &Received) -> Json {
    let from =
        asked.query.get("starting_after").map_or(0, |id| id[2..].parse::<usize>().unwrap() + 1);
    json!({ "object": "list", "data": rows(from), "has_more": from + 3 < ROWS })
}

fn graphql(asked: &Received) -> Json {
    let from =
        asked.json()["variables"]["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let edges: Vec<Json> = rows(from).into_iter().map(|node| json!({ "node": node })).collect();
    let info = json!({ "hasNextPage": from + 3 < ROWS, "endCursor": (from + 3).to_string() });
    json!({ "data": { "items": { "edges": edges, "pageInfo": info } } })
}

fn numbered(asked: &Received) -> Vec<Json> {
    rows((asked.number("page") - 1) * 3)
}

#[test]
fn by_link_header() {
    let asked = syncs(documented("Link header"), 3, github);
    assert_eq!(asked[0].target, "/items?per_page=100");
    assert!(
        asked.iter().all(|request| request.header("authorization") == format!("Bearer {SECRET}"))
    );
}

#[test]
fn by_a_next_link_that_leaves_out_the_key() {
    let asked = syncs(documented("Next link"), 3, |asked| {
        let from = asked.number("from");
        let next = (from + 3 < ROWS)
            .then(|| format!("http://{}/items?from={}", asked.header("host"), from + 3));
        ok(json!({ "count": ROWS, "next": next, "results": rows(from) }))
    });
    assert!(asked.iter().all(|request| request.query["api_key"] == SECRET));
}

#[test]
fn by_the_last_rows_id() {
    let asked = syncs(documented("Cursor"), 3, |asked| ok(stripe(asked)));
    assert_eq!(asked[2].target, "/items?starting_after=id5");
    assert_eq!(asked[2].header("authorization"), "Basic c2tfbGl2ZS85ZjhlN2QrNmM1YjRhOg==");
}

#[test]
fn by_a_cursor_in_a_graphql_body_whose_values_keep_their_types() {
    let asked = syncs(documented("GraphQL"), 3, |asked| ok(graphql(asked)));
    assert_eq!(
        (asked[0].method.as_str(), asked[0].header("content-type")),
        ("POST", "application/json")
    );
    assert_eq!(asked[0].json()["variables"], json!({ "first": 100, "after": null }));
}

#[test]
fn by_offset_where_pages_are_shorter_than_asked() {
    let asked = syncs(documented("Offset"), 3, |asked| {
        ok(json!({ "total": ROWS, "items": rows(asked.number("offset")) }))
    });
    assert_eq!(asked[1].target, "/items?limit=500&offset=3");
}

#[test]
fn by_number_until_an_empty_page_a_null_list_or_no_content() {
    let config = documented("Page numbers");
    syncs(config, 4, |asked| ok(json!(numbered(asked))));
    syncs(config, 4, |asked| {
        ok(json!({ "data": Some(numbered(asked)).filter(|rows| !rows.is_empty()) }))
    });
    syncs(config, 4, |asked| {
        if asked.after < 3 { ok(json!(numbered(asked))) } else { reply(204, &[], "") }
    });
}

#[test]
fn pages_can_be_in_any_format() {
    let text = |asked: &Received, row: fn(&str, &Json) -> String| -> String {
        numbered(asked)
            .iter()
            .map(|item| row(item["sku"].as_str().unwrap(), &item["stock"]))
            .collect()
    };
    let config = documented("Page numbers");
    syncs(config, 4, move |asked| {
        reply(
            200,
            &[],
            format!("SKU;Stock\n{}", text(asked, |sku, stock| format!("{sku};{stock}\n"))),
        )
    });
    syncs(config, 4, move |asked| {
        let items = text(asked, |sku, stock| {
            format!("<item><sku>{sku}</sku><stock>{stock}</stock></item>")
        });
        reply(200, &[("content-type", "text/xml")], format!("<items>{items}</items>"))
    });
    syncs(config, 4, move |asked| {
        let lines =
            text(asked, |sku, stock| format!("{}\n", json!({ "sku": sku, "stock": stock })));
        reply(200, &[("content-type", "application/x-ndjson")], lines)
    });
}

#[test]
fn an_empty_page_with_a_new_cursor_is_not_the_end() {
    let config =
        "source: {http: {url: API/items, rows: items, paginate: {cursor: {path: next, param: c}}}}";
    syncs(config, 4, |asked| {
        let page = [rows(0), Vec::new(), rows(3), rows(6)][asked.number("c")].clone();
        ok(json!({ "items": page, "next": (asked.after < 3).then_some(asked.after + 1) }))
    });
}

#[test]
fn a_filter_in_rows_keeps_digits_and_does_not_end_the_pages() {
    let env = Env::new();
    let api = Api::start(&env, |asked| match asked.number("offset") {
        0 => ok(json!([{ "sku": "hidden", "live": false }])),
        1 => reply(200, &[], r#"[{"sku": 123456789012345678901234567890, "live": true}]"#),
        _ => ok(json!([])),
    });
    api.configure(&env, "source: {http: {url: API/, rows: '$[?@.live == true]', paginate: {offset: {param: offset}}}}");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU"), "123456789012345678901234567890");
}

#[test]
fn a_429_and_a_5xx_are_tried_again() {
    syncs(documented("Link header"), 6, |asked| match asked.after {
        1 => reply(429, &[("retry-after", "0")], "slow down"),
        2 => reply(503, &[("retry-after", "Fri, 01 Jan 2021 00:00:00 GMT")], ""),
        4 => reply(500, &[], ""),
        _ => github(asked),
    });
}

#[test]
fn a_status_that_means_no_data_counts_on_the_first_page_only() {
    let config = "source: {http: {url: API/items, no_data_statuses: [404], paginate: link_header}}";
    let env = Env::synced("SKU\nA6\n");
    Api::start(&env, |_| reply(404, &[], "")).configure(&env, config);
    env.run_dry("apply --yes").exits(0).says("the source is empty");
    fails(config, "(page 2): the server returned 404", |asked| {
        if asked.after == 0 { github(asked) } else { reply(404, &[], "") }
    });
}

#[test]
fn a_later_page_that_is_not_data_fails() {
    type Page = fn() -> Response;
    let seconds: [(&str, Page); 7] = [
        ("the server returned 500", || reply(500, &[("retry-after", "0")], "down")),
        ("the server returned 202", || reply(202, &[], "[]")),
        ("the response is a web page", || {
            reply(200, &[], "\n<!DOCTYPE html><title>Log in</title>")
        }),
        ("the response holds `error`: Slow down", || {
            ok(json!({ "error": { "message": "Slow down" }, "data": [] }))
        }),
        ("`rows` finds no `data`", || ok(json!({ "message": "Try later" }))),
        ("the JSON is broken", || reply(200, &[], r#"{"data": [{"sku": "A3"}"#)),
        ("the JSON is broken", || reply(200, &[], "")),
    ];
    for (message, second) in seconds {
        fails(documented("Page numbers"), &format!("(page 2): {message}"), move |asked| {
            if asked.after == 0 { ok(json!({ "data": rows(0) })) } else { second() }
        });
    }
    fails(documented("Page numbers"), "the columns of the first page", |asked| {
        reply(200, &[], if asked.after == 0 { "SKU,Stock\nA0,0\n" } else { "Too many requests" })
    });
}

#[test]
fn a_first_page_without_its_list_fails() {
    fails(documented("Cursor"), "`rows` finds no `data`", |_| {
        ok(json!({ "items": [], "has_more": false }))
    });
    fails(documented("Cursor"), "does not lead to a list", |_| {
        ok(json!({ "data": null, "has_more": false }))
    });
    fails(documented("Link header"), "a web page", |_| {
        reply(200, &[("content-type", "text/html")], "<form>Log in</form>")
    });
}

#[test]
fn graphql_errors_fail_even_beside_data() {
    fails(documented("GraphQL"), "(page 2): the response holds `errors`: Timeout", |asked| {
        let mut page = graphql(asked);
        page["errors"] =
            if asked.after == 1 { json!([{ "message": "Timeout" }]) } else { json!([]) };
        ok(page)
    });
}

#[test]
fn a_cursor_or_a_page_that_repeats_fails() {
    fails(documented("Next link"), "read already", |asked| {
        ok(json!({ "count": ROWS, "next": "/items?c=1", "results": rows(asked.after) }))
    });
    fails(documented("Page numbers"), "same rows as an earlier page", |_| ok(json!(rows(0))));
}

#[test]
fn fewer_rows_than_the_total_fail_also_when_a_row_goes_during_the_read() {
    fails(documented("Offset"), "end after 7 rows, and `total` is 9", |asked| {
        ok(json!({ "total": 9, "items": rows(asked.number("offset")) }))
    });
    fails(documented("Offset"), "end after 6 rows, and `total` is 7", |asked| {
        let gone = asked.after.min(1);
        ok(json!({ "total": ROWS - gone, "items": rows(asked.number("offset") + gone) }))
    });
}

#[test]
fn more_pages_that_the_config_does_not_lead_to_fail() {
    let plain = "source: {http: API/items}";
    fails(plain, "its `Link` header shows that there are more", github);
    fails(plain, "`$.has_more` shows", |asked| ok(stripe(asked)));
    fails(plain, "`$.meta.total` shows", |_| {
        ok(json!({ "meta": { "total": ROWS }, "items": rows(0) }))
    });
    fails(plain, "`x-total-count` shows", |_| {
        reply(200, &[("x-total-count", "7")], json!(rows(0)))
    });
    let misspelt = documented("Cursor").replace("[-1].id", "[-1].idd");
    fails(&misspelt, "`has_more` shows", |asked| ok(stripe(asked)));
    fails(&misspelt.replace("has_more: $.has_more", ""), "`$.has_more` shows", |asked| {
        ok(stripe(asked))
    });

    let env = Env::new();
    Api::start(&env, github).configure(&env, "source: {http: {url: API/items, paginate: none}}");
    env.run("plan").exits(0).says("3 to create");
}

#[test]
fn syncs_with_one_source_share_one_read() {
    let env = Env::new();
    let api = Api::start(&env, github);
    let source = format!("source: {{http: {{url: {}/items, paginate: link_header}}}}", api.url);
    env.configure_all(&[
        ("items", "Items", &format!("{source}\nkey: SKU")),
        ("shops", "Shops", &format!("{source}\nkey: City\nfields: {{City: id}}")),
    ]);
    env.run("apply --yes").exits(0);
    assert_eq!((env.items("SKU,Stock"), env.records("Shops").len()), (ALL_ROWS.into(), ROWS));
    assert_eq!(api.requests().len(), 3);
}

#[test]
fn an_end_that_the_reply_itself_contradicts_fails() {
    let numbers = documented("Page numbers");
    let counting = |asked: &Received| ok(json!({ "items": numbered(asked), "total": ROWS + 1 }));
    fails(numbers, "`$.total` shows", counting);
    syncs(&format!("{numbers}    total: none"), 4, counting);
    fails(numbers, "`$.has_more` shows", |asked| {
        ok(json!({ "items": (asked.after == 0).then(|| rows(0)), "has_more": true }))
    });
    let misspelt = "source: {http: {url: API/, paginate: {cursor: {path: aftr, param: c}}}}";
    fails(misspelt, "`$.after` shows", |_| ok(json!({ "items": rows(0), "after": "x" })));
    fails(numbers, "the columns of the first page", |asked| match asked.after {
        0 => reply(200, &[], "<items><item><sku>A0</sku></item></items>"),
        _ => reply(200, &[], "<error>Slow down</error>"),
    });
}

#[test]
fn a_null_node_is_not_taken_for_a_deleted_row() {
    let answer =
        |_: &Received| ok(json!({ "edges": [{ "node": { "sku": "A0" } }, { "node": null }] }));
    fails(
        "source: {http: {url: API/, rows: '$.edges[*].node'}}",
        "finds nothing in some items",
        answer,
    );
    let env = Env::new();
    Api::start(&env, answer)
        .configure(&env, "source: {http: {url: API/, rows: '$.edges[?@.node != null].node'}}");
    env.run("plan").exits(0).says("1 to create");
}

#[test]
fn the_last_line_of_unlabelled_json_lines_is_a_row() {
    syncs(documented("Page numbers"), 4, |asked| {
        let line = |row: &Json| {
            format!("{}\n", json!({ "sku": row["sku"], "stock": row["stock"], "tags": [] }))
        };
        reply(200, &[], numbered(asked).iter().map(line).collect::<String>())
    });
}

#[test]
fn a_total_that_a_full_page_reaches_is_confirmed_by_one_more_request_which_may_fail() {
    let config = documented("Offset");
    syncs(config, 4, |asked| ok(json!({ "total": 3, "items": rows(asked.number("offset")) })));
    syncs(config, 2, |asked| match asked.after {
        0 => ok(json!({ "total": ROWS, "items": ([0, 3, 6].map(rows).concat()) })),
        _ => reply(400, &[], "past the end"),
    });
}

#[test]
fn a_total_or_a_cursor_can_be_in_a_header_and_offsets_can_start_at_1() {
    let config = "source: {http: {url: API/, total: 'header:X-WP-Total', paginate: {offset: {param: start, first: 1}}}}";
    syncs(config, 3, |asked| {
        reply(200, &[("x-wp-total", "7")], json!(rows(asked.number("start") - 1)))
    });
    let config =
        "source: {http: {url: API/, paginate: {cursor: {path: 'header:X-Cursor', param: c}}}}";
    syncs(config, 3, |asked| {
        let from = asked.number("c");
        let next = if from + 3 < ROWS { (from + 3).to_string() } else { String::new() };
        reply(200, &[("x-cursor", &next)], json!(rows(from)))
    });
}
