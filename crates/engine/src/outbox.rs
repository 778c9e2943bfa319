//! The only sender of `chat.postMessage`: digests, follow-up answers, owner notices and DMs.
//!
//! Invariant: each request consumes a `Claim`, and a message is retried only if it was certainly not
//! posted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use triage_core::delivery::{DeliveryEvent, DeliveryState, IdempotencyKey, Marker};
use triage_core::id::{ChannelId, Ts};
use triage_core::item::ItemEvents;
use triage_core::source::cursor::LOOKBACK;
use triage_slack::OutgoingMessage;
use triage_slack::client::{ApiError, PostError};
use triage_slack::workspace::Workspace;

use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::repository::{DeliveryRepository, Repositories};
use crate::run::RunId;

/// A longer `Retry-After` fails the send, and the next run reuses the rendered digest.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);
/// The delays before each search of history for a post whose response was lost.
const MARKER_POLL_DELAYS: [Duration; 2] = [Duration::ZERO, Duration::from_secs(2)];

#[derive(Clone)]
pub struct Outbox {
    deliveries: DeliveryRepository,
    slack: Arc<Workspace>,
    clock: Clock,
    shutdown: CancellationToken,
    /// Holds a token from each claim until its outcome is recorded.
    in_flight: TaskTracker,
    has_posted_during_shutdown: Arc<AtomicBool>,
}

/// One message, with its key and its address.
pub struct OutboxMessage {
    pub key: IdempotencyKey,
    /// A channel's id, or a user's for a DM.
    pub channel: ChannelId,
    pub thread: Option<Ts>,
    pub content: MessageContent,
    /// Sent if Slack rejects the blocks of `content`.
    pub fallback: Option<MessageContent>,
    /// Identifies the post in history if its response is lost.
    pub marker: Option<Marker>,
    /// If set, the digest's outbox entry must still belong to this run.
    pub run: Option<RunId>,
}

pub struct MessageContent {
    pub message: OutgoingMessage,
    /// Applied to the items of `key.digest` in the commit that marks the message as sent.
    pub item_events: ItemEvents,
}

impl OutboxMessage {
    /// Returns a message without a marker or item events.
    pub fn new(
        key: IdempotencyKey,
        channel: &str,
        thread: Option<Ts>,
        message: OutgoingMessage,
    ) -> Self {
        let content = MessageContent { message, item_events: Vec::new() };
        Self {
            key,
            channel: channel.into(),
            thread,
            content,
            fallback: None,
            marker: None,
            run: None,
        }
    }
}

pub enum SendOutcome {
    Sent(Ts),
    /// Contains the cause of the lost response.
    Unconfirmed(String),
    /// A concurrent run has claimed the key or replaced the outbox entry.
    Superseded,
}

