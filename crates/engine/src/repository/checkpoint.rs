//! The source cursors of each digest. The serde aliases are the names of format 1.

use std::collections::BTreeMap;

use derive_more::From;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use triage_core::access::ChannelVisibility;
use triage_core::figures::RequestTiming;
use triage_core::id::{ChannelId, ItemId, SourceId};
use triage_core::item::{Item, ItemEvent, ItemEvents};
use triage_core::source::cursor::{ChannelCursor, FeedCursor};

use super::database::{Database, Versioned};
use crate::error::Result;

const PREFIX: &str = "checkpoint/";

/// Changes only in the commit that marks one of the digest's messages as sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct DigestCheckpoint {
    /// Counts those commits, so that changes computed from an older checkpoint are rejected.
    pub revision: u64,
    #[serde(alias = "reach")]
    pub cursors: SourceCursors,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SourceCursors {
    /// The end of the last delivered range, where a newly configured source starts.
    pub until: Timestamp,
    pub channels: BTreeMap<ChannelId, ChannelCursor>,
    pub feeds: BTreeMap<SourceId, FeedCursor>,
    /// The start time of each source that has never been fetched successfully.
    #[serde(alias = "waiting")]
    pub start_times: BTreeMap<String, Timestamp>,
    #[serde(alias = "known")]
    pub known_channels: KnownChannels,
    /// Whether these cursors were recovered from a marker, so that the items of earlier digests are
    /// missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_state_loss: bool,
}

/// The channel to which each reference in the config last resolved, so that a renamed channel is
/// still found.
pub type KnownChannels = BTreeMap<String, KnownChannel>;

#[derive(Clone, Serialize, Deserialize)]
pub struct KnownChannel {
    pub id: ChannelId,
    #[serde(alias = "public")]
    pub is_public: bool,
    /// The reference in the config that now resolves to another channel. If it is set, this
    /// channel's key in `KnownChannels` is its id.
    #[serde(default, alias = "formerly", skip_serializing_if = "Option::is_none")]
    pub former_reference: Option<String>,
    /// Set if a pattern selected this channel. Its key in `KnownChannels` is then its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_state: Option<MatchState>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MatchState {
    /// No digest has read the channel yet.
    Pending,
    Active,
    /// No pattern matches it any more, and a digest has reported that.
    Ended,
}

/// The changes to commit once a run's digest is sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChangeSet {
    #[serde(alias = "reach")]
    pub cursors: SourceCursors,
    /// They apply with `cursors.until` as their time.
    #[serde(alias = "board", deserialize_with = "deserialize_item_events")]
    pub item_events: ItemEvents,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub request_timings: Vec<RequestTiming>,
}

/// Format 1 stored the resulting items instead of events.
fn deserialize_item_events<'de, D: Deserializer<'de>>(input: D) -> Result<ItemEvents, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum StoredChanges {
        Events(ItemEvents),
        Format1 { items: BTreeMap<ItemId, Item> },
    }
    Ok(match StoredChanges::deserialize(input)? {
        StoredChanges::Events(events) => events,
        StoredChanges::Format1 { items } => {
            items.into_iter().map(|(id, item)| (id, ItemEvent::Opened(item.into()))).collect()
        }
    })
}

impl From<&ChannelVisibility> for KnownChannel {
    fn from(channel: &ChannelVisibility) -> Self {
        Self {
            id: channel.id.clone(),
            is_public: channel.is_public,
            former_reference: None,
            match_state: None,
        }
    }
}

impl SourceCursors {
    pub fn from_start_time(until: Timestamp) -> Self {
        let (channels, feeds, start_times, known_channels) = Default::default();
        Self { until, channels, feeds, start_times, known_channels, follows_state_loss: false }
    }
}

impl DigestCheckpoint {
    pub fn from_start_time(since: Timestamp) -> Self {
        Self { revision: 0, cursors: SourceCursors::from_start_time(since) }
    }
}

#[derive(Clone, From)]
pub struct CheckpointRepository(Database);

impl CheckpointRepository {
    pub async fn get_checkpoint(&self, digest: &str) -> Result<Option<DigestCheckpoint>> {
        Ok(load_checkpoint(&self.0, digest).await?.value)
    }

    pub async fn get_known_channels(&self, digest: &str) -> Result<KnownChannels> {
        let checkpoint = self.get_checkpoint(digest).await?;
        Ok(checkpoint.map(|checkpoint| checkpoint.cursors.known_channels).unwrap_or_default())
    }

    /// Stores `initial` unless a checkpoint exists, so that a first run that fails leaves no gap.
    pub async fn get_or_create_checkpoint(
        &self,
        digest: &str,
        initial: &DigestCheckpoint,
    ) -> Result<DigestCheckpoint> {
        let create_if_absent = |stored: &mut Option<DigestCheckpoint>| {
            stored.get_or_insert_with(|| initial.clone()).clone()
        };
        self.0.update_value(build_checkpoint_key(digest), create_if_absent).await
    }

    /// Returns each checkpoint with its digest's name.
    pub(super) async fn list_checkpoints(
        &self,
    ) -> Result<Vec<(String, Versioned<DigestCheckpoint>)>> {
        let checkpoints = self.0.list_versioned(PREFIX, "").await?.into_iter();
        Ok(checkpoints.map(|entry| (entry.key[PREFIX.len()..].to_owned(), entry)).collect())
    }
}

pub(super) async fn load_checkpoint(
    database: &Database,
    digest: &str,
) -> Result<Versioned<Option<DigestCheckpoint>>> {
    database.load_value(build_checkpoint_key(digest)).await
}

pub(super) fn build_checkpoint_key(digest: &str) -> String {
    format!("{PREFIX}{digest}")
}
