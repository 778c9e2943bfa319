//! Item events, and the one function that applies them.
//!
//! A run computes its events from the items as it loaded them, and they are applied later to the
//! current items. An event of a run therefore never reverts a concurrent user action.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::entity::{Assignee, CloseReason, Item, ItemChange, ItemState, MessageRef};
use super::overrides::UserOverrides;
use super::request::RequestState;
use super::watch_state::WatchState;
use crate::finding::{FindingStatus, Priority};
use crate::id::{ItemId, SourceId, UserId};

/// Less than a day, so that an item snoozed after one morning's digest is in the next morning's.
const SNOOZE_DURATION: SignedDuration = SignedDuration::from_hours(20);

/// Replaces the title of a deleted message, which may repeat its words.
pub(super) const DELETED_TITLE: &str = "A deleted message";

/// Events in the order in which they apply.
pub type ItemEvents = Vec<(ItemId, ItemEvent)>;

/// This is a stored format: the outbox holds a run's events until its digest is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemEvent {
    /// Creates the item, or replaces one that the run had no access to.
    Opened(Box<Item>),
    /// Opens a closed item. The next digest shows it with this change.
    Reopened(ItemChange),
    /// The item has a new message, which ends a snooze.
    Updated,
    Described(ItemDescription),
    Observed(MessageObservation),
    Closed(CloseReason),
    /// A sent message showed the item with this change.
    Shown(ItemChange),
    UserAction(UserAction),
    /// The watch changed the item. Holds its run id if that run found a new message for the item.
    Watched(Option<String>),
    /// A reminder named the item.
    Reminded,
    /// `replaced` holds the assignees that the assigning user saw, so that a concurrent claim is
    /// preserved.
    Assigned {
        assignee: Assignee,
        replaced: Vec<UserId>,
    },
    /// Removes the item from the store.
    Purged,
}

/// The fields of an item that a ranker supplies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemDescription {
    pub priority: Priority,
    pub title: String,
    pub next_step: Option<String>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    pub requester: Option<UserId>,
    pub alert_fingerprint: Option<String>,
    pub since: Timestamp,
    pub request: RequestState,
}

impl From<&Item> for ItemDescription {
    fn from(item: &Item) -> Self {
        Self {
            priority: item.priority,
            title: item.title.clone(),
            next_step: item.next_step.clone(),
            owner: item.owner.clone(),
            runbook: item.runbook.clone(),
            requester: item.requester.clone(),
            alert_fingerprint: item.alert_fingerprint.clone(),
            since: item.since,
            request: item.request.clone(),
        }
    }
}

/// The fields of an item that a run derives from the fetched messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageObservation {
    pub source_name: String,
    pub message_refs: Vec<MessageRef>,
    pub sources: BTreeSet<SourceId>,
    pub watched_by: Vec<Assignee>,
    pub seen_messages: Vec<String>,
}

