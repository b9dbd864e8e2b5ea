//! Sources as people save them, and broken ones.

use crate::support::{Env, Output};

const FIELDS: &str = "SKU,Name,Price,Active,Launched,Size";
const CLEAN: &str = "SKU,Name,Price,Active,Launched,Size\n007,Café,1249.5,true,2026-01-31,\"L, tall\"\nB2,Nut,3,false,2026-02-01,S\n";
const TABLE: &str = "007|Café|1249.5|true|2026-01-31|L, tall; B2|Nut|3||2026-02-01|S";

fn plan_of(env: &Env, file: &str, content: impl AsRef<[u8]>) -> Output {
    env.configure(&format!("source: {{file: {file}}}"));
    env.write(file, content);
    env.run_dry("plan --detailed-exitcode")
}

#[test]
fn a_csv_as_people_save_it_reads_as_the_clean_one() {
    let env = Env::synced(CLEAN);
    assert_eq!(env.items(FIELDS), TABLE);
    let separated = |by: &str| CLEAN.replace(',', by).replace(&format!("L{by} tall"), "L, tall");
    let forms = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\n", 1).trim_end().to_owned(),
        CLEAN.replace('\n', "\n\n  \n,,,,,\n"),
        format!("Stock report,,\nSKU,all\n\"Exported, today\"\n\n{CLEAN}"),
        format!("sep=;\n{}", separated(";")),
        separated(";").replace("1249.5", "1.249,5"),
        separated("\t"),
        separated("|"),
        separated(", "),
        separated(" , "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("SKU,Name", " sku ,NAME"),
        CLEAN.replace('\n', ",extra\n"),
        CLEAN.replace('é', "e\u{301}"),
        CLEAN.replace("\nB2", &format!("\n{FIELDS}\nB2")),
        CLEAN.replace("1249.5", "\"$1,249.50\"").replace("true", "Yes").replace(",S\n", ",s\n"),
        CLEAN.replace("2026-01-31", "31/01/2026").replace("2026-02-01", "01/02/2026"),
        CLEAN.replace("2026-01-31", "1/31/2026").replace("2026-02-01", "2/1/2026"),
    ];
    for form in forms {
        plan_of(&env, "ITEMS.CSV", &form).exits(0).says("2 unchanged").lacks("skipped");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    plan_of(&env, "items.txt", utf16).exits(0).says("2 unchanged");
}

#[test]
fn json_and_json_lines_read_as_the_csv_does() {
    let env = Env::synced(CLEAN);
    let first = r#"{"sku":"007","Name":"Café","Price":1.2495e3,"Active":true,"Launched":"2026-01-31","Size":"L, tall"}"#;
    let second = r#"{"Size":"S"," SKU":"B2","name":"Nut","Price":"3","Active":false,"Launched":"1 Feb 2026","More":[{}]}"#;
    plan_of(&env, "a.json", format!("\u{feff}[{first},\r\n{{}},null,{second}]"))
        .exits(0)
        .says("2 unchanged");
    plan_of(&env, "a.jsonl", format!("{first}\r\n\r\n{second}")).exits(0).says("2 unchanged");
}

#[test]
fn in_json_an_absent_value_keeps_its_cell_null_clears_it_and_digits_are_kept() {
    let env = Env::synced("SKU,Name,Stock\nA1,Bolt,1\nB2,Nut,2\n");
    env.configure("source: {file: a.json}");
    env.write(
        "a.json",
        r#"[{"SKU":"A1","Stock":null},{"SKU":"B2","Name":""},{"SKU":1234567890123456789}]"#,
    );
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "1234567890123456789||; A1|Bolt|; B2||2");
}

