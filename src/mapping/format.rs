//! Resolves ambiguous values, such as `1.234` or `03/04/2026`, from the rest of their column.
//!
//! Dates and numbers are resolved alike, so this file works with a [`Convention`], which stands for
//! a [`DateOrder`] in a column of dates and for a [`DecimalMark`] in a column of numbers.

use super::convention::DateOrder;
use crate::error::{Error, Result};
use crate::model::{Convention, Datum, Kind, RowNumber, Value};
use crate::settings::DecimalMark;
use crate::spec::Rule;

/// What one datum means on its own, before the rest of its column is known.
#[derive(Debug, PartialEq)]
pub enum ParsedValue {
    /// The value is certain, and shows nothing about the column's convention.
    Sure(Value),
    /// The datum is valid in only one convention, which shows how the rest of the column is written.
    Only(Convention, Value),
    /// The datum has a different value in each convention. `usual` is the convention to use if there
    /// is no evidence against it.
    Either { first: Value, second: Value, usual: Option<Convention> },
    /// The datum is ambiguous, and only a setting of the field can resolve it.
    NeedsSetting { why: &'static str, setting: &'static str },
    /// The datum did not fit the field, and was made to fit under `typecast` or `create_missing`.
    Cast(Box<ParsedValue>),
}

impl ParsedValue {
    /// Calls `read` with each [`DateOrder`] or each [`DecimalMark`], and combines the two results.
    /// Returns `None` if the datum is valid in neither.
    pub fn in_both_conventions<C: From<Convention> + Into<Convention>>(
        usual: Option<C>,
        read: impl Fn(C) -> Result<Option<Value>, String>,
    ) -> Result<Option<Self>, String> {
        let usual: Option<Convention> = usual.map(Into::into);
        let first = read(C::from(Convention::First))?;
        let second = read(C::from(Convention::Second))?;
        let (convention, value) = match (first, second) {
            (Some(first), Some(second)) if first == second => return Ok(Some(Self::Sure(first))),
            (Some(first), Some(second)) => return Ok(Some(Self::Either { first, second, usual })),
            (Some(value), None) => (Convention::First, value),
            (None, Some(value)) => (Convention::Second, value),
            (None, None) => return Ok(None),
        };
        // A datum in the convention that is usual for its spelling shows nothing about the column's
        // other values.
        Ok(Some(if usual == Some(convention) {
            Self::Sure(value)
        } else {
            Self::Only(convention, value)
        }))
    }

    pub fn cast_if(self, is_cast: bool) -> Self {
        if is_cast { Self::Cast(Box::new(self)) } else { self }
    }

    /// The value without its [`Self::Cast`] wrapper, and whether it had one.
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
    /// The votes of the column's values in this source.
    votes: Votes,
    /// The votes of earlier runs.
    earlier: Votes,
    /// For each convention, the first datum that is valid only in that convention, and its row.
    examples: [Option<(Datum, RowNumber)>; 2],
    ambiguous_values: Vec<AmbiguousValue>,
    /// The first problem that no other value can resolve, and the setting that can. The setting is
    /// empty for a mix of currencies, which no setting resolves.
    unresolvable: Option<(String, &'static str)>,
    /// The first currency that was named, and in which row.
    currency: Option<(&'static str, RowNumber)>,
    /// In a percent field, the first row with no `%` sign and the first row with one.
    percent_rows: [Option<RowNumber>; 2],
}

/// For each [`Convention`], whether some value was valid only in that convention.
#[derive(Debug, Default, Clone, Copy)]
struct Votes {
    first: bool,
    second: bool,
    /// Whether a value such as `1.249,5` has shown points between thousands.
    groups_by_point: bool,
}

/// A cell whose value cannot be chosen until the whole column has been read.
#[derive(Debug)]
struct AmbiguousValue {
    /// The index of its desired row.
    index: usize,
    /// The number of its row in the source.
    row: RowNumber,
    datum: Datum,
    /// Its value in each convention.
    values: [Value; 2],
    usual: Option<Convention>,
}

/// What the file as a whole shows of its decimal mark.
#[derive(Debug, Clone, Copy)]
pub struct FileFormat {
    has_decimal_point: bool,
    /// The votes of all columns of numbers together.
    votes: Votes,
}

impl FileFormat {
    pub fn new<'a>(
        has_decimal_point: bool,
        columns: impl Iterator<Item = (&'a Rule, &'a Evidence)>,
    ) -> Self {
        let mut votes = Votes::default();
        for (rule, evidence) in columns {
            if rule.field.holds().is_decimal() {
                votes.first |= evidence.votes.first;
                votes.second |= evidence.votes.second;
                votes.groups_by_point |= evidence.votes.groups_by_point;
            }
        }
        Self { has_decimal_point, votes }
    }

    fn decimal_mark(self) -> Option<DecimalMark> {
        let default = self.has_decimal_point.then_some(Convention::from(DecimalMark::Point));
        self.votes.verdict(default).map(DecimalMark::from)
    }

    /// Whether `datum` may be read with `mark`. In a file that is expected to have decimal points,
    /// one stray `3,5` is not enough to read `1.250` as 1250.
    fn allows(self, mark: DecimalMark, datum: &Datum) -> bool {
        mark == DecimalMark::Point
            || !self.has_decimal_point
            || self.votes.groups_by_point
            || !datum.to_string().contains('.')
    }
}

impl Votes {
    /// The convention that got votes: `default` if neither did, and `None` if both did.
    fn verdict(self, default: Option<Convention>) -> Option<Convention> {
        match (self.first, self.second) {
            (true, false) => Some(Convention::First),
            (false, true) => Some(Convention::Second),
            (false, false) => default,
            (true, true) => None,
        }
    }

