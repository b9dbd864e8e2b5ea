//! `check`: every problem at once, and nothing written.

use rowplan::sandbox::Options;
use serde_json::json;

use crate::api::{Api, ok};
use crate::support::{Env, base};

fn lacking(scopes: &[&'static str]) -> Env {
    let env = Env::with(base(), Options { lacks: scopes.to_vec(), ..Options::default() });
    env.write("items.csv", "SKU\nA1\n");
    env
}

#[test]
fn mistakes_in_the_config_the_mapping_and_the_rows_are_all_listed_at_once() {
    let env = Env::new();
    env.configure_with(
        ", view: On sal",
        "delete_mising: true
on_invalid: ignore
fields:
  Nam: name
  Price: cost
  Notes: remarks
  Launched: day
  Stock: stock",
    );
    env.write(
        "items.csv",
        "SKU,name,price,day,stock\nA1,Mug,1,03/04/2026,many\nB2,Jug,2,05/06/2026,2\n",
    );
    insta::assert_snapshot!(env.run("check").exits(1), @r#"
    error: items: unknown setting `delete_mising`
     --> sync.yaml:5:5
      |
    5 |     delete_mising: true
      |     ^^^^^^^^^^^^^
    hint: did you mean `delete_missing`?

    error: items: `on_invalid` cannot be `ignore`
     --> sync.yaml:6:5
      |
    6 |     on_invalid: ignore
      |     ^^^^^^^^^^
    hint: choose from `skip`, `fail`

    error: items: table Items has no view `On sal`
      --> sync.yaml:13:177
       |
    13 | ...uest_interval_ms: 0, rate_limit_backoff_ms: 20, settle_ms: 0, view: On sal}}
       |                                                                  ^^^^
    hint: did you mean `On sale`?

    error: items: table Items has no field `Nam`
     --> sync.yaml:8:7
      |
    8 |       Nam: name
      |       ^^^
    hint: did you mean `Name`?

    error: items: the source has no column `cost` for the field Price
     --> sync.yaml:9:7
      |
    9 |       Price: cost
      |       ^^^^^
    hint: choose from `name`, `price`, `SKU`, `day`, `stock`, and map it under `fields` as `Price: COLUMN`

    error: items: the source has no column `remarks` for the field Notes
      --> sync.yaml:10:7
       |
    10 |       Notes: remarks
       |       ^^^^^
    hint: choose from `name`, `price`, `SKU`, `day`, `stock`, and map it under `fields` as `Notes: COLUMN`

    error: items: column `day` is ambiguous: `03/04/2026` in row 2 could be 2026-04-03 or 2026-03-04
      --> sync.yaml:11:7
       |
    11 |       Launched: day
       |       ^^^^^^^^
    hint: under `fields`, give Launched `date_format: "%d/%m/%Y"` or the like (%d is the day, %m the month, %b its name, %Y is 2026 and %y is 26)

    skipped: items: row 2 (A1): column `stock` holds `many`, which is not a number
    hint: fix these rows, or the field's settings; until then they are left out

    Found 7 errors and 1 invalid row.
    "#);
    assert_eq!(env.records("Items").len(), 0);
    assert!(!env.path(".rowplan").exists());
}

#[test]
fn each_missing_scope_is_named() {
    for scope in ["schema.bases:read", "data.records:read", "data.records:write"] {
        lacking(&[scope])
            .run("check")
            .exits(1)
            .says(&format!("lacks the scope {scope}"))
            .says("Found 1 error.");
    }
    lacking(&["schema.bases:read", "data.records:write"]).run("check").says("Found 2 errors.");
    lacking(&["webhook:manage"])
        .run("check")
        .exits(0)
        .says("note: items: the token lacks the scope webhook:manage");
    lacking(&["schema.bases:read", "data.records:read", "data.records:write"])
        .run("check")
        .says("the token cannot reach base")
        .says("Found 1 error.");
}

#[test]
fn the_source_is_tested_even_with_no_token() {
    let env = Env::new();
    let output = crate::support::Output::from(
        env.command("check").env_remove("AIRTABLE_TOKEN").output().unwrap(),
    );
    output
        .exits(1)
        .says("there is no Airtable token")
        .says("cannot read the source")
        .says("Found 2 errors.");
}

#[test]
fn every_unset_variable_is_listed() {
    let env = Env::new();
    env.configure_with(", token: \"${ONE}\"", "source: {file: \"${TWO}\"}");
    env.run("check").exits(1).says("ONE is not set").says("TWO is not set");
}

#[test]
fn duplicate_keys_and_a_hold_show_and_the_journal_stays_as_it_is() {
    let env = Env::synced("SKU\nA1\nB2\n");
    let journal = std::fs::read(env.path(".rowplan/journal.db")).unwrap();
    env.configure("delete_missing: true");
    env.write("items.csv", "SKU\nA1\n");
    env.run("check").exits(0).says("held: items: the plan would delete 1 of 2");
    env.write("items.csv", "SKU\nA1\nA1\n");
    let findings = env.run("check --format json").exits(1).json();
    assert_eq!([&findings[0]["sync"], &findings[0]["severity"]], ["items", "error"]);
    assert_eq!(std::fs::read(env.path(".rowplan/journal.db")).unwrap(), journal);
}

#[test]
fn for_each_sends_one_request_however_often_the_config_is_mended() {
    let env = Env::synced("SKU\nA1\nB2\nC3\n");
    let api = Api::start(&env, |_| ok(json!({ "day": "03/04/2026" })));
    let source = format!("source: {{http: \"{}/{{{{record.SKU}}}}\"}}", api.url);
    env.configure(&format!("{source}\nfor_each: {{}}\nfields: {{Launched: day, Nam: name}}"));
    env.run("check").exits(1).says("no field `Nam`").says("is ambiguous");
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn a_wrong_mode_or_batch_size_hides_nothing_and_a_wrong_base_says_that_it_does() {
    let env = Env::new();
    env.configure_with(", batch_size: 0", "mode: upsrt");
    env.write("items.csv", "SKU\nA1\nA1\n");
    env.run("check").exits(1).says("duplicate key").says("Found 3 errors.");
    env.replace("sync.yaml", crate::support::BASE, "nonsense");
    env.run("check").exits(1).says("can be checked once that is fixed");
}
