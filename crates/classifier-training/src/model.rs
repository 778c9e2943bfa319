//! The unquantized weights, and their AdaGrad updates.

use strum::{EnumCount, VariantArray};
use triage_core::analysis::classifier::encoding::{BUCKET_COUNT, FeatureGroup};
use triage_core::analysis::classifier::logistic::WEIGHT_STEP;
use triage_core::analysis::classifier::{ACT_COUNT, Act, ActScores, Side, TurnContext};

const TEXT_LEARNING_RATE: f32 = 0.18;
const TRANSITION_LEARNING_RATE: f32 = 0.2;
const INITIAL_SQUARE_SUM: f32 = 0.1;
/// A feature's weight is the sum of a row for its side and a row that all sides share, so that a
/// side also learns from the examples of the others.
const SHARED_ROW_INDEX: usize = Side::COUNT;

#[derive(Clone, Copy, Default)]
struct Row {
    weights: [f32; ACT_COUNT],
    /// The sum of the squared norms of the row's gradients so far.
    square_sum: f32,
}

impl Row {
    fn add_scaled(&mut self, values: &[f32; ACT_COUNT], factor: f32) {
        self.weights = std::array::from_fn(|index| self.weights[index] + values[index] * factor);
    }

    /// Takes a step against `gradient` times `scale`. `square_norm` is that of `gradient`.
    fn apply_gradient(&mut self, gradient: &ActScores, square_norm: f32, scale: f32, rate: f32) {
        self.square_sum += square_norm * scale * scale;
        self.add_scaled(&gradient.0, -rate * scale / (INITIAL_SQUARE_SUM + self.square_sum).sqrt());
    }
}

pub struct Model {
    buckets: Vec<[Row; Side::COUNT + 1]>,
    transitions: [Row; TurnContext::COUNT],
}

impl Model {
    pub fn new() -> Self {
        Self {
            buckets: vec![Default::default(); BUCKET_COUNT],
            transitions: [Row::default(); TurnContext::COUNT],
        }
    }

    pub fn predict_acts(&self, side: Side, groups: &[FeatureGroup]) -> ActScores {
        let mut logits = Row::default();
        for group in groups {
            for &bucket in &group.buckets {
                let rows = &self.buckets[usize::from(bucket)];
                logits.add_scaled(&rows[side as usize].weights, group.value);
                logits.add_scaled(&rows[SHARED_ROW_INDEX].weights, group.value);
            }
        }
        ActScores::from_logits(side, iter_relative_weights(side, logits))
    }

    pub fn compute_transition_factors(&self, context: TurnContext) -> ActScores {
        ActScores(self.transitions[context.to_index()].weights.map(f32::exp))
    }

    /// `gradient` is that of the loss by the logits of the message that `groups` encodes.
    pub fn update_text_weights(
        &mut self,
        side: Side,
        groups: &[FeatureGroup],
        gradient: &ActScores,
    ) {
        let square_norm = compute_square_norm(gradient);
        for group in groups {
            for &bucket in &group.buckets {
                for row_index in [side as usize, SHARED_ROW_INDEX] {
                    let row = &mut self.buckets[usize::from(bucket)][row_index];
                    row.apply_gradient(gradient, square_norm, group.value, TEXT_LEARNING_RATE);
                }
            }
        }
    }

    pub fn update_transition_weights(&mut self, context: TurnContext, gradient: &ActScores) {
        let row = &mut self.transitions[context.to_index()];
        row.apply_gradient(gradient, compute_square_norm(gradient), 1.0, TRANSITION_LEARNING_RATE);
    }

    /// Returns the weights in the order that `LogisticClassifier::from_weights` reads.
    pub fn iter_weights(&self) -> impl Iterator<Item = f32> {
        let tables = Side::VARIANTS.iter().flat_map(|&side| {
            self.buckets.iter().flat_map(move |rows| {
                let mut row = rows[side as usize];
                row.add_scaled(&rows[SHARED_ROW_INDEX].weights, 1.0);
                iter_relative_weights(side, row)
            })
        });
        tables.chain(self.transitions.iter().flat_map(|row| row.weights))
    }
}

pub fn quantize_weight(weight: f32) -> u8 {
    ((weight / WEIGHT_STEP).round() as i8).cast_unsigned()
}

/// Returns the weight of each of the side's acts, less that of `Act::Chat`.
fn iter_relative_weights(side: Side, row: Row) -> impl Iterator<Item = f32> {
    let chat_weight = row.weights[Act::Chat as usize];
    side.list_acts().iter().map(move |&act| row.weights[act as usize] - chat_weight)
}

fn compute_square_norm(gradient: &ActScores) -> f32 {
    gradient.0.iter().map(|value| value * value).sum()
}
