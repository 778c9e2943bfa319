//! Migrates the keys of format 1 to format 2 in one atomic commit, so after a crash all keys have
//! the same format. Records are not rewritten: serde aliases read their earlier field names.
//!
//! | Format 1 | Format 2 |
//! |-|-|
//! | `position/DIGEST`, `clicks/DIGEST` | `checkpoint/DIGEST`, `item/DIGEST/ID` |
//! | `post/KEY`, `answered/TS/CHANNEL` | `delivery/KEY` |

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use triage_core::delivery::{DeliveryState, IdempotencyKey};
use triage_core::id::{ItemId, Ts, UserId};
use triage_core::item::{Item, ItemAction, ItemEvent, ItemEvents, ItemSet, UserAction};
use triage_store::Commit;

use super::checkpoint::{DigestCheckpoint, SourceCursors, build_checkpoint_key};
use super::database::{Database, decode_value, encode_value, retry_on_conflict};
use super::delivery::{Delivery, build_delivery_key, load_outbox_entry};
use super::item::build_item_key;
use crate::error::Result;

/// Replaces `position/DIGEST`. A process of release 0.1 that still has the store open fails to
/// decode it, and so cannot reinitialize the digest and post a slot again.
const MIGRATED_CHECKPOINT: &str = r#""migrated to format 2; upgrade this slack-triage""#;

#[derive(Deserialize)]
struct Format1Checkpoint {
    revision: u64,
    #[serde(rename = "reach")]
    cursors: SourceCursors,
    #[serde(rename = "board")]
    item_set: Format1ItemSet,
}

#[derive(Deserialize)]
struct Format1ItemSet {
    items: BTreeMap<ItemId, Item>,
}

#[derive(Default, Deserialize)]
struct Format1Clicks {
    /// Oldest first.
    by_item: BTreeMap<ItemId, Vec<Format1Click>>,
}

#[derive(Deserialize)]
struct Format1Click {
    action: ItemAction,
    #[serde(rename = "by")]
    user_id: UserId,
    #[serde(rename = "name")]
    user_name: String,
    #[serde(rename = "at")]
    clicked_at: Timestamp,
}

#[derive(Deserialize)]
struct Format1Delivery {
    state: DeliveryState,
    #[serde(default, rename = "shows")]
    shown_item_ids: Vec<ItemId>,
}

pub(super) async fn migrate_format_1(database: &Database) -> Result<()> {
    retry_on_conflict(|| async {
        let Some(commit) = build_migration(database).await? else { return Ok(Some(())) };
        Ok(database.commit(commit).await?.then_some(()))
    })
    .await
}

/// Returns `None` if no key of format 1 is left.
async fn build_migration(database: &Database) -> Result<Option<Commit>> {
    let mut checkpoint_entries = database.store.list("position/", "").await?;
    checkpoint_entries.retain(|entry| entry.value != MIGRATED_CHECKPOINT);
    let posts = database.list_versioned::<Format1Delivery>("post/", "").await?;
    if checkpoint_entries.is_empty() && posts.is_empty() {
        return Ok(None);
    }

    let mut commit = Commit::default();
    // For each digest, its items as they will be once its pending message is sent.
    let mut pending_items = BTreeMap::new();
    for entry in checkpoint_entries {
        let digest = entry.key.trim_start_matches("position/");
        commit = commit.expect(&entry.key, Some(entry.version));
        commit = commit.put(&entry.key, MIGRATED_CHECKPOINT.to_owned());
        let checkpoint_key = build_checkpoint_key(digest);
        if database.store.get(&checkpoint_key).await?.is_some() {
            // A process of release 0.1 started this digest after the migration.
            continue;
        }
        let Format1Checkpoint { revision, cursors, item_set } =
            decode_value(&entry.key, &entry.value)?;
        let checkpoint = DigestCheckpoint { revision, cursors };
        commit =
            commit.expect(&checkpoint_key, None).put(checkpoint_key, encode_value(&checkpoint));

        let clicks = database.load_value::<Format1Clicks>(format!("clicks/{digest}")).await?;
        let mut outbox = load_outbox_entry(database, digest).await?;
        let mut items: ItemSet = item_set.items.into_values().collect();
        let mut next_items = items.clone();
        if let Some(changes) = outbox.value.as_mut().and_then(|entry| entry.changes.as_mut()) {
            // An item that exists only in the unconfirmed digest may have been clicked too.
            next_items.apply_events(&changes.item_events, changes.cursors.until);
            let mut clicked_items = next_items.clone();
            apply_clicks(&mut clicked_items, &clicks.value);
            let to_event = |item: &Item| (item.id.clone(), ItemEvent::Opened(item.clone().into()));
            changes.item_events = clicked_items.iter().map(to_event).collect();
        }
        apply_clicks(&mut items, &clicks.value);
        for item in items.iter() {
            commit = commit.put(build_item_key(digest, item.id.as_str()), encode_value(item));
        }
        commit = outbox.add_write(clicks.add_deletion(commit));
        pending_items.insert(digest.to_owned(), next_items);
    }

    for post in posts {
        let key = post.key.strip_prefix("post/").unwrap_or_default();
        let items = IdempotencyKey::parse(key).and_then(|key| pending_items.get(&key.digest));
        let item_events = items.map(|items| build_shown_events(items, &post.value.shown_item_ids));
        let item_events = item_events.unwrap_or_default();
        let delivery = Delivery { state: post.value.state, item_events, claimed_at: None };
        commit = post.add_deletion(commit);
        if database.store.get(&build_delivery_key(&key)).await?.is_none() {
            commit = commit.put(build_delivery_key(&key), encode_value(&delivery));
        }
    }
    for answered in database.list_versioned::<IgnoredAny>("answered/", "").await? {
        commit = answered.add_deletion(commit);
        if let Some((ts, channel)) = answered.key["answered/".len()..].split_once('/')
            && let Ok(ts) = ts.parse::<Ts>()
        {
            let key = IdempotencyKey::for_answer(&channel.into(), ts);
            let delivery = Delivery {
                state: DeliveryState::Unconfirmed,
                item_events: Vec::new(),
                claimed_at: Some(ts.to_timestamp()),
            };
            commit = commit.put(build_delivery_key(&key), encode_value(&delivery));
        }
    }
    Ok(Some(commit))
}

/// Format 1 stored clicks apart from the items, and applied those that no later change had ended.
fn apply_clicks(items: &mut ItemSet, clicks: &Format1Clicks) {
    for (id, clicks) in &clicks.by_item {
        let last_undo = clicks.iter().rfind(|click| click.action == ItemAction::Undo);
        for Format1Click { action, user_id, user_name, clicked_at } in clicks {
            let is_current = |item: &Item| match action {
                _ if *clicked_at < item.opened_at => false,
                ItemAction::Done => last_undo.is_none_or(|undo| undo.clicked_at < *clicked_at),
                ItemAction::Undo => item.get_close_time().is_some_and(|time| time <= *clicked_at),
                ItemAction::Snooze => item.updated_at <= *clicked_at,
                _ => true,
            };
            if items.get(id).is_some_and(is_current) {
                let action = UserAction {
                    action: *action,
                    user_id: user_id.clone(),
                    user_name: user_name.clone(),
                };
                items.apply_event(id, &ItemEvent::UserAction(action), *clicked_at);
            }
        }
    }
}

fn build_shown_events(items: &ItemSet, shown_ids: &[ItemId]) -> ItemEvents {
    shown_ids.iter().filter_map(|id| items.get(id)?.to_shown_event()).collect()
}
