//! The input and the result of one run of the watch.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use triage_core::id::{ChannelId, Ts};
use triage_core::message::mask::mask_secrets;
use triage_core::watch::NoticeKind;

use crate::diagnostics::{Diagnostic, Topic};
use crate::error::Error;
use crate::run::RunSummary;

/// The limit of `ChannelChange::threads`. A history scan finds the other recent threads.
const MAX_THREADS: usize = 100;

pub type ChannelChanges = BTreeMap<ChannelId, ChannelChange>;

/// The changes that events reported for one channel.
#[derive(Clone, Debug, Default)]
pub struct ChannelChange {
    pub threads: BTreeSet<Ts>,
    /// The newest message. If the fetch omits it, `conversations.history` is stale.
    pub newest_ts: Option<Ts>,
}

impl ChannelChange {
    pub fn merge_change(&mut self, other: Self) {
        let free_count = MAX_THREADS.saturating_sub(self.threads.len());
        self.threads.extend(other.threads.into_iter().take(free_count));
        self.newest_ts = self.newest_ts.max(other.newest_ts);
    }
}

#[derive(Clone)]
pub struct WatchRequest {
    /// The start time of a watch that has no checkpoint yet.
    pub enabled_at: Timestamp,
    pub changes: ChannelChanges,
    /// Whether to fetch the feeds, and the least recently polled channels.
    pub is_poll: bool,
    /// Whether the config may differ from the checkpoint's, so the sources must be resolved.
    pub is_first_run: bool,
}

#[derive(Default)]
pub struct WatchReport {
    /// Whether the request's batch was committed. If not, the request must be repeated.
    pub is_ranked: bool,
    /// The ledger row, if the batch had a new message.
    pub summary: Option<RunSummary>,
    /// The kind of each sent post. `None` is an overflow post.
    pub sent_posts: Vec<Option<NoticeKind>>,
    /// Changes that history did not show yet, or that must be ranked before a reminder.
    pub pending_changes: ChannelChanges,
    pub next_deadline: Option<Timestamp>,
    /// Why a batch or a due notice is delayed.
    pub failure: Option<Diagnostic>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl WatchReport {
    pub(super) fn record_error(&mut self, error: &Error) {
        self.record_failure(&error.get_dedup_key(), &error.to_string());
    }

    pub(super) fn record_failure(&mut self, dedup_key: &str, message: &str) {
        self.failure
            .get_or_insert_with(|| Diagnostic::new(Topic::Watch, dedup_key, mask_secrets(message)));
    }
}
