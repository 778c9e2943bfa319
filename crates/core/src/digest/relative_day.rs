//! Replaces words such as "today" in an item's text once they no longer mean the same date.

use std::sync::LazyLock;

use jiff::{ToSpan, ZonedDateTime};
use regex::{Captures, Regex};

use crate::item::Item;
use crate::text::compile_regex;

static RELATIVE_DAY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)\b(?:today|tomorrow|yesterday|tonight|this (morning|afternoon|evening))\b")
});

/// Returns `item` with dates in its title and next step. If its messages are of several days, the
/// text may derive from any of them, so it is only marked with the latest.
pub(super) fn resolve_relative_days(item: &Item, now: &ZonedDateTime) -> Item {
    let mut item = item.clone();
    let times = item
        .message_refs
        .iter()
        .map(|own| own.message.ts().map_or(item.since, |ts| ts.to_timestamp()));
    let dates: Vec<_> =
        times.map(|time| time.to_zoned_datetime(now.time_zone().clone()).date()).collect();
    let Some(written_on) = dates.iter().copied().max().filter(|date| *date != now.date()) else {
        return item;
    };
    let is_ambiguous = dates.iter().any(|date| *date != written_on);
    let format_date =
        |offset: i64| written_on.saturating_add(offset.days()).strftime("%a %-d %b").to_string();
    let replace_day =
        |captures: &Captures| match (captures[0].to_lowercase().as_str(), captures.get(1)) {
            _ if is_ambiguous => format!("{} (as of {} or earlier)", &captures[0], format_date(0)),
            (_, Some(part_of_day)) => format!("{} {}", format_date(0), part_of_day.as_str()),
            ("tonight", _) => format!("{} night", format_date(0)),
            ("tomorrow", _) => format_date(1),
            ("yesterday", _) => format_date(-1),
            _ => format_date(0),
        };
    for text in [&mut item.title].into_iter().chain(&mut item.next_step) {
        *text = RELATIVE_DAY.replace_all(text, replace_day).into_owned();
    }
    item
}
