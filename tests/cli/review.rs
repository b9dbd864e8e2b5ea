//! What a person, or a script, reads before and after a run.

use insta::assert_snapshot;
use rowplan::sandbox::Operation;
use serde_json::json;

use crate::support::{Env, stock_csv};

const LONG: &str = "Forged from one piece of steel and hardened twice, it opens any tin in the kitchen and rarely slips";

#[test]
fn a_plan_shows_counts_then_only_the_changed_cells_then_the_cost() {
    let env = Env::synced(&format!("SKU,Price,Notes\nA1,10,\"{LONG}\"\nB2,20,\nC3,30,\nD4,40,\n"));
    env.configure("delete_missing: true\nguardrails: {max_delete_share: 50%}");
    let long = LONG.replace("any tin", "every can");
    let csv = format!(
        "SKU,Price,Notes,Colour\nA1,10,\"{long}\",\nB2,,new,\nC3,30,,\nE5,5.5,,red\nF6,free,,\n"
    );
    assert_snapshot!(env.plan(&csv).exits(0), @"
    items → Items (appTestBase000001, [server]): 1 to create, 2 to update, 1 to delete, 1 unchanged, 1 skipped

    + Create 1
      SKU  Cells
      E5   Price: 5.5

    ~ Update 2
      SKU  Field  Change
      A1   Notes  … twice, it opens [-any tin-]{+every can+} in the kitchen and rarely slips
      B2   Price  20 → (empty)
           Notes  (empty) → new

    - Delete 1
      SKU  Why                Cells
      D4   not in the source  Price: 40

    ! Skipped 1
      row 6 (F6): column `Price` holds `free`, which is not a number

    note: columns with no writable field are left out: Colour
    note: a revert brings deleted records back under new ids, without their history

    Plan [plan] takes 6 API calls, about 1 s.
    --- stderr
    To apply it: `rowplan apply [plan]`
    ");
}

#[test]
fn a_long_plan_is_capped_and_show_lists_the_rest() {
    let env = Env::new();
    let id = env.plan_id(&stock_csv(0..45, 1));
    env.run("plan")
        .says("A0019")
        .lacks("A0020")
        .says(&format!("and 25 more: `rowplan show {id}` lists all"));
    env.run(&format!("show {id}")).exits(0).says("A0044").lacks("more");
}

#[test]
fn json_and_the_plan_file_are_one_document_with_fields_by_id() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,2\n");
    env.write("items.csv", "SKU,Stock\nA1,1\nB2,3\nC3,4\n");
    let output = env.run_dry("plan --format json --out plan.json").exits(0);
    assert_eq!(output.stdout, env.read("plan.json"));
    assert_eq!(output.stdout, env.run("plan --format json").stdout);

    let plan = output.json();
    let sync = &plan["syncs"][0];
    assert_eq!(
        (&plan["format_version"], &sync["name"], &sync["status"]),
        (&json!(1), &json!("items"), &json!("ready"))
    );
    assert_eq!(
        sync["summary"],
        json!({ "create": 1, "update": 1, "delete": 0, "unchanged": 1, "skipped": 0 })
    );
    let stock = sync["destination"]["tables"][0]["fields"][3]["id"].as_str().unwrap();
    let update = &sync["changes"][0];
    assert_eq!((&update["before"], &update["after"]), (&json!({ stock: 2 }), &json!({ stock: 3 })));
}

#[test]
fn the_estimate_of_calls_is_what_the_apply_uses() {
    let env = Env::synced(&stock_csv(0..260, 1));
    env.configure("delete_missing: true");
    env.write("items.csv", stock_csv(15..560, 2));
    let report = env.run("apply --yes --format json").exits(0).json();
    // 300 creates in 12 calls and 2 look-ups, 245 updates in 25 and 3, 15 deletes in 2 and 1.
    assert_eq!(report["plan"]["syncs"][0]["cost"]["api_calls"], 45);
    assert_eq!(report["run"]["syncs"][0]["api_calls"], 45);
}

#[test]
fn control_characters_in_data_reach_the_table_but_not_the_terminal() {
    let env = Env::new();
    env.write("items.csv", "SKU,Name\nA\u{1b}[2J1,\u{1b}]0;title\u{7}\u{202e}x\n");
    let output: crate::support::Output =
        env.command("apply --yes").env("CLICOLOR_FORCE", "1").output().unwrap().into();
    output
        .exits(0)
        .says(r"A\u{1b}[2J1")
        .lacks("\u{1b}[2J")
        .lacks("\u{1b}]")
        .lacks("\u{7}")
        .lacks("\u{202e}");
    assert_eq!(env.items("SKU"), "A\u{1b}[2J1");
}

#[test]
fn history_lists_runs_newest_first_and_show_opens_one() {
    let env = Env::synced("SKU,Stock\nA1,1\n");
    env.apply("SKU,Stock\nA1,2\n").exits(0);
    let second = env.last_run();
    env.run("revert last --yes").exits(0);
    assert_snapshot!(env.run("history"), @"
    Run         Started                  What                  Sync   Result
    [run]  [time]  revert of [run]  items  0 created, 1 updated, 0 deleted
    [run]  [time]  plan [plan]       items  0 created, 1 updated, 0 deleted
    [run]  [time]  plan [plan]       items  1 created, 0 updated, 0 deleted
    ");
    assert_snapshot!(env.run(&format!("show {second}")), @"
    Run [run], [time]: plan [plan]

    items: 0 created, 1 updated, 0 deleted (2 API calls)

    ~ Update 1
      SKU  Field  Change
      A1   Stock  1 → 2
    ");
    let history = env.run("history --format json");
    assert!(history.stdout.starts_with("[\n  {\n    \"id\": \"r"), "{history}");
    assert_eq!(history.json()[0]["reverts"], second);
    env.run("show nothing").fails("no run `nothing`");
}

#[test]
fn with_no_terminal_and_no_yes_apply_refuses() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    env.run_dry("apply").fails("no terminal").says("--yes");
}

#[test]
fn bad_usage_exits_1_because_2_means_pending_changes() {
    let env = Env::new();
    env.run("plan --detailed").exits(1);
    env.run("apply --approve").exits(1).says("<PLAN>");
    env.run("--help").exits(0).says("Exit codes");
    assert!(env.calls(Operation::Schema).is_empty());
}
