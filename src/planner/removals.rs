//! What has to be known before a plan may remove records, beyond its rows and records.

use crate::error::{Error, Result};
use crate::model::{Check, Problem, Recreated, Severity, Suspicion, SyncPlan};
use crate::text::{count, list};

pub struct RemovalFacts {
    /// How many more records the sync's recent runs have removed than created.
    pub shrinkage: usize,
    /// Only an attempt shows whether the credentials may read comments. True if none was needed.
    pub can_read_comments: Result<bool>,
    /// The records to delete that another sync created again after this one had deleted them.
    pub recreated: Vec<Recreated>,
}

impl RemovalFacts {
    /// `commented` is how many of the records to delete may have comments.
    pub(super) fn add_findings(self, plan: &mut SyncPlan, commented: usize) {
        match self.can_read_comments {
            Ok(true) => {}
            Ok(false) => plan.basis.suspicions.push(unreadable_comments(commented)),
            Err(error) => plan.problems.push(error.into()),
        }
        plan.problems.extend(deleted_again(&self.recreated));
    }
}

fn unreadable_comments(records: usize) -> Suspicion {
    let message = format!(
        "a revert cannot bring back comments on {} to delete: the token may not read them",
        count(records, "record")
    );
    let hint = "give the token the scopes data.recordComments:read and data.recordComments:write";
    Check::Unrecoverable.found(Error::new(message).hint(hint))
}

/// The syncs of two configs are never planned together, so only the journal shows that they undo each other.
fn deleted_again(recreated: &[Recreated]) -> Option<Problem> {
    let Recreated { sync, config_file, .. } = recreated.first()?;
    let config = config_file.as_ref().map(|file| format!(" of {file}")).unwrap_or_default();
    let message = format!(
        "the plan would delete {} that the sync `{sync}`{config} created again after this one deleted them: {}",
        count(recreated.len(), "record"),
        list(recreated.iter().map(|record| &record.label))
    );
    let hint =
        "the two undo each other's work: give this one a `view` that holds only its own records";
    Some(Problem { severity: Severity::Doubt, detail: Error::new(message).hint(hint) })
}
