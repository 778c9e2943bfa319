//! "Track this": makes a message an open item.

use triage_core::id::{MessageId, SourceId};
use triage_core::item::{Item, ItemEvent, UserAction, build_tracked_item};

use super::correction::{fetch_cited_message, record_correction};
use super::current_items::{load_destination_filter, load_user_filter};
use super::item_action::apply_item_event;
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Result, UserError};
use crate::stages::{RunSettings, load_policy};

/// Applies `action` to the item that cites `message`, which is created if there is none. Returns
/// `false` unless `digest` reads `source`, and both the user and the audience of `post_to` can
/// access it.
pub async fn track_message(
    engine: &Engine,
    digest: &DigestConfig,
    source: &SourceId,
    message: &MessageId,
    action: &UserAction,
) -> Result<bool> {
    if !load_user_filter(engine, digest, &action.user_id).await?.allows_item([source])
        || !load_destination_filter(engine, digest).await?.allows_source(source)
    {
        return Ok(false);
    }
    let items = engine.repositories.items.list_items(&digest.name).await?;
    let cites_message =
        |item: &&Item| item.message_refs.iter().any(|own| own.refers_to(source, message));
    let id = match items.iter().filter(cites_message).max_by_key(|item| item.is_open()) {
        Some(item) => item.id.clone(),
        None => {
            let (policy, _) =
                load_policy(Some(&engine.slack), RunSettings::from_digest(digest)).await;
            let item = fetch_cited_message(engine, source, message).await.and_then(|batch| {
                let fetched = batch.messages.iter().find(|fetched| fetched.id == *message)?;
                build_tracked_item(&batch, fetched, &policy, engine.clock.now())
            });
            let item = item.ok_or_else(|| {
                UserError::new("I could not read that message, so it is not tracked.")
            })?;
            let id = item.id.clone();
            apply_item_event(engine, &digest.name, &id, &ItemEvent::Opened(item.into()), None)
                .await?;
            id
        }
    };
    let item =
        apply_item_event(engine, &digest.name, &id, &ItemEvent::UserAction(action.clone()), None)
            .await?;
    record_correction(engine, digest, &item, action).await?;
    Ok(true)
}
