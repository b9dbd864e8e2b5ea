//! Several configs, bases and datasets in one journal.

use rowplan::sandbox::Options;
use serde_json::json;

use crate::support::{BASE, DELETING, Env, field, stock_csv};

/// `a.yaml` fills Items and `b.yaml` fills Shops. Both call their sync `items`.
fn two_configs() -> Env {
    let env = Env::new();
    for (config, table, lines) in [
        ("a.yaml", "Items", "source: {file: a.csv}\nkey: SKU\ndelete_missing: true"),
        ("b.yaml", "Shops", "source: {file: b.csv}\nkey: City"),
    ] {
        env.configure_all(&[("items", table, lines)]);
        std::fs::rename(env.path("sync.yaml"), env.path(config)).unwrap();
    }
    env.write("a.csv", stock_csv(0..10, 1));
    env.write("b.csv", "City\nOslo\n");
    env
}

#[test]
fn each_config_reverts_lists_and_prunes_its_own_runs() {
    let env = two_configs();
    env.run("-c a.yaml run").exits(0);
    env.run("-c b.yaml run").exits(0);
    env.run("-c a.yaml history").says("10 created").lacks("1 created");

    env.run("-c a.yaml revert last --yes").exits(0);
    assert_eq!((env.items("SKU"), env.table("Shops", "City")), (String::new(), "Oslo".into()));
    env.run("-c a.yaml status").exits(3);
    env.run("-c b.yaml status").exits(0);

    env.run("-c a.yaml prune --older-than 0s").exits(0);
    env.run("-c b.yaml history").says("1 created");
}

#[test]
fn a_pass_of_one_config_leaves_the_hold_of_another() {
    let env = two_configs();
    env.run("-c a.yaml run").exits(0);
    env.write("a.csv", stock_csv(0..5, 1));
    let held = env.run("-c a.yaml run --format json").exits(3).json();

    env.run("-c b.yaml run").exits(0);
    env.run("-c a.yaml status").exits(3);
    let plan = held["syncs"][0]["plan"].as_str().unwrap();
    env.run(&format!("-c a.yaml apply {plan} --approve")).exits(0).says("5 deleted");
}

#[test]
fn a_run_reverted_through_another_config_pauses_the_sync_that_made_it() {
    let env = two_configs();
    let pass = env.run("-c a.yaml run --format json").exits(0).json();
    let run = pass["syncs"][0]["run"].as_str().unwrap();

    env.run(&format!("-c b.yaml revert {run} --yes")).exits(0).says("10 deleted");
    env.run("-c a.yaml status").exits(3).says("was reverted");
    env.run("-c b.yaml status").exits(0);
}

#[test]
fn reverting_staging_neither_pauses_nor_reverts_production() {
    let (staging, production) = (Env::new(), Env::new());
    staging.replace("sync.yaml", &staging.sandbox.url(), "${SERVER}");
    let run = |target: &Env, command: &str| {
        staging.write(".env", format!("SERVER={}", target.sandbox.url()));
        staging.run(command)
    };
    staging.write("items.csv", "SKU\nA1\n");
    run(&staging, "run").exits(0);
    run(&production, "run").exits(0);

    run(&staging, "revert last --yes").exits(0);
    assert_eq!((staging.items("SKU"), production.items("SKU")), (String::new(), "A1".into()));
    run(&staging, "run").exits(3);
    run(&production, "run").exits(0);
}

#[test]
fn a_sync_keeps_its_state_when_its_config_is_renamed_or_names_the_table_by_id() {
    let env = Env::synced("SKU\nA1\n");
    env.run("pause").exits(0);
    let table = env.run("history --format json").json()[0]["syncs"][0]["destination"]["tables"][0]
        ["id"]
        .clone();
    env.replace("sync.yaml", "table: Items", &format!("table: {table}"));
    std::fs::rename(env.path("sync.yaml"), env.path("shop.yaml")).unwrap();

    env.run("-c shop.yaml run").exits(3).says("by hand");
    env.run("-c shop.yaml revert last --yes").exits(0).says("1 deleted");
}

#[test]
fn a_pause_outlasts_a_rename_of_the_table_and_holds_through_a_link_to_the_config() {
    let env = Env::synced("SKU\nA1\n");
    env.run("pause").exits(0);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("sync.yaml", env.path("link.yaml")).unwrap();
        env.run_dry("-c link.yaml run").exits(3).says("by hand");
        env.run_dry("run").exits(3);
    }
    let table = format!("/v0/meta/bases/{BASE}/tables/Items");
    env.sandbox.act("PATCH", &table, json!({ "name": "Products" })).unwrap();
    env.replace("sync.yaml", "table: Items", "table: Products");

    env.run_dry("run").exits(3).says("by hand");
    env.run("resume").exits(0);
    env.run("run").exits(0);
}

