//! Mistakes whose message has to point the right way.

use rowplan::sandbox::{Options, Role};
use serde_json::json;

use crate::support::{BASE, Env, base};

fn check(settings: &str) -> crate::support::Output {
    let env = Env::new();
    env.configure(settings);
    env.write("items.csv", "SKU,Name\nA,a\nB,b\n");
    env.run("check")
}

#[test]
fn a_template_that_a_source_would_send_as_text_is_an_error() {
    let sources = [
        "{http: {url: 'http://127.0.0.1:9/', query: {from: '{{ today }}'}}}",
        "{sqlite: {path: a.db, query: \"SELECT * FROM a WHERE b > '{{today}}'\"}}",
        "{command: {run: [echo, '{{ today | upper }}']}}",
        "{file: 'items-{{ today }}.csv'}",
    ];
    for source in sources {
        check(&format!("source: {source}"))
            .exits(1)
            .says("`today` in `{{ … }}` has no value here")
            .says("Found 1 error.");
    }
}

#[test]
fn another_programs_braces_and_braces_from_a_variable_are_sent() {
    let env = Env::new();
    env.configure(
        "source: {command: {run: [/usr/bin/printf, 'SKU\\n%s\\n%s\\n', '{{.Name}}', '${TEXT}']}}",
    );
    env.write(".env", "TEXT='{{name}}'");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU"), "{{.Name}}; {{name}}");
}

#[test]
fn an_unknown_filter_test_function_or_method_is_one_error() {
    let cases = [
        ("fields: {Name: '{{ Name | uppercase }}'}", "there is no filter `uppercase`"),
        ("fields: {Name: '{{ now() }}'}", "there is no function `now()`"),
        ("fields: {Name: '{{ Name.upper() }}'}", "there is no method `upper()`"),
        ("where: Name is not blank", "there is no test `blank`"),
    ];
    for (settings, message) in cases {
        check(settings).exits(1).says(message).says("Found 1 error.");
    }
    check("where: Name is not none and Name is defined\nfields: {Name: \"{% for n in range(2) %}{{ loop.cycle('|', 'now()') | upper }}{% endfor %}\"}").exits(0);
}

#[test]
fn a_list_of_choices_is_whole() {
    check("qqq: 1").says("`pause_after_failures`").lacks(" more");
}

#[test]
fn a_new_option_is_not_called_a_cast() {
    let env = Env::new();
    env.configure("fields: {Size: {create_missing: true}}");
    env.plan("SKU,Size\nA,XL\n").says("XL (new option)").lacks("(cast)");
    env.run("plan --format markdown").says("new option").lacks("cast");
}

#[test]
fn check_misses_no_scope_in_a_base_with_no_tables() {
    let env = Env::with(json!({ "id": BASE, "tables": [] }), Options::default());
    env.write("items.csv", "SKU\nA\n");
    env.run("check").exits(1).lacks("scope").says("Found 1 error.");
    env.configure_with(", create: true", "");
    env.run("check").exits(0).lacks("scope");
}

#[test]
fn check_names_what_the_tokens_user_may_not_do() {
    let check_as = |role| {
        let env = Env::with(base(), Options { role, ..Options::default() });
        env.write("items.csv", "SKU\nA\n");
        env.run("check")
    };
    check_as(Role::Comment).exits(1).says("the token's user may not edit the table");
    check_as(Role::Edit).exits(0).says("note: items: the token's user may not create webhooks");
    check_as(Role::Create).exits(0).lacks("may not");
}
