//! Accidents that an unattended run holds with default settings, and ordinary change that it lets through.

use rowplan::sandbox::Options;
use serde_json::{Value as Json, json};

use crate::api::{Api, ok};
use crate::support::{BASE, Env, Output, field, stock_csv};

fn csv(
    header: &str,
    numbers: impl IntoIterator<Item = usize>,
    row: impl Fn(usize) -> String,
) -> String {
    numbers.into_iter().fold(format!("{header}\n"), |csv, n| csv + &row(n) + "\n")
}

fn pass(env: &Env, content: impl AsRef<str>) -> Output {
    env.write("items.csv", content.as_ref());
    env.run("run")
}

/// The pass has to be held, and to write nothing.
#[track_caller]
fn held(env: &Env, content: impl AsRef<str>) -> Output {
    env.write("items.csv", content.as_ref());
    env.run_dry("run").exits(3)
}

fn approve(env: &Env) -> Output {
    let plan = env.run("status --format json").json()[0]["plan"].clone();
    env.run(&format!("apply {} --approve", plan.as_str().unwrap())).exits(0)
}

fn after_pass(settings: &str, content: impl AsRef<str>) -> Env {
    let env = Env::new();
    env.configure(settings);
    pass(&env, content).exits(0);
    env
}

fn catalogue(sku: impl Fn(usize) -> String) -> String {
    csv("SKU,Name,Notes,Price", 1..=200, |n| format!("{},Item {n},Note {n},{n}", sku(n)))
}

#[test]
fn a_csv_that_is_cut_inside_a_row_is_held_whether_or_not_the_sync_deletes() {
    let whole = stock_csv(1..=100, 12345);
    let cut = &whole[..whole.find("A0093,12").unwrap() + "A0093,12".len()];
    for settings in ["delete_missing: true", ""] {
        let env = after_pass(settings, &whole);
        held(&env, cut).says("may be cut short in row 94").says("`short_read`");
        env.run_dry("apply --yes").exits(3);
        pass(&env, &whole).exits(0).says("no changes");
    }
}

#[test]
fn a_new_ending_passes_until_it_matters_and_one_approval_accepts_it() {
    let env = after_pass("", "SKU,Stock\nA1,1\nB2,1\n");
    pass(&env, "SKU,Stock\nA1,2\nB2,1").exits(0).says("1 updated");
    held(&env, "SKU,Stock\nA1,2\nB2,2");
    approve(&env);
    pass(&env, "SKU,Stock\nA1,2\nB2,3").exits(0).says("1 updated");
}

#[test]
fn a_response_of_a_round_size_is_held_until_paginate_says_that_it_is_all() {
    let env = Env::synced(&stock_csv(0..104, 1));
    let api =
        Api::start(&env, |_| ok((0..100).map(|n| json!({ "SKU": format!("A{n:04}") })).collect()));
    env.configure(&format!("source: {{http: '{}/'}}\ndelete_missing: true", api.url));
    env.run_dry("run").exits(3).says("exactly 100 rows for 104 records");

    env.configure(&format!(
        "source: {{http: {{url: '{}/', paginate: none}}}}\ndelete_missing: true",
        api.url
    ));
    env.run("run").exits(0).says("4 deleted");
}

#[test]
fn keys_that_change_their_form_are_held_until_the_check_is_allowed() {
    let env = after_pass("", catalogue(|n| format!("{n:05}")));
    // Without this setting, keys that have only lost their zeros block the plan.
    env.configure("key_case: sensitive");
    held(&env, catalogue(|n| n.to_string()))
        .says("200 of the 200 records to create")
        .says("`1` and `00001`");
    held(&env, catalogue(|n| format!("X{}", 999 - n))).says("`changed_keys`");
    // With no other cell to go by, and with the key's header swapped.
    held(&env, csv("SKU", 1..=200, |n| format!("{n}.0")));
    held(&env, catalogue(|n| format!("{n:05}")).replace("SKU,Name", "Name,SKU"));

    env.configure("guardrails: {allow: [changed_keys]}");
    env.run("run").exits(0).says("200 created");
}

#[test]
fn keys_that_change_their_form_are_held_among_more_rows_that_are_new() {
    let env = after_pass("key_case: sensitive", csv("SKU", 1..=60, |n| format!("{n:05}")));
    held(&env, csv("SKU", 1..=130, |n| n.to_string())).says("60 of the 130 records to create");
}

