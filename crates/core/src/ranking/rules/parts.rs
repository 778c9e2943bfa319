//! An item may combine several alerts or requests (its parts), and is resolved only when all of
//! them are.
//!
//! A later run fetches too little of an inactive conversation to determine its state, so the item
//! stores each part's state, and only new or updated messages change it.

use std::collections::HashSet;

use crate::analysis::alert::AlertState;
use crate::analysis::conversation::{AnalyzedMessage, Conversation, ConversationSet, MessageIndex};
use crate::finding::{PartUpdate, Resolution};
use crate::id::{MessageId, SourceId};

/// Returns the positions in `indices` of the item's parts, or an empty list if it has only one
/// part.
pub(crate) fn find_parts(set: &ConversationSet, indices: &[MessageIndex]) -> Vec<usize> {
    let (mut conversations, mut requesters) = (HashSet::new(), HashSet::new());
    let is_part = |&position: &usize| {
        let index = indices[position];
        let (conversation, topic_index) =
            (&set.conversations[index.conversation], set.get_message(index).topic_index);
        let first_message = &conversation.messages[conversation.topics[topic_index].first_index];
        find_active_message(conversation, topic_index).is_some()
            && conversations.insert(index.conversation)
            // Requests by one user in several conversations count as one part.
            && (first_message.is_from_bot() || requesters.insert(&first_message.message.author.id))
    };
    let parts: Vec<usize> = (0..indices.len()).filter(is_part).collect();
    if parts.len() > 1 { parts } else { Vec::new() }
}

/// Returns the part state changes for the tracked items that cite several messages.
pub(super) fn collect_updates(
    set: &ConversationSet,
    resolutions: &[Resolution],
) -> Vec<PartUpdate> {
    let mut updates = Vec::new();
    for (_, conversation) in set.iter_changed() {
        let contains_message = |source: &SourceId, message: &MessageId| {
            conversation.source.id == *source
                && conversation.messages.iter().any(|entry| entry.message.id == *message)
        };
        for (topic_index, topic) in conversation.topics.iter().enumerate() {
            let items = topic.item_indices.iter().map(|&item| &set.tracked_items[item]);
            for item in items.filter(|item| item.message_refs.len() > 1) {
                let resolves_part = |resolution: &Resolution| {
                    resolution.item == item.id
                        && contains_message(
                            &resolution.evidence.source,
                            &resolution.evidence.message,
                        )
                };
                let is_active = match find_active_message(conversation, topic_index) {
                    _ if resolutions.iter().any(resolves_part) => false,
                    Some(entry) if entry.message.is_changed() => true,
                    Some(_) => continue,
                    None => false,
                };
                let message_refs = item
                    .message_refs
                    .iter()
                    .filter(|(source, message)| contains_message(source, message));
                updates.push(PartUpdate {
                    item: item.id.clone(),
                    message_refs: message_refs.cloned().collect(),
                    is_active,
                });
            }
        }
    }
    updates
}

/// Returns the topic's latest firing or request message, unless it has been resolved.
fn find_active_message<'a>(
    conversation: &'a Conversation,
    topic_index: usize,
) -> Option<&'a AnalyzedMessage<'a>> {
    let topic = &conversation.topics[topic_index];
    let index = match conversation.get_alert(topic_index) {
        Some(alert) => (alert.state == AlertState::Firing).then_some(alert.last_index),
        None => topic.open_request.map(|request| request.latest_index),
    };
    index.filter(|_| !topic.has_check_mark).map(|index| &conversation.messages[index])
}
