//! Deletes expired state, to bound the size of the store.

use jiff::SignedDuration;
use triage_core::id::Ts;
use triage_core::source::cursor::LOOKBACK;
use triage_slack::workspace::DIRECTORY_TTL;

use crate::context::Engine;
use crate::error::Result;
use crate::prefetch_state::MAX_SNAPSHOT_AGE;
use crate::repository::{ChangedThread, DigestCheckpoint};

/// How long the items and the watch's state of a digest that was removed from the config are kept.
const UNCONFIGURED_STATE_RETENTION: SignedDuration = SignedDuration::from_hours(45 * 24);
/// How long a correction's reference and label are kept. Its text expires with the records.
const CORRECTION_RETENTION: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Deletes expired records and deliveries, the state of unconfigured digests, and the changed threads
/// that every digest has fetched. An error is only logged.
pub async fn delete_expired_state(engine: &Engine) {
    if let Err(error) = try_delete_expired_state(engine).await {
        tracing::warn!("Cannot delete expired state: {error}");
    }
}

async fn try_delete_expired_state(engine: &Engine) -> Result<()> {
    let (Engine { config, repositories, .. }, now) = (engine, engine.clock.now());
    repositories.records.delete_records(now - config.keep_records).await?;
    repositories.deliveries.delete_expired_deliveries(now - config.keep_records).await?;
    repositories.shared_actions.delete_expired_actions(now - LOOKBACK).await?;
    repositories.corrections.delete_expired_corrections(now - CORRECTION_RETENTION).await?;
    repositories.message_index.delete_expired_events(now - MAX_SNAPSHOT_AGE).await?;
    engine.slack.delete_snapshots(now - MAX_SNAPSHOT_AGE);
    repositories.directory.delete_expired_directory(now - DIRECTORY_TTL).await?;
    let names: Vec<_> = config.digests.iter().map(|digest| digest.name.as_str()).collect();
    repositories.delete_unconfigured_state(&names, now - UNCONFIGURED_STATE_RETENTION).await?;

    let mut checkpoints = Vec::new();
    for name in names {
        checkpoints.push(repositories.checkpoints.get_checkpoint(name).await?);
    }
    let is_obsolete = |thread: &ChangedThread| {
        let has_fetched = |DigestCheckpoint { cursors, .. }: &DigestCheckpoint| {
            let cursor = cursors.channels.get(&thread.channel);
            cursor
                .map_or(thread.reply < cursors.until.into(), |cursor| !cursor.is_new(thread.reply))
        };
        thread.reply < Ts::from(now - LOOKBACK)
            || checkpoints.iter().all(|checkpoint| checkpoint.as_ref().is_some_and(has_fetched))
    };
    repositories.changed_threads.delete_threads(is_obsolete).await
}
