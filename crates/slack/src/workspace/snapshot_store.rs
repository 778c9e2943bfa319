//! The snapshots that a process holds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use triage_core::id::ChannelId;

use super::channel::Channel;
use super::snapshot::ChannelSnapshot;

type SharedSnapshot = Arc<tokio::sync::Mutex<ChannelSnapshot>>;

/// Each snapshot with its creation time, by channel and digest. The digests of one prefetch share it.
type SnapshotEntries = HashMap<(ChannelId, String), (Timestamp, SharedSnapshot)>;

#[derive(Default)]
pub(super) struct SnapshotStore(Mutex<SnapshotEntries>);

impl SnapshotStore {
    pub fn lock_entries(&self) -> MutexGuard<'_, SnapshotEntries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_snapshot(&self, channel: &Channel, digest: &str) -> Option<SharedSnapshot> {
        let key = (channel.visibility.id.clone(), digest.to_owned());
        self.lock_entries().get(&key).filter(|_| channel.is_member).map(|(_, it)| it.clone())
    }
}
