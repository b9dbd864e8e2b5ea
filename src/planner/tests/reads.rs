use serde_json::json;

use super::fixture::{Case, changes};
use crate::planner::{Planned, Read, plan};

/// A paged source that lacks B and C.
fn case(has_view: bool, is_unattended: bool) -> Case {
    let mut case = Case::new("SKU; A; B; C", json!({ "delete_missing": "true" }), "SKU; A");
    case.syncs[0].source.is_paged = true;
    case.syncs[0].has_view = has_view;
    Case { is_unattended, second_read: "SKU; A", ..case }
}

#[test]
fn the_planner_asks_only_for_what_its_removals_depend_on() {
    let cases: [(Case, &[&str], &str); 7] = [
        (Case::new("SKU; A", json!({ "delete_missing": "true" }), "SKU; A; B"), &[], "create B"),
        (case(false, false), &["removals"], "delete B; delete C"),
        (Case { in_view: vec!["A", "B"], ..case(true, false) }, &["view", "removals"], "delete B"),
        (Case { in_view: vec!["A"], ..case(true, true) }, &["view"], ""),
        (
            Case { in_view: vec!["C"], ..case(true, true) },
            &["view", "source", "removals"],
            "delete C",
        ),
        (
            Case { second_read: "SKU; A; B", ..case(false, true) },
            &["source", "removals"],
            "delete C",
        ),
        (Case { second_read: "SKU", ..case(false, true) }, &["source"], ""),
    ];
    for (case, expected_reads, expected_changes) in cases {
        let (plans, reads) = case.plan_with_reads();
        assert_eq!((&reads[..], changes(&plans[0]).as_str()), (expected_reads, expected_changes));
    }
}

#[test]
fn a_read_that_gets_no_result_is_asked_for_again() {
    let Planned::Needs(pending) = plan(case(false, true).snapshot()) else {
        panic!("it needs a second read")
    };
    let Planned::Needs(pending) = pending.resume(Vec::new()) else {
        panic!("it went on without one")
    };
    assert!(matches!(pending.reads()[..], [Read::SourceAgain { sync: 0 }]));
}
