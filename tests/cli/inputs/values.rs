//! A value is read whole, or is invalid.

use serde_json::{Value as Json, json};

use super::{apply_file, csv_of};
use crate::support::{DELETING, Env, field, link};

/// Applies one row for each text to a field with these `settings`. Each case is a text, and either the cell
/// that it gives or, after `!`, a part of the reason why its row is invalid.
#[track_caller]
fn check(mut definition: Json, settings: &str, cases: &[(&str, &str)]) {
    definition["name"] = "V".into();
    let env = Env::with_fields(json!([definition]));
    env.configure(&format!("fields: {{V: {{{settings}}}}}"));
    let keys: Vec<String> = (0..cases.len()).map(|index| format!("k{index}")).collect();
    let rows = keys.iter().zip(cases).map(|(key, (text, _))| vec![key.as_str(), text]);
    let output = env.apply(&csv_of([vec!["SKU", "V"]].into_iter().chain(rows)));
    let table = env.items("SKU,V");
    for (key, (text, expected)) in keys.iter().zip(cases) {
        let cell = table.split("; ").find_map(|record| record.strip_prefix(&format!("{key}|")));
        match expected.strip_prefix('!') {
            Some(reason) => {
                let reported = output
                    .stdout
                    .lines()
                    .any(|line| line.contains(&format!("({key}):")) && line.contains(reason));
                assert!(cell.is_none() && reported, "{text}: {cell:?}\n{output}");
            }
            None => assert_eq!(cell, Some(*expected), "{text}\n{output}"),
        }
    }
    env.assert_converged();
}

fn of_type(kind: &str) -> Json {
    field("V", kind)
}

#[test]
fn a_duration_keeps_its_days() {
    let cases = [
        ("1.02:00:00", "93600"),
        ("-1.02:00:00.5", "-93600.5"),
        ("1 day, 2:00:00", "93600"),
        ("0 days 02:00:00", "7200"),
        ("-1 day, 23:00:00", "-3600"),
        ("2 days", "172800"),
        ("1.5:30", "!not a duration"),
        ("1:02:00:00", "!not a duration"),
        ("1 mon 2 days 03:00:00", "!not a duration"),
    ];
    check(of_type("duration"), "", &cases);
}

#[test]
fn a_sign_after_a_number_counts() {
    let cases = [
        ("50.00-", "-50"),
        ("$1,050.25-", "-1050.25"),
        ("50.00- USD", "-50"),
        ("50.-", "50"),
        ("$ (1,234.50)", "-1234.5"),
        ("－１２．５", "-12.5"),
        ("-50-", "!not a number"),
        ("5-10", "!not a number"),
    ];
    check(of_type("currency"), "", &cases);
}

#[test]
fn a_column_that_mixes_units_is_invalid_even_with_typecast() {
    let apply = |values: [&str; 3]| {
        let env = Env::new();
        env.configure_with(", typecast: true", "");
        let output =
            env.apply(&format!("SKU,Stock\nA,{}\nB,{}\nC,{}\n", values[0], values[1], values[2]));
        (output, env.items("Stock"))
    };
    for (values, units) in [
        (["12 kg", "500 g", "3"], "`kg` and `g`"),
        (["5%", "$5", "3"], "`%` and `$`"),
        (["1 MB", "1 Mb", "3"], "`MB` and `Mb`"),
    ] {
        let (output, stocks) = apply(values);
        output.exits(4).says(&format!("has values in both {units}"));
        assert_eq!(stocks, "3");
    }
    assert_eq!(apply(["1 item", "2 Items", "3"]).1, "1; 2; 3");
    assert_eq!(apply(["12 CR", "2 dozen", "3"]).1, "3");
}

#[test]
fn each_url_in_a_cell_is_a_file() {
    let two = "a.png=https://x.test/a.png+b.png=https://x.test/b.png";
    let cases = [
        ("https://x.test/a.png|https://x.test/b.png", two),
        ("https://x.test/a.png https://x.test/b.png", two),
        ("https://x.test/a.png | https://x.test/b.png", two),
        ("['https://x.test/a.png', 'https://x.test/b.png']", two),
        ("a.png (https://x.test/a.png) | b.png (https://x.test/b.png)", two),
        ("Q1, plan.pdf (https://x.test/1)", "Q1, plan.pdf=https://x.test/1"),
        (
            "Q1, plan.pdf (https://x.test/1),b, c.pdf (https://x.test/2)",
            "Q1, plan.pdf=https://x.test/1+b, c.pdf=https://x.test/2",
        ),
        ("https://x.test/w_1,h_2/a.png", "a.png=https://x.test/w_1,h_2/a.png"),
        (
            "https://x.test/a.png?from=https://y.test",
            "a.png=https://x.test/a.png?from=https://y.test",
        ),
    ];
    check(of_type("multipleAttachments"), "", &cases);
    check(
        of_type("multipleAttachments"),
        "separator: ';'",
        &[("https://x.test/a.png https://x.test/b.png", "!not a URL")],
    );
}

