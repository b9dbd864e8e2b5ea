//! What a run has done so far, which its later ops have to allow for.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::model::{
    Belongings, Change, Comment, Entry, File, Inbound, NewRecord, Op, RecordId, Ref, State, Value,
};

/// The writes of one run in one base. Preflight uses them to tell the run's own changes from other people's.
/// It also keeps what preflight has read about the records to delete: their comments and the one-way links to them.
pub struct OwnWrites(Mutex<Facts>);

#[derive(Default)]
struct Facts {
    /// The id that the server gave to each created record.
    ids: HashMap<NewRecord, RecordId>,
    /// Pairs `(target, holder)`: this run added or removed a link to `target` in a cell of `holder`.
    /// That also changes the inverse field of `target`.
    links: HashSet<(RecordId, RecordId)>,
    deleted: HashSet<RecordId>,
    /// The records with an update or a delete that did not go through, each with the syncs that planned it.
    unapplied: HashMap<RecordId, HashSet<String>>,
    /// The files that the server returned in response to this run's writes.
    files: HashSet<File>,
    /// The one-way links to the records that are about to be deleted.
    inbound: HashMap<RecordId, Vec<Inbound>>,
    /// The comments that were listed for each record, or `None` if the token may not read them.
    comments: HashMap<RecordId, Option<Vec<Comment>>>,
}

impl Facts {
    /// Notes the effects of a write to `record` that has happened, or is about to.
    fn note_write(&mut self, record: &RecordId, entry: &Entry) {
        let change = &entry.op.change;
        if matches!(change, Change::Delete { .. }) {
            self.deleted.insert(record.clone());
            return;
        }
        for (field, after) in change.cells().iter() {
            // Most cells are text or numbers. They hold no links, and skipping them saves time.
            if !matches!(after, Value::Text(_) | Value::Number(_)) {
                let before = change.before().map_or(&Value::Empty, |cells| cells.value(field));
                self.note_changed_links(record, before, after);
            }
        }
        self.files.extend(entry.stored.iter().flat_map(|(_, value)| value.files()).cloned());
    }

    fn note_changed_links(&mut self, holder: &RecordId, before: &Value, after: &Value) {
        let added_or_removed = after.without(before).chain(before.without(after));
        for target in added_or_removed.flat_map(Value::links).filter_map(Ref::id) {
            self.links.insert((target.clone(), holder.clone()));
        }
    }
}

impl OwnWrites {
    /// `ids` holds the ids of the records that earlier runs of the same plan have created.
    pub fn new(ids: HashMap<NewRecord, RecordId>) -> Self {
        Self(Mutex::new(Facts { ids, ..Facts::default() }))
    }

    /// Whether every new record that the op refers to has been created, and so has an id.
    pub fn can_bind(&self, op: &Op) -> bool {
        let facts = self.facts();
        op.new_records().all(|new| facts.ids.contains_key(new))
    }

    /// A copy of the op in which each reference to a new record is replaced by that record's id.
    pub fn bind(&self, op: &Op) -> Op {
        let facts = self.facts();
        let mut op = op.clone();
        op.relink(&|record| facts.ids.get(record.as_new()?).cloned().map(Ref::Id));
        op
    }

    /// Notes what an entry does. Call this before the entry is sent, because a preflight can see the
    /// write's effect before its response arrives. Call it again with the outcome.
    pub fn note_entry(&self, sync: &str, entry: &Entry) {
        let facts = &mut *self.facts();
        if let Some(id) = &entry.created {
            facts.ids.insert(NewRecord { sync: sync.into(), op: entry.op.id }, id.clone());
        }
        let Some(record) = entry.record() else { return };
        let change = &entry.op.change;
        match entry.state {
            State::Sending | State::Done => facts.note_write(record, entry),
            State::Unneeded => {}
            State::Conflict | State::Rejected | State::Uncertain | State::Unsent => {
                if matches!(change, Change::Update { .. } | Change::Delete { .. }) {
                    facts.unapplied.entry(record.clone()).or_default().insert(sync.to_owned());
                }
            }
        }
        // An update that is sent again may succeed. After a delete there is no record left to ask about.
        if let (State::Done, Change::Update { .. }) = (entry.state, change)
            && let Some(syncs) = facts.unapplied.get_mut(record)
        {
            syncs.remove(sync);
        }
    }

    /// Whether this run may have added `link` to a cell of `record`, or removed it.
    pub fn explains_link(&self, record: &RecordId, link: &Ref) -> bool {
        link.id().is_some_and(|other| {
            self.has_deleted(other) || self.facts().links.contains(&(record.clone(), other.clone()))
        })
    }

    pub fn has_deleted(&self, record: &RecordId) -> bool {
        self.facts().deleted.contains(record)
    }

    /// Whether an update or a delete of the record did not go through.
    pub fn has_unapplied_change(&self, record: &RecordId) -> bool {
        self.facts().unapplied.get(record).is_some_and(|syncs| !syncs.is_empty())
    }

    /// Whether the server returned this file in response to one of this run's writes.
    pub fn has_seen(&self, file: &File) -> bool {
        self.facts().files.contains(file)
    }

    pub fn note_inbound(&self, inbound: HashMap<RecordId, Vec<Inbound>>) {
        self.facts().inbound.extend(inbound);
    }

    pub fn note_comments(&self, record: &RecordId, comments: Option<Vec<Comment>>) {
        self.facts().comments.insert(record.clone(), comments);
    }

    /// How many comments were read for the record: 0 if the token may not read them, and `None` if they have
    /// not been requested yet.
    pub fn comment_count(&self, record: &RecordId) -> Option<u32> {
        self.facts()
            .comments
            .get(record)
            .map(|comments| comments.as_ref().map_or(0, Vec::len) as u32)
    }

    pub fn has_unreadable_comments(&self, record: &RecordId) -> bool {
        self.facts().comments.get(record) == Some(&None)
    }

    pub fn belongings(&self, record: &RecordId) -> Belongings {
        let facts = self.facts();
        Belongings {
            comments: facts.comments.get(record).cloned().flatten().unwrap_or_default(),
            inbound: facts.inbound.get(record).cloned().unwrap_or_default(),
        }
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
