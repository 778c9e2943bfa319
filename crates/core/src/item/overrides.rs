//! The user-set values of an item, which take precedence over ranking.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::Priority;

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserOverrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_chosen_at: Option<Timestamp>,
    /// When a user chose the end of the current snooze. `None` for a snooze of the default length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snooze_chosen_at: Option<Timestamp>,
}

impl UserOverrides {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
