//! One sync's share of a run: it journals each entry, and holds the state that lasts from batch to batch.

use super::context::SyncContext;
use super::failures::Failures;
use super::pacing::Pacing;
use super::preflight::FirstLoad;
use super::recovery::{Unconfirmed, WriteVerifier};
use super::steps;
use crate::error::{Error, Result};
use crate::model::{Action, Entry, Event, RunId, State};
use crate::store::SyncRunId;

pub struct SyncRun<'a> {
    pub context: &'a SyncContext<'a>,
    pub id: SyncRunId,
    pub failures: Failures,
    pub pacing: Pacing,
    pub first_load: FirstLoad,
    pub unconfirmed: Unconfirmed,
    pub api_calls: usize,
    /// How many ops have an outcome.
    finished: usize,
    /// How many rows were invalid, or had a record that someone else changed.
    left_out: usize,
}

impl<'a> SyncRun<'a> {
    pub fn begin(context: &'a SyncContext<'a>, run: &RunId) -> Result<Self> {
        let (journal, first_steps) = (&context.store().journal, &context.first_steps);
        let id = journal.begin_sync(run, context.number, context.plan, context.target)?;
        if !first_steps.done.is_empty() {
            journal.note_steps(id, &first_steps.done)?;
        }
        let mut failures = Failures::new(&context.connection.sync.settings);
        if let Some(error) = &first_steps.error {
            failures.record_fatal(error.clone());
        }
        Ok(Self {
            context,
            id,
            failures,
            pacing: Pacing::new(context.connection.limits),
            first_load: FirstLoad::new(context.emptiness()),
            unconfirmed: Unconfirmed::default(),
            api_calls: first_steps.api_calls,
            finished: 0,
            left_out: context.plan.shortfall(),
        })
    }

    pub fn end(self) -> Result<()> {
        self.context.store().journal.finish_sync(self.id, self.api_calls, self.failures.worst())
    }

    pub fn may_send(&self, action: Action) -> bool {
        !self.context.run.stop.is_cancelled() && self.failures.allows(action)
    }

    /// Fails the sync if the run has been told to stop. Call it only while the sync has work left.
    pub fn fail_if_interrupted(&mut self) {
        if !self.context.run.stop.is_cancelled() {
            return;
        }
        let hint = match self.context.run.reverts {
            Some(run) => format!("`revert {run}` goes on from here"),
            None => "`apply` goes on from here, and `revert last` takes back what was written"
                .to_owned(),
        };
        self.failures.record_fatal(Error::new("the run was interrupted").hint(hint));
    }

    pub fn fail_if_paused(&mut self) -> Result<()> {
        if self.context.run.obeys_pauses
            && self.context.store().health.pause_of(self.context.number)?.is_some()
        {
            self.failures.record_fatal(
                Error::new("the sync was paused")
                    .hint("after `resume`, the next pass goes on from here"),
            );
        }
        Ok(())
    }

    /// Commits entries that are about to be sent, or that turn out not to be sent after all.
    pub fn journal_intent<'e>(
        &self,
        entries: impl IntoIterator<Item = &'e Entry> + Clone,
    ) -> Result<()> {
        self.context.store().journal.record(self.id, entries.clone())?;
        for entry in entries.into_iter().filter(|entry| entry.state == State::Sending) {
            self.context.own_writes.note_entry(&self.context.plan.name, entry);
        }
        Ok(())
    }

    /// Commits what became of ops, and reports progress.
    pub fn finish(&mut self, entries: Vec<Entry>) -> Result<()> {
        self.journal_outcomes(&entries)?;
        self.finished += entries.len();
        self.left_out += entries.iter().filter(|entry| entry.state == State::Conflict).count();
        self.unconfirmed
            .extend(entries.into_iter().filter(|entry| entry.state == State::Uncertain));
        let SyncContext { run, plan, .. } = self.context;
        run.session.workspace.report(Event::Applying {
            sync: plan.name.clone(),
            done: self.finished,
            total: plan.changes.len(),
        });
        Ok(())
    }

    fn journal_outcomes(&self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        for entry in entries {
            self.context.own_writes.note_entry(&self.context.plan.name, entry);
        }
        self.context.store().journal.record(self.id, entries)
    }

    /// A verifier for writes of this run, some of which may still land.
    pub fn verifier(&self) -> WriteVerifier<'a> {
        let context = self.context;
        WriteVerifier {
            destination: context.destination(),
            store: context.store(),
            schema: &context.schema,
            target: context.target,
            sync_run: self.id,
            is_final: false,
            landed_by: None,
        }
    }

    /// Looks for the writes that got no clear response. Those that are not found stay uncertain until the next run.
    pub async fn verify_unconfirmed(&mut self) -> Result<()> {
        if self.unconfirmed.is_empty() || self.context.run.stop.is_cancelled() {
            return Ok(());
        }
        let verifier = self.verifier();
        let (entries, error) = self.unconfirmed.verify(&verifier).await;
        self.journal_outcomes(&entries)?;
        if let Some(error) = error {
            self.failures.record_partial(error);
        }
        Ok(())
    }

    /// Takes the steps that follow the records, such as publishing, if every row was written.
    pub async fn take_final_steps(&mut self) -> Result<()> {
        let context = self.context;
        let (mut done, calls_before) =
            (context.first_steps.done.clone(), context.destination().calls());
        for step in context.plan.steps.iter().filter(|step| !step.comes_first()) {
            self.fail_if_interrupted();
            let (Some(own), true) =
                (context.target.own(), self.failures.is_clean() && self.left_out == 0)
            else {
                break;
            };
            let step = steps::take_step(context.connection, context.store(), &own.table, step);
            match context.run.stop.run_until_cancelled(step).await {
                Some(Ok(description)) => {
                    done.push(description);
                    context.store().journal.note_steps(self.id, &done)?;
                }
                Some(Err(error)) => self.failures.record_fatal(error),
                None => self.fail_if_interrupted(),
            }
        }
        self.api_calls += context.destination().calls() - calls_before;
        Ok(())
    }
}
