//! Waits for Slack and the store when the service starts.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use triage_engine::config::{Config, Environment};
use triage_engine::context::Engine;
use triage_engine::error::{Error, Result};
use triage_engine::jobs::notify_store_unavailable;
use triage_store::StoreError;

use crate::health::STARTUP_AUTH_GRACE;
use crate::lifecycle::Transport;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// Retries every error that can resolve without a config change, while `/healthz` returns HTTP 503.
/// Returns `None` if `shutdown` is cancelled first.
pub async fn connect_with_retry(
    config: Config,
    environment: &Environment,
    transport: &Transport,
    use_model: bool,
    shutdown: CancellationToken,
) -> Result<Option<Engine>> {
    let (mut listeners, stop_listening) = (JoinSet::new(), CancellationToken::new());
    let connect = async {
        let backoff = ExponentialBuilder::new().with_max_delay(MAX_RETRY_DELAY).without_max_times();
        let (started, mut delays, mut is_reported) = (Instant::now(), backoff.build(), false);
        loop {
            let attempt = Engine::connect(config.clone(), environment, use_model, shutdown.clone());
            let error = match attempt.await {
                Err(error) if is_retryable(&error, started.elapsed()) => error,
                result => return result,
            };
            tracing::error!("Cannot start yet, and will try again: {error}");
            if listeners.is_empty() {
                let slack_address =
                    matches!(transport, Transport::Http { .. }).then_some(config.server.listen);
                for address in config.server.metrics_listen.into_iter().chain(slack_address) {
                    listeners.spawn(serve_unavailable(address, stop_listening.clone()));
                }
            }
            if error.is_store_error() && !is_reported {
                is_reported =
                    notify_store_unavailable(&config, environment, &config.digests, &error)
                        .await
                        .is_ok();
            }
            tokio::time::sleep(delays.next().unwrap_or(MAX_RETRY_DELAY)).await;
        }
    };
    let result = shutdown.run_until_cancelled(connect).await;
    stop_listening.cancel();
    let _ = tokio::time::timeout(Duration::from_secs(1), listeners.join_all()).await;
    result.transpose()
}

fn is_retryable(error: &Error, elapsed: Duration) -> bool {
    match error {
        Error::TokenRejected(cause) => cause.is_outage() && elapsed < STARTUP_AUTH_GRACE,
        Error::Slack { cause, .. } => cause.is_transient(),
        Error::Store(
            StoreError::BadUrl(_) | StoreError::NewerFormat(_) | StoreError::OwnerMismatch { .. },
        ) => false,
        error => error.is_store_error(),
    }
}

/// Responds to every request with HTTP 503. A bind error is reported later, by the real listener.
async fn serve_unavailable(address: SocketAddr, stop: CancellationToken) {
    let Ok(listener) = TcpListener::bind(address).await else { return };
    if let Ok(address) = listener.local_addr() {
        tracing::info!("Returning HTTP 503 on {address} until the service has started");
    }
    let reply = (StatusCode::SERVICE_UNAVAILABLE, "Waiting for Slack or the store; see the log.\n");
    let server = axum::serve(listener, Router::new().fallback(move || async move { reply }));
    let _ = server.with_graceful_shutdown(stop.cancelled_owned()).await;
}
