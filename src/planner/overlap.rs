//! Blocks syncs that would undo each other's work, and so never come to rest.

use std::collections::{HashMap, HashSet};

use super::draft::{Draft, Held, Part, Place};
use crate::error::{Error, ErrorKind};
use crate::model::{Action, FieldId, Key, Ref, SyncPlan, Value};
use crate::spec::{Job, OnMissing, OnNew, Rule};

/// What some sync wants a cell to hold, and which sync.
type Claims<'a> = HashMap<(Ref, FieldId), (usize, &'a Value)>;
/// Two syncs, and what they disagree on.
type Quarrel = (usize, usize, String);

pub fn check(draft: &mut Draft<'_>) {
    for (index, part) in draft.parts.iter_mut().enumerate() {
        part.matcher.catch_up(&draft.pools[&part.job.target.table.id], index, draft.memory);
    }
    let mut quarrels = over_records(draft);
    quarrels.extend(over_cells(draft));
    quarrels.extend(over_keys(draft));
    let mut told = HashSet::new();
    for (a, b, what) in quarrels.into_iter().filter(|(a, b, _)| told.insert((*a.min(b), *a.max(b))))
    {
        let (first, second) = (&draft.parts[a].plan.name, &draft.parts[b].plan.name);
        let error = if a == b {
            Error::new(format!("the sync would undo its own work: {what}"))
                .hint("give the source a row for each record that it links to, and write only one side of a link")
        } else {
            Error::new(format!(
                "the syncs `{first}` and `{second}` would undo each other's work: {what}"
            ))
            .hint("give each its own fields, and each that deletes its own `view`; or apply one first, with `--sync`")
        };
        let error = error.of_kind(ErrorKind::Overlap);
        draft.parts[a].block(error.clone());
        draft.parts[b].block(error);
    }
}

/// Whether the settings of `other` let it touch what `plan` changes. Only its rows can tell whether it would.
pub fn may_undo(other: &Job, plan: &SyncPlan) -> bool {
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

fn active<'d>(draft: &'d Draft<'_>) -> impl Iterator<Item = (usize, &'d Part<'d>)> {
    draft.parts.iter().enumerate().filter(|(_, part)| !part.is_blocked())
}

/// One deletes a record that the other creates, or would create again.
fn over_records(draft: &Draft<'_>) -> Vec<Quarrel> {
    let mut quarrels = Vec::new();
    for (index, part) in active(draft) {
        let pool = draft.pool(part);
        let deletes: Vec<&Held> =
            part.deletes(pool).filter(|held| draft.will_exist(held)).collect();
        let what = |held: &Held| match held.maker {
            Some((maker, _)) if maker == index => {
                format!("`create_missing` creates `{}`, which no row names", part.label(held))
            }
            _ => format!("one deletes `{}`, which the other creates", part.label(held)),
        };
        quarrels.extend(deletes.iter().find_map(|held| Some((index, held.maker?.0, what(held)))));

        let deletes: HashMap<&Ref, &Held> =
            deletes.into_iter().map(|held| (&held.id, held)).collect();
        let is_rival = |(at, it): &(usize, &Part<'_>)| {
            *at != index && it.job.target.table.id == part.job.target.table.id
        };
        for (other, rival) in active(draft).filter(is_rival) {
            let recreates = (0..rival.places.len())
                .filter(|at| rival.desired.rows[*at].intent.new == OnNew::Create);
            let mut lost = recreates.filter_map(|at| deletes.get(&rival.record(at, pool)?));
            quarrels.extend(lost.next().map(|held| (index, other, what(held))));
        }
    }
    quarrels
}

