//! The data of a digest, as stored in a run record.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::access::Visible;
use crate::finding::{Evidence, Findings, MAX_QUOTE_CHARS, Priority, Ranker};
use crate::id::{ItemId, MessageId, SourceId};
use crate::item::{FetchedMessages, Item, ItemEvents, ItemSet, ItemStatus};
use crate::source::{FetchStatus, Source, SourceBatch};
use crate::text::truncate_with_ellipsis;

/// A line of at most this many characters is treated as a greeting.
const MAX_GREETING_CHARS: usize = 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DigestHeader {
    pub name: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// An IANA name. Times are given in UTC if it is unknown.
    pub zone: String,
    /// The slot, when this digest is a catch-up.
    #[serde(alias = "late_for")]
    pub missed_slot: Option<Timestamp>,
    /// Whether the items of earlier digests are missing, because the store was lost.
    #[serde(default)]
    pub follows_state_loss: bool,
    pub ranked_by: Ranker,
    /// The model error that caused the fallback to rule-based ranking.
    pub model_failure: Option<String>,
    #[serde(default)]
    pub controls: ItemControls,
}

/// The controls under each open item. They count towards a message's size, so a posted digest keeps
/// its kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemControls {
    /// Done, Mine and Snooze, as records of format 1 have them.
    #[default]
    Buttons,
    Menu {
        has_ticket_url: bool,
    },
}

/// Selects the items that a digest lists.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scope {
    /// The items that changed since the last digest, and the carried items.
    #[default]
    Scheduled,
    /// One period's messages, although earlier items are open.
    Period,
    /// Every open item.
    Open,
    /// One user's items, in any status.
    Assigned,
    /// The items that opened or closed since `header.since`, and the open items.
    CatchUp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    #[serde(alias = "heading")]
    pub header: DigestHeader,
    pub(super) now: Timestamp,
    /// The open items, highest priority first.
    pub(super) entries: Vec<DigestEntry>,
    /// Closed items that no digest has reported yet.
    pub(super) closed: Vec<Item>,
    /// Only records of format 1 have any. Later possible misses are items.
    #[serde(default, alias = "doubts")]
    pub(super) possible_misses: Vec<PossibleMiss>,
    pub(super) sources: Vec<SourceStats>,
    #[serde(alias = "unseen")]
    pub(super) omitted_count: usize,
    #[serde(alias = "dropped")]
    pub(super) dropped_count: usize,
    /// The number of alerts that users have muted from an item's menu.
    #[serde(default)]
    pub(super) muted_item_count: usize,
    #[serde(skip)]
    pub(super) scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DigestEntry {
    pub item: Item,
    /// The first element is the primary link.
    pub evidence: Vec<LinkedQuote>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PossibleMiss {
    #[serde(alias = "place")]
    pub source_name: String,
    pub url: String,
}

/// A `SourceBatch` with a message count instead of the messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SourceStats {
    pub source: Source,
    #[serde(alias = "coverage")]
    pub fetch_status: FetchStatus,
    #[serde(alias = "fresh")]
    pub changed_count: usize,
    #[serde(alias = "ignored")]
    pub ignored_count: usize,
    #[serde(default)]
    pub muted_count: usize,
    #[serde(alias = "remark")]
    pub notice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkedQuote {
    pub url: String,
    pub quote: String,
}

/// An item in the `--json` output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JsonItem {
    pub id: ItemId,
    pub priority: Priority,
    pub title: String,
    pub evidence: Vec<LinkedQuote>,
    /// No sent message has shown it yet.
    pub new: bool,
    pub since: Timestamp,
    pub next_step: Option<String>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    /// Each assignee's name, or user id if the name is unknown.
    pub taken_by: Vec<String>,
    /// The due time of a responder's promise.
    pub due_at: Option<Timestamp>,
    /// The names of the requesters who still wait.
    pub waiting: Vec<String>,
}

impl Digest {
    /// `findings` and `batches` must already have been applied to `item_set`.
    pub fn new(
        header: DigestHeader,
        item_set: &Visible<ItemSet>,
        dropped_count: usize,
        findings: &Findings,
        batches: &Visible<&[SourceBatch]>,
    ) -> Self {
        let fetched = FetchedMessages::new(batches);
        let quotes = QuoteIndex::new(findings);
        let (open, closed): (Vec<_>, Vec<_>) =
            item_set.iter_ranked().partition(|item| item.is_open());
        let build_entry = |item: &Item| DigestEntry {
            item: item.clone(),
            evidence: quotes.collect_evidence(item, &fetched),
        };
        let to_possible_miss = |evidence: &Evidence| PossibleMiss {
            source_name: fetched.get_source_name(&evidence.source).unwrap_or_default().to_owned(),
            url: evidence.url.clone(),
        };
        let to_stats = |batch: &SourceBatch| SourceStats {
            source: batch.source.clone(),
            fetch_status: batch.fetch_status.clone(),
            changed_count: batch.iter_changed().count(),
            ignored_count: batch.ignored_count,
            muted_count: batch.muted_count,
            notice: batch.notice.clone(),
        };
        Self {
            now: header.until,
            header,
            muted_item_count: closed.iter().filter(|item| item.is_muted()).count(),
            scope: Scope::Scheduled,
            entries: open.into_iter().map(build_entry).collect(),
            closed: closed
                .into_iter()
                .filter(|item| item.pending_change.is_some())
                .cloned()
                .collect(),
            possible_misses: findings.possible_misses.iter().map(to_possible_miss).collect(),
            sources: batches.iter().map(to_stats).collect(),
            omitted_count: findings.omitted_count,
            dropped_count,
        }
    }

