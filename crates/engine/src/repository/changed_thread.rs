//! Threads that events reported as changed, so that a reply is found regardless of its thread's
//! age.

use derive_more::From;
use serde::{Deserialize, Serialize};
use triage_core::id::{ChannelId, Ts};

use super::database::Database;
use crate::error::Result;

const PREFIX: &str = "mark/";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChangedThread {
    pub channel: ChannelId,
    pub root: Ts,
    /// The newest reply that an event reported.
    pub reply: Ts,
}

#[derive(Clone, From)]
pub struct ChangedThreadRepository(Database);

impl ChangedThreadRepository {
    pub async fn add_thread(&self, thread: &ChangedThread) -> Result<()> {
        let key = format!("{PREFIX}{}/{}", thread.channel, thread.root);
        let merge_thread = |stored: &mut ChangedThread| {
            *stored = ChangedThread { reply: stored.reply.max(thread.reply), ..thread.clone() };
        };
        self.0.update_value(key, merge_thread).await
    }

    pub async fn list_threads(&self) -> Result<Vec<ChangedThread>> {
        self.0.list_values(PREFIX, "").await
    }

    pub async fn delete_threads(&self, predicate: impl Fn(&ChangedThread) -> bool) -> Result<()> {
        self.0.delete_values(PREFIX, |thread| predicate(&thread.value)).await
    }
}
