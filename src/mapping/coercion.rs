//! Makes a template read a CSV's text as it would read JSON's numbers and booleans.
//!
//! To minijinja, `"5" > 10` and `"false"` are both true. Turning every `"5"` into a number would
//! break `sku == "5"` and drop the zeros of `007`. So each use of a column is given the filter that
//! its neighbouring operator calls for.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub const NUMBER: &str = "as_number";
pub const NUMBER_IF_ANY: &str = "as_number_if_any";
pub const DATE: &str = "as_date";
pub const TRUTH: &str = "as_truth";

/// The start of the variables that stand in for `row["…"]`.
const QUOTED: &str = "row_column_";
const WORDS: [&str; 16] = [
    "and", "or", "not", "if", "elif", "else", "endif", "for", "endfor", "in", "is", "set", "true",
    "false", "none", "None",
];

static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
    let text = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;
    let code = format!(r"(?s)(\{{[{{%]-?)((?:{text}|.)*?)(-?[}}%]\}})");
    let token = format!(
        r"{text}|[0-9]+(?:\.[0-9]+)?|[A-Za-z_][[:word:]]*(?:\.[[:word:]]+|\[(?:{text}|[0-9]+)\])*|[=!<>]=|//|\*\*|\S"
    );
    Some([Regex::new(&code).ok()?, Regex::new(&token).ok()?])
});

/// The template with its filters added, and the columns that it names as `row["…"]`.
pub fn rewrite(template: &str) -> (String, Vec<String>) {
    let mut quoted = Vec::new();
    let Some([code, token]) = &*PATTERNS else { return (template.to_owned(), quoted) };
    let rewritten = code.replace_all(template, |found: &Captures<'_>| {
        let tokens: Vec<_> = token.find_iter(&found[2]).collect();
        let words: Vec<&str> = tokens.iter().map(|token| token.as_str()).collect();
        let (mut out, mut copied) = (found[1].to_owned(), 0);
        for (at, token) in tokens.iter().enumerate().filter(|(at, _)| is_column(&words, *at)) {
            let name = unquote(token.as_str(), &mut quoted);
            out += &found[2][copied..token.start()];
            out += &filter(&words, at)
                .map_or_else(|| name.clone(), |filter| format!("({name}|{filter})"));
            copied = token.end();
        }
        out + &found[2][copied..] + &found[3]
    });
    (rewritten.into_owned(), quoted)
}

pub fn quoted_index(variable: &str) -> Option<usize> {
    variable.strip_prefix(QUOTED)?.parse().ok()
}

fn unquote(token: &str, quoted: &mut Vec<String>) -> String {
    let column = ['"', '\''].into_iter().find_map(|quote| {
        token.strip_prefix("row[")?.strip_prefix(quote)?.split_once(&format!("{quote}]"))
    });
    let Some((column, rest)) = column else { return token.to_owned() };
    quoted.push(column.to_owned());
    format!("{QUOTED}{}{rest}", quoted.len() - 1)
}

fn word<'a>(words: &[&'a str], at: usize, offset: isize) -> &'a str {
    at.checked_add_signed(offset).and_then(|at| words.get(at)).copied().unwrap_or_default()
}

fn is_name(word: &str) -> bool {
    word.starts_with(|it: char| it.is_alphabetic() || it == '_')
        && !WORDS.contains(&word)
        && !is_boolean(word)
}

fn is_boolean(word: &str) -> bool {
    matches!(word, "true" | "false" | "True" | "False")
}

/// As opposed to a filter, a test, a function, an argument's name or a loop's variable.
fn is_column(words: &[&str], at: usize) -> bool {
    let (before, after) = (word(words, at, -1), word(words, at, 1));
    let is_test = before == "is" || (before == "not" && word(words, at, -2) == "is");
    is_name(words[at])
        && !is_test
        && !matches!(before, "|" | "." | "for" | "set")
        && !matches!(after, "(" | "=")
}

fn filter(words: &[&str], at: usize) -> Option<&'static str> {
    let near = |offset| word(words, at, offset);
    let is_figure = |word: &str| word.starts_with(|it: char| it.is_ascii_digit());
    if near(1) == "|" {
        return matches!(near(2), "round" | "abs" | "int" | "float").then_some(NUMBER);
    }
    let is_listed = matches!(near(-1), "[" | ",") && matches!(near(1), "]" | ",");
    let mut after_list = words[at..].iter().skip_while(|word| **word != "]").skip(1);
    if is_listed
        && after_list.next() == Some(&"|")
        && matches!(after_list.next(), Some(&("max" | "min" | "sum" | "sort")))
    {
        return Some(NUMBER_IF_ANY);
    }
    let next = if matches!(near(2), "-" | "[" | "(") { near(3) } else { near(2) };
    let sides = [(near(1), next), (near(-1), near(-2))];
    let any = |test: &dyn Fn(&str, &str) -> bool| {
        sides.iter().any(|(operator, other)| test(operator, other))
    };
    let orders = |operator: &str| matches!(operator, "<" | ">" | "<=" | ">=" | "+");
    let equates = |operator: &str| matches!(operator, "==" | "!=");
    let is_bare = matches!(near(-1), "if" | "elif" | "not" | "and" | "or" | "(")
        && matches!(near(1), "" | "and" | "or" | "else" | ")")
        && !(near(-1) == "(" && is_name(near(-2)))
        && (near(-1) == "not" || in_condition(words, at));

    if any(&|operator, other| {
        matches!(operator, "-" | "*" | "/" | "//" | "%" | "**")
            || (orders(operator) && is_figure(other))
    }) {
        Some(NUMBER)
    } else if any(&|operator, other| {
        operator != "+" && (orders(operator) || equates(operator)) && is_date(other)
    }) {
        Some(DATE)
    } else if is_bare || any(&|operator, other| equates(operator) && is_boolean(other)) {
        Some(TRUTH)
    } else if any(&|operator, other| {
        (equates(operator) && is_figure(other))
            || (orders(operator) && !other.starts_with(['"', '\'']))
    }) || (near(1) == "in" && is_figure(next))
        || (near(1) == "not" && near(3) == "[" && is_figure(near(4)))
    {
        Some(NUMBER_IF_ANY)
    } else {
        None
    }
}

/// Outside a condition, `a or b` chooses a value, which must stay as it is.
fn in_condition(words: &[&str], at: usize) -> bool {
    words[..at]
        .iter()
        .rev()
        .find(|word| matches!(**word, "if" | "elif" | "else"))
        .is_some_and(|word| *word != "else")
}

/// Whether `word` is a text such as `"2026-01-31"`.
fn is_date(word: &str) -> bool {
    word.starts_with(['"', '\''])
        && word.get(1..11).is_some_and(|it| it.parse::<jiff::civil::Date>().is_ok())
}
