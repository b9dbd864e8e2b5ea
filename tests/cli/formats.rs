//! Each form in which people save a file, in each format where it can occur.

use std::io::Write;
use std::process::Stdio;

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use serde_json::json;

use crate::support::{BINARY, Env, Output, field};

const CLEAN: [&str; 4] = ["007", "Café", "1249.5", "2026-01-31"];
const HEADER: [&str; 4] = ["SKU", "Name", "Price", "Launched"];
const FORMATS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "xml", "xlsx"];

type Rows<'a> = [Vec<&'a str>];

/// `rows` under `header`, with every value as text.
pub fn saved(format: &str, header: &[&str], rows: &Rows<'_>) -> Vec<u8> {
    let objects = || {
        rows.iter().map(|row| {
            header.iter().copied().zip(row.iter().copied()).collect::<serde_json::Value>()
        })
    };
    let grid = || std::iter::once(header).chain(rows.iter().map(Vec::as_slice));
    match format {
        "csv" | "tsv" => {
            let mut csv = csv::WriterBuilder::new()
                .flexible(true)
                .delimiter(if format == "csv" { b',' } else { b'\t' })
                .from_writer(Vec::new());
            grid().for_each(|row| csv.write_record(row).unwrap());
            csv.into_inner().unwrap()
        }
        "json" => serde_json::to_vec_pretty(&objects().collect::<Vec<_>>()).unwrap(),
        "jsonl" => objects().flat_map(|row| format!("{row}\n").into_bytes()).collect(),
        "xml" => {
            let cell = |(name, value): (&&str, &&str)| format!("<{0}>{value}</{0}>", name.trim());
            let rows: String = rows
                .iter()
                .map(|row| {
                    format!(
                        "<item>{}</item>\n",
                        header.iter().zip(row).map(cell).collect::<String>()
                    )
                })
                .collect();
            format!("<?xml version=\"1.0\"?>\n<export><made>today</made><items>\n{rows}</items></export>").into_bytes()
        }
        _ => workbook(|workbook| {
            workbook
                .add_worksheet()
                .write_row_matrix(0, 0, grid().map(|row| row.iter().copied()))
                .unwrap();
        }),
    }
}

pub fn workbook(fill: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(&mut workbook);
    workbook.save_to_buffer().unwrap()
}

fn plan(env: &Env, source: &str, file: &str, content: impl AsRef<[u8]>) -> Output {
    env.configure(&format!("source: {{file: {{path: {file}{source}}}}}"));
    env.write(file, content);
    env.run_dry("plan --detailed-exitcode")
}

fn clean_table() -> Env {
    Env::synced(&format!("{}\n{}\n", HEADER.join(","), CLEAN.join(",")))
}

#[track_caller]
fn assert_clean(env: &Env, file: &str, content: impl AsRef<[u8]>) {
    plan(env, "", file, content).exits(0).says("1 unchanged").lacks("skipped");
}

#[test]
fn every_spelling_of_a_value_reads_as_the_clean_one_in_every_format() {
    let env = clean_table();
    let numbers = ["1,249.5", "1.249,5", "1 249,5", "$1249.5", "1.2495e3"];
    let dates = ["31/01/2026", "1/31/2026", "31.01.2026", "2026/01/31", "31 Jan 2026"];
    for format in FORMATS {
        for (number, date) in numbers.into_iter().zip(dates) {
            assert_clean(
                &env,
                &format!("a.{format}"),
                saved(format, &HEADER, &[vec![" 007 ", "Cafe\u{301}", number, date]]),
            );
        }
    }
}

#[test]
fn other_headers_extra_columns_and_blank_rows_read_as_the_clean_file_in_every_format() {
    let env = clean_table();
    let rows = [vec![""; 5], vec![CLEAN[3], "x", CLEAN[2], CLEAN[1], CLEAN[0]], vec![" "; 5]];
    for format in FORMATS {
        assert_clean(
            &env,
            &format!("A.{}", format.to_uppercase()),
            saved(format, &["LAUNCHED", "extra", " price ", "name", "sku"], &rows),
        );
    }
}

#[test]
fn a_byte_order_mark_and_any_line_end_read_as_the_clean_file_in_every_text_format() {
    let env = clean_table();
    for format in &FORMATS[..5] {
        let text = String::from_utf8(saved(format, &HEADER, &[CLEAN.to_vec()])).unwrap();
        for form in [
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replacen('\n', "\r\n", 1),
        ] {
            assert_clean(&env, &format!("a.{format}"), form);
        }
        let latin: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
        plan(&env, "", &format!("a.{format}"), &latin).fails("is not UTF-8 text");
        plan(&env, ", encoding: windows-1252", &format!("a.{format}"), &latin).exits(0);
    }
}

