//! Reads one field's values row by row, and decides what only the whole column can show.

use std::borrow::Cow;

use super::cell::Reader;
use super::format::{Evidence, FileFormat, ParsedValue};
use super::input::{Getter, RowView};
use super::lost_digits::may_have_lost_digits;
use super::number::currency_of;
use super::scalar::is_usual_null;
use super::units::Units;
use super::{DesiredRow, Inspect, is_abbreviated};
use crate::error::Result;
use crate::model::{Datum, Formats, Kind, Severity, Value};
use crate::spec::Rule;
use crate::text::{clip, visible};

/// A rule, the input that it reads, and what that input's values have shown so far.
pub struct Column<'a> {
    pub rule: &'a Rule,
    pub getter: Getter<'a>,
    pub reader: Reader<'a>,
    pub evidence: Evidence,
    units: Units,
    /// Whether any row has had a value for this column. `None` until the column is read for some row.
    found: Option<bool>,
    /// Whether the column was absent from any row for which it was read.
    was_absent: bool,
}

impl<'a> Column<'a> {
    pub fn new(rule: &'a Rule, getter: Getter<'a>, inspect: Inspect<'a>) -> Self {
        Self {
            rule,
            getter,
            reader: Reader::new(rule, inspect),
            evidence: Evidence::default(),
            units: Units::default(),
            found: None,
            was_absent: false,
        }
    }
    /// Parses this column's datum in one row, and returns the result with the datum. `None` if the
    /// datum is absent and the cell is to be left as it is. An error follows [`Self::title`] in a message.
    pub fn read<'v>(
        &mut self,
        view: RowView<'v>,
        clears_absent: bool,
    ) -> Result<Option<(ParsedValue, Cow<'v, Datum>)>, String>
    where
        'a: 'v,
    {
        let datum = self.getter.get(view).map_err(|why| format!("fails: {why}"))?;
        let is_absent = matches!(*datum, Datum::Absent);
        self.was_absent |= is_absent;
        self.found = Some(self.found == Some(true) || !is_absent);
        if is_absent && !self.rule.is_key && !clears_absent {
            return Ok(None);
        }
        let datum = self.reader.replace(datum);
        match self.reader.read(&datum) {
            Ok(ParsedValue::Sure(Value::Empty)) if self.rule.is_key => {
                Err("is blank, and is part of the key".to_owned())
            }
            Ok(ParsedValue::Sure(Value::Text(text)))
                if self.rule.is_key && visible(&text).is_empty() =>
            {
                Err("has only invisible characters, and is part of the key".to_owned())
            }
            Ok(_)
                if self.rule.is_key
                    && matches!(&*datum, Datum::Text(text) | Datum::Number(text) if is_abbreviated(text.trim())) =>
            {
                Err(format!(
                    "holds `{datum}`, a number whose last digits were lost; export the column as text"
                ))
            }
            Ok(parsed) => Ok(Some((parsed, datum))),
            Err(reason) => {
                let text = datum.to_string();
                let reason = if is_usual_null(text.trim()) {
                    format!("{reason}; if it means blank, list it under the source's `null_values`")
                } else {
                    reason
                };
                Err(format!("holds `{}`, {reason}", clip(text.trim(), 60)))
            }
        }
    }

    /// Notes what `parsed` shows of the column, and returns the cell's value. That is `Empty` until
    /// [`Self::resolve`] if it is ambiguous. `index` is the one that `row` will have among the desired rows.
    pub fn observe(
        &mut self,
        parsed: ParsedValue,
        datum: &Datum,
        row: &mut DesiredRow,
        index: usize,
    ) -> Value {
        let field = &self.rule.field;
        if field.kind == Kind::Percent && self.rule.settings.percent.is_none() {
            self.evidence.note_percent(&parsed, row.number, datum);
        }
        let (parsed, is_cast) = parsed.uncast();
        if is_cast {
            row.casts.push(field.id);
        }
        if let Datum::Text(text) | Datum::Number(text) = datum {
            if field.holds().is_decimal() {
                let text = text.trim();
                let currency = currency_of(text);
                if let Some(currency) = currency {
                    self.evidence.note_currency(currency, row.number);
                }
                self.units.note(text, currency, is_cast, index);
            }
            if may_have_lost_digits(text.trim_ascii()) {
                row.open_questions
                    .get_or_insert_default()
                    .rounded
                    .push((field.id, text.trim().to_owned()));
            }
        }
        self.evidence.add(parsed, index, row.number, datum)
    }

    /// Like [`Self::observe`], for a row such as a total, which is not written as the others are and so shows
    /// nothing of the column. `None` if the value is ambiguous, which leaves the row out.
    pub fn value_in_defective_row(
        &mut self,
        parsed: ParsedValue,
        datum: &Datum,
        row: &mut DesiredRow,
        index: usize,
    ) -> Option<Value> {
        let (parsed, is_cast) = parsed.uncast();
        if is_cast {
            row.casts.push(self.rule.field.id);
        }
        match parsed {
            ParsedValue::Sure(value) | ParsedValue::Only(_, value) => Some(value),
            // Without its key, the row's record would count as missing.
            ParsedValue::Either { .. } if self.rule.is_key => {
                Some(self.evidence.add(parsed, index, row.number, datum))
            }
            _ => {
                let reason =
                    format!("{} holds `{datum}`, which could be read in two ways", self.title());
                row.leave_out(Severity::Invalid, reason, self.rule.is_key);
                None
            }
        }
    }

    /// Fails if a column that is required was absent from every row. See [`crate::model::Sheet::has_fixed_columns`].
    pub fn check_found(&self, has_fixed_columns: bool) -> Result<()> {
        let is_known = has_fixed_columns && self.getter.reads_whole_columns();
        if self.found != Some(false) || self.rule.settings.optional || is_known {
            return Ok(());
        }
        let message = format!(
            "no row has a value for {}, which the field {} reads",
            self.title(),
            self.rule.field.name
        );
        Err(self.rule.config_path.error(message).hint("check the name, or set `optional: true`"))
    }

    /// Gives the ambiguous cells their values, and leaves out the rows whose units differ.
    pub fn resolve(
        &mut self,
        rows: &mut [DesiredRow],
        remembered: &Formats,
        file_format: FileFormat,
    ) -> Result<()> {
        let (rule, title) = (self.rule, self.title());
        if let Some((_, earlier)) =
            remembered.get(&rule.field.id).filter(|(shown_by, _)| *shown_by == title)
        {
            self.evidence.add_earlier(*earlier);
        }
        for (index, value) in self.evidence.resolve(rule, &title, file_format)? {
            rows[index].cells.set(rule.field.id, value);
        }
        if let Some((indexes, reason)) = self.units.mixed() {
            for index in indexes {
                rows[*index].leave_out(Severity::Invalid, format!("{title} {reason}"), rule.is_key);
            }
        }
        Ok(())
    }

    pub fn is_in_every_row(&self) -> bool {
        matches!(self.getter, Getter::Path(_)) && self.found.is_some() && !self.was_absent
    }

    /// Names the input in messages. The journal also stores this text with a remembered format, so
    /// rewording it would discard that format.
    pub fn title(&self) -> String {
        match &self.getter {
            Getter::Path(path) => format!("column `{}`", path.name),
            Getter::Template(_) => format!("the template of {}", self.rule.field.name),
            Getter::Parts(_) => format!("the place for {}", self.rule.field.name),
            Getter::Constant(_) => format!("the value of {}", self.rule.field.name),
        }
    }
}