#[test]
fn a_plan_that_creates_after_key_has_changed_is_held_once() {
    let env = after_pass("", "SKU,Name\nA1,Kettle\n");
    env.configure("key: [Name]");
    held(&env, "SKU,Name\nA1,Travel kettle\n").says("`key` has changed from SKU to Name");
    approve(&env);
    pass(&env, "SKU,Name\nB2,Mug\n").exits(0).says("1 created");
}

#[test]
fn the_same_rows_under_each_days_date_pass() {
    let dated = |day| csv("SKU,Launched,Name", 0..20, |n| format!("A{n},2026-01-0{day},Item {n}"));
    pass(&after_pass("key: [SKU, Launched]", dated(1)), dated(2)).exits(0).says("20 created");

    let stamped = |day| csv("SKU,Name", 0..20, |n| format!("2026010{day}-A{n},Item {n}"));
    pass(&after_pass("", stamped(1)), stamped(2)).exits(0).says("20 created");

    for (first, next) in
        [("Jan 2027", "Feb 2027"), ("31 March 2027", "1 April 2027"), ("Q4 2026", "Q1 2027")]
    {
        let named = |period| csv("SKU,Notes,Name", 0..20, |n| format!("A{n},{period},Item {n}"));
        pass(&after_pass("key: [SKU, Notes]", named(first)), named(next))
            .exits(0)
            .says("20 created");
    }
}

#[test]
fn headers_that_swap_are_held() {
    let content = catalogue(|n| format!("A{n}"));
    let env = after_pass("", &content);
    held(&env, content.replace("Name,Notes", "Notes,Name"))
        .says("swap the values of")
        .says("200 of 200");

    let content = csv("SKU,Name,Stock,Price", 1..=20, |n| format!("A{n},{n},1{n}0,{n}.5"));
    held(&after_pass("", &content), content.replace("Name,Stock,Price", "Price,Name,Stock"))
        .says("20 of 20");
}

#[test]
fn headers_that_swap_are_held_although_most_records_fill_neither() {
    let row = |n| if n < 16 { format!("A{n},Item {n},Note {n}") } else { format!("A{n},,") };
    let content = csv("SKU,Name,Notes", 0..40, row);
    held(&after_pass("", &content), content.replace("Name,Notes", "Notes,Name")).says("16 of 40");
}

#[test]
fn one_column_that_is_sorted_without_the_others_is_held_even_if_it_is_the_key() {
    let rows = |name: fn(usize) -> usize, note: fn(usize) -> usize| {
        csv("SKU,Name,Notes", 0..40, |n| format!("P{n},Item {},Note {}", name(n), note(n)))
    };
    let env = after_pass("", rows(|n| n, |n| n));
    held(&env, rows(|n| 39 - n, |n| n))
        .says("move values of Name between 40 records, while Notes stays");
    held(&env, rows(|n| 39 - n, |n| 39 - n)).says("between 40 records, while SKU stays");
}

#[test]
fn a_new_ranking_and_a_new_rota_pass() {
    let ranking = |item: fn(usize) -> usize| {
        csv("SKU,Name,Notes", 1..=28, |n| format!("{n},Item {0},Note {0}", item(n)))
    };
    pass(&after_pass("", ranking(|n| n)), ranking(|n| 29 - n)).exits(0).says("28 updated");

    let rota = |team: fn(usize) -> usize| {
        csv("Launched,Name,Notes", 1..=28, |n| format!("2026-02-{n:02},Team {0},Van {0}", team(n)))
    };
    pass(&after_pass("key: [Launched]", rota(|n| n)), rota(|n| 29 - n)).exits(0).says("28 updated");
}

#[test]
fn a_percent_column_that_loses_its_signs_is_blocked_until_the_setting_is_given() {
    let share = json!({ "name": "Share", "type": "percent", "options": { "precision": 2 } });
    let env = Env::with_fields(json!([field("SKU", "singleLineText"), share]));
    pass(&env, "SKU,Share\nA1,1%\nB2,0.5%\n").exits(0);
    pass(&env, "SKU,Share\nA1,1\nB2,0.5\n")
        .exits(1)
        .says("earlier runs had one")
        .says("`percent: points`");

    env.configure("fields: {Share: {percent: points}}");
    env.run("run").exits(0).says("no changes");
}

