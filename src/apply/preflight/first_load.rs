//! First loads: if a table was empty when a sync began to fill it, its creates need no key lookup.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;

use crate::apply::context::{CLOCK_SKEW, SyncContext};
use crate::connectors::Query;
use crate::error::Result;
use crate::model::{Select, Table, TableId, TargetTable};
use crate::snapshot::{EmptyTable, current};
use crate::store::{RecentRecords, SyncRunId};

/// For this long, a table that planning found empty is taken to be empty still.
const EMPTY_FOR: Duration = Duration::from_secs(3);

/// Tracks whether a sync is filling an empty table.
pub struct FirstLoad {
    /// What planning found, until it is confirmed.
    unconfirmed: Option<EmptyTable>,
    /// The table that was confirmed to be empty, and the destination's number of pauses at that time.
    confirmed: Option<(TableId, usize)>,
}

impl FirstLoad {
    pub fn new(emptiness: Option<EmptyTable>) -> Self {
        Self { unconfirmed: emptiness, confirmed: None }
    }

    /// Confirms that the sync's own table is empty. This takes one call, unless planning has only just seen it empty.
    pub async fn confirm(&mut self, context: &SyncContext<'_>, target: &TargetTable) {
        if context.target.own().is_none_or(|own| own.table.id != target.table.id) {
            return;
        }
        let is_empty = match self.unconfirmed.take() {
            None => return,
            Some(EmptyTable::Seen(time)) if time.elapsed() < EMPTY_FOR => true,
            Some(_) => {
                let mut pages = context.destination().read(Query::new(
                    &target.table,
                    Select::All,
                    &target.key.fields,
                ));
                // If this call fails, so will the key lookup, which reports the error.
                matches!(pages.try_next().await, Ok(Some(page)) if page.is_empty())
            }
        };
        if is_empty {
            self.confirmed = Some((target.table.id, context.destination().pauses()));
        }
    }

    /// A pause for the rate limit ends a first load, since it means that someone else is at work in the base.
    pub fn applies_to(&self, context: &SyncContext<'_>, target: &TargetTable) -> bool {
        self.confirmed == Some((target.table.id, context.destination().pauses()))
    }
}

/// Journals the ids of the table's newest records. A new record with no key can later be told from an
/// older one with the same content only by this list. The outer error is the journal's, the inner one the read's.
pub async fn note_recent_records(
    context: &SyncContext<'_>,
    sync_run: SyncRunId,
    table: &Table,
    is_empty: bool,
) -> Result<Result<()>> {
    let journal = &context.store().journal;
    if journal.recent(sync_run, table.id)?.is_some() {
        return Ok(Ok(()));
    }
    let since = Timestamp::now().saturating_sub(CLOCK_SKEW).unwrap_or(Timestamp::MIN);
    let ids = if is_empty {
        Ok(HashSet::new())
    } else {
        current::ids(context.destination(), table, Select::CreatedSince(since), None).await
    };
    match ids {
        Ok(ids) => journal.note_recent(sync_run, table.id, &RecentRecords { since, ids }).map(Ok),
        Err(error) => Ok(Err(error)),
    }
}
