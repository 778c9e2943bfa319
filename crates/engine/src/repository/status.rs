//! Each digest's latest results, stored apart from the ledger so that one small read returns them.

use std::collections::BTreeMap;

use derive_more::From;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::{Database, Versioned};
use crate::diagnostics::Topic;
use crate::error::Result;
use crate::run::Outcome;

pub(super) const PREFIX: &str = "latest/";

/// The aliases are the names of format 1.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DigestStatus {
    /// The time and outcome of the last attempt to post.
    #[serde(alias = "outcome")]
    pub last_outcome: Option<(Timestamp, Outcome)>,
    #[serde(alias = "success")]
    pub last_success_at: Option<Timestamp>,
    /// The schedule's fingerprint, and the time up to which its slots are processed.
    #[serde(alias = "scheduled")]
    pub schedule_progress: Option<(String, Timestamp)>,
    /// The last slot of `weekly_schedule` that is processed.
    #[serde(default)]
    pub figures_slot: Option<Timestamp>,
    /// The end of the period that the last posted figures cover.
    #[serde(default)]
    pub(crate) figures_until: Option<Timestamp>,
    /// When `serve` first scheduled the digest. Its first digest covers at least the time since.
    #[serde(default)]
    pub first_served_at: Option<Timestamp>,
    /// The fingerprint of its sources and `post_to`, by which it is recognized after a rename.
    /// `None` once its state has been copied to a new name.
    #[serde(default)]
    pub(crate) route_fingerprint: Option<String>,
    /// For each topic, the `dedup_key` that the owners were last notified of.
    #[serde(alias = "told")]
    pub(crate) notified: BTreeMap<Topic, String>,
    /// Counts the attempts to notify the owners, which gives each attempt its own delivery key.
    #[serde(default)]
    pub(crate) notice_count: u64,
}

#[derive(Clone, From)]
pub struct StatusRepository(Database);

impl StatusRepository {
    pub async fn get_status(&self, digest: &str) -> Result<DigestStatus> {
        Ok(load_status(&self.0, digest).await?.value)
    }

    pub async fn update_status(
        &self,
        digest: &str,
        update: impl Fn(&mut DigestStatus),
    ) -> Result<()> {
        self.0.update_value(build_status_key(digest), update).await
    }
}

pub(super) async fn load_status(
    database: &Database,
    digest: &str,
) -> Result<Versioned<DigestStatus>> {
    database.load_value(build_status_key(digest)).await
}

fn build_status_key(digest: &str) -> String {
    format!("{PREFIX}{digest}")
}
