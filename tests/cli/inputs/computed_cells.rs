//! Every shape of a computed or system field, with Airtable as the source.

use rowplan::sandbox::{Effect, Operation, Options};
use serde_json::{Value as Json, json};

use crate::support::{BASE, Env, Output, field, link};

const LAMPS: &str = "recLamps000000001";

/// Syncs a field of `source_type` with these `cells` to the field `target`, whose records `k0`, `k1`, … exist.
fn copy(source_type: Json, cells: &[Json], target: &str, settings: &str) -> (Env, Output) {
    let mut source_field = source_type;
    source_field["name"] = "V".into();
    let keyed = |name: &str, cell: &Json, index| json!({ "fields": { "SKU": format!("k{index}"), name: cell } });
    let sku = field("SKU", "singleLineText");
    let tables = json!([
        {
            "name": "Items",
            "fields": [sku, field("Text", "singleLineText"), { "name": "Tags", "type": "multipleSelects", "options": { "choices": [] } }, link("Group", "Groups", "", false)],
            "records": (0..cells.len()).map(|index| keyed("Text", &json!("old"), index)).collect::<Json>(),
        },
        { "name": "Groups", "fields": [field("Name", "singleLineText")], "records": [{ "id": LAMPS, "fields": { "Name": "Lamps" } }] },
        { "name": "Source", "fields": [sku, source_field], "records": cells.iter().zip(0..).map(|(cell, index)| keyed("V", cell, index)).collect::<Json>() },
    ]);
    let env = Env::with(json!({ "id": BASE, "tables": tables }), Options::default());
    let source = env.destination("Source", "").replacen("destination", "source", 1);
    env.configure(&format!("{source}\nfields: {{{target}: {{{settings}}}}}"));
    let output = env.run("apply --yes");
    (env, output)
}

fn texts(kind: &str, cells: &[Json]) -> String {
    copy(json!({ "type": kind }), cells, "Text", "from: V").0.items("SKU,Text")
}

#[test]
fn an_error_makes_its_row_invalid_whatever_the_field() {
    let cells = [
        json!({ "error": "#ERROR!" }),
        json!({ "specialValue": "NaN" }),
        json!(["a", { "error": "#ERROR!" }]),
    ];
    let targets = [
        ("Tags", "from: V, create_missing: true"),
        ("Group", "from: V, create_missing: true"),
        ("Text", "from: V"),
        ("Text", "from: 'is {{ V }}'"),
    ];
    for (target, settings) in targets {
        let (env, output) = copy(json!({ "type": "formula" }), &cells, target, settings);
        output.says("3 skipped").says("#ERROR!").says("NaN");
        assert_eq!(env.writes(), 0);
    }
}

#[test]
fn an_unknown_user_is_blank_and_any_other_bare_id_is_that_id() {
    let cells = [
        json!({ "id": "usrUNKNOWN0000000" }),
        json!({ "id": "usr00000000000001" }),
        json!({ "id": "usr00000000000001", "email": "a@example.com", "name": "A" }),
    ];
    assert_eq!(texts("lastModifiedBy", &cells), "k0|; k1|usr00000000000001; k2|a@example.com");
}

#[test]
fn generated_text_is_its_value_blank_absent_or_an_error() {
    let text = |state: &str, value: Json, error: Json| json!({ "state": state, "value": value, "errorType": error, "isStale": false });
    let loading = text("loading", Json::Null, Json::Null);
    let cells = [
        text("generated", json!("new"), Json::Null),
        text("error", Json::Null, json!("emptyDependency")),
        text("empty", Json::Null, Json::Null),
        loading.clone(),
        text("error", Json::Null, json!("monthlyConsumptionLimitExceeded")),
    ];
    let (env, output) = copy(json!({ "type": "aiText" }), &cells, "Text", "from: V");
    output.exits(4).says("1 skipped").says("monthlyConsumptionLimitExceeded");
    assert_eq!(env.items("SKU,Text"), "k0|new; k1|; k2|; k3|old; k4|old");
    copy(json!({ "type": "aiText" }), &[loading], "Text", "from: V").1.exits(0);
}

#[test]
fn a_lookup_of_a_link_gives_the_records_names() {
    let lookup = json!({ "type": "multipleLookupValues", "options": { "result": { "type": "multipleRecordLinks", "options": { "linkedTableId": "Groups" } } } });
    assert_eq!(copy(lookup, &[json!([LAMPS])], "Text", "from: V").0.items("Text"), "Lamps");
}

#[test]
fn a_lookups_blanks_a_button_and_a_sync_source_have_plain_values() {
    assert_eq!(
        texts(
            "multipleLookupValues",
            &[json!([null, "a"]), json!([null]), json!([[{ "id": "usrUNKNOWN0000000" }]])]
        ),
        "k0|a; k1|; k2|"
    );
    assert_eq!(
        texts(
            "button",
            &[
                json!({ "label": "Open", "url": null }),
                json!({ "label": "Open", "url": "https://x.test" })
            ]
        ),
        "k0|; k1|https://x.test"
    );
    assert_eq!(
        texts("externalSyncSource", &[json!({ "id": "sel00000000000001", "name": "Warehouse" })]),
        "k0|Warehouse"
    );
}

#[test]
fn a_page_with_details_is_an_error_in_the_source_and_in_the_destination() {
    for skip in [0, 1] {
        let (env, _) = copy(json!({ "type": "formula" }), &[json!("new")], "Text", "from: V");
        env.fail(Operation::Read, skip, 1, Effect::Partial);
        env.run_dry("apply --yes").fails("cells may have been withheld");
    }
}
