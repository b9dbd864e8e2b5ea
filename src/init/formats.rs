//! Finds the setting that each column needs, such as a date format, by trying every possible value.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Line, Proposal, map_sheet};
use crate::mapping::Desired;
use crate::model::{FieldId, Kind, Record, Sheet, Value};
use crate::settings::{DecimalMark, FieldSettings, Percent};
use crate::spec::SyncSpec;
use crate::text::count;

const DATE_FORMATS: [&str; 20] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%y-%m-%d",
    "%d-%b-%y",
    "%d %b %y",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %H:%M",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %H:%M:%S",
    "excel",
    "unix",
    "unix_ms",
];

/// The result of reading a column with one value of a setting.
struct FormatCandidate {
    value: &'static str,
    cells: Vec<Value>,
    invalid_rows: usize,
}

/// Gives each line the setting that it needs, or a list of choices if the data fits several values.
///
/// Returns the cells of each field, row by row. `spec` is used as scratch space: its rules are replaced.
pub fn resolve(
    proposal: &mut Proposal,
    spec: &mut SyncSpec,
    sheet: &Sheet,
    records: &[Record],
) -> IndexMap<FieldId, Vec<Value>> {
    let rules = std::mem::take(&mut spec.rules);
    let mut columns = IndexMap::new();
    for line in &mut proposal.lines {
        let Some(rule) = rules.iter().find(|rule| rule.field.id == line.id) else { continue };
        let sheet = &single_column(sheet, &line.column);
        let kind = rule.field.kind;
        let mut map_with = |change: &dyn Fn(&mut FieldSettings)| {
            spec.rules = vec![rule.clone()];
            change(&mut spec.rules[0].settings);
            map_sheet(sheet, spec)
        };
        let with_defaults = map_with(&|_| {});
        let (setting, values): (&'static str, &[&'static str]) = match kind {
            _ if kind.has_date() => ("date_format", &DATE_FORMATS),
            Kind::Percent if with_defaults.is_err() => ("percent", &["points", "fraction"]),
            _ if kind.is_decimal() && with_defaults.is_err() => ("decimal", &[".", ","]),
            Kind::Select | Kind::MultiSelect => ("create_missing", &["true"]),
            _ => ("", &[]),
        };
        // A date format that was inferred from the data is still written to the config, because later
        // data may be ambiguous.
        let needs_no_setting = with_defaults.as_ref().is_ok_and(|desired| {
            count_invalid(desired) == 0
                && !(kind.has_date() && has_inferred_format(desired, line.id))
        });
        let mut candidates: Vec<FormatCandidate> = Vec::new();
        if !needs_no_setting {
            for &value in values {
                let Ok(desired) = map_with(&|settings| set(settings, setting, value)) else {
                    continue;
                };
                let cells = cells(&desired, line.id);
                // Any number can be read as a Unix time or a serial number, so the dates have to be plausible too.
                if !matches!(value, "excel" | "unix" | "unix_ms")
                    || cells.iter().all(is_plausible_date)
                {
                    candidates.push(FormatCandidate {
                        value,
                        cells,
                        invalid_rows: count_invalid(&desired),
                    });
                }
            }
        }

        // Keep the candidates with the fewest invalid rows, if they improve on the defaults.
        let min_invalid =
            candidates.iter().map(|candidate| candidate.invalid_rows).min().unwrap_or(0);
        let setting_helps = match &with_defaults {
            Ok(desired) => {
                min_invalid < count_invalid(desired)
                    || (min_invalid == count_invalid(desired)
                        && has_inferred_format(desired, line.id))
            }
            Err(_) => min_invalid * 2 < sheet.rows.len(),
        };
        candidates.retain(|candidate| setting_helps && candidate.invalid_rows == min_invalid);
        let was_ambiguous =
            candidates.iter().any(|candidate| candidate.cells != candidates[0].cells);
        keep_agreeing_with_table(&mut candidates, line.id, records);
        candidates.dedup_by(|a, b| a.cells == b.cells);
        let is_clearly_points = setting == "percent"
            && candidates.len() > 1
            && is_mostly_above_one(&candidates[1].cells);
        if is_clearly_points {
            candidates.truncate(1);
        }

        match &candidates[..] {
            [] => {
                let note = match &with_defaults {
                    Ok(desired) => skipped_rows_note(desired, line),
                    Err(error) => Some(error.message.clone()),
                };
                proposal.notes.extend(note);
            }
            [only] => {
                line.setting = Some((setting, only.value.to_owned()));
                line.remark = if is_clearly_points {
                    Some("12.5 means 12.5%")
                } else if was_ambiguous {
                    Some("as the table's values show")
                } else if setting == "create_missing" {
                    Some("the source has options that the field lacks")
                } else {
                    None
                };
            }
            several => {
                let values = several.iter().map(|candidate| candidate.value.to_owned()).collect();
                line.choices = Some((setting, values));
            }
        }
        if let Some(candidate) = candidates.into_iter().next() {
            columns.insert(line.id, candidate.cells);
        } else if let Ok(desired) = &with_defaults {
            columns.insert(line.id, cells(desired, line.id));
        }
    }
    resolve_remaining_choices(proposal);
    columns
}

