//! Tracks the state of one request over its turns.
//!
//! A single message is often ambiguous, and the next one resolves the ambiguity: "ok, I will wait"
//! shows that the reply before it was a promise. So the tracker keeps a probability for each phase
//! (the forward algorithm), and decides on their sums.

use strum::{EnumCount, VariantArray};

use crate::analysis::classifier::{Act, ActScores, Classifier, Phase, Speaker, TurnContext};

/// The share of the team-turn probability at which a request is open rather than promised.
const MIN_OPEN_SHARE: f32 = 0.45;
const MIN_URGENT_SHARE: f32 = 0.3;

/// Indices refer to the conversation's `messages`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct RequestState {
    pub phase: Phase,
    /// Whether the requester reported an incident, and has not confirmed that it ended.
    pub is_urgent: bool,
    /// The first request.
    pub start_index: usize,
    /// The message that best states the current request.
    pub primary_index: usize,
    /// The last message that needs a response.
    pub latest_index: usize,
    /// The message that set `phase`.
    pub phase_index: usize,
    /// The first message that needs a response and that no responder has replied to.
    pub unanswered_index: Option<usize>,
    /// Whether the requester followed up after a reply.
    pub has_follow_up: bool,
    /// The number of other users' replies that report the same need.
    pub me_too_count: usize,
}

impl RequestState {
    pub fn is_active(&self) -> bool {
        !matches!(self.phase, Phase::NoRequest | Phase::Closed)
    }

    fn is_team_turn(&self) -> bool {
        self.is_active() && (self.is_urgent || self.phase != Phase::WaitingOnRequester)
    }

    fn apply_act(mut self, speaker: Speaker, act: Act, index: usize) -> Self {
        let next_phase = self.phase.apply_act(speaker, act);
        if next_phase == Some(Phase::Open) {
            if self.phase == Phase::NoRequest {
                self.start_index = index;
            }
            if !self.is_active() || (act == Act::Incident && !self.is_urgent) {
                self.primary_index = index;
            }
            self.has_follow_up |= self.phase != Phase::NoRequest && self.unanswered_index.is_none();
            self.unanswered_index.get_or_insert(index);
            self.is_urgent |= act == Act::Incident;
            self.latest_index = index;
        } else if next_phase.is_some() || (speaker, act) == (Speaker::Responder, Act::Hold) {
            self.unanswered_index = None;
            self.is_urgent &= act != Act::Confirm;
        } else if act == Act::MeToo && speaker != Speaker::Requester && self.is_active() {
            self.me_too_count += 1;
        }
        next_phase.map_or(self, |phase| Self { phase, phase_index: index, ..self })
    }
}

/// All sequences of acts that lead to one phase and urgency.
#[derive(Clone, Copy, Default)]
struct Hypothesis {
    probability: f32,
    /// The state after the most likely sequence, and that sequence's share of `probability`.
    state: RequestState,
    state_probability: f32,
}

pub(super) struct RequestTracker {
    hypotheses: Vec<Hypothesis>,
    /// Whether the last turn was a responder's.
    follows_responder: bool,
    /// The decision after the last turn.
    pub state: RequestState,
    /// The probability that the team must act next.
    pub team_action_probability: f32,
    /// The probability at which a first message is a request.
    pub min_request_probability: f32,
    /// The minimum probability at which the team must act next.
    pub min_team_turn_probability: f32,
}

impl RequestTracker {
    pub fn new() -> Self {
        Self {
            hypotheses: vec![Hypothesis { probability: 1.0, ..Hypothesis::default() }],
            follows_responder: false,
            state: RequestState::default(),
            team_action_probability: 0.0,
            min_request_probability: f32::INFINITY,
            min_team_turn_probability: 0.0,
        }
    }

