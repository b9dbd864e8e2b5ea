//! Workbooks that are not `.xlsx`.

use std::io::{Cursor, Write};

use super::apply_file;
use crate::support::{BINARY, Env, Output, field};

/// One report, as LibreOffice 7.4 saves it in each format. A hidden sheet with the same columns comes first.
/// The report has a merged title, a header of two rows, a cell that is merged down, padded numbers, percentages,
/// a link, a `HYPERLINK` formula, dates, durations, an error, a comment, and a row of totals.
const REPORTS: [(&str, &[u8]); 3] = [
    ("xlsx", include_bytes!("report.xlsx")),
    ("xls", include_bytes!("report.xls")),
    ("ods", include_bytes!("report.ods")),
];

fn report_table() -> Env {
    let kinds = [
        ("Group", "singleLineText"),
        ("Zip", "singleLineText"),
        ("Rate", "percent"),
        ("Stock", "number"),
        ("Link", "url"),
        ("Day", "date"),
        ("Time", "duration"),
        ("Notes", "multilineText"),
    ];
    Env::with_fields(kinds.iter().map(|(name, kind)| field(name, kind)).collect())
}

#[test]
fn every_kind_of_workbook_gives_the_same_records_whatever_its_name() {
    for ((_, bytes), (other_ending, _)) in REPORTS.iter().zip(REPORTS.iter().cycle().skip(1)) {
        let env = report_table();
        apply_file(&env, &format!("a.{other_ending}"), "", bytes)
            .exits(4)
            .says("row 6 (C): column `Stock` holds `#DIV/0!`")
            .says("row 7 (Total): it is a row of totals");
        assert_eq!(
            env.items("SKU,Group,Zip,Rate,Stock,Link,Day,Time,Notes"),
            "00123|Lamps|02134-0001|1.5|1.25|https://x.test/a#top|2026-01-31|93600|two  spaces & a\nline; \
             B|Lamps|90210-1234|0.12345|-2|https://x.test/b|2026-02-01|5400|Café"
        );
    }
}

#[test]
fn text_with_a_workbooks_name_is_read_and_a_web_page_is_named() {
    apply_file(&Env::new(), "a.xls", "", "SKU\tName\nA\ta\n").exits(0).says("1 created");
    apply_file(&Env::new(), "a.xls", "", "<html><table></table></html>")
        .fails("it is a web page or XML");
}

