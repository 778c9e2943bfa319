//! Derives request timings from conversations, with the rule-based classification.

use jiff::Timestamp;

use super::timing::{RequestOutcome, RequestTiming};
use crate::analysis::conversation::{Conversation, ConversationSet, Topic};
use crate::finding::FindingStatus;
use crate::policy::Role;

/// Returns the timings of the requests in `set` that were replied to or closed, including those
/// that never become items. The item determines whether a request is still open, since the model
/// may override the rules.
pub fn list_observed_timings(set: &ConversationSet) -> Vec<RequestTiming> {
    let to_timing = |(conversation, topic): (&Conversation, &Topic)| {
        let timing = build_timing(conversation, topic, RequestOutcome::Untimed)?;
        (topic.open_request.is_none() || timing.first_reply_at.is_some()).then_some(timing)
    };
    iter_requests(set).filter_map(to_timing).collect()
}

/// Returns the timing of every request in `set`. An open request expires by the rules for items.
pub fn list_export_timings(set: &ConversationSet) -> Vec<RequestTiming> {
    let to_timing = |(conversation, topic): (&Conversation, &Topic)| {
        let is_permanent = topic.open_request.is_some_and(|request| {
            let is_outsider = conversation.messages[topic.request_index].is_from_external_user();
            request.is_urgent || (is_outsider && topic.status != FindingStatus::WaitingOnRequester)
        });
        let last_activity = conversation.messages[topic.last_changed_index?].message.created_at;
        let expiry = last_activity.checked_add(set.policy.expire_after).ok();
        let expiry = expiry.filter(|time| !is_permanent && *time <= set.now);
        build_timing(
            conversation,
            topic,
            expiry.map_or(RequestOutcome::Open, RequestOutcome::Expired),
        )
    };
    iter_requests(set).filter_map(to_timing).collect()
}

fn iter_requests<'s, 'a>(
    set: &'s ConversationSet<'a>,
) -> impl Iterator<Item = (&'s Conversation<'a>, &'s Topic)> {
    let topics = set.conversations.iter().flat_map(|conversation| {
        conversation.topics.iter().map(move |topic| (conversation, topic))
    });
    // The rules may miss a request for which the model created an item.
    topics.filter(|(_, topic)| {
        topic.last_changed_index.is_some()
            && (topic.was_request
                || !topic.item_indices.is_empty() && topic.first_reply_index.is_some())
    })
}

/// `open_outcome` applies if the request is still open. Returns `None` for a bot's message.
fn build_timing(
    conversation: &Conversation,
    topic: &Topic,
    open_outcome: RequestOutcome,
) -> Option<RequestTiming> {
    let request_index = if topic.was_request { topic.request_index } else { topic.first_index };
    let request =
        Some(&conversation.messages[request_index]).filter(|entry| !entry.is_from_bot())?;
    let get_later_time = |index: Option<usize>| -> Option<Timestamp> {
        Some(conversation.messages[index?].message.created_at)
            .filter(|time| *time > request.message.created_at)
    };
    let closed_at = get_later_time(topic.closing_index);
    let first_reply_at = get_later_time(topic.first_reply_index).or_else(|| {
        // The topic's first reply may precede the request, as in an exchange of greetings.
        let topic_index = request.topic_index;
        let mut later = conversation.messages[request_index..]
            .iter()
            .filter(|_| topic.first_reply_index.is_some());
        let reply =
            later.find(|entry| entry.topic_index == topic_index && entry.role == Role::Responder);
        reply.map(|entry| entry.message.created_at)
    });
    Some(RequestTiming {
        source: conversation.source.id.clone(),
        source_name: conversation.source.name.clone(),
        message: request.message.id.ts()?,
        first_reply_at,
        outcome: match topic.open_request {
            Some(_) => open_outcome,
            None => closed_at.map_or(RequestOutcome::Untimed, RequestOutcome::Closed),
        },
    })
}
