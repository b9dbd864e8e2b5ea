//! Blocks syncs that would undo each other's work, and so would write again on every run.

use std::collections::{HashMap, HashSet};

use super::candidate::{CandidateRecord, RowMatch};
use super::draft::{Draft, SyncDraft};
use crate::error::{Error, ErrorKind};
use crate::model::{Action, FieldId, Key, Ref, Severity, SyncPlan, Value};
use crate::spec::{OnMissing, OnNew, Rule, SyncSpec};

/// By cell, the index of the first sync that wants a value in it, and that value.
type Claims<'a> = HashMap<(Ref, FieldId), (usize, &'a Value)>;
/// The indexes of two syncs, and a description of what they disagree on.
type Conflict = (usize, usize, String);

/// Blocks both syncs of each conflict. Only the first conflict of each pair of syncs is reported.
pub fn check(draft: &mut Draft) {
    for (index, sync) in draft.syncs.iter_mut().enumerate() {
        sync.matcher.catch_up(&draft.pools[&sync.spec.target.table.id], index, &draft.memory);
    }
    let mut conflicts = record_conflicts(draft);
    conflicts.extend(cell_conflicts(draft));
    conflicts.extend(key_conflicts(draft));
    let mut reported = HashSet::new();
    for (a, b, what) in conflicts {
        if !reported.insert((a.min(b), a.max(b))) {
            continue;
        }
        let (first, second) = (&draft.syncs[a].plan.name, &draft.syncs[b].plan.name);
        let error = if a == b {
            Error::new(format!("the sync would undo its own work: {what}"))
                .hint("give the source a row for each record that it links to, and write only one side of a link")
        } else {
            Error::new(format!(
                "the syncs `{first}` and `{second}` would undo each other's work: {what}"
            ))
            .hint("give each sync its own fields, and give each sync that deletes its own `view`; or apply one sync first, with `--sync`")
        };
        let error = error.of_kind(ErrorKind::Overlap);
        draft.syncs[a].block(error.clone());
        draft.syncs[b].block(error);
    }
}

/// Whether the settings of `other` let it touch what `plan` changes. Whether it really would
/// depends on its rows, which this does not look at.
pub fn may_undo(other: &SyncSpec, plan: &SyncPlan) -> bool {
    let rules = || other.rules.iter().chain(&other.marks);
    let written: HashSet<FieldId> = rules().map(|rule| rule.field.id).collect();
    let inverses: HashSet<FieldId> =
        rules().filter_map(|rule| rule.field.details.linked?.inverse).collect();
    let own_key = plan
        .destination
        .as_ref()
        .and_then(|target| target.own())
        .map_or(&[][..], |own| &own.key.fields);
    plan.changes.iter().any(|op| {
        let is_its_table = op.table == other.target.table.id;
        let creates_linked = |rule: &Rule| {
            rule.creates_missing()
                && rule.link.as_ref().is_some_and(|link| link.table.id == op.table)
        };
        match op.action() {
            Action::Delete => {
                (is_its_table && other.policy.may_create()) || rules().any(creates_linked)
            }
            Action::Create if is_its_table && other.policy.may_remove() => true,
            _ => (op.change.cells().fields()).any(|field| {
                inverses.contains(&field) || (written.contains(&field) && !own_key.contains(&field))
            }),
        }
    })
}

fn unblocked_syncs(draft: &Draft) -> impl Iterator<Item = (usize, &SyncDraft)> {
    draft.syncs.iter().enumerate().filter(|(_, sync)| !sync.is_blocked())
}

/// Finds a sync that deletes a record which another sync creates, or would create again.
fn record_conflicts(draft: &Draft) -> Vec<Conflict> {
    let mut conflicts = Vec::new();
    for (index, sync) in unblocked_syncs(draft) {
        let pool = draft.pool(sync);
        let deletes: Vec<&CandidateRecord> =
            sync.deletes(pool).filter(|candidate| draft.will_exist(candidate)).collect();
        let what = |candidate: &CandidateRecord| match candidate.creator {
            Some(creator) if creator.sync == index => {
                format!("`create_missing` creates `{}`, which no row names", sync.label(candidate))
            }
            _ => format!("one deletes `{}`, which the other creates", sync.label(candidate)),
        };
        if let Some(conflict) = deletes
            .iter()
            .find_map(|candidate| Some((index, candidate.creator?.sync, what(candidate))))
        {
            conflicts.push(conflict);
        }

        let deletes: HashMap<&Ref, &CandidateRecord> =
            deletes.into_iter().map(|candidate| (&candidate.id, candidate)).collect();
        let shares_table = |(other, other_sync): &(usize, &SyncDraft)| {
            *other != index && other_sync.spec.target.table.id == sync.spec.target.table.id
        };
        for (other, other_sync) in unblocked_syncs(draft).filter(shares_table) {
            let recreates = (0..other_sync.row_matches.len()).filter(|row_index| {
                other_sync.desired.rows[*row_index].intent.new == OnNew::Create
            });
            let mut lost =
                recreates.filter_map(|row_index| deletes.get(&other_sync.record(row_index, pool)?));
            if let Some(candidate) = lost.next() {
                conflicts.push((index, other, what(candidate)));
            }
        }
    }
    conflicts
}

