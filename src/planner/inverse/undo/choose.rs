//! Which deleted records come back, and which created ones go.

use std::collections::{HashMap, HashSet};

use super::{NetChange, Undo};
use crate::model::{Field, Key, Kind, RecordId, Ref, TableId, Value};
use crate::text::list;

impl Undo<'_> {
    pub(super) fn choose_restored(&mut self) {
        let mut taken: HashMap<(usize, TableId), [HashSet<Key>; 2]> = HashMap::new();
        let mut newcomers: HashMap<TableId, HashMap<Vec<Value>, usize>> = HashMap::new();
        for (at, net) in self.nets.iter().enumerate() {
            let is_gone = net.deleted.is_some()
                && !net.was_created
                && !self.present.records.contains_key(net.record);
            if !is_gone || self.is_undone(net.record, None) {
                continue;
            }
            let (identity, table) = (&self.table(at).key, &self.table(at).table);
            // As when a revert is repeated from an older copy of the journal.
            let twins = newcomers.entry(table.id).or_insert_with(|| {
                let mut counts = HashMap::new();
                for record in self.present.newcomers.get(&table.id).into_iter().flatten() {
                    *counts.entry(table.content_of(&record.cells)).or_default() += 1;
                }
                counts
            });
            let is_keyless = identity.fields.is_empty() || net.op.key.is_blank();
            if let Some(deleted) = net.deleted.filter(|_| is_keyless && !self.force)
                && let Some(left @ 1..) = twins.get_mut(&table.content_of(deleted.cells()))
            {
                *left -= 1;
                self.keep(
                    at,
                    format!(
                        "a record with its content has been added since; {} brings it back too",
                        self.command
                    ),
                );
                continue;
            }
            let [same, alike] = taken.entry((net.sync, net.op.table)).or_insert_with(|| {
                let keys = || {
                    self.present
                        .records
                        .values()
                        .map(|now| identity.key_of(&now.cells))
                        .filter(|key| !key.is_blank())
                };
                [
                    keys().map(|key| identity.matching(&key)).collect(),
                    keys().map(|key| identity.resembling(&key)).collect(),
                ]
            });
            if same.contains(&identity.matching(&net.op.key)) {
                self.keep(
                    at,
                    "another record has its key now, so it is not brought back".to_owned(),
                );
            } else if alike.contains(&identity.resembling(&net.op.key)) && !self.force {
                self.keep(
                    at,
                    format!(
                        "another record has its key in other letter case; {} brings it back",
                        self.command
                    ),
                );
            } else {
                self.restored.insert(net.record, at);
            }
        }
    }

    /// A created record that someone has added to stays, and so do the created ones that it links to.
    pub(super) fn choose_removed(&mut self) {
        let (nets, records) = (self.nets, &self.present.records);
        let own_links: HashSet<(&RecordId, &RecordId)> =
            nets.iter().flat_map(|net| net.linked().map(|other| (other, net.record))).collect();
        let is_due = |net: &NetChange<'_>| {
            net.was_created && records.contains_key(net.record) && !self.is_undone(net.record, None)
        };
        let mut due: HashMap<&RecordId, usize> = (0..nets.len())
            .filter(|at| is_due(&nets[*at]))
            .map(|at| (nets[at].record, at))
            .collect();
        let mut staying = Vec::new();
        for (at, net) in nets
            .iter()
            .enumerate()
            .filter(|(_, net)| due.contains_key(net.record) && !self.force)
            .collect::<Vec<_>>()
        {
            let is_edited = |field: &&Field| {
                let (now, stored) =
                    (records[net.record].cells.value(field.id), net.stored.value(field.id));
                match field.kind {
                    Kind::Links => now
                        .without(stored)
                        .flat_map(Value::links)
                        .filter_map(Ref::id)
                        .any(|it| !own_links.contains(&(net.record, it))),
                    Kind::Attachments => now
                        .items()
                        .iter()
                        .any(|file| !stored.items().iter().any(|ours| self.is_ours(file, ours))),
                    kind if kind.is_geometry() || kind == Kind::Location => !now.fulfils(stored),
                    _ => now != stored,
                }
            };
            let mut edited: Vec<&str> = self
                .table(at)
                .table
                .writable()
                .filter(is_edited)
                .map(|field| field.name.as_str())
                .collect();
            edited.extend(
                records[net.record]
                    .comments
                    .filter(|count| *count > net.comments)
                    .map(|_| "a comment"),
            );
            if !edited.is_empty() {
                let reason =
                    format!("edited since ({}); {} deletes it", list(edited), self.command);
                self.keep(at, reason);
                staying.push(at);
                due.remove(net.record);
            }
        }
        while let Some(at) = staying.pop() {
            for needed in
                nets[at].linked().filter_map(|other| due.remove(other)).collect::<Vec<_>>()
            {
                self.keep(needed, format!("{}, which stays, links to it", nets[at].op.label()));
                staying.push(needed);
            }
        }
        self.removed = due.into_keys().collect();
    }
}
