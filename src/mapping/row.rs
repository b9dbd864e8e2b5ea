//! One source row to its desired rows: exploded, filtered, and read cell by cell.

use std::borrow::Cow;
use std::collections::HashSet;

use super::cell::Reader;
use super::format::{Evidence, FileFormat, ParsedValue};
use super::input::{Bound, ColumnUse, Columns, Getter, Path, View};
use super::number::currency_of;
use super::template::{Engines, Template};
use super::{Desired, DesiredRow, DropReason, DroppedRow, Extent, Formats, Inspect};
use crate::error::{Error, Result};
use crate::model::{Cells, Datum, FieldId, Kind, Row, Severity, Sheet, Value};
use crate::spec::{Identify, Intent, OnMatch, OnMissing, OnNew, Policy, Rule, SyncSpec};
use crate::text::{clip, fold, tidy};

pub struct Mapper<'a> {
    spec: &'a SyncSpec,
    has_decimal_point: bool,
    columns: Vec<Column<'a>>,
    explode: Option<Path>,
    condition: Option<Bound<'a>>,
    /// The same, with no result for a row that lacks a value that it needs.
    strict_condition: Option<Bound<'a>>,
    operation: Option<Path>,
    record_id: Option<Path>,
    inspect: Inspect<'a>,
    rows: Vec<DesiredRow>,
    denied: HashSet<FieldId>,
    /// Whether any row has had the exploded list.
    has_list: bool,
    /// How many rows `where` has dropped.
    filtered: usize,
    lacking: usize,
    dropped: Vec<DroppedRow>,
    extent: Extent,
}

/// A rule with what it reads, and what that has shown so far.
struct Column<'a> {
    rule: &'a Rule,
    getter: Getter<'a>,
    reader: Reader<'a>,
    evidence: Evidence,
    /// Whether any row has had a value for it, and whether any was asked.
    found: Option<bool>,
    /// Whether any row that was asked has had none.
    was_absent: bool,
}

impl<'a> Mapper<'a> {
    pub fn new(
        spec: &'a SyncSpec,
        sheet: &Sheet,
        engines: &'a Engines,
        inspect: Inspect<'a>,
    ) -> Result<Self> {
        let (mut names, at) = (Columns::new(sheet), |setting| spec.config_path.at(setting));
        let explode = spec
            .explode
            .as_ref()
            .map(|list| names.require(list, ColumnUse::Explode, &at("explode")))
            .transpose()?;
        spec.explode.iter().for_each(|list| names.explode(list));
        let column = |rule| {
            let unlisted = spec.policy.clears_unlisted.then_some(Getter::Constant(&Datum::Null));
            let column = |getter| Column {
                rule,
                getter,
                reader: Reader::new(rule, inspect),
                evidence: Evidence::default(),
                found: None,
                was_absent: false,
            };
            Ok(Getter::bind(rule, &names, engines)?.or(unlisted).map(column))
        };
        let columns: Vec<Column<'a>> =
            Error::gather(spec.rules.iter().map(column))?.into_iter().flatten().collect();
        if columns.is_empty() && spec.each.is_none() && spec.policy.intent != Some(Intent::DELETE) {
            return Err(spec
                .config_path
                .error("no column of the source has the name of a field")
                .hint("map them under `fields`"));
        }
        let condition = |engine| {
            let bind = |text: &String| {
                let template = Template::of_condition(engine, text, &at("where"))?;
                Bound::new(
                    template,
                    &names,
                    spec.each.is_some(),
                    ColumnUse::Condition,
                    &at("where"),
                )
            };
            spec.condition.as_ref().map(bind).transpose()
        };
        let operation = spec
            .policy
            .intent
            .is_none()
            .then(|| names.require(Policy::OPERATION, ColumnUse::Operation, &at("mode")));
        let record_id = match &spec.policy.identify {
            Identify::RecordId(column) => {
                Some(names.require(column, ColumnUse::RecordId, &at("record_id"))?)
            }
            _ => None,
        };
        Ok(Self {
            spec,
            has_decimal_point: sheet.has_decimal_point,
            columns,
            explode,
            condition: condition(engines.with(None))?,
            strict_condition: condition(&engines.strict)?,
            operation: operation.transpose()?,
            record_id,
            inspect,
            rows: Vec::new(),
            denied: HashSet::new(),
            has_list: false,
            filtered: 0,
            lacking: 0,
            dropped: Vec::new(),
            extent: Extent::default(),
        })
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        self.extent.rows += 1;
        self.extent.last_row = row.number;
        let whole = View { row, element: &Datum::Absent };
        let Some(list) =
            self.explode.as_ref().filter(|_| row.defect.is_none()).map(|path| path.read(whole))
        else {
            return self.push_view(whole);
        };
        if *list == Datum::Absent {
            let reason = if self.is_surely_filtered(whole) {
                DropReason::Filtered
            } else {
                DropReason::LacksList
            };
            self.note_dropped(whole, reason);
            return Ok(());
        }
        self.has_list = true;
        let elements = elements(&list);
        elements.iter().try_for_each(|element| self.push_view(View { row, element }))
    }