/// Drops the candidates that share far fewer values with the table than the best candidate does.
fn keep_agreeing_with_table(
    candidates: &mut Vec<FormatCandidate>,
    field: FieldId,
    records: &[Record],
) {
    let in_table: HashSet<&Value> =
        records.iter().filter_map(|record| record.cells.get(field)).collect();
    let count_shared = |candidate: &FormatCandidate| {
        candidate.cells.iter().filter(|cell| in_table.contains(cell)).count()
    };
    let max_shared = candidates.iter().map(count_shared).max().unwrap_or(0);
    // A single value in common may be chance.
    if max_shared >= 2 {
        candidates.retain(|candidate| count_shared(candidate) * 2 >= max_shared);
    }
}

/// Resolves ambiguous columns from `--date-format`, or else from the settings of the other columns,
/// since one file writes all of its dates, and all of its numbers, in the same way.
fn resolve_remaining_choices(proposal: &mut Proposal) {
    let resolved: Vec<String> =
        proposal.lines.iter().filter_map(|line| Some(line.setting.as_ref()?.1.clone())).collect();
    for line in &mut proposal.lines {
        let Some((setting, values)) = &line.choices else { continue };
        let used_elsewhere: Vec<&String> =
            values.iter().filter(|value| resolved.contains(value)).collect();
        let value = match (&proposal.request.date_format, &used_elsewhere[..]) {
            (Some(format), _) if *setting == "date_format" => format,
            (_, [only]) => *only,
            _ => continue,
        };
        line.setting = Some((*setting, value.clone()));
        line.choices = None;
    }
}

/// Says how many rows the line's field would reject, and why it rejects the first. `None` if there are none.
fn skipped_rows_note(desired: &Desired, line: &Line) -> Option<String> {
    let (number, reason) =
        desired.rows.iter().find_map(|row| Some((row.number, &row.left_out.as_ref()?.reason)))?;
    let rows = count(count_invalid(desired), "row");
    Some(format!("{rows} would be skipped for {}; in row {number}, {reason}", line.field))
}

fn is_plausible_date(cell: &Value) -> bool {
    cell.as_text().is_none_or(|date| ("1971".."2200").contains(&date))
}

/// Whether most values would be above 100% if read as fractions, which nobody would intend.
fn is_mostly_above_one(fractions: &[Value]) -> bool {
    let above = fractions
        .iter()
        .filter(|cell| matches!(cell, Value::Number(number) if number.0.abs() > 1.0));
    above.count() * 2 > fractions.iter().filter(|cell| !cell.is_empty()).count()
}

fn set(settings: &mut FieldSettings, setting: &str, value: &str) {
    match setting {
        "date_format" => settings.date_format = Some(value.to_owned()),
        "percent" => {
            settings.percent =
                Some(if value == "points" { Percent::Points } else { Percent::Fraction })
        }
        "decimal" => {
            settings.decimal =
                Some(if value == "," { DecimalMark::Comma } else { DecimalMark::Point })
        }
        _ => settings.create_missing = true,
    }
}

/// A copy of the sheet with only the column that `path` starts in. Each candidate needs its own copy
/// of the sheet, and one column is quick to copy.
fn single_column(sheet: &Sheet, path: &str) -> Sheet {
    let starts = sheet.columns.iter().enumerate().filter(|(_, column)| {
        path.strip_prefix(*column).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    });
    let Some((index, column)) = starts.max_by_key(|(_, column)| column.len()) else {
        return sheet.clone();
    };
    let rows = sheet.rows.iter().map(|row| crate::model::Row {
        number: row.number,
        data: [row.datum(index).clone()].into(),
        defect: None,
    });
    Sheet {
        columns: vec![column.clone()],

        rows: rows.collect(),
        has_decimal_point: sheet.has_decimal_point,
        ending: sheet.ending,
        ..Sheet::default()
    }
}

fn cells(desired: &Desired, field: FieldId) -> Vec<Value> {
    desired.rows.iter().map(|row| row.cells.value(field).clone()).collect()
}

fn count_invalid(desired: &Desired) -> usize {
    desired.rows.iter().filter(|row| !row.is_valid()).count()
}

/// Whether the field's values themselves showed which convention they follow, such as day first.
fn has_inferred_format(desired: &Desired, field: FieldId) -> bool {
    desired.formats.get(&field).is_some_and(|(_, convention)| convention.is_some())
}
