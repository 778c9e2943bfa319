//! Groups fetched messages into conversations, and extracts the features of each message.

pub mod alert;
pub mod classifier;
pub mod conversation;
pub mod features;
pub mod incident;
