//! Scans channels ahead of time, and serves later fetches from those snapshots.
//!
//! Invariant: a snapshot contains only the results of successful reads. Otherwise the fetch scans
//! history itself, and reports its errors.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;
use triage_core::id::{ChannelId, Ts};
use triage_core::source::SourceBatch;
use triage_core::source::cursor::ChannelCursor;

use super::history_buffer::{Messages, ThreadCache};
use super::scan::MAX_OLDER_MESSAGES;
use super::scan_range::ScanRange;
use super::snapshot::{ChannelActivity, ChannelSnapshot, HistoryScan, SnapshotPolicy};
use super::threads::MAX_THREADS;
use super::{CONCURRENCY, Channel, Workspace};
use crate::history::FetchRequest;

impl Workspace {
    /// Reads all that `requests` need in one scan, unless each has a snapshot that satisfies
    /// `policy`. `requests` are by digest, and have the same `until`.
    pub async fn prefetch_channel(
        &self,
        channel: &Channel,
        requests: &BTreeMap<String, FetchRequest>,
        policy: SnapshotPolicy,
    ) {
        let mut is_current = true;
        for (digest, request) in requests {
            is_current &= match self.snapshots.get_snapshot(channel, digest) {
                Some(snapshot) => snapshot.lock().await.can_serve(request, policy),
                None => false,
            };
        }
        if is_current {
            return;
        }
        let id = &channel.visibility.id;
        let Some(snapshot) = self.create_snapshot(channel, requests).await else {
            return tracing::info!(channel = %id, "Not prefetched, so its digests will scan it");
        };
        let entry = (snapshot.created_at, Arc::new(snapshot.into()));
        let entries = requests.keys().map(|digest| ((id.clone(), digest.clone()), entry.clone()));
        self.snapshots.lock_entries().extend(entries);
    }

    /// Deletes the snapshots that were created before `cutoff`.
    pub fn delete_snapshots(&self, cutoff: Timestamp) {
        self.snapshots.lock_entries().retain(|_, (created_at, _)| *created_at >= cutoff);
    }

    /// Like `fetch_messages`, but reads again only what `activity` reports as changed since the
    /// snapshot of `digest`. The cursor advances only as far as history was read.
    pub async fn fetch_prefetched_messages(
        &self,
        digest: &str,
        channel: &Channel,
        request: &FetchRequest,
        policy: SnapshotPolicy,
        activity: &ChannelActivity,
    ) -> (SourceBatch, ChannelCursor) {
        let id = &channel.visibility.id;
        if let Some(snapshot) = self.snapshots.get_snapshot(channel, digest) {
            // The lock makes the digests that are due together share each call.
            let mut snapshot = snapshot.lock().await;
            if snapshot.can_serve(request, policy)
                && (!snapshot.needs_refresh(request, policy, activity)
                    || self.refresh_snapshot(id, &mut snapshot, request, activity).await.is_some())
            {
                let result = self.read_snapshot(channel, &mut snapshot, request).await;
                snapshot.remove_inactive_messages();
                return result;
            }
        }
        self.fetch_messages(channel, request).await
    }

    async fn create_snapshot(
        &self,
        channel: &Channel,
        requests: &BTreeMap<String, FetchRequest>,
    ) -> Option<ChannelSnapshot> {
        let earliest = requests.values().map(|request| request.cursor.lower_bound()).min()?;
        let lower_bound = requests.values().map(|it| ScanRange::new(it).get_lower_bound()).min()?;
        let (id, until) = (&channel.visibility.id, requests.values().next()?.until);
        let scan = self.read_history(id, lower_bound, until, earliest).await?;
        let mut snapshot = ChannelSnapshot::new(scan, earliest);
        for request in requests.values() {
            // This caches the threads and the names that the request needs.
            self.read_snapshot(channel, &mut snapshot, request).await;
        }
        snapshot.remove_inactive_messages();
        (!snapshot.is_too_large()).then_some(snapshot)
    }

    async fn read_snapshot(
        &self,
        channel: &Channel,
        snapshot: &mut ChannelSnapshot,
        request: &FetchRequest,
    ) -> (SourceBatch, ChannelCursor) {
        let until = request.until.min(snapshot.read_until);
        let request = FetchRequest { until, ..request.clone() };
        let (id, range) = (&channel.visibility.id, ScanRange::new(&request));
        let mut buffer = snapshot.build_buffer(&range);
        self.fetch_threads(id, &range, &mut buffer, Some(&mut snapshot.threads)).await;
        self.build_batch(channel, &range, buffer, snapshot.scan_started).await
    }

    /// Leaves `snapshot` unchanged and returns `None` if any read is incomplete.
    async fn refresh_snapshot(
        &self,
        channel: &ChannelId,
        snapshot: &mut ChannelSnapshot,
        request: &FetchRequest,
        activity: &ChannelActivity,
    ) -> Option<()> {
        let lower_bound = snapshot.get_refresh_bound();
        let scan =
            self.read_history(channel, lower_bound, request.until, snapshot.earliest).await?;
        let changed_roots = snapshot.list_changed_threads(activity);
        let old_roots: Vec<Ts> =
            changed_roots.iter().copied().filter(|root| *root < scan.covered_from).collect();
        if old_roots.len() > MAX_THREADS {
            return None;
        }
        let mut fetches = stream::iter(old_roots)
            .map(|root| async move { (root, self.fetch_thread(channel, root).await) })
            .buffer_unordered(CONCURRENCY);
        let mut old_threads = ThreadCache::new();
        while let Some((root, thread)) = fetches.next().await {
            old_threads.insert(root, thread.get_complete_messages()?.clone());
        }
        let scan_bound = ScanRange::new(request).get_lower_bound().min(snapshot.earliest);
        snapshot.apply_refresh(scan, &changed_roots, old_threads, scan_bound);
        Some(())
    }

    /// Returns `None` after an error, past the size limit, or if a message from `earliest` on is
    /// malformed.
    async fn read_history(
        &self,
        channel: &ChannelId,
        lower_bound: Ts,
        until: Timestamp,
        earliest: Ts,
    ) -> Option<HistoryScan> {
        let (started, mut messages) = (Instant::now(), Messages::new());
        let mut pages = self.create_history_pages(channel, (lower_bound, until.into()), true);
        let mut is_recent = true;
        while let Some(page) = pages.fetch_next_page().await.ok()? {
            let has_malformed = is_recent && page.count_recent_malformed(|ts| ts >= earliest) > 0;
            if has_malformed || messages.len() >= MAX_OLDER_MESSAGES {
                return None;
            }
            is_recent = pages.covered_from >= earliest;
            let in_range = page.into_messages().filter(|message| message.ts < until.into());
            messages.extend(in_range.map(|message| (message.ts, message)));
        }
        let (covered_from, page_count) = (pages.covered_from, pages.page_count);
        Some(HistoryScan { messages, covered_from, until, started, page_count })
    }
}
