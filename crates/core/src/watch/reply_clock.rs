//! Stops an item's reply clock at a responder's reply, whether or not a ranker reports that reply.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use crate::analysis::conversation::{AnalyzedMessage, Conversation, ConversationSet};
use crate::analysis::features::Intent;
use crate::item::{Item, ItemDescription, ItemEvent, ItemEvents, ItemSet};
use crate::policy::{Policy, Role};
use crate::source::SourceBatch;

/// A conversation and the index of one of its topics.
type TopicRef<'a> = (&'a Conversation<'a>, usize);

pub(super) fn compute_reply_clock_events(
    items: &ItemSet,
    batches: &[SourceBatch],
    policy: &Policy,
    now: Timestamp,
) -> ItemEvents {
    let mut tracked_items = items.list_tracked_items();
    tracked_items
        .retain(|item| items.get(&item.id).and_then(Item::get_reply_clock_start).is_some());
    if tracked_items.is_empty() {
        return Vec::new();
    }
    let set = ConversationSet::new(batches, &tracked_items, policy, now);
    let mut topics_by_item: BTreeMap<usize, Vec<TopicRef>> = BTreeMap::new();
    for conversation in &set.conversations {
        for (topic_index, topic) in conversation.topics.iter().enumerate() {
            for &item_index in &topic.item_indices {
                topics_by_item.entry(item_index).or_default().push((conversation, topic_index));
            }
        }
    }
    let to_event = |(item_index, topics): (usize, Vec<TopicRef>)| {
        let item = items.get(&tracked_items[item_index].id)?;
        Some((item.id.clone(), ItemEvent::Described(describe_item_after_reply(item, &topics)?)))
    };
    topics_by_item.into_iter().filter_map(to_event).collect()
}

/// Returns `None` if the clock of `item` is unchanged.
fn describe_item_after_reply(item: &Item, topics: &[TopicRef]) -> Option<ItemDescription> {
    let start = item.get_reply_clock_start()?;
    let reply_times = topics.iter().flat_map(|&topic| iter_reply_times(topic));
    let replied_at = reply_times.filter(|time| *time >= start).min()?;

    let fetched: HashSet<_> = topics
        .iter()
        .flat_map(|&topic| iter_messages(topic))
        .map(|entry| &entry.message.url)
        .collect();
    let unfetched_starts = (item.iter_waiting_requesters())
        .filter(|requester| item.request.requesters.len() > 1 && !fetched.contains(&requester.url))
        .filter_map(|requester| Some(requester.message.ts()?.to_timestamp()));
    let starts = topics.iter().filter_map(|&topic| find_wait_start(topic)).chain(unfetched_starts);
    let next_start = starts.filter(|time| *time >= start).min();

    let mut description = ItemDescription::from(item);
    description.request.unanswered_since = next_start;
    description.request.first_reply_at.get_or_insert(replied_at);
    (next_start != Some(start)).then_some(description)
}

fn iter_messages<'a>(
    (conversation, topic_index): TopicRef<'a>,
) -> impl Iterator<Item = &'a AnalyzedMessage<'a>> {
    conversation.messages.iter().filter(move |entry| entry.topic_index == topic_index)
}

fn iter_reply_times(topic: TopicRef<'_>) -> impl Iterator<Item = Timestamp> {
    iter_messages(topic)
        .filter(|entry| entry.role == Role::Responder && !entry.features.has_intent(Intent::MeToo))
        .map(|entry| entry.message.created_at)
}

/// Returns the time of the first request in the topic that has no reply.
fn find_wait_start(topic_ref @ (conversation, topic_index): TopicRef) -> Option<Timestamp> {
    let topic = &conversation.topics[topic_index];
    let index = match topic.open_request {
        Some(request) => request.unanswered_index,
        // Only the model detects this request, so any reply of a responder counts.
        None => (!topic.was_request && iter_reply_times(topic_ref).next().is_none())
            .then_some(topic.first_index),
    };
    Some(conversation.messages[index?].message.created_at)
}
