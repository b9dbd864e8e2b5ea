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
    /// How many of those ops failed, according to the server.
    reported_failed: usize,
    error: Option<Error>,
}

impl Unconfirmed {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn extend(&mut self, entries: impl Iterator<Item = Entry>) {
        self.entries.extend(entries);
    }

    /// Notes that the server has finished with `ops`, and reports that `failed` of them failed.
    pub fn note_count(
        &mut self,
        ops: impl Iterator<Item = OpId>,
        failed: usize,
        error: Option<Error>,
    ) {
        self.counted.ops.extend(ops);
        self.counted.reported_failed += failed;
        self.counted.error = self.counted.error.take().or(error);
    }

    /// Looks for the writes in the table, and returns the entries whose outcome is now known. It also returns an
    /// error if ops of the [`CountedBatches`] are not in the table.
    pub async fn verify(&mut self, verifier: &WriteVerifier<'_>) -> (Vec<Entry>, Option<Error>) {
        let landed = verifier.take_landed(&mut self.entries).await;
        let counted = std::mem::take(&mut self.counted);
        let is_counted = |entry: &Entry| counted.ops.contains(&entry.op.id);
        let absent = self.entries.iter().filter(|entry| is_counted(entry)).count();
        if absent == 0 {
            // If the read failed, the entries stay uncertain. Their batches have already reported their errors.
            return (landed.unwrap_or_default(), None);
        }
        let mut known = match landed {
            Ok(landed) => landed,
            Err(read_error) => return (Vec::new(), Some(read_error)),
        };
        let Some(write_error) = counted.error else {
            let error = Error::new("rows that were written cannot be read back yet");
            return (known, Some(error.hint("apply again later")));
        };
        if absent > counted.reported_failed {
            // Some absent ops were written and are not visible yet, and there is no telling which.
            return (known, Some(write_error));
        }
        // The server's count of failures covers every absent op, so those are the ones that it refused.
        let refused: Vec<Entry> = self.entries.extract_if(.., |entry| is_counted(entry)).collect();
        let error = write_error.within(list(refused.iter().map(|entry| entry.op.label())));
        known.extend(refused.into_iter().map(|entry| Entry { state: State::Rejected, ..entry }));
        (known, Some(error))
    }
}
