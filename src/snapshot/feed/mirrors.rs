//! Reading tables from their mirrors, and from the base only the records that were touched.
//!
//! The feed's position is taken before any table is read, and is saved in one commit with what was
//! read and with what is still to be read of the other tables. So no change can fall between the two.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};

use super::own_writes;
use crate::blocking::run_blocking;
use crate::connectors::{Destination, Query};
use crate::error::Result;
use crate::model::{
    Address, Event, Events, FeedState, Field, Kind, Mirror, Record, RecordId, Ref, Schema, Select,
    Table, TableId, Touched,
};
use crate::snapshot::current::all;
use crate::store::{MirrorUpdate, Store, Version};

/// A table is read whole again after this long, which corrects anything that the feed failed to report.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// The mirrors of one base, between a poll of its feed and [`Self::save`].
pub struct Mirrors {
    address: Address,
    /// The feed's state as it is in the store, and the version of that state.
    saved: FeedState,
    version: Version,
    touched: Touched,
    state: Mutex<State>,
}

struct State {
    feed_state: FeedState,
    /// For each table that was read, the records that were requested. `None` means the whole table.
    read: HashMap<TableId, Option<Vec<RecordId>>>,
}

impl Mirrors {
    pub(super) fn new(
        address: &Address,
        saved: FeedState,
        version: Version,
        feed_state: FeedState,
        touched: Touched,
    ) -> Self {
        let state = Mutex::new(State { feed_state, read: HashMap::new() });
        Self { address: address.clone(), saved, version, touched, state }
    }

    /// Marks in every mirror what the feed and the journal's own runs have touched.
    pub fn catch_up(mut self, store: &Store, schema: &Schema, refresh: bool) -> Result<Self> {
        let mut touched = std::mem::take(&mut self.touched);
        let feed_state =
            &mut self.state.get_mut().unwrap_or_else(PoisonError::into_inner).feed_state;
        let since = std::mem::replace(&mut feed_state.entry, store.journal.last_entry()?);
        if !feed_state.mirrors.is_empty() {
            store.journal.entries_since(since, &self.address, |entry| {
                own_writes::add(&mut touched, &entry, schema)
            })?;
        }
        feed_state.mirrors.retain(|id, mirror| {
            let Some(table) = schema.table(*id) else { return false };
            mark(mirror, table, &touched);
            if refresh {
                mirror.doubt = Some("`--refresh` was given".to_owned());
            }
            // Drop a very old mirror, since no sync reads its table any more.
            age(mirror) < TRUSTED_FOR * 7
        });
        Ok(self)
    }

    /// All records of the query's table in the order of their ids, and whether the table was read whole.
    pub async fn records(
        &self,
        destination: &dyn Destination,
        store: &Arc<Store>,
        events: &Events,
        query: Query<'_>,
        progress: impl Fn(usize),
    ) -> Result<(Vec<Record>, bool)> {
        let table = query.table;
        let old = self.state().feed_state.mirrors.get(&table.id).cloned();
        let reason = match &old {
            Some(mirror) => match reason_to_read_whole(mirror, &query) {
                Some(reason) => Some(reason),
                None => match self.load(store, table.id, mirror).await? {
                    Some(records) => {
                        return Ok((
                            self.refresh(destination, table, mirror, records).await?,
                            false,
                        ));
                    }
                    None => Some("another rowplan has just changed its mirror"),
                },
            },
            None => None,
        };
        if let Some(reason) = reason {
            events(Event::Note(format!("reading all of {}: {reason}", table.name)));
        }

        // Other syncs of the table may run at other times, and need other fields.
        let kept =
            old.iter().flat_map(|mirror| &mirror.fields).filter(|id| table.field(**id).is_some());
        let fields =
            Vec::from_iter(query.fields.iter().chain(kept).copied().collect::<IndexSet<_>>());
        let counts_comments =
            query.count_comments || old.as_ref().is_some_and(|mirror| mirror.counts_comments);
        let read_at = Timestamp::now();
        let records = all(
            destination,
            Query { fields: &fields, count_comments: counts_comments, ..query },
            progress,
        )
        .await?;
        let mirror = Mirror {
            fields,
            counts_comments,
            definition: definition(table),
            read_at,
            size: records.len(),
            stale: BTreeSet::new(),
            unlinked: BTreeSet::new(),
            doubt: None,
        };
        self.note_read(table.id, None, mirror);
        Ok((records, true))
    }

    /// The mirror's records from the store. `None` if another process has changed them since the poll.
    async fn load(
        &self,
        store: &Arc<Store>,
        table: TableId,
        mirror: &Mirror,
    ) -> Result<Option<Vec<Record>>> {
        let store = Arc::clone(store);
        let address = self.address.clone();
        let version = self.version;
        let fields = mirror.fields.clone();
        run_blocking(move || store.cache.mirrored(&address, version, table, &fields)).await
    }

