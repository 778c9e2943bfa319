//! `/triage why LINK`: reports which run fetched a message and its outcome, using only stored
//! records.

use anyhow::Result;
use triage_core::access::AccessFilter;
use triage_core::finding::{Evidence, Priority, Ranker};
use triage_core::id::{ChannelId, MessageId, SourceId, Ts, UserId};
use triage_core::item::{CloseReason, ItemSet, ItemState};
use triage_core::source::cursor::OVERLAP;
use triage_slack::message::parse_permalink;

use crate::service::Service;
use triage_engine::config::DigestConfig;
use triage_engine::error::UserError;
use triage_engine::jobs::is_message_unchanged;
use triage_engine::stages::{RankingRecord, authorize_user, can_open_channel, is_source_channel};

impl Service {
    pub(crate) async fn explain_message(&self, user: &UserId, link: &str) -> Result<String> {
        let engine = &self.engine;
        let build_link_error = || {
            UserError::new(
                "That is not a link to a message. In Slack, choose ⋮ > Copy link on the message.",
            )
        };
        let (channel, message) = parse_permalink(link).ok_or_else(build_link_error)?;
        let ts = message.ts().ok_or_else(build_link_error)?;
        let channel = match engine.slack.resolve_channel(channel.as_str(), None).await {
            Ok(channel) if can_open_channel(&engine.slack, user, &channel).await => channel,
            _ => {
                return Err(UserError::new(
                    "That message is not in a channel that both you and the bot can open.",
                )
                .into());
            }
        };

        let mut lines = Vec::new();
        for digest in &engine.config.digests {
            let known_channels =
                engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
            if is_source_channel(&digest.sources, &channel, &known_channels) {
                let access = authorize_user(&engine.slack, digest, user, &known_channels).await;
                lines.push(format!(
                    "`{}`: {}",
                    digest.name,
                    self.find_message_outcome(digest, &channel.visibility.id, ts, &access).await?
                ));
            }
        }
        if lines.is_empty() {
            lines.push(format!("No digest reads #{}.", channel.name));
        }
        Ok(lines.join("\n"))
    }

    async fn find_message_outcome(
        &self,
        digest: &DigestConfig,
        channel: &ChannelId,
        ts: Ts,
        access: &AccessFilter,
    ) -> Result<String> {
        const NOT_READ_MESSAGE: &str = "no posted digest has read it yet.";
        let repositories = &self.engine.repositories;
        let Some(checkpoint) = repositories.checkpoints.get_checkpoint(&digest.name).await? else {
            return Ok(NOT_READ_MESSAGE.into());
        };
        let Some(cursor) = checkpoint.cursors.channels.get(channel) else {
            return Ok(NOT_READ_MESSAGE.into());
        };
        if cursor.is_new(ts) {
            let was_due = cursor.read_until() < checkpoint.cursors.until
                && ts < checkpoint.cursors.until.into();
            let cause = " The last digest could not read all of this channel, or was not allowed to show it.";
            return Ok(format!("{NOT_READ_MESSAGE}{}", if was_due { cause } else { "" }));
        }
        let source = SourceId::from(channel);
        for posted in repositories
            .deliveries
            .list_posted_digests(ts.saturating_sub(OVERLAP))
            .await?
            .into_iter()
            .filter(|posted| posted.digest == digest.name)
        {
            let Some(record) =
                repositories.records.load_record::<RankingRecord>(&posted.run).await?
            else {
                continue;
            };
            if let Some(batch) = record.input.batches.iter().find(|batch| batch.source.id == source)
                && let Some(message) =
                    batch.iter_changed().find(|message| message.id.ts() == Some(ts))
            {
                // A title may repeat words that have since been deleted.
                let is_unchanged = is_message_unchanged(
                    &self.engine.slack,
                    batch,
                    message,
                    self.engine.clock.now(),
                );
                let title_access = is_unchanged.await.then_some(access);
                let outcome_text =
                    describe_ranking_outcome(&record, &source, &message.id, title_access);
                let items = repositories.items.list_items(&digest.name).await?;
                let (item_state_text, read_at) = (
                    describe_item_state(&items, &source, &message.id),
                    digest.format_local_time(record.input.now),
                );
                return Ok(format!(
                    "read on {read_at}, by run `{}`.\n{outcome_text}{item_state_text}",
                    posted.run
                ));
            }
        }
        Ok("no kept record has it. It is a notice, was excluded by `ignore` or `mute`, \
            replies to a very old thread, or is older than the digest's records."
            .into())
    }
}

