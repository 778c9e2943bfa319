//! The view model of a digest: its text in display order, before it is split into messages.

use super::data::{Digest, DigestEntry, Scope};
use super::line::Line;
use super::section::{Row, RowActions, Section};
use super::{footer, headline, rows};
use crate::finding::Priority;
use crate::item::{ItemSet, ItemStatus};
use crate::text::format_count;

/// Unchanged items beyond this limit are only counted, so that they cannot displace new items.
pub const MAX_CARRIED_ROWS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct DigestView {
    pub headline: Line,
    /// The covered period. `None` for an empty digest, which consists of the headline only.
    pub period: Option<Line>,
    pub rows: Vec<Row>,
    /// Always included in the first message, even if rows overflow.
    pub footer: Vec<Line>,
    /// Footer lines that exceed the footer's limits.
    pub appendix: Vec<Row>,
}

impl DigestView {
    /// Returns the push notification text: the headline and the highest-priority title, without
    /// styles or links.
    pub fn build_notification(&self) -> Line {
        let headline = self
            .headline
            .spans
            .iter()
            .fold(Line::default(), |line, span| line.append_text(&span.text));
        let first = self.rows.first().filter(|row| {
            matches!(row.section, Section::Urgent | Section::Action | Section::LongWait)
        });
        match first.and_then(|row| row.lines.first()?.spans.first()) {
            Some(title) => headline.append_text(". First: ").append_text(&title.text),
            None => headline,
        }
    }
}

/// The location of the items that did not fit in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverflowLocation {
    InThread,
    Below,
    NextDigest,
    NotShown,
}

impl OverflowLocation {
    pub fn to_line(self, item_count: usize) -> Line {
        let items = format_count(item_count, "more item");
        Line::new(match self {
            Self::InThread => format!("{items} in the thread."),
            Self::Below => format!("{items} below."),
            Self::NextDigest => format!("{items} did not fit, and will wait for the next digest."),
            Self::NotShown => format!("{items} did not fit. Ask for fewer channels or less time."),
        })
    }
}

impl Digest {
    /// `current_items` affects the headline and row statuses, but never which rows are included.
    pub fn build_view(&self, current_items: &ItemSet) -> DigestView {
        let mut rows = self.build_open_rows(current_items);
        rows.extend(
            self.closed
                .iter()
                .map(|item| rows::build_closed_row(item, &self.to_local_time(self.now))),
        );
        rows.sort_by_key(|row| row.section);
        let (headline, period) =
            (headline::build_headline(self, current_items), headline::build_period_line(self));
        let (footer, appendix) = footer::build_footer(self);
        if rows.is_empty() && self.possible_misses.is_empty() && self.is_complete() {
            let sentences = [period.append_text(".")].into_iter().chain(footer);
            let headline = headline.append_text(".").join_lines(" ", sentences);
            return DigestView { headline, period: None, rows, footer: Vec::new(), appendix };
        }
        DigestView { headline, period: Some(period), rows, footer, appendix }
    }

    /// Returns the first line of a continuation message.
    pub fn build_continuation_line(&self) -> Line {
        headline::build_name_line(self).append_text(", continued")
    }

    fn build_open_rows(&self, current_items: &ItemSet) -> Vec<Row> {
        let (mut rows, mut carried_count, mut summarized, mut deferred) =
            (Vec::new(), 0, Vec::new(), Vec::new());
        let now = &self.to_local_time(self.now);
        let (changed, unchanged): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|entry| entry.item.pending_change.is_some());
        for DigestEntry { item, evidence } in changed.into_iter().chain(unchanged) {
            let status = item.get_status(self.now);
            let is_summarized = self.scope == Scope::Scheduled
                && (item.is_stale(self.now) || carried_count == MAX_CARRIED_ROWS);
            let mut row = if status != ItemStatus::Open {
                if !matches!(self.scope, Scope::Assigned | Scope::CatchUp) {
                    deferred.push(status);
                    continue;
                }
                Row { section: Section::Deferred, ..Row::from_item(item, now) }
            } else if item.request.is_possible_miss {
                rows::build_possible_miss_row(item, evidence, now)
            } else if self.scope == Scope::CatchUp {
                let is_recent = item.since >= self.header.since;
                let section = if is_recent { Section::Opened } else { Section::Carried };
                Row { section, ..Row::from_item(item, now) }
            } else if item.pending_change.is_some() {
                rows::build_changed_row(item, evidence, now)
            } else if is_summarized {
                summarized.push(item);
                continue;
            } else {
                carried_count += 1;
                rows::build_carried_row(item, now)
            };
            if row.actions == RowActions::Triage {
                let current = current_items.overlay_status(item);
                (row.actions, row.menu) = ((&current).into(), (&current).into());
                let priority =
                    (current.is_open() && current.priority != item.priority).then(|| {
                        Line::new(if row.menu.is_urgent {
                            "🔴 now urgent"
                        } else {
                            "no longer urgent"
                        })
                    });
                let parts = rows::build_status_line(&current, now).into_iter().chain(priority);
                row.status = Some(Line::default().join_lines(rows::SEPARATOR, parts))
                    .filter(|line| !line.spans.is_empty());
            }
            rows.push(Row { summary: rows::build_row_summary(item, now), ..row });
        }
        let urgent = summarized.iter().filter(|item| item.priority == Priority::Urgent).count();
        let oldest = summarized.iter().map(|item| item.since).min();
        let summarized = oldest.map(|since| {
            let urgent = if urgent > 0 { format!(" ({urgent} urgent)") } else { String::new() };
            let (items, age) =
                (format_count(summarized.len(), "older item"), rows::format_age(since, self.now));
            let links = Line::default()
                .join_lines(rows::SEPARATOR, rows::build_summary_links(&summarized, now));
            Line::new(format!("{items}{urgent} with no activity, waiting up to {age}: "))
                .append_line(links)
        });
        // A scheduled digest does not mention promises and questions to requesters until they are due.
        let is_counted = |status| status == ItemStatus::Snoozed || self.scope == Scope::Open;
        let labels = [
            (ItemStatus::Snoozed, "snoozed"),
            (ItemStatus::Promised, "promised and not yet due"),
            (ItemStatus::WaitingOnRequester, "waiting on a requester"),
        ];
        let deferred = labels.into_iter().filter_map(|(status, label)| {
            let count = deferred.iter().filter(|other| **other == status).count();
            (count > 0 && is_counted(status))
                .then(|| Line::new(format!("{} {label}.", format_count(count, "item"))))
        });
        let counts = Line::default().join_lines(" ", deferred.chain(summarized));
        rows.extend((!counts.spans.is_empty()).then(|| Row::from_line(Section::Carried, counts)));
        rows
    }
}