    /// Applies the message at `index`, whose acts have the probabilities `scores`. `relevance` is
    /// the probability that it is about the request at all. Returns the probability of each act
    /// given the earlier turns too.
    pub fn apply_turn(
        &mut self,
        classifier: &dyn Classifier,
        speaker: Speaker,
        scores: &ActScores,
        relevance: f32,
        index: usize,
    ) -> ActScores {
        let follows_responder = self.follows_responder;
        let get_factors = |hypothesis: &Hypothesis| {
            let phase = hypothesis.state.phase;
            classifier.get_transition_factors(TurnContext { speaker, phase, follows_responder })
        };
        let mut next = [Hypothesis::default(); 2 * Phase::COUNT];
        let mut add_path = |state: RequestState, probability: f32| {
            let merged = &mut next[2 * state.phase as usize + usize::from(state.is_urgent)];
            merged.probability += probability;
            if probability > merged.state_probability {
                (merged.state, merged.state_probability) = (state, probability);
            }
        };
        let (mut total, mut posterior) = (0.0, ActScores::default());
        for hypothesis in &self.hypotheses {
            let factors = get_factors(hypothesis);
            for &act in Act::VARIANTS.iter().filter(|&&act| scores[act] > 0.0) {
                let probability = hypothesis.probability * scores[act] * factors[act];
                add_path(hypothesis.state.apply_act(speaker, act, index), relevance * probability);
                total += probability;
                posterior[act] += relevance * probability;
            }
        }
        for hypothesis in &self.hypotheses {
            add_path(hypothesis.state, (1.0 - relevance) * total * hypothesis.probability);
        }
        self.follows_responder = speaker == Speaker::Responder;
        self.hypotheses.clear();
        self.hypotheses.extend(next.into_iter().filter(|hypothesis| hypothesis.probability > 0.0));
        self.normalize_probabilities();
        self.team_action_probability = self.sum_probabilities(RequestState::is_team_turn);

        let request_probability = self.sum_probabilities(|state| state.phase != Phase::NoRequest);
        if request_probability >= self.min_request_probability {
            // A detected request is never reclassified. Otherwise an off-topic reply would make it
            // `Act::Chat`.
            self.hypotheses.retain(|hypothesis| hypothesis.state.phase != Phase::NoRequest);
            self.normalize_probabilities();
            self.state = self.decide_state();
        }
        ActScores(posterior.0.map(|probability| probability / total))
    }

    /// Closes the request with certainty, because the message at `index` has a check mark.
    pub fn close_request(&mut self, index: usize) {
        self.state = self.state.apply_act(Speaker::Requester, Act::Confirm, index);
        self.hypotheses =
            vec![Hypothesis { probability: 1.0, state: self.state, state_probability: 1.0 }];
        self.team_action_probability = 0.0;
    }

    fn decide_state(&self) -> RequestState {
        let team_turn = self.sum_probabilities(RequestState::is_team_turn);
        let urgent = self.sum_probabilities(|state| state.is_team_turn() && state.is_urgent);
        let open = self.sum_probabilities(|state| state.phase == Phase::Open);
        // A stored item keeps its priority, so urgency must last until the request is closed.
        let was_urgent = self.state.is_urgent && self.state.is_active();
        let is_urgent = urgent >= MIN_URGENT_SHARE * team_turn || (was_urgent && urgent > 0.0);
        let is_eligible = |state: &RequestState| match () {
            () if team_turn < self.min_team_turn_probability => !state.is_team_turn(),
            () if is_urgent => state.is_team_turn() && state.is_urgent,
            () if state.is_urgent => false,
            () if open >= MIN_OPEN_SHARE * team_turn => state.phase == Phase::Open,
            () => state.is_team_turn(),
        };
        let eligible = self.hypotheses.iter().filter(|hypothesis| is_eligible(&hypothesis.state));
        let best = eligible.max_by(|left, right| left.probability.total_cmp(&right.probability));
        best.map_or(self.state, |hypothesis| hypothesis.state)
    }

    fn sum_probabilities(&self, predicate: impl Fn(&RequestState) -> bool) -> f32 {
        let matching = self.hypotheses.iter().filter(|hypothesis| predicate(&hypothesis.state));
        matching.map(|hypothesis| hypothesis.probability).sum()
    }

    fn normalize_probabilities(&mut self) {
        let total = self.sum_probabilities(|_| true);
        self.hypotheses.iter_mut().for_each(|hypothesis| hypothesis.probability /= total);
    }
}
