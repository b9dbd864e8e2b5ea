//! The number formats that change what a cell says, and not only how it looks.

use ssfmt::ast::{DatePart, DigitPlaceholder, FormatPart};

use crate::model::{Datum, Facet};
use crate::text::significant_digits;

pub enum NumberFormat {
    /// Shows the number times this factor, with a `%` sign. The factor is 1 if the sign is only a label.
    Percent(f64),
    /// Shows the number in thousands or millions, with no label that says so.
    Divided(f64),
    /// Pads the number with zeros, as for a postal code.
    Padded(ssfmt::NumberFormat),
    /// Hides the time of day.
    DateOnly,
}

impl NumberFormat {
    /// `None` if the format changes nothing, or cannot be read.
    pub fn of(code: &str) -> Option<Self> {
        let format = ssfmt::NumberFormat::parse(code).ok()?;
        let parts = &format.sections().first()?.parts;
        if format.is_date_format() {
            let is_time = |part: &FormatPart| {
                use DatePart::{Hour, Hour2, Minute, Minute2, Second, Second2};
                matches!(
                    part,
                    FormatPart::DatePart(Hour | Hour2 | Minute | Minute2 | Second | Second2)
                        | FormatPart::Elapsed(_)
                )
            };
            return (!parts.iter().any(is_time)).then_some(Self::DateOnly);
        }
        let has_label = |is_sought: fn(char) -> bool| {
            parts.iter().any(|part| matches!(part, FormatPart::Literal(text) | FormatPart::EscapedLiteral(text) if text.contains(is_sought)))
        };
        let after_digits = parts.iter().rposition(|part| matches!(part, FormatPart::Digit(_)))? + 1;
        let thousands = parts[after_digits..]
            .iter()
            .take_while(|part| **part == FormatPart::ThousandsSeparator)
            .count();
        if parts.contains(&FormatPart::Percent) {
            Some(Self::Percent(100.0))
        } else if has_label(|character| character == '%') {
            Some(Self::Percent(1.0))
        } else if thousands > 0 {
            // `1.5M` is the stored number, while a bare `1,500` stands under a heading such as "in thousands".
            (!has_label(char::is_alphabetic))
                .then(|| Self::Divided(1000_f64.powi(thousands as i32)))
        } else {
            format
                .sections()
                .iter()
                .any(|section| pads(&section.parts))
                .then_some(Self::Padded(format))
        }
    }

    /// The format that a workbook refers to by `id`, if it defines no code for that id.
    pub fn built_in(id: u16) -> Option<Self> {
        Self::of(ssfmt::format_code_from_id(id.into())?)
    }

    pub fn apply(&self, number: f64) -> Datum {
        let stored = Datum::Number(significant_digits(number));
        match self {
            Self::Percent(factor) => Datum::Number(significant_digits(number * factor) + "%"),
            Self::Divided(divisor) => stored
                .with_facet(Facet::Number, Datum::Number(significant_digits(number / divisor))),
            // The format would round a fraction away.
            Self::Padded(format) if number.fract() == 0.0 && (0.0..1e15).contains(&number) => {
                let shown = format.format(number, &ssfmt::FormatOptions::default());
                Datum::Text(shown.into()).with_facet(Facet::Number, stored)
            }
            Self::Padded(_) | Self::DateOnly => stored,
        }
    }
}

/// Whether the section asks for at least two digits before any decimal point.
fn pads(parts: &[FormatPart]) -> bool {
    let whole = parts.iter().take_while(|part| {
        !matches!(part, FormatPart::DecimalPoint | FormatPart::Scientific { .. })
    });
    let is_amount = parts
        .iter()
        .any(|part| matches!(part, FormatPart::ThousandsSeparator | FormatPart::Scientific { .. }));
    !is_amount
        && whole.filter(|part| **part == FormatPart::Digit(DigitPlaceholder::Zero)).count() > 1
}
