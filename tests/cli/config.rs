//! Mistakes in the config, and the ways to write it.

use insta::assert_snapshot;

use crate::support::{BASE, Env, Output, TOKEN};

/// The errors of an apply whose config has `old` replaced by `new`.
fn mistake(old: &str, new: &str) -> String {
    let env = Env::new();
    let url = env.sandbox.url();
    env.write("items.csv", "sku,name\nA1,Bolt\n");
    env.write(
        "sync.yaml",
        format!(
            "syncs:
  items:
    source: {{file: items.csv}}
    destination:
      airtable:
        base_id: {BASE}
        table: Items
        view: On sale
        api_base_url: {url}
        request_interval_ms: 0
    key: [SKU]
    delete_missing: true
    guardrails: {{max_delete_share: 10%}}
    fields:
      SKU: sku
      Name: name
"
        ),
    );
    env.replace("sync.yaml", old, new);
    Output { stdout: String::new(), ..env.run_dry("apply --yes").fails("") }
        .to_string()
        .replace("--- stderr\n", "")
}

#[test]
fn an_unknown_setting_shows_its_line_and_the_nearest_name() {
    assert_snapshot!(mistake("delete_missing", "delete_mising"), @"
    error: items: unknown setting `delete_mising`
      --> sync.yaml:12:5
       |
    12 |     delete_mising: true
       |     ^^^^^^^^^^^^^
    hint: did you mean `delete_missing`?
    ");
    assert_snapshot!(mistake("max_delete_share", "max_delete_shares"), @"
    error: items: unknown setting `max_delete_shares`
      --> sync.yaml:13:18
       |
    13 |     guardrails: {max_delete_shares: 10%}
       |                  ^^^^^^^^^^^^^^^^^
    hint: did you mean `max_delete_share`?
    ");
    assert_snapshot!(mistake("syncs:", "sync:"), @"
    error: unknown setting `sync`
     --> sync.yaml:1:1
      |
    1 | sync:
      | ^^^^
    hint: did you mean `syncs`?
    ");
}

#[test]
fn an_unknown_table_view_field_or_column_shows_its_line_and_the_nearest_name() {
    assert_snapshot!(mistake("table: Items", "table: Itmes"), @"
    error: items: the base has no table `Itmes`
     --> sync.yaml:7:9
      |
    7 |         table: Itmes
      |         ^^^^^
    hint: did you mean `Items`?
    ");
    assert_snapshot!(mistake("On sale", "On sail"), @"
    error: items: table Items has no view `On sail`
     --> sync.yaml:8:9
      |
    8 |         view: On sail
      |         ^^^^
    hint: did you mean `On sale`?
    ");
    assert_snapshot!(mistake("[SKU]", "[SKU, Stok]"), @"
    error: items: table Items has no field `Stok`
      --> sync.yaml:11:16
       |
    11 |     key: [SKU, Stok]
       |                ^^^^
    hint: did you mean `Stock`?
    ");
    assert_snapshot!(mistake("Name: name", "Nmae: name"), @"
    error: items: table Items has no field `Nmae`
      --> sync.yaml:16:7
       |
    16 |       Nmae: name
       |       ^^^^
    hint: did you mean `Name`?
    ");
    assert_snapshot!(mistake("Name: name", "Name: names"), @"
    error: items: the source has no column `names` for the field Name
      --> sync.yaml:16:7
       |
    16 |       Name: names
       |       ^^^^
    hint: did you mean `name`?
    ");
}

#[test]
fn a_wrong_value_says_what_is_wanted() {
    let cases = [
        ("10%", "0.1", "`max_delete_share` must be a share from 0% to 100%"),
        ("missing: true", "missing: maybe", "`delete_missing` must be `true` or `false`"),
        ("_ms: 0", "_ms: -1", "`request_interval_ms` must be a whole number"),
        ("[SKU]", "[]", "this sync has no `key`"),
        ("[SKU]", "[SKU, Name, Stock, Price]", "`key` names more than 3 fields"),
        ("[SKU]", "[SKU, sku]", "`key` names SKU twice"),
        ("    key: [SKU]\n", "", "this sync has no `key`"),
        ("        table: Items\n", "", "`airtable` lacks the setting `table`"),
        ("view: On sale", "view:", "`view` has no value"),
        ("        view:", "    view:", "not valid YAML"),
        ("key: [SKU]", "key: [SKU]\n    view: x", "put it under `destination.airtable`"),
        ("key: [SKU]", "key: [SKU]\n    mode: upsret", "did you mean `upsert`?"),
        ("key: [SKU]", "key: [SKU]\n    mode: delete", "none is missing"),
        ("key: [SKU]", "key: [Serial]", "a new record cannot be given its key"),
        (
            "Name: name",
            "Name: {from: name, link_by: x}",
            "`link_by` does not apply to the text field Name",
        ),
        ("Name: name", "Launched: {from: name, date_format: DD.MM.YYYY}", "has no `%` codes"),
        (
            "Name: name",
            "Launched: {from: name, timezone: Oslo}",
            "the time zone `Oslo` is not known",
        ),
        ("Name: name", "Name: \"{{ name \"", "the template cannot be read"),
        ("Name: name", "Name: \"{{ nmae }}!\"", "the source has no column `nmae`"),
        (BASE, "https://airtable.com/appX/tblY", "`base_id` is not the id of a base"),
        (BASE, "appNoSuchBase0001", "check `base_id`"),
        ("Name: name", "Serial: name", "Serial is computed"),
        ("Name: name", "SKU: name", "duplicate entry"),
        ("[SKU]", "[SKU", "not valid YAML"),
        (
            "{file: items.csv}",
            "items.csv",
            "`source` must be a kind of source, such as {file: items.csv}",
        ),
        ("table: Items", "table: ${TABLE}", "the variable TABLE is not set"),
    ];
    for (old, new, message) in cases {
        let error = mistake(old, new);
        assert!(error.contains(message), "{new}:\n{error}");
    }
}

#[test]
fn a_missing_or_huge_config_is_refused() {
    let env = Env::new();
    env.run("-c other.yaml plan").fails("cannot read the config other.yaml");
    env.write("sync.yaml", "#".repeat((1 << 20) + 1));
    env.run("plan").fails("limit of 1 MB");
    assert!(!env.path(".rowplan").exists());
}

#[test]
fn tables_fields_and_views_can_be_given_by_id() {
    let env = Env::new();
    let schema =
        env.sandbox.act("GET", &format!("/v0/meta/bases/{BASE}/tables"), 0.into()).unwrap();
    let id = |path: &str| {
        schema.pointer(&format!("/tables/0{path}/id")).unwrap().as_str().unwrap().to_owned()
    };
    let (sku, name) = (id("/fields/0"), id("/fields/1"));
    env.configure_with(
        &format!(", view: {}", id("/views/0")),
        &format!("key: {sku}\nfields: {{{sku}: code, {name}: 2026}}"),
    );
    env.replace("sync.yaml", "table: Items", &format!("table: {}", id("")));
    env.apply("code,2026,Stock\nA1,Bolt,5\n").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "A1|Bolt|");
}

#[test]
fn variables_come_from_the_environment_or_else_a_dotenv_beside_the_config() {
    let env = Env::new();
    env.configure_with(", batch_size: \"${SIZE}\"", "source: {file: \"${STEM}.csv\"}");
    std::fs::create_dir(env.path("shop")).unwrap();
    std::fs::rename(env.path("sync.yaml"), env.path("shop/sync.yaml")).unwrap();
    env.write("shop/.env", format!("\u{feff}AIRTABLE_TOKEN={TOKEN}\r\nSTEM=wrong\r\nSIZE=1\r\n"));
    env.write("shop/right.csv", "SKU\nA1\nB2\n");

    let output = env
        .command("-c shop/sync.yaml apply --yes")
        .env_remove("AIRTABLE_TOKEN")
        .env("STEM", "right")
        .output();
    Output::from(output.unwrap()).exits(0).says("`rowplan -c shop/sync.yaml revert r");
    assert_eq!(env.writes(), 2);
    assert!(env.path("shop/.rowplan/journal.db").exists());
}
