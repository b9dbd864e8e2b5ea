//! What comes back with a deleted record, and what the plan says cannot.

use rowplan::sandbox::{Effect, Operation, Options};
use serde_json::{Value as Json, json};

use crate::support::{BASE, DELETING, Env, field, link};

/// A1 has a note, a file, two comments, and links from two shops: one with an inverse and one without.
fn with_belongings() -> Env {
    let items = [
        field("SKU", "singleLineText"),
        field("Note", "multilineText"),
        field("Files", "multipleAttachments"),
        link("Shops", "Shops", "Stocks", false),
    ];
    let shops = [
        field("City", "singleLineText"),
        link("Stocks", "Items", "Shops", false),
        link("Wants", "Items", "", false),
    ];
    let buyer = json!({ "id": "usr00000000000001", "email": "buyer@example.com", "name": "Buyer" });
    let tables =
        json!([{ "name": "Items", "fields": items }, { "name": "Shops", "fields": shops }]);
    let env = Env::with(
        json!({ "id": BASE, "collaborators": [buyer], "tables": tables }),
        Options::default(),
    );
    let a1 = env.add(json!({ "SKU": "A1", "Note": "unmapped", "Files": [{ "url": "https://example.com/spec.pdf" }] }));
    let b2 = env.add(json!({ "SKU": "B2" }));
    env.add_to("Shops", json!({ "City": "Oslo", "Stocks": [a1, b2] }));
    env.add_to("Shops", json!({ "City": "Rome", "Wants": [a1, b2] }));
    for text in ["Is it in stock, @[usr00000000000001]?", "Ask @[agent]"] {
        comment(&env, "A1", json!({ "text": text, "author": buyer }));
    }
    env.configure(DELETING);
    env.write("items.csv", "SKU\nB2\n");
    env
}

fn comment(env: &Env, sku: &str, body: Json) {
    env.sandbox.act("POST", &format!("{}/comments", env.url_of(sku)), body).unwrap();
}

fn comments(env: &Env, sku: &str) -> String {
    let record =
        env.records("Items").into_iter().find(|record| record["fields"]["SKU"] == sku).unwrap();
    let stamp = regex::Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d").unwrap();
    stamp.replace_all(&record["comments"].to_string(), "[time]").into_owned()
}

fn content(env: &Env) -> (String, String) {
    (env.items("SKU,Note,Files,Shops"), env.table("Shops", "City,Stocks,Wants"))
}

#[test]
fn a_deleted_record_comes_back_with_its_note_file_comments_and_links_however_often() {
    let env = with_belongings();
    let before = content(&env);
    env.run("apply --yes").exits(0);
    assert_eq!(content(&env), ("B2|||Oslo".into(), "Oslo|B2|; Rome||B2".into()));
    for _ in 0..2 {
        env.run("revert last --yes").exits(0);
        assert_eq!(content(&env), before);
        assert_eq!(
            comments(&env, "A1"),
            r#"["Restored comment by Buyer, [time] UTC:\nIs it in stock, @Buyer?","Restored comment by Buyer, [time] UTC:\nAsk @someone"]"#
        );
        env.run("revert last --yes").exits(0).says("1 deleted");
    }
}

#[test]
fn only_a_record_that_has_comments_costs_a_call_for_them() {
    let env = with_belongings();
    env.apply("SKU\nC3\n").exits(0).says("2 deleted");
    assert_eq!(env.calls(Operation::ReadComments).len(), 2, "one to try the scope, and one for A1");
}

