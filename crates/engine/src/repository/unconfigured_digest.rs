//! Deletes the state of the digests that were removed from the config.

use std::collections::BTreeSet;

use jiff::Timestamp;
use triage_core::item::ItemEvent;
use triage_store::Commit;

use super::checkpoint::{CheckpointRepository, load_checkpoint};
use super::database::Database;
use super::delivery::load_outbox_entry;
use super::item::{ItemRepository, add_item_events};
use super::watch::{WatchRepository, load_post_log, load_watch_checkpoint};
use crate::error::Result;

pub(super) async fn delete_unconfigured_state(
    database: &Database,
    configured: &[&str],
    cutoff: Timestamp,
) -> Result<()> {
    let checkpoints = CheckpointRepository::from(database.clone()).list_checkpoints().await?;
    let mut names: BTreeSet<_> = checkpoints.into_iter().map(|(name, _)| name).collect();
    names.extend(WatchRepository::from(database.clone()).list_digest_names().await?);
    for digest in names.iter().filter(|name| !configured.contains(&name.as_str())) {
        delete_state_if_inactive(database, digest, cutoff).await?;
    }
    Ok(())
}

/// Deletes nothing if `digest` or its watch has run since `cutoff`, or runs concurrently.
async fn delete_state_if_inactive(
    database: &Database,
    digest: &str,
    cutoff: Timestamp,
) -> Result<()> {
    let checkpoint = load_checkpoint(database, digest).await?;
    let watch = load_watch_checkpoint(database, digest).await?;
    let mut entry = load_outbox_entry(database, digest).await?;
    let unsent = entry.value.as_mut().and_then(|entry| entry.changes.as_mut());
    let run_times = [
        checkpoint.value.as_ref().map(|checkpoint| checkpoint.cursors.until),
        watch.value.as_ref().map(|watch| watch.get_last_poll_time()),
        unsent.as_ref().map(|unsent| unsent.cursors.until),
    ];
    if run_times.into_iter().flatten().any(|time| time >= cutoff) {
        return Ok(());
    }
    let has_unsent_events =
        unsent.is_some_and(|unsent| !std::mem::take(&mut unsent.item_events).is_empty());
    let log = load_post_log(database, digest).await?;
    let items = ItemRepository::from(database.clone()).list_items(digest).await?;
    let events: Vec<_> = items.iter().map(|item| (item.id.clone(), ItemEvent::Purged)).collect();
    if !has_unsent_events && events.is_empty() && watch.version.or(log.version).is_none() {
        return Ok(());
    }
    let commit =
        log.add_deletion(watch.add_deletion(checkpoint.add_expectation(Commit::default())));
    let commit =
        if has_unsent_events { entry.add_write(commit) } else { entry.add_expectation(commit) };
    let commit = add_item_events(database, commit, digest, &[(&events, Timestamp::MAX)]).await?;
    database.commit(commit).await.map(drop)
}
