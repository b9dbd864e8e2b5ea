//! `create: true`: an Airtable table or fields that do not exist yet.

use rowplan::sandbox::Effect;
use rowplan::sandbox::Operation::Define;
use serde_json::{Value as Json, json};

use crate::support::{BASE, Env};

fn creating(table: &str, settings: &str) -> Env {
    let env = Env::new();
    env.configure_with(", create: true", settings);
    env.replace("sync.yaml", "table: Items", &format!("table: {table}"));
    env
}

fn table(env: &Env, name: &str) -> Json {
    let schema =
        env.sandbox.act("GET", &format!("/v0/meta/bases/{BASE}/tables"), Json::Null).unwrap();
    schema["tables"].as_array().unwrap().iter().find(|table| table["name"] == name).unwrap().clone()
}

fn types(env: &Env, name: &str) -> String {
    let field = |field: &Json| {
        format!("{}:{}", field["name"].as_str().unwrap(), field["type"].as_str().unwrap())
    };
    table(env, name)["fields"].as_array().unwrap().iter().map(field).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_missing_table_is_planned_with_inferred_types_and_then_filled() {
    let env = creating("New", "");
    env.write(
        "items.csv",
        "Zip,SKU,Qty,Cost,Share,On,Day,At,Phone,Ean,Story,Mixed,Blank
00123,1,\"1,200\",$4.50,12%,yes,31 Jan 2026,2026-01-31 14:30,+4712345678,4006381333931,\"a\nb\",7,
98101,2,3.25,5,7.5%,No,2026-02-01,2026-02-01,22334455,4006381333932,c,seven,
",
    );
    env.run_dry("plan --detailed-exitcode")
        .exits(2)
        .says("Set up (a revert cannot take this back)")
        .says("add Zip (singleLineText)");
    env.run("apply --yes").exits(0).says("done: create New").says("2 created");
    insta::assert_snapshot!(types(&env, "New"), @"SKU:singleLineText Zip:singleLineText Qty:number Cost:currency Share:percent On:checkbox Day:date At:dateTime Phone:singleLineText Ean:singleLineText Story:multilineText Mixed:singleLineText Blank:singleLineText");
    assert_eq!(env.table("New", "SKU,Zip,Qty,Share"), "1|00123|1200|0.12; 2|98101|3.25|0.075");
    env.assert_converged();
    env.run("revert last --yes").exits(0).says("2 deleted");
}

#[test]
fn missing_fields_are_added_to_a_table_with_records_from_a_plan_file() {
    let env = creating(
        "Items",
        "fields: {Colour: {from: colour, type: single select}, Tags: {from: tags, separator: \";\"}, Seen: {date_format: \"%d/%m/%Y\"}}",
    );
    env.add(json!({ "SKU": "A1" }));
    env.write("items.csv", "SKU,colour,tags,Seen,unused\nA1,Red,a;b,03/04/2026,x\nB2,red,b,,x\n");
    env.run_dry("plan --out plan.json").says("1 to create, 1 to update");
    env.run("apply plan.json --yes --state elsewhere").exits(0);
    assert!(types(&env, "Items").ends_with("Colour:singleSelect Tags:multipleSelects Seen:date"));
    assert_eq!(env.items("SKU,Colour,Tags,Seen"), "A1|Red|a+b|2026-04-03; B2|Red|b|");
    env.assert_converged();
}

#[test]
fn a_field_or_a_table_that_was_renamed_is_reported_and_not_created_again() {
    let env = creating("New", "");
    env.apply("SKU,Cost\nA1,5\n").exits(0);
    let path = format!("/v0/meta/bases/{BASE}/tables/New");
    let field =
        format!("{path}/fields/{}", table(&env, "New")["fields"][1]["id"].as_str().unwrap());
    env.sandbox.act("PATCH", &field, json!({ "name": "Price" })).unwrap();
    env.run_dry("apply --yes").fails("the field Cost was renamed to Price");
    env.sandbox.act("PATCH", &path, json!({ "name": "Stock" })).unwrap();
    env.run_dry("apply --yes").fails("the table New was renamed to Stock");
}

#[test]
fn after_a_lost_reply_the_table_is_found_by_its_name() {
    let env = creating("New", "");
    env.fail(Define, 0, 1, Effect::HangUp);
    env.apply("SKU\nA1\n").exits(1).says("cannot create table New");
    env.run("apply --yes").exits(0).lacks("Set up");
    assert_eq!((env.calls(Define).len(), env.table("New", "SKU")), (1, "A1".to_owned()));
}

#[test]
fn a_token_without_the_scope_is_told_which() {
    let env = creating("Items", "");
    env.fail(Define, 0, 1, Effect::Refuse(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND".into()));
    env.apply("SKU,Colour\nA1,red\n").exits(1).says("schema.bases:write");
    assert_eq!(env.items("SKU"), "");
}

#[test]
fn a_plan_that_creates_is_refused_once_the_config_no_longer_asks_for_that() {
    let env = creating("Items", "");
    let plan = env.plan_id("SKU,Colour\nA1,red\n");
    env.configure("");
    env.run_dry(&format!("apply {plan} --yes")).fails("which the config no longer asks for");
}

#[test]
fn an_unknown_type_names_the_nearest_and_an_object_gets_no_field() {
    let env = creating("New", "fields: {Cost: {type: curency}}");
    env.plan("SKU,Cost\nA1,5\n")
        .fails("`type` cannot be `curency`")
        .says("did you mean `currency`?");
    let env = creating("New", "source: {file: items.json}");
    env.write("items.json", r#"[{"SKU": "A1", "tags": ["x"], "maker": {"city": "Ely"}}]"#);
    env.run("apply --yes").exits(0).says("left out: maker");
    assert_eq!(types(&env, "New"), "SKU:singleLineText tags:multipleSelects");
}

#[test]
fn two_syncs_can_fill_one_new_table() {
    let env = Env::new();
    env.configure_all(&[
        ("a", "New, create: true", "key: SKU"),
        ("b", "New, create: true", "key: SKU"),
    ]);
    env.write("a.csv", "SKU,Cost\nA1,5\n");
    env.write("b.csv", "SKU,Colour\nA1,red\nB2,blue\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.table("New", "SKU,Cost,Colour"), "A1|5|red; B2||blue");
    env.assert_converged();
}

#[test]
fn codes_stay_text_and_rows_that_where_drops_do_not_count() {
    let env = creating("New", "where: SKU != 'c'");
    env.apply("SKU,Country,Zip code,Qty\na,NO,60601,1\nb,NO,10001,2\nc,NO,10002,n/a\n").exits(0);
    assert_eq!(
        types(&env, "New"),
        "SKU:singleLineText Country:singleLineText Zip code:singleLineText Qty:number"
    );
}
