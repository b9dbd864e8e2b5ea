//! `init`: a first config that plans correctly unedited.

use rowplan::sandbox::Options;
use serde_json::{Value as Json, json};

use crate::api::{Api, ok};
use crate::support::{BASE, Env, Output, field};

const TABLE: &str = "tblItems000000001";

/// A table with these fields and records, and no config.
pub fn table(fields: Json, records: Json) -> Env {
    let records: Json =
        records.as_array().unwrap().iter().map(|fields| json!({ "fields": fields })).collect();
    let views = json!([{ "id": "viwAll00000000001", "name": "Grid view" }]);
    let table = json!({ "id": TABLE, "name": "Items", "fields": fields, "records": records, "views": views });
    let env = Env::with(json!({ "id": BASE, "tables": [table] }), Options::default());
    std::fs::remove_file(env.path("sync.yaml")).unwrap();
    env
}

pub fn address() -> String {
    format!("https://airtable.com/{BASE}/{TABLE}/viwAll00000000001?blocks=hide")
}

fn init(env: &Env, source: &str, more: &str) -> Output {
    env.run_dry(&format!(
        "init --source {source} --table {} --api-base-url {} {more}",
        address(),
        env.sandbox.url()
    ))
}

fn texts(names: &[&str]) -> Vec<Json> {
    names.iter().map(|name| field(name, "singleLineText")).collect()
}

pub fn dated() -> Env {
    let env = table(json!([field("SKU", "singleLineText"), field("Due", "date")]), json!([]));
    env.write("items.csv", "SKU,Due\nA1,03/04/2026\nB2,05/06/2026\n");
    env
}

#[test]
fn the_demo_checks_plans_applies_and_reverts_in_an_empty_folder() {
    let env = table(json!([field("SKU", "singleLineText")]), json!([]));
    env.run("init --demo").exits(0).says("Wrote sync.yaml");
    env.run("check").exits(0).says("No problems.");
    assert!(!env.path(".rowplan").exists());
    env.run("plan").exits(0).says("2 to create, 3 to update, 1 to delete");
    env.run("apply --yes").exits(0);
    env.run("revert last --yes").exits(0);
    assert_eq!(env.read(".gitignore"), ".rowplan/\n.env\n");
}

#[test]
fn nothing_is_overwritten_and_gitignore_is_only_added_to() {
    let env = dated();
    std::fs::create_dir(env.path("fixtures")).unwrap();
    env.write("fixtures/products.csv", "mine");
    env.run("init --demo").fails("fixtures/products.csv exists");
    assert!(!env.path("sync.yaml").exists());
    env.write(".gitignore", "/.env\ntarget");
    init(&env, "items.csv", "").exits(0);
    let config = env.read("sync.yaml");
    init(&env, "items.csv", "--key Due").fails("sync.yaml exists");
    assert_eq!(
        [env.read("sync.yaml"), env.read(".gitignore")],
        [config, "/.env\ntarget\n.rowplan/\n".to_owned()]
    );
}