/// One changes the key by which the other finds a record, or gives a record a key that the other creates.
fn over_keys(draft: &Draft<'_>) -> Vec<Quarrel> {
    let mut quarrels = Vec::new();
    for ((writer, writing), (finder, finding)) in
        active(draft).flat_map(|a| active(draft).map(move |b| (a, b)))
    {
        let (identity, pool) = (&finding.job.target.key, draft.pool(finding));
        let is_written = |field: &FieldId| {
            writing.desired.fields.contains(field) && !writing.job.target.key.fields.contains(field)
        };
        if writer == finder || finding.job.each.is_some() || !identity.fields.iter().any(is_written)
        {
            continue;
        }
        let rows = finding.desired.rows.iter().filter(|row| row.is_valid());
        let sought: HashSet<Key> =
            rows.map(|row| identity.matching(&identity.key_of(&row.cells))).collect();
        let rekeyed = (0..writing.places.len()).find_map(|at| {
            let Place::Held(held) = writing.places[at] else { return None };
            let mut cells = pool[held].cells.pick(identity.fields.iter().copied());
            writing
                .wanted(at, pool)
                .filter(|(field, _)| is_written(field))
                .for_each(|(field, value)| cells.set(field, value.clone()));
            let [old, new] =
                [&pool[held].cells, &cells].map(|cells| identity.matching(&identity.key_of(cells)));
            (old != new && (sought.contains(&old) || sought.contains(&new))).then_some((old, new))
        });
        quarrels.extend(rekeyed.map(|(old, new)| {
            (writer, finder, format!("one changes the other's key from `{old}` to `{new}`"))
        }));
    }
    quarrels
}

/// Two want different values in one cell, or on the two sides of one link.
fn over_cells(draft: &Draft<'_>) -> Vec<Quarrel> {
    let mut writers: HashMap<FieldId, HashSet<usize>> = HashMap::new();
    let mut inverses: HashMap<FieldId, FieldId> = HashMap::new();
    for (index, part) in active(draft) {
        for field in part.desired.fields.iter().copied().chain(part.desired.marks.fields()) {
            writers.entry(field).or_default().insert(index);
            inverses.extend(
                part.job
                    .target
                    .table
                    .field(field)
                    .and_then(|it| Some((field, it.details.linked?.inverse?))),
            );
        }
    }
    inverses.retain(|_, inverse| writers.contains_key(inverse));
    writers.retain(|field, syncs| syncs.len() > 1 || inverses.contains_key(field));
    if writers.is_empty() {
        return Vec::new();
    }

    let (mut claims, mut quarrels, mut links) = (Claims::new(), Vec::new(), Vec::new());
    for (index, part) in active(draft) {
        for (record, field, value) in
            claims_of(part, draft.pool(part)).filter(|(_, field, _)| writers.contains_key(field))
        {
            links.extend(
                inverses.get(&field).map(|inverse| (index, record.clone(), field, value, *inverse)),
            );
            let (other, theirs) = *claims.entry((record, field)).or_insert((index, value));
            if theirs != value {
                let field = part.job.target.table.field_name(&field);
                quarrels.push((
                    other,
                    index,
                    format!("one sets {field} of a record to `{theirs}`, the other to `{value}`"),
                ));
            }
        }
    }
    for (index, record, field, value, inverse) in links {
        let denial = value.items().iter().find_map(|link| {
            let (other, theirs) = claims.get(&(link.links().next()?.clone(), inverse))?;
            (!theirs.links().any(|back| *back == record)).then_some((*other, link))
        });
        if let Some((other, link)) = denial {
            let [here, there] = [(index, &field), (other, &inverse)]
                .map(|(at, id)| draft.parts[at].job.target.table.field_name(id));
            quarrels.push((
                index,
                other,
                format!("{here} links to `{link}`, whose {there} does not link back"),
            ));
        }
    }
    quarrels
}

/// Each cell that the sync wants, apart from those of a key that already matches.
fn claims_of<'p>(
    part: &'p Part<'_>,
    pool: &'p [Held],
) -> impl Iterator<Item = (Ref, FieldId, &'p Value)> {
    let rows = (0..part.places.len()).filter_map(|at| Some((at, part.record(at, pool)?)));
    let rows = rows.flat_map(|(at, record)| {
        part.wanted(at, pool).map(move |(field, value)| (record.clone(), field, value))
    });
    let is_spelling = |field: &FieldId, value: &Value| {
        part.job.target.key.fields.contains(field) && value.as_text().is_some()
    };
    let marked = part
        .missing()
        .filter(|_| part.job.policy.missing == OnMissing::Mark)
        .map(|held| &pool[held]);
    let marks = marked.filter(|held| part.may_remove(held)).flat_map(|held| {
        part.desired.marks.iter().map(|(field, value)| (held.id.clone(), field, value))
    });
    rows.filter(move |(_, field, value)| !is_spelling(field, value)).chain(marks)
}
