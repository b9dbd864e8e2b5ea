//! Links, resolved locally, also to records that the same plan creates.

use insta::assert_snapshot;
use rowplan::sandbox::{Effect, Operation, Options};
use serde_json::json;

use crate::support::{BASE, DELETING, Env, field, link};

fn shop() -> Env {
    let text = |name| field(name, "singleLineText");
    let tables = json!([
        { "name": "Customers", "fields": [text("Name"), field("Code", "number"), link("Orders", "Orders", "Customer", false), link("Favourite", "Orders", "", true)] },
        { "name": "Orders", "fields": [text("Number"), link("Customer", "Customers", "Orders", true), link("Lines", "Lines", "Order", false), link("Copies", "Customers", "", false)] },
        { "name": "Lines", "fields": [text("SKU"), link("Order", "Orders", "Lines", true), field("Qty", "number")] },
        { "name": "Staff", "fields": [text("Name"), link("Manager", "Staff", "Reports", true), link("Reports", "Staff", "Manager", false)] },
    ]);
    Env::with(json!({ "id": BASE, "tables": tables }), Options::default())
}

fn everything(env: &Env) -> String {
    [
        env.table("Customers", "Name,Orders"),
        env.table("Orders", "Number,Customer"),
        env.table("Lines", "Order,SKU,Qty"),
    ]
    .join(" / ")
}

/// The syncs are in the opposite order to the one in which their records can be created.
fn three_tables() -> Env {
    let env = shop();
    let lines = format!(
        "source: {{file: orders.json}}\nexplode: lines\nkey: [Order, SKU]\nfields: {{Order: number, SKU: lines.sku, Qty: lines.qty}}\n{DELETING}"
    );
    let orders = format!(
        "source: {{file: orders.json}}\nkey: Number\nfields: {{Customer: {{from: customer, link_by: Code}}}}\n{DELETING}"
    );
    env.configure_all(&[
        ("lines", "Lines", &lines),
        ("orders", "Orders", &orders),
        ("customers", "Customers", &format!("key: Name\n{DELETING}")),
    ]);
    env.write("customers.csv", "Name,Code\nAcme,1\nBirch,2\n");
    env.write(
        "orders.json",
        r#"[{"number":"O1","customer":"001","lines":[{"sku":"a","qty":1},{"sku":"b","qty":2}]},
                                 {"number":"O2","customer":2,"lines":[{"sku":"a","qty":3}]}]"#,
    );
    env
}

const LOADED: &str = "Acme|O1; Birch|O2 / O1|Acme; O2|Birch / O1|a|1; O1|b|2; O2|a|3";

