//! Computes the start time of a digest from its markers, for use after the store is lost.

use jiff::{SignedDuration, Timestamp};
use triage_core::delivery::Marker;
use triage_core::id::Ts;
use triage_core::source::SourceBatch;
use triage_core::source::cursor::{INITIAL_FETCH_RANGE, OVERLAP};

use crate::repository::{DigestCheckpoint, SourceCursors};

/// Returns `Marker::resume`. History may lag, so it is just after the newest covered message and
/// not at `cursors.until`. It is earlier if a source was not fully fetched, or was prefetched.
pub fn compute_resume_time(cursors: &SourceCursors, batches: &[SourceBatch]) -> Timestamp {
    let until = cursors.until;
    let message_times = (batches.iter().flat_map(SourceBatch::iter_changed))
        // A feed entry's date does not indicate the lag of Slack's history.
        .filter(|message| message.id.ts().is_some())
        .map(|message| message.created_at + SignedDuration::from_micros(1));
    let newest = cursors.channels.values().map(|cursor| cursor.get_next_ts().to_timestamp()).max();
    let newest = newest
        .map_or(until, |newest| message_times.fold(newest, Ord::max).clamp(until - OVERLAP, until));

    let incomplete = cursors.channels.values().filter_map(|cursor| {
        let lower_bound = cursor.lower_bound().to_timestamp();
        match cursor.last_scan().prefetched_until {
            Some(scan_end) => Some(lower_bound.max(scan_end - OVERLAP)),
            None => (cursor.read_until() != until).then_some(lower_bound),
        }
    });
    let earliest = incomplete.chain(cursors.start_times.values().copied()).fold(newest, Ord::min);
    // A source that keeps failing must not make every run without a store cover the same weeks.
    earliest.max(until - INITIAL_FETCH_RANGE)
}

/// Returns the checkpoint of a digest that has none stored. It starts at the digest's newest
/// marker, or else a day ago or at `first_served_at`, whichever is earlier.
pub fn build_initial_checkpoint(
    digest: &str,
    markers: &[(Ts, Marker)],
    first_served_at: Option<Timestamp>,
    now: Timestamp,
) -> DigestCheckpoint {
    let newest = markers
        .iter()
        .filter(|(_, marker)| marker.key.digest == digest && marker.key.trigger.is_digest())
        .max_by_key(|(ts, _)| *ts);
    let default_start = first_served_at.unwrap_or(now).min(now - INITIAL_FETCH_RANGE);
    // A post cannot cover messages after its own `ts`, even if its sender's clock was ahead.
    let since = newest.map_or(default_start, |(ts, marker)| marker.resume.min(ts.to_timestamp()));
    let mut checkpoint = DigestCheckpoint::from_start_time(since);
    checkpoint.cursors.follows_state_loss = newest.is_some();
    checkpoint
}

#[cfg(test)]
mod tests {
    use triage_core::source::cursor::ChannelCursor;

    use super::*;

    fn build_timestamp(minute: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + minute * 60).unwrap()
    }

    #[test]
    fn resume_time_covers_history_lag_and_failed_fetches() {
        let start = ChannelCursor::from_start_time(build_timestamp(0));
        let mut cursors = SourceCursors::from_start_time(build_timestamp(60));
        let complete = start.with_complete_fetch(
            [build_timestamp(55).into()],
            build_timestamp(60),
            SignedDuration::ZERO,
        );
        cursors.channels.insert("C1".into(), complete);
        let expected = build_timestamp(55) + SignedDuration::from_micros(1);
        assert_eq!(compute_resume_time(&cursors, &[]), expected);

        cursors.start_times.insert("#never-found".into(), build_timestamp(20));
        assert_eq!(compute_resume_time(&cursors, &[]), build_timestamp(20));
        cursors
            .channels
            .insert("C2".into(), start.with_partial_fetch([build_timestamp(58).into()]));
        assert_eq!(compute_resume_time(&cursors, &[]), build_timestamp(0));
    }
}
