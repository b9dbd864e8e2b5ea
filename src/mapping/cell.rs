//! One datum to one cell. The field's type decides how text is read.

use super::format::Reading;
use super::{date, number};
use crate::error::Result;
use crate::job::Rule;
use crate::model::{Datum, Field, Kind, Value};
use crate::text::{find_named, suggest, tidy};

const MAX_TEXT: usize = 100_000;

pub fn check_supported(rule: &Rule) -> Result<()> {
    let Field { name, kind, .. } = &rule.field;
    let reason = match kind {
        Kind::Text | Kind::LongText | Kind::Number | Kind::Currency => return Ok(()),
        Kind::Checkbox | Kind::Date | Kind::Select => return Ok(()),
        Kind::Computed => format!("{name} is computed by Airtable and cannot be written"),
        _ => format!("{name} is a {kind} field, which rowplan does not write"),
    };
    Err(rule.place.error(reason).hint("list the fields to write under `fields`, without this one"))
}

/// The error completes "the column holds `x`, …".
pub fn read(datum: &Datum, rule: &Rule) -> Result<Reading, String> {
    let text = match datum {
        Datum::Absent | Datum::Null => "".into(),
        Datum::Bool(truth) => if *truth { "true" } else { "false" }.into(),
        Datum::Number(text) | Datum::Text(text) => tidy(text),
        Datum::List(_) | Datum::Object(_) => return Err("which is not a single value".to_owned()),
    };
    if text.is_empty() {
        return Ok(Reading::Sure(Value::Empty));
    }
    match rule.field.kind {
        Kind::Number | Kind::Currency if matches!(datum, Datum::Number(_)) => {
            number::exact(&text).map(Reading::Sure)
        }
        Kind::Number | Kind::Currency => number::read(&text, rule.settings.decimal),
        Kind::Date => date::read(&text, rule.settings.date_format.as_deref()),
        Kind::Checkbox => checkbox(&text).map(Reading::Sure),
        Kind::Select => option(&text, &rule.field).map(Reading::Sure),
        _ => plain_text(&text).map(Reading::Sure),
    }
}

fn plain_text(text: &str) -> Result<Value, String> {
    // How Airtable counts is not known, so take the largest count.
    if text.len() > MAX_TEXT && text.encode_utf16().count() > MAX_TEXT {
        return Err("which is longer than Airtable's 100,000 characters".to_owned());
    }
    Ok(Value::text(text))
}

fn checkbox(text: &str) -> Result<Value, String> {
    const TICKED: [&str; 11] =
        ["true", "yes", "1", "y", "t", "x", "on", "checked", "1.0", "✓", "✔"];
    const UNTICKED: [&str; 8] = ["false", "no", "0", "n", "f", "off", "unchecked", "0.0"];
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(&TICKED) {
        Ok(Value::Checked)
    } else if is_one_of(&UNTICKED) {
        Ok(Value::Empty)
    } else {
        Err("which is not a yes or a no".to_owned())
    }
}

fn option(text: &str, field: &Field) -> Result<Value, String> {
    find_named(&field.options, text, String::as_str).map(|name| Value::text(name)).ok_or_else(
        || {
            let hint = suggest(text, field.options.iter().map(String::as_str));
            format!("which is not an option of {} ({hint})", field.name)
        },
    )
}
