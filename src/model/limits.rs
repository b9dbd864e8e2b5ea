//! A destination's limits: how much one call can carry, and how fast calls may be sent.

use std::time::Duration;

use super::Action;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub creates_per_call: usize,
    /// The size of a batch of updates or deletes. Creates use it too if the server refuses larger batches.
    pub writes_per_call: usize,
    pub ids_per_read: usize,
    pub keys_per_read: usize,
    pub calls_in_flight: usize,
    /// In bytes.
    pub largest_upload: u64,
    /// The shortest time between two calls.
    pub interval: Duration,
    /// How many times a write is retried if it certainly did not happen.
    pub retries: u32,
    /// How long a write can still take effect after its response was lost (`settle_ms`).
    pub settle: Duration,
}

impl Limits {
    /// About how many calls it takes to read a table of `size` records.
    pub fn reads_of_table(&self, size: usize) -> usize {
        // A large table is read in several ranges, and the last page of each range is not full.
        match size.div_ceil(self.ids_per_read) {
            pages @ ..=5 => pages.max(1),
            pages => pages + 2,
        }
    }

    /// How many ops of this action go in one write.
    pub fn per_write(&self, action: Action) -> usize {
        match action {
            Action::Create => self.creates_per_call,
            Action::Attach | Action::Comment => 1,
            _ => self.writes_per_call,
        }
    }

    /// How many ops of this action one read checks.
    pub fn per_read(&self, action: Action) -> usize {
        match action {
            Action::Create => self.keys_per_read,
            // These are sent one per call, so the last of a full read would be stale before it was sent.
            Action::Attach | Action::Comment => self.ids_per_read / 4,
            _ => self.ids_per_read,
        }
    }
}
