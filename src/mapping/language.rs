//! Dates that are written in another language than English.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::settings::Language;

pub const ENGLISH_MONTHS: &[&str] = pure_rust_locales::en_US::LC_TIME::MON;
pub const ENGLISH_WEEKDAYS: &[&str] = pure_rust_locales::en_US::LC_TIME::DAY;

/// Words such as "of", "at" and "o'clock", and the endings of ordinal numbers, without their accents.
const FILLERS: [&str; 24] = [
    "de", "del", "di", "d", "le", "den", "der", "el", "il", "a", "as", "las", "la", "alle", "ore",
    "um", "om", "kl", "klo", "uhr", "er", "o", "r", "г",
];

/// The names of one language's months and weekdays, in the form of [`plain`].
pub struct Calendar {
    /// Each name with its month's index. A month has several names.
    months: Vec<(String, usize)>,
    weekdays: Vec<String>,
}

impl Calendar {
    pub fn of(language: Language) -> Self {
        let months = language.months.iter().flat_map(|names| names.iter().zip(0..));
        Self {
            months: months.map(|(name, index)| (plain(name), index)).collect(),
            weekdays: language
                .weekdays
                .iter()
                .flat_map(|names| names.iter().map(|name| plain(name)))
                .collect(),
        }
    }

    /// `text` with its month in English, and without its weekday and its filler words.
    pub fn to_english(&self, text: &str, in_full: bool) -> String {
        if text.len() > 100 {
            return text.to_owned();
        }
        let words = words(text);
        // The weekday comes first, and can be abbreviated like a month, as `mar` is in Spanish.
        let month =
            words.iter().rev().find_map(|(start, word)| Some((*start, self.month(&plain(word))?)));
        let Some((month_start, month)) = month else { return text.to_owned() };
        let mut english = String::new();
        let mut copied_to = 0;
        for (start, word) in words {
            let name = plain(word);
            let replacement = if start == month_start {
                if in_full { ENGLISH_MONTHS[month] } else { &ENGLISH_MONTHS[month][..3] }
            } else if text[start..].replace(' ', "").to_lowercase().starts_with("a.m") {
                continue;
            } else if FILLERS.contains(&name.as_str())
                || self.weekdays.contains(&name)
                || name == "feira"
            {
                ""
            } else {
                continue;
            };
            english.extend([&text[copied_to..start], replacement]);
            copied_to = start + word.len();
            copied_to += usize::from(text[copied_to..].starts_with('.'));
        }
        english.push_str(&text[copied_to..]);
        english.trim_start_matches([' ', ',', '-']).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The index of the only month that `word` names, abbreviates or inflects.
    fn month(&self, word: &str) -> Option<usize> {
        if let Some((_, index)) = self.months.iter().find(|(name, _)| name == word) {
            return Some(*index);
        }
        let mut months = self.months.iter().filter(|(name, _)| {
            (word.chars().count() >= 3 && name.starts_with(word))
                || (name.chars().count() >= 6 && word.starts_with(name.as_str()))
        });
        let (_, first) = months.next()?;
        months.all(|(_, other)| other == first).then_some(*first)
    }
}

/// Each run of letters, with its offset.
fn words(text: &str) -> Vec<(usize, &str)> {
    let mut offset = 0;
    let mut words = Vec::new();
    for piece in text.split_inclusive(|character: char| !character.is_alphabetic()) {
        let word = piece.trim_end_matches(|character: char| !character.is_alphabetic());
        if !word.is_empty() {
            words.push((offset, word));
        }
        offset += piece.len();
    }
    words
}

/// The word in lower case, with no accents and no full stop.
fn plain(word: &str) -> String {
    let letters =
        word.nfkd().filter(|letter| letter.is_alphabetic() && !is_combining_mark(*letter));
    letters.flat_map(char::to_lowercase).collect()
}
