//! A bounded queue with its own concurrency limit, so that one kind of work cannot block another.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use triage_core::id::UserId;
use triage_core::text::format_count;

/// The number of users in the rate limiter above which idle entries are evicted.
const MAX_TRACKED_USERS: usize = 10_000;

pub struct QueueLimits {
    /// The maximum number of queued and running tasks.
    pub capacity: usize,
    pub worker_count: usize,
    /// Per-user token bucket: holds `burst` tokens and refills at this rate.
    pub requests_per_hour: u32,
    pub burst: u32,
}

pub struct WorkQueue {
    capacity: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    user_rate_limiter: DefaultKeyedRateLimiter<UserId>,
}

/// Why a request was not queued. The `Display` text is shown to the user.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("You have reached the per-user rate limit. Try again in {}.", format_count(round_up_to_minutes(.0), "minute"))]
    RateLimited(Duration),
    #[error("Too many requests are waiting. Try again in a few minutes.")]
    QueueFull,
}

fn round_up_to_minutes(duration: &Duration) -> usize {
    (duration.as_secs() as usize).div_ceil(60).max(1)
}

/// Reserves queue capacity until it is dropped.
pub struct QueuePermit {
    _permit: OwnedSemaphorePermit,
    workers: Arc<Semaphore>,
}

impl WorkQueue {
    pub fn new(limits: QueueLimits) -> Self {
        let to_non_zero = |limit| NonZeroU32::new(limit).expect("limits are positive");
        let quota = Quota::per_hour(to_non_zero(limits.requests_per_hour))
            .allow_burst(to_non_zero(limits.burst));
        Self {
            capacity: Arc::new(Semaphore::new(limits.capacity)),
            workers: Arc::new(Semaphore::new(limits.worker_count)),
            user_rate_limiter: RateLimiter::keyed(quota),
        }
    }

    /// Reserves capacity for one task. A request rejected by a full queue does not count against
    /// the rate limit of `user`.
    pub fn acquire_permit(&self, user: Option<&UserId>) -> Result<QueuePermit, Rejection> {
        let permit = self.capacity.clone().try_acquire_owned().map_err(|_| Rejection::QueueFull)?;
        if self.user_rate_limiter.len() > MAX_TRACKED_USERS {
            self.user_rate_limiter.retain_recent();
        }
        if let Some(Err(not_until)) = user.map(|user| self.user_rate_limiter.check_key(user)) {
            return Err(Rejection::RateLimited(
                not_until.wait_time_from(self.user_rate_limiter.clock().now()),
            ));
        }
        Ok(QueuePermit { _permit: permit, workers: self.workers.clone() })
    }
}

impl QueuePermit {
    /// Waits for a worker, and then runs `work`.
    pub async fn run_work<T>(self, work: impl Future<Output = T>) -> T {
        let _worker = self.workers.acquire().await;
        work.await
    }
}
