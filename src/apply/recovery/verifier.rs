//! Finds out what became of writes that got no clear answer, by looking at the table.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::Timestamp;

use crate::apply::preflight::{holds, holds_all, rivals};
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

pub struct WriteVerifier<'a> {
    pub destination: &'a dyn Destination,
    pub store: &'a Store,
    pub schema: &'a Schema,
    pub target: &'a Target,
    pub sync_run: SyncRunId,
    /// Whether nothing can land after this look.
    pub is_last: bool,
    /// A record that was created after this time cannot be one of these writes.
    pub landed_by: Option<Timestamp>,
}

impl WriteVerifier<'_> {
    /// Takes the entries that have landed out of `entries`, and returns them settled.
    pub async fn take_landed(&self, entries: &mut Vec<Entry>) -> Result<Vec<Entry>> {
        let mut landed = Vec::new();
        for table in &self.target.tables {
            let here = entries.iter().filter(|entry| entry.op.table == table.table.id);
            let (creates, others): (Vec<&Entry>, Vec<&Entry>) =
                here.partition(|entry| entry.op.change.record().is_none());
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

    async fn by_id(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        let ids: Vec<RecordId> =
            entries.iter().filter_map(|entry| entry.record().cloned()).collect();
        let records =
            current::whole(self.destination, target, Select::Ids(&ids), ReadOptions::default())
                .await?;
        let mut comments = HashMap::new();
        for record in entries
            .iter()
            .filter(|it| it.op.action() == Action::Comment)
            .filter_map(|it| records.get(it.record()?))
        {
            comments.insert(
                &record.id,
                self.destination.comments(&target.table, &record.id).await?.unwrap_or_default(),
            );
        }
        let landed = |entry: &&Entry| {
            let (op, now) = (&entry.op, records.get(entry.record()?).map(|record| &record.cells));
            let has_landed = match (&op.change, now) {
                (Change::Delete { .. }, None) => true,
                // Where the key is the record's id, this may be a row that someone has added since.
                (Change::Delete { seen, .. }, Some(now)) => {
                    self.is_last
                        && target.table.identifier.is_some()
                        && target.table.content_of(seen) != target.table.content_of(now)
                }
                // Someone has deleted the evidence. Only an entry that is done keeps the old values at hand.
                (Change::Update { .. }, None) => self.is_last,
                (Change::Comment { text, .. }, _) => {
                    comments.get(entry.record()?)?.iter().any(|it| it.text == *text)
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

    /// A record is written whole or not at all. Its links are poor evidence, since a write to the
    /// record at their other end changes them too.
    fn shows_update(&self, op: &Op, target: &TargetTable, states: &CellStates) -> bool {
        let is_own = |field: &FieldId| target.table.kind(*field) != Some(Kind::Links);
        if !op.change.cells().fields().any(|field| is_own(&field)) {
            return !states.done.is_empty() && states.pending.is_empty();
        }
        // Where people have overwritten every cell, the old values are kept for `revert --force`.
        let is_overwritten = self.is_last && !states.pending.iter().any(is_own);
        states.done.iter().any(is_own)
            || states.conflicts.iter().any(|field| may_be_rewritten(op, target, *field))
            || is_overwritten
    }

    async fn by_key(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        let keys: Vec<Key> = entries.iter().map(|entry| entry.op.key.clone()).collect();
        let holders = current::holders(self.destination, self.schema, target, &keys).await?;
        let holders_of = |op: &Op| rivals(op, target, holders.get(&target.key.resembling(&op.key)));
        let differs = |op: &Op, record: &Record| !holds_all(&record.cells, op.change.cells());
        let any_differs = (entries.iter())
            .any(|entry| holders_of(&entry.op).iter().any(|record| differs(&entry.op, record)));
        let too_new =
            if any_differs { self.created_too_late(target).await? } else { HashSet::new() };
        let landed = |entry: &&Entry| {
            let (op, cells) = (&entry.op, entry.op.change.cells());
            let likest = holders_of(op)
                .into_iter()
                .filter(|record| !(differs(op, record) && too_new.contains(&record.id)))
                .max_by_key(|record| reconcile(cells, cells, &record.cells).done.len())?;
            Some(match &op.change {
                // Someone has fetched the record itself from the trash.
                Change::Create { restores: Some(old), .. }
                    if *old == likest.id && target.table.identifier.is_none() =>
                {
                    Entry::new(op.clone(), State::Unneeded)
                }
                _ => adopt(entry, target, Some(&likest.id), &likest.cells),
            })
        };
        Ok(entries.iter().filter_map(landed).collect())
    }

    /// A record with other content than was sent is either ours and edited since, or someone else's.
    /// Only its created time tells which.
    async fn created_too_late(&self, target: &TargetTable) -> Result<HashSet<RecordId>> {
        let Some(landed_by) = self.landed_by else { return Ok(HashSet::new()) };
        current::ids(self.destination, &target.table, Select::CreatedSince(landed_by), None).await
    }

    /// Among the records that are newer than the run and that no other op has made.
    async fn by_content(&self, target: &TargetTable, entries: &[&Entry]) -> Result<Vec<Entry>> {
        let recent = if entries.is_empty() {
            None
        } else {
            self.store.journal.recent(self.sync_run, target.table.id)?
        };
        let Some(recent) = recent else { return Ok(Vec::new()) };
        let newer = current::whole(
            self.destination,
            target,
            Select::CreatedSince(recent.since),
            ReadOptions::default(),
        )
        .await?;
        let mut unseen: HashMap<RecordId, Cells> =
            newer.into_iter().map(|(id, record)| (id, record.cells)).collect();
        let made = self.store.history.created_since(self.sync_run)?;
        unseen.retain(|id, _| !recent.ids.contains(id) && !made.contains(id));
        // Most records are found at once among those with the same content.
        let content = |cells: &Cells| target.table.content_of(cells);
        // The one with the least beside what was sent goes first, so that a fuller row keeps its own.
        let mut order: Vec<(usize, RecordId)> =
            unseen.iter().map(|(id, now)| (now.fields().count(), id.clone())).collect();
        order.sort_unstable();
        let mut alike: HashMap<Vec<Value>, VecDeque<&RecordId>> = HashMap::new();
        order
            .iter()
            .for_each(|(_, id)| alike.entry(content(&unseen[id])).or_default().push_back(id));
        let landed = |entry: &&Entry| {
            let (op, sent) = (&entry.op, entry.op.change.cells());
            let fits = |now: &Cells| {
                sent.iter().all(|(field, sent)| {
                    // Airtable drops a file whose URL it cannot fetch.
                    holds(now.value(field), sent)
                        || sent.files().next().is_some()
                        || (may_be_rewritten(op, target, field) && !now.value(field).is_empty())
                })
            };
            let is_it = |id: &&RecordId| unseen.get(*id).is_some_and(fits);
            let same = alike
                .get_mut(&content(sent))
                .and_then(|ids| ids.remove(ids.iter().position(is_it)?));
            let id = same.or_else(|| order.iter().map(|(_, id)| id).find(is_it))?.clone();
            unseen.remove(&id).map(|now| adopt(entry, target, Some(&id), &now))
        };
        let mut fullest_first = entries.to_vec();
        fullest_first
            .sort_by_key(|entry| std::cmp::Reverse(entry.op.change.cells().fields().count()));
        let mut found: Vec<Entry> = fullest_first.iter().filter_map(landed).collect();

        if self.is_last && found.len() < entries.len() && !unseen.is_empty() {
            let too_new = self.created_too_late(target).await?;
            unseen.retain(|id, _| !too_new.contains(id));
            let ids: HashSet<OpId> = found.iter().map(|entry| entry.op.id).collect();
            for entry in fullest_first.into_iter().filter(|entry| !ids.contains(&entry.op.id)) {
                if let Some((id, now)) =
                    edited_twin(entry, &unseen).and_then(|id| unseen.remove_entry(&id))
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

/// Whether the server may store the cell otherwise than it was sent.
fn may_be_rewritten(op: &Op, target: &TargetTable, field: FieldId) -> bool {
    op.casts.contains(&field)
        || matches!(
            target.table.kind(field),
            Some(Kind::RichText | Kind::Collaborator | Kind::Collaborators)
        )
}

/// What was sent counts as stored, so that a revert takes any difference for someone's edit. Only
/// what the server does to a value is taken as it is: files get ids, and rich text is laid out anew.
fn adopt(entry: &Entry, target: &TargetTable, created: Option<&RecordId>, now: &Cells) -> Entry {
    let change = &entry.op.change;
    let words = |value: &Value| value.to_string().replace(|it: char| !it.is_alphanumeric(), "");
    let is_laid_out = |field, sent: &Value| {
        target.table.kind(field) == Some(Kind::RichText) && words(now.value(field)) == words(sent)
    };
    let cell = |(field, sent): (FieldId, &Value)| match sent.files().next() {
        Some(_) => (
            field,
            Value::set(
                now.value(field)
                    .items()
                    .iter()
                    .filter(|it| sent.items().iter().any(|sent| it.fulfils(sent)))
                    .cloned(),
            ),
        ),
        None if now.value(field).fulfils(sent) || is_laid_out(field, sent) => {
            (field, now.value(field).clone())
        }
        None => (field, sent.clone()),
    };
    let mut stored: Cells = change
        .cells()
        .iter()
        .filter(|_| !matches!(change, Change::Delete { .. }))
        .map(cell)
        .collect();
    if !stored.is_empty() {
        trace_files(change, &mut stored, |_| false);
    }
    Entry { created: created.cloned(), stored, ..Entry::new(entry.op.clone(), State::Done) }
}
