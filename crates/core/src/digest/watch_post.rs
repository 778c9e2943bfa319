//! The text of an alert, a reminder and their overflow post.

use std::collections::HashSet;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::line::{Line, Style, sanitize_line};
use super::rows::{
    MAX_NAME_CHARS, SEPARATOR, build_next_step_line, build_status_line, build_title_line,
    format_local_time, format_source_name, repeats_title,
};
use super::section::{MenuOptions, RowActions};
use crate::access::Visible;
use crate::finding::{MAX_QUOTE_CHARS, Priority, Requester};
use crate::id::ItemId;
use crate::item::{CloseReason, Item, ItemSet, ItemState};
use crate::text::format_count;
use crate::watch::{MAX_POSTS_PER_WINDOW, Notice, NoticeKind, WatchPost};

const MAX_OVERFLOW_ROWS: usize = 15;
const MAX_REPORT_LINKS: usize = 10;

/// Shows clock times and not ages, so that it changes only when an item does.
#[derive(Debug)]
pub struct WatchPostView {
    pub headline: Line,
    pub lines: Vec<Line>,
    /// `None` for an overflow post.
    pub item: Option<(ItemId, RowActions, MenuOptions)>,
    /// Whether none of the post's notices applies any longer.
    pub has_ended: bool,
}

impl WatchPostView {
    /// `due_ids` has the id of each due notice. Returns `None` if no item of `post` is in `items`.
    pub fn new(
        post: &WatchPost,
        items: &Visible<ItemSet>,
        due_ids: &HashSet<String>,
        zone: &TimeZone,
        now: Timestamp,
    ) -> Option<Self> {
        let active: Vec<_> = post.iter_active_notices(items, due_ids).collect();
        let (notice, item) =
            post.notices.iter().find_map(|notice| Some((notice, items.get(&notice.item)?)))?;
        if post.is_overflow {
            return Some(Self::from_overflow(active));
        }
        let is_active = !active.is_empty();
        let title =
            build_title_line(item, Style::Strong, item.get_url().filter(|_| !is_deleted(item)));
        let local_now = now.to_zoned_datetime(zone.clone());
        let mut lines = vec![build_details_line(notice, item, &local_now)];
        lines.extend(build_next_step_line(item).filter(|_| is_active));
        lines.extend(build_status_line(item, &local_now));
        let actions = match () {
            () if is_active => RowActions::Triage,
            () if item.is_marked_done() => RowActions::Undo,
            () => RowActions::None,
        };
        Some(Self {
            headline: Line::new(format!("{}: ", format_label(notice, item, is_active, now)))
                .append_line(title),
            lines,
            item: Some((item.id.clone(), actions, item.into())),
            has_ended: !is_active,
        })
    }

    /// Adds `quote`, unless it repeats the title, as it does for rule-based titles.
    pub fn add_quote(&mut self, quote: &str) {
        let quote = sanitize_line(quote, MAX_QUOTE_CHARS);
        if !self.headline.spans.iter().any(|span| repeats_title(&quote, &span.text)) {
            self.lines.insert(1, Line { is_quote: true, ..Line::new(quote) });
        }
    }

    fn from_overflow(mut active: Vec<(&Notice, &Item)>) -> Self {
        active.sort_by_key(|(notice, _)| notice.kind);
        let mut item_ids = HashSet::new();
        active.retain(|(_, item)| item_ids.insert(&item.id));
        let build_row = |(notice, item): &(&Notice, &Item)| {
            Line::new(format!("• {}: ", format_active_label(notice, item)))
                .append_line(build_title_line(item, Style::Plain, item.get_url()))
                .join_lines(SEPARATOR, [Line::new(format_source_name(&item.source_name))])
        };
        let mut lines: Vec<_> = active.iter().take(MAX_OVERFLOW_ROWS).map(build_row).collect();
        if active.len() > lines.len() {
            lines.push(Line::new(format!(
                "and {} more, which /triage lists",
                active.len() - lines.len()
            )));
        }
        let headline = match active.len() {
            0 => "The alerts and reminders that were listed here have ended".to_owned(),
            count => format!(
                "{}, listed here after {MAX_POSTS_PER_WINDOW} posts in ten minutes",
                format_count(count, "more item")
            ),
        };
        Self {
            headline: Line::default().append_strong_text(headline),
            lines,
            item: None,
            has_ended: active.is_empty(),
        }
    }
}