fn describe_ranking_outcome(
    record: &RankingRecord,
    source: &SourceId,
    message: &MessageId,
    access: Option<&AccessFilter>,
) -> String {
    let findings = &record.result.findings;
    let cites_message =
        |evidence: &Evidence| evidence.source == *source && evidence.message == *message;
    if let Some(finding) =
        findings.ranked.iter().find(|finding| finding.evidence.iter().any(cites_message))
    {
        if finding.is_possible_miss {
            return "The model dismissed it, but it looked unanswered, so it is a possible miss."
                .into();
        }
        let kind = match finding.priority {
            Priority::Urgent => "an urgent item",
            Priority::Action => "an action item",
            Priority::Fyi => "an fyi item",
        };
        // The same access rule as App Home. `share` applies only to the posted digest.
        return if access.is_some_and(|access| {
            access.allows_item(finding.evidence.iter().map(|evidence| &evidence.source))
        }) {
            format!("It became {kind}: {}", finding.title)
        } else {
            format!("It became {kind}.")
        };
    }
    if findings.resolutions.iter().any(|resolution| cites_message(&resolution.evidence)) {
        return "It resolved an open item.".into();
    }
    if findings.possible_misses.iter().any(cites_message) {
        return "The model dismissed it, but it looked unanswered, so the digest linked to it."
            .into();
    }
    match findings
        .dismissals
        .iter()
        .find(|dismissal| dismissal.source == *source && dismissal.messages.contains(message))
    {
        Some(dismissal) if dismissal.ranker == Ranker::Model => {
            format!("The model dismissed it: {}.", dismissal.reason)
        }
        Some(dismissal) => format!("The rules dismissed it: {}.", dismissal.reason),
        None => "Another message of its conversation became an item.".into(),
    }
}

/// Returns a line with the state of the non-FYI item that cites `message`, or an empty string if no
/// such item is stored.
fn describe_item_state(item_set: &ItemSet, source: &SourceId, message: &MessageId) -> &'static str {
    let mut items = item_set.iter().filter(|item| item.priority != Priority::Fyi);
    let item = items.find(|item| {
        item.message_refs.iter().any(|reference| reference.refers_to(source, message))
    });
    match item.map(|item| &item.state) {
        Some(ItemState::Open) => "\nThe item is still open.",
        Some(ItemState::Closed { reason: CloseReason::Resolved(_), .. }) => {
            "\nA reply has since resolved the item."
        }
        Some(ItemState::Closed { reason: CloseReason::CheckMark, .. }) => {
            "\nA check mark has since closed the item."
        }
        Some(ItemState::Closed { reason: CloseReason::Done(_), .. }) => {
            "\nSomeone has since marked the item as done."
        }
        Some(ItemState::Closed { reason: CloseReason::Dismissed(_), .. }) => {
            "\nSomeone has since said that it is not an item."
        }
        Some(ItemState::Closed { reason: CloseReason::Muted(_), .. }) => {
            "\nSomeone has since muted the alert."
        }
        Some(ItemState::Closed { reason: CloseReason::Deleted, .. }) => {
            "\nThe item closed when its message was deleted."
        }
        Some(ItemState::Closed { reason: CloseReason::RemovedFromFeed, .. }) => {
            "\nThe item closed when its feed no longer listed it."
        }
        Some(ItemState::Closed { reason: CloseReason::Expired, .. }) => {
            "\nThe item has since expired, unhandled."
        }
        Some(ItemState::Closed { reason: CloseReason::Reported, .. }) | None => "",
    }
}
