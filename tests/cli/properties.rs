//! The promises, over random tables and sources.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::support::{Env, plain};

const FIELDS: [&str; 8] = ["SKU", "Size", "Name", "Price", "Stock", "Active", "Launched", "Notes"];

/// A row's cells after the key, in the order of `FIELDS`; null is empty.
fn cells() -> impl Strategy<Value = Vec<Json>> {
    let or_empty = |cell: BoxedStrategy<Json>| prop_oneof![1 => Just(Json::Null), 3 => cell];
    let text = |pattern: &'static str| pattern.prop_map(Json::from).boxed();
    vec![
        or_empty(text("[a-cé0]([ ,;\"'\\\\=]{0,2}[a-c🙂]){0,2}")),
        or_empty((-100_000..100_000).prop_map(|cents| json!(f64::from(cents) / 100.0)).boxed()),
        or_empty(
            prop_oneof![0..2_i64, -9_000_000_000_000_000..9_000_000_000_000_000_i64]
                .prop_map(Json::from)
                .boxed(),
        ),
        or_empty(Just(json!(true)).boxed()),
        or_empty(text("(19|20)[0-9]{2}-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])")),
        or_empty(text("[a-b](\n{1,2}[a-b\"]){0,2}")),
    ]
}

/// Rows by a key of two parts, drawn from so few that tables and sources overlap.
fn rows() -> impl Strategy<Value = Vec<Json>> {
    let key = ("[a-e\"\\\\][0é]?", prop::sample::select(vec!["S", "L, tall"]));
    prop::collection::btree_map(key, cells(), 0..40).prop_map(|rows: BTreeMap<_, _>| {
        let row = |((sku, size), cells): ((String, &str), Vec<Json>)| {
            FIELDS.into_iter().zip([json!(sku), json!(size)].into_iter().chain(cells)).collect()
        };
        rows.into_iter().map(row).collect()
    })
}

fn as_csv(rows: &[Json], fields: &[&str]) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(fields).unwrap();
    for row in rows {
        csv.write_record(fields.iter().map(|field| plain(&row[field]))).unwrap();
    }
    csv.into_inner().unwrap()
}

/// Numbers as floats, so that 1 and 1.0 are equal.
fn content(rows: impl IntoIterator<Item = Json>, fields: &[&str]) -> Vec<String> {
    let cell =
        |cell: &Json| cell.as_f64().map_or_else(|| cell.to_string(), |number| number.to_string());
    let row =
        |row: Json| fields.iter().map(|field| cell(&row[field])).collect::<Vec<_>>().join("|");
    let mut rows: Vec<String> = rows.into_iter().map(row).collect();
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_shrink_time: 20_000, ..ProptestConfig::default()
    })]

    #[test]
    fn planning_writes_nothing_an_apply_converges_and_a_revert_restores(
        table in rows(), source in rows(), mapped in 2..=8_usize, deletes: bool, format in 0..3_usize,
    ) {
        let env = Env::new();
        for record in &table {
            env.add(record.clone());
        }
        let now = |fields| content(env.records("Items").into_iter().map(|record| record["fields"].clone()), fields);
        let (before, mapped) = (now(&FIELDS), &FIELDS[..mapped]);

        let (file, bytes) = match format {
            0 => ("a.csv", as_csv(&source, &FIELDS)),
            1 => ("a.json", json!(source).to_string().into_bytes()),
            _ => ("a.jsonl", source.iter().flat_map(|row| format!("{row}\n").into_bytes()).collect()),
        };
        env.write(file, bytes);
        let fields: Vec<String> = mapped.iter().map(|field| format!("{field}: {field}")).collect();
        env.configure(&format!(
            "source: {{file: {file}}}\nkey: [SKU, Size]\nfields: {{{}}}\ndelete_missing: {deletes}\nguardrails: {{max_delete_share: 100%}}",
            fields.join(", ")
        ));

        let has_changes = env.run_dry("plan --detailed-exitcode").code == Some(2);
        env.run("apply --yes").exits(0);
        let is_named = |record: &&Json| source.iter().any(|row| (&row["SKU"], &row["Size"]) == (&record["SKU"], &record["Size"]));
        let kept = table.iter().filter(|record| !is_named(record) && (!deletes || source.is_empty()));
        prop_assert_eq!(now(mapped), content(source.iter().chain(kept).cloned(), mapped));
        env.assert_converged();

        if has_changes {
            env.run("revert last --yes").exits(0);
        }
        prop_assert_eq!(now(&FIELDS), before);
    }
}
