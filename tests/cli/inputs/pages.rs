//! Responses that are only the first page.

use serde_json::{Value as Json, json};

use crate::api::{ALL_ROWS, Api, ROWS, ok, reply, rows};
use crate::support::{Env, Output, stock_csv};

fn plan(settings: &str, content_type: &'static str, body: String) -> Output {
    let env = Env::new();
    let api = Api::start(&env, move |_| reply(200, &[("content-type", content_type)], &body));
    api.configure(&env, &format!("source: {{http: {{url: API/items{settings}}}}}"));
    env.run_dry("plan")
}

fn plan_json(settings: &str, body: Json) -> Output {
    plan(settings, "application/json", body.to_string())
}

#[test]
fn a_bare_list_of_exactly_a_thousand_rows_is_held() {
    let env = Env::synced(&stock_csv(0..1050, 1));
    let api =
        Api::start(&env, |_| ok((0..1000).map(|n| json!({ "SKU": format!("A{n:04}") })).collect()));
    env.configure(&format!("source: {{http: '{}/'}}\ndelete_missing: true", api.url));
    env.run_dry("apply --yes").exits(3).says("exactly 1000 rows for 1050 records");
}

#[test]
fn a_flag_a_count_or_a_token_anywhere_in_the_envelope_is_an_error_that_names_paginate() {
    let deep = (0..10).fold(json!({ "next_page_token": "x" }), |inner, _| json!({ "a": inner }));
    let cases = [
        (
            "",
            json!({ "items": rows(0), "page_context": { "has_more_page": true } }),
            "`$.page_context.has_more_page`",
        ),
        ("", json!({ "nhits": 5, "records": rows(5) }), "`$.nhits`"),
        ("", json!({ "orders": rows(0), "total_orders": "7" }), "`$.total_orders`"),
        ("", json!({ "items": rows(0), "meta": deep }), ".a.next_page_token`"),
        (", rows: '$[1]'", json!([{ "page": 1, "pages": 3 }, rows(0)]), "`$[0].pages`"),
        (
            ", rows: '$.results[0].hits'",
            json!({ "results": [{ "hits": rows(0), "nbHits": 7 }] }),
            "`$.results[0].nbHits`",
        ),
    ];
    for (settings, body, sign) in cases {
        plan_json(settings, body.clone()).fails(sign).says("set `paginate`");
        plan_json(&format!("{settings}, paginate: none"), body).exits(0);
    }
}

#[test]
fn an_xml_envelope_is_looked_through_too() {
    let xml = |envelope: &str| {
        plan(
            "",
            "text/xml",
            format!("<list>{envelope}<item><sku>A</sku><total>9</total></item></list>"),
        )
    };
    xml("<IsTruncated>true</IsTruncated>").fails("`IsTruncated` shows");
    xml("<info totalResults='2'/>").fails("`totalResults` shows");
    xml("<link rel='self' href='a'/><link rel='next' href='b'/>").fails("`rel=\"next\"` shows");
    xml("<IsTruncated>false</IsTruncated><info totalResults='1'/>").exits(0).says("1 to create");
}

#[test]
fn what_rows_and_other_lists_hold_is_no_sign() {
    let row = |sku| json!({ "sku": sku, "count": 90, "has_more": true });
    let body = json!({ "items": [row("A"), row("B")], "facets": [{ "count": 900 }], "total_amount": 900, "next_update": "soon", "nhits": 2 });
    plan_json(", rows: $.items", body).exits(0).says("2 to create");
    plan_json(", rows: $.*", json!({ "a": row("A") })).exits(0).says("1 to create");
    plan_json(", rows: $.items.*", json!({ "items": { "a": row("A") } }))
        .exits(0)
        .says("1 to create");
}

#[test]
fn paging_ends_at_a_page_that_leaves_out_its_flag() {
    // With the first page as the last, one more request shows that the flag's path is not misspelt.
    for (first, flag, requests) in
        [(0, "exceededTransferLimit", 3), (6, "exceededTransferLimit", 2), (0, "continues", 4)]
    {
        let env = Env::new();
        let api = Api::start(&env, move |asked| {
            let from = first + asked.number("resultOffset");
            let mut page = json!({ "features": rows(from) });
            if from + 3 < ROWS {
                page[flag] = true.into();
            }
            ok(page)
        });
        api.configure(&env, "source: {http: {url: API/, has_more: $.exceededTransferLimit, paginate: {offset: {param: resultOffset}}}}");
        env.run("apply --yes").exits(0);
        assert_eq!(
            (env.items("SKU,Stock").as_str(), api.requests().len()),
            (if first == 0 { ALL_ROWS } else { "A6|6" }, requests)
        );
    }
}

#[test]
fn lists_below_a_header_are_not_paged_since_the_header_would_count_as_a_row() {
    plan_json(", paginate: {offset: {param: from}}", json!([["SKU"], ["A"]]))
        .fails("cannot be read page by page");
}

#[test]
fn a_page_that_fails_after_one_with_no_flag_is_not_the_end() {
    let env = Env::new();
    let api = Api::start(&env, |asked| {
        if asked.after == 0 { ok(json!({ "items": rows(0) })) } else { reply(403, &[], "no") }
    });
    api.configure(
        &env,
        "source: {http: {url: API/, has_more: $.misspelt, paginate: {page: {param: page}}}}",
    );
    env.run_dry("apply --yes").fails("403");
}
