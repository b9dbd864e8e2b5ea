//! Matches one sync's rows to records. An ambiguous match is an error, never a guess.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::candidate::{CandidateRecord, RowMatch};
use super::lookalikes::Lookalikes;
use crate::error::Error;
use crate::mapping::DesiredRow;
use crate::model::{
    Cells, FieldId, File, FileSource, Identity, Key, KeyCase, Kind, Memory, RecordId, Ref,
    Severity, Value,
};
use crate::settings::Write;
use crate::spec::{Identify, OnNew, SyncSpec};
use crate::text::{count, list};

/// An index of one table's candidates, which also tracks which of them the sync's rows have claimed.
pub struct Matcher {
    identify: Identify,
    /// The key, or all the fields that make up a record's content.
    pub identity: Identity,
    /// Indexes in the pool, by the key's matching form.
    records: HashMap<Key, Vec<usize>>,
    /// If rows are matched by content, the mapped fields that cannot be compared exactly. See [`is_loose`].
    loose_fields: Vec<FieldId>,
    /// Indexes in the pool, by content and [`Self::hints`]. Empty if there are no loose fields.
    by_hints: HashMap<(Key, Vec<String>), Vec<usize>>,
    /// The state of each candidate that has been indexed, in the pool's order.
    states: Vec<RecordState>,
    /// The index of the first row with each key.
    rows: HashMap<Key, usize>,
    /// The indexes of all the rows of each key that several rows have.
    duplicate_rows: IndexMap<Key, Vec<usize>>,
    /// The indexes of the rows that give a record id which the table does not have.
    unknown_ids: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RecordState {
    /// A part of its key is blank, so it is never touched.
    Keyless,
    /// The sync creates it, for one of its own rows.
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
            by_hints: HashMap::new(),
            identify: spec.policy.identify.clone(),
            identity,
            records: HashMap::new(),
            states: Vec::new(),
            rows: HashMap::new(),
            duplicate_rows: IndexMap::new(),
            unknown_ids: Vec::new(),
        }
    }

    /// Indexes the records that have joined the pool since the last call. `sync` is the index of this
    /// matcher's sync in the draft.
    pub fn catch_up(&mut self, pool: &[CandidateRecord], sync: usize, memory: &Memory) {
        self.records.reserve(pool.len() - self.states.len());
        for (index, candidate) in pool.iter().enumerate().skip(self.states.len()) {
            let key = match self.identify {
                Identify::Key => {
                    Some(self.identity.key_of(&candidate.cells)).filter(|key| !key.is_blank())
                }
                Identify::Content => Some(self.identity.key_of(&candidate.cells)),
                Identify::RecordId(_) | Identify::Lookup => candidate.id.id().map(id_key),
                Identify::Never => None,
            };
            let is_own = candidate
                .creator
                .is_some_and(|creator| creator.sync == sync && creator.row.is_some());
            let state = match key {
                _ if is_own => RecordState::Own,
                None => RecordState::Keyless,
                Some(key) => {
                    if !self.loose_fields.is_empty() {
                        let hints = self.hints(&candidate.cells, |file| {
                            memory.origins.get(file.id.as_ref()?).map(String::as_str)
                        });
                        self.by_hints.entry((key.clone(), hints)).or_default().push(index);
                    }
                    self.records.entry(self.identity.matching(&key)).or_default().push(index);
                    RecordState::Unclaimed
                }
            };
            self.states.push(state);
        }
    }

    /// Claims the record that the row at `index` names, and returns its index in the pool. A row that is
    /// left out claims its record too, so that the record does not count as missing.
    pub fn claim(&mut self, index: usize, row: &DesiredRow, memory: &Memory) -> Option<usize> {
        let key = match (&self.identify, &row.record) {
            (Identify::Key | Identify::Content, _) => {
                self.identity.matching(&self.key_of(row, memory))
            }
            (Identify::RecordId(_) | Identify::Lookup, Some(id)) => {
                match memory.deleted.get(id) {
                    Some(_) if self.records.contains_key(&id_key(id)) => id_key(id),
                    Some(Some(restored)) => id_key(restored),
                    // An earlier run has deleted the record, which is what this row asks for.
                    Some(None) if row.intent.new == OnNew::Ignore => return None,
                    _ => id_key(id),
                }
            }
            _ => return None,
        };
        let found = match self.identify {
            Identify::Content => self.best_content_match(&key, &row.cells),
            _ => self.records.get(&key).map(|candidates| candidates[0]),
        };
        if let Some(candidate) = found {
            self.states[candidate] = RecordState::Claimed;
        } else if row.record.is_some() && row.is_valid() {
            self.unknown_ids.push(index);
        }
        let can_be_duplicate = row.left_out.as_ref().is_none_or(|left_out| {
            left_out.severity == Severity::Invalid && !left_out.key_in_doubt && !row.is_annotation()
        });
        if can_be_duplicate && self.identify != Identify::Content {
            match self.rows.get(&key) {
                Some(first) => {
                    self.duplicate_rows.entry(key).or_insert_with(|| vec![*first]).push(index)
                }
                None => {
                    self.rows.insert(key, index);
                }
            }
        }
        found
    }

    /// An unclaimed record with this content. Prefers a record whose hints equal the row's.
    fn best_content_match(&mut self, key: &Key, cells: &Cells) -> Option<usize> {
        let pop_unclaimed = |candidates: &mut Vec<usize>| {
            std::iter::from_fn(|| candidates.pop())
                .find(|index| self.states[*index] == RecordState::Unclaimed)
        };
        if !self.loose_fields.is_empty() {
            let by_source =
                self.hints(cells, |file| file.source.as_ref().map(FileSource::fingerprint));
            let by_name = self.hints(cells, |_| None);
            for hints in [by_source, by_name] {
                if let Some(candidates) = self.by_hints.get_mut(&(key.clone(), hints))
                    && let Some(found) = pop_unclaimed(candidates)
                {
                    return Some(found);
                }
            }
        }
        pop_unclaimed(self.records.get_mut(key)?)
    }

    /// What tells apart records with the same content: each file's source, or its name if the source is
    /// not known, and the stable text of the other loose values.
    fn hints<'a>(
        &self,
        cells: &'a Cells,
        source: impl Fn(&'a File) -> Option<&'a str>,
    ) -> Vec<String> {
        let files = self.loose_fields.iter().flat_map(|field| cells.value(*field).files());
        let mut hints: Vec<String> =
            files.map(|file| source(file).unwrap_or(&file.name).to_owned()).collect();
        hints
            .extend(self.loose_fields.iter().filter_map(|field| cells.value(*field).stable_text()));
        hints.sort_unstable();
        hints
    }

    /// The row's key, in the form that the server stores.
    fn key_of(&self, row: &DesiredRow, memory: &Memory) -> Key {
        self.identity
            .fields
            .iter()
            .map(|field| memory.stored(*field, row.cells.value(*field)))
            .collect()
    }

    /// The records that the sync could touch and that no row has claimed.
    pub fn unclaimed(&self) -> impl Iterator<Item = usize> {
        self.in_states(&[RecordState::Unclaimed])
    }

    /// The records that the sync could touch.
    pub fn identified(&self) -> impl Iterator<Item = usize> {
        self.in_states(&[RecordState::Unclaimed, RecordState::Claimed])
    }

    /// The records that are left alone because a part of their key is blank.
    pub fn keyless(&self) -> impl Iterator<Item = usize> {
        self.in_states(if self.identify == Identify::Key { &[RecordState::Keyless] } else { &[] })
    }

    fn in_states(&self, states: &'static [RecordState]) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(move |index| states.contains(&self.states[*index]))
    }

    /// The errors for duplicate keys, unknown record ids, and keys that would match but for letter case.
    /// With a duplicate or a near miss, either match could be right.
    pub fn errors(
        &self,
        rows: &[DesiredRow],
        row_matches: &[RowMatch],
        pool: &[CandidateRecord],
    ) -> Vec<Error> {
        if rows.is_empty() || self.identify == Identify::Content {
            return Vec::new();
        }
        let duplicate_rows = self
            .duplicate_rows
            .iter()
            .filter(|(_, indexes)| indexes.iter().any(|index| rows[*index].is_valid()));
        let mut duplicate_records: Vec<_> =
            self.records.iter().filter(|(_, indexes)| indexes.len() > 1).collect();
        duplicate_records.sort_unstable();
        let unknown = (!self.unknown_ids.is_empty()).then(|| {
            let ids = self.unknown_ids.iter().map(|index| &rows[*index]);
            let ids = list(ids.filter_map(|row| {
                Some(format!("`{}` (row {})", row.record.as_ref()?, row.number))
            }));
            Error::new(format!("these record ids are not in the table: {ids}"))
                .hint("check `table`, or export the ids again")
        });
        let errors = [
            duplicates_error(duplicate_rows.collect(), "rows", "the source", |index| {
                rows[index].number.to_string()
            }),
            duplicates_error(duplicate_records, "records", "the table", |index| {
                pool[index].id.to_string()
            }),
            unknown,
            self.near_miss_error(rows, row_matches)
                .or_else(|| self.lookalike_error(rows, row_matches)),
        ];
        errors.into_iter().flatten().collect()
    }

    /// Finds unmatched rows whose key a spreadsheet may have made of an unmatched record's key, or the
    /// other way round, unless `key_case` says that keys are exact.
    fn lookalike_error(&self, rows: &[DesiredRow], row_matches: &[RowMatch]) -> Option<Error> {
        let mut unmatched = unmatched(rows, row_matches).peekable();
        let is_exact = self.identity.case == Some(KeyCase::Sensitive);
        if self.identify != Identify::Key
            || is_exact
            || unmatched.peek().is_none()
            || self.unclaimed().next().is_none()
        {
            return None;
        }
        let unclaimed = self
            .records
            .iter()
            .filter(|(_, indexes)| self.states[indexes[0]] == RecordState::Unclaimed);
        let lookalikes = Lookalikes::among(unclaimed.map(|(key, _)| key));
        let pair = |row: &DesiredRow| {
            let key = self.identity.key_of(&row.cells);
            lookalikes.of(&key).map(|other| format!("`{key}` (row {}) and `{other}`", row.number))
        };
        let pairs: Vec<String> = unmatched.filter_map(pair).collect();
        (!pairs.is_empty()).then(|| {
            Error::new(format!("keys differ only in what a spreadsheet or a script does to text: {}", list(pairs)))
                .hint("export the key as text, or correct it in the table; if they are different records, set `key_case: sensitive`")
        })
    }

    /// Finds unmatched rows whose key differs from another only in letter case or spacing, unless
    /// `key_case` says what to do with them.
    fn near_miss_error(&self, rows: &[DesiredRow], row_matches: &[RowMatch]) -> Option<Error> {
        let mut unmatched = unmatched(rows, row_matches).peekable();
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
            let key = self.identity.matching(&self.identity.key_of(&row.cells));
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

/// The valid rows that have no record.
fn unmatched<'r>(
    rows: &'r [DesiredRow],
    row_matches: &[RowMatch],
) -> impl Iterator<Item = &'r DesiredRow> {
    let rows = rows.iter().zip(row_matches);
    rows.filter(|(row, row_match)| row.is_valid() && !matches!(row_match, RowMatch::Record(_)))
        .map(|(row, _)| row)
}

/// Whether equal content can be stored in unequal forms.
fn is_loose(kind: Kind) -> bool {
    kind == Kind::Attachments || kind.is_inexact()
}

fn id_key(id: &RecordId) -> Key {
    // The id is wrapped in a link, because `key_case` never folds a link.
    [&Value::link(Ref::Id(id.clone()), "")].into_iter().collect()
}

/// `keys` has each duplicate key with the indexes of its `holders`, which are "rows" or "records".
fn duplicates_error(
    keys: Vec<(&Key, &Vec<usize>)>,
    holders: &str,
    location: &str,
    name: impl Fn(usize) -> String,
) -> Option<Error> {
    let describe = |(key, indexes): &(&Key, &Vec<usize>)| {
        format!("`{key}` ({holders} {})", list(indexes.iter().map(|index| name(*index))))
    };
    (!keys.is_empty()).then(|| {
        let number = count(keys.len(), "duplicate key");
        let keys = list(keys.iter().map(describe));
        Error::new(format!("{location} has {number}: {keys}")).hint(format!(
            "remove the extra {holders}, or add a field to `key` that tells them apart"
        ))
    })
}
