//! Applies the turns of one topic.

use super::AnalyzedMessage;
use super::request_state::{RequestState, RequestTracker};
use super::source_context::SourceContext;
use super::topic::Topic;
use super::turn::{CONTRADICTED_ACT_FACTOR, SAME_TURN_MINUTES, Turn};
use crate::analysis::classifier::{Act, ActScores, Phase, Speaker};
use crate::analysis::features::{Intent, hash_name};
use crate::finding::FindingStatus;
use crate::message::Message;
use crate::policy::{Role, resolve_due_time};

/// The probability at which a confirmation closes an item whichever ranker is in use.
const MIN_RESOLUTION_PROBABILITY: f32 = 0.8;
/// The probability that the first reply to a request is about it, if only timing relates the two.
/// Low enough that the reply closes nothing unless the requester's next message confirms it.
const TIMING_MATCH_PROBABILITY: f32 = 0.25;
/// The probability that the requester's message with a subject of its own is about their request.
const OTHER_SUBJECT_PROBABILITY: f32 = 0.5;

/// The discounts of a member's statement after an answer, and after a discussion of that answer.
const DISCUSSION_DETAIL_FACTOR: f32 = 0.4;
const DISCUSSION_ASK_FACTOR: f32 = 0.3;

pub(super) struct TopicTracker<'m> {
    context: &'m SourceContext<'m>,
    messages: &'m [AnalyzedMessage<'m>],
    pub topic: Topic,
    request: RequestTracker,
    /// Whether any turn so far is a thread reply.
    pub has_reply: bool,
}

