//! The gradient of one sequence's loss, by the forward-backward algorithm.
//!
//! The loss is the weighted sum of three negative log-likelihoods: of each act given its text
//! alone, of the whole sequence of acts, and of whether the team must act next after each message.
//! The last is the rules' output, and it does not penalize confusing two acts of equal effect.

use strum::{EnumCount, VariantArray};
use triage_core::analysis::classifier::{Act, ActScores, Phase, Speaker};

/// The weights are relative to that of the sequence of acts.
const TEXT_WEIGHT: f32 = 0.3;
const FINAL_OUTCOME_WEIGHT: f32 = 1.5;
const EARLIER_OUTCOME_WEIGHT: f32 = 0.75;

pub type PerPhase<T> = [T; Phase::COUNT];

pub struct ScoredTurn {
    pub speaker: Speaker,
    pub labelled_act: Act,
    /// The probability of each act given the text alone.
    pub scores: ActScores,
    /// The transition factors for each phase before the turn.
    pub factors: PerPhase<ActScores>,
}

impl ScoredTurn {
    /// Calls `visit` with each phase, each act, the phase that follows and the potential.
    fn visit_transitions(&self, mut visit: impl FnMut(usize, Act, usize, f64)) {
        for (index, &phase) in Phase::VARIANTS.iter().enumerate() {
            for &act in self.speaker.get_side().list_acts().iter().chain(&[Act::Chat]) {
                let next_phase = phase.apply_act(self.speaker, act).unwrap_or(phase);
                let potential = self.scores[act] * self.factors[index][act];
                visit(index, act, next_phase as usize, potential.into());
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct TurnGradient {
    pub logits: ActScores,
    /// By the logarithms of `ScoredTurn::factors`.
    pub transitions: PerPhase<ActScores>,
}

impl TurnGradient {
    fn add_transition(&mut self, phase_index: usize, act: Act, value: f32) {
        self.logits[act] += value;
        self.transitions[phase_index][act] += value;
    }
}

/// Without `initial_phase`, the loss is that of the texts alone.
pub fn compute_gradients(turns: &[ScoredTurn], initial_phase: Option<Phase>) -> Vec<TurnGradient> {
    let text_weight = TEXT_WEIGHT + f32::from(initial_phase.is_none());
    let compute_text_gradient = |turn: &ScoredTurn| {
        let mut logits = ActScores(turn.scores.0.map(|score| score * text_weight));
        logits[turn.labelled_act] -= text_weight;
        TurnGradient { logits, ..TurnGradient::default() }
    };
    let mut gradients: Vec<_> = turns.iter().map(compute_text_gradient).collect();
    let Some(mut phase) = initial_phase else { return gradients };

    let forward = compute_forward_sums(turns, phase);
    add_marginals(turns, &forward, |_| true, 1.0, &mut gradients);
    for (index, turn) in turns.iter().enumerate() {
        gradients[index].add_transition(phase as usize, turn.labelled_act, -1.0);
        phase = phase.apply_act(turn.speaker, turn.labelled_act).unwrap_or(phase);
        let is_final = index + 1 == turns.len();
        let weight = if is_final { FINAL_OUTCOME_WEIGHT } else { EARLIER_OUTCOME_WEIGHT };
        let has_same_outcome = |other| is_team_turn(other) == is_team_turn(phase);
        add_marginals(&turns[..=index], &forward, |_| true, weight, &mut gradients);
        add_marginals(&turns[..=index], &forward, has_same_outcome, -weight, &mut gradients);
    }
    gradients
}

fn is_team_turn(phase: Phase) -> bool {
    matches!(phase, Phase::Open | Phase::Promised)
}

/// Returns, before each turn and after the last, the total potential of the paths to each phase.
fn compute_forward_sums(turns: &[ScoredTurn], initial_phase: Phase) -> Vec<PerPhase<f64>> {
    let mut sums = vec![PerPhase::<f64>::default(); turns.len() + 1];
    sums[0][initial_phase as usize] = 1.0;
    for (index, turn) in turns.iter().enumerate() {
        turn.visit_transitions(|phase, _, next_phase, potential| {
            sums[index + 1][next_phase] += sums[index][phase] * potential;
        });
    }
    sums
}

/// Adds `weight` times each transition's probability among the paths through `turns` whose last
/// phase satisfies `is_accepted`.
fn add_marginals(
    turns: &[ScoredTurn],
    forward: &[PerPhase<f64>],
    is_accepted: impl Fn(Phase) -> bool,
    weight: f32,
    gradients: &mut [TurnGradient],
) {
    let mut backward: PerPhase<f64> =
        std::array::from_fn(|index| is_accepted(Phase::VARIANTS[index]).into());
    let total: f64 = forward[turns.len()].iter().zip(backward).map(|(sum, mask)| sum * mask).sum();
    for (index, turn) in turns.iter().enumerate().rev() {
        let later = std::mem::take(&mut backward);
        turn.visit_transitions(|phase, act, next_phase, potential| {
            let suffix_sum = potential * later[next_phase];
            backward[phase] += suffix_sum;
            let probability = forward[index][phase] * suffix_sum / total;
            gradients[index].add_transition(phase, act, weight * probability as f32);
        });
    }
}
