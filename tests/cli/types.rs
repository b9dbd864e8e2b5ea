//! Every writable type converges, clears and reverts, over random values.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use rowplan::sandbox::Options;
use serde_json::{Value as Json, json};

use crate::support::{BASE, Env, field, link};

/// What a source gives, and what the table then shows, where that is a plain function of it.
type Sample = (Json, Option<String>);

fn same(values: impl Strategy<Value = String> + 'static) -> BoxedStrategy<Sample> {
    values.prop_map(|text| (json!(text), Some(text))).boxed()
}

fn some_of(names: &'static [&'static str], show: fn(&str) -> String) -> BoxedStrategy<Sample> {
    let sample = move |names: Vec<&str>| {
        let mut shown: Vec<String> = names.iter().map(|name| show(name)).collect();
        shown.sort();
        (json!(names.join(", ")), Some(shown.join("+")))
    };
    prop::sample::subsequence(names, 1..=names.len()).prop_shuffle().prop_map(sample).boxed()
}

fn check(field_json: Json, settings: &str, values: BoxedStrategy<Sample>) {
    let config = ProptestConfig {
        cases: 5,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    };
    let rows = prop::collection::vec((values.clone(), values), 1..5);
    let outcome = TestRunner::new(config).run(&rows, |rows| {
        let tags: Json = ["x", "y, z", "w"].map(|name| json!({ "fields": { "Name": name } })).into();
        let tables = json!([
            { "name": "Items", "fields": [field("SKU", "singleLineText"), field_json] },
            { "name": "Tags", "fields": [field("Name", "singleLineText"), link("Items", "Items", if field_json["type"] == "multipleRecordLinks" { "F" } else { "" }, false)], "records": tags },
        ]);
        let env = Env::with(json!({ "id": BASE, "tables": tables }), Options::default());
        env.configure(&format!("source: {{file: a.json}}\nfields: {{F: {{from: F{settings}}}}}"));
        env.write("a.txt", "first");
        env.write("b.txt", "second");

        let (first, second): (Vec<Sample>, Vec<Sample>) = rows.into_iter().unzip();
        let cleared = vec![(Json::Null, Some(String::new())); first.len()];
        let mut history = Vec::new();
        for samples in [first, second, cleared] {
            let before = env.items("SKU,F");
            env.write("a.json", samples.iter().enumerate().map(|(sku, (value, _))| json!({ "SKU": sku, "F": value })).collect::<Json>().to_string());
            let report = env.run("apply --yes --format json").exits(0).json();
            history.extend(report["run"]["id"].as_str().map(|run| (run.to_owned(), before)));
            env.assert_converged();
            let shown: Option<Vec<String>> = samples.iter().enumerate().map(|(sku, (_, shown))| Some(format!("{sku}|{}", shown.as_ref()?))).collect();
            if let Some(shown) = shown {
                // Cleared rich text is a newline.
                prop_assert_eq!(env.items("SKU,F").replace("|\n", "|"), shown.join("; "));
            }
        }
        for (run, before) in history.into_iter().rev() {
            env.run(&format!("revert {run} --yes")).exits(0);
            prop_assert_eq!(env.items("SKU,F"), before);
        }
        Ok(())
    });
    outcome.unwrap();
}

macro_rules! types {
    ($($name:ident: $kind:literal, $options:tt, $settings:literal, $values:expr;)*) => {$(
        #[test]
        fn $name() {
            check(json!({ "name": "F", "type": $kind, "options": $options }), $settings, $values);
        }
    )*};
}

types! {
    single_line_text: "singleLineText", null, "", same("[a-cé0]( ?[a-c\"'🙂]){0,4}");
    long_text: "multilineText", null, "", "[a-c](\n[a-c]){0,2}[ \n]{0,2}".prop_map(|text| (json!(text), Some(text.trim_end().to_owned()))).boxed();
    rich_text: "richText", null, "", "(\\* )?(a|\\*b\\*|__c__)( (a|\\*b\\*|__c__)){0,2}\n?".prop_map(|text| (json!(text), None)).boxed();
    email: "email", null, "", same("[a-cA-C]{1,3}@example\\.com");
    url: "url", null, "", same("https://example\\.com/[a-c]{0,2}");
    phone: "phoneNumber", null, "", same("\\+?0[0-9 ]{2}[0-9]");
    number: "number", null, "", same("-?[1-9][0-9]{0,9}(\\.[0-9]?[1-9])?");
    currency: "currency", null, "", (1..999, 1..9).prop_map(|(a, b)| (json!(format!("${a},000.{b}0")), Some(format!("{a}000.{b}")))).boxed();
    percent: "percent", null, "", "[1-9][0-9]".prop_map(|points| (json!(format!("{points}.7%")), Some(format!("0.{points}7")))).boxed();
    duration: "duration", null, "", (0..99_u32, 0..60_u32, 0..60_u32).prop_map(|(h, m, s)| (json!(format!("{h}:{m:02}:{s:02}")), Some((h * 3600 + m * 60 + s).to_string()))).boxed();
    rating: "rating", { "max": 5 }, "", (0..=5_u8).prop_map(|stars| (json!(stars), Some(stars.to_string().replace('0', "")))).boxed();
    checkbox: "checkbox", null, "", any::<bool>().prop_map(|yes| (json!(yes), Some(if yes { "true" } else { "" }.to_owned()))).boxed();
    date: "date", null, "", same("(19|20)[0-9]{2}-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])");
    date_time: "dateTime", { "timeZone": "Asia/Tokyo" }, "", (10..22, any::<bool>()).prop_map(|(hour, has_offset)| {
        let (offset, shift) = if has_offset { ("+01:00", 1) } else { ("", 9) };
        (json!(format!("2026-01-31 {hour}:30{offset}")), Some(format!("2026-01-31T{:02}:30:00.000Z", hour - shift)))
    }).boxed();
    single_select: "singleSelect", { "choices": ["a", "b, c"] }, "", same("a|b, c");
    multiple_selects: "multipleSelects", { "choices": ["a", "b, c", "d"] }, "", some_of(&["a", "b, c", "d"], str::to_owned);
    collaborator: "singleCollaborator", null, "", "[aAbB]@example\\.com".prop_map(|email| (json!(email), Some(email.to_lowercase()))).boxed();
    collaborators: "multipleCollaborators", null, "", some_of(&["a@example.com", "B@example.com"], str::to_lowercase);
    barcode: "barcode", null, "", "0[0-9]{3}".prop_map(|text| (json!(text), Some(json!({ "text": text }).to_string()))).boxed();
    links: "multipleRecordLinks", { "linkedTableId": "Tags", "inverseLinkFieldId": "Items" }, "", some_of(&["x", "y, z", "w"], str::to_owned);
    attachments: "multipleAttachments", null, ", files_dir: .", some_of(&["a.txt", "b.txt", "https://example.com/c,d.png"], |name| match name {
        "a.txt" => "a.txt=first".to_owned(),
        "b.txt" => "b.txt=second".to_owned(),
        url => format!("c,d.png={url}"),
    });
}
