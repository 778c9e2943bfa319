//! Posts each digest at its scheduled slots. One digest covers all missed slots.

use std::time::Duration;

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::id::compute_fingerprint;

use crate::service::Service;
use triage_engine::config::DigestConfig;
use triage_engine::error::Error;
use triage_engine::jobs::{notify_delivery_error, publish_digest};
use triage_engine::run::{Outcome, Run, RunId, RunSummary, Trigger};
use triage_slack::client::CallPriority;

/// Timers pause while the machine is suspended, so the wall clock is polled at this interval.
const CLOCK_POLL_INTERVAL: Duration = Duration::from_secs(30);
const MIN_RETRY_DELAY: Duration = Duration::from_secs(15);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30 * 60);
const MAX_MISSED_ROWS: usize = 2_000;

impl Service {
    pub(crate) async fn run_schedule(&self, digest: &DigestConfig) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_RETRY_DELAY)
            .with_max_delay(MAX_RETRY_DELAY)
            .without_max_times();
        let mut retry_delays = backoff.build();
        if let Some(next) = digest.schedule.find_next_slot(self.engine.clock.now()) {
            tracing::info!(
                digest = digest.name,
                "The next slot is {}",
                next.to_zoned_datetime(digest.zone.clone())
            );
        }
        let mut processed_until = self.engine.clock.now();
        loop {
            if self
                .engine
                .shutdown
                .run_until_cancelled(self.health.wait_for_valid_token())
                .await
                .is_none()
            {
                return;
            }
            let started = self.engine.clock.now();
            let mut wake_time = digest.schedule.find_next_slot(started).unwrap_or(Timestamp::MAX);
            match self.post_due_slot(digest, processed_until, started).await {
                Ok(()) => (retry_delays, processed_until) = (backoff.build(), started),
                Err(error) => {
                    tracing::error!(digest = digest.name, "{error:#}");
                    self.health.request_token_check();
                    if let Some(error) =
                        error.downcast_ref().filter(|error| Error::is_store_error(error))
                    {
                        notify_delivery_error(&self.engine, digest, error).await;
                    }
                    wake_time = wake_time.min(
                        self.engine.clock.now() + retry_delays.next().unwrap_or(MAX_RETRY_DELAY),
                    );
                }
            }
            tokio::select! {
                biased;
                () = self.engine.shutdown.cancelled() => return,
                () = self.sleep_during_period(started..wake_time) => {}
            }
        }
    }

    /// Sleeps until the wall clock is outside `period`, in either direction.
    pub(crate) async fn sleep_during_period(&self, period: std::ops::Range<Timestamp>) {
        loop {
            let now = self.engine.clock.now();
            if !period.contains(&now) {
                return;
            }
            tokio::time::sleep(
                period.end.duration_since(now).unsigned_abs().min(CLOCK_POLL_INTERVAL),
            )
            .await;
        }
    }

    /// Posts the latest due slot, if any. `processed_until` is the time up to which this process
    /// has handled its slots, or its start time.
    async fn post_due_slot(
        &self,
        digest: &DigestConfig,
        processed_until: Timestamp,
        now: Timestamp,
    ) -> Result<()> {
        let stored_until = match self
            .engine
            .repositories
            .statuses
            .get_status(&digest.name)
            .await?
            .schedule_progress
        {
            Some((schedule, time)) if schedule == digest.schedule_fingerprint && time <= now => {
                time
            }
            // For a new digest, or after a schedule change or a backward clock jump, the next slot
            // is the first. A replica with a different schedule or clock must not cause this
            // replica to skip a slot.
            _ => {
                self.mark_slots_processed(digest, processed_until.min(now)).await?;
                processed_until.min(now)
            }
        };
        let Some(slot) = digest.schedule.find_latest_slot(now).filter(|slot| *slot > stored_until)
        else {
            return Ok(());
        };
        self.log_missed_slots(digest, stored_until, slot).await?;

        self.yield_to_prefetching_replica().await;
        let mut run = Run::start(&digest.name, Trigger::Schedule, now);
        let publish = publish_digest(&self.engine, &mut run, digest, DeliveryTrigger::Slot(slot));
        let report = CallPriority::Scheduled.run_work(publish).await;
        self.metrics.observe_run(&report.to_summary(&run));
        match report.outcome {
            Outcome::Failed => bail!(
                "Run {} failed, and will be retried: {}",
                run.id,
                report.error.unwrap_or_default()
            ),
            _ => self.mark_slots_processed(digest, slot).await,
        }
    }

    /// Logs the slots between `after` and `slot` as missed, except those that `run` already posted.
    async fn log_missed_slots(
        &self,
        digest: &DigestConfig,
        after: Timestamp,
        slot: Timestamp,
    ) -> Result<()> {
        let before_slot = slot - SignedDuration::from_secs(1);
        let skipped: Vec<Timestamp> =
            digest.schedule.iter_slots(after, before_slot).take(MAX_MISSED_ROWS).collect();
        let mut summaries = Vec::new();
        for missed in skipped {
            if self
                .engine
                .repositories
                .deliveries
                .get_state(&IdempotencyKey::new(&digest.name, DeliveryTrigger::Slot(missed)))
                .await?
                .is_sendable()
            {
                // The id is deterministic, so that replicas and retries write a single ledger row.
                let run = RunId::new(missed, &compute_fingerprint(&[&digest.name]));
                summaries.push(RunSummary {
                    run,
                    ..Run::start(&digest.name, Trigger::Schedule, missed)
                        .to_summary(Outcome::Missed, None)
                });
            }
        }
        if !summaries.is_empty() {
            tracing::warn!(
                digest = digest.name,
                slots = summaries.len(),
                "Slots were missed, and one digest will cover them"
            );
            self.engine.repositories.ledger.write_runs(&summaries).await?;
        }
        Ok(())
    }

    async fn mark_slots_processed(&self, digest: &DigestConfig, until: Timestamp) -> Result<()> {
        let scheduled = Some((digest.schedule_fingerprint.clone(), until));
        self.engine
            .repositories
            .statuses
            .update_status(&digest.name, |status| {
                status.schedule_progress = scheduled.clone();
                status.first_served_at.get_or_insert(until);
            })
            .await?;
        Ok(())
    }
}
