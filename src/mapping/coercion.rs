//! Makes a template read a CSV's text as it would read JSON's numbers and booleans.
//!
//! To minijinja, `"5" > 10` and `"false"` are both true. Turning every `"5"` into a number would
//! break `sku == "5"` and drop the zeros of `007`. So the template is rewritten: each use of a
//! column gets a filter that converts it to the type that the operator next to it needs.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::truth::TextKind;

// The names of the filters, which `template` defines.
pub const NUMBER: &str = "as_number";
pub const NUMBER_IF_ANY: &str = "as_number_if_any";
pub const DATE: &str = "as_date";
pub const TRUTH: &str = "as_truth";
/// Stands for [`TRUTH`] where the template itself shows that the column holds a yes or a no.
const YES_OR_NO: &str = "as_yes_or_no";

/// The prefix of the variables that stand in for `row["…"]`.
const QUOTED_PREFIX: &str = "row_column_";
/// The prefix of the variables that hold the kind of text in each of [`Rewritten::tested`].
pub const KIND_PREFIX: &str = "row_kind_";
const KEYWORDS: [&str; 16] = [
    "and", "or", "not", "if", "elif", "else", "endif", "for", "endfor", "in", "is", "set", "true",
    "false", "none", "None",
];

/// Two patterns: one finds each `{{ … }}` or `{% … %}` block, and one finds the tokens in a block.
static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
    let text = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;
    let code = format!(r"(?s)(\{{[{{%]-?)((?:{text}|.)*?)(-?[}}%]\}})");
    let token = format!(
        r"{text}|[0-9]+(?:\.[0-9]+)?|[A-Za-z_][[:word:]]*(?:\.[[:word:]]+|\[(?:{text}|[0-9]+)\])*|[=!<>]=|//|\*\*|\S"
    );
    Some([Regex::new(&code).ok()?, Regex::new(&token).ok()?])
});

pub struct Rewritten {
    /// The template with its filters added.
    pub source: String,
    /// The columns that it names as `row["…"]`.
    pub quoted: Vec<String>,
    /// The variables that it uses as conditions, each with any path into it.
    pub tested: Vec<String>,
}

/// The words of each `{{ … }}` and `{% … %}`.
pub fn blocks(template: &str) -> Vec<Vec<&str>> {
    let Some([code, token]) = &*PATTERNS else { return Vec::new() };
    let blocks = code.captures_iter(template).filter_map(|found| found.get(2));
    blocks
        .map(|block| token.find_iter(block.as_str()).map(|token| token.as_str()).collect())
        .collect()
}

pub fn rewrite(template: &str) -> Rewritten {
    let (mut quoted, mut tested) = (Vec::new(), Vec::new());
    let Some([code, token]) = &*PATTERNS else {
        return Rewritten { source: template.to_owned(), quoted, tested };
    };
    let rewritten = code.replace_all(template, |found: &Captures<'_>| {
        let tokens: Vec<_> = token.find_iter(&found[2]).collect();
        let words: Vec<&str> = tokens.iter().map(|token| token.as_str()).collect();
        let mut out = found[1].to_owned();
        let mut copied = 0;
        for (index, token) in
            tokens.iter().enumerate().filter(|(index, _)| is_column(&words, *index))
        {
            let name = unquote(token.as_str(), &mut quoted);
            out += &found[2][copied..token.start()];
            out += &match filter(&words, index) {
                Some(TRUTH) => {
                    tested.push(name.clone());
                    format!("({name}|{TRUTH}({KIND_PREFIX}{}))", tested.len() - 1)
                }
                Some(YES_OR_NO) => format!("({name}|{TRUTH}('{}'))", TextKind::YesOrNo.name()),
                Some(filter) => format!("({name}|{filter})"),
                None => name,
            };
            copied = token.end();
        }
        out + &found[2][copied..] + &found[3]
    });
    Rewritten { source: rewritten.into_owned(), quoted, tested }
}

/// If `variable` stands in for `row["…"]`, the index of its column in the list from [`rewrite`].
pub fn quoted_index(variable: &str) -> Option<usize> {
    variable.strip_prefix(QUOTED_PREFIX)?.parse().ok()
}

