//! Spaces out the calls to one base, however many tasks make them.
//!
//! A general rate limiter does not fit: a 429 has to pause the callers who are already waiting.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};
use crate::model::Address;

/// The minimum gap between calls after the server has reported its rate limit, whatever the config says.
const MIN_GAP_AFTER_RATE_LIMIT: Duration = Duration::from_millis(250);
/// Rate limit responses never widen the gap beyond this, since other clients of the base may be causing them.
const MAX_GAP_AFTER_RATE_LIMIT: Duration = Duration::from_secs(1);
/// After this many permits without a rate limit response, the gap shrinks by one step.
const PERMITS_BEFORE_SPEEDUP: usize = 300;

/// The limiter of each base. Engines that share a `Limiters` share each base's rate limit.
#[derive(Clone, Default)]
pub struct Limiters(Arc<Mutex<HashMap<Address, Arc<Limiter>>>>);

impl Limiters {
    /// Returns the limiter for `address`. A closed limiter is reopened, since the server's quota may have been renewed.
    pub fn of(&self, address: &Address) -> Arc<Limiter> {
        let mut limiters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let limiter = limiters.entry(address.clone()).or_default();
        limiter.state().closed = None;
        Arc::clone(limiter)
    }
}

pub struct Limiter {
    /// Tokio's mutex is fair, so permits are granted in the order in which they were requested.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_permit: Instant,
    paused_until: Instant,
    /// The gap that rate limit responses have imposed. It applies if the caller's own gap is shorter.
    min_gap: Duration,
    /// The number of permits granted since the last rate limit response.
    permits_since_rate_limit: usize,
    back_offs: usize,
    /// If set, every permit is refused with this error.
    closed: Option<Error>,
}

/// The right to make one call, now.
#[must_use]
pub struct Permit {
    granted_at: Instant,
    gap: Duration,
}

impl Permit {
    /// The current time between two permits.
    pub fn gap(&self) -> Duration {
        self.gap
    }
}

impl Default for Limiter {
    fn default() -> Self {
        let now = Instant::now();
        let state = State {
            next_permit: now,
            paused_until: now,
            min_gap: Duration::ZERO,
            permits_since_rate_limit: 0,
            back_offs: 0,
            closed: None,
        };
        Self { queue: tokio::sync::Mutex::default(), state: Mutex::new(state) }
    }
}

impl Limiter {
    /// Waits for a permit. The next permit is granted no sooner than `gap` after this one. Safe to cancel.
    pub async fn permit(&self, gap: Duration) -> Result<Permit> {
        let _first_in_line = self.queue.lock().await;
        loop {
            let due = {
                let mut state = self.state();
                if let Some(error) = &state.closed {
                    return Err(error.clone());
                }
                let now = Instant::now();
                let due = state.next_permit.max(state.paused_until);
                if now >= due {
                    let gap = gap.max(state.min_gap);
                    state.next_permit = now + gap;
                    state.permits_since_rate_limit += 1;
                    if state.permits_since_rate_limit.is_multiple_of(PERMITS_BEFORE_SPEEDUP) {
                        state.min_gap = state.min_gap.mul_f64(0.8);
                    }
                    return Ok(Permit { granted_at: now, gap });
                }
                due
            };
            sleep_until(due).await;
        }
    }

    /// Returns a permit without waiting, for a caller that has just waited in [`Self::permit`].
    pub fn granted(&self, gap: Duration) -> Permit {
        Permit { granted_at: Instant::now(), gap: gap.max(self.state().min_gap) }
    }

    /// Stops every caller for `time`.
    pub fn pause(&self, time: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Instant::now() + time);
    }

    /// Records that the call made with `permit` hit the rate limit: pauses for `time` and widens the gap.
    /// Returns whether this starts a new pause. Calls that were in flight together are refused together, and
    /// only the first of them counts.
    pub fn back_off(&self, permit: &Permit, time: Duration) -> bool {
        let is_new_pause = {
            let mut state = self.state();
            state.min_gap = state
                .min_gap
                .max(permit.gap.mul_f64(1.5))
                .clamp(MIN_GAP_AFTER_RATE_LIMIT, MAX_GAP_AFTER_RATE_LIMIT);
            state.permits_since_rate_limit = 0;
            let is_new_pause = permit.granted_at >= state.paused_until;
            state.back_offs += usize::from(is_new_pause);
            is_new_pause
        };
        self.pause(time);
        is_new_pause
    }

    pub fn back_offs(&self) -> usize {
        self.state().back_offs
    }

    /// Refuses every permit with `error`, until [`Limiters::of`] hands the limiter out again.
    pub fn close(&self, error: Error) {
        self.state().closed = Some(error);
    }

    /// Waits until the last call's gap has passed, so that a process that starts next stays within the rate limit.
    pub async fn drain(&self) {
        let due = self.state().next_permit.min(Instant::now() + MIN_GAP_AFTER_RATE_LIMIT);
        if due > Instant::now() {
            sleep_until(due).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    const GAP: Duration = Duration::from_millis(200);

    async fn permit_times(limiter: &Limiter, start: Instant, callers: usize) -> Vec<u128> {
        let permits = join_all((0..callers).map(|_| limiter.permit(GAP))).await;
        permits.into_iter().map(|permit| (permit.unwrap().granted_at - start).as_millis()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_one_pace_with_no_burst_after_a_rest() {
        let limiter = Limiter::default();
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert_eq!(permit_times(&limiter, Instant::now(), 4).await, [0, 200, 400, 600]);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_refused_together_pause_everyone_and_slow_the_pace_once() {
        let limiter = Limiter::default();
        let (first, second) =
            (limiter.permit(GAP).await.unwrap(), limiter.permit(GAP).await.unwrap());
        let start = Instant::now();
        assert!(limiter.back_off(&first, Duration::from_secs(30)));
        assert!(!limiter.back_off(&second, Duration::from_secs(30)));
        assert_eq!(permit_times(&limiter, start, 3).await, [30_000, 30_300, 30_600]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_slowdown_after_many_rate_limits_is_bounded_and_temporary() {
        let limiter = Limiter::default();
        for _ in 0..20 {
            limiter.back_off(&limiter.permit(GAP).await.unwrap(), Duration::ZERO);
        }
        assert_eq!(limiter.permit(GAP).await.unwrap().gap(), MAX_GAP_AFTER_RATE_LIMIT);
        permit_times(&limiter, Instant::now(), PERMITS_BEFORE_SPEEDUP * 8).await;
        assert_eq!(limiter.permit(GAP).await.unwrap().gap(), GAP);
    }
}
