//! Selects the candidate conversations of a message, and encodes each as one-hot features.

use super::history::{Addressee, ChannelHistory, Turn, UserState};
use super::parse::{ParsedMessage, TextShape};

/// The layout of the feature indices: those of a message, then of a candidate, then two per
/// vocabulary word.
const MESSAGE_OFFSET: u16 = 1;
const CANDIDATE_OFFSET: u16 = 128;
pub(super) const WORD_OFFSET: u16 = 320;
/// The only feature of the candidate that starts a new conversation.
const NEW_CONVERSATION_FEATURE: u16 = 0;
const CANDIDATE_FEATURE_COUNT: usize = 21;
/// A term's use reduces its specificity for this many messages.
const TERM_WINDOW: usize = 150;

/// A message and the conversations that it may continue.
pub struct LinkQuery {
    pub message_features: Vec<u16>,
    /// The first candidate starts a new conversation.
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    /// `None` starts a new conversation.
    pub conversation: Option<usize>,
    /// Whether the author or the addressee wrote in the conversation, or it names the author.
    pub has_shared_user: bool,
    features: [u16; CANDIDATE_FEATURE_COUNT],
}

impl Candidate {
    pub fn features(&self) -> &[u16] {
        if self.conversation.is_some() { &self.features } else { &[NEW_CONVERSATION_FEATURE] }
    }
}

/// A categorical feature, as (value, number of values). Larger values share the last category.
type Category = (usize, u16);

/// Gives each category its own range of feature indices, within `offset..end`.
fn encode_categories<const N: usize>(
    mut offset: u16,
    end: u16,
    categories: [Category; N],
) -> [u16; N] {
    let features = categories.map(|(value, size)| {
        offset += size;
        offset - size + value.min(usize::from(size) - 1) as u16
    });
    debug_assert!(offset < end, "feature index {offset} must be below {end}");
    features
}

/// Returns 0 for 0, 1 for 1, 2 for 2 to 3, 3 for 4 to 7, and so on.
fn to_log_bucket(value: usize) -> usize {
    (usize::BITS - value.leading_zeros()) as usize
}

fn encode_shape(shape: TextShape) -> Category {
    (to_log_bucket(shape.word_count / 2).min(4) * 2 + usize::from(shape.has_question_mark), 10)
}

fn encode_char(c: char) -> Category {
    let classes = [c.is_uppercase(), c.is_alphanumeric(), c == '?', c == '.', c == '!'];
    (classes.iter().take_while(|is_in_class| !**is_in_class).count(), 6)
}

/// The features of a message that derive from the history and are shared by all candidates.
struct QueryEncoder<'h> {
    history: &'h ChannelHistory<'h>,
    message: &'h ParsedMessage<'h>,
    author: Option<usize>,
    addressee: Option<Addressee>,
    /// The last turn that named the author.
    mention: Option<&'h Turn>,
    /// Each conversation's shared terms, weighted by their specificity.
    term_scores: Vec<(usize, usize)>,
}

impl LinkQuery {
    pub fn new(message: &ParsedMessage, history: &ChannelHistory) -> Self {
        let encoder = QueryEncoder {
            history,
            message,
            author: history.user_by_id.get(message.author_id).copied(),
            addressee: history.find_addressee(message),
            mention: history.mention_by_name_hash.get(&message.author_name_hash),
            term_scores: score_shared_terms(message, history),
        };
        let mut candidates = Vec::with_capacity(16);
        candidates.push(Candidate {
            conversation: None,
            has_shared_user: false,
            features: [NEW_CONVERSATION_FEATURE; _],
        });
        let users = [encoder.get_author(), encoder.get_addressee()].into_iter().flatten();
        let conversations = (history.recent_conversations.iter().map(|entry| entry.0))
            .chain(users.flat_map(|user| user.turns.iter().take(3).map(|entry| entry.0)))
            .chain(encoder.mention.map(|turn| turn.conversation));
        for conversation in conversations {
            if candidates.iter().all(|other| other.conversation != Some(conversation)) {
                candidates.push(encoder.encode_candidate(conversation));
            }
        }
        Self { message_features: encoder.encode_message(), candidates }
    }
}

/// A term adds 6 to a conversation if no other used it recently, and as little as 1 otherwise.
fn score_shared_terms(message: &ParsedMessage, history: &ChannelHistory) -> Vec<(usize, usize)> {
    let mut scores: Vec<(usize, usize)> = Vec::with_capacity(16);
    for uses in message.terms.iter().filter_map(|term| history.term_uses.get(term)) {
        let recent_uses = uses.iter().filter(|entry| history.message_count - entry.1 < TERM_WINDOW);
        let weight = [6, 6, 3, 1][recent_uses.count()];
        for &(conversation, _) in uses.iter() {
            match scores.iter_mut().find(|entry| entry.0 == conversation) {
                Some((_, score)) => *score += weight,
                None => scores.push((conversation, weight)),
            }
        }
    }
    scores
}

