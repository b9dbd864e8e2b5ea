//! Sends the ops of one action to one table. Each batch is in the journal before it is sent.
//!
//! So that no permit goes unused, the wait between two permits is used to preflight the next ops,
//! to journal the next batch and to handle the responses to earlier batches.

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
use queue::{CheckedOp, Queue, ReadStamp, Ticket};
use upload::upload_of;

/// A record that was read longer ago than this is read again before it is written.
const FRESH_FOR: Duration = Duration::from_secs(15);

type Check<'a> = BoxFuture<'a, Result<(Vec<Entry>, ReadStamp)>>;
type Write<'a> = BoxFuture<'a, FinishedWrite<'a>>;

struct FinishedWrite<'a> {
    batch: Vec<CheckedOp<'a>>,
    outcome: WriteOutcome,
    took: Duration,
    /// After [`WriteOutcome::RejectedInPart`], the entries that the table shows to be written.
    landed: Result<Vec<Entry>>,
}

/// Takes ops through preflight, the journal and the write, and records each outcome.
pub struct Sender<'a, 'l> {
    sync: &'l mut SyncRun<'a>,
    target: &'a TargetTable,
    table: Arc<Table>,
    action: Action,
    may_typecast: bool,
    queue: Queue<'a>,
    /// The bytes of the staged upload.
    upload: Vec<u8>,
    /// The deletes that a failed batch may have carried out all the same, with their entries as sent.
    maybe_deleted: HashMap<OpId, Entry>,
    /// The records with a comment in flight. A record's next comment waits, so that their order is kept.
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
            ops.into_iter().map(|planned| Ticket { planned, tries: 0, half_id: 0 }).collect();
        let table = Arc::new(target.table.clone());
        Self {
            sync,
            target,
            table,
            action,
            may_typecast,
            queue,
            upload: Vec::new(),
            maybe_deleted: HashMap::new(),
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
            let must_wait_for_comment = self
                .commented_record(&self.queue.staged)
                .is_some_and(|record| self.commenting.contains(&record));
            let has_room = self.writes.len() < self.sync.pacing.window() && !must_wait_for_comment;
            tokio::select! {
                biased;
                () = context.run.stop.cancelled(), if !self.sync.failures.is_fatal() => {}
                Some(written) = self.writes.next() => self.finish_write(written)?,
                Some(checked) = OptionFuture::from(self.check.as_mut()) => self.finish_check(checked)?,
                ready = context.destination().ready(), if is_staged && has_room => match ready {
                    Ok(interval) => self.send(interval)?,
                    Err(error) => self.sync.failures.record_fatal(error),
                },
            }
        }
    }

    fn is_first_load(&self) -> bool {
        self.action == Action::Create
            && self.sync.first_load.applies_to(self.sync.context, self.target)
    }

    /// The record that the batch comments on, if it is a batch of comments.
    fn commented_record(&self, batch: &[CheckedOp<'_>]) -> Option<RecordId> {
        if self.action != Action::Comment {
            return None;
        }
        batch.first()?.entry.record().cloned()
    }

    fn batch_size(&self) -> usize {
        self.sync.pacing.batch_size(self.action)
    }

    /// Journals the final state of the ops that failures no longer allow to be sent. The halves of a
    /// split batch are still sent, unless the failure is fatal.
    fn give_up(&mut self) -> Result<()> {
        self.sync.fail_if_interrupted();
        if self.sync.failures.allows(self.action) {
            return Ok(());
        }
        let has_failed = self.sync.failures.is_fatal();
        if has_failed || self.queue.checking.iter().all(|ticket| ticket.half_id == 0) {
            self.check = None;
            self.queue.unchecked.extend(self.queue.checking.drain(..));
        }
        let dropped = self.queue.give_up(|ticket| has_failed || ticket.half_id == 0);
        let entry = |op: &Op| match self.maybe_deleted.remove(&op.id) {
            Some(sent) => Entry { state: State::Uncertain, ..sent },
            None => Entry::new(op.clone(), State::Unsent),
        };
        self.sync.finish(dropped.into_iter().map(entry).collect())
    }

    /// Starts the next preflight early enough for it to finish before `ready` is empty.
    fn check_ahead(&mut self) {
        let context = self.sync.context;
        let enough = self.batch_size() * self.sync.pacing.window().max(2);
        let queue = &mut self.queue;
        if self.check.is_some() || queue.unchecked.is_empty() || queue.ready.len() > enough {
            return;
        }
        let count = context.connection.limits.per_read(self.action).min(queue.unchecked.len());
        queue.checking = queue.unchecked.drain(..count).collect();
        let ops: Vec<Op> =
            queue.checking.iter().map(|ticket| context.own_writes.bind(ticket.planned)).collect();
        let target = self.target;
        let action = self.action;
        let options =
            PreflightOptions { was_empty: self.is_first_load(), may_typecast: self.may_typecast };
        self.check = Some(Box::pin(async move {
            let pauses = context.destination().pauses();
            let (entries, ended_at) = preflight(context, target, action, ops, options).await?;
            Ok((entries, ReadStamp { ended_at, pauses }))
        }));
    }

    /// Queues the ops that passed their preflight, and journals the final state of the others.
    fn finish_check(&mut self, checked: Result<(Vec<Entry>, ReadStamp)>) -> Result<()> {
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
            match (entry.state, self.maybe_deleted.remove(&entry.op.id)) {
                (State::Sending, _) => {
                    self.queue.ready.push_back(CheckedOp { ticket, entry, read })
                }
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
        // A batch that was sent before the server's cap was known will be refused as too big,
        // and its ops can then fill up the last batch.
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

    /// Sends the staged batch, now that there is a permit. `interval` is the time between two permits.
    fn send(&mut self, interval: Duration) -> Result<()> {
        self.sync.fail_if_paused()?;
        if self.sync.failures.is_fatal() {
            return Ok(());
        }
        let context = self.sync.context;
        // Without the time for two permits, a slow enough pace would make every batch stale.
        let fresh_for = FRESH_FOR + interval * 2;
        let is_stale = |item: &CheckedOp<'_>| {
            item.read.ended_at.elapsed() > fresh_for
                || item.read.pauses != context.destination().pauses()
        };
        if !self.is_first_load() && self.queue.staged.iter().any(is_stale) {
            let error = Error::new(
                "rate limits kept delaying the write until the check of its records was out of date",
            )
            .hint("try again later");
            let staged = std::mem::take(&mut self.queue.staged);
            return self.retry(staged, context.connection.limits.retries + 3, error);
        }
        let items = std::mem::take(&mut self.queue.staged);
        if let Some(record) = self.commented_record(&items) {
            self.commenting.insert(record);
        }
        self.sizes_in_flight.push(items.len());
        let batch = Batch {
            ops: items.iter().map(|item| item.entry.op.clone()).collect(),
            upload: std::mem::take(&mut self.upload),
        };
        let destination = Arc::clone(&context.connection.destination);
        let table = Arc::clone(&self.table);
        let sent_at = Instant::now();
        // The call has its own task, so that a slow commit here cannot delay it after its permit.
        let call = tokio::spawn(async move { destination.write(&table, &batch).await });
        let lost =
            |cause| WriteOutcome::Unknown(Error::new(format!("a write was cut short: {cause}")));
        let verifier = self.sync.verifier();
        self.writes.push(Box::pin(async move {
            let outcome = call.await.unwrap_or_else(lost);
            let took = sent_at.elapsed();
            // The batch stays `sending` in the journal until it is known which entries landed.
            let landed = match outcome {
                WriteOutcome::RejectedInPart(_) => {
                    verifier
                        .take_landed(&mut items.iter().map(|item| item.entry.clone()).collect())
                        .await
                }
                _ => Ok(Vec::new()),
            };
            FinishedWrite { batch: items, outcome, took, landed }
        }));
        Ok(())
    }

    /// Journals the outcome of a write, or queues its ops again.
    fn finish_write(
        &mut self,
        FinishedWrite { mut batch, outcome, took, landed }: FinishedWrite<'a>,
    ) -> Result<()> {
        let context = self.sync.context;
        if let Some(record) = self.commented_record(&batch) {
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
                    &error.unwrap_or_else(|| Error::new("it has not been confirmed by a read yet")),
                )
            }
            WriteOutcome::TooMany => {
                context.store().cache.remember_small_batches(context.destination().address())?;
                self.sync.pacing.use_small_batches();
                batch.append(&mut self.queue.staged);
                self.withdraw(&batch)?;
                batch.extend(self.queue.ready.drain(..));
                batch.sort_unstable_by_key(|item| item.ticket.planned.id);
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

    /// Splits a rejected batch in two. This repeats until each op at fault is rejected on its own.
    fn rejected(&mut self, batch: Vec<CheckedOp<'a>>, error: Error) -> Result<()> {
        let Some(first) = batch.first() else { return Ok(()) };
        let is_new_fault = first.ticket.half_id == 0;
        if batch.len() > 1 {
            self.withdraw(&batch)?;
            self.queue.split(batch);
        } else {
            let op = &first.entry.op;
            let row = match op.row {
                Some(row) if !op.key.parts().is_empty() => format!(" (row {row})"),
                _ => String::new(),
            };
            self.sync.failures.record_partial(error.clone().within(format!("{}{row}", op.label())));
            self.close(batch, State::Rejected, &error)?;
        }
        if is_new_fault {
            self.sync.failures.record_rejection(error);
        }
        Ok(())
    }

    /// Handles a record that vanished between its preflight and the write. The rest of the batch is retried.
    fn gone(
        &mut self,
        mut batch: Vec<CheckedOp<'a>>,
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
            // The others stay `sending` in the journal. If they turn out to be gone, this batch deleted them.
            batch = others;
            self.maybe_deleted
                .extend(batch.iter().map(|item| (item.entry.op.id, item.entry.clone())));
            return self.requeue(batch, self.batch_size() as u32, error);
        }
        self.retry(batch, if named.is_some() { self.batch_size() as u32 } else { 1 }, error)
    }

    /// Queues a batch for another preflight. Call this only if the batch was certainly not written.
    fn retry(&mut self, batch: Vec<CheckedOp<'a>>, max_tries: u32, error: Error) -> Result<()> {
        self.withdraw(&batch)?;
        self.requeue(batch, max_tries, error)
    }

    fn requeue(
        &mut self,
        mut batch: Vec<CheckedOp<'a>>,
        max_tries: u32,
        error: Error,
    ) -> Result<()> {
        if batch.iter().any(|item| item.ticket.tries >= max_tries) {
            self.sync.failures.record_fatal(error);
        }
        for item in &mut batch {
            item.ticket.tries += 1;
        }
        let staged = std::mem::take(&mut self.queue.staged);
        self.withdraw(&staged)?;
        self.queue.recheck(batch.into_iter().chain(staged).collect());
        Ok(())
    }

    /// Journals ops that were `sending` as `unsent` again.
    fn withdraw(&self, items: &[CheckedOp<'a>]) -> Result<()> {
        let unsent: Vec<Entry> = items
            .iter()
            .map(|item| Entry::new(item.ticket.planned.clone(), State::Unsent))
            .collect();
        self.sync.journal_intent(&unsent)
    }

    /// Journals every op of the batch in `state`, with the error as the reason.
    fn close(&mut self, batch: Vec<CheckedOp<'a>>, state: State, error: &Error) -> Result<()> {
        self.sync.finish(
            batch
                .into_iter()
                .map(|item| Entry { state, ..item.entry }.because(&error.message))
                .collect(),
        )
    }
}