#[test]
fn customers_orders_and_nested_lines_load_into_three_empty_tables_in_one_apply() {
    let env = three_tables();
    assert_snapshot!(env.run("plan"), @"
    lines → Lines (appTestBase000001, [server]): 3 to create, 0 to update, 0 to delete, 0 unchanged
    orders → Orders (appTestBase000001, [server]): 2 to create, 0 to update, 0 to delete, 0 unchanged
    customers → Customers (appTestBase000001, [server]): 2 to create, 0 to update, 0 to delete, 0 unchanged

    ── lines ──

    + Create 3
      Order / SKU  Cells
      O1 / a       Qty: 1
      O1 / b       Qty: 2
      O2 / a       Qty: 3

    ── orders ──

    + Create 2
      Number  Cells
      O1      Customer: 1
      O2      Customer: 2

    ── customers ──

    + Create 2
      Name   Cells
      Acme   Code: 1
      Birch  Code: 2

    Plan [plan] takes 3 API calls, about 1 s.
    --- stderr
    To apply it: `rowplan apply [plan]`
    ");
    let before = env.sandbox.calls().len();
    env.run("apply --yes").exits(0);
    assert_eq!(everything(&env), LOADED);
    assert_eq!(
        env.sandbox.calls().len() - before,
        7,
        "the schema, and one read and one write for each table"
    );
    env.assert_converged();
    env.run("revert last --yes").exits(0);
    assert_eq!(everything(&env), " /  / ");
}

#[test]
fn deleting_across_linked_tables_reverts_with_every_link() {
    let env = three_tables();
    env.run("apply --yes").exits(0);
    env.write("customers.csv", "Name,Code\nCedar,3\n");
    env.write("orders.json", r#"[{"number":"O2","customer":3,"lines":[{"sku":"c","qty":4}]}]"#);
    env.run("apply --yes").exits(0);
    let changed = "Cedar|O2 / O2|Cedar / O2|c|4";
    assert_eq!(everything(&env), changed);
    env.assert_converged();
    for expected in [LOADED, changed, LOADED] {
        env.run("revert last --yes").exits(0);
        assert_eq!(everything(&env), expected);
    }
}

#[test]
fn a_plan_file_with_links_applied_twice_doubles_nothing() {
    let env = three_tables();
    env.run("plan --out plan.json").exits(0);
    env.run("--state one apply plan.json --yes").exits(0);
    env.run_dry("--state two apply plan.json --yes").exits(0);
    assert_eq!(everything(&env), LOADED);
}

#[test]
fn a_failed_held_or_invalid_parent_stops_only_what_needs_it() {
    let env = three_tables();
    env.write("customers.csv", "Name,Code\nAcme,1\nAcme,2\n");
    env.run_dry("apply --yes")
        .exits(1)
        .says("orders: it needs records that the blocked sync `customers` creates");
    std::fs::remove_file(env.path("customers.csv")).unwrap();
    env.run_dry("apply --yes").exits(1).says("that the sync `customers` may have to create");

    env.write("customers.csv", "Name,Code\nAcme,1\nBirch,two\n");
    env.run("apply --yes")
        .exits(4)
        .says("it needs the record of row 2 of `orders`, which is left out");
    assert_eq!(everything(&env), "Acme|O1 / O1|Acme / O1|a|1; O1|b|2");

    env.write("customers.csv", "Name,Code\nAcme,1\nBirch,2\n");
    env.replace(
        "sync.yaml",
        "link_by: Code}}\n    delete_missing: true\n    guardrails: {",
        "link_by: Code}}\n    guardrails: {max_creates: 0, ",
    );
    let id = env.plan_id("");
    env.run("apply --yes")
        .exits(3)
        .says("lines: it needs records that the held sync `orders` creates");
    env.run(&format!("apply {id} --approve")).exits(0);
    assert_eq!(everything(&env), LOADED);
}

#[test]
fn children_are_not_sent_when_their_parents_create_fails() {
    let env = three_tables();
    env.fail(Operation::Create, 1, 99, Effect::Refuse(403, "INVALID_PERMISSIONS".into()));
    env.run("apply --yes").exits(1).says("some changes need records that were not created");
    assert_eq!(everything(&env), "Acme|; Birch| /  / ");
}

#[test]
fn new_records_of_one_table_link_to_each_other_even_in_a_cycle() {
    let env = shop();
    env.configure_all(&[("staff", "Staff", &format!("key: Name\n{DELETING}"))]);
    env.write("staff.csv", "Name,Manager\na,b\nb,c\nc,a\nd,a\n");
    env.run("apply --yes").exits(0).says("4 to create, 0 to update");
    let loaded = "a|b|c+d; b|c|a; c|a|b; d|a|";
    assert_eq!(env.table("Staff", "Name,Manager,Reports"), loaded);
    env.assert_converged();

    env.write("staff.csv", "Name,Manager\nd,\n");
    env.run("apply --yes").exits(0);
    env.run("revert last --yes").exits(0);
    assert_eq!(env.table("Staff", "Name,Manager,Reports"), loaded);
}

#[test]
fn a_tree_can_have_its_parent_in_its_key() {
    let env = shop();
    env.add_to("Staff", json!({ "Name": "root" }));
    env.configure_all(&[("staff", "Staff", "key: [Name, Manager]")]);
    env.write("staff.csv", "Name,Manager\nleaf,branch\nbranch,trunk\ntrunk,root\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.table("Staff", "Name,Manager"), "branch|trunk; leaf|branch; root|; trunk|root");
    env.assert_converged();
}

#[test]
fn two_syncs_link_to_each_others_new_records() {
    let env = shop();
    env.configure_all(&[
        ("customers", "Customers", "key: Name"),
        ("orders", "Orders", "key: Number"),
    ]);
    env.write("customers.csv", "Name,Favourite\nAcme,O1\n");
    env.write("orders.csv", "Number,Customer\nO1,Acme\n");
    env.run("apply --yes").exits(0);
    assert_eq!(env.table("Customers", "Name,Favourite,Orders"), "Acme|O1|O1");
    env.assert_converged();
}

#[test]
fn both_sides_of_a_link_can_be_written_if_they_agree() {
    let env = shop();
    env.configure_all(&[
        ("customers", "Customers", "key: Name"),
        ("orders", "Orders", "key: Number"),
    ]);
    for (customers, orders) in [
        ("Acme,O1;O2\nBirch,", "O1,Acme\nO2,Acme"),
        ("Acme,O1\nBirch,O2;O3", "O1,Acme\nO2,Birch\nO3,Birch"),
    ] {
        env.write("customers.csv", format!("Name,Orders\n{customers}\n"));
        env.write("orders.csv", format!("Number,Customer\n{orders}\n"));
        env.run("apply --yes").exits(0);
        env.assert_converged();
    }
    env.run("revert last --yes").exits(0);
    assert_eq!(env.table("Customers", "Name,Orders"), "Acme|O1+O2; Birch|");
    env.write("orders.csv", "Number,Customer\nO1,Birch\nO2,Birch\nO3,Birch\n");
    env.run_dry("apply --yes")
        .exits(1)
        .says("Orders links to `O1`, whose Customer does not link back");
}

#[test]
fn a_name_that_matches_no_record_or_several_makes_its_row_invalid() {
    let env = shop();
    for name in ["Twin", "Twin", "Acme, Inc.", "Birch"] {
        env.add_to("Customers", json!({ "Name": name }));
    }
    env.configure_all(&[("orders", "Orders", "key: Number")]);
    env.write(
        "orders.csv",
        format!(
            "Number;Copies\nO1;Twin\nO2;Nobody\nO3;birch, Acme, Inc.\nO4;{}\n",
            env.id_of("Birch")
        ),
    );
    env.run("apply --yes")
        .exits(4)
        .says("row 2 (O1): Copies links to `Twin`, but 2 records of Customers have that Name")
        .says("row 3 (O2): Copies links to `Nobody`, but no record of Customers has that Name");
    assert_eq!(env.table("Orders", "Number,Copies"), "O3|Acme, Inc.+Birch; O4|Birch");
}

#[test]
fn create_missing_adds_each_linked_record_once_as_a_line_of_the_plan() {
    let env = shop();
    env.configure_all(&[(
        "orders",
        "Orders",
        "key: Number\nfields: {Customer: {create_missing: true}, Copies: {create_missing: true}}",
    )]);
    env.write(
        "orders.csv",
        "Number;Customer;Copies\nO1;Acme, Inc.;\nO2;ACME, INC.;Birch\nO3;Unused;Elm, Ltd.\n",
    );
    env.run("apply --yes")
        .exits(4)
        .says("+ Create 2 in Customers")
        .says("could be one new name or several; set `separator`");
    assert_eq!(env.table("Customers", "Name,Orders"), "Acme, Inc.|O1+O2; Birch|");
    env.assert_converged();
    env.run("revert last --yes").exits(0);
    assert_eq!(everything(&env), " /  / ");
}

#[test]
fn a_link_that_someone_changed_after_the_plan_is_left_and_a_revert_goes_link_by_link() {
    let env = shop();
    for name in ["a", "b", "c", "d"] {
        env.add_to("Customers", json!({ "Name": name }));
    }
    let copies = |names: &[&str]| json!({ "Copies": names.iter().map(|name| env.id_of(name)).collect::<Vec<_>>() });
    env.add_to("Orders", json!({ "Number": "O1" }));
    env.configure_all(&[("orders", "Orders", "key: Number")]);
    env.write("orders.csv", "Number,Copies\nO1,b\n");
    let id = env.plan_id("");
    env.edit("O1", copies(&["a"]));
    env.run_dry(&format!("apply {id} --yes"))
        .exits(4)
        .says("edited after the plan was made (Copies)");

    env.run("apply --yes").exits(0).says("- a  + b");
    env.edit("O1", copies(&["b", "c"]));
    env.run("revert last --yes").exits(0);
    assert_eq!(env.table("Orders", "Copies"), "a+c");
}

#[test]
fn a_created_record_that_someone_has_linked_to_stays_with_what_it_links_to() {
    let env = three_tables();
    env.run("apply --yes").exits(0);
    env.add_to("Lines", json!({ "SKU": "typed", "Order": [env.id_of("O2")] }));
    env.run("revert last --yes")
        .exits(4)
        .says("O2: edited since (Lines)")
        .says("Birch: O2, which stays, links to it");
    assert_eq!(everything(&env), "Birch|O2 / O2|Birch / O2|typed|");
}

#[test]
fn a_name_that_the_plan_renames_away_is_neither_linked_to_nor_created() {
    let env = shop();
    env.add_to("Customers", json!({ "Name": "Acme", "Code": 1 }));
    env.configure_all(&[
        ("customers", "Customers", "key: Code"),
        ("orders", "Orders", "key: Number\nfields: {Customer: {create_missing: true}}"),
    ]);
    env.write("customers.csv", "Code,Name\n1,Apex\n");
    env.write("orders.csv", "Number,Customer\nO1,Acme\nO2,Apex\nO3,rec00000000000000\n");
    env.run("apply --yes").exits(4).says("this plan deletes or renames that record");
    assert_eq!(env.table("Customers", "Name,Orders"), "Apex|O2");
}

#[test]
fn a_key_with_several_links_matches_as_a_set_and_a_revert_names_and_orders_links() {
    let env = shop();
    let [a, b, _] = ["Acme, Inc.", "Birch", "Cedar"]
        .map(|name| env.add_to("Customers", json!({ "Name": name })));
    env.add_to("Orders", json!({ "Number": "O1", "Copies": [b, a] }));
    env.configure_all(&[(
        "orders",
        "Orders",
        "key: [Number, Copies]\nfields: {Copies: {create_missing: true}}",
    )]);
    env.write("orders.csv", "Number;Copies\nO1;Acme, Inc., Birch\n");
    env.assert_converged();

    env.configure_all(&[("orders", "Orders", "key: Number")]);
    env.write("orders.csv", "Number;Copies\nO1;Acme, Inc., Cedar\n");
    env.run("apply --yes").exits(0);
    env.run("revert last --yes").exits(0).says("- Cedar  + Birch");
    assert_eq!(env.records("Orders")[0]["fields"]["Copies"], json!([b, a]));
}

#[test]
fn a_link_to_a_deleted_record_never_goes_in_a_call_that_casts() {
    let size = json!({ "name": "Size", "type": "singleSelect", "options": { "choices": ["S"] } });
    let env = Env::with_fields(json!([size, link("Part of", "Items", "", false)]));
    env.add(json!({ "SKU": "Kit" }));
    env.configure("fields: {Size: {create_missing: true}, Part of: Part of}");
    let plan = env.plan_id("SKU,Size,Part of\nA1,XL,\nB2,S,Kit\n");
    env.remove("Kit");
    env.run(&format!("apply {plan} --yes")).exits(4).says("links to in Part of was deleted");
    assert_eq!(env.items("SKU,Size"), "A1|XL");
}
