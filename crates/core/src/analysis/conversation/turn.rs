//! Splits a conversation into turns, and classifies each.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::AnalyzedMessage;
use crate::analysis::classifier::{Act, ActScores, Classifier, Speaker};
use crate::analysis::features::{Intent, TextFeatures, iter_authored_words};
use crate::text::compile_regex;

/// One author's messages within this many minutes count as a single turn.
pub(super) const SAME_TURN_MINUTES: i64 = 10;
/// The acts that close or defer a request.
const CLOSING_ACTS: [Act; 4] = [Act::Answer, Act::Confirm, Act::Promise, Act::AskBack];
/// A longer message is also classified by its questions alone, since its other sentences lower
/// the `Ask` score.
const MAX_SHORT_MESSAGE_WORDS: usize = 18;
/// A statement with fewer topic words names nothing to act on.
const MIN_IMPLIED_REQUEST_TOPIC_WORDS: usize = 3;
/// An author's messages at a shorter interval are parts of one message.
const MIN_SUBJECT_CHANGE_MINUTES: i64 = 3;
/// A message with fewer topic words depends on earlier messages.
pub(super) const MIN_TOPIC_WORDS: usize = 2;
const MIN_IDENTIFIER_DIGITS: usize = 3;
const MAX_QUESTIONS: usize = 2;
/// A question with this probability of being a request discounts the other acts by
/// `QUESTION_DISCOUNT_FACTOR`.
const MIN_QUESTION_PROBABILITY: f32 = 0.85;
const QUESTION_DISCOUNT_FACTOR: f32 = 0.25;
/// Discounts an ordinary request that comes with a phrase such as "is down" or "urgent".
const OUTAGE_ASK_FACTOR: f32 = 0.4;
/// Discounts an act that an explicit phrase contradicts, such as thanks with "still fails".
pub(super) const CONTRADICTED_ACT_FACTOR: f32 = 0.3;

const APPROVING_REACTIONS: [&str; 10] = [
    "+1",
    "100",
    "clap",
    "heart",
    "ok_hand",
    "partying_face",
    "pray",
    "raised_hands",
    "rocket",
    "tada",
];
const ACKNOWLEDGED_STATEMENT_FACTOR: f32 = 0.5;

