//! Client-side rate limiting, on tokio's clock.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::time::{Instant, sleep, sleep_until};

use super::{ApiError, CallPriority, Method};

/// One minute plus a margin of one second, since Slack counts a call on arrival.
const RATE_LIMIT_PERIOD: Duration = Duration::from_secs(61);
/// A longer `Retry-After` fails the call instead of stalling the run.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// The upper bound applied to `Retry-After`.
const MAX_PAUSE: Duration = Duration::from_secs(3600);

struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

type TokenBucket = RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>;

/// Allows at most `n` calls in any period, with a burst size of `n`.
///
/// A single token bucket of capacity `n` refills during a burst, and allows nearly `2n` calls in
/// its first period. This limiter uses `n` buckets of one call per period, in round-robin order.
pub(crate) struct SlidingWindowLimiter(tokio::sync::Mutex<VecDeque<TokenBucket>>);

impl SlidingWindowLimiter {
    pub fn new(max_calls: usize, period: Duration) -> Self {
        let quota = Quota::with_period(period).expect("period must be nonzero");
        let create_bucket = |_| RateLimiter::direct_with_clock(quota, TokioClock(Instant::now()));
        Self(tokio::sync::Mutex::new((0..max_calls).map(create_bucket).collect()))
    }

    pub async fn acquire_permit(&self) {
        let mut buckets = self.0.lock().await;
        while let Err(not_until) = buckets[0].check() {
            sleep(not_until.wait_time_from(buckets[0].clock().now())).await;
        }
        buckets.rotate_left(1);
    }
}

/// The rate limit of one method and any `Retry-After` pause, shared by all of its callers.
pub(super) struct MethodRateLimiter {
    method: Method,
    limiter: SlidingWindowLimiter,
    /// Acquired before `limiter`, so that part of it always remains for a higher priority.
    scheduled_limiter: SlidingWindowLimiter,
    background_limiter: SlidingWindowLimiter,
    background_queue: tokio::sync::Mutex<()>,
    /// Locked while waiting, so that the end of a pause releases no more calls than `limiter`
    /// allows.
    queue: tokio::sync::Mutex<()>,
    pause_state: Mutex<PauseState>,
}

#[derive(Default)]
struct PauseState {
    until: Option<Instant>,
    successes_since_pause: usize,
    /// Consecutive long pauses that followed only one or two successful calls, which indicates the
    /// rate limit for non-Marketplace apps.
    consecutive_early_pauses: usize,
}

impl MethodRateLimiter {
    pub fn new(method: Method) -> Self {
        let create_limiter = |max_calls| SlidingWindowLimiter::new(max_calls, RATE_LIMIT_PERIOD);
        let limit = method.calls_per_minute;
        Self {
            method,
            limiter: create_limiter(limit),
            scheduled_limiter: create_limiter(CallPriority::Scheduled.get_limit(limit)),
            background_limiter: create_limiter(CallPriority::Background.get_limit(limit)),
            background_queue: Default::default(),
            queue: Default::default(),
            pause_state: Default::default(),
        }
    }

    pub async fn acquire_permit(&self) -> Result<(), ApiError> {
        let priority = CallPriority::get_current().filter(|_| !self.method.is_shared_listing());
        if let Some(priority) = priority {
            // A call that must fail does not wait for a permit first.
            self.get_pause_end()?;
            if priority == CallPriority::Background {
                let _background_guard = self.background_queue.lock().await;
                self.background_limiter.acquire_permit().await;
                // `scheduled_limiter` is FIFO, so at most one background call is queued before a
                // digest's calls.
                self.scheduled_limiter.acquire_permit().await;
            } else {
                self.scheduled_limiter.acquire_permit().await;
            }
        }
        let _queue_guard = self.queue.lock().await;
        loop {
            while let Some(until) = self.get_pause_end()? {
                sleep_until(until).await;
            }
            self.limiter.acquire_permit().await;
            if self.get_pause_end()?.is_none() {
                return Ok(());
            }
        }
    }

    pub fn record_success(&self) {
        let mut pause = self.lock_pause_state();
        pause.successes_since_pause += 1;
        if pause.successes_since_pause > 2 {
            pause.consecutive_early_pauses = 0;
        }
    }

    pub fn record_rate_limit(&self, retry_after: Duration) {
        let (mut pause, now) = (self.lock_pause_state(), Instant::now());
        // Concurrent 429 responses count as one.
        if pause.until.is_none_or(|until| until <= now) {
            if (1..=2).contains(&pause.successes_since_pause)
                && retry_after >= RATE_LIMIT_PERIOD / 3
            {
                pause.consecutive_early_pauses += 1;
            }
            pause.successes_since_pause = 0;
        }
        pause.until = pause.until.max(Some(now + retry_after.min(MAX_PAUSE)));
    }

    /// Returns the end of the current pause. Fails if the remaining time exceeds `MAX_WAIT` or the
    /// non-Marketplace rate limit was detected.
    fn get_pause_end(&self) -> Result<Option<Instant>, ApiError> {
        let (pause, now, method) = (self.lock_pause_state(), Instant::now(), self.method.name);
        let has_non_marketplace_limit = [Method::HISTORY, Method::REPLIES].contains(&self.method);
        match pause.until.filter(|until| *until > now) {
            Some(_) if has_non_marketplace_limit && pause.consecutive_early_pauses >= 2 => {
                Err(ApiError::NonMarketplaceRateLimit { method })
            }
            Some(until) if until - now > MAX_WAIT => {
                Err(ApiError::RateLimited { method, retry_after: until - now })
            }
            until => Ok(until),
        }
    }

    fn lock_pause_state(&self) -> MutexGuard<'_, PauseState> {
        self.pause_state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
