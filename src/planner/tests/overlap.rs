use serde_json::json;

use super::fixture::{Case, problems, sync};
use crate::error::ErrorKind;
use crate::model::{Severity, Status};

#[test]
fn two_syncs_of_one_table_are_blocked_only_if_they_would_undo_each_other() {
    let deleting =
        || json!({ "delete_missing": "true", "guardrails": { "max_delete_share": "100%" } });
    let cases = [
        ((json!({}), "SKU,Stock; A,2"), (json!({}), "SKU,Note; A,new"), None),
        ((json!({}), "SKU,Stock; A,2"), (json!({}), "SKU,Stock; A,2"), None),
        ((json!({}), "SKU,Stock; C,1"), (json!({ "mode": "update" }), "SKU,Note; C,new"), None),
        (
            (json!({}), "SKU,Stock; A,2"),
            (json!({}), "SKU,Stock; A,3"),
            Some("one sets Stock of a record to `2`, the other to `3`"),
        ),
        (
            (deleting(), "SKU; A"),
            (json!({}), "SKU; B"),
            Some("one deletes `B`, which the other creates"),
        ),
        (
            (deleting(), "SKU; A; B"),
            (json!({}), "SKU; C"),
            Some("one deletes `C`, which the other creates"),
        ),
        (
            (json!({}), "SKU,Name; A,apricot"),
            (json!({ "key": ["Name"] }), "Name,Stock; apple,5"),
            Some("one changes the other's key from `apple` to `apricot`"),
        ),
    ];
    for ((first, first_rows), (second, second_rows), conflict) in cases {
        let mut case = Case::new("SKU,Name,Stock; A,apple,1; B,banana,1", first, first_rows);
        case.syncs.push(sync("Items", second, second_rows));
        for plan in case.plan() {
            let Some(conflict) = conflict else {
                assert_eq!(
                    plan.status,
                    Status::Ready,
                    "{first_rows} beside {second_rows}: {}",
                    problems(&plan)
                );
                continue;
            };
            assert!(
                problems(&plan).ends_with(conflict),
                "no `{conflict}` in `{}`",
                problems(&plan)
            );
            assert!(
                plan.changes.is_empty()
                    && plan
                        .problems_of(Severity::Error)
                        .all(|error| error.kind() == ErrorKind::Overlap)
            );
        }
    }
}
