//! A linked table's records by name, as they will be once the plan is applied.

use std::collections::{HashMap, HashSet};

use super::candidate::RowMatch;
use super::draft::Draft;
use crate::model::{FieldId, Key, Ref, RowNumber, Value};
use crate::spec::LinkRule;

/// The directories of the linked tables, by the field that holds the records' names.
pub type Directories = HashMap<FieldId, Directory>;

/// Looks up the records of one linked table by name.
#[derive(Default)]
pub struct Directory {
    /// The records with each name, by the name's folded form.
    by_name: HashMap<Key, Vec<Ref>>,
    names: HashMap<Ref, Value>,
    /// The old names of the records that the plan deletes or renames.
    leaving: HashSet<Key>,
    /// The names of the rows that may yet become records.
    awaited: HashSet<Key>,
    /// The names of the rows that are left out, with their row numbers.
    left_out: HashMap<Key, RowNumber>,
    deleted: HashSet<Ref>,
}

/// The result of looking up a name.
pub enum Found {
    /// A link to the one record with the name.
    One(Value),
    /// This many records have the name.
    Several(usize),
    /// The plan deletes or renames the record with the name.
    Deleted,
    /// A row that is not matched yet has the name, and may become a record.
    Awaited,
    /// Only the row with this number has the name, and that row is left out.
    LeftOut(RowNumber),
    Nothing,
}

fn folded(name: &Value) -> Key {
    std::iter::once(name).collect::<Key>().folded()
}

impl Directory {
    /// The directory of the table that `link` leads to. With `exclude_deleted`, the records that the plan
    /// deletes cannot be linked to.
    pub fn of(draft: &Draft, link: &LinkRule, exclude_deleted: bool) -> Self {
        let pool = draft.pools.get(&link.table.id).map_or(&[][..], Vec::as_slice);
        let name_field = link.by.id;
        let mut directory = Self::default();
        let mut renamed: HashMap<usize, &Value> = HashMap::new();
        for sync in draft.syncs.iter().filter(|sync| sync.spec.target.table.id == link.table.id) {
            if exclude_deleted {
                directory.deleted.extend(sync.deletes(pool).map(|candidate| candidate.id.clone()));
            }
            for (index, row_match) in sync.row_matches.iter().enumerate() {
                let row = &sync.desired.rows[index];
                match row_match {
                    RowMatch::Record(candidate) => {
                        if let Some((_, name)) =
                            sync.wanted(index, pool).find(|(field, _)| *field == name_field)
                        {
                            renamed.insert(*candidate, name);
                        }
                    }
                    RowMatch::Pending => {
                        if let Some(name) = row.cells.get(name_field) {
                            directory.awaited.insert(folded(name));
                        }
                    }
                    RowMatch::New | RowMatch::Unmatched => {
                        if !row.is_valid()
                            && let Some(name) = row.cells.get(name_field)
                        {
                            directory.left_out.insert(folded(name), row.number);
                        }
                    }
                }
            }
        }
        for (index, candidate) in pool.iter().enumerate() {
            if !draft.will_exist(candidate) {
                continue;
            }
            let mut name = candidate.cells.value(name_field);
            if let Some(&new_name) = renamed.get(&index) {
                directory.leaving.insert(folded(name));
                name = new_name;
            }
            directory.add(candidate.id.clone(), name);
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

    /// Finds the record with this id or this name. Letter case matters only if several records have the
    /// name: then the record that spells it exactly is chosen.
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