    fn any(self) -> bool {
        self.first || self.second
    }
}

impl Evidence {
    /// Records what `parsed` shows, and returns its value. An ambiguous value is returned as `Empty`,
    /// and [`Self::resolve`] later gives the real value for the desired row at `index`.
    pub fn add(
        &mut self,
        parsed: ParsedValue,
        index: usize,
        row: RowNumber,
        datum: &Datum,
    ) -> Value {
        match parsed {
            ParsedValue::Sure(value) => return value,
            ParsedValue::Only(convention, value) => {
                self.examples[convention as usize].get_or_insert_with(|| (datum.clone(), row));
                self.votes.first |= convention == Convention::First;
                self.votes.second |= convention == Convention::Second;
                self.votes.groups_by_point |= DecimalMark::from(convention) == DecimalMark::Comma
                    && matches!(datum, Datum::Text(text) if text.contains('.'));
                return value;
            }
            ParsedValue::Cast(inner) => return self.add(*inner, index, row, datum),
            ParsedValue::Either { first, second, usual } => {
                self.ambiguous_values.push(AmbiguousValue {
                    index,
                    row,
                    datum: datum.clone(),
                    values: [first, second],
                    usual,
                });
            }
            ParsedValue::NeedsSetting { why, setting } => {
                self.unresolvable
                    .get_or_insert_with(|| (format!("`{datum}` in row {row} {why}"), setting));
            }
        }
        Value::Empty
    }