    fn push_view(&mut self, view: View<'_>) -> Result<()> {
        let intent = self.spec.policy.intent.unwrap_or(Intent::INSERT);
        let (number, cells, casts) = (view.row.number, Cells::default(), Vec::new());
        let mut row = DesiredRow { number, intent, record: None, cells, casts, left_out: None };
        let is_aligned = view.row.defect.as_ref().is_none_or(|defect| defect.is_aligned);
        match self
            .condition
            .as_ref()
            .filter(|_| is_aligned)
            .map(|condition| condition.evaluate(view))
        {
            None | Some(Ok(Datum::Bool(true))) => {}
            Some(Ok(_)) => {
                self.filtered += 1;
                let reason = if self.is_surely_filtered(view) {
                    DropReason::Filtered
                } else {
                    DropReason::LacksCondition
                };
                self.note_dropped(view, reason);
                return Ok(());
            }
            Some(Err(why)) => {
                row.leave_out(Severity::Invalid, format!("`where` fails on it: {why}"), false)
            }
        }
        if let Some(defect) = &view.row.defect {
            row.leave_out(Severity::Invalid, defect.reason.clone(), !is_aligned);
        }
        self.read_intent(view, &mut row);
        self.read_cells(view, &mut row);
        if !row.is_valid() && self.spec.policy.identify == Identify::Content {
            row.leave_out(Severity::Invalid, String::new(), true);
        }
        if self.rows.len() == Sheet::MAX_ROWS {
            return Err(Error::new(
                "the source explodes into more rows than the limit of 5,000,000",
            ));
        }
        self.rows.push(row);
        Ok(())
    }

    /// Whether `where` is false whatever the values that the row lacks might be.
    fn is_surely_filtered(&self, view: View<'_>) -> bool {
        let condition = self.strict_condition.as_ref();
        condition.is_some_and(|condition| condition.evaluate(view) == Ok(Datum::Bool(false)))
    }

    fn minds_missing(&self) -> bool {
        self.spec.policy.missing != OnMissing::Keep
    }

