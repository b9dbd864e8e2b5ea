//! Marks a pass that is under way, so that the next one waits for it and `status` can say what it does.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::SyncConfig;
use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Event, Phase};
use crate::session::{Lock, Workspace};

/// A pass that has begun and not ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PassUnderWay {
    pub since: Timestamp,
    /// What it does or waits for, in words.
    pub activity: String,
}

/// A lock for each sync of the pass, whose text is its [`PassUnderWay`].
pub struct PassMarker {
    locks: Vec<Lock>,
    shown: Mutex<PassUnderWay>,
}

impl PassMarker {
    /// Waits for any earlier pass of the engine's syncs to end.
    pub async fn take(workspace: &Workspace) -> Result<Self> {
        let mut syncs: Vec<&SyncConfig> = workspace.syncs().map(Arc::as_ref).collect();
        syncs.sort_unstable_by_key(|sync| workspace.number(sync));
        let mut locks = Vec::new();
        for sync in syncs {
            let reason = format!("an earlier pass of {} is still under way", sync.name);
            let waiting =
                |_: &str| workspace.report(Event::Waiting { reason: reason.clone(), time: None });
            locks.push(Lock::take(&path_of(workspace, sync), waiting).await?);
        }
        let shown = PassUnderWay { since: Timestamp::now(), activity: String::new() };
        let marker = Self { locks, shown: Mutex::new(shown) };
        marker.show("starting");
        Ok(marker)
    }

    /// Updates the activity that `status` shows.
    pub fn note(&self, event: &Event) {
        match event {
            Event::Phase(Phase::ReadingSource) | Event::Fetching { .. } | Event::Asking { .. } => {
                self.show("waiting for the source")
            }
            Event::Phase(Phase::ReadingTable) | Event::Reading { .. } => {
                self.show("reading the table")
            }
            Event::Applying { .. } => self.show("writing"),
            Event::Waiting { reason, .. } => self.show(&format!("waiting: {reason}")),
            Event::Note(_) => {}
        }
    }

    fn show(&self, activity: &str) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if shown.activity == activity {
            return;
        }
        activity.clone_into(&mut shown.activity);
        let text = serde_json::to_string(&*shown).unwrap_or_default();
        for lock in &self.locks {
            // The description is only for `status`, so failing to write it does not stop the pass.
            _ = lock.describe(&text);
        }
    }
}

impl Engine {
    pub(in crate::engine) fn pass_under_way(&self, sync: &SyncConfig) -> Option<PassUnderWay> {
        let text = Lock::holder(&path_of(&self.workspace, sync))?;
        // The description does not parse if it is read while the pass rewrites it.
        let unknown = |_| PassUnderWay { since: Timestamp::now(), activity: "at work".to_owned() };
        Some(serde_json::from_str(&text).unwrap_or_else(unknown))
    }
}

fn path_of(workspace: &Workspace, sync: &SyncConfig) -> PathBuf {
    workspace.state.join(format!("pass-{}.lock", workspace.number(sync)))
}
