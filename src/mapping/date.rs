//! Dates and times in any usual spelling. The machine's zone and locale play no part.

use compact_str::{ToCompactString, format_compact};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::format::{DATE_FORMAT, ParsedValue};
use crate::model::{Convention, Kind, Value};
use crate::spec::Rule;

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

/// What follows the date.
#[derive(Clone, Copy, Default)]
struct Clock {
    time: Time,
    offset: Option<Offset>,
}

/// The date that a text names, read with the day first and with the month first.
#[derive(Debug, PartialEq)]
enum Dates {
    Ways { first: Option<Date>, second: Option<Date>, usual: Option<Convention> },
    ShortYear,
}

/// `kind` is one that has a date.
pub fn read(text: &str, kind: Kind, rule: &Rule) -> Result<ParsedValue, String> {
    let format = rule.settings.date_format.as_deref();
    let (dates, clock) = match (format.and_then(|format| formatted(text, format, rule)), format) {
        (Some((date, clock)), _) => (Dates::sure(Some(date)), clock),
        // What reads only one way is taken in any spelling.
        (None, Some(format)) => parse(text)
            .filter(
                |(dates, _)| matches!(dates, Dates::Ways { first, second, .. } if first == second),
            )
            .ok_or_else(|| format!("which is not a date of the form {format}"))?,
        (None, None) if text.len() >= 10 && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            return Err(
                "which is not a date; for a Unix time, set `date_format: unix` or `unix_ms`"
                    .to_owned(),
            );
        }
        (None, None) if text.contains(':') => {
            parse(text).ok_or("which is not a date and time such as 2026-01-31 14:30 +01:00")?
        }
        (None, None) => parse(text).ok_or(NOT_A_DATE)?,
    };
    // Exports often pad a date with a midnight that says nothing.
    let loses_time =
        kind == Kind::Date && (clock.time != Time::midnight() || clock.offset.is_some());
    if loses_time && !rule.typecast && format.is_none() {
        return Err(
            "which has a time, and the field holds only a date; `typecast: true` drops the time"
                .to_owned(),
        );
    }
    let Dates::Ways { first, second, usual } = dates else {
        return Ok(ParsedValue::Unclear { why: "has a year of two digits", setting: DATE_FORMAT });
    };
    let value = |date: Option<Date>| date.map(|date| value(date, clock, kind, rule)).transpose();
    let reading = match first {
        Some(_) if first == second => value(first)?.map(ParsedValue::Sure),
        _ => ParsedValue::of(value(first)?, value(second)?, usual),
    };
    Ok(reading.ok_or(NOT_A_DATE)?.cast_if(loses_time && format.is_none()))
}

/// The least kind that holds `text`, if that is a date with a year of four digits.
pub fn kind_of(text: &str) -> Option<Kind> {
    let (Dates::Ways { first, second, .. }, clock) = parse(text)? else { return None };
    first.or(second).map(|_| match clock {
        Clock { offset: Some(_), .. } => Kind::DateTime,
        Clock { time, .. } if time != Time::midnight() => Kind::LocalTime,
        _ => Kind::Date,
    })
}

/// `text` in ISO 8601, which sorts as text does. `None` unless it reads only one way.
pub fn sortable(text: &str) -> Option<String> {
    let (Dates::Ways { first, second, usual }, clock) = parse(text)? else { return None };
    let date =
        if first == second || usual.is_some() { first.or(second) } else { first.xor(second) }?;
    Some(if clock.time == Time::midnight() {
        date.to_string()
    } else {
        date.to_datetime(clock.time).to_string()
    })
}

fn value(date: Date, clock: Clock, kind: Kind, rule: &Rule) -> Result<Value, String> {
    let instant = || match clock.offset {
        _ if date.year() == 9999 => Err("which is too far in the future"),
        Some(offset) => offset.to_timestamp(date.to_datetime(clock.time)).map_err(|_| NOT_A_DATE),
        None => rule
            .zone
            .to_ambiguous_timestamp(date.to_datetime(clock.time))
            .unambiguous()
            .map_err(|_| "which a change of the clocks skips or repeats; give it an offset"),
    };
    Ok(Value::Text(match kind {
        Kind::DateTime => format_compact!("{:.3}", instant()?),
Kind::LocalTime if clock.offset.is_none() => format_compact!("{:.3}", date.to_datetime(clock.time)),
Kind::LocalTime if rule.settings.timezone.is_some() => format_compact!("{:.3}", rule.zone.to_datetime(instant()?)),
Kind::LocalTime => return Err("which has a time zone, and the field has none; set `timezone` to the one that it is kept in".to_owned()),
        _ if clock.offset.is_some() && rule.settings.timezone.is_some() => {
            rule.zone.to_datetime(instant()?).date().to_compact_string()
        }
        _ => date.to_compact_string(),
    }))
}

