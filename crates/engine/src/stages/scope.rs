//! Restricts a fetch to some of the authorized sources, for the watch.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use triage_core::id::{ChannelId, Ts};
use triage_core::source::cursor::ChannelCursor;
use triage_slack::history::{FetchRequest, ScanDepth};

/// Any other source gets an empty batch, and keeps its cursor.
pub struct FetchScope {
    /// No earlier message is new.
    pub earliest: Timestamp,
    pub channels: BTreeMap<ChannelId, ChannelScope>,
    pub includes_feeds: bool,
}

pub struct ChannelScope {
    pub depth: ScanDepth,
    /// The roots of the threads to fetch completely.
    pub threads: BTreeSet<Ts>,
}

impl FetchScope {
    /// Adds `channel` and its `threads`. A channel that is already included keeps its depth.
    pub fn add_channel(&mut self, channel: &ChannelId, threads: impl IntoIterator<Item = Ts>) {
        let default_scope = ChannelScope { depth: ScanDepth::Latest, threads: BTreeSet::new() };
        self.channels.entry(channel.clone()).or_insert(default_scope).threads.extend(threads);
    }

    /// Returns `false` if `channel` is not included. Keeps only the cited messages that require no
    /// additional API call.
    pub(super) fn restrict_request(&self, channel: &ChannelId, request: &mut FetchRequest) -> bool {
        if request.cursor.lower_bound() < self.earliest.into() {
            request.cursor = ChannelCursor::from_start_time(self.earliest);
        }
        let Some(ChannelScope { depth, threads }) = self.channels.get(channel) else {
            return false;
        };
        let oldest = Ts::from(request.until - depth.get_lookback());
        request.cited_messages.retain(|id| {
            id.get_root_ts().is_some_and(|root| {
                threads.contains(&root) || (id.ts() == Some(root) && root >= oldest)
            })
        });
        request.changed_threads.extend(threads);
        request.depth = *depth;
        true
    }
}
