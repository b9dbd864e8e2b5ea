//! The ops that wait to be sent, on their way through `unchecked → checking → ready → staged`.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::model::{Entry, Op};

/// An op, and what has happened to it so far.
#[derive(Clone, Copy)]
pub struct Ticket<'a> {
    pub planned: &'a Op,
    pub tries: u32,
    /// 0 unless the op's batch was split. Then it identifies the op's half, and the op is batched only
    /// with the other ops of that half.
    pub half_id: u32,
}

/// An op whose record has been read again.
pub struct CheckedOp<'a> {
    pub ticket: Ticket<'a>,
    pub entry: Entry,
    pub read: ReadStamp,
}

/// When a record was read.
#[derive(Clone, Copy)]
pub struct ReadStamp {
    pub ended_at: Instant,
    /// How many times the server had paused all calls for its rate limit when the read began.
    pub pauses: usize,
}

#[derive(Default)]
pub struct Queue<'a> {
    /// Waiting for their preflight.
    pub unchecked: VecDeque<Ticket<'a>>,
    /// In the preflight that is under way.
    pub checking: Vec<Ticket<'a>>,
    /// Passed by their preflight, and waiting to be put in a batch.
    pub ready: VecDeque<CheckedOp<'a>>,
    /// The next batch, which is in the journal and waits for a permit.
    pub staged: Vec<CheckedOp<'a>>,
    last_half_id: u32,
}

impl<'a> Queue<'a> {
    /// Takes the next batch, which is empty if none can be sent yet. A batch has fewer than `size` ops
    /// only if it is half of a split batch, or if no more ops can join it.
    pub fn next_batch(&mut self, size: usize, expects_more: bool) -> Vec<CheckedOp<'a>> {
        let half_id = self.ready.front().map_or(0, |item| item.ticket.half_id);
        let length =
            self.ready.iter().take(size).take_while(|item| item.ticket.half_id == half_id).count();
        let could_grow = half_id == 0
            && length == self.ready.len()
            && (expects_more || !self.unchecked.is_empty() || !self.checking.is_empty());
        if length < size && could_grow { Vec::new() } else { self.ready.drain(..length).collect() }
    }

    /// Puts the two halves of a batch at the front of `ready`.
    pub fn split(&mut self, batch: Vec<CheckedOp<'a>>) {
        let middle = batch.len().div_ceil(2);
        self.last_half_id += 2;
        for (index, mut item) in batch.into_iter().enumerate().rev() {
            item.ticket.half_id = self.last_half_id - u32::from(index < middle);
            self.ready.push_front(item);
        }
    }

    /// Moves `items` and every ready op back to `unchecked`, so that their records are read again.
    pub fn recheck(&mut self, items: Vec<CheckedOp<'a>>) {
        for item in items.into_iter().chain(self.ready.drain(..)).rev() {
            self.unchecked.push_front(item.ticket);
        }
    }

    /// Removes and returns every op that `should_drop` picks, except for the ops in `checking`.
    pub fn give_up(&mut self, should_drop: impl Fn(&Ticket<'a>) -> bool) -> Vec<&'a Op> {
        let mut dropped = Vec::new();
        let mut keep = |ticket: &Ticket<'a>| {
            let is_dropped = should_drop(ticket);
            if is_dropped {
                dropped.push(ticket.planned);
            }
            !is_dropped
        };
        self.staged.retain(|item| keep(&item.ticket));
        self.ready.retain(|item| keep(&item.ticket));
        self.unchecked.retain(keep);
        dropped
    }
}
