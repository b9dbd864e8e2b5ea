//! Rows that describe the table instead of belonging to it.

use serde_json::json;

use super::{apply_file, create_from};
use crate::support::{DELETING, Env};

/// The keys of the records that these lines below `SKU,Name,Stock` give. Each other line has to be reported.
#[track_caller]
fn records_of(lines: &str) -> String {
    let env = Env::new();
    let output = env.apply(&format!("SKU,Name,Stock\n{lines}\n"));
    let left_out =
        lines.lines().filter(|line| !line.is_empty()).count() - env.records("Items").len();
    assert_eq!(output.stdout.matches("`all_rows_are_data: true`").count(), left_out, "{output}");
    env.items("SKU")
}

#[test]
fn a_sentence_after_the_last_row_is_left_out() {
    let notes = [
        "Note: counts may be revised.,,",
        "Source: the shop",
        "Counts may be revised.,,",
        "Generated: 2026-01-31,,",
        "Source:,The shop,",
        "\nFootnotes:,,\n1,,Figures are rounded",
        "\nExported by the shop system,,",
        "* provisional figures,,",
        "(2 rows)",
        "Notes:,,\n1. Counts may be revised,,",
        "Note: lamps, rugs, vases, and mugs",
    ];
    for note in notes {
        assert_eq!(records_of(&format!("A,a,1\nB,b,2\n{note}")), "A; B", "{note}");
    }
}

#[test]
fn totals_and_the_headings_that_they_name_are_left_out() {
    let cases = [
        "Lamps,,\nA,a,1\nB,b,2\nTotal for Lamps,,3",
        "Lamps,,\nA,a,1\nLamps Total,,1\nRugs,,\nB,b,2\nRugs Total,,2\nGrand Total,,3",
        "A,a,1\nSubtotal,,1\nB,b,2\nSubtotal,,2\nTotal,,3\nAverage,,1.5",
        "Total,,3\nA,a,1\nB,b,2",
        "A,a,\"1,000.50\"\nB,b,2\nSumme,,\"1,002.50\"",
        "A,a,1\nB,b,2\n,,3",
        "--,----,-----\nA,a,1\nB,b,2",
        "A,a,9\nNorth Total,,9\nB,b,4\nOst Ergebnis,,4\nGrand Total,,13",
        "A,a,1\nB,b,2\nTotal: Campaigns,--,3\nTotal: Account,--,8",
        "A,1,1\nB,2,2\nAll,3,3",
        ",,pcs\nA,a,1\nB,b,2",
    ];
    for lines in cases {
        assert_eq!(records_of(lines), "A; B", "{lines}");
    }
    assert_eq!(records_of("A,a,1\nB,b,2\nC,c,4\nD,d,1\nE,e,1\nYhteensä,,9"), "A; B; C; D; E");
}

#[test]
fn a_row_that_only_resembles_an_annotation_is_a_record() {
    let cases = [
        ("apple,a,3\ntotal,,7\nzebra,z,1", "apple; total; zebra"),
        ("apple,,3\nsum,,7\ntotal,,4\nzebra,,1", "apple; sum; total; zebra"),
        ("A,a,1\nB,b,5\nTotal Recall,,1990", "A; B; Total Recall"),
        ("A,a,1\nB,b,2\nTotal,French energy company,3", "A; B; Total"),
        ("A,a,1\nLamps,,\nB,b,2\nC,,", "A; B; C; Lamps"),
        ("Dune,a,1\nEmma,b,2\nGone with the Wind,,", "Dune; Emma; Gone with the Wind"),
        ("Jo,a,1\nAl,b,2\nAcme Holdings Inc.,,", "Acme Holdings Inc.; Al; Jo"),
        ("Up,a,1\nHeat,b,2\nMission: Impossible,,", "Heat; Mission: Impossible; Up"),
        ("Lamp,a,1\nRug,b,2\nBox of nails,,", "Box of nails; Lamp; Rug"),
        ("Lamp,a,1\nRug,b,1\nMat,c,1\nCushion,,3", "Cushion; Lamp; Mat; Rug"),
        ("A,a,0.001\nB,b,0.002\nsum,c,0.005\nC,c,1", "A; B; C; sum"),
        ("A,a,1\nNote: this is a row.,,\nB,b,2", "A; B; Note: this is a row."),
        ("Buy more lamps.,a,1\nCall the shop today.,,", "Buy more lamps.; Call the shop today."),
    ];
    for (lines, expected) in cases {
        assert_eq!(records_of(lines), expected);
    }
}

