//! Several names in one text.

use crate::text::tidy;

const USUAL_SEPARATORS: [&str; 3] = [",", ";", "\n"];
/// How many pieces one name may span.
const MAX_PIECES: usize = 8;

/// Splits `text` at `separator`, or else at the usual ones, but never inside a name that is
/// `known` or in quotes. A JSON list of texts is taken as one.
pub fn split(text: &str, separator: Option<&str>, is_known: impl Fn(&str) -> bool) -> Vec<String> {
    if let Some(names) =
        text.starts_with('[').then(|| serde_json::from_str::<Vec<String>>(text).ok()).flatten()
    {
        return names
            .iter()
            .map(|name| tidy(name).into_owned())
            .filter(|name| !name.is_empty())
            .collect();
    }
    let separators = separator.as_ref().map_or(&USUAL_SEPARATORS[..], std::slice::from_ref);
    let cuts = |text: &str| {
        let found =
            separators.iter().flat_map(|separator| text.match_indices(separator).take(MAX_PIECES));
        let mut cuts: Vec<(usize, usize)> =
            found.map(|(at, separator)| (at, at + separator.len())).collect();
        cuts.sort_unstable();
        cuts.truncate(MAX_PIECES);
        cuts.push((text.len(), text.len()));
        cuts
    };
    let (mut names, mut rest) = (Vec::new(), text.trim());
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
        names.extend(Some(tidy(&name).into_owned()).filter(|name| !name.is_empty()));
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