#[test]
fn marks_on_rows_that_have_come_back_do_not_add_up() {
    let settings = "mark_missing: {Notes: gone}";
    let rows = |away: usize| {
        csv("SKU,Notes", (0..100).filter(|n| n / 8 != away), |n| format!("A{n},here"))
    };
    let env = after_pass(settings, rows(99));
    (0..6).for_each(|away| _ = pass(&env, rows(away)).exits(0));
    assert_eq!(env.items("Notes").matches("gone").count(), 8);
}

#[test]
fn approving_a_stale_hold_does_not_accept_an_ending_that_the_file_no_longer_has() {
    let whole = stock_csv(1..=100, 12345);
    let cut = &whole[..whole.find("A0093,12").unwrap() + "A0093,12".len()];
    let env = after_pass("delete_missing: true", &whole);
    held(&env, cut);
    env.write("items.csv", &whole);
    approve(&env);
    held(&env, cut).says("`short_read`");
}

#[test]
fn every_price_can_change_and_the_old_one_can_move_to_another_field() {
    let env = Env::with_fields(json!(
        ["Name", "Price", "Old price"].map(|name| field(name, "singleLineText"))
    ));
    for day in 0..3 {
        let prices = csv("SKU,Name,Price,Old price", 1..=50, |n| {
            format!("A{n},Item {n},{},{}", n + day + 1, n + day)
        });
        pass(&env, prices).exits(0).says("50 ");
    }
}

#[test]
fn passes_that_each_delete_little_are_held_once_they_add_up() {
    let env = after_pass("delete_missing: true", stock_csv(0..200, 1));
    for size in [181, 164, 148] {
        pass(&env, stock_csv(0..size, 1)).exits(0);
    }
    held(&env, stock_csv(0..134, 1))
        .says("has lost 66 of 200 records (33%) within 7 days; `max_shrink_share` is 30%");

    approve(&env);
    pass(&env, stock_csv(0..121, 1)).exits(0).says("13 deleted");
}

#[test]
fn what_was_deleted_over_a_week_ago_no_longer_counts() {
    let env = after_pass(
        "delete_missing: true\nguardrails: {max_shrink_share: 15%}",
        stock_csv(0..100, 1),
    );
    pass(&env, stock_csv(0..91, 1)).exits(0);
    held(&env, stock_csv(0..83, 1));

    let journal = rusqlite::Connection::open(env.path(".rowplan/journal.db")).unwrap();
    journal
        .execute("UPDATE runs SET started_at = strftime('%FT%TZ', started_at, '-8 days')", [])
        .unwrap();
    env.run("run").exits(0).says("8 deleted");
}

#[test]
fn a_table_can_turn_over_by_9_percent_a_day() {
    let day = |day: usize| csv("SKU,Name", day * 9..day * 9 + 100, |n| format!("A{n},Item {n}"));
    let env = after_pass("delete_missing: true", day(0));
    for number in 1..=5 {
        pass(&env, day(number)).exits(0).says("9 created, 0 updated, 9 deleted");
    }
}

#[test]
fn each_pass_can_bring_only_new_rows() {
    let env = Env::new();
    for batch in 0..3 {
        let rows = csv("SKU,Name,Stock", batch * 30..batch * 30 + 30, |n| {
            format!("A{n},Order {n},{}", n % 5)
        });
        pass(&env, rows).exits(0).says("30 created");
    }
}

#[test]
fn a_small_table_can_lose_one_row_in_ten() {
    let env = after_pass("delete_missing: true", stock_csv(0..10, 1));
    pass(&env, stock_csv(0..9, 1)).exits(0).says("1 deleted");
}

#[test]
fn a_field_that_is_emptied_wherever_it_was_filled_is_held_unless_few_records_fill_it() {
    let notes = |filled: usize| {
        csv("SKU,Notes", 0..200, |n| format!("A{n},{}", if n < filled { "fragile" } else { "" }))
    };
    let env = after_pass("", notes(80));
    held(&env, notes(0)).says("empty Notes in 80 of 80 filled cells (100%)");

    for filled in [40, 20] {
        pass(&env, notes(filled)).exits(0);
    }
    pass(&env, notes(19)).exits(0);
    pass(&env, notes(0)).exits(0).says("19 updated");
}

