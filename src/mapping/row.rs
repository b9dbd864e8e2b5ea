//! Turns each source row into desired rows: explodes it, filters it, and reads it cell by cell.

use std::borrow::Cow;
use std::collections::HashSet;

use super::cell::Reader;
use super::column::Column;
use super::format::{FileFormat, ParsedValue};
use super::input::{BoundTemplate, ColumnUse, Columns, Getter, Path, RowView, elements};
use super::template::{Engines, Template};
use super::truth::TextKind;
use super::{Desired, DesiredRow, DropReason, DroppedRow, Extent, Formats, Inspect};
use crate::error::{Error, Result};
use crate::model::{Cells, Datum, DefectKind, FieldId, Kind, Row, Severity, Sheet, Value};
use crate::spec::{Identify, Intent, OnMatch, OnMissing, OnNew, Policy, Rule, SyncSpec};
use crate::text::{clip, fold, tidy};

/// Collects the desired rows of one sync: [`Self::push`] each row, and then call [`Self::finish`].
pub struct Mapper<'a> {
    spec: &'a SyncSpec,
    has_decimal_point: bool,
    has_fixed_columns: bool,
    columns: Vec<Column<'a>>,
    explode: Option<Path>,
    condition: Option<BoundTemplate<'a>>,
    /// The same condition, but it gives no result for a row that lacks a value that it needs.
    strict_condition: Option<BoundTemplate<'a>>,
    operation: Option<Path>,
    record_id: Option<Path>,
    inspect: Inspect<'a>,
    rows: Vec<DesiredRow>,
    explicitly_unticked: HashSet<FieldId>,
    /// Whether any row has had the exploded list.
    has_list: bool,
    /// How many rows `where` has dropped.
    filtered: usize,
    /// How many rows were dropped because they lack a value.
    lacking_value: usize,
    dropped: Vec<DroppedRow>,
    extent: Extent,
}

impl<'a> Mapper<'a> {
    pub fn new(
        spec: &'a SyncSpec,
        sheet: &Sheet,
        engines: &'a Engines,
        inspect: Inspect<'a>,
    ) -> Result<Self> {
        let mut names = Columns::new(sheet);
        let path_of = |setting| spec.config_path.at(setting);
        let explode = spec
            .explode
            .as_ref()
            .map(|list| names.require(list, ColumnUse::Explode, &path_of("explode")))
            .transpose()?;
        if let Some(list) = &spec.explode {
            names.explode(list);
        }
        let column = |rule| {
            let unlisted = spec.policy.clears_unlisted.then_some(Getter::Constant(&Datum::Null));
            let column = |getter| Column::new(rule, getter, inspect);
            Ok(Getter::bind(rule, &names, engines)?.or(unlisted).map(column))
        };
        let columns: Vec<Column<'a>> =
            Error::gather(spec.rules.iter().map(column))?.into_iter().flatten().collect();
        if columns.is_empty()
            && spec.for_each.is_none()
            && spec.policy.intent != Some(Intent::DELETE)
        {
            return Err(spec
                .config_path
                .error("no column of the source has the name of a field")
                .hint("map them under `fields`"));
        }
        let condition = |engine| {
            let bind = |text: &String| {
                let template = Template::of_condition(engine, text, &path_of("where"))?;
                BoundTemplate::new(
                    template,
                    &names,
                    spec.for_each.is_some(),
                    ColumnUse::Condition,
                    &path_of("where"),
                )
            };
            spec.condition.as_ref().map(bind).transpose()
        };
        let operation = spec
            .policy
            .intent
            .is_none()
            .then(|| names.require(Policy::OPERATION, ColumnUse::Operation, &path_of("mode")));
        let record_id = match &spec.policy.identify {
            Identify::RecordId(column) => {
                Some(names.require(column, ColumnUse::RecordId, &path_of("record_id"))?)
            }
            _ => None,
        };
        Ok(Self {
            spec,
            has_decimal_point: sheet.has_decimal_point,
            has_fixed_columns: sheet.has_fixed_columns,
            columns,
            explode,
            condition: condition(engines.with(None))?,
            strict_condition: condition(&engines.strict)?,
            operation: operation.transpose()?,
            record_id,
            inspect,
            rows: Vec::new(),
            explicitly_unticked: HashSet::new(),
            has_list: false,
            filtered: 0,
            lacking_value: 0,
            dropped: Vec::new(),
            extent: Extent::default(),
        })
    }

