//! Converts a run's findings into item events.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::entity::{CloseReason, Item, ItemChange, ItemState, MessageRef};
use super::event::{
    DELETED_TITLE, ItemDescription, ItemEvent, ItemEvents, MessageObservation, create_item,
};
use super::fetched_messages::FetchedMessages;
use super::observation::{Observer, add_seen_messages, find_requester};
use super::request::{ItemStatus, RequestState};
use super::set::{ItemSet, is_past_retention};
use crate::finding::{
    Evidence, Finding, FindingStatus, Findings, PartUpdate, Priority, Resolution,
};
use crate::id::{ItemId, MessageId, SourceId, compute_fingerprint};
use crate::policy::Policy;
use crate::source::SourceBatch;
use crate::text::{to_single_line, truncate_with_ellipsis};

/// The limit of a stored title, next step, owner or runbook.
const MAX_FIELD_CHARS: usize = 300;

pub struct RunOutcome {
    /// The items with `events` applied.
    pub items: ItemSet,
    pub events: ItemEvents,
    /// How many open items were purged for exceeding `MAX_OPEN`.
    pub dropped_count: usize,
}

/// An item that `findings` both resolves and reports as actionable stays open.
pub fn apply_findings(
    items: ItemSet,
    findings: &Findings,
    batches: &[SourceBatch],
    policy: &Policy,
    now: Timestamp,
) -> RunOutcome {
    let fetched = FetchedMessages::new(batches);
    let observer = Observer { fetched: &fetched, policy };
    let mut recorder = EventRecorder { items, events: Vec::new(), observer, now };
    let mut actionable = recorder.upsert_items(&findings.ranked);
    for id in &findings.reopened {
        actionable.extend(recorder.reopen_item(id).then(|| id.clone()));
    }
    for id in fetched.list_relisted_items(&recorder.items) {
        recorder.record_event(&id, ItemEvent::Reopened(ItemChange::Reopened));
    }
    findings.part_updates.iter().for_each(|update| recorder.update_part(update));

    let resolutions: HashMap<_, _> =
        findings.resolutions.iter().map(|resolution| (&resolution.item, resolution)).collect();
    let open_items = recorder.items.iter().filter(|item| item.is_open());
    for id in open_items.map(|item| item.id.clone()).collect::<Vec<_>>() {
        recorder.refresh_observation(&id);
        if !actionable.contains(&id) {
            recorder.close_item_if_finished(&id, resolutions.get(&id).copied());
        }
    }

    let dropped = recorder.items.list_excess_open_items();
    let dropped_count = dropped.len();
    for id in dropped.into_iter().chain(recorder.items.list_obsolete_closed_items(now)) {
        recorder.record_event(&id, ItemEvent::Purged);
    }
    RunOutcome { items: recorder.items, events: recorder.events, dropped_count }
}

/// Returns the events that expire and purge items which the digest may not show. A later digest
/// reports the expiry if it may show the item by then.
pub fn expire_hidden_items<'a>(
    hidden: impl IntoIterator<Item = &'a Item>,
    policy: &Policy,
    now: Timestamp,
) -> ItemEvents {
    let to_event = |item: &Item| match item.is_open() {
        true => item
            .is_expired(policy.expire_after, now)
            .then_some(ItemEvent::Closed(CloseReason::Expired)),
        false => is_past_retention(item, now).then_some(ItemEvent::Purged),
    };
    hidden.into_iter().filter_map(|item| Some((item.id.clone(), to_event(item)?))).collect()
}

/// Applies events to a copy of the items, and lists them for the later commit.
struct EventRecorder<'a> {
    items: ItemSet,
    events: ItemEvents,
    observer: Observer<'a>,
    now: Timestamp,
}

