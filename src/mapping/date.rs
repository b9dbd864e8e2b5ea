//! Dates and times in any usual spelling. The machine's zone and locale are never used.

use compact_str::{ToCompactString, format_compact};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};

use super::convention::DateOrder;
use super::format::{DATE_FORMAT, ParsedValue};
use super::language::{Calendar, ENGLISH_MONTHS, ENGLISH_WEEKDAYS};
use super::time_of_day::{Clock, split_clock};
use crate::model::{Kind, Value};
use crate::spec::Rule;

const NOT_A_DATE: &str = "which is not a date";
const ZONE_NOT_SET: &str = "which has a time zone, and the field has none; set `timezone` to the zone of the field's times";
/// The dates that a text could name.
#[derive(Debug, PartialEq)]
enum Dates {
    /// The date in each [`DateOrder`], or `None` if the text is not valid in that order. `usual` is the
    /// order that the text's spelling suggests.
    ByOrder { day_first: Option<Date>, month_first: Option<Date>, usual: Option<DateOrder> },
    /// The year has only two digits, so the text cannot be read without `date_format`.
    ShortYear,
}

/// Reads `text` for a field of `kind`, which must be a kind that has a date. `calendar` is that of the
/// field's `language`.
pub fn read(
    text: &str,
    kind: Kind,
    rule: &Rule,
    calendar: Option<&Calendar>,
) -> Result<ParsedValue, String> {
    let format = rule.settings.date_format.as_deref();
    if kind == Kind::Date && format.is_none() && is_in_stored_form(text) {
        return Ok(ParsedValue::Sure(Value::text(text)));
    }
    let english = calendar.map(|calendar| {
        calendar.to_english(text, format.is_some_and(|format| format.contains("%B")))
    });
    let text = english.as_deref().unwrap_or(text);
    let (dates, clock) =
        match (format.and_then(|format| parse_with_format(text, format, rule)), format) {
            (Some((date, clock)), _) => (Dates::sure(Some(date)), clock),
            // A date that does not depend on the order is accepted even if it does not match the format.
            (None, Some(format)) => parse(text, &rule.zone)
                .filter(|(dates, _)| dates.is_same_in_both_orders())
                .ok_or_else(|| format!("which is not a date of the form {format}"))?,
            (None, None) => {
                parse(text, &rule.zone).ok_or_else(|| why_not_a_date(text, calendar.is_some()))?
            }
        };
    // Exports often pad a date with a time of midnight, which can be dropped without loss.
    let loses_time =
        kind == Kind::Date && (clock.time != Time::midnight() || clock.offset.is_some());
    // A pattern or a Unix time says that a time is expected, and is to be dropped.
    let is_cast = loses_time && format.is_none_or(|format| format == "excel");
    if is_cast && !rule.typecast {
        return Err(
            "which has a time, and the field holds only a date; `typecast: true` drops the time"
                .to_owned(),
        );
    }
    let Dates::ByOrder { day_first, month_first, usual } = dates else {
        return Ok(ParsedValue::NeedsSetting {
            why: "has a year of two digits",
            setting: DATE_FORMAT,
        });
    };
    let value = |date: Option<Date>| date.map(|date| to_value(date, clock, kind, rule)).transpose();
    let parsed = if day_first == month_first {
        value(day_first)?.map(ParsedValue::Sure)
    } else {
        ParsedValue::in_both_conventions(usual, |order| match order {
            DateOrder::DayFirst => value(day_first),
            DateOrder::MonthFirst => value(month_first),
        })?
    };
    Ok(parsed.ok_or(NOT_A_DATE)?.cast_if(is_cast))
}

/// Names the setting that would help, if there is one.
fn why_not_a_date(text: &str, has_language: bool) -> &'static str {
    let (date, time) = text.split_once(':').unwrap_or((text, ""));
    let has_foreign_word = date.split(|character: char| !character.is_alphabetic()).any(|word| {
        word.chars().count() >= 3
            && index_of_name(ENGLISH_MONTHS, word)
                .or(index_of_name(ENGLISH_WEEKDAYS, word))
                .is_none()
    });
    let abbreviation = time
        .split(' ')
        .find(|word| word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_uppercase()));
    match text.replace(',', ".").parse::<f64>() {
        Ok(1e9..) => "which is not a date; for a Unix time, set `date_format: unix` or `unix_ms`",
        Ok(10_000.0..100_000.0) => {
            "which is not a date; for a spreadsheet's serial number, set `date_format: excel`"
        }
        _ if has_foreign_word
            && !has_language
            && text.contains(|digit: char| digit.is_ascii_digit()) =>
        {
            "which is not a date; if its month is not in English, set `language`"
        }
        _ if abbreviation
            .is_some_and(|name| parse(&text.replace(name, "UTC"), &TimeZone::UTC).is_some()) =>
        {
            "whose time zone is unknown or has several meanings; set `timezone` to the zone that is meant, such as America/Chicago"
        }
        _ if !time.is_empty() => "which is not a date and time such as 2026-01-31 14:30 +01:00",
        _ => NOT_A_DATE,
    }
}

