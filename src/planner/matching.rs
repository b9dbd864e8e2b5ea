//! Pairs one sync's rows with records, and refuses to guess.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::candidate::{CandidateRecord, RowMatch};
use crate::error::Error;
use crate::mapping::DesiredRow;
use crate::model::{
    Cells, FieldId, File, FileSource, Identity, Key, KeyCase, Kind, Memory, RecordId, Ref,
    Severity, Value,
};
use crate::settings::Write;
use crate::spec::{Identify, OnNew, SyncSpec};
use crate::text::{count, list};

pub struct Matcher {
    identify: Identify,
    /// The key, or all the fields that make up a record's content.
    pub identity: Identity,
    /// Places in the pool, by the key's matching form.
    records: HashMap<Key, Vec<usize>>,
    /// By content: the loose fields, and the places of the records by their content and its marks.
    loose_fields: Vec<FieldId>,
    by_marks: HashMap<(Key, Vec<String>), Vec<usize>>,
    /// By place in the pool, as far as it has been indexed.
    states: Vec<RecordState>,
    /// The first row of each key, and all the rows of the keys that have several.
    rows: HashMap<Key, usize>,
    shared_rows: IndexMap<Key, Vec<usize>>,
    unknown_ids: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RecordState {
    /// A part of its key is blank, so it is never touched.
    Keyless,
    /// One of the sync's own new rows.
    Own,
    Unclaimed,
    Claimed,
}

impl Matcher {
    pub fn new(spec: &SyncSpec, mapped: &[FieldId]) -> Self {
        let is_content = |field: &&FieldId| {
            spec.rule(**field).is_some_and(|rule| {
                !is_loose(rule.field.kind) && rule.settings.write == Write::Always
            })
        };
        let identity = match spec.policy.identify {
            Identify::Content => Identity {
                fields: mapped.iter().filter(is_content).copied().collect(),
                case: Some(KeyCase::Sensitive),
            },
            _ => spec.target.key.clone(),
        };
        let is_loose_content = |field: &FieldId| {
            spec.policy.identify == Identify::Content
                && spec.target.table.kind(*field).is_some_and(is_loose)
        };
        Self {
            loose_fields: mapped.iter().copied().filter(is_loose_content).collect(),
            by_marks: HashMap::new(),
            identify: spec.policy.identify.clone(),
            identity,
            records: HashMap::new(),
            states: Vec::new(),
            rows: HashMap::new(),
            shared_rows: IndexMap::new(),
            unknown_ids: Vec::new(),
        }
    }

    /// Indexes the records that have joined the pool since the last call. `part` is the sync's own.
    pub fn catch_up(&mut self, pool: &[CandidateRecord], sync: usize, memory: &Memory) {
        self.records.reserve(pool.len() - self.states.len());
        for (at, candidate) in pool.iter().enumerate().skip(self.states.len()) {
            let key = match self.identify {
                Identify::Key => {
                    Some(self.identity.key_of(&candidate.cells)).filter(|key| !key.is_blank())
                }
                Identify::Content => Some(self.identity.key_of(&candidate.cells)),
                Identify::RecordId(_) | Identify::Lookup => candidate.id.id().map(id_key),
                Identify::Never => None,
            };
            self.states.push(match key {
                _ if candidate
                    .creator
                    .is_some_and(|creator| creator.sync == sync && creator.row.is_some()) =>
                {
                    RecordState::Own
                }
                None => RecordState::Keyless,
                Some(key) => {
                    if !self.loose_fields.is_empty() {
                        let files = self.marks(&candidate.cells, |file| {
                            memory.origins.get(file.id.as_ref()?).map(String::as_str)
                        });
                        self.by_marks.entry((key.clone(), files)).or_default().push(at);
                    }
                    self.records.entry(self.identity.matching(&key)).or_default().push(at);
                    RecordState::Unclaimed
                }
            });
        }
    }

    /// The place in the pool of the record that the row at `index` names. A row that is left out
    /// claims its record too, which protects it.
    pub fn claim(&mut self, index: usize, row: &DesiredRow, memory: &Memory) -> Option<usize> {
        let key = match (&self.identify, &row.record) {
            (Identify::Key | Identify::Content, _) => {
                self.identity.matching(&self.key_of(row, memory))
            }
            (Identify::RecordId(_) | Identify::Lookup, Some(id)) => {
                match memory.deleted.get(id).filter(|_| !self.records.contains_key(&id_key(id))) {
                    Some(Some(restored)) => id_key(restored),
                    // Deleted by an earlier run, as this row asks.
                    Some(None) if row.intent.new == OnNew::Ignore => return None,
                    _ => id_key(id),
                }
            }
            _ => return None,
        };
        let found = match self.identify {
            Identify::Content => self.likest(&key, &row.cells),
            _ => self.records.get(&key).map(|row_matches| row_matches[0]),
        };
        if let Some(candidate) = found {
            self.states[candidate] = RecordState::Claimed;
        } else if row.record.is_some() && row.is_valid() {
            self.unknown_ids.push(index);
        }
        let competes = row
            .left_out
            .as_ref()
            .is_none_or(|it| it.severity == Severity::Invalid && !it.key_in_doubt);
        if competes && self.identify != Identify::Content {
            match self.rows.get(&key) {
                Some(first) => {
                    self.shared_rows.entry(key).or_insert_with(|| vec![*first]).push(index)
                }
                None => drop(self.rows.insert(key, index)),
            }
        }
        found
    }

