//! Numbers as people write them: grouped, with either decimal mark, with a currency sign.

use std::borrow::Cow;

use super::format::{PERCENT, ParsedValue};
use crate::model::{Kind, Value};
use crate::settings::{DecimalMark, FieldSettings, Percent};
use crate::text::exact_decimal;

const NOT_A_NUMBER: &str = "which is not a number";

/// Currency signs and codes, each with the currency that it counts as when a column is checked for
/// mixed currencies.
const CURRENCIES: [(&str, &str); 48] = [
    ("US$", "$"),
    ("USD", "$"),
    ("CA$", "CAD"),
    ("C$", "CAD"),
    ("CAD", "CAD"),
    ("AU$", "AUD"),
    ("A$", "AUD"),
    ("AUD", "AUD"),
    ("NZ$", "NZD"),
    ("NZD", "NZD"),
    ("HK$", "HKD"),
    ("HKD", "HKD"),
    ("R$", "BRL"),
    ("BRL", "BRL"),
    ("S$", "SGD"),
    ("SGD", "SGD"),
    ("$", "$"),
    ("€", "€"),
    ("EUR", "€"),
    ("£", "£"),
    ("GBP", "£"),
    ("¥", "¥"),
    ("JPY", "¥"),
    ("CNY", "¥"),
    ("₹", "₹"),
    ("INR", "₹"),
    ("₩", "₩"),
    ("KRW", "₩"),
    ("kr.", "kr"),
    ("kr", "kr"),
    ("SEK", "kr"),
    ("NOK", "kr"),
    ("DKK", "kr"),
    ("zł", "zł"),
    ("PLN", "zł"),
    ("Kč", "Kč"),
    ("CZK", "Kč"),
    ("Ft", "Ft"),
    ("HUF", "Ft"),
    ("CHF", "CHF"),
    ("MXN", "MXN"),
    ("ZAR", "ZAR"),
    ("₽", "₽"),
    ("₺", "₺"),
    ("₪", "₪"),
    ("₫", "₫"),
    ("₱", "₱"),
    ("฿", "฿"),
];

/// `is_literal` is whether the source's format already says that this is a number, as JSON does.
pub fn read(
    text: &str,
    is_literal: bool,
    kind: Kind,
    settings: &FieldSettings,
) -> Result<ParsedValue, String> {
    let text = &*with_ascii_digits(text);
    let exact = |literal: &str| match kind {
        Kind::Decimal => exact_decimal(literal)
            .map(|digits| Value::text(&digits))
            .ok_or_else(|| NOT_A_NUMBER.to_owned()),
        _ => exact(literal),
    };
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_plain = is_literal || (!unsigned.is_empty() && is_digits(unsigned));
    if is_plain && kind != Kind::Percent && !text.ends_with('%') {
        return exact(text).map(ParsedValue::Sure);
    }
    // Most other numbers are like `12.50`, whose point cannot separate thousands.
    let has_sure_point = unsigned.split_once('.').is_some_and(|(whole, fraction)| {
        !whole.is_empty()
            && !matches!(fraction.len(), 0 | 3)
            && is_digits(whole)
            && is_digits(fraction)
    });
    if has_sure_point && kind != Kind::Percent && settings.decimal.is_none() {
        return exact(text).map(|value| ParsedValue::Only(DecimalMark::Point.into(), value));
    }
    let figure = Figure::of(text).ok_or(NOT_A_NUMBER)?;
    let in_points =
        kind == Kind::Percent && (figure.is_percent || settings.percent == Some(Percent::Points));
    let value = |literal: String| exact(&if in_points { hundredth(&literal) } else { literal });
    let read_with = |mark: DecimalMark| figure.literal(mark).map(value).transpose();
    let known_mark = if is_plain { Some(DecimalMark::Point) } else { settings.decimal };
    let parsed = match known_mark {
        Some(mark) => read_with(mark)?.map(ParsedValue::Sure),
        None => ParsedValue::in_both_conventions(None, read_with)?,
    };
    let parsed = parsed.ok_or(NOT_A_NUMBER)?;
    // A column whose values are all between -1 and 1 is read as fractions, which is how Airtable and
    // spreadsheets store percentages.
    let is_fraction = match &parsed {
        ParsedValue::Sure(Value::Number(number)) | ParsedValue::Only(_, Value::Number(number)) => {
            number.abs() <= 1.0
        }
        _ => false,
    };
    if kind == Kind::Percent && !figure.is_percent && settings.percent.is_none() && !is_fraction {
        return Ok(ParsedValue::NeedsSetting {
            why: "has no % sign, and could be points or a fraction",
            setting: PERCENT,
        });
    }
    Ok(parsed)
}

/// Converts the full-width digits and signs that East Asian keyboards type.
fn with_ascii_digits(text: &str) -> Cow<'_, str> {
    let narrow = |character: char| match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xFEE0).unwrap_or(character),
        other => other,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(narrow).collect() }
}

