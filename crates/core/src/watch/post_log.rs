//! The posts of one digest's watch, and the limit on their rate.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::notice::{Mention, Notice, NoticeKind, WatchPolicy};
use crate::id::{ChannelId, Ts};
use crate::item::{Item, ItemSet};

/// Further notices in `RATE_WINDOW` are listed in an overflow post, which mentions nobody.
pub const MAX_POSTS_PER_WINDOW: usize = 5;
const RATE_WINDOW: SignedDuration = SignedDuration::from_mins(10);

/// This is a stored format, and holds no message text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PostLog {
    /// Oldest first.
    pub posts: Vec<WatchPost>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchPost {
    /// The value of its `DeliveryTrigger::Watch`.
    pub id: String,
    pub is_overflow: bool,
    /// One, unless `is_overflow`.
    pub notices: Vec<Notice>,
    pub mentions: Vec<Mention>,
    pub created_at: Timestamp,
    /// Set once Slack has or may have the post.
    pub sent_at: Option<Timestamp>,
    /// Set once Slack has confirmed the post.
    pub message: Option<(ChannelId, Ts)>,
    pub rendered: Option<RenderedState>,
    /// Whether the unconfirmed post was recorded in the ledger and reported to the owners.
    pub is_reported: bool,
}

/// The state of the post as last rendered in Slack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenderedState {
    pub fingerprint: String,
    /// Whether it shows that none of its notices applies. It is then updated only if one does.
    pub has_ended: bool,
}

impl WatchPost {
    /// Iterates over the notices that still apply. `due_ids` has the id of each due notice. An
    /// alert applies until its item closes, even if it is snoozed or no longer urgent.
    pub fn iter_active_notices<'a>(
        &'a self,
        items: &'a ItemSet,
        due_ids: &'a HashSet<String>,
    ) -> impl Iterator<Item = (&'a Notice, &'a Item)> {
        let with_items =
            self.notices.iter().filter_map(|notice| Some((notice, items.get(&notice.item)?)));
        with_items.filter(|(notice, item)| match notice.kind {
            NoticeKind::Alert => item.is_open() && !notice.is_superseded(item),
            _ => due_ids.contains(&notice.id),
        })
    }

    fn is_alert(&self) -> bool {
        !self.is_overflow && self.notices.iter().any(|notice| notice.kind == NoticeKind::Alert)
    }
}

impl PostLog {
    /// Returns the due and future notices of `items`, posted or not, by kind and then due time.
    pub fn list_notices(&self, items: &ItemSet, policy: &WatchPolicy) -> Vec<Notice> {
        let (mut last_alerts, mut post_times) = (HashMap::new(), HashMap::new());
        for (post, notice) in self.iter_notices() {
            post_times.insert(&notice.id, post.created_at);
            if notice.kind == NoticeKind::Alert {
                last_alerts.insert(&notice.item, notice);
            }
        }
        let mut notices = Vec::new();
        for item in items.iter() {
            let mut item_notices = policy.list_notices(item, last_alerts.get(&item.id).copied());
            // `SnoozeEnded` is redundant if another notice was deferred to the end of the snooze.
            if let [others @ .., last] = &item_notices[..]
                && last.kind == NoticeKind::SnoozeEnded
                && others.iter().any(|other| {
                    other.due_at == last.due_at
                        && post_times.get(&other.id).is_none_or(|time| *time >= last.due_at)
                })
            {
                item_notices.pop();
            }
            notices.extend(item_notices);
        }
        notices.sort_by_key(|notice| (notice.kind, notice.due_at));
        let mut ids = HashSet::new();
        notices.retain(|notice| ids.insert(notice.id.clone()));
        notices
    }

    /// Returns those of `due` that no sent post covers.
    pub fn list_unsent_notices(&self, due: &[Notice], now: Timestamp) -> Vec<Notice> {
        let covered = self.collect_covered_ids(now, |post| post.sent_at.is_some());
        due.iter().filter(|notice| !covered.contains(&notice.id)).cloned().collect()
    }

