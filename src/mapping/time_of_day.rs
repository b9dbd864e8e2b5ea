//! The time of day that follows a date, with its offset from UTC.

use std::borrow::Cow;

use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZone};

/// The abbreviations of time zones that have only one usual meaning, with their offsets in minutes.
/// `CST`, `IST` and `BST`, among others, have several.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32); 29] = [
    ("UTC", 0), ("UT", 0), ("GMT", 0),
    ("EST", -300), ("EDT", -240), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420),
    ("AKST", -540), ("AKDT", -480), ("HST", -600),
    ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("EET", 120), ("EEST", 180), ("MSK", 180),
    ("HKT", 480), ("SGT", 480), ("JST", 540), ("AWST", 480), ("ACST", 570), ("ACDT", 630),
    ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
];

/// The default is midnight with no offset.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub time: Time,
    pub offset: Option<Offset>,
}

/// The date's text, and a time such as `14:30`, `2:30 pm EDT` or `14:30:00.250+01:00` if there is one.
/// An abbreviation with several meanings is accepted only if `zone` uses it.
pub fn split_clock<'a>(text: &'a str, zone: &TimeZone) -> Option<(Cow<'a, str>, Clock)> {
    let Some(colon) = text.find(':') else { return Some((text.into(), Clock::default())) };
    let date = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit());
    let rest = &text[date.len()..];
    let end =
        rest.find(|character: char| !character.is_ascii_digit() && !":.,".contains(character));
    let (digits, rest) = rest.split_at(end.unwrap_or(rest.len()));
    let mut time: Time =
        if digits.find(':') == Some(1) { format!("0{digits}").parse() } else { digits.parse() }
            .ok()?;
    let mut date = Cow::Borrowed(date.trim_end_matches([' ', ',', 'T']).trim_end_matches(" at"));

    let rest = rest.trim_start().to_ascii_uppercase().replace('.', "");
    let mut rest = rest.as_str();
    if let Some((half @ ("AM" | "PM"), after)) = rest.split_at_checked(2) {
        if !(1..=12).contains(&time.hour()) {
            return None;
        }
        let hour = time.hour() % 12 + if half == "PM" { 12 } else { 0 };
        time = time.with().hour(hour).build().ok()?;
        rest = after.trim_start();
    }
    // Unix's `date` puts the year last: `Mon Apr 21 06:00:00 EDT 2025`.
    let (before, year) = rest.rsplit_once(' ').unwrap_or(("", rest));
    if year.len() == 4 && year.bytes().all(|byte| byte.is_ascii_digit()) {
        date = format!("{date} {year}").into();
        rest = before;
    }
    let offset = if rest.is_empty() { None } else { Some(offset(rest, zone)?) };
    Some((date, Clock { time, offset }))
}

/// Reads `EDT`, `+01:00` or `GMT+1`, in upper case.
fn offset(text: &str, zone: &TimeZone) -> Option<Offset> {
    let shift = text.trim_start_matches("UTC").trim_start_matches("GMT").trim_start();
    let Some((sign @ ("+" | "-"), shift)) = shift.split_at_checked(1) else {
        let usual = || {
            Offset::from_seconds(ABBREVIATIONS.iter().find(|(name, _)| *name == text)?.1 * 60).ok()
        };
        return if text == "Z" { Some(Offset::UTC) } else { offset_in(zone, text).or_else(usual) };
    };
    // A name may follow, as in `-0400 (Eastern Daylight Time)`, `+01:00[Europe/Oslo]` or `+0000 UTC`.
    let (shift, name) = shift.split_at(shift.find([' ', '[']).unwrap_or(shift.len()));
    let name = name.trim_start();
    let is_name = name.starts_with(['(', '['])
        || (!matches!(name, "AM" | "PM" | "BC")
            && name.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let (hours, minutes) = match shift.split_once(':') {
        Some((hours, minutes)) => (hours, minutes.strip_suffix(":00").unwrap_or(minutes)),
        None if shift.len() > 2 => shift.split_at_checked(shift.len() - 2)?,
        None => (shift, "00"),
    };
    let is_well_formed = is_name
        && minutes.len() == 2
        && hours.bytes().chain(minutes.bytes()).all(|byte| byte.is_ascii_digit());
    let (hours, minutes): (i32, i32) = (hours.parse().ok()?, minutes.parse().ok()?);
    if !is_well_formed || hours > 15 || minutes > 59 {
        return None;
    }
    Offset::from_seconds((hours * 60 + minutes) * if sign == "-" { -60 } else { 60 }).ok()
}

/// The offset that `abbreviation` stands for in `zone`, in winter or in summer.
fn offset_in(zone: &TimeZone, abbreviation: &str) -> Option<Offset> {
    [1, 7].into_iter().find_map(|month| {
        let instant = zone.to_timestamp(DateTime::new(2025, month, 15, 12, 0, 0, 0).ok()?).ok()?;
        let info = zone.to_offset_info(instant);
        (info.abbreviation() == abbreviation).then(|| info.offset())
    })
}
