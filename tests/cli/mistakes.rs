//! The mistakes that a newcomer is most likely to make. Each message says what to do next.

use crate::support::{BASE, Env, Output};

/// A config as the README has it, and a file that fits.
fn newcomer() -> Env {
    let env = Env::new();
    let airtable = format!(
        "base_id: {BASE}\n        table: Items\n        api_base_url: {}",
        env.sandbox.url()
    );
    env.write("sync.yaml", format!("syncs:\n  items:\n    source: {{file: items.csv}}\n    destination:\n      airtable:\n        {airtable}\n    key: [SKU]\n"));
    env.write("items.csv", "SKU,Stock\nA1,1\n");
    env
}

#[track_caller]
fn message(output: Output) -> String {
    Output { stdout: String::new(), ..output.says("hint: ") }
        .to_string()
        .replace("--- stderr\n", "")
}

#[test]
fn there_is_no_config_here() {
    let env = newcomer();
    std::fs::remove_file(env.path("sync.yaml")).unwrap();
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: cannot read the config sync.yaml: No such file or directory (os error 2)
    hint: `rowplan init` writes one, and `-c FILE` names another
    ");
}

#[test]
fn the_token_is_not_set() {
    let env = newcomer();

    insta::assert_snapshot!(message(Output::from(env.command("plan").env_remove("AIRTABLE_TOKEN").output().unwrap()).exits(1)), @"
    error: items: there is no Airtable token
    hint: make one at https://airtable.com/create/tokens, and set AIRTABLE_TOKEN in the environment or in a file `.env` beside the config
    ");
}

#[test]
fn the_token_is_wrong() {
    let env = newcomer();
    env.replace("sync.yaml", "table: Items", "table: Items\n        token: patOnlyItsId12345");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: cannot read the schema of base appTestBase000001: Airtable returned 401 AUTHENTICATION_REQUIRED: Authentication required
    hint: the token is wrong or revoked: check AIRTABLE_TOKEN, or `token` in the config. It is the long text that Airtable shows once, not the token's id
    ");
}

#[test]
fn a_variable_has_no_braces() {
    let env = newcomer();
    env.replace("sync.yaml", "table: Items", "table: Items\n        token: $AIRTABLE_TOKEN");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @r#"
    error: items: a variable needs braces around its name
     --> sync.yaml:8:9
      |
    8 |         token: $AIRTABLE_TOKEN
      |         ^^^^^
    hint: write it as "${AIRTABLE_TOKEN}"
    "#);
}

#[test]
fn the_token_was_not_given_the_base() {
    let env = newcomer();
    env.replace("sync.yaml", BASE, "appAnotherBase001");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: cannot read the schema of base appAnotherBase001: Airtable returned 403 INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND: Invalid permissions, or the requested model was not found.
    hint: check `base_id`, and that the token has this base and the scope schema.bases:read
    ");
}

#[test]
fn the_whole_address_is_pasted_as_the_base_id() {
    let env = newcomer();
    env.replace("sync.yaml", BASE, &format!("https://airtable.com/{BASE}/tblItems000000001"));
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: `base_id` is not the id of a base
     --> sync.yaml:6:9
      |
    6 |         base_id: https://airtable.com/appTestBase000001/tblItems000000001
      |         ^^^^^^^
    hint: write `base_id: appTestBase000001`
    ");
}

#[test]
fn the_table_is_misspelt() {
    let env = newcomer();
    env.replace("sync.yaml", "table: Items", "table: Itmes");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: the base has no table `Itmes`
     --> sync.yaml:7:9
      |
    7 |         table: Itmes
      |         ^^^^^
    hint: did you mean `Items`?
    ");
}

#[test]
fn a_setting_is_misspelt() {
    let env = newcomer();
    env.replace("sync.yaml", "key: [SKU]", "key: [SKU]\n    delete_mising: true");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: unknown setting `delete_mising`
      --> sync.yaml:10:5
       |
    10 |     delete_mising: true
       |     ^^^^^^^^^^^^^
    hint: did you mean `delete_missing`?
    ");
}

#[test]
fn a_setting_is_indented_too_far() {
    let env = newcomer();
    env.replace("sync.yaml", "    key:", "        key:");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: unknown setting `key`
     --> sync.yaml:9:9
      |
    9 |         key: [SKU]
      |         ^^^
    hint: put it directly under the sync's name, beside `source`
    ");
}

#[test]
fn the_config_is_indented_with_a_tab() {
    let env = newcomer();
    env.replace("sync.yaml", "    key:", "\tkey:");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: the config is not valid YAML: found a tab character that violates indentation at line 9 column 1, while scanning a plain scalar at line 8 column 23
     --> sync.yaml:9:1
      |
    9 |     key: [SKU]
      | ^^^^^^^
    hint: indent with spaces, not tabs
    ");
}

#[test]
fn the_sync_has_no_name() {
    let env = newcomer();
    env.write("sync.yaml", env.read("sync.yaml").replace("  items:\n", ""));
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: this sync has no name
     --> sync.yaml:2:5
      |
    2 |     source: {file: items.csv}
      |     ^^^^^^
    hint: put a name such as `items:` below `syncs:`, and indent the settings below it
    ");
}

#[test]
fn the_source_is_only_a_file_name() {
    let env = newcomer();
    env.replace("sync.yaml", "{file: items.csv}", "items.csv");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: `source` must be a kind of source, such as {file: items.csv}
     --> sync.yaml:3:5
      |
    3 |     source: items.csv
      |     ^^^^^^
    hint: write it as `source: {file: items.csv}`, or `{http: URL}`
    ");
}

#[test]
fn a_template_has_no_quotes() {
    let env = newcomer();
    env.replace(
        "sync.yaml",
        "key: [SKU]",
        "key: [SKU]\n    fields:\n      Name: {{ brand }} {{ model }}",
    );
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: the config is not valid YAML: did not find expected key at line 11 column 25, while parsing a block mapping at line 11 column 7
      --> sync.yaml:11:25
       |
    11 |       Name: {{ brand }} {{ model }}
       |                         ^^^^^^^^^
    hint: check the indentation, and put quotes around text that holds `:`, `{` or `#`
    ");
}

#[test]
fn there_is_no_key() {
    let env = newcomer();
    env.replace("sync.yaml", "    key: [SKU]\n", "");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: this sync has no `key` to match rows to records by
     --> sync.yaml:2:3
      |
    2 |   items:
      |   ^^^^^
    hint: name the 1 to 3 fields that identify a record, as in `key: [SKU]`
    ");
}

#[test]
fn the_key_names_the_column_and_not_the_field() {
    let env = newcomer();
    env.replace("sync.yaml", "key: [SKU]", "key: [code]\n    fields: {SKU: code}");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: table Items has no field `code`
     --> sync.yaml:9:11
      |
    9 |     key: [code]
      |           ^^^^
    hint: `key` names fields, not columns: write SKU
    ");
}

#[test]
fn the_mapping_is_the_wrong_way_round() {
    let env = newcomer();
    env.replace("sync.yaml", "key: [SKU]", "key: [SKU]\n    fields: {code: SKU, title: Name}");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: `fields` has its columns and fields the wrong way round
      --> sync.yaml:10:5
       |
    10 |     fields: {code: SKU, title: Name}
       |     ^^^^^^
    hint: the field comes first, as in `SKU: code`
    ");
}

#[test]
fn a_computed_field_is_mapped() {
    let env = newcomer();
    env.replace("sync.yaml", "key: [SKU]", "key: [SKU]\n    fields: {Serial: Stock}");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: Serial is computed by the server, or of a type that cannot be written
      --> sync.yaml:10:14
       |
    10 |     fields: {Serial: Stock}
       |              ^^^^^^
    hint: remove it from `fields`
    ");
}

#[test]
fn the_file_is_not_where_the_config_says() {
    let env = newcomer();
    std::fs::remove_file(env.path("items.csv")).unwrap();
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: cannot read the source items.csv: No such file or directory (os error 2)
    hint: check `source.file`; a path is relative to the config
    ");
}

#[test]
fn the_file_is_not_utf_8() {
    let env = newcomer();
    env.write("items.csv", b"SKU,Name\nA1,Caf\xe9\n");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: items.csv: line 2 is not UTF-8 text
    hint: save it as UTF-8, or name its encoding: `encoding: windows-1252`
    ");
}

#[test]
fn the_file_has_no_column_for_the_key() {
    let env = newcomer();
    env.write("items.csv", "Code,Stock\nA1,1\n");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: the source has no column `SKU` for the field SKU
     --> sync.yaml:9:11
      |
    9 |     key: [SKU]
      |           ^^^
    hint: choose from `Code`, `Stock`, and map it under `fields` as `SKU: COLUMN`; only what `fields` lists is written, so list the other fields there too
    ");
}

#[test]
fn two_rows_have_one_key() {
    let env = newcomer();
    env.write("items.csv", "SKU,Stock\nA1,1\nA1,2\n");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: the source has 1 duplicate key: `A1` (rows 2, 3)
    hint: remove the extra rows, or add a field to `key` that tells them apart
    ");
}

#[test]
fn a_date_reads_two_ways() {
    let env = newcomer();
    env.write("items.csv", "SKU,Launched\nA1,03/04/2026\n");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @r#"
    error: items: column `Launched` is ambiguous: `03/04/2026` in row 2 could be 2026-04-03 or 2026-03-04
     --> sync.yaml:2:3
      |
    2 |   items:
      |   ^^^^^
    hint: under `fields`, give Launched `date_format: "%d/%m/%Y"` or the like (%d is the day, %m the month, %b its name, %Y is 2026 and %y is 26); only what `fields` lists is written, so list the other fields there too
    "#);
}

#[test]
fn a_share_has_no_percent_sign() {
    let env = newcomer();
    env.replace("sync.yaml", "key: [SKU]", "key: [SKU]\n    guardrails: {max_delete_share: 0.2}");
    insta::assert_snapshot!(message(env.run("plan").exits(1)), @"
    error: items: `max_delete_share` must be a share from 0% to 100%, with its `%` sign
      --> sync.yaml:10:18
       |
    10 |     guardrails: {max_delete_share: 0.2}
       |                  ^^^^^^^^^^^^^^^^
    hint: write it as 20%
    ");
}

#[test]
fn the_token_may_not_write() {
    let env = newcomer();
    env.fail(
        rowplan::sandbox::Operation::Create,
        0,
        1,
        rowplan::sandbox::Effect::Refuse(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND".into()),
    );
    insta::assert_snapshot!(message(env.run("apply --yes").exits(1)), @"
    error: items: cannot create records in Items: Airtable returned 403 INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND: An injected fault
    hint: check `base_id`, and that the token has this base and the scope data.records:write
    ");
}

#[test]
fn a_script_applies_without_yes() {
    insta::assert_snapshot!(message(newcomer().run("apply").exits(1)), @"
    error: there is no terminal to ask on, so nothing was written
    hint: add `--yes`, or apply this very plan with `rowplan apply [plan] --yes`
    ");
}

#[test]
fn yes_is_expected_to_pass_a_guardrail() {
    let env = newcomer();
    env.add(serde_json::json!({ "SKU": "old" }));
    env.replace("sync.yaml", "key: [SKU]", "key: [SKU]\n    delete_missing: true");
    insta::assert_snapshot!(message(env.run("apply --yes").exits(3)), @"
    held: items: the plan would delete 1 of 1 record (100%); `max_delete_share` is 10%
    hint: if that is what you want, run `rowplan apply [plan] --approve`
    ");
}
