//! The example config, on its embedded sandbox.

use crate::support::{Env, Output};

fn example(env: &Env, arguments: &str) -> Output {
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/sync.example.yaml");
    let mut command = env.command(&format!("--state state {arguments}"));
    command.args(["-c", config]).env_remove("AIRTABLE_TOKEN").output().unwrap().into()
}

#[test]
fn the_example_plans_applies_and_reverts_with_no_account() {
    let env = Env::new();
    example(&env, "plan --detailed-exitcode")
        .exits(2)
        .says("2 to create, 3 to update, 1 to delete");
    example(&env, "apply --yes").exits(0).says("2 created, 3 updated, 1 deleted");
    example(&env, "plan --detailed-exitcode").exits(0).says("No changes.");
    example(&env, "sandbox show").says("Travel kettle").says("Shop tote bag").lacks("Cloth filter");

    example(&env, "revert last --yes").exits(0);
    example(&env, "plan --detailed-exitcode")
        .exits(2)
        .says("2 to create, 3 to update, 1 to delete");
    example(&env, "sandbox show").says("Last four are in the back room.").lacks("Travel kettle");
}

#[test]
fn the_readme_shows_the_examples_real_plan() {
    let plan = example(&Env::new(), "plan").stdout;
    let readme = include_str!("../../README.md");
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(shown.lines().count() > 10);
    for line in shown.lines() {
        assert!(
            plan.contains(line.trim_end_matches('…')),
            "the plan has no line `{line}`:\n{plan}"
        );
    }
}
