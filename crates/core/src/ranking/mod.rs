//! Converts conversations to findings, with the model (whose response is verified) or the rules.

pub(crate) mod alerts;
mod feed_entries;
pub mod follow_up;
pub mod model_input;
pub mod model_response;
pub mod rules;
pub mod score;
pub mod verify;
