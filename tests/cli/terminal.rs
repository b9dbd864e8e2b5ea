//! Prompts and colour, on a terminal that util-linux's `script` provides.

use std::io::Write;
use std::process::Stdio;

use crate::support::{BINARY, Env, Output};

fn at_terminal(env: &Env, arguments: &str, typed: &str) -> Output {
    let mut script = env.command_of("script");
    script.args(["-qec", &format!("'{BINARY}' {arguments}"), "/dev/null"]).env("TERM", "xterm");
    let mut child = script.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn apply_asks_and_writes_only_on_a_yes() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    at_terminal(&env, "apply", "\n").exits(1).says("Apply? [y/N]").says("Nothing was written.");
    assert_eq!(env.writes(), 0);
    at_terminal(&env, "apply", "y\n").exits(0).says("1 created");
}

#[test]
fn a_held_plan_needs_the_word_approve() {
    let env = Env::new();
    env.configure("guardrails: {max_creates: 0}");
    env.write("items.csv", "SKU\nA1\n");
    at_terminal(&env, "apply", "y\n").exits(3).says("type `approve`");
    at_terminal(&env, "apply --yes", "approve\n").exits(3);
    assert_eq!(env.writes(), 0);
    at_terminal(&env, "apply", "approve\n").exits(0).says("1 created");
}

#[test]
fn colour_and_the_progress_bar_are_for_terminals_only() {
    let env = Env::new();
    env.apply("SKU\nA1\n").exits(0).lacks("\u{1b}").lacks(" left");
    env.write("items.csv", "SKU\nB2\n");
    at_terminal(&env, "apply --yes", "").exits(0).says("\u{1b}[32m").says(" left");
}