#[test]
fn a_list_as_a_program_prints_it_is_that_list() {
    let cases = [
        ("{a,b}", "a+b"),
        ("['a', 'b']", "a+b"),
        ("[a, b]", "a+b"),
        ("('a', 'b')", "a+b"),
        ("{\"c, d\",a,NULL}", "a+c, d"),
        ("[1, 2]", "1+2"),
        ("['it\\'s', \"b\"]", "b+it's"),
        ("{a}", "a"),
        ("['a' 'b']", "a+b"),
        ("c(\"a\", \"b\")", "a+b"),
        ("{None,a}", "None+a"),
        ("{}", ""),
        ("[]", ""),
        ("[Urgent]", "[Urgent]"),
        ("[x] a, [y]", "[x] a+[y]"),
        ("{x,y}", "{x,y}"),
    ];
    check(
        json!({ "type": "multipleSelects", "options": { "choices": ["{x,y}"] } }),
        "create_missing: true",
        &cases,
    );
}

#[test]
fn a_printed_list_of_new_links_is_several_records() {
    let items = json!({ "name": "Items", "fields": [field("SKU", "singleLineText"), link("Tags", "Tags", "", false)] });
    let tags = json!({ "name": "Tags", "fields": [field("Name", "singleLineText")] });
    let env =
        Env::with(json!({ "id": crate::support::BASE, "tables": [items, tags] }), <_>::default());
    env.configure("fields: {Tags: {create_missing: true}}");
    env.apply("SKU,Tags\nA,\"{x,y}\"\n").exits(0);
    assert_eq!(env.table("Tags", "Name"), "x; y");
}

