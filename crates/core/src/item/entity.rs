//! The item entity and its derived properties.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::overrides::UserOverrides;
use super::request::{ItemStatus, RequestState};
use super::watch_state::WatchState;
use crate::finding::{FindingStatus, Priority, Requester};
use crate::id::{ItemId, MessageId, SourceId, UserId};

/// The limit of `Item::message_refs`, which keeps the first message and the latest ones.
/// The messages of requesters who still wait do not count.
pub const MAX_MESSAGE_REFS: usize = 20;
/// How long an urgent item of a bot or a feed stays open without activity.
const URGENT_ALERT_EXPIRY: SignedDuration = from_days(28);

pub(super) const fn from_days(day_count: i64) -> SignedDuration {
    SignedDuration::from_hours(day_count * 24)
}

/// This is the stored format: a new field needs a default. The aliases are the names of format 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: ItemId,
    pub priority: Priority,
    pub title: String,
    pub next_step: Option<String>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    /// The name of the first message's source.
    #[serde(alias = "place")]
    pub source_name: String,
    /// Starts with the message that opened the item.
    #[serde(alias = "cites")]
    pub message_refs: Vec<MessageRef>,
    /// Every source that the item has ever cited, since `title` may derive from any of them.
    pub sources: BTreeSet<SourceId>,
    #[serde(alias = "asker")]
    pub requester: Option<UserId>,
    #[serde(alias = "subject")]
    pub alert_fingerprint: Option<String>,
    /// When the requester started to wait.
    pub since: Timestamp,
    pub state: ItemState,
    #[serde(default)]
    pub request: RequestState,
    /// Fingerprints of the latest messages that a run has applied to the item.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) seen_messages: Vec<String>,
    /// The change that no sent message has shown yet.
    #[serde(alias = "pending")]
    pub pending_change: Option<ItemChange>,
    /// The value of `pending_change` before Done, which Undo restores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) change_before_done: Option<ItemChange>,
    /// The users who clicked Mine.
    pub claimed_by: Vec<Assignee>,
    /// The users who reacted with eyes.
    pub watched_by: Vec<Assignee>,
    pub snoozed_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "UserOverrides::is_default")]
    pub overrides: UserOverrides,
    /// When a run opened or last reopened the item.
    pub opened_at: Timestamp,
    /// When a run last found a new message for the item.
    #[serde(alias = "news_at")]
    pub updated_at: Timestamp,
    /// When a change was last shown or a user last acted. Expiry counts from here.
    #[serde(alias = "quiet_since")]
    pub(super) inactive_since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_action_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "WatchState::is_default")]
    pub watch: WatchState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageRef {
    pub source: SourceId,
    pub message: MessageId,
    pub url: String,
    /// How many check marks the message had when it was last fetched, if known. A reaction has no
    /// timestamp, so only an increase closes the item.
    #[serde(alias = "old_checks")]
    pub(super) baseline_check_count: Option<u32>,
    /// If the item merges several alerts or requests, whether this one is still unresolved.
    #[serde(default, alias = "is_live_part", skip_serializing_if = "Option::is_none")]
    pub(super) is_active_part: Option<bool>,
}

