use serde_json::{Value as Json, json};

use super::fixture::{Case, problems, rows};
use crate::model::{Ending, File, Status, Value};
use crate::settings::SourceKind;

/// Records or rows with these numbers, each with a name and a note of its own.
fn items(numbers: std::ops::Range<usize>) -> String {
    rows("SKU,Name,Note", numbers, |number| format!("K{number},name {number},note {number}"))
}

/// A table of 40 records, and a sync that deletes the missing ones.
fn case(guardrails: Json, source: &str) -> Case {
    Case::new(&items(0..40), json!({ "delete_missing": "true", "guardrails": guardrails }), source)
}

fn changed(row: fn(usize) -> String) -> String {
    rows("SKU,Name,Note", 0..40, row)
}

fn first_page() -> Case {
    let mut case = case(json!({ "max_delete_share": "100%" }), &items(0..25));
    case.syncs[0].source.kind = SourceKind::UnpagedResponse;
    case
}

fn cut_csv() -> Case {
    Case {
        adjust: Some(|snapshot| {
            snapshot.syncs[0].learned.ends_with_line_end = true;
            snapshot.syncs[0].desired.extent.ending = Ending::Open;
        }),
        ..case(json!({}), &items(0..39))
    }
}

/// Each case deletes the last record, which has something that a revert cannot bring back.
fn unrecoverable() -> [Case; 2] {
    let large_file = Case {
        adjust: Some(|snapshot| {
            let file = File {
                name: "film.mp4".to_owned(),
                id: Some("1".into()),
                size: Some(6 << 20),
                ..File::default()
            };
            snapshot.tables.get_mut(&"Items".into()).unwrap()[39]
                .cells
                .set("Files".into(), Value::set([file.into()]));
        }),
        ..case(json!({}), &items(0..39))
    };
    let unreadable_comments = Case {
        adjust: Some(|snapshot| {
            snapshot.tables.get_mut(&"Items".into()).unwrap()[39].comments = Some(2)
        }),
        comments_are_unreadable: true,
        ..case(json!({}), &items(0..39))
    };
    [large_file, unreadable_comments]
}

#[test]
fn each_guardrail_holds_its_accident() {
    let [large_file, unreadable_comments] = unrecoverable();
    let new_options = json!({ "fields": { "Size": { "create_missing": "true" } } });
    let cases = [
        (
            case(json!({}), &items(0..35)),
            "delete 5 of 40 records (12.5%); `max_delete_share` is 10%",
        ),
        (
            Case { shrinkage: 14, ..case(json!({}), &items(0..37)) },
            "has lost 17 of 54 records (31.5%) within 7 days; `max_shrink_share` is 30%",
        ),
        (
            case(json!({}), &changed(|number| format!("K{number},name {number},"))),
            "empty Note in 40 of 40 filled cells (100%); `max_clear_share` is 50%",
        ),
        (
            case(json!({ "max_creates": "1" }), &items(0..42)),
            "create 2 records; `max_creates` is 1",
        ),
        (
            case(
                json!({ "max_updates": "39" }),
                &changed(|number| format!("K{number},new {number},note {number}")),
            ),
            "update 40 records; `max_updates` is 39",
        ),
        (
            case(json!({ "max_deletes": "1" }), &items(0..38)),
            "delete 2 records; `max_deletes` is 1",
        ),
        (
            case(json!({ "max_api_calls": "2" }), &items(0..60)),
            "take 3 API calls; `max_api_calls` is 2",
        ),
        (
            Case::new(
                "SKU",
                new_options,
                &rows("SKU,Size", 0..101, |number| format!("K{number},size {number}")),
            ),
            "add 101 options",
        ),
        (
            Case::new(
                &items(0..40),
                json!({}),
                &changed(|number| format!("K0{number},name {number},note {number}")),
            ),
            "(the check `changed_keys`)",
        ),
        (
            case(json!({}), &changed(|number| format!("K{number},note {number},name {number}"))),
            "swap the values of",
        ),
        (
            case(
                json!({}),
                &changed(|number| format!("K{number},name {},note {number}", 39 - number)),
            ),
            "move values of Name between 40 records",
        ),
        (first_page(), "exactly 25 rows for 40 records"),
        (cut_csv(), "may be cut short in row 40"),
        (large_file, "cannot bring back files over 5 MB: film.mp4 (K39)"),
        (unreadable_comments, "cannot bring back comments on 1 record"),
        (
            case(json!({}), &format!("{}; ,no key,", items(0..39))),
            "1 row with no readable key may be their source",
        ),
    ];
    for (case, reason) in cases {
        let plan = &case.plan()[0];
        assert!(problems(plan).contains(reason), "no `{reason}` in `{}`", problems(plan));
        assert_eq!(plan.status, Status::Held, "{reason}");
    }
}

#[test]
fn ordinary_change_passes() {
    let cases = [
        ("one record in ten goes", case(json!({}), &items(0..36))),
        (
            "every name changes",
            case(json!({}), &changed(|number| format!("K{number},new {number},note {number}"))),
        ),
        ("the table turns over", Case { shrinkage: 14, ..case(json!({}), &items(3..43)) }),
        ("every row is new", Case::new(&items(0..40), json!({}), &items(40..80))),
        (
            "the check is turned off",
            case(
                json!({ "allow": ["moved_values"] }),
                &changed(|number| format!("K{number},note {number},name {number}")),
            ),
        ),
    ];
    for (story, case) in cases {
        let plan = &case.plan()[0];
        assert!(plan.has_changes(), "{story}");
        assert_eq!(plan.status, Status::Ready, "{story}: {}", problems(plan));
    }
}
