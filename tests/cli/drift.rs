//! Colleagues edit the table between a plan and its apply, and other runs write to it.

use std::time::Duration;

use insta::assert_snapshot;
use rowplan::sandbox::{Operation, Options};
use serde_json::json;

use crate::support::{Env, Output, base, stock_csv};

#[test]
fn a_record_that_changed_after_the_plan_is_left_and_the_rest_is_written() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,1\nC3,1\nD4,1\nE5,1\n");
    let id = env.plan_id("SKU,Stock\nA1,2\nB2,2\nC3,2\nD4,2\nE5,2\nF6,2\nG7,2\n");
    env.edit("A1", json!({ "Stock": 9 }));
    env.edit("B2", json!({ "Notes": "not a planned cell" }));
    env.remove("C3");
    env.edit("D4", json!({ "SKU": "D4-old" }));
    env.add(json!({ "SKU": " f6", "Stock": 9 }));

    let output = env.run(&format!("apply {id} --yes")).exits(4);
    assert_eq!(env.items("SKU,Stock"), " f6|9; A1|9; B2|2; D4-old|1; E5|2; G7|2");
    assert_snapshot!(output.to_string().split_once(" s.\n").unwrap().1, @"
    items: 1 created, 2 updated, 0 deleted, 4 changed by someone else (4 API calls)

    + Create 1, not done
      SKU  Cells     Result
      F6   Stock: 2  left: a record with this key was added after the plan was made

    ~ Update 3, not done
      SKU  Field  Change  Result
      A1   Stock  1 → 2   left: it was edited after the plan was made (Stock)
      C3   Stock  1 → 2   left: it was deleted after the plan was made
      D4   Stock  1 → 2   left: it was edited after the plan was made (SKU)

    Run [run]. To take it back: `rowplan revert [run]`
    ");
}

#[test]
fn a_record_that_was_edited_or_left_the_view_is_not_deleted() {
    let env = Env::synced("SKU,Stock,Active\nA1,1,y\nB2,1,y\nC3,1,y\nD4,1,y\nE5,1,y\n");
    env.configure_with(", view: On sale", "delete_missing: true");
    let id = env.plan_id("SKU,Stock\nA1,1\n");
    env.edit("B2", json!({ "Stock": 2 }));
    env.edit("C3", json!({ "Active": false }));
    env.remove("D4");
    env.run(&format!("apply {id} --approve"))
        .exits(4)
        .says("1 deleted, 1 already so, 2 changed by someone else");
    assert_eq!(env.items("SKU"), "A1; B2; C3");
}

#[test]
fn awkward_keys_are_found_by_the_look_up() {
    let env = Env::new();
    let keys = [
        "say \"hi\"",
        r"back\slash\",
        "{Name}",
        "two\nlines",
        "\"),TRUE(),(\"",
        "Ünï",
        &"k".repeat(20_000),
    ];
    env.configure("source: {file: items.json}");
    env.write("items.json", json!(keys.map(|key| json!({ "SKU": key }))).to_string());
    env.run("plan --out plan.json").exits(0);
    env.run("apply --yes").exits(0);
    env.run_dry("--state elsewhere apply plan.json --yes").exits(0).says("7 already so");
}

#[test]
fn two_applies_started_together_from_two_state_folders_create_each_record_once() {
    let env =
        Env::with(base(), Options { latency: Duration::from_millis(100), ..Options::default() });
    env.write("items.csv", stock_csv(0..60, 1));
    let runs = ["one", "two"]
        .map(|state| env.command(&format!("--state {state} apply --yes")).spawn().unwrap());
    let outputs = runs.map(|run| Output::from(run.wait_with_output().unwrap()).exits(0));
    assert_eq!((env.records("Items").len(), env.calls(Operation::Create).len()), (60, 3));
    assert_eq!(outputs.iter().filter(|output| output.stdout.contains("No changes.")).count(), 1);
}
