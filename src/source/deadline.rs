//! The limit on how long a source may take, however steadily it sends.

use std::time::Duration;

use jiff::SignedDuration;

use crate::config::Source;
use crate::error::{Error, Result};

/// Drops `read` once the source's deadline has passed.
pub async fn within_deadline<T>(
    source: &Source,
    read: impl Future<Output = Result<T>>,
) -> Result<T> {
    let deadline = source.deadline();
    tokio::time::timeout(deadline, read).await.unwrap_or_else(|_| {
        let deadline = SignedDuration::try_from(deadline).unwrap_or(SignedDuration::MAX);
        Err(Error::new(format!("the source was not read within its `deadline` of {deadline:#}"))
            .hint("check what it waits for, or raise `deadline` among the source's settings"))
    })
}

/// `None` if `work` did not end within `timeout`.
pub async fn within_timeout<T>(
    timeout: Option<Duration>,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::time::timeout(timeout.unwrap_or(Duration::MAX), work).await.ok()
}
