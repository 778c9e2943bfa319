//! Done and Mine from other digests, kept for items that a digest has not stored yet.

use derive_more::From;
use jiff::Timestamp;
use triage_core::id::ItemId;
use triage_core::item::{ItemAction, SharedAction};
use triage_store::Commit;

use super::database::{Database, encode_value};
use crate::error::Result;

pub(super) const PREFIX: &str = "shared-action/";

#[derive(Clone, From)]
pub struct SharedActionRepository(Database);

impl SharedActionRepository {
    /// Returns the actions for `digest`, oldest first.
    pub(crate) async fn list_actions(&self, digest: &str) -> Result<Vec<SharedAction>> {
        let mut actions: Vec<SharedAction> =
            self.0.list_values(&format!("{PREFIX}{digest}/"), "").await?;
        actions.sort_by_key(|shared| shared.acted_at);
        Ok(actions)
    }

    /// Stores a Done or a Mine on `origin` for `digest`. An Undo or a Release deletes it again.
    pub(crate) async fn record_action(
        &self,
        digest: &str,
        origin: &ItemId,
        shared: &SharedAction,
    ) -> Result<()> {
        let key = match shared.action.action {
            ItemAction::Done | ItemAction::Undo => format!("{PREFIX}{digest}/{origin}/done"),
            _ => format!("{PREFIX}{digest}/{origin}/mine/{}", shared.action.user_id),
        };
        let commit = match shared.action.action {
            ItemAction::Done | ItemAction::Mine => Commit::default().put(key, encode_value(shared)),
            _ => Commit::default().delete(key),
        };
        self.0.commit(commit).await.map(drop)
    }

    pub(crate) async fn delete_expired_actions(&self, cutoff: Timestamp) -> Result<()> {
        self.0.delete_values::<SharedAction>(PREFIX, |entry| entry.value.acted_at < cutoff).await
    }
}
