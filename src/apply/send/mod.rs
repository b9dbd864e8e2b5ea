//! Sends the ops of one action to one table, with no idle turn and the journal always ahead.
//!
//! The re-read of the next ops, the journalling of the next batch and the responses to earlier ones
//! all fit between two turns.

mod queue;
mod upload;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::preflight::{PreflightOptions, preflight};
use super::stored::stored;
use super::sync_run::SyncRun;
use crate::connectors::{Batch, WriteOutcome};
use crate::error::{Error, Result};
use crate::model::{Action, Entry, Op, OpId, RecordId, State, Table, TargetTable};
use queue::{Item, Queue, ReadStamp, Ticket};
use upload::upload_of;

/// A record that was read longer ago than this is read again before it is written.
const FRESH_FOR: Duration = Duration::from_secs(15);

type Check<'a> = BoxFuture<'a, Result<(Vec<Entry>, ReadStamp)>>;
type Write<'a> = BoxFuture<'a, Written<'a>>;

struct Written<'a> {
    batch: Vec<Item<'a>>,
    outcome: WriteOutcome,
    took: Duration,
    /// After [`WriteOutcome::RejectedInPart`], the entries that the table shows to be written.
    landed: Result<Vec<Entry>>,
}

pub struct Sender<'a, 'l> {
    sync: &'l mut SyncRun<'a>,
    target: &'a TargetTable,
    table: Arc<Table>,
    action: Action,

    may_typecast: bool,
    queue: Queue<'a>,
    /// The bytes of the staged upload.
    upload: Vec<u8>,
    /// Deletes that a refused batch may have done, as they were sent.
    doubted: HashMap<OpId, Entry>,
    /// The records with a comment in flight. Their next one waits, to keep its place.
    commenting: HashSet<RecordId>,
    check: Option<Check<'a>>,
    writes: FuturesUnordered<Write<'a>>,
    /// The size of each batch in flight.
    sizes_in_flight: Vec<usize>,
}