#[test]
fn an_export_with_its_own_spellings_gets_a_config_that_plans_unedited() {
    let size = json!({ "name": "Size", "type": "singleSelect", "options": { "choices": ["S"] } });
    let mut fields = texts(&["Name", "Item code", "Colour: main"]);
    fields.extend([
        field("Unit Price", "currency"),
        field("Launched", "date"),
        field("Checked", "date"),
        field("Margin", "percent"),
        size,
        field("Serial", "autoNumber"),
        field("Supplier", "singleLineText"),
    ]);
    let record =
        |name, code, launched| json!({ "Name": name, "Item code": code, "Launched": launched });
    let records = json!([
        record("Mug", "M-1", "2026-04-03"),
        record("Mug", "M-2", "2026-06-05"),
        record("Jug", "J-1", "2026-08-07"),
        {}
    ]);
    let env = table(fields.into(), records);
    env.write(
        "items.csv",
        "Export of March

NAME;artikel;unit_price;launched;checked;margin;size;serial;colour main;suplier;weight
Mug;M-1;4,50;03/04/2026;01/02/2026;12,5;S;1;red;Acme;1
Mug;M-2;5,00;05/06/2026;02/02/2026;40;M;2;blue;Acme;2
Jug;J-1;9,90;07/08/2026;03/02/2026;7;S;3;red;Bolt;3
Pot;P-1;1.200,00;09/10/2026;04/02/2026;8;L;4;red;Bolt;4
",
    );
    init(&env, "items.csv", "").exits(0).says("matched to records by Item code");
    insta::assert_snapshot!(env.read("sync.yaml").replace(&env.sandbox.url(), "[server]"), @r#"
    # `rowplan plan` shows what would change, and `rowplan apply` does it.
    syncs:
      items:
        source: {file: items.csv}
        destination:
          airtable:                 # the token is AIRTABLE_TOKEN, in the environment or in .env
            base_id: appTestBase000001
            table: Items
            api_base_url: "[server]"
            # view: Grid view       # only records in this view could be deleted
        key: [Item code]            # a row and a record that agree in this are the same
        # delete_missing: true      # delete the records that no row names
        fields:                     # field: column. Other fields are left alone
          Name: NAME
          Item code: artikel        # paired by their values
          "Colour: main": colour main
          Unit Price: unit_price
          Launched: {from: launched, date_format: "%d/%m/%Y"} # as the table's values show
          Checked: {from: checked, date_format: "%d/%m/%Y"}
          Margin: {from: margin, percent: points} # 12.5 means 12.5%
          Size: {from: size, create_missing: true} # the source has options that the field lacks
          # Supplier: suplier       # if these belong together
          # Columns with no field: weight
    "#);
    env.run("apply --yes").exits(0).says("1 to create, 3 to update").lacks("skipped");
    assert!(
        env.items("Item code,Unit Price,Launched,Checked,Margin")
            .contains("P-1|1200|2026-10-09|2026-02-04|0.08")
    );
}

#[test]
fn a_date_that_reads_two_ways_is_never_guessed() {
    let env = dated();
    init(&env, "items.csv", "").exits(0).says("Due reads two ways");
    assert!(
        env.read("sync.yaml")
            .contains("add date_format: \"%d/%m/%Y\" or date_format: \"%m/%d/%Y\"")
    );
    env.run("plan").fails("is ambiguous");
    init(&env, "items.csv", "-c given.yaml --date-format %m/%d/%Y").exits(0).lacks("two ways");
    env.run("plan -c given.yaml").says("Due: 2026-03-04");
}

#[test]
fn a_format_that_the_data_shows_is_written_down() {
    for (value, format) in
        [("04/25/2026", "\"%m/%d/%Y\""), ("25-Apr-26", "\"%d-%b-%y\""), ("1777075200", "unix")]
    {
        let env = dated();
        env.write("items.csv", format!("SKU,Due\nA1,{value}\n"));
        init(&env, "items.csv", "").exits(0);
        assert!(
            env.read("sync.yaml").contains(&format!("date_format: {format}}}")),
            "{}",
            env.read("sync.yaml")
        );
        env.run("plan").says("Due: 2026-04-25");
    }
}

#[test]
fn the_key_is_unique_and_filled_on_both_sides_and_has_two_fields_where_it_must() {
    let mut fields = texts(&["Order", "Ref", "Note"]);
    fields.extend([field("Line", "number"), field("Amount", "number")]);
    let env = table(fields.into(), json!([{ "Order": "O1", "Line": 1, "Note": "a" }]));
    env.write("items.csv", "Order,Ref,Note,Line,Amount\nO1,r1,a,1,5\nO1,r2,b,2,6\nO2,r3,c,1,7\n");
    init(&env, "items.csv", "").exits(0);
    assert!(env.read("sync.yaml").contains("key: [Order, Line]"), "{}", env.read("sync.yaml"));
    env.run("plan").says("2 to create, 1 to update");
}

#[test]
fn with_no_such_key_it_asks_for_one() {
    let env = dated();
    env.write("items.csv", "SKU\nA1\na1\nA1\n");
    init(&env, "items.csv", "").fails("unique and never blank").says("`--key FIELD`");
    init(&env, "items.csv", "--key sku").exits(0);
}

#[test]
fn nested_json_from_a_url_is_mapped_by_its_paths() {
    let env = table(texts(&["Email", "City"]).into(), json!([]));
    let api = Api::start(&env, |_| {
        ok(json!({ "data": [{ "email": "a@example.com", "address": { "city": "Ely" } }] }))
    });
    init(&env, &format!("{}/people", api.url), "").exits(0);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("Email,City"), "a@example.com|Ely");
}

#[test]
fn a_datasets_address_gives_a_config_for_socrata() {
    let env = crate::socrata::dataset(
        &[("Permit No", "text"), ("Fee", "number")],
        Some("permit_no"),
        json!([]),
        Options::default(),
    );
    env.write("items.csv", "permit_no,FEE\nP1,5\n");
    env.run_dry(&format!(
        "init -c new.yaml --source items.csv --table {}/Building/Permits/ab12-cd34/about_data",
        env.sandbox.url()
    ))
    .exits(0);
    env.run("apply --yes -c new.yaml").exits(0).says("1 created");
}

#[test]
fn with_no_terminal_it_names_the_flags() {
    let env = dated();
    env.run("init").fails("`init` needs `--source`").says("--demo");
    env.run("init --source items.csv --table https://airtable.com/shrAbcdefghijklmn")
        .fails("the value of `--table` does not identify a table");
}

