//! Builds findings, resolutions and dismissals from topics, for both rankers.

use jiff::Timestamp;

use crate::analysis::conversation::{Conversation, ConversationSet};
use crate::finding::{
    Dismissal, Evidence, Finding, Priority, Ranker, Requester, Resolution, ResolutionKind,
    TrackedItem,
};

/// Builds the fields of a finding that do not depend on the ranker. The title and evidence are
/// empty.
pub(crate) fn build_base_finding(
    set: &ConversationSet,
    conversation: &Conversation,
    topic_index: usize,
    priority: Priority,
) -> Finding {
    let (alert, topic) = (conversation.get_alert(topic_index), &conversation.topics[topic_index]);
    let start_index = alert
        .map(|alert| alert.start_index)
        .or(topic.open_request.map(|request| request.start_index));
    let entry = &conversation.messages[start_index.unwrap_or(topic.last_requester_index)];
    Finding {
        priority,
        title: String::new(),
        next_step: None,
        owner: None,
        runbook: None,
        evidence: Vec::new(),
        parts: Vec::new(),
        requester: (!entry.is_from_bot()).then(|| entry.message.author.id.clone()),
        since: entry.message.created_at,
        alert_fingerprint: alert.map(|alert| alert.alert_fingerprint.clone()),
        tracked_item_id: set.get_tracked_item(topic).map(|item| item.id.clone()),
        status: topic.status.clone(),
        is_possible_miss: false,
        first_reply_at: find_first_reply_time(conversation, topic_index),
        unanswered_since: topic
            .open_request
            .and_then(|request| request.unanswered_index)
            .map(|index| conversation.messages[index].message.created_at),
        requesters: build_requester(conversation, topic_index).into_iter().collect(),
    }
}

/// Returns `None` if a bot started the topic.
pub(crate) fn build_requester(
    conversation: &Conversation,
    topic_index: usize,
) -> Option<Requester> {
    let topic = &conversation.topics[topic_index];
    let index = topic.open_request.map_or(topic.first_index, |request| request.start_index);
    let entry = &conversation.messages[index];
    (!entry.is_from_bot()).then(|| Requester {
        id: entry.message.author.id.clone(),
        name: entry.message.author.name.clone(),
        is_outsider: entry.is_from_external_user(),
        source: conversation.source.id.clone(),
        message: entry.message.id.clone(),
        url: entry.message.url.clone(),
    })
}

fn find_first_reply_time(conversation: &Conversation, topic_index: usize) -> Option<Timestamp> {
    let index = conversation.topics[topic_index].first_reply_index?;
    Some(conversation.messages[index].message.created_at)
}

/// Builds the resolution of `item`, which cites the topic at `topic_index`. `evidence` is a message
/// created at `resolved_at`.
pub(crate) fn build_resolution(
    conversation: &Conversation,
    topic_index: usize,
    item: &TrackedItem,
    evidence: Evidence,
    resolved_at: Timestamp,
) -> Resolution {
    let first_reply_at = find_first_reply_time(conversation, topic_index);
    let kind = match (conversation.get_alert(topic_index), first_reply_at) {
        (Some(_), _) => ResolutionKind::Recovered,
        (None, None) if conversation.topics[topic_index].closing_index.is_some() => {
            ResolutionKind::Withdrawn
        }
        (None, _) => ResolutionKind::Answered,
    };
    Resolution { item: item.id.clone(), evidence, kind, resolved_at, first_reply_at }
}

pub(crate) fn build_dismissal(
    conversation: &Conversation,
    ranker: Ranker,
    reason: &str,
) -> Dismissal {
    let changed_messages = conversation.messages.iter().filter(|entry| entry.message.is_changed());
    let messages = changed_messages.map(|entry| entry.message.id.clone()).collect();
    Dismissal {
        source: conversation.source.id.clone(),
        messages,
        ranker,
        reason: reason.to_owned(),
    }
}
