//! The ops that wait to be sent, on their way through `unchecked → checking → ready → staged`.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::model::{Entry, Op};

/// An op, and what has happened to it so far.
#[derive(Clone, Copy)]
pub struct Ticket<'a> {
    pub planned: &'a Op,
    pub tries: u32,
    /// Not 0 for one half of a batch that was split. It goes with that half alone.
    pub half: u32,
}

/// An op whose record has been read again.
pub struct Item<'a> {
    pub ticket: Ticket<'a>,
    pub entry: Entry,
    pub read: ReadStamp,
}

/// When a record was read.
#[derive(Clone, Copy)]
pub struct ReadStamp {
    pub ended_at: Instant,
    /// How often the server had made everyone wait when the read began.
    pub pauses: usize,
}

#[derive(Default)]
pub struct Queue<'a> {
    pub unchecked: VecDeque<Ticket<'a>>,
    pub checking: Vec<Ticket<'a>>,
    pub ready: VecDeque<Item<'a>>,
    /// In the journal, and waiting for a turn.
    pub staged: Vec<Item<'a>>,
    halves: u32,
}

impl<'a> Queue<'a> {
    /// The next batch, if there is one. Only a half, or the last batch, goes out less than full.
    pub fn next_batch(&mut self, size: usize, expects_more: bool) -> Vec<Item<'a>> {
        let half = self.ready.front().map_or(0, |item| item.ticket.half);
        let length =
            self.ready.iter().take(size).take_while(|item| item.ticket.half == half).count();
        let could_grow = half == 0
            && length == self.ready.len()
            && (expects_more || !self.unchecked.is_empty() || !self.checking.is_empty());
        if length < size && could_grow { Vec::new() } else { self.ready.drain(..length).collect() }
    }

    /// Puts the two halves of a batch at the head of the line.
    pub fn split(&mut self, batch: Vec<Item<'a>>) {
        let middle = batch.len().div_ceil(2);
        self.halves += 2;
        for (at, mut item) in batch.into_iter().enumerate().rev() {
            item.ticket.half = self.halves - u32::from(at < middle);
            self.ready.push_front(item);
        }
    }

    /// Sends `items` and all that is ready back to be read again.
    pub fn recheck(&mut self, items: Vec<Item<'a>>) {
        for item in items.into_iter().chain(self.ready.drain(..)).rev() {
            self.unchecked.push_front(item.ticket);
        }
    }

    /// Takes out every op that `test` picks. One that is being checked is not given up here.
    pub fn give_up(&mut self, test: impl Fn(&Ticket<'a>) -> bool) -> Vec<&'a Op> {
        let mut dropped = Vec::new();
        let mut keep = |ticket: &Ticket<'a>| {
            dropped.extend(test(ticket).then_some(ticket.planned));
            !test(ticket)
        };
        self.staged.retain(|item| keep(&item.ticket));
        self.ready.retain(|item| keep(&item.ticket));
        self.unchecked.retain(keep);
        dropped
    }
}
