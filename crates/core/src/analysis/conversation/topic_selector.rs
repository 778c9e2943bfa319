//! Decides which topic a turn continues, or that it starts a new one.

use foldhash::{HashMap, HashSet};

use super::AnalyzedMessage;
use super::source_context::SourceContext;
use super::topic_tracker::TopicTracker;
use super::turn::{MIN_TOPIC_WORDS, Turn};
use crate::analysis::classifier::{Phase, Speaker};
use crate::analysis::features::{Intent, hash_name};
use crate::id::UserId;

/// After this many minutes of inactivity, a responder's question is not part of their answer.
const INACTIVITY_MINUTES: i64 = 6 * 60;

pub(super) struct TopicSelector<'m> {
    context: &'m SourceContext<'m>,
    messages: &'m [AnalyzedMessage<'m>],
    pub trackers: Vec<TopicTracker<'m>>,
    /// The index of the last topic that each user started.
    by_requester: HashMap<&'m UserId, usize>,
    by_name_hash: HashMap<u32, usize>,
    /// The users who have replied to another user's request.
    responders: HashSet<&'m UserId>,
    /// The topic index of the previous turn.
    current_index: usize,
    /// The message index and the topic index of the last top-level message.
    root: (usize, usize),
}

impl<'m> TopicSelector<'m> {
    pub fn new(context: &'m SourceContext<'m>, messages: &'m [AnalyzedMessage<'m>]) -> Self {
        let mut selector = Self {
            context,
            messages,
            trackers: Vec::with_capacity(1),
            by_requester: HashMap::default(),
            by_name_hash: HashMap::default(),
            responders: HashSet::default(),
            current_index: 0,
            root: (0, 0),
        };
        selector.start_topic(0);
        selector
    }

    fn start_topic(&mut self, first_index: usize) -> usize {
        let (author, topic_index) =
            (&self.messages[first_index].message.author, self.trackers.len());
        self.trackers.push(TopicTracker::new(self.context, self.messages, first_index));
        if self.messages.len() > 1 {
            self.by_requester.insert(&author.id, topic_index);
            self.by_name_hash.insert(hash_name(&author.name), topic_index);
        }
        topic_index
    }

    /// Returns the index of the topic that `turn` continues or starts.
    pub fn select_topic(&mut self, turn: &Turn<'m>) -> usize {
        let topic_index = self.find_related_topic(turn);
        let tracker = &self.trackers[topic_index];
        let (speaker, has_request) =
            (tracker.select_speaker(turn), tracker.get_state().phase != Phase::NoRequest);
        self.current_index = if self.is_new_topic(turn, tracker, speaker) {
            self.start_topic(turn.index)
        } else {
            if speaker == Speaker::Responder && has_request {
                self.responders.insert(&turn.entry.message.author.id);
            }
            topic_index
        };
        if !turn.entry.is_reply() {
            self.root = (turn.index, self.current_index);
        }
        self.current_index
    }

    fn find_related_topic(&self, turn: &Turn) -> usize {
        // A reply is about its root, or about a topic that started in its thread.
        let is_in_scope = |&topic_index: &usize| {
            !turn.entry.is_reply()
                || topic_index == self.root.1
                || self.trackers[topic_index].topic.first_index > self.root.0
        };
        let mut addressed =
            turn.features.mentions.iter().filter_map(|name| self.by_name_hash.get(name).copied());
        let other_index = addressed.find(is_in_scope).unwrap_or(self.current_index);
        let own_index = self.by_requester.get(&turn.entry.message.author.id).copied();
        let Some(own_index) = own_index.filter(is_in_scope) else { return other_index };
        // The user who started one topic may also respond in another.
        let (own, other) = (&self.trackers[own_index], &self.trackers[other_index]);
        let is_update = turn.features.is_follow_up()
            || turn.features.is_resolution()
            || other.select_speaker(turn) == Speaker::Peer;
        let is_about_own = !other.get_state().is_active()
            || (own.get_state().phase != Phase::NoRequest && is_update);
        if is_about_own { own_index } else { other_index }
    }

    /// Whether `turn` mentions a user who started no topic.
    fn is_delegation(&self, turn: &Turn) -> bool {
        turn.features.mentions.iter().any(|name| !self.by_name_hash.contains_key(name))
    }

    fn is_new_topic(&self, turn: &Turn, tracker: &TopicTracker, speaker: Speaker) -> bool {
        let (state, features, is_reply) =
            (tracker.get_state(), &turn.features, turn.entry.is_reply());
        let has_thread =
            !is_reply && self.messages.get(turn.index + 1).is_some_and(AnalyzedMessage::is_reply);
        // Where both have a thread, or only timing relates them, the threads are separate.
        let follows_thread = tracker.has_reply || self.messages[turn.index - 1].is_reply();
        if has_thread
            && (follows_thread
                || turn.entry.is_timing_match
                || (turn.has_own_subject && !tracker.is_same_turn(turn)))
        {
            return true;
        }
        let changes_topic = features.has_intent(Intent::TopicChange);
        let is_unrelated = features.count_shared_words(&tracker.get_first_message().features) == 0;
        let may_be_new = match speaker {
            _ if is_reply && features.has_intent(Intent::PromptInjection) => false,
            _ if turn.has_own_subject => true,
            // Merging a second request into the topic would replace the first.
            Speaker::Requester => {
                let is_self_contained = !is_reply
                    && features.count_topic_words() >= MIN_TOPIC_WORDS
                    && (tracker.has_reply || !tracker.is_same_turn(turn))
                    && (tracker.has_reply || state.phase != Phase::WaitingOnRequester)
                    && (features.is_request()
                        || (is_unrelated
                            && (has_thread || tracker.has_reply || state.is_active())));
                !features.is_follow_up()
                    && (is_self_contained || (changes_topic && features.is_request()))
            }
            Speaker::Peer if is_reply => {
                let is_request = || {
                    turn.classify_acts(self.context.classifier, speaker)
                        .find_most_likely_act()
                        .is_request()
                };
                !state.is_active() && is_request()
            }
            Speaker::Peer => !features.has_intent(Intent::MeToo) || !state.is_active(),
            Speaker::Responder if changes_topic || (!is_reply && tracker.has_reply) => true,
            // The author of the root delegates a question in their thread to a third user.
            Speaker::Responder
                if is_reply
                    && self.is_delegation(turn)
                    && self.messages[self.root.0].message.author.id
                        == turn.entry.message.author.id =>
            {
                features.is_request()
            }
            // Most questions and fault reports of a responder are part of an answer.
            Speaker::Responder if state.is_active() => {
                let is_explicit = features.is_help_request()
                    || features.is_urgent()
                    || turn.entry.is_timing_match;
                is_explicit && is_unrelated && !is_reply && !features.has_intent(Intent::Answer)
            }
            Speaker::Responder => {
                let is_answering = self.responders.contains(&turn.entry.message.author.id)
                    && turn.entry.count_minutes_since(&self.messages[turn.index - 1])
                        < INACTIVITY_MINUTES;
                let is_explicit = features.has_intent(Intent::Question)
                    || features.is_help_request()
                    || features.is_urgent();
                let is_report = features.is_fault_report()
                    && (!is_reply
                        || features.has_intent(Intent::Ongoing)
                        || state.phase == Phase::NoRequest);
                (is_explicit || is_report || turn.entry.is_timing_match)
                    && (!is_answering || self.is_delegation(turn))
            }
            Speaker::TeamInitiator | Speaker::OutsiderInitiator | Speaker::MemberInitiator => false,
        };
        may_be_new && {
            let initiator = self.context.select_initiator(turn);
            let scores = turn.classify_acts(self.context.classifier, initiator);
            scores.get_request_probability() >= turn.get_min_request_probability(initiator, &scores)
        }
    }
}
