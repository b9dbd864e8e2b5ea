//! Compares the source with what earlier runs have shown of it, and says what to remember of this one.
//!
//! A warning lasts from pass to pass until its cause is gone, or until a person applies the sync.

use super::candidate::RowMatch;
use super::checks::is_most;
use super::draft::SyncDraft;
use crate::error::Error;
use crate::mapping::PERCENT;
use crate::model::{Check, Ending, FieldId, Formats, Learned, Problem, Severity, SyncPlan};
use crate::settings::SourceKind;
use crate::spec::{OnMatch, OnMissing};
use crate::text::list;

/// Sets `plan.learned`, and adds any warnings. Call this after the checks, since it reads their suspicions.
pub fn learn(sync: &SyncDraft, plan: &mut SyncPlan) {
    let earlier = &sync.learned;
    let desired = &sync.desired;
    if sync.spec.for_each.is_some() {
        plan.learned = Some(Learned { formats: formats(sync), ..Learned::default() });
        return;
    }
    if desired.rows.is_empty() {
        plan.problems.push(skips_most_rows(sync).unwrap_or_else(|| no_rows(sync)));
        let had_rows = earlier.had_rows && sync.is_unattended;
        let used_most_rows =
            earlier.used_most_rows && (sync.is_unattended || desired.lacking_value == 0);
        plan.learned = Some(Learned { had_rows, used_most_rows, ..earlier.clone() });
        return;
    }

    let gone = columns_gone(sync);
    let mut mapped_by_name = desired.mapped_by_name.clone();
    plan.problems.extend(warn_of_columns(sync, &gone));
    if sync.is_unattended {
        mapped_by_name.extend(gone);
    }
    plan.problems.extend(skips_most_rows(sync));
    let used_most_rows = !is_most_skipped(sync) || (earlier.used_most_rows && sync.is_unattended);
    let with_percent_sign = check_percent_signs(sync, plan);
    let ends_with_line_end = match desired.extent.ending {
        Ending::LineEnd => true,
        // Only the approval of a plan that was held for it accepts the new ending.
        Ending::Open => earlier.ends_with_line_end && !plan.basis.suspects(Check::ShortRead),
        Ending::Closed | Ending::Blank => false,
    };
    plan.learned = Some(Learned {
        formats: formats(sync),
        key: Some(sync.spec.target.key.fields.clone()),
        had_rows: true,
        ends_with_line_end,
        mapped_by_name,
        with_percent_sign,
        used_most_rows,
    });
}

fn skipped_rows(sync: &SyncDraft) -> usize {
    let rows = sync.desired.rows.iter().zip(&sync.row_matches);
    let unmatched = rows.filter(|(row, row_match)| {
        row.is_valid()
            && **row_match == RowMatch::Unmatched
            && row.intent.matched == OnMatch::Update
    });
    sync.desired.lacking_value + unmatched.count()
}

fn is_most_skipped(sync: &SyncDraft) -> bool {
    is_most(skipped_rows(sync), sync.desired.rows.len() + sync.desired.lacking_value)
}

fn skips_most_rows(sync: &SyncDraft) -> Option<Problem> {
    if !sync.learned.used_most_rows || !is_most_skipped(sync) {
        return None;
    }
    let cause = if sync.desired.lacking_value * 2 > skipped_rows(sync) {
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
fn check_percent_signs(sync: &SyncDraft, plan: &mut SyncPlan) -> Vec<FieldId> {
    let mut with_sign = Vec::new();
    for rule in sync.spec.rules.iter().filter(|rule| rule.settings.percent.is_none()) {
        let field = rule.field.id;
        let had_sign = sync.learned.with_percent_sign.contains(&field);
        let now = sync.desired.percent_signs.iter().find(|(other, _)| *other == field);
        let has_sign = now.map_or(had_sign, |(_, has_sign)| *has_sign);
        if had_sign && !has_sign {
            let message = format!(
                "the values for {} have no % sign, but earlier runs had one, so they could be points or fractions",
                rule.field.name
            );
            plan.problems
                .push(Error::new(message).hint(format!("give the field {PERCENT}")).into());
        }
        if has_sign {
            with_sign.push(field);
        }
    }
    with_sign
}

/// The date and decimal formats to remember. A field's own setting replaces what was learned for it.
fn formats(sync: &SyncDraft) -> Formats {
    let mut formats = sync.learned.formats.clone();
    for rule in &sync.spec.rules {
        if rule.settings.date_format.is_some() || rule.settings.decimal.is_some() {
            formats.remove(&rule.field.id);
        }
    }
    formats.extend(sync.desired.formats.clone());
    formats
}

fn no_rows(sync: &SyncDraft) -> Problem {
    let is_blank_file =
        sync.spec.source == SourceKind::File && sync.desired.extent.ending == Ending::Blank;
    let has_lost_its_rows = sync.learned.had_rows && sync.spec.policy.missing != OnMissing::Keep;
    let cause =
        if sync.desired.filtered > 0 { "no row passes `where`" } else { "the source is empty" };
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
fn columns_gone(sync: &SyncDraft) -> Vec<FieldId> {
    if sync.spec.lists_fields {
        return Vec::new();
    }
    let is_gone = |field: &FieldId| {
        sync.spec.target.table.field(*field).is_some() && !sync.desired.fields.contains(field)
    };
    sync.learned.mapped_by_name.iter().copied().filter(is_gone).collect()
}

fn warn_of_columns(sync: &SyncDraft, gone: &[FieldId]) -> Option<Problem> {
    if gone.is_empty() {
        return None;
    }
    let fields = list(gone.iter().map(|field| sync.spec.target.table.field_name(field)));
    let detail = Error::new(format!("the source no longer has a column for {fields}")).hint(
        "if a column or a field was renamed, map it under `fields`; or accept this with `apply`",
    );
    Some(Problem { severity: Severity::Warning, detail })
}
