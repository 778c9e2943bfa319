//! Validates the model's statement that a message resolves an open item.

use super::validator::{DismissalReason, ResponseValidator};
use crate::analysis::conversation::{ConversationKind, MessageIndex};
use crate::analysis::features::Intent;
use crate::finding::{PartUpdate, Resolution, ResolutionKind, TrackedItem};
use crate::policy::Role;
use crate::ranking::model_response::ResolvedItem;
use crate::ranking::rules;

impl ResponseValidator<'_> {
    /// Accepts a new or updated message that is in one of the item's conversations, or at the top
    /// level of one of its sources, unless the requester has asked again since.
    pub(super) fn validate_resolution(&mut self, resolved: &ResolvedItem) {
        let (Some(item_index), Some((index, evidence))) =
            (self.input.get_item(resolved.item), self.validate_citation(&resolved.cite))
        else {
            return;
        };
        let (set, item) = (self.set, &self.set.tracked_items[item_index]);
        let entry = set.get_message(index);
        let all_topics = self.topics_by_item.get(&item_index).map_or(&[][..], Vec::as_slice);
        let is_in_item_conversation =
            all_topics.iter().any(|&(conversation, _)| conversation == index.conversation);
        let is_for_one_conversation = is_in_item_conversation && !entry.is_timing_match;
        let is_in_scope = |&(conversation, _): &(usize, usize)| match is_for_one_conversation {
            true => conversation == index.conversation,
            false => set.conversations[conversation].source.id == evidence.source,
        };
        let topics: Vec<_> = all_topics.iter().copied().filter(is_in_scope).collect();
        let mut cited = item.message_refs.iter().filter(|(source, _)| *source == evidence.source);
        let follows_request = cited
            .any(|(_, id)| id.ts().is_none_or(|ts| ts.to_timestamp() <= entry.message.created_at));
        let Some(kind) = self.find_resolution_kind(item, index, &topics, is_in_item_conversation)
        else {
            return;
        };
        if !entry.message.is_changed()
            || !follows_request
            || (entry.is_reply() && !is_in_item_conversation)
            || entry.features.has_intent(Intent::PromptInjection)
            || topics.iter().any(|&topic_key| self.has_request_since(topic_key, index))
        {
            return;
        }

        // A requester or a recovery resolves one part. Only a responder resolves all parts in a
        // source.
        let is_for_all_parts = kind == ResolutionKind::Answered && !is_for_one_conversation;
        if is_for_all_parts && item.message_refs.len() > 1 {
            let refs = item.message_refs.iter().filter(|(source, _)| *source == evidence.source);
            let (item, message_refs) = (item.id.clone(), refs.cloned().collect());
            self.resolved_parts.push(PartUpdate { item, message_refs, is_active: false });
        }
        let resolved_at = entry.message.created_at;
        let mut resolution = match topics.first() {
            Some(&(conversation, topic_index)) => {
                let conversation = &set.conversations[conversation];
                rules::build_resolution(conversation, topic_index, item, evidence, resolved_at)
            }
            None => Resolution {
                item: item.id.clone(),
                evidence,
                kind,
                resolved_at,
                first_reply_at: None,
            },
        };
        if kind == ResolutionKind::Answered {
            resolution.first_reply_at.get_or_insert(resolved_at);
        }
        let is_confirmation =
            kind == ResolutionKind::Withdrawn && resolution.first_reply_at.is_some();
        resolution.kind = if is_confirmation { ResolutionKind::Answered } else { kind };
        self.findings.resolutions.push(resolution);
        self.decided_topics.extend(topics);
        self.covered_conversations
            .entry(index.conversation)
            .or_insert(Some(DismissalReason::Resolution));
    }

    /// Returns `None` if the author of the message at `index` cannot resolve `item`.
    fn find_resolution_kind(
        &self,
        item: &TrackedItem,
        index: MessageIndex,
        topics: &[(usize, usize)],
        is_in_item_conversation: bool,
    ) -> Option<ResolutionKind> {
        let conversation = &self.set.conversations[index.conversation];
        let author = &self.set.get_message(index).message.author;
        let is_requester = item.requester.as_ref() == Some(&author.id)
            || topics.iter().any(|&(conversation, topic_index)| {
                rules::build_requester(&self.set.conversations[conversation], topic_index)
                    .is_some_and(|requester| requester.id == author.id)
            });
        match self.set.policy.get_role(self.set.get_batch(conversation), author, None) {
            // An alert's state is derived from its paired messages, not from the model response.
            Role::Bot => {
                let is_unpaired = match conversation.kind {
                    ConversationKind::Alert(_) => conversation.is_unpaired_recovery(),
                    _ => {
                        is_in_item_conversation
                            || conversation.topics.iter().all(|topic| topic.item_indices.is_empty())
                    }
                };
                let is_bot_item = item.alert_fingerprint.is_some()
                    || (item.requester.is_none() && !is_in_item_conversation);
                (is_unpaired && is_bot_item).then_some(ResolutionKind::Recovered)
            }
            _ if is_requester => Some(ResolutionKind::Withdrawn),
            Role::Responder => Some(ResolutionKind::Answered),
            Role::Requester => None,
        }
    }

    /// Whether the topic has a request or a firing that is no older than the message at `index`.
    fn has_request_since(&self, topic_key: (usize, usize), index: MessageIndex) -> bool {
        let conversation = &self.set.conversations[topic_key.0];
        let firing_index = conversation.get_alert(topic_key.1).map(|alert| alert.last_index);
        let request = conversation.topics[topic_key.1].open_request;
        let created_at = self.set.get_message(index).message.created_at;
        let indices = firing_index.into_iter().chain(request.map(|request| request.latest_index));
        indices
            .map(|index| &conversation.messages[index])
            .any(|entry| entry.role != Role::Responder && entry.message.created_at >= created_at)
    }
}
