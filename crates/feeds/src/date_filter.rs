//! Filters entries by date until a feed has been read completely once.

use jiff::{SignedDuration, Timestamp};

use crate::date::EntryDate;

/// A run sets the end of its fetch range first, and may wait for Slack before it reads its feeds.
const CURRENT_RANGE_TOLERANCE: SignedDuration = SignedDuration::from_mins(10);

/// Selects the entries of a read without a cursor. Entries before `since` are stored as seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DateFilter {
    pub since: Timestamp,
    /// Later entries are deferred to the next read.
    pub until: Timestamp,
    pub include_undated: bool,
}

impl DateFilter {
    /// Returns the filter for reads after a partial first read. It includes undated entries,
    /// because a permanently malformed feed would otherwise never deliver one.
    pub(crate) fn from_partial_read(since: Timestamp) -> Self {
        Self { since, until: Timestamp::MAX, include_undated: true }
    }

    pub(crate) fn is_deferred(self, date: EntryDate, now: Timestamp) -> bool {
        let EntryDate::Valid(at) = date else { return false };
        // Planned maintenance often has a future date, but must be reported now.
        let is_announcement = at > now && now.duration_since(self.until) < CURRENT_RANGE_TOLERANCE;
        at > self.until && !is_announcement
    }

    pub(crate) fn is_included(self, date: EntryDate) -> bool {
        match date {
            EntryDate::Valid(at) => at >= self.since,
            // The entry may be recent, and an excluded entry is permanently stored as seen.
            EntryDate::Invalid => true,
            EntryDate::Absent => self.include_undated,
        }
    }
}
