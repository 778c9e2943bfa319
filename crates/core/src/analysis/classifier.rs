//! Classifies what a message does in its conversation.
//!
//! `crates/classifier-training` generates the built-in weights, and must be run again after any
//! change to its data, to `encoding`, to `tokenizer` or to `features.txt`.

mod act;
pub mod encoding;
pub mod logistic;
mod tokenizer;

pub use self::act::{ACT_COUNT, Act, ActScores, Classifier, Phase, Side, Speaker, TurnContext};
