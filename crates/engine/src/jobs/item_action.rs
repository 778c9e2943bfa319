//! Applies a user's action to an item, and updates the posted digests that list the item.

use triage_core::delivery::{DeliveryEvent, DeliveryState};
use triage_core::id::{ItemId, Ts};
use triage_core::item::{Item, ItemEvent};

use super::rendered_digest::RenderedDigest;
use crate::context::Engine;
use crate::error::{Error, Result, UserError};
use crate::run::RunId;

/// The message of a posted digest that a user clicked.
pub struct ClickedMessage {
    pub run: RunId,
    pub part: usize,
    pub ts: Ts,
}

/// Returns the item after `event`, which a user caused.
pub async fn apply_item_event(
    engine: &Engine,
    digest: &str,
    id: &ItemId,
    event: &ItemEvent,
    clicked: Option<&ClickedMessage>,
) -> Result<Item> {
    if let Some(clicked) = clicked {
        confirm_clicked_digest(engine, digest, clicked).await?;
    }
    let item = engine.repositories.items.apply_event(digest, id, event, engine.clock.now()).await?;
    Ok(item.ok_or_else(|| UserError::new("That item is no longer kept, so nothing has changed."))?)
}

/// A digest's new items are stored only when it is marked as sent. A click may arrive before that,
/// and proves that it was sent.
async fn confirm_clicked_digest(
    engine: &Engine,
    digest: &str,
    clicked: &ClickedMessage,
) -> Result<()> {
    let entry = engine.repositories.deliveries.get_outbox_entry(digest).await?;
    let Some(entry) = entry.filter(|entry| entry.run == clicked.run && entry.changes.is_some())
    else {
        return Ok(());
    };
    match clicked.part {
        0 => {
            engine
                .outbox
                .update_delivery_state(&entry.key, DeliveryEvent::Confirmed(clicked.ts))
                .await
        }
        _ => engine.outbox.reconcile_delivery(&entry.channel, None, &entry.key).await,
    }
    .map(drop)
}

/// Shows the current state of item `id` in the `clicked` message and in the newest digest.
pub async fn refresh_posted_digests(
    engine: &Engine,
    digest: &str,
    id: &ItemId,
    clicked: Option<&ClickedMessage>,
) -> Result<()> {
    let clicked_result = match clicked {
        Some(clicked) => refresh_clicked_message(engine, clicked).await,
        None => Ok(()),
    };
    let clicked_run = clicked.map(|clicked| &clicked.run);
    clicked_result.and(refresh_newest_digest(engine, digest, id, clicked_run).await)
}

async fn refresh_clicked_message(engine: &Engine, clicked: &ClickedMessage) -> Result<()> {
    let rendered = engine.repositories.records.load_record(&clicked.run).await?;
    let rendered = rendered.ok_or_else(|| UserError::new("The digest's records have expired."))?;
    refresh_with_headline(engine, &rendered, clicked.part, clicked.ts).await
}

async fn refresh_newest_digest(
    engine: &Engine,
    digest: &str,
    id: &ItemId,
    clicked_run: Option<&RunId>,
) -> Result<()> {
    let repositories = &engine.repositories;
    if let Some(entry) = repositories.deliveries.get_outbox_entry(digest).await?
        && Some(&entry.run) != clicked_run
        && let Some(rendered) =
            repositories.records.load_record::<RenderedDigest>(&entry.run).await?
        && let Some(part) = rendered.parts.iter().position(|part| part.item_ids.contains(id))
        && let DeliveryState::Sent(ts) =
            repositories.deliveries.get_state(&rendered.key().with_part(part)).await?
    {
        refresh_with_headline(engine, &rendered, part, ts).await?;
    }
    Ok(())
}

/// Also refreshes the first message, whose headline counts the items of every part. Concurrent
/// updates can arrive out of order, so this repeats until the items are unchanged.
async fn refresh_with_headline(
    engine: &Engine,
    rendered: &RenderedDigest,
    part: usize,
    ts: Ts,
) -> Result<()> {
    let (repositories, key) = (&engine.repositories, rendered.key());
    // Each part with its `ts` and the content that was last sent.
    let mut targets = vec![(part, ts, None)];
    if part > 0
        && let DeliveryState::Sent(root) = repositories.deliveries.get_state(key).await?
    {
        targets.push((0, root, None));
    }
    let ids = rendered.prepared.digest.iter_items().map(|item| &item.id).collect();
    let mut snapshot = repositories.items.load_snapshot(&key.digest, &ids).await?;
    loop {
        let (parts, mut has_sent) = (rendered.render_parts(&snapshot.decode_items()?), false);
        for (part, ts, last_sent) in &mut targets {
            let message = parts.get(*part).map(|part| &part.message);
            if let Some(message) = message.filter(|message| last_sent.as_ref() != Some(*message)) {
                let update = engine.slack.update_message(&rendered.channel, *ts, message);
                update.await.map_err(Error::from_slack("update the digest"))?;
                (*last_sent, has_sent) = (Some(message.clone()), true);
            }
        }
        if !has_sent {
            return Ok(());
        }
        let current = repositories.items.load_snapshot(&key.digest, &ids).await?;
        if current.has_same_versions(&snapshot) {
            return Ok(());
        }
        snapshot = current;
    }
}
