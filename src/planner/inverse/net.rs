//! Sums up a run's entries into one net change for each record.

use indexmap::IndexMap;

use super::PastSync;
use crate::model::{Cells, Change, Op, Origin, RecordId, Value};

/// The combined effect of all of a run's ops on one record.
pub struct NetChange<'a> {
    /// The index of the sync that `op` belongs to.
    pub sync: usize,
    /// The first op that touched the record.
    pub op: &'a Op,
    pub record: &'a RecordId,
    pub was_created: bool,
    /// How many comments the run wrote on it.
    pub comments: u32,
    /// The delete, which holds the whole record, if the run deleted it.
    pub deleted: Option<&'a Change>,
    /// The cells that the run wrote, as it found them.
    pub before: Cells,
    /// The same cells, as the run left them.
    pub stored: Cells,
}

pub fn net_changes(past: &[PastSync]) -> Vec<NetChange<'_>> {
    let mut entries: Vec<_> = past
        .iter()
        .enumerate()
        .flat_map(|(sync, past)| past.entries.iter().map(move |entry| (sync, entry)))
        .collect();
    // Put the entries in the order in which they were applied.
    entries.sort_by_key(|(_, entry)| {
        (entry.op.origin == Origin::Link && entry.op.change.record().is_some(), entry.op.action())
    });
    let mut net_changes: IndexMap<&RecordId, NetChange<'_>> = IndexMap::new();
    for (sync, entry) in entries {
        let Some(record) = entry.record() else { continue };

        let net = net_changes.entry(record).or_insert(NetChange {
            sync,
            op: &entry.op,
            record,
            was_created: false,
            comments: 0,
            deleted: None,
            before: Cells::default(),
            stored: Cells::default(),
        });
        match &entry.op.change {
            Change::Create { .. } => {
                net.was_created = true;
                net.stored = entry.stored.clone();
            }
            Change::Delete { .. } => net.deleted = Some(&entry.op.change),
            Change::Comment { .. } => net.comments += 1,
            // The record lost a one-way link, because the run deleted the linked record.
            Change::Update { before, .. } if entry.op.origin == Origin::Link => {
                for (field, link) in before.iter() {
                    net.before.set(field, net.before.value(field).union(link));
                    net.stored.set(
                        field,
                        Value::set(
                            net.stored.value(field).without(link).cloned().collect::<Vec<_>>(),
                        ),
                    );
                }
            }
            // The run removed files that new ones had replaced. Only this entry has the sources from
            // which the removed files can be restored.
            Change::Update { before, after, .. } if entry.op.origin == Origin::Replaced => {
                for (field, found) in before.iter() {
                    let removed = Value::set(found.without(after.value(field)).cloned());
                    let with_source = |file: &Value| {
                        removed.items().iter().find(|saved| *saved == file).unwrap_or(file).clone()
                    };
                    let earlier =
                        Value::set(net.before.value(field).items().iter().map(with_source));
                    net.before.set(field, earlier.union(&removed));
                    net.stored
                        .set(field, Value::set(net.stored.value(field).without(&removed).cloned()));
                }
            }
            Change::Update { before, .. } => {
                for (field, value) in before.iter() {
                    if net.before.get(field).is_none() {
                        net.before.set(field, value.clone());
                    }
                    net.stored.set(field, entry.stored.value(field).clone());
                }
            }
            // Files are taken back one by one, so only the added file matters.
            Change::Attach { .. } => {
                for (field, added) in entry.stored.iter() {
                    net.before.set(field, net.before.value(field).clone());
                    net.stored.set(field, net.stored.value(field).union(added));
                }
            }
        }
    }
    net_changes.into_values().collect()
}

impl NetChange<'_> {
    /// The records that the run linked this one to.
    pub fn linked(&self) -> impl Iterator<Item = &RecordId> {
        let added =
            self.stored.iter().flat_map(|(field, value)| value.without(self.before.value(field)));
        added.flat_map(Value::links).filter_map(|link| link.id())
    }
}
