//! The formulas that select records. Data enters them only as escaped literals.

use unicode_normalization::UnicodeNormalization;

use super::PAGE;
use crate::destination::Select;
use crate::model::{FieldId, Key, Kind, Table, Value};

/// A formula of 17,000 characters is known to work.
const MAX_LENGTH: usize = 16_500;
/// So many short keys of one field fit in that length.
pub const KEYS_PER_READ: usize = 250;

/// The filters whose records, taken together, are the selection. `None` passes every record.
pub fn filters(table: &Table, select: Select<'_>) -> Vec<Option<String>> {
    match select {
        Select::All => vec![None],
        Select::Ids(ids) => {
            any_of(ids.iter().map(|id| format!("RECORD_ID()={}", literal(id.as_str()))), PAGE)
        }
        Select::Keys(fields, keys) => {
            let keys = keys.iter().filter(|key| !key.is_blank());
            any_of(keys.map(|key| key_test(table, fields, key)), KEYS_PER_READ)
        }
    }
}

fn any_of(tests: impl Iterator<Item = String>, most: usize) -> Vec<Option<String>> {
    let mut groups: Vec<(usize, String)> = Vec::new();
    for test in tests {
        match groups.last_mut() {
            Some((count, group)) if *count < most && group.len() + test.len() < MAX_LENGTH => {
                *count += 1;
                group.extend([",", &test]);
            }
            _ => groups.push((1, test)),
        }
    }
    groups.into_iter().map(|(_, group)| Some(format!("OR({group})"))).collect()
}

fn key_test(table: &Table, fields: &[FieldId], key: &Key) -> String {
    let part =
        |(field, value): (&FieldId, &Value)| match (table.field(*field).map(|it| it.kind), value) {
            (Some(Kind::Date), Value::Text(date)) => {
                format!("DATESTR({{{field}}})={}", literal(date))
            }
            (_, Value::Text(text)) => text_test(*field, text),
            (_, Value::Number(number)) => format!("{{{field}}}={number}"),
            _ => "TRUE()".to_owned(),
        };
    let parts: Vec<String> = fields.iter().zip(key.parts()).map(part).collect();
    if parts.len() == 1 { parts.concat() } else { format!("AND({})", parts.join(",")) }
}

/// Also passes a cell with spaces around it, in another case, or with its accents decomposed.
fn text_test(field: FieldId, text: &str) -> String {
    const LONG_KEY: usize = 1_000;
    if let Some((end, _)) = text.char_indices().nth(LONG_KEY) {
        return format!("FIND(LOWER({}),LOWER({{{field}}}))", literal(&text[..end]));
    }
    // The server lowers both sides, so that its idea of letter case is the only one in play.
    let equals = |text: &str| format!("LOWER(TRIM({{{field}}}))=LOWER({})", literal(text));
    match text.nfd().collect::<String>() {
        decomposed if decomposed == text => equals(text),
        decomposed => format!("OR({},{})", equals(text), equals(&decomposed)),
    }
}

fn literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
