//! Syncing into a Socrata dataset that exists.

use rowplan::sandbox::Operation::{Create, Delete, Read, Update};
use rowplan::sandbox::{Effect, Options};
use serde_json::{Value as Json, json};

use crate::support::{DELETING, Env, TOKEN};

pub const DATASET: &str = "ab12-cd34";
const FIRST: &str = "P1|open|first; P2|open|second; P3|shut|";

/// The dataset `Permits` with these columns, and a config that fills it from `items.csv`.
pub fn dataset(
    columns: &[(&str, &str)],
    identifier: Option<&str>,
    rows: Json,
    options: Options,
) -> Env {
    let columns: Json =
        columns.iter().map(|(name, kind)| json!({ "name": name, "dataTypeName": kind })).collect();
    let view = json!({ "id": DATASET, "name": "Permits", "columns": columns, "metadata": { "rowIdentifier": identifier }, "rows": rows });
    let env = Env::with(json!({ "datasets": [view] }), options);
    configure(&env, "", "");
    env
}

/// `socrata` names the dataset if it has `create`.
pub fn configure(env: &Env, socrata: &str, settings: &str) {
    let dataset = if socrata.contains("create:") || socrata.contains("dataset:") {
        String::new()
    } else {
        format!(", dataset: {DATASET}")
    };
    let destination = format!(
        "destination: {{socrata: {{domain: \"{}\", settle_ms: 0{dataset}{socrata}}}}}",
        env.sandbox.url()
    );
    let source = if settings.contains("source:") { "" } else { "source: {file: items.csv}" };
    env.write(
        "sync.yaml",
        format!(
            "syncs:\n  permits:\n    {}\n",
            [source, &destination, settings].join("\n").replace('\n', "\n    ")
        ),
    );
}

fn permits(identifier: Option<&str>, options: Options) -> Env {
    let rows = json!([
        { "permit_no": "P1", "status": "open", "note": "first" },
        { "permit_no": "P2", "status": "open", "note": "second" },
        { "permit_no": "P3", "status": "shut" },
    ]);
    dataset(
        &[("Permit No", "text"), ("Status", "text"), ("Note", "text")],
        identifier,
        rows,
        options,
    )
}

fn identified() -> Env {
    permits(Some("permit_no"), Options::default())
}

fn content(env: &Env) -> String {
    env.table("Permits", "Permit No,Status,Note")
}

#[test]
fn an_upsert_goes_by_the_row_identifier_and_sends_only_the_changed_cells() {
    let env = identified();
    env.apply("permit_no,Status\nP1,shut\nP2,open\nO'4,new\n,blank\n")
        .exits(4)
        .says("1 created, 1 updated")
        .says("is blank");
    assert_eq!(content(&env), "O'4|new|; P1|shut|first; P2|open|second; P3|shut|");
    assert_eq!(env.calls(Update)[0].body, json!([{ "status": "shut", "permit_no": "P1" }]));
    env.assert_converged();
}

#[test]
fn updating_adding_and_deleting_while_reads_lag_and_then_reverting_restores_the_first_content() {
    for (identifier, key, has_lag_headers) in [
        (Some("permit_no"), "", true),
        (None, "key: Permit No", true),
        (None, "mode: truncate", true),
        (Some("permit_no"), "", false),
    ] {
        let env =
            permits(identifier, Options { stale_reads: 2, has_lag_headers, ..Options::default() });
        configure(&env, "", &format!("{key}\n{DELETING}"));
        env.apply("Permit No,Status\nP1,shut\nP3,shut\nP4,new\n").exits(0).says("reads are behind");
        assert_eq!(env.table("Permits", "Permit No,Status"), "P1|shut; P3|shut; P4|new");
        env.assert_converged();
        env.run("revert last --yes").exits(0);
        assert_eq!(content(&env), FIRST, "{key}");
        env.run("revert last --yes").exits(0);
        env.assert_converged();
    }
}

#[test]
fn no_plan_is_made_from_rows_that_stay_stale() {
    let env = permits(Some("permit_no"), Options { stale_reads: 1000, ..Options::default() });
    configure(&env, ", timeout_ms: 400", "");
    env.apply("Permit No,Status\nP4,new\n").exits(0);
    env.run_dry("apply --yes").fails("still older than its last write");
}

