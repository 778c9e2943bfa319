//! Posts one key: reconciles the previous post, checks for this one, then renders and sends it.

use jiff::SignedDuration;
use triage_core::delivery::{DeliveryEvent, DeliveryState, IdempotencyKey};
use triage_core::id::{MessageId, Ts};
use triage_slack::workspace::Channel;

use super::select::{check_preview, select_digest};
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::diagnostics::Diagnostic;
use crate::error::{Error, Result, UserError};
use crate::jobs::rename::migrate_renamed_digest;
use crate::jobs::rendered_digest::RenderedDigest;
use crate::jobs::report::RunReport;
use crate::outbox::SendOutcome;
use crate::run::{Outcome, Progress, Run};
use crate::stages::resolve_destination;

/// Only a run that lost its lock can supersede another, so a second attempt nearly always succeeds.
const MAX_ATTEMPTS: usize = 3;

/// After this delay, unsent overflow may quote deleted text, so the next digest lists its items.
const MAX_OVERFLOW_DELAY: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Publication<'a> {
    pub engine: &'a Engine,
    pub run: &'a mut Run,
    pub digest: &'a DigestConfig,
    pub key: &'a IdempotencyKey,
    /// The digest to post, if it comes from a Post button.
    pub preview: Option<&'a RenderedDigest>,
    pub diagnostics: &'a mut Vec<Diagnostic>,
}

