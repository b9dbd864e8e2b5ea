//! Sends the ops of one action to one table, with no idle turn and the journal always ahead.
//!
//! An op moves through `unchecked → ready → staged → in flight`. The re-reads of the next ops, the
//! journalling of the next batch and the replies to earlier ones all fit between two turns.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::prepare::prepare;
use super::{FRESH_FOR, Ledger};
use crate::destination::Outcome;
use crate::error::{Error, Result};
use crate::http::Turn;
use crate::model::{Action, Change, Entry, Op, Record, State, Table, TargetTable};

/// An op on its way, with what is known of it.
struct Item<'a> {
    planned: &'a Op,
    entry: Entry,
    checked_at: Instant,
    tries: u32,
}

enum Finished<'a> {
    Check(Vec<(&'a Op, u32)>, Result<Vec<Entry>>),
    Write(Vec<Item<'a>>, Outcome),
}

pub struct Sender<'a, 'l> {
    ledger: &'l mut Ledger<'a>,
    target: &'a TargetTable,
    table: Arc<Table>,
    action: Action,
    batch_size: usize,
    /// With how often each has been tried.
    unchecked: VecDeque<(&'a Op, u32)>,
    is_checking: bool,
    ready: VecDeque<Item<'a>>,
    /// In the journal, and waiting for a turn.
    staged: Vec<Item<'a>>,
    in_flight: FuturesUnordered<BoxFuture<'a, Finished<'a>>>,
    /// Once set, nothing more is sent.
    failure: Option<Error>,
}

impl<'a, 'l> Sender<'a, 'l> {
    pub fn new(
        ledger: &'l mut Ledger<'a>,
        target: &'a TargetTable,
        action: Action,
        ops: Vec<&'a Op>,
        failure: Option<Error>,
    ) -> Self {
        let limits = ledger.context.limits;
        Self {
            ledger,
            target,
            table: Arc::new(target.table.clone()),
            action,
            batch_size: if action == Action::Create {
                limits.creates_per_call
            } else {
                limits.writes_per_call
            },
            unchecked: ops.into_iter().map(|op| (op, 0)).collect(),
            is_checking: false,
            ready: VecDeque::new(),
            staged: Vec::new(),
            in_flight: FuturesUnordered::new(),
            failure,
        }
    }

    /// Returns why the sending stopped early, if it did.
    pub async fn run(mut self) -> Result<Option<Error>> {
        let context = self.ledger.context;
        loop {
            if self.failure.is_none() {
                self.check_ahead();
                self.stage()?;
            }
            let may_send = self.failure.is_none()
                && !self.staged.is_empty()
                && self.in_flight.len() < context.limits.calls_in_flight;
            tokio::select! {
                biased;
                Some(finished) = self.in_flight.next() => match finished {
                    Finished::Check(ops, entries) => self.checked(ops, entries)?,
                    Finished::Write(batch, outcome) => self.written(batch, outcome)?,
                },
                turn = context.destination.turn(), if may_send => match turn {
                    Ok(turn) => self.send(turn)?,
                    Err(error) => self.fail(error),
                },
                else => break,
            }
        }
        let waiting = self.staged.iter().chain(&self.ready).map(|item| item.planned);
        let unsent = waiting.chain(self.unchecked.iter().map(|(op, _)| *op));
        self.ledger.finish(unsent.map(|op| Entry::new(op.clone(), State::Unsent)).collect())?;
        Ok(self.failure)
    }

    /// Starts the next re-read early enough for its reply to be back before `ready` runs dry.
    fn check_ahead(&mut self) {
        let context = self.ledger.context;
        if self.is_checking
            || self.unchecked.is_empty()
            || self.ready.len() > self.batch_size * context.limits.calls_in_flight
        {
            return;
        }
        let most = if self.action == Action::Create {
            context.limits.keys_per_read
        } else {
            context.limits.ids_per_read
        };
        let ops: Vec<_> = self.unchecked.drain(..most.min(self.unchecked.len())).collect();
        let (target, action) = (self.target, self.action);
        self.is_checking = true;
        self.in_flight.push(Box::pin(async move {
            let planned: Vec<&Op> = ops.iter().map(|(op, _)| *op).collect();
            Finished::Check(ops, prepare(context, target, action, &planned).await)
        }));
    }

    fn checked(&mut self, ops: Vec<(&'a Op, u32)>, entries: Result<Vec<Entry>>) -> Result<()> {
        self.is_checking = false;
        let entries = match entries {
            Ok(entries) => entries,
            Err(error) => {
                self.unchecked.extend(ops);
                self.fail(error);
                return Ok(());
            }
        };
        let mut left_alone = Vec::new();
        for ((planned, tries), entry) in ops.into_iter().zip(entries) {
            match entry.state {
                State::Sending => {
                    self.ready.push_back(Item { planned, entry, checked_at: Instant::now(), tries })
                }
                _ => left_alone.push(entry),
            }
        }
        self.ledger.finish(left_alone)
    }

    /// Journals the next batch. Only the last one goes out less than full.
    fn stage(&mut self) -> Result<()> {
        let is_last = self.unchecked.is_empty() && !self.is_checking;
        if !self.staged.is_empty()
            || self.ready.is_empty()
            || (self.ready.len() < self.batch_size && !is_last)
        {
            return Ok(());
        }
        self.staged = self.ready.drain(..self.batch_size.min(self.ready.len())).collect();
        self.ledger.announce(self.staged.iter().map(|item| &item.entry))
    }

    fn send(&mut self, turn: Turn) -> Result<()> {
        let context = self.ledger.context;
        // Two turns are allowed for, or at a slow enough pace no batch would ever be fresh.
        let fresh_for = FRESH_FOR + turn.gap() * 2;
        if self.staged.iter().any(|item| item.checked_at.elapsed() > fresh_for) {
            return self.recheck(Vec::new());
        }
        let batch = std::mem::take(&mut self.staged);
        let changes: Vec<Change> = batch.iter().map(|item| item.entry.op.change.clone()).collect();
        let (destination, table) = (Arc::clone(context.destination), Arc::clone(&self.table));
        // A task of its own, so that a slow commit here cannot make the call late for its turn.
        let call = tokio::spawn(async move { destination.write(turn, &table, &changes).await });
        let lost = |cause| Outcome::Unknown(Error::new(format!("a write was cut short: {cause}")));
        self.in_flight.push(Box::pin(
            call.map(move |outcome| Finished::Write(batch, outcome.unwrap_or_else(lost))),
        ));
        Ok(())
    }

    fn written(&mut self, batch: Vec<Item<'a>>, outcome: Outcome) -> Result<()> {
        let limits = self.ledger.context.limits;
        let (state, error) = match outcome {
            Outcome::Stored(records) => {
                return self.ledger.finish(batch.into_iter().zip(records).map(done).collect());
            }
            Outcome::TooMany => {
                self.ledger
                    .context
                    .journal
                    .remember_small_batches(self.ledger.context.destination.address())?;
                return self.shrink(batch, limits.writes_per_call);
            }
            Outcome::TooLarge(_) if batch.len() > 1 => {
                let half = batch.len() / 2;
                return self.shrink(batch, half);
            }
            Outcome::Later(_) if batch.iter().all(|item| item.tries < limits.retries) => {
                return self.recheck(
                    batch.into_iter().map(|item| Item { tries: item.tries + 1, ..item }).collect(),
                );
            }
            Outcome::Later(error) | Outcome::Refused(error) => (State::Unsent, error),
            Outcome::TooLarge(error) | Outcome::Rejected(error) => (State::Rejected, error),
            Outcome::Unknown(error) => (State::Uncertain, error),
        };
        let entries =
            batch.into_iter().map(|item| Entry { state, ..item.entry }.because(&error.message));
        self.ledger.finish(entries.collect())?;
        self.fail(error);
        Ok(())
    }

    /// Puts a batch that was too big back at the head of the line, to go in smaller ones.
    fn shrink(&mut self, batch: Vec<Item<'a>>, size: usize) -> Result<()> {
        self.batch_size = self.batch_size.min(size);
        self.ready = self.withdraw(batch)?.into();
        Ok(())
    }

    /// Sends `batch` and all that waits back to be read again, after a pause in which their
    /// records may have changed.
    fn recheck(&mut self, batch: Vec<Item<'a>>) -> Result<()> {
        for item in self.withdraw(batch)?.into_iter().rev() {
            self.unchecked.push_front((item.planned, item.tries));
        }
        Ok(())
    }

    /// Tells the journal that `batch` and the staged one are not on their way after all. Returns
    /// them and the ready ops, in the plan's order.
    fn withdraw(&mut self, mut batch: Vec<Item<'a>>) -> Result<Vec<Item<'a>>> {
        batch.append(&mut self.staged);
        let unsent: Vec<Entry> =
            batch.iter().map(|item| Entry::new(item.planned.clone(), State::Unsent)).collect();
        self.ledger.announce(&unsent)?;
        batch.extend(self.ready.drain(..));
        batch.sort_by_key(|item| item.planned.id);
        Ok(batch)
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }
}

/// Keeps the reply, not the request: a revert compares the record with what the server stored.
fn done((Item { entry, .. }, record): (Item<'_>, Record)) -> Entry {
    let (created, stored) = match &entry.op.change {
        Change::Create { .. } => (Some(record.id), record.cells),
        Change::Update { after, .. } => (None, record.cells.pick(after.fields())),
        Change::Delete { .. } => (None, record.cells),
    };
    Entry { state: State::Done, created, stored, ..entry }
}
