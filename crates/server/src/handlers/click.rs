//! Handles button clicks and updates the posted digests that list the clicked item.

use anyhow::Result;
use triage_core::id::{ChannelId, ItemId, Ts, UserId};
use triage_core::item::{ItemAction, ItemEvent, UserAction};
use triage_engine::config::DigestConfig;
use triage_engine::error::UserError;
use triage_engine::jobs::{
    ClickedMessage, apply_item_event, record_correction, refresh_posted_digests, share_item_action,
};
use triage_engine::stages::fetch_user_name;
use triage_slack::block_kit::Button;
use triage_slack::events::Responder;

use crate::service::Service;

pub struct ClickContext {
    pub user: UserId,
    /// The message that has the control. `None` on App Home.
    pub message: Option<(ChannelId, Ts)>,
    pub trigger_id: String,
    pub responder: Option<Responder>,
}

impl Service {
    pub(crate) async fn handle_click(&self, button: Button, context: &ClickContext) -> Result<()> {
        let user = &context.user;
        let to_clicked = |run: Option<String>, part| {
            Some(ClickedMessage { run: run?.into(), part, ts: context.message.as_ref()?.1 })
        };
        let reply = match button {
            Button::Post { run } => self.post_preview(user, run.into()).await?,
            Button::Discard { run } => self.discard_preview(run.into()).await?,
            Button::Item { digest, run, part, item, action } => {
                let digest = self.engine.config.find_digest(Some(&digest))?;
                return self
                    .handle_item_action(user, digest, &item, action, to_clicked(run, part).as_ref())
                    .await;
            }
            Button::Dialog { digest, run, part, item, dialog } => {
                let digest = self.engine.config.find_digest(Some(&digest))?;
                return self
                    .open_dialog(context, digest, item, dialog, to_clicked(run, part))
                    .await;
            }
            Button::RefreshHome => return self.refresh_home(user).await,
            Button::FilterHome(filter) => {
                self.engine.repositories.preferences.set_home_filter(user, filter).await?;
                return self.publish_home(user).await;
            }
        };
        match &context.responder {
            Some(responder) => Ok(responder.send_response(&reply, true).await?),
            None => Ok(()),
        }
    }

    /// `clicked` is `None` for a click on App Home or on a post of the watch.
    pub(super) async fn handle_item_action(
        &self,
        user: &UserId,
        digest: &DigestConfig,
        id: &ItemId,
        action: ItemAction,
        clicked: Option<&ClickedMessage>,
    ) -> Result<()> {
        let engine = &self.engine;
        let user_name = fetch_user_name(&engine.slack, user).await;
        let action = UserAction { action, user_id: user.clone(), user_name };
        let event = ItemEvent::UserAction(action.clone());
        let item = apply_item_event(engine, &digest.name, id, &event, clicked).await?;
        let shared = share_item_action(engine, digest, &item, &action).await;
        let (view_result, correction_result) = tokio::join!(
            self.refresh_item_views(user, &digest.name, id, clicked),
            record_correction(engine, digest, &item, &action),
        );
        for (other_digest, other_id) in shared? {
            if let Err(error) = self.refresh_item_posts(other_digest, &other_id, None).await {
                tracing::warn!(
                    other_digest,
                    "Stored a shared action, but failed to update its digest: {error}"
                );
            }
        }
        view_result.and(correction_result.map_err(Into::into))
    }

    /// Shows the current state of item `id` wherever `user` acted on it, and in the newest digest.
    pub(super) async fn refresh_item_views(
        &self,
        user: &UserId,
        digest: &str,
        id: &ItemId,
        clicked: Option<&ClickedMessage>,
    ) -> Result<()> {
        let home_result = if clicked.is_none() { self.publish_home(user).await } else { Ok(()) };
        home_result.and(self.refresh_item_posts(digest, id, clicked).await).map_err(|error| {
            tracing::warn!("Stored the click, but failed to update the digest message: {error:#}");
            UserError::new("Noted. I could not update this digest, so the next one will show it.")
                .into()
        })
    }

    async fn refresh_item_posts(
        &self,
        digest: &str,
        id: &ItemId,
        clicked: Option<&ClickedMessage>,
    ) -> Result<()> {
        self.watches.request_refresh(digest);
        Ok(refresh_posted_digests(&self.engine, digest, id, clicked).await?)
    }
}