fn twenty_records_without_the_scope_of_comments() -> Env {
    let fields = [
        field("SKU", "singleLineText"),
        field("Stock", "number"),
        field("Files", "multipleAttachments"),
    ];
    let base = json!({ "id": BASE, "tables": [{ "name": "Items", "fields": fields }] });
    let env =
        Env::with(base, Options { lacks: vec!["data.recordComments:read"], ..Options::default() });
    env.configure("delete_missing: true");
    pass(&env, stock_csv(0..20, 1)).exits(0);
    env
}

fn add_large_file(env: &Env) {
    env.edit("A0019", json!({ "Files": [{ "url": "https://example.com/huge.mov" }] }));
}

fn add_comment(env: &Env) {
    env.sandbox
        .act("POST", &(env.url_of("A0019") + "/comments"), json!({ "text": "keep" }))
        .unwrap();
}

#[test]
fn a_delete_that_no_revert_could_take_back_is_held_and_others_pass() {
    for (add, message) in
        [(add_large_file as fn(&Env), "huge.mov (A0019)"), (add_comment, "recordComments:read")]
    {
        let env = twenty_records_without_the_scope_of_comments();
        add(&env);
        held(&env, stock_csv(0..19, 1)).says(message).says("`unrecoverable`");
        pass(&env, stock_csv(1..20, 1)).exits(0).says("1 deleted");

        held(&env, stock_csv(1..19, 1));
        approve(&env).says("1 deleted");
    }
}

#[test]
fn a_record_that_gains_what_cannot_come_back_after_the_plan_is_left() {
    for add in [add_large_file as fn(&Env), add_comment] {
        let env = twenty_records_without_the_scope_of_comments();
        let plan = env.plan_id(&stock_csv(0..19, 1));
        add(&env);
        env.run_dry(&format!("apply {plan} --yes")).exits(4).says("no revert could bring back");
        env.run_dry("run").exits(3);
    }
}

#[test]
fn a_file_that_contradicts_a_learned_format_is_blocked_until_the_setting_is_given() {
    let env = after_pass("", "SKU,Launched\nA1,12/25/2026\nB2,03/04/2026\n");
    env.plan("SKU,Launched\nA1,25/12/2026\nB2,03/04/2026\n")
        .fails("has the day first, but earlier runs had the month first")
        .says("date_format");
    env.plan("SKU,Launched\nB2,03.04.2026\n").fails("date_format");
    // A file with no value that reads two ways is right whatever came before, and then neither way is trusted.
    pass(&env, "SKU,Launched\nA1,26/12/2026\n").exits(0);
    env.plan("SKU,Launched\nB2,03/04/2026\n").fails("earlier runs had both");

    env.configure("fields: {Launched: {date_format: '%d/%m/%Y'}}");
    pass(&env, "SKU,Launched\nA1,25/12/2026\nB2,03/04/2026\n").exits(0);
    assert_eq!(env.items("Launched"), "2026-04-03; 2026-12-25");

    let env = after_pass("", "SKU;Price\nA1;3,5\n");
    env.plan("SKU;Price\nA1;3.5\nB2;1.250\n").fails("earlier runs had a decimal comma");
}

#[test]
fn a_format_is_learned_from_an_applied_plan_and_not_from_one_that_was_only_made() {
    let env = Env::new();
    let plan = env.plan_id("SKU,Launched\nA1,25/12/2026\n");
    env.plan("SKU,Launched\nB2,03/04/2026\n").fails("is ambiguous");

    env.run(&format!("apply {plan} --yes")).exits(0);
    env.run("plan").exits(0).says("2026-04-03");
}

fn json_pass(env: &Env, rows: Json) -> Output {
    env.write("items.json", rows.to_string());
    env.run("apply --yes")
}

const FROM_JSON: &str =
    "source: {file: items.json}\ndelete_missing: true\nguardrails: {max_delete_share: 100%}";

