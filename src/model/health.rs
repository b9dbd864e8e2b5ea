//! How a sync's unattended runs are going.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::PlanId;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[default]
    Ok,
    /// A plan waits for approval.
    Held,
    Failing,
    /// Some rows were not written.
    Partial,
    Paused,
    /// The pass succeeded, but something about the source looks wrong.
    Warning,
    /// A scheduled pass did not run. Only `status` reports this state.
    Overdue,
}

/// What the last unattended pass found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SyncHealth {
    pub state: Condition,
    /// What happened, in words.
    pub detail: String,
    /// When the last pass began. Passes during a pause do not count.
    pub last_pass: Option<Timestamp>,
    /// How many passes in a row have failed.
    pub failures: u32,
    /// The plan that waits for approval.
    pub plan: Option<PlanId>,
    /// The plan that the last alert named, while it may still be approved.
    #[serde(skip)]
    pub announced: Option<PlanId>,
    /// The warnings that alerts have already reported and that still hold. They are not sent again.
    #[serde(skip)]
    pub(crate) reported: Vec<String>,
}

/// The name under which version 0.1 released [`SyncHealth`].
pub type Standing = SyncHealth;

/// A change of a sync's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    pub sync: String,
    pub state: Condition,
    pub detail: String,
    /// The command that the reader should run next.
    pub command: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Email,
    Webhook,
}

impl Channel {
    pub const ALL: [Self; 2] = [Self::Email, Self::Webhook];
}

impl Condition {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Held => "held",
            Self::Failing => "failing",
            Self::Partial => "partly applied",
            Self::Paused => "paused",
            Self::Warning => "warning",
            Self::Overdue => "overdue",
        }
    }
}
