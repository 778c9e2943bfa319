//! Runs a digest's watch whenever a batch, a deadline or a poll is due.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};
use triage_engine::config::DigestConfig;
use triage_engine::jobs::register_served_digest;
use triage_engine::jobs::watch::{WatchRequest, notify_watch_failure, run_watch};
use triage_engine::run::{Run, Trigger};

use crate::service::Service;
use crate::watch_inbox::WatchInbox;

/// The delay before a channel is fetched again for a message missing from history. It doubles
/// up to `MAX_UNREAD_RETRIES` times, after which a poll finds the message.
const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_UNREAD_RETRIES: u32 = 6;
/// The owners are notified of a failure that lasts this long.
const FAILURE_GRACE: Duration = Duration::from_secs(120);

impl Service {
    /// Runs until shutdown. For a digest without a watch, it only deletes the watch's cursors.
    pub(crate) async fn run_watch_loop(&self, digest: &DigestConfig) {
        let engine = &self.engine;
        register_served_digest(engine, digest).await;
        let (Some(config), Some(inbox)) = (&digest.watch, self.watches.get_inbox(&digest.name))
        else {
            if let Err(error) = engine.repositories.watches.delete_checkpoint(&digest.name).await {
                tracing::warn!(digest = digest.name, "Cannot delete the watch's cursors: {error}");
            }
            return;
        };
        let poll_interval = config.get_poll_interval().unsigned_abs();
        let (mut poll_at, mut is_first_run) = (Instant::now(), true);
        let (mut failing_since, mut failure_count, mut unread_count) = (None, 0, 0);
        while !engine.shutdown.is_cancelled() {
            if self.health.has_rejected_token() {
                engine.shutdown.run_until_cancelled(sleep(MIN_RETRY_DELAY)).await;
                continue;
            }
            let changes = inbox.take_due_changes();
            let is_poll =
                Instant::now() >= get_poll_time(inbox, poll_at, poll_interval, !changes.is_empty());
            let request =
                WatchRequest { enabled_at: self.created_at, changes, is_poll, is_first_run };
            let mut run = Run::start(&digest.name, Trigger::Watch, engine.clock.now());
            let report = run_watch(engine, &mut run, digest, &request).await;
            self.metrics.observe_watch_run(&digest.name, &report, engine.clock.now());

            if report.is_ranked {
                is_first_run = false;
                poll_at = if is_poll { Instant::now() + poll_interval } else { poll_at };
            } else {
                inbox.add_changes(request.changes, Duration::ZERO);
            }
            unread_count = if report.pending_changes.is_empty() { 0 } else { unread_count + 1 };
            if (1..=MAX_UNREAD_RETRIES).contains(&unread_count) {
                inbox.add_changes(
                    report.pending_changes,
                    compute_retry_delay(unread_count, poll_interval),
                );
            } else {
                unread_count = 0;
            }

            let mut deadline = report.next_deadline;
            if let Some(failure) = report.failure.filter(|_| !engine.shutdown.is_cancelled()) {
                tracing::error!(
                    digest = digest.name,
                    "The watch failed, and will retry: {}",
                    failure.message
                );
                self.health.request_token_check();
                if failing_since.get_or_insert_with(Instant::now).elapsed() >= FAILURE_GRACE {
                    notify_watch_failure(engine, digest, &failure).await;
                }
                failure_count += 1;
                let now = engine.clock.now();
                let retry_at = now + compute_retry_delay(failure_count, poll_interval);
                deadline = Some(
                    deadline.filter(|time| *time > now).map_or(retry_at, |time| time.min(retry_at)),
                );
            } else {
                (failing_since, failure_count) = (None, 0);
            }
            let wait = async {
                // Without a failure, another replica holds the lock.
                if !report.is_ranked {
                    return sleep(compute_retry_delay(failure_count, poll_interval)).await;
                }
                self.wait_for_work(inbox, poll_at, poll_interval, deadline).await;
            };
            engine.shutdown.run_until_cancelled(wait).await;
        }
    }

    async fn wait_for_work(
        &self,
        inbox: &WatchInbox,
        poll_at: Instant,
        poll_interval: Duration,
        deadline: Option<Timestamp>,
    ) {
        let to_instant = |time: Timestamp| {
            let delay = Duration::try_from(time.duration_since(self.engine.clock.now()))
                .unwrap_or_default();
            Instant::now() + delay.min(poll_interval * 2)
        };
        let deadline = deadline.map(to_instant);
        while !inbox.lock_pending().needs_refresh {
            let poll_at = get_poll_time(inbox, poll_at, poll_interval, false);
            let wake_at = deadline
                .into_iter()
                .chain(inbox.lock_pending().batch_due_at)
                .fold(poll_at, Ord::min);
            tokio::select! {
                biased;
                () = sleep_until(wake_at) => return,
                () = inbox.changed.notified() => {}
            }
        }
    }
}

/// A poll can be slow, so a pending batch defers it by up to another `poll_interval`.
fn get_poll_time(
    inbox: &WatchInbox,
    poll_at: Instant,
    poll_interval: Duration,
    has_changes: bool,
) -> Instant {
    let has_batch = has_changes || inbox.lock_pending().batch_due_at.is_some();
    if has_batch { poll_at + poll_interval } else { poll_at }
}

fn compute_retry_delay(attempt: u32, max_delay: Duration) -> Duration {
    (MIN_RETRY_DELAY * 2_u32.saturating_pow(attempt.saturating_sub(1))).min(max_delay)
}