#[test]
fn a_row_that_lacks_what_where_needs_keeps_its_record_and_each_delete_says_why() {
    let conditions =
        ["active", "active == true", "state == 'on'", "stock > 0", "shop.open", "state in ['on']"];
    let row = |sku: &str, is_on: bool| json!({ "SKU": sku, "active": is_on, "state": if is_on { "on" } else { "off" }, "stock": u8::from(is_on), "shop": { "open": is_on } });
    for condition in conditions {
        let env = Env::new();
        env.configure(&format!("{FROM_JSON}\nwhere: \"{condition}\""));
        json_pass(&env, json!(["A", "B", "C", "D"].map(|sku| row(sku, true)))).exits(0);

        json_pass(
            &env,
            json!([row("A", true), { "SKU": "B", "shop": {} }, row("C", false), { "total": 3 }]),
        )
        .exits(0)
        .says("row 2 (B): it lacks a value that `where` needs, so its record stays")
        .says("C    row 3 does not pass `where`")
        .says("D    not in the source");
        assert_eq!(env.items("SKU"), "A; B", "{condition}");
    }
}

#[test]
fn a_condition_that_is_false_whatever_the_absent_value_still_deletes() {
    for condition in ["stock is defined", "stock | default(0) > 0", "kind == 'item' and stock > 0"]
    {
        let env = Env::synced("SKU\nA\nB\n");
        env.configure(&format!("{FROM_JSON}\nwhere: \"{condition}\""));
        json_pass(
            &env,
            json!([{ "SKU": "A", "kind": "item", "stock": 1 }, { "SKU": "B", "kind": "note" }]),
        )
        .exits(0);
        assert_eq!(env.items("SKU"), "A", "{condition}");
    }
}

#[test]
fn a_row_that_lacks_the_list_to_explode_keeps_its_records_and_an_empty_list_does_not() {
    let env = Env::new();
    let orders = |second: Json| json!([{ "no": "1", "lines": ["a"] }, second, { "no": "3", "lines": ["d"] }]);
    env.configure(&format!(
        "{FROM_JSON}\nkey: [Name, SKU]\nexplode: lines\nfields: {{Name: 'no', SKU: lines}}"
    ));
    json_pass(&env, orders(json!({ "no": "2", "lines": ["b", "c"] }))).exits(0);

    json_pass(&env, orders(json!({ "no": "2" }))).exits(0).says("lacks the list of `explode`");
    assert_eq!(env.items("SKU"), "a; b; c; d");
    // With only the elements in the key, the row's records cannot be told from the others.
    env.replace("sync.yaml", "key: [Name, SKU]", "key: [SKU]");
    env.run_dry("apply --yes").exits(3).says("no value for `where` or `explode` (row 2)");

    json_pass(&env, orders(json!({ "no": "2", "lines": [] }))).exits(0);
    assert_eq!(env.items("SKU"), "a; d");
}

#[test]
fn no_edit_of_a_held_plan_file_lets_it_pass() {
    let env = after_pass("delete_missing: true", stock_csv(0..20, 1));
    env.write("items.csv", stock_csv(0..1, 1));
    env.run("plan --out plan.json").exits(0);
    let mut plan: Json = serde_json::from_str(&env.read("plan.json")).unwrap();
    plan["syncs"][0]["basis"]["deletable"] = json!(2000);
    plan["syncs"][0]["problems"] = json!([]);

    env.write("plan.json", plan.to_string());
    env.run_dry("apply plan.json --yes").fails("was edited after it was made");

    plan.as_object_mut().unwrap().remove("checksum");
    env.write("plan.json", plan.to_string());
    env.run_dry("apply plan.json --yes").fails("was edited after it was made");

    plan["syncs"][0].as_object_mut().unwrap().remove("learned");
    env.write("plan.json", plan.to_string());
    for state in [".rowplan", "elsewhere"] {
        env.run_dry(&format!("--state {state} apply plan.json --yes"))
            .exits(3)
            .says("19 of 20 records");
    }
}

#[test]
fn a_sync_that_would_delete_again_what_another_config_has_created_again_is_held() {
    let env = after_pass("delete_missing: true", stock_csv(0..20, 1));
    env.write(
        "other.yaml",
        env.read("sync.yaml").replace("items.csv", "other.csv").replace("delete_missing: true", ""),
    );
    env.write("other.csv", "SKU\nZ9\n");
    env.run("-c other.yaml run").exits(0).says("1 created");
    env.run("run").exits(0).says("1 deleted");
    env.run("-c other.yaml run").exits(0).says("1 created");

    env.run_dry("run").exits(3).says("the sync `items` of other.yaml created again");
}
