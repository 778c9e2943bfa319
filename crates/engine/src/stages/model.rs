//! Sends model requests within the daily budget and the concurrency limits.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use triage_claude::{Claude, Model, ModelRequest, Transcript};
use triage_core::schedule::Schedule;

use crate::config::{ClaudeConfig, Config, Environment};
use crate::diagnostics::Diagnostic;
use crate::error::{Error, Result, UserError};
use crate::repository::{BudgetCategory, DailyLimits, Repositories};
use crate::run::{Outcome, Progress, Run, RunSummary, Trigger};

/// Each request runs a CLI process of about 140 MB, and reserves its worst-case cost.
const CONCURRENT_DIGEST_CALLS: RangeInclusive<usize> = 4..=12;
/// Between those bounds, digests that are all due together take this many rounds of requests.
const DIGESTS_PER_CALL: usize = 4;
const MAX_CONCURRENT_REQUEST_CALLS: usize = 2;
/// The share of `max_day_usd` that is available to requests regardless of the number of slots.
const MIN_REQUESTS_SHARE: f64 = 0.2;
/// Enough slots to reserve the digests' whole share, however small `max_run_usd` is.
const MAX_COUNTED_SLOTS: usize = 1_500;

pub struct ModelClient {
    /// Determines the size of the model input even if `use_model` is false.
    pub model: Arc<dyn Model>,
    pub use_model: bool,
    /// By digest name. A watch without an entry uses `model`.
    pub watch_models: BTreeMap<String, Arc<dyn Model>>,
}

impl ModelClient {
    pub fn new(config: &Config, environment: &Environment, use_model: bool) -> Result<Self> {
        let variables =
            if use_model { environment.resolve_model_variables()? } else { Default::default() };
        let claude =
            Claude::new(config.claude.to_settings(), &variables).map_err(UserError::new)?;
        if claude.credential().has_ignored_variables() {
            tracing::warn!("The model's credential is {}", claude.credential());
        }
        let mut client = Self::from_model(Arc::new(claude), use_model);
        for digest in &config.digests {
            let Some(watch) = &digest.watch else { continue };
            let claude = Claude::new(config.claude.to_watch_settings(watch), &variables);
            client
                .watch_models
                .insert(digest.name.clone(), Arc::new(claude.map_err(UserError::new)?));
        }
        Ok(client)
    }

    pub fn from_model(model: Arc<dyn Model>, use_model: bool) -> Self {
        Self { model, use_model, watch_models: BTreeMap::new() }
    }

    pub(crate) fn to_watch_client(&self, digest: &str) -> Self {
        Self::from_model(
            self.watch_models.get(digest).unwrap_or(&self.model).clone(),
            self.use_model,
        )
    }
}

pub struct ModelReply {
    pub response: Result<Value, Diagnostic>,
    pub transcript: Option<Transcript>,
}

pub(super) struct BudgetedModel {
    pub client: ModelClient,
    pub repositories: Repositories,
    limits: ClaudeConfig,
    schedules: Vec<Schedule>,
    has_watch: bool,
    /// Separate from `request_permits`, so that commands cannot delay a digest.
    digest_permits: Semaphore,
    digest_permit_count: usize,
    request_permits: Semaphore,
    shutdown: CancellationToken,
}

impl BudgetedModel {
    pub fn new(
        config: &Config,
        client: ModelClient,
        repositories: Repositories,
        shutdown: CancellationToken,
    ) -> Self {
        let (min, max) = CONCURRENT_DIGEST_CALLS.into_inner();
        let digest_permit_count = config.digests.len().div_ceil(DIGESTS_PER_CALL).clamp(min, max);
        Self {
            client,
            repositories,
            limits: config.claude.clone(),
            schedules: config.digests.iter().map(|digest| digest.schedule.clone()).collect(),
            has_watch: config.digests.iter().any(|digest| digest.watch.is_some()),
            digest_permits: Semaphore::new(digest_permit_count),
            digest_permit_count,
            request_permits: Semaphore::new(MAX_CONCURRENT_REQUEST_CALLS),
            shutdown,
        }
    }