    /// Notes whether a value has a `%` sign. A column with both forms is ambiguous: next to `12%`,
    /// a bare `0.5` could mean 0.5% as well as 50%.
    pub fn note_percent(&mut self, parsed: &ParsedValue, row: RowNumber, datum: &Datum) {
        let is_blank_or_zero = *parsed == ParsedValue::Sure(Value::Empty)
            || *parsed == ParsedValue::Sure(Value::number(0.0));
        if !is_blank_or_zero {
            self.percent_rows[usize::from(datum.to_string().contains('%'))].get_or_insert(row);
        }
        if let [Some(bare), Some(signed)] = self.percent_rows {
            self.unresolvable.get_or_insert_with(|| {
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
    pub fn note_currency(&mut self, currency: &'static str, row: RowNumber) {
        let (first, first_row) = *self.currency.get_or_insert((currency, row));
        if first != currency {
            let problem = format!("row {first_row} is in {first} and row {row} in {currency}");
            self.unresolvable.get_or_insert((problem, ""));
        }
    }

    /// Adds the convention that earlier runs have shown, which counts as much as a value of the column.
    /// `None` means that they have shown both conventions.
    pub fn add_earlier(&mut self, earlier: Option<Convention>) {
        self.earlier = Votes {
            first: earlier != Some(Convention::Second),
            second: earlier != Some(Convention::First),
            ..self.earlier
        };
    }

    /// The convention to remember for later runs. `None` if the column's own values have shown no
    /// convention, and `Some(None)` if they and earlier runs together have shown both.
    pub fn convention_to_remember(&self) -> Option<Option<Convention>> {
        self.votes.any().then(|| self.all_votes().verdict(None))
    }

    fn all_votes(&self) -> Votes {
        Votes {
            first: self.votes.first || self.earlier.first,
            second: self.votes.second || self.earlier.second,
            ..self.votes
        }
    }

    /// Chooses the value of each ambiguous cell, and returns it with the index of its desired row.
    /// Fails if the evidence does not decide them all.
    pub fn resolve(
        &mut self,
        rule: &Rule,
        column: &str,
        file_format: FileFormat,
    ) -> Result<Vec<(usize, Value)>> {
        if let Some((problem, setting)) = &self.unresolvable {
            return Err(ambiguous(rule, column, problem, setting));
        }
        let is_number = rule.field.holds().is_decimal();
        let mut resolved = Vec::with_capacity(self.ambiguous_values.len());
        for cell in std::mem::take(&mut self.ambiguous_values) {
            let convention = self.convention_for(&cell, is_number, file_format);
            let AmbiguousValue { index, row, datum, values: [first, second], .. } = cell;
            match convention {
                Some(Convention::First) => resolved.push((index, first)),
                Some(Convention::Second) => resolved.push((index, second)),
                None => {
                    let contradiction = self.contradiction(is_number);
                    let problem = format!(
                        "`{datum}` in row {row} could be {first} or {second}{contradiction}"
                    );
                    let setting = if is_number { DECIMAL } else { DATE_FORMAT };
                    return Err(ambiguous(rule, column, &problem, setting));
                }
            }
        }
        Ok(resolved)
    }

    /// The convention in which to read `cell`, or `None` if the evidence does not decide.
    fn convention_for(
        &self,
        cell: &AmbiguousValue,
        is_number: bool,
        file_format: FileFormat,
    ) -> Option<Convention> {
        let earlier = self.earlier.verdict(None);
        // A date written with dots suggests the day first, even if earlier runs had dates with slashes
        // and the month first. Only the column's own values can decide between the two.
        let conflicts_with_earlier =
            cell.usual.zip(earlier).is_some_and(|(usual, earlier)| usual != earlier);
        if conflicts_with_earlier && !self.votes.any() {
            return None;
        }
        if !is_number {
            return self.all_votes().verdict(cell.usual);
        }
        let default = cell.usual.or(file_format.decimal_mark().map(Convention::from));
        let convention = self.all_votes().verdict(default)?;
        let is_allowed =
            earlier == Some(convention) || file_format.allows(convention.into(), &cell.datum);
        is_allowed.then_some(convention)
    }

    /// How the column differs from what earlier runs have shown, as the end of a message.
    fn contradiction(&self, is_number: bool) -> String {
        let (earlier, opposite) = match self.earlier.verdict(None) {
            Some(Convention::First) => (Convention::First, Convention::Second),
            Some(Convention::Second) => (Convention::Second, Convention::First),
            None if self.earlier.any() => return ", and earlier runs had both".to_owned(),
            None => return String::new(),
        };
        let Some((datum, row)) = &self.examples[opposite as usize] else { return String::new() };
        format!(
            ", since `{datum}` in row {row} has {}, but earlier runs had {}",
            describe(opposite, is_number),
            describe(earlier, is_number)
        )
    }
}

fn describe(convention: Convention, is_number: bool) -> &'static str {
    if is_number {
        match DecimalMark::from(convention) {
            DecimalMark::Point => "a decimal point",
            DecimalMark::Comma => "a decimal comma",
        }
    } else {
        match DateOrder::from(convention) {
            DateOrder::DayFirst => "the day first",
            DateOrder::MonthFirst => "the month first",
        }
    }
}

// The settings that resolve an ambiguous column, as a hint words them.
const DECIMAL: &str = r#"`decimal: ","` or `decimal: "."`"#;
pub const PERCENT: &str =
    "`percent: points` if 12.5 means 12.5%, or `percent: fraction` if 0.125 does";
pub const DATE_FORMAT: &str = r#"`date_format: "%d/%m/%Y"` or the like (%d is the day, %m the month, %b its name, %Y is 2026 and %y is 26)"#;

/// The error for a column that cannot be resolved. `setting` is empty for a mix of currencies.
fn ambiguous(rule: &Rule, column: &str, problem: &str, setting: &str) -> Error {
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
        .error(format!("{column} is ambiguous: {problem}"))
        .hint(hint + if setting.is_empty() { "" } else { rule.config_path.fields_caveat() })
}
