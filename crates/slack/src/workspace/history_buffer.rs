//! Accumulates the messages of one channel fetch. Retains only those that a digest may need.

use std::collections::{BTreeMap, BTreeSet};

use triage_core::id::{MessageId, Ts};
use triage_core::source::cursor::{OVERLAP, ScanSummary};

use super::fetch_errors::FetchErrors;
use super::scan_range::ScanRange;
use crate::history::ScanDepth;
use crate::message::{MessageKind, RawMessage};

/// The number of messages retained after a cited message, since one of them may answer it.
const MAX_FOLLOWING_MESSAGES: usize = 8;

pub(super) type Messages = BTreeMap<Ts, RawMessage>;
/// Complete threads, by root.
pub(super) type ThreadCache = BTreeMap<Ts, Messages>;

#[derive(Default)]
pub(super) struct HistoryBuffer {
    pub messages: Messages,
    /// The roots of threads that may have new messages, each with its latest known reply.
    pub changed_threads: BTreeMap<Ts, Ts>,
    /// The timestamps of skipped messages, so that they are not reported again.
    pub skipped_timestamps: Vec<Ts>,
    /// Threads that were read completely, or found to be deleted.
    pub complete_threads: BTreeSet<Ts>,
    pub malformed_count: usize,
    pub errors: FetchErrors,
    pub scan: ScanSummary,
    /// For each cited message, the earliest old messages found after it.
    following_messages: BTreeMap<Ts, BTreeSet<Ts>>,
}

impl HistoryBuffer {
    pub fn new(cited: &[MessageId]) -> Self {
        let following_messages =
            cited.iter().filter_map(MessageId::ts).map(|ts| (ts, BTreeSet::new()));
        Self { following_messages: following_messages.collect(), ..Self::default() }
    }

    /// Adds `message` from the channel history. Messages may arrive in any order.
    pub fn add_message(&mut self, message: RawMessage, range: &ScanRange) {
        let (ts, root) = (message.ts, message.get_root_ts());
        let timestamps = [Some(ts), message.get_edit_ts()].into_iter().flatten();
        let is_new = timestamps.clone().any(|timestamp| range.is_new(timestamp))
            || (!range.is_truncated && range.request.is_updated(&message));
        let latest = match message.latest_reply {
            _ if root != ts => is_new.then_some(ts),
            Some(latest) => (is_new || range.may_have_new_replies(latest)).then_some(latest),
            // Without `latest_reply`, the thread must be fetched to detect new replies.
            None => (message.reply_count > 0 && ts >= range.get_lower_bound()).then_some(ts),
        };
        if let Some(latest) = latest {
            let known_latest = self.changed_threads.entry(root).or_default();
            *known_latest = latest.max(*known_latest);
        }
        if is_new
            || latest.is_some()
            || range.is_recent(ts)
            || self.following_messages.contains_key(&ts)
        {
            self.messages.insert(ts, message);
            return;
        }
        if range.is_truncated {
            self.skipped_timestamps.extend(timestamps.chain(message.latest_reply));
        }
        if message.kind == MessageKind::Message
            && let Some((_, following)) = self.following_messages.range_mut(..ts).next_back()
        {
            following.insert(ts);
            self.messages.insert(ts, message);
            if following.len() > MAX_FOLLOWING_MESSAGES
                && let Some(newest) = following.pop_last()
            {
                self.messages.remove(&newest);
            }
        }
    }

    /// Whether the thread of `message` was read completely and does not contain it. Replication lag
    /// also omits the newest messages, so a recent one counts as deleted only if a later one
    /// exists.
    pub fn is_deleted(&self, message: &MessageId, range: &ScanRange) -> bool {
        message.ts().zip(message.get_root_ts()).is_some_and(|(ts, root)| {
            // The watch requests a thread only after history has returned the cited message.
            let is_requested = range.request.depth != ScanDepth::Full
                && range.request.changed_threads.contains(&root);
            self.complete_threads.contains(&root)
                && !self.messages.contains_key(&ts)
                && (is_requested
                    || ts < range.until.saturating_sub(OVERLAP)
                    || self.messages.range(ts..).next().is_some())
        })
    }
}
