//! Alerts through a real SMTP server: aiosmtpd, in the Python that `.ci/run` names.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use crate::api::{Api, reply};
use crate::support::Env;

struct Smtp(Child);

impl Drop for Smtp {
    fn drop(&mut self) {
        _ = self.0.kill();
    }
}

#[test]
#[ignore = "needs ROWPLAN_PYTHON"]
fn three_failures_send_the_e_mails_in_which_the_source_can_add_no_header() {
    let env = Env::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = Command::new(std::env::var("ROWPLAN_PYTHON").unwrap());
    server.args([
        "-m",
        "aiosmtpd",
        "-n",
        "-l",
        &address.to_string(),
        "-c",
        "aiosmtpd.handlers.Mailbox",
    ]);
    let _server = Smtp(server.arg(env.path("mail")).spawn().unwrap());
    env.wait_for(|| TcpStream::connect(address).is_ok());

    let api = Api::start(&env, |asked| match asked.after {
        ..3 => reply(
            200,
            &[],
            r#"{"error": "down\r\nBcc: spy@example.com\r\n.\r\nRCPT TO:<spy@example.com>"}"#,
        ),
        _ => reply(200, &[], "SKU\nA1\n"),
    });
    api.configure(&env, "source: {http: API/items}");
    let email = format!(
        "{{smtp_url: 'smtp://{address}', from: rowplan@example.com, to: team@example.com}}"
    );
    env.write("sync.yaml", env.read("sync.yaml") + &format!("notify: {{email: {email}}}\n"));
    for (command, code) in
        [("run", 1), ("run", 1), ("run", 1), ("run", 3), ("resume", 0), ("run", 0)]
    {
        env.run(command).exits(code).lacks("cannot send");
    }
    assert_eq!(env.items("SKU"), "A1");

    let mut subjects = Vec::new();
    for file in std::fs::read_dir(env.path("mail/new")).unwrap() {
        let mail = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let (head, body) = mail.split_once("\n\n").unwrap();
        assert!(head.contains("X-RcptTo: team@example.com") && !head.contains("spy"), "{mail}");
        assert!(body.contains("rowplan -c "), "{mail}");
        subjects.extend(
            head.lines()
                .filter_map(|line| line.strip_prefix("Subject: rowplan: items "))
                .map(str::to_owned),
        );
    }
    subjects.sort();
    assert_eq!(subjects, ["has recovered", "is failing", "is paused"]);
}
