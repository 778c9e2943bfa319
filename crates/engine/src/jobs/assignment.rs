//! Assigns an item to a user, and notifies them once.

use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::id::{ItemId, UserId};
use triage_core::item::{Assignee, ItemEvent, ItemSet};
use triage_slack::block_kit;

use super::current_items::load_user_filter;
use super::item_action::{ClickedMessage, apply_item_event};
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Result, UserError};
use crate::outbox::OutboxMessage;
use crate::stages::fetch_user_name;

/// `assignee` replaces the users in `replaced`. If the DM is withheld or fails, the assignment is
/// still stored and the error reports the missing DM.
pub async fn assign_item(
    engine: &Engine,
    digest: &DigestConfig,
    id: &ItemId,
    (assigner, assignee): (&UserId, &UserId),
    replaced: Vec<UserId>,
    clicked: Option<&ClickedMessage>,
) -> Result<()> {
    let name = fetch_user_name(&engine.slack, assignee).await;
    let event = ItemEvent::Assigned {
        assignee: Assignee { id: assignee.clone(), name: Some(name.clone()) },
        replaced,
    };
    let item = apply_item_event(engine, &digest.name, id, &event, clicked).await?;
    if assigner == assignee || !item.is_open() {
        return Ok(());
    }
    let trigger =
        DeliveryTrigger::DirectMessage(format!("assigned/{id}/{}/{assignee}", item.opened_at));
    engine.slack.clear_access_caches();
    let items = load_user_filter(engine, digest, assignee).await?.apply(ItemSet::from_iter([item]));
    let (assigner_name, now) = (fetch_user_name(&engine.slack, assigner).await, engine.clock.now());
    let Some(message) = block_kit::render_assignment(
        &assigner_name,
        &items,
        id,
        &now.to_zoned_datetime(digest.zone.clone()),
    ) else {
        return Err(UserError::new(format!(
            "Assigned, but {name} got no DM: they cannot open the item's channel or the digest's."
        ))
        .into());
    };
    let message = OutboxMessage::new(
        IdempotencyKey::new(&digest.name, trigger),
        assignee.as_str(),
        None,
        message,
    );
    engine.outbox.send_message(&message).await.map(drop).map_err(|error| {
        tracing::warn!(%assignee, "Cannot notify an assignee: {error}");
        UserError::new(format!("Assigned, but the DM to {name} failed.")).into()
    })
}
