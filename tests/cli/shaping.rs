//! Paths, templates, constants, `map`, `write`, `where` and `explode`.

use serde_json::json;

use crate::support::Env;

fn shaped(settings: &str, file: &str, content: &str, fields: &str) -> String {
    let env = Env::new();
    env.configure(&format!("source: {{file: {file}}}\n{settings}"));
    env.write(file, content);
    env.run("apply --yes").exits(0);
    env.assert_converged();
    env.items(fields)
}

#[test]
fn a_name_is_a_column_or_else_a_path() {
    let rows = r#"[{"id":"A1","a.b":"column","a":{"b":"path","Deep":[{"n":4},{"n":5}]}},{"id":"B2","a":null}]"#;
    let fields = "fields: {SKU: id, Name: a.b, Stock: \"a.deep[1].n\"}";
    assert_eq!(shaped(fields, "a.json", rows, "SKU,Name,Stock"), "A1|column|5; B2||");
}

#[test]
fn a_path_that_no_row_has_is_an_error_unless_it_is_optional() {
    let env = Env::new();
    env.write("a.json", r#"[{"SKU":"A1","address":{"city":"Oslo"}}]"#);
    env.configure("source: {file: a.json}\nfields: {Name: address.ctiy}");
    env.run("plan").fails("no row has a value for column `address.ctiy`");
    env.configure("source: {file: a.json}\nfields: {Name: {from: address.ctiy, optional: true}, Stock: {optional: true}}");
    env.run("plan").exits(0);
}

#[test]
fn a_template_reads_a_csvs_text_as_it_reads_jsons_numbers_and_booleans() {
    let fields = r#"fields:
  SKU: "{{ brand | upper }}-{{ code }}"
  Price: {from: "{{ row['Net price'] * 1.2 }}", decimal: "."}
  Stock: "{{ here + there }}"
  Name: "{% if active %}${{ there }}{% else %}off{% endif %}"
  Notes: "{{ note or code }}""#;
    let csv = "Brand,Code,Net price,Here,There,Active,Note\nacme,007,19.99,9,10,true,\nacme,008,\"1,000\",1,2,false,no\n";
    let json = r#"[{"brand":"acme","code":"007","Net price":19.99,"here":9,"there":10,"active":true,"note":null},
                   {"brand":"acme","code":"008","Net price":1000,"here":1,"there":2,"active":false,"note":"no"}]"#;
    for (file, content) in [("a.csv", csv), ("a.json", json)] {
        assert_eq!(
            shaped(fields, file, content, "SKU,Price,Stock,Name,Notes"),
            "ACME-007|23.988|19|$10|007; ACME-008|1200|3|off|no"
        );
    }
}

#[test]
fn a_template_keeps_every_digit_and_prints_null_as_nothing() {
    let rows = r#"[{"id":12345678901234567890123,"n":1234567890123456789,"x":null}]"#;
    let fields = "fields: {SKU: \"#{{ id }}\", Name: \"{{ n }}\", Notes: \"<{{ x }}>\"}";
    assert_eq!(
        shaped(fields, "a.json", rows, "SKU,Name,Notes"),
        "#12345678901234567890123|1234567890123456789|<>"
    );
}

