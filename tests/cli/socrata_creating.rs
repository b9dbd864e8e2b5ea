//! Creating a dataset: once, and private unless asked.

use rowplan::sandbox::Operation::{Create, Define, Schema};
use rowplan::sandbox::{Effect, Options};
use serde_json::{Value as Json, json};

use crate::socrata::configure;
use crate::support::{Env, Output};

const PERMITS: &str = "permit,issued,fee,zip,done,street,lat,lon
0017,2026-01-31,12.50,02134,yes,1 Main St,47.6,-122.3
0018,2026-02-01,1200,98101,no,2 Main St,47.7,-122.4
";
const FIELDS: &str = "key: Permit No\nfields: {Permit No: permit, Issued: issued, Fee: fee, Zip: zip, Done: done, Place: {lat: lat, lon: lon}}";

fn site(create: &str, settings: &str) -> Env {
    let env = Env::with(json!({}), Options { stale_reads: 1, ..Options::default() });
    configure(&env, &format!(", create: {{name: Permits{create}}}"), settings);
    env.write("items.csv", PERMITS);
    env
}

fn datasets(env: &Env) -> Vec<Json> {
    env.sandbox.tables().unwrap().as_array().unwrap().clone()
}

#[track_caller]
fn assert_one(env: &Env, published: bool, public: bool) {
    let [only] = &datasets(env)[..] else { panic!("{:?}", datasets(env)) };
    assert_eq!(
        json!([only["published"], only["public"], only["identifier"]]),
        json!([published, public, "permit_no"])
    );
    assert_eq!(env.table("Permits", "Permit No"), "0017; 0018");
    env.run_dry("apply --yes").exits(0).says("No changes.");
}

