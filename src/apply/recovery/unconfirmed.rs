//! The writes of the current run whose outcome is not known yet.

use std::collections::HashSet;

use super::WriteVerifier;
use crate::error::Error;
use crate::model::{Entry, OpId, State};
use crate::text::list;

#[derive(Default)]
pub struct Unconfirmed {
    entries: Vec<Entry>,
    counted: CountedBatches,
}

/// The batches whose responses said only how many of their changes were made, and not which.
#[derive(Default)]
struct CountedBatches {
    ops: HashSet<OpId>,
    /// How many of those ops the server says that it did not do.
    missed: usize,
    error: Option<Error>,
}

impl Unconfirmed {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn extend(&mut self, entries: impl Iterator<Item = Entry>) {
        self.entries.extend(entries);
    }

    /// Notes that the server has finished with `ops`, and says that it did not do `missed` of them.
    pub fn note_count(
        &mut self,
        ops: impl Iterator<Item = OpId>,
        missed: usize,
        error: Option<Error>,
    ) {
        self.counted.ops.extend(ops);
        self.counted.missed += missed;
        self.counted.error = self.counted.error.take().or(error);
    }

    /// Returns the entries whose outcome the table shows. The error says why counted ops are not in the table.
    pub async fn verify(&mut self, verifier: &WriteVerifier<'_>) -> (Vec<Entry>, Option<Error>) {
        let landed = verifier.take_landed(&mut self.entries).await;
        let CountedBatches { ops, missed, error } = std::mem::take(&mut self.counted);
        let not_found = self.entries.iter().filter(|entry| ops.contains(&entry.op.id)).count();
        match (landed, error) {
            (landed, _) if not_found == 0 => (landed.unwrap_or_default(), None),
            (Err(error), _) => (Vec::new(), Some(error)),
            // The count and the table agree, so the ops that were not found are the ones that the server refused.
            (Ok(mut known), Some(error)) if not_found <= missed => {
                let refused: Vec<Entry> =
                    self.entries.extract_if(.., |entry| ops.contains(&entry.op.id)).collect();
                let error = error.within(list(refused.iter().map(|entry| entry.op.label())));
                known.extend(
                    refused.into_iter().map(|entry| Entry { state: State::Rejected, ..entry }),
                );
                (known, Some(error))
            }
            (Ok(landed), Some(error)) => (landed, Some(error)),
            (Ok(landed), None) => (
                landed,
                Some(
                    Error::new("rows that were written cannot be read back yet")
                        .hint("apply again later"),
                ),
            ),
        }
    }
}
