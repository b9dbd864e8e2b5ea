use serde_json::json;

use super::fixture::{Case, changes, facts, problems, record_id, records};
use crate::model::{Action, Cells, Entry, Op, State, SyncPlan};
use crate::planner::{CurrentState, InverseSnapshot, PastSync, plan_inverse};

/// The inverse of a run that updated A, deleted B and created C, given the table as it is `now`.
fn inverse(now: &str, force: bool, adjust: fn(&mut CurrentState)) -> SyncPlan {
    let plan =
        Case::new("SKU,Stock; A,1; B,1", json!({ "mode": "truncate" }), "SKU,Stock; A,2; C,1")
            .plan()
            .remove(0);
    let done = |op: Op| Entry {
        created: (op.action() == Action::Create).then(|| record_id(&op.label())),
        stored: if op.action() == Action::Delete {
            Cells::default()
        } else {
            op.change.cells().clone()
        },
        ..Entry::new(op, State::Done)
    };
    let target = plan.destination.unwrap();
    let sync = PastSync {
        name: plan.name,
        then: target.clone(),
        now: target,
        entries: plan.changes.into_iter().map(done).collect(),
        facts: facts(),
        last_run: None,
    };
    let records =
        records("Items", now).into_iter().map(|record| (record.id.clone(), record)).collect();
    let mut current = CurrentState { records, ..CurrentState::default() };
    adjust(&mut current);
    plan_inverse(&InverseSnapshot {
        run: "r1".into(),
        run_reverts: None,
        syncs: vec![sync],
        current,
        force,
    })
    .remove(0)
}

#[test]
fn a_revert_takes_back_the_run_and_keeps_what_people_changed_since() {
    const ALL: &str = "delete C; update A Stock=1; create B Stock=1";
    let cases = [
        ("SKU,Stock; A,2; C,1", false, ALL, ""),
        ("SKU,Stock,Note; A,2,typed; C,1,", false, ALL, ""),
        (
            "SKU,Stock; A,7; C,1",
            false,
            "delete C; create B Stock=1",
            "A: edited since (Stock); `revert r1 --force` overwrites the edit",
        ),
        ("SKU,Stock; A,7; C,1", true, ALL, ""),
        (
            "SKU,Stock,Note; A,2,; C,1,typed",
            false,
            "update A Stock=1; create B Stock=1",
            "C: edited since (Note); `revert r1 --force` deletes it",
        ),
        ("SKU,Stock,Note; A,2,; C,1,typed", true, ALL, ""),
        ("SKU,Stock; C,1", false, "delete C; create B Stock=1", "A: deleted since"),
        ("SKU,Stock; A,1", false, "create B Stock=1", ""),
    ];
    for (now, force, expected_changes, expected_problems) in cases {
        let plan = inverse(now, force, |_| {});
        assert_eq!(
            (changes(&plan).as_str(), problems(&plan).as_str()),
            (expected_changes, expected_problems),
            "{now}"
        );
    }
}

#[test]
fn a_deleted_record_does_not_return_beside_another_with_its_key() {
    let plan = inverse("SKU,Stock; A,1; X,9", true, |current| {
        current
            .records
            .get_mut(&record_id("X"))
            .unwrap()
            .cells
            .set("SKU".into(), crate::model::Value::text("B"));
    });
    assert_eq!(
        (changes(&plan).as_str(), problems(&plan).as_str()),
        ("", "B: another record has its key now, so it is not brought back")
    );
}

#[test]
fn nothing_is_taken_back_twice() {
    let plan = inverse("SKU,Stock; A,2", false, |current| {
        current.undone.extend([
            (record_id("A"), Some("Stock".into())),
            (record_id("B"), None),
            (record_id("C"), None),
        ]);
    });
    assert_eq!(changes(&plan), "");
}