impl Publication<'_> {
    pub async fn post_digest(&mut self) -> Result<RunReport> {
        migrate_renamed_digest(self.engine, self.digest).await?;
        for _ in 0..MAX_ATTEMPTS {
            if let Some(report) = self.attempt_post().await? {
                return Ok(report);
            }
        }
        Err(Error::Superseded { digest: self.digest.name.clone(), attempts: MAX_ATTEMPTS })
    }

    /// Returns `None` if a concurrent run superseded this attempt.
    async fn attempt_post(&mut self) -> Result<Option<RunReport>> {
        let Self { engine, digest, key, .. } = *self;
        let Engine { repositories, outbox, .. } = engine;
        let known_channels = repositories.checkpoints.get_known_channels(&digest.name).await?;
        let destination = resolve_destination(&engine.slack, digest, &known_channels).await?;
        self.finish_previous_post(&destination).await?;

        let mut state = repositories.deliveries.get_state(key).await?;
        let mut markers = Vec::new();
        if !matches!(state, DeliveryState::Sent(_) | DeliveryState::Discarded) {
            let action = format!("read #{}, the digest's channel", destination.name);
            let fetch = outbox.fetch_recent_markers(&destination.visibility.id, Some(&digest.name));
            markers = fetch.await.map_err(Error::from_slack(action))?;
            if let Some((ts, _)) = markers.iter().find(|(_, marker)| marker.key == *key) {
                state = outbox.update_delivery_state(key, DeliveryEvent::Confirmed(*ts)).await?;
            }
        }
        match state {
            DeliveryState::Sent(ts) => {
                return Ok(Some(self.report_post(Outcome::AlreadyPosted, &destination, ts)));
            }
            DeliveryState::Sending | DeliveryState::Unconfirmed => {
                return Ok(Some(self.report_unconfirmed("an earlier run got no response")));
            }
            DeliveryState::Discarded => {
                return Err(UserError::new("This preview was discarded.").into());
            }
            DeliveryState::Planned | DeliveryState::Rejected => {}
        }

        let rendered = match self.preview {
            Some(preview) => {
                check_preview(engine, digest, preview, &destination).await?;
                preview.clone()
            }
            None => select_digest(engine, self.run, digest, key, &destination, &markers).await?,
        };
        let entry = rendered.to_outbox_entry();
        if !repositories.deliveries.replace_outbox_entry(entry, rendered.base_revision).await? {
            return Ok(None);
        }
        self.run.report_progress(Progress::Posting { channel_name: destination.name.clone() });
        let prepared = &rendered.prepared;
        self.diagnostics
            .extend(prepared.diagnostics.iter().chain(&prepared.model_failure).cloned());
        let report = match outbox.send_message(&rendered.to_outbox_message(0, None)).await? {
            SendOutcome::Superseded => return Ok(None),
            SendOutcome::Unconfirmed(cause) => self.report_unconfirmed(&cause),
            SendOutcome::Sent(ts) => {
                send_overflow(engine, &rendered, ts).await;
                self.report_post(Outcome::Posted, &destination, ts)
            }
        };
        Ok(Some(report.with_digest(rendered.prepared)))
    }

    /// Reconciles the previous run's post if its outcome is unknown, and sends its unsent overflow.
    async fn finish_previous_post(&mut self, destination: &Channel) -> Result<()> {
        let Engine { repositories, outbox, slack, .. } = self.engine;
        let Some(entry) = repositories.deliveries.get_outbox_entry(&self.digest.name).await? else {
            return Ok(());
        };
        let is_sent = async |key: &IdempotencyKey| {
            Result::<_>::Ok(matches!(
                repositories.deliveries.get_state(key).await?,
                DeliveryState::Sent(_)
            ))
        };
        // A key that is sent while its changes are unapplied was posted from another store.
        let is_from_other_store = entry.changes.is_some() && is_sent(&entry.key).await?;
        let state = match outbox.reconcile_delivery(&entry.channel, None, &entry.key).await {
            // `post_to` has changed, possibly because the previous channel no longer exists.
            Err(_) if entry.channel != destination.visibility.id => {
                outbox.update_delivery_state(&entry.key, DeliveryEvent::NoResponse).await?
            }
            state => state?,
        };
        if state == DeliveryState::Unconfirmed && entry.key != *self.key {
            self.diagnostics.push(Diagnostic::from_unconfirmed_delivery(&entry.key));
        } else if let DeliveryState::Sent(root) = state
            && !is_from_other_store
            && self.engine.clock.now().duration_since(root.to_timestamp()) < MAX_OVERFLOW_DELAY
            && let Some(rendered) =
                repositories.records.load_record::<RenderedDigest>(&entry.run).await?
            && !is_sent(&entry.key.with_part(rendered.parts.len() - 1)).await?
            && rendered.is_access_unchanged(slack, self.digest, destination).await
        {
            send_overflow(self.engine, &rendered, root).await;
        }
        Ok(())
    }

    fn report_post(&self, outcome: Outcome, destination: &Channel, ts: Ts) -> RunReport {
        let message = MessageId::Slack { ts, thread: None };
        let url = self.engine.slack.build_permalink(&destination.visibility.id, &message);
        RunReport { url: Some(url), ..RunReport::new(self.run, outcome) }
    }

    fn report_unconfirmed(&mut self, cause: &str) -> RunReport {
        let diagnostic = Diagnostic::from_unconfirmed_delivery(self.key);
        let error = Some(format!("{} ({cause})", diagnostic.message));
        self.diagnostics.push(diagnostic);
        RunReport { error, ..RunReport::new(self.run, Outcome::Unconfirmed) }
    }
}

/// Sends the unsent parts in the thread of `root`. The items of a part that fails stay pending.
async fn send_overflow(engine: &Engine, rendered: &RenderedDigest, root: Ts) {
    let send_parts = async {
        for part in 1..rendered.parts.len() {
            let key = rendered.key().with_part(part);
            if engine
                .outbox
                .reconcile_delivery(&rendered.channel, Some(root), &key)
                .await?
                .is_sendable()
            {
                engine.outbox.send_message(&rendered.to_outbox_message(part, Some(root))).await?;
            }
        }
        Result::<_>::Ok(())
    };
    if let Err(error) = send_parts.await {
        tracing::warn!("Some items are deferred to the next digest: {error}");
    }
}
