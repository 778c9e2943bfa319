//! Starts and stops the service, its transport and its background tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use secrecy::SecretString;
use tokio::time::{Instant, timeout};
use triage_slack::events::{EventHandler, EventReceiver, http, socket};

use crate::dispatcher::Dispatcher;
use crate::health::{AUTH_GRACE, STARTUP_AUTH_GRACE, TOKEN_REVOKED_MESSAGE};
use crate::service::Service;
use triage_engine::config::{Environment, Secret};
use triage_engine::error::UserError;
use triage_engine::jobs::{delete_expired_state, register_served_digest};
use triage_engine::repository::SERVING_LOCK;

const CLEANUP_INTERVAL: Duration = Duration::from_secs(60 * 60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_secs(60);
const REJECTED_SOCKET_RETRY_DELAY: Duration = Duration::from_secs(3);
/// With this, the service stops within two seconds unless a post is in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(1_500);
/// Longer than the timeout of a post, and shorter than the grace period configured in `deploy/`.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(50);

/// The transport on which Slack requests arrive.
pub enum Transport {
    Socket { app_token: SecretString },
    Http { signing_secret: SecretString },
}

impl Transport {
    pub fn from_environment(environment: &Environment) -> Result<Self> {
        match (
            environment.get_secret(Secret::AppToken)?,
            environment.get_secret(Secret::SigningSecret)?,
        ) {
            (Some(app_token), _) => Ok(Self::Socket { app_token }),
            (None, Some(signing_secret)) => Ok(Self::Http { signing_secret }),
            (None, None) => Err(UserError::new(
                "Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.",
            )
            .into()),
        }
    }
}

impl Service {
    /// Serves until shutdown.
    pub async fn run(self: Arc<Self>, transport: Transport) -> Result<()> {
        let result = self.serve_transport(transport).await;
        self.stop().await;
        self.engine.repositories.close().await;
        result
    }

    /// Waits up to `DRAIN_TIMEOUT` for the tasks, and up to `SHUTDOWN_GRACE` for an in-flight post.
    pub async fn stop(&self) {
        self.engine.shutdown.cancel();
        self.tasks.close();
        let drain_tasks = async || timeout(DRAIN_TIMEOUT, self.tasks.wait()).await.is_ok();
        if drain_tasks().await {
            return;
        }
        match timeout(SHUTDOWN_GRACE, self.engine.outbox.close()).await {
            // Its run still has to write the ledger.
            Ok(true) => drop(drain_tasks().await),
            Ok(false) => tracing::info!("Stopping with tasks that still wait for Slack"),
            Err(_) => {
                tracing::warn!("Shutdown timed out after {SHUTDOWN_GRACE:?} with a post in flight")
            }
        }
    }

    /// Returns the handler for Slack commands, clicks and events.
    pub fn create_handler(self: &Arc<Self>) -> Arc<dyn EventHandler> {
        Arc::new(Dispatcher::new(self.clone()))
    }

    async fn serve_transport(self: &Arc<Self>, transport: Transport) -> Result<()> {
        let (engine, server) = (&self.engine, &self.engine.config.server);
        let identity = engine.slack.identity();
        let receiver = EventReceiver::new(
            identity.team_id.clone(),
            identity.enterprise_id.clone(),
            self.create_handler(),
        );

        if let Some(address) = server.metrics_listen {
            self.serve_http(address, "metrics", self.build_metrics_router()).await?;
        }
        match transport {
            Transport::Http { signing_secret } => {
                self.serve_http(
                    server.listen,
                    "Slack",
                    http::build_router(receiver, signing_secret),
                )
                .await?;
                self.start();
                engine.shutdown.cancelled().await;
                Ok(())
            }
            Transport::Socket { app_token } => {
                self.start();
                // Without a health endpoint, only a process exit makes a permanent failure visible.
                let must_exit = server.metrics_listen.is_none();
                tokio::select! {
                    result = self.run_socket(receiver, app_token, must_exit) => result,
                    () = self.health.revoked.cancelled(), if must_exit => Err(UserError::new(TOKEN_REVOKED_MESSAGE).into()),
                }
            }
        }
    }

    /// Reconnects after Slack rejects `app_token`. With `must_exit`, fails once that is permanent.
    async fn run_socket(
        &self,
        receiver: EventReceiver,
        app_token: SecretString,
        must_exit: bool,
    ) -> Result<()> {
        let (engine, connected) = (&self.engine, self.health.register_socket());
        let mut deadline = Instant::now() + STARTUP_AUTH_GRACE;
        loop {
            engine.prefetch.set_events_since(None);
            let (mut changes, mut has_connected) = (connected.subscribe(), false);
            let listener = socket::run_listener(
                receiver.clone(),
                &engine.config.slack.api_url,
                app_token.clone(),
                connected.clone(),
                engine.shutdown.clone(),
            );
            let watch_connection = async {
                while changes.wait_for(|is_connected| *is_connected).await.is_ok() {
                    has_connected = true;
                    self.record_event_gap_end();
                    let _ = changes.wait_for(|is_connected| !is_connected).await;
                    engine.prefetch.set_events_since(None);
                }
                std::future::pending().await
            };
            let result =
                tokio::select! { result = listener => result, result = watch_connection => result };
            let Err(error) = result else { return Ok(()) };
            if has_connected {
                deadline = Instant::now() + AUTH_GRACE;
            }
            let message = format!("Slack rejected SLACK_APP_TOKEN: {error}");
            let is_permanent = error.code != "invalid_auth" || Instant::now() >= deadline;
            if must_exit && is_permanent {
                return Err(UserError::new(message).into());
            }
            tracing::error!("{message}");
            let delay = if is_permanent {
                REJECTED_SOCKET_RETRY_DELAY * 10
            } else {
                REJECTED_SOCKET_RETRY_DELAY
            };
            if engine.shutdown.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                return Ok(());
            }
        }
    }

    /// Spawns the schedulers and the maintenance tasks.
    pub fn start(self: &Arc<Self>) {
        self.engine.is_serving.store(true, Ordering::Relaxed);
        let service = self.clone();
        self.spawn_cancellable_task(async move {
            let mut lock = None;
            loop {
                // Only one replica can hold the lock, and a database restart releases it.
                lock = service
                    .engine
                    .repositories
                    .try_lock(SERVING_LOCK)
                    .await
                    .ok()
                    .flatten()
                    .or(lock);
                tokio::time::sleep(LOCK_RETRY_INTERVAL).await;
            }
        });
        let service = self.clone();
        self.spawn_cancellable_task(async move {
            loop {
                delete_expired_state(&service.engine).await;
                tokio::time::sleep(CLEANUP_INTERVAL).await;
            }
        });
        let service = self.clone();
        self.spawn_cancellable_task(async move { service.monitor_token().await });
        self.record_event_gap_end();
        let service = self.clone();
        self.spawn_cancellable_task(async move {
            tokio::join!(service.run_prefetcher(), service.run_index_writer());
        });
        for index in 0..self.engine.config.digests.len() {
            let service = self.clone();
            self.tasks.spawn(async move {
                let digest = &service.engine.config.digests[index];
                register_served_digest(&service.engine, digest).await;
                tokio::join!(service.run_schedule(digest), service.run_weekly_schedule(digest));
            });
            let service = self.clone();
            self.tasks.spawn(async move {
                service.run_watch_loop(&service.engine.config.digests[index]).await
            });
        }
    }
}
