//! Finds out what became of writes that got no clear response, by looking at the table.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::Timestamp;

use crate::apply::preflight::{clashing_records, holds, holds_all};
use crate::apply::stored::trace_files;
use crate::connectors::Destination;
use crate::error::Result;
use crate::model::{
    Action, Cells, Change, Entry, FieldId, Key, Kind, Op, OpId, Record, RecordId, Schema, Select,
    State, Target, TargetTable, Value,
};
use crate::planner::{CellStates, reconcile};
use crate::snapshot::current::{self, ReadOptions};
use crate::store::{Store, SyncRunId};

/// Looks in the tables for the uncertain writes of one sync run.
pub struct WriteVerifier<'a> {
    pub destination: &'a dyn Destination,
    pub store: &'a Store,
    pub schema: &'a Schema,
    pub target: &'a Target,
    pub sync_run: SyncRunId,
    /// Whether this is the final verification, after which none of the writes can land any more.
    pub is_final: bool,
    /// A record that was created after this time cannot be one of these writes.
    pub landed_by: Option<Timestamp>,
}

impl WriteVerifier<'_> {
    /// Takes the entries that have landed out of `entries`, and returns them in their final state.
    pub async fn take_landed(&self, entries: &mut Vec<Entry>) -> Result<Vec<Entry>> {
        let mut landed = Vec::new();
        for table in &self.target.tables {
            let in_table = entries.iter().filter(|entry| entry.op.table == table.table.id);
            let (creates, others): (Vec<&Entry>, Vec<&Entry>) =
                in_table.partition(|entry| entry.op.change.record().is_none());
            let (keyless, keyed): (Vec<&Entry>, Vec<&Entry>) =
                creates.into_iter().partition(|entry| entry.op.key.is_blank());
            landed.extend(self.by_id(table, &others).await?);
            landed.extend(self.by_key(table, &keyed).await?);
            landed.extend(self.by_content(table, &keyless).await?);
        }
        let ids: HashSet<OpId> = landed.iter().map(|entry| entry.op.id).collect();
        entries.retain(|entry| !ids.contains(&entry.op.id));
        Ok(landed)
    }

    /// Verifies writes to existing records, by reading those records.
    async fn by_id(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        let ids: Vec<RecordId> =
            entries.iter().filter_map(|entry| entry.record().cloned()).collect();
        let records =
            current::whole(self.destination, target, Select::Ids(&ids), ReadOptions::default())
                .await?;
        let mut comments = HashMap::new();
        for record in entries
            .iter()
            .filter(|entry| entry.op.action() == Action::Comment)
            .filter_map(|entry| records.get(entry.record()?))
        {
            comments.insert(
                &record.id,
                self.destination.comments(&target.table, &record.id).await?.unwrap_or_default(),
            );
        }
        let landed = |entry: &&Entry| {
            let op = &entry.op;
            let now = records.get(entry.record()?).map(|record| &record.cells);
            let has_landed = match (&op.change, now) {
                (Change::Delete { .. }, None) => true,
                // If the key is the record's id, the delete may have landed and someone may have added
                // another record with that key since.
                (Change::Delete { seen, .. }, Some(now)) => {
                    self.is_final
                        && target.table.identifier.is_some()
                        && target.table.content_of(seen) != target.table.content_of(now)
                }
                // Someone has deleted the record, so there is no evidence. The update counts as landed,
                // because only an entry that is done keeps the old values available.
                (Change::Update { .. }, None) => self.is_final,
                (Change::Comment { text, .. }, _) => {
                    comments.get(entry.record()?)?.iter().any(|comment| comment.text == *text)
                }
                (Change::Update { before, after, .. }, Some(now)) => {
                    self.shows_update(op, target, &reconcile(before, after, now))
                }
                (Change::Attach { before, after, .. }, Some(now)) => {
                    after.iter().any(|(field, sent)| {
                        now.value(field)
                            .without(before.value(field))
                            .any(|file| sent.items().iter().any(|sent| file.fulfils(sent)))
                    })
                }
                _ => false,
            };
            has_landed.then(|| adopt(entry, target, None, now.unwrap_or(Cells::none())))
        };
        Ok(entries.iter().filter_map(landed).collect())
    }

    /// Whether the record's cells show that an update landed.
    ///
    /// A record is written whole or not at all, so one written cell is enough. Links count only if the update
    /// has nothing else, since a write to the record at their other end changes them too.
    fn shows_update(&self, op: &Op, target: &TargetTable, states: &CellStates) -> bool {
        let is_not_link = |field: &FieldId| target.table.kind(*field) != Some(Kind::Links);
        if !op.change.cells().fields().any(|field| is_not_link(&field)) {
            return !states.done.is_empty() && states.pending.is_empty();
        }
        // If people have overwritten every cell, the update counts as landed, so that the old values are
        // kept for `revert --force`.
        let is_overwritten = self.is_final && !states.pending.iter().any(is_not_link);
        states.done.iter().any(is_not_link)
            || states.conflicts.iter().any(|field| may_be_rewritten(op, target, *field))
            || is_overwritten
    }

    /// Verifies creates that have a key, by looking the keys up.
    async fn by_key(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        let keys: Vec<Key> = entries.iter().map(|entry| entry.op.key.clone()).collect();
        let holders = current::holders(self.destination, self.schema, target, &keys).await?;
        let holders_of =
            |op: &Op| clashing_records(op, target, holders.get(&target.key.resembling(&op.key)));
        let differs = |op: &Op, record: &Record| !holds_all(&record.cells, op.change.cells());
        let any_differs = (entries.iter())
            .any(|entry| holders_of(&entry.op).iter().any(|record| differs(&entry.op, record)));
        let too_new =
            if any_differs { self.created_too_late(target).await? } else { HashSet::new() };
        let landed = |entry: &&Entry| {
            let op = &entry.op;
            let cells = op.change.cells();
            let best_match = holders_of(op)
                .into_iter()
                .filter(|record| !(differs(op, record) && too_new.contains(&record.id)))
                .max_by_key(|record| reconcile(cells, cells, &record.cells).done.len())?;
            Some(match &op.change {
                // Someone has restored the original record from the trash.
                Change::Create { restores: Some(old), .. }
                    if *old == best_match.id && target.table.identifier.is_none() =>
                {
                    Entry::new(op.clone(), State::Unneeded)
                }
                _ => adopt(entry, target, Some(&best_match.id), &best_match.cells),
            })
        };
        Ok(entries.iter().filter_map(landed).collect())
    }

    /// The records that were created too late to be one of these writes.
    ///
    /// If a record differs from what was sent, it is either ours and edited since, or someone else's. Only
    /// the time of its creation tells which.
    async fn created_too_late(&self, target: &TargetTable) -> Result<HashSet<RecordId>> {
        let Some(landed_by) = self.landed_by else { return Ok(HashSet::new()) };
        current::ids(self.destination, &target.table, Select::CreatedSince(landed_by), None).await
    }

    /// Verifies creates that have no key, by their content. The candidates are the records that are newer
    /// than the run and that no other op has created.
    async fn by_content(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let Some(recent) = self.store.journal.recent(self.sync_run, target.table.id)? else {
            return Ok(Vec::new());
        };
        let newer = current::whole(
            self.destination,
            target,
            Select::CreatedSince(recent.since),
            ReadOptions::default(),
        )
        .await?;
        let mut unclaimed: HashMap<RecordId, Cells> =
            newer.into_iter().map(|(id, record)| (id, record.cells)).collect();
        let created = self.store.history.created_since(self.sync_run)?;
        unclaimed.retain(|id, _| !recent.ids.contains(id) && !created.contains(id));
        let content = |cells: &Cells| target.table.content_of(cells);
        // Records with the fewest cells are tried first, so that a create does not claim the record of
        // another create that sent the same cells and more.
        let mut order: Vec<(usize, RecordId)> =
            unclaimed.iter().map(|(id, now)| (now.fields().count(), id.clone())).collect();
        order.sort_unstable();
        // This index finds most records at once, without a search through all of them.
        let mut alike: HashMap<Vec<Value>, VecDeque<&RecordId>> = HashMap::new();
        for (_, id) in &order {
            alike.entry(content(&unclaimed[id])).or_default().push_back(id);
        }
        let landed = |entry: &&Entry| {
            let op = &entry.op;
            let sent = op.change.cells();
            let fits = |now: &Cells| {
                sent.iter().all(|(field, sent)| {
                    // Airtable drops a file whose URL it cannot fetch.
                    holds(now.value(field), sent)
                        || sent.files().next().is_some()
                        || (may_be_rewritten(op, target, field) && !now.value(field).is_empty())
                })
            };
            let is_match = |id: &&RecordId| unclaimed.get(*id).is_some_and(fits);
            let same = alike
                .get_mut(&content(sent))
                .and_then(|ids| ids.remove(ids.iter().position(is_match)?));
            let id = same.or_else(|| order.iter().map(|(_, id)| id).find(is_match))?.clone();
            unclaimed.remove(&id).map(|now| adopt(entry, target, Some(&id), &now))
        };
        let mut fullest_first = entries.to_vec();
        fullest_first
            .sort_by_key(|entry| std::cmp::Reverse(entry.op.change.cells().fields().count()));
        let mut found: Vec<Entry> = fullest_first.iter().filter_map(landed).collect();

        if self.is_final && found.len() < entries.len() && !unclaimed.is_empty() {
            let too_new = self.created_too_late(target).await?;
            unclaimed.retain(|id, _| !too_new.contains(id));
            let ids: HashSet<OpId> = found.iter().map(|entry| entry.op.id).collect();
            for entry in fullest_first.into_iter().filter(|entry| !ids.contains(&entry.op.id)) {
                if let Some((id, now)) =
                    edited_twin(entry, &unclaimed).and_then(|id| unclaimed.remove_entry(&id))
                {
                    found.push(adopt(entry, target, Some(&id), &now));
                }
            }
        }
        Ok(found)
    }
}

