//! Deduplicates long-running requests per user, and sends error replies for failed ones.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use triage_core::id::{UserId, compute_fingerprint};
use triage_core::message::mask::mask_secrets;
use triage_engine::error::{Exit, UserError};
use triage_slack::block_kit;
use triage_slack::events::Responder;
use triage_store::Lock;

use crate::service::Service;
use crate::work_queue::Rejection;

pub const ALREADY_RUNNING: &str =
    "That is already running for you. The result will come when it is ready.";
/// A Slack `response_url` expires after 30 minutes. This limit avoids paying for a model response
/// that can no longer be delivered.
const MAX_QUEUE_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The keys of the requests that are queued or running in this process.
#[derive(Clone, Default)]
pub struct ActiveRequests(Arc<Mutex<HashSet<String>>>);

/// Guard for a registered request. Duplicates are rejected until it is dropped.
pub struct RequestGuard {
    active_requests: ActiveRequests,
    key: String,
    received_at: Timestamp,
    /// Held while the request runs, to reject duplicates on other replicas.
    lock: Option<Lock>,
}

impl ActiveRequests {
    /// Returns `None` if `user` already has an active request with `request_key`.
    pub fn register_request(
        &self,
        user: &UserId,
        request_key: &str,
        now: Timestamp,
    ) -> Option<RequestGuard> {
        let key = compute_fingerprint(&[user.as_str(), &request_key.to_lowercase()]);
        let is_new = self.lock_keys().insert(key.clone());
        is_new.then(|| RequestGuard {
            active_requests: self.clone(),
            key,
            received_at: now,
            lock: None,
        })
    }

    fn lock_keys(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.lock = None;
        self.active_requests.lock_keys().remove(&self.key);
    }
}

impl Service {
    /// Call when `request` leaves the queue. Checks its queue time and acquires its lock.
    pub(crate) async fn begin_request(&self, request: &mut RequestGuard) -> Result<()> {
        let engine = &self.engine;
        ensure!(!engine.shutdown.is_cancelled(), "Shutdown started while the request was queued");
        if engine.clock.now().duration_since(request.received_at) > MAX_QUEUE_TIME {
            return Err(UserError::new(Rejection::QueueFull).into());
        }
        let lock = engine.repositories.try_lock(&format!("request/{}", request.key)).await?;
        request.lock = Some(lock.ok_or_else(|| UserError::new(ALREADY_RUNNING))?);
        engine.slack.clear_access_caches();
        Ok(())
    }

    /// Logs an unexpected `error` and reports the failure to the user through `responder`.
    pub(crate) async fn send_error_reply(
        &self,
        error: &anyhow::Error,
        responder: Option<&Responder>,
    ) {
        if Exit::from_error(error) != Exit::Usage && !self.engine.shutdown.is_cancelled() {
            tracing::error!("A request failed: {}", mask_secrets(&format!("{error:#}")));
            self.health.request_token_check();
        }
        if let Some(responder) = responder
            && let Err(error) = responder
                .send_response(&block_kit::render_notice(&self.format_error_reply(error)), false)
                .await
        {
            tracing::warn!("Failed to send the error reply: {error}");
        }
    }

    /// Returns the user-facing text for `error`. Omits the cause chain, which may name host files
    /// or a private channel.
    pub(crate) fn format_error_reply(&self, error: &anyhow::Error) -> String {
        match Exit::from_error(error) {
            Exit::Usage => error.to_string(),
            _ if self.engine.shutdown.is_cancelled() => {
                "The service stopped before the request completed. Try again in a minute.".into()
            }
            _ => "That failed. Try again; if it keeps failing, the service's log has the cause."
                .into(),
        }
    }
}