static ADDENDUM_MARKER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i-u)\s[(\[*_]*(?:edit|edited|update)(?: ?[0-9])?[*_]*:"));

/// A message, or the addendum that its author appended by editing it.
pub(super) struct Turn<'m> {
    /// The index of the message in its conversation.
    pub index: usize,
    pub entry: &'m AnalyzedMessage<'m>,
    pub features: Cow<'m, TextFeatures>,
    pub is_addendum: bool,
    /// Whether only its author relates this top-level message to the earlier ones.
    pub has_own_subject: bool,
    text: &'m str,
}

/// An addendum follows the messages that were written before the edit.
pub(super) fn list_turns<'m>(messages: &'m [AnalyzedMessage<'m>]) -> Vec<Turn<'m>> {
    let (mut turns, mut addenda) = (Vec::with_capacity(messages.len()), Vec::new());
    // The previous top-level message, while all of them are by one author.
    let mut previous_top_level = messages.first();
    for (index, entry) in messages.iter().enumerate() {
        let mut has_own_subject = false;
        if index > 0 && !entry.is_reply() {
            let previous = previous_top_level
                .filter(|previous| previous.message.author.id == entry.message.author.id);
            let has_thread = messages.get(index + 1).is_some_and(AnalyzedMessage::is_reply);
            has_own_subject =
                previous.is_some_and(|previous| is_other_subject(entry, previous, has_thread));
            previous_top_level = previous.and(Some(entry));
        }
        let text = entry.message.text.as_str();
        let create_turn = |text, features, is_addendum| Turn {
            index,
            entry,
            features,
            is_addendum,
            has_own_subject: has_own_subject && !is_addendum,
            text,
        };
        let edited_at = entry.message.edited_at.filter(|_| !entry.is_from_bot());
        match edited_at.and_then(|time| Some((time, ADDENDUM_MARKER.find_iter(text).last()?))) {
            Some((edited_at, marker)) => {
                let (body, addendum) = (&text[..marker.start()], &text[marker.end()..]);
                let analyze_text = |text| Cow::Owned(TextFeatures::from_text(text));
                turns.push((index, create_turn(body, analyze_text(body), false)));
                let later = &messages[index + 1..];
                let earlier_count =
                    later.partition_point(|other| other.message.created_at <= edited_at);
                addenda.push((
                    index + earlier_count,
                    create_turn(addendum, analyze_text(addendum), true),
                ));
            }
            None => turns.push((index, create_turn(text, Cow::Borrowed(&entry.features), false))),
        }
    }
    turns.append(&mut addenda);
    turns.sort_by_key(|(position, _)| *position);
    turns.into_iter().map(|(_, turn)| turn).collect()
}

/// Whether `entry` is about something other than `previous`, which has the same author.
fn is_other_subject(entry: &AnalyzedMessage, previous: &AnalyzedMessage, has_thread: bool) -> bool {
    let features = &entry.features;
    let is_later = entry.count_minutes_since(previous) >= MIN_SUBJECT_CHANGE_MINUTES;
    let min_word_count = if has_thread && is_later { 1 } else { MIN_TOPIC_WORDS };
    (has_thread || is_later)
        && features.count_topic_words() >= min_word_count
        && features.count_shared_words(&previous.features) == 0
        && !features.is_resolution()
        && (has_thread || !features.is_follow_up())
}

impl Turn<'_> {
    /// Returns the probability at which this turn starts a request. It depends on how often such a
    /// message is chat, and on what a missed request costs.
    pub fn get_min_request_probability(&self, initiator: Speaker, scores: &ActScores) -> f32 {
        let features = &self.features;
        let is_continuation = self.index > 0
            && !self.entry.is_timing_match
            && !self.is_addendum
            && !self.has_own_subject;
        let is_member_start = initiator == Speaker::MemberInitiator && !is_continuation;
        let is_explicit = features.has_intent(Intent::Question) || features.is_fault_report();
        let is_about_author =
            features.has_intent(Intent::Future) || features.has_intent(Intent::Offer);
        let has_subject = features.count_topic_words() >= MIN_IMPLIED_REQUEST_TOPIC_WORDS;
        let is_addressed_reply = self.entry.is_reply() && !features.mentions.is_empty();
        let is_incident = scores.find_most_likely_act() == Act::Incident;
        match initiator {
            Speaker::OutsiderInitiator => 0.17,
            Speaker::MemberInitiator if is_addressed_reply && features.is_request() => 0.25,
            _ if is_member_start && (features.is_help_request() || is_explicit || is_incident) => {
                0.35
            }
            // A long message about what its author will do or offers is an announcement.
            _ if self.is_long() && !features.needs_response() && is_about_author => 0.97,
            _ if is_member_start && !self.is_long() && has_subject => 0.3,
            _ if is_member_start && has_subject => 0.6,
            _ if features.is_help_request() || features.is_urgent() => 0.7,
            _ if is_member_start || features.is_request() => 0.85,
            _ => 0.9,
        }
    }

    /// Whether this is a member's message with no question or fault, which another user approved of
    /// or celebrated with a reaction.
    fn is_acknowledged_statement(&self) -> bool {
        let (features, message) = (&self.features, self.entry.message);
        let reactions = message
            .reactions
            .iter()
            .filter(|reaction| APPROVING_REACTIONS.contains(&reaction.name.as_str()));
        reactions
            .flat_map(|reaction| &reaction.user_ids)
            .any(|user_id| *user_id != message.author.id)
            && !self.entry.is_from_external_user()
            && !(features.has_intent(Intent::Question)
                || features.is_help_request()
                || features.is_fault_report()
                || features.is_follow_up())
    }

    /// Whether the text has code, a link, a file or an identifier such as an order number.
    pub fn has_reference(&self) -> bool {
        let is_identifier =
            |word: &str| word.bytes().filter(u8::is_ascii_digit).count() >= MIN_IDENTIFIER_DIGITS;
        self.features.has_non_prose || iter_authored_words(self.text).any(is_identifier)
    }

    fn is_long(&self) -> bool {
        self.features.word_count > MAX_SHORT_MESSAGE_WORDS
    }

    pub fn classify_acts(&self, classifier: &dyn Classifier, speaker: Speaker) -> ActScores {
        let is_only_files = self.text.lines().all(|line| line.starts_with("[file"));
        let mut scores = match speaker {
            // The tombstone of a deleted root.
            _ if self.text.is_empty() => ActScores::from_act(Act::Chat),
            // The grouping has already found a request in this bot's message.
            _ if self.entry.is_from_bot() => ActScores::from_act(if self.features.is_urgent() {
                Act::Incident
            } else {
                Act::Ask
            }),
            Speaker::OutsiderInitiator if is_only_files => ActScores::from_act(Act::Ask),
            Speaker::Requester if is_only_files => ActScores::from_act(Act::Detail),
            _ => self.classify_text(classifier, speaker),
        };
        if self.features.has_intent(Intent::PromptInjection) {
            scores.discount_acts(&CLOSING_ACTS, 0.0, Act::Chat);
        }
        if self.is_acknowledged_statement() {
            scores.discount_acts(
                &[Act::Ask, Act::Detail],
                ACKNOWLEDGED_STATEMENT_FACTOR,
                Act::Chat,
            );
        }
        let is_minor = [Intent::LowImpact, Intent::Humor]
            .iter()
            .any(|&intent| self.features.has_intent(intent));
        if self.features.is_urgent() && !is_minor {
            scores.discount_acts(&[Act::Ask], OUTAGE_ASK_FACTOR, Act::Incident);
        }
        if speaker == Speaker::Requester
            && self.features.is_resolution()
            && !self.features.is_fault_report()
        {
            scores.discount_acts(&[Act::Detail], CONTRADICTED_ACT_FACTOR, Act::Confirm);
        }
        // From the requester, "same here" means that the problem persists.
        if speaker == Speaker::Requester {
            scores.discount_acts(&[Act::MeToo], 0.0, Act::Ask);
        }
        if speaker == Speaker::Requester && self.features.is_follow_up() {
            scores.discount_acts(&[Act::Confirm], CONTRADICTED_ACT_FACTOR, Act::Ask);
        }
        scores
    }

    fn classify_text(&self, classifier: &dyn Classifier, speaker: Speaker) -> ActScores {
        let mut scores = classifier.classify_text(self.text, &self.features, speaker);
        if speaker != Speaker::Responder
            && self.is_long()
            && self.features.has_intent(Intent::Question)
            && !scores.find_most_likely_act().is_request()
        {
            for question in list_questions(self.text) {
                let features = TextFeatures::from_text(&question);
                let probability = classifier.classify_text(&question, &features, speaker)[Act::Ask];
                if probability >= MIN_QUESTION_PROBABILITY {
                    scores.discount_acts(
                        &[Act::Chat, Act::Confirm, Act::Wait, Act::Later],
                        QUESTION_DISCOUNT_FACTOR,
                        Act::Ask,
                    );
                    break;
                }
            }
        }
        scores
    }
}

/// Returns the first sentences of `text` that end with a question mark.
fn list_questions(text: &str) -> Vec<String> {
    let words: Vec<&str> = iter_authored_words(text).collect();
    let sentences = words.split_inclusive(|word| word.ends_with(['.', '!', '?']));
    let questions =
        sentences.filter(|sentence| sentence.last().is_some_and(|word| word.ends_with('?')));
    questions.take(MAX_QUESTIONS).map(|sentence| sentence.join(" ")).collect()
}
