//! Nothing is applied from a file that changed while it was being planned, since it may have been half written.

use std::time::Duration;

use tokio::time::Instant;

use super::read_unconnected;
use crate::connectors::SourceData;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Event, Phase, SyncPlan};
use crate::session::{Connection, Session};

/// How long to wait before a second read, so that a source that is being written has time to change.
pub const BETWEEN_READS: Duration = Duration::from_secs(1);

pub struct FirstRead {
    digest: blake3::Hash,
    ended_at: Instant,
    may_be_cut: bool,
}

impl FirstRead {
    pub fn of(data: &SourceData) -> Self {
        Self { digest: data.digest(), ended_at: Instant::now(), may_be_cut: data.may_be_cut() }
    }

    /// Reads the file again, and fails if it differs. If it has to wait first, it releases the session's locks.
    pub async fn confirm(
        &self,
        session: &Session,
        connection: &Connection,
        plan: &SyncPlan,
        is_unattended: bool,
    ) -> Result<()> {
        let Some(path) = &connection.sync.source_info.file else { return Ok(()) };
        let metadata = path.metadata().ok();
        let is_pipe = metadata.as_ref().is_some_and(|metadata| !metadata.is_file());
        // Such as `/dev/stdin`. Unlike a named pipe, it cannot be written a second time.
        if is_pipe && path.starts_with("/dev") {
            return Ok(());
        }
        let age = metadata.and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        let is_fresh = age.is_none_or(|age| age < BETWEEN_READS);
        // Half of a file does harm only if records are removed, or if its last row is cut.
        let is_risky = plan.removes_missing() || (self.may_be_cut && is_fresh && !is_pipe);
        if is_unattended && is_risky {
            session.unlock();
            session.workspace.report(Event::Phase(Phase::ReadingSource));
            tokio::time::sleep_until(self.ended_at + BETWEEN_READS).await;
        } else if is_pipe {
            return Ok(());
        }

        let second =
            read_unconnected(&connection.sync, &[], &session.workspace.options.events).await;
        if second.map_err(|error| error.within("on the second read"))?.digest() == self.digest {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} changed while it was in use, so nothing from it is applied",
            path.display()
        ))
        .hint("run again once the file is complete; to avoid this, write it under another name and then rename it")
        .of_kind(ErrorKind::SourceChanged))
    }
}
