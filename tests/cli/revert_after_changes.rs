//! Reverts after the table's fields have changed, and from an older copy of the journal.

use serde_json::{Value as Json, json};

use crate::support::{DELETING, Env, copy_folder, field};

/// Each option has the id of its first letter.
fn choices(names: &[&str]) -> Json {
    let choice = |name: &&str| json!({ "id": format!("sel{}", &name[..1]), "name": name });
    json!({ "options": { "choices": names.iter().map(choice).collect::<Json>() } })
}

/// After a run that updated A1 and deleted B2. Returns that run's id.
fn after_run() -> (Env, String) {
    let select = |name, kind| json!({ "name": name, "type": kind, "options": choices(&["S", "M", "L"])["options"] });
    let env = Env::with_fields(json!([
        field("Name", "singleLineText"),
        select("Size", "singleSelect"),
        select("Fits", "multipleSelects")
    ]));
    env.configure(DELETING);
    env.apply("SKU,Name,Size,Fits\nA1,Kettle,S,S;M\nB2,Mug,S,S;M\n").exits(0);
    env.apply("SKU,Name,Size,Fits\nA1,Pot,L,L\n").exits(0);
    let run = env.last_run();
    (env, run)
}

fn set_options(env: &Env, names: &[&str]) {
    for field in ["Size", "Fits"] {
        env.sandbox.redefine("Items", field, &choices(names)).unwrap();
    }
}

fn content(env: &Env) -> String {
    env.items("SKU,Name,Size,Fits")
}

#[test]
fn options_that_were_renamed_and_text_that_became_long_text_come_back() {
    let (env, _) = after_run();
    set_options(&env, &["Small", "Medium", "Large"]);
    env.sandbox.redefine("Items", "Name", &json!({ "type": "multilineText" })).unwrap();

    env.run("revert last --yes").exits(0);
    assert_eq!(content(&env), "A1|Kettle|Small|Medium+Small; B2|Mug|Small|Medium+Small");
}

#[test]
fn what_could_not_be_restored_comes_back_when_the_revert_is_run_again() {
    let (env, run) = after_run();
    set_options(&env, &["M", "L"]);
    let revert = format!("revert {run} --yes");
    env.run(&revert)
        .exits(4)
        .says(&format!("cannot restore Size = S, Fits = S; `revert {run}` tries again"));
    assert_eq!(content(&env), "A1|Kettle|L|M; B2|Mug||M");
    env.run_dry(&revert).exits(4);

    set_options(&env, &["S", "M", "L"]);
    env.edit("B2", json!({ "Name": null, "Fits": null }));
    env.run(&revert).exits(0);
    assert_eq!(
        content(&env),
        "A1|Kettle|S|M+S; B2||S|S",
        "what a person has cleared since stays so"
    );

    env.edit("B2", json!({ "Size": null, "Fits": ["M"] }));
    env.run_dry(&revert).exits(0);
}

#[test]
fn a_second_try_keeps_what_a_person_has_put_into_the_cell() {
    let (env, run) = after_run();
    set_options(&env, &["M", "L"]);
    env.run(&format!("revert {run} --yes")).exits(4);
    set_options(&env, &["S", "M", "L"]);
    env.edit("B2", json!({ "Size": "L" }));

    env.run(&format!("revert {run} --yes")).exits(4).says("B2: edited since (Size)");
    assert_eq!(env.items("SKU,Size"), "A1|S; B2|L");
}

#[test]
fn a_run_with_no_key_that_is_reverted_again_from_an_older_journal_doubles_nothing() {
    let env = Env::new();
    // One of three equal records stays, and must not be taken for one that came back.
    for sku in ["A", "A", "A", "B"] {
        env.add(json!({ "SKU": sku }));
    }
    env.configure("key: []\nmode: truncate\nguardrails: {max_delete_share: 100%}");
    env.apply("SKU\nA\n").exits(0).says("3 deleted");
    copy_folder(&env.path(".rowplan"), &env.path("copy"));
    env.run("revert last --yes").exits(0).says("3 created");

    env.run_dry("--state copy revert last --yes")
        .exits(4)
        .says("a record with its content has been added since");
    assert_eq!(env.items("SKU"), "A; A; A; B");
}
