//! Encodes a message as hashed words, n-grams of characters and word shapes, and phrase classes.

use super::act::Speaker;
use super::tokenizer::{Token, TokenizedText};
use crate::analysis::features::{TextFeatures, extend_hash};

pub const BUCKET_COUNT: usize = 1 << u16::BITS;
/// The first and the last tokens are also encoded with their position.
const POSITIONAL_TOKEN_COUNT: usize = 3;
/// Precedes and follows a message's tokens.
const BOUNDARY: Token = Token { hash: u32::MAX, shape: u32::MAX };

/// These two values are divided by the square root of the n-gram count and of the token count.
const CHAR_VALUE: f32 = 0.85;
const WORD_VALUE: f32 = 0.75;
const CLASS_VALUE: f32 = 0.35;
/// Repeating the speaker gives its bias a larger range and learning rate.
const SPEAKER_FEATURE_COUNT: usize = 4;

/// Features that share a value.
pub struct FeatureGroup {
    pub buckets: Vec<u16>,
    pub value: f32,
}

/// Separates the hashes of different kinds of features.
#[derive(Clone, Copy)]
enum Namespace {
    Chars,
    Word,
    LastClause,
    ShapeBigram,
    ShapeTrigram,
    Prefix,
    Suffix,
    Class,
    ClassPair,
    Length,
    Speaker,
}

impl Namespace {
    fn compute_bucket<const N: usize>(self, values: [u32; N]) -> u16 {
        let hash = values.into_iter().fold(extend_hash(0x811c_9dc5, self as u32), extend_hash);
        (hash.wrapping_mul(0x9e37_79b1) >> u16::BITS) as u16
    }
}

/// `features` are those of `text`.
pub fn encode_message(text: &str, features: &TextFeatures, speaker: Speaker) -> [FeatureGroup; 3] {
    let TokenizedText { tokens, char_ngrams, .. } = TokenizedText::new(text);
    let chars = char_ngrams.iter().map(|&hash| Namespace::Chars.compute_bucket([hash]));
    let compute_norm = |count: usize| (count as f32 + 2.0).sqrt();
    [
        FeatureGroup {
            buckets: chars.collect(),
            value: CHAR_VALUE / compute_norm(char_ngrams.len()),
        },
        FeatureGroup {
            buckets: encode_tokens(&tokens, features),
            value: WORD_VALUE / compute_norm(tokens.len()),
        },
        FeatureGroup {
            buckets: encode_classes(features, speaker, tokens.len()),
            value: CLASS_VALUE,
        },
    ]
}

fn encode_tokens(tokens: &[Token], features: &TextFeatures) -> Vec<u16> {
    let mut buckets = Vec::with_capacity(4 * tokens.len() + 32);
    let (mut second_last, mut last) = (BOUNDARY, BOUNDARY);
    for &token in tokens.iter().chain([&BOUNDARY]) {
        buckets.extend([
            Namespace::Word.compute_bucket([token.hash]),
            Namespace::ShapeBigram.compute_bucket([last.shape, token.shape]),
            Namespace::ShapeTrigram.compute_bucket([second_last.shape, last.shape, token.shape]),
        ]);
        (second_last, last) = (last, token);
    }
    for (first, last) in tokens.iter().zip(tokens.iter().rev()).take(POSITIONAL_TOKEN_COUNT) {
        buckets.push(Namespace::Prefix.compute_bucket([first.hash]));
        buckets.push(Namespace::Suffix.compute_bucket([last.hash]));
    }
    // The last clause usually determines the act, as in "thanks, and now the other one".
    let last_clause = tokens.rsplit(Token::ends_clause).find(|clause| !clause.is_empty());
    let last_tokens = last_clause.unwrap_or_default().iter();
    buckets.extend(last_tokens.map(|token| Namespace::LastClause.compute_bucket([token.hash])));
    for class in features.iter_intent_indices() {
        let others = features.iter_intent_indices().take_while(|other| *other < class);
        buckets.extend(others.map(|other| Namespace::ClassPair.compute_bucket([class, other])));
    }
    buckets
}

fn encode_classes(features: &TextFeatures, speaker: Speaker, token_count: usize) -> Vec<u16> {
    let mut buckets = Vec::with_capacity(32);
    buckets.push(Namespace::Length.compute_bucket([(token_count + 1).ilog2().min(6)]));
    buckets.extend([Namespace::Speaker.compute_bucket([speaker as u32]); SPEAKER_FEATURE_COUNT]);
    for class in features.iter_intent_indices() {
        buckets.push(Namespace::Class.compute_bucket([class]));
        // A question is a request if a customer asks it, but not if the team asks a customer.
        if speaker.is_initiator() {
            buckets.push(Namespace::Speaker.compute_bucket([speaker as u32, class]));
        }
    }
    buckets
}
