//! Progress, reported while the engine works.

use std::sync::Arc;
use std::time::Duration;

/// Receives each [`Event`]. It is called from the working tasks, so it must not block.
pub type Events = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// So many records of the table have been read.
    Reading { table: &'a str, records: usize },
    /// Why a table is read whole although it has a mirror, or why the base has no change feed.
    Note(&'a str),
    /// So many rows of an API have been read.
    Fetching { rows: usize },
    /// So many of the requests of `for_each` have ended.
    Asking { done: usize, total: usize },
    /// So many of the sync's changes have been dealt with.
    Applying { sync: &'a str, done: usize, total: usize },
    /// The work has moved on to this.
    Phase(Phase),
    /// Nothing will happen for a while, or until someone else is done.
    Waiting { reason: &'a str, time: Option<Duration> },
}

/// The parts of an apply or a pass, in their usual order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// No lock is held meanwhile.
    ReadingSource,
    ReadingTable,
}
