//! Compares the source with what earlier runs have shown of it, and says what to remember of this one.
//!
//! A warning lasts from pass to pass until its cause is gone, or until a person applies the sync.

use super::checks::is_most;
use super::draft::{Part, Place};
use crate::error::Error;
use crate::mapping::PERCENT;
use crate::model::{Check, Ending, FieldId, Formats, Learned, Problem, Severity, SyncPlan};
use crate::spec::{OnMatch, OnMissing, SourceKind};
use crate::text::list;

/// Call it once the plan has its suspicions.
pub fn learn(part: &Part<'_>, plan: &mut SyncPlan) {
    let (earlier, desired) = (&part.learned, &part.desired);
    if part.job.each.is_some() {
        plan.learned = Some(Learned { formats: formats(part), ..Learned::default() });
        return;
    }
    if desired.rows.is_empty() {
        plan.problems.push(skips_most_rows(part).unwrap_or_else(|| no_rows(part)));
        let had_rows = earlier.had_rows && part.is_unattended;
        let used_most_rows = earlier.used_most_rows && (part.is_unattended || desired.lacking == 0);
        plan.learned = Some(Learned { had_rows, used_most_rows, ..earlier.clone() });
        return;
    }

    let (gone, mut mapped_by_name) = (columns_gone(part), desired.mapped_by_name.clone());
    plan.problems.extend(warn_of_columns(part, &gone));
    if part.is_unattended {
        mapped_by_name.extend(gone);
    }
    plan.problems.extend(skips_most_rows(part));
    let used_most_rows = !is_most_skipped(part) || (earlier.used_most_rows && part.is_unattended);
    let with_percent_sign = check_percent_signs(part, plan);
    let ends_with_line_end = match desired.extent.ending {
        Ending::LineEnd => true,
        // Only the approval of a plan that was held for it accepts the new ending.
        Ending::Open => earlier.ends_with_line_end && !plan.basis.suspects(Check::ShortRead),
        Ending::Closed | Ending::Blank => false,
    };
    plan.learned = Some(Learned {
        formats: formats(part),
        key: Some(part.job.target.key.fields.clone()),
        had_rows: true,
        ends_with_line_end,
        mapped_by_name,
        with_percent_sign,
        used_most_rows,
    });
}

fn skipped_rows(part: &Part<'_>) -> usize {
    let rows = part.desired.rows.iter().zip(&part.places);
    let unmatched = rows.filter(|(row, place)| {
        row.is_valid() && **place == Place::Nowhere && row.intent.matched == OnMatch::Update
    });
    part.desired.lacking + unmatched.count()
}

fn is_most_skipped(part: &Part<'_>) -> bool {
    is_most(skipped_rows(part), part.desired.rows.len() + part.desired.lacking)
}

fn skips_most_rows(part: &Part<'_>) -> Option<Problem> {
    if !part.learned.used_most_rows || !is_most_skipped(part) {
        return None;
    }
    let cause = if part.desired.lacking * 2 > skipped_rows(part) {
        "lack a value of `where`, or the list of `explode`"
    } else {
        "match no record"
    };
    let detail = Error::new(format!("most rows now {cause}, and are skipped"))
        .hint("check the source's columns and keys; or accept this with `apply`");
    Some(Problem { severity: Severity::Warning, detail })
}

/// Blocks the plan if a column has lost its `%` signs, which would multiply its values by 100.
/// Returns the fields whose columns are known to have them.
fn check_percent_signs(part: &Part<'_>, plan: &mut SyncPlan) -> Vec<FieldId> {
    let mut with_sign = Vec::new();
    for rule in part.job.rules.iter().filter(|rule| rule.settings.percent.is_none()) {
        let field = rule.field.id;
        let had_sign = part.learned.with_percent_sign.contains(&field);
        let now = part.desired.percent_signs.iter().find(|(other, _)| *other == field);
        let has_sign = now.map_or(had_sign, |(_, has_sign)| *has_sign);
        if had_sign && !has_sign {
            let message = format!(
                "the values for {} have no % sign, but earlier runs had one, so they could be points or fractions",
                rule.field.name
            );
            plan.problems
                .push(Error::new(message).hint(format!("give the field {PERCENT}")).into());
        }
        with_sign.extend(has_sign.then_some(field));
    }
    with_sign
}

/// A field's own setting replaces what was learned for it.
fn formats(part: &Part<'_>) -> Formats {
    let mut formats = part.learned.formats.clone();
    for rule in &part.job.rules {
        if rule.settings.date_format.is_some() || rule.settings.decimal.is_some() {
            formats.remove(&rule.field.id);
        }
    }
    formats.extend(part.desired.formats.clone());
    formats
}

fn no_rows(part: &Part<'_>) -> Problem {
    let is_blank_file =
        part.job.source == SourceKind::File && part.desired.extent.ending == Ending::Blank;
    let has_lost_its_rows = part.learned.had_rows && part.job.policy.missing != OnMissing::Keep;
    let cause =
        if part.desired.filtered > 0 { "no row passes `where`" } else { "the source is empty" };
    let detail = Error::new(format!("{cause}, so nothing changes"));
    let hint = if is_blank_file {
        "the file has no bytes: check what writes it"
    } else if has_lost_its_rows {
        "it had rows before: check it, or accept this with `apply`"
    } else {
        return Problem { severity: Severity::Note, detail };
    };
    Problem { severity: Severity::Warning, detail: detail.hint(hint) }
}

/// The fields that were filled from the column of their name, and that have no such column now.
fn columns_gone(part: &Part<'_>) -> Vec<FieldId> {
    if part.job.lists_fields {
        return Vec::new();
    }
    let is_gone = |field: &FieldId| {
        part.job.target.table.field(*field).is_some() && !part.desired.fields.contains(field)
    };
    part.learned.mapped_by_name.iter().copied().filter(is_gone).collect()
}

fn warn_of_columns(part: &Part<'_>, gone: &[FieldId]) -> Option<Problem> {
    if gone.is_empty() {
        return None;
    }
    let fields = list(gone.iter().map(|field| part.job.target.table.field_name(field)));
    let detail = Error::new(format!("the source no longer has a column for {fields}")).hint(
        "if a column or a field was renamed, map it under `fields`; or accept this with `apply`",
    );
    Some(Problem { severity: Severity::Warning, detail })
}