impl EventRecorder<'_> {
    fn record_event(&mut self, id: &ItemId, event: ItemEvent) {
        self.items.apply_event(id, &event, self.now);
        self.events.push((id.clone(), event));
    }

    /// Records [`ItemEvent::Observed`] if `update` changes the observation of item `id`.
    fn update_observation(
        &mut self,
        id: &ItemId,
        update: impl FnOnce(&Item, &mut MessageObservation),
    ) {
        let Some(item) = self.items.get(id) else { return };
        let mut observation = MessageObservation::from(item);
        update(item, &mut observation);
        if observation != MessageObservation::from(item) {
            self.record_event(id, ItemEvent::Observed(observation));
        }
    }

    /// Assigns a distinct item to each finding. Returns the ids of the actionable ones.
    fn upsert_items(&mut self, findings: &[Finding]) -> HashSet<ItemId> {
        let alert_items = index_items_by_alert_fingerprint(&self.items);
        let (mut assigned, mut actionable) = (HashSet::new(), HashSet::new());
        let mut request_counts: HashMap<ItemId, usize> = HashMap::new();
        // Findings with a `tracked_item_id` are processed first, so that no other finding is
        // assigned their item.
        let (tracked, untracked): (Vec<_>, Vec<_>) =
            findings.iter().partition(|finding| finding.tracked_item_id.is_some());
        for finding in tracked.into_iter().chain(untracked) {
            let Some(first) = finding.evidence.first() else { continue };
            let default_id = compute_item_id(first, 0);
            let tracked_id = (finding.tracked_item_id.as_ref())
                .filter(|id| self.can_retitle(id, first, &default_id));
            let alert_id = (finding.alert_fingerprint.clone())
                .and_then(|fingerprint| alert_items.get(&(first.source.clone(), fingerprint)));
            let existing_id = [tracked_id, alert_id, Some(&default_id)]
                .into_iter()
                .flatten()
                .find(|id| self.items.get(id).is_some() && !assigned.contains(*id));
            let mut has_new_message = true;
            let id = if let Some(id) = existing_id {
                has_new_message = self.update_item(id, finding);
                id.clone()
            } else {
                // One message may contain several requests.
                let request_index = request_counts.entry(default_id.clone()).or_default();
                let mut id = default_id;
                while self.items.get(&id).is_some() {
                    *request_index += 1;
                    id = compute_item_id(first, *request_index);
                }
                self.open_item(&id, finding);
                id
            };
            if has_new_message && finding.priority != Priority::Fyi {
                actionable.insert(id.clone());
            }
            assigned.insert(id);
        }
        actionable
    }

    /// Whether a finding that starts at `first` may replace the title of item `id`. A requester can
    /// have several questions, so a different message must not replace an item that was never
    /// shown, nor any item while that message has its own open item, `default_id`.
    fn can_retitle(&self, id: &ItemId, first: &Evidence, default_id: &ItemId) -> bool {
        let is_first =
            |message_ref: &MessageRef| message_ref.refers_to(&first.source, &first.message);
        self.items.get(id).is_some_and(|item| {
            item.message_refs.iter().any(is_first)
                || !(item.is_new() || self.items.get(default_id).is_some_and(Item::is_open))
        })
    }

    fn open_item(&mut self, id: &ItemId, finding: &Finding) {
        let (description, mut observation) =
            (describe_finding(finding), MessageObservation::default());
        self.observer.add_evidence(&mut observation, finding, &description.request.requesters);
        let cited = finding.evidence.iter().map(|evidence| (&evidence.source, &evidence.message));
        add_seen_messages(
            &mut observation,
            &self.observer.list_changes(cited, finding.requester.as_ref()),
        );
        let item = create_item(id.clone(), description, observation, self.now);
        self.record_event(id, ItemEvent::Opened(Box::new(item)));
    }

    /// Returns whether `finding` is based on a message that is not in the item's `seen_messages`.
    fn update_item(&mut self, id: &ItemId, finding: &Finding) -> bool {
        let Some(item) = self.items.get(id).cloned() else { return false };
        let cited = finding.evidence.iter().map(|evidence| (&evidence.source, &evidence.message));
        let changes = self
            .observer
            .list_changes(cited.chain(iter_cited_messages(&item)), item.requester.as_ref());
        let unseen: Vec<_> = changes
            .iter()
            .filter(|(fingerprint, _)| !item.seen_messages.contains(fingerprint))
            .collect();
        let has_check_mark =
            matches!(item.state, ItemState::Closed { reason: CloseReason::CheckMark, .. });
        let has_new_message = (changes.is_empty() && item.is_open())
            || !unseen.is_empty()
            || (item.watch.is_provisional && !has_check_mark);
        let has_requester_follow_up =
            unseen.iter().any(|(_, message)| item.requester.as_ref() == Some(&message.author.id));
        let is_fyi = finding.priority == Priority::Fyi;
        // A dismissal ends only if someone asks again or the finding is urgent.
        let is_same_request = finding.requester.is_some()
            && finding.requester == item.requester
            && !has_requester_follow_up
            && finding.priority != Priority::Urgent;
        // A finding that combines several alerts includes some that are not muted.
        if (self.is_muted(&item) && finding.parts.len() <= 1)
            || (item.is_dismissed() && (unseen.is_empty() || is_same_request))
        {
            return false;
        } else if !has_new_message {
            if item.is_open() && finding.priority < item.priority {
                let description = ItemDescription { priority: finding.priority, ..(&item).into() };
                self.record_event(id, ItemEvent::Described(description));
            }
            return false;
        } else if item.is_marked_done()
            && finding.status != FindingStatus::Open
            && !has_requester_follow_up
        {
            // A responder's own reply does not revert Done.
            return false;
        } else if is_fyi && item.is_actionable() {
            // An `fyi` item closes once it is shown, so a downgrade would close it without evidence.
            self.record_event(id, ItemEvent::Updated);
        } else {
            self.mark_item_actionable(
                id,
                if is_fyi { ItemChange::Updated } else { ItemChange::Reopened },
            );
            self.record_event(id, ItemEvent::Described(merge_description(&item, finding)));
        }
        let observer = self.observer;
        self.update_observation(id, |item, observation| {
            observer.add_evidence(observation, finding, &item.request.requesters);
            add_seen_messages(observation, &changes);
        });
        true
    }

    fn is_muted(&self, item: &Item) -> bool {
        item.is_muted() && !is_past_retention(item, self.now)
    }

    /// Sets the status of item `id` to `Open`, unless every related change is already in its
    /// `seen_messages`. Returns whether it was set.
    fn reopen_item(&mut self, id: &ItemId) -> bool {
        let Some(item) = self.items.get(id).filter(|item| !self.is_muted(item)) else {
            return false;
        };
        let changes =
            self.observer.list_changes(iter_cited_messages(item), item.requester.as_ref());
        let mut unseen =
            changes.iter().filter(|(fingerprint, _)| !item.seen_messages.contains(fingerprint));
        let first_unseen_at = unseen.next().map(|(_, message)| message.created_at);
        if !changes.is_empty() && first_unseen_at.is_none() {
            return false;
        }
        let mut description = ItemDescription::from(item);
        let request = &mut description.request;
        (request.status, request.resolution) = (FindingStatus::Open, None);
        if item.requester.is_some() {
            request.unanswered_since = request.unanswered_since.or(first_unseen_at);
        }
        self.mark_item_actionable(id, ItemChange::Reopened);
        self.record_event(id, ItemEvent::Described(description));
        self.update_observation(id, |_, observation| add_seen_messages(observation, &changes));
        true
    }

    /// Marks item `id` as updated, and reopens it with `change` if it is closed. Its current check
    /// marks become the baseline.
    fn mark_item_actionable(&mut self, id: &ItemId, change: ItemChange) {
        let Some(item) = self.items.get(id) else { return };
        let (was_open, observer) = (item.is_open(), self.observer);
        let change = if item.priority == Priority::Fyi { ItemChange::Updated } else { change };
        self.update_observation(id, |item, observation| {
            for message_ref in &mut observation.message_refs {
                // The count is not maintained while the item is closed.
                let previous_count = message_ref.baseline_check_count.filter(|_| was_open);
                message_ref.baseline_check_count = observer
                    .count_check_marks(message_ref, find_requester(item, message_ref))
                    .or(previous_count);
                if !was_open {
                    message_ref.is_active_part = message_ref.is_active_part.and(Some(false));
                }
            }
        });
        if !was_open {
            self.record_event(id, ItemEvent::Reopened(change));
        }
        self.record_event(id, ItemEvent::Updated);
    }

    fn update_part(&mut self, PartUpdate { item, message_refs, is_active }: &PartUpdate) {
        self.update_observation(item, |_, observation| {
            for own in &mut observation.message_refs {
                if message_refs.iter().any(|(source, message)| own.refers_to(source, message)) {
                    own.is_active_part = own.is_active_part.and(Some(*is_active));
                }
            }
        });
    }

    /// Updates the source name, the watchers and the requester of item `id`.
    fn refresh_observation(&mut self, id: &ItemId) {
        let observer = self.observer;
        self.update_observation(id, |item, observation| {
            let first = item.message_refs.first();
            if let Some(name) =
                first.and_then(|first| observer.fetched.get_source_name(&first.source))
            {
                name.clone_into(&mut observation.source_name);
            }
            if let Some(watchers) = observer.list_watchers(item) {
                observation.watched_by = watchers;
            }
        });
        if let Some(item) = self.items.get(id).filter(|item| item.request.requesters.is_empty())
            && let Some(requester) = observer.recover_requester(item)
        {
            let mut description = ItemDescription::from(item);
            description.request.requesters.push(requester);
            self.record_event(id, ItemEvent::Described(description));
        }
    }

    fn close_item_if_finished(&mut self, id: &ItemId, resolution: Option<&Resolution>) {
        let Some(item) = self.items.get(id) else { return };
        let reason = match resolution.filter(|_| !has_active_part(&item.message_refs)) {
            Some(resolution) => {
                let mut description = ItemDescription::from(item);
                let request = &mut description.request;
                request.resolution = Some((resolution.kind, resolution.resolved_at));
                request.first_reply_at = request.first_reply_at.or(resolution.first_reply_at);
                request.unanswered_since = None;
                self.record_event(id, ItemEvent::Described(description));
                Some(CloseReason::Resolved(resolution.evidence.url.clone()))
            }
            // A new `fyi` item is shown even if its message already has a check mark.
            None if item.opened_at == self.now && item.priority == Priority::Fyi => None,
            None => self.detect_deletion_or_check_mark(id),
        };
        let Observer { fetched, policy } = self.observer;
        let is_expired = |item: &Item| {
            let is_unshown =
                item.pending_change.is_some() && item.get_status(self.now) == ItemStatus::Open;
            !is_unshown
                && item.is_expired(policy.expire_after, self.now)
                && !item
                    .message_refs
                    .iter()
                    .any(|message_ref| fetched.is_unread(&message_ref.source))
        };
        let expiry = self.items.get(id).is_some_and(is_expired).then_some(CloseReason::Expired);
        if let Some(reason) = reason.or(expiry) {
            if matches!(reason, CloseReason::Resolved(_)) {
                self.remove_deleted_content(id);
            }
            self.record_event(id, ItemEvent::Closed(reason));
        }
    }

    /// Replaces the title if its message is deleted, and drops the requesters of deleted messages.
    fn remove_deleted_content(&mut self, id: &ItemId) {
        let fetched = self.observer.fetched;
        let Some(item) = self.items.get(id).filter(|item| !item.is_from_feed()) else { return };
        let deleted: Vec<_> =
            item.message_refs.iter().filter(|own| fetched.is_deleted(own)).collect();
        if deleted.is_empty() {
            return;
        }
        let mut description = ItemDescription::from(item);
        if item.message_refs.first().is_some_and(|first| fetched.is_deleted(first)) {
            description.title = format!("{DELETED_TITLE}, with later messages");
            description.next_step = None;
        }
        description.request.requesters.retain(|request| {
            !deleted.iter().any(|own| own.refers_to(&request.source, &request.message))
        });
        self.record_event(id, ItemEvent::Described(description));
    }

    /// Also drops the references to deleted messages, and updates the check mark baselines. If the
    /// item has several requesters, a check mark or a deletion ends only that requester's wait.
    fn detect_deletion_or_check_mark(&mut self, id: &ItemId) -> Option<CloseReason> {
        let observer = self.observer;
        let is_deleted = |message_ref: &MessageRef| observer.fetched.is_deleted(message_ref);
        let item = self.items.get(id)?;
        if item.message_refs.iter().all(is_deleted) {
            let is_entry = item.message_refs.first().is_some_and(|it| it.message.ts().is_none());
            return Some(if is_entry {
                CloseReason::RemovedFromFeed
            } else {
                CloseReason::Deleted
            });
        }
        let is_merged = item.request.requesters.len() > 1;
        self.remove_deleted_content(id);
        let mut has_check_mark = false;
        self.update_observation(id, |item, observation| {
            observation.message_refs.retain(|message_ref| !is_deleted(message_ref));
            for message_ref in &mut observation.message_refs {
                let requester = find_requester(item, message_ref);
                if let Some(count) = observer.count_check_marks(message_ref, requester)
                    && message_ref
                        .baseline_check_count
                        .replace(count)
                        .is_some_and(|old| count > old)
                {
                    has_check_mark = true;
                    message_ref.is_active_part = message_ref.is_active_part.and(Some(false));
                }
            }
            has_check_mark &= !(is_merged && has_active_part(&observation.message_refs));
        });
        has_check_mark.then_some(CloseReason::CheckMark)
    }
}

