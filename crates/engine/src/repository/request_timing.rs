//! The times of requests, for the service figures. Like the ledger, they are permanent and hold no
//! message text.

use std::collections::HashMap;

use derive_more::From;
use jiff::Timestamp;
use triage_core::figures::{RequestTiming, TimingSet, list_item_timings};
use triage_core::id::Ts;
use triage_core::item::{Item, ItemSet};
use triage_store::Commit;

use super::database::{Database, encode_value};
use crate::error::Result;

pub(super) const PREFIX: &str = "request/";
/// The origins of a timing: a fetched conversation, or an item at the time it was purged.
const OBSERVED: &str = "observed";
const PURGED: &str = "purged";

#[derive(Clone, From)]
pub struct RequestTimingRepository(Database);

impl RequestTimingRepository {
    /// Returns the requests made from `since` on, and those of `items`, the digest's stored items.
    pub async fn list_timings(
        &self,
        digest: &str,
        since: Timestamp,
        items: &ItemSet,
    ) -> Result<TimingSet> {
        let item_timings: Vec<_> = items.iter().flat_map(list_item_timings).collect();
        let first = item_timings.iter().map(|timing| timing.message).fold(since.into(), Ord::min);
        let mut timings =
            TimingSet::from_iter(list_stored_timings(&self.0, digest, OBSERVED, first).await?);
        let purged = list_stored_timings(&self.0, digest, PURGED, first).await?;
        purged.into_iter().chain(item_timings).for_each(|timing| timings.add_item_timing(timing));
        Ok(timings)
    }
}

/// The caller's `commit` must expect the digest's checkpoint, which orders these writes.
pub(super) async fn add_observed_timings(
    database: &Database,
    commit: Commit,
    digest: &str,
    timings: Vec<RequestTiming>,
) -> Result<Commit> {
    let Some(first) = timings.iter().map(|timing| timing.message).min() else { return Ok(commit) };
    let stored = list_stored_timings(database, digest, OBSERVED, first).await?;
    let stored: HashMap<_, _> =
        stored.iter().map(|timing| ((timing.message, &timing.source), timing)).collect();
    Ok(timings.into_iter().fold(commit, |commit, timing| {
        let earlier = stored.get(&(timing.message, &timing.source)).copied().unwrap_or(&timing);
        add_timing(commit, digest, OBSERVED, &timing.clone().with_first_reply_of(earlier))
    }))
}

pub(super) fn add_purged_item(commit: Commit, digest: &str, item: &Item) -> Commit {
    list_item_timings(item)
        .iter()
        .fold(commit, |commit, timing| add_timing(commit, digest, PURGED, timing))
}

async fn list_stored_timings(
    database: &Database,
    digest: &str,
    origin: &str,
    first: Ts,
) -> Result<Vec<RequestTiming>> {
    let prefix = build_prefix(digest, origin);
    database
        .list_values(&prefix, &format!("{prefix}{:012}", first.to_timestamp().as_second()))
        .await
}

fn add_timing(commit: Commit, digest: &str, origin: &str, timing: &RequestTiming) -> Commit {
    let (prefix, time) = (build_prefix(digest, origin), timing.get_request_time());
    let key = format!(
        "{prefix}{:012}.{:06}/{}",
        time.as_second(),
        time.subsec_microsecond(),
        timing.source
    );
    commit.put(key, encode_value(timing))
}

fn build_prefix(digest: &str, origin: &str) -> String {
    format!("{PREFIX}{digest}/{origin}/")
}
