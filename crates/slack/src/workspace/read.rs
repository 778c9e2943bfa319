//! Fetches a channel's new messages, and computes its next cursor.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::SignedDuration;
use tokio::time::{Instant, timeout};
use triage_core::id::{MessageId, Ts};
use triage_core::source::SourceBatch;
use triage_core::source::cursor::ChannelCursor;
use triage_core::text::format_count;

use super::history_buffer::HistoryBuffer;
use super::scan_range::ScanRange;
use super::users::ProfileMaxAge;
use super::{CONCURRENCY, Channel, DIRECTORY_TTL, NAME_TTL, Workspace};
use crate::client::CallPriority;
use crate::history::{FetchRequest, ScanDepth, Selection, select_messages};
use crate::message::ResolvedNames;

/// How long transient errors are retried, if an earlier run is known not to have advanced the
/// cursor.
const MAX_RETRY_PERIOD: SignedDuration = SignedDuration::from_hours(2 * 24);
/// The retry period when a stalled cursor is indistinguishable from a gap in the schedule, which
/// may be weekly.
const MAX_UNCONFIRMED_RETRY_PERIOD: SignedDuration = SignedDuration::from_hours(10 * 24);
/// After this timeout, unresolved users are displayed by id.
const NAME_LOOKUP_TIMEOUT: Duration = Duration::from_secs(120);
const NAME_MAX_AGE: ProfileMaxAge = ProfileMaxAge { preferred: NAME_TTL, limit: DIRECTORY_TTL };

impl Workspace {
    /// Never fails: the batch's fetch status reports any errors. Store the returned cursor after
    /// the batch has been delivered.
    pub async fn fetch_messages(
        &self,
        channel: &Channel,
        request: &FetchRequest,
    ) -> (SourceBatch, ChannelCursor) {
        let (id, range) = (&channel.visibility.id, ScanRange::new(request));
        let started = Instant::now();
        let mut buffer = match self.scan_history(id, &range).await {
            Ok(buffer) => buffer,
            Err(error) => {
                let unread = SourceBatch::from_error(channel.to_source(), error.to_string());
                return (
                    SourceBatch {
                        notice: channel.build_notice(),
                        has_transient_error: error.is_outage(),
                        ..unread
                    },
                    request.cursor.clone(),
                );
            }
        };
        self.fetch_threads(id, &range, &mut buffer, None).await;
        self.build_batch(channel, &range, buffer, started).await
    }

    /// `started` is the start of the scan that filled `buffer`.
    pub(super) async fn build_batch(
        &self,
        channel: &Channel,
        range: &ScanRange<'_>,
        mut buffer: HistoryBuffer,
        started: Instant,
    ) -> (SourceBatch, ChannelCursor) {
        let request = range.request;
        if buffer.malformed_count > 0 {
            buffer.errors.record_permanent_error(format!(
                "skipped {}",
                format_count(buffer.malformed_count, "malformed message")
            ));
        }
        if is_retry_period_exceeded(request, &buffer) {
            buffer.errors.mark_all_permanent();
        }
        let deleted_ids: Vec<MessageId> = request
            .cited_messages
            .iter()
            .filter(|id| buffer.is_deleted(id, range))
            .cloned()
            .collect();

        let HistoryBuffer { messages, skipped_timestamps: skipped, errors, scan, .. } = buffer;
        let selection = select_messages(
            messages.into_values().collect(),
            request,
            &self.identity.list_own_ids(),
        );
        let timestamps = selection.timestamps().iter().copied();
        let cursor = if errors.has_transient_errors() || request.depth == ScanDepth::Latest {
            request.cursor.with_partial_fetch(timestamps)
        } else {
            let skipped = skipped.into_iter().filter(|timestamp| request.is_new(*timestamp));
            let elapsed =
                started.elapsed().try_into().expect("the fetch duration fits in a SignedDuration");
            // `started` does not count the time in which the machine was suspended.
            let scan_age = scan.prefetched_until.map(|end| request.until.duration_since(end));
            let elapsed = scan_age.unwrap_or_default().max(elapsed);
            let timestamps = timestamps.chain(skipped);
            request
                .cursor
                .with_complete_fetch(timestamps, request.until, elapsed)
                .with_last_scan(scan)
        };
        let cursor = selection.record_content_hashes(cursor);
        let names = self.resolve_names(&selection).await;
        let mut batch = selection.into_batch(channel.to_source(), &names, &self.identity.url);
        batch.deleted.extend(deleted_ids);
        // Finding a guest who neither wrote, reacted nor was mentioned would take a lookup of every
        // channel member.
        batch.has_outsiders |= channel.visibility.is_externally_shared
            || names.users.values().any(|profile| profile.account_type.is_outsider());
        (
            SourceBatch {
                fetch_status: errors.into_fetch_status(),
                notice: channel.build_notice(),
                ..batch
            },
            cursor,
        )
    }

    /// A failed lookup only omits that name.
    async fn resolve_names(&self, selection: &Selection) -> ResolvedNames {
        let mut names = ResolvedNames {
            own_team: self.identity.to_team_identity(),
            ..ResolvedNames::default()
        };
        // A command does not wait for a listing that only a digest needs.
        let pending_total = match CallPriority::get_current() {
            Some(_) => &self.pending_digest_names,
            None => &self.pending_names,
        };
        let user_lookup = async {
            if let Err(error) = self
                .fetch_profiles(
                    &selection.collect_user_ids(),
                    NAME_MAX_AGE,
                    pending_total,
                    &mut names.users,
                )
                .await
            {
                tracing::warn!(%error, "User lookup failed; unresolved users are displayed by id");
            }
        };
        let channel_lookup = async {
            let mut lookups = stream::iter(selection.collect_channel_ids())
                .map(|id| async move { self.fetch_public_name(&id).await.map(|name| (id, name)) })
                .buffer_unordered(CONCURRENCY);
            while let Some(entry) = lookups.next().await {
                names.channels.extend(entry);
            }
        };
        if timeout(NAME_LOOKUP_TIMEOUT, async { tokio::join!(user_lookup, channel_lookup) })
            .await
            .is_err()
        {
            tracing::warn!("Name lookup timed out; some names will be missing");
        }
        names
    }
}

/// Whether the cursor has been stalled for so long that transient errors count as permanent.
fn is_retry_period_exceeded(request: &FetchRequest, buffer: &HistoryBuffer) -> bool {
    let cursor = &request.cursor;
    // Only a run that did not advance the cursor can have processed a message after its read
    // position.
    let after = Ts::from(cursor.read_until()).max(cursor.lower_bound());
    let was_stalled = buffer.messages.range(after..).any(|(ts, _)| !cursor.is_new(*ts));
    let limit = if was_stalled { MAX_RETRY_PERIOD } else { MAX_UNCONFIRMED_RETRY_PERIOD };
    request.until.duration_since(cursor.read_until()) > limit
}
