//! Headers and dialects, against an existing table and for a new one.

use serde_json::json;

use super::{apply_file, create_from};
use crate::support::{Env, field};

/// The table that the file creates, which has to be the same with a key to go by and with none.
#[track_caller]
fn new_table(name: &str, content: &str) -> String {
    let [keyed, keyless] = ["key: [SKU]", "mode: create"].map(|settings| {
        let (output, table) = create_from(name, settings, content);
        output.exits(0);
        table
    });
    assert_eq!(keyed, keyless);
    keyed
}

#[test]
fn the_delimiter_is_the_one_that_fits_the_rows() {
    assert_eq!(
        new_table("a.tsv", "SKU\tCity, State\nA\tAustin, TX\n"),
        "SKU|City, State: A|Austin, TX"
    );
    assert_eq!(
        new_table("a.csv", "SKU;Preis, netto\nA;1,5\nB;2,5\n"),
        "SKU|Preis, netto: A|1.5; B|2.5"
    );
    assert_eq!(new_table("a.csv", "SKU,\"a;b;c\"\nA,x;y;z\n"), "SKU|a;b;c: A|x;y;z");
    assert_eq!(
        new_table("a.txt", "SKU|Name, in full, as sold\nA|Lamp\n"),
        "SKU|Name, in full, as sold: A|Lamp"
    );
    assert_eq!(create_from("a.tsv", "key: [SKU]", "SKU\nA, tall\n").1, "SKU: A, tall");
}

#[test]
fn the_header_is_found_below_a_title_of_several_cells() {
    for title in [
        "Prepared by,,,Accounts\n",
        "Stock,,,\nDate,2026-01-31,,\n\n",
        "Shop,Oslo,Floor 2,\n",
        "# Items, sizes, and stock, by shop\n",
    ] {
        assert_eq!(
            new_table("a.csv", &format!("{title}SKU,Name,Size,Stock\nA,a,S,1\n")),
            "SKU|Name|Size|Stock: A|a|S|1"
        );
    }
    assert_eq!(new_table("a.csv", "Date,2026-01-31\n\nSKU,Stock\nA,1\n"), "SKU|Stock: A|1");
    assert_eq!(new_table("a.csv", "SKU,2025,2026\nA,x,y\nB,z,w\n"), "SKU|2025|2026: A|x|y; B|z|w");
    create_from("a.csv", "mode: create", "SKU,,Name\nA,red,Lamp\nB,blue,Rug\n")
        .0
        .fails("rows 1 and 2 both look like the header")
        .says("`header_row: 1`");
}

#[test]
fn a_column_with_no_name_is_noted_and_can_be_mapped() {
    let (output, table) = create_from("a.csv", "mode: create", ",Stock\nLamp,1\nRug,2\n");
    output.exits(0).says("no name are left out: column 1");
    assert_eq!(table, "Stock: 1; 2");
    assert_eq!(create_from("a.csv", "mode: create", "SKU,,Stock\nA,red,1\n").1, "SKU|Stock: A|1");

    let env = Env::new();
    env.apply("SKU,Name,\nA,a,x\n").exits(0).says("no name are left out: column 3");
    env.configure("fields: {SKU: Column 1, Stock: Stock}");
    env.apply(",Stock\nLamp,1\n").exits(0);
    assert_eq!(env.items("SKU,Name,Stock"), "A|a|; Lamp||1");
}

#[test]
fn a_stray_delimiter_is_not_taken_for_a_column_with_no_name() {
    Env::new().plan("SKU,Name,\nA,a\nB,Bolt, large\nC,c\n").says("row 3: it has 3 cells");
    Env::new().plan("SKU,Name,\nA,a,\nB,Bolt, large,\nC,c,\n").says("row 3: it has 4 cells");
}

#[test]
fn columns_of_one_name_are_one_list_for_a_list_field() {
    let csv = "SKU,Labels,Labels\nA,x,y\nB,,y\nC,,\n";
    let env = Env::with_fields(
        json!([{ "name": "Labels", "type": "multipleSelects", "options": { "choices": ["x", "y"] } }, field("Name", "singleLineText")]),
    );
    env.apply(csv).exits(0);
    assert_eq!(env.items("SKU,Labels"), "A|x+y; B|y; C|");
    assert_eq!(new_table("a.csv", csv), "SKU|Labels: A|x+y; B|y; C|");
    create_from("a.csv", "key: [SKU]", "SKU,Price,Price\nA,1,2\n").0.fails("both named `Price`");
    for settings in ["fields: {Name: Labels}", "where: Labels"] {
        env.configure(settings);
        env.run("plan").fails("columns 2 and 3 are both named `Labels`");
    }
}

#[test]
fn stray_quotes_never_make_one_record_of_several_rows() {
    for (name, delimiter) in [("a.tsv", "\t"), ("a.csv", ",")] {
        let env = Env::new();
        let content = "SKU,Name\nA,\"Big lamp\nB,Rug\nC,nail 5\"\n".replace(',', delimiter);
        apply_file(&env, name, "", &content).fails("line 2 opens a quote").says("`quote: none`");
        apply_file(&env, name, ", quote: none", &content).exits(0);
        assert_eq!(env.items("Name"), "\"Big lamp; Rug; nail 5\"");
        apply_file(&env, name, ", quote: '\"'", &content).exits(0).says("1 updated");
    }
    Env::new().apply("SKU,Notes\nA,\"Big lamp\nred, tall\"\n").exits(0).says("1 created");
    Env::new().plan("SKU,Name\nA,\"Big\" lamp\n").fails("`quote: none`");
}

