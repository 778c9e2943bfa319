//! Minimizes the loss by stochastic gradient descent, with feature dropout and model averaging.

use fastrand::Rng;
use strum::VariantArray;
use triage_core::analysis::classifier::encoding::{FeatureGroup, encode_message};
use triage_core::analysis::classifier::{Phase, Speaker, TurnContext};
use triage_core::analysis::features::TextFeatures;

use crate::corpus::{Example, Sequence};
use crate::loss::{PerPhase, ScoredTurn, compute_gradients};
use crate::model::{Model, quantize_weight};

const SEED: u64 = 1;
/// The result is the mean of this many models, which removes most of the effect of their seeds.
const MODEL_COUNT: usize = 2;
const EPOCH_COUNT: usize = 12;
const DROPOUT_RATE: f32 = 0.35;

type Encoding = [FeatureGroup; 3];

/// Returns the weights in the format of `LogisticClassifier::from_weights`.
pub fn fit_weights(sequences: &[Sequence]) -> Vec<u8> {
    let encode_example = |Example { text, speaker, .. }: &Example| {
        encode_message(text, &TextFeatures::from_text(text), *speaker)
    };
    let mut inputs: Vec<(_, Vec<_>)> = sequences
        .iter()
        .map(|sequence| (sequence, sequence.examples.iter().map(encode_example).collect()))
        .collect();
    let mut rng = Rng::with_seed(SEED);
    let mut means: Vec<f32> = Model::new().iter_weights().collect();
    for _ in 0..MODEL_COUNT {
        for (mean, weight) in means.iter_mut().zip(fit_model(&mut inputs, &mut rng).iter_weights())
        {
            *mean += weight / MODEL_COUNT as f32;
        }
    }
    means.into_iter().map(quantize_weight).collect()
}

fn fit_model(inputs: &mut [(&Sequence, Vec<Encoding>)], rng: &mut Rng) -> Model {
    let mut model = Model::new();
    for _ in 0..EPOCH_COUNT {
        rng.shuffle(inputs);
        for (sequence, encodings) in &*inputs {
            let encodings: Vec<_> =
                encodings.iter().map(|encoding| apply_dropout(encoding, rng)).collect();
            update_model(&mut model, sequence, &encodings);
        }
    }
    model
}

fn apply_dropout(encoding: &Encoding, rng: &mut Rng) -> Encoding {
    encoding.each_ref().map(|FeatureGroup { buckets, value }| FeatureGroup {
        buckets: buckets.iter().copied().filter(|_| rng.f32() >= DROPOUT_RATE).collect(),
        value: value / (1.0 - DROPOUT_RATE),
    })
}

/// Returns the context of the turn at `index` in each phase.
fn list_contexts(examples: &[Example], index: usize) -> PerPhase<TurnContext> {
    std::array::from_fn(|phase_index| TurnContext {
        speaker: examples[index].speaker,
        phase: Phase::VARIANTS[phase_index],
        follows_responder: index > 0 && examples[index - 1].speaker == Speaker::Responder,
    })
}

fn update_model(model: &mut Model, sequence: &Sequence, encodings: &[Encoding]) {
    let examples = &sequence.examples;
    let score_turn = |(index, &Example { speaker, act, .. }): (usize, _)| ScoredTurn {
        speaker,
        labelled_act: act,
        scores: model.predict_acts(speaker.get_side(), &encodings[index]),
        factors: list_contexts(examples, index)
            .map(|context| model.compute_transition_factors(context)),
    };
    let turns: Vec<_> = examples.iter().enumerate().map(score_turn).collect();
    for (index, gradient) in compute_gradients(&turns, sequence.initial_phase).iter().enumerate() {
        let speaker = examples[index].speaker;
        model.update_text_weights(speaker.get_side(), &encodings[index], &gradient.logits);
        // An initiator's factors stay 1, since the rules compare its text's scores with thresholds.
        if !speaker.is_initiator() {
            for (context, gradient) in
                list_contexts(examples, index).iter().zip(&gradient.transitions)
            {
                model.update_transition_weights(*context, gradient);
            }
        }
    }
}
