use serde_json::json;

use super::fixture::{Case, changes, problems, sync};
use crate::model::Status;
use crate::planner::FailedSync;

fn case(items: &str, settings: serde_json::Value, source: &str) -> Case {
    Case { shops: "City; Oslo; Bergen".to_owned(), ..Case::new(items, settings, source) }
}

#[test]
fn a_name_becomes_a_link_or_its_row_is_left_out() {
    let creating = || json!({ "fields": { "Shop": { "create_missing": "true" } } });
    let cases = [
        ("SKU", json!({}), "SKU,Shop; A,oslo", "create A Shop=Oslo", ""),
        ("SKU,Shop; A,Oslo", json!({}), "SKU,Shop; A,Oslo", "", ""),
        ("SKU,Shop; A,Oslo", json!({}), "SKU,Shop; A,Bergen", "update A Shop=Bergen", ""),
        (
            "SKU",
            json!({}),
            "SKU,Shop; A,Bodø",
            "",
            "row 2 (A): Shop links to `Bodø`, but no record of Shops has that City",
        ),
        (
            "SKU",
            creating(),
            "SKU,Shop; A,Bodø; B,bodø",
            "create A Shop=Bodø; create B Shop=Bodø; create Bodø",
            "",
        ),
        // Two new records of one table cannot be created with their link, so it follows in an op of its own.
        ("SKU", json!({}), "SKU,Parent; A,B; B,", "create A; link A Parent=B; create B", ""),
        (
            "SKU; B",
            json!({ "delete_missing": "true", "guardrails": { "max_delete_share": "100%" } }),
            "SKU,Parent; A,B",
            "delete B",
            "row 2 (A): Parent links to `B`, but this plan deletes or renames that record of Items",
        ),
        (
            "SKU,Shop,Stock; A,Oslo,1",
            json!({ "key": ["SKU", "Shop"] }),
            "SKU,Shop,Stock; A,Oslo,2; A,Bergen,3",
            "update A / Oslo Stock=2; create A / Bergen Stock=3",
            "",
        ),
    ];
    for (items, settings, source, expected_changes, expected_problems) in cases {
        let plan = &case(items, settings, source).plan()[0];
        assert_eq!(
            (changes(plan).as_str(), problems(plan).as_str()),
            (expected_changes, expected_problems),
            "{source}"
        );
    }
}

#[test]
fn a_sync_that_links_to_another_syncs_new_records_is_held_with_it() {
    for (max_creates, status) in [("1", Status::Ready), ("0", Status::Held)] {
        let mut case = case("SKU", json!({}), "SKU,Shop; A,Bodø");
        case.syncs.push(sync(
            "Shops",
            json!({ "guardrails": { "max_creates": max_creates } }),
            "City; Bodø",
        ));
        let plans = case.plan();
        assert_eq!(
            plans.iter().map(changes).collect::<Vec<_>>(),
            ["create A Shop=Bodø", "create Bodø"]
        );
        assert_eq!([plans[0].status, plans[1].status], [status; 2]);
    }
}

#[test]
fn a_name_that_a_failed_sync_might_have_created_blocks_the_plan() {
    let mut case = case("SKU", json!({}), "SKU,Shop; A,Bodø");
    case.adjust = Some(|snapshot| {
        snapshot.failed.push(FailedSync { name: "shops".to_owned(), table: "Shops".into() })
    });
    assert_eq!(
        problems(&case.plan()[0]),
        "it links to records of Shops that the sync `shops` may have to create"
    );
}