fn is_deleted(item: &Item) -> bool {
    matches!(item.state, ItemState::Closed { reason: CloseReason::Deleted, .. })
}

fn format_label(notice: &Notice, item: &Item, is_active: bool, now: Timestamp) -> String {
    match notice.kind {
        _ if is_active => return format_active_label(notice, item),
        _ if item.has_expired() => "Expired",
        _ if item.is_dismissed() => "Dismissed",
        _ if item.is_muted() => "Muted",
        NoticeKind::Alert if !is_deleted(item) => "Resolved",
        _ if !item.is_open() => "Closed",
        _ if item.is_snoozed(now) => "Snoozed",
        NoticeKind::Reminder | NoticeKind::Escalation => "Replied",
        _ => "Followed up",
    }
    .to_owned()
}

fn format_active_label(notice: &Notice, item: &Item) -> String {
    let waited = notice.waited.unwrap_or_default();
    match notice.kind {
        NoticeKind::Alert if item.priority == Priority::Urgent => "🚨 Urgent".into(),
        NoticeKind::Alert => "No longer urgent".into(),
        NoticeKind::Reminder => format!("⏰ No reply within {waited:#}"),
        NoticeKind::Escalation => format!("🔺 Escalated, no reply within {waited:#}"),
        NoticeKind::OverduePromise => "⏰ Promise overdue".into(),
        NoticeKind::SnoozeEnded => "⏰ Snooze ended".into(),
    }
}

fn build_details_line(notice: &Notice, item: &Item, now: &ZonedDateTime) -> Line {
    let format_time = |time| format_local_time(time, now);
    let time = match item.request.get_due_time() {
        Some(due_at) if notice.kind == NoticeKind::OverduePromise => {
            format!("was due {}", format_time(due_at))
        }
        _ => format!(
            "since {}",
            format_time(
                item.get_reply_clock_start()
                    .filter(|_| notice.waited.is_some())
                    .unwrap_or(item.since)
            )
        ),
    };
    let mut parts = vec![Line::new(format_source_name(&item.source_name)), Line::new(time)];
    let waiting: Vec<_> = item.iter_waiting_requesters().filter(|_| item.is_open()).collect();
    match (&item.request.requesters[..], &waiting[..]) {
        ([], _) | ([_], []) => {}
        ([only], _) => {
            parts.push(Line::new(format!("from {}", sanitize_line(&only.name, MAX_NAME_CHARS))));
        }
        (all, _) => parts.extend([
            Line::new(format_count(all.len(), "report")),
            match waiting.is_empty() {
                true => build_report_links("from ", &all.iter().collect::<Vec<_>>()),
                false => build_report_links("waiting: ", &waiting),
            },
        ]),
    }
    Line::default().join_lines(SEPARATOR, parts)
}

/// Links the names of the first `MAX_REPORT_LINKS` of `requesters` to their messages.
fn build_report_links(prefix: &str, requesters: &[&Requester]) -> Line {
    let (listed, omitted) = requesters.split_at(requesters.len().min(MAX_REPORT_LINKS));
    let links = listed.iter().map(|requester| {
        Line::default().append_link(sanitize_line(&requester.name, MAX_NAME_CHARS), &requester.url)
    });
    let rest = (!omitted.is_empty()).then(|| Line::new(format!("{} more", omitted.len())));
    Line::new(prefix).append_line(Line::default().join_lines(", ", links.chain(rest)))
}
