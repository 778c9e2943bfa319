//! The timestamps of one request, derived from its conversation and its item.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::access::{AccessFilter, Restrict};
use crate::finding::{Priority, Requester};
use crate::id::{SourceId, Ts};
use crate::item::{CloseReason, Item, ItemState};

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestTiming {
    pub source: SourceId,
    /// Empty if the timing derives only from an item whose first message is in another source.
    pub source_name: String,
    /// The `ts` of the message with the request.
    pub message: Ts,
    pub first_reply_at: Option<Timestamp>,
    pub outcome: RequestOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestOutcome {
    Open,
    Closed(Timestamp),
    Expired(Timestamp),
    /// The end time is unknown. For example, a check mark reaction has no timestamp.
    Untimed,
    /// It was deleted, or a responder dismissed it.
    Discarded,
}

impl RequestTiming {
    pub fn get_request_time(&self) -> Timestamp {
        self.message.to_timestamp()
    }

    /// Returns this later observation, with the first reply of `earlier` if that preceded its own.
    pub fn with_first_reply_of(self, earlier: &Self) -> Self {
        let first_reply_at = self.first_reply_at.into_iter().chain(earlier.first_reply_at).min();
        Self { first_reply_at, ..self }
    }
}

/// Returns one timing for each requester of `item`, and so none for an alert or a feed's entry.
pub fn list_item_timings(item: &Item) -> Vec<RequestTiming> {
    let outcome = match &item.state {
        ItemState::Open => RequestOutcome::Open,
        ItemState::Closed { reason: CloseReason::Deleted | CloseReason::Dismissed(_), .. } => {
            RequestOutcome::Discarded
        }
        ItemState::Closed { at, reason: CloseReason::Expired } => RequestOutcome::Expired(*at),
        ItemState::Closed { at, .. } => RequestOutcome::Closed(
            item.request.resolution.map_or(*at, |(_, resolved_at)| resolved_at),
        ),
    };
    let waiting: HashSet<_> =
        item.iter_waiting_requesters().map(|requester| &requester.url).collect();
    let first_source = item.message_refs.first().map(|message_ref| &message_ref.source);
    let is_merged = item.request.requesters.len() > 1;
    let to_timing = |requester: &Requester| {
        let is_answered_part = item.is_open() && !waiting.contains(&requester.url);
        Some(RequestTiming {
            source: requester.source.clone(),
            source_name: if first_source == Some(&requester.source) {
                item.source_name.clone()
            } else {
                String::new()
            },
            message: requester.message.ts()?,
            // The item's first reply addressed only one of several requesters.
            first_reply_at: item.request.first_reply_at.filter(|_| !is_merged),
            outcome: if is_answered_part { RequestOutcome::Untimed } else { outcome },
        })
    };
    let requesters = item.request.requesters.iter().filter(|_| item.priority != Priority::Fyi);
    requesters.filter_map(to_timing).collect()
}

/// One timing for each request, oldest first.
#[derive(Clone, Debug, Default)]
pub struct TimingSet(BTreeMap<(Ts, SourceId), RequestTiming>);

impl FromIterator<RequestTiming> for TimingSet {
    fn from_iter<I: IntoIterator<Item = RequestTiming>>(timings: I) -> Self {
        Self(
            timings
                .into_iter()
                .map(|timing| ((timing.message, timing.source.clone()), timing))
                .collect(),
        )
    }
}

impl Restrict for TimingSet {
    fn restrict(&mut self, filter: &AccessFilter) {
        self.0.retain(|(_, source), _| filter.allows_source(source));
    }
}

impl TimingSet {
    /// Adds an item's `timing`. Its outcome takes precedence, except over an earlier closing time
    /// from the conversation.
    pub fn add_item_timing(&mut self, mut timing: RequestTiming) {
        use RequestOutcome::{Closed, Untimed};
        let key = (timing.message, timing.source.clone());
        if let Some(observed) = self.0.get(&key) {
            timing.outcome = match (timing.outcome, observed.outcome) {
                (Closed(own), Closed(other)) => Closed(own.min(other)),
                (Untimed, other) => other,
                (own, _) => own,
            };
            timing.source_name.clone_from(&observed.source_name);
            timing = timing.with_first_reply_of(observed);
        }
        self.0.insert(key, timing);
    }

    /// Returns the timing of the first request of `item`.
    pub fn find_item_timing(&self, item: &Item) -> Option<&RequestTiming> {
        let requester = item.request.requesters.first()?;
        self.0.get(&(requester.message.ts()?, requester.source.clone()))
    }

    /// Iterates over the timings whose outcome is not `Discarded`.
    pub fn iter(&self) -> impl Iterator<Item = &RequestTiming> {
        self.0.values().filter(|timing| timing.outcome != RequestOutcome::Discarded)
    }
}
