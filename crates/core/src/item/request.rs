//! An item's requesters, and which party must act next.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::{Finding, FindingStatus, Requester, ResolutionKind};

/// The limit of `RequestState::requesters`.
pub const MAX_REQUESTERS: usize = 200;

/// This is a stored format. Items of format 1 have the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestState {
    pub status: FindingStatus,
    /// Whether the rules classify the item as waiting although the model dismissed it.
    pub is_possible_miss: bool,
    /// Everyone who asked, answered or not. Empty for a bot or a feed.
    pub requesters: Vec<Requester>,
    /// The time of a responder's first reply.
    pub first_reply_at: Option<Timestamp>,
    /// The time of the first request that no responder has replied to.
    pub unanswered_since: Option<Timestamp>,
    /// How and when a message resolved the item.
    pub resolution: Option<(ResolutionKind, Timestamp)>,
}

/// The five statuses of an item, as `items` prints them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemStatus {
    Open,
    Promised,
    WaitingOnRequester,
    Snoozed,
    Closed,
}

impl From<&Finding> for RequestState {
    fn from(finding: &Finding) -> Self {
        Self {
            status: finding.status.clone(),
            is_possible_miss: finding.is_possible_miss,
            requesters: finding.requesters.iter().take(MAX_REQUESTERS).cloned().collect(),
            first_reply_at: finding.first_reply_at,
            unanswered_since: finding.unanswered_since,
            resolution: None,
        }
    }
}

impl RequestState {
    /// Combines the state of an open item with `update`, which comes from a later finding.
    pub(super) fn merge_update(mut self, update: Self) -> Self {
        for requester in update.requesters {
            let is_listed = (self.requesters.iter())
                .any(|listed| listed.id == requester.id && listed.source == requester.source);
            if !is_listed && self.requesters.len() < MAX_REQUESTERS {
                self.requesters.push(requester);
            }
        }
        Self {
            requesters: self.requesters,
            is_possible_miss: self.is_possible_miss && update.is_possible_miss,
            first_reply_at: self.first_reply_at.or(update.first_reply_at),
            ..update
        }
    }

    /// Returns the due time if a responder has promised to act.
    pub fn get_due_time(&self) -> Option<Timestamp> {
        match self.status {
            FindingStatus::Promised { due_at, .. } => Some(due_at),
            FindingStatus::Open | FindingStatus::WaitingOnRequester => None,
        }
    }
}
