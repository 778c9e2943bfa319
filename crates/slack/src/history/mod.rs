//! Classifies a channel's messages as new, updated, context or excluded.
//!
//! Invariant: a message is new in exactly one time range, regardless of read order and repeated
//! reads. The Web API reader and the export reader both use this module.

mod context;
mod ignore;
mod scan_depth;
mod selection;

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use triage_core::id::{MessageId, Ts};
use triage_core::message::ChangeKind;
use triage_core::source::cursor::ChannelCursor;

pub use self::context::CONTEXT_PERIOD;
use self::context::Candidate;
use self::ignore::IgnoreList;
pub use self::scan_depth::ScanDepth;
pub use self::selection::Selection;
use crate::message::{MessageKind, RawMessage};

/// An edit within this period after posting is presumed to fix a typo, if no hash shows otherwise.
const TYPO_PERIOD: SignedDuration = SignedDuration::from_mins(10);

/// The parameters of one digest's fetch from one channel.
#[derive(Clone, Debug)]
pub struct FetchRequest {
    pub cursor: ChannelCursor,
    /// Exclusive.
    pub until: Timestamp,
    /// The messages that open items cite.
    pub cited_messages: Vec<MessageId>,
    /// The roots of threads that Slack events reported as changed.
    pub changed_threads: Vec<Ts>,
    /// Names or ids of bots or users, case-insensitive, with or without `@`.
    pub ignore: Vec<String>,
    pub depth: ScanDepth,
}

impl FetchRequest {
    /// Requests all messages from `since` to `until` (exclusive).
    pub fn from_range(since: Timestamp, until: Timestamp) -> Self {
        Self {
            cursor: ChannelCursor::from_start_time(since),
            until,
            cited_messages: Vec::new(),
            changed_threads: Vec::new(),
            ignore: Vec::new(),
            depth: ScanDepth::Full,
        }
    }

    /// Whether `timestamp`, a message's `ts` or its edit time, belongs to this time range.
    pub fn is_new(&self, timestamp: Ts) -> bool {
        timestamp < self.until.into() && self.cursor.is_new(timestamp)
    }

    /// Whether the content of `message` changed since a digest covered it.
    pub fn is_updated(&self, message: &RawMessage) -> bool {
        if let Some(earlier) = self.cursor.get_content_hash(message.ts) {
            return message.compute_content_hash().is_changed_from(earlier);
        }
        // The message is older than the stored hashes, or no run has stored any yet.
        message.get_edit_ts().is_some_and(|edited| {
            let is_late = edited.saturating_sub(TYPO_PERIOD) > message.ts;
            self.is_new(edited)
                && (message.is_from_bot() || (is_late && self.cursor.has_content_hashes()))
        })
    }
}

/// `messages` may be unordered and contain duplicates. `own_ids` are our bot's user id and bot id.
pub fn select_messages(
    mut messages: Vec<RawMessage>,
    request: &FetchRequest,
    own_ids: &[String],
) -> Selection {
    messages.retain(|message| message.ts < request.until.into());
    // The most recent version of a duplicate sorts first, so deduplication keeps it.
    messages.sort_by_cached_key(|message| {
        (
            message.ts,
            Reverse((message.kind == MessageKind::Tombstone, message.edited_ts, message.thread_ts)),
        )
    });
    messages.dedup_by_key(|message| message.ts);

    let ignore = IgnoreList::new(&request.ignore);
    let (mut timestamps, mut ignored_count) = (Vec::new(), 0);
    let mut candidates = Vec::with_capacity(messages.len());
    for raw in messages {
        let posted = Some(raw.ts).filter(|&timestamp| request.is_new(timestamp));
        let edited = raw.get_edit_ts().filter(|&timestamp| request.is_new(timestamp));
        timestamps.extend(posted.into_iter().chain(edited));
        let change_kind = match (raw.kind, posted) {
            (MessageKind::Notice, ..) => continue,
            (MessageKind::Message, Some(_)) => ChangeKind::New,
            (MessageKind::Message, None) if request.is_updated(&raw) => ChangeKind::Updated,
            _ => ChangeKind::Context,
        };
        if own_ids.iter().any(|id| is_posted_by(&raw, id)) {
            continue;
        }
        if raw.iter_author_keys().any(|key| ignore.contains(key)) {
            ignored_count += usize::from(change_kind != ChangeKind::Context);
            continue;
        }
        candidates.push(Candidate { raw, change_kind });
    }
    // A requested thread is retained in full even if it has no new message.
    let requested = (candidates.iter().map(|candidate| &candidate.raw))
        .filter(|raw| request.changed_threads.contains(&raw.get_root_ts()))
        .map(|raw| raw.ts);
    let cited = request.cited_messages.iter().filter_map(MessageId::ts).chain(requested).collect();
    Selection::new(candidates, timestamps, cited, ignore, ignored_count)
}

/// Compares ids only, because any app can post under our bot's name.
fn is_posted_by(message: &RawMessage, id: &str) -> bool {
    message.bot_id.as_deref() == Some(id) || message.user.as_ref().is_some_and(|user| user.0 == id)
}
