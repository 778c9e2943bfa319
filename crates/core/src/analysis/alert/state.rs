//! Determines an alert's state: from its attachment color or leading emoji, else from words.

use std::sync::LazyLock;

use regex::Regex;

use super::layout::{Layout, extract_title};
use super::pattern::compile_pattern;
use super::state_words::{self, AlertState};
use crate::message::StatusColor;

const GREEN_MARKERS: &str = ":(?:large_green_(?:circle|square)|green_(?:circle|heart)|white_check_mark|heavy_check_mark):|[🟢🟩✅💚✔]";
const YELLOW_MARKERS: &str =
    ":(?:large_(?:yellow|orange)_(?:circle|square|diamond)|warning):|[🟡🟠🟨🟧⚠]";
const RED_MARKERS: &str = ":(?:red_circle|large_red_square|x|no_entry|broken_heart):|[🔴🟥❌⛔💔]";

static LEADING_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(r"^[*_\[ ]*(?:({GREEN_MARKERS})|({YELLOW_MARKERS})|{RED_MARKERS})"))
});
/// Some tools add a siren emoji to every message, recoveries included, so words take precedence.
static SIREN: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern("^[*_ ]*(?::rotating_light:|🚨)|:red_circle:|🔴"));
/// Templates that use one color for every notification still set this tag.
static RESOLVED_TAG: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"^(?::[a-z_]+:|[^a-z0-9])*\[resolved\]"));
/// CI tools use yellow for a run that has not finished.
static RUN_IN_PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:started|starting|running|queued|pending|in progress|cancell?ed|skipped)\b",
    )
});
static TICKET: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:bug|issue|ticket|pull request|merge request|pr) ?[#!]?[0-9]+|\b(?:issue|ticket|bug|pull request|merge request|comment) (?:was )?(?:opened|created|closed|reopened|merged|updated)\b|\bnew (?:issue|bug|comment|pull request|commits?)\b|/(?:issues|pull|browse|merge_requests)/|show_bug",
    )
});
/// Links to monitoring tools, whose `/issues/` URLs refer to alerts rather than tickets.
static MONITOR_LINK: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"https?://[^/\s]*\b(?:sentry|newrelic)\b\S*/issues/"));
/// An urgent help desk ticket, which is treated as a request rather than left to the help desk's
/// queue.
static URGENT_TICKET: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\bnew (?:urgent ticket\b|ticket\b.*\burgent\b)"));

/// Whether `text` comes from a bug tracker or code host, where colors and failure keywords describe
/// a ticket rather than an alert.
pub fn is_ticket(text: &str) -> bool {
    let title = extract_title(text);
    TICKET.is_match(title) && !MONITOR_LINK.is_match(title) && !URGENT_TICKET.is_match(title)
}

fn parse_marker(text: &str) -> Option<StatusColor> {
    let captures = LEADING_MARKER.captures(text)?;
    Some(match (captures.get(1), captures.get(2)) {
        (Some(_), _) => StatusColor::Green,
        (_, Some(_)) => StatusColor::Yellow,
        _ => StatusColor::Red,
    })
}

/// Returns `None` if the message is not an alert.
pub(super) fn parse_state(layout: &Layout) -> Option<AlertState> {
    if is_ticket(layout.text) {
        return None;
    }
    let matches_heading = |pattern: &Regex| layout.headings.iter().any(|it| pattern.is_match(it));
    let parse_words = || {
        let body = layout.text.split_once('\n').map_or("", |(_, body)| body);
        let mut headings = layout.headings.iter().chain(&[""]);
        headings.find_map(|heading| state_words::parse_heading(heading, body))
    };
    let marker = layout.headings.first().and_then(|heading| parse_marker(heading));
    match layout.color.max(marker) {
        _ if is_progress(layout) => Some(AlertState::Firing),
        Some(StatusColor::Green) => Some(AlertState::Recovered),
        Some(_) if layout.headings.first().is_some_and(|it| RESOLVED_TAG.is_match(it)) => {
            Some(AlertState::Recovered)
        }
        Some(StatusColor::Yellow) if matches_heading(&RUN_IN_PROGRESS) => {
            parse_words().filter(|state| *state == AlertState::Firing)
        }
        Some(_) => Some(AlertState::Firing),
        None => parse_words().or_else(|| {
            let icon = layout.icon.unwrap_or_default();
            let markers = layout.headings.iter().copied().chain([icon]).filter_map(parse_marker);
            let is_firing =
                matches_heading(&SIREN) || SIREN.is_match(icon) || matches_heading(&MONITOR_LINK);
            match markers.max() {
                Some(StatusColor::Green) if !is_firing => Some(AlertState::Recovered),
                color => (is_firing || color.is_some()).then_some(AlertState::Firing),
            }
        }),
    }
}

pub(super) fn is_progress(layout: &Layout) -> bool {
    layout.headings.first().is_some_and(|heading| state_words::is_progress(heading))
}
