//! Repeats a responder's Done and Mine in the other digests that read the same conversation.

use triage_core::id::ItemId;
use triage_core::item::{Item, ItemAction, ItemEvent, SharedAction, UserAction};

use super::responder::is_responder;
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::Result;

/// `item` is the item of `origin` after `action`. Returns each changed item with its digest's name.
pub async fn share_item_action<'a>(
    engine: &'a Engine,
    origin: &DigestConfig,
    item: &Item,
    action: &UserAction,
) -> Result<Vec<(&'a str, ItemId)>> {
    let (repositories, user, now) = (&engine.repositories, &action.user_id, engine.clock.now());
    let shared_kind = match action.action {
        ItemAction::Done | ItemAction::Undo => action.action,
        ItemAction::Mine | ItemAction::ToggleMine
            if item.claimed_by.iter().any(|it| it.id == *user) =>
        {
            ItemAction::Mine
        }
        ItemAction::ToggleMine => ItemAction::Release,
        _ => return Ok(Vec::new()),
    };
    if engine.config.digests.len() == 1 || !is_responder(engine, origin, user, item).await {
        return Ok(Vec::new());
    }
    let shared = SharedAction::new(UserAction { action: shared_kind, ..action.clone() }, item, now);
    // With a second request in the conversation, another digest's item may be about either.
    let shares_conversation =
        |other: &Item| other.id != item.id && other.is_actionable() && shared.covers_item(other);
    if shared_kind == ItemAction::Done
        && repositories.items.list_items(&origin.name).await?.iter().any(shares_conversation)
    {
        return Ok(Vec::new());
    }
    let (event, mut changed) = (ItemEvent::UserAction(shared.action.clone()), Vec::new());
    for digest in &engine.config.digests {
        if digest.name == origin.name {
            // The action that this one reverts may have come from another digest.
            if matches!(shared_kind, ItemAction::Undo | ItemAction::Release) {
                repositories.shared_actions.record_action(&digest.name, &item.id, &shared).await?;
            }
        } else if is_responder(engine, digest, user, item).await {
            repositories.shared_actions.record_action(&digest.name, &item.id, &shared).await?;
            let items = repositories.items.list_items(&digest.name).await?;
            for other in items
                .iter()
                .filter(|it| shared.covers_item(it) && !it.is_dismissed() && !it.is_muted())
            {
                repositories.items.apply_event(&digest.name, &other.id, &event, now).await?;
                changed.push((digest.name.as_str(), other.id.clone()));
            }
        }
    }
    Ok(changed)
}
