//! `GET /healthz` and `GET /metrics`, and the token check that they report.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use jiff::Timestamp;
use prometheus_client::encoding::text::encode;
use tokio::time::{Instant, sleep, timeout};
use triage_engine::error::Error;
use triage_store::StoreError;

use crate::health::{AUTH_GRACE, TOKEN_REVOKED_MESSAGE};
use crate::metrics::build_digest_labels;
use crate::service::Service;

const TOKEN_CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);
const MIN_RECHECK_DELAY: Duration = Duration::from_secs(1);
const MAX_RECHECK_DELAY: Duration = Duration::from_secs(30);
/// Limits the writes that unauthenticated health checks can cause.
const WRITE_PROBE_INTERVAL: Duration = Duration::from_secs(1);
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
const OPEN_METRICS_CONTENT_TYPE: &str =
    "application/openmetrics-text; version=1.0.0; charset=utf-8";

impl Service {
    /// Keeps checking after `invalid_auth`, so that the service resumes if Slack accepts the token again.
    pub(crate) async fn monitor_token(&self) {
        let mut rejected_since: Option<Instant> = None;
        loop {
            match rejected_since {
                Some(since) => {
                    sleep(since.elapsed().clamp(MIN_RECHECK_DELAY, MAX_RECHECK_DELAY)).await
                }
                None => drop(
                    timeout(TOKEN_CHECK_INTERVAL, self.health.token_check_requested.notified())
                        .await,
                ),
            }
            match self.engine.slack.check_token().await {
                Ok(()) if rejected_since.take().is_some() => {
                    tracing::info!("Slack accepts SLACK_BOT_TOKEN again")
                }
                Err(error) if error.is_auth_error() => {
                    self.health.is_token_rejected.send_replace(true);
                    let since = rejected_since.get_or_insert_with(|| {
                        tracing::error!("{TOKEN_REVOKED_MESSAGE}");
                        Instant::now()
                    });
                    if !error.is_outage() {
                        return self.health.revoked.cancel();
                    } else if since.elapsed() > AUTH_GRACE {
                        self.health.revoked.cancel();
                    }
                }
                Ok(()) | Err(_) => {}
            }
            self.health.is_token_rejected.send_replace(rejected_since.is_some());
        }
    }

    pub(crate) fn build_health_router(self: &Arc<Self>) -> Router {
        let handle_request = async |State(service): State<Arc<Self>>| match service
            .check_health()
            .await
        {
            None => (StatusCode::OK, "ok\n".to_owned()),
            Some(health_error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{health_error}\n")),
        };
        Router::new().route("/healthz", get(handle_request)).with_state(self.clone())
    }

    pub(crate) async fn check_health(&self) -> Option<&'static str> {
        if self.health.has_rejected_token() {
            return Some(TOKEN_REVOKED_MESSAGE);
        }
        if self
            .health
            .socket
            .get()
            .is_some_and(|connected| !*connected.borrow() || connected.has_changed().is_err())
        {
            return Some("Socket Mode is not connected.");
        }
        match timeout(STORE_TIMEOUT, self.probe_store()).await {
            Ok(Ok(())) => None,
            Ok(Err(Error::Store(StoreError::DiskFull))) => Some("The store's disk is full."),
            _ => Some("The store is not responding."),
        }
    }

    /// Reads from the store, and writes to it unless that succeeded within `WRITE_PROBE_INTERVAL`.
    async fn probe_store(&self) -> Result<(), Error> {
        let repositories = &self.engine.repositories;
        repositories.statuses.get_status("").await?;
        let mut written_at = self.health.store_written_at.lock().await;
        if written_at.is_none_or(|time| time.elapsed() >= WRITE_PROBE_INTERVAL) {
            repositories.records.check_writable().await?;
            *written_at = Some(Instant::now());
        }
        Ok(())
    }

    pub(crate) fn build_metrics_router(self: &Arc<Self>) -> Router {
        let handle_request = async |State(service): State<Arc<Self>>| {
            ([(CONTENT_TYPE, OPEN_METRICS_CONTENT_TYPE)], service.encode_metrics().await)
        };
        Router::new().route("/metrics", get(handle_request)).with_state(self.clone())
    }

    /// Encodes all metrics. The timestamp gauges are read from the store, so they are the same on
    /// every replica and after a restart.
    async fn encode_metrics(&self) -> String {
        let (metrics, now) = (&self.metrics, self.engine.clock.now());
        let is_healthy = self.check_health().await.is_none();
        metrics.healthy.set(is_healthy.into());
        for digest in &self.engine.config.digests {
            let Ok(status) = self.engine.repositories.statuses.get_status(&digest.name).await
            else {
                break;
            };
            // Ignore slots from before the digest was first scheduled.
            let slot = digest
                .schedule
                .find_latest_slot(now)
                .filter(|slot| status.schedule_progress.iter().all(|(_, since)| slot >= since));
            for (gauge, time) in
                [(&metrics.last_success, status.last_success_at), (&metrics.last_slot, slot)]
            {
                gauge
                    .get_or_create(&build_digest_labels(&digest.name))
                    .set(time.map_or(0, Timestamp::as_second));
            }
        }
        let mut text = String::new();
        encode(&mut text, &metrics.registry).expect("writing to a string cannot fail");
        text
    }
}
