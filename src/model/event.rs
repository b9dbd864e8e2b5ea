//! Progress, reported while the engine works.

use std::sync::Arc;
use std::time::Duration;

/// Receives each [`Event`]. It is called from the threads that do the work, so it must not block.
pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// An event owns its data, so it can be sent through a channel.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// This many records of the table have been read so far.
    Reading { table: String, records: usize },
    /// Why a table is read whole although it has a mirror, or why the base has no change feed.
    Note(String),
    /// This many rows of an API have been read so far.
    Fetching { rows: usize },
    /// `done` of the requests of `for_each` have ended.
    Asking { done: usize, total: usize },
    /// `done` of the sync's changes have been written, rejected or skipped.
    Applying { sync: String, done: usize, total: usize },
    /// The work has moved on to this phase.
    Phase(Phase),
    /// The engine waits for `time`. If that is `None`, it waits until another run has finished.
    Waiting { reason: String, time: Option<Duration> },
}

/// The parts of an apply or a pass, in their usual order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// No lock is held during this phase.
    ReadingSource,
    ReadingTable,
}