#[test]
fn what_is_not_a_number_is_reported_by_row_in_every_format() {
    let env = Env::new();
    let rows = [vec!["A", "USD"], vec!["B", "#DIV/0!"], vec!["C", "n/a"], vec!["D", "NaN"]];
    for format in FORMATS {
        let output =
            plan(&env, "", &format!("a.{format}"), saved(format, &["SKU", "Price"], &rows))
                .says("0 to create")
                .says("4 skipped");
        rows.iter().fold(output, |output, row| {
            output.says(&format!(
                "({}): column `Price` holds `{}`, which is not a number",
                row[0], row[1]
            ))
        });
    }
}

#[test]
fn titles_totals_and_doubled_columns_are_told_in_every_grid() {
    let env = clean_table();
    for format in ["csv", "tsv", "xlsx"] {
        let file = format!("a.{format}");
        let rows = [vec!["Exported", "today"], vec![""], HEADER.to_vec(), CLEAN.to_vec()];
        assert_clean(&env, &file, saved(format, &["Stock report"], &rows));
        plan(&env, ", header_row: 4", &file, saved(format, &["SKU", "Name"], &rows))
            .exits(0)
            .says("1 unchanged");
        plan(
            &env,
            "",
            &file,
            saved(format, &HEADER, &[CLEAN.to_vec(), vec!["Total", "", "1249.5", ""]]),
        )
        .says("row 3 (Total): it is a row of totals");
        plan(&env, "", &file, saved(format, &["SKU", "Name", "name"], &[]))
            .fails("both named `name`");
    }
    plan(&env, "", "a.json", r#"[{"SKU":"A","Name":"a","Name":"b"}]"#)
        .says("row 1: it has two values named `Name`");
    plan(&env, "", "a.xml", "<a><r><SKU>A</SKU><Name>a</Name><Name>b</Name></r></a>")
        .says("which is not a single value");
}

#[test]
fn a_workbooks_own_dates_times_numbers_and_errors_are_read_as_such() {
    let kinds = [
        ("Day", "date"),
        ("At", "dateTime"),
        ("Time", "duration"),
        ("Sum", "number"),
        ("Yes", "checkbox"),
        ("Text", "singleLineText"),
    ];
    let env = Env::with_fields(kinds.iter().map(|(name, kind)| field(name, kind)).collect());
    let bytes = workbook(|workbook| {
        let (sheet, shown) =
            (workbook.add_worksheet(), |format: &str| Format::new().set_num_format(format));
        sheet.write_row(2, 1, ["SKU", "Day", "At", "Time", "Sum", "Yes", "Text"]).unwrap();
        sheet.write(3, 1, 123_456_789_012_u64).unwrap();
        sheet
            .write_with_format(
                3,
                2,
                ExcelDateTime::parse_from_str("2026-03-04").unwrap(),
                &shown("dd/mm/yyyy"),
            )
            .unwrap();
        sheet
            .write_with_format(
                3,
                3,
                ExcelDateTime::parse_from_str("2026-03-04 13:45:10").unwrap(),
                &shown("m/d/yy h:mm"),
            )
            .unwrap();
        sheet.write_with_format(3, 4, 1.0625, &shown("[h]:mm")).unwrap();
        sheet
            .write(3, 5, 0.1 + 0.2)
            .unwrap()
            .write(3, 6, true)
            .unwrap()
            .write(3, 12, "a note beside the table")
            .unwrap();
        sheet
            .write(4, 1, "B")
            .unwrap()
            .write(4, 7, Formula::new("=1/0").set_result("#DIV/0!"))
            .unwrap();
    });
    plan(&env, "", "a.xlsx", bytes)
        .says("row 5 (B): column `Text` holds `#DIV/0!`, which is an error, not a value");
    env.run("apply --yes").exits(4);
    assert_eq!(
        env.items("SKU,Day,At,Time,Sum,Yes"),
        "123456789012|2026-03-04|2026-03-04T13:45:10.000Z|91800|0.3|true"
    );
}

#[test]
fn the_sheet_is_the_one_with_the_columns_or_else_has_to_be_named() {
    let env = clean_table();
    let with_sheets = |names: &[&str]| {
        workbook(|workbook| {
            workbook
                .add_worksheet()
                .set_name("Read me")
                .unwrap()
                .write(0, 0, "Prices are net")
                .unwrap();
            for name in names {
                workbook
                    .add_worksheet()
                    .set_name(*name)
                    .unwrap()
                    .write_row_matrix(0, 0, [HEADER, CLEAN])
                    .unwrap();
            }
        })
    };
    assert_clean(&env, "a.xlsx", with_sheets(&["Data"]));
    plan(&env, "", "a.xlsx", with_sheets(&["2025", "2026"])).fails("any of the sheets 2025, 2026");
    plan(&env, ", sheet: 2026", "a.xlsx", with_sheets(&["2025", "2026"])).exits(0);
    plan(&env, ", sheet: Dtaa", "a.xlsx", with_sheets(&["Data"])).fails("did you mean `Data`?");
    plan(&env, "", "a.xlsx", "SKU\nA1\n").fails("the workbook cannot be read");
}

#[test]
fn the_rows_inside_json_or_xml_are_found_or_else_have_to_be_named() {
    let env = clean_table();
    let row = json!({ "sku": "007", "name": "Café" });
    assert_clean(
        &env,
        "a.json",
        json!({ "name": "export", "errors": [], "data": { "items": [row] } }).to_string(),
    );
    let two = json!({ "new": [row], "old": [{ "sku": "gone" }] }).to_string();
    plan(&env, "", "a.json", &two).fails("several lists: $.new, $.old");
    plan(&env, ", rows: \"$.new[*]\"", "a.json", &two).exits(0);

    assert_clean(
        &env,
        "a.xml",
        r#"<f xmlns:g="u"><g:p sku="007"><g:name><![CDATA[Caf]]>&#233;</g:name><price unit="USD">1249.5</price></g:p></f>"#,
    );
    let two = "<shop><new><p><sku>007</sku></p></new><old><p><sku>gone</sku></p></old></shop>";
    plan(&env, "", "a.xml", two).fails("could be any of /shop/new/p, /shop/old/p");
    plan(&env, ", rows: new/p", "a.xml", two).exits(0);
    plan(&env, "", "a.xml", "<shop>\n<p><sku>007</sku></p>\n<p><sku>8")
        .fails("broken at line 3: the file ends early");
    plan(&env, "", "a.xml", "<shop/>").exits(0).says("the source is empty");
}

#[test]
fn standard_input_is_read_in_any_format_and_once_for_all_syncs() {
    for format in FORMATS {
        let env = Env::new();
        env.configure_all(&[
            ("items", "Items", "source: {file: \"-\"}\nkey: SKU"),
            ("shops", "Shops", "source: {file: \"-\"}\nkey: City\nfields: {City: Name}"),
        ]);
        let mut child = env.command("apply --yes").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&saved(format, &HEADER, &[CLEAN.to_vec()])).unwrap();
        Output::from(child.wait_with_output().unwrap()).exits(0);
        assert_eq!(
            (env.items("SKU,Price"), env.table("Shops", "City")),
            ("007|1249.5".into(), "Café".into())
        );
    }
}

