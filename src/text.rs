//! Comparing names as people do, and wording lists and counts.

use std::borrow::Cow;
use std::fmt::Display;

use compact_str::{CompactString, ToCompactString, format_compact};
use icu_properties::props::DefaultIgnorableCodePoint;
use icu_properties::{CodePointSetData, CodePointSetDataBorrowed};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// `text` in Unicode NFC, and trimmed of spaces and of the invisible marks that pasting leaves.
pub fn tidy(text: &str) -> Cow<'_, str> {
    // This runs for every cell, and most are ASCII with nothing to trim.
    let bytes = text.as_bytes();
    if bytes.first().is_some_and(u8::is_ascii_graphic)
        && bytes.last().is_some_and(u8::is_ascii_graphic)
        && text.is_ascii()
    {
        return Cow::Borrowed(text);
    }
    let text = text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
    });
    // The first character that can be composed is U+0300, whose first byte is 0xCC.
    if text.bytes().all(|byte| byte < 0xCC) || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// `text` without the characters that cannot be seen, such as soft hyphens and marks of text direction.
pub fn visible(text: &str) -> Cow<'_, str> {
    const IGNORABLE: CodePointSetDataBorrowed<'static> =
        CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let is_invisible = |character: char| match character {
        ' '..='~' => false,
        _ => {
            (character.is_control() && !character.is_whitespace()) || IGNORABLE.contains(character)
        }
    };
    if text.contains(is_invisible) {
        Cow::Owned(tidy(&text.replace(is_invisible, "")).into_owned())
    } else {
        Cow::Borrowed(text)
    }
}

/// The form in which two names that differ only in case, spacing or invisible characters are equal.
pub fn fold(name: &str) -> String {
    visible(&tidy(name)).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The item called `name`: spelled exactly so, or else the only one that differs in case or spacing.
pub fn find_named<'a, T>(
    items: &'a [T],
    name: &str,
    name_of: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    items.iter().find(|item| name_of(item) == name).or_else(|| {
        let folded = fold(name);
        let mut alike = items.iter().filter(|item| fold(name_of(item)) == folded);
        match (alike.next(), alike.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    })
}

/// The name in `known` that is most similar to `name`. `None` if none of them is similar.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let folded = fold(name);
    known
        .map(|candidate| (strsim::jaro_winkler(&folded, &fold(candidate)), candidate))
        .filter(|(similarity, _)| *similarity > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A hint for a `name` that is not among `known`: the most similar name, or else a list of them all.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(name, known.iter().copied()) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None if known.is_empty() => "there are none to choose from".to_owned(),
        // A table has at most 500 fields, so only a broken source has more columns than this.
        None => format!(
            "choose from {}",
            list_up_to(500, &mut known.iter().map(|name| format!("`{name}`")))
        ),
    }
}

/// The first few `items` between commas, then how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    list_up_to(12, &mut items.into_iter().map(|item| item.to_string()))
}

fn list_up_to(limit: usize, items: &mut dyn Iterator<Item = String>) -> String {
    let shown: Vec<String> = items.take(limit).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 record", "2 records".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// At most `limit` characters of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The name or index at the start of a path, such as `.items`, `[0]` or `['a b']`, and the rest of the path.
/// `None` if the path starts with anything else, such as a wildcard or a filter.
pub fn first_path_step(path: &str) -> Option<(&str, &str)> {
    let path = path.strip_prefix('.').unwrap_or(path);
    let Some(bracketed) = path.strip_prefix('[') else {
        let (name, rest) = path.split_at(path.find(['.', '[', ']', '*']).unwrap_or(path.len()));
        return (!name.is_empty()).then_some((name, rest));
    };
    match bracketed.chars().next()? {
        quote @ ('\'' | '"') => {
            let (name, rest) = bracketed[1..].split_once(quote)?;
            Some((name, rest.strip_prefix(']')?))
        }
        _ => bracketed.split_once(']').filter(|(index, _)| {
            !index.is_empty() && index.bytes().all(|byte| byte.is_ascii_digit())
        }),
    }
}

/// All the names and indexes of a path such as `$.data['items'][*].sku`. Wildcards are skipped.
pub fn path_steps(path: &str) -> impl Iterator<Item = &str> {
    let mut steps = Vec::new();
    let mut rest = path.strip_prefix('$').unwrap_or(path);
    while let Some(next) = rest.chars().next() {
        match first_path_step(rest) {
            Some((step, after)) => {
                steps.push(step.trim_matches(['\'', '"']));
                rest = after;
            }
            None => rest = &rest[next.len_utf8()..],
        }
    }
    steps.into_iter()
}

/// A float to the 15 digits that spreadsheets show, which hides the noise of binary arithmetic.
/// A whole number keeps all of its digits.
pub fn significant_digits(number: f64) -> CompactString {
    // Most numbers in a workbook are whole, and an integer is much quicker to print than a float.
    if number.fract() == 0.0 && (1.0..1e15).contains(&number.abs()) {
        return (number as i64).to_compact_string();
    }
    let short = format_compact!("{number}");
    if short.len() <= 15 || number.fract() == 0.0 {
        return short;
    }
    format!("{number:.14e}").parse::<f64>().map_or(short, |rounded| format_compact!("{rounded}"))
}

/// A length of time as `h:mm:ss`, with its milliseconds if it has any.
pub fn clock(seconds: f64) -> CompactString {
    let sign = if seconds < 0.0 { "-" } else { "" };
    let millis = (seconds.abs() * 1000.0).round() as u64;
    let clock = format_compact!(
        "{sign}{}:{:02}:{:02}",
        millis / 3_600_000,
        millis / 60_000 % 60,
        millis / 1000 % 60
    );
    if millis.is_multiple_of(1000) {
        clock
    } else {
        format_compact!("{clock}.{:03}", millis % 1000)
    }
}

/// A length of time as the config and the command line write it, such as `90d` or `12h`.
pub fn parse_span(text: &str) -> Option<std::time::Duration> {
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// A timestamp as messages show it.
pub fn moment(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// A number in its canonical spelling: `150` for `1.50e2`. `None` if it is not a number, or has over 1,000 digits.
pub fn exact_decimal(literal: &str) -> Option<String> {
    const MAX_DIGITS: u64 = 1000;
    if literal.len() as u64 > MAX_DIGITS {
        return None;
    }
    let number: bigdecimal::BigDecimal = literal.parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS)
        .then(|| number.normalized().to_plain_string())
}

/// The words of a name, in lower case.
pub fn words(name: &str) -> Vec<String> {
    fold(name)
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The text inside `="00123"`, which exports write so that a spreadsheet keeps the text as it is.
pub fn text_in_formula(text: &str) -> Option<&str> {
    text.strip_prefix("=\"")?.strip_suffix('"').filter(|inner| !inner.contains('"'))
}
