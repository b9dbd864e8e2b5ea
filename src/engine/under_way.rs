//! Marks a pass that is under way, so that the next one waits for it and `status` can say what it does.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::lock::Lock;
use crate::config::SyncConfig;
use crate::error::Result;
use crate::model::{Event, Phase};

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
    pub async fn take(engine: &Engine) -> Result<Self> {
        let mut syncs: Vec<&SyncConfig> = engine.syncs().collect();
        syncs.sort_by_key(|sync| engine.number(sync));
        let mut locks = Vec::new();
        for sync in syncs {
            let reason = format!("an earlier pass of {} is still under way", sync.name);
            let waiting = |_: &str| (engine.events)(Event::Waiting { reason: &reason, time: None });
            locks.push(Lock::take(&path_of(engine, sync), waiting).await?);
        }
        let shown = PassUnderWay { since: Timestamp::now(), activity: String::new() };
        let marker = Self { locks, shown: Mutex::new(shown) };
        marker.show("starting");
        Ok(marker)
    }

    pub fn note(&self, event: Event<'_>) {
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
            // The text only informs, and is no reason to stop a pass.
            _ = lock.describe(&text);
        }
    }
}

impl Engine {
    pub(super) fn pass_under_way(&self, sync: &SyncConfig) -> Option<PassUnderWay> {
        let text = Lock::holder(&path_of(self, sync))?;
        // The text may be read while it is replaced.
        let unknown = |_| PassUnderWay { since: Timestamp::now(), activity: "at work".to_owned() };
        Some(serde_json::from_str(&text).unwrap_or_else(unknown))
    }
}

fn path_of(engine: &Engine, sync: &SyncConfig) -> PathBuf {
    engine.state.join(format!("pass-{}.lock", engine.number(sync)))
}
