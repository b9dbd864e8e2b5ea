//! Pairs columns with fields: by name, or else by the values that they share.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Line;
use crate::model::{Datum, Field, Kind, Record, Sheet, Table};
use crate::text::{fold, nearest, words};

const MAX_COLUMNS: usize = 500;

/// Member names that any nested object may have. They are not paired with a field of the same name,
/// because `supplier.name` is not the row's own name.
const GENERIC_MEMBERS: [&str; 12] = [
    "id",
    "name",
    "title",
    "label",
    "value",
    "type",
    "code",
    "key",
    "status",
    "description",
    "email",
    "date",
];
/// Names of objects that only wrap the row's own values, as in `fields.name`.
const WRAPPERS: [&str; 5] = ["fields", "attributes", "properties", "data", "node"];

/// Whether a field fits a column, given the column's name and values.
type PairingTest<'a> = &'a dyn Fn(&Field, &str, &[&Datum]) -> bool;

/// Returns the paired lines in the order of the table's fields, and the columns that are left over,
/// each with the free field that it resembles most.
pub fn pair(
    sheet: &Sheet,
    table: &Table,
    records: &[Record],
) -> (Vec<Line>, Vec<(String, Option<String>)>) {
    let mut columns = leaves(sheet);
    let mut lines: Vec<Line> = Vec::new();
    // A column with the name of a computed field must not be paired with another field.
    columns.retain(|column, _| {
        table.field_named(column).is_none_or(|field| field.kind != Kind::Computed)
    });
    let matches_path = |field: &Field, path: &str| {
        let Some((parent, member)) = path.rsplit_once('.') else { return false };
        let is_among = |words: &[&str], name| words.contains(&fold(name).as_str());
        if is_among(&WRAPPERS, parent) {
            is_named(field, member)
        } else if table.fields.iter().any(|other| is_named(other, parent)) {
            is_named(field, parent) && is_among(&["name", "title", "label"], member)
        } else {
            is_named(field, member) && !is_among(&GENERIC_MEMBERS, member)
        }
    };
    // The surest test comes first. A pair is made only if the field and the column fit nothing else.
    let tests: [(PairingTest<'_>, _); 4] = [
        (&|field, column, _| fold(&field.name) == fold(column), None),
        (&|field, column, _| is_named(field, column), None),
        (&|field, column, _| matches_path(field, column), Some("paired by a part of its path")),
        (
            &|field, _, data| likeness(field, data, records) == Likeness::Same,
            Some("paired by their values"),
        ),
    ];
    for (test, pairing_reason) in tests {
        for field in table.writable() {
            if lines.iter().any(|line| line.id == field.id) {
                continue;
            }
            // A column name with `{{` or `{%` would be read as a template in the config.
            let fitting: Vec<_> = columns
                .iter()
                .filter(|(column, data)| {
                    !column.contains("{{") && !column.contains("{%") && test(field, column, data)
                })
                .collect();
            let [(column, data)] = fitting[..] else { continue };
            if table.writable().any(|other| other.id != field.id && test(other, column, data)) {
                continue;
            }
            let example =
                data.iter().map(|datum| datum.to_string()).find(|text| !text.trim().is_empty());
            let line = Line {
                field: field.name.clone(),
                id: field.id,
                column: column.clone(),
                setting: None,
                choices: None,
                example: example.unwrap_or_default(),
                pairing_reason,
                remark: None,
            };
            columns.shift_remove(&line.column);
            lines.push(line);
        }
    }
    lines.sort_unstable_by_key(|line| table.fields.iter().position(|field| field.id == line.id));
    let free = || table.writable().filter(|field| lines.iter().all(|line| line.id != field.id));
    let suggestion = |(column, data): (String, Vec<&Datum>)| {
        let by_values = free().find(|field| likeness(field, &data, records) != Likeness::None);
        let by_name = || nearest(&column, free().map(|field| field.name.as_str()));
        let field = by_values.map(|field| field.name.as_str()).or_else(by_name).map(str::to_owned);
        (column, field)
    };
    let unpaired = columns.into_iter().map(suggestion).collect();
    (lines, unpaired)
}

/// Whether `name` is the field's name or API name. Case and punctuation are ignored, but
/// `Discount %` is not `Discount €`.
fn is_named(field: &Field, name: &str) -> bool {
    let letters = |name: &str| words(name).concat();
    let signs = |name: &str| -> String {
        name.chars()
            .filter(|letter| !letter.is_alphanumeric() && !" _-.:/()[]'?,*".contains(*letter))
            .collect()
    };
    let is_alike = |field_name: &String| {
        let signs = [signs(field_name), signs(name)];
        letters(field_name) == letters(name)
            && (signs[0] == signs[1] || signs.iter().any(String::is_empty))
    };
    !letters(name).is_empty()
        && [Some(&field.name), field.details.api_name.as_ref()].into_iter().flatten().any(is_alike)
}

/// The values of each column. A column of objects is split into a path for each member, such as
/// `supplier.name`.
fn leaves(sheet: &Sheet) -> IndexMap<String, Vec<&Datum>> {
    fn add<'a>(path: String, datum: &'a Datum, all: &mut IndexMap<String, Vec<&'a Datum>>) {
        match datum {
            // Geometry, files and links are objects that a field takes whole.
            Datum::Object(members)
                if ["coordinates", "url", "text", "latitude"]
                    .iter()
                    .all(|name| datum.member(name).is_none()) =>
            {
                for (name, member) in members.iter() {
                    add(format!("{path}.{name}"), member, all);
                }
            }
            Datum::Absent => {}
            _ if all.len() < MAX_COLUMNS || all.contains_key(&path) => {
                all.entry(path).or_default().push(datum)
            }
            _ => {}
        }
    }
    let mut all = IndexMap::new();
    for (index, column) in sheet.columns.iter().enumerate() {
        for row in &sheet.rows {
            add(column.clone(), row.datum(index), &mut all);
        }
        if sheet.rows.is_empty() {
            all.insert(column.clone(), Vec::new());
        }
    }
    all
}

/// How far a column's values overlap with a field's.
#[derive(PartialEq)]
enum Likeness {
    None,
    /// Many values are shared, but the two may be unrelated, like two columns of countries.
    Some,
    /// The values are shared and nearly all distinct, so the column is taken to be the field.
    Same,
}

/// Compares a column's values with a text field's. A shared value counts only if it has a letter or
/// is longer than 4 bytes, because small numbers are equal by chance.
fn likeness(field: &Field, data: &[&Datum], records: &[Record]) -> Likeness {
    if field.kind != Kind::Text {
        return Likeness::None;
    }
    let in_table: HashSet<&str> =
        records.iter().filter_map(|record| record.cells.value(field.id).as_text()).collect();
    let in_source: HashSet<&str> = data
        .iter()
        .filter_map(|datum| if let Datum::Text(text) = datum { Some(text.trim()) } else { None })
        .collect();
    let shared = in_table
        .intersection(&in_source)
        .filter(|text| text.len() > 4 || text.contains(char::is_alphabetic))
        .count();
    let fewer = in_table.len().min(in_source.len());
    if shared < 3 || shared * 5 < fewer * 3 {
        Likeness::None
    } else if in_source.len() * 10 >= data.len() * 9 && (shared == fewer || shared >= 10) {
        Likeness::Same
    } else {
        Likeness::Some
    }
}
