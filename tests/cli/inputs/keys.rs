//! Keys that only look different.

use serde_json::json;

use super::csv_of;
use crate::support::{DELETING, Env};

fn table_with(key: &str) -> Env {
    let env = Env::new();
    env.add(json!({ "SKU": key }));
    env.configure(DELETING);
    env
}

fn file_with(key: &str) -> String {
    csv_of([vec!["SKU", "Name"], vec![key, ""]])
}

#[test]
fn a_key_whose_original_is_certain_matches() {
    let pairs = [
        ("00123", "=\"00123\""),
        ("A-1", "\u{200e}A-1\u{202c}"),
        ("A-1", "A\u{ad}-\u{2060}1"),
        ("A\u{200b}-1", "A-1"),
        ("A1", "A1\u{0}"),
    ];
    for (in_table, in_file) in pairs {
        let env = table_with(in_table);
        env.plan(&file_with(in_file)).exits(0).says("1 unchanged");
        env.configure("key_case: sensitive");
        env.run("plan").exits(0).says("1 unchanged");
    }
    table_with("00123")
        .plan("SKU,Name\n=\"00123\",\n")
        .says("1 unchanged")
        .says("is read as the text between the quotes");
}

#[test]
fn a_key_that_a_spreadsheet_may_have_changed_blocks_the_plan_unless_keys_are_exact() {
    let pairs = [
        ("456", "456.0"),
        ("00123", "123"),
        ("123", "00123"),
        ("00123", "'00123"),
        ("1.10", "1.1"),
        ("+4712345678", "4712345678"),
        ("1234", "1,234"),
        ("4.00638E+12", "4006381333931"),
        ("12E3", "12000"),
        ("1234567890123456789", "1234567890123450000"),
        ("=\"007\"", "007"),
        ("MARCH1", "1-Mar"),
        ("3-4", "4-Mar"),
        ("2026-02-01", "2/1/2026"),
        ("2026-01-31", "2026-01-31 00:00:00"),
        ("O'Neil", "O’Neil"),
        ("A-1", "A–1"),
        ("A1", "Ａ１"),
        ("Café", "CafÃ©"),
    ];
    for (in_table, in_file) in pairs {
        let env = table_with(in_table);
        env.write("items.csv", file_with(in_file));
        env.run_dry("apply --yes")
            .fails(&format!("`{in_file}` (row 2) and `{in_table}`"))
            .says("`key_case: sensitive`");
        env.configure("key_case: sensitive");
        env.run("plan").exits(0).says("1 to create");
    }
}

#[test]
fn keys_that_are_merely_similar_are_new() {
    let pairs = [
        ("A-01", "A-1"),
        ("1/2/2026", "2/1/2026"),
        ("10-12", "12-10"),
        ("1234567890123456781", "1234567890123456782"),
        ("10", "1"),
        ("1.2.3", "1.2.30"),
    ];
    for (in_table, in_file) in pairs {
        table_with(in_table)
            .plan(&file_with(in_file))
            .exits(0)
            .says("1 to create, 0 to update, 1 to delete");
    }
    // The record has a row of its own.
    table_with("007").plan("SKU\n007\n7\n").exits(0).says("1 to create");
}

#[test]
fn one_changed_part_of_a_longer_key_blocks_the_plan() {
    let env = Env::synced("SKU,Name\n007,Lamp\n");
    env.configure("key: [SKU, Name]");
    env.plan("SKU,Name\n7,Lamp\n").fails("`7 / Lamp` (row 2) and `007 / Lamp`");
    env.plan("SKU,Name\n7,Rug\n").exits(0);
}

#[test]
fn a_number_whose_digits_were_lost_is_no_key_and_its_record_is_not_deleted() {
    for lost in ["4.00638E+12", "4,00638E+12", "4e+12"] {
        let env = table_with("4006381333931");
        env.write("items.csv", file_with(lost) + "B2,\n");
        env.run_dry("apply --yes").exits(3).says("a number whose last digits were lost");
    }
    Env::new().apply("SKU\n1E5\n2.5E+3\n4.006381333931E+12\n").exits(0).says("3 created");
}

#[test]
fn a_number_whose_digits_were_lost_does_not_replace_the_number_that_it_rounds() {
    let env = Env::synced(
        "SKU,Name,Stock\nA,4006381333931,\nB,,4006381333931\nC,4111111111111111,\nD,5006381333931,\n",
    );
    env.apply(
        "SKU,Name,Stock\nA,4.00638E+12,\nB,,4.00638E+12\nC,4111111111111110,\nD,4.00638E+12,\n",
    )
    .exits(4)
    .says("row 2 (A): `4.00638E+12` would replace 4006381333931 in Name")
    .says("3 skipped");
    assert_eq!(
        env.items("Name,Stock"),
        "4.00638E+12|; 4006381333931|; 4111111111111111|; |4006381333931"
    );
}
