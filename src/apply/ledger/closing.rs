//! What follows a sync's writes: the unclear ones are looked for, and the last steps are taken.

use super::{Counted, Ledger};
use crate::apply::settle::WriteVerifier;
use crate::apply::{Context, StepRunner};
use crate::error::{Error, Result};
use crate::model::{Entry, State};
use crate::text::list;

impl<'a> Ledger<'a> {
    pub fn verifier(&self) -> WriteVerifier<'a> {
        let Context { shared, destination, schema, target, .. } = self.context;
        WriteVerifier {
            destination: &***destination,
            store: shared.store,
            schema,
            target,
            part: self.part,
            is_last: false,
            landed_by: None,
        }
    }

    /// Looks for the writes that got no clear answer. What is not found, or cannot be looked for,
    /// stays uncertain until the next run.
    pub async fn settle(&mut self) -> Result<()> {
        if self.uncertain.is_empty() || self.context.shared.stop.is_cancelled() {
            return Ok(());
        }
        let landed = self.verifier().look(&mut self.uncertain).await;
        self.record(landed.as_deref().unwrap_or_default())?;
        let Counted { ops, missed, error } = std::mem::take(&mut self.counted);
        let unfound = self.uncertain.iter().filter(|entry| ops.contains(&entry.op.id)).count();
        let error = match (landed, error) {
            _ if unfound == 0 => return Ok(()),
            // The count and the table agree, so these are the very rows that were not taken.
            (Ok(_), Some(error)) if unfound <= missed => {
                let refused = self.uncertain.extract_if(.., |entry| ops.contains(&entry.op.id));
                let refused: Vec<Entry> =
                    refused.map(|entry| Entry { state: State::Rejected, ..entry }).collect();
                self.record(&refused)?;
                error.within(list(refused.iter().map(|entry| entry.op.label())))
            }
            (Err(error), _) | (_, Some(error)) => error,
            (Ok(_), None) => Error::new("rows that were written cannot be read back yet")
                .hint("apply again later"),
        };
        self.blemish(error);
        Ok(())
    }

    /// Nothing is published unless all of its rows were written.
    pub async fn take_last_steps(&mut self) -> Result<()> {
        let Context { shared, plan, target, destination_settings, destination, taken, .. } =
            self.context;
        let stepper = StepRunner {
            destination: &***destination,
            settings: *destination_settings,
            store: shared.store,
        };
        let (mut lines, calls_before) = (taken.lines.clone(), destination.calls());
        for step in plan.steps.iter().filter(|step| !step.comes_first()) {
            let Some(own) = target
                .tables
                .first()
                .filter(|_| !self.has_failed() && !self.is_blemished() && self.left == 0)
            else {
                break;
            };
            match shared.stop.run_until_cancelled(stepper.finish(&own.table, step)).await {
                Some(Ok(line)) => {
                    lines.push(line);
                    shared.store.journal.note_steps(self.part, &lines)?;
                }
                Some(Err(error)) => self.fail(error),
                None => _ = self.has_failed(),
            }
        }
        self.calls += destination.calls() - calls_before;
        Ok(())
    }
}
