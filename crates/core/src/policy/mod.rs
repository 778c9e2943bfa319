//! The team's settings that determine roles, due times and expiry.

mod due_time;
mod roles;
mod weekly_hours;
mod working_hours;

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

pub use self::due_time::resolve_due_time;
pub use self::roles::Role;
pub use self::weekly_hours::ParseHoursError;
pub use self::working_hours::{WorkingHours, WorkingHoursError};
use crate::id::UserId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub working_hours: WorkingHours,
    /// The team, with user groups expanded. If `None`, roles are derived from account types.
    pub responders: Option<BTreeSet<UserId>>,
    /// The inactivity after which an item expires, unless its kind has another limit or none.
    pub expire_after: SignedDuration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            working_hours: WorkingHours::default(),
            responders: None,
            expire_after: SignedDuration::from_hours(14 * 24),
        }
    }
}
