//! What a run did to each record, all told.

use indexmap::IndexMap;

use super::PastSync;
use crate::model::{Cells, Change, Op, Origin, RecordId, Value};

pub struct NetChange<'a> {
    /// The first sync that touched the record, and its first op there.
    pub sync: usize,
    pub op: &'a Op,
    pub record: &'a RecordId,
    pub was_created: bool,
    /// How many comments the run wrote on it.
    pub comments: u32,
    /// The whole record, if the run deleted it.
    pub deleted: Option<&'a Change>,
    /// The written cells as the run found them, and as it left them.
    pub before: Cells,
    pub stored: Cells,
}

pub fn nets(past: &[PastSync]) -> Vec<NetChange<'_>> {
    let mut entries: Vec<_> = past
        .iter()
        .enumerate()
        .flat_map(|(sync, it)| it.entries.iter().map(move |entry| (sync, entry)))
        .collect();
    // In the order in which they were applied.
    entries.sort_by_key(|(_, entry)| {
        (entry.op.origin == Origin::Link && entry.op.change.record().is_some(), entry.op.action())
    });
    let mut nets: IndexMap<&RecordId, NetChange<'_>> = IndexMap::new();
    for (sync, entry) in entries {
        let Some(record) = entry.record() else { continue };
        let (before, stored) = (Cells::default(), Cells::default());
        let net = nets.entry(record).or_insert(NetChange {
            sync,
            op: &entry.op,
            record,
            was_created: false,
            comments: 0,
            deleted: None,
            before,
            stored,
        });
        match &entry.op.change {
            Change::Create { .. } => (net.was_created, net.stored) = (true, entry.stored.clone()),
            Change::Delete { .. } => net.deleted = Some(&entry.op.change),
            Change::Comment { .. } => net.comments += 1,
            // A link that went with a deleted record.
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
            // Only this entry has the sources from which the removed files can come back.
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
            // Files are taken back one by one, so only the one that was added matters.
            Change::Attach { .. } => {
                for (field, added) in entry.stored.iter() {
                    net.before.set(field, net.before.value(field).clone());
                    net.stored.set(field, net.stored.value(field).union(added));
                }
            }
        }
    }
    nets.into_values().collect()
}

impl NetChange<'_> {
    /// The records that the run linked this one to.
    pub fn linked(&self) -> impl Iterator<Item = &RecordId> {
        let added =
            self.stored.iter().flat_map(|(field, value)| value.without(self.before.value(field)));
        added.flat_map(Value::links).filter_map(|link| link.id())
    }
}
