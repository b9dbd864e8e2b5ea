//! The one retry loop. Each caller brings its own rule for which results are worth another attempt.

use std::time::Duration;

use tokio::time::Instant;

/// Repeats `attempt` for as long as `wait_after` returns a time to wait, and returns the last result.
/// From the second attempt on, `attempt` is given the previous result.
///
/// Use it only for calls that do no harm if they are repeated.
pub async fn retry<T, F: Future<Output = T>>(
    mut attempt: impl FnMut(Option<T>) -> F,
    mut wait_after: impl FnMut(&T) -> Option<Duration>,
) -> T {
    let mut previous = None;
    loop {
        let result = attempt(previous).await;
        let Some(wait) = wait_after(&result) else { return result };
        previous = Some(result);
        tokio::time::sleep(wait).await;
    }
}

/// Waits that double from 0.1 s to 5 s, until a deadline.
pub struct Backoff {
    deadline: Instant,
    next: Duration,
}

impl Backoff {
    pub fn lasting(total: Duration) -> Self {
        Self { deadline: Instant::now() + total, next: Duration::from_millis(100) }
    }

    /// Moves the deadline to `total` from now.
    pub fn extend(&mut self, total: Duration) {
        self.deadline = Instant::now() + total;
    }

    /// `None` once the deadline has passed. `retry_after` is the wait that the server asked for.
    pub fn next_wait(&mut self, retry_after: Option<Duration>) -> Option<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let wait = retry_after.unwrap_or_default().max(self.next).min(left);
        self.next = (self.next * 2).min(Duration::from_secs(5));
        (!left.is_zero()).then_some(wait)
    }

    /// Sleeps for the next wait. Returns false, at once, if the deadline has passed.
    pub async fn sleep(&mut self, retry_after: Option<Duration>) -> bool {
        let Some(wait) = self.next_wait(retry_after) else { return false };
        tokio::time::sleep(wait).await;
        true
    }
}
