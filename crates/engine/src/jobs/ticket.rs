//! Builds the link that opens a ticket's form for an item.

use triage_core::id::{ItemId, UserId};
use url::Url;

use super::current_items::{load_destination_filter, load_user_filter};
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Result, UserError};

/// The URL contains the item's title, so the item must be visible to `user` on App Home or in
/// `post_to`.
pub async fn build_ticket_url(
    engine: &Engine,
    digest: &DigestConfig,
    id: &ItemId,
    user: &UserId,
) -> Result<Url> {
    let template = digest.ticket_url.as_ref();
    let template =
        template.ok_or_else(|| UserError::new("This digest no longer has a `ticket_url`."))?;
    let item = engine.repositories.items.get_item(&digest.name, id).await?;
    let filter = load_user_filter(engine, digest, user).await?;
    if let Some(item) = item
        && filter.allows_team_context()
        && (filter.allows_item(&item.sources)
            || load_destination_filter(engine, digest).await?.allows_item(&item.sources))
        && let Some(url) = template.build_url(&item.title, item.get_url().unwrap_or_default())
    {
        return Ok(url);
    }
    Err(UserError::new("That item is no longer kept, or you cannot open its channel.").into())
}
