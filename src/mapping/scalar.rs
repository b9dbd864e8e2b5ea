//! Reads a datum that should hold a single value.

use std::borrow::Cow;

use crate::model::Datum;
use crate::text::tidy;

/// A single value as text, trimmed and in Unicode's composed form.
pub fn scalar(datum: &Datum) -> Result<Cow<'_, str>, String> {
    match datum {
        Datum::Absent | Datum::Null => Ok("".into()),
        Datum::Bool(truth) => Ok(if *truth { "true" } else { "false" }.into()),
        Datum::Number(text) | Datum::Text(text) => Ok(tidy(text)),
        Datum::Dual(dual) => scalar(&dual.usual),
        Datum::Error(_) => Err("which is an error, not a value".to_owned()),
        Datum::List(items) if items.len() <= 1 => items.first().map_or(Ok("".into()), scalar),
        // An XML element with attributes.
        Datum::Object(_) if datum.member("text").is_some() => {
            datum.member("text").map_or(Ok("".into()), scalar)
        }
        Datum::List(_) | Datum::Object(_) => Err("which is not a single value".to_owned()),
    }
}

/// Whether programs or people often write `text` for a missing value.
pub fn is_usual_null(text: &str) -> bool {
    const WORDS: [&str; 11] =
        ["null", "(null)", "none", "nil", "nan", "nat", "na", "n/a", "#n/a", "<na>", "undefined"];
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
        || text.chars().all(|mark| "-–—.?".contains(mark))
}
