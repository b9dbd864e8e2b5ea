//! A run: what applying a plan did.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Cells, Op, PlanId, RecordId, RunId, Target};
use crate::error::Error;

#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub id: RunId,
    pub plan: PlanId,
    pub reverts: Option<RunId>,
    pub started_at: Timestamp,
    /// `None` while the run goes on, and stays `None` if the run was killed.
    pub finished_at: Option<Timestamp>,
    pub syncs: Vec<RunSync>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RunSync {
    pub name: String,
    pub summary: Tally,
    pub api_calls: usize,
    /// Why the sync stopped early.
    pub error: Option<Error>,
    pub destination: Target,
    /// What was done to the table itself, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// One for each op. Empty in a list of runs; filled if a single run was requested.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
}

/// What became of one op.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Entry {
    pub state: State,
    /// As it was sent: a delete holds the whole record that it removed.
    #[serde(flatten)]
    pub op: Op,
    /// The record that a create made, or found to be there already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<RecordId>,
    /// The cells as the server stored them, which can differ from those sent.
    #[serde(skip_serializing_if = "Cells::is_empty")]
    pub stored: Cells,
    /// Why it is not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Journaled, and about to be sent or on its way.
    Sending,
    Done,
    /// The table was already as the op wanted it, so this run did not write it.
    Unneeded,
    /// Someone changed the record after the plan was made; it was left.
    Conflict,
    Rejected,
    /// Sent, but no response showed whether it was written.
    Uncertain,
    /// Certainly not written.
    Unsent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub created: usize,
    pub updated: usize,
    pub deleted: usize,
    pub linked: usize,
    pub uploaded: usize,
    /// Records whose old files were removed once their new ones had arrived.
    pub replaced: usize,
    pub commented: usize,
    /// Steps on the table itself.
    pub steps: usize,
    pub unneeded: usize,
    /// Invalid rows, and records that a revert kept.
    pub skipped: usize,
    pub conflicts: usize,
    pub rejected: usize,
    pub uncertain: usize,
    pub unsent: usize,
}

impl State {
    pub(crate) const ALL: [Self; 7] = [
        Self::Sending,
        Self::Done,
        Self::Unneeded,
        Self::Conflict,
        Self::Rejected,
        Self::Uncertain,
        Self::Unsent,
    ];
}

impl Entry {
    pub fn new(op: Op, state: State) -> Self {
        Self { state, op, created: None, stored: Cells::default(), reason: None }
    }

    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn record(&self) -> Option<&RecordId> {
        self.created.as_ref().or_else(|| self.op.change.record()?.id())
    }
}

impl Tally {
    pub fn add(&mut self, state: State, action: Action, number: usize) {
        let counter = match (state, action) {
            (State::Done, Action::Create) => &mut self.created,
            (State::Done, Action::Update | Action::Mark) => &mut self.updated,
            (State::Done, Action::Link) => &mut self.linked,
            (State::Done, Action::Attach) => &mut self.uploaded,
            (State::Done, Action::Detach) => &mut self.replaced,
            (State::Done, Action::Comment) => &mut self.commented,
            (State::Done, Action::Delete) => &mut self.deleted,
            (State::Unneeded, _) => &mut self.unneeded,
            (State::Conflict, _) => &mut self.conflicts,
            (State::Rejected, _) => &mut self.rejected,
            (State::Sending | State::Uncertain, _) => &mut self.uncertain,
            (State::Unsent, _) => &mut self.unsent,
        };
        *counter += number;
    }

    /// Whether the table was, or may have been, written to.
    pub fn wrote(&self) -> bool {
        self.created
            + self.updated
            + self.deleted
            + self.linked
            + self.uploaded
            + self.replaced
            + self.commented
            + self.steps
            + self.uncertain
            > 0
    }

    /// Whether everything that the source asked for is now in the table.
    pub fn is_complete(&self) -> bool {
        self.skipped + self.conflicts + self.rejected + self.uncertain + self.unsent == 0
    }
}

impl Run {
    pub(crate) fn wrote(&self) -> bool {
        self.syncs.iter().any(|sync| sync.summary.wrote())
    }
}
