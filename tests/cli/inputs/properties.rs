//! No ordinary key or value is changed or dropped without the plan saying so.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::apply_file;
use crate::formats::saved;
use crate::support::{Env, plain};

/// Text that resembles what is read specially: a formula, a spreadsheet's apostrophe, a float, a list, a null.
fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "=[A-C0-9+(]{1,4}",
        "'[0-9a-c]{1,4}",
        "[1-9][0-9]{0,2}\\.0",
        "0{1,2}[1-9]{1,3}",
        "[1-9]E[1-9]",
        "[{\\[][a-c],[a-c][}\\]]",
        "(NULL|None|n/a|Off|No|Total|sum|Note|Lamps|\\\\n)",
        "[A-C][a-c]{1,3}( [A-C][a-c]{1,3}){0,3}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_time: 20_000, ..ProptestConfig::default() })]

    /// Half of the cells are blank, so many rows are a lone key.
    #[test]
    fn ordinary_text_in_a_sparse_table_arrives_as_it_is(
        rows in prop::collection::btree_map(text(), (prop::option::of(text()), prop::option::of(text())), 1..25),
        format in prop::sample::select(vec!["csv", "tsv", "json", "xml", "xlsx"]),
    ) {
        let rows: BTreeMap<String, [String; 3]> =
            rows.into_iter().map(|(key, (name, notes))| (key.to_lowercase(), [key, name.unwrap_or_default(), notes.unwrap_or_default()])).collect();
        let cells: Vec<Vec<&str>> = rows.values().map(|row| row.iter().map(String::as_str).collect()).collect();
        let env = Env::new();
        let output = apply_file(&env, &format!("a.{format}"), "", saved(format, &["SKU", "Name", "Notes"], &cells));

        let records: Vec<[String; 3]> =
            env.records("Items").iter().map(|record| ["SKU", "Name", "Notes"].map(|field| plain(&record["fields"][field]))).collect();
        for record in &records {
            prop_assert!(rows.values().any(|row| row == record), "{record:?} is no row\n{output}");
        }
        for row in rows.values().filter(|row| !records.contains(row)) {
            prop_assert!(row[1..].iter().any(|cell| !cell.is_empty()), "the lone cell {:?} was left out\n{output}", row[0]);
            prop_assert!(output.stdout.contains(&format!("({}): it is a row of totals", row[0])), "{row:?} was dropped\n{output}");
        }
        env.assert_converged();
    }

    #[test]
    fn a_key_is_never_matched_to_a_record_with_another_key(in_table in text(), in_file in text()) {
        prop_assume!(in_table != in_file);
        let env = Env::new();
        env.add(json!({ "SKU": in_table, "Stock": 1 }));
        let output = apply_file(&env, "a.csv", "", saved("csv", &["SKU", "Stock"], &[vec![&in_file, "2"]]));
        let mut expected = vec![format!("{in_table}|1")];
        if output.code == Some(0) {
            expected.push(format!("{in_file}|2"));
        } else {
            output.fails("keys differ only in");
        }
        expected.sort();
        prop_assert_eq!(env.items("SKU,Stock"), expected.join("; "));
    }
}
