//! An Airtable table as a source.

use rowplan::sandbox::{Effect, Operation, Options};
use serde_json::json;

use crate::api::{configure, documented};
use crate::support::{BASE, Env, field, link};

/// `Catalogue` has the fields of `Items`, and a computed one.
fn with_catalogue(options: Options) -> Env {
    let shared = [
        field("SKU", "singleLineText"),
        field("Live", "checkbox"),
        field("Files", "multipleAttachments"),
        link("Shop", "Shops", "", false),
    ];
    let with = |more: [_; 2]| [&shared[..], &more].concat();
    let tables = json!([
        { "name": "Items", "fields": with([field("Serial", "number"), field("airtable_record_id", "singleLineText")]) },
        { "name": "Catalogue", "fields": with([field("Serial", "autoNumber"), field("Unmapped", "singleLineText")]) },
        { "name": "Shops", "fields": [field("City", "singleLineText")] },
    ]);
    let env = Env::with(json!({ "id": BASE, "tables": tables }), options);
    let source = format!("{BASE}, api_base_url: '{}', request_interval_ms: 0", env.sandbox.url());
    configure(&env, &documented("`airtable`").replace("appXXXXXXXXXXXXXX", &source));
    env
}

#[test]
fn a_table_gives_its_ids_links_files_and_computed_values_and_its_empty_cells_clear() {
    let env = with_catalogue(Options::default());
    let shop = env.add_to("Shops", json!({ "City": "Oslo, East" }));
    let files = json!([{ "url": "https://example.com/spec.pdf" }]);
    let id = env
        .add_to("Catalogue", json!({ "SKU": "A1", "Live": true, "Shop": [shop], "Files": files }));
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Live,Shop,Serial"), "A1|true|Oslo, East|1");
    assert_eq!(env.records("Items")[0]["fields"]["airtable_record_id"], id);
    assert_eq!(env.records("Items")[0]["fields"]["Files"][0]["filename"], "spec.pdf");
    env.assert_converged();

    let cleared = json!({ "fields": { "Live": false, "Shop": [], "Files": [] } });
    env.sandbox.act("PATCH", &format!("/v0/{BASE}/Catalogue/{id}"), cleared).unwrap();
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("SKU,Live,Shop,Files"), "A1|||");
}

#[test]
fn a_table_that_cannot_be_read_to_its_end_writes_nothing() {
    let env = with_catalogue(Options::default());
    (0..250).for_each(|number| _ = env.add_to("Catalogue", json!({ "SKU": format!("A{number}") })));
    env.replace("sync.yaml", "key: [SKU]", "mode: create\n    fields: {SKU: SKU}");
    env.replace("sync.yaml", "delete_missing: true", "");
    env.fail(Operation::Read, 2, 9, Effect::Refuse(403, "INVALID_PERMISSIONS".into()));
    env.run_dry("apply --yes").fails("cannot read table Catalogue");
    assert_eq!(env.calls(Operation::Schema).len(), 1, "one base has one schema");
}
