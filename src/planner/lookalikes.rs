//! Recognises a key that a spreadsheet, pandas or the clipboard may have made of another key.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::mapping::{PossibleDate, is_abbreviated, is_remnant_of, possible_dates};
use crate::model::{Key, Value};
use crate::text::{exact_decimal, fold, text_in_formula};

/// So that keys which share their first digits cannot make the search quadratic.
const MAX_COMPARED: usize = 200;

/// Keys, by a rough form that any two lookalikes share.
pub struct Lookalikes<'a> {
    groups: HashMap<Key, Vec<&'a Key>>,
    /// Whether any key has a part such as `4.00638E+12`.
    has_abbreviations: bool,
}

impl<'a> Lookalikes<'a> {
    pub fn among(keys: impl Iterator<Item = &'a Key>) -> Self {
        let mut groups: HashMap<Key, Vec<&Key>> = HashMap::new();
        for key in keys {
            groups.entry(key.with_text(rough_form)).or_default().push(key);
        }
        // So that the result does not depend on the order of the records.
        groups.values_mut().for_each(|group| group.sort_unstable());
        let has_abbreviations = groups.values().flatten().any(|key| has_abbreviation(key));
        Self { groups, has_abbreviations }
    }

    pub fn of(&self, key: &Key) -> Option<&'a Key> {
        let is_alike = |other: &&Key| {
            key.parts().iter().zip(other.parts()).all(|(a, b)| match (a.as_text(), b.as_text()) {
                (Some(a), Some(b)) => are_alike(&plain(a), &plain(b)),
                _ => true,
            })
        };
        let group = |key: &Key| {
            self.groups
                .get(&key.with_text(rough_form))
                .into_iter()
                .flatten()
                .copied()
                .take(MAX_COMPARED)
        };
        if self.has_abbreviations
            && let Some(found) =
                group(&key.with_text(abbreviated)).find(|other| has_abbreviation(other))
        {
            return Some(found);
        }
        group(key).find(is_alike)
    }
}

fn has_abbreviation(key: &Key) -> bool {
    key.parts().iter().filter_map(Value::as_text).any(is_abbreviated)
}

/// A long number with only the six digits that a spreadsheet saves of it.
fn abbreviated(text: &str) -> Value {
    match text.parse::<f64>() {
        Ok(number) if number >= 1e11 => Value::text(&format!("{number:.5e}")),
        _ => Value::text(text),
    }
}

/// Both texts are [`plain`], and have the same [`rough_form`].
fn are_alike(a: &str, b: &str) -> bool {
    if a == b {
        return true;
    }
    if let (Some(a), Some(b)) = (number(a), number(b)) {
        return a == b || is_remnant_of(&a, &b) || is_remnant_of(&b, &a);
    }
    let (dates, others) = (possible_dates(a), possible_dates(b));
    // `1/2/2026` and `2/1/2026` are two days, since one file writes all its dates in one order.
    if shape(a) == shape(b) {
        dates.first() == others.first()
    } else {
        dates.iter().any(|date| others.contains(date))
    }
}

fn rough_form(text: &str) -> Value {
    let text = plain(text);
    if let Some(number) = number(&text) {
        return Value::text(&format!("{number:.15}/{}", number.len()));
    }
    match possible_dates(&text).first() {
        Some(PossibleDate { short_year, month, day, time }) => {
            Value::text(&format!("{short_year:?}/{}/{}/{time}", month.min(day), month.max(day)))
        }
        None => Value::text(&text),
    }
}

/// `text` without what marks it as text in a spreadsheet, and without typographic characters.
fn plain(text: &str) -> String {
    let text = text_in_formula(text).unwrap_or(text);
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return text.to_ascii_lowercase();
    }
    let straight = |character: char| match character {
        '‘' | '’' | '‚' | 'ʼ' | '′' => '\'',
        '“' | '”' | '„' => '"',
        '‐'..='―' | '−' => '-',
        other => other,
    };
    let text: String =
        decoded_again(text).as_deref().unwrap_or(text).nfkc().map(straight).collect();
    fold(text.trim_start_matches('\''))
}

/// The original of a text such as `CafÃ©`, which is UTF-8 that a spreadsheet has opened as Windows-1252.
fn decoded_again(text: &str) -> Option<String> {
    let (bytes, _, has_errors) = encoding_rs::WINDOWS_1252.encode(text);
    String::from_utf8(bytes.into_owned()).ok().filter(|_| !has_errors)
}

/// The number that a spreadsheet would take `text` for, in its shortest spelling.
fn number(text: &str) -> Option<String> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        || text.contains('_')
    {
        return None;
    }
    let is_grouped = text.split('.').next()?.split(',').skip(1).all(|group| group.len() == 3);
    exact_decimal(&text.replace(',', if is_grouped { "" } else { "." }))
}

/// How a date is spelled, whichever date it is.
fn shape(text: &str) -> String {
    let word = |word: &str| match word.len() {
        _ if word.contains(char::is_alphabetic) => 'a',
        4 => 'y',
        _ => '9',
    };
    let words = text.split(|character: char| !character.is_alphanumeric()).map(word);
    words.chain(text.chars().filter(|character| !character.is_alphanumeric())).collect()
}