fn has_active_part(message_refs: &[MessageRef]) -> bool {
    message_refs.iter().any(|message_ref| message_ref.is_active_part == Some(true))
}

fn iter_cited_messages(item: &Item) -> impl Iterator<Item = (&SourceId, &MessageId)> {
    item.message_refs.iter().map(|message_ref| (&message_ref.source, &message_ref.message))
}

/// Maps each alert to its open item, or else to its most recently updated one.
fn index_items_by_alert_fingerprint(items: &ItemSet) -> HashMap<(SourceId, String), ItemId> {
    let mut items: Vec<_> = items.iter().collect();
    items.sort_by_key(|item| (item.is_open(), item.updated_at));
    let to_entry = |item: &Item| {
        let source = item.message_refs.first()?.source.clone();
        Some(((source, item.alert_fingerprint.clone()?), item.id.clone()))
    };
    items.into_iter().filter_map(to_entry).collect()
}

fn compute_item_id(first: &Evidence, request_index: usize) -> ItemId {
    let message = match &first.message {
        MessageId::Slack { ts, .. } => ts.to_string(),
        MessageId::Entry(id) => id.clone(),
    };
    ItemId(compute_fingerprint(&[first.source.as_str(), &message, &request_index.to_string()]))
}

fn describe_finding(finding: &Finding) -> ItemDescription {
    let normalize_field =
        |text: &str| truncate_with_ellipsis(&to_single_line(text), MAX_FIELD_CHARS);
    let normalize_optional_field = |text: &Option<String>| {
        text.as_deref().map(normalize_field).filter(|text| !text.is_empty())
    };
    ItemDescription {
        priority: finding.priority,
        title: normalize_field(&finding.title),
        next_step: normalize_optional_field(&finding.next_step),
        owner: normalize_optional_field(&finding.owner),
        runbook: normalize_optional_field(&finding.runbook),
        requester: finding.requester.clone(),
        alert_fingerprint: finding.alert_fingerprint.clone(),
        since: finding.since,
        request: finding.into(),
    }
}

/// Returns the description of `item` after `finding`.
fn merge_description(item: &Item, finding: &Finding) -> ItemDescription {
    let (old, mut new) = (ItemDescription::from(item), describe_finding(finding));
    if item.is_open() {
        new.since = new.since.min(old.since);
        new.request = RequestState::merge_update(old.request, new.request);
        // The model has not confirmed a possible miss, and a promise or question does not lower the
        // priority.
        if finding.is_possible_miss || finding.status != FindingStatus::Open {
            new.priority = new.priority.min(old.priority);
        }
        if finding.is_possible_miss {
            new.title = old.title;
        }
    }
    ItemDescription {
        next_step: new.next_step.or(old.next_step),
        owner: new.owner.or(old.owner),
        runbook: new.runbook.or(old.runbook),
        requester: old.requester.or(new.requester),
        alert_fingerprint: old.alert_fingerprint.or(new.alert_fingerprint),
        ..new
    }
}
