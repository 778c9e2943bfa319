//! Compares the messages that an earlier run fetched with their current versions, so that text
//! which has since been deleted or edited is never sent again.

use std::collections::HashMap;

use futures_util::future::join_all;
use jiff::Timestamp;
use triage_core::finding::Findings;
use triage_core::id::{MessageId, SourceId};
use triage_core::message::Message;
use triage_core::source::{FetchStatus, SourceBatch, SourceKind};
use triage_slack::history::FetchRequest;
use triage_slack::workspace::Workspace;

use crate::stages::RankingInput;

/// Whether a source is completely fetched in `current` but not in `earlier`.
pub(super) fn has_recovered_source(earlier: &[SourceBatch], current: &[SourceBatch]) -> bool {
    let was_read =
        |id: &SourceId| earlier.iter().any(|batch| batch.source.id == *id && is_read(batch));
    current.iter().any(|batch| is_read(batch) && !was_read(&batch.source.id))
}

/// Whether `current` shows that a channel message which `findings` quote is deleted or edited,
/// or that a message of an item is deleted.
pub(super) fn has_changed_quote(
    findings: &Findings,
    earlier: &[SourceBatch],
    current: &[SourceBatch],
) -> bool {
    let (earlier_messages, current_messages) = (index_messages(earlier), index_messages(current));
    let is_verifiable = |source: &SourceId| {
        (current.iter()).any(|batch| {
            batch.source.id == *source && batch.source.kind == SourceKind::Channel && is_read(batch)
        })
    };
    let has_new_deletion = current.iter().any(|batch| {
        let is_listed = |id| earlier.iter().any(|before| before.deleted.contains(id));
        !batch.deleted.iter().all(is_listed)
    });
    has_new_deletion
        || findings.ranked.iter().flat_map(|finding| &finding.evidence).any(|evidence| {
            let key = (&evidence.source, &evidence.message);
            let [before, now] = [&earlier_messages, &current_messages]
                .map(|messages| messages.get(&key).map(|message| &message.text));
            is_verifiable(&evidence.source) && before != now
        })
}

/// Whether `message`, from `batch`, can still be fetched with the same text.
pub async fn is_message_unchanged(
    slack: &Workspace,
    batch: &SourceBatch,
    message: &Message,
    now: Timestamp,
) -> bool {
    let single = SourceBatch::new(batch.source.clone(), vec![message.clone()]);
    let current = refetch_batch(slack, &single, now).await;
    current.messages.iter().any(|current| current.id == message.id && current.text == message.text)
}

/// Fetches the messages of `batch` again. The result lacks those that are deleted.
pub(super) async fn refetch_batch(
    slack: &Workspace,
    batch: &SourceBatch,
    until: Timestamp,
) -> SourceBatch {
    if batch.source.kind == SourceKind::Feed || batch.messages.is_empty() {
        return batch.clone();
    }
    let channel = match slack.resolve_channel(batch.source.id.as_str(), None).await {
        Ok(channel) => channel,
        Err(error) => return SourceBatch::from_error(batch.source.clone(), error.to_string()),
    };
    let request = FetchRequest {
        cited_messages: batch.messages.iter().map(|message| message.id.clone()).collect(),
        ..FetchRequest::from_range(until, until)
    };
    slack.fetch_messages(&channel, &request).await.0
}

/// Replaces each message of `input` with its current version, and removes those that are deleted
/// or cannot be fetched, with the tracked items that start at one.
pub(super) async fn refresh_input(slack: &Workspace, input: &mut RankingInput, now: Timestamp) {
    let current =
        join_all(input.batches.iter().map(|batch| refetch_batch(slack, batch, now))).await;
    let current_messages = index_messages(&current);
    for batch in &mut input.batches {
        let refresh_message = |message: &Message| {
            let current = current_messages.get(&(&batch.source.id, &message.id))?;
            Some(Message { change_kind: message.change_kind, ..(*current).clone() })
        };
        batch.messages = batch.messages.iter().filter_map(refresh_message).collect();
    }
    input.tracked_items.retain(|item| {
        item.message_refs.first().is_some_and(|(source, message)| match message {
            MessageId::Entry(_) => true,
            MessageId::Slack { .. } => current_messages
                .get(&(source, message))
                .is_some_and(|message| !message.text.is_empty()),
        })
    });
}

fn is_read(batch: &SourceBatch) -> bool {
    batch.fetch_status == FetchStatus::Read
}

fn index_messages(batches: &[SourceBatch]) -> HashMap<(&SourceId, &MessageId), &Message> {
    (batches.iter())
        .flat_map(|batch| {
            batch.messages.iter().map(|message| ((&batch.source.id, &message.id), message))
        })
        .collect()
}
