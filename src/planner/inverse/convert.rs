//! Puts the values of a past run into the form that their fields have today.

use std::collections::HashMap;

use crate::model::{Cells, Entry, Field, FieldId, Kind, Target, Value};
use crate::text::exact_decimal;

/// How to convert the values of a field whose type or options have changed.
struct Conversion<'a> {
    from: Kind,
    to: Kind,
    /// The new name of each option that was renamed.
    renamed: HashMap<&'a str, &'a str>,
}

/// Follows renamed options, and converts the values of fields whose type has changed. A value that
/// does not convert stays as it is.
pub fn convert_entries(entries: &mut [Entry], then: &Target, now: &Target) {
    for (old, new) in then.tables.iter().filter_map(|old| Some((old, now.table(old.table.id)?))) {
        let conversions: HashMap<FieldId, Conversion<'_>> = (old.table.fields.iter())
            .filter_map(|field| {
                Some((field.id, Conversion::between(field, new.table.field(field.id)?)?))
            })
            .collect();
        if conversions.is_empty() {
            continue;
        }
        let convert_value = |field: FieldId, value: &mut Value| {
            if let Some(conversion) = conversions.get(&field) {
                *value = conversion.apply(value);
            }
        };
        let convert_cells = |cells: &mut Cells| {
            let fields: Vec<FieldId> = cells.fields().collect();
            for (field, value) in fields.into_iter().zip(cells.values_mut()) {
                convert_value(field, value);
            }
        };
        for entry in entries.iter_mut().filter(|entry| entry.op.table == old.table.id) {
            convert_cells(&mut entry.stored);
            entry.op.change.parts_mut().1.for_each(convert_cells);
            for (field, part) in old.key.fields.iter().zip(entry.op.key.parts_mut()) {
                convert_value(*field, part);
            }
        }
    }
}

impl<'a> Conversion<'a> {
    /// `None` if the field's values need no conversion.
    fn between(old: &'a Field, new: &'a Field) -> Option<Self> {
        let name_of: HashMap<&str, &str> = (new.details.option_ids.iter())
            .map(|(name, id)| (id.as_str(), name.as_str()))
            .collect();
        let renamed: HashMap<&str, &str> = (old.details.option_ids.iter())
            .filter_map(|(name, id)| Some((name.as_str(), *name_of.get(id.as_str())?)))
            .filter(|(old, new)| old != new)
            .collect();
        (old.kind != new.kind || !renamed.is_empty()).then_some(Self {
            from: old.kind,
            to: new.kind,
            renamed,
        })
    }

    fn apply(&self, value: &Value) -> Value {
        let rename = |item: &Value| {
            let new = item.as_text().and_then(|name| self.renamed.get(name));
            new.map_or_else(|| item.clone(), |name| Value::text(name))
        };
        let value = match value {
            Value::Set(items) => Value::set(items.iter().map(rename)),
            single => rename(single),
        };
        convert(&value, self.from, self.to).unwrap_or(value)
    }
}

/// Converts a value from the field type `from` to the field type `to`. `None` if that would change its
/// meaning. A value that is already converted stays the same.
pub fn convert(value: &Value, from: Kind, to: Kind) -> Option<Value> {
    use Kind::*;
    if from == to || value.is_empty() {
        return Some(value.clone());
    }
    let is_plain = matches!(
        from,
        Text | LongText
            | RichText
            | Select
            | MultiSelect
            | Number
            | Currency
            | Rating
            | Decimal
            | Date
            | Barcode
    );
    let single = match value.items() {
        [only] => Some(only.to_string()),
        _ => None,
    };
    match to {
        Collaborators if from == Collaborator => Some(Value::set(value.items().iter().cloned())),
        Collaborator if from == Collaborators => Some(Value::text(&single?)),
        _ if !is_plain => None,
        Text | LongText | RichText => Some(Value::text(&value.to_string())),
        Select => Some(Value::text(&single?)),
        MultiSelect => {
            Some(Value::set(value.items().iter().map(|item| Value::text(&item.to_string()))))
        }
        Number | Currency => {
            let exact = exact_decimal(&single?)?;
            let number: f64 = exact.parse().ok()?;
            (exact_decimal(&number.to_string())? == exact).then(|| Value::number(number))
        }
        Decimal => Some(Value::text(&exact_decimal(&single?)?)),
        Date => {
            let text = single?;
            (text.parse::<jiff::civil::Date>().ok()?.to_string() == text)
                .then(|| Value::text(&text))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_converts_only_if_it_keeps_its_meaning_and_converts_once() {
        let (text, number) = (Value::text, Value::number);
        let options = |names: &[&str]| Value::set(names.iter().map(|name| text(name)));
        let cases = [
            (text("a"), Kind::Text, Kind::LongText, Some(text("a"))),
            (number(1.5), Kind::Number, Kind::Text, Some(text("1.5"))),
            (text("1.50"), Kind::Text, Kind::Currency, Some(number(1.5))),
            (text("12 kg"), Kind::Text, Kind::Number, None),
            (text("12345678901234567891"), Kind::Text, Kind::Number, None),
            (number(0.5), Kind::Percent, Kind::Number, None),
            (text("S"), Kind::Select, Kind::MultiSelect, Some(options(&["S"]))),
            (options(&["S", "M"]), Kind::MultiSelect, Kind::Text, Some(text("S, M"))),
            (options(&["S", "M"]), Kind::MultiSelect, Kind::Select, None),
            (text("2026-01-31"), Kind::Text, Kind::Date, Some(text("2026-01-31"))),
            (text("03/04/2026"), Kind::Text, Kind::Date, None),
            (text("a"), Kind::Text, Kind::Links, None),
        ];
        for (value, from, to, expected) in cases {
            assert_eq!(convert(&value, from, to), expected, "{value} from {from} to {to}");
            if let Some(converted) = expected {
                assert_eq!(convert(&converted, from, to), Some(converted));
            }
        }
    }
}
