//! How many calls reading takes, and how well a plan foresees those of its apply.

use rowplan::sandbox::{Operation, Options};
use serde_json::json;

use crate::support::{BASE, DELETING, Env, field, link, stock_csv};

fn reads_of(records: usize) -> usize {
    let mut base = crate::support::base();
    base["tables"][0]["records"] = (0..records)
        .map(|n| json!({ "fields": { "SKU": format!("A{n:04}"), "Stock": 1 } }))
        .collect();
    let env = Env::with(base, Options::default());
    env.plan(&stock_csv(0..records, 1))
        .says(&format!("0 to create, 0 to update, 0 to delete, {records} unchanged"));
    let reads = env.calls(Operation::Read);
    let is_split = reads.iter().any(|call| call.body.get("filterByFormula").is_some());
    assert_eq!(is_split, records > 500);
    reads.len()
}

#[test]
fn a_small_table_costs_only_its_pages_and_a_large_one_is_read_in_parts() {
    assert_eq!([1, 100, 101, 350].map(reads_of), [1, 1, 2, 4]);
    assert!((31..=34).contains(&reads_of(3000)));
}

/// Runs the command, whose plan must foresee the calls of its run to within a tenth.
#[track_caller]
fn assert_foreseen(env: &Env, arguments: &str) {
    let report = env.run(&format!("{arguments} --yes --format json")).exits(0).json();
    let sum = |document: &str, pointer| -> u64 {
        report[document]["syncs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item.pointer(pointer).unwrap().as_u64().unwrap())
            .sum()
    };
    let (foreseen, used) = (sum("plan", "/cost/api_calls"), sum("run", "/api_calls"));
    assert!(
        foreseen.abs_diff(used) * 10 <= used,
        "{foreseen} calls were foreseen, and {used} used"
    );
}

#[test]
fn the_estimate_holds_for_creates_updates_deletes_with_comments_and_reverts() {
    let env = Env::new();
    env.configure(DELETING);
    assert_foreseen(&env, &format!("apply {}", env.plan_id(&stock_csv(0..600, 1))));
    for record in &env.records("Items")[..30] {
        let path = format!("/v0/{BASE}/Items/{}/comments", record["id"].as_str().unwrap());
        env.sandbox.act("POST", &path, json!({ "text": "Keep this" })).unwrap();
    }
    env.write("items.csv", stock_csv(200..900, 2));
    assert_foreseen(&env, "apply");
    assert_foreseen(&env, "revert last");
}

#[test]
fn the_estimate_holds_for_keys_of_three_fields() {
    let env = Env::new();
    env.add(json!({ "SKU": "old" }));
    env.configure("key: [SKU, Name, Notes]");
    let rows = (0..750).map(|n| format!("A{n:04},Name number {n},Note number {n}\n"));
    env.write("items.csv", format!("SKU,Name,Notes\n{}", rows.collect::<String>()));
    assert_foreseen(&env, "apply");
}

#[test]
fn the_estimate_holds_for_links_new_options_and_uploads() {
    let size = json!({ "name": "Size", "type": "singleSelect", "options": { "choices": [] } });
    let fields = [
        field("SKU", "singleLineText"),
        link("Maker", "Makers", "Items", true),
        link("Twin", "Items", "", true),
        size,
        field("Files", "multipleAttachments"),
    ];
    let makers = [field("Title", "singleLineText"), link("Items", "Items", "Maker", false)];
    let tables =
        json!([{ "name": "Items", "fields": fields }, { "name": "Makers", "fields": makers }]);
    let env = Env::with(json!({ "id": BASE, "tables": tables }), Options::default());
    env.configure(&format!("{DELETING}\nfields: {{Maker: {{create_missing: true}}, Twin: Twin, Size: {{create_missing: true}}, Files: {{files_dir: .}}}}"));
    env.write("a.txt", "a");
    let row = |n: usize| {
        format!("A{n},M{},A{},S{},{}\n", n % 150, n / 2, n % 3, if n < 40 { "a.txt" } else { "" })
    };
    let csv =
        |rows| format!("SKU,Maker,Twin,Size,Files\n{}", (0..rows).map(row).collect::<String>());
    env.write("items.csv", csv(900));
    assert_foreseen(&env, "apply");
    env.write("items.csv", csv(650));
    assert_foreseen(&env, "apply");
}
