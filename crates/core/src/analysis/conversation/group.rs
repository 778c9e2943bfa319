//! Groups one source's messages into conversations.
//!
//! Replies are grouped with their thread root. Top-level messages can be answers or unrelated, so
//! a learned scorer groups them.

use foldhash::{HashMap, HashMapExt};
use jiff::{SignedDuration, Timestamp};

use super::bot_messages::{self, BotMessageGrouper};
use super::link::{Candidate, ChannelHistory, LinkModel, LinkQuery, ParsedMessage};
use super::{AnalyzedMessage, Conversation, ConversationKind};
use crate::analysis::features::{Intent, TextFeatures};
use crate::id::{Ts, UserId};
use crate::message::{AccountType, Message};
use crate::source::{CONTEXT_MESSAGE_COUNT, SourceBatch, SourceKind};

/// A dialogue ends after this time without a message.
const DIALOGUE_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
/// A follow-up with more topic words may be about something other than its author's last request.
const MAX_FOLLOW_UP_TOPIC_WORDS: usize = 3;
/// The number of topic words that name a subject. A single shared word is often a coincidence.
const MIN_SUBJECT_WORDS: usize = 2;

pub(super) fn group_conversations(batch: &SourceBatch) -> Vec<Conversation<'_>> {
    match batch.source.kind {
        SourceKind::Feed => super::feed_entries::group_feed_entries(batch),
        SourceKind::Channel => group_channel_messages(batch),
    }
}

fn group_channel_messages(batch: &SourceBatch) -> Vec<Conversation<'_>> {
    // If a thread's root is missing, its first reply is used as the root.
    let mut threads: Vec<(&Message, Vec<&Message>)> = Vec::new();
    let mut roots: HashMap<Option<Ts>, usize> = HashMap::with_capacity(batch.messages.len());
    for message in &batch.messages {
        let index = *roots.entry(message.id.get_root_ts()).or_insert(threads.len());
        match threads.get_mut(index) {
            Some((_, replies)) => replies.push(message),
            None => threads.push((message, Vec::new())),
        }
    }

    let mut conversations: Vec<Conversation> = Vec::new();
    let (mut grouper, mut bot_grouper) = (MessageGrouper::default(), BotMessageGrouper::default());
    for (root, replies) in threads {
        grouper.context_count += usize::from(!root.is_changed());
        let start_conversation = |conversations: &mut Vec<_>, kind| {
            let (messages, topics) = (Vec::with_capacity(1), Vec::new());
            conversations.push(Conversation { source: &batch.source, messages, kind, topics });
            conversations.len() - 1
        };
        let index = if root.author.account_type == AccountType::Bot {
            bot_grouper.add_message(root, &batch.source, &mut conversations, start_conversation)
        } else {
            let mut entry = AnalyzedMessage::new(root, TextFeatures::from_text(&root.text));
            let index = grouper
                .assign_message(&mut entry, !replies.is_empty(), &conversations)
                .unwrap_or_else(|| {
                    start_conversation(&mut conversations, ConversationKind::Discussion)
                });
            conversations[index].messages.push(entry);
            index
        };
        for reply in replies {
            bot_messages::add_reply(&mut conversations[index], reply);
        }
    }
    conversations
}

/// Assigns a channel's top-level messages to conversations.
#[derive(Default)]
struct MessageGrouper<'a> {
    history: ChannelHistory<'a>,
    /// The number of top-level context messages so far.
    context_count: usize,
    last_turns: HashMap<&'a UserId, LastTurn>,
}

/// An author's last top-level message.
struct LastTurn {
    conversation: usize,
    created_at: Timestamp,
    /// The value of `MessageGrouper::context_count` at that message.
    context_count: usize,
}

impl<'a> MessageGrouper<'a> {
    /// Returns the index of the conversation that `entry` continues, and sets its
    /// `is_timing_match`. For `None`, the caller must append a conversation.
    fn assign_message(
        &mut self,
        entry: &mut AnalyzedMessage<'a>,
        has_thread: bool,
        conversations: &[Conversation],
    ) -> Option<usize> {
        if entry.is_reply() || entry.features.has_intent(Intent::PromptInjection) {
            return None;
        }
        let (model, Message { author, created_at, text, .. }) =
            (LinkModel::get_built_in(), entry.message);
        let (author_id, second) = (author.id.as_str(), created_at.as_second());
        let parsed = ParsedMessage::new(author_id, &author.name, second, text, &model.vocabulary);
        let query = LinkQuery::new(&parsed, &self.history);
        let candidate = model.select_candidate(&query);
        let index = self.apply_overrides(entry, has_thread, candidate, conversations);
        entry.is_timing_match = index.is_some_and(|index| {
            candidate.conversation == Some(index)
                && is_timing_match(entry, candidate, &conversations[index])
        });

        let conversation = index.unwrap_or(conversations.len());
        self.history.record_message(&parsed, conversation);
        let turn =
            LastTurn { conversation, created_at: *created_at, context_count: self.context_count };
        self.last_turns.insert(&author.id, turn);
        index
    }

