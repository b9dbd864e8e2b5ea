//! Lengths of time, in seconds.

use jiff::{Span, SpanRelativeTo, Unit};

use super::number;
use crate::model::Value;

/// `in_minutes` is whether the field shows hours and minutes only, which resolves `1:30`.
pub fn read(text: &str, in_minutes: bool) -> Result<Value, String> {
    let not_a_duration = || "which is not a duration such as 1:30:00, 1h 30m or 5400".to_owned();
    let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let component = |text: &str, limit: f64| {
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        text.parse::<f64>()
            .ok()
            .filter(|number| is_numeric && *number < limit)
            .ok_or_else(not_a_duration)
    };
    let seconds = match unsigned.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            component(hours, 1e9)? * 3600.0
                + component(minutes, 60.0)? * 60.0
                + component(seconds, 60.0)?
        }
        [minutes, seconds] if seconds.contains('.') => {
            component(minutes, 1e9)? * 60.0 + component(seconds, 60.0)?
        }
        [hours, minutes] if in_minutes => {
            component(hours, 1e9)? * 3600.0 + component(minutes, 60.0)? * 60.0
        }
        [_, _] => {
            return Err(
                "which could be hours and minutes, or minutes and seconds; write it as h:mm:ss"
                    .to_owned(),
            );
        }
        [_] if component(unsigned, f64::MAX).is_ok() => return number::exact(text),
        _ => {
            let span: Span = unsigned.to_lowercase().parse().map_err(|_| not_a_duration())?;
            span.total((Unit::Second, SpanRelativeTo::days_are_24_hours()))
                .map_err(|_| not_a_duration())?
        }
    };
    Ok(Value::number(sign * (seconds * 1000.0).round() / 1000.0))
}