    /// Assigns each of `confirmed` to a post, unless it has one. `due_ids` has the id of each due
    /// notice.
    pub fn assign_posts(
        &mut self,
        confirmed: &[Notice],
        due_ids: &HashSet<String>,
        list_mentions: impl Fn(&Notice) -> Vec<Mention>,
        now: Timestamp,
    ) {
        let covered = self.collect_covered_ids(now, |_| true);
        let listed: HashSet<_> = self.iter_notices().map(|(_, notice)| notice.id.clone()).collect();
        let is_queued = |post: &&WatchPost| {
            !post.is_overflow
                && post.sent_at.is_none()
                && post.notices.iter().any(|notice| due_ids.contains(&notice.id))
        };
        let mut post_count =
            self.count_recent_posts(now) + self.posts.iter().filter(is_queued).count();
        let mut has_promoted = false;
        for notice in confirmed.iter().filter(|notice| !covered.contains(&notice.id)) {
            let has_capacity = post_count < MAX_POSTS_PER_WINDOW;
            if listed.contains(&notice.id)
                && (!has_capacity || std::mem::replace(&mut has_promoted, true))
            {
                continue;
            }
            let can_append = |post: &&mut WatchPost| {
                post.is_overflow && is_within_window(post.created_at, now) && !post.is_reported
            };
            let post = WatchPost {
                notices: vec![notice.clone()],
                created_at: now,
                ..WatchPost::default()
            };
            if has_capacity {
                post_count += 1;
                self.posts.push(WatchPost {
                    id: notice.id.clone(),
                    mentions: list_mentions(notice),
                    ..post
                });
            } else if let Some(overflow) = self.posts.iter_mut().rfind(can_append) {
                overflow.notices.push(notice.clone());
            } else {
                self.posts.push(WatchPost {
                    id: format!("overflow/{}", notice.id),
                    is_overflow: true,
                    ..post
                });
            }
        }
    }

    /// Records when alerted items closed, and removes the notices of items that no longer exist.
    pub fn synchronize_items(&mut self, items: &ItemSet, now: Timestamp) {
        for post in &mut self.posts {
            let is_recent =
                !post.is_overflow && post.sent_at.is_some_and(|time| is_within_window(time, now));
            post.notices.retain_mut(|notice| {
                let Some(item) = items.get(&notice.item) else { return is_recent };
                if notice.kind == NoticeKind::Alert && !notice.is_superseded(item) {
                    notice.closed_at = item.get_close_time().or(notice.closed_at);
                }
                true
            });
        }
        self.posts.retain(|post| !post.notices.is_empty());
    }

    /// Makes the next run update the post that is `message`, although its item has not changed.
    pub fn invalidate_post(&mut self, message: &(ChannelId, Ts)) {
        let post = self.posts.iter_mut().find(|post| post.message.as_ref() == Some(message));
        post.into_iter().for_each(|post| post.rendered = None);
    }

    /// Counts the posts that count towards `MAX_POSTS_PER_WINDOW`.
    pub fn count_recent_posts(&self, now: Timestamp) -> usize {
        let send_times =
            self.posts.iter().filter(|post| !post.is_overflow).filter_map(|post| post.sent_at);
        send_times.filter(|time| is_within_window(*time, now)).count()
    }

    /// An overflow post does not cover an alert if reminders alone reached the limit, and the limit
    /// allows a post again. Otherwise nobody would be mentioned for that incident.
    fn collect_covered_ids(
        &self,
        now: Timestamp,
        is_counted: fn(&WatchPost) -> bool,
    ) -> HashSet<String> {
        let last_alert_at = self
            .posts
            .iter()
            .rfind(|post| post.is_alert() && is_counted(post))
            .map(|post| post.created_at);
        let has_capacity = self.count_recent_posts(now) < MAX_POSTS_PER_WINDOW;
        let needs_own_post = |post: &WatchPost, notice: &Notice| {
            post.is_overflow
                && notice.kind == NoticeKind::Alert
                && has_capacity
                && last_alert_at < Some(post.created_at - RATE_WINDOW)
        };
        (self.iter_notices())
            .filter(|(post, notice)| is_counted(post) && !needs_own_post(post, notice))
            .map(|(_, notice)| notice.id.clone())
            .collect()
    }

    fn iter_notices(&self) -> impl Iterator<Item = (&WatchPost, &Notice)> {
        self.posts.iter().flat_map(|post| post.notices.iter().map(move |notice| (post, notice)))
    }
}

/// `time` may be after `now` if the clock moved backwards.
fn is_within_window(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time).abs() < RATE_WINDOW
}
