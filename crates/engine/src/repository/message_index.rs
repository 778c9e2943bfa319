//! When events last reported a change of each channel and thread. Holds no message text.
//!
//! The index is in the store because Slack delivers each event to only one replica.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use triage_core::id::{ChannelId, Ts};
use triage_slack::workspace::ChannelActivity;
use triage_store::Commit;

use super::database::{Database, encode_value};
use crate::error::Result;

const PREFIX: &str = "index/";

pub type MessageIndex = BTreeMap<ChannelId, ChannelActivity>;
type Entries = BTreeMap<String, Timestamp>;

#[derive(Clone)]
pub struct MessageIndexRepository {
    database: Database,
    unsaved: Arc<Mutex<Entries>>,
}

impl From<Database> for MessageIndexRepository {
    fn from(database: Database) -> Self {
        Self { database, unsaved: Arc::default() }
    }
}

impl MessageIndexRepository {
    /// `root` is the changed thread, unless the event is a new top-level message. Other processes
    /// see the event after `save_events`.
    pub fn add_event(&self, channel: &ChannelId, root: Option<Ts>, now: Timestamp) {
        let mut unsaved = self.lock_unsaved();
        unsaved.insert(format!("{PREFIX}{channel}"), now);
        unsaved.extend(root.map(|root| (format!("{PREFIX}{channel}/{root}"), now)));
    }

    /// Writes the added events in one commit. After an error, the next call writes them.
    pub async fn save_events(&self) -> Result<()> {
        let saved = self.lock_unsaved().clone();
        if !saved.is_empty() {
            let commit = (saved.iter())
                .fold(Commit::default(), |commit, (key, time)| commit.put(key, encode_value(time)));
            self.database.commit(commit).await?;
            self.lock_unsaved().retain(|key, time| saved.get(key) != Some(time));
        }
        Ok(())
    }

    pub async fn load_index(&self) -> Result<MessageIndex> {
        let unsaved = self.lock_unsaved().clone();
        let stored = self.database.list_versioned::<Timestamp>(PREFIX, "").await?;
        let mut index = MessageIndex::new();
        for (key, time) in stored.into_iter().map(|entry| (entry.key, entry.value)).chain(unsaved) {
            let mut parts = key[PREFIX.len()..].split('/');
            let activity = index.entry(parts.next().unwrap_or_default().into()).or_default();
            activity.changed_at = activity.changed_at.max(Some(time));
            if let Some(root) = parts.next().and_then(|root| root.parse().ok()) {
                let changed_at = activity.threads.entry(root).or_insert(time);
                *changed_at = time.max(*changed_at);
            }
        }
        Ok(index)
    }

    pub async fn delete_expired_events(&self, cutoff: Timestamp) -> Result<()> {
        self.database.delete_values::<Timestamp>(PREFIX, |entry| entry.value < cutoff).await
    }

    fn lock_unsaved(&self) -> MutexGuard<'_, Entries> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
