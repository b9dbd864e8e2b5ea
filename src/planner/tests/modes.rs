use serde_json::json;

use super::fixture::{Case, changes, problems};
use crate::model::Status;

const TABLE: &str = "SKU,Stock; A,1; B,1; C,1";
/// A is unchanged, B has changed, C is missing and D is new.
const SOURCE: &str = "SKU,Stock; A,1; B,2; D,1";

#[test]
fn each_mode_treats_matched_new_and_missing_records_its_own_way() {
    let cases = [
        (json!({}), SOURCE, "update B Stock=2; create D Stock=1"),
        (
            json!({ "delete_missing": "true" }),
            SOURCE,
            "update B Stock=2; create D Stock=1; delete C",
        ),
        (
            json!({ "mark_missing": { "Note": "gone" } }),
            SOURCE,
            "update B Stock=2; create D Stock=1; mark C Note=gone",
        ),
        (json!({ "mode": "update" }), SOURCE, "update B Stock=2"),
        (json!({ "mode": "create" }), SOURCE, "create D Stock=1"),
        (json!({ "mode": "create", "key": [] }), "SKU,Stock; A,1", "create row 2 SKU=A Stock=1"),
        (json!({ "mode": "delete" }), "SKU; B; D", "delete B"),
        (json!({ "mode": "truncate" }), SOURCE, "update B Stock=2; create D Stock=1; delete C"),
        (
            json!({ "mode": "truncate", "key": [] }),
            "SKU,Stock; A,1; B,2",
            "create row 3 SKU=B Stock=2; delete recB; delete recC",
        ),
        (
            json!({ "mode": "per_row" }),
            "SKU,Stock,operation; A,5,insert; B,2,update; C,1,delete; D,1,insert",
            "update B Stock=2; delete C; create D Stock=1",
        ),
        (json!({ "key": [], "record_id": "id" }), "id,Stock; recB,2", "update recB Stock=2"),
        (json!({ "delete_missing": "true" }), "SKU,Stock", ""),
    ];
    for (settings, source, expected) in cases {
        let plan = &Case::new(TABLE, settings.clone(), source).plan()[0];
        assert_eq!(changes(plan), expected, "{settings}: {}", problems(plan));
    }
}

#[test]
fn write_decides_which_cells_of_a_matched_record_change() {
    let cases = [
        ("always", "update A Name=new; update B Name=new; update C Name=(empty)"),
        ("on_create", ""),
        ("if_empty", "update B Name=new"),
        ("unless_blank", "update A Name=new; update B Name=new"),
    ];
    for (write, expected) in cases {
        let settings = json!({ "fields": { "Name": { "write": write } } });
        let plan = &Case::new("SKU,Name; A,old; B,; C,old", settings, "SKU,Name; A,new; B,new; C,")
            .plan()[0];
        assert_eq!(changes(plan), expected, "{write}");
    }
}

#[test]
fn a_key_that_could_name_two_things_blocks_the_plan() {
    let cases = [
        ("SKU,Stock; A,1; A,2", "the source has 1 duplicate key: `A` (rows 2, 3)"),
        ("SKU,Stock; a,1", "keys differ only in letter case or spacing: `a` (row 2) and `A`"),
    ];
    for (source, expected) in cases {
        let plan = &Case::new(TABLE, json!({}), source).plan()[0];
        assert_eq!(
            (plan.status, problems(plan).as_str(), plan.changes.len()),
            (Status::Blocked, expected, 0)
        );
    }
}

#[test]
fn an_invalid_row_protects_its_record() {
    let plan =
        &Case::new(TABLE, json!({ "mode": "truncate" }), "SKU,Stock; A,1; B,1; C,many").plan()[0];
    assert_eq!((changes(plan).as_str(), plan.summary.skipped), ("", 1));
}