    /// Brings the mirror's `records` up to date, by reading again those that may have changed.
    async fn refresh(
        &self,
        destination: &dyn Destination,
        table: &Table,
        mirror: &Mirror,
        mut records: Vec<Record>,
    ) -> Result<Vec<Record>> {
        let mut stale = mirror.stale.clone();
        let has_lost_link = |record: &&Record| {
            record.cells.links().filter_map(Ref::id).any(|id| mirror.unlinked.contains(id))
        };
        if !mirror.unlinked.is_empty() {
            stale.extend(records.iter().filter(has_lost_link).map(|record| record.id.clone()));
        }
        // The feed may not report that the server has finished fetching a file.
        if mirror.fields.iter().any(|field| table.kind(*field) == Some(Kind::Attachments)) {
            let awaits_file = |record: &&Record| {
                record
                    .cells
                    .iter()
                    .flat_map(|(_, value)| value.files())
                    .any(|file| !file.has_arrived())
            };
            stale.extend(records.iter().filter(awaits_file).map(|record| record.id.clone()));
        }
        records.retain(|record| !stale.contains(&record.id));
        let ids = Vec::from_iter(stale);
        let query = Query {
            count_comments: mirror.counts_comments,
            ..Query::new(table, Select::Ids(&ids), &mirror.fields)
        };
        records.extend(all(destination, query, |_| {}).await?);
        records.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let mirror = Mirror {
            size: records.len(),
            stale: BTreeSet::new(),
            unlinked: BTreeSet::new(),
            ..mirror.clone()
        };
        self.note_read(table.id, Some(ids), mirror);
        Ok(records)
    }

    fn note_read(&self, table: TableId, requested: Option<Vec<RecordId>>, mirror: Mirror) {
        let state = &mut *self.state();
        state.feed_state.mirrors.insert(table, mirror);
        state.read.insert(table, requested);
    }

    /// Saves the feed's position and the records that were read. `tables` must hold everything that
    /// [`Self::records`] returned, unchanged.
    pub fn save(&self, store: &Store, tables: &HashMap<TableId, Vec<Record>>) -> Result<()> {
        let State { feed_state, read } = &*self.state();
        let mut updates = Vec::new();
        for (table, requested) in read
            .iter()
            .filter(|(_, requested)| requested.as_ref().is_none_or(|ids| !ids.is_empty()))
        {
            let records = tables.get(table).map_or(&[][..], Vec::as_slice);
            let find = |id| {
                records
                    .binary_search_by_key(&id, |record| &record.id)
                    .ok()
                    .map(|index| &records[index])
            };
            let found = match requested {
                Some(ids) => ids.iter().filter_map(find).collect(),
                None => records.iter().collect(),
            };
            updates.push(MirrorUpdate { table: *table, requested: requested.as_deref(), found });
        }
        if updates.is_empty() && *feed_state == self.saved {
            return Ok(());
        }
        store.cache.update_mirrors(&self.address, self.version, feed_state, &updates)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Marks in the mirror what has to be read again. An edit of a field that the mirror lacks is ignored,
/// unless the mirror has a computed field, which may depend on the edited one.
fn mark(mirror: &mut Mirror, table: &Table, touched: &Touched) {
    let has = |kind| mirror.fields.iter().any(|field| table.kind(*field) == Some(kind));
    let has_computed = has(Kind::Computed);
    let has_links = has(Kind::Links);
    for (record, field) in touched.records.get(&table.id).into_iter().flatten() {
        if has_computed || field.is_none_or(|field| mirror.fields.contains(&field)) {
            mirror.stale.insert(record.clone());
        }
    }
    if has_links {
        mirror.unlinked.extend(touched.deleted.iter().cloned());
    }
    let elsewhere = ((has_computed || has_links) && !touched.stale_tables.is_empty())
        .then_some("the change feed may have missed changes to another table of the base");
    if let Some(reason) = touched.stale_tables.get(&table.id).copied().or(elsewhere) {
        mirror.doubt.get_or_insert_with(|| reason.to_owned());
    }
}

/// Why the mirror cannot serve this query, if it cannot.
fn reason_to_read_whole<'a>(mirror: &'a Mirror, query: &Query<'_>) -> Option<&'a str> {
    let lacks_fields = query.fields.iter().any(|field| !mirror.fields.contains(field));
    match &mirror.doubt {
        Some(reason) => Some(reason),
        None if mirror.definition != definition(query.table) => Some("its fields have changed"),
        None if lacks_fields || (query.count_comments && !mirror.counts_comments) => {
            Some("the sync needs data that the table's mirror does not hold")
        }
        None => (age(mirror) >= TRUSTED_FOR).then_some("it was last read whole a day ago"),
    }
}

/// The time since the table was read whole. It is an absolute value, so that a mirror still expires if the
/// clock is set back.
fn age(mirror: &Mirror) -> SignedDuration {
    Timestamp::now().duration_since(mirror.read_at).abs()
}

/// A hash of everything that decides how the table's cells are read. The hash is stored, so its inputs are
/// listed one by one, and do not change when `Field` does.
fn definition(table: &Table) -> String {
    let describe = |Field { id, name, kind, details }: &Field| {
        let linked = details.linked.map(|linked| (linked.table, linked.inverse, linked.single));
        let parts = (
            id,
            name,
            kind,
            &details.options,
            linked,
            details.result,
            &details.zone,
            details.max_rating,
            details.in_minutes,
        );
        serde_json::json!(parts).to_string()
    };
    let fields: BTreeSet<String> = table.fields.iter().map(describe).collect();
    blake3::hash(fields.into_iter().collect::<String>().as_bytes()).to_hex()[..16].to_owned()
}
