//! Posts each digest's service figures at the slots of `weekly_schedule`.

use jiff::{SignedDuration, Timestamp};
use triage_core::schedule::Schedule;
use triage_engine::config::DigestConfig;
use triage_engine::error::{Result, catch_panic};
use triage_engine::jobs::post_weekly_figures;

use crate::service::Service;

const RETRY_DELAY: SignedDuration = SignedDuration::from_mins(5);

impl Service {
    /// After downtime, posts only the latest slot.
    pub(crate) async fn run_weekly_schedule(&self, digest: &DigestConfig) {
        let Some(schedule) = &digest.weekly_schedule else { return };
        let started_at = self.engine.clock.now();
        loop {
            let now = self.engine.clock.now();
            let mut wake_time = schedule.find_next_slot(now).unwrap_or(Timestamp::MAX);
            if let Err(error) =
                catch_panic(self.post_due_figures(digest, schedule, started_at)).await
            {
                tracing::error!(digest = digest.name, "Cannot post the service figures: {error}");
                wake_time = wake_time.min(now + RETRY_DELAY);
            }
            let sleep = self.sleep_during_period(now..wake_time);
            if self.engine.shutdown.run_until_cancelled(sleep).await.is_none() {
                return;
            }
        }
    }

    async fn post_due_figures(
        &self,
        digest: &DigestConfig,
        schedule: &Schedule,
        started_at: Timestamp,
    ) -> Result<()> {
        let statuses = &self.engine.repositories.statuses;
        // A new `weekly_schedule` takes effect at its next slot.
        let initialize = statuses.update_status(&digest.name, |status| {
            status.figures_slot.get_or_insert(started_at);
        });
        initialize.await?;
        let processed_slot = statuses.get_status(&digest.name).await?.figures_slot;
        match schedule.find_latest_slot(self.engine.clock.now()) {
            Some(slot) if Some(slot) > processed_slot => {
                post_weekly_figures(&self.engine, digest, slot).await
            }
            _ => Ok(()),
        }
    }
}
