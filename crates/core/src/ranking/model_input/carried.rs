//! Selects the open items that the model input includes although their conversations are unchanged.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::excerpt::ConversationExcerpt;
use super::headings;
use crate::analysis::conversation::ConversationSet;
use crate::finding::Priority;
use crate::id::SourceId;

/// The limit for each source and `Trigger`, and for urgent items.
const MAX_ITEMS: usize = 10;

pub(super) struct CarriedItem {
    item_index: usize,
    /// The first conversation that the item cites, if any was fetched.
    conversation_index: Option<usize>,
}

/// A kind of new message that may resolve an item of its source from outside its conversation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trigger {
    TopLevelMessage,
    /// Applies only to the items of bots and feeds, which newer requests must not displace.
    UnpairedRecovery,
}

/// Maps each tracked item's index to the (conversation, topic) indices that it cites.
pub(crate) fn index_item_topics(set: &ConversationSet) -> HashMap<usize, Vec<(usize, usize)>> {
    let mut topics_by_item: HashMap<_, Vec<_>> = HashMap::new();
    for (conversation_index, conversation) in set.conversations.iter().enumerate() {
        for (topic_index, topic) in conversation.topics.iter().enumerate() {
            for &item_index in &topic.item_indices {
                topics_by_item
                    .entry(item_index)
                    .or_default()
                    .push((conversation_index, topic_index));
            }
        }
    }
    topics_by_item
}

/// Returns the open `urgent` and `action` items, most recently active first.
pub(super) fn select_open_items(set: &ConversationSet) -> Vec<CarriedItem> {
    let topics_by_item = index_item_topics(set);
    let mut items = Vec::new();
    for (item_index, item) in set.tracked_items.iter().enumerate() {
        if item.is_closed || item.priority == Priority::Fyi {
            continue;
        }
        let topics = topics_by_item.get(&item_index).map_or(&[][..], Vec::as_slice);
        let last_messages =
            topics.iter().filter_map(|&(index, _)| set.conversations[index].messages.last());
        let cited_times = item.message_refs.iter().filter_map(|(_, id)| id.ts());
        let active_at: Option<Timestamp> = last_messages
            .map(|entry| entry.message.created_at)
            .chain(cited_times.map(|ts| ts.to_timestamp()))
            .max();
        let conversation_index = topics.first().map(|&(index, _)| index);
        items.push((active_at, CarriedItem { item_index, conversation_index }));
    }
    items.sort_by_key(|(active_at, _)| Reverse(*active_at));
    items.into_iter().map(|(_, item)| item).collect()
}

/// Returns the open items that a new message may resolve, and the urgent items, into which a report
/// from any source may be merged.
pub(super) fn select_affected_items(set: &ConversationSet) -> Vec<CarriedItem> {
    if set.tracked_items.is_empty() || set.iter_changed().next().is_none() {
        return Vec::new();
    }
    let mut remaining_counts: HashMap<(&SourceId, Trigger), usize> = HashMap::new();
    for (_, conversation) in set.iter_changed() {
        let mut messages = conversation.messages.iter();
        if messages.any(|entry| entry.message.is_changed() && !entry.is_reply()) {
            remaining_counts.insert((&conversation.source.id, Trigger::TopLevelMessage), MAX_ITEMS);
        }
        if conversation.is_unpaired_recovery() {
            remaining_counts
                .insert((&conversation.source.id, Trigger::UnpairedRecovery), MAX_ITEMS);
        }
    }
    let mut remaining_urgent_count = MAX_ITEMS;
    let try_decrement_count =
        |count: &mut usize| std::mem::replace(count, count.saturating_sub(1)) > 0;
    let mut items = select_open_items(set);
    items.retain(|carried| {
        let item = &set.tracked_items[carried.item_index];
        let mut is_selected =
            item.priority == Priority::Urgent && try_decrement_count(&mut remaining_urgent_count);
        let sources: HashSet<&SourceId> =
            item.message_refs.iter().map(|(source, _)| source).collect();
        let recovery = item.requester.is_none().then_some(Trigger::UnpairedRecovery);
        for trigger in recovery.into_iter().chain([Trigger::TopLevelMessage]) {
            for &source in &sources {
                is_selected |=
                    remaining_counts.get_mut(&(source, trigger)).is_some_and(try_decrement_count);
            }
        }
        is_selected
    });
    items
}

/// Appends an excerpt for each of `items` that `excerpts` lacks, until their total reaches
/// `token_budget`. Returns the indices of the items that fit but have no conversation.
pub(super) fn add_excerpts(
    set: &ConversationSet,
    items: Vec<CarriedItem>,
    excerpts: &mut Vec<ConversationExcerpt>,
    token_budget: usize,
) -> Vec<usize> {
    let used_tokens: usize = excerpts.iter().map(|excerpt| excerpt.token_count).sum();
    let mut token_budget = token_budget.saturating_sub(used_tokens);
    // A changed conversation that did not fit is ranked entirely by the rules.
    let mut processed_indices: HashSet<usize> =
        set.iter_changed().map(|(index, _)| index).collect();
    let mut unfetched_items = Vec::new();
    for CarriedItem { item_index, conversation_index } in items {
        match conversation_index {
            Some(index) if processed_indices.insert(index) => {
                let Some(excerpt) = ConversationExcerpt::build_context(set, index, token_budget)
                else {
                    break;
                };
                token_budget -= excerpt.token_count;
                excerpts.push(excerpt);
            }
            Some(_) => {}
            None => {
                let token_count = headings::estimate_item_tokens(set, item_index);
                let Some(remaining) = token_budget.checked_sub(token_count) else { break };
                token_budget = remaining;
                unfetched_items.push(item_index);
            }
        }
    }
    unfetched_items
}
