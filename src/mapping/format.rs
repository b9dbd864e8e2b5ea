//! Values that read two ways, such as `1.234` or `03/04/2026`, and how their column settles them.

use crate::error::{Error, Result};
use crate::model::{Convention, Datum, Kind, Value};
use crate::spec::Rule;

#[derive(Debug, PartialEq)]
pub enum ParsedValue {
    Sure(Value),
    /// Makes sense one way only, which tells how the rest of the column is written.
    Only(Convention, Value),
    /// `usual` is the way to take if nothing speaks against it.
    Either {
        first: Value,
        second: Value,
        usual: Option<Convention>,
    },
    /// No other value can settle it; only a setting of the field can.
    Unclear {
        why: &'static str,
        setting: &'static str,
    },
    /// It does not fit the field as it is, and `typecast` or `create_missing` lets it be made to.
    Cast(Box<ParsedValue>),
}

impl ParsedValue {
    /// `None` if the value makes sense neither way.
    pub fn of(
        first: Option<Value>,
        second: Option<Value>,
        usual: Option<Convention>,
    ) -> Option<Self> {
        Some(match (first, second) {
            (Some(first), Some(second)) if first == second => Self::Sure(first),
            (Some(first), Some(second)) => Self::Either { first, second, usual },
            // What is usual anyway shows nothing of the column's other values.
            (Some(first), None) if usual == Some(Convention::First) => Self::Sure(first),
            (Some(first), None) => Self::Only(Convention::First, first),
            (None, Some(second)) => Self::Only(Convention::Second, second),
            (None, None) => return None,
        })
    }

    pub fn cast_if(self, is_cast: bool) -> Self {
        if is_cast { Self::Cast(Box::new(self)) } else { self }
    }

    /// The reading itself, and whether it is cast.
    pub fn uncast(self) -> (Self, bool) {
        match self {
            Self::Cast(inner) => (*inner, true),
            plain => (plain, false),
        }
    }
}

/// What a column's values have shown of its format.
#[derive(Debug, Default)]
pub struct Evidence {
    votes: Votes,
    /// Those of past runs.
    earlier: Votes,
    /// For each way, the first value that can be read only that way, and its row.
    examples: [Option<(Datum, u32)>; 2],
    waiting: Vec<Waiting>,
    /// What stands in the way, and the setting that settles it.
    unclear: Option<(String, &'static str)>,
    /// The first currency that was named, and in which row.
    currency: Option<(&'static str, u32)>,
    /// In a percent field, the first row with no `%` sign and the first with one.
    percent_rows: [Option<u32>; 2],
}

#[derive(Debug, Default, Clone, Copy)]
struct Votes {
    first: bool,
    second: bool,
    /// Whether a value such as `1.249,5` has shown points between thousands.
    groups_by_point: bool,
}

#[derive(Debug)]
struct Waiting {
    position: usize,
    row: u32,
    datum: Datum,
    readings: [Value; 2],
    usual: Option<Convention>,
}

/// What the file as a whole says of its decimal mark.
#[derive(Debug, Clone, Copy)]
pub struct FileFormat {
    has_decimal_point: bool,
    votes: Votes,
}

impl FileFormat {
    pub fn new<'a>(
        has_decimal_point: bool,
        columns: impl Iterator<Item = (&'a Rule, &'a Evidence)>,
    ) -> Self {
        let numbers = columns.filter(|(rule, _)| rule.field.holds().is_decimal());
        let votes = numbers.fold(Votes::default(), |all, (_, it)| Votes {
            first: all.first || it.votes.first,
            second: all.second || it.votes.second,
            groups_by_point: all.groups_by_point || it.votes.groups_by_point,
        });
        Self { has_decimal_point, votes }
    }

    fn decimal(self) -> Option<Convention> {
        self.votes.verdict(self.has_decimal_point.then_some(Convention::First))
    }

    /// In a file that speaks for a decimal point, one stray `3,5` does not make `1.250` a thousand.
    fn allows(self, way: Convention, datum: &Datum) -> bool {
        way == Convention::First
            || !self.has_decimal_point
            || self.votes.groups_by_point
            || !datum.to_string().contains('.')
    }
}

impl Votes {
    fn verdict(self, otherwise: Option<Convention>) -> Option<Convention> {
        match (self.first, self.second) {
            (true, false) => Some(Convention::First),
            (false, true) => Some(Convention::Second),
            (false, false) => otherwise,
            (true, true) => None,
        }
    }
}

impl Evidence {
    /// The value of a reading; `Empty` for now if it has to wait for [`Self::settle`].
    pub fn weigh(
        &mut self,
        reading: ParsedValue,
        position: usize,
        row: u32,
        datum: &Datum,
    ) -> Value {
        match reading {
            ParsedValue::Sure(value) => return value,
            ParsedValue::Only(way, value) => {
                self.examples[way as usize].get_or_insert_with(|| (datum.clone(), row));
                self.votes.first |= way == Convention::First;
                self.votes.second |= way == Convention::Second;
                self.votes.groups_by_point |= way == Convention::Second
                    && matches!(datum, Datum::Text(text) if text.contains('.'));
                return value;
            }
            ParsedValue::Cast(inner) => return self.weigh(*inner, position, row, datum),
            ParsedValue::Either { first, second, usual } => {
                self.waiting.push(Waiting {
                    position,
                    row,
                    datum: datum.clone(),
                    readings: [first, second],
                    usual,
                });
            }
            ParsedValue::Unclear { why, setting } => {
                self.unclear
                    .get_or_insert_with(|| (format!("`{datum}` in row {row} {why}"), setting));
            }
        }
        Value::Empty
    }

