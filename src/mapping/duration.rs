//! Lengths of time, in seconds.

use jiff::{Span, SpanRelativeTo, Unit};

use super::number;
use crate::model::Value;

const NOT_A_DURATION: &str = "which is not a duration such as 1:30:00, 1h 30m or 5400";
const DAY: f64 = 86_400.0;

/// `in_minutes` is whether the field shows hours and minutes only, which resolves `1:30`.
pub fn read(text: &str, in_minutes: bool) -> Result<Value, String> {
    let (sign, unsigned) = split_sign(text);
    if decimal(unsigned).is_ok() {
        return number::exact(text);
    }
    let seconds = match text.split_once(" day").filter(|_| text.contains(':')) {
        // In `-1 day, 23:00:00`, as Python and PostgreSQL write it, each part has its own sign.
        Some((days, rest)) => {
            let (day_sign, days) = split_sign(days);
            let (sign, rest) = split_sign(rest.trim_start_matches(['s', ',', ' ', '+']));
            day_sign * whole(days)? * DAY + sign * clock(rest, true)?
        }
        None if text.contains(':') => sign * clock(unsigned, in_minutes)?,
        None => {
            let span: Span = unsigned.to_lowercase().parse().map_err(|_| NOT_A_DURATION)?;
            let unit = (Unit::Second, SpanRelativeTo::days_are_24_hours());
            sign * span.total(unit).map_err(|_| NOT_A_DURATION)?
        }
    };
    Ok(Value::number((seconds * 1000.0).round() / 1000.0))
}

/// The seconds in a text with colons. Only its last part can have a fraction.
fn clock(text: &str, in_minutes: bool) -> Result<f64, &'static str> {
    let below =
        |limit: f64, number: f64| if number < limit { Ok(number) } else { Err(NOT_A_DURATION) };
    Ok(match text.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            let hours = match hours.split_once('.') {
                // .NET writes a day and two hours as `1.02:00:00`.
                Some((days, hours)) if hours.len() == 2 => {
                    whole(days)? * 24.0 + below(24.0, whole(hours)?)?
                }
                _ => whole(hours)?,
            };
            hours * 3600.0 + below(60.0, whole(minutes)?)? * 60.0 + below(60.0, decimal(seconds)?)?
        }
        [minutes, seconds] if seconds.contains('.') => {
            whole(minutes)? * 60.0 + below(60.0, decimal(seconds)?)?
        }
        [hours, minutes] if in_minutes => {
            whole(hours)? * 3600.0 + below(60.0, whole(minutes)?)? * 60.0
        }
        [_, _] => {
            return Err(
                "which could be hours and minutes, or minutes and seconds; write it as h:mm:ss",
            );
        }
        _ => return Err(NOT_A_DURATION),
    })
}

fn split_sign(text: &str) -> (f64, &str) {
    text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest))
}

fn whole(text: &str) -> Result<f64, &'static str> {
    if text.contains('.') || text.len() > 9 { Err(NOT_A_DURATION) } else { decimal(text) }
}

fn decimal(text: &str) -> Result<f64, &'static str> {
    let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    text.parse().ok().filter(|number: &f64| is_numeric && number.is_finite()).ok_or(NOT_A_DURATION)
}
