//! Builds the headline (the counts of actionable items) and the period line.

use jiff::Timestamp;

use super::data::{Digest, Scope};
use super::line::{Line, sanitize_line};
use super::rows::is_long_wait;
use crate::delivery::MAX_NAME_BYTES;
use crate::finding::Priority;
use crate::item::{Item, ItemSet, ItemStatus};
use crate::source::FetchStatus;
use crate::text::format_count;

const DATE_TIME_FORMAT: &str = "%a %-d %b %H:%M";
const STATE_LOSS_NOTE: &str =
    ". The stored state was missing, so open items of earlier digests are not carried.";

impl Digest {
    /// Whether there is at least one source, all were fully fetched and no earlier item is missing,
    /// which the "nothing needs a person" headline requires.
    pub(super) fn is_complete(&self) -> bool {
        !self.sources.is_empty()
            && self.count_incomplete_sources() == 0
            && !self.header.follows_state_loss
    }

    fn count_incomplete_sources(&self) -> usize {
        self.sources.iter().filter(|stats| stats.fetch_status != FetchStatus::Read).count()
    }
}

pub(super) fn build_name_line(digest: &Digest) -> Line {
    Line::default().append_strong_text(sanitize_line(&digest.header.name, MAX_NAME_BYTES))
}

/// Returns "nothing needs a person" only if every source was read, no item is left in any status,
/// and none has just expired.
pub(super) fn build_headline(digest: &Digest, current_items: &ItemSet) -> Line {
    let items: Vec<_> =
        digest.entries.iter().map(|entry| current_items.overlay_status(&entry.item)).collect();
    let filter_items_by_status = |status| {
        items
            .iter()
            .filter(move |item| item.is_actionable() && item.get_status(digest.now) == status)
    };
    let (misses, open): (Vec<_>, Vec<_>) =
        filter_items_by_status(ItemStatus::Open).partition(|item| item.request.is_possible_miss);
    let miss_count = misses.len() + digest.possible_misses.len();
    let miss_text = format!("{} may need a person", format_count(miss_count, "message"));
    let incomplete_count = digest.count_incomplete_sources();
    let incomplete_text = format!("{} not fully read", format_count(incomplete_count, "source"));
    let line = build_name_line(digest).append_text(": ");

    let own_count = items.iter().filter(|item| item.is_actionable()).count();
    if digest.scope == Scope::Assigned {
        let line = line.append_strong_text(format!("you have {}", format_count(own_count, "item")));
        return match incomplete_count {
            0 => line,
            _ => line.append_text(format!(", and {incomplete_text}")),
        };
    }
    if !open.is_empty() || miss_count > 0 {
        let line = match (open.is_empty(), miss_count) {
            (true, _) => line.append_strong_text(miss_text),
            (false, 0) => append_open_counts(line, &open, digest.now),
            (false, _) => {
                append_open_counts(line, &open, digest.now).append_text(format!(", {miss_text}"))
            }
        };
        return if incomplete_count > 0 {
            line.append_text(format!(", and {incomplete_text}"))
        } else {
            line
        };
    }
    if digest.sources.iter().all(|stats| matches!(stats.fetch_status, FetchStatus::Unread { .. })) {
        return line.append_strong_text("nothing could be read");
    } else if !digest.is_complete() {
        let cause = if incomplete_count > 0 { &incomplete_text } else { "earlier items are lost" };
        return line.append_strong_text(cause).append_text(", so something may be waiting");
    }
    let expired_count =
        digest.closed.iter().chain(&items).filter(|item| item.has_expired()).count();
    let counts = [
        (expired_count, "expired unhandled"),
        (filter_items_by_status(ItemStatus::Promised).count(), "promised and not yet due"),
        (filter_items_by_status(ItemStatus::Snoozed).count(), "snoozed"),
        (filter_items_by_status(ItemStatus::WaitingOnRequester).count(), "waiting on a requester"),
    ];
    let remaining: Vec<_> = (counts.into_iter().filter(|(count, _)| *count > 0))
        .map(|(count, status)| format!("{} {status}", format_count(count, "item")))
        .collect();
    line.append_text(match digest.scope {
        _ if !remaining.is_empty() => remaining.join(", "),
        Scope::Period => "nothing new in this period, but earlier items may be open".into(),
        _ => "nothing needs a person".into(),
    })
}

fn append_open_counts(line: Line, open: &[&Item], now: Timestamp) -> Line {
    let verb = if open.len() == 1 { "needs" } else { "need" };
    let urgent = match open.iter().filter(|item| item.priority == Priority::Urgent).count() {
        0 => String::new(),
        urgent_count => format!("{urgent_count} urgent, "),
    };
    let new_count = open.iter().filter(|item| item.is_new()).count();
    let changes =
        match (new_count, open.iter().filter(|item| item.pending_change.is_some()).count()) {
            (0, 0) => "none new".to_owned(),
            (0, updated_count) => format!("{updated_count} updated"),
            _ => format!("{new_count} new"),
        };
    let long_waits = match open.iter().filter(|item| is_long_wait(item, now)).count() {
        0 => String::new(),
        wait_count => format!(", {} over a day old", format_count(wait_count, "customer request")),
    };
    line.append_strong_text(format!("{} {verb} a person", format_count(open.len(), "item")))
        .append_text(format!(" ({urgent}{changes}{long_waits})"))
}

pub(super) fn build_period_line(digest: &Digest) -> Line {
    let header = &digest.header;
    let format_time =
        |time: Timestamp, format: &str| digest.to_local_time(time).strftime(format).to_string();
    let same_day = format_time(header.since, "%F") == format_time(header.until, "%F");
    let period = format!(
        "{} to {} {}",
        format_time(header.since, DATE_TIME_FORMAT),
        format_time(header.until, if same_day { "%H:%M" } else { DATE_TIME_FORMAT }),
        format_time(header.until, "%Z"),
    );
    let line = Line::new(match header.missed_slot {
        Some(slot) => {
            format!("Late: was due {}. Covers {period}", format_time(slot, DATE_TIME_FORMAT))
        }
        None => period,
    });
    if header.follows_state_loss { line.append_text(STATE_LOSS_NOTE) } else { line }
}
