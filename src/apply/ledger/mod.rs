//! One sync's part of a run, as it is written down, and whether it may go on.

mod closing;
mod opening;

use std::collections::HashSet;
use std::time::Duration;

use super::{Context, Empty, Shared};
use crate::error::{Error, Result};
use crate::model::{Action, Entry, Event, Op, OpId, RunId, State, TableId};
use crate::settings::OnRejected;
use crate::store::SyncRunId;

/// After so many writes in a row with no clear answer, the server is taken to be down.
const MAX_UNCLEAR: usize = 3;

pub struct Ledger<'a> {
    pub context: &'a Context<'a>,
    pub part: SyncRunId,
    pub calls: usize,
    /// Until it is confirmed.
    found_empty: Option<Empty>,
    /// The table that was empty when the sync began to fill it, and the number of waits by then.
    first_load: Option<(TableId, usize)>,
    pub creates_per_call: usize,
    /// How many writes may be in flight.
    pub window: usize,
    /// Once set, nothing more is sent.
    failure: Option<Error>,
    /// Once set, nothing is removed.
    blemish: Option<Error>,
    /// Once set, no more comments are sent. A token need not have their scope.
    no_comments: Option<Error>,
    rejected_batches: Vec<Error>,
    unclear_in_a_row: usize,
    finished: usize,
    /// How many rows are invalid, or were changed by someone else.
    left: usize,
    uncertain: Vec<Entry>,
    counted: Counted,
}

/// The batches whose replies were only counts.
#[derive(Default)]
struct Counted {
    ops: HashSet<OpId>,
    /// How many of those the server says that it did not do.
    missed: usize,
    error: Option<Error>,
}

impl<'a> Ledger<'a> {
    pub fn open(context: &'a Context<'a>, run: &RunId) -> Result<Self> {
        let part = context.shared.store.journal.begin_sync(
            run,
            context.number,
            context.plan,
            context.target,
        )?;
        if !context.taken.lines.is_empty() {
            context.shared.store.journal.note_steps(part, &context.taken.lines)?;
        }
        Ok(Self {
            context,
            part,
            calls: context.taken.calls,
            counted: Counted::default(),
            found_empty: context.found_empty,
            first_load: None,
            creates_per_call: context.limits.creates_per_call,
            window: context.limits.calls_in_flight.min(3),
            failure: context.taken.error.clone(),
            blemish: None,
            no_comments: None,
            rejected_batches: Vec::new(),
            unclear_in_a_row: 0,
            finished: 0,
            left: context.plan.shortfall(),
            uncertain: Vec::new(),
        })
    }

    pub fn close(self) -> Result<()> {
        let error = self
            .failure
            .as_ref()
            .or(self.blemish.as_ref())
            .or(self.rejected_batches.first())
            .or(self.no_comments.as_ref());
        self.context.shared.store.journal.finish_sync(self.part, self.calls, error)
    }

    pub fn has_failed(&mut self) -> bool {
        let Shared { stop, reverts, .. } = self.context.shared;
        if stop.is_cancelled() && self.failure.is_none() {
            self.fail(
                Error::new("the run was interrupted").hint(match reverts {
                    Some(run) => format!("`revert {run}` goes on from here"),
                    None => {
                        "`apply` goes on from here, and `revert last` takes back what was written"
                            .to_owned()
                    }
                }),
            );
        }
        self.failure.is_some()
    }

    /// Stops the sync if someone has paused it, and returns whether it did.
    pub fn stop_if_paused(&mut self) -> Result<bool> {
        let Context { shared, number, .. } = self.context;
        let is_paused = shared.heeds_pauses && shared.store.health.pause_of(*number)?.is_some();
        if is_paused {
            self.fail(
                Error::new("the sync was paused")
                    .hint("after `resume`, the next pass goes on from here"),
            );
        }
        Ok(is_paused)
    }

    /// Whether ops of this action may be started. The halves of a rejected batch go regardless.
    pub fn may_send(&mut self, action: Action) -> bool {
        let settings = self.context.settings;
        let most = if settings.on_rejected == OnRejected::Skip {
            settings.max_rejected_batches as usize
        } else {
            1
        };
        let is_barred = match action {
            Action::Comment => self.no_comments.is_some(),
            _ => action.removes() && self.is_blemished(),
        };
        !self.has_failed() && self.rejected_batches.len() < most.max(1) && !is_barred
    }

    fn is_blemished(&self) -> bool {
        self.blemish.is_some() || !self.rejected_batches.is_empty()
    }

    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn refused(&mut self, action: Action, error: Error) {
        if action == Action::Comment { self.no_comments = Some(error) } else { self.fail(error) }
    }

    pub fn blemish(&mut self, error: Error) {
        self.blemish.get_or_insert(error);
    }

    pub fn count_rejection(&mut self, error: Error) {
        self.rejected_batches.push(error);
    }

    /// These ops are uncertain only until they are read back.
    pub fn count_only(
        &mut self,
        ops: impl Iterator<Item = OpId>,
        missed: usize,
        error: Option<Error>,
    ) {
        self.counted.ops.extend(ops);
        self.counted.missed += missed;
        self.counted.error = self.counted.error.take().or(error);
    }

    pub fn count_unclear(&mut self, error: Error) {
        self.unclear_in_a_row += 1;
        if self.unclear_in_a_row >= MAX_UNCLEAR { self.fail(error) } else { self.blemish(error) }
    }

    /// A base works through one queue, so slow replies mean that more calls would only wait in it,
    /// and time out there.
    pub fn count_response(&mut self, took: Duration) {
        self.unclear_in_a_row = 0;
        self.window = match took.as_secs() {
            0..2 => (self.window + 1).min(self.context.limits.calls_in_flight),
            2..4 => self.window,
            _ => (self.window / 2).max(1),
        };
    }

    /// Commits ops that are about to be sent, or that are not after all.
    pub fn announce<'e>(&self, entries: impl IntoIterator<Item = &'e Entry> + Clone) -> Result<()> {
        let shared = self.context.shared;
        shared.store.journal.record(self.part, entries.clone())?;
        entries
            .into_iter()
            .filter(|it| it.state == State::Sending)
            .for_each(|it| shared.own_writes.learn(&self.context.plan.name, it));
        Ok(())
    }

    /// Commits what became of ops.
    pub fn finish(&mut self, entries: Vec<Entry>) -> Result<()> {
        self.record(&entries)?;
        self.finished += entries.len();
        self.left += entries.iter().filter(|entry| entry.state == State::Conflict).count();
        self.uncertain.extend(entries.into_iter().filter(|entry| entry.state == State::Uncertain));
        let (sync, total) = (self.context.plan.name.as_str(), self.context.plan.changes.len());
        (self.context.shared.events)(Event::Applying { sync, done: self.finished, total });
        Ok(())
    }

    fn record(&self, entries: &[Entry]) -> Result<()> {
        let shared = self.context.shared;
        entries.iter().for_each(|entry| shared.own_writes.learn(&self.context.plan.name, entry));
        if entries.is_empty() { Ok(()) } else { shared.store.journal.record(self.part, entries) }
    }

    /// Gives up on ops whose new records were never created.
    pub fn strand(&mut self, ops: Vec<&Op>) -> Result<()> {
        const REASON: &str = "it needs a record that was not created";
        if ops.is_empty() {
            return Ok(());
        }
        self.blemish(
            Error::new("some changes need records that were not created")
                .hint("apply again once they can be"),
        );
        self.finish(
            ops.into_iter()
                .map(|op| Entry::new(op.clone(), State::Unsent).because(REASON))
                .collect(),
        )
    }
}