pub fn zip_of(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn u32s(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// No free program writes `.xlsb`, so this one is put together from [MS-XLSB].
#[test]
fn a_binary_workbook_keeps_its_merged_cells_formats_and_links() {
    let text = |text: &str| {
        [u32s(&[text.len() as u32]), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
            .concat()
    };
    let record = |kind: u16, content: &[Vec<u8>]| {
        let kind =
            if kind < 0x80 { vec![kind as u8] } else { vec![kind as u8 | 0x80, (kind >> 7) as u8] };
        [kind, vec![content.concat().len() as u8], content.concat()].concat()
    };
    let row = |index| record(0, &[u32s(&[index, 0, 0, 0]), vec![0]]);
    let label = |column, value| record(6, &[u32s(&[column, 0]), text(value)]);
    let style = |format: u32| record(47, &[u32s(&[format << 16, 0, 0, 0])]);
    let sheet = [
        record(129, &[]),
        record(148, &[u32s(&[0, 2, 0, 3])]),
        record(145, &[]),
        row(0),
        label(0, "SKU"),
        label(1, "Group"),
        label(2, "Zip"),
        label(3, "Link"),
        row(1),
        label(0, "A"),
        label(1, "Lamps"),
        record(5, &[u32s(&[2, 1]), 123_f64.to_le_bytes().to_vec()]),
        label(3, "Open"),
        row(2),
        label(0, "B"),
        record(146, &[]),
        record(176, &[u32s(&[1, 2, 1, 1])]),
        record(494, &[u32s(&[1, 1, 3, 3]), text("r1"), text(""), text(""), text("")]),
        record(130, &[]),
    ];
    let workbook = [
        record(131, &[]),
        record(143, &[]),
        record(156, &[u32s(&[0, 1]), text("r1"), text("Data")]),
        record(144, &[]),
        record(132, &[]),
    ];
    let styles = [
        record(615, &[u32s(&[1])]),
        record(44, &[vec![164, 0], text("00000")]),
        record(616, &[]),
        record(617, &[u32s(&[2])]),
        style(0),
        style(164),
        record(618, &[]),
    ];
    let relationship = |target| {
        format!(
            "<Relationships><Relationship Id='r1' Type='a/worksheet' Target='{target}'/></Relationships>"
        )
    };
    let bytes = zip_of(&[
        ("xl/workbook.bin", &workbook.concat()),
        ("xl/_rels/workbook.bin.rels", relationship("worksheets/sheet1.bin").as_bytes()),
        ("xl/styles.bin", &styles.concat()),
        ("xl/worksheets/sheet1.bin", &sheet.concat()),
        ("xl/worksheets/_rels/sheet1.bin.rels", relationship("https://x.test/a").as_bytes()),
    ]);
    let env = report_table();
    apply_file(&env, "a.xlsb", "", bytes).exits(0);
    assert_eq!(env.items("SKU,Group,Zip,Link"), "A|Lamps|00123|https://x.test/a; B|Lamps||");
}

fn ods_of(row_repeats: u32, column_repeats: u32, text: &str) -> Vec<u8> {
    let cell = format!(
        "<table:table-cell table:number-columns-repeated='{column_repeats}'><text:p>{text}</text:p></table:table-cell>"
    );
    let table = format!(
        "<table:table table:name='a'><table:table-row table:number-rows-repeated='{row_repeats}'>{cell}</table:table-row></table:table>"
    );
    zip_of(&[("content.xml", table.as_bytes())])
}

/// An `.xls` file in which each of these cells refers to one shared string of `length` letters.
fn xls_of(cells: impl Iterator<Item = (u16, u16)>, length: u16) -> Vec<u8> {
    let record = |kind: u16, content: &[u8]| {
        [&kind.to_le_bytes(), &(content.len() as u16).to_le_bytes(), content].concat()
    };
    let begin = |kind: u32| record(0x0809, &u32s(&[kind << 16 | 0x0600, 0, 0, 0]));
    let mut strings =
        record(0x00FC, &[&u32s(&[1, 1])[..], &length.to_le_bytes(), &[0], b"a"].concat());
    for piece in vec![b'a'; usize::from(length) - 1].chunks(8000) {
        strings.extend(record(0x003C, &[&[0], piece].concat()));
    }
    let globals = |offset: usize| {
        [
            begin(5),
            record(0x0085, &[&u32s(&[offset as u32])[..], &[0, 0, 1, 0, b'a']].concat()),
            strings.clone(),
            record(0x000A, &[]),
        ]
        .concat()
    };
    let cells = cells.flat_map(|(row, column)| {
        record(0x00FD, &[&row.to_le_bytes()[..], &column.to_le_bytes(), &[0; 6]].concat())
    });
    let stream =
        [globals(globals(0).len()), begin(0x10), cells.collect(), record(0x000A, &[])].concat();
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream("Workbook").unwrap().write_all(&stream).unwrap();
    file.into_inner().into_inner()
}

/// With 300 MB of memory to allocate, far less than any of these would take if it were read.
#[cfg(target_os = "linux")]
#[test]
fn a_legacy_workbook_past_a_limit_is_refused_under_a_cap_on_memory() {
    let mut declared_large = zip_of(&[("xl/workbook.bin", b"")]);
    let entry = declared_large.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    declared_large[entry + 24..entry + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    let files = [
        ("a.ods", ods_of(6_000_000, 1, "a"), "limit of 5,000,000"),
        ("a.ods", ods_of(1_000_000, 16_384, "a"), "limit of 2 GB"),
        ("a.ods", ods_of(100_000, 1, &"a".repeat(30_000)), "limit of 2 GB"),
        (
            "a.xls",
            xls_of((0..40_000).flat_map(|row| [(row, 0), (row, 1)]), 32_000),
            "limit of 2 GB",
        ),
        (
            "a.xls",
            xls_of([(0, 0), (65_535, 255)].into_iter(), 1),
            "spread over millions of blank ones",
        ),
        ("a.xlsb", declared_large, "limit of 2 GB"),
        ("a.xls", xls_of([(0, 0), (1, 0)].into_iter(), 32_000), "no column `SKU`"),
    ];
    for (file, content, message) in files {
        let env = Env::new();
        env.configure(&format!("source: {{file: {file}}}"));
        env.write(file, content);
        Output::from(
            env.command_of("sh")
                .args(["-c", "ulimit -d 300000 && exec \"$0\" plan", BINARY])
                .output()
                .unwrap(),
        )
        .fails(message);
    }
}

#[test]
fn a_workbook_that_is_cut_short_is_an_error() {
    for (ending, bytes) in REPORTS {
        apply_file(&report_table(), &format!("a.{ending}"), "", &bytes[..bytes.len() * 2 / 3])
            .fails("the workbook cannot be read");
    }
}