/// Whether `text` is a date such as `2026-01-31`, as most are. Those need no further work.
fn is_in_stored_form(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', _, _, _, b'-', _, _, b'-', _, _])
        && text.parse::<Date>().is_ok()
}

/// The narrowest kind that can hold `text`, if `text` is a date with a year of four digits.
pub fn kind_of(text: &str) -> Option<Kind> {
    let (Dates::ByOrder { day_first, month_first, .. }, clock) = parse(text, &TimeZone::UTC)?
    else {
        return None;
    };
    day_first.or(month_first).map(|_| match clock {
        Clock { offset: Some(_), .. } => Kind::DateTime,
        Clock { time, .. } if time != Time::midnight() => Kind::LocalTime,
        _ => Kind::Date,
    })
}

/// `text` in ISO 8601, which sorts as text does. `None` if it is not a date, or is ambiguous.
pub fn sortable(text: &str) -> Option<String> {
    let (Dates::ByOrder { day_first, month_first, usual }, clock) = parse(text, &TimeZone::UTC)?
    else {
        return None;
    };
    let date = match usual {
        Some(DateOrder::DayFirst) => day_first.or(month_first),
        Some(DateOrder::MonthFirst) => month_first.or(day_first),
        None if day_first == month_first => day_first,
        None => day_first.xor(month_first),
    }?;
    Some(if clock.time == Time::midnight() {
        date.to_string()
    } else {
        date.to_datetime(clock.time).to_string()
    })
}

#[derive(Debug, PartialEq)]
pub struct PossibleDate {
    /// `None` for a text such as `1-Mar`, `3/1` or `MARCH1`.
    pub short_year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub time: Time,
}

/// Each date that a spreadsheet could take `text` for, with the day first and then with the month first.
pub fn possible_dates(text: &str) -> Vec<PossibleDate> {
    if text.len() > 30 || !text.contains(|character: char| character.is_ascii_digit()) {
        return Vec::new();
    }
    let name_end = text.find(|character: char| !character.is_ascii_alphabetic()).unwrap_or(0);
    let spaced = format!("{} {}", &text[..name_end], &text[name_end..]);
    let short_year =
        spaced.rsplit_once(['/', '-', '.']).map(|(start, year)| format!("{start}/20{year}"));
    let in_leap_year = format!("{spaced}/2024");
    for (spelling, has_year) in
        [(Some(spaced), true), (Some(in_leap_year), false), (short_year, true)]
    {
        if let Some((Dates::ByOrder { day_first, month_first, .. }, clock)) =
            spelling.and_then(|text| parse(text.trim(), &TimeZone::UTC))
        {
            let dates = day_first.into_iter().chain(month_first);
            let possible = |date: Date| PossibleDate {
                short_year: has_year.then_some(date.year() % 100),
                month: date.month(),
                day: date.day(),
                time: clock.time,
            };
            return dates.map(possible).collect();
        }
    }
    Vec::new()
}

/// The date and time in the form that a field of `kind` stores.
fn to_value(date: Date, clock: Clock, kind: Kind, rule: &Rule) -> Result<Value, String> {
    let instant = || match clock.offset {
        _ if date.year() == 9999 => Err("which is too far in the future"),
        Some(offset) => offset.to_timestamp(date.to_datetime(clock.time)).map_err(|_| NOT_A_DATE),
        None => {
            rule.zone.to_ambiguous_timestamp(date.to_datetime(clock.time)).unambiguous().map_err(
                |_| "which is skipped or repeated when the clocks change; give it a UTC offset",
            )
        }
    };
    Ok(Value::Text(match kind {
        Kind::DateTime => format_compact!("{:.3}", instant()?),
        Kind::LocalTime if clock.offset.is_none() => {
            format_compact!("{:.3}", date.to_datetime(clock.time))
        }
        Kind::LocalTime if rule.settings.timezone.is_some() => {
            format_compact!("{:.3}", rule.zone.to_datetime(instant()?))
        }
        Kind::LocalTime => return Err(ZONE_NOT_SET.to_owned()),
        _ if clock.offset.is_some() && rule.settings.timezone.is_some() => {
            rule.zone.to_datetime(instant()?).date().to_compact_string()
        }
        _ => date.to_compact_string(),
    }))
}

/// Reads `text` by the field's `date_format`.
fn parse_with_format(text: &str, format: &str, rule: &Rule) -> Option<(Date, Clock)> {
    let millis = match format {
        "unix" => text.parse::<f64>().ok()? * 1000.0,
        "unix_ms" => text.parse().ok()?,
        "excel" => return from_serial(text.replace(',', ".").parse().ok()?),
        _ => {
            let (parsed, clock) = if let Ok(parsed) = strtime::parse(format, text) {
                let clock =
                    Clock { time: parsed.to_time().unwrap_or_default(), offset: parsed.offset() };
                (parsed, clock)
            } else if rule.field.holds() != Kind::Date || rule.typecast {
                // A format that gives only the date also applies to a text that has a time after its date.
                let (date, clock) = split_clock(text, &rule.zone)?;
                (strtime::parse(format, &*date).ok()?, clock)
            } else {
                return None;
            };
            return Some((parsed.to_date().ok().filter(|date| date.year() >= 1000)?, clock));
        }
    };
    if !millis.is_finite() {
        return None;
    }
    let instant = Timestamp::from_millisecond(millis.round() as i64).ok()?;
    let utc = Offset::UTC.to_datetime(instant);
    Some((utc.date(), Clock { time: utc.time(), offset: Some(Offset::UTC) }))
}

