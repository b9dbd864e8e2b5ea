//! Finds out what became of writes that got no clear answer, by looking at the table.

use std::time::Duration;

use jiff::Timestamp;

use crate::current;
use crate::destination::{Destination, Select};
use crate::error::Result;
use crate::journal::{Doubt, Journal};
use crate::model::{
    Cells, Change, Entry, Event, Events, Key, RecordId, State, Target, TargetTable,
};
use crate::plan::reconcile;

/// Settles what earlier runs left in doubt in this base. Call it holding the base's lock.
///
/// A write can land after its reply was given up on, so one that is not found is looked for again
/// once that can no longer happen, and only then counts as not sent.
pub async fn settle_earlier_runs(
    destination: &dyn Destination,
    journal: &Journal,
    events: &Events,
) -> Result<()> {
    let doubts = journal.doubts(destination.address())?;
    if doubts.is_empty() {
        return Ok(());
    }
    let schema = destination.schema().await?;
    for Doubt { part, target, mut entries, since } in doubts {
        let target = target.refreshed(&schema);
        let settle = destination.limits().settle;
        let waited =
            || Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default();
        let is_too_early = waited() < settle;
        journal.record(part, &look(destination, &target, &mut entries).await?)?;
        if is_too_early && !entries.is_empty() {
            let time = settle.saturating_sub(waited());
            events(Event::Waiting {
                reason: "a write of an earlier run may still arrive",
                time: Some(time),
            });
            tokio::time::sleep(time).await;
            journal.record(part, &look(destination, &target, &mut entries).await?)?;
        }
        let unsent = |entry| Entry { state: State::Unsent, ..entry }.because("it never arrived");
        journal.record(part, &entries.into_iter().map(unsent).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Takes the entries that have landed out of `entries`, and returns them as done.
pub async fn look(
    destination: &dyn Destination,
    target: &Target,
    entries: &mut Vec<Entry>,
) -> Result<Vec<Entry>> {
    let mut landed = Vec::new();
    for table in &target.tables {
        let here: Vec<&Entry> =
            entries.iter().filter(|entry| entry.op.table == table.table.id).collect();
        landed.extend(landed_in(destination, table, &here).await?);
    }
    let ids: std::collections::HashSet<_> =
        landed.iter().map(|entry: &Entry| entry.op.id).collect();
    entries.retain(|entry| !ids.contains(&entry.op.id));
    Ok(landed)
}

async fn landed_in(
    destination: &dyn Destination,
    target: &TargetTable,
    entries: &[&Entry],
) -> Result<Vec<Entry>> {
    let creates = entries.iter().filter(|entry| entry.record().is_none());
    let keys: Vec<Key> = creates.map(|entry| entry.op.key.clone()).collect();
    let ids: Vec<RecordId> = entries.iter().filter_map(|entry| entry.record().cloned()).collect();
    let (holders, records) = tokio::try_join!(
        current::holders(destination, target, &keys),
        current::whole(destination, &target.table, Select::Ids(&ids), None),
    )?;

    // What was sent counts as stored, so that a revert takes any difference for someone's edit.
    let adopt = |entry: &&Entry| {
        let (created, stored) = match &entry.op.change {
            Change::Create { cells, .. } => {
                let holders = holders.get(&target.key.resembling(&entry.op.key))?;
                let likest = holders
                    .iter()
                    .max_by_key(|it| reconcile(cells, cells, &it.cells).done.len())?;
                (Some(likest.id.clone()), cells.clone())
            }
            Change::Update { record, before, after } => {
                let has_landed = !reconcile(before, after, records.get(record)?).done.is_empty();
                has_landed.then(|| (None, after.clone()))?
            }
            Change::Delete { record, .. } => {
                (!records.contains_key(record)).then(|| (None, Cells::default()))?
            }
        };
        Some(Entry { state: State::Done, created, stored, reason: None, op: entry.op.clone() })
    };
    Ok(entries.iter().filter_map(adopt).collect())
}
