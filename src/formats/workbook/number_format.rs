//! The number formats that change what a cell says, and not only how it looks.

use ssfmt::ast::{DatePart, DigitPlaceholder, FormatPart};

use crate::model::{Datum, Facet};
use crate::text::significant_digits;

pub enum NumberFormat {
    /// Shows a fraction as a percentage.
    Percent,
    /// Shows the number as it is, with a `%` sign after it.
    PercentLabel,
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
        let is_percent_sign = |part: &FormatPart| matches!(part, FormatPart::Literal(text) | FormatPart::EscapedLiteral(text) if text.contains('%'));
        // With conditions, other numbers may have another unit.
        let has_one_unit =
            !format.has_condition() || format.sections().iter().all(ssfmt::Section::has_percent);
        if parts.contains(&FormatPart::Percent) && has_one_unit {
            Some(Self::Percent)
        } else if parts.iter().any(is_percent_sign) && has_one_unit {
            Some(Self::PercentLabel)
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
            Self::Percent => Datum::Number(significant_digits(number * 100.0) + "%"),
            Self::PercentLabel => {
                stored.with_facet(Facet::Number, Datum::Number(significant_digits(number) + "%"))
            }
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
