//! The Done and Mine actions, replicated to another digest that reads the same conversation.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entity::Item;
use super::event::{ItemAction, ItemEvent, UserAction};
use super::findings::RunOutcome;
use crate::id::{MessageId, SourceId};
use crate::source::SourceBatch;

/// A source, and the root of a thread or a feed's entry.
type ConversationKey = (SourceId, MessageId);

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedAction {
    pub action: UserAction,
    pub acted_at: Timestamp,
    conversations: BTreeSet<ConversationKey>,
}

impl SharedAction {
    /// `item` is the item that the user acted on.
    pub fn new(action: UserAction, item: &Item, acted_at: Timestamp) -> Self {
        let conversations = (item.message_refs.iter())
            .map(|own| build_conversation_key(&own.source, &own.message))
            .collect();
        Self { action, acted_at, conversations }
    }

    /// Whether the action concerns every request and alert that `item` combines.
    pub fn covers_item(&self, item: &Item) -> bool {
        let parts = item.message_refs.iter().filter(|own| own.is_active_part == Some(true));
        (item.message_refs.first().into_iter().chain(parts)).all(|own| {
            self.conversations.contains(&build_conversation_key(&own.source, &own.message))
        })
    }

    /// Whether a run that started at `now` must repeat the action on `item`.
    fn is_pending(&self, item: &Item, batches: &[SourceBatch], now: Timestamp) -> bool {
        if !item.is_actionable() || !self.covers_item(item) {
            return false;
        } else if item.opened_at != now {
            // A run stored the item only after the user had acted.
            return item.updated_at <= self.acted_at && item.last_action_at < Some(self.acted_at);
        } else if self.action.action == ItemAction::Mine {
            return item.is_new();
        }
        !batches.iter().any(|batch| {
            let source = &batch.source.id;
            batch.iter_changed().any(|message| {
                let is_cited =
                    item.message_refs.iter().any(|own| own.refers_to(source, &message.id));
                let is_follow_up = message.author.id != self.action.user_id
                    && self.conversations.contains(&build_conversation_key(source, &message.id));
                (is_cited || is_follow_up)
                    && message.edited_at.unwrap_or(message.created_at) > self.acted_at
            })
        })
    }
}

/// Repeats `actions` on the items that did not exist, or had unread messages, when users acted.
pub fn apply_shared_actions(
    outcome: &mut RunOutcome,
    actions: &[SharedAction],
    batches: &[SourceBatch],
    now: Timestamp,
) {
    let mut events = Vec::new();
    for shared in actions {
        let items = outcome.items.iter().filter(|item| shared.is_pending(item, batches, now));
        events.extend(
            items.map(|item| (item.id.clone(), ItemEvent::UserAction(shared.action.clone()))),
        );
    }
    outcome.items.apply_events(&events, now);
    outcome.events.extend(events);
}

fn build_conversation_key(source: &SourceId, message: &MessageId) -> ConversationKey {
    let root = message.get_root_ts().map(|ts| MessageId::Slack { ts, thread: None });
    (source.clone(), root.unwrap_or_else(|| message.clone()))
}
