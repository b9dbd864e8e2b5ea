//! The token goes to its own server and nowhere else.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::support::{Env, Output, TOKEN};

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Points the config at a server that answers one call with `head` and `body`.
fn answer_once(env: &Env, head: String, body: String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    env.configure_with(
        &format!(", api_base_url: \"http://{}\"", listener.local_addr().unwrap()),
        "",
    );
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        write!(stream, "HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
}

#[test]
fn the_token_is_in_no_output_and_no_file_and_state_is_private() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    for command in [
        "plan --out plan.json --format json",
        "apply --yes",
        "show last --format json",
        "revert last --yes",
    ] {
        env.run(command).exits(0).lacks(TOKEN);
    }
    let files = files_under(&env.path(""));
    assert!(files.contains(&env.path(".rowplan/journal.db")));
    for file in
        files.iter().filter(|file| !file.ends_with("sync.yaml") && !file.ends_with("items.csv"))
    {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(TOKEN),
            "{file:?}"
        );
        #[cfg(unix)]
        for path in [file, &env.path(".rowplan")] {
            let mode =
                std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions());
            assert_eq!(mode & 0o077, 0, "{path:?}");
        }
    }
}

#[test]
fn a_missing_or_wrong_token_is_one_clear_error() {
    let env = Env::new();
    env.write("items.csv", "SKU\nA1\n");
    let with = |token: &str| {
        Output::from(env.command("apply --yes").env("AIRTABLE_TOKEN", token).output().unwrap())
    };
    with("").fails("there is no Airtable token").says("AIRTABLE_TOKEN");
    with("patWrong")
        .fails("401 AUTHENTICATION_REQUIRED")
        .says("wrong or revoked")
        .lacks("patWrong");
    with("patTwo\nlines").fails("characters that are not allowed").lacks("patTwo");
    assert_eq!(env.writes(), 0);
}

#[test]
fn a_config_error_hides_a_token_on_the_line_that_it_shows() {
    let env = Env::new();
    let lines = [
        ", token: hunter2, veiw: x",
        ", tokn: hunter2",
        ", api_key: \"hunter2\"",
        ", token: [hunter2]",
        ", token: hunter2: x",
    ];
    for line in
        lines.map(str::to_owned).into_iter().chain([format!(", x: {TOKEN}"), format!(", {TOKEN}")])
    {
        env.configure_with(&line, "");
        env.run("plan").fails("sync.yaml:").lacks("hunter2").lacks(&TOKEN[18..]);
    }
    env.configure_with(", api_base_url: \"http://me:hunter2@127.0.0.1:1\"", "");
    env.run("plan").fails("with no login").lacks("hunter2");
    env.write(".env", "AIRTABLE_TOKEN=hunter2 oops\n");
    env.run("plan").fails(".env cannot be read").lacks("hunter2");
}

#[test]
fn a_token_that_the_server_echoes_is_not_shown_or_stored() {
    let env = Env::new();
    answer_once(
        &env,
        "401 No".into(),
        format!(r#"{{"error":{{"type":"X","message":"bad token {TOKEN}"}}}}"#),
    );
    env.plan("SKU\nA1\n").fails("bad token [token]").lacks(TOKEN);
    assert!(
        !String::from_utf8_lossy(&std::fs::read(env.path(".rowplan/journal.db")).unwrap())
            .contains(TOKEN)
    );
}

#[test]
fn a_redirect_is_not_followed() {
    let env = Env::new();
    answer_once(
        &env,
        format!("307 Moved\r\nlocation: {}/v0/meta/bases", env.sandbox.url()),
        String::new(),
    );
    env.plan("SKU\nA1\n").fails("redirects are not followed");
    assert!(env.sandbox.calls().is_empty());
}

#[test]
fn a_proxy_is_not_handed_a_token_that_is_meant_for_loopback() {
    let (env, proxy) = (Env::new(), Env::new());
    env.write("items.csv", "SKU\nA1\n");
    Output::from(env.command("plan").env("http_proxy", proxy.sandbox.url()).output().unwrap())
        .exits(0);
    assert!(proxy.sandbox.calls().is_empty());
}

#[test]
fn plain_http_is_refused_beyond_loopback() {
    let (env, proxy) = (Env::new(), Env::new());
    env.configure_with(", api_base_url: \"http://airtable.invalid\"", "");
    // Were the refusal missing, the call would end at this proxy and leave the machine no further.
    let output = env.command("plan").env("http_proxy", proxy.sandbox.url()).output().unwrap();
    Output::from(output).fails("without encryption");
    assert!(proxy.sandbox.calls().is_empty());
}