#[test]
fn a_long_dataset_is_read_in_pages_and_written_a_thousand_rows_at_a_time() {
    let rows: Json =
        (0..26_000).map(|n| json!({ "id": n.to_string(), "status": "open" })).collect();
    let env =
        dataset(&[("Id", "number"), ("Status", "text")], Some("id"), rows, Options::default());
    let csv: String = (0..26_000)
        .map(|n| format!("{n},{}\n", if n % 20 == 0 { "shut" } else { "open" }))
        .collect();
    env.plan(&format!("Id,Status\n{csv}")).says("1300 to update, 0 to delete, 24700 unchanged");
    assert_eq!(env.calls(Read).len(), 2);
    env.run("apply --yes").exits(0);
    assert_eq!(
        env.calls(Update)
            .iter()
            .map(|call| call.body.as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [1000, 300]
    );
}

#[test]
fn a_stored_row_with_no_identifier_is_never_touched() {
    let env = dataset(
        &[("Id", "text"), ("Status", "text")],
        Some("id"),
        json!([{ "status": "stray" }, { "id": "old" }]),
        Options::default(),
    );
    configure(&env, "", "mode: truncate\nguardrails: {max_delete_share: 100%}");
    env.apply("Id,Status\nA,new\n").exits(0).says("ignored because the key is blank: 1 record");
    assert_eq!(env.table("Permits", "Id,Status"), "A|new; |stray");
}

#[test]
fn with_no_identifier_and_no_key_only_create_and_truncate_work() {
    let env = permits(None, Options::default());
    env.plan("Permit No\nP4\n")
        .fails("has no row identifier")
        .says("`mode: create`")
        .says("`mode: truncate`");
    configure(&env, "", "mode: create");
    env.apply("Permit No\nP1\nP1\n").exits(0).says("2 created");
    env.run("revert last --yes").exits(0);
    assert_eq!(content(&env), FIRST);
}

#[test]
fn delete_takes_only_the_identifier_and_needs_one() {
    let settings = "mode: delete\nfields: {Permit No: no, Status: absent}\nguardrails: {max_delete_share: 100%}";
    let env = identified();
    configure(&env, "", settings);
    env.apply("no\nP2\nP9\n").exits(0).says("1 deleted");
    assert_eq!(env.calls(Delete)[0].body, json!([{ ":deleted": true, "permit_no": "P2" }]));

    let env = permits(None, Options::default());
    configure(&env, "", &format!("key: Permit No\n{settings}"));
    env.plan("no\nP2\n").fails("`delete` needs a dataset with a row identifier");
}

#[test]
fn settings_that_do_not_go_with_the_dataset_are_refused() {
    let env = identified();
    for (settings, message) in [
        ("mode: per_row", "`per_row` cannot be used with Socrata"),
        ("key: Status", "is not the row identifier of Permits, which is Permit No"),
    ] {
        configure(&env, "", settings);
        env.plan("Permit No,Status\nP1,open\n").fails(message);
    }
}

#[test]
fn a_reply_with_errors_is_read_back_and_names_its_row_and_nothing_is_deleted_after_it() {
    let env = identified();
    configure(&env, "", DELETING);
    env.fail(Create, 0, 1, Effect::Partial);
    let output =
        env.apply("Permit No\nP1\nP2\nP4\nP5\n").exits(4).says("1 created").says("1 rejected");
    output.says("P5: Socrata counted 1 of 2 rows").says("request id");
    assert_eq!(env.table("Permits", "Permit No"), "P1; P2; P3; P4");
    env.run("apply --yes").exits(0);
    assert_eq!(env.table("Permits", "Permit No"), "P1; P2; P4; P5");
}

#[test]
fn rows_with_no_key_are_not_sent_again_after_a_202_a_lost_reply_or_a_late_error() {
    for effect in [Effect::Accepted, Effect::Saved, Effect::HangUp, Effect::FailAfter(500)] {
        let env = permits(None, Options { stale_reads: 1, ..Options::default() });
        configure(&env, "", "mode: create");
        env.fail(Create, 0, 1, effect);
        env.apply("Permit No\nP4\nP4\n").exits(0).says("2 created");
        assert_eq!(env.calls(Create).len(), 1);
        env.run("revert last --yes").exits(0);
        assert_eq!(content(&env), FIRST);
    }
}

#[test]
fn a_row_that_vanished_after_the_plan_is_not_brought_back_in_part() {
    let env = identified();
    let plan = env.plan_id("Permit No,Status\nP1,shut\nP2,shut\n");
    env.sandbox
        .act(
            "POST",
            &format!("/resource/{DATASET}.json"),
            json!([{ "permit_no": "P1", ":deleted": true }]),
        )
        .unwrap();
    env.run(&format!("apply {plan} --yes")).exits(4).says("deleted after the plan was made");
    assert_eq!(content(&env), "P2|shut|second; P3|shut|");
}

#[test]
fn wrong_credentials_a_wrong_app_token_and_an_unknown_dataset_each_say_so_with_the_request_id() {
    let env = permits(
        Some("permit_no"),
        Options { app_token: Some("right".to_owned()), ..Options::default() },
    );
    let cases = [
        (", key_secret: wrong-secret", "the API key is wrong or revoked"),
        (", app_token: wrong-token", "the app token is wrong"),
        (", dataset: zz99-zz99", "check `domain` and `dataset`"),
    ];
    for (socrata, hint) in cases {
        configure(&env, socrata, "");
        env.plan("Permit No\nP1\n").fails("(request id ").says(hint).lacks("wrong-").lacks(TOKEN);
    }
}

#[test]
fn the_key_never_goes_out_unencrypted() {
    let env = identified();
    env.replace("sync.yaml", &env.sandbox.url(), "http://data.invalid");
    env.plan("Permit No\nP1\n").fails("without encryption");
}

#[test]
fn two_datasets_with_the_same_columns_and_identifiers_do_not_meet() {
    let view = |id| json!({ "id": id, "name": id, "columns": [{ "name": "Id", "dataTypeName": "text" }, { "name": "Status", "dataTypeName": "text" }], "metadata": { "rowIdentifier": "id" }, "rows": [{ "id": "A" }] });
    let env = Env::with(
        json!({ "datasets": [view("aaaa-0001"), view("bbbb-0002")] }),
        Options::default(),
    );
    let sync = |id| json!({ "source": { "file": "items.csv" }, "fields": { "Status": { "value": id } }, "destination": { "socrata": { "domain": env.sandbox.url(), "dataset": id } } });
    env.write(
        "sync.yaml",
        json!({ "syncs": { "a": sync("aaaa-0001"), "b": sync("bbbb-0002") } }).to_string(),
    );
    env.apply("Id\nA\n").exits(0);
    assert_eq!(env.table("bbbb-0002", "Id,Status"), "A|bbbb-0002");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.table("aaaa-0001", "Id,Status") + &env.table("bbbb-0002", "Id,Status"), "A|A|");
}