#[test]
fn a_broken_file_is_one_clear_error() {
    let env = Env::new();
    let deep = format!(r#"[{{"SKU":{}1{}}}]"#, "[".repeat(5000), "]".repeat(5000));
    let files: [(&str, &[u8], &str); 13] = [
        (
            "a.csv",
            b"SKU,Name\nA1,\"Bolt\nB2,Nut\n",
            "a.csv: line 2 opens a quote that is not closed",
        ),
        (
            "a.csv",
            b"SKU,Name\nA1,\"Bolt\nB2,\"Nut\"\n",
            "a.csv: line 2 opens a quote that is not closed",
        ),
        ("a.csv", b"SKU,Name,name\nA1,a,b\n", "columns 2 and 3 are both named `name`"),
        ("a.csv", b"SKU\nA1\nCaf\xe9\n", "line 3 is not UTF-8 text"),
        ("a.csv", b"A1,Bolt\nB2,Nut\n", "the source has no column `SKU`"),
        ("a.csv", b"<html>Please log in</html>", "the source has no column `SKU`"),
        (
            "a.json",
            b"[{\"SKU\":\"A1\"},\n{\"SKU\":",
            "a.json: the JSON is broken: EOF while parsing a value at line 2",
        ),
        ("a.json", b"", "the JSON is broken"),
        ("a.json", b"{\"error\":\"denied\"}", "holds no list of rows"),
        ("a.json", b"[\"A1\"]", "row 1 is not an object"),
        ("a.json", deep.as_bytes(), "nested deeper than the limit of 100"),
        ("a.jsonl", b"{\"SKU\":\"A1\"}\n{\"SKU\" \"B2\"}\n", "at line 2"),
        ("a.dat", b"SKU\nA1\n", "cannot be told from its name"),
    ];
    for (file, content, message) in files {
        plan_of(&env, file, content).fails(message);
    }
    env.configure("source: {file: gone.csv}");
    env.run_dry("apply --yes").fails("cannot read the source gone.csv");
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let env = Env::new();
    std::fs::File::create(env.path("items.csv")).unwrap().set_len((2 << 30) + 1).unwrap();
    env.run_dry("plan").fails("limit of 2 GB");
}

#[test]
fn a_row_that_is_not_data_is_reported_by_line_and_cause_and_never_written() {
    let env = Env::new();
    let csv = "Prices\n\nSKU,Price,Name\nunit,USD,\nA1,1,\"two\nlines\"\n\nB2,#DIV/0!,\nC3,3\nD4,4,Bolt, large\nE5,5,5,\nF6,9007199254740993,\nTotal,13,\n";
    env.apply(csv)
        .exits(4)
        .says("row 4 (unit): it gives the units of the numbers below it")
        .says("row 7 (line 8) (B2): column `Price` holds `#DIV/0!`")
        .says("row 8 (line 9): it has 2 cells, and the header has 3")
        .says("row 9 (line 10): it has 4 cells")
        .says("row 10 (line 11): it has 4 cells")
        .says("row 11 (line 12) (F6): column `Price` holds `9007199254740993`, which a number field cannot hold exactly")
        .says("row 12 (line 13) (Total): it is a row of totals");
    assert_eq!(env.items("SKU"), "A1");
}

#[test]
fn a_value_that_reads_two_ways_blocks_the_plan_and_names_the_setting() {
    let env = Env::new();
    env.plan("SKU,Launched\nA1,03/04/2026\n")
        .fails("could be 2026-04-03 or 2026-03-04")
        .says("date_format");
    env.plan("SKU,Launched\nA1,31/01/26\n").fails("year of two digits").says("date_format");
    env.plan("SKU;Price\nA1;1.234\n").fails("could be 1.234 or 1234").says("decimal");
    env.configure("fields: {Launched: {date_format: \"%m/%d/%y\"}, Price: {decimal: \",\"}}");
    env.apply("SKU;Price;Launched\nA1;1.234;03/04/26\n").exits(0);
    assert_eq!(env.items("Price,Launched"), "1234|2026-03-04");
}

#[test]
fn another_encoding_is_read_when_it_is_named() {
    let env = Env::new();
    env.configure(
        "source: {file: {path: a.dat, format: csv, encoding: windows-1252, delimiter: \"~\"}}",
    );
    env.write("a.dat", b"SKU~Name\nA1~Caf\xe9\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name"), "A1|Café");
}

#[test]
fn joined_exports_with_different_headers_are_refused() {
    let env = Env::new();
    env.plan("SKU,Name\nA1,a\nSKU,Name,Stock\nB2,b,1\n")
        .fails("rows 1 and 3 both look like the header");
    env.plan("SKU,Name,Notes\nA1,a,x\nSKU,Notes,Name\nB2,x,b\n").fails("row 3 is a second header");
    env.apply("\u{feff}SKU,Name\nA1,a\n\u{feff}sku,name\nB2,b\n").exits(0);
    assert_eq!(env.items("SKU"), "A1; B2");
}

#[test]
fn totals_and_the_remarks_below_them_are_never_records_and_where_can_drop_them() {
    let env = Env::new();
    let csv = "SKU,Name,Stock\nA1,a,1\nTotal,,1\nB2,b,2\nTotal,2 items,3\n\nExported by admin,,\n";
    env.apply(csv).exits(4).says("3 skipped").says("a remark below the totals");
    assert_eq!(env.items("SKU"), "A1; B2");
    env.configure("where: SKU != 'Total' and Name");
    env.run("apply --yes").exits(0);
}

#[test]
fn what_shows_only_late_in_a_long_source_counts_as_in_a_short_one() {
    let env = Env::new();
    let csv = crate::support::stock_csv(0..5000, 1);
    env.plan(&format!("{csv}Total,5000\n")).says("5000 to create").says("row of totals");
    env.plan(&csv.replace("A0010,1", "A0010,1,")).says("4999 to create").says("it has 3 cells");
    env.plan(&format!("{csv}\"open,1\n")).fails("line 5002 opens a quote");

    let lines: String = (0..5000).map(|n| format!("{{\"SKU\": \"A{n}\"}}\n")).collect();
    env.write("items.jsonl", lines + "{\"SKU\": \"last\", \"Name\": \"Kettle\"}\n");
    for fields in ["", "fields: {Name: Name}"] {
        env.configure(&format!("source: {{file: items.jsonl}}\n{fields}"));
        env.run("plan --format json").exits(0).says("\"create\": 5001").says("Kettle");
    }
}