#[test]
fn null_values_are_blank_and_a_hint_names_the_setting() {
    check(of_type("singleLineText"), "", &[("\\N", ""), ("NULL", "NULL"), ("\\North", "\\North")]);
    check(
        of_type("number"),
        "",
        &[
            ("\\N", ""),
            ("NULL", "!`null_values`"),
            ("n/a", "!`null_values`"),
            ("-", "!`null_values`"),
        ],
    );

    let env = Env::new();
    apply_file(
        &env,
        "a.csv",
        ", null_values: [NULL, n/a, -999]",
        "SKU,Name,Stock\nA,n/a,NULL\nB,\\N,-999\n",
    )
    .exits(0);
    apply_file(&env, "a.json", ", null_values: -999", r#"[{"SKU": "C", "Stock": -999}]"#).exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "A||; B|\\N|; C||");
}

#[test]
fn a_time_zone_is_read_unless_it_has_several_meanings() {
    let at = |hour| format!("2025-04-21T{hour}:00.000Z");
    let cases = [
        ("Mon, 21 Apr 2025 06:00:00 EDT", at("10:00")),
        ("Mon, 21 Apr 2025 06:00:00 GMT+1", at("05:00")),
        ("2025-04-21 06:00 UTC+5:30", at("00:30")),
        ("Mon Apr 21 2025 06:00:00 GMT-0400 (Eastern Daylight Time)", at("10:00")),
        ("Mon Apr 21 06:00:00 CEST 2025", at("04:00")),
        ("2025-04-21T06:00:00+02:00[Europe/Oslo]", at("04:00")),
        ("2025-04-21 06:00 IST", "!set `timezone`".to_owned()),
        ("2025-04-21 06:00 CST", "!set `timezone`".to_owned()),
        ("2025-04-21 06:00 - 07:00", "!not a date".to_owned()),
    ];
    check(
        of_type("dateTime"),
        "",
        &cases.each_ref().map(|(text, expected)| (*text, expected.as_str())),
    );
    check(
        of_type("dateTime"),
        "timezone: America/Chicago",
        &[("2025-04-21 06:00 CDT", &at("11:00")), ("2025-04-21 06:00 CST", &at("12:00"))],
    );
    check(of_type("dateTime"), "timezone: Asia/Manila", &[("2025-04-21 10:00 PST", &at("02:00"))]);
}

#[test]
fn a_spreadsheets_serial_number_is_a_date_with_a_setting() {
    check(of_type("date"), "", &[("46053", "!`date_format: excel`")]);
    check(
        of_type("date"),
        "date_format: excel",
        &[
            ("46053", "2026-01-31"),
            ("2026-02-01", "2026-02-01"),
            ("46053.5", "!has a time"),
            ("12", "!not a date"),
        ],
    );
    check(
        of_type("dateTime"),
        "date_format: excel, timezone: Europe/Oslo",
        &[("46053.60417", "2026-01-31T13:30:00.000Z")],
    );
}

#[test]
fn a_months_name_is_read_in_the_fields_language() {
    check(
        of_type("date"),
        "",
        &[("3 févr. 2026", "!set `language`"), ("2026年2月3日", "2026-02-03")],
    );
    let spellings = [
        ("fr", vec!["3 févr. 2026", "mar. 3 fevrier 2026", "Mardi 3 Février 2026", "2026-02-03"]),
        ("de", vec!["Dienstag, 3. Februar 2026", "3. Feb. 2026"]),
        ("es", vec!["mar, 3 de febrero de 2026"]),
        ("pt-BR", vec!["terça-feira, 3 de fevereiro de 2026"]),
        ("ru", vec!["3 февраля 2026 г."]),
        ("fi", vec!["3. helmikuuta 2026"]),
    ];
    for (language, texts) in spellings {
        let cases: Vec<(&str, &str)> = texts.into_iter().map(|text| (text, "2026-02-03")).collect();
        check(of_type("date"), &format!("language: {language}"), &cases);
    }
    check(
        of_type("date"),
        "language: fr",
        &[("1er mars 2026", "2026-03-01"), ("3 jui 2026", "!not a date")],
    );
    check(of_type("date"), "language: de, date_format: '%d-%b-%y'", &[("03-Okt-26", "2026-10-03")]);
    check(
        of_type("dateTime"),
        "language: es",
        &[("3 feb 2026 a las 10:00 a.m.", "2026-02-03T10:00:00.000Z")],
    );
    check(
        of_type("dateTime"),
        "language: de",
        &[("3. März 2026 um 14:30 Uhr", "2026-03-03T14:30:00.000Z")],
    );
}

#[test]
fn a_checkbox_in_another_language_is_pointed_to_map() {
    check(of_type("checkbox"), "", &[("WAHR", "!`map`, as in {WAHR: true}")]);
    check(
        of_type("checkbox"),
        "map: {WAHR: true, FALSCH: false}",
        &[("WAHR", "true"), ("falsch", "")],
    );
}

#[test]
fn a_template_rounds_as_a_spreadsheet_does() {
    check(
        of_type("number"),
        "from: '{{ V | round(2) }}'",
        &[
            ("15.625", "15.63"),
            ("2.675", "2.68"),
            ("-0.125", "-0.13"),
            ("1.005", "1.01"),
            ("7", "7"),
            ("", "!is blank"),
        ],
    );
    check(of_type("number"), "from: '{{ V | round }}'", &[("2.5", "3"), ("0.4", "0")]);
    check(of_type("number"), "from: '{{ V | round(-2) }}'", &[("250", "300")]);
    check(of_type("number"), "from: \"{{ (V * 100) | round(0, 'ceil') }}\"", &[("1.1", "110")]);
}

#[test]
fn text_in_a_condition_is_a_yes_or_a_no_only_in_a_column_of_those() {
    let passing = |values: &[&str]| {
        let env = Env::new();
        env.configure("where: shown");
        let rows: String =
            values.iter().enumerate().map(|(index, value)| format!("{index},{value}\n")).collect();
        (env.apply(&format!("SKU,shown\n{rows}")), env.items("SKU"))
    };
    assert_eq!(
        passing(&["Lamp", "Off", "", "No", "0", "Rug", "Vase", "Mug"]).1,
        "0; 1; 3; 4; 5; 6; 7"
    );
    assert_eq!(passing(&["5", "0", "1", "0.00", "1"]).1, "0; 2; 4");
    assert_eq!(passing(&["F", "M", "F", "F"]).1, "0; 1; 2; 3");
    assert_eq!(passing(&["false", "true", "n/a", "n/a", "n/a"]).1, "1");
    let (output, keys) = passing(&["yes", "Off", "maybe", "TRUE"]);
    output.exits(4).says("`maybe`, which is not a yes or a no");
    assert_eq!(keys, "0; 3");
}

#[test]
fn a_product_called_off_keeps_its_record_even_among_thousands_of_blanks() {
    let env = Env::synced("SKU,Name\nA,Off\n");
    env.configure(&format!("where: Name\n{DELETING}"));
    let blanks: String = (0..5000).map(|n| format!("B{n},\n")).collect();
    env.apply(&format!(
        "SKU,Name,Stock\nA,Off,1\n{}C,Lamp,1\nD,Rug,1\n",
        blanks.replace(",\n", ",,1\n")
    ))
    .exits(0);
    assert_eq!(env.items("Name"), "Lamp; Off; Rug");
}
