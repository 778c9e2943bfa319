//! Each watch's cursors, and the log of its posts. Neither holds message text.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::From;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use triage_core::id::ChannelId;
use triage_core::item::{ItemEvent, ItemEvents, ItemSet};
use triage_core::watch::PostLog;
use triage_store::Commit;

use super::checkpoint::{SourceCursors, load_checkpoint};
use super::database::{Database, Versioned, retry_on_conflict};
use super::item::{ItemRepository, add_item_events};
use crate::clock::Clock;
use crate::error::Result;

const CHECKPOINT_PREFIX: &str = "watch/";

#[derive(Clone, Serialize, Deserialize)]
pub struct WatchCheckpoint {
    pub(super) revision: u64,
    pub enabled_at: Timestamp,
    /// `cursors.until` is when the sources were last resolved.
    pub cursors: SourceCursors,
    pub channels: BTreeMap<ChannelId, WatchedChannel>,
    /// The channels that had events since `cursors.until` but are not sources.
    pub other_channels: BTreeSet<ChannelId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WatchedChannel {
    pub name: String,
    pub polled_at: Option<Timestamp>,
}

impl WatchCheckpoint {
    pub fn get_last_poll_time(&self) -> Timestamp {
        let poll_times = self.channels.values().filter_map(|channel| channel.polled_at);
        poll_times.fold(self.cursors.until, Ord::max)
    }
}

#[derive(Clone, From)]
pub struct WatchRepository(Database);

impl WatchRepository {
    pub async fn get_checkpoint(&self, digest: &str) -> Result<Option<WatchCheckpoint>> {
        Ok(load_watch_checkpoint(&self.0, digest).await?.value)
    }

    pub async fn get_log(&self, digest: &str) -> Result<PostLog> {
        Ok(load_post_log(&self.0, digest).await?.value)
    }

    /// Returns the name of each digest that has a checkpoint.
    pub(super) async fn list_digest_names(&self) -> Result<Vec<String>> {
        self.0.list_key_suffixes(CHECKPOINT_PREFIX).await
    }

    /// Creates the checkpoint at `enabled_at` unless one exists.
    pub async fn get_or_create_checkpoint(
        &self,
        digest: &str,
        enabled_at: Timestamp,
    ) -> Result<WatchCheckpoint> {
        let digest_checkpoint = load_checkpoint(&self.0, digest).await?.value;
        let known_channels = digest_checkpoint.map(|checkpoint| checkpoint.cursors.known_channels);
        let initial = WatchCheckpoint {
            revision: 0,
            enabled_at,
            cursors: SourceCursors {
                known_channels: known_channels.unwrap_or_default(),
                ..SourceCursors::from_start_time(enabled_at)
            },
            channels: BTreeMap::new(),
            other_channels: BTreeSet::new(),
        };
        let create_if_absent = |stored: &mut Option<WatchCheckpoint>| {
            stored.get_or_insert_with(|| initial.clone()).clone()
        };
        self.0.update_value(build_checkpoint_key(digest), create_if_absent).await
    }

    /// Deletes the checkpoint, so that a watch that is enabled again starts at that time.
    pub async fn delete_checkpoint(&self, digest: &str) -> Result<()> {
        let key = build_checkpoint_key(digest);
        self.0.delete_values::<IgnoredAny>(&key, |entry| entry.key == key).await
    }

    /// Commits `next` with the events that `compute_events` derives from the current items, which
    /// apply at `until`. Returns `false` if another run has committed since `next` was loaded.
    ///
    /// The events are computed again if a digest commits meanwhile, so they overwrite nothing.
    pub async fn commit_batch(
        &self,
        digest: &str,
        next: &mut WatchCheckpoint,
        compute_events: impl Fn(&ItemSet) -> ItemEvents,
        until: Timestamp,
        clock: &Clock,
    ) -> Result<bool> {
        let loaded_revision = next.revision;
        next.revision += 1;
        retry_on_conflict(|| async {
            let mut stored = load_watch_checkpoint(&self.0, digest).await?;
            if stored
                .value
                .replace(next.clone())
                .is_none_or(|current| current.revision != loaded_revision)
            {
                return Ok(Some(false));
            }
            let commit = load_checkpoint(&self.0, digest).await?.add_expectation(Commit::default());
            let items = ItemRepository::from(self.0.clone()).list_items(digest).await?;
            let (mut events, now) = (compute_events(&items), clock.now());
            // A digest that started after this run has already applied the same messages.
            events.retain(|(id, _)| {
                items.get(id).is_none_or(|item| item.updated_at <= until || item.updated_at > now)
            });
            let ids: BTreeSet<_> = events.iter().map(|(id, _)| id).collect();
            let watched_events: Vec<_> =
                ids.into_iter().map(|id| (id.clone(), ItemEvent::Watched(None))).collect();
            let batches = [(&events[..], until), (&watched_events[..], now)];
            let commit =
                add_item_events(&self.0, stored.add_write(commit), digest, &batches).await?;
            Ok(self.0.commit(commit).await?.then_some(true))
        })
        .await
    }

    /// Changes the log atomically and returns it. `update` may run more than once.
    pub async fn update_log(&self, digest: &str, update: impl Fn(&mut PostLog)) -> Result<PostLog> {
        let update_and_clone = |log: &mut PostLog| {
            update(log);
            log.clone()
        };
        self.0.update_value(build_log_key(digest), update_and_clone).await
    }
}

pub(super) async fn load_watch_checkpoint(
    database: &Database,
    digest: &str,
) -> Result<Versioned<Option<WatchCheckpoint>>> {
    database.load_value(build_checkpoint_key(digest)).await
}

pub(super) async fn load_post_log(database: &Database, digest: &str) -> Result<Versioned<PostLog>> {
    database.load_value(build_log_key(digest)).await
}

fn build_log_key(digest: &str) -> String {
    format!("deadline/{digest}")
}

fn build_checkpoint_key(digest: &str) -> String {
    format!("{CHECKPOINT_PREFIX}{digest}")
}
