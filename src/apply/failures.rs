//! Decides, from what has gone wrong so far, what a sync may still send.

use crate::error::Error;
use crate::model::Action;
use crate::settings::{OnRejected, SyncSettings};

/// After this many writes in a row with no clear response, the server is taken to be down.
const MAX_UNCLEAR: usize = 3;

#[derive(Default)]
pub struct Failures {
    /// Once this is set, nothing more is sent.
    fatal: Option<Error>,
    /// The first failure that affected only some changes. Once it is set, nothing is removed.
    partial: Option<Error>,
    /// Once this is set, no more comments are sent. The token may just lack the scope for comments, so other writes go on.
    comments_refused: Option<Error>,
    rejected_batches: Vec<Error>,
    max_rejected_batches: usize,
    unclear_in_a_row: usize,
}

impl Failures {
    pub fn new(settings: &SyncSettings) -> Self {
        let max_rejected_batches = match settings.on_rejected {
            OnRejected::Skip => settings.max_rejected_batches.max(1) as usize,
            OnRejected::Stop => 1,
        };
        Self { max_rejected_batches, ..Self::default() }
    }

    /// Whether new batches of this action may be started.
    pub fn allows(&self, action: Action) -> bool {
        let is_barred = match action {
            Action::Comment => self.comments_refused.is_some(),
            _ => action.removes() && !self.is_clean(),
        };
        !is_barred && !self.is_fatal() && self.rejected_batches.len() < self.max_rejected_batches
    }

    pub fn is_fatal(&self) -> bool {
        self.fatal.is_some()
    }

    /// Whether no write of a record has failed.
    pub fn is_clean(&self) -> bool {
        self.fatal.is_none() && self.partial.is_none() && self.rejected_batches.is_empty()
    }

    /// The error to report for the sync.
    pub fn worst(&self) -> Option<&Error> {
        self.fatal
            .as_ref()
            .or(self.partial.as_ref())
            .or(self.rejected_batches.first())
            .or(self.comments_refused.as_ref())
    }

    pub fn record_fatal(&mut self, error: Error) {
        self.fatal.get_or_insert(error);
    }

    pub fn record_partial(&mut self, error: Error) {
        self.partial.get_or_insert(error);
    }

    /// The server refused a batch for a reason that would hold for any other batch of this action.
    pub fn record_refusal(&mut self, action: Action, error: Error) {
        if action == Action::Comment {
            self.comments_refused = Some(error);
        } else {
            self.record_fatal(error);
        }
    }

    /// The server rejected a batch because of its data.
    pub fn record_rejection(&mut self, error: Error) {
        self.rejected_batches.push(error);
    }

    pub fn record_unclear_response(&mut self, error: Error) {
        self.unclear_in_a_row += 1;
        if self.unclear_in_a_row >= MAX_UNCLEAR {
            self.record_fatal(error);
        } else {
            self.record_partial(error);
        }
    }

    pub fn record_clear_response(&mut self) {
        self.unclear_in_a_row = 0;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failures(on_rejected: &str) -> Failures {
        let settings = json!({ "source": {}, "destination": {}, "on_rejected": on_rejected, "max_rejected_batches": "2" });
        Failures::new(&crate::settings::parse(&settings).expect("the settings are valid"))
    }

    #[test]
    fn after_a_partial_failure_records_are_written_and_none_is_removed() {
        let mut failures = failures("stop");
        failures.record_partial(Error::new("one row"));
        assert_eq!(
            [Action::Update, Action::Mark, Action::Delete].map(|action| failures.allows(action)),
            [true, false, false]
        );
    }

    #[test]
    fn rejected_batches_stop_the_sync_at_the_limit() {
        for (on_rejected, limit) in [("stop", 1), ("skip", 2)] {
            let mut failures = failures(on_rejected);
            for _ in 0..limit {
                assert!(failures.allows(Action::Create));
                failures.record_rejection(Error::new("bad data"));
            }
            assert!(!failures.allows(Action::Create));
        }
    }

    #[test]
    fn only_three_unclear_responses_in_a_row_are_fatal() {
        let mut failures = failures("stop");
        for is_clear in [false, false, true, false, false] {
            if is_clear {
                failures.record_clear_response()
            } else {
                failures.record_unclear_response(Error::new("timed out"))
            }
        }
        assert!(!failures.is_fatal());
        failures.record_unclear_response(Error::new("timed out"));
        assert!(failures.is_fatal());
    }

    #[test]
    fn refused_comments_stop_only_comments() {
        let mut failures = failures("stop");
        failures.record_refusal(Action::Comment, Error::new("no scope"));
        assert_eq!(
            [Action::Comment, Action::Delete].map(|action| failures.allows(action)),
            [false, true]
        );
    }
}