#[test]
fn inserts_with_no_identifier_that_are_refused_after_they_went_in_are_not_doubled() {
    let env = permits(None, Options::default());
    configure(&env, "", "key: Permit No");
    env.fail(Create, 0, 1, Effect::FailAfter(400));
    env.apply("Permit No\nP4\nP5\n").exits(0).says("2 created");
    assert_eq!(env.table("Permits", "Permit No"), "P1; P2; P3; P4; P5");
}

#[test]
fn a_wide_dataset_is_read_with_a_star_first() {
    let names: Vec<String> = (0..80).map(|n| format!("a_rather_long_name_{n}")).collect();
    let columns: Vec<(&str, &str)> = names.iter().map(|name| (name.as_str(), "text")).collect();
    let env = dataset(&columns, Some(&names[0]), json!([{ &names[0]: "A" }]), Options::default());
    env.apply(&format!("{},{}\nA,new\n", names[0], names[79])).exits(0).says("1 updated");
}

#[test]
fn rows_that_went_in_despite_a_bad_data_reply_are_journaled_as_written_and_can_be_reverted() {
    for operation in [Create, Update, Delete] {
        let env = identified();
        configure(&env, "", DELETING);
        env.fail(operation, 0, 9, Effect::FailAfter(400));
        env.apply("permit_no,Status\nP1,shut\nP2,shut\nP4,new\nP5,new\n")
            .says("2 created, 2 updated, 1 deleted")
            .lacks("not sent");
        assert_eq!(env.calls(operation).len(), 1);

        env.sandbox.heal();
        env.run("revert last --yes").exits(0);
        assert_eq!(content(&env), FIRST);
    }
}

#[test]
fn a_new_dataset_that_answers_503_at_first_is_waited_for() {
    let env = dataset(&[], None, json!([]), Options { unavailable_reads: 5, ..Options::default() });
    configure(&env, ", create: {name: Licences}", "key: [Number]");
    env.apply("Number\nL1\n").exits(0).says("1 created");
    assert_eq!(env.calls(Read).iter().filter(|call| call.status == 503).count(), 5);
}
