//! An in-memory copy of the part of a channel that digests may need, as of a history scan.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;
use triage_core::id::Ts;
use triage_core::source::cursor::{OVERLAP, ScanSummary};

use super::history_buffer::{HistoryBuffer, Messages, ThreadCache};
use super::scan_range::ScanRange;
use crate::history::{CONTEXT_PERIOD, FetchRequest};
use crate::message::RawMessage;

const MAX_MESSAGES: usize = 20_000;
/// A change may be missing from a read that started up to this long after its event.
const EVENT_MARGIN: SignedDuration = SignedDuration::from_secs(60);
/// Fetches that start within this interval share one read of the newest page.
const SHARING_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

/// When events last reported a change of one channel, by the host's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChannelActivity {
    pub changed_at: Option<Timestamp>,
    /// The latest reply, edit or deletion, by root.
    pub threads: BTreeMap<Ts, Timestamp>,
}

/// The conditions under which a fetch uses a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct SnapshotPolicy {
    /// The snapshot's scan must be at least this recent.
    pub scanned_since: Timestamp,
    /// Whether to read the newest page again even without an event.
    pub is_polled: bool,
    /// The end of the last known gap in events. An earlier read is repeated.
    pub events_since: Timestamp,
}

/// The result of paging through history.
pub(super) struct HistoryScan {
    pub messages: Messages,
    /// `messages` has every message from this `ts` on.
    pub covered_from: Ts,
    pub until: Timestamp,
    pub started: Instant,
    pub page_count: usize,
}

pub(super) struct ChannelSnapshot {
    /// Each message that has activity at or after `earliest`, or that a request has selected.
    history: Messages,
    pub threads: ThreadCache,
    pub earliest: Ts,
    needed_timestamps: BTreeSet<Ts>,
    /// The newest `ts` that history has returned.
    newest: Ts,
    /// No message or thread was last read before this time.
    pub created_at: Timestamp,
    /// The end of the last scan of all threads.
    scanned_until: Timestamp,
    pub scan_started: Instant,
    page_count: usize,
    /// The end of the last read of the newest page.
    pub read_until: Timestamp,
}

impl ChannelSnapshot {
    /// The snapshot serves any cursor whose lower bound is `earliest` or later.
    pub fn new(scan: HistoryScan, earliest: Ts) -> Self {
        Self {
            newest: scan.messages.keys().next_back().copied().unwrap_or(earliest),
            history: scan.messages,
            threads: ThreadCache::new(),
            earliest,
            needed_timestamps: BTreeSet::new(),
            created_at: scan.until,
            scanned_until: scan.until,
            scan_started: scan.started,
            page_count: scan.page_count,
            read_until: scan.until,
        }
    }

    /// A cursor that was read past the snapshot may have covered newer versions of its messages.
    pub fn can_serve(&self, request: &FetchRequest, policy: SnapshotPolicy) -> bool {
        self.created_at >= policy.scanned_since
            && request.cursor.lower_bound() >= self.earliest
            && request.cursor.read_until() <= self.read_until
            && self.read_until <= request.until + EVENT_MARGIN
            && !ScanRange::new(request).is_truncated
            && !self.is_too_large()
    }

    pub fn needs_refresh(
        &self,
        request: &FetchRequest,
        policy: SnapshotPolicy,
        activity: &ChannelActivity,
    ) -> bool {
        let has_event = |margin| activity.changed_at >= Some(self.read_until - margin);
        let cites_later_message = (request.cited_messages.iter())
            .any(|id| id.ts().is_some_and(|ts| ts >= self.read_until.into()));
        let is_polled = policy.is_polled || self.read_until < policy.events_since;
        match request.until.duration_since(self.read_until) {
            age if age <= SignedDuration::ZERO => false,
            _ if has_event(SignedDuration::ZERO) || cites_later_message => true,
            age => age > SHARING_INTERVAL && (is_polled || has_event(EVENT_MARGIN)),
        }
    }

