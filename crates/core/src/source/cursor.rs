//! A digest's fetch position in each of its sources.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::content_hash::ContentHash;
use crate::id::Ts;

/// The length of the fetch range of a digest's first run.
pub const INITIAL_FETCH_RANGE: SignedDuration = SignedDuration::from_hours(24);
/// The maximum age of a thread root whose new replies a history scan finds.
pub const LOOKBACK: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The maximum history lag that does not cause a missed message.
pub const OVERLAP: SignedDuration = SignedDuration::from_mins(10);
/// The number of newest messages per channel whose content hash is kept, besides the cited ones.
const MAX_CONTENT_HASHES: usize = 1_000;

/// A position in a channel, expressed in Slack timestamps: a message's `ts`, or the time of an
/// alert's edit.
///
/// It is based on the timestamps that Slack assigned, so local clock skew cannot skip a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelCursor {
    /// No earlier timestamp is new.
    #[serde(alias = "floor")]
    lower_bound: Ts,
    /// The timestamps at or after `lower_bound` that a digest has covered.
    seen: BTreeSet<Ts>,
    /// The end of the last range that was fetched without a transient error.
    read_until: Timestamp,
    /// The content that a digest has covered, by message `ts`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    content_hashes: BTreeMap<Ts, ContentHash>,
    #[serde(default)]
    last_scan: ScanSummary,
}

/// Describes the history scan behind a cursor's last fetch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanSummary {
    /// The number of history calls that it took, which predicts the next scan's.
    pub page_count: usize,
    pub thread_count: usize,
    /// Set if the scan preceded the fetch. A later message was found only if an event reported it
    /// or the newest page held it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefetched_until: Option<Timestamp>,
}

impl ChannelCursor {
    /// Everything from `since` on is new.
    pub fn from_start_time(since: Timestamp) -> Self {
        Self {
            lower_bound: since.into(),
            seen: BTreeSet::new(),
            read_until: since,
            content_hashes: BTreeMap::new(),
            last_scan: ScanSummary::default(),
        }
    }

    pub fn lower_bound(&self) -> Ts {
        self.lower_bound
    }

    pub fn read_until(&self) -> Timestamp {
        self.read_until
    }

    pub fn last_scan(&self) -> ScanSummary {
        self.last_scan
    }

    pub fn with_last_scan(self, last_scan: ScanSummary) -> Self {
        Self { last_scan, ..self }
    }

    pub fn is_new(&self, timestamp: Ts) -> bool {
        timestamp >= self.lower_bound && !self.seen.contains(&timestamp)
    }

    pub fn get_content_hash(&self, ts: Ts) -> Option<&ContentHash> {
        self.content_hashes.get(&ts)
    }

    pub fn has_content_hashes(&self) -> bool {
        !self.content_hashes.is_empty()
    }

    /// Adds `hashes`. Of the messages that are not in `cited`, keeps the newest
    /// `MAX_CONTENT_HASHES`.
    pub fn with_content_hashes(
        mut self,
        hashes: impl IntoIterator<Item = (Ts, ContentHash)>,
        cited: &BTreeSet<Ts>,
    ) -> Self {
        self.content_hashes.extend(hashes);
        if let Some(&oldest) = self.content_hashes.keys().nth_back(MAX_CONTENT_HASHES - 1) {
            self.content_hashes.retain(|ts, _| *ts >= oldest || cited.contains(ts));
        }
        self
    }

    /// Returns the timestamp immediately after the newest covered one.
    pub fn get_next_ts(&self) -> Ts {
        self.seen.last().map_or(self.lower_bound, |newest| Ts::from_micros(newest.micros() + 1))
    }

    /// Returns the cursor after a complete fetch up to `until` that found `timestamps` and lasted
    /// `fetch_duration`.
    ///
    /// If the local clock is ahead, the last thread fetched can contain a timestamp from the end of
    /// `fetch_duration`, while history was fetched at its start. After a prefetch, `fetch_duration`
    /// starts at that scan, so a reply whose event was lost stays new for the next scan.
    pub fn with_complete_fetch(
        &self,
        timestamps: impl IntoIterator<Item = Ts>,
        until: Timestamp,
        fetch_duration: SignedDuration,
    ) -> Self {
        let mut next = self.with_partial_fetch(timestamps);
        if let Some(&newest) = next.seen.last() {
            // If the local clock is behind, `until` can precede timestamps that an earlier partial
            // fetch recorded.
            next.lower_bound = next
                .lower_bound
                .max(newest.min(until.into()).saturating_sub(OVERLAP + fetch_duration));
        }
        next.seen = next.seen.split_off(&next.lower_bound);
        next.read_until = until;
        next
    }

