//! The items of one digest, with their order and their retention limits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::entity::{CloseReason, Item, ItemState, from_days};
use super::event::{ItemEvent, apply_event};
use super::request::ItemStatus;
use crate::access::{AccessFilter, Restrict};
use crate::finding::TrackedItem;
use crate::id::{ItemId, MessageId, SourceId};

/// How many consecutive items of one source are listed before those of the next source.
const ITEMS_PER_ROUND: usize = 5;
/// Open items beyond this limit are dropped, lowest priority first, and the digest reports their
/// count.
pub const MAX_OPEN: usize = 5_000;
/// How many closed items are kept, so that a new message can reopen them.
pub const MAX_CLOSED: usize = 5_000;
/// Also how long an alert stays muted, since only its closed item records the mute.
pub const CLOSED_ITEM_RETENTION: SignedDuration = from_days(14);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemSet(BTreeMap<ItemId, Item>);

impl FromIterator<Item> for ItemSet {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        Self(items.into_iter().map(|item| (item.id.clone(), item)).collect())
    }
}

impl Restrict for ItemSet {
    fn restrict(&mut self, filter: &AccessFilter) {
        self.0.retain(|_, item| filter.allows_item(&item.sources));
    }
}

impl ItemSet {
    pub fn get(&self, id: &ItemId) -> Option<&Item> {
        self.0.get(id)
    }

    /// Iterates over every item, closed ones included.
    pub fn iter(&self) -> impl Iterator<Item = &Item> {
        self.0.values()
    }

    /// Returns `snapshot`, an earlier version of an item, with the status that the item has now.
    pub(crate) fn overlay_status(&self, snapshot: &Item) -> Item {
        snapshot.with_status_of(self.get(&snapshot.id).unwrap_or(snapshot))
    }

    pub fn apply_event(&mut self, id: &ItemId, event: &ItemEvent, now: Timestamp) {
        if let Some(item) = apply_event(self.0.remove(id), event, now) {
            self.0.insert(id.clone(), item);
        }
    }

    pub fn apply_events(&mut self, events: &[(ItemId, ItemEvent)], now: Timestamp) {
        events.iter().for_each(|(id, event)| self.apply_event(id, event, now));
    }

    /// Returns every source that an open or closed item cites.
    pub fn collect_source_ids(&self) -> BTreeSet<SourceId> {
        self.iter().flat_map(|item| &item.sources).cloned().collect()
    }

    /// Returns the sources of the items that a digest has yet to show as closed.
    pub fn collect_active_source_ids(&self) -> BTreeSet<SourceId> {
        let active = self.iter().filter(|item| item.is_open() || item.pending_change.is_some());
        active.flat_map(|item| &item.sources).cloned().collect()
    }

    /// Returns the distinct messages in `source` that open items cite. A run fetches them again.
    pub fn list_cited_messages(&self, source: &SourceId) -> Vec<MessageId> {
        let ids: BTreeSet<_> = (self.iter().filter(|item| item.is_open()))
            .flat_map(|item| &item.message_refs)
            .filter(|message_ref| message_ref.source == *source)
            .map(|message_ref| &message_ref.message)
            .collect();
        ids.into_iter().cloned().collect()
    }

    /// Returns the items that a ranker may update, resolve or reopen, highest priority first.
    pub fn list_tracked_items(&self) -> Vec<TrackedItem> {
        let is_final = |item: &Item| {
            matches!(
                item.state,
                ItemState::Closed { reason: CloseReason::Reported | CloseReason::Deleted, .. }
            )
        };
        let to_tracked_item = |item: &Item| TrackedItem {
            id: item.id.clone(),
            priority: item.priority,
            title: item.title.clone(),
            message_refs: (item.message_refs.iter())
                .map(|message_ref| (message_ref.source.clone(), message_ref.message.clone()))
                .collect(),
            source_ids: item.sources.iter().cloned().collect(),
            requester: item.requester.clone(),
            alert_fingerprint: item.alert_fingerprint.clone(),
            is_closed: !item.is_open(),
            status: item.request.status.clone(),
        };
        self.iter_ranked().filter(|item| !is_final(item)).map(to_tracked_item).collect()
    }

    /// Iterates over the actionable items whose status is `Open`, highest priority first.
    pub fn iter_actionable(&self, now: Timestamp) -> impl Iterator<Item = &Item> {
        self.iter_ranked()
            .filter(move |item| item.is_actionable() && item.get_status(now) == ItemStatus::Open)
    }

    pub(crate) fn iter_ranked(&self) -> impl Iterator<Item = &Item> {
        let mut items: Vec<_> = self.iter().collect();
        items.sort_by_key(|item| item.get_sort_key());
        interleave_items_by_source(items).into_iter()
    }

    /// Returns the open items beyond [`MAX_OPEN`].
    pub(super) fn list_excess_open_items(&self) -> Vec<ItemId> {
        let mut open: Vec<_> = self.iter().filter(|item| item.is_open()).collect();
        if open.len() <= MAX_OPEN {
            return Vec::new();
        }
        open.sort_by_key(|item| item.get_retention_key());
        interleave_items_by_source(open)[MAX_OPEN..].iter().map(|item| item.id.clone()).collect()
    }

    /// Returns the closed items that are shown and past retention, and those beyond [`MAX_CLOSED`].
    pub(super) fn list_obsolete_closed_items(&self, now: Timestamp) -> Vec<ItemId> {
        let (mut obsolete, mut kept): (Vec<_>, Vec<_>) =
            (self.iter().filter(|item| !item.is_open()))
                .partition(|item| item.pending_change.is_none() && is_past_retention(item, now));
        if kept.len() > MAX_CLOSED {
            kept.sort_by_key(|item| {
                (item.pending_change.is_none(), Reverse(item.get_close_time()))
            });
            obsolete.extend(&kept[MAX_CLOSED..]);
        }
        obsolete.into_iter().map(|item| item.id.clone()).collect()
    }
}

pub(super) fn is_past_retention(item: &Item, now: Timestamp) -> bool {
    item.get_close_time().is_some_and(|time| now.duration_since(time) >= CLOSED_ITEM_RETENTION)
}

/// Orders items of equal priority round-robin by source, so that one high-volume source cannot
/// displace the others. The order within a source is kept.
fn interleave_items_by_source(sorted: Vec<&Item>) -> Vec<&Item> {
    let mut counts = BTreeMap::<_, usize>::new();
    let mut keyed = Vec::with_capacity(sorted.len());
    for item in sorted {
        let level = (item.priority, item.is_deprioritized());
        let source = item.message_refs.first().map(|message_ref| &message_ref.source);
        let count = counts.entry((level, item.is_open(), source)).or_default();
        keyed.push(((level, *count / ITEMS_PER_ROUND), item));
        *count += 1;
    }
    keyed.sort_by_key(|(key, _)| *key);
    keyed.into_iter().map(|(_, item)| item).collect()
}
