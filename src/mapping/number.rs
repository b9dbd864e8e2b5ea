//! Numbers as people write them: grouped, with either decimal mark, with a currency sign.

use super::format::Reading;
use crate::config::Decimal;
use crate::model::Value;

const NOT_A_NUMBER: &str = "which is not a number";

pub fn read(text: &str, decimal: Option<Decimal>) -> Result<Reading, String> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if !unsigned.is_empty() && is_digits(unsigned) {
        return exact(text).map(Reading::Sure);
    }
    let (is_negative, figure) = undress(text).ok_or(NOT_A_NUMBER)?;
    let with =
        |mark, group| literal(is_negative, figure, mark, group).map(|it| exact(&it)).transpose();
    let reading = match decimal {
        Some(Decimal::Point) => with('.', ',')?.map(Reading::Sure),
        Some(Decimal::Comma) => with(',', '.')?.map(Reading::Sure),
        None => Reading::of(with('.', ',')?, with(',', '.')?, None),
    };
    reading.ok_or_else(|| NOT_A_NUMBER.to_owned())
}

/// The value of a literal such as `-1.25e3`, provided that a 64-bit float keeps all of its digits.
pub fn exact(literal: &str) -> Result<Value, String> {
    let number: f64 = literal.parse().map_err(|_| NOT_A_NUMBER)?;
    if literal.len() <= 15 && !literal.contains(['e', 'E']) {
        return Ok(Value::number(number));
    }
    let digits = significant(literal);
    let is_kept = digits.is_empty()
        || (number.is_normal()
            && (digits.len() <= 15 || number.abs() <= 2f64.powi(53))
            && digits.len() <= 767
            && (significant(&format!("{number:e}")) == digits
                || significant(&format!("{number:.*e}", digits.len() - 1)) == digits));
    if is_kept {
        Ok(Value::number(number))
    } else {
        Err("which Airtable cannot hold exactly; round it, or use a text field".to_owned())
    }
}

fn significant(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// The sign and the bare figure of, for instance, `-$1,200`, `(12.50)` or `12,5 €`.
fn undress(text: &str) -> Option<(bool, &str)> {
    let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let text = bracketed.unwrap_or(text);
    let start = text.find(|it: char| it.is_ascii_digit() || it == '.' || it == ',')?;
    let end = text.rfind(|it: char| it.is_ascii_digit())? + 1;
    let (figure, prefix, suffix) = (text.get(start..end)?, &text[..start], &text[end..]);
    let is_minus = |it: char| matches!(it, '-' | '−' | '–');
    let minuses = prefix.matches(is_minus).count() + usize::from(bracketed.is_some());
    let prefix = prefix.trim_matches(|it: char| is_minus(it) || it == '+' || it.is_whitespace());
    let suffix = suffix.trim();
    let is_plain = (prefix.is_empty()
        && (suffix.is_empty() || suffix == "%" || is_currency(suffix)))
        || (is_currency(prefix) && suffix.is_empty());
    (is_plain && minuses <= 1).then_some((minuses == 1, figure))
}

fn is_currency(sign: &str) -> bool {
    const CODES: &str = "US$ CA$ AU$ NZ$ HK$ C$ A$ R$ S$ kr kr. zł Kč Ft USD EUR GBP CHF JPY CNY \
                         CAD AUD NZD INR BRL MXN SEK NOK DKK PLN CZK HUF ZAR SGD HKD KRW";
    matches!(sign, "$" | "€" | "£" | "¥" | "₹" | "₩" | "₽" | "₺" | "₪" | "₫" | "₱" | "₦" | "฿")
        || (!sign.is_empty() && CODES.split(' ').any(|code| code == sign))
}

/// `figure` as a plain literal, if it is well formed with this decimal `mark` and `group` mark.
fn literal(is_negative: bool, figure: &str, mark: char, group: char) -> Option<String> {
    let (mantissa, exponent) = figure.split_at(figure.find(['e', 'E']).unwrap_or(figure.len()));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_gap = |it: char| it == group || it.is_whitespace() || matches!(it, '\'' | '’');
    let is_sound = is_digits(fraction)
        && (is_digits(whole) || (exponent.is_empty() && is_grouped(whole.split(is_gap))));
    if !is_sound {
        return None;
    }
    let mut literal = String::with_capacity(figure.len() + 2);
    literal.extend(is_negative.then_some('-'));
    literal.extend(whole.chars().filter(char::is_ascii_digit));
    literal.extend([".", fraction, exponent]);
    Some(literal)
}

/// In threes, or in twos before the last three as in India.
fn is_grouped<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let sized = |group: &str, sizes: std::ops::RangeInclusive<usize>| {
        is_digits(group) && sizes.contains(&group.len())
    };
    sized(first, 1..=3)
        && !first.starts_with('0')
        && sized(last, 3..=3)
        && groups.all(|it| sized(it, 2..=3))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Option<f64> {
        match read(text, None).ok()? {
            Reading::Sure(Value::Number(number)) | Reading::Only(_, Value::Number(number)) => {
                Some(number.0)
            }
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
