//! Alerts through a real SMTP server that insists on STARTTLS and a login: `tests/smtp/server.py`,
//! in the Python that `.ci/run` names.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use crate::api::{Api, reply};
use crate::support::{Env, Output};

const PASSWORD: &str = "s3cret/for mail";

struct Smtp {
    process: Child,
    port: u16,
}

impl Smtp {
    /// Its certificate, for `localhost`, is the file `smtp.pem`. Mail goes to the folder `mail`.
    fn start(env: &Env) -> Self {
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -keyout smtp.key -out smtp.pem".split(' '));
        openssl.args([
            "-addext",
            "subjectAltName=DNS:localhost",
            "-addext",
            "basicConstraints=critical,CA:FALSE",
        ]);
        assert!(openssl.current_dir(env.path("")).output().unwrap().status.success());

        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Command::new(std::env::var("ROWPLAN_PYTHON").unwrap());
        server.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/smtp/server.py"),
            &port.to_string(),
            PASSWORD,
        ]);
        let smtp = Self { process: server.current_dir(env.path("")).spawn().unwrap(), port };
        env.wait_for(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        smtp
    }

    fn notify(&self, env: &Env, password: &str) {
        let url = format!("smtp://rowplan:{password}@localhost:{}?tls=required", self.port);
        let email =
            format!("{{smtp_url: '{url}', from: rowplan@example.com, to: team@example.com}}");
        env.write("sync.yaml", env.read("sync.yaml") + &format!("notify: {{email: {email}}}\n"));
    }
}

impl Drop for Smtp {
    fn drop(&mut self) {
        _ = self.process.kill();
    }
}

fn run_trusting(env: &Env, command: &str, certificate: &str) -> Output {
    env.command(command).env("SSL_CERT_FILE", env.path(certificate)).output().unwrap().into()
}

fn mails(env: &Env) -> Vec<String> {
    let files = std::fs::read_dir(env.path("mail/new")).unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
#[ignore = "needs ROWPLAN_PYTHON"]
fn three_failures_send_the_e_mails_in_which_the_source_can_add_no_header() {
    let env = Env::new();
    let smtp = Smtp::start(&env);
    let api = Api::start(&env, |request| match request.after {
        ..3 => reply(
            200,
            &[],
            r#"{"error": "down\r\nBcc: spy@example.com\r\n.\r\nRCPT TO:<spy@example.com>"}"#,
        ),
        _ => reply(200, &[], "SKU\nA1\n"),
    });
    api.configure(&env, "source: {http: API/items}");
    smtp.notify(&env, "s3cret%2Ffor%20mail");
    for (command, code) in
        [("run", 1), ("run", 1), ("run", 1), ("run", 3), ("resume", 0), ("run", 0)]
    {
        run_trusting(&env, command, "smtp.pem").exits(code).lacks("cannot send");
    }
    assert_eq!(env.items("SKU"), "A1");

    let (mut subjects, mut ids) = (Vec::new(), std::collections::HashSet::new());
    for mail in mails(&env) {
        let (head, body) = mail.split_once("\n\n").unwrap();
        let header =
            |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).unwrap().to_owned();
        assert!(header("X-RcptTo: ") == "team@example.com" && !head.contains("spy"), "{mail}");
        assert!(!header("X-Greeting: ").starts_with('[') && body.contains("rowplan -c "), "{mail}");
        assert!(
            header("Message-ID: ").ends_with("@example.com>") && ids.insert(header("Message-ID: ")),
            "{mail}"
        );
        subjects.push(header("Subject: rowplan: items "));
    }
    subjects.sort();
    assert_eq!(subjects, ["has recovered", "is failing", "is paused"]);
}

#[test]
#[ignore = "needs ROWPLAN_PYTHON"]
fn a_wrong_password_or_an_unknown_certificate_sends_nothing_and_shows_no_password() {
    let (env, other) = (Env::new(), Env::new());
    let (smtp, _other) = (Smtp::start(&env), Smtp::start(&other));
    std::fs::copy(other.path("smtp.pem"), env.path("other.pem")).unwrap();
    smtp.notify(&env, "wrong-password");
    run_trusting(&env, "run", "smtp.pem")
        .says("cannot send an alert by e-mail")
        .says("535")
        .lacks("wrong-password");

    env.replace("sync.yaml", "wrong-password", "s3cret%2Ffor%20mail");
    run_trusting(&env, "run", "other.pem").says("certificate").lacks("s3cret");
    assert_eq!(mails(&env).len(), 0);
}