impl From<&Item> for MessageObservation {
    fn from(item: &Item) -> Self {
        Self {
            source_name: item.source_name.clone(),
            message_refs: item.message_refs.clone(),
            sources: item.sources.clone(),
            watched_by: item.watched_by.clone(),
            seen_messages: item.seen_messages.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserAction {
    pub action: ItemAction,
    pub user_id: UserId,
    pub user_name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemAction {
    Done,
    Mine,
    Snooze,
    /// Reverts Done, Dismiss or Mute, whichever user chose it.
    Undo,
    SetPriority(Priority),
    /// Reverts the user's own Mine.
    Release,
    /// `Release` if the user has claimed the item, and otherwise `Mine`.
    ToggleMine,
    SnoozeUntil(Timestamp),
    Dismiss,
    Mute,
    /// Sets the status to `Open`, regardless of the item's state.
    Track,
}

impl Item {
    /// Returns the event to apply once a message that shows this version of the item is sent.
    pub fn to_shown_event(&self) -> Option<(ItemId, ItemEvent)> {
        Some((self.id.clone(), ItemEvent::Shown(self.pending_change?)))
    }
}

/// Returns `item` after `event`, which happened at `now`. `None` is an item that is not stored.
pub fn apply_event(item: Option<Item>, event: &ItemEvent, now: Timestamp) -> Option<Item> {
    if item.as_ref().is_some_and(|item| is_superseded_by_watch(item, event, now)) {
        return item;
    }
    let has_later_action = |item: &Item| item.last_action_at > Some(now);
    if let ItemEvent::Opened(opened) = event {
        let Some(current) = item.filter(has_later_action) else { return Some((**opened).clone()) };
        let pending_change =
            if current.is_open() { opened.pending_change } else { current.pending_change };
        let last_action_at = current.last_action_at;
        return Some(Item { pending_change, last_action_at, ..opened.with_status_of(&current) });
    }
    let mut item = item?;
    let was_provisional = item.watch.is_provisional;
    item.watch.is_provisional &= !matches!(
        event,
        ItemEvent::Shown(_)
            | ItemEvent::UserAction(_)
            | ItemEvent::Assigned { .. }
            | ItemEvent::Reminded
    );
    match event {
        ItemEvent::Purged => return Some(item).filter(has_later_action),
        ItemEvent::Reopened(change) if !item.is_open() => {
            (item.state, item.opened_at) = (ItemState::Open, now);
            item.pending_change = Some(if was_provisional { ItemChange::New } else { *change });
            item.claimed_by.clear();
        }
        ItemEvent::Updated if item.is_open() => {
            item.pending_change.get_or_insert(ItemChange::Updated);
            item.updated_at = now;
            item.inactive_since = item.last_action_at.map_or(now, |time| time.max(now));
            // Preserves a snooze that a user set after this run started.
            let chosen_at = item.overrides.snooze_chosen_at;
            item.snoozed_until.take_if(|until| chosen_at.unwrap_or(*until - SNOOZE_DURATION) < now);
        }
        ItemEvent::Described(description) => set_description(&mut item, description.clone()),
        ItemEvent::Observed(observation) => set_observation(&mut item, observation.clone()),
        ItemEvent::Closed(CloseReason::Expired) if has_later_action(&item) => {}
        ItemEvent::Closed(reason) if item.is_open() => close_item(&mut item, reason.clone(), now),
        // The watch closed the item without a pending change after the message was rendered.
        ItemEvent::Shown(_) if was_provisional && !item.is_open() => {
            item.pending_change = Some(ItemChange::Closed);
        }
        ItemEvent::Watched(run_id) => {
            item.watch.changed_at = Some(now);
            item.watch.run_id = run_id.clone().or(item.watch.run_id);
        }
        ItemEvent::Shown(change) => mark_item_shown(&mut item, *change, now),
        ItemEvent::UserAction(action) => apply_user_action(&mut item, action, now),
        ItemEvent::Assigned { assignee, replaced } => {
            item.claimed_by.retain(|claimant| !replaced.contains(&claimant.id));
            add_assignee(&mut item, assignee.clone());
            record_action_time(&mut item, now);
        }
        ItemEvent::Opened(_)
        | ItemEvent::Reopened(_)
        | ItemEvent::Updated
        | ItemEvent::Reminded
        | ItemEvent::Closed(_) => {}
    }
    Some(item)
}

/// Whether `event`, of a run that started at `now`, would overwrite what the watch has committed
/// since. Skipping it loses no data, because the watch ranks the same messages.
fn is_superseded_by_watch(item: &Item, event: &ItemEvent, now: Timestamp) -> bool {
    item.watch.changed_at > Some(now)
        && match event {
            ItemEvent::Closed(_) => item.updated_at > now,
            ItemEvent::Opened(_)
            | ItemEvent::Reopened(_)
            | ItemEvent::Updated
            | ItemEvent::Described(_)
            | ItemEvent::Observed(_)
            | ItemEvent::Purged => true,
            _ => false,
        }
}

/// Builds the payload of [`ItemEvent::Opened`].
pub(super) fn create_item(
    id: ItemId,
    description: ItemDescription,
    observation: MessageObservation,
    now: Timestamp,
) -> Item {
    Item {
        id,
        priority: description.priority,
        title: description.title,
        next_step: description.next_step,
        owner: description.owner,
        runbook: description.runbook,
        requester: description.requester,
        alert_fingerprint: description.alert_fingerprint,
        since: description.since,
        request: description.request,
        source_name: observation.source_name,
        message_refs: observation.message_refs,
        sources: observation.sources,
        watched_by: observation.watched_by,
        seen_messages: observation.seen_messages,
        state: ItemState::Open,
        pending_change: Some(ItemChange::New),
        change_before_done: None,
        claimed_by: Vec::new(),
        snoozed_until: None,
        overrides: UserOverrides::default(),
        opened_at: now,
        updated_at: now,
        inactive_since: now,
        last_action_at: None,
        watch: WatchState::default(),
    }
}

fn set_description(item: &mut Item, description: ItemDescription) {
    ItemDescription {
        priority: item.priority,
        title: item.title,
        next_step: item.next_step,
        owner: item.owner,
        runbook: item.runbook,
        requester: item.requester,
        alert_fingerprint: item.alert_fingerprint,
        since: item.since,
        request: item.request,
    } = description;
    item.priority = item.overrides.priority.unwrap_or(item.priority);
}

fn set_observation(item: &mut Item, observation: MessageObservation) {
    MessageObservation {
        source_name: item.source_name,
        message_refs: item.message_refs,
        sources: item.sources,
        watched_by: item.watched_by,
        seen_messages: item.seen_messages,
    } = observation;
}

fn close_item(item: &mut Item, reason: CloseReason, now: Timestamp) {
    // A deleted message, or an item whose status was never `Open`, is reported only if a digest
    // has shown it.
    let was_never_open =
        item.request.status != FindingStatus::Open && item.priority != Priority::Urgent;
    let is_unreported = reason == CloseReason::Reported
        || item.watch.is_provisional
        || (item.is_new() && (reason == CloseReason::Deleted || was_never_open));
    if reason == CloseReason::Deleted && !item.is_from_feed() {
        (item.title, item.next_step) = (DELETED_TITLE.into(), None);
    }
    item.pending_change = (!is_unreported).then_some(ItemChange::Closed);
    item.state = ItemState::Closed { at: now, reason };
}

fn mark_item_shown(item: &mut Item, change: ItemChange, now: Timestamp) {
    item.change_before_done.take_if(|earlier| *earlier == change);
    if item.pending_change.take_if(|pending| *pending == change).is_some() {
        item.inactive_since = item.inactive_since.max(now);
    } else if change == ItemChange::Closed && item.is_open() {
        // A user reopened the item after the message was rendered.
        item.pending_change = Some(ItemChange::Reopened);
    }
    if item.is_open() && item.priority == Priority::Fyi {
        close_item(item, CloseReason::Reported, now);
    }
}

fn apply_user_action(item: &mut Item, user_action: &UserAction, now: Timestamp) {
    let UserAction { action, user_id, user_name } = user_action;
    let has_claimed = item.claimed_by.iter().any(|assignee| assignee.id == *user_id);
    let can_undo = item.is_marked_done();
    match (action, &mut item.state) {
        (ItemAction::Done | ItemAction::Dismiss | ItemAction::Mute, ItemState::Open) => {
            let reason = match action {
                ItemAction::Dismiss => CloseReason::Dismissed(user_name.clone()),
                ItemAction::Mute => CloseReason::Muted(user_name.clone()),
                _ => CloseReason::Done(vec![user_name.clone()]),
            };
            item.change_before_done = item.pending_change;
            close_item(item, reason, now);
        }
        (ItemAction::Done, ItemState::Closed { reason: CloseReason::Done(names), .. })
            if !names.contains(user_name) =>
        {
            names.push(user_name.clone());
        }
        // Dismiss and Mute are more specific than a concurrent Done, and so replace it.
        (ItemAction::Dismiss, ItemState::Closed { reason: reason @ CloseReason::Done(_), .. }) => {
            *reason = CloseReason::Dismissed(user_name.clone());
        }
        (ItemAction::Mute, ItemState::Closed { reason, .. }) => {
            *reason = CloseReason::Muted(user_name.clone());
        }
        (ItemAction::Undo, _) if can_undo => {
            // The reopening is a change only if a digest has shown the closure.
            let earlier_change = item.change_before_done.take();
            let was_shown =
                item.pending_change.is_none() && earlier_change != Some(ItemChange::New);
            item.pending_change =
                if was_shown { Some(ItemChange::Reopened) } else { earlier_change };
            item.state = ItemState::Open;
        }
        (ItemAction::Release | ItemAction::ToggleMine, _) if has_claimed => {
            item.claimed_by.retain(|assignee| assignee.id != *user_id);
        }
        (ItemAction::Mine | ItemAction::ToggleMine, ItemState::Open) => {
            add_assignee(item, Assignee { id: user_id.clone(), name: Some(user_name.clone()) });
        }
        (ItemAction::SetPriority(priority), _) => {
            (item.priority, item.overrides.priority) = (*priority, Some(*priority));
            item.overrides.priority_chosen_at = Some(now);
            item.request.is_possible_miss = false;
        }
        (ItemAction::Snooze, ItemState::Open) => {
            let until = now.checked_add(SNOOZE_DURATION).ok();
            if until > item.snoozed_until {
                (item.snoozed_until, item.overrides.snooze_chosen_at) = (until, None);
            }
        }
        (ItemAction::SnoozeUntil(until), ItemState::Open) => {
            (item.snoozed_until, item.overrides.snooze_chosen_at) = (Some(*until), Some(now));
        }
        (ItemAction::Track, _) => track_item(item, now),
        _ => return,
    }
    record_action_time(item, now);
}

fn track_item(item: &mut Item, now: Timestamp) {
    if !item.is_open() {
        (item.state, item.opened_at) = (ItemState::Open, now);
        item.pending_change = Some(ItemChange::Reopened);
        // The count is not maintained while the item is closed.
        item.message_refs.iter_mut().for_each(|own| own.baseline_check_count = None);
    }
    (item.priority, item.snoozed_until) = (item.priority.min(Priority::Action), None);
    let request = &mut item.request;
    (request.status, request.resolution) = (FindingStatus::Open, None);
    request.is_possible_miss = false;
}

fn add_assignee(item: &mut Item, assignee: Assignee) {
    item.request.is_possible_miss = false;
    if item.claimed_by.iter().all(|claimant| claimant.id != assignee.id) {
        item.claimed_by.push(assignee);
    }
}

fn record_action_time(item: &mut Item, now: Timestamp) {
    item.inactive_since = item.inactive_since.max(now);
    item.last_action_at = item.last_action_at.max(Some(now));
}
