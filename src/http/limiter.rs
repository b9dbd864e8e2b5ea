//! Spaces out the calls to one base, however many tasks make them.
//!
//! A general rate limiter does not fit: a 429 has to pause the callers who are already waiting.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};
use crate::model::Address;

/// The least gap after the server has complained, whatever the config asks for.
const GAP_AFTER_COMPLAINT: Duration = Duration::from_millis(250);
/// The most that complaints can make it, since the other callers may be the ones at fault.
const SLOWEST_GAP: Duration = Duration::from_secs(1);
/// After so many turns with no complaint, the pace quickens by a step.
const CALM_PERMITS: usize = 300;

/// The limiter of each base. Engines that share this keep one pace.
#[derive(Clone, Default)]
pub struct Limiters(Arc<Mutex<HashMap<Address, Arc<Limiter>>>>);

impl Limiters {
    /// A limiter that was closed is opened again, since the server's quota may have been renewed.
    pub fn of(&self, address: &Address) -> Arc<Limiter> {
        let mut limiters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let limiter = limiters.entry(address.clone()).or_default();
        limiter.state().closed = None;
        Arc::clone(limiter)
    }
}

pub struct Limiter {
    /// Fair, so that turns are given in the order in which they were asked for.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_permit: Instant,
    paused_until: Instant,
    least_gap: Duration,
    calm_permits: usize,
    back_offs: usize,
    closed: Option<Error>,
}

/// The right to make one call, now.
#[must_use]
pub struct Permit {
    given_at: Instant,
    gap: Duration,
}

impl Permit {
    /// The time between two turns at the present pace.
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
            least_gap: Duration::ZERO,
            calm_permits: 0,
            back_offs: 0,
            closed: None,
        };
        Self { queue: tokio::sync::Mutex::default(), state: Mutex::new(state) }
    }
}

impl Limiter {
    /// Waits for a turn, after which the next comes no sooner than `gap`. Safe to cancel.
    pub async fn permit(&self, gap: Duration) -> Result<Permit> {
        let _first_in_line = self.queue.lock().await;
        loop {
            let due = {
                let mut state = self.state();
                state.closed.clone().map_or(Ok(()), Err)?;
                let (now, due) = (Instant::now(), state.next_permit.max(state.paused_until));
                if now >= due {
                    let gap = gap.max(state.least_gap);
                    state.next_permit = now + gap;
                    state.calm_permits += 1;
                    if state.calm_permits.is_multiple_of(CALM_PERMITS) {
                        state.least_gap = state.least_gap.mul_f64(0.8);
                    }
                    return Ok(Permit { given_at: now, gap });
                }
                due
            };
            sleep_until(due).await;
        }
    }

    /// The permit of a call that has just waited in [`Self::permit`].
    pub fn granted(&self, gap: Duration) -> Permit {
        Permit { given_at: Instant::now(), gap: gap.max(self.state().least_gap) }
    }

    /// Stops every caller for `time`.
    pub fn pause(&self, time: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Instant::now() + time);
    }

    /// The call of `turn` came too fast: pauses for `time` and slows the pace. Returns
    /// whether that is news, since the calls that were in flight together are refused together.
    pub fn back_off(&self, permit: &Permit, time: Duration) -> bool {
        let is_news = {
            let mut state = self.state();
            state.least_gap = state
                .least_gap
                .max(permit.gap.mul_f64(1.5))
                .clamp(GAP_AFTER_COMPLAINT, SLOWEST_GAP);
            state.calm_permits = 0;
            let is_news = permit.given_at >= state.paused_until;
            state.back_offs += usize::from(is_news);
            is_news
        };
        self.pause(time);
        is_news
    }

    pub fn back_offs(&self) -> usize {
        self.state().back_offs
    }

    /// Refuses every permit with `error`, until [`Limiters::of`] hands the limiter out again.
    pub fn close(&self, error: Error) {
        self.state().closed = Some(error);
    }

    /// Waits out the last call's gap, so that a process that starts next keeps the pace.
    pub async fn drain(&self) {
        let due = self.state().next_permit.min(Instant::now() + GAP_AFTER_COMPLAINT);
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

    async fn turns_at(limiter: &Limiter, start: Instant, callers: usize) -> Vec<u128> {
        let turns = join_all((0..callers).map(|_| limiter.permit(GAP))).await;
        turns.into_iter().map(|permit| (permit.unwrap().given_at - start).as_millis()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_one_pace_with_no_burst_after_a_rest() {
        let limiter = Limiter::default();
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert_eq!(turns_at(&limiter, Instant::now(), 4).await, [0, 200, 400, 600]);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_refused_together_pause_everyone_and_slow_the_pace_once() {
        let limiter = Limiter::default();
        let (first, second) =
            (limiter.permit(GAP).await.unwrap(), limiter.permit(GAP).await.unwrap());
        let start = Instant::now();
        assert!(limiter.back_off(&first, Duration::from_secs(30)));
        assert!(!limiter.back_off(&second, Duration::from_secs(30)));
        assert_eq!(turns_at(&limiter, start, 3).await, [30_000, 30_300, 30_600]);
    }

    #[tokio::test(start_paused = true)]
    async fn many_complaints_do_not_slow_the_pace_without_end_or_for_good() {
        let limiter = Limiter::default();
        for _ in 0..20 {
            limiter.back_off(&limiter.permit(GAP).await.unwrap(), Duration::ZERO);
        }
        assert_eq!(limiter.permit(GAP).await.unwrap().gap(), SLOWEST_GAP);
        turns_at(&limiter, Instant::now(), CALM_PERMITS * 8).await;
        assert_eq!(limiter.permit(GAP).await.unwrap().gap(), GAP);
    }
}
