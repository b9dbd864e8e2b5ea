//! Finds creates that would duplicate existing records, because the keys no longer match.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use regex::Regex;

use super::{FEW_RECORDS, is_most};
use crate::error::Error;
use crate::model::{Action, Cells, FieldId, Kind, Origin, SyncPlan, Value};
use crate::planner::candidate::CandidateRecord;
use crate::planner::draft::SyncDraft;
use crate::settings::Write;
use crate::spec::{Identify, Rule};
use crate::text::{count, fold, list};

/// The cells of a record to create, and of a record that no row matched.
type Twins<'a> = (&'a Cells, &'a Cells);

pub fn find(sync: &SyncDraft, pool: &[CandidateRecord], plan: &SyncPlan) -> Option<Error> {
    let creates: Vec<&Cells> = (plan.changes.iter())
        .filter(|op| op.action() == Action::Create && op.origin == Origin::Row)
        .map(|op| op.change.cells())
        .collect();
    if sync.spec.policy.identify != Identify::Key || creates.is_empty() {
        return None;
    }
    key_setting_changed(sync, pool, creates.len()).or_else(|| mostly_twins(sync, pool, &creates))
}

/// Reports a `key` that has other fields than in earlier runs, if the table already has records.
fn key_setting_changed(
    sync: &SyncDraft,
    pool: &[CandidateRecord],
    creates: usize,
) -> Option<Error> {
    let table = &sync.spec.target.table;
    let now = &sync.spec.target.key.fields;
    let earlier = sync.learned.key.as_ref().filter(|key| !key.is_empty())?;
    let is_same = earlier.len() == now.len() && earlier.iter().all(|field| now.contains(field));
    if is_same || pool.iter().all(|record| record.creator.is_some()) {
        return None;
    }
    let [earlier, now] =
        [earlier, now].map(|key| list(key.iter().map(|field| table.field_name(field))));
    let message = format!(
        "`key` has changed from {earlier} to {now}, and the plan would create {}",
        count(creates, "record")
    );
    Some(Error::new(message).hint("check that the table does not have them under the old key"))
}

/// Reports that most creates look like records which no row matched.
fn mostly_twins(sync: &SyncDraft, pool: &[CandidateRecord], creates: &[&Cells]) -> Option<Error> {
    let unmatched: Vec<&Cells> = (sync.matcher.unclaimed().map(|index| &pool[index]))
        .filter(|record| record.creator.is_none())
        .map(|record| &record.cells)
        .collect();
    // Twins are compared with the smaller side, so that many truly new rows cannot hide them.
    let max_twins = unmatched.len().min(creates.len());
    if max_twins < FEW_RECORDS {
        return None;
    }
    let key = &sync.spec.target.key;
    let others: Vec<FieldId> = (sync.spec.rules.iter())
        .filter(|rule| {
            !rule.is_key && sync.desired.fields.contains(&rule.field.id) && is_stored_as_sent(rule)
        })
        .map(|rule| rule.field.id)
        .collect();

    let same_other_cells = || {
        let mut twins = pair(creates, &unmatched, |cells| {
            let values: Vec<&Value> = others.iter().map(|field| cells.value(*field)).collect();
            values.iter().any(|value| !value.is_empty()).then(|| hash(values))
        });
        twins.retain(|twins| !differ_only_in_dates(&key.fields, *twins));
        twins
    };
    let key_in_another_form = || {
        pair(creates, &unmatched, |cells| {
            Some(hash(
                key.fields.iter().map(|field| plain_form(cells.value(*field))).collect::<Vec<_>>(),
            ))
        })
    };
    // As when the key's header has swapped with another.
    let same_values_in_any_field = || {
        pair(creates, &unmatched, |cells| {
            let values = key.fields.iter().chain(&others).map(|field| hash(cells.value(*field)));
            Some(values.fold(0, u64::wrapping_add))
        })
    };
    let tests: [&dyn Fn() -> _; 3] =
        [&same_other_cells, &key_in_another_form, &same_values_in_any_field];
    let twins = tests.iter().map(|test| test()).find(|twins| is_most(twins.len(), max_twins))?;

    let (new, old) = twins.first()?;
    let message = format!(
        "{} of the {} to create look like records that the table has under another key, such as `{}` and `{}`",
        twins.len(),
        count(creates.len(), "record"),
        key.key_of(new),
        key.key_of(old)
    );
    Some(
        Error::new(message).hint("check that the keys in the source have not changed their format"),
    )
}