    /// Beside `12%`, a bare `0.5` may well be half a point.
    pub fn note_percent(&mut self, reading: &ParsedValue, row: u32, datum: &Datum) {
        if ![Value::Empty, Value::number(0.0)]
            .into_iter()
            .any(|plain| *reading == ParsedValue::Sure(plain))
        {
            self.percent_rows[usize::from(datum.to_string().contains('%'))].get_or_insert(row);
        }
        if let [Some(bare), Some(signed)] = self.percent_rows {
            self.unclear.get_or_insert_with(|| {
                (format!("row {signed} has a % sign and row {bare} has none"), PERCENT)
            });
        }
    }

    /// `None` unless the column is for a percent field with no setting, and has a value other than 0.
    pub fn has_percent_sign(&self) -> Option<bool> {
        let [bare, signed] = self.percent_rows;
        bare.or(signed).map(|_| signed.is_some())
    }

    /// Notes the currency that a row names. A column that mixes currencies is an error.
    pub fn note_currency(&mut self, currency: &'static str, row: u32) {
        let (first, first_row) = *self.currency.get_or_insert((currency, row));
        if first != currency {
            let doubt = format!("row {first_row} is in {first} and row {row} in {currency}");
            self.unclear.get_or_insert((doubt, ""));
        }
    }

    /// Adds the format that past runs have shown, which counts as a value of the column would.
    /// `None` says that they have shown both.
    pub fn add_earlier(&mut self, earlier: Option<Convention>) {
        self.earlier = Votes {
            first: earlier != Some(Convention::Second),
            second: earlier != Some(Convention::First),
            ..self.earlier
        };
    }

    /// What to remember if the column's own values have shown a format: that one, or `None` for both.
    pub fn shown(&self) -> Option<Option<Convention>> {
        (self.votes.first || self.votes.second).then(|| self.all_votes().verdict(None))
    }

    fn all_votes(&self) -> Votes {
        let (own, earlier) = (self.votes, self.earlier);
        Votes { first: own.first || earlier.first, second: own.second || earlier.second, ..own }
    }

    /// The waiting values, by the position of their row.
    pub fn settle(
        &mut self,
        rule: &Rule,
        column: &str,
        file_format: FileFormat,
    ) -> Result<Vec<(usize, Value)>> {
        if let Some((doubt, setting)) = &self.unclear {
            return Err(unsettled(rule, column, doubt, setting));
        }
        let (votes, is_number) = (self.all_votes(), rule.field.holds().is_decimal());
        let (earlier, contradiction) = (self.earlier.verdict(None), self.contradiction(is_number));
        let has_own_votes = self.votes.first || self.votes.second;
        let settle = |Waiting { position, row, datum, readings: [first, second], usual }| {
            // Dots between the parts of a date speak for the day first, whatever slashes meant before.
            let is_unusual = !has_own_votes
                && usual.zip(earlier).is_some_and(|(usual, earlier)| usual != earlier);
            let way = votes
                .verdict(usual.or(file_format.decimal().filter(|_| is_number)))
                .filter(|_| !is_unusual);
            match way.filter(|way| {
                !is_number || earlier == Some(*way) || file_format.allows(*way, &datum)
            }) {
                Some(Convention::First) => Ok((position, first)),
                Some(Convention::Second) => Ok((position, second)),
                None => {
                    let doubt = format!(
                        "`{datum}` in row {row} could be {first} or {second}{contradiction}"
                    );
                    Err(unsettled(
                        rule,
                        column,
                        &doubt,
                        if is_number { DECIMAL } else { DATE_FORMAT },
                    ))
                }
            }
        };
        self.waiting.drain(..).map(settle).collect()
    }

    /// How the column differs from what past runs have shown, as the end of a message.
    fn contradiction(&self, is_number: bool) -> String {
        let ways = if is_number {
            ["a decimal point", "a decimal comma"]
        } else {
            ["the day first", "the month first"]
        };
        let Some(earlier) = self.earlier.verdict(None).map(|way| way as usize) else {
            return if self.earlier.first {
                ", and earlier runs had both".to_owned()
            } else {
                String::new()
            };
        };
        self.examples[1 - earlier].as_ref().map_or_else(String::new, |(datum, row)| {
            format!(
                ", since `{datum}` in row {row} has {}, but earlier runs had {}",
                ways[1 - earlier],
                ways[earlier]
            )
        })
    }
}

const DECIMAL: &str = r#"`decimal: ","` or `decimal: "."`"#;
pub const PERCENT: &str =
    "`percent: points` if 12.5 means 12.5%, or `percent: fraction` if 0.125 does";
pub const DATE_FORMAT: &str = r#"`date_format: "%d/%m/%Y"` or the like (%d is the day, %m the month, %b its name, %Y is 2026 and %y is 26)"#;

fn unsettled(rule: &Rule, column: &str, doubt: &str, setting: &str) -> Error {
    let name = &rule.field.name;
    let hint = match (setting, rule.field.kind) {
        ("", _) => "one field holds one currency: convert the amounts, or give them with no sign"
            .to_owned(),
        (_, Kind::DateTime | Kind::LocalTime) => {
            format!("under `fields`, give {name} {setting}, and %H:%M for the time")
        }
        _ => format!("under `fields`, give {name} {setting}"),
    };
    rule.config_path
        .error(format!("{column} is ambiguous: {doubt}"))
        .hint(hint + if setting.is_empty() { "" } else { rule.config_path.fields_caveat() })
}