/// Finds a sync that changes the key by which another sync finds a record, or that gives a record a key
/// which another sync creates.
fn key_conflicts(draft: &Draft) -> Vec<Conflict> {
    let mut conflicts = Vec::new();
    for ((writer, writing), (finder, finding)) in
        unblocked_syncs(draft).flat_map(|a| unblocked_syncs(draft).map(move |b| (a, b)))
    {
        let identity = &finding.spec.target.key;
        let pool = draft.pool(finding);
        let is_written = |field: &FieldId| {
            writing.desired.fields.contains(field)
                && !writing.spec.target.key.fields.contains(field)
        };
        if writer == finder
            || finding.spec.for_each.is_some()
            || !identity.fields.iter().any(is_written)
        {
            continue;
        }
        let rows = finding.desired.rows.iter().filter(|row| row.is_valid());
        let sought: HashSet<Key> =
            rows.map(|row| identity.matching(&identity.key_of(&row.cells))).collect();
        let rekeyed = (0..writing.row_matches.len()).find_map(|row_index| {
            let RowMatch::Record(candidate) = writing.row_matches[row_index] else { return None };
            let mut cells = pool[candidate].cells.pick(identity.fields.iter().copied());
            for (field, value) in writing.wanted(row_index, pool) {
                if is_written(&field) {
                    cells.set(field, value.clone());
                }
            }
            let [old, new] = [&pool[candidate].cells, &cells]
                .map(|cells| identity.matching(&identity.key_of(cells)));
            (old != new && (sought.contains(&old) || sought.contains(&new))).then_some((old, new))
        });
        if let Some((old, new)) = rekeyed {
            let what = format!("one changes the other's key from `{old}` to `{new}`");
            conflicts.push((writer, finder, what));
        }
    }
    conflicts
}

/// Finds two syncs that want different values in one cell, or on the two sides of one link.
fn cell_conflicts(draft: &Draft) -> Vec<Conflict> {
    let mut writers: HashMap<FieldId, HashSet<usize>> = HashMap::new();
    let mut inverses: HashMap<FieldId, FieldId> = HashMap::new();
    for (index, sync) in unblocked_syncs(draft) {
        for field in sync.desired.fields.iter().copied().chain(sync.desired.marks.fields()) {
            writers.entry(field).or_default().insert(index);
            let table = &sync.spec.target.table;
            if let Some(inverse) =
                table.field(field).and_then(|field| field.details.linked?.inverse)
            {
                inverses.insert(field, inverse);
            }
        }
    }
    inverses.retain(|_, inverse| writers.contains_key(inverse));
    writers.retain(|field, syncs| syncs.len() > 1 || inverses.contains_key(field));
    if writers.is_empty() {
        return Vec::new();
    }

    let mut claims = Claims::new();
    let mut conflicts = Vec::new();
    let mut links = Vec::new();
    for (index, sync) in unblocked_syncs(draft) {
        for (record, field, value) in
            claims_of(sync, draft.pool(sync)).filter(|(_, field, _)| writers.contains_key(field))
        {
            if let Some(inverse) = inverses.get(&field) {
                links.push((index, record.clone(), field, value, *inverse));
            }
            let (other, theirs) = *claims.entry((record, field)).or_insert((index, value));
            if theirs != value {
                let field = sync.spec.target.table.field_name(&field);
                conflicts.push((
                    other,
                    index,
                    format!("one sets {field} of a record to `{theirs}`, the other to `{value}`"),
                ));
            }
        }
    }
    for (index, record, field, value, inverse) in links {
        let one_sided = value.items().iter().find_map(|link| {
            let (other, theirs) = claims.get(&(link.links().next()?.clone(), inverse))?;
            (!theirs.links().any(|back| *back == record)).then_some((*other, link))
        });
        if let Some((other, link)) = one_sided {
            let [here, there] = [(index, &field), (other, &inverse)]
                .map(|(sync, id)| draft.syncs[sync].spec.target.table.field_name(id));
            conflicts.push((
                index,
                other,
                format!("{here} links to `{link}`, whose {there} does not link back"),
            ));
        }
    }
    conflicts
}

/// Each cell that the sync wants a record to have. The text of the sync's key is left out, since a key
/// that matches is not written.
fn claims_of<'p>(
    sync: &'p SyncDraft,
    pool: &'p [CandidateRecord],
) -> impl Iterator<Item = (Ref, FieldId, &'p Value)> {
    let rows = (0..sync.row_matches.len())
        .filter_map(|row_index| Some((row_index, sync.record(row_index, pool)?)));
    let rows = rows.flat_map(|(row_index, record)| {
        sync.wanted(row_index, pool).map(move |(field, value)| (record.clone(), field, value))
    });
    let is_key_text = |field: &FieldId, value: &Value| {
        sync.spec.target.key.fields.contains(field) && value.as_text().is_some()
    };
    let marked = sync.missing_if(OnMissing::Mark).map(|candidate| &pool[candidate]);
    let marks = marked.filter(|candidate| sync.may_remove(candidate)).flat_map(|candidate| {
        sync.desired.marks.iter().map(|(field, value)| (candidate.id.clone(), field, value))
    });
    rows.filter(move |(_, field, value)| !is_key_text(field, value)).chain(marks)
}

/// Blocks `plan` if its sync was found to overlap with another when they were planned together as `compared`.
pub fn copy_overlap_errors(plan: &mut SyncPlan, compared: &[SyncPlan]) {
    for own in compared.iter().filter(|compared| compared.name == plan.name) {
        let overlaps =
            own.problems_of(Severity::Error).filter(|error| error.kind == ErrorKind::Overlap);
        plan.problems.extend(overlaps.cloned().map(Into::into));
    }
    plan.recount();
}
