//! The menu options that require a second step: Assign, Snooze until and Make a ticket.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use triage_core::id::{ItemId, UserId};
use triage_core::item::ItemAction;
use triage_engine::config::DigestConfig;
use triage_engine::error::UserError;
use triage_engine::jobs::{ClickedMessage, assign_item, build_ticket_url};
use triage_engine::stages::resolve_destination;
use triage_slack::block_kit::{self, DialogContext, ItemDialog};
use triage_slack::events::DialogChoice;

use super::click::ClickContext;
use crate::service::Service;

const MAX_SNOOZE_DAYS: i64 = 90;

impl Service {
    pub(super) async fn open_dialog(
        &self,
        click: &ClickContext,
        digest: &DigestConfig,
        id: ItemId,
        dialog: ItemDialog,
        clicked: Option<ClickedMessage>,
    ) -> Result<()> {
        let engine = &self.engine;
        let item = engine.repositories.items.get_item(&digest.name, &id).await?;
        let assignees = item.iter().flat_map(|item| &item.claimed_by);
        let context = DialogContext {
            digest: digest.name.clone(),
            item: id.clone(),
            message: clicked.as_ref().map(|it| (it.run.to_string(), it.part, it.ts)),
            assignees: assignees.map(|assignee| assignee.id.clone()).collect(),
        };
        let modal = match dialog {
            ItemDialog::Assign => Some(block_kit::render_assign_dialog(&context)),
            ItemDialog::Snooze => Some(block_kit::render_snooze_dialog(&context)),
            ItemDialog::Ticket => {
                let url = build_ticket_url(engine, digest, &id, &click.user).await?;
                let link = block_kit::render_ticket_link(url);
                match &click.responder {
                    Some(responder) => {
                        responder.send_response(&link, false).await.map(|()| None)?
                    }
                    None => Some(block_kit::render_notice_dialog(link)),
                }
            }
        };
        if let Some(modal) = modal {
            engine.slack.open_modal(&click.trigger_id, modal).await?;
        }
        // Slack resets a menu's selection only when its message is updated, and sends no event if
        // the user selects the same option again. A failed update is only logged.
        if let (Some(message), None) = (&click.message, &clicked) {
            let watches = &engine.repositories.watches;
            watches.update_log(&digest.name, |log| log.invalidate_post(message)).await?;
        }
        let _ = self.refresh_item_views(&click.user, &digest.name, &id, clicked.as_ref()).await;
        Ok(())
    }

    /// A submission has no `response_url`, so an error is also shown to `user` in `post_to`.
    pub(crate) async fn handle_submission(
        &self,
        user: &UserId,
        context: DialogContext,
        choice: DialogChoice,
    ) -> Result<()> {
        let engine = &self.engine;
        let digest = engine.config.find_digest(Some(&context.digest))?;
        let result = self.apply_dialog_choice(user, digest, context, choice).await;
        if let Err(error) = &result {
            let known_channels =
                engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
            let channel = resolve_destination(&engine.slack, digest, &known_channels).await?;
            let notice = block_kit::render_notice(&self.format_error_reply(error));
            engine.slack.post_ephemeral(user, &channel.visibility.id, None, &notice).await?;
        }
        result
    }

    async fn apply_dialog_choice(
        &self,
        user: &UserId,
        digest: &DigestConfig,
        DialogContext { item, message, assignees, .. }: DialogContext,
        choice: DialogChoice,
    ) -> Result<()> {
        let clicked = message.map(|(run, part, ts)| ClickedMessage { run: run.into(), part, ts });
        let clicked = clicked.as_ref();
        match choice {
            DialogChoice::Assignee(assignee) => {
                let result =
                    assign_item(&self.engine, digest, &item, (user, &assignee), assignees, clicked)
                        .await;
                let view_result = self.refresh_item_views(user, &digest.name, &item, clicked).await;
                result.map_err(Into::into).and(view_result)
            }
            DialogChoice::SnoozeEnd(until) => {
                check_snooze_end(digest, until, self.engine.clock.now())?;
                self.handle_item_action(
                    user,
                    digest,
                    &item,
                    ItemAction::SnoozeUntil(until),
                    clicked,
                )
                .await
            }
        }
    }
}

fn check_snooze_end(
    digest: &DigestConfig,
    until: Timestamp,
    now: Timestamp,
) -> Result<(), UserError> {
    if now < until && until <= now + SignedDuration::from_hours(MAX_SNOOZE_DAYS * 24) {
        return Ok(());
    }
    Err(UserError::new(format!(
        "Not snoozed: {} is not within the next {MAX_SNOOZE_DAYS} days.",
        digest.format_local_time(until)
    )))
}