    /// The row's values are no evidence of a column's format, so a part of the key that reads two
    /// ways counts as unknown.
    fn note_dropped(&mut self, view: View<'_>, reason: DropReason) {
        self.lacking += usize::from(reason != DropReason::Filtered);
        if !self.minds_missing() {
            return;
        }
        let has_element = *view.element != Datum::Absent;
        let part = |column: &mut Column<'_>| {
            if !column.rule.is_key || (column.getter.reads_element() && !has_element) {
                return None;
            }
            let datum = column.reader.replace(column.getter.get(view).ok()?);
            match column.reader.read(&datum).ok()?.uncast().0 {
                ParsedValue::Sure(value) | ParsedValue::Only(_, value) if !value.is_empty() => {
                    Some(Some((column.rule.field.id, value)))
                }
                ParsedValue::Either { .. } => Some(None),
                _ => None,
            }
        };
        let parts: Vec<_> = self.columns.iter_mut().filter_map(part).collect();
        let id = self.record_id.as_ref().map(|path| path.read(view).to_string());
        let record = id.as_deref().map(tidy).filter(|id| !id.is_empty()).map(|id| (*id).into());
        // A row with nothing of a key, such as a summary, stands for no record.
        let names_nothing =
            parts.is_empty() && record.is_none() && self.spec.policy.identify != Identify::Content;
        if names_nothing && reason != DropReason::LacksList {
            return;
        }
        let key = parts.into_iter().flatten().collect();
        self.dropped.push(DroppedRow { number: view.row.number, reason, record, key });
    }

    fn read_intent(&self, view: View<'_>, row: &mut DesiredRow) {
        let text = |path: &Path| tidy(&path.read(view).to_string()).into_owned();
        if let Some(operation) = self.operation.as_ref().map(text) {
            match fold(&operation).as_str() {
                "" | "insert" => {}
                "update" => row.intent = Intent::UPDATE,
                "delete" => row.intent = Intent::DELETE,
                _ => {
                    let reason = format!(
                        "its operation `{}` is not insert, update or delete",
                        clip(&operation, 60)
                    );
                    row.leave_out(Severity::Skip, reason, false);
                }
            }
        }
        match self.record_id.as_ref().map(text) {
            Some(id) if !id.is_empty() => row.record = Some(id.as_str().into()),
            Some(_) if row.intent.new != OnNew::Create => {
                row.leave_out(Severity::Skip, "it has no record id".to_owned(), true)
            }
            _ => {}
        }
    }

    fn read_cells(&mut self, view: View<'_>, row: &mut DesiredRow) {
        let only_key = !row.is_valid() || row.intent.matched == OnMatch::Delete;
        let mut cells = Vec::with_capacity(self.columns.len());
        for column in self.columns.iter_mut().filter(|column| column.rule.is_key || !only_key) {
            let (field, is_key) = (&column.rule.field, column.rule.is_key);
            let read =
                column.getter.get(view).map_err(|why| format!("fails: {why}")).and_then(|datum| {
                    column.was_absent |= *datum == Datum::Absent;
                    column.found = Some(column.found == Some(true) || *datum != Datum::Absent);
                    if *datum == Datum::Absent && !is_key && !self.spec.policy.clears_absent {
                        return Ok(None);
                    }
                    let datum = column.reader.replace(datum);
                    match column.reader.read(&datum) {
                        Ok(ParsedValue::Sure(Value::Empty)) if is_key => {
                            Err("is blank, and is part of the key".to_owned())
                        }
                        Ok(reading) => Ok(Some((reading, datum))),
                        Err(reason) => {
                            Err(format!("holds `{}`, {reason}", clip(datum.to_string().trim(), 60)))
                        }
                    }
                });
            match read {
                Ok(None) => {}
                Ok(Some((reading, datum))) => {
                    if field.kind == Kind::Checkbox && says_no(&reading, &datum) {
                        self.denied.insert(field.id);
                    }
                    if field.kind == Kind::Percent && column.rule.settings.percent.is_none() {
                        column.evidence.note_percent(&reading, row.number, &datum);
                    }
                    let (reading, is_cast) = reading.uncast();
                    if field.holds().is_decimal()
                        && let Datum::Text(text) = &*datum
                        && let Some(currency) = currency_of(text.trim())
                    {
                        column.evidence.note_currency(currency, row.number);
                    }
                    row.casts.extend(is_cast.then_some(field.id));
                    cells.push((
                        field.id,
                        column.evidence.add(reading, self.rows.len(), row.number, &datum),
                    ));
                }
                Err(reason) => {
                    row.leave_out(Severity::Invalid, format!("{} {reason}", column.title()), is_key)
                }
            }
        }
        row.cells = cells.into_iter().collect();
    }

    pub fn finish(mut self, remembered: &Formats) -> Result<Desired> {
        if let Some(list) = self.explode.as_ref().filter(|list| list.is_nested() && !self.has_list)
        {
            return Err(self
                .spec
                .config_path
                .at("explode")
                .error(format!("no row has `{}`", list.name))
                .hint("check the path"));
        }
        let file_format = FileFormat::new(
            self.has_decimal_point,
            self.columns.iter().map(|it| (it.rule, &it.evidence)),
        );
        let mut formats = Formats::new();
        Error::gather(self.columns.iter_mut().map(|column| {
            let (rule, title) = (column.rule, column.title());
            if column.found == Some(false) && !rule.settings.optional {
                let message = format!(
                    "no row has a value for {title}, which the field {} reads",
                    rule.field.name
                );
                return Err(rule
                    .config_path
                    .error(message)
                    .hint("check the name, or set `optional: true`"));
            }
            if let Some((_, earlier)) =
                remembered.get(&rule.field.id).filter(|(shown_by, _)| *shown_by == title)
            {
                column.evidence.add_earlier(*earlier);
            }
            for (row, value) in column.evidence.resolve(rule, &title, file_format)? {
                self.rows[row].cells.set(rule.field.id, value);
            }
            if let Some(convention) = column.evidence.convention_to_remember() {
                formats.insert(rule.field.id, (title, convention));
            }
            Ok(())
        }))?;
        Ok(Desired {
            fields: self.columns.iter().map(|column| column.rule.field.id).collect(),
            marks: self
                .spec
                .marks
                .iter()
                .map(|rule| constant(rule, self.inspect))
                .collect::<Result<_>>()?,
            rows: self.rows,
            denied: self.denied,
            filtered: self.filtered,
            lacking: self.lacking,
            dropped: self.dropped,
            extent: self.extent,
            mapped_by_name: (self.columns.iter())
                .filter(|column| !self.spec.lists_fields && column.is_in_every_row())
                .map(|column| column.rule.field.id)
                .collect(),
            formats,
            percent_signs: (self.columns.iter())
                .filter_map(|column| {
                    Some((column.rule.field.id, column.evidence.has_percent_sign()?))
                })
                .collect(),
            problems: Vec::new(),
        })
    }
}

