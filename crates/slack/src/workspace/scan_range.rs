//! The time bounds of one channel fetch.

use triage_core::id::Ts;
use triage_core::source::cursor::{LOOKBACK, OVERLAP};

use crate::history::{CONTEXT_PERIOD, FetchRequest, ScanDepth};

pub(super) struct ScanRange<'a> {
    pub request: &'a FetchRequest,
    /// The end of the previous fetch, but at most `LOOKBACK` before `until`.
    pub start: Ts,
    pub until: Ts,
    /// Whether the previous fetch ended before `start`.
    pub is_truncated: bool,
}

impl<'a> ScanRange<'a> {
    pub fn new(request: &'a FetchRequest) -> Self {
        let (previous_end, until) =
            (Ts::from(request.cursor.read_until()), Ts::from(request.until));
        let earliest = until.saturating_sub(LOOKBACK);
        Self {
            request,
            start: previous_end.clamp(earliest, until),
            until,
            is_truncated: previous_end < earliest,
        }
    }

    /// Also true after `until`, because a thread whose latest reply is later may have replies in
    /// range.
    pub fn is_new(&self, timestamp: Ts) -> bool {
        self.request.cursor.is_new(timestamp) && !(self.is_truncated && timestamp < self.start)
    }

    /// Whether replies up to `latest` may include a new one. True for a recent `latest` even if it
    /// was processed: history may have lagged, or returned it as a broadcast while its thread fetch
    /// failed or was prefetched.
    pub fn may_have_new_replies(&self, latest: Ts) -> bool {
        let cursor = &self.request.cursor;
        let scan_end = cursor.last_scan().prefetched_until.map_or(self.start, Ts::from);
        let earliest = scan_end.min(self.start).saturating_sub(OVERLAP).max(cursor.lower_bound());
        self.is_new(latest) || (latest >= earliest && self.request.depth != ScanDepth::Latest)
    }

    /// Whether `ts` is recent enough to be context for a new message.
    pub fn is_recent(&self, ts: Ts) -> bool {
        ts >= self.start.saturating_sub(OVERLAP + CONTEXT_PERIOD)
    }

    /// Returns the lower bound of the history scan.
    pub fn get_lower_bound(&self) -> Ts {
        let oldest = self.start.saturating_sub(self.request.depth.get_lookback());
        if self.is_truncated { oldest } else { oldest.min(self.request.cursor.lower_bound()) }
    }
}