    /// Of the unclaimed records with this content, one that has the row's marks too, if any does.
    fn likest(&mut self, key: &Key, cells: &Cells) -> Option<usize> {
        let wanted = [
            self.marks(cells, |file| file.source.as_ref().map(FileSource::fingerprint)),
            self.marks(cells, |_| None),
        ];
        let take = |row_matches: &mut Vec<usize>| {
            std::iter::from_fn(|| row_matches.pop())
                .find(|at| self.states[*at] == RecordState::Unclaimed)
        };
        let mut wanted = wanted.into_iter().filter(|_| !self.loose_fields.is_empty());
        let by_marks = wanted.find_map(|files| take(self.by_marks.get_mut(&(key.clone(), files))?));
        by_marks.or_else(|| take(self.records.get_mut(key)?))
    }

    /// What tells records of one content apart: each file's source or else its name, and the
    /// likeness of other loose values.
    fn marks<'a>(
        &self,
        cells: &'a Cells,
        source: impl Fn(&'a File) -> Option<&'a str>,
    ) -> Vec<String> {
        let files = self.loose_fields.iter().flat_map(|field| cells.value(*field).files());
        let mut marks: Vec<String> =
            files.map(|file| source(file).unwrap_or(&file.name).to_owned()).collect();
        marks.extend(self.loose_fields.iter().filter_map(|field| cells.value(*field).likeness()));
        marks.sort();
        marks
    }

    /// In the form that the server stores.
    fn key_of(&self, row: &DesiredRow, memory: &Memory) -> Key {
        self.identity
            .fields
            .iter()
            .map(|field| memory.stored(*field, row.cells.value(*field)))
            .collect()
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = usize> {
        self.with(&[RecordState::Unclaimed])
    }

    /// The records that the sync could touch.
    pub fn identified(&self) -> impl Iterator<Item = usize> {
        self.with(&[RecordState::Unclaimed, RecordState::Claimed])
    }

    pub fn keyless(&self) -> impl Iterator<Item = usize> {
        self.with(if self.identify == Identify::Key { &[RecordState::Keyless] } else { &[] })
    }

    fn with(&self, states: &'static [RecordState]) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(move |at| states.contains(&self.states[*at]))
    }

    /// Where a key is shared, or would match but for letter case, either could be right.
    pub fn errors(
        &self,
        rows: &[DesiredRow],
        row_matches: &[RowMatch],
        pool: &[CandidateRecord],
    ) -> Vec<Error> {
        if rows.is_empty() || self.identify == Identify::Content {
            return Vec::new();
        }
        let shared_rows =
            self.shared_rows.iter().filter(|(_, all)| all.iter().any(|at| rows[*at].is_valid()));
        let mut shared_records: Vec<_> =
            self.records.iter().filter(|(_, all)| all.len() > 1).collect();
        shared_records.sort();
        let unknown = (!self.unknown_ids.is_empty()).then(|| {
            let ids = self.unknown_ids.iter().map(|at| &rows[*at]);
            let ids = list(ids.filter_map(|row| {
                Some(format!("`{}` (row {})", row.record.as_ref()?, row.number))
            }));
            Error::new(format!("the table has no record with the id {ids}"))
                .hint("check `table`, or export the ids again")
        });
        let errors = [
            shared(shared_rows.collect(), "rows", "the source", |at| rows[at].number.to_string()),
            shared(shared_records, "records", "the table", |at| pool[at].id.to_string()),
            unknown,
            self.near_misses(rows, row_matches),
        ];
        errors.into_iter().flatten().collect()
    }

    fn near_misses(&self, rows: &[DesiredRow], row_matches: &[RowMatch]) -> Option<Error> {
        let unmatched = rows
            .iter()
            .zip(row_matches)
            .filter(|(row, place)| row.is_valid() && !matches!(place, RowMatch::Record(_)));
        let mut unmatched = unmatched.map(|(row, _)| row).peekable();
        if self.identify != Identify::Key
            || self.identity.case.is_some()
            || unmatched.peek().is_none()
        {
            return None;
        }
        let mut known: HashMap<Key, Key> = HashMap::new();
        for key in self.records.keys() {
            known
                .entry(key.folded())
                .and_modify(|first| *first = key.min(first).clone())
                .or_insert_with(|| key.clone());
        }
        let miss = |row: &DesiredRow| {
            let key = self.identity.key_of(&row.cells);
            let other = known.entry(key.folded()).or_insert_with(|| key.clone());
            (*other != key).then(|| format!("`{key}` (row {}) and `{other}`", row.number))
        };
        let misses: Vec<String> = unmatched.filter_map(miss).collect();
        (!misses.is_empty()).then(|| {
            Error::new(format!("keys differ only in letter case or spacing: {}", list(misses)))
                .hint("set `key_case: insensitive` if they name the same record, or `sensitive` if they do not")
        })
    }
}

/// Whether equal content can be stored in unequal forms.
fn is_loose(kind: Kind) -> bool {
    kind == Kind::Attachments || kind.is_inexact()
}

fn id_key(id: &RecordId) -> Key {
    // As a link, which no `key_case` folds.
    [&Value::link(Ref::Id(id.clone()), "")].into_iter().collect()
}

fn shared(
    keys: Vec<(&Key, &Vec<usize>)>,
    holders: &str,
    place: &str,
    name: impl Fn(usize) -> String,
) -> Option<Error> {
    let describe = |(key, all): &(&Key, &Vec<usize>)| {
        format!("`{key}` ({holders} {})", list(all.iter().map(|at| name(*at))))
    };
    (!keys.is_empty()).then(|| {
        let (number, keys) = (count(keys.len(), "duplicate key"), list(keys.iter().map(describe)));
        Error::new(format!("{place} has {number}: {keys}")).hint(format!(
            "remove the extra {holders}, or add a field to `key` that tells them apart"
        ))
    })
}
