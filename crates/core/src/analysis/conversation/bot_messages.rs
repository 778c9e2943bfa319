//! Groups bot messages: one conversation per alert fingerprint, ticket or recurring notice.

use foldhash::HashMap;

use super::{AlertSummary, AnalyzedMessage, Conversation, ConversationKind};
use crate::analysis::alert::{self, AlertIndex, AlertState, ParsedAlert};
use crate::analysis::features::TextFeatures;
use crate::id::{UserId, compute_fingerprint};
use crate::message::{AccountType, Message};
use crate::source::Source;

#[derive(Default)]
pub(super) struct BotMessageGrouper<'a> {
    alerts: HashMap<&'a UserId, AlertIndex>,
    notices: HashMap<(&'a UserId, String), usize>,
}

impl<'a> BotMessageGrouper<'a> {
    /// Adds a bot's top-level message to its conversation, and returns the conversation's index.
    pub fn add_message(
        &mut self,
        message: &'a Message,
        source: &Source,
        conversations: &mut Vec<Conversation<'a>>,
        start_conversation: impl Fn(&mut Vec<Conversation<'a>>, ConversationKind) -> usize,
    ) -> usize {
        let (sender, text) = (&message.author.id, message.text.as_str());
        if let Some(parsed) = ParsedAlert::from_message(message) {
            let alerts = self.alerts.entry(sender).or_default();
            let index =
                alerts.find_conversation(&parsed, message.is_edited()).unwrap_or_else(|| {
                    let parts = [source.id.as_str(), sender.as_str(), parsed.get_key()];
                    let summary = AlertSummary::new(compute_fingerprint(&parts));
                    start_conversation(conversations, ConversationKind::Alert(summary))
                });
            push_message(&mut conversations[index], message, Some(&parsed));
            alerts.insert_alert(index, parsed);
            return index;
        }
        // A bot may relay a request without naming its author.
        let is_ticket = alert::is_ticket(text);
        let is_bulk_mail = message.structure.as_ref().is_some_and(|it| it.is_bulk_mail);
        let features = if is_ticket || is_bulk_mail {
            TextFeatures::default()
        } else {
            TextFeatures::from_text(text)
        };
        let index = if features.is_help_request() || features.is_urgent() {
            start_conversation(conversations, ConversationKind::Discussion)
        } else {
            let key = if is_ticket { build_ticket_key(text) } else { strip_numbers(text) };
            *self
                .notices
                .entry((sender, key))
                .or_insert_with(|| start_conversation(conversations, ConversationKind::Notice))
        };
        conversations[index].messages.push(AnalyzedMessage::new(message, features));
        index
    }
}

/// Uses the full text unless the title has a link and a number, because a title such as "Issue
/// opened" is the same for every ticket.
fn build_ticket_key(text: &str) -> String {
    let title = alert::extract_title(text);
    if title.contains("://") && title.contains(|c: char| c.is_ascii_digit()) { title } else { text }
        .to_owned()
}

/// Removes words that start with a digit. Keeps identifiers such as `#12` and `OPS-7`.
fn strip_numbers(text: &str) -> String {
    let words = text.split_whitespace();
    words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
}

pub(super) fn add_reply<'a>(conversation: &mut Conversation<'a>, reply: &'a Message) {
    if reply.author.account_type != AccountType::Bot {
        return conversation
            .messages
            .push(AnalyzedMessage::new(reply, TextFeatures::from_text(&reply.text)));
    }
    // Paging services report a change of state in the alert's thread.
    let root = conversation.messages[0].message;
    let is_alert_update = matches!(conversation.kind, ConversationKind::Alert(_))
        && root.author.id == reply.author.id;
    let parsed = is_alert_update.then(|| ParsedAlert::from_message(reply)).flatten();
    let parsed = parsed.filter(|it| it.state == AlertState::Firing || !it.contradicts_root(root));
    push_message(conversation, reply, parsed.as_ref());
}

fn push_message<'a>(
    conversation: &mut Conversation<'a>,
    message: &'a Message,
    parsed: Option<&ParsedAlert>,
) {
    let messages = &mut conversation.messages;
    if let (ConversationKind::Alert(alert), Some(parsed)) = (&mut conversation.kind, parsed) {
        let is_firing = parsed.state == AlertState::Firing;
        alert.fire_count +=
            usize::from(is_firing && (!parsed.is_progress || alert.fire_count == 0));
        if messages.get(alert.last_index).is_none_or(|last| is_newer(message, last.message)) {
            alert.update_state(parsed, messages.len());
        }
    }
    messages.push(AnalyzedMessage::new(message, TextFeatures::default()));
}

/// Whether the state in `message` supersedes that in `other`. Messages are not added in
/// chronological order: a late reply to an earlier firing precedes later top-level firings.
///
/// An edit supersedes a later message only about the same event, since the edit of an old
/// notification does not apply to a new firing.
fn is_newer(message: &Message, other: &Message) -> bool {
    let get_edit_order = |it: &Message| (it.is_changed(), it.edited_at.unwrap_or(it.created_at));
    if (message.is_edited() || other.is_edited()) && alert::has_same_link(message, other) {
        get_edit_order(message) >= get_edit_order(other)
    } else {
        message.created_at >= other.created_at
    }
}

impl AlertSummary {
    fn new(alert_fingerprint: String) -> Self {
        Self {
            alert_fingerprint,
            state: AlertState::Recovered,
            is_severe: false,
            fire_count: 0,
            period_count: 0,
            start_index: 0,
            last_index: 0,
        }
    }

    fn update_state(&mut self, parsed: &ParsedAlert, index: usize) {
        if parsed.state == AlertState::Firing {
            if self.state == AlertState::Recovered {
                (self.start_index, self.is_severe) = (index, false);
                self.period_count += 1;
            }
            self.is_severe |= parsed.is_severe;
        }
        (self.state, self.last_index) = (parsed.state, index);
    }
}