#[test]
fn configs_of_one_name_in_two_folders_keep_their_runs_apart_in_one_state_folder() {
    let env = two_configs();
    for name in ["a", "b"] {
        std::fs::create_dir(env.path(name)).unwrap();
        let config = env.read(&format!("{name}.yaml")).replace("file: ", "file: ../");
        env.write(&format!("{name}/sync.yaml"), config);
        env.run(&format!("--state shared -c {name}/sync.yaml run")).exits(0);
    }
    env.run("--state shared -c a/sync.yaml history").says("10 created").lacks("1 created");
    env.run("--state shared -c a/sync.yaml prune --older-than 0s").exits(0);
    env.run("--state shared -c b/sync.yaml history").says("1 created");
}

#[test]
fn the_last_run_is_found_and_its_successor_paused_after_a_table_or_a_sync_is_renamed() {
    for (old, new) in [("table: Items", "table: Products"), ("  items:", "  products:")] {
        let env = Env::synced("SKU\nA1\n");
        if old.starts_with("table") {
            let table = format!("/v0/meta/bases/{BASE}/tables/Items");
            env.sandbox.act("PATCH", &table, json!({ "name": "Products" })).unwrap();
        }
        env.replace("sync.yaml", old, new);

        env.run("revert last --yes").exits(0).says("1 deleted");
        env.run_dry("run").exits(3).says("was reverted");
    }
}

/// Two servers whose bases have the same records under the same ids.
fn duplicated_bases() -> (Env, Env) {
    let records = ["A1", "B2"].map(|sku| json!({ "fields": { "SKU": sku, "Stock": 1 } }));
    let fields = [field("SKU", "singleLineText"), field("Stock", "number")];
    let base = json!({ "id": BASE, "tables": [{ "name": "Items", "fields": fields, "records": records }] });
    let [original, copy] = [(); 2].map(|()| Env::with(base.clone(), Options::default()));
    assert_eq!(original.id_of("A1"), copy.id_of("A1"));
    let sync = |name: &str, env: &Env| {
        let settings = format!(
            "source: {{file: {name}.csv}}\nkey: SKU\n{DELETING}\n{}",
            env.destination("Items", "")
        );
        format!("  {name}:\n    {}\n", settings.replace('\n', "\n    "))
    };
    original.write(
        "sync.yaml",
        format!("syncs:\n{}{}", sync("original", &original), sync("copy", &copy)),
    );
    (original, copy)
}

#[test]
fn a_record_restored_in_one_base_is_not_taken_for_its_twin_in_a_duplicate() {
    let (env, copy) = duplicated_bases();
    env.write("copy.csv", "SKU,Stock\nA1,5\nB2,1\n");
    env.run("apply --yes --sync copy").exits(0);
    let update = env.last_run();
    env.write("original.csv", "SKU,Stock\nB2,1\n");
    env.run("apply --yes --sync original").exits(0);
    env.run("revert last --yes").exits(0);

    env.run(&format!("revert {update} --yes")).exits(0);
    assert_eq!(copy.items("SKU,Stock"), "A1|1; B2|1");
}

#[test]
fn one_run_in_two_duplicated_bases_is_reverted_in_each() {
    let (env, copy) = duplicated_bases();
    env.write("original.csv", "SKU,Stock\nB2,2\n");
    env.write("copy.csv", "SKU,Stock\nB2,3\n");
    env.run("apply --yes").exits(0);
    let run = env.last_run();

    env.run(&format!("revert {run} --yes --sync original")).exits(0);
    env.run(&format!("revert {run} --yes")).exits(0);
    assert_eq!([&env, &copy].map(|base| base.items("SKU,Stock")), ["A1|1; B2|1"; 2]);
}

#[test]
fn a_run_in_one_dataset_is_reverted_there_when_the_config_names_another() {
    let columns = [json!({ "name": "SKU", "dataTypeName": "text" })];
    let datasets = [("aaaa-1111", "First"), ("bbbb-2222", "Second")]
        .map(|(id, name)| json!({ "id": id, "name": name, "columns": columns }));
    let env = Env::with(json!({ "datasets": datasets }), Options::default());
    let destination =
        format!("{{socrata: {{domain: '{}', dataset: '${{DATASET}}'}}}}", env.sandbox.url());
    env.write("sync.yaml", format!("syncs: {{items: {{source: {{file: items.csv}}, key: SKU, destination: {destination}}}}}"));
    let mut runs = Vec::new();
    for dataset in ["aaaa-1111", "bbbb-2222"] {
        env.write(".env", format!("DATASET={dataset}"));
        env.apply("SKU\nA1\n").exits(0);
        runs.push(env.last_run());
    }

    env.run(&format!("revert {} --yes", runs[0])).exits(0);
    assert_eq!(
        (env.table("First", "SKU"), env.table("Second", "SKU")),
        (String::new(), "A1".into())
    );
    env.run("status").exits(0);
    env.run("revert last --yes").exits(0).says("1 deleted");
    assert_eq!(env.table("Second", "SKU"), "");
}
