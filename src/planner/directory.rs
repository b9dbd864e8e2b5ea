//! A linked table's records by name, as they will be once the plan is applied.

use std::collections::{HashMap, HashSet};

use super::candidate::RowMatch;
use super::draft::Draft;
use crate::model::{FieldId, Key, Ref, Value};
use crate::spec::LinkRule;

/// By the field that names the records.
pub type Directories = HashMap<FieldId, Directory>;

#[derive(Default)]
pub struct Directory {
    /// By the name's folded form.
    by_name: HashMap<Key, Vec<Ref>>,
    names: HashMap<Ref, Value>,
    /// The names that go with a record that the plan deletes or renames.
    leaving: HashSet<Key>,
    /// The names of the rows that may yet become records.
    awaited: HashSet<Key>,
    /// The names of the rows that are left out, with their numbers.
    left_out: HashMap<Key, u32>,
    deleted: HashSet<Ref>,
}

pub enum Found {
    One(Value),
    Several(usize),
    Deleted,
    Awaited,
    /// Only this row has the name, and it is left out.
    LeftOut(u32),
    Nothing,
}

fn folded(name: &Value) -> Key {
    std::iter::once(name).collect::<Key>().folded()
}

impl Directory {
    /// With `deletes`, the records that the plan deletes cannot be found.
    pub fn of(draft: &Draft, link: &LinkRule, deletes: bool) -> Self {
        let (pool, by) =
            (draft.pools.get(&link.table.id).map_or(&[][..], Vec::as_slice), link.by.id);
        let mut directory = Self::default();
        let mut renamed: HashMap<usize, &Value> = HashMap::new();
        for sync in draft.syncs.iter().filter(|sync| sync.spec.target.table.id == link.table.id) {
            directory.deleted.extend(
                sync.deletes(pool).filter(|_| deletes).map(|candidate| candidate.id.clone()),
            );
            for (at, place) in sync.row_matches.iter().enumerate() {
                match place {
                    RowMatch::Record(candidate) => renamed.extend(
                        sync.wanted(at, pool).filter(|it| it.0 == by).map(|it| (*candidate, it.1)),
                    ),
                    RowMatch::Pending => {
                        directory.awaited.extend(sync.desired.rows[at].cells.get(by).map(folded))
                    }
                    RowMatch::New | RowMatch::Unmatched => {
                        let row = Some(&sync.desired.rows[at]).filter(|row| !row.is_valid());
                        directory.left_out.extend(
                            row.and_then(|row| Some((folded(row.cells.get(by)?), row.number))),
                        );
                    }
                }
            }
        }
        for (at, candidate) in
            pool.iter().enumerate().filter(|(_, candidate)| draft.will_exist(candidate))
        {
            directory
                .leaving
                .extend(renamed.contains_key(&at).then(|| folded(candidate.cells.value(by))));
            directory.add(
                candidate.id.clone(),
                renamed.get(&at).copied().unwrap_or(candidate.cells.value(by)),
            );
        }
        directory
    }

    pub fn add(&mut self, record: Ref, name: &Value) {
        if self.deleted.contains(&record) {
            self.leaving.insert(folded(name));
        } else if !name.is_empty() {
            self.by_name.entry(folded(name)).or_default().push(record.clone());
        }
        self.names.insert(record, name.clone());
    }

    /// The record with this id or this name: spelled exactly so, or else in any letter case.
    pub fn find(&self, name: &Value) -> Found {
        let by_id =
            name.as_text().map(|id| Ref::Id(id.into())).filter(|id| self.names.contains_key(id));
        let key = folded(name);
        let alike = by_id.as_ref().map_or_else(
            || self.by_name.get(&key).map_or(&[][..], Vec::as_slice),
            std::slice::from_ref,
        );
        let exact: Vec<&Ref> =
            alike.iter().filter(|record| alike.len() > 1 && self.names[*record] == *name).collect();
        match (alike, exact.as_slice()) {
            ([only], _) | (_, &[only]) if self.deleted.contains(only) => Found::Deleted,
            ([only], _) | (_, &[only]) => Found::One(self.link(only)),
            ([], _) if self.leaving.contains(&key) => Found::Deleted,
            ([], _) if self.awaited.contains(&key) => Found::Awaited,
            ([], _) => self.left_out.get(&key).map_or(Found::Nothing, |row| Found::LeftOut(*row)),
            (several, _) => Found::Several(several.len()),
        }
    }

    pub fn is_deleted(&self, record: &Ref) -> bool {
        self.deleted.contains(record)
    }

    /// A link that shows the record's name.
    pub fn link(&self, record: &Ref) -> Value {
        let name = self.names.get(record).filter(|name| !name.is_empty());
        Value::link(record.clone(), &name.map(Value::to_string).unwrap_or_default())
    }
}