impl QueryEncoder<'_> {
    fn get_author(&self) -> Option<&UserState> {
        self.author.map(|user| &self.history.users[user])
    }

    fn get_addressee(&self) -> Option<&UserState> {
        self.addressee.map(|addressee| &self.history.users[addressee.user])
    }

    /// Encodes the minutes since `turn`, up to about three days.
    fn encode_age(&self, turn: Option<&Turn>) -> Category {
        let count_minutes =
            |turn: &Turn| (self.message.second - turn.second + 30).max(0) as usize / 60;
        (turn.map_or(0, |turn| 1 + to_log_bucket(count_minutes(turn))), 15)
    }

    /// Encodes the number of messages since `turn`.
    fn encode_distance(&self, turn: Option<&Turn>) -> Category {
        (turn.map_or(0, |turn| to_log_bucket(self.history.message_count - turn.sequence_number)), 9)
    }

    /// Encodes the role of `user` in the message: none, author, addressee or other.
    fn encode_role(&self, user: Option<usize>) -> usize {
        let roles = [None, self.author, self.addressee.map(|addressee| addressee.user)];
        roles.iter().take_while(|role| **role != user).count()
    }

    fn encode_message(&self) -> Vec<u16> {
        let (history, message, author) = (self.history, self.message, self.get_author());
        let last_turn = author.and_then(|user| user.turns.iter().next()).map(|entry| &entry.1);
        let iter_recent_turns =
            || history.recent_conversations.iter().map(|e| &history.conversations[e.0].last_turn);
        let count_active = |seconds| {
            iter_recent_turns().take_while(|turn| message.second - turn.second < seconds).count()
        };
        let addressing = match self.addressee {
            Some(addressee) => 2 + usize::from(addressee.is_leading),
            None => usize::from(message.names.iter().any(|name| name.is_mention)),
        };
        let categories = [
            encode_shape(message.shape),
            encode_char(message.shape.first_char),
            encode_char(message.shape.last_char),
            (usize::from(message.shape.has_link), 2),
            (to_log_bucket(message.terms.len()), 6),
            (addressing, 4),
            self.encode_age(last_turn),
            self.encode_distance(last_turn),
            self.encode_age(iter_recent_turns().next()),
            (count_active(10 * 60), 9),
            (count_active(3 * 60 * 60), 9),
            (
                author
                    .map_or(0, |user| to_log_bucket(user.message_count / (user.started_count + 1))),
                6,
            ),
        ];
        let mut features = Vec::with_capacity(categories.len() + message.word_indices.len() + 1);
        features.extend(encode_categories(MESSAGE_OFFSET, CANDIDATE_OFFSET, categories));
        features.extend(message.word_indices.iter().map(|index| WORD_OFFSET + 2 * index));
        features.extend(message.first_word_index.map(|index| WORD_OFFSET + 2 * index + 1));
        features
    }

    fn encode_candidate(&self, conversation: usize) -> Candidate {
        let state = &self.history.conversations[conversation];
        let (first_turn, last_turn) = (&state.first_turn, &state.last_turn);
        let own_entry = self.get_author().and_then(|user| user.turns.find(conversation));
        let addressee_entry = self.get_addressee().and_then(|user| user.turns.find(conversation));
        let (own_turn, addressee_turn) = (own_entry.map(|e| e.1), addressee_entry.map(|e| e.1));
        let encode_rank = |entry: Option<(usize, _)>| (entry.map_or(0, |entry| entry.0 + 1), 4);
        let encode_target =
            |turn: Option<&Turn>| (turn.map_or(0, |turn| 1 + self.encode_role(turn.addressee)), 5);
        let mention = self.mention.filter(|turn| turn.conversation == conversation);
        let mention_state = mention.map_or(0, |mention| {
            let last_entry = self.get_author().and_then(|user| user.turns.iter().next());
            let is_answered =
                last_entry.is_some_and(|e| e.1.sequence_number > mention.sequence_number);
            1 + 2 * self.encode_role(Some(mention.author)).saturating_sub(2)
                + usize::from(is_answered)
        });
        let term_entry = self.term_scores.iter().find(|entry| entry.0 == conversation);
        let term_score = term_entry.map_or(0, |entry| entry.1);
        let rank = self.history.recent_conversations.find(conversation).map(|entry| entry.0);
        let categories = [
            (rank.unwrap_or(usize::MAX), 9),
            self.encode_age(Some(last_turn)),
            self.encode_distance(Some(last_turn)),
            (
                self.encode_role(Some(last_turn.author)) * 4
                    + self.encode_role(last_turn.addressee),
                16,
            ),
            encode_shape(last_turn.shape),
            (
                self.encode_role(Some(first_turn.author)) * 2
                    + usize::from(first_turn.author == last_turn.author),
                8,
            ),
            encode_shape(first_turn.shape),
            (to_log_bucket(state.message_count), 7),
            (state.participant_count, 5),
            encode_rank(own_entry),
            self.encode_age(own_turn),
            self.encode_distance(own_turn),
            encode_target(own_turn),
            (own_turn.map_or(0, |turn| 1 + encode_shape(turn.shape).0), 11),
            encode_rank(addressee_entry),
            self.encode_distance(addressee_turn),
            encode_target(addressee_turn),
            (mention_state, 5),
            self.encode_distance(mention),
            (to_log_bucket(term_score), 7),
            ((2 * term_score).div_ceil(self.message.terms.len().max(1)), 8),
        ];
        Candidate {
            conversation: Some(conversation),
            has_shared_user: own_turn.or(addressee_turn).or(mention).is_some(),
            features: encode_categories(CANDIDATE_OFFSET, WORD_OFFSET, categories),
        }
    }
}
