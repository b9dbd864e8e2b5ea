//! Values that read two ways, such as `1.234` or `03/04/2026`, and how their column settles them.

use crate::error::{Error, Result};
use crate::job::Rule;
use crate::model::{Datum, Kind, Value};

/// One of a pair of conventions: a decimal point or a comma; the day first or the month.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    First,
    Second,
}

#[derive(Debug, PartialEq)]
pub enum Reading {
    Sure(Value),
    /// Makes sense one way only, which tells how the rest of the column is written.
    Only(Way, Value),
    /// `usual` is the way to take if nothing in the column speaks against it.
    Either {
        first: Value,
        second: Value,
        usual: Option<Way>,
    },
    /// No other value can settle it; only the field's setting can.
    Unclear(&'static str),
}

impl Reading {
    /// `None` if the value makes sense neither way.
    pub fn of(first: Option<Value>, second: Option<Value>, usual: Option<Way>) -> Option<Self> {
        Some(match (first, second) {
            (Some(first), Some(second)) if first == second => Self::Sure(first),
            (Some(first), Some(second)) => Self::Either { first, second, usual },
            (Some(first), None) => Self::Only(Way::First, first),
            (None, Some(second)) => Self::Only(Way::Second, second),
            (None, None) => return None,
        })
    }
}

/// What a column's values have shown of its format.
#[derive(Debug, Default)]
pub struct Evidence {
    votes: Votes,
    waiting: Vec<Waiting>,
    unclear: Option<String>,
}

#[derive(Debug, Default, Clone, Copy)]
struct Votes {
    first: bool,
    second: bool,
}

#[derive(Debug)]
struct Waiting {
    position: usize,
    row: u32,
    datum: Datum,
    readings: [Value; 2],
    usual: Option<Way>,
}

/// What the file as a whole says of its decimal mark.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    decimal: Option<Way>,
}

impl Dialect {
    pub fn new<'a>(
        delimiter: Option<u8>,
        columns: impl Iterator<Item = (&'a Rule, &'a Evidence)>,
    ) -> Self {
        let numbers = columns.filter(|(rule, _)| rule.field.kind != Kind::Date);
        let votes = numbers.fold(Votes::default(), |all, (_, it)| Votes {
            first: all.first || it.votes.first,
            second: all.second || it.votes.second,
        });
        // Where the comma is the decimal mark, it does not separate cells. JSON has the point.
        let by_separator = matches!(delimiter, None | Some(b',')).then_some(Way::First);
        Self { decimal: votes.verdict(by_separator) }
    }
}

impl Votes {
    fn verdict(self, otherwise: Option<Way>) -> Option<Way> {
        match (self.first, self.second) {
            (true, false) => Some(Way::First),
            (false, true) => Some(Way::Second),
            (false, false) => otherwise,
            (true, true) => None,
        }
    }
}

impl Evidence {
    /// The value of a reading; `Empty` for now if it has to wait for [`Self::settle`].
    pub fn weigh(&mut self, reading: Reading, position: usize, row: u32, datum: &Datum) -> Value {
        match reading {
            Reading::Sure(value) => value,
            Reading::Only(way, value) => {
                self.votes.first |= way == Way::First;
                self.votes.second |= way == Way::Second;
                value
            }
            Reading::Either { first, second, usual } => {
                let (datum, readings) = (datum.clone(), [first, second]);
                self.waiting.push(Waiting { position, row, datum, readings, usual });
                Value::Empty
            }
            Reading::Unclear(why) => {
                self.unclear.get_or_insert_with(|| format!("`{datum}` in row {row} {why}"));
                Value::Empty
            }
        }
    }

    /// The waiting values, by the position of their row.
    pub fn settle(
        &mut self,
        rule: &Rule,
        column: &str,
        dialect: Dialect,
    ) -> Result<Vec<(usize, Value)>> {
        if let Some(unclear) = &self.unclear {
            return Err(unsettled(rule, column, unclear));
        }
        let by_dialect = dialect.decimal.filter(|_| rule.field.kind != Kind::Date);
        let votes = self.votes;
        let settle =
            |Waiting { position, row, datum, readings: [first, second], usual }| match votes
                .verdict(usual.or(by_dialect))
            {
                Some(Way::First) => Ok((position, first)),
                Some(Way::Second) => Ok((position, second)),
                None => {
                    let doubt = format!("`{datum}` in row {row} could be {first} or {second}");
                    Err(unsettled(rule, column, &doubt))
                }
            };
        self.waiting.drain(..).map(settle).collect()
    }
}

fn unsettled(rule: &Rule, column: &str, doubt: &str) -> Error {
    let choices = match rule.field.kind {
        Kind::Date => {
            r#"date_format: "%d/%m/%Y"}` (%d is the day, %m the month, %Y is 2026, %y is 26)"#
        }
        _ => r#"decimal: ","}`, or "." for a decimal point"#,
    };
    rule.place.error(format!("column `{column}` is ambiguous: {doubt}")).hint(format!(
        "say which under `fields`: `{}: {{from: {column}, {choices}",
        rule.field.name
    ))
}