fn products() -> Env {
    let mut fields = texts(&["SKU", "Name", "Supplier"]);
    fields.push(field("Rate", "percent"));
    let record = |sku, name, rate| json!({ "SKU": sku, "Name": name, "Rate": rate });
    table(
        fields.into(),
        json!([record("A1", "Alpha", 0.1), record("A2", "Beta", 0.25), record("A3", "Gamma", 0.5)]),
    )
}

#[test]
fn the_name_of_a_nested_object_is_not_the_rows_own() {
    let env = products();
    env.write(
        "items.json",
        r#"[{"sku": "A1", "supplier": {"name": "Bolt"}, "maker": {"name": "Acme"}}]"#,
    );
    init(&env, "items.json", "").exits(0).says("Supplier gets the column `supplier.name`");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Name,Supplier"), "A1|Alpha|Bolt; A2|Beta|; A3|Gamma|");
}

#[test]
fn shares_are_read_as_the_table_holds_them_or_else_not_guessed() {
    let env = products();
    env.write("items.csv", "SKU,Rate\nA1,0.1\nA2,0.25\nA3,1.5\n");
    init(&env, "items.csv", "").exits(0);
    env.run("plan").says("1 to update").says("50% → 150%");
    env.write("items.csv", "SKU,Rate\nA1,0.2\nA2,0.3\nA3,1.5\n");
    init(&env, "items.csv", "-c other.yaml").exits(0).says("Rate reads two ways");
}

#[test]
fn an_id_is_not_passed_over_for_a_name() {
    let env = products();
    env.write("items.csv", "SKU,Name\nA1,Alpha\n,Beta\nA3,Gamma\n");
    init(&env, "items.csv", "")
        .fails("SKU looks like the key, but it is blank in a row of the source");
    env.write("items.csv", "SKU,Name\nA1,Alpha\nA1,Beta\nA3,Gamma\n");
    init(&env, "items.csv", "").fails("the source has `A1` twice");
    env.write("items.csv", "SKU,Name\nB1,Alpha\nB2,Other\nB3,More\n");
    init(&env, "items.csv", "").exits(0).says("matched to records by SKU");
}

#[test]
fn doubtful_pairs_are_only_suggested() {
    let mut fields = texts(&["ID", "Born in", "Fee %", "Tax $", "Tax %"]);
    fields.push(field("Price ($)", "number"));
    let records = ["UK", "FR", "DE", "PL"]
        .map(|country| json!({ "ID": format!("p-{country}"), "Born in": country }));
    let env = table(fields.into(), json!(records));
    env.write(
        "items.csv",
        "ID,Ships to,Fee €,Tax,Price\np-UK,UK,1,1,1\np-FR,FR,1,1,1\np-DE,DE,1,1,1\np-PL,US,1,1,1\n",
    );
    init(&env, "items.csv", "").exits(0);
    assert!(env.read("sync.yaml").contains("# Born in: Ships to"));
    env.run("apply --yes").exits(0);
    assert!(env.items("ID,Born in,Fee %,Tax $,Tax %,Price ($)").contains("p-PL|PL||||1"));
}

#[test]
fn a_name_that_looks_like_a_variable_stays_a_name() {
    let env = table(texts(&["SKU", "${HOME}", "Name"]).into(), json!([]));
    env.write("p${x}.csv", "SKU,${HOME},{{Name}}\nA1,mine,b\n");
    init(&env, "p${x}.csv", "").exits(0);
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,${HOME}"), "A1|mine");
}

#[test]
fn a_key_in_the_url_is_kept_out_of_the_config() {
    let env = products();
    let api = Api::start(&env, |_| ok(json!([{ "sku": "B1" }])));
    init(&env, &format!("{}/items?api_key=Zq81kkW0p3&page=1", api.url), "").exits(0).says(".env");
    assert!(env.read("sync.yaml").contains("/items?api_key=${SOURCE_KEY_1}&page=1"));
    assert_eq!(env.read(".env"), "SOURCE_KEY_1='Zq81kkW0p3'\n");
    env.run("plan").exits(0).says("1 to create");
}

#[test]
fn a_setting_that_the_source_needs_is_given_as_a_flag() {
    let env = products();
    env.write("items.csv", b"SKU,Name\nB1,Caf\xe9\n");
    init(&env, "items.csv", "").fails("`--with 'NAME: VALUE'`");
    let mut command = env.command(&format!(
        "init --source items.csv --table {} --api-base-url {}",
        address(),
        env.sandbox.url()
    ));
    Output::from(command.args(["--with", "encoding: windows-1252"]).output().unwrap()).exits(0);
    env.run("plan").says("Café");
}

#[test]
fn a_date_format_that_is_none_is_refused_before_anything_is_written() {
    let env = dated();
    init(&env, "items.csv", "--date-format DD/MM/YYYY").fails("has no `%` codes");
    assert!(!env.path("sync.yaml").exists());
}
