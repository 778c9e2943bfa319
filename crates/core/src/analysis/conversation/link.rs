//! A learned scorer that links a top-level message to the conversation that it continues.
//!
//! A [`ChannelHistory`] of earlier messages provides a bounded number of candidates, and a
//! [`LinkModel`] selects one, so the time per message is constant. The items are public for
//! `crates/grouping-training`, which must be run again after any change to the features.

mod encoding;
mod history;
mod model;
mod parse;

pub use self::encoding::{Candidate, LinkQuery};
pub use self::history::ChannelHistory;
pub use self::model::{HIDDEN_SIZE, LinkModel, OUTPUT_ROW, Row};
pub use self::parse::{ParsedMessage, Vocabulary, iter_words};