#[test]
fn a_template_that_fails_skips_its_row_and_one_that_lacks_a_value_keeps_the_cell() {
    let env = Env::synced("SKU,Name\nA1,kept\n");
    env.configure(
        "source: {file: a.json}\nfields: {Name: \"{{ a }} {{ b }}\", Stock: \"{{ n * 2 }}\"}",
    );
    env.write("a.json", r#"[{"SKU":"A1","a":"x","n":1},{"SKU":"B2","a":"x","b":"y","n":"many"}]"#);
    env.run("apply --yes")
        .exits(4)
        .says("row 2 (B2): the template of Stock fails: `many`, which is not a number");
    assert_eq!(env.items("SKU,Name,Stock"), "A1|kept|2");
}

#[test]
fn where_compares_numbers_as_numbers_and_text_as_text() {
    let csv = "SKU,qty,min,active\n007,9,10,yes\n7,10,9,no\n8,100,100,\n";
    let cases = [
        ("qty > 9", "7; 8"),
        ("10 >= qty", "007; 7"),
        ("qty < min", "007"),
        ("qty == 10", "7"),
        ("qty in [9, 100]", "007; 8"),
        ("SKU == '007'", "007"),
        ("active", "007"),
        ("not active", "7; 8"),
        ("active == false and qty != 100", "7"),
        ("SKU | length > 1 or qty >= 100", "007; 8"),
    ];
    for (condition, expected) in cases {
        assert_eq!(
            shaped(&format!("where: \"{condition}\""), "a.csv", csv, "SKU"),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn a_row_that_where_fails_on_protects_its_record() {
    let env = Env::synced("SKU,Stock\nA1,1\nB2,1\nC3,1\n");
    env.configure("where: Stock > 0\ndelete_missing: true\nguardrails: {max_delete_share: 50%}");
    env.apply("SKU,Stock\nA1,n/a\nB2,0\nC3,1\n").exits(4).says("`where` fails on it");
    assert_eq!(env.items("SKU"), "A1; C3");
}

#[test]
fn value_sets_a_constant_and_map_replaces_values() {
    let fields = "fields: {Price: {value: 1.250}, Name: {value: 007}, Size: {map: {small: S, \"\": M, \"n/a\": null}}}";
    let csv = "SKU;Size\nA1;SMALL\nB2;\nC3;n/a\nD4;M\n";
    assert_eq!(
        shaped(fields, "a.csv", csv, "Size,Price,Name"),
        "M|1.25|007; M|1.25|007; S|1.25|007; |1.25|007"
    );
}

#[test]
fn write_says_when_a_cell_is_written() {
    let env = Env::new();
    env.add(json!({ "SKU": "full", "Name": "old", "Stock": 1, "Price": 1, "Notes": "old" }));
    env.add(json!({ "SKU": "bare" }));
    env.configure("fields: {Name: {write: on_create}, Stock: {write: if_empty}, Price: {write: unless_blank}, Notes: Notes}");
    env.apply("SKU,Name,Stock,Price,Notes\nfull,new,2,,\nbare,new,2,2,new\nnew,new,2,2,new\n")
        .exits(0);
    assert_eq!(
        env.items("SKU,Name,Stock,Price,Notes"),
        "bare||2|2|new; full|old|1|1|; new|new|2|2|new"
    );
    env.assert_converged();
}

#[test]
fn explode_gives_a_row_for_each_element_beside_its_parent() {
    let settings = "explode: lines\nwhere: lines.qty > 0\nfields: {SKU: \"{{ id }}-{{ lines.sku }}\", Stock: lines.qty}";
    let json = r#"[{"id":1,"lines":[{"sku":"a","qty":2},{"sku":"b","qty":0}]},{"id":2,"lines":[]},{"id":3,"lines":[{"sku":"a","qty":1}]}]"#;
    let xml = r#"<all><order id="1"><lines sku="a" qty="2"/><lines sku="b" qty="0"/></order><order id="2"/><order id="3"><lines sku="a" qty="1"/></order></all>"#;
    for (file, content) in [("a.json", json), ("a.xml", xml)] {
        assert_eq!(shaped(settings, file, content, "SKU,Stock"), "1-a|2; 3-a|1");
    }
}

#[test]
fn a_null_in_a_template_is_a_blank_and_never_a_word() {
    let rows = r#"[{"SKU":"A1","brand":"Acme","model":null}]"#;
    let fields =
        "fields: {Name: \"{{ brand }} {{ model | upper }}\", Notes: \"{{ model ~ brand }}\"}";
    assert_eq!(shaped(fields, "a.json", rows, "Name,Notes"), "Acme|Acme");
}

#[test]
fn arithmetic_heeds_decimal_and_percent_signs_and_does_not_guess() {
    let csv = "SKU,w,share,a,b\nA1,\"1,234\",10%,9,10\n";
    let fields = "fields: {Price: {from: \"{{ w * 2 }}\", decimal: \",\"}, Stock: \"{{ share * 200 + [a, b] | max }}\"}";
    assert_eq!(shaped(fields, "a.csv", csv, "Price,Stock"), "2.468|30");
    let env = Env::new();
    env.configure("fields: {Price: \"{{ w * 2 }}\"}");
    env.plan("SKU,w\nA1,\"1,234\"\nB2,\n")
        .says("could be 1234 or 1.234; say which with `decimal`")
        .says("is blank");
}

#[test]
fn where_compares_dates_as_dates() {
    let env = Env::new();
    env.configure("where: day >= '2026-01-15'");
    env.apply("SKU,day\nA1,31/01/2026\nB2,31/12/2025\nC3,03/04/2026\n")
        .exits(4)
        .says("could be more than one");
    assert_eq!(env.items("SKU"), "A1");
    env.plan("SKU,day\nB2,31/12/2025\n").says("no row passes `where`");
}

#[test]
fn explode_splits_a_text_at_its_separators() {
    assert_eq!(shaped("explode: SKU", "a.csv", "SKU,Stock\nA1; B2,1\n", "SKU,Stock"), "A1|1; B2|1");
}
