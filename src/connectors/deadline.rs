//! The limit on how long a source may take, however steadily it sends.

use std::time::Duration;

use jiff::SignedDuration;

use crate::error::{Error, Result};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);

/// A source's deadline, from its two settings. The default never cuts a `timeout_ms` short.
pub fn deadline_of(deadline: Option<Duration>, timeout: Option<Duration>) -> Duration {
    deadline.unwrap_or(DEFAULT_DEADLINE.max(timeout.unwrap_or_default()))
}

/// Drops `read` once the deadline has passed.
pub async fn within_deadline<T>(
    deadline: Duration,
    read: impl Future<Output = Result<T>>,
) -> Result<T> {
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
