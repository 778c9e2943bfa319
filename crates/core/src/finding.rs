//! The output of ranking, from either the model or the rules.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{ItemId, MessageId, SourceId, UserId};

pub(crate) const MAX_QUOTE_CHARS: usize = 200;
/// The title of a finding whose message has no usable text.
pub(crate) const FALLBACK_TITLE: &str = "A message without text";

/// Ordered from highest to lowest priority.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
pub enum Priority {
    Urgent,
    Action,
    Fyi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranker {
    Model,
    Rules,
}

/// A message reference, with a quote verified to occur in that message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub source: SourceId,
    pub message: MessageId,
    pub url: String,
    pub quote: String,
}

/// Which party must act next on an unresolved request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    /// A requester waits for a responder.
    #[default]
    Open,
    /// A responder said that they would act. `due_at` may be in the past.
    Promised { due_at: Timestamp, promised_by: UserId },
    /// A responder asked the requester for something.
    WaitingOnRequester,
}

impl FindingStatus {
    /// Whether the team must act at `now`: the status is `Open`, or the promise is due.
    pub fn is_open_at(&self, now: Timestamp) -> bool {
        match self {
            Self::Open => true,
            Self::Promised { due_at, .. } => *due_at <= now,
            Self::WaitingOnRequester => false,
        }
    }
}

/// A user who waits on a finding, and the message with their request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requester {
    pub id: UserId,
    /// User-controlled, so untrusted.
    pub name: String,
    /// Whether the user is a guest or belongs to another organisation.
    pub is_outsider: bool,
    pub source: SourceId,
    pub message: MessageId,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub priority: Priority,
    pub title: String,
    pub next_step: Option<String>,
    /// Suggested from the team's context files.
    pub owner: Option<String>,
    pub runbook: Option<String>,
    /// Never empty. The first element is the primary link.
    pub evidence: Vec<Evidence>,
    /// If the finding combines several alerts or requests, the index in `evidence` of each.
    #[serde(default)]
    pub parts: Vec<usize>,
    /// The requester; `None` for a bot.
    #[serde(rename = "asker")]
    pub requester: Option<UserId>,
    /// The time of the request, or the start of the firing period.
    pub since: Timestamp,
    /// The alert fingerprint, if the finding is an alert.
    #[serde(rename = "subject")]
    pub alert_fingerprint: Option<String>,
    /// The tracked item that this finding updates.
    #[serde(rename = "continues")]
    pub tracked_item_id: Option<ItemId>,
    #[serde(default)]
    pub status: FindingStatus,
    /// Whether the model dismissed the conversation although the rules rank it as waiting.
    #[serde(default)]
    pub is_possible_miss: bool,
    /// The time of a responder's first reply.
    #[serde(default)]
    pub first_reply_at: Option<Timestamp>,
    /// The time of the first request that no responder has replied to. `None` if a responder
    /// replied last, or if the finding is not a request.
    #[serde(default)]
    pub unanswered_since: Option<Timestamp>,
    /// One for each request that the finding combines. Empty for a bot or a feed.
    #[serde(default)]
    pub requesters: Vec<Requester>,
}

/// The fields of an earlier digest's item that are input to ranking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedItem {
    pub id: ItemId,
    pub priority: Priority,
    pub title: String,
    #[serde(rename = "cites")]
    pub message_refs: Vec<(SourceId, MessageId)>,
    /// Every source that the item has cited, from which its title may derive. Empty in a record of
    /// format 1.
    #[serde(default)]
    pub source_ids: Vec<SourceId>,
    #[serde(rename = "asker")]
    pub requester: Option<UserId>,
    #[serde(rename = "subject")]
    pub alert_fingerprint: Option<String>,
    /// A closed item is retained in case its requester follows up.
    #[serde(rename = "closed")]
    pub is_closed: bool,
    /// The last status before the item was snoozed or closed, if it was.
    #[serde(default)]
    pub status: FindingStatus,
}

/// A state change of one of the alerts or requests that an item combines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartUpdate {
    pub item: ItemId,
    /// The item's messages in that conversation.
    #[serde(rename = "cites")]
    pub message_refs: Vec<(SourceId, MessageId)>,
    #[serde(rename = "is_live")]
    pub is_active: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResolutionKind {
    /// A responder fulfilled the request.
    #[default]
    Answered,
    /// The requester needs nothing more, and no responder has replied.
    Withdrawn,
    /// The alert or incident ended.
    Recovered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    pub item: ItemId,
    /// From a new or updated message in the item's own conversation.
    pub evidence: Evidence,
    #[serde(default)]
    pub kind: ResolutionKind,
    /// The creation time of the message in `evidence`.
    #[serde(default)]
    pub resolved_at: Timestamp,
    /// The time of a responder's first reply.
    #[serde(default)]
    pub first_reply_at: Option<Timestamp>,
}

/// A conversation that produced no item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    pub source: SourceId,
    pub messages: Vec<MessageId>,
    #[serde(rename = "by")]
    pub ranker: Ranker,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Highest priority first.
    #[serde(rename = "found")]
    pub ranked: Vec<Finding>,
    #[serde(rename = "settled")]
    pub resolutions: Vec<Resolution>,
    #[serde(default)]
    #[serde(rename = "parts")]
    pub part_updates: Vec<PartUpdate>,
    /// Items that are actionable again: the requester followed up with more than thanks, or the
    /// alert fired again.
    pub reopened: Vec<ItemId>,
    /// Messages that the model dismissed but that the rules classify as actionable with high
    /// confidence.
    #[serde(rename = "doubts")]
    pub possible_misses: Vec<Evidence>,
    #[serde(rename = "passed_over")]
    pub dismissals: Vec<Dismissal>,
    /// The number of new or updated messages that did not fit the model input, and that only the
    /// rules ranked.
    #[serde(rename = "unseen")]
    pub omitted_count: usize,
    /// The number of citations in the model response that did not match the model input.
    pub dropped_citations: usize,
}

impl Findings {
    pub(crate) fn has_resolution(&self, item: &ItemId) -> bool {
        self.resolutions.iter().any(|resolution| resolution.item == *item)
    }
}