    /// For each column that a condition tests, what the rows that this mapper was made with have shown it to hold.
    pub fn tested_columns(&self) -> impl Iterator<Item = Option<TextKind>> {
        let templates = self.columns.iter().flat_map(|column| column.getter.templates());
        templates
            .chain(&self.condition)
            .flat_map(|template| template.tested_columns.iter().copied())
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        self.extent.rows += 1;
        self.extent.last_row = row.number.row;
        let whole = RowView { row, element: &Datum::Absent };
        let list = match &self.explode {
            Some(path) if defect_of(row) != Some(DefectKind::Misaligned) => path.read(whole),
            _ => return self.push_view(whole),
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
        for element in elements(&list).iter() {
            self.push_view(RowView { row, element })?;
        }
        Ok(())
    }

    fn push_view(&mut self, view: RowView<'_>) -> Result<()> {
        let intent = self.spec.policy.intent.unwrap_or(Intent::INSERT);
        let mut row = DesiredRow {
            number: view.row.number,
            intent,
            record: None,
            cells: Cells::default(),
            casts: Vec::new(),
            left_out: None,
            open_questions: None,
        };
        let is_aligned = defect_of(view.row) != Some(DefectKind::Misaligned);
        // If the row's values are not under the right columns, `where` would test the wrong values.
        let condition = if is_aligned { self.condition.as_ref() } else { None };
        match condition.map(|condition| condition.evaluate(view)) {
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
        if !is_aligned && let Some(defect) = &view.row.defect {
            row.leave_out(Severity::Invalid, defect.reason.clone(), true);
        }
        self.read_intent(view, &mut row);
        self.read_cells(view, &mut row);
        if !row.is_valid() && self.spec.policy.identify == Identify::Content {
            // Such a row is matched by all of its cells, so any invalid cell puts its key in doubt.
            // The row keeps the reason that it already has.
            row.leave_out(Severity::Invalid, String::new(), true);
        }
        if is_aligned && let Some(defect) = &view.row.defect {
            let questions = row.open_questions.get_or_insert_default();
            questions.is_annotation = defect.kind == DefectKind::Annotation;
            questions.left_out_as_data = row.left_out.take();
            row.leave_out(Severity::Invalid, defect.reason.clone(), false);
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
    fn is_surely_filtered(&self, view: RowView<'_>) -> bool {
        let condition = self.strict_condition.as_ref();
        condition.is_some_and(|condition| condition.evaluate(view) == Ok(Datum::Bool(false)))
    }

    fn removes_missing(&self) -> bool {
        self.spec.policy.missing != OnMissing::Keep
    }

    /// Records a dropped row. Its values do not count as evidence of a column's format, so an
    /// ambiguous key cell is treated as unknown.
    fn note_dropped(&mut self, view: RowView<'_>, reason: DropReason) {
        self.lacking_value += usize::from(reason != DropReason::Filtered);
        if !self.removes_missing() {
            return;
        }
        let has_element = *view.element != Datum::Absent;
        let mut key_cells = Vec::new();
        let mut has_ambiguous_key = false;
        for column in &mut self.columns {
            if !column.rule.is_key || (column.getter.reads_element() && !has_element) {
                continue;
            }
            let Ok(datum) = column.getter.get(view) else { continue };
            let datum = column.reader.replace(datum);
            let Ok(parsed) = column.reader.read(&datum) else { continue };
            match parsed.uncast().0 {
                ParsedValue::Sure(value) | ParsedValue::Only(_, value) if !value.is_empty() => {
                    key_cells.push((column.rule.field.id, value))
                }
                ParsedValue::Either { .. } => has_ambiguous_key = true,
                _ => {}
            }
        }
        let id = self.record_id.as_ref().map(|path| path.read(view).to_string());
        let record = id.as_deref().map(tidy).filter(|id| !id.is_empty()).map(|id| (*id).into());
        // A row with no key cell at all, such as a line of totals, belongs to no record.
        let names_nothing = key_cells.is_empty()
            && !has_ambiguous_key
            && record.is_none()
            && self.spec.policy.identify != Identify::Content;
        if names_nothing && reason != DropReason::LacksList {
            return;
        }
        let key = key_cells.into_iter().collect();
        self.dropped.push(DroppedRow { number: view.row.number, reason, record, key });
    }

    /// Reads the row's operation and its record id, if the sync has columns for them.
    fn read_intent(&self, view: RowView<'_>, row: &mut DesiredRow) {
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

    fn read_cells(&mut self, view: RowView<'_>, row: &mut DesiredRow) {
        let only_key = !row.is_valid() || row.intent.matched == OnMatch::Delete;
        let mut fields = Vec::with_capacity(self.columns.len());
        let mut values = Vec::with_capacity(self.columns.len());
        for column in self.columns.iter_mut().filter(|column| column.rule.is_key || !only_key) {
            let field = &column.rule.field;
            match column.read(view, self.spec.policy.clears_absent) {
                Ok(None) => {}
                Ok(Some((parsed, datum))) => {
                    if field.kind == Kind::Checkbox
                        && view.row.defect.is_none()
                        && is_explicit_no(&parsed, &datum)
                    {
                        self.explicitly_unticked.insert(field.id);
                    }
                    let value = match view.row.defect {
                        None => Some(column.observe(parsed, &datum, row, self.rows.len())),
                        Some(_) => {
                            column.value_in_defective_row(parsed, &datum, row, self.rows.len())
                        }
                    };
                    if let Some(value) = value {
                        fields.push(field.id);
                        values.push(value);
                    }
                }
                Err(reason) => row.leave_out(
                    Severity::Invalid,
                    format!("{} {reason}", column.title()),
                    column.rule.is_key,
                ),
            }
        }
        row.cells = Cells::new(&fields, values);
    }

    /// Checks that each required column was found, and resolves the ambiguous values.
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
            self.columns.iter().map(|column| (column.rule, &column.evidence)),
        );
        let mut formats = Formats::new();
        Error::gather(self.columns.iter_mut().map(|column| {
            column.check_found(self.has_fixed_columns)?;
            column.resolve(&mut self.rows, remembered, file_format)?;
            if let Some(convention) = column.evidence.convention_to_remember() {
                formats.insert(column.rule.field.id, (column.title(), convention));
            }
            Ok(())
        }))?;
        Ok(Desired {
            fields: self.columns.iter().map(|column| column.rule.field.id).collect(),
            marks: self
                .spec
                .marks
                .iter()
                .map(|rule| mark_cell(rule, self.inspect))
                .collect::<Result<_>>()?,
            rows: self.rows,
            explicitly_unticked: self.explicitly_unticked,
            filtered: self.filtered,
            lacking_value: self.lacking_value,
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

fn defect_of(row: &Row) -> Option<DefectKind> {
    row.defect.as_ref().map(|defect| defect.kind)
}

/// Whether a checkbox's datum is an explicit "no", rather than a blank.
fn is_explicit_no(parsed: &ParsedValue, datum: &Datum) -> bool {
    matches!(parsed, ParsedValue::Sure(Value::Empty))
        && match datum {
            Datum::Text(text) => !text.trim().is_empty(),
            other => !matches!(other, Datum::Absent | Datum::Null),
        }
}

/// The cell that one rule of `mark_missing` writes.
fn mark_cell(rule: &Rule, inspect: Inspect<'_>) -> Result<(FieldId, Value)> {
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