#[test]
fn a_csv_with_coordinates_becomes_a_private_working_copy() {
    let env = site("", FIELDS);
    insta::assert_snapshot!(env.run_dry("plan").exits(0), @"
    permits → Permits (new, [server]): 2 to create, 0 to update, 0 to delete, 0 unchanged

    + Set up (a revert cannot take this back)
      create Permits
      add Permit No (text)
      add Issued (calendar_date)
      add Fee (number)
      add Zip (text)
      add Done (checkbox)
      add Place (point)
      make Permit No the row identifier

    + Create 2
      Permit No  Cells
      0017       Issued: 2026-01-31 · Fee: 12.5 · Zip: 02134 · Done: true · Place: POINT(-122.3 47.6)
      0018       Issued: 2026-02-01 · Fee: 1200 · Zip: 98101 · Done: false · Place: POINT(-122.4 47.7)

    note: columns with no writable field are left out: street

    Plan [plan] takes 5 API calls, about 1 s.
    --- stderr
    To apply it: `rowplan apply [plan]`
    ");
    let output = env.run("apply --yes").exits(0);
    let id = datasets(&env)[0]["id"].as_str().unwrap().to_owned();
    output.says(&format!("`dataset: {id}`"));
    assert_eq!(
        datasets(&env)[0]["types"],
        json!(["text", "calendar_date", "number", "text", "checkbox", "point"])
    );
    assert_one(&env, false, false);

    configure(&env, &format!(", dataset: {id}"), FIELDS);
    env.assert_converged();
    env.run("revert last --yes").exits(0).says("2 deleted");
}

#[test]
fn it_is_published_after_geocoding_and_made_public_when_asked() {
    for place in ["{address: street}", "{type: point, address: street}, Street: street"] {
        let env =
            site(", publish: true, public: true", &FIELDS.replace("{lat: lat, lon: lon}", place));
        let plan = env.plan_id(PERMITS);
        env.run(&format!("apply {plan} --yes"))
            .exits(0)
            .says("done: wait for geocoding")
            .says("done: make it public");
        assert_one(&env, true, true);
        let place = &env.records("Permits")[0]["fields"]["Place"];
        assert!(place["latitude"].is_string() || place["coordinates"].is_array(), "{place}");
    }
}

#[test]
fn public_needs_its_columns_named() {
    site(", public: true", "key: permit").run_dry("apply --yes").fails("`public` needs `fields`");
}

#[test]
fn the_settings_of_create_never_alter_the_dataset_once_it_exists() {
    let env = site("", FIELDS);
    env.run("apply --yes").exits(0);
    configure(&env, ", create: {name: Permits, publish: true, public: true}", FIELDS);
    env.run_dry("apply --yes").says("`create` changes nothing more");
    assert_one(&env, false, false);
    configure(&env, ", create: {name: Permits}", &FIELDS.replace("Zip: zip", "Street: street"));
    env.run_dry("apply --yes").fails("has no field `Street`");
}

#[test]
fn a_lost_reply_holds_the_next_plan_and_no_earlier_plan_makes_a_second_dataset() {
    let env = site("", FIELDS);
    let plan = env.plan_id(PERMITS);
    env.fail(Define, 0, 1, Effect::HangUp);
    env.run(&format!("apply {plan} --yes")).exits(1).says("it may exist");
    env.run_dry("apply --yes").exits(3).says("got no clear response, so it may exist");
    env.run_dry(&format!("apply {plan} --approve")).exits(1).says("may exist");
    assert_eq!(datasets(&env).len(), 1);
}

#[test]
fn a_person_who_has_looked_can_approve_one_more_try() {
    let env = site("", FIELDS);
    env.fail(Define, 0, 1, Effect::Refuse(503, "DOWN".into()));
    env.run("apply --yes").exits(1);
    env.run(&format!("apply {} --approve", env.plan_id(PERMITS))).exits(0);
    assert_one(&env, false, false);
}

#[test]
fn a_refusal_leaves_nothing_in_doubt() {
    let env = site("", FIELDS);
    env.fail(Define, 0, 1, Effect::Refuse(403, "NO".into()));
    env.run("apply --yes").exits(1).says("cannot create the dataset Permits");
    env.run("apply --yes").exits(0);
    assert_one(&env, false, false);
}

#[test]
fn a_run_that_stops_at_any_later_point_is_finished_by_the_next_on_the_same_dataset() {
    for (on, skip) in [(Schema, 0), (Define, 1), (Create, 0), (Define, 2), (Define, 3)] {
        let env = site(", publish: true, public: true", FIELDS);
        env.fail(on, skip, 1, Effect::Refuse(403, "NO".into()));
        env.run("apply --yes").exits(4);
        assert_eq!(datasets(&env)[0]["published"], (on, skip) == (Define, 3));
        env.run("apply --yes").exits(0);
        assert_one(&env, true, true);
    }
}

#[test]
fn a_crash_while_the_dataset_is_asked_for_makes_no_second_one() {
    let env = site("", FIELDS);
    env.fail(Define, 0, 1, Effect::Delay(300));
    let mut child = env.command("apply --yes").spawn().unwrap();
    env.wait_for(|| !env.calls(Define).is_empty());
    child.kill().and_then(|()| child.wait()).unwrap();
    env.wait_for(|| datasets(&env).len() == 1);
    env.run_dry("apply --yes").exits(3);
}

#[test]
fn two_applies_at_once_make_one_dataset() {
    let env = site("", FIELDS);
    env.fail(Define, 0, 1, Effect::Delay(300));
    for child in [env.command("apply --yes").spawn(), env.command("apply --yes").spawn()] {
        Output::from(child.unwrap().wait_with_output().unwrap()).exits(0);
    }
    assert_one(&env, false, false);
}

#[test]
fn an_unattended_run_and_an_empty_source_create_nothing() {
    let env = site("", FIELDS);
    env.run_dry("run").exits(3).says("only `apply` creates a dataset");
    env.write("items.csv", PERMITS.lines().next().unwrap());
    env.run_dry("apply --yes").exits(0).says("the source is empty");
}

#[test]
fn the_example_creates_its_dataset_with_no_account() {
    let env = Env::new();
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/permits.yaml");
    let run = |arguments: &str| {
        Output::from(
            env.command(&format!("--state state {arguments}"))
                .args(["-c", config])
                .output()
                .unwrap(),
        )
    };
    run("apply --yes").exits(0).says("8 created").says("done: publish it");
    run("plan --detailed-exitcode").exits(0);
    run("sandbox show").says("Building permits (8 records)");
}

#[test]
fn nothing_is_published_while_a_row_is_invalid_or_the_source_is_empty() {
    let env = site(", publish: true, public: true", FIELDS);
    env.apply(&PERMITS.replace("47.7,", "147.7,"))
        .exits(4)
        .says("is not published or made public until");
    env.write("items.csv", PERMITS.lines().next().unwrap());
    env.run_dry("run").exits(0);
    assert_eq!(datasets(&env)[0]["published"], false);
    env.apply(PERMITS).exits(0);
    assert_one(&env, true, true);
}

#[test]
fn an_old_plan_does_not_make_a_dataset_public_again_nor_a_new_one_with_a_column_unnamed() {
    let env = site(", publish: true, public: true", FIELDS);
    env.fail(Define, 2, 1, Effect::Refuse(403, "NO".into()));
    env.run("apply --yes").exits(4);
    env.replace("sync.yaml", "Zip: zip, ", "");
    env.run_dry("apply --yes").fails("would go public with Zip, which `fields` does not name");
    env.replace("sync.yaml", "Done: done", "Done: done, Zip: zip");
    let plan = env.plan_id(PERMITS);
    env.run(&format!("apply {plan} --yes")).exits(0);
    env.run_dry(&format!("apply {plan} --yes")).fails("which was done after it was made");
}

#[test]
fn two_syncs_cannot_create_datasets_of_one_name() {
    let env = site("", FIELDS);
    env.write(
        "sync.yaml",
        env.read("sync.yaml") + &env.read("sync.yaml").replace("syncs:\n  permits", "  other"),
    );
    env.run_dry("apply --yes").exits(1).says("the sync `other` also creates Permits");
}