    /// A failure of the model is in the reply. An error means that the run cannot continue.
    pub async fn send_request(&self, run: &mut Run, request: &ModelRequest) -> Result<ModelReply> {
        let Repositories { budget, ledger, .. } = &self.repositories;
        let (category, permits) = match run.trigger {
            Trigger::Schedule | Trigger::Run => (BudgetCategory::Digests, &self.digest_permits),
            Trigger::Watch => (BudgetCategory::Watch, &self.request_permits),
            _ => (BudgetCategory::Requests, &self.request_permits),
        };
        let mut permit = permits.acquire().await.expect("the semaphore is never closed");
        if self.shutdown.is_cancelled() {
            return Err(Error::Cancelled("waiting for the model"));
        }

        let max_usd = self.client.model.estimate_max_cost(request);
        let limits = self.compute_daily_limits(run.started_at);
        let reserve_cost = || budget.reserve_cost(run.started_at, category, max_usd, limits);
        let mut reservation = reserve_cost().await?;
        if reservation.is_none() && category == BudgetCategory::Digests {
            // Concurrent requests reserve far more than they spend, so this one waits for them.
            drop(permit);
            let all_permits = permits.acquire_many(self.digest_permit_count as u32);
            let mut all_permits = all_permits.await.expect("the semaphore is never closed");
            reservation = reserve_cost().await?;
            permit = all_permits.split(1).expect("there is more than one permit");
        }
        let Some(reservation) = reservation else {
            let response = Err(self.describe_spent_budget(category));
            return Ok(ModelReply { response, transcript: None });
        };
        let summary = RunSummary { cost_usd: max_usd, ..run.to_summary(Outcome::Unfinished, None) };
        ledger.write_runs(&[summary]).await?;

        run.report_progress(Progress::RequestingModel);
        let result = self.client.model.send_request(request, &self.shutdown).await;
        let cost_usd = result.usage.cost_usd;
        run.add_usage(result.usage);
        budget.record_cost(reservation, cost_usd).await?;
        drop(permit);
        if result.response.is_err() && self.shutdown.is_cancelled() {
            return Err(Error::Cancelled("waiting for the model's response"));
        }
        let response = result.response.map_err(|failure| {
            Diagnostic::from_model_failure(failure.kind(), &failure, failure.format_remediation())
        });
        Ok(ModelReply { response, transcript: Some(result.transcript) })
    }

    /// Reserves `max_run_usd` for each of the day's slots, which requests cannot spend.
    fn compute_daily_limits(&self, now: Timestamp) -> DailyLimits {
        let midnight =
            now.to_zoned_datetime(TimeZone::UTC).start_of_day().map_or(now, |day| day.timestamp());
        let after = midnight - SignedDuration::from_secs(1);
        let slots = (self.schedules.iter()).flat_map(|schedule| {
            schedule.iter_slots(after, after + SignedDuration::from_hours(24))
        });
        let reserved_usd = slots.take(MAX_COUNTED_SLOTS).count() as f64 * self.limits.max_run_usd;
        let total_usd = self.limits.max_day_usd;
        let watch_usd = if self.has_watch { self.limits.get_watch_day_usd() } else { 0.0 };
        let requests_usd =
            (total_usd - reserved_usd - watch_usd).max(total_usd * MIN_REQUESTS_SHARE);
        DailyLimits { total_usd, requests_usd, watch_usd }
    }

    fn describe_spent_budget(&self, category: BudgetCategory) -> Diagnostic {
        let message = match category {
            BudgetCategory::Digests => "today's model budget is spent",
            BudgetCategory::Requests => "today's model budget for commands and previews is spent",
            BudgetCategory::Watch => "today's model budget for the watch is spent",
        };
        let remediation = format!(
            "It resets at 00:00 UTC. To allow more than ${:.2}, raise max_day_usd.",
            self.limits.max_day_usd
        );
        Diagnostic::from_model_failure("day_budget", message, remediation)
    }
}