/// The record that still has the most of what a create sent, if that is at least half of it.
/// Someone may have edited the rest since.
fn edited_twin(create: &Entry, records: &HashMap<RecordId, Cells>) -> Option<RecordId> {
    let sent: Vec<_> = create
        .op
        .change
        .cells()
        .iter()
        .filter(|(_, value)| !matches!(value, Value::Set(_)))
        .collect();
    let shared =
        |now: &Cells| sent.iter().filter(|(field, value)| now.value(*field).fulfils(value)).count();
    let (shared, id) = records.iter().map(|(id, now)| (shared(now), id)).max()?;
    (shared > 0 && shared * 2 >= sent.len()).then(|| id.clone())
}

/// Whether the server may store a different value in the cell from the one that was sent.
fn may_be_rewritten(op: &Op, target: &TargetTable, field: FieldId) -> bool {
    op.casts.contains(&field)
        || matches!(
            target.table.kind(field),
            Some(Kind::RichText | Kind::Collaborator | Kind::Collaborators)
        )
}

/// The entry of a write that has landed, marked as done.
///
/// The sent values count as the stored ones, so that a revert takes any difference for someone's edit. A
/// value is taken from the record only for the server's own changes: files get ids, and rich text is reformatted.
fn adopt(entry: &Entry, target: &TargetTable, created: Option<&RecordId>, now: &Cells) -> Entry {
    let change = &entry.op.change;
    let words =
        |value: &Value| value.to_string().replace(|letter: char| !letter.is_alphanumeric(), "");
    let is_reformatted = |field, sent: &Value| {
        target.table.kind(field) == Some(Kind::RichText) && words(now.value(field)) == words(sent)
    };
    let cell = |(field, sent): (FieldId, &Value)| match sent.files().next() {
        Some(_) => (
            field,
            Value::set(
                now.value(field)
                    .items()
                    .iter()
                    .filter(|file| sent.items().iter().any(|sent| file.fulfils(sent)))
                    .cloned(),
            ),
        ),
        None if now.value(field).fulfils(sent) || is_reformatted(field, sent) => {
            (field, now.value(field).clone())
        }
        None => (field, sent.clone()),
    };
    let mut stored: Cells = match change {
        Change::Delete { .. } => Cells::default(),
        _ => change.cells().iter().map(cell).collect(),
    };
    if !stored.is_empty() {
        trace_files(change, &mut stored, |_| false);
    }
    Entry { created: created.cloned(), stored, ..Entry::new(entry.op.clone(), State::Done) }
}