impl Column<'_> {
    fn is_in_every_row(&self) -> bool {
        matches!(self.getter, Getter::Path(_)) && self.found.is_some() && !self.was_absent
    }

    fn title(&self) -> String {
        match &self.getter {
            Getter::Path(path) => format!("column `{}`", path.name),
            Getter::Template(_) => format!("the template of {}", self.rule.field.name),
            Getter::Parts(_) => format!("the place for {}", self.rule.field.name),
            Getter::Constant(_) => format!("the value of {}", self.rule.field.name),
        }
    }
}

/// What a row is exploded into.
pub fn elements(list: &Datum) -> Cow<'_, [Datum]> {
    match list {
        Datum::List(elements) => Cow::Borrowed(elements),
        Datum::Absent | Datum::Null => Cow::Borrowed(&[]),
        Datum::Text(text) => super::split(text, None, |_| false)
            .into_iter()
            .map(|it| Datum::Text(it.into()))
            .collect(),
        single => Cow::Borrowed(std::slice::from_ref(single)),
    }
}

fn says_no(reading: &ParsedValue, datum: &Datum) -> bool {
    *reading == ParsedValue::Sure(Value::Empty)
        && match datum {
            Datum::Text(text) => !text.trim().is_empty(),
            other => !matches!(other, Datum::Absent | Datum::Null),
        }
}

fn constant(rule: &Rule, inspect: Inspect<'_>) -> Result<(FieldId, Value)> {
    let datum = rule
        .settings
        .value
        .as_ref()
        .map_or(Cow::Owned(Datum::Null), |constant| Cow::Borrowed(&constant.0));
    let reason = match Reader::new(rule, inspect).read(&datum) {
        Ok(ParsedValue::Sure(value) | ParsedValue::Only(_, value)) => {
            return Ok((rule.field.id, value));
        }
        Ok(_) => "which does not fit the field as it is".to_owned(),
        Err(reason) => reason,
    };
    Err(rule
        .config_path
        .error(format!("`mark_missing` sets {} to `{datum}`, {reason}", rule.field.name)))
}
