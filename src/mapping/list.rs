//! Splits a text that lists several names.

use crate::text::tidy;

const USUAL_SEPARATORS: [&str; 3] = [",", ";", "\n"];
/// A name that contains separators is recognised only if they cut it into at most this many pieces.
const MAX_PIECES: usize = 8;

/// Splits `text` at `separator`, or at the usual separators if none is given. A name that is in quotes,
/// or for which `is_known` is true, is never split. A JSON array of strings is read as the list.
pub fn split(text: &str, separator: Option<&str>, is_known: impl Fn(&str) -> bool) -> Vec<String> {
    if text.starts_with('[')
        && let Ok(names) = serde_json::from_str::<Vec<String>>(text)
    {
        return names
            .iter()
            .map(|name| tidy(name).into_owned())
            .filter(|name| !name.is_empty())
            .collect();
    }
    let separators = separator.as_ref().map_or(&USUAL_SEPARATORS[..], std::slice::from_ref);
    // Each place where the first name could end, with the offset at which the next name would start.
    let cuts = |text: &str| {
        let found =
            separators.iter().flat_map(|separator| text.match_indices(separator).take(MAX_PIECES));
        let mut cuts: Vec<(usize, usize)> =
            found.map(|(offset, separator)| (offset, offset + separator.len())).collect();
        cuts.sort_unstable();
        cuts.truncate(MAX_PIECES);
        cuts.push((text.len(), text.len()));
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