impl MessageRef {
    pub fn refers_to(&self, source: &SourceId, message: &MessageId) -> bool {
        self.source == *source && self.message == *message
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignee {
    pub id: UserId,
    pub name: Option<String>,
}

impl Assignee {
    /// Returns the id if the name is unknown.
    pub fn get_display_name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.id.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemState {
    Open,
    Closed {
        at: Timestamp,
        #[serde(alias = "ending")]
        reason: CloseReason,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    /// Holds the URL of the message that resolved the item.
    #[serde(alias = "settled")]
    Resolved(String),
    CheckMark,
    /// Holds the names of the users who clicked Done.
    Done(Vec<String>),
    /// Holds the name of the user who chose "Not an item".
    Dismissed(String),
    /// Holds the name of the user who muted the alert.
    Muted(String),
    Deleted,
    /// Its feed no longer lists it. It reopens if the feed lists it again.
    RemovedFromFeed,
    Expired,
    /// An `fyi` item closes once a digest has shown it.
    #[serde(alias = "told")]
    Reported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemChange {
    New,
    Updated,
    Reopened,
    Closed,
}

impl Item {
    pub fn is_open(&self) -> bool {
        self.state == ItemState::Open
    }

    pub fn is_actionable(&self) -> bool {
        self.is_open() && self.priority != Priority::Fyi
    }

    /// An urgent item has the status `Open` even after a promise or a question to the requester.
    pub fn get_status(&self, now: Timestamp) -> ItemStatus {
        match self.request.status {
            _ if !self.is_open() => ItemStatus::Closed,
            _ if self.is_snoozed(now) => ItemStatus::Snoozed,
            _ if self.priority == Priority::Urgent => ItemStatus::Open,
            FindingStatus::Promised { due_at, .. } if now < due_at => ItemStatus::Promised,
            FindingStatus::WaitingOnRequester => ItemStatus::WaitingOnRequester,
            FindingStatus::Open | FindingStatus::Promised { .. } => ItemStatus::Open,
        }
    }

    /// Iterates over the requesters whose own request is not resolved.
    pub fn iter_waiting_requesters(&self) -> impl Iterator<Item = &Requester> {
        self.request.requesters.iter().filter(|requester| {
            !self.message_refs.iter().any(|message_ref| {
                message_ref.refers_to(&requester.source, &requester.message)
                    && message_ref.is_active_part == Some(false)
            })
        })
    }

    /// Whether a guest or a user of another organisation waits on the team.
    pub fn has_waiting_outsider(&self) -> bool {
        self.is_actionable()
            && self.request.status != FindingStatus::WaitingOnRequester
            && self.iter_waiting_requesters().any(|requester| requester.is_outsider)
    }

    /// Returns the link to the first request that still waits, or else to the first message.
    pub fn get_url(&self) -> Option<&str> {
        let is_merged = self.is_open() && self.request.requesters.len() > 1;
        let waiting = self.iter_waiting_requesters().next().filter(|_| is_merged);
        let url = waiting.map(|requester| &requester.url);
        url.or(self.message_refs.first().map(|message_ref| &message_ref.url)).map(String::as_str)
    }

    /// Returns the start of the wait for a reply, or `None` if no reply is pending. A request that
    /// only the model detects has no `unanswered_since`.
    pub fn get_reply_clock_start(&self) -> Option<Timestamp> {
        let request = &self.request;
        let start =
            request.unanswered_since.or(request.first_reply_at.is_none().then_some(self.since));
        start.filter(|_| {
            self.is_actionable()
                && self.requester.is_some()
                && request.status == FindingStatus::Open
        })
    }

    pub fn is_new(&self) -> bool {
        self.pending_change == Some(ItemChange::New)
    }

    pub fn is_snoozed(&self, now: Timestamp) -> bool {
        self.snoozed_until.is_some_and(|until| now < until)
    }

    pub(super) fn is_from_feed(&self) -> bool {
        self.message_refs.first().is_some_and(|first| matches!(first.message, MessageId::Entry(_)))
    }

    pub fn has_expired(&self) -> bool {
        matches!(self.state, ItemState::Closed { reason: CloseReason::Expired, .. })
    }

    /// Whether a user closed the item, which is the only closure that Undo reverts.
    pub fn is_marked_done(&self) -> bool {
        use CloseReason::{Dismissed, Done, Muted};
        matches!(self.state, ItemState::Closed { reason: Done(_) | Dismissed(_) | Muted(_), .. })
    }

    pub fn is_dismissed(&self) -> bool {
        matches!(self.state, ItemState::Closed { reason: CloseReason::Dismissed(_), .. })
    }

    pub fn is_muted(&self) -> bool {
        matches!(self.state, ItemState::Closed { reason: CloseReason::Muted(_), .. })
    }

    pub fn is_assigned_to(&self, user: &UserId) -> bool {
        self.iter_assignees().any(|assignee| assignee.id == *user)
    }

    /// Iterates over `claimed_by` and then `watched_by`, without duplicates.
    pub fn iter_assignees(&self) -> impl Iterator<Item = &Assignee> {
        let is_unclaimed =
            |watcher: &&Assignee| self.claimed_by.iter().all(|assignee| assignee.id != watcher.id);
        self.claimed_by.iter().chain(self.watched_by.iter().filter(is_unclaimed))
    }

    /// Whether the item has been inactive for so long that a digest only counts it. The limits
    /// exceed a long weekend.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        let limit = from_days(if self.priority == Priority::Urgent { 10 } else { 5 });
        self.pending_change.is_none() && self.measure_inactivity(now) >= Some(limit)
    }

    pub(super) fn is_expired(&self, expire_after: SignedDuration, now: Timestamp) -> bool {
        let limit =
            if self.priority == Priority::Urgent { URGENT_ALERT_EXPIRY } else { expire_after };
        self.measure_inactivity(now) >= Some(limit)
    }

    /// Returns `None` for an outsider's wait and a person's urgent report, which never expire.
    fn measure_inactivity(&self, now: Timestamp) -> Option<SignedDuration> {
        let is_urgent_report = self.priority == Priority::Urgent && self.requester.is_some();
        (!is_urgent_report && !self.has_waiting_outsider()).then(|| self.get_inactivity(now))
    }

    /// A promise or a snooze counts as activity until it ends.
    pub(super) fn get_inactivity(&self, now: Timestamp) -> SignedDuration {
        let ends = self.request.get_due_time().into_iter().chain(self.snoozed_until);
        now.duration_since(ends.fold(self.inactive_since, Ord::max))
    }

    /// Whether the item is listed after the changed items and the outsiders' waits of its priority.
    pub(super) fn is_deprioritized(&self) -> bool {
        self.pending_change.is_none() && !self.has_waiting_outsider()
    }

    /// Orders by priority, then changed items and outsiders' waits, then the longest wait.
    pub fn get_sort_key(&self) -> impl Ord + use<> {
        (self.priority, self.is_deprioritized(), self.since)
    }

    /// Orders first the items to keep when there are more than `MAX_OPEN`.
    pub(super) fn get_retention_key(&self) -> impl Ord + use<> {
        (self.priority, self.is_deprioritized(), Reverse(self.inactive_since))
    }

    pub fn get_close_time(&self) -> Option<Timestamp> {
        match self.state {
            ItemState::Open => None,
            ItemState::Closed { at, .. } => Some(at),
        }
    }

    /// Returns a copy with the state, assignees, snooze and overrides of `current`, a later version of the
    /// same item.
    pub(super) fn with_status_of(&self, current: &Self) -> Self {
        Self {
            state: current.state.clone(),
            claimed_by: current.claimed_by.clone(),
            snoozed_until: current.snoozed_until,
            priority: current.overrides.priority.unwrap_or(self.priority),
            overrides: current.overrides.clone(),
            request: RequestState {
                resolution: current.request.resolution,
                ..self.request.clone()
            },
            ..self.clone()
        }
    }
}