/// Reads a spreadsheet's count of days. Spreadsheets disagree about the days before March 1900.
fn from_serial(days: f64) -> Option<(Date, Clock)> {
    if !(61.0..2_958_466.0).contains(&days) {
        return None;
    }
    // A serial is often exported with too few decimals for fractions of a second.
    let elapsed = jiff::SignedDuration::from_secs((days * 86_400.0).round() as i64);
    let moment = jiff::civil::date(1899, 12, 30).at(0, 0, 0, 0).checked_add(elapsed).ok()?;
    Some((moment.date(), Clock { time: moment.time(), offset: None }))
}

fn parse(text: &str, zone: &TimeZone) -> Option<(Dates, Clock)> {
    let (date, clock) = split_clock(text, zone)?;
    Some((parse_date(&date)?, clock))
}

impl Dates {
    fn sure(date: Option<Date>) -> Self {
        Self::ByOrder { day_first: date, month_first: date, usual: None }
    }

    fn is_same_in_both_orders(&self) -> bool {
        matches!(self, Self::ByOrder { day_first, month_first, .. } if day_first == month_first)
    }
}

/// One of the three words of a date, classified by its spelling alone.
#[derive(Clone, Copy)]
enum DateComponent {
    /// Four digits.
    Year(i16),
    /// A month that is given by its name, as a number from 1 to 12.
    NamedMonth(i8),
    /// One or two digits, which could be a day, a month or a short year.
    ShortNumber(i8),
}

/// Reads a date with no time, in any usual spelling.
fn parse_date(text: &str) -> Option<Dates> {
    use DateComponent::{NamedMonth, ShortNumber, Year};
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Dates::sure(
            Date::strptime("%Y%m%d", text).ok().filter(|date| (1900..2200).contains(&date.year())),
        ));
    }
    let words = text
        .split([' ', '/', '-', '.', ',', '年', '月', '日', '년', '월', '일'])
        .filter(|word| !word.is_empty());
    let mut components =
        words.filter(|word| index_of_name(ENGLISH_WEEKDAYS, word).is_none()).map(parse_component);
    let date = |year, month, day| Date::new(year, month, day).ok();
    match (components.next()??, components.next()??, components.next()??, components.next()) {
        (Year(year), ShortNumber(month) | NamedMonth(month), ShortNumber(day), None)
        | (ShortNumber(day), NamedMonth(month), Year(year), None)
        | (NamedMonth(month), ShortNumber(day), Year(year), None) => {
            Some(Dates::sure(date(year, month, day)))
        }
        (ShortNumber(left), ShortNumber(middle), Year(year), None) => {
            // A date that is written with dots conventionally has the day first.
            let usual = text.contains('.').then_some(DateOrder::DayFirst);
            Some(Dates::ByOrder {
                day_first: date(year, middle, left),
                month_first: date(year, left, middle),
                usual,
            })
        }
        (ShortNumber(_) | NamedMonth(_), ShortNumber(_) | NamedMonth(_), ShortNumber(_), None) => {
            Some(Dates::ShortYear)
        }
        _ => None,
    }
}

fn parse_component(word: &str) -> Option<DateComponent> {
    if let Some(month) = index_of_name(ENGLISH_MONTHS, word) {
        return Some(DateComponent::NamedMonth(month as i8 + 1));
    }
    let digits = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|suffix| word.strip_suffix(suffix))
        .unwrap_or(word);
    match (digits.len(), digits.bytes().all(|byte| byte.is_ascii_digit())) {
        (1 | 2, true) => digits.parse().ok().map(DateComponent::ShortNumber),
        (4, true) => digits.parse().ok().filter(|year| *year > 0).map(DateComponent::Year),
        _ => None,
    }
}

/// The index of the name that `word` spells out, or abbreviates to three letters or more.
fn index_of_name(names: &[&str], word: &str) -> Option<usize> {
    if word.len() < 3 || word.starts_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    names.iter().position(|name| {
        name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_date(text: &str) -> Option<Date> {
        match parse(text, &TimeZone::UTC)?.0 {
            Dates::ByOrder { day_first, month_first, .. } if day_first == month_first => day_first,
            Dates::ByOrder { day_first, month_first, .. } => day_first.xor(month_first),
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
            "2026-01-31 10:00 IST",
        ] {
            assert_eq!(only_date(text), None, "{text}");
        }
    }
}