/// With 300 MB of memory to allocate, far less than any of these would take if it were read.
#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory() {
    let env = Env::new();
    let mut bomb = saved("xlsx", &HEADER, &[]);
    let entry = bomb.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    let mut liar = saved("xlsx", &HEADER, &[]);
    liar[entry + 24..entry + 28].copy_from_slice(&9_u32.to_le_bytes());
    let files = [
        ("a.xlsx", bomb, "unpacks to more than the limit of 2 GB"),
        ("a.xlsx", liar, "the workbook cannot be read"),
        ("a.csv", format!("SKU\n{}", "1\n".repeat(5_000_001)).into_bytes(), "limit of 5,000,000"),
        ("a.json", format!("[{}{{}}]", "{},".repeat(5_000_000)).into_bytes(), "limit of 5,000,000"),
        (
            "a.xml",
            format!("{0}<SKU/>{1}", "<a>".repeat(200), "</a>".repeat(200)).into_bytes(),
            "limit of 100",
        ),
    ];
    for (file, content, message) in files {
        env.configure(&format!("source: {{file: {file}}}"));
        env.write(file, content);
        let output = env
            .command_of("sh")
            .args(["-c", "ulimit -d 300000 && exec \"$0\" plan", BINARY])
            .output();
        Output::from(output.unwrap()).fails(message);
    }
}

#[test]
fn a_workbooks_percent_signs_and_leading_zeros_are_read_as_they_are_shown() {
    let env = Env::with_fields(json!([field("Rate", "percent")]));
    let bytes = workbook(|workbook| {
        let (sheet, shown) =
            (workbook.add_worksheet(), |format: &str| Format::new().set_num_format(format));
        sheet.write_row(0, 0, ["SKU", "Rate"]).unwrap();
        sheet
            .write_with_format(1, 0, 123, &shown("00000"))
            .unwrap()
            .write_with_format(1, 1, 1.5, &Format::new().set_num_format_index(9))
            .unwrap();
        sheet.write(3, 0, 45).unwrap().write_with_format(3, 1, 0.01234, &shown("0.0%")).unwrap();
    });
    plan(&env, "", "a.xlsx", bytes).exits(2);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Rate"), "00123|1.5; 45|0.01234");
}

#[test]
fn xml_keeps_the_text_inside_markup_unwraps_lists_and_obeys_its_declared_encoding() {
    let tags =
        json!({ "name": "Tags", "type": "multipleSelects", "options": { "choices": ["a", "b"] } });
    let env = Env::with_fields(json!([field("Note", "multilineText"), tags]));
    let xml = b"<?xml version='1.0' encoding='ISO-8859-1'?><all><r><SKU>\xe9</SKU><Note>a <b>bold</b> word</Note><Tags> <v>a</v> <v>b</v> </Tags></r></all>";
    plan(&env, "", "a.xml", xml).exits(2);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Note,Tags"), "é|a bold word|a+b");
}
