//! A cell of a workbook means what a person sees in it.

use rust_xlsxwriter::{Format, Formula, Url, Worksheet};
use serde_json::json;

use super::{apply_file, create_from};
use crate::formats::workbook;
use crate::support::{Env, field};

fn shown(code: &str) -> Format {
    Format::new().set_num_format(code)
}

fn one_sheet(fill: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    workbook(|workbook| fill(workbook.add_worksheet()))
}

fn merge(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    (last_row, last_column): (u32, u16),
    text: &str,
) {
    sheet.merge_range(row, column, last_row, last_column, text, &Format::new()).unwrap();
}

/// What a field of `kind` gets from each number in its format, in a workbook with a formula and in one with none.
#[track_caller]
fn read_as(kind: &str, numbers: &[(f64, &str)]) -> String {
    let [plain, with_formula] = [false, true].map(|has_formula| {
        let env = Env::with_fields(json!([field("V", kind)]));
        let bytes = one_sheet(|sheet| {
            sheet.write_row(0, 0, ["SKU", "V", "Other"]).unwrap();
            for ((number, code), row) in numbers.iter().zip(1..) {
                sheet
                    .write(row, 0, format!("k{row}"))
                    .unwrap()
                    .write_with_format(row, 1, *number, &shown(code))
                    .unwrap();
            }
            if has_formula {
                sheet.write(1, 2, Formula::new("=1+1")).unwrap();
            }
        });
        apply_file(&env, "a.xlsx", "", bytes).exits(0);
        env.records("Items")
            .iter()
            .map(|record| crate::support::plain(&record["fields"]["V"]))
            .collect::<Vec<_>>()
            .join(" ")
    });
    assert_eq!(plain, with_formula);
    plain
}

#[test]
fn a_text_field_uses_a_format_only_if_it_pads_with_zeros() {
    let numbers = [
        (21340001.0, "00000-0000"),
        (902101234.0, "00000-0000"),
        (2134.0, "[<=99999]00000;00000-0000"),
        (12.0, "\"SKU-\"0000"),
        (1234.5, "#,##0.00"),
        (1.5, "00"),
    ];
    assert_eq!(
        read_as("singleLineText", &numbers),
        "02134-0001 90210-1234 02134 SKU-0012 1234.5 1.5"
    );
}

#[test]
fn a_number_field_gets_the_stored_value_in_the_unit_that_is_shown() {
    assert_eq!(
        read_as(
            "number",
            &[
                (21340001.0, "00000-0000"),
                (1.23456, "0.0"),
                (1500400.0, "#,##0,"),
                (1500000.0, "0.0,,\"M\"")
            ]
        ),
        "21340001 1.23456 1500400 1500000"
    );
    assert_eq!(
        read_as(
            "percent",
            &[(0.12345, "0%"), (1.5, "0.0%;[Red]-0.0%"), (0.5, "0.0%_)"), (12.5, "0.0\" %\"")]
        ),
        "0.12345 1.5 0.5 0.125"
    );
}

#[test]
fn a_time_that_the_format_hides_is_kept_only_by_a_field_that_holds_times() {
    assert_eq!(read_as("date", &[(46053.5, "dd/mm/yyyy")]), "2026-01-31");
    assert_eq!(read_as("dateTime", &[(46053.5, "dd/mm/yyyy")]), "2026-01-31T12:00:00.000Z");
}

#[test]
fn a_merged_cell_is_in_each_record_that_it_covers() {
    let env = Env::synced("SKU,Name\nA,Lamps\nB,Lamps\n");
    let bytes = one_sheet(|sheet| {
        merge(sheet, (0, 0), (0, 2), "Stock report");
        sheet
            .write_row(1, 0, ["SKU", "Name", "Notes"])
            .unwrap()
            .write_column(2, 0, ["A", "B", "C", "D"])
            .unwrap();
        merge(sheet, (2, 1), (3, 1), "Lamps");
        merge(sheet, (4, 1), (4, 2), "Unknown");
        // A record that is two rows tall.
        merge(sheet, (6, 0), (7, 0), "E");
        merge(sheet, (6, 1), (7, 1), "Rugs");
    });
    apply_file(&env, "a.xlsx", "", bytes).exits(0);
    assert_eq!(env.items("SKU,Name,Notes"), "A|Lamps|; B|Lamps|; C|Unknown|Unknown; D||; E|Rugs|");
}

#[test]
fn a_link_gives_its_address_to_a_url_or_attachment_field_and_its_label_to_any_other() {
    let env = Env::with_fields(json!([
        field("Url", "url"),
        field("File", "multipleAttachments"),
        field("Text", "singleLineText")
    ]));
    env.configure("source: {file: a.xlsx}\nfields: {Url: V, File: V, Text: V}");
    env.write(
        "a.xlsx",
        one_sheet(|sheet| {
            sheet
                .write_row(0, 0, ["SKU", "V"])
                .unwrap()
                .write_column(1, 0, ["A", "B", "C"])
                .unwrap();
            sheet
                .write(1, 1, Url::new("https://x.test/a.pdf#page=2").set_text("Open invoice"))
                .unwrap();
            sheet
                .write(
                    2,
                    1,
                    Formula::new("=HYPERLINK(\"https://x.test/b.pdf\",\"Open\")")
                        .set_result("Open"),
                )
                .unwrap();
            sheet
                .write(
                    3,
                    1,
                    Formula::new("=HYPERLINK(\"https://x.test/\"&A4,\"Open\")").set_result("Open"),
                )
                .unwrap();
        }),
    );
    env.run("apply --yes")
        .exits(4)
        .says("(C): column `V` holds `a link whose address a formula works out`");
    assert_eq!(
        env.items("Url,File,Text"),
        "https://x.test/a.pdf#page=2|a.pdf=https://x.test/a.pdf#page=2|Open invoice; https://x.test/b.pdf|b.pdf=https://x.test/b.pdf|Open"
    );
}

