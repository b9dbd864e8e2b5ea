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

#[test]
fn init_asks_for_the_source_the_table_the_key_and_a_date_that_reads_two_ways() {
    let env = crate::init::dated();
    let typed = format!("'items.csv'\n{}\nSUK\n\n2\n", crate::init::address());
    at_terminal(&env, &format!("init --api-base-url {}", env.sandbox.url()), &typed)
        .exits(0)
        .says("choose from `SKU`, `Due`")
        .says("2 for %m/%d/%Y");
    env.run("plan").says("Due: 2026-03-04");
}

#[test]
fn no_color_is_heeded_and_a_narrow_terminal_gets_no_longer_line_of_a_table() {
    let env = Env::new();
    env.write("items.csv", format!("SKU,Name,Notes\nA1,{0},{0}\n", "several words ".repeat(5)));
    let mut script = env.command_of("script");
    script
        .args(["-qec", &format!("stty cols 50; '{BINARY}' plan 2>/dev/null"), "/dev/null"])
        .env("TERM", "xterm")
        .env("NO_COLOR", "1");
    let output =
        Output::from(script.output().unwrap()).exits(0).lacks("\u{1b}").says("several words");
    let table =
        output.stdout.lines().filter(|line| line.starts_with("  ") && !line.contains("to create"));
    assert!(table.map(|line| line.trim_end().chars().count()).max().unwrap() <= 50, "{output}");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let env = Env::new();
    env.write("items.csv", crate::support::stock_csv(0..3000, 1));
    for arguments in [
        "plan --format json",
        "plan --format html",
        "plan --format markdown",
        "completions zsh",
        "man",
        "schema",
        "--help",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Output::from(env.command(arguments).stdout(writer).output().unwrap())
            .exits(0)
            .lacks("error")
            .lacks("panic");
    }
}

#[test]
fn an_open_prompt_holds_no_lock_and_its_plan_is_refused_if_the_sync_has_written_since() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    let mut script = env.command_of("script");
    script.args(["-qefc", &format!("'{BINARY}' apply"), "screen"]).env("TERM", "xterm");
    let mut prompt = script.stdin(Stdio::piped()).spawn().unwrap();
    env.wait_for(|| env.path("screen").exists() && env.read("screen").contains("Apply?"));

    env.write("items.csv", "SKU\nB2\n");
    env.run("run").exits(0).lacks("in use by");
    prompt.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    Output::from(prompt.wait_with_output().unwrap()).exits(1).says("is out of date");
    assert_eq!(env.items("SKU"), "B2");
}