#[test]
fn other_quotes_and_escapes_are_read_when_they_are_named() {
    let env = Env::new();
    let csv = "SKU,Name\nA,\"say \\\"hi\\\"\"\nB,\"C:\\\\new\\table\"\n";
    apply_file(&env, "a.csv", "", csv).fails("set `escape: backslash`");
    apply_file(&env, "a.csv", ", escape: backslash", csv).exits(0);
    apply_file(&env, "a.csv", ", quote: \"'\"", "'SKU','Name'\n'C','it''s, \"so\"'\n").exits(0);
    assert_eq!(env.items("Name"), "C:\\new\\table; it's, \"so\"; say \"hi\"");
}

#[test]
fn json_rows_can_be_lists_below_a_header() {
    let forms = [
        json!({ "range": "A1:B3", "values": [["SKU", "Stock"], ["A", 1], [], ["B"]] }),
        json!([["Stock report"], ["SKU", "Stock"], ["A", "1"], ["B", null]]),
        json!({ "columns": ["SKU", "Stock"], "index": [0, 1], "data": [["A", 1], ["B", null]] }),
        json!({ "columns": [{ "name": "SKU" }, { "name": "Stock" }], "rows": [["A", 1], ["B", null]], "errors": [] }),
    ];
    for form in forms.map(|form| form.to_string()) {
        let env = Env::synced("SKU,Stock\nB,2\n");
        apply_file(&env, "a.json", "", &form).exits(0);
        assert_eq!(env.items("SKU,Stock"), "A|1; B|");
        assert_eq!(new_table("a.json", &form), "SKU|Stock: A|1; B|");
    }
    assert_eq!(new_table("a.json", r#"{"values": [["SKU"], ["A"]]}"#), "SKU: A");
}

#[test]
fn json_rows_by_their_ids_are_pointed_to_the_path_that_reads_them() {
    let rows = json!({ "k1": { "SKU": "A", "tags": [] }, "k2": { "SKU": "B", "tags": [] } });
    for (document, path) in [
        (rows.clone(), "$.*"),
        (json!({ "ok": true, "items": rows, "errors": [] }), "$.items.*"),
        (json!({ "k1": { "SKU": "A" }, "k2": { "SKU": "B" } }), "$.*"),
    ] {
        let env = Env::new();
        apply_file(&env, "a.json", "", document.to_string()).fails(&format!("`rows: {path}`"));
        apply_file(&env, "a.json", &format!(", rows: {path}"), document.to_string()).exits(0);
        assert_eq!(env.items("SKU"), "A; B");
    }
}

#[test]
fn an_xml_name_keeps_its_prefix_beside_a_namesake() {
    let env = Env::new();
    env.configure("source: {file: a.xml}\nfields: {SKU: guid, Name: title, Notes: 'itunes:title', Stock: size.n}");
    env.write(
        "a.xml",
        "<rss><channel><item><guid>A</guid><itunes:title>Short</itunes:title><title>Long</title><size n='1' x:n='9'/></item>\
         <item><a:guid>B</a:guid><itunes:title>Only short</itunes:title></item></channel></rss>",
    );
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Notes,Stock"), "A|Long|Short|1; B||Only short|");
}

#[test]
fn a_row_is_numbered_as_a_spreadsheet_numbers_it_and_its_line_is_given_too() {
    let csv = "SKU,Notes,Stock\nA,\"one\ntwo\nthree\",1\nB,,x\nC,,x";
    for content in [csv.to_owned(), csv.replace('\n', "\r\n")] {
        Env::new().plan(&content).says("row 3 (line 5) (B)").says("row 4 (line 6) (C)");
    }
    Env::new()
        .plan("\"Stock\nreport\"\nSKU,\"Long\nname\",Stock\n\nA,,x\n")
        .says("row 4 (line 6) (A)");
}

#[test]
fn a_new_fields_type_that_may_be_an_accident_is_noted() {
    let csv = "SKU,Price,Day,Stock,Name\nA,1.5,46053,1,a\nB,n/a,46054,2,b\nC,2,46055,46055,7\n";
    let output = create_from("a.csv", "key: [SKU]", csv).0.exits(0);
    output
        .says("Price becomes a text field because of values such as `n/a`")
        .says("Day becomes a number field")
        .lacks("Stock becomes")
        .lacks("Name becomes");
}

#[test]
fn a_file_of_two_tables_or_with_no_header_creates_nothing() {
    let cases = [
        ("a.csv", "Report,Stock\nDate,2026-01-01\n\nSKU,Stock\nA,1\n", "`header_row: 4`"),
        ("a.csv", "City\nOslo\nBergen\nAustin, TX\nRome\n", "`header_row: 1`"),
        ("a.csv", "SKU,Stock\nA,1\n\nSKU,Price\nA,5\n", "row 4 is a second header"),
        ("a.json", r#"[["A", 1], ["B", 2]]"#, "lists with no header"),
        (
            "a.json",
            r#"{"majorDimension": "COLUMNS", "values": [["SKU", "A"], ["Name", "a"]]}"#,
            "columns, not rows",
        ),
    ];
    for (name, content, message) in cases {
        create_from(name, "mode: create", content).0.fails(message);
    }
}

#[test]
fn one_json_object_with_an_empty_list_is_a_row() {
    apply_file(&Env::new(), "a.json", "", r#"{"SKU": "A", "Name": "a", "items": []}"#)
        .exits(0)
        .says("1 created");
}
