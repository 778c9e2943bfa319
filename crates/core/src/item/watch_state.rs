//! The state that the watch stores for an item.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchState {
    /// When the watch last committed a change. A run that started earlier loaded an older version.
    pub changed_at: Option<Timestamp>,
    /// The latest run of the watch that found a new message for the item.
    pub run_id: Option<String>,
    /// The watch opened the item, no message has shown it and no user has acted on it. It closes
    /// without being reported, and a digest's ranking replaces the watch's.
    pub is_provisional: bool,
}

impl WatchState {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
