//! What is learnt of a table before records are created or deleted in it.

use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;

use super::Ledger;
use crate::apply::{CLOCK_SKEW, Context, Empty};
use crate::connectors::Query;
use crate::current;
use crate::error::Result;
use crate::model::{Select, TargetTable};
use crate::store::RecentRecords;

/// For so long, a table that planning found empty is taken to be so still.
const EMPTY_FOR: Duration = Duration::from_secs(3);

impl Ledger<'_> {
    /// Unless planning has just seen the table empty, one call confirms that it is.
    pub async fn confirm_empty(&mut self, target: &TargetTable) {
        let Context { destination, target: all, .. } = self.context;
        let is_own = all.tables.first().is_some_and(|own| own.table.id == target.table.id);
        let Some(seen) = self.found_empty.take_if(|_| is_own) else { return };
        let query = Query::new(&target.table, Select::All, &target.key.fields);
        // Should the call fail, so will the look-up, which reports it.
        let is_empty = matches!(seen, Empty::Seen(at) if at.elapsed() < EMPTY_FOR)
            || matches!(destination.read(query).try_next().await, Ok(Some(page)) if page.is_empty());
        self.first_load = is_empty.then(|| (target.table.id, destination.pauses()));
    }

    /// Whether no key needs looking up. A pause ends that: a 429 means that someone else is at work.
    pub fn is_first_load(&self, target: &TargetTable) -> bool {
        self.first_load == Some((target.table.id, self.context.destination.pauses()))
    }

    /// A record with no key can only be told from an older twin by knowing the older ones.
    pub async fn note_recent(&mut self, target: &TargetTable) -> Result<()> {
        let (store, table) = (self.context.shared.store, &target.table);
        if store.journal.recent(self.part, table.id)?.is_some() {
            return Ok(());
        }
        let since = Timestamp::now().saturating_sub(CLOCK_SKEW).unwrap_or(Timestamp::MIN);
        let read =
            current::ids(&**self.context.destination, table, Select::CreatedSince(since), None);
        match if self.is_first_load(target) { Ok(<_>::default()) } else { read.await } {
            Ok(ids) => {
                store.journal.note_recent(self.part, table.id, &RecentRecords { since, ids })?
            }
            Err(error) => self.fail(error),
        }
        Ok(())
    }
}