fn is_stored_as_sent(rule: &Rule) -> bool {
    let kind = rule.field.kind;
    rule.settings.write == Write::Always
        && !kind.is_inexact()
        && !matches!(kind, Kind::Attachments | Kind::RichText)
}

/// Pairs a create with a record if they have the same signature, and no other create or record has it.
/// The pairs are in the order of the creates.
fn pair<'a>(
    creates: &[&'a Cells],
    records: &[&'a Cells],
    signature: impl Fn(&Cells) -> Option<u64>,
) -> Vec<Twins<'a>> {
    #[derive(Default)]
    struct Indexes {
        creates: Vec<usize>,
        records: Vec<usize>,
    }
    let mut by_signature: HashMap<u64, Indexes> = HashMap::new();
    for (index, cells) in creates.iter().enumerate() {
        if let Some(signature) = signature(cells) {
            by_signature.entry(signature).or_default().creates.push(index);
        }
    }
    for (index, cells) in records.iter().enumerate() {
        if let Some(indexes) =
            signature(cells).and_then(|signature| by_signature.get_mut(&signature))
        {
            indexes.records.push(index);
        }
    }
    let mut pairs: Vec<(usize, usize)> = (by_signature.values())
        .filter_map(|indexes| match (&indexes.creates[..], &indexes.records[..]) {
            ([create], [record]) => Some((*create, *record)),
            _ => None,
        })
        .collect();
    pairs.sort_unstable();
    pairs.into_iter().map(|(create, record)| (creates[create], records[record])).collect()
}

/// A hash that is the same in every process, so that a plan does not depend on chance.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A hash of one part of a key that ignores what spreadsheets and exports change: letter case,
/// punctuation, leading zeros and a final `.0`.
fn plain_form(part: &Value) -> u64 {
    let Some(text) = part.as_text().map(fold) else { return hash(part) };
    let letters: Vec<char> = text.strip_suffix(".0").unwrap_or(&text).chars().collect();
    let runs = letters.chunk_by(|a, b| {
        a.is_numeric() == b.is_numeric() && a.is_alphabetic() == b.is_alphabetic()
    });
    let runs = runs.filter(|run| run[0].is_alphanumeric());
    hash(
        runs.map(|run| &run[run.iter().take_while(|digit| **digit == '0').count()..])
            .collect::<Vec<_>>(),
    )
}

/// Whether the twins' keys are equal apart from any dates in them. That is normal in a table that
/// gets the same rows every day, each under that day's date.
fn differ_only_in_dates(key: &[FieldId], (new, old): Twins<'_>) -> bool {
    static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let year_first = r"(19|20)\d\d([-/.]?(0[1-9]|1[0-2])([-/.]?[0-3]\d)?|-?[WQ]\d\d?)";
        let year_last = r"\d\d?[-/.]\d\d?[-/.](19|20)\d\d";
        let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
        let in_words = format!(r"(\d\d?[-. ]+)?({month}|[WQ]\d\d?)[-., ]*(\d\d?[, ]+)?(19|20)\d\d");
        Regex::new(&format!(r"(?i-u)({in_words}|{year_last}|{year_first})([T ][\d:.]+Z?)?")).ok()
    });
    let undated = |cells: &Cells, field| {
        let text = cells.value(field).to_string();
        DATE.as_ref().map(|date| date.replace_all(&text, "\0").into_owned())
    };
    key.iter().all(|field| undated(new, *field) == undated(old, *field))
}