#[test]
fn a_row_whose_key_matches_a_record_is_data() {
    let env = Env::new();
    env.add(json!({ "SKU": "Total", "Stock": 9 }));
    env.configure(DELETING);
    env.apply("SKU,Name,Stock\nA,a,1\nB,b,2\nTotal,,3\n").exits(0);
    assert_eq!(env.items("SKU,Stock"), "A|1; B|2; Total|3");

    env.apply("SKU,Name,Stock\nTotal,An energy company,5\nA,a,1\nB,b,2\nTotal,,8\n")
        .exits(4)
        .says("row 5 (Total): it is a row of totals");
    assert_eq!(env.items("SKU,Stock"), "A|1; B|2; Total|5");
}

#[test]
fn a_total_with_too_many_cells_is_not_written_to_the_record_that_it_matches() {
    let env = Env::new();
    env.add(json!({ "SKU": "Grand total", "Stock": 1200 }));
    env.apply("SKU,Name,Stock\nA,a,1\nGrand total,,1,200\n").exits(4);
    assert_eq!(env.items("SKU,Stock"), "A|1; Grand total|1200");
}

#[test]
fn a_list_of_one_column_keeps_a_long_last_row() {
    Env::new()
        .apply("SKU\nBuy milk\nCall the shop\nSend the invoice to the client before the weekend.\n")
        .exits(0)
        .says("3 created");
}

#[test]
fn a_footnote_neither_holds_a_delete_nor_shapes_a_new_table() {
    let env = Env::synced("SKU,Stock\nA,1\nB,2\nC,3\n");
    env.configure(DELETING);
    env.apply("SKU,Stock\nA,1\nB,2\nSource: the shop\n").exits(4).says("1 deleted");

    let (output, table) =
        create_from("a.csv", "key: [SKU]", "SKU,Stock\nA,1\nB,2\nTotal,3 items\n");
    output.exits(4);
    assert_eq!(table, "SKU|Stock: A|1; B|2");
}

#[test]
fn a_setting_takes_every_row_as_data() {
    let env = Env::new();
    apply_file(
        &env,
        "a.csv",
        ", all_rows_are_data: true",
        "SKU,Stock\nA,1\nB,2\nTotal,3\nNote: counts may be revised.,\n",
    )
    .exits(0);
    assert_eq!(env.items("SKU"), "A; B; Note: counts may be revised.; Total");
}

#[test]
fn a_heading_is_left_out_however_far_above_its_total_it_is() {
    let rows: String = (0..5000).map(|n| format!("A{n},a,1\n")).collect();
    Env::new()
        .plan(&format!("SKU,Name,Stock\nLamps,,\n{rows}Total for Lamps,,5000\n"))
        .says("5000 to create")
        .says("row 2 (Lamps): it is a heading");
}

#[test]
fn a_feed_with_no_entries_has_no_rows() {
    let entry = "<entry><id>e1</id><title>First</title></entry>";
    let atom = |entries: &str| {
        format!(
            "<feed xmlns='http://www.w3.org/2005/Atom'><id>f</id><title>News</title><link title='x' href='y'/>{entries}</feed>"
        )
    };
    let feeds = [
        ("a.xml", atom(""), ""),
        ("a.xml", atom(entry), "e1|First"),
        ("a.xml", "<rss><channel><id>f</id><title>News</title><image><title>Logo</title></image></channel></rss>".to_owned(), ""),
        ("a.json", json!({ "id": "f", "title": "News", "items": [] }).to_string(), ""),
        ("a.json", json!({ "id": "f", "title": "News", "items": [{ "id": "e1", "title": "First" }] }).to_string(), "e1|First"),
        ("a.xml", "<feed><product><id>e1</id><title>First</title></product></feed>".to_owned(), "e1|First"),
    ];
    for (file, content, expected) in feeds {
        let env = Env::new();
        env.configure(&format!("source: {{file: {file}}}\nfields: {{SKU: id, Name: title}}"));
        env.write(file, &content);
        env.run("apply --yes").exits(0);
        assert_eq!(env.items("SKU,Name"), expected, "{content}");
    }
}

#[test]
fn a_total_whose_key_reads_two_ways_still_keeps_its_record() {
    let env = Env::new();
    env.add(json!({ "Launched": "2026-04-03", "Stock": 9 }));
    env.configure(&format!("key: [Launched]\n{DELETING}"));
    env.apply("Launched,Name,Stock\n30/03/2026,a,1\n31/03/2026,b,2\n03/04/2026,Total,3\n").exits(0);
    assert_eq!(env.items("Launched,Stock"), "2026-03-30|1; 2026-03-31|2; 2026-04-03|3");
}
