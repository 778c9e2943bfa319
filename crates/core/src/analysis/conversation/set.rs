//! The conversations of one run, linked to the tracked items.

use std::collections::HashMap;

use jiff::Timestamp;
use rayon::prelude::*;

use super::{
    AnalyzedMessage, Conversation, ConversationKind, MessageIndex, Topic, group, segmenter,
    source_context,
};
use crate::analysis::classifier::Classifier;
use crate::analysis::classifier::logistic::LogisticClassifier;
use crate::finding::TrackedItem;
use crate::id::SourceId;
use crate::message::Message;
use crate::policy::Policy;
use crate::source::SourceBatch;

pub struct ConversationSet<'a> {
    pub(crate) conversations: Vec<Conversation<'a>>,
    pub(crate) tracked_items: &'a [TrackedItem],
    pub(crate) policy: &'a Policy,
    pub(crate) now: Timestamp,
    batches: HashMap<&'a SourceId, &'a SourceBatch>,
}

impl<'a> ConversationSet<'a> {
    pub fn new(
        batches: &'a [SourceBatch],
        tracked_items: &'a [TrackedItem],
        policy: &'a Policy,
        now: Timestamp,
    ) -> Self {
        Self::with_classifier(
            batches,
            tracked_items,
            policy,
            now,
            LogisticClassifier::get_built_in(),
        )
    }

    pub fn with_classifier(
        batches: &'a [SourceBatch],
        tracked_items: &'a [TrackedItem],
        policy: &'a Policy,
        now: Timestamp,
        classifier: &dyn Classifier,
    ) -> Self {
        let analyze_batch = |batch| {
            let mut conversations = group::group_conversations(batch);
            let context = source_context::SourceContext::new(batch, policy, classifier);
            conversations
                .par_iter_mut()
                .for_each(|conversation| segmenter::segment_topics(conversation, &context));
            conversations
        };
        let conversations = batches.par_iter().flat_map_iter(analyze_batch).collect();
        let batches = batches.iter().map(|batch| (&batch.source.id, batch)).collect();
        let mut set = Self { conversations, tracked_items, policy, now, batches };
        set.link_tracked_items();
        set
    }

    pub(crate) fn get_batch(&self, conversation: &Conversation) -> &'a SourceBatch {
        self.batches[&conversation.source.id]
    }

    /// Links each topic to the tracked items that cite it, open items first.
    fn link_tracked_items(&mut self) {
        if self.tracked_items.is_empty() {
            return;
        }
        let (mut by_message, mut by_fingerprint) = (HashMap::new(), HashMap::new());
        let mut items: Vec<_> = self.tracked_items.iter().enumerate().collect();
        items.sort_by_key(|(_, item)| item.is_closed);
        for (index, item) in items {
            for (citation_index, (source, message)) in item.message_refs.iter().enumerate() {
                let citing: &mut Vec<_> = by_message.entry((source, message)).or_default();
                citing.push((citation_index, item.is_closed, index));
            }
            if let Some(fingerprint) = &item.alert_fingerprint {
                by_fingerprint.entry(fingerprint).or_insert(index);
            }
        }
        for conversation in &mut self.conversations {
            let mut cited = Vec::new();
            for (index, AnalyzedMessage { message, .. }) in conversation.messages.iter().enumerate()
            {
                let citing = by_message.get(&(&conversation.source.id, &message.id));
                cited.extend(citing.into_iter().flatten().map(|&citation| (citation, index)));
            }
            cited.sort_unstable();
            // An item's later citations are context, and may belong to another topic.
            let mut topic_by_item = HashMap::new();
            for ((_, _, item), index) in cited {
                let topic_index =
                    *topic_by_item.entry(item).or_insert(conversation.messages[index].topic_index);
                let items = &mut conversation.topics[topic_index].item_indices;
                if !items.contains(&item) {
                    items.push(item);
                }
            }
            if let ConversationKind::Alert(alert) = &conversation.kind
                && let Some(item) = by_fingerprint.get(&alert.alert_fingerprint)
                && !topic_by_item.contains_key(item)
            {
                conversation.topics[0].item_indices.push(*item);
            }
            for topic in &mut conversation.topics {
                topic.item_indices.sort_by_key(|&item| self.tracked_items[item].is_closed);
            }
        }
    }

    /// Returns the conversations that have a new or updated message, with their indices.
    pub(crate) fn iter_changed(&self) -> impl Iterator<Item = (usize, &Conversation<'a>)> {
        let has_changed_message =
            |messages: &[AnalyzedMessage]| messages.iter().any(|entry| entry.message.is_changed());
        self.conversations
            .iter()
            .enumerate()
            .filter(move |(_, conversation)| has_changed_message(&conversation.messages))
    }

    pub(crate) fn get_message(&self, index: MessageIndex) -> &AnalyzedMessage<'a> {
        &self.conversations[index.conversation].messages[index.message]
    }

    pub(crate) fn get_tracked_item(&self, topic: &Topic) -> Option<&'a TrackedItem> {
        topic.item_indices.first().map(|&item| &self.tracked_items[item])
    }

    /// Returns every message with the index of its conversation.
    pub fn iter_messages_with_conversation_index(
        &self,
    ) -> impl Iterator<Item = (usize, &'a Message)> {
        self.conversations.iter().enumerate().flat_map(|(index, conversation)| {
            conversation.messages.iter().map(move |entry| (index, entry.message))
        })
    }
}
