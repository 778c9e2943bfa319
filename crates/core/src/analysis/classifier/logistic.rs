//! A multinomial logistic model for each side, and the transition factors that join the turns of a
//! conversation into a conditional random field. Each weight is one two's complement byte.

use std::sync::LazyLock;

use super::act::{ACT_COUNT, ActScores, Classifier, Side, Speaker, TurnContext};
use super::encoding::{BUCKET_COUNT, FeatureGroup, encode_message};
use crate::analysis::features::TextFeatures;

/// The value of one unit of a quantized weight.
pub const WEIGHT_STEP: f32 = 1.0 / 16.0;

pub static BUILT_IN_WEIGHTS: &[u8] = include_bytes!("weights.bin");

/// One row for each bucket, with one weight for each of a side's acts.
type Table<'a, const N: usize> = &'a [[u8; N]; BUCKET_COUNT];

pub struct LogisticClassifier<'a> {
    initiator_table: Table<'a, { Side::Initiator.list_acts().len() }>,
    requester_table: Table<'a, { Side::Requester.list_acts().len() }>,
    responder_table: Table<'a, { Side::Responder.list_acts().len() }>,
    transition_factors: [ActScores; TurnContext::COUNT],
}

impl<'a> LogisticClassifier<'a> {
    /// `weights` holds each side's table, then the logarithm of each act's factor for each
    /// `TurnContext`. Returns `None` if it has another length.
    pub fn from_weights(mut weights: &'a [u8]) -> Option<Self> {
        let to_factor = |weight: u8| (f32::from(weight.cast_signed()) * WEIGHT_STEP).exp();
        let classifier = Self {
            initiator_table: take_rows(&mut weights)?,
            requester_table: take_rows(&mut weights)?,
            responder_table: take_rows(&mut weights)?,
            transition_factors: take_rows(&mut weights)?
                .map(|row: [u8; ACT_COUNT]| ActScores(row.map(to_factor))),
        };
        weights.is_empty().then_some(classifier)
    }

    pub fn get_built_in() -> &'static LogisticClassifier<'static> {
        static CLASSIFIER: LazyLock<LogisticClassifier> = LazyLock::new(|| {
            LogisticClassifier::from_weights(BUILT_IN_WEIGHTS)
                .expect("weights.bin has the wrong length; run the classifier's training")
        });
        &CLASSIFIER
    }
}

fn take_rows<'a, const COLUMNS: usize, const ROWS: usize>(
    weights: &mut &'a [u8],
) -> Option<&'a [[u8; COLUMNS]; ROWS]> {
    weights.split_off(..COLUMNS * ROWS)?.as_chunks().0.try_into().ok()
}

fn compute_logits<const N: usize>(table: Table<N>, groups: &[FeatureGroup]) -> [f32; N] {
    let mut logits = [0.0; N];
    for group in groups {
        let mut sums = [0_i32; N];
        for &bucket in &group.buckets {
            for (sum, weight) in sums.iter_mut().zip(table[usize::from(bucket)]) {
                *sum += i32::from(weight.cast_signed());
            }
        }
        for (logit, sum) in logits.iter_mut().zip(sums) {
            *logit += sum as f32 * group.value * WEIGHT_STEP;
        }
    }
    logits
}

impl Classifier for LogisticClassifier<'_> {
    fn classify_text(&self, text: &str, features: &TextFeatures, speaker: Speaker) -> ActScores {
        let (groups, side) = (encode_message(text, features, speaker), speaker.get_side());
        match side {
            Side::Initiator => {
                ActScores::from_logits(side, compute_logits(self.initiator_table, &groups))
            }
            Side::Requester => {
                ActScores::from_logits(side, compute_logits(self.requester_table, &groups))
            }
            Side::Responder => {
                ActScores::from_logits(side, compute_logits(self.responder_table, &groups))
            }
        }
    }

    fn get_transition_factors(&self, context: TurnContext) -> &ActScores {
        &self.transition_factors[context.to_index()]
    }
}
