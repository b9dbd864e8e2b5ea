//! Calendar dates in any usual spelling. The machine's zone and locale play no part.

use compact_str::ToCompactString;
use jiff::civil::Date;

use super::format::{Reading, Way};
use crate::model::Value;

const NOT_A_DATE: &str = "which is not a date";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn read(text: &str, format: Option<&str>) -> Result<Reading, String> {
    if let Some(format) = format {
        return match Date::strptime(format, text) {
            Ok(date) if date.year() >= 1000 => Ok(Reading::Sure(value(date))),
            _ => match spelled(text) {
                Some(sure @ Reading::Sure(_)) => Ok(sure),
                _ => Err(format!("which is not a date of the form {format}")),
            },
        };
    }
    // Exports often pad a date with a midnight that says nothing.
    let midnights = [" 00:00:00", "T00:00:00", " 00:00", " 0:00"];
    let text = midnights.iter().find_map(|midnight| text.strip_suffix(midnight)).unwrap_or(text);
    if text.contains(':') {
        return Err("which has a time, and the field holds only a date".to_owned());
    }
    spelled(text).ok_or_else(|| NOT_A_DATE.to_owned())
}

fn value(date: Date) -> Value {
    Value::Text(date.to_compact_string())
}

#[derive(Clone, Copy)]
enum Part {
    Year(i16),
    Month(i8),
    Small(i8),
}

fn spelled(text: &str) -> Option<Reading> {
    use Part::{Month, Small, Year};
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        let date =
            Date::strptime("%Y%m%d", text).ok().filter(|it| (1900..2200).contains(&it.year()));
        return date.map(|date| Reading::Sure(value(date)));
    }
    let words = text.split([' ', '/', '-', '.', ',']).filter(|word| !word.is_empty());
    let mut parts = words.filter(|word| position(&WEEKDAYS, word).is_none()).map(part);
    let date = |year, month, day| Date::new(year, month, day).ok().map(value);
    match (parts.next()??, parts.next()??, parts.next()??, parts.next()) {
        (Year(year), Small(month) | Month(month), Small(day), None)
        | (Small(day), Month(month), Year(year), None)
        | (Month(month), Small(day), Year(year), None) => date(year, month, day).map(Reading::Sure),
        (Small(a), Small(b), Year(year), None) => {
            // Wherever dates are written with dots, the day comes first.
            Reading::of(
                date(year, b, a),
                date(year, a, b),
                text.contains('.').then_some(Way::First),
            )
        }
        (Small(_) | Month(_), Small(_) | Month(_), Small(_), None) => {
            Some(Reading::Unclear("has a year of two digits"))
        }
        _ => None,
    }
}

fn part(word: &str) -> Option<Part> {
    if let Some(month) = position(&MONTHS, word) {
        return Some(Part::Month(month as i8 + 1));
    }
    let digits =
        ["st", "nd", "rd", "th"].iter().find_map(|it| word.strip_suffix(it)).unwrap_or(word);
    match (digits.len(), digits.bytes().all(|byte| byte.is_ascii_digit())) {
        (1 | 2, true) => digits.parse().ok().map(Part::Small),
        (4, true) => digits.parse().ok().filter(|year| *year > 0).map(Part::Year),
        _ => None,
    }
}

/// Of the name that `word` spells out, or shortens to three letters or more.
fn position(names: &[&str], word: &str) -> Option<usize> {
    if word.len() < 3 || word.starts_with(|it: char| it.is_ascii_digit()) {
        return None;
    }
    names
        .iter()
        .position(|name| name.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_give_one_date() {
        let spellings = [
            "2026-01-31",
            "2026/1/31",
            "31/01/2026",
            "1/31/2026",
            "31.01.2026",
            "31 Jan 2026",
            "31-JAN-2026",
            "January 31st, 2026",
            "Sat, 31 Jan 2026",
            "20260131",
            "2026-01-31 00:00:00",
        ];
        for text in spellings {
            let (Ok(Reading::Sure(date)) | Ok(Reading::Only(_, date))) = read(text, None) else {
                panic!("{text} is not read");
            };
            assert_eq!(date, Value::text("2026-01-31"), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_date() {
        for text in [
            "1234",
            "46053",
            "2026-02-30",
            "2026-01",
            "soon",
            "2021-01-01T02:23:30.000Z",
            "0000-00-00",
        ] {
            assert!(read(text, None).is_err(), "{text}");
        }
    }
}