/// `SKU` and `Name` beside two groups, each above these two columns.
fn two_header_rows(is_merged_down: bool, columns: [&str; 4]) -> Vec<u8> {
    one_sheet(|sheet| {
        sheet.write(0, 0, "Stock report").unwrap().write_row(1, 0, ["SKU", "Name"]).unwrap();
        if is_merged_down {
            merge(sheet, (1, 0), (2, 0), "SKU");
            merge(sheet, (1, 1), (2, 1), "Name");
        }
        merge(sheet, (1, 2), (1, 3), "Q1");
        merge(sheet, (1, 4), (1, 5), "Q2");
        sheet
            .write_row(2, 2, columns)
            .unwrap()
            .write_row(3, 0, ["A", "a"])
            .unwrap()
            .write_row(3, 2, [1, 2, 3, 4])
            .unwrap();
    })
}

#[test]
fn a_header_of_two_rows_gives_all_its_columns() {
    for is_merged_down in [true, false] {
        let env = Env::new();
        let bytes = two_header_rows(is_merged_down, ["Price", "Sold", "Stock", "Sold"]);
        apply_file(&env, "a.xlsx", "", &bytes).exits(0);
        assert_eq!(env.items("SKU,Name,Price,Stock"), "A|a|1|3");
        env.configure("source: {file: {path: a.xlsx, header_row: 2}}\nfields: {Price: Q2 Sold, Stock: Q1 Price}");
        env.run("apply --yes").exits(0);
        assert_eq!(env.items("Price,Stock"), "4|1");
        for settings in ["key: [SKU]", "mode: create"] {
            assert_eq!(
                create_from("a.xlsx", settings, &bytes).1,
                "SKU|Name|Price|Q1 Sold|Stock|Q2 Sold: A|a|1|2|3|4"
            );
        }
    }
}

#[test]
fn a_header_cell_that_is_merged_only_for_width_is_one_column() {
    let bytes = one_sheet(|sheet| {
        sheet
            .write_column(0, 0, ["SKU", "A"])
            .unwrap()
            .write(0, 3, "Notes")
            .unwrap()
            .write(1, 3, "n")
            .unwrap();
        merge(sheet, (0, 1), (0, 2), "Name");
        merge(sheet, (1, 1), (1, 2), "Lamp");
    });
    let (output, table) = create_from("a.xlsx", "key: [SKU]", bytes);
    output.exits(0).lacks("no name");
    assert_eq!(table, "SKU|Name|Notes: A|Lamp|n");
}

#[test]
fn a_formula_is_found_late_in_a_sheet_that_follows_another() {
    let sheet = |rows: &str| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let text = |text: &str| format!("<c t='inlineStr'><is><t>{text}</t></is></c>");
    let rows: String = (0..3000)
        .map(|n| format!("<row>{}<c><v>1</v></c></row>", text(&format!("A{n}"))))
        .collect();
    let data = sheet(&format!(
        "<row>{}{}</row>{rows}<row>{}<c><f>1+1</f></c></row>",
        text("SKU"),
        text("Stock"),
        text("B")
    ));
    let relationship = |id, kind, target| {
        format!(
            "<Relationship Id='{id}' Type='http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}' Target='{target}'/>"
        )
    };
    let sheets = relationship("a", "worksheet", "worksheets/a.xml")
        + &relationship("b", "worksheet", "worksheets/b.xml");
    let bytes = super::legacy_workbooks::zip_of(&[
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", relationship("w", "officeDocument", "xl/workbook.xml")).as_bytes()),
        ("xl/workbook.xml", b"<workbook><sheets><sheet name='Cover' r:id='a'/><sheet name='Data' r:id='b'/></sheets></workbook>"),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{sheets}</Relationships>").as_bytes()),
        ("xl/worksheets/a.xml", sheet("").as_bytes()),
        ("xl/worksheets/b.xml", data.as_bytes()),
    ]);
    apply_file(&Env::new(), "a.xlsx", "", bytes)
        .exits(4)
        .says("a formula that was never calculated");
}

#[test]
fn a_row_that_is_merged_with_the_header_by_mistake_is_still_a_row() {
    let env = Env::new();
    let bytes = one_sheet(|sheet| {
        sheet.write_row_matrix(0, 0, [["SKU", "Name"], ["A", "a"], ["B", "b"]]).unwrap();
        merge(sheet, (0, 2), (1, 2), "Remarks");
    });
    apply_file(&env, "a.xlsx", "", bytes).exits(0);
    assert_eq!(env.items("SKU,Name"), "A|a; B|b");
}