    /// Converts `time` to the digest's time zone.
    pub(super) fn to_local_time(&self, time: Timestamp) -> ZonedDateTime {
        time.to_zoned_datetime(TimeZone::get(&self.header.zone).unwrap_or(TimeZone::UTC))
    }

    /// Iterates over the open items and the closed ones that it reports.
    pub fn iter_items(&self) -> impl Iterator<Item = &Item> {
        self.entries.iter().map(|entry| &entry.item).chain(&self.closed)
    }

    /// Returns the events to apply once a message that shows `item_ids` is sent.
    pub fn build_shown_events(&self, item_ids: &[ItemId]) -> ItemEvents {
        let shown = self.iter_items().filter(|item| item_ids.contains(&item.id));
        shown.filter_map(Item::to_shown_event).collect()
    }

    /// Returns the items whose status is `Open`, by priority and then the longest wait.
    pub fn list_items(&self) -> Vec<JsonItem> {
        self.list_open_entries(false)
    }

    /// Like `list_items`, for the possible misses, which it omits.
    pub fn list_possible_misses(&self) -> Vec<JsonItem> {
        self.list_open_entries(true)
    }

    fn list_open_entries(&self, is_possible_miss: bool) -> Vec<JsonItem> {
        let to_json_item = |DigestEntry { item, evidence }: &DigestEntry| JsonItem {
            id: item.id.clone(),
            priority: item.priority,
            title: item.title.clone(),
            evidence: evidence.clone(),
            new: item.is_new(),
            since: item.since,
            next_step: item.next_step.clone(),
            owner: item.owner.clone(),
            runbook: item.runbook.clone(),
            taken_by: (item.iter_assignees())
                .map(|assignee| assignee.name.clone().unwrap_or_else(|| assignee.id.to_string()))
                .collect(),
            due_at: item.request.get_due_time(),
            waiting: item
                .iter_waiting_requesters()
                .map(|requester| requester.name.clone())
                .collect(),
        };
        let is_listed = |DigestEntry { item, .. }: &&DigestEntry| {
            item.get_status(self.now) == ItemStatus::Open
                && item.request.is_possible_miss == is_possible_miss
        };
        let mut items: Vec<_> = self.entries.iter().filter(is_listed).map(to_json_item).collect();
        items.sort_by_key(|item| (item.priority, item.since));
        items
    }
}

/// Source, message and finding title. A title of `None` matches any finding.
type QuoteKey<'a> = (&'a SourceId, &'a MessageId, Option<&'a str>);

/// The quotes of this run's findings, each with its index in the finding's evidence.
struct QuoteIndex<'a>(HashMap<QuoteKey<'a>, (usize, &'a str)>);

impl<'a> QuoteIndex<'a> {
    fn new(findings: &'a Findings) -> Self {
        let mut quotes = HashMap::new();
        for finding in &findings.ranked {
            for (index, evidence) in finding.evidence.iter().enumerate() {
                for title in [Some(finding.title.as_str()), None] {
                    quotes
                        .entry((&evidence.source, &evidence.message, title))
                        .or_insert((index, &*evidence.quote));
                }
            }
        }
        Self(quotes)
    }

    /// Returns this run's quotes first, then excerpts of the item's other messages. Falls back to
    /// the item's title if no message is available.
    fn collect_evidence(&self, item: &Item, fetched: &FetchedMessages) -> Vec<LinkedQuote> {
        let mut evidence = Vec::new();
        for reference in &item.message_refs {
            let find_quote = |title| self.0.get(&(&reference.source, &reference.message, title));
            let found = find_quote(Some(item.title.as_str())).or_else(|| find_quote(None));
            let (index, quote) =
                match (found, fetched.get_message(&reference.source, &reference.message)) {
                    (Some((index, quote)), _) => (*index, quote.to_string()),
                    (None, Some(message)) => (usize::MAX, extract_first_line(&message.text)),
                    (None, None) if evidence.is_empty() => (usize::MAX, item.title.clone()),
                    (None, None) => continue,
                };
            evidence.push((index, LinkedQuote { url: reference.url.clone(), quote }));
        }
        let is_merged = item.request.requesters.len() > 1;
        evidence.sort_by_key(|(index, quoted)| {
            (is_merged && Some(&*quoted.url) != item.get_url(), *index)
        });
        evidence.into_iter().map(|(_, quoted)| quoted).collect()
    }
}

/// Returns a verbatim prefix of the first line that is longer than a greeting.
fn extract_first_line(text: &str) -> String {
    let iter_lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_line = iter_lines()
        .find(|line| line.chars().nth(MAX_GREETING_CHARS).is_some())
        .or(iter_lines().next());
    truncate_with_ellipsis(first_line.unwrap_or_default(), MAX_QUOTE_CHARS)
        .trim_end_matches('…')
        .to_owned()
}