    /// Returns the cursor after a fetch with a transient error: `timestamps` are covered, and
    /// unfetched messages remain new.
    pub fn with_partial_fetch(&self, timestamps: impl IntoIterator<Item = Ts>) -> Self {
        let mut next = self.clone();
        next.seen.extend(timestamps);
        next
    }
}

/// The entries of a feed that a digest has covered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeedCursor {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// Maps each entry's identity fingerprint to its content fingerprint, followed by the Unix time
    /// in seconds at which it was removed from the feed, if it was.
    pub entries: BTreeMap<String, String>,
    /// The start of the first fetch range. Cleared after the first complete fetch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The fingerprint of the URL that returned `etag` and `last_modified`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_fingerprint: Option<String>,
    /// Keyed like `entries`. Empty in a cursor of format 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub records: BTreeMap<String, EntryRecord>,
}

/// The data needed to identify a later update of a feed entry. Holds no text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryRecord {
    /// The identity of the first entry of its incident, unless this is that entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident_id: Option<String>,
    pub link: EntryLink,
    /// The fingerprint of its title without status markers.
    pub subject: Option<String>,
    /// The date of its last change of content. If it is undated, the time of that read.
    pub date: Timestamp,
    pub state: EntryState,
    /// Whether the last complete read lacked it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_removed: bool,
}

impl EntryRecord {
    /// Returns the id of the incident of the entry `identity`, whose record this is.
    pub fn get_incident_id<'a>(&'a self, identity: &'a str) -> &'a str {
        self.incident_id.as_deref().unwrap_or(identity)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryLink {
    pub fingerprint: String,
    pub scope: LinkScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkScope {
    /// An overview, which unrelated entries share.
    #[default]
    Site,
    /// A page without a recognizable id, which unrelated entries may share.
    Page,
    Incident,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryState {
    /// Not about an incident.
    #[default]
    Ordinary,
    /// An active incident, or maintenance that is not completed.
    Open,
    Resolved,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_timestamp(minutes: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + minutes * 60).unwrap()
    }

    #[test]
    fn message_delayed_within_overlap_is_new() {
        let cursor = ChannelCursor::from_start_time(to_timestamp(0)).with_complete_fetch(
            [to_timestamp(59).into()],
            to_timestamp(60),
            SignedDuration::ZERO,
        );
        assert!(cursor.is_new(to_timestamp(55).into()));
        assert!(!cursor.is_new(to_timestamp(59).into()));
        assert!(!cursor.is_new(to_timestamp(30).into()));
    }

    #[test]
    fn forward_clock_skew_skips_no_message() {
        let cursor = ChannelCursor::from_start_time(to_timestamp(0)).with_complete_fetch(
            [to_timestamp(5).into()],
            to_timestamp(9_000),
            SignedDuration::ZERO,
        );
        assert!(cursor.is_new(to_timestamp(6).into()));
    }

    #[test]
    fn slow_fetch_skips_no_concurrent_message() {
        let fetch_duration = SignedDuration::from_mins(30);
        let cursor = ChannelCursor::from_start_time(to_timestamp(0)).with_complete_fetch(
            [to_timestamp(89).into()],
            to_timestamp(9_000),
            fetch_duration,
        );
        assert!(cursor.is_new(to_timestamp(55).into()));
    }

    #[test]
    fn backward_clock_skew_preserves_unfetched_range() {
        let partial = ChannelCursor::from_start_time(to_timestamp(0))
            .with_partial_fetch([to_timestamp(59).into()]);
        assert!(
            partial
                .with_complete_fetch([], to_timestamp(10), SignedDuration::ZERO)
                .is_new(to_timestamp(30).into())
        );
    }

    #[test]
    fn partial_fetch_preserves_unfetched_range_without_duplicates() {
        let cursor = ChannelCursor::from_start_time(to_timestamp(0))
            .with_partial_fetch([to_timestamp(59).into()]);
        assert!(cursor.is_new(to_timestamp(1).into()));
        assert!(!cursor.is_new(to_timestamp(59).into()));
    }
}
