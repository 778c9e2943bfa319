//! A digest rendered for its channel. It is saved, so that a retry or a Post button sends the same
//! messages without another model request.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::delivery::{IdempotencyKey, Marker};
use triage_core::id::{ChannelId, ItemId, Ts};
use triage_core::item::ItemSet;
use triage_slack::OutgoingMessage;
use triage_slack::block_kit::{self, DigestPart};
use triage_slack::workspace::{Channel, Workspace};

use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::Result;
use crate::outbox::{MessageContent, OutboxMessage};
use crate::repository::{DigestCheckpoint, OutboxEntry, Record, SERVING_LOCK};
use crate::run::RunId;
use crate::stages::{PreparedDigest, Recipients, authorize_sources};

/// The aliases are the names in records of format 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct RenderedDigest {
    pub run: RunId,
    pub marker: Marker,
    pub channel: ChannelId,
    /// The revision of the checkpoint that the run started from.
    #[serde(alias = "base")]
    pub base_revision: u64,
    #[serde(alias = "draft")]
    pub prepared: PreparedDigest,
    pub parts: Vec<DigestPart>,
    /// Buttons count towards a message's size, so an update that added them would displace items.
    has_buttons: bool,
}

impl Record for RenderedDigest {
    const KIND: &str = "plan";
}

impl RenderedDigest {
    pub fn key(&self) -> &IdempotencyKey {
        &self.marker.key
    }

    pub fn get_creation_time(&self) -> Timestamp {
        self.prepared.changes.cursors.until
    }

    /// Renders each item with its state in `current_items`.
    pub(super) fn render_parts(&self, current_items: &ItemSet) -> Vec<DigestPart> {
        let run = self.has_buttons.then_some(self.run.as_str());
        block_kit::render_digest(&self.prepared.digest, &self.marker, run, current_items)
    }

    pub(super) fn to_outbox_entry(&self) -> OutboxEntry {
        OutboxEntry {
            key: self.key().clone(),
            run: self.run.clone(),
            channel: self.channel.clone(),
            changes: Some(self.prepared.changes.clone()),
        }
    }

    pub(super) fn to_outbox_message(&self, index: usize, thread: Option<Ts>) -> OutboxMessage {
        let (part, key) = (&self.parts[index], self.key().with_part(index));
        let build_content = |message, item_ids: &[ItemId]| MessageContent {
            message,
            item_events: self.prepared.digest.build_shown_events(item_ids),
        };
        let plain_text = OutgoingMessage { text: part.plain_text.clone(), blocks: Vec::new() };
        OutboxMessage {
            marker: Some(Marker { key: key.clone(), ..self.marker.clone() }),
            key,
            channel: self.channel.clone(),
            thread,
            content: build_content(part.message.clone(), &part.item_ids),
            fallback: Some(build_content(plain_text, &part.plain_text_item_ids)),
            run: Some(self.run.clone()),
        }
    }

    pub(super) fn starts_at(&self, checkpoint: &DigestCheckpoint) -> bool {
        checkpoint.revision == self.base_revision && checkpoint.cursors.until == self.marker.since
    }

    /// Whether `allowed_source_ids` are exactly the sources that `destination` can access now.
    pub(super) async fn is_access_unchanged(
        &self,
        slack: &Workspace,
        digest: &DigestConfig,
        destination: &Channel,
    ) -> bool {
        let recipients = Recipients::from_digest(digest, destination);
        let known_channels = &self.prepared.changes.cursors.known_channels;
        let access = authorize_sources(slack, &digest.sources, recipients, known_channels).await;
        self.channel == destination.visibility.id
            && access.allowed_source_ids == self.prepared.allowed_source_ids
    }
}

pub(super) async fn render_and_save(
    engine: &Engine,
    run: &RunId,
    key: IdempotencyKey,
    digest: &DigestConfig,
    destination: &Channel,
    checkpoint: &DigestCheckpoint,
    mut prepared: PreparedDigest,
) -> Result<RenderedDigest> {
    let known_channels = &mut prepared.changes.cursors.known_channels;
    known_channels.insert(digest.post_to.clone(), (&destination.visibility).into());
    let mut rendered = RenderedDigest {
        run: run.clone(),
        marker: Marker { key, since: checkpoint.cursors.until, resume: prepared.resume },
        channel: destination.visibility.id.clone(),
        base_revision: checkpoint.revision,
        prepared,
        parts: Vec::new(),
        has_buttons: engine.is_serving.load(Ordering::Relaxed)
            || engine.repositories.try_lock(SERVING_LOCK).await?.is_none(),
    };
    rendered.parts = rendered.render_parts(&ItemSet::default());
    engine.repositories.records.save_record(run, &rendered).await?;
    Ok(rendered)
}