/// Why a text gives no number. It prints as the end of "the column holds `x`, …".
pub enum LiteralError {
    NotANumber,
    /// The text is a different number with a decimal point than with a decimal comma.
    Ambiguous {
        with_point: String,
        with_comma: String,
    },
}

impl std::fmt::Display for LiteralError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotANumber => f.write_str(NOT_A_NUMBER),
            Self::Ambiguous { with_point, with_comma } => {
                write!(f, "which could be {with_point} or {with_comma}; say which with `decimal`")
            }
        }
    }
}

/// `text` as a plain literal such as `-1249.5`, read without the evidence of a column. `10%` is 0.1.
pub fn literal_of(
    text: &str,
    decimal: Option<DecimalMark>,
    has_decimal_point: bool,
) -> Result<String, LiteralError> {
    let text = &*with_ascii_digits(text);
    let figure = Figure::of(text).ok_or(LiteralError::NotANumber)?;
    let literal = match decimal {
        Some(mark) => figure.literal(mark),
        None => match (figure.literal(DecimalMark::Point), figure.literal(DecimalMark::Comma)) {
            (Some(with_point), Some(with_comma))
                if with_point != with_comma && (!has_decimal_point || text.contains(',')) =>
            {
                return Err(LiteralError::Ambiguous { with_point, with_comma });
            }
            (with_point, with_comma) => with_point.or(with_comma),
        },
    };
    let literal = literal.ok_or(LiteralError::NotANumber)?;
    Ok(if figure.is_percent { hundredth(&literal) } else { literal })
}

/// The number and the unit of a text such as `12 kg`. `None` if the word changes the number, as in
/// `12 million`, or gives its sign, as in an account's `12 CR`.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    const NOT_UNITS: [&str; 20] = [
        "k", "m", "mn", "mio", "mrd", "mm", "b", "bn", "tn", "tsd", "dozen", "hundred", "thousand",
        "million", "billion", "trillion", "lakh", "crore", "cr", "dr",
    ];
    let (figure, unit) = text.rsplit_once(' ')?;
    let is_listed = |word: &&str| unit.trim_end_matches('s').eq_ignore_ascii_case(word);
    // `mm` and `ms` are units, while `MM` is a million.
    let is_unit = matches!(unit, "mm" | "ms") || !NOT_UNITS.iter().any(is_listed);
    (is_unit && unit.chars().all(char::is_alphabetic)).then_some((figure, unit))
}

pub fn currency_of(text: &str) -> Option<&'static str> {
    let is_bare = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',' | b'-'));
    if is_bare { None } else { Figure::of(text)?.currency }
}

/// Divides a literal by 100. This changes its exponent, because dividing a float could lose digits.
fn hundredth(literal: &str) -> String {
    match literal
        .split_once(['e', 'E'])
        .map(|(mantissa, exponent)| (mantissa, exponent.parse::<i16>()))
    {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}e{}", i32::from(exponent) - 2),
        _ => format!("{literal}e-2"),
    }
}

/// The value of a literal such as `-1.25e3`, provided that a 64-bit float keeps all of its digits.
pub fn exact(literal: &str) -> Result<Value, String> {
    let number: f64 = literal.parse().map_err(|_| NOT_A_NUMBER)?;
    if literal.len() <= 15 && !literal.contains(['e', 'E']) {
        return Ok(Value::number(number));
    }
    let digits = significant(literal);
    let is_exact = digits.is_empty()
        || (number.is_normal()
            && (digits.len() <= 15 || number.abs() <= 2f64.powi(53))
            && digits.len() <= 767
            && (significant(&format!("{number:e}")) == digits
                || significant(&format!("{number:.*e}", digits.len() - 1)) == digits));
    if is_exact {
        Ok(Value::number(number))
    } else {
        Err("which a number field cannot hold exactly; round it, or use a text field".to_owned())
    }
}

/// The significant digits of a literal: no sign, point, exponent, or leading or trailing zeros.
fn significant(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// A number such as `-$1,200`, `(12.50)` or `12,5 %`, taken apart.
struct Figure<'a> {
    is_negative: bool,
    digits: &'a str,
    currency: Option<&'static str>,
    is_percent: bool,
}

