//! Decides which runs read from prefetched snapshots instead of scanning history.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use triage_core::source::cursor::ScanSummary;
use triage_slack::client::CallPriority;
use triage_slack::workspace::SnapshotPolicy;

use crate::run::{Run, Trigger};

/// No snapshot is used for longer, so the index keeps an event no longer.
pub const MAX_SNAPSHOT_AGE: SignedDuration = SignedDuration::from_hours(24);
/// With more history calls or thread calls, a fetch may have to wait for a rate limit.
const MAX_IMMEDIATE_CALLS: usize = 30;
/// With more history pages than this besides each channel's first, a snapshot saves enough calls.
const MAX_EXTRA_PAGES: usize = 5;
/// Up to this many channels have their newest page read again even without an event.
const MAX_POLLED_CHANNELS: usize = 20;
/// Covers the listing of users, and lets the rate limit windows reset before the slot.
const MIN_LEAD_TIME: SignedDuration = SignedDuration::from_mins(3);
/// Allows for more calls than the last fetch took.
const LEAD_TIME_FACTOR: f64 = 1.25;

/// The predicted size of a fetch that uses no snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FetchCost {
    /// A channel of several digests counts once here, and for each of them in the other fields.
    pub channel_count: usize,
    pub page_count: usize,
    /// The pages after each channel's first.
    pub extra_page_count: usize,
    pub thread_count: usize,
    /// The history calls that search `post_to` for a marker.
    pub search_count: usize,
}

impl From<ScanSummary> for FetchCost {
    fn from(scan: ScanSummary) -> Self {
        Self {
            channel_count: 1,
            page_count: scan.page_count.max(1),
            extra_page_count: scan.page_count.saturating_sub(1),
            thread_count: scan.thread_count,
            search_count: 0,
        }
    }
}

impl Sum for FetchCost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |total, cost| Self {
            channel_count: total.channel_count + cost.channel_count,
            page_count: total.page_count + cost.page_count,
            extra_page_count: total.extra_page_count + cost.extra_page_count,
            thread_count: total.thread_count + cost.thread_count,
            search_count: total.search_count + cost.search_count,
        })
    }
}

impl FetchCost {
    pub fn needs_prefetch(self) -> bool {
        (self.page_count + self.search_count).max(self.thread_count) > MAX_IMMEDIATE_CALLS
            || self.extra_page_count > MAX_EXTRA_PAGES
    }

    /// Returns how long before a slot its prefetch must start.
    pub fn get_lead_time(self) -> SignedDuration {
        let minutes = (self.page_count + self.thread_count + self.search_count) as f64
            / CallPriority::Background.get_history_limit() as f64;
        MIN_LEAD_TIME + SignedDuration::from_secs_f64(minutes * 60.0 * LEAD_TIME_FACTOR)
    }
}

#[derive(Default)]
pub struct PrefetchState(Mutex<StateFields>);

#[derive(Default)]
struct StateFields {
    /// For each prefetched digest, the cost of all digests that were due with it.
    costs: BTreeMap<String, FetchCost>,
    /// The end of the last gap in events. `None` while none can arrive.
    events_since: Option<Timestamp>,
}

impl PrefetchState {
    /// `cost` is `None` if the digest's next run must scan history itself.
    pub fn set_slot_cost(&self, digest: &str, cost: Option<FetchCost>) {
        match cost {
            Some(cost) => self.lock_fields().costs.insert(digest.to_owned(), cost),
            None => self.lock_fields().costs.remove(digest),
        };
    }

    pub fn set_events_since(&self, time: Option<Timestamp>) {
        self.lock_fields().events_since = time;
    }

    /// Returns the policy for a digest that was prefetched with `cost`, and starts at `start`.
    pub fn get_slot_policy(&self, cost: FetchCost, start: Timestamp) -> SnapshotPolicy {
        self.build_policy(cost, start - cost.get_lead_time() - MIN_LEAD_TIME)
    }

    /// Returns the policy for a command whose own fetch has `cost`. It relies on events for hours,
    /// so the scan must follow the last gap in them.
    pub fn get_command_policy(&self, cost: FetchCost, now: Timestamp) -> Option<SnapshotPolicy> {
        let events_since = self.lock_fields().events_since.filter(|_| cost.needs_prefetch())?;
        Some(self.build_policy(cost, events_since.max(now - MAX_SNAPSHOT_AGE)))
    }

    /// Returns `None` if `run`, whose own fetch has `cost`, must use no snapshot.
    pub(crate) fn get_policy(
        &self,
        run: &Run,
        cost: FetchCost,
        now: Timestamp,
    ) -> Option<SnapshotPolicy> {
        match run.trigger {
            Trigger::Schedule => {
                let slot_cost = *self.lock_fields().costs.get(&run.digest)?;
                Some(self.get_slot_policy(slot_cost, now))
            }
            Trigger::Command | Trigger::Preview => self.get_command_policy(cost, now),
            _ => None,
        }
    }

    fn build_policy(&self, cost: FetchCost, scanned_since: Timestamp) -> SnapshotPolicy {
        let events_since = self.lock_fields().events_since.unwrap_or(Timestamp::MAX);
        let is_polled = cost.channel_count <= MAX_POLLED_CHANNELS;
        SnapshotPolicy { scanned_since, is_polled, events_since }
    }

    fn lock_fields(&self) -> MutexGuard<'_, StateFields> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
