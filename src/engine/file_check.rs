//! Nothing is applied from a file that changed while it was planned: it may have been half written.

use std::time::Duration;

use tokio::time::Instant;

use super::connection::Connection;
use super::session::Session;
use super::sources::fetch_outside;
use crate::connectors::SourceData;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Event, Phase, SyncPlan};

/// Time for a source that is being written to change.
pub const BETWEEN_READS: Duration = Duration::from_secs(1);

pub struct FirstRead {
    digest: blake3::Hash,
    ended_at: Instant,
    may_be_cut: bool,
}

impl FirstRead {
    pub fn of(fetched: &SourceData) -> Self {
        Self {
            digest: fetched.digest(),
            ended_at: Instant::now(),
            may_be_cut: fetched.may_be_cut(),
        }
    }

    /// Reads the file again, and fails if it differs. It gives up the locks if it has to wait.
    pub async fn confirm(
        &self,
        session: &Session<'_>,
        connection: &Connection<'_>,
        plan: &SyncPlan,
        is_unattended: bool,
    ) -> Result<()> {
        let Some(path) = &connection.parsed.source_info.file else { return Ok(()) };
        let metadata = path.metadata().ok();
        let is_pipe = metadata.as_ref().is_some_and(|metadata| !metadata.is_file());
        // Such as `/dev/stdin`. Unlike a named pipe, nothing can write it a second time.
        if is_pipe && path.starts_with("/dev") {
            return Ok(());
        }
        let age = metadata.and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        let is_fresh = age.is_none_or(|age| age < BETWEEN_READS);
        // Half of a file does harm only if records go, or if its last row is cut.
        let is_risky = plan.removes_missing() || (self.may_be_cut && is_fresh && !is_pipe);

        if is_unattended && is_risky {
            session.unlock();
            (session.engine.events)(Event::Phase(Phase::ReadingSource));
            tokio::time::sleep_until(self.ended_at + BETWEEN_READS).await;
        } else if is_pipe {
            return Ok(());
        }
        let second = fetch_outside(connection.parsed, &[], &session.engine.events).await;
        if second.map_err(|error| error.within("on the second read"))?.digest() == self.digest {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} changed while it was in use, so nothing of it is applied",
            path.display()
        ))
        .hint("run again once it is written; best write it under another name, and then rename it")
        .of_kind(ErrorKind::SourceChanged))
    }
}
