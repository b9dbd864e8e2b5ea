//! Splits a text that lists several names.

use crate::text::tidy;

const USUAL_SEPARATORS: [&str; 3] = [",", ";", "\n"];
/// A name that contains separators is recognised only if they cut it into at most this many pieces.
const MAX_PIECES: usize = 8;

/// Splits `text` at `separator`, or at the usual separators if none is given. A name that is in quotes,
/// or for which `is_known` is true, is never split. A list as a program prints it, such as
/// `["a", "b"]`, `['a', 'b']` or `{a,b}`, is read as that list.
pub fn split(text: &str, separator: Option<&str>, is_known: impl Fn(&str) -> bool) -> Vec<String> {
    if let Some(names) = literal_list(text.trim(), &is_known) {
        return names
            .iter()
            .map(|name| tidy(name).into_owned())
            .filter(|name| !name.is_empty())
            .collect();
    }
    if is_known(&tidy(text)) {
        return vec![tidy(text).into_owned()];
    }
    let separators = separator.as_ref().map_or(&USUAL_SEPARATORS[..], std::slice::from_ref);
    // Each place where the first name could end, with the offset at which the next name would start.
    let cuts = |text: &str| {
        let cut_at = |(offset, _): (usize, char)| {
            let separator =
                separators.iter().find(|separator| text[offset..].starts_with(**separator))?;
            Some((offset, offset + separator.len()))
        };
        let mut cuts: Vec<(usize, usize)> =
            text.char_indices().filter_map(cut_at).take(MAX_PIECES).collect();
        if cuts.len() < MAX_PIECES {
            cuts.push((text.len(), text.len()));
        }
        cuts
    };
    let mut names = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let cuts = cuts(rest);
        let is_quoted = |name: &str| name.len() > 1 && name.starts_with('"') && name.ends_with('"');
        let known = cuts.iter().rev().find(|(end, _)| is_known(&tidy(&rest[..*end])));
        let quoted = || cuts.iter().find(|(end, _)| is_quoted(rest[..*end].trim_end()));
        let (name, next) = match (known, quoted()) {
            (None, Some((end, next))) => {
                let name = rest[..*end].trim_end();
                (name[1..name.len() - 1].replace("\"\"", "\""), next)
            }
            _ => {
                let (end, next) = known.unwrap_or(&cuts[0]);
                (rest[..*end].to_owned(), next)
            }
        };
        let name = tidy(&name);
        if !name.is_empty() {
            names.push(name.into_owned());
        }
        rest = rest[*next..].trim_start();
    }
    names
}

/// Whether `text` is a list as a program prints it, and so surely not one name.
pub fn is_literal_list(text: &str) -> bool {
    literal_list(text, &|_| false).is_some()
}

/// The members of a list in the syntax of JSON, Python, R or PostgreSQL. `None` for any other text.
fn literal_list(text: &str, is_known: &dyn Fn(&str) -> bool) -> Option<Vec<String>> {
    // As R prints it.
    let text = text.strip_prefix('c').filter(|rest| rest.starts_with("(\"")).unwrap_or(text);
    let (open, close) = [('[', ']'), ('{', '}'), ('(', ')')]
        .into_iter()
        .find(|(open, _)| text.starts_with(*open))?;
    if let Ok(names) = serde_json::from_str(text) {
        return Some(names);
    }
    let mut rest = text[1..].strip_suffix(close).filter(|_| !is_known(text))?.trim();
    let mut names = Vec::new();
    let mut has_quotes = false;
    while !rest.is_empty() {
        let after =
            if let Some(quote) = rest.chars().next().filter(|first| matches!(first, '"' | '\'')) {
                let (name, after) = unquote(&rest[1..], quote)?;
                names.push(name);
                has_quotes = true;
                after.trim_start()
            } else {
                let (name, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                if name.contains([open, close]) {
                    return None;
                }
                let nulls: &[&str] = if open == '{' { &["NULL"] } else { &["null", "None", "nan"] };
                if !nulls.contains(&name.trim()) || is_known(name.trim()) {
                    names.push(name.to_owned());
                }
                after
            };
        // NumPy puts no commas between quoted members.
        let needs_no_comma = after.is_empty() || after.starts_with('\'');
        rest = if needs_no_comma { after } else { after.strip_prefix(',')?.trim_start() };
    }
    // People also put brackets around one name, as in `[Urgent]` or `(old, unused)`.
    let is_list = match (open, &names[..]) {
        ('[', [only]) => has_quotes || only.parse::<f64>().is_ok() || is_known(only),
        ('(', _) => has_quotes,
        _ => true,
    };
    is_list.then_some(names)
}

/// The text up to the closing `quote`, with its backslash escapes read, and the text after that quote.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let mut name = String::new();
    let mut characters = text.chars();
    loop {
        let character = match characters.next()? {
            '\\' => match characters.next()? {
                'n' => '\n',
                't' => '\t',
                escaped @ ('\\' | '"' | '\'') => escaped,
                other => {
                    name.push('\\');
                    other
                }
            },
            end if end == quote => return Some((name, characters.as_str())),
            other => other,
        };
        name.push(character);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_or_quoted_name_is_never_split() {
        let names = |text| split(text, None, |name| name == "L, tall");
        assert_eq!(names("L, tall"), ["L, tall"]);
        assert_eq!(names("S,L, tall; M\nXL,,"), ["S", "L, tall", "M", "XL"]);
        assert_eq!(
            names(r#""Acme, Inc.", "12"" pipe", plain"#),
            ["Acme, Inc.", "12\" pipe", "plain"]
        );
        assert_eq!(split("a, b | c", Some("|"), |_| false), ["a, b", "c"]);
    }
}
