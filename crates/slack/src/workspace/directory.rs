//! The results of listing a large workspace's users and channels, for a later process to reuse.

use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triage_core::id::UserId;

use super::cache::Cache;
use super::{DIRECTORY_TTL, NAME_TTL, Workspace};
use crate::message::Profile;

/// Each entry is a key, a value and the time of its fetch.
#[derive(Serialize, Deserialize)]
pub struct Directory {
    team_id: String,
    profiles: Vec<(UserId, Option<Profile>, Timestamp)>,
    /// Each name that no channel has, with a similar name that one has.
    missing_channels: Vec<(String, Option<String>, Timestamp)>,
}

impl Workspace {
    /// Returns the directory, if a listing of several pages has changed it since the last call.
    pub fn take_changed_directory(&self, now: Timestamp) -> Option<Directory> {
        self.has_unsaved_directory.swap(false, Ordering::Relaxed).then(|| Directory {
            team_id: self.identity.team_id.clone(),
            profiles: export_entries(&self.profiles, now),
            missing_channels: export_entries(&self.missing_channels, now),
        })
    }

    pub fn import_directory(&self, directory: Directory, now: Timestamp) {
        if directory.team_id == self.identity.team_id {
            import_entries(&self.profiles, directory.profiles, now);
            import_entries(&self.missing_channels, directory.missing_channels, now);
        }
    }
}

fn export_entries<K: Clone + Eq + Hash, V: Clone>(
    cache: &Cache<K, V>,
    now: Timestamp,
) -> Vec<(K, V, Timestamp)> {
    cache.iter_entries(DIRECTORY_TTL).map(|(key, value, age)| (key, value, now - age)).collect()
}

fn import_entries<K: Clone + Eq + Hash, V: Clone>(
    cache: &Cache<K, V>,
    entries: Vec<(K, V, Timestamp)>,
    now: Timestamp,
) {
    for (key, value, fetched_at) in entries {
        if let Ok(age) = Duration::try_from(now.duration_since(fetched_at))
            && cache.get(&key, DIRECTORY_TTL).is_none()
        {
            // The minimum age excludes a stored profile from every access check.
            cache.insert(key, value, age.max(NAME_TTL));
        }
    }
}