fn formatted(text: &str, format: &str, rule: &Rule) -> Option<(Date, Clock)> {
    let millis = match format {
        "unix" => text.parse::<f64>().ok()? * 1000.0,
        "unix_ms" => text.parse().ok()?,
        _ => {
            // A format that gives only the date still settles the date of a text that has a time too.
            let whole = strtime::parse(format, text).ok().map(|it| {
                let clock = Clock { time: it.to_time().unwrap_or_default(), offset: it.offset() };
                (it, clock)
            });
            let (parsed, clock) = whole.or_else(|| {
                let (date, clock) = split_clock(text)
                    .filter(|_| rule.field.holds() != Kind::Date || rule.typecast)?;
                Some((strtime::parse(format, date).ok()?, clock))
            })?;
            return Some((parsed.to_date().ok().filter(|date| date.year() >= 1000)?, clock));
        }
    };
    let instant =
        Timestamp::from_millisecond(Some(millis).filter(|it| it.is_finite())?.round() as i64)
            .ok()?;
    let utc = Offset::UTC.to_datetime(instant);
    Some((utc.date(), Clock { time: utc.time(), offset: Some(Offset::UTC) }))
}

fn parse(text: &str) -> Option<(Dates, Clock)> {
    let (date, clock) = split_clock(text)?;
    Some((spelled(date)?, clock))
}

/// The date's text, and a time such as `14:30`, `2:30 pm` or `14:30:00.250+01:00` if one follows.
fn split_clock(text: &str) -> Option<(&str, Clock)> {
    let Some(colon) = text.find(':') else { return Some((text, Clock::default())) };
    let date = text[..colon].trim_end_matches(|it: char| it.is_ascii_digit());
    let rest = &text[date.len()..];
    let (digits, rest) = rest.split_at(
        rest.find(|it: char| !it.is_ascii_digit() && !":.,".contains(it)).unwrap_or(rest.len()),
    );
    let mut time: Time =
        if digits.find(':') == Some(1) { format!("0{digits}").parse() } else { digits.parse() }
            .ok()?;

    let rest = rest.trim_start().to_ascii_uppercase().replace('.', "");
    let mut zone = rest.as_str();
    if let Some((half, after)) =
        rest.split_at_checked(2).filter(|(half, _)| matches!(*half, "AM" | "PM"))
    {
        let hour = Some(time.hour()).filter(|hour| (1..=12).contains(hour))? % 12
            + if half == "PM" { 12 } else { 0 };
        (time, zone) = (time.with().hour(hour).build().ok()?, after.trim_start());
    }
    let offset = match zone.trim_start_matches("UTC").trim_start_matches("GMT") {
        _ if zone.is_empty() => None,
        "" | "Z" => Some(Offset::UTC),
        shift => ["%:z", "%z", "%:::z"]
            .iter()
            .find_map(|format| strtime::parse(format, shift).ok())
            .map(|it| it.offset())?,
    };
    let date = date.trim_end_matches([' ', ',', 'T']).trim_end_matches(" at");
    Some((date, Clock { time, offset }))
}

impl Dates {
    fn sure(date: Option<Date>) -> Self {
        Self::Ways { first: date, second: date, usual: None }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Year(i16),
    Month(i8),
    Small(i8),
}

fn spelled(text: &str) -> Option<Dates> {
    use Part::{Month, Small, Year};
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Dates::sure(
            Date::strptime("%Y%m%d", text).ok().filter(|it| (1900..2200).contains(&it.year())),
        ));
    }
    let words = text.split([' ', '/', '-', '.', ',']).filter(|word| !word.is_empty());
    let mut parts = words.filter(|word| position(&WEEKDAYS, word).is_none()).map(part);
    let date = |year, month, day| Date::new(year, month, day).ok();
    match (parts.next()??, parts.next()??, parts.next()??, parts.next()) {
        (Year(year), Small(month) | Month(month), Small(day), None)
        | (Small(day), Month(month), Year(year), None)
        | (Month(month), Small(day), Year(year), None) => Some(Dates::sure(date(year, month, day))),
        (Small(a), Small(b), Year(year), None) => {
            // Wherever dates are written with dots, the day comes first.
            let usual = text.contains('.').then_some(Convention::First);
            Some(Dates::Ways { first: date(year, b, a), second: date(year, a, b), usual })
        }
        (Small(_) | Month(_), Small(_) | Month(_), Small(_), None) => Some(Dates::ShortYear),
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

    fn only_date(text: &str) -> Option<Date> {
        match parse(text)?.0 {
            Dates::Ways { first, second, .. } if first == second => first,
            Dates::Ways { first, second, .. } => first.xor(second),
            Dates::ShortYear => None,
        }
    }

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
            assert_eq!(only_date(text), Some(jiff::civil::date(2026, 1, 31)), "{text}");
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
            "0000-00-00",
            "10:30",
            "2026-01-31 25:00",
            "2026-01-31 10:00 CET",
        ] {
            assert_eq!(only_date(text), None, "{text}");
        }
    }
}