impl<'a> Figure<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let mut minuses = usize::from(bracketed.is_some());
        let mut strip_sign = |text: &'a str| {
            const MINUSES: [char; 3] = ['-', '−', '–'];
            let text = match text.strip_suffix(MINUSES) {
                // A price tag's `50,-` is fifty with no cents, while an account's `50.00-` is negative.
                Some(rest) => rest.strip_suffix([',', '.']).unwrap_or_else(|| {
                    minuses += 1;
                    rest.trim_end()
                }),
                None => text,
            };
            match text.strip_prefix(MINUSES) {
                Some(rest) => {
                    minuses += 1;
                    rest.trim_start()
                }
                None => text.strip_prefix('+').unwrap_or(text).trim_start(),
            }
        };
        let mut digits = strip_sign(bracketed.unwrap_or(text));
        let mut currency = None;
        let is_percent = digits.ends_with('%');
        let is_digit = |character: char| character.is_ascii_digit();
        if is_percent {
            digits = digits[..digits.len() - 1].trim_end();
        } else if !digits.starts_with(is_digit) || !digits.ends_with(is_digit) {
            let strip = |(sign, name): &(&str, &'static str)| {
                Some((digits.strip_prefix(sign).or(digits.strip_suffix(sign))?, *name))
            };
            // Comparing one byte first rules out most of the signs cheaply.
            let may_match = |(sign, _): &&(&str, &str)| {
                sign.bytes().next() == digits.bytes().next()
                    || sign.bytes().next_back() == digits.bytes().next_back()
            };
            if let Some((rest, name)) = CURRENCIES.iter().filter(may_match).find_map(strip) {
                let rest = rest.trim();
                // A spreadsheet's accounting format puts the sign first, as in `$ (12.50)`.
                let inner = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
                digits = strip_sign(inner.unwrap_or(rest));
                minuses += usize::from(inner.is_some());
                currency = Some(name);
            }
        }
        (minuses <= 1 && digits.ends_with(is_digit)).then_some(Self {
            is_negative: minuses == 1,
            digits,
            currency,
            is_percent,
        })
    }

    /// The number as a plain literal, or `None` if it is not well formed with this decimal mark.
    fn literal(&self, decimal_mark: DecimalMark) -> Option<String> {
        let (mark, group_mark) = match decimal_mark {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        let (mantissa, exponent) =
            self.digits.split_at(self.digits.find(['e', 'E']).unwrap_or(self.digits.len()));
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        let is_group_separator = |character: char| {
            character == group_mark || character.is_whitespace() || matches!(character, '\'' | '’')
        };
        let is_well_formed = is_digits(fraction)
            && (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok())
            && !(whole.is_empty() && fraction.is_empty())
            && (is_digits(whole)
                || (exponent.is_empty() && is_grouped(whole.split(is_group_separator))));
        if !is_well_formed {
            return None;
        }
        let mut literal = String::with_capacity(self.digits.len() + 2);
        if self.is_negative {
            literal.push('-');
        }
        literal.extend(whole.chars().filter(char::is_ascii_digit));
        if !fraction.is_empty() {
            literal.push('.');
            literal.push_str(fraction);
        }
        literal.push_str(exponent);
        Some(literal)
    }
}

/// Whether the digits are grouped in threes, or in twos before the last three, as in India.
fn is_grouped<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let has_length = |group: &str, sizes: std::ops::RangeInclusive<usize>| {
        is_digits(group) && sizes.contains(&group.len())
    };
    has_length(first, 1..=3)
        && !first.starts_with('0')
        && has_length(last, 3..=3)
        && groups.all(|group| has_length(group, 2..=3))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Option<f64> {
        match read(text, false, Kind::Number, &FieldSettings::default()).ok()? {
            ParsedValue::Sure(Value::Number(number))
            | ParsedValue::Only(_, Value::Number(number)) => Some(number.0),
            other => panic!("{text} reads as {other:?}"),
        }
    }

    #[test]
    fn usual_spellings_give_one_number() {
        let spellings = [
            "1249.5",
            "1,249.5",
            "1.249,5",
            "1 249,5",
            "1\u{202f}249,5",
            "1'249.50",
            "$1249.5",
            "1249,5 €",
            "1.2495e3",
            "1,2495E+03",
            "+1249.5",
            "EUR 1.249,50",
        ];
        for text in spellings {
            assert_eq!(number(text), Some(1249.5), "{text}");
        }
        for text in ["-0.5", "−0,5", "($0.50)", "-$0.5", "$-.5"] {
            assert_eq!(number(text), Some(-0.5), "{text}");
        }
        assert_eq!(number("12,34,567"), Some(1_234_567.0));
        assert_eq!(number("0.125"), Some(0.125));
        assert_eq!((number("kr.50"), number("kr. 50")), (Some(50.0), Some(50.0)));
    }

    #[test]
    fn other_text_is_no_number() {
        let texts = [
            "n/a", "NaN", "inf", "#DIV/0!", "-", "kg", "12 kg", "5k", "1.2.3", "1,23,4", "12 34",
            "--5", "1e", "1e999", "1e-999", "1-2", "3/4", "0x10", "$", "5.e", "1e5e5",
        ];
        for text in texts {
            assert_eq!(number(text), None, "{text}");
        }
    }

    #[test]
    fn digits_are_never_lost() {
        assert_eq!(number("9007199254740991"), Some(9_007_199_254_740_991.0));
        assert_eq!(number("0.30000000000000004"), Some(0.1 + 0.2));
        assert_eq!(number("19.989999999999998"), Some(19.99));
        assert_eq!(number("9007199254740993"), None);
        assert_eq!(number("1234567890123456789"), None);
        assert_eq!(number("0.12345678901234567891"), None);
    }
}
