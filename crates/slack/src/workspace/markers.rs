//! Embeds markers in posts, and extracts them from history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use triage_core::delivery::{IdempotencyKey, Marker};
use triage_core::id::{ChannelId, Ts};
use triage_core::source::cursor::OVERLAP;

use super::Workspace;
use super::cache::get_or_insert;
use super::marker_scan::MarkerScan;
use super::page::MessagePage;
use crate::client::{ApiError, Method};
use crate::message::RawMessage;

const EVENT_TYPE: &str = "triage_digest";
/// How long other digests may reuse one digest's read of a channel's markers.
const SHARING_INTERVAL: Duration = Duration::from_secs(30);

impl Workspace {
    /// Returns the markers of our bot's posts at or after `since`, oldest first, at the top level
    /// of `channel` or in `thread`. History can lag, so a missing marker does not prove that no
    /// post exists.
    ///
    /// With `digest`, reuses a read that was just made for other digests.
    pub async fn fetch_markers(
        &self,
        channel: &ChannelId,
        thread: Option<Ts>,
        since: Timestamp,
        digest: Option<&str>,
    ) -> Result<Vec<(Ts, Marker)>, ApiError> {
        let (shared, separate) =
            (get_or_insert(&self.marker_scans, channel, Arc::default), Mutex::default());
        let mut scan = match (thread, digest, shared.try_lock()) {
            (None, _, Ok(scan)) => scan,
            (None, Some(_), Err(_)) => shared.lock().await,
            // An alert does not wait for a read of lower priority.
            _ => separate.lock().await,
        };
        let since = Ts::from(since);
        let is_shared = digest.is_some_and(|digest| !scan.digests.contains(digest))
            && !scan.digests.is_empty()
            && scan.started.is_some_and(|started| started.elapsed() < SHARING_INTERVAL);
        if !is_shared {
            self.update_marker_scan(channel, thread, since, &mut scan).await?;
        }
        scan.digests.extend(digest.map(str::to_owned));
        Ok(scan.markers.range(since..).map(|(ts, marker)| (*ts, marker.clone())).collect())
    }

    /// Reads only messages newer than `scan`, and those that replication lag may have omitted.
    async fn update_marker_scan(
        &self,
        channel: &ChannelId,
        thread: Option<Ts>,
        since: Ts,
        scan: &mut MarkerScan,
    ) -> Result<(), ApiError> {
        let previous = scan.range.filter(|(lower_bound, _)| *lower_bound <= since);
        let mut newest = previous.map_or(since, |(_, newest)| newest);
        let (oldest, started) = (newest.saturating_sub(OVERLAP).max(since), Some(Instant::now()));
        let mut form = vec![
            ("channel", channel.to_string()),
            ("oldest", oldest.to_query_string()),
            ("inclusive", "true".to_owned()),
            ("include_all_metadata", "true".to_owned()),
        ];
        form.extend(thread.map(|root| ("ts", root.to_string())));
        let method = if thread.is_some() { Method::REPLIES } else { Method::HISTORY };
        let (mut pages, mut markers) = (self.api.create_paginator(method, form), BTreeMap::new());
        loop {
            let page = match MessagePage::fetch_next_page(&mut pages).await {
                Ok(Some(page)) => page,
                Err(error) if error.code() != Some("thread_not_found") => return Err(error),
                _ => break,
            };
            for message in page.into_messages().filter(|message| Some(message.ts) != thread) {
                newest = newest.max(message.ts);
                if self.identity.is_author_of(&message) {
                    markers.extend(extract_marker(&message).map(|marker| (message.ts, marker)));
                }
            }
        }
        scan.markers.retain(|ts, _| (since..oldest).contains(ts));
        markers.append(&mut scan.markers);
        let range = Some((since, newest));
        *scan = MarkerScan { markers, range, started, digests: BTreeSet::new() };
        Ok(())
    }
}

pub(super) fn build_metadata(marker: &Marker) -> Value {
    let Marker { key, since, resume } = marker;
    let payload = json!({"key": key.to_string(), "since": since, "resume": resume});
    json!({"event_type": EVENT_TYPE, "event_payload": payload})
}

fn extract_marker(message: &RawMessage) -> Option<Marker> {
    let parse_from_metadata = || {
        let metadata = message.parse_metadata().filter(|data| data["event_type"] == EVENT_TYPE)?;
        let get_field = |name| metadata["event_payload"][name].as_str();
        let parse_time = |name| get_field(name)?.parse().ok();
        let key = IdempotencyKey::parse(get_field("key")?)?;
        Some(Marker { key, since: parse_time("since")?, resume: parse_time("resume")? })
    };
    parse_from_metadata()
        .or_else(|| message.parse_block_ids().iter().find_map(|id| Marker::parse(id)))
}
