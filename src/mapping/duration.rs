//! Lengths of time, in seconds.

use jiff::{Span, SpanRelativeTo, Unit};

use super::number;
use crate::model::Value;

/// `in_minutes` is whether the field shows hours and minutes only, which settles `1:30`.
pub fn read(text: &str, in_minutes: bool) -> Result<Value, String> {
    let unfit = || "which is not a duration such as 1:30:00, 1h 30m or 5400".to_owned();
    let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let part = |text: &str, below: f64| {
        let is_figure = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        text.parse::<f64>().ok().filter(|number| is_figure && *number < below).ok_or_else(unfit)
    };
    let seconds = match unsigned.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            part(hours, 1e9)? * 3600.0 + part(minutes, 60.0)? * 60.0 + part(seconds, 60.0)?
        }
        [minutes, seconds] if seconds.contains('.') => {
            part(minutes, 1e9)? * 60.0 + part(seconds, 60.0)?
        }
        [hours, minutes] if in_minutes => part(hours, 1e9)? * 3600.0 + part(minutes, 60.0)? * 60.0,
        [_, _] => {
            return Err(
                "which could be hours and minutes, or minutes and seconds; write it as h:mm:ss"
                    .to_owned(),
            );
        }
        [_] if part(unsigned, f64::MAX).is_ok() => return number::exact(text),
        _ => {
            let span: Span = unsigned.to_lowercase().parse().map_err(|_| unfit())?;
            span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).map_err(|_| unfit())?
        }
    };
    Ok(Value::number(sign * (seconds * 1000.0).round() / 1000.0))
}
