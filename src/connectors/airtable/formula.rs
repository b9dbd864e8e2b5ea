//! The formulas that select records. Data enters them only as escaped literals.

use indexmap::IndexSet;
use unicode_normalization::UnicodeNormalization;

use super::PAGE;
use crate::model::{FieldId, Key, Kind, Select, Table, Value};

/// A formula of 17,000 characters is known to work.
const MAX_LENGTH: usize = 16_500;
/// This many short single-field keys fit in `MAX_LENGTH`.
pub const KEYS_PER_READ: usize = 250;

/// The filters whose records, taken together, are the selection. `None` means no filter.
pub fn filters(table: &Table, select: Select<'_>) -> Vec<Option<String>> {
    match select {
        Select::All => vec![None],

        Select::CreatedSince(time) => vec![Some(format!("IS_AFTER(CREATED_TIME(),\"{time:.0}\")"))],
        Select::Ids(ids) => {
            any_of(ids.iter().map(|id| format!("RECORD_ID()={}", literal(id.as_str()))), PAGE)
        }
        Select::Keys(fields, keys) => {
            let keys = keys.iter().filter(|key| !key.is_blank());
            any_of(
                keys.map(|key| key_test(table, fields, key)).collect::<IndexSet<_>>().into_iter(),
                KEYS_PER_READ,
            )
        }
    }
}

/// Four filters that each match about a quarter of any table, by the first character of the record id after
/// `rec`. Both cases of a letter are in the same partition, and the last partition takes all the rest. So each
/// record is in exactly one partition, whether or not the server's matching ignores case.
pub fn partitions() -> [String; 4] {
    let starts = |class: &str| format!("REGEX_MATCH(RECORD_ID(),\"^rec[{class}]\")");
    let [first, second, third] = PARTITION_CLASSES.map(starts);
    [first, second, third, format!("NOT({})", starts(&PARTITION_CLASSES.concat()))]
}

const PARTITION_CLASSES: [&str; 3] = ["0-9a-cA-C", "d-kD-K", "l-sL-S"];

/// Joins `tests` into `OR` formulas, starting a new formula after `max_tests` tests or at `MAX_LENGTH`.
fn any_of(tests: impl Iterator<Item = String>, max_tests: usize) -> Vec<Option<String>> {
    let mut groups: Vec<(usize, String)> = Vec::new();
    for test in tests {
        match groups.last_mut() {
            Some((count, group)) if *count < max_tests && group.len() + test.len() < MAX_LENGTH => {
                *count += 1;
                group.extend([",", &test]);
            }
            _ => groups.push((1, test)),
        }
    }
    groups.into_iter().map(|(_, group)| Some(format!("OR({group})"))).collect()
}

/// A formula that matches the records with this key. A key field that a formula cannot test, such as a link,
/// is left out, so the formula may match other records too.
fn key_test(table: &Table, fields: &[FieldId], key: &Key) -> String {
    let field_test = |(field, value): (&FieldId, &Value)| match (table.kind(*field)?, value) {
        (Kind::Date, Value::Text(date)) => Some(format!("DATESTR({{{field}}})={}", literal(date))),
        (Kind::DateTime, Value::Text(time)) => {
            Some(format!("IS_SAME({{{field}}},{},\"second\")", literal(time)))
        }
        (Kind::Text | Kind::LongText | Kind::Select | Kind::Barcode, Value::Text(text)) => {
            Some(text_test(*field, text))
        }
        (_, Value::Number(number)) => Some(format!("{{{field}}}={number}")),
        _ => None,
    };
    match fields.iter().zip(key.parts()).filter_map(field_test).collect::<Vec<_>>().as_slice() {
        [] => "TRUE()".to_owned(),
        [only] => only.clone(),
        parts => format!("AND({})", parts.join(",")),
    }
}

/// A formula that matches a cell that holds `text`, even with spaces around it, in another case, with its accents decomposed,
/// or without its invisible characters.
fn text_test(field: FieldId, text: &str) -> String {
    const LONG_KEY: usize = 500;
    // The server may store a line break or unusual whitespace differently, so such a key is matched word by word.
    let match_by_words = text.len() > LONG_KEY
        || text.contains("  ")
        || text.contains(|character: char| character.is_whitespace() && character != ' ');
    // The server lowercases both sides, so that only its own rules for letter case apply.
    let test = |text: &str| {
        if !match_by_words {
            return format!("LOWER(TRIM({{{field}}}))=LOWER({})", literal(text));
        }
        let words =
            text.split_whitespace().take(8).map(|word| word.chars().take(100).collect::<String>());
        let words: Vec<String> = words
            .map(|word| format!("FIND(LOWER({}),LOWER({{{field}}}))", literal(&word)))
            .collect();
        format!("AND({})", words.join(","))
    };
    let spellings = IndexSet::from([
        text.to_owned(),
        text.nfd().collect(),
        crate::text::visible(text).into_owned(),
    ]);
    match &spellings.iter().map(|spelling| test(spelling)).collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        tests => format!("OR({})", tests.join(",")),
    }
}

fn literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_id_is_in_one_partition_whatever_the_server_does_with_case() {
        for flags in ["", "(?i)"] {
            for id in ('!'..='~')
                .map(|first| format!("rec{first}0000000000000"))
                .chain(["other".to_owned()])
            {
                let passes = |filter: &&String| {
                    let pattern = format!("{flags}{}", filter.split('"').nth(1).unwrap());
                    regex::Regex::new(&pattern).unwrap().is_match(&id) != filter.starts_with("NOT(")
                };
                assert_eq!(super::partitions().iter().filter(passes).count(), 1, "{flags} {id}");
            }
        }
    }
}