impl Outbox {
    pub(crate) fn new(
        deliveries: DeliveryRepository,
        slack: Arc<Workspace>,
        clock: Clock,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            deliveries,
            slack,
            clock,
            shutdown,
            in_flight: TaskTracker::new(),
            has_posted_during_shutdown: Arc::default(),
        }
    }

    /// A store error is returned only if the message was not posted.
    pub async fn send_message(&self, message: &OutboxMessage) -> Result<SendOutcome> {
        let OutboxMessage { key, channel, thread, marker, run, .. } = message;
        let (mut content, mut fallback) = (&message.content, message.fallback.as_ref());
        let mut delays = ExponentialBuilder::new().build();
        loop {
            // A service with a separate store may have posted this key during the model request.
            if marker.is_some()
                && thread.is_none()
                && let Some(ts) =
                    self.find_marker(channel, None, key, key.trigger.is_digest()).await?
            {
                self.update_delivery_state(key, DeliveryEvent::Confirmed(ts)).await?;
                return Ok(SendOutcome::Superseded);
            }
            let permit = self.slack.acquire_post_permit(channel.as_str()).await;
            let _in_flight = self.in_flight.token();
            if self.in_flight.is_closed() {
                return Err(Error::Cancelled("waiting to post"));
            }
            let now = self.clock.now();
            let claim =
                self.deliveries.claim_delivery(key, run.as_ref(), &content.item_events, now);
            let Some(claim) = claim.await? else { return Ok(SendOutcome::Superseded) };
            let post =
                self.slack.post_message(claim, permit, *thread, &content.message, marker.as_ref());
            match (post.await, fallback) {
                (Ok(ts), _) => return Ok(self.record_outcome(key, SendOutcome::Sent(ts)).await),
                (Err(PostError::Unknown(cause)), _) => {
                    let ts = self.poll_for_posted_message(message).await;
                    let outcome = ts.map_or(SendOutcome::Unconfirmed(cause), SendOutcome::Sent);
                    return Ok(self.record_outcome(key, outcome).await);
                }
                (Err(PostError::NotSent { retry_after, cause }), _) => {
                    self.update_delivery_state(key, DeliveryEvent::NotSent).await?;
                    if !self.wait_before_retry(delays.next(), retry_after).await {
                        return Err(Error::PostNotSent(cause));
                    }
                }
                (Err(PostError::BlocksRejected(cause)), Some(plain_text)) => {
                    tracing::warn!(
                        "Slack rejected the blocks, so the digest is sent as plain text: {cause}"
                    );
                    self.update_delivery_state(key, DeliveryEvent::NotSent).await?;
                    (content, fallback) = (plain_text, None);
                }
                (Err(error), _) => {
                    self.update_delivery_state(key, DeliveryEvent::Rejected).await?;
                    return Err(Error::PostRejected(error));
                }
            }
        }
    }

    /// Refuses further claims, and waits until every claimed message has its outcome. Returns
    /// whether a message got its outcome since shutdown began.
    pub async fn close(&self) -> bool {
        self.in_flight.close();
        let had_post = !self.in_flight.is_empty();
        self.in_flight.wait().await;
        had_post || self.has_posted_during_shutdown.load(Ordering::Relaxed)
    }

    /// For the report of a failure, which may be the store's. If the store cannot write the claim,
    /// it is held in memory, so the report may be duplicated but is not lost.
    pub async fn send_failure_notice(&self, message: &OutboxMessage) -> Result<SendOutcome> {
        match self.send_message(message).await {
            Err(error) if error.is_store_error() => {
                let deliveries = Repositories::in_memory().deliveries;
                Self { deliveries, ..self.clone() }.send_message(message).await
            }
            result => result,
        }
    }

    /// Searches history for a message whose sender was killed or got no response, and returns its
    /// updated state.
    pub async fn reconcile_delivery(
        &self,
        channel: &ChannelId,
        thread: Option<Ts>,
        key: &IdempotencyKey,
    ) -> Result<DeliveryState> {
        match self.deliveries.get_state(key).await? {
            DeliveryState::Sending | DeliveryState::Unconfirmed => {
                let ts = self.find_marker(channel, thread, key, false).await?;
                let event = ts.map_or(DeliveryEvent::NoResponse, DeliveryEvent::Confirmed);
                self.update_delivery_state(key, event).await
            }
            state => Ok(state),
        }
    }

    pub async fn update_delivery_state(
        &self,
        key: &IdempotencyKey,
        event: DeliveryEvent,
    ) -> Result<DeliveryState> {
        self.deliveries.update_delivery_state(key, event, self.clock.now()).await
    }

    /// Returns the markers of the bot's top-level posts within `LOOKBACK`. With `digest`, shares
    /// one read with the other digests that are being posted to `channel`.
    pub async fn fetch_recent_markers(
        &self,
        channel: &ChannelId,
        digest: Option<&str>,
    ) -> Result<Vec<(Ts, Marker)>, ApiError> {
        self.slack.fetch_markers(channel, None, self.clock.now() - LOOKBACK, digest).await
    }

    /// `is_shareable` must be false once a request for `key` may have been sent.
    async fn find_marker(
        &self,
        channel: &ChannelId,
        thread: Option<Ts>,
        key: &IdempotencyKey,
        is_shareable: bool,
    ) -> Result<Option<Ts>> {
        let (since, digest) = (self.clock.now() - LOOKBACK, is_shareable.then_some(&*key.digest));
        let markers = self.slack.fetch_markers(channel, thread, since, digest).await;
        let markers = markers.map_err(Error::from_slack("check post_to for an earlier post"))?;
        Ok(markers.into_iter().find(|(_, marker)| marker.key == *key).map(|(ts, _)| ts))
    }

    async fn poll_for_posted_message(&self, message: &OutboxMessage) -> Option<Ts> {
        message.marker.as_ref()?;
        for delay in MARKER_POLL_DELAYS {
            tokio::time::sleep(delay).await;
            if let Ok(Some(ts)) =
                self.find_marker(&message.channel, message.thread, &message.key, false).await
            {
                return Some(ts);
            }
        }
        None
    }

    /// A store error does not change `outcome`. The key stays `Sending`, which a later run reconciles.
    async fn record_outcome(&self, key: &IdempotencyKey, outcome: SendOutcome) -> SendOutcome {
        let event = match outcome {
            SendOutcome::Sent(ts) => DeliveryEvent::Confirmed(ts),
            _ => DeliveryEvent::NoResponse,
        };
        if let Err(error) = self.update_delivery_state(key, event).await {
            tracing::warn!(%key, "Cannot record the outcome of a post: {error}");
        }
        self.has_posted_during_shutdown.store(self.shutdown.is_cancelled(), Ordering::Relaxed);
        outcome
    }

    /// Returns `false` if there must be no further attempt.
    async fn wait_before_retry(
        &self,
        backoff: Option<Duration>,
        retry_after: Option<Duration>,
    ) -> bool {
        match backoff.map(|backoff| retry_after.unwrap_or(backoff)) {
            Some(delay) if delay <= MAX_RETRY_DELAY => {
                self.shutdown.run_until_cancelled(tokio::time::sleep(delay)).await.is_some()
            }
            _ => false,
        }
    }
}
