//! A program's output as a source.

use crate::api::{configure, documented};
use crate::support::{Env, Output};

#[test]
fn a_command_runs_beside_the_config_with_its_own_variables_and_not_our_token() {
    let env = Env::new();
    configure(&env, documented("`command`"));
    env.write(
        "export.sh",
        "echo SKU,Stock,Name; echo \"$1,${#DB_PASSWORD},${AIRTABLE_TOKEN-none}\"; echo noise >&2",
    );
    std::fs::create_dir(env.path("elsewhere")).unwrap();
    let status = env
        .command("-c ../sync.yaml apply --yes")
        .current_dir(env.path("elsewhere"))
        .output()
        .unwrap()
        .status;
    assert!(status.success());
    assert_eq!(env.items("SKU,Stock,Name"), "items|21|none");
}

#[test]
fn a_command_that_does_not_end_well_writes_nothing_whatever_it_printed() {
    let cases = [
        (
            "run: [sh, -c, 'echo SKU; echo B2; echo lost the connection >&2; exit 3']",
            "(exit status: 3): lost the connection",
        ),
        ("run: [sh, -c, 'echo SKU; echo B2; kill -9 $$']", "signal: 9"),
        ("run: [sh, -c, 'echo SKU; exec sleep 60'], timeout_ms: 50", "took too long"),
        ("run: [echo SKU]", "cannot run the command `echo SKU`"),
        ("run: []", "must start with a program"),
    ];
    for (settings, message) in cases {
        let env = Env::synced("SKU\nA1\n");
        configure(&env, &format!("source: {{command: {{{settings}}}}}"));
        env.run_dry("apply --yes").fails(message);
    }
}

#[test]
fn an_apis_reply_that_a_command_prints_is_checked_as_one() {
    for (more, message) in
        [(r#""has_more": true"#, "more pages"), (r#""ok": false"#, "`ok: false`")]
    {
        let env = Env::synced("SKU\nA1\n");
        env.write("response.json", format!(r#"{{"data": [{{"sku": "B2"}}], {more}}}"#));
        configure(&env, "source: {command: {run: [cat, response.json]}}");
        env.run_dry("apply --yes").fails(message);
    }
}

#[test]
fn a_secret_that_a_command_inherits_is_not_quoted() {
    let env = Env::new();
    configure(&env, "source: {command: {run: [sh, -xc, 'false $SHOP_TOKEN']}}");
    let output = env.command("plan").env("SHOP_TOKEN", "inherited-1").output().unwrap();
    Output::from(output).fails("false ${SHOP_TOKEN}").lacks("inherited");
}
