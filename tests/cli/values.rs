//! Values that need casting, settling or holding.

use insta::assert_snapshot;
use rowplan::sandbox::{Operation, Options};
use serde_json::json;

use crate::support::{BASE, Env, Output, field, stock_csv};

const UNFIT: &str = "SKU,Launched,Size\nA1,2021-01-01T02:23:30.000Z,S\nB2,1234,S\nC3,2021-01-02,XL\nD4,2021-01-03,M\n";

#[test]
fn without_typecast_each_unfit_value_skips_its_row_with_a_reason() {
    let env = Env::new();
    env.apply(UNFIT)
        .exits(4)
        .says("row 2 (A1): column `Launched` holds `2021-01-01T02:23:30.000Z`, which has a time")
        .says("row 3 (B2): column `Launched` holds `1234`, which is not a date")
        .says("row 4 (C3): column `Size` holds `XL`, which is not an option of Size");
    assert_eq!(env.items("SKU"), "D4");
    assert!(env.calls(Operation::Create)[0].body.get("typecast").is_none());
}

#[test]
fn with_typecast_the_time_is_dropped_the_option_is_added_and_the_next_plan_is_empty() {
    let env = Env::new();
    env.configure_with(", typecast: true", "");
    assert_snapshot!(env.plan(UNFIT), @"
    items → Items (appTestBase000001, [server]): 3 to create, 0 to update, 0 to delete, 0 unchanged, 1 skipped

    + Add 1 option (a revert leaves them)
      Size: XL

    + Create 3
      SKU  Cells
      A1   Launched: 2021-01-01 (cast) · Size: S
      C3   Launched: 2021-01-02 · Size: XL (new option)
      D4   Launched: 2021-01-03 · Size: M

    ! Skipped 1
      row 3 (B2): column `Launched` holds `1234`, which is not a date

    Plan [plan] takes 1 API call, about 1 s.
    --- stderr
    To apply it: `rowplan apply [plan]`
    ");
    env.run("apply --yes").exits(4);
    assert_eq!(
        env.items("SKU,Launched,Size"),
        "A1|2021-01-01|S; C3|2021-01-02|XL; D4|2021-01-03|M"
    );
    env.assert_converged();
}

#[test]
fn what_the_server_makes_of_a_cast_or_an_id_is_remembered() {
    let people =
        json!([{ "id": "usr00000000000001", "email": "buyer@example.com", "name": "Buyer" }]);
    let fields = [
        field("SKU", "singleLineText"),
        field("Weight", "number"),
        field("Owner", "singleCollaborator"),
    ];
    let env = Env::with(
        json!({ "id": BASE, "collaborators": people, "tables": [{ "name": "Items", "fields": fields }] }),
        Options::default(),
    );
    env.configure_with(", typecast: true", "");
    env.apply("SKU;Weight;Owner\nA1;1,5 kg;Buyer\nB2;3;usr00000000000001\nC3;2 million;\n")
        .exits(4)
        .says("1.5 (cast)");
    assert_eq!(env.items("Weight,Owner"), "1.5|buyer@example.com; 3|buyer@example.com");
    env.assert_converged();
    env.edit("A1", json!({ "Weight": 13 }));
    env.run("plan --detailed-exitcode").exits(2);
}

#[test]
fn create_missing_adds_each_option_once_whatever_its_letter_case() {
    let env = Env::new();
    env.configure("fields: {Size: {create_missing: true}}");
    env.apply("SKU,Size\nA1,XL\nB2,xl\nC3,s\n").exits(0).says("Add 1 option").says("Size: XL");
    assert_eq!(env.items("Size"), "S; XL; XL");
    env.assert_converged();
}

#[test]
fn on_invalid_fail_blocks_the_plan() {
    let env = Env::new();
    env.configure("on_invalid: fail");
    env.write("items.csv", UNFIT);
    env.run_dry("apply --yes").fails("3 invalid rows: row 2 (A1)");
}

#[test]
fn a_format_that_the_data_once_settled_is_remembered_and_never_silently_reversed() {
    let env = Env::synced("SKU;Launched;Price\nA1;31/01/2026;1,5\n");
    env.apply("SKU;Launched;Price\nA1;03/04/2026;1.234\n").exits(0);
    assert_eq!(env.items("Launched,Price"), "2026-04-03|1234");
    env.run("--state elsewhere plan").fails("is ambiguous");
    env.apply("SKU;Launched\nA1;03/04/2026\nB2;01/31/2026\n")
        .fails("earlier runs had the day first");
    assert_eq!(env.items("Launched"), "2026-04-03");
}

#[test]
fn one_stray_value_does_not_change_how_a_column_is_read() {
    let env = Env::new();
    env.plan("SKU,Price\nA1,1.250\nB2,\"3,5\"\n").fails("`1.250` in row 2 could be 1.25 or 1250");
    env.plan("SKU,Launched\nA1,03/04/2026\nB2,31.01.2026\n").fails("date_format");
    env.plan("SKU,Price\nA1,€5\nB2,5 GBP\n").fails("row 2 is in € and row 3 in £");
}

#[test]
fn a_percent_with_no_sign_is_a_fraction_only_where_it_can_be_nothing_else_usual() {
    let env = Env::with_fields(json!([field("Rate", "percent")]));
    env.plan("SKU,Rate\nA1,0.5\nB2,12.5\n")
        .fails("`12.5` in row 3 has no % sign")
        .says("percent: points");
    env.apply("SKU,Rate\nA1,0.125\nB2,0.07\n").exits(0).says("Rate: 12.5%").says("Rate: 7%");
    env.plan("SKU,Rate\nA1,0.5\nB2,7 %\n").fails("row 3 has a % sign and row 2 has none");
    env.configure("fields: {Rate: {percent: points}}");
    env.plan("SKU,Rate\nA1,12.5\nB2,7\n").says("No changes.");
}

#[test]
fn times_are_in_their_offset_the_settings_zone_or_the_fields_and_never_the_machines() {
    let env = Env::with_fields(
        json!([{ "name": "At", "type": "dateTime", "options": { "timeZone": "Europe/Oslo" } }, field("Day", "date")]),
    );
    env.write("items.csv", "SKU,At,Day\nA,2026-07-01 14:00,31.01.2026\nB,\"July 1, 2026 at 8:00 am -04:00\",\nC,\"Wed, 01 Jul 2026 12:00:00 GMT\",\n");
    let plan_in = |zone, locale| {
        Output::from(
            env.command("plan --format json")
                .env("TZ", zone)
                .env("LC_ALL", locale)
                .output()
                .unwrap(),
        )
        .stdout
    };
    assert_eq!(plan_in("Pacific/Kiritimati", "de_DE.UTF-8"), plan_in("America/Adak", "C"));
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("At"), ["2026-07-01T12:00:00.000Z"; 3].join("; "));

    for (setting, time) in [
        ("timezone: Asia/Tokyo", "2026-07-01T21:00"),
        ("date_format: unix", "1782907200"),
        ("date_format: unix_ms", "1782907200000"),
        ("date_format: \"%m/%d/%Y\"", "07/01/2026 2:00 PM"),
    ] {
        env.configure(&format!("fields: {{At: {{{setting}}}}}"));
        env.plan(&format!("SKU,At\nA,{time}\n")).exits(0).says("1 unchanged");
    }
    env.configure("");
    env.plan("SKU,At\nA,2026-10-25 02:30\n").says("skipped or repeated when the clocks change");
}

