//! Splits a conversation into topics, and determines which party must act next in each.

use super::source_context::SourceContext;
use super::topic_selector::TopicSelector;
use super::turn::list_turns;
use super::{Conversation, ConversationKind};

pub(super) fn segment_topics(conversation: &mut Conversation, context: &SourceContext) {
    let messages = &conversation.messages[..];
    let is_discussion = matches!(conversation.kind, ConversationKind::Discussion);
    let mut selector = TopicSelector::new(context, messages);
    let mut topic_indices = vec![0; messages.len()];
    for turn in list_turns(messages) {
        let is_root = turn.index == 0 && is_discussion;
        if is_root || !turn.entry.is_from_bot() {
            if !is_root && !turn.is_addendum {
                topic_indices[turn.index] = selector.select_topic(&turn);
            }
            selector.trackers[topic_indices[turn.index]].apply_turn(&turn);
        }
    }
    let mut topics: Vec<_> =
        selector.trackers.into_iter().map(|tracker| tracker.into_topic()).collect();
    if let ConversationKind::Alert(alert) = &conversation.kind {
        // Only a check mark on the alert's latest message applies.
        topics[0].has_check_mark = context.has_check_mark(messages[alert.last_index].message);
    }
    for (index, topic_index) in topic_indices.into_iter().enumerate() {
        let topic = &mut topics[topic_index];
        let first = conversation.messages[topic.first_index].message;
        let entry = &mut conversation.messages[index];
        entry.role = context.get_role(&entry.message.author, Some(&first.author.id));
        entry.topic_index = topic_index;
        if entry.message.is_changed() {
            topic.last_changed_index = Some(index);
        }
    }
    conversation.topics = topics;
}
