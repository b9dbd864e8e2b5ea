//! How large a sync's batches are, and how many are in flight at once.

use std::time::Duration;

use crate::model::{Action, Limits};

pub struct Pacing {
    limits: Limits,
    window: usize,
}

impl Pacing {
    pub fn new(limits: Limits) -> Self {
        Self { limits, window: limits.calls_in_flight.min(3) }
    }

    /// How many writes may be in flight.
    pub fn window(&self) -> usize {
        self.window
    }

    pub fn batch_size(&self, action: Action) -> usize {
        self.limits.per_write(action)
    }

    /// The server has refused a batch of creates as too large.
    pub fn use_small_batches(&mut self) {
        self.limits.creates_per_call = self.limits.writes_per_call;
    }

    /// A base works through one queue. If responses are slow, more calls would only wait in it and time out.
    pub fn record_response(&mut self, took: Duration) {
        self.window = match took.as_secs() {
            0..2 => (self.window + 1).min(self.limits.calls_in_flight),
            2..4 => self.window,
            _ => (self.window / 2).max(1),
        };
    }
}