impl<'a, 'l> Sender<'a, 'l> {
    pub fn new(
        sync: &'l mut SyncRun<'a>,
        target: &'a TargetTable,
        action: Action,
        ops: Vec<&'a Op>,
    ) -> Self {
        let may_typecast = ops.iter().any(|op| op.needs_typecast(&target.table));
        let mut queue = Queue::default();
        queue.unchecked =
            ops.into_iter().map(|planned| Ticket { planned, tries: 0, half: 0 }).collect();
        let table = Arc::new(target.table.clone());
        Self {
            sync,
            target,
            table,
            action,
            may_typecast,
            queue,
            upload: Vec::new(),
            doubted: HashMap::new(),
            commenting: HashSet::new(),
            check: None,
            writes: FuturesUnordered::new(),
            sizes_in_flight: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<()> {
        let context = self.sync.context;
        self.sync.finish(Vec::new())?;
        loop {
            self.give_up()?;
            self.check_ahead();
            self.stage()?;
            let is_staged = !self.queue.staged.is_empty();
            if !is_staged && self.check.is_none() && self.writes.is_empty() {
                if self.queue.ready.is_empty() && self.queue.unchecked.is_empty() {
                    return Ok(());
                }
                continue;
            }
            let must_follow =
                self.commented(&self.queue.staged).is_some_and(|it| self.commenting.contains(&it));
            let has_room = self.writes.len() < self.sync.pacing.window() && !must_follow;
            tokio::select! {
                biased;
                () = context.run.stop.cancelled(), if !self.sync.failures.is_fatal() => {}
                Some(written) = self.writes.next() => self.written(written)?,
                Some(checked) = OptionFuture::from(self.check.as_mut()) => self.checked(checked)?,
                ready = context.destination().ready(), if is_staged && has_room => match ready {
                    Ok(interval) => self.send(interval)?,
                    Err(error) => self.sync.failures.record_fatal(error),
                },
            }
        }
    }

    fn needs_no_look_up(&self) -> bool {
        self.action == Action::Create
            && self.sync.first_load.applies_to(self.sync.context, self.target)
    }

    fn commented(&self, batch: &[Item<'_>]) -> Option<RecordId> {
        batch.first().filter(|_| self.action == Action::Comment)?.entry.record().cloned()
    }

    fn batch_size(&self) -> usize {
        self.sync.pacing.batch_size(self.action)
    }

    /// Writes off what may no longer be sent.
    fn give_up(&mut self) -> Result<()> {
        self.sync.fail_if_interrupted();
        if self.sync.failures.allows(self.action) {
            return Ok(());
        }
        let has_failed = self.sync.failures.is_fatal();
        if has_failed || self.queue.checking.iter().all(|ticket| ticket.half == 0) {
            self.check = None;
            self.queue.unchecked.extend(self.queue.checking.drain(..));
        }
        let dropped = self.queue.give_up(|ticket| has_failed || ticket.half == 0);
        let entry = |op: &Op| match self.doubted.remove(&op.id) {
            Some(sent) => Entry { state: State::Uncertain, ..sent },
            None => Entry::new(op.clone(), State::Unsent),
        };
        self.sync.finish(dropped.into_iter().map(entry).collect())
    }

    /// Starts the next re-read early enough for its response to be back before `ready` runs dry.
    fn check_ahead(&mut self) {
        let (context, enough) =
            (self.sync.context, self.batch_size() * self.sync.pacing.window().max(2));
        let queue = &mut self.queue;
        if self.check.is_some() || queue.unchecked.is_empty() || queue.ready.len() > enough {
            return;
        }
        queue.checking = queue
            .unchecked
            .drain(..context.connection.limits.per_read(self.action).min(queue.unchecked.len()))
            .collect();
        let ops: Vec<Op> =
            queue.checking.iter().map(|ticket| context.own_writes.bind(ticket.planned)).collect();
        let (target, action) = (self.target, self.action);
        let options = PreflightOptions {
            was_empty: self.needs_no_look_up(),
            may_typecast: self.may_typecast,
        };
        self.check = Some(Box::pin(async move {
            let pauses = context.destination().pauses();
            let (entries, ended_at) = preflight(context, target, action, ops, options).await?;
            Ok((entries, ReadStamp { ended_at, pauses }))
        }));
    }

    fn checked(&mut self, checked: Result<(Vec<Entry>, ReadStamp)>) -> Result<()> {
        self.check = None;
        let (entries, read) = match checked {
            Ok(checked) => checked,
            Err(error) => {
                self.sync.failures.record_fatal(error);
                return Ok(());
            }
        };
        let mut left_alone = Vec::new();
        for (ticket, entry) in self.queue.checking.drain(..).zip(entries) {
            match (entry.state, self.doubted.remove(&entry.op.id)) {
                (State::Sending, _) => self.queue.ready.push_back(Item { ticket, entry, read }),
                (State::Unneeded, Some(sent)) => {
                    left_alone.push(Entry { state: State::Done, ..sent })
                }
                _ => left_alone.push(entry),
            }
        }
        self.sync.finish(left_alone)
    }

    /// Journals the next batch.
    fn stage(&mut self) -> Result<()> {
        if !self.queue.staged.is_empty() {
            return Ok(());
        }
        // A batch that was sent before the server's cap was known will come back, and can fill the last one.
        let size = self.batch_size();
        let expects_more = self.sizes_in_flight.iter().any(|in_flight| *in_flight > size);
        let batch = self.queue.next_batch(size, expects_more);
        let Some(first) = batch.first() else { return Ok(()) };
        match upload_of(self.sync.context, &first.entry.op) {
            Ok(bytes) => self.upload = bytes,
            Err(error) => {
                self.close(batch, State::Unsent, &error)?;
                self.sync.failures.record_partial(error);
                return Ok(());
            }
        }
        self.sync.journal_intent(batch.iter().map(|item| &item.entry))?;
        self.queue.staged = batch;
        Ok(())
    }

    fn send(&mut self, interval: Duration) -> Result<()> {
        self.sync.fail_if_paused()?;
        if self.sync.failures.is_fatal() {
            return Ok(());
        }
        let context = self.sync.context;
        // Two turns are allowed for, or at a slow enough pace no batch would ever be fresh.
        let fresh_for = FRESH_FOR + interval * 2;
        let is_stale = |item: &Item<'_>| {
            item.read.ended_at.elapsed() > fresh_for
                || item.read.pauses != context.destination().pauses()
        };
        if !self.needs_no_look_up() && self.queue.staged.iter().any(is_stale) {
            let error = Error::new(
                "the records could not be read and then written without a long wait between",
            )
            .hint("try again later");
            let staged = std::mem::take(&mut self.queue.staged);
            return self.retry(staged, context.connection.limits.retries + 3, error);
        }
        let items = std::mem::take(&mut self.queue.staged);
        self.commenting.extend(self.commented(&items));
        self.sizes_in_flight.push(items.len());
        let batch = Batch {
            ops: items.iter().map(|item| item.entry.op.clone()).collect(),
            upload: std::mem::take(&mut self.upload),
        };
        let (destination, table, sent_at) =
            (Arc::clone(&context.connection.destination), Arc::clone(&self.table), Instant::now());
        // A task of its own, so that a slow commit here cannot make the call late for its turn.
        let call = tokio::spawn(async move { destination.write(&table, &batch).await });
        let lost =
            |cause| WriteOutcome::Unknown(Error::new(format!("a write was cut short: {cause}")));
        let verifier = self.sync.verifier();
        self.writes.push(Box::pin(async move {
            let (outcome, took) = (call.await.unwrap_or_else(lost), sent_at.elapsed());
            // Until this is known, the journal goes on saying that the batch is on its way.
            let landed = match outcome {
                WriteOutcome::RejectedInPart(_) => {
                    verifier
                        .take_landed(&mut items.iter().map(|item| item.entry.clone()).collect())
                        .await
                }
                _ => Ok(Vec::new()),
            };
            Written { batch: items, outcome, took, landed }
        }));
        Ok(())
    }

    fn written(&mut self, Written { mut batch, outcome, took, landed }: Written<'a>) -> Result<()> {
        let context = self.sync.context;
        if let Some(record) = self.commented(&batch) {
            self.commenting.remove(&record);
        }
        if let Some(index) = self.sizes_in_flight.iter().position(|size| *size == batch.len()) {
            self.sizes_in_flight.swap_remove(index);
        }
        if matches!(
            outcome,
            WriteOutcome::Stored(_) | WriteOutcome::Counted(..) | WriteOutcome::Partial(_)
        ) {
            self.sync.failures.record_clear_response();
            self.sync.pacing.record_response(took);
        }
        match outcome {
            WriteOutcome::Stored(records) => {
                let done = batch
                    .into_iter()
                    .zip(records)
                    .map(|(item, record)| stored(item.entry, record, context.own_writes));
                self.sync.finish(done.collect())
            }
            WriteOutcome::Counted(missed, error) => {
                self.sync.unconfirmed.note_count(
                    batch.iter().map(|item| item.entry.op.id),
                    missed,
                    error.clone(),
                );
                self.close(
                    batch,
                    State::Uncertain,
                    &error.unwrap_or_else(|| Error::new("it is yet to be read back")),
                )
            }
            WriteOutcome::TooMany => {
                context.store().cache.remember_small_batches(context.destination().address())?;
                self.sync.pacing.use_small_batches();
                batch.append(&mut self.queue.staged);
                self.withdraw(&batch)?;
                batch.extend(self.queue.ready.drain(..));
                batch.sort_by_key(|item| item.ticket.planned.id);
                self.queue.ready = batch.into();
                Ok(())
            }
            WriteOutcome::TooLarge(_) if batch.len() > 1 => {
                self.withdraw(&batch)?;
                self.queue.split(batch);
                Ok(())
            }
            WriteOutcome::TooLarge(error) | WriteOutcome::Rejected(error) => {
                self.rejected(batch, error)
            }
            WriteOutcome::RejectedInPart(error) => match landed {
                Ok(landed) => {
                    let ids: HashSet<OpId> = landed.iter().map(|entry| entry.op.id).collect();
                    batch.retain(|item| !ids.contains(&item.entry.op.id));
                    self.sync.finish(landed)?;
                    self.rejected(batch, error)
                }
                Err(_) => {
                    self.close(batch, State::Uncertain, &error)?;
                    self.sync.failures.record_unclear_response(error);
                    Ok(())
                }
            },
            WriteOutcome::Later(error) => {
                self.retry(batch, context.connection.limits.retries, error)
            }
            WriteOutcome::Gone(named, error) => self.gone(batch, named.as_ref(), error),
            WriteOutcome::Refused(error) => {
                self.close(batch, State::Unsent, &error)?;
                self.sync.failures.record_refusal(self.action, error);
                Ok(())
            }
            WriteOutcome::Partial(error) => {
                self.close(batch, State::Uncertain, &error)?;
                self.sync.failures.record_partial(error);
                Ok(())
            }
            WriteOutcome::Unknown(error) => {
                self.close(batch, State::Uncertain, &error)?;
                self.sync.failures.record_unclear_response(error);
                Ok(())
            }
        }
    }

    /// Halves the batch until the ops at fault are alone.
    fn rejected(&mut self, batch: Vec<Item<'a>>, error: Error) -> Result<()> {
        let Some(first) = batch.first() else { return Ok(()) };
        let is_new_fault = first.ticket.half == 0;
        if batch.len() > 1 {
            self.withdraw(&batch)?;
            self.queue.split(batch);
        } else {
            let op = &first.entry.op;
            let row = op
                .row
                .filter(|_| !op.key.parts().is_empty())
                .map(|row| format!(" (row {row})"))
                .unwrap_or_default();
            self.sync.failures.record_partial(error.clone().within(format!("{}{row}", op.label())));
            self.close(batch, State::Rejected, &error)?;
        }
        if is_new_fault {
            self.sync.failures.record_rejection(error);
        }
        Ok(())
    }

    /// A record vanished between its re-read and the write, which must not cost the others.
    fn gone(
        &mut self,
        mut batch: Vec<Item<'a>>,
        named: Option<&RecordId>,
        error: Error,
    ) -> Result<()> {
        if self.action == Action::Delete {
            let (named, others): (Vec<_>, Vec<_>) =
                batch.into_iter().partition(|item| item.entry.record() == named);
            self.sync.finish(
                named
                    .into_iter()
                    .map(|item| Entry { state: State::Unneeded, ..item.entry })
                    .collect(),
            )?;
            // The others stay on their way in the journal: if they are gone now, it was our doing.
            batch = others;
            self.doubted.extend(batch.iter().map(|item| (item.entry.op.id, item.entry.clone())));
            return self.requeue(batch, self.batch_size() as u32, error);
        }
        self.retry(batch, if named.is_some() { self.batch_size() as u32 } else { 1 }, error)
    }

    /// Sends a batch that was certainly not written back to be read again.
    fn retry(&mut self, batch: Vec<Item<'a>>, most_tries: u32, error: Error) -> Result<()> {
        self.withdraw(&batch)?;
        self.requeue(batch, most_tries, error)
    }

    fn requeue(&mut self, mut batch: Vec<Item<'a>>, most_tries: u32, error: Error) -> Result<()> {
        if batch.iter().any(|item| item.ticket.tries >= most_tries) {
            self.sync.failures.record_fatal(error);
        }
        batch.iter_mut().for_each(|item| item.ticket.tries += 1);
        let staged = std::mem::take(&mut self.queue.staged);
        self.withdraw(&staged)?;
        self.queue.recheck(batch.into_iter().chain(staged).collect());
        Ok(())
    }

    /// Tells the journal that these are not on their way after all.
    fn withdraw(&self, items: &[Item<'a>]) -> Result<()> {
        let unsent: Vec<Entry> = items
            .iter()
            .map(|item| Entry::new(item.ticket.planned.clone(), State::Unsent))
            .collect();
        self.sync.journal_intent(&unsent)
    }

    fn close(&mut self, batch: Vec<Item<'a>>, state: State, error: &Error) -> Result<()> {
        self.sync.finish(
            batch
                .into_iter()
                .map(|item| Entry { state, ..item.entry }.because(&error.message))
                .collect(),
        )
    }
}
