//! `/triage status`: reports the last and next run of each digest, and the state of its watch.

use std::fmt::Write;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use triage_core::id::UserId;
use triage_core::text::{format_count, format_usd};

use crate::service::Service;
use triage_engine::config::DigestConfig;
use triage_engine::stages::{can_open_channel, resolve_destination};

/// A watch that has fetched nothing for this many poll intervals is reported as stalled.
const MAX_IDLE_POLL_COUNT: i32 = 15;
const POST_COUNT_PERIOD: SignedDuration = SignedDuration::from_hours(24);

impl Service {
    pub(crate) async fn format_status(&self, user: &UserId) -> Result<String> {
        let (engine, mut text) = (&self.engine, String::new());
        for digest in &engine.config.digests {
            if digest.owners.contains(user) || self.can_access_destination(digest, user).await? {
                let (next_run, last_run) = self.get_next_and_last_run(digest).await?;
                let next_run =
                    next_run.map_or("never".into(), |next_run| digest.format_local_time(next_run));
                let last_run = last_run.as_deref().unwrap_or("none yet");
                writeln!(text, "`{}`. Last run: {last_run}. Next run: {next_run}.", digest.name)?;
                writeln!(text, "{}", self.format_watch_status(digest).await?)?;
            }
        }
        if text.is_empty() {
            return Ok("No digest goes to a channel that you can open.".into());
        }
        write!(
            text,
            "Spent on the model in the last 7 days: {}.",
            format_usd(self.get_weekly_spend().await?)
        )?;
        if let Some(health_error) = self.check_health().await {
            write!(text, "\n{health_error}")?;
        }
        Ok(text)
    }

    /// Reads the store, since another replica may be the one that runs the watch.
    async fn format_watch_status(&self, digest: &DigestConfig) -> Result<String> {
        let (watches, now) = (&self.engine.repositories.watches, self.engine.clock.now());
        let Some(config) = &digest.watch else {
            return Ok("Watch: off, so there are no alerts or reminders between digests.".into());
        };
        let Some(checkpoint) = watches.get_checkpoint(&digest.name).await? else {
            return Ok("Watch: not started yet.".into());
        };
        let polled_at = checkpoint.get_last_poll_time();
        let poll_time = digest.format_local_time(polled_at);
        if now.duration_since(polled_at) > config.get_poll_interval() * MAX_IDLE_POLL_COUNT {
            return Ok(format!(
                "⚠️ Watch: no poll has succeeded since {poll_time}, so alerts and reminders may be delayed."
            ));
        }
        let posts = watches.get_log(&digest.name).await?.posts;
        let is_recent = |sent_at: &Timestamp| now.duration_since(*sent_at) < POST_COUNT_PERIOD;
        let post_count = posts.iter().filter_map(|post| post.sent_at).filter(is_recent).count();
        Ok(format!(
            "Watch: on, with {} in the last {} hours. Last poll: {poll_time}.",
            format_count(post_count, "post"),
            POST_COUNT_PERIOD.as_hours()
        ))
    }

    async fn can_access_destination(&self, digest: &DigestConfig, user: &UserId) -> Result<bool> {
        let known_channels =
            self.engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
        Ok(match resolve_destination(&self.engine.slack, digest, &known_channels).await {
            Ok(channel) => can_open_channel(&self.engine.slack, user, &channel).await,
            Err(_) => false,
        })
    }

    pub(crate) async fn get_next_and_last_run(
        &self,
        digest: &DigestConfig,
    ) -> Result<(Option<Timestamp>, Option<String>)> {
        let last_run =
            self.engine.repositories.statuses.get_status(&digest.name).await?.last_outcome;
        let last_run = last_run
            .map(|(time, outcome)| format!("{} {}", outcome, digest.format_local_time(time)));
        Ok((digest.schedule.find_next_slot(self.engine.clock.now()), last_run))
    }

    pub(crate) async fn get_weekly_spend(&self) -> Result<f64> {
        let summaries = self
            .engine
            .repositories
            .ledger
            .list_runs(self.engine.clock.now() - SignedDuration::from_hours(7 * 24))
            .await?;
        Ok(summaries.iter().fold(0.0, |total, summary| total + summary.cost_usd))
    }
}
