//! Which column goes to which field: by name, or else by the values that they share.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Line;
use crate::model::{Datum, Field, Kind, Record, Sheet, Table};
use crate::text::{fold, nearest, words};

const MOST_COLUMNS: usize = 500;

/// Words that the parts of any object have, so that `supplier.name` is not the row's own name.
const COMMON_PARTS: [&str; 12] = [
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
/// Objects that hold the row's own values.
const WRAPPERS: [&str; 5] = ["fields", "attributes", "properties", "data", "node"];

type Test<'a> = &'a dyn Fn(&Field, &str, &[&Datum]) -> bool;

/// The lines in the order of the table's fields, and the columns that are left over.
pub fn pair(
    sheet: &Sheet,
    table: &Table,
    records: &[Record],
) -> (Vec<Line>, Vec<(String, Option<String>)>) {
    let (mut columns, mut lines) = (leaves(sheet), Vec::<Line>::new());
    // A column that is named as a computed field must not be paired with another.
    columns.retain(|column, _| {
        table.field_named(column).is_none_or(|field| field.kind != Kind::Computed)
    });
    let is_part = |field: &Field, path: &str| {
        let Some((whole, part)) = path.rsplit_once('.') else { return false };
        let is_among = |words: &[&str], name| words.contains(&fold(name).as_str());
        if is_among(&WRAPPERS, whole) {
            is_named(field, part)
        } else if table.fields.iter().any(|it| is_named(it, whole)) {
            is_named(field, whole) && is_among(&["name", "title", "label"], part)
        } else {
            is_named(field, part) && !is_among(&COMMON_PARTS, part)
        }
    };
    let tests: [(Test<'_>, _); 4] = [
        (&|field, column, _| fold(&field.name) == fold(column), None),
        (&|field, column, _| is_named(field, column), None),
        (&|field, column, _| is_part(field, column), Some("paired by a part of its path")),
        (
            &|field, _, data| likeness(field, data, records) == Likeness::Same,
            Some("paired by their values"),
        ),
    ];
    for (test, guess) in tests {
        for field in table.writable() {
            let is_free = lines.iter().all(|line| line.id != field.id);
            // A mapping would take a name with `{{` for a template.
            let fitting: Vec<_> = columns
                .iter()
                .filter(|(column, data)| {
                    is_free
                        && !column.contains("{{")
                        && !column.contains("{%")
                        && test(field, column, data)
                })
                .collect();
            let [(column, data)] = fitting[..] else { continue };
            if table.writable().any(|other| other.id != field.id && test(other, column, data)) {
                continue;
            }
            let example = data.iter().map(|it| it.to_string()).find(|it| !it.trim().is_empty());
            let line = Line {
                field: field.name.clone(),
                id: field.id,
                column: column.clone(),
                setting: None,
                choices: None,
                example: example.unwrap_or_default(),
                guess,
                remark: None,
            };
            columns.shift_remove(&line.column);
            lines.push(line);
        }
    }
    lines.sort_by_key(|line| table.fields.iter().position(|field| field.id == line.id));
    let free = || table.writable().filter(|field| lines.iter().all(|line| line.id != field.id));
    let suggestion = |(column, data): (String, Vec<&Datum>)| {
        let by_values = free().find(|field| likeness(field, &data, records) != Likeness::None);
        let by_name = || nearest(&column, free().map(|field| field.name.as_str()));
        let field = by_values.map(|field| field.name.as_str()).or_else(by_name).map(str::to_owned);
        (column, field)
    };
    let spare = columns.into_iter().map(suggestion).collect();
    (lines, spare)
}

/// Case and punctuation do not count, but `Discount %` is not `Discount €`.
fn is_named(field: &Field, name: &str) -> bool {
    let letters = |name: &str| words(name).concat();
    let signs = |name: &str| -> String {
        name.chars().filter(|it| !it.is_alphanumeric() && !" _-.:/()[]'?,*".contains(*it)).collect()
    };
    let is_alike = |it: &String| {
        let signs = [signs(it), signs(name)];
        letters(it) == letters(name) && (signs[0] == signs[1] || signs.iter().any(String::is_empty))
    };
    !letters(name).is_empty()
        && [Some(&field.name), field.details.api_name.as_ref()].into_iter().flatten().any(is_alike)
}

/// Each column, or each path into one that holds objects, with its values.
fn leaves(sheet: &Sheet) -> IndexMap<String, Vec<&Datum>> {
    fn add<'a>(path: String, datum: &'a Datum, all: &mut IndexMap<String, Vec<&'a Datum>>) {
        match datum {
            // Geometry, files and links are objects that a field takes whole.
            Datum::Object(members)
                if ["coordinates", "url", "text", "latitude"]
                    .iter()
                    .all(|name| datum.member(name).is_none()) =>
            {
                members
                    .iter()
                    .for_each(|(name, member)| add(format!("{path}.{name}"), member, all));
            }
            Datum::Absent => {}
            _ if all.len() < MOST_COLUMNS || all.contains_key(&path) => {
                all.entry(path).or_default().push(datum)
            }
            _ => {}
        }
    }
    let mut all = IndexMap::new();
    for (at, column) in sheet.columns.iter().enumerate() {
        sheet.rows.iter().for_each(|row| add(column.clone(), row.datum(at), &mut all));
        all.extend(sheet.rows.is_empty().then(|| (column.clone(), Vec::new())));
    }
    all
}

#[derive(PartialEq)]
enum Likeness {
    None,
    /// As that of two columns of countries.
    Some,
    Same,
}

/// Only texts with letters count: small numbers are alike by chance.
fn likeness(field: &Field, data: &[&Datum], records: &[Record]) -> Likeness {
    if field.kind != Kind::Text {
        return Likeness::None;
    }
    let held: HashSet<&str> =
        records.iter().filter_map(|record| record.cells.value(field.id).as_text()).collect();
    let given: HashSet<&str> = data
        .iter()
        .filter_map(|it| if let Datum::Text(text) = it { Some(text.trim()) } else { None })
        .collect();
    let shared = held
        .intersection(&given)
        .filter(|text| text.len() > 4 || text.contains(char::is_alphabetic))
        .count();
    let fewer = held.len().min(given.len());
    if shared < 3 || shared * 5 < fewer * 3 {
        Likeness::None
    } else if given.len() * 10 >= data.len() * 9 && (shared == fewer || shared >= 10) {
        Likeness::Same
    } else {
        Likeness::Some
    }
}
