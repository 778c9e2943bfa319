//! An index of the messages that a run fetched, for looking up reactions and deletions.

use std::collections::{HashMap, HashSet};

use super::entity::{CloseReason, ItemState, MessageRef};
use super::set::ItemSet;
use crate::id::{ItemId, MessageId, SourceId, Ts, UserId};
use crate::message::Message;
use crate::source::{FetchStatus, SourceBatch};

/// Holds no message of a source whose fetch failed.
#[derive(Default)]
pub(crate) struct FetchedMessages<'a> {
    batches: HashMap<&'a SourceId, &'a SourceBatch>,
    messages: HashMap<(&'a SourceId, &'a MessageId), &'a Message>,
    deleted: HashSet<(&'a SourceId, &'a MessageId)>,
    user_names: HashMap<&'a UserId, &'a str>,
    /// The new and edited messages, by thread and, at the top level, by author.
    changed_by_thread: HashMap<(&'a SourceId, Ts), Vec<&'a Message>>,
    changed_by_author: HashMap<(&'a SourceId, &'a UserId), Vec<&'a Message>>,
}

impl<'a> FetchedMessages<'a> {
    pub(crate) fn new(batches: &'a [SourceBatch]) -> Self {
        let mut fetched = Self::default();
        for batch in batches {
            let source = &batch.source.id;
            fetched.batches.insert(source, batch);
            if fetched.is_unread(source) {
                continue;
            }
            fetched.deleted.extend(batch.deleted.iter().map(|id| (source, id)));
            for message in &batch.messages {
                fetched.messages.insert((source, &message.id), message);
                fetched.user_names.insert(&message.author.id, &message.author.name);
                if let Some(root) = message.id.get_root_ts().filter(|_| message.is_changed()) {
                    fetched.changed_by_thread.entry((source, root)).or_default().push(message);
                    if message.id.ts() == Some(root) {
                        let key = (source, &message.author.id);
                        fetched.changed_by_author.entry(key).or_default().push(message);
                    }
                }
            }
        }
        fetched
    }

    pub(crate) fn get_message(&self, source: &SourceId, id: &MessageId) -> Option<&'a Message> {
        self.messages.get(&(source, id)).copied()
    }

    pub(crate) fn get_source_name(&self, source: &SourceId) -> Option<&'a str> {
        self.batches.get(source).map(|batch| batch.source.name.as_str())
    }

    pub(super) fn is_unread(&self, source: &SourceId) -> bool {
        let batch = self.batches.get(source);
        batch.is_some_and(|batch| matches!(batch.fetch_status, FetchStatus::Unread { .. }))
    }

    pub(super) fn get_batch(&self, source: &SourceId) -> Option<&'a SourceBatch> {
        self.batches.get(source).copied()
    }

    pub(super) fn get_user_name(&self, id: &UserId) -> Option<&'a str> {
        self.user_names.get(id).copied()
    }

    /// Returns the new and edited messages that may concern `message`: itself, its thread, and
    /// the top-level messages of `requester`.
    pub(super) fn list_related_changes(
        &self,
        source: &SourceId,
        message: &MessageId,
        requester: Option<&UserId>,
    ) -> Vec<&'a Message> {
        let own = self.get_message(source, message).filter(|message| message.is_changed());
        let thread =
            message.get_root_ts().and_then(|root| self.changed_by_thread.get(&(source, root)));
        let top_level = requester.and_then(|id| self.changed_by_author.get(&(source, id)));
        own.into_iter().chain(thread.into_iter().chain(top_level).flatten().copied()).collect()
    }

    /// A cited message had text, so one without text is the tombstone of a deleted root.
    pub(super) fn is_deleted(&self, message_ref: &MessageRef) -> bool {
        self.deleted.contains(&(&message_ref.source, &message_ref.message))
            || self.resolve_ref(message_ref).is_some_and(|message| message.text.is_empty())
    }

    /// Returns the items that closed when their entries were removed from the feed, and that it
    /// lists again unchanged. A changed entry is ranked instead.
    pub(super) fn list_relisted_items(&self, items: &ItemSet) -> Vec<ItemId> {
        let removed = items.iter().filter(|item| {
            matches!(item.state, ItemState::Closed { reason: CloseReason::RemovedFromFeed, .. })
        });
        let relisted = removed.filter(|item| {
            let mut entries =
                item.message_refs.iter().filter_map(|it| self.resolve_ref(it)).peekable();
            entries.peek().is_some() && entries.all(|entry| !entry.is_changed())
        });
        relisted.map(|item| item.id.clone()).collect()
    }

    pub(super) fn resolve_ref(&self, message_ref: &MessageRef) -> Option<&'a Message> {
        self.get_message(&message_ref.source, &message_ref.message)
    }
}
