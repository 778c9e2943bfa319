//! The messages that one run fetched from one source, and the fetch status.

pub mod content_hash;
pub mod cursor;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::id::{MessageId, SourceId, UserId};
use crate::message::{AccountType, Author, Message};

/// The number of top-level messages fetched as context before new messages and after a cited
/// message.
pub const CONTEXT_MESSAGE_COUNT: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub id: SourceId,
    /// `#channel`, or a feed's URL without its user, password, query and any token in its path.
    pub name: String,
    pub kind: SourceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Channel,
    Feed,
}

/// `reason` is a short user-facing clause: the cause and, if known, the remediation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum FetchStatus {
    Read,
    Partial { reason: String },
    Unread { reason: String },
}

impl FetchStatus {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Read => None,
            Self::Partial { reason } | Self::Unread { reason } => Some(reason),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceBatch {
    pub source: Source,
    #[serde(alias = "coverage")]
    pub fetch_status: FetchStatus,
    /// Whether nothing was read because of a transient error.
    #[serde(skip)]
    pub has_transient_error: bool,
    /// Oldest first, excluding system messages such as joins. Contains the new and updated messages
    /// and, as context, the rest of their threads and the messages that open items cite.
    pub messages: Vec<Message>,
    /// The number of new messages that `ignore` excluded.
    #[serde(alias = "ignored")]
    pub ignored_count: usize,
    /// The number of new alert messages that `mute` excluded.
    #[serde(default)]
    pub muted_count: usize,
    /// Messages that open items cite and that are now known to be deleted.
    /// For a feed, the entries of incidents that it no longer lists.
    pub deleted: Vec<MessageId>,
    /// Maps the id of each feed entry that updates an incident to the id of that incident's first
    /// entry.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub incident_ids: BTreeMap<String, String>,
    /// A user-facing notice that does not affect the fetch status, such as a channel rename.
    #[serde(alias = "remark")]
    pub notice: Option<String>,
    /// Whether the channel is known to have guests or users of another organisation.
    #[serde(default)]
    pub has_outsiders: bool,
    /// The users who reacted to `messages`, where their profiles are known.
    #[serde(default)]
    pub reactors: BTreeMap<UserId, Author>,
}

impl SourceBatch {
    pub fn new(source: Source, messages: Vec<Message>) -> Self {
        Self {
            source,
            fetch_status: FetchStatus::Read,
            has_transient_error: false,
            has_outsiders: messages.iter().any(|message| message.author.account_type.is_outsider()),
            reactors: BTreeMap::new(),
            messages,
            ignored_count: 0,
            muted_count: 0,
            deleted: Vec::new(),
            incident_ids: BTreeMap::new(),
            notice: None,
        }
    }

    pub fn from_error(source: Source, reason: impl Into<String>) -> Self {
        Self {
            fetch_status: FetchStatus::Unread { reason: reason.into() },
            ..Self::new(source, Vec::new())
        }
    }

    /// A user whose profile is missing is named by id, and has the account type `Unknown`.
    pub fn get_reactor(&self, user_id: &UserId) -> Author {
        self.reactors.get(user_id).cloned().unwrap_or_else(|| Author {
            id: user_id.clone(),
            name: user_id.to_string(),
            account_type: AccountType::Unknown,
        })
    }

    pub fn iter_changed(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| message.is_changed())
    }
}
