//! Chooses which deleted records the revert restores, and which created records it deletes.

use std::collections::{HashMap, HashSet};

use super::{NetChange, Undo};
use crate::model::{Field, Key, Kind, RecordId, Ref, TableId, Value};
use crate::text::list;

/// The keys that a table's records have now.
struct KeysInUse {
    /// In the form by which the sync matches keys.
    matching: HashSet<Key>,
    /// In a form that also finds a key in other letter case.
    resembling: HashSet<Key>,
}

impl Undo<'_> {
    /// Fills `restored`. A deleted record is restored unless another record now has its key or, if it has
    /// no key, its content.
    pub(super) fn choose_restored(&mut self) {
        let mut keys_in_use: HashMap<(usize, TableId), KeysInUse> = HashMap::new();
        let mut newcomers: HashMap<TableId, HashMap<Vec<Value>, usize>> = HashMap::new();
        for (index, net) in self.net_changes.iter().enumerate() {
            let is_gone = net.deleted.is_some()
                && !net.was_created
                && !self.current.records.contains_key(net.record);
            if !is_gone || self.is_undone(net.record, None) {
                continue;
            }
            let identity = &self.table(index).key;
            let table = &self.table(index).table;
            // The record may be back without the journal knowing, as when a revert is repeated from an
            // older copy of the journal. So the newer records are counted by their content.
            let twins = newcomers.entry(table.id).or_insert_with(|| {
                let mut counts = HashMap::new();
                for record in self.current.newcomers.get(&table.id).into_iter().flatten() {
                    *counts.entry(table.content_of(&record.cells)).or_default() += 1;
                }
                counts
            });
            let is_keyless = identity.fields.is_empty() || net.op.key.is_blank();
            if is_keyless
                && !self.force
                && let Some(deleted) = net.deleted
                && let Some(twins_left @ 1..) = twins.get_mut(&table.content_of(deleted.cells()))
            {
                *twins_left -= 1;
                let reason = format!(
                    "a record with its content has been added since; {} brings it back too",
                    self.force_command
                );
                self.report_kept(index, reason);
                continue;
            }
            let in_use = keys_in_use.entry((net.sync, net.op.table)).or_insert_with(|| {
                let keys = || {
                    let records = self.current.records.values();
                    records
                        .map(|record| identity.key_of(&record.cells))
                        .filter(|key| !key.is_blank())
                };
                KeysInUse {
                    matching: keys().map(|key| identity.matching(&key)).collect(),
                    resembling: keys().map(|key| identity.resembling(&key)).collect(),
                }
            });
            if in_use.matching.contains(&identity.matching(&net.op.key)) {
                let reason = "another record has its key now, so it is not brought back";
                self.report_kept(index, reason.to_owned());
            } else if in_use.resembling.contains(&identity.resembling(&net.op.key)) && !self.force {
                let reason = format!(
                    "another record has its key in other letter case; {} brings it back",
                    self.force_command
                );
                self.report_kept(index, reason);
            } else {
                self.restored.insert(net.record, index);
            }
        }
    }

    /// Fills `removed`. Unless the revert is forced, a created record stays if someone has edited it or
    /// commented on it. The created records that it links to then stay too.
    pub(super) fn choose_removed(&mut self) {
        let net_changes = self.net_changes;
        let inverse_links: HashSet<(&RecordId, &RecordId)> = net_changes
            .iter()
            .flat_map(|net| net.linked().map(|other| (other, net.record)))
            .collect();
        let is_removable = |net: &NetChange<'_>| {
            net.was_created
                && self.current.records.contains_key(net.record)
                && !self.is_undone(net.record, None)
        };
        let mut to_remove: HashMap<&RecordId, usize> = (0..net_changes.len())
            .filter(|index| is_removable(&net_changes[*index]))
            .map(|index| (net_changes[index].record, index))
            .collect();
        let mut staying = Vec::new();
        for (index, net) in net_changes.iter().enumerate() {
            if self.force || !to_remove.contains_key(net.record) {
                continue;
            }
            let edits = self.edits_since_run(index, &inverse_links);
            if !edits.is_empty() {
                let reason =
                    format!("edited since ({}); {} deletes it", list(edits), self.force_command);
                self.report_kept(index, reason);
                staying.push(index);
                to_remove.remove(net.record);
            }
        }
        while let Some(index) = staying.pop() {
            let net = &net_changes[index];
            for linked in net.linked() {
                if let Some(needed) = to_remove.remove(linked) {
                    self.report_kept(
                        needed,
                        format!("{}, which stays, links to it", net.op.label()),
                    );
                    staying.push(needed);
                }
            }
        }
        self.removed = to_remove.into_keys().collect();
    }

    /// Names what people have changed in a record that the run created: its fields, and any new comment.
    /// `inverse_links` has the other side of each link that the run wrote, which is not a person's edit.
    fn edits_since_run(
        &self,
        index: usize,
        inverse_links: &HashSet<(&RecordId, &RecordId)>,
    ) -> Vec<&str> {
        let net = &self.net_changes[index];
        let record = &self.current.records[net.record];
        let is_edited = |field: &&Field| {
            let now = record.cells.value(field.id);
            let stored = net.stored.value(field.id);
            match field.kind {
                Kind::Links => now
                    .without(stored)
                    .flat_map(Value::links)
                    .filter_map(Ref::id)
                    .any(|linked| !inverse_links.contains(&(net.record, linked))),
                Kind::Attachments => now.items().iter().any(|file| {
                    !stored.items().iter().any(|written| self.is_same_item(file, written))
                }),
                kind if kind.is_geometry() || kind == Kind::Location => !now.fulfils(stored),
                _ => now != stored,
            }
        };
        let edited_fields = self.table(index).table.writable().filter(is_edited);
        let mut edits: Vec<&str> = edited_fields.map(|field| field.name.as_str()).collect();
        if record.comments.is_some_and(|count| count > net.comments) {
            edits.push("a comment");
        }
        edits
    }
}
