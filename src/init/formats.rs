//! The settings that columns need, found by reading each in every way that it might be written.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Proposal, read};
use crate::mapping::Desired;
use crate::model::{FieldId, Kind, Record, Sheet, Value};
use crate::settings::{DecimalMark, FieldSettings, Percent};
use crate::spec::SyncSpec;
use crate::text::count;

const DATE_FORMATS: [&str; 19] = [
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
    "unix",
    "unix_ms",
];

/// One way to read a column.
struct FormatCandidate {
    value: &'static str,
    cells: Vec<Value>,
    invalid: usize,
}

/// Gives each line its setting, or its choices. Returns the cells of each field, row by row.
pub fn settle(
    proposal: &mut Proposal,
    spec: &mut SyncSpec,
    sheet: &Sheet,
    records: &[Record],
) -> IndexMap<FieldId, Vec<Value>> {
    let (rules, mut columns) = (std::mem::take(&mut spec.rules), IndexMap::new());
    for (line, rule) in proposal.lines.iter_mut().filter_map(|line| {
        rules.iter().find(|rule| rule.field.id == line.id).map(|rule| (line, rule))
    }) {
        let (sheet, kind) = (&only(sheet, &line.column), rule.field.kind);
        let mut with = |change: &dyn Fn(&mut FieldSettings)| {
            spec.rules = vec![rule.clone()];
            change(&mut spec.rules[0].settings);
            read(sheet, spec)
        };
        let plain = with(&|_| {});
        let (setting, values): (&'static str, &[&'static str]) = match kind {
            _ if kind.has_date() => ("date_format", &DATE_FORMATS),
            Kind::Percent if plain.is_err() => ("percent", &["points", "fraction"]),
            _ if kind.is_decimal() && plain.is_err() => ("decimal", &[".", ","]),
            Kind::Select | Kind::MultiSelect => ("create_missing", &["true"]),
            _ => ("", &[]),
        };
        // A format that only the data has shown is written down, for the day when the data does not.
        let is_settled = plain.as_ref().is_ok_and(|it| {
            invalid(it) == 0 && !(kind.has_date() && has_shown_format(it, line.id))
        });
        let way =
            |value: &&'static str| {
                let desired = with(&|settings| set(settings, setting, value)).ok()?;
                let cells = cells(&desired, line.id);
                let is_likely = |cell: &Value| {
                    cell.as_text().is_none_or(|date| ("1971".."2200").contains(&date))
                };
                (!value.starts_with("unix") || cells.iter().all(is_likely))
                    .then(|| FormatCandidate { value, cells, invalid: invalid(&desired) })
            };
        let mut ways: Vec<FormatCandidate> =
            values.iter().filter(|_| !is_settled).filter_map(way).collect();
        let least = ways.iter().map(|it| it.invalid).min().unwrap_or(0);
        let helps = plain.as_ref().map_or(least * 2 < sheet.rows.len(), |it| {
            least < invalid(it) || (least == invalid(it) && has_shown_format(it, line.id))
        });
        ways.retain(|it| helps && it.invalid == least);
        let held: HashSet<&Value> =
            records.iter().filter_map(|record| record.cells.get(line.id)).collect();
        let agreeing =
            |it: &FormatCandidate| it.cells.iter().filter(|cell| held.contains(cell)).count();
        let most = ways.iter().map(agreeing).max().unwrap_or(0);
        let were_several = ways.iter().any(|it| it.cells != ways[0].cells);
        // One date in common may be chance.
        ways.retain(|it| agreeing(it) * 2 >= most || most < 2);
        ways.dedup_by(|a, b| a.cells == b.cells);
        let are_shares_huge =
            setting == "percent" && ways.len() > 1 && is_mostly_above_one(&ways[1].cells);
        ways.truncate(if are_shares_huge { 1 } else { ways.len() });
        match &ways[..] {
            [] => {
                let problem = plain.as_ref().map_or_else(
                    |error| Some(error.message.clone()),
                    |it| {
                        let first = it
                            .rows
                            .iter()
                            .find_map(|row| Some((row.number, &row.left_out.as_ref()?.reason)))?;
                        Some(format!(
                            "{} would be skipped for {}; in row {}, {}",
                            count(invalid(it), "row"),
                            line.field,
                            first.0,
                            first.1
                        ))
                    },
                );
                proposal.notes.extend(problem);
            }
            [only] => {
                line.setting = Some((setting, only.value.to_owned()));
                line.remark = match setting {
                    _ if are_shares_huge => Some("12.5 means 12.5%"),
                    _ if were_several => Some("as the table's values show"),
                    "create_missing" => Some("the source has options that the field lacks"),
                    _ => None,
                };
            }
            several => {
                line.choices =
                    Some((setting, several.iter().map(|it| it.value.to_owned()).collect()))
            }
        }
        let cells =
            ways.into_iter().next().map(|it| it.cells).or(plain.ok().map(|it| cells(&it, line.id)));
        columns.extend(cells.map(|cells| (line.id, cells)));
    }
    // One file writes all of its dates, and all of its numbers, one way.
    let known: Vec<String> =
        proposal.lines.iter().filter_map(|line| Some(line.setting.as_ref()?.1.clone())).collect();
    for line in &mut proposal.lines {
        let Some((setting, values)) = &line.choices else { continue };
        let given = proposal.request.date_format.as_ref().filter(|_| *setting == "date_format");
        let agreed: Vec<&String> = values.iter().filter(|value| known.contains(value)).collect();
        if let Some(value) = given.or(agreed.first().copied().filter(|_| agreed.len() == 1)) {
            (line.setting, line.choices) = (Some((*setting, value.clone())), None);
        }
    }
    columns
}

/// Nobody means most of a column to be above 100%.
fn is_mostly_above_one(fractions: &[Value]) -> bool {
    let above = fractions.iter().filter(|it| matches!(it, Value::Number(it) if it.0.abs() > 1.0));
    above.count() * 2 > fractions.iter().filter(|it| !it.is_empty()).count()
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

/// The sheet with only the column that `path` starts in, which is quick to copy.
fn only(sheet: &Sheet, path: &str) -> Sheet {
    let starts = sheet.columns.iter().enumerate().filter(|(_, column)| {
        path.strip_prefix(*column).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    });
    let Some((at, column)) = starts.max_by_key(|(_, column)| column.len()) else {
        return sheet.clone();
    };
    let rows = sheet.rows.iter().map(|row| crate::model::Row {
        number: row.number,
        data: [row.datum(at).clone()].into(),
        defect: None,
    });
    Sheet {
        columns: vec![column.clone()],
        other_columns: Vec::new(),
        rows: rows.collect(),
        has_decimal_point: sheet.has_decimal_point,
        ending: sheet.ending,
    }
}

fn cells(desired: &Desired, field: FieldId) -> Vec<Value> {
    desired.rows.iter().map(|row| row.cells.value(field).clone()).collect()
}

fn invalid(desired: &Desired) -> usize {
    desired.rows.iter().filter(|row| !row.is_valid()).count()
}

fn has_shown_format(read: &Desired, field: FieldId) -> bool {
    read.formats.get(&field).is_some_and(|(_, way)| way.is_some())
}
