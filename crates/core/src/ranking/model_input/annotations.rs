//! The annotations in parentheses on a line. They precede the colon, so an author cannot forge
//! them.

use jiff::Timestamp;

use super::names::AuthorNames;
use crate::analysis::alert::AlertState;
use crate::analysis::conversation::{Conversation, ConversationKind, ConversationSet};
use crate::id::UserId;
use crate::message::{AccountType, Author, ChangeKind, Message, Reaction};
use crate::policy::Role;

const MAX_REACTORS: usize = 3;
/// An upper bound on the tokens for a reaction's label, or for a reactor's role and name.
const REACTOR_TOKENS: usize = 10;
type ReactionFilter = fn(&Reaction) -> bool;
const REACTION_LABELS: [(&str, ReactionFilter); 3] = [
    ("checked", Reaction::is_check_mark),
    ("eyes", Reaction::is_eyes),
    ("+1", |reaction| reaction.name == "+1"),
];

/// Returns `None` for a member who is not known to be in the team.
pub(super) fn get_role_label(
    set: &ConversationSet,
    conversation: &Conversation,
    author: &Author,
) -> Option<&'static str> {
    let batch = set.get_batch(conversation);
    match (set.policy.get_role(batch, author, None), author.account_type) {
        (Role::Bot, _) => Some("bot"),
        (Role::Responder, _) => set.policy.has_known_team(batch).then_some("team"),
        (_, AccountType::Guest) => Some("guest"),
        (_, AccountType::External) => Some("outsider"),
        _ => None,
    }
}

pub(super) fn get_change_label(message: &Message) -> Option<&'static str> {
    match message.change_kind {
        ChangeKind::New => None,
        ChangeKind::Updated => Some("updated"),
        ChangeKind::Context => Some("old"),
    }
}

/// Returns annotations such as `checked by team Ana & bot Helper`. A `+1` names only the users who
/// wrote in `conversation`, because other names would not affect ranking.
pub(super) fn format_reactions(
    set: &ConversationSet,
    conversation: &Conversation,
    message: &Message,
    names: &mut AuthorNames,
) -> Vec<String> {
    let find_author = |user_id: &UserId| {
        let mut authors = conversation.messages.iter().map(|entry| &*entry.message.author);
        authors.find(|author| author.id == *user_id).cloned()
    };
    let mut format_reactor = |label: &str, user_id: &UserId| {
        let batch = set.get_batch(conversation);
        let reactor =
            find_author(user_id).or((label != "+1").then(|| batch.get_reactor(user_id)))?;
        let name = match reactor.name == user_id.as_str()
            && reactor.account_type == AccountType::Unknown
        {
            true => "someone",
            false => names.get_or_assign_name(&reactor),
        };
        let role = get_role_label(set, conversation, &reactor);
        Some(role.map_or_else(|| name.to_owned(), |role| format!("{role} {name}")))
    };
    let format_reaction = |(label, user_ids): (&str, Vec<&UserId>)| {
        let reactors: Vec<String> =
            user_ids.into_iter().filter_map(|user_id| format_reactor(label, user_id)).collect();
        if reactors.is_empty() {
            label.to_owned()
        } else {
            format!("{label} by {}", reactors.join(" & "))
        }
    };
    iter_reactions(message).map(format_reaction).collect()
}

pub(super) fn estimate_reaction_tokens(message: &Message) -> usize {
    iter_reactions(message).map(|(_, user_ids)| (1 + user_ids.len()) * REACTOR_TOKENS).sum()
}

/// Returns the label and the first `MAX_REACTORS` users of each reaction that affects ranking.
fn iter_reactions(message: &Message) -> impl Iterator<Item = (&'static str, Vec<&UserId>)> {
    REACTION_LABELS.into_iter().filter_map(|(label, is_match)| {
        let mut reactions =
            message.reactions.iter().filter(|reaction| is_match(reaction)).peekable();
        reactions.peek()?;
        Some((
            label,
            reactions.flat_map(|reaction| &reaction.user_ids).take(MAX_REACTORS).collect(),
        ))
    })
}

pub(super) fn format_repeat_summary(conversation: &Conversation, now: Timestamp) -> Option<String> {
    let (state, repeat_count) = match &conversation.kind {
        ConversationKind::Alert(alert) => (
            Some(if alert.state == AlertState::Firing { "firing" } else { "recovered" }),
            alert.fire_count,
        ),
        ConversationKind::Notice => {
            (None, conversation.messages.iter().filter(|entry| !entry.is_reply()).count())
        }
        ConversationKind::Discussion | ConversationKind::FeedEntry => return None,
    };
    let repeats = (repeat_count > 1).then(|| {
        format!(
            "{repeat_count} times in {}",
            format_elapsed(conversation.messages[0].message.created_at, now)
        )
    });
    state
        .map(str::to_owned)
        .into_iter()
        .chain(repeats)
        .reduce(|state, repeats| format!("{state}, {repeats}"))
}

/// Rounds down to one unit, because more precision costs tokens and does not affect ranking.
pub(super) fn format_elapsed(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_mins().max(0) {
        minutes @ ..60 => format!("{minutes}min"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}
