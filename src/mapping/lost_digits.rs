//! Long numbers whose last digits a spreadsheet has dropped.

use bigdecimal::BigDecimal;

/// How many digits of a number a spreadsheet keeps.
const KEPT_DIGITS: usize = 15;

/// Whether `text` is like `4.00638E+12`. A spreadsheet saves a number of 12 digits or more in that form.
pub fn is_abbreviated(text: &str) -> bool {
    abbreviation(text).is_some()
}

/// Whether `text` is abbreviated, or is a long number that ends in zeros after a spreadsheet's last digit.
pub fn may_have_lost_digits(text: &str) -> bool {
    match text.as_bytes() {
        [b'0'..=b'9', .., b'+', _, _] => is_abbreviated(text),
        [b'0'..=b'9', .., b'0'] => kept_digits(text).is_some(),
        _ => false,
    }
}

/// Whether `text` is what is left of `original`, and is a different number.
pub fn is_remnant_of(text: &str, original: &str) -> bool {
    let original = original.trim_start_matches(['+', '0']);
    if let Some(kept) = kept_digits(text) {
        return original != text
            && original.len() == text.len()
            && original.starts_with(kept)
            && is_digits(original);
    }
    let (Some((number, step)), Some(original)) =
        (abbreviation(text), crate::text::exact_decimal(original))
    else {
        return false;
    };
    original
        .parse::<BigDecimal>()
        .is_ok_and(|original| original != number && (original - number).abs().double() <= step)
}

/// The number in an abbreviated text, and the value of one step in its last digit.
fn abbreviation(text: &str) -> Option<(BigDecimal, BigDecimal)> {
    let (mantissa, exponent) = text.rsplit_once('+')?;
    let mantissa = mantissa.strip_suffix(['E', 'e'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent: u8 = exponent.parse().ok()?;
    let missing =
        usize::from(exponent).checked_sub(fraction.len()).filter(|missing| *missing > 0)?;
    if whole.len() != 1 || !is_digits(whole) || !is_digits(fraction) || exponent < 11 {
        return None;
    }
    Some((
        format!("{whole}{fraction}e{missing}").parse().ok()?,
        format!("1e{missing}").parse().ok()?,
    ))
}

/// The first digits of a number that has only zeros after them.
fn kept_digits(text: &str) -> Option<&str> {
    let (kept, rest) = text.split_at_checked(KEPT_DIGITS)?;
    (!rest.is_empty() && rest.bytes().all(|byte| byte == b'0') && is_digits(kept)).then_some(kept)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
