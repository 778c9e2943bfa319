//! The state derived from a channel's earlier messages: the authors, addressees and terms of each
//! conversation.

use foldhash::HashMap;

use super::parse::{ParsedMessage, TextShape};

/// A message's position in its channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    pub conversation: usize,
    pub sequence_number: usize,
    pub second: i64,
    /// Indices into `ChannelHistory::users`.
    pub author: usize,
    pub addressee: Option<usize>,
    pub shape: TextShape,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ConversationState {
    pub first_turn: Turn,
    pub last_turn: Turn,
    pub message_count: usize,
    pub participant_count: usize,
}

#[derive(Default)]
pub(super) struct UserState {
    /// The user's last turn in each conversation.
    pub turns: RecentList<Turn, 4>,
    pub message_count: usize,
    pub started_count: usize,
}

/// The last `N` distinct conversations, each with a value, the most recent first.
pub(super) struct RecentList<T, const N: usize>([Option<(usize, T)>; N]);

impl<T: Copy, const N: usize> Default for RecentList<T, N> {
    fn default() -> Self {
        Self([None; N])
    }
}

impl<T, const N: usize> RecentList<T, N> {
    fn insert(&mut self, conversation: usize, value: T) {
        let index = self.find(conversation).map_or(N - 1, |(rank, _)| rank);
        self.0[..=index].rotate_right(1);
        self.0[0] = Some((conversation, value));
    }

    /// Returns the rank and value of `conversation`.
    pub fn find(&self, conversation: usize) -> Option<(usize, &T)> {
        let mut entries = self.iter().enumerate();
        entries.find_map(|(rank, (other, value))| (*other == conversation).then_some((rank, value)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(usize, T)> {
        self.0.iter().map_while(Option::as_ref)
    }
}

/// The user that a message names.
#[derive(Clone, Copy)]
pub(super) struct Addressee {
    pub user: usize,
    pub is_leading: bool,
}

#[derive(Default)]
pub struct ChannelHistory<'a> {
    pub(super) message_count: usize,
    /// By conversation index.
    pub(super) conversations: Vec<ConversationState>,
    pub(super) recent_conversations: RecentList<(), 8>,
    pub(super) users: Vec<UserState>,
    pub(super) user_by_id: HashMap<&'a str, usize>,
    user_by_name_hash: HashMap<u32, usize>,
    /// The last turn that named each user, who may not have written yet.
    pub(super) mention_by_name_hash: HashMap<u32, Turn>,
    /// The sequence numbers of each term's last uses.
    pub(super) term_uses: HashMap<u32, RecentList<usize, 3>>,
}

impl<'a> ChannelHistory<'a> {
    /// Records that `message` belongs to `conversation`. The caller assigns conversation indices.
    pub fn record_message(&mut self, message: &ParsedMessage<'a>, conversation: usize) {
        let author = *self.user_by_id.entry(message.author_id).or_insert(self.users.len());
        if author == self.users.len() {
            self.users.push(UserState::default());
        }
        let turn = Turn {
            conversation,
            sequence_number: self.message_count,
            second: message.second,
            author,
            addressee: self.find_addressee(message).map(|addressee| addressee.user),
            shape: message.shape,
        };
        self.message_count += 1;

        if conversation >= self.conversations.len() {
            self.conversations.resize_with(conversation + 1, ConversationState::default);
        }
        let (state, user) = (&mut self.conversations[conversation], &mut self.users[author]);
        if state.message_count == 0 {
            state.first_turn = turn;
            user.started_count += 1;
        }
        state.last_turn = turn;
        state.message_count += 1;
        state.participant_count += usize::from(user.turns.find(conversation).is_none());
        user.turns.insert(conversation, turn);
        user.message_count += 1;

        self.recent_conversations.insert(conversation, ());
        self.user_by_name_hash.insert(message.author_name_hash, author);
        for name in &message.names {
            let is_known = || self.user_by_name_hash.get(&name.hash).is_some_and(|&u| u != author);
            if name.is_mention || is_known() {
                self.mention_by_name_hash.insert(name.hash, turn);
            }
        }
        for &term in &message.terms {
            self.term_uses.entry(term).or_default().insert(conversation, turn.sequence_number);
        }
    }

    /// Returns the first other user that `message` mentions or, if none, names without `@`.
    pub(super) fn find_addressee(&self, message: &ParsedMessage) -> Option<Addressee> {
        let names = message.names.iter().filter(|name| name.hash != message.author_name_hash);
        let known = names.filter_map(|name| Some((name, *self.user_by_name_hash.get(&name.hash)?)));
        let (name, user) = known.min_by_key(|(name, _)| !name.is_mention)?;
        Some(Addressee { user, is_leading: name.is_leading })
    }
}