impl<'m> TopicTracker<'m> {
    pub fn new(
        context: &'m SourceContext<'m>,
        messages: &'m [AnalyzedMessage<'m>],
        first_index: usize,
    ) -> Self {
        let topic = Topic { first_index, last_requester_index: first_index, ..Topic::default() };
        Self { context, messages, topic, request: RequestTracker::new(), has_reply: false }
    }

    pub fn get_state(&self) -> RequestState {
        self.request.state
    }

    pub fn get_first_message(&self) -> &'m AnalyzedMessage<'m> {
        &self.messages[self.topic.first_index]
    }

    /// Whether `turn` directly follows the requester's last message.
    pub fn is_same_turn(&self, turn: &Turn) -> bool {
        turn.entry.count_minutes_since(&self.messages[self.topic.last_requester_index])
            < SAME_TURN_MINUTES
    }

    pub fn select_speaker(&self, turn: &Turn) -> Speaker {
        let (author, requester) =
            (&turn.entry.message.author, &self.get_first_message().message.author);
        match self.context.get_role(author, Some(&requester.id)) {
            Role::Responder => Speaker::Responder,
            _ if author.id != requester.id => Speaker::Peer,
            _ if self.request.state.phase == Phase::NoRequest => {
                self.context.select_initiator(turn)
            }
            _ => Speaker::Requester,
        }
    }

    /// Whether the evidence that the responder's `turn` replies to the request is insufficient.
    fn is_weak_match(&self, turn: &Turn) -> bool {
        let (request, features) =
            (&self.messages[self.request.state.primary_index], &turn.features);
        let is_unaddressed = !turn.entry.is_reply()
            && features.mentions.is_empty()
            && !features.has_intent(Intent::Answer);
        // The grouping also relates a message to its author's previous one, which may be unrelated.
        let continues_unrelated_message = self.topic.first_reply_index.is_none()
            && turn.index > self.topic.last_requester_index + 1
            && features.count_shared_words(&request.features) == 0;
        // Many messages name the subject of an incident, so shared words alone must not close it.
        let is_incident_remark = self.request.state.is_urgent
            && !features.has_intent(Intent::Solved)
            && !features.has_intent(Intent::Completion);
        (turn.entry.is_timing_match
            || (is_unaddressed && (continues_unrelated_message || is_incident_remark)))
            && !request.features.mentions.contains(&hash_name(&turn.entry.message.author.name))
    }

    /// Whether there are other messages between the first reply and `turn`.
    fn follows_discussion(&self, turn: &Turn) -> bool {
        self.topic.first_reply_index.is_some_and(|index| index + 1 < turn.index)
    }

    /// Returns the probability that `turn` is about the topic's request.
    fn estimate_relevance(&self, turn: &Turn, speaker: Speaker) -> f32 {
        match speaker {
            Speaker::Responder if self.is_weak_match(turn) => {
                let is_first_reply = turn.index == self.topic.last_requester_index + 1;
                if is_first_reply { TIMING_MATCH_PROBABILITY } else { 0.0 }
            }
            Speaker::Requester
                if turn.has_own_subject && !turn.features.has_intent(Intent::Thanks) =>
            {
                OTHER_SUBJECT_PROBABILITY
            }
            _ => 1.0,
        }
    }

    fn classify_turn(&self, turn: &Turn, speaker: Speaker) -> ActScores {
        let mut scores = turn.classify_acts(self.context.classifier, speaker);
        // Thanks for a promise does not imply that it was fulfilled.
        if speaker == Speaker::Requester
            && self.request.state.phase == Phase::Promised
            && turn.features.has_intent(Intent::Thanks)
            && !turn.features.has_intent(Intent::Solved)
        {
            scores.discount_acts(&[Act::Confirm], CONTRADICTED_ACT_FACTOR, Act::Wait);
        }
        // An identifier, link or file in reply to a responder's question is what they asked for.
        if speaker == Speaker::Requester
            && self.request.state.phase == Phase::WaitingOnRequester
            && turn.has_reference()
        {
            scores.discount_acts(&[Act::Confirm, Act::Chat], CONTRADICTED_ACT_FACTOR, Act::Detail);
        }
        // Members often continue to discuss an answer, which needs no further response.
        if speaker == Speaker::Requester
            && self.request.state.phase == Phase::Closed
            && !turn.entry.is_from_external_user()
            && !turn.features.needs_response()
        {
            scores.discount_acts(&[Act::Detail], DISCUSSION_DETAIL_FACTOR, Act::Chat);
            if self.follows_discussion(turn) {
                scores.discount_acts(&[Act::Ask], DISCUSSION_ASK_FACTOR, Act::Chat);
            }
        }
        scores
    }

    /// Returns the probability at which the team must act next after `turn`. It is lowest for
    /// outsiders, for whom a false all-clear costs most, and highest for a member's remark in a
    /// discussion.
    fn get_min_team_turn_probability(&self, turn: &Turn, speaker: Speaker) -> f32 {
        let is_remark = speaker == Speaker::Requester
            && !turn.features.needs_response()
            && self.follows_discussion(turn);
        match self.request.state.phase {
            _ if turn.entry.is_from_external_user() => 0.17,
            _ if self.get_first_message().is_from_external_user() => 0.2,
            Phase::Open | Phase::Promised if self.request.state.is_urgent => 0.3,
            Phase::Closed if is_remark => 0.85,
            _ if is_remark => 0.6,
            _ if speaker.is_initiator() => 0.25,
            _ if self.follows_discussion(turn) || !turn.entry.is_reply() => 0.65,
            _ if speaker == Speaker::Responder => 0.35,
            _ => 0.25,
        }
    }

    pub fn apply_turn(&mut self, turn: &Turn) {
        let speaker = self.select_speaker(turn);
        let scores = self.classify_turn(turn, speaker);
        let (relevance, message) = (self.estimate_relevance(turn, speaker), turn.entry.message);
        let act = if relevance < 0.5 { Act::Chat } else { scores.find_most_likely_act() };
        let is_requester = speaker == Speaker::Requester || speaker.is_initiator();
        let is_follow_up =
            !self.is_same_turn(turn) || turn.is_addendum || turn.features.is_follow_up();
        self.request.min_team_turn_probability = self.get_min_team_turn_probability(turn, speaker);
        let (topic, previous) = (&mut self.topic, self.request.state);
        self.has_reply |= turn.entry.is_reply();
        if is_requester {
            topic.last_requester_index = turn.index;
        } else if speaker == Speaker::Responder && !matches!(act, Act::Chat | Act::MeToo) {
            topic.first_reply_index.get_or_insert(turn.index);
        }
        // A check mark on a request also applies to its continuation and the replies to it.
        if topic.has_check_mark && !(is_requester && is_follow_up && act.is_request()) {
            return;
        }
        if speaker.is_initiator() {
            self.request.min_request_probability =
                turn.get_min_request_probability(speaker, &scores);
        }
        let posterior = self.request.apply_turn(
            self.context.classifier,
            speaker,
            &scores,
            relevance,
            turn.index,
        );
        topic.has_check_mark =
            is_requester && !turn.is_addendum && self.context.has_check_mark(message);
        if topic.has_check_mark {
            self.request.close_request(turn.index);
        }

        topic.has_state_change |= message.is_changed() && self.request.state != previous;
        // The model may have created an item for a topic in which the rules found no request.
        let is_resolution = match speaker {
            Speaker::Requester => posterior[Act::Confirm] >= MIN_RESOLUTION_PROBABILITY,
            _ => is_requester && turn.features.is_resolution(),
        };
        if self.request.state.is_active() || topic.has_check_mark {
            (topic.closing_index, topic.resolution_index) = (None, None);
        } else if is_resolution {
            (topic.closing_index, topic.resolution_index) = (Some(turn.index), Some(turn.index));
        } else if previous.is_active() || (speaker, act) == (Speaker::Responder, Act::Answer) {
            topic.closing_index = Some(turn.index);
        }
    }

    pub fn into_topic(self) -> Topic {
        let state = self.request.state;
        let Message { text, created_at, author, .. } = self.messages[state.phase_index].message;
        let status = match state.phase {
            _ if state.is_urgent => FindingStatus::Open,
            Phase::Promised => FindingStatus::Promised {
                due_at: resolve_due_time(text, *created_at, &self.context.policy.working_hours),
                promised_by: author.id.clone(),
            },
            Phase::WaitingOnRequester => FindingStatus::WaitingOnRequester,
            Phase::NoRequest | Phase::Open | Phase::Closed => FindingStatus::Open,
        };
        Topic {
            open_request: Some(state).filter(RequestState::is_active),
            status,
            team_action_probability: self.request.team_action_probability,
            was_request: state.phase != Phase::NoRequest,
            request_index: state.start_index,
            ..self.topic
        }
    }
}
