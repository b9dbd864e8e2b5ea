//! The part of Airtable's formula language that filters and simple fields use.

mod parse;

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value as Json;

use super::number;

/// What a formula can read from the record that it is evaluated for.
pub trait Inputs {
    fn record_id(&self) -> &str;
    fn created_time(&self) -> &str;
    fn cell(&self, field_index: usize) -> Option<Json>;
}

/// Finds the index of the field that a formula names.
type FindField<'a> = &'a dyn Fn(&str) -> Option<usize>;

#[derive(Debug, Clone, PartialEq)]
pub enum Formula {
    Constant(Term),
    /// By its index in the table.
    Field(usize),
    Compare(Box<Formula>, &'static str, Box<Formula>),
    /// A long `OR` of text tests on one expression, evaluated with one search of a set.
    AnyOf(Box<Formula>, HashSet<String>),
    Matches(Box<Formula>, Pattern),
    Call(&'static str, Vec<Formula>),
}

#[derive(Debug, Clone)]
pub struct Pattern(regex::Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// The value of an expression. True and false are the numbers 1 and 0.
#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    Blank,
    Number(f64),
    Text(String),
}

/// `#ERROR!`, which makes every enclosing expression fail, and drops the record from a filter.
struct Failed;

impl Formula {
    pub fn parse(text: &str, find_field: FindField) -> Result<Self, String> {
        parse::parse(text, find_field)
    }

    pub fn passes(&self, record: &impl Inputs) -> bool {
        self.evaluate(record).is_ok_and(|term| term.is_true())
    }

    pub fn cell(&self, record: &impl Inputs) -> Option<Json> {
        match self.evaluate(record) {
            Ok(Term::Blank) => None,
            Ok(Term::Number(value)) => Some(number::to_json(value)),
            Ok(Term::Text(text)) => (!text.is_empty()).then(|| text.into()),
            Err(Failed) => Some(serde_json::json!({ "error": "#ERROR!" })),
        }
    }

    /// If the formula only compares `RECORD_ID()` with a list of ids, returns those ids in order.
    pub fn ids(&self) -> Option<BTreeSet<&str>> {
        let Self::AnyOf(subject, ids) = self else { return None };
        matches!(**subject, Self::Call("RECORD_ID", _))
            .then(|| ids.iter().map(String::as_str).collect())
    }

    /// Whether the formula names a field whose index passes `test`.
    pub fn reads(&self, test: &dyn Fn(usize) -> bool) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Field(index) => test(*index),
            Self::Compare(left, _, right) => left.reads(test) || right.reads(test),
            Self::AnyOf(subject, _) | Self::Matches(subject, _) => subject.reads(test),
            Self::Call(_, arguments) => arguments.iter().any(|argument| argument.reads(test)),
        }
    }

    fn evaluate(&self, record: &impl Inputs) -> Result<Term, Failed> {
        Ok(match self {
            Self::Constant(term) => term.clone(),
            Self::Field(index) => record.cell(*index).map_or(Term::Blank, Term::from),
            Self::Compare(left, operator, right) => {
                let order = left.evaluate(record)?.compare(&right.evaluate(record)?);
                Term::truth(match order {
                    Ordering::Less => operator.starts_with(['<', '!']),
                    Ordering::Equal => operator.ends_with('=') && *operator != "!=",
                    Ordering::Greater => operator.starts_with(['>', '!']),
                })
            }
            Self::AnyOf(subject, texts) => {
                Term::truth(texts.contains(&subject.evaluate(record)?.text()))
            }
            Self::Matches(subject, Pattern(pattern)) => {
                Term::truth(pattern.is_match(&subject.evaluate(record)?.text()))
            }
            Self::Call("RECORD_ID", _) => Term::Text(record.record_id().to_owned()),
            Self::Call("CREATED_TIME", _) => Term::Text(record.created_time().to_owned()),
            Self::Call(name, arguments) => {
                let terms = arguments
                    .iter()
                    .map(|argument| argument.evaluate(record))
                    .collect::<Result<Vec<_>, _>>()?;
                call(name, &terms)?
            }
        })
    }
}

fn call(name: &str, terms: &[Term]) -> Result<Term, Failed> {
    Ok(match (name, terms) {
        ("OR", _) => Term::truth(terms.iter().any(Term::is_true)),
        ("AND", _) => Term::truth(terms.iter().all(Term::is_true)),
        ("NOT", [term]) => Term::truth(!term.is_true()),
        ("TRUE" | "FALSE", []) => Term::truth(name == "TRUE"),
        ("BLANK", []) | ("LOWER" | "TRIM", [Term::Blank]) => Term::Blank,
        ("CONCATENATE", _) => Term::Text(terms.iter().map(Term::text).collect()),
        ("LOWER", [Term::Text(text)]) => Term::Text(text.to_lowercase()),
        ("TRIM", [Term::Text(text)]) => Term::Text(text.trim().to_owned()),
        ("DATESTR", [Term::Text(date)]) => Term::Text(date.chars().take(10).collect()),
        ("IS_AFTER", [a, b]) => Term::truth(a.unix_seconds()? > b.unix_seconds()?),
        ("IS_SAME", [a, b, Term::Text(unit)]) if unit == "second" => {
            Term::truth(a.unix_seconds()? == b.unix_seconds()?)
        }
        ("FIND", [needle, haystack]) => {
            let haystack = haystack.text();
            Term::Number(
                haystack
                    .find(&needle.text())
                    .map_or(0, |index| haystack[..index].chars().count() + 1)
                    as f64,
            )
        }
        // Arguments that the function does not take, such as a number for a text function.
        _ => return Err(Failed),
    })
}

impl Term {
    fn truth(truth: bool) -> Self {
        Self::Number(f64::from(u8::from(truth)))
    }

    /// Reads the term as a time, in seconds since the Unix epoch.
    fn unix_seconds(&self) -> Result<i64, Failed> {
        self.text().parse::<jiff::Timestamp>().map(|time| time.as_second()).map_err(|_| Failed)
    }

    fn is_true(&self) -> bool {
        match self {
            Self::Blank => false,
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Blank => String::new(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.clone(),
        }
    }

    /// A blank equals both `""` and 0, and a number equals its text.
    fn compare(&self, other: &Self) -> Ordering {
        let numbers = match (self, other) {
            (Self::Number(a), Self::Number(b)) => (*a, *b),
            (Self::Number(a), Self::Blank) => (*a, 0.0),
            (Self::Blank, Self::Number(b)) => (0.0, *b),
            _ => return self.text().cmp(&other.text()),
        };
        numbers.0.partial_cmp(&numbers.1).unwrap_or(Ordering::Less)
    }
}

impl From<Json> for Term {
    fn from(cell: Json) -> Self {
        match cell {
            Json::String(text) => Self::Text(text),
            Json::Number(number) => number.as_f64().map_or(Self::Blank, Self::Number),
            Json::Bool(truth) => Self::truth(truth),
            Json::Array(items) => Self::Text(
                items
                    .into_iter()
                    .map(|item| Self::from(item).text())
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            Json::Object(mut members) => ["text", "filename", "name"]
                .iter()
                .find_map(|key| members.remove(*key))
                .map_or(Self::Blank, Self::from),
            Json::Null => Self::Blank,
        }
    }
}