#[test]
fn a_token_without_the_comment_scopes_works_and_the_plan_says_what_cannot_return() {
    let forbidden = || Effect::Refuse(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND".into());
    let env = with_belongings();
    let before = content(&env);
    env.fail(Operation::ReadComments, 0, 99, forbidden());
    env.run_dry("apply --yes")
        .exits(3)
        .says("cannot bring back comments on 1 record to delete: the token may not read them");
    env.replace("sync.yaml", "guardrails: {", "guardrails: {allow: [unrecoverable], ");
    env.run("apply --yes").exits(0).says("cannot bring back comments on 1 record");
    env.run("revert last --yes").exits(0);
    assert_eq!((content(&env), comments(&env, "A1")), (before, "null".into()));

    let env = with_belongings();
    env.apply("SKU\nB2\nC3\n").exits(0);
    env.fail(Operation::Comment, 0, 99, forbidden());
    env.run("revert last --yes").exits(4).says("data.recordComments:write");
    assert_eq!(env.items("SKU"), "A1; B2", "the rest of the revert is done");
}

#[test]
fn a_file_too_large_to_come_back_is_named_before_and_after() {
    let env = with_belongings();
    env.edit("A1", json!({ "Files": [{ "url": "https://example.com/huge.mov" }] }));
    let plan = env.plan_id(&env.read("items.csv"));
    env.run_dry("apply --yes")
        .exits(3)
        .says("a revert cannot bring back files over 5 MB: huge.mov (A1)");
    env.run(&format!("apply {plan} --approve")).exits(0);
    env.run("revert last --yes").exits(4).says("A1: cannot restore Files = huge.mov");
    assert_eq!(env.items("SKU,Note"), "A1|unmapped; B2|");
}

#[test]
fn a_link_to_a_record_that_has_since_gone_is_left_out_and_said_so() {
    let env = with_belongings();
    env.run("apply --yes").exits(0);
    env.remove("Oslo");
    env.run("revert last --yes").exits(4).says("A1: cannot restore Shops = ");
    assert_eq!(content(&env).1, "Rome||A1+B2");
}

#[test]
fn a_created_record_that_someone_has_commented_on_stays() {
    let env = Env::synced("SKU\nA1\nB2\n");
    comment(&env, "A1", json!({ "text": "ordered" }));
    env.run("revert last --yes").exits(4).says("A1: edited since (a comment)");
    assert_eq!(env.items("SKU"), "A1");
}

#[test]
fn a_field_that_was_renamed_since_is_still_restored() {
    let env = Env::synced("SKU,Stock\nA1,1\n");
    env.write("items.csv", "SKU,Stock\nA1,2\n");
    let report = env.run("apply --yes --format json").json();
    let field = report["plan"]["syncs"][0]["changes"][0]["after"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    env.sandbox
        .act(
            "PATCH",
            &format!("/v0/meta/bases/{BASE}/tables/Items/fields/{field}"),
            json!({ "name": "Units" }),
        )
        .unwrap();
    env.run("revert last --yes").exits(0).says("Units  2 → 1");
    assert_eq!(env.items("Units"), "1");
}

#[test]
fn an_upload_or_a_comment_whose_reply_is_lost_is_not_sent_twice() {
    let env = with_belongings();
    let before = content(&env);
    env.run("apply --yes").exits(0);
    env.fail(Operation::Upload, 0, 1, Effect::HangUp);
    env.fail(Operation::Comment, 0, 1, Effect::FailAfter(500));
    env.run("revert last --yes").exits(0).says("1 uploaded, 2 commented");
    assert_eq!(
        (content(&env), env.calls(Operation::Upload).len(), env.calls(Operation::Comment).len()),
        (before, 1, 2)
    );
}

#[test]
fn a_revert_that_stopped_before_the_files_or_comments_is_finished_by_the_next() {
    for operation in [Operation::Upload, Operation::Comment] {
        let env = with_belongings();
        let before = content(&env);
        env.run("apply --yes").exits(0);
        let revert = format!("revert {} --yes", env.last_run());
        env.fail(operation, 0, 1, Effect::QuotaSpent);
        env.run(&revert).exits(4);
        env.run(&revert).exits(0);
        assert_eq!(content(&env), before);
        assert_eq!(comments(&env, "A1").matches("Restored").count(), 2);
        env.run_dry(&revert).exits(0).says("No changes.");
    }
}

#[test]
fn comments_come_back_in_their_order_even_if_the_first_is_slow() {
    let env = with_belongings();
    env.run("apply --yes").exits(0);
    env.fail(Operation::Comment, 0, 1, Effect::Delay(200));
    env.run("revert last --yes").exits(0);
    let comments = comments(&env, "A1");
    assert!(comments.find("Is it in stock").unwrap() < comments.find("Ask").unwrap(), "{comments}");
}