    /// Returns the `ts` that a refresh must paginate to. It is based on Slack's timestamps, since
    /// the host's clock may be ahead.
    pub fn get_refresh_bound(&self) -> Ts {
        self.newest.min(self.read_until.into()).saturating_sub(OVERLAP)
    }

    /// Returns the roots of the threads that may have changed since the last read.
    pub fn list_changed_threads(&self, activity: &ChannelActivity) -> Vec<Ts> {
        let is_recent = |(_, time): &(&Ts, &Timestamp)| **time >= self.read_until - EVENT_MARGIN;
        activity.threads.iter().filter(is_recent).map(|(root, _)| *root).collect()
    }

    /// Replaces the newest part of the history with `scan`, and the older changed threads with
    /// `old_threads`. A scan that reaches `scan_bound` covers every thread.
    pub fn apply_refresh(
        &mut self,
        mut scan: HistoryScan,
        changed_roots: &[Ts],
        old_threads: ThreadCache,
        scan_bound: Ts,
    ) {
        for root in changed_roots {
            self.threads.remove(root);
        }
        // A broadcast reply is in history even if its root is too old to be on these pages.
        for (ts, message) in &scan.messages {
            self.remove_thread_without(message.get_root_ts(), *ts);
        }
        self.threads.retain(|root, thread| {
            *root < scan.covered_from
                || scan.messages.get(root).is_some_and(|root| has_all_replies(thread, root))
        });
        self.history.retain(|ts, message| {
            *ts < scan.covered_from && !old_threads.contains_key(&message.get_root_ts())
        });
        let top_level = old_threads.values().flatten().filter(|(_, it)| it.is_top_level());
        self.history.extend(top_level.map(|(ts, message)| (*ts, message.clone())));
        self.threads.extend(old_threads.into_iter().filter(|(_, thread)| !thread.is_empty()));
        self.newest = scan.messages.keys().copied().fold(self.newest, Ord::max);
        self.history.append(&mut scan.messages);
        self.read_until = scan.until;
        if scan.covered_from <= scan_bound {
            (self.scanned_until, self.scan_started) = (scan.until, scan.started);
        }
    }

    /// Returns what a history scan of `range` would return, as of the snapshot.
    pub fn build_buffer(&mut self, range: &ScanRange) -> HistoryBuffer {
        let cited = &range.request.cited_messages;
        let mut buffer = HistoryBuffer::new(cited);
        for (_, message) in self.history.range(..range.until).rev() {
            buffer.add_message(message.clone(), range);
        }
        self.needed_timestamps.extend(buffer.messages.keys());
        // Only a new read of its thread can show that a cited message was deleted.
        for (ts, root) in cited.iter().filter_map(|id| id.ts().zip(id.get_root_ts())) {
            self.remove_thread_without(root, ts);
        }
        let prefetched_until = Some(self.scanned_until);
        buffer.scan = ScanSummary { page_count: self.page_count, prefetched_until, ..buffer.scan };
        buffer
    }

    /// Frees the messages that no later request can need.
    pub fn remove_inactive_messages(&mut self) {
        let context_start = self.earliest.saturating_sub(OVERLAP + CONTEXT_PERIOD);
        self.history.retain(|ts, message| {
            *ts >= context_start
                || message.get_edit_ts().max(message.latest_reply) >= Some(self.earliest)
                || self.needed_timestamps.contains(ts)
        });
    }

    pub fn is_too_large(&self) -> bool {
        self.history.len() + self.threads.values().map(Messages::len).sum::<usize>() > MAX_MESSAGES
    }

    /// Removes the cached thread of `root` if it lacks the message `ts`.
    fn remove_thread_without(&mut self, root: Ts, ts: Ts) {
        if self.threads.get(&root).is_some_and(|thread| !thread.contains_key(&ts)) {
            self.threads.remove(&root);
        }
    }
}

fn has_all_replies(thread: &Messages, root: &RawMessage) -> bool {
    thread.len() == root.reply_count as usize + 1
        && root.latest_reply.is_none_or(|latest| thread.contains_key(&latest))
}