    /// The scorer weights all errors equally. This overrides it where an error would hide a
    /// request, close the wrong item or leave a resolved one open.
    fn apply_overrides(
        &self,
        entry: &AnalyzedMessage,
        has_thread: bool,
        candidate: &Candidate,
        conversations: &[Conversation],
    ) -> Option<usize> {
        let (features, author_id) = (&entry.features, &entry.message.author.id);
        let is_update = features.is_resolution() || features.is_follow_up();
        // A requester's update may come days later, so timing is weak evidence for it.
        if is_update
            && features.mentions.is_empty()
            && let Some(turn) = self.last_turns.get(author_id)
            && let conversation = &conversations[turn.conversation]
            && conversation.messages[0].message.author.id == *author_id
        {
            let has_shared_word = has_shared_word(entry, conversation);
            // Only `CONTEXT_MESSAGE_COUNT` messages are fetched after a cited one, so the author
            // may have sent later requests that were not fetched.
            let has_fetch_gap = self.context_count - turn.context_count >= CONTEXT_MESSAGE_COUNT;
            if features.is_resolution() && has_fetch_gap && !has_shared_word {
                return None;
            }
            if has_shared_word || features.count_topic_words() <= MAX_FOLLOW_UP_TOPIC_WORDS {
                return Some(turn.conversation);
            }
        }
        let index = candidate.conversation?;
        if self.is_independent_request(entry, index, &conversations[index])
            || is_separate_thread(entry, has_thread, &conversations[index])
            || self.is_other_outsider(entry, index, &conversations[index])
        {
            return None;
        }
        if candidate.has_shared_user {
            return Some(index);
        }
        let is_new_request = features.is_help_request() || features.is_urgent();
        // Threads are not input to the scorer. Once a message has one, its answers are posted
        // there.
        let is_outside_thread = has_earlier_reply(entry, &conversations[index])
            && !has_shared_word(entry, &conversations[index]);
        (!is_new_request && !is_outside_thread).then_some(index)
    }

    /// Whether `entry` is from an outsider who is new to another outsider's `conversation`, and
    /// does not refer to it. Outsiders rarely answer each other.
    fn is_other_outsider(
        &self,
        entry: &AnalyzedMessage,
        conversation_index: usize,
        conversation: &Conversation,
    ) -> bool {
        let (first, author_id) = (&conversation.messages[0], &entry.message.author.id);
        let last_turn = self.last_turns.get(author_id);
        entry.is_from_external_user()
            && first.is_from_external_user()
            && first.message.author.id != *author_id
            && last_turn.is_none_or(|turn| turn.conversation != conversation_index)
            && !entry.features.has_intent(Intent::MeToo)
            && entry.features.mentions.is_empty()
            && entry.features.count_topic_words() >= MIN_SUBJECT_WORDS
            && entry.features.count_shared_words(&first.features) < MIN_SUBJECT_WORDS
    }

    /// Whether `entry` is a request that neither its words nor an ongoing dialogue relate to
    /// `conversation`. If linked, it would be classified as `Act::AskBack` and get no item of its
    /// own.
    fn is_independent_request(
        &self,
        entry: &AnalyzedMessage,
        conversation_index: usize,
        conversation: &Conversation,
    ) -> bool {
        let (features, message) = (&entry.features, entry.message);
        let is_recent = |time| message.created_at.duration_since(time) < DIALOGUE_TIMEOUT;
        let is_in_dialogue = self.last_turns.get(&message.author.id).is_some_and(|turn| {
            turn.conversation == conversation_index && is_recent(turn.created_at)
        });
        let is_active =
            conversation.messages.last().is_some_and(|last| is_recent(last.message.created_at));
        features.needs_response()
            && features.mentions.is_empty()
            && !is_in_dialogue
            && !has_shared_word(entry, conversation)
            && features.count_topic_words() > usize::from(is_active)
    }
}

/// Whether `conversation` continues in a thread, and `entry` has its own thread or subject.
fn is_separate_thread(
    entry: &AnalyzedMessage,
    has_thread: bool,
    conversation: &Conversation,
) -> bool {
    let (features, first) = (&entry.features, &conversation.messages[0]);
    let is_threaded = conversation.messages.last().is_some_and(AnalyzedMessage::is_reply);
    let is_addressed_answer = !features.mentions.is_empty()
        && !features.needs_response()
        && !entry.is_from_external_user();
    let has_own_subject = features.count_topic_words() >= MIN_SUBJECT_WORDS
        && features.count_shared_words(&first.features) < MIN_SUBJECT_WORDS
        && !features.has_intent(Intent::Answer)
        && !is_addressed_answer;
    is_threaded && (has_thread || has_own_subject)
}

/// Whether the last top-level message of `conversation` had a reply before `entry` was written.
fn has_earlier_reply(entry: &AnalyzedMessage, conversation: &Conversation) -> bool {
    let mut replies = conversation.messages.iter().rev().take_while(|other| other.is_reply());
    replies.any(|reply| reply.message.created_at < entry.message.created_at)
}

/// Whether `entry` has a topic word of the first or last message of `conversation`.
fn has_shared_word(entry: &AnalyzedMessage, conversation: &Conversation) -> bool {
    let messages = [conversation.messages.first(), conversation.messages.last()];
    messages
        .into_iter()
        .flatten()
        .any(|other| entry.features.count_shared_words(&other.features) > 0)
}

/// Whether nothing but timing relates `entry` to `conversation`.
fn is_timing_match(
    entry: &AnalyzedMessage,
    candidate: &Candidate,
    conversation: &Conversation,
) -> bool {
    // Continuing one's own unrelated message is no evidence of participation.
    let continues_timing_match = conversation.messages.last().is_some_and(|last| {
        last.is_timing_match
            && last.message.author.id == entry.message.author.id
            && entry.features.mentions.is_empty()
    });
    (continues_timing_match || !candidate.has_shared_user)
        && !has_shared_word(entry, conversation)
        && !entry.features.has_intent(Intent::Answer)
}
