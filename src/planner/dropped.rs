//! Finds the records of the rows that `where` or `explode` dropped. If a row was dropped only because it
//! lacks a value, its records are not removed.

use std::collections::HashMap;

use super::directory::{Directory, Found};
use super::draft::Draft;
use crate::mapping::{DropReason, DroppedRow};
use crate::model::{Cells, FieldId, Identity, Key, RecordId, Severity, Value};

/// The dropped rows, by the id or the partial key of their records.
#[derive(Default)]
struct Index<'a> {
    by_id: HashMap<&'a RecordId, &'a DroppedRow>,
    /// By the fields of the key that a row has, and then by their values.
    by_key: HashMap<Vec<FieldId>, HashMap<Key, &'a DroppedRow>>,
}

impl Draft {
    /// Spares the records of the sync at `index` whose rows lack a value, and notes which rows
    /// `where` has dropped.
    pub(super) fn match_dropped(&mut self, index: usize, dropped: &[DroppedRow]) {
        let sync = &self.syncs[index];
        if dropped.is_empty() || sync.missing().next().is_none() {
            return;
        }
        let rows = self.index_dropped(index, dropped);
        let key = &sync.spec.target.key;
        let mut found = Vec::new();
        for candidate in sync.missing() {
            let record = &self.pool(sync)[candidate];
            let by_id = record.id.id().and_then(|id| rows.by_id.get(id));
            let by_key = (rows.by_key.iter())
                .filter_map(|(fields, rows)| rows.get(&partial_key(key, fields, &record.cells)));
            let row = by_key
                .chain(by_id)
                .min_by_key(|row| (row.reason == DropReason::Filtered, row.number));
            if let Some(row) = row {
                found.push((candidate, sync.label(record), *row));
            }
        }

        found.sort_by_key(|(candidate, _, row)| (row.number, *candidate));

        let sync = &mut self.syncs[index];
        for (candidate, label, row) in found {
            let lacked = match row.reason {
                DropReason::Filtered => {
                    sync.filtered.insert(candidate, row.number);
                    continue;
                }
                DropReason::LacksCondition => "a value that `where` needs",
                DropReason::LacksList => "the list of `explode`",
            };
            sync.spared.insert(candidate);
            let message =
                format!("row {} ({label}): it lacks {lacked}, so its record stays", row.number);
            sync.plan.problems.push(Severity::Skip.problem(message));
        }
    }

    fn index_dropped<'d>(&self, index: usize, dropped: &'d [DroppedRow]) -> Index<'d> {
        let spec = &self.syncs[index].spec;
        let links = spec.rules.iter().filter(|rule| rule.is_key);
        let directories: HashMap<FieldId, Directory> = links
            .filter_map(|rule| {
                Some((rule.field.id, Directory::of(self, rule.link.as_ref()?, false)))
            })
            .collect();
        // A name that fits no record stays a name, and so equals no record's link.
        let resolve = |(field, value): (FieldId, &Value)| {
            let Some(directory) = directories.get(&field) else { return (field, value.clone()) };
            let link = |name: &Value| match directory.find(name) {
                Found::One(link) => link,
                _ => name.clone(),
            };
            (field, Value::set(value.items().iter().map(link)))
        };

        let key = &spec.target.key;
        let mut rows = Index::default();
        for row in dropped {
            if let Some(id) = &row.record {
                rows.by_id.insert(id, row);
            }
            let fields: Vec<FieldId> = row.key.fields().collect();
            let is_whole = fields.len() == key.fields.len();
            if fields.is_empty() || (row.reason == DropReason::Filtered && !is_whole) {
                continue;
            }
            let value = partial_key(key, &fields, &row.key.iter().map(resolve).collect());
            let first = rows.by_key.entry(fields).or_default().entry(value).or_insert(row);
            if first.reason == DropReason::Filtered && row.reason != DropReason::Filtered {
                *first = row;
            }
        }
        rows
    }
}

fn partial_key(key: &Identity, fields: &[FieldId], cells: &Cells) -> Key {
    key.resembling(&fields.iter().map(|field| cells.value(*field)).collect())
}
