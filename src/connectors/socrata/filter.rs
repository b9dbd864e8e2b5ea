//! The SoQL that selects rows. Data enters it only as escaped literals.

use indexmap::IndexSet;

use super::cell::Handle;
use super::schema::api_name;
use crate::model::{Field, Kind, Select, Table};

/// The longest filter, in URL-encoded bytes. Proxies cut a URL off at about 8,000 bytes.
const MAX_LENGTH: usize = 6000;
/// If a selection needs more filtered reads than this, the whole dataset is read instead.
const MAX_FILTERS: usize = 30;

/// The filters whose rows, taken together, hold the selection. `None` means no filter.
pub fn filters(table: &Table, select: Select<'_>) -> Vec<Option<String>> {
    let filters = match select {
        Select::All => None,
        Select::CreatedSince(time) => Some(vec![format!(":created_at > '{time:.3}'")]),
        Select::Ids(ids) => {
            let values = ids.iter().filter_map(|id| match Handle::of(table.id, id)? {
                Handle::Identifier(value) | Handle::System(value) => Some(vec![value.to_owned()]),
            });
            any_of(&[table.identifier.and_then(|id| table.field(id))], values, false)
        }
        Select::Keys(fields, keys) => {
            let fields: Vec<Option<&Field>> = fields.iter().map(|id| table.field(*id)).collect();
            let keys = keys.iter().filter(|key| !key.is_blank());
            any_of(
                &fields,
                keys.map(|key| key.parts().iter().map(ToString::to_string).collect()),
                true,
            )
        }
    };
    filters.map_or(vec![None], |filters| filters.into_iter().map(Some).collect())
}

/// Filters that match the rows whose `fields` hold one of the `tuples`. A field of `None` stands for `:id`.
/// Returns `None` if that needs more than `MAX_FILTERS` filters, or if a value is too long for a URL.
fn any_of(
    fields: &[Option<&Field>],
    tuples: impl Iterator<Item = Vec<String>>,
    ignore_case: bool,
) -> Option<Vec<String>> {
    let mut groups: Vec<(usize, Vec<Vec<String>>)> = Vec::new();
    for tuple in tuples {
        let length: usize = tuple.iter().map(|value| length_in_url(value)).sum();
        match groups.last_mut() {
            Some((total, group)) if *total + length <= MAX_LENGTH => {
                *total += length;
                group.push(tuple);
            }
            _ => groups.push((length, vec![tuple])),
        }
        if length > MAX_LENGTH || groups.len() > MAX_FILTERS {
            return None;
        }
    }
    let test = |field: Option<&Field>, values: IndexSet<&String>| {
        let (name, kind) = field.map_or((":id".to_owned(), Kind::Computed), |field| {
            (format!("`{}`", api_name(field)), field.kind)
        });
        // Case is ignored only for ASCII, since the server may uppercase other letters differently.
        let is_folded =
            ignore_case && kind == Kind::Text && values.iter().all(|value| value.is_ascii());
        let to_soql = |value: &String| match kind {
            Kind::Decimal if value.parse::<f64>().is_ok() => value.clone(),
            Kind::Boolean => (value == "true").to_string(),
            _ if is_folded => literal(&value.to_ascii_uppercase()),
            _ => literal(value),
        };
        let values = values.into_iter().map(to_soql).collect::<Vec<_>>().join(",");
        if is_folded {
            format!("upper({name}) in({values})")
        } else {
            format!("{name} in({values})")
        }
    };
    let filter = |(_, group): &(usize, Vec<Vec<String>>)| {
        let tests = fields.iter().enumerate().map(|(index, field)| {
            test(*field, group.iter().filter_map(|tuple| tuple.get(index)).collect())
        });
        tests.collect::<Vec<_>>().join(" AND ")
    };
    Some(groups.iter().map(filter).collect())
}

/// The bytes that `value` takes in a URL as a literal, with the encoded comma (`%2C`) that follows it.
fn length_in_url(value: &str) -> usize {
    let literal = literal(value);
    url::form_urlencoded::byte_serialize(literal.as_bytes()).map(str::len).sum::<usize>()
        + "%2C".len()
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