/// Replaces `row["…"]` with a plain variable, and adds the column to `quoted`. Any other token is unchanged.
fn unquote(token: &str, quoted: &mut Vec<String>) -> String {
    let column = ['"', '\''].into_iter().find_map(|quote| {
        token.strip_prefix("row[")?.strip_prefix(quote)?.split_once(&format!("{quote}]"))
    });
    let Some((column, rest)) = column else { return token.to_owned() };
    quoted.push(column.to_owned());
    format!("{QUOTED_PREFIX}{}{rest}", quoted.len() - 1)
}

/// The word that is `offset` words from `index`, or an empty string if there is none.
pub fn word<'a>(words: &[&'a str], index: usize, offset: isize) -> &'a str {
    index.checked_add_signed(offset).and_then(|index| words.get(index)).copied().unwrap_or_default()
}

pub fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !KEYWORDS.contains(&word)
        && !is_boolean(word)
}

fn is_boolean(word: &str) -> bool {
    matches!(word, "true" | "false" | "True" | "False")
}

/// Whether the word at `index` names a column, and not a filter, a test, a function, an argument or
/// a loop's variable.
fn is_column(words: &[&str], index: usize) -> bool {
    let (before, after) = (word(words, index, -1), word(words, index, 1));
    let is_test = before == "is" || (before == "not" && word(words, index, -2) == "is");
    is_name(words[index])
        && !is_test
        && !matches!(before, "|" | "." | "for" | "set")
        && !matches!(after, "(" | "=")
}

/// The filter that the column at `index` needs, judging by the words around it.
fn filter(words: &[&str], index: usize) -> Option<&'static str> {
    let near = |offset| word(words, index, offset);
    let is_number = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
    if near(1) == "|" {
        return matches!(near(2), "round" | "abs" | "int" | "float").then_some(NUMBER);
    }
    let is_listed = matches!(near(-1), "[" | ",") && matches!(near(1), "]" | ",");
    let mut after_list = words[index..].iter().skip_while(|word| **word != "]").skip(1);
    if is_listed
        && after_list.next() == Some(&"|")
        && matches!(after_list.next(), Some(&("max" | "min" | "sum" | "sort")))
    {
        return Some(NUMBER_IF_ANY);
    }
    let next = if matches!(near(2), "-" | "[" | "(") { near(3) } else { near(2) };
    // The operator and the other operand, on the right of the column and on its left.
    let sides = [(near(1), next), (near(-1), near(-2))];
    let on_either_side = |test: &dyn Fn(&str, &str) -> bool| {
        sides.iter().any(|(operator, other)| test(operator, other))
    };
    let compares_or_adds = |operator: &str| matches!(operator, "<" | ">" | "<=" | ">=" | "+");
    let tests_equality = |operator: &str| matches!(operator, "==" | "!=");
    let is_used_as_boolean = matches!(near(-1), "if" | "elif" | "not" | "and" | "or" | "(")
        && matches!(near(1), "" | "and" | "or" | "else" | ")")
        && !(near(-1) == "(" && is_name(near(-2)))
        && (near(-1) == "not" || in_condition(words, index));

    if on_either_side(&|operator, other| {
        matches!(operator, "-" | "*" | "/" | "//" | "%" | "**")
            || (compares_or_adds(operator) && is_number(other))
    }) {
        Some(NUMBER)
    } else if on_either_side(&|operator, other| {
        operator != "+"
            && (compares_or_adds(operator) || tests_equality(operator))
            && is_date(other)
    }) {
        Some(DATE)
    } else if on_either_side(&|operator, other| tests_equality(operator) && is_boolean(other)) {
        Some(YES_OR_NO)
    } else if is_used_as_boolean {
        Some(TRUTH)
    } else if on_either_side(&|operator, other| {
        (tests_equality(operator) && is_number(other))
            || (compares_or_adds(operator) && !other.starts_with(['"', '\'']))
    }) || (near(1) == "in" && is_number(next))
        || (near(1) == "not" && near(3) == "[" && is_number(near(4)))
    {
        Some(NUMBER_IF_ANY)
    } else {
        None
    }
}

/// Whether the word at `index` is in the condition of an `if` or `elif`. Elsewhere, `a or b` chooses
/// one of two values, which must not be converted to true or false.
fn in_condition(words: &[&str], index: usize) -> bool {
    words[..index]
        .iter()
        .rev()
        .find(|word| matches!(**word, "if" | "elif" | "else"))
        .is_some_and(|word| *word != "else")
}

/// Whether `word` is a text such as `"2026-01-31"`.
fn is_date(word: &str) -> bool {
    word.starts_with(['"', '\''])
        && word.get(1..11).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok())
}
