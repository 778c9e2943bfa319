//! The alerts and reminders that an item causes, each with its due time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::finding::{FindingStatus, Priority};
use crate::id::{ItemId, SourceId, UserId, compute_fingerprint};
use crate::item::Item;
use crate::policy::Policy;

/// An item that reopens within this period after it closed updates its alert and mentions nobody.
const FLAP_PERIOD: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mention {
    User(UserId),
    /// Holds the id of a user group.
    Group(String),
}

/// Ordered by precedence for the limited posts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Alert,
    Reminder,
    Escalation,
    OverduePromise,
    SnoozeEnded,
}

/// This is a stored format, and holds no message text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Identifies the cause, so that every replica and restart derives the same value.
    pub id: String,
    pub kind: NoticeKind,
    pub item: ItemId,
    pub due_at: Timestamp,
    /// The working time without a reply, for a reminder or an escalation.
    pub waited: Option<SignedDuration>,
    /// Mentioned instead of `notify`.
    pub assignees: Vec<UserId>,
    /// The run whose record has a quote for the item.
    pub run_id: Option<String>,
    /// When the item of an alert last closed.
    pub(super) closed_at: Option<Timestamp>,
}

impl Notice {
    /// Whether `item` has reopened as a new incident since this alert.
    pub(super) fn is_superseded(&self, item: &Item) -> bool {
        self.closed_at.is_some_and(|time| item.opened_at.duration_since(time) > FLAP_PERIOD)
    }
}

pub struct WatchPolicy {
    pub policy: Policy,
    /// Earlier waits cause no notice.
    pub enabled_at: Timestamp,
    /// Has an entry for each watched source. `None` if it has no reply target.
    pub reply_targets: BTreeMap<SourceId, Option<SignedDuration>>,
    pub has_escalation: bool,
}

impl WatchPolicy {
    /// Returns the due and future notices of `item`. `last_alert` is its latest recorded alert.
    pub(super) fn list_notices(&self, item: &Item, last_alert: Option<&Notice>) -> Vec<Notice> {
        let is_watched = item.sources.iter().all(|source| self.reply_targets.contains_key(source));
        if !item.is_actionable() || !is_watched {
            return Vec::new();
        }
        let hours = &self.policy.working_hours;
        let build_notice = |kind: NoticeKind, cause: &str, due_at: Timestamp| Notice {
            id: format!("{kind}/{cause}"),
            kind,
            item: item.id.clone(),
            due_at: item
                .snoozed_until
                .map_or(due_at, |until| due_at.max(self.defer_to_working_time(until))),
            waited: None,
            assignees: item.iter_assignees().map(|assignee| assignee.id.clone()).collect(),
            run_id: item.watch.run_id.clone(),
            closed_at: None,
        };
        let format_cause = |time: Timestamp| format!("{}/{}", item.id, time.as_second());
        let has_new_activity = item.since >= self.enabled_at
            || (item.watch.run_id.is_some() && item.updated_at >= self.enabled_at);
        let mut notices = Vec::new();

        let is_new_alert =
            has_new_activity || item.overrides.priority_chosen_at >= Some(self.enabled_at);
        if is_new_alert && item.priority == Priority::Urgent && !item.request.is_possible_miss {
            let start = if last_alert.is_some() { item.opened_at } else { item.since };
            let mut alert =
                build_notice(NoticeKind::Alert, &format_cause(start), Timestamp::UNIX_EPOCH);
            if let Some(last) = last_alert.filter(|last| !last.is_superseded(item)) {
                alert.id.clone_from(&last.id);
            }
            notices.push(Notice { assignees: Vec::new(), ..alert });
        }
        if let Some(start) = item.get_reply_clock_start().filter(|start| *start >= self.enabled_at)
            && let Some(target) = self.find_reply_target(item)
            && let Some(first) = item.message_refs.first()
        {
            // Several items may cite one wait, so the id names the message and not the item.
            let cause = compute_fingerprint(&[first.source.as_str(), &start.to_string()]);
            let escalation = self.has_escalation.then_some((NoticeKind::Escalation, target * 2));
            for (kind, waited) in [(NoticeKind::Reminder, target)].into_iter().chain(escalation) {
                let notice = build_notice(kind, &cause, hours.add_working_time(start, waited));
                notices.push(Notice { waited: Some(waited), ..notice });
            }
        }
        if let FindingStatus::Promised { due_at, promised_by } = &item.request.status
            && has_new_activity
        {
            let (cause, due_at) = (format_cause(*due_at), self.defer_to_working_time(*due_at));
            let mut notice = build_notice(NoticeKind::OverduePromise, &cause, due_at);
            if self.policy.responders.as_ref().is_some_and(|team| team.contains(promised_by)) {
                notice.assignees = vec![promised_by.clone()];
            }
            notices.push(notice);
        }
        if let Some(until) = item.snoozed_until.filter(|until| *until >= self.enabled_at)
            && (item.priority == Priority::Urgent || item.request.status.is_open_at(until))
        {
            notices.push(build_notice(NoticeKind::SnoozeEnded, &format_cause(until), until));
        }
        notices
    }

    /// Returns the shortest target of the sources in which a requester waits.
    fn find_reply_target(&self, item: &Item) -> Option<SignedDuration> {
        let first = item.message_refs.first().filter(|_| item.request.requesters.is_empty());
        let sources = item.iter_waiting_requesters().map(|requester| &requester.source);
        let sources = sources.chain(first.map(|first| &first.source));
        sources.filter_map(|source| *self.reply_targets.get(source)?).min()
    }

    fn defer_to_working_time(&self, time: Timestamp) -> Timestamp {
        let hours = &self.policy.working_hours;
        match hours.is_working_time(time) {
            true => time,
            false => hours.add_working_time(time, SignedDuration::from_secs(1)),
        }
    }
}