#[test]
fn durations_ratings_and_long_text_have_their_limits() {
    let seconds =
        json!({ "name": "Lap", "type": "duration", "options": { "durationFormat": "h:mm:ss" } });
    let env = Env::with_fields(
        json!([field("Time", "duration"), seconds, { "name": "Stars", "type": "rating", "options": { "max": 5 } }, field("Text", "multilineText")]),
    );
    let csv = format!(
        "SKU,Time,Lap,Stars,Text\nA,1:30,1h 30m,★★★,\nB,PT90M,5400,3,\nC,,1:30,,\nD,,,6,\nE,,,,{}\n",
        "x".repeat(100_001)
    );
    env.apply(&csv)
        .exits(4)
        .says("write it as h:mm:ss")
        .says("not a rating from 1 to 5")
        .says("100,000 characters");
    assert_eq!(env.items("Time,Lap,Stars"), "5400|5400|3; 5400|5400|3");
}

#[test]
fn a_mention_becomes_its_name_and_one_in_the_table_is_left_intact() {
    let env = Env::new();
    let text = "Ask <airtable:mention id='men00000000000001'>@Buyer</airtable:mention>";
    env.add(json!({ "SKU": "A1", "Notes": text }));
    env.apply(&format!("SKU,Notes\nA1,{text}\nB2,{text}\n")).exits(0);
    assert_eq!(env.items("SKU,Notes"), format!("A1|{text}; B2|Ask @Buyer"));
    env.configure("fields: {Notes: {remove_mentions: false}}");
    env.run("apply --yes").exits(0);
    assert_eq!(env.items("Notes"), [text; 2].join("; "));
}

#[test]
fn emptying_one_field_in_most_records_is_held() {
    let env = Env::synced(&stock_csv(0..19, 1));
    let blanking = |rows: usize| stock_csv(0..19, 1).replacen(",1\n", ",\n", rows);
    env.write("items.csv", blanking(10));
    env.run_dry("apply --yes")
        .exits(3)
        .says("would empty Stock in 10 of 19 filled cells (52.6%); `max_clear_share` is 50%");
    env.apply(&blanking(9)).exits(0);
}

#[test]
fn saying_no_to_every_checkbox_is_not_a_mass_clearing_but_a_blank_column_is() {
    let ticks = |value| stock_csv(0..12, 1).replace("Stock", "Active").replace(",1\n", value);
    let env = Env::synced(&ticks(",yes\n"));
    env.apply(&ticks(",\n")).exits(3);
    env.apply(&ticks(",no\n")).exits(0);
}

#[test]
fn a_key_that_differs_only_by_an_odd_or_invisible_space_is_not_taken_for_a_new_one() {
    let env = Env::synced("SKU\nA 1\n");
    env.plan("SKU\nA 1\u{200b}\n").exits(0).says("1 unchanged");
    env.plan("SKU\nA\u{a0}1\n").fails("letter case or spacing");
}
