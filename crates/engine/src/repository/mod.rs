//! Typed access to the store, with one repository for each entity.
//!
//! Invariant: message text goes only into records, which expire.

mod budget;
mod changed_thread;
mod checkpoint;
mod correction;
mod database;
mod delivery;
mod directory;
mod item;
mod ledger;
mod message_index;
mod migration;
mod preference;
mod record;
mod rename;
mod request_timing;
mod shared_action;
mod status;
mod unconfigured_digest;
mod watch;

use std::sync::Arc;

use jiff::Timestamp;
use triage_core::item::ItemSet;
pub use triage_store::Lock;
use triage_store::{MemoryStore, Store};

pub use self::budget::{BudgetCategory, BudgetRepository, DailyLimits};
pub use self::changed_thread::{ChangedThread, ChangedThreadRepository};
pub use self::checkpoint::{
    ChangeSet, CheckpointRepository, DigestCheckpoint, KnownChannel, KnownChannels, MatchState,
    SourceCursors,
};
pub use self::correction::{CorrectionRepository, CorrectionText, StoredCorrection};
use self::database::Database;
pub use self::delivery::{DeliveryRepository, OutboxEntry, PostedDigest};
pub use self::directory::DirectoryRepository;
pub use self::item::ItemRepository;
pub use self::ledger::LedgerRepository;
pub use self::message_index::{MessageIndex, MessageIndexRepository};
pub use self::preference::PreferenceRepository;
pub use self::record::{Record, RecordRepository};
pub use self::request_timing::RequestTimingRepository;
pub use self::shared_action::SharedActionRepository;
pub use self::status::{DigestStatus, StatusRepository};
pub use self::watch::{WatchCheckpoint, WatchRepository, WatchedChannel};
use crate::error::Result;

/// Held by a running service, so that other commands can detect whether button clicks are handled.
pub const SERVING_LOCK: &str = "serving";

#[derive(Clone)]
pub struct Repositories {
    pub budget: BudgetRepository,
    pub changed_threads: ChangedThreadRepository,
    pub checkpoints: CheckpointRepository,
    pub corrections: CorrectionRepository,
    pub deliveries: DeliveryRepository,
    pub directory: DirectoryRepository,
    pub items: ItemRepository,
    pub ledger: LedgerRepository,
    pub message_index: MessageIndexRepository,
    pub preferences: PreferenceRepository,
    pub records: RecordRepository,
    pub shared_actions: SharedActionRepository,
    pub request_timings: RequestTimingRepository,
    pub statuses: StatusRepository,
    pub watches: WatchRepository,
    database: Database,
}

/// The stored state at the start of a digest's run.
#[derive(Clone)]
pub struct DigestState {
    pub checkpoint: DigestCheckpoint,
    pub items: ItemSet,
}

impl DigestState {
    pub fn from_start_time(since: Timestamp) -> Self {
        Self { checkpoint: DigestCheckpoint::from_start_time(since), items: ItemSet::default() }
    }
}

impl Repositories {
    /// Migrates `store` if it holds values of an earlier format.
    pub async fn open(store: Arc<dyn Store>) -> Result<Self> {
        let repositories = Self::new(store);
        migration::migrate_format_1(&repositories.database).await?;
        Ok(repositories)
    }

    /// Returns empty repositories that persist nothing.
    pub fn in_memory() -> Self {
        Self::new(Arc::new(MemoryStore::default()))
    }

    fn new(store: Arc<dyn Store>) -> Self {
        let database = Database { store };
        Self {
            budget: database.clone().into(),
            changed_threads: database.clone().into(),
            checkpoints: database.clone().into(),
            corrections: database.clone().into(),
            deliveries: database.clone().into(),
            directory: database.clone().into(),
            items: database.clone().into(),
            ledger: database.clone().into(),
            message_index: database.clone().into(),
            preferences: database.clone().into(),
            records: database.clone().into(),
            shared_actions: database.clone().into(),
            request_timings: database.clone().into(),
            statuses: database.clone().into(),
            watches: database.clone().into(),
            database,
        }
    }

    pub async fn close(&self) {
        self.database.store.close().await;
    }

    /// A lock only avoids duplicate work. Correctness depends on the versions that commits expect.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        Ok(self.database.store.try_lock(name).await?)
    }

    /// Reads the checkpoint before the items. If a commit occurs between the two reads, the
    /// revision is stale and the outbox rejects any change computed from this state.
    pub async fn load_digest_state(&self, digest: &str) -> Result<Option<DigestState>> {
        let Some(checkpoint) = self.checkpoints.get_checkpoint(digest).await? else {
            return Ok(None);
        };
        Ok(Some(DigestState { checkpoint, items: self.items.list_items(digest).await? }))
    }

    pub(crate) async fn migrate_renamed_digest(
        &self,
        digest: &str,
        route_fingerprint: &str,
        configured: &[&str],
    ) -> Result<()> {
        rename::migrate_renamed_digest(&self.database, digest, route_fingerprint, configured).await
    }

    /// Deletes the items and the watch's state of each digest that is not in `configured` and has
    /// not run since `cutoff`. Its cursors and deliveries stay, so that it repeats nothing if it is
    /// configured again.
    pub async fn delete_unconfigured_state(
        &self,
        configured: &[&str],
        cutoff: Timestamp,
    ) -> Result<()> {
        unconfigured_digest::delete_unconfigured_state(&self.database, configured, cutoff).await
    }
}
