//! Builds the row for one item.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::data::LinkedQuote;
use super::line::{Line, Style, sanitize_line};
use super::relative_day::resolve_relative_days;
use super::section::{Row, RowActions, Section};
use crate::finding::{Evidence, MAX_QUOTE_CHARS, Priority, ResolutionKind};
use crate::item::{CLOSED_ITEM_RETENTION, CloseReason, Item, ItemChange, ItemState, ItemStatus};

const MAX_TITLE_CHARS: usize = 140;
const MAX_NEXT_STEP_CHARS: usize = 200;
const MAX_OWNER_CHARS: usize = 60;
const MAX_RUNBOOK_CHARS: usize = 160;
pub(super) const MAX_NAME_CHARS: usize = 30;
/// Slack's longest channel name, with its `#`.
pub(super) const MAX_SOURCE_NAME_CHARS: usize = 81;
const MAX_WAITING_NAMES: usize = 12;
const MAX_LINK_LABEL_CHARS: usize = 32;
/// A quote is omitted if the title has at least this share of its words.
const REPEATED_WORD_PERCENT: usize = 75;
const MAX_EXTRA_LINKS: usize = 3;
const MAX_SOURCE_LINKS: usize = 10;
const MAX_SUMMARY_LINKS: usize = 5;
const MAX_SUMMARY_TITLE_CHARS: usize = 60;
/// After this, an outsider's wait is counted in the headline and precedes the other carried items.
const LONG_WAIT: SignedDuration = SignedDuration::from_hours(24);
pub(super) const SEPARATOR: &str = " · ";

/// Builds the detailed row for a new or changed item.
pub(super) fn build_changed_row(item: &Item, evidence: &[LinkedQuote], now: &ZonedDateTime) -> Row {
    let (title, item) = (&item.title, &resolve_relative_days(item, now));
    let section = match item.priority {
        Priority::Urgent => Section::Urgent,
        Priority::Action => Section::Action,
        Priority::Fyi => Section::Fyi,
    };
    let change_label = match item.pending_change {
        Some(ItemChange::Updated) => Line::new("updated"),
        Some(ItemChange::Reopened) => Line::new("reopened"),
        _ => Line::default(),
    };
    let style = if section == Section::Fyi { Style::Plain } else { Style::Strong };
    let first = evidence.first();
    let mut lines = vec![
        build_title_line(item, style, first.map(|quoted| quoted.url.as_str())),
        build_source_and_age_line(item, now)
            .join_lines(SEPARATOR, [change_label, build_extra_links(evidence)]),
    ];
    let quote =
        first.map(|quoted| sanitize_line(&quoted.quote, MAX_QUOTE_CHARS)).unwrap_or_default();
    if !repeats_title(&quote, &sanitize_line(title, MAX_TITLE_CHARS)) {
        lines.push(Line { is_quote: true, ..Line::new(quote) });
    }
    lines.extend(build_next_step_line(item));
    let owner = build_labelled_line("Suggested owner", &item.owner, MAX_OWNER_CHARS);
    let hints =
        owner.into_iter().chain(build_labelled_line("Runbook", &item.runbook, MAX_RUNBOOK_CHARS));
    lines.extend(
        Some(Line::default().join_lines(SEPARATOR, hints)).filter(|line| !line.spans.is_empty()),
    );
    build_row(section, item, lines, now)
}

pub(super) fn repeats_title(quote: &str, title: &str) -> bool {
    let split_words = |text: &str| -> HashSet<String> {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let (quote_words, title_words) = (split_words(quote), split_words(title));
    title.contains(quote.trim_end_matches('…'))
        || quote_words.intersection(&title_words).count() * 100
            >= quote_words.len() * REPEATED_WORD_PERCENT
}

/// Links to the messages after the first, each labelled with its first words.
fn build_extra_links(evidence: &[LinkedQuote]) -> Line {
    let mut labels = HashSet::new();
    let links = evidence.iter().skip(1).filter_map(|quoted| {
        let label = format!("“{}”", sanitize_line(&quoted.quote, MAX_LINK_LABEL_CHARS));
        labels.insert(label.clone()).then(|| Line::default().append_link(label, &quoted.url))
    });
    let links = Line::default().join_lines(", ", links.take(MAX_EXTRA_LINKS));
    if links.spans.is_empty() { links } else { Line::new("also ").append_line(links) }
}

/// Builds the one-line row of a possible miss, which quotes its message.
pub(super) fn build_possible_miss_row(
    item: &Item,
    evidence: &[LinkedQuote],
    now: &ZonedDateTime,
) -> Row {
    let quote = evidence.first().map_or(&item.title, |quoted| &quoted.quote);
    let quote = format!("“{}”", sanitize_line(quote, MAX_TITLE_CHARS));
    let line = (Line::default().append_span(&quote, Style::Plain, item.get_url()))
        .join_lines(SEPARATOR, [build_source_and_age_line(item, now)]);
    build_row(Section::PossibleMiss, item, vec![line], now)
}

pub(super) fn is_long_wait(item: &Item, now: Timestamp) -> bool {
    item.has_waiting_outsider() && now.duration_since(item.since) >= LONG_WAIT
}

/// Returns the linked title and the origin of `item`, if it is urgent or has changed.
pub(super) fn build_row_summary(item: &Item, now: &ZonedDateTime) -> Option<Line> {
    let has_changed = item.is_actionable() && item.pending_change.is_some();
    (has_changed || item.priority == Priority::Urgent).then(|| {
        let title = sanitize_line(&resolve_relative_days(item, now).title, MAX_SUMMARY_TITLE_CHARS);
        (Line::default().append_span(&title, Style::Plain, item.get_url()))
            .join_lines(SEPARATOR, [Line::new(format_origin(item))])
    })
}

/// Builds the one-line row for an unchanged open item.
pub(super) fn build_carried_row(item: &Item, now: &ZonedDateTime) -> Row {
    let (section, label) = if item.priority == Priority::Urgent {
        (Section::Urgent, Some("still urgent"))
    } else if is_long_wait(item, now.timestamp()) {
        (Section::LongWait, None)
    } else {
        (Section::Carried, None)
    };
    build_one_line_row(section, item, label.into_iter().map(Line::new), now)
}

impl Row {
    /// Builds a one-line row that states the status of `item`, for lists that mix statuses.
    pub fn from_item(item: &Item, now: &ZonedDateTime) -> Self {
        let status = match (item.get_status(now.timestamp()), item.request.get_due_time()) {
            (ItemStatus::Closed, _) => {
                return Self { actions: RowActions::from(item), ..build_closed_row(item, now) };
            }
            (ItemStatus::Promised, Some(due_at)) => {
                Some(format!("promised by {}", format_local_time(due_at, now)))
            }
            (ItemStatus::WaitingOnRequester, _) => Some("waiting on the requester".to_owned()),
            _ if item.request.is_possible_miss => Some("may need a person".to_owned()),
            _ => (item.priority == Priority::Urgent).then(|| "🔴 urgent".to_owned()),
        };
        build_one_line_row(Section::Carried, item, status.into_iter().map(Line::new), now)
    }
}

fn build_one_line_row(
    section: Section,
    item: &Item,
    labels: impl Iterator<Item = Line>,
    now: &ZonedDateTime,
) -> Row {
    let line = build_title_line(&resolve_relative_days(item, now), Style::Plain, item.get_url())
        .join_lines(SEPARATOR, [build_source_and_age_line(item, now)].into_iter().chain(labels));
    build_row(section, item, vec![line], now)
}

/// Returns titled links to the first `MAX_SUMMARY_LINKS` of `items`, which have no rows of their own.
pub(super) fn build_summary_links(items: &[&Item], now: &ZonedDateTime) -> Vec<Line> {
    let build_link = |item: &&Item| {
        let label = sanitize_line(&resolve_relative_days(item, now).title, MAX_LINK_LABEL_CHARS);
        Line::default().append_span(&label, Style::Plain, item.get_url())
    };
    items.iter().take(MAX_SUMMARY_LINKS).map(build_link).collect()
}

/// Builds the row for a closed item, which is reported once.
pub(super) fn build_closed_row(item: &Item, now: &ZonedDateTime) -> Row {
    let item = &resolve_relative_days(item, now);
    let is_deleted = matches!(item.state, ItemState::Closed { reason: CloseReason::Deleted, .. });
    let line = build_title_line(item, Style::Plain, item.get_url().filter(|_| !is_deleted))
        .join_lines(
            SEPARATOR,
            [Line::new(format_source_name(&item.source_name))]
                .into_iter()
                .chain(build_close_reason_line(item)),
        );
    let section = if item.has_expired() { Section::Expired } else { Section::Closed };
    Row { item: Some(item.id.clone()), ..Row::from_line(section, line) }
}

/// Returns the status line (closed, snoozed or assigned) of an item that was open when its row was
/// built.
pub(super) fn build_status_line(item: &Item, now: &ZonedDateTime) -> Option<Line> {
    if let Some(reason_line) = build_close_reason_line(item) {
        return Some(
            Line::new(if item.has_expired() { "⌛ " } else { "✅ " }).append_line(reason_line),
        );
    }
    let assignees: Vec<_> =
        item.iter_assignees().map(|assignee| assignee.name.as_deref()).collect();
    let verb = if assignees.len() == 1 { "has" } else { "have" };
    let assigned =
        (!assignees.is_empty()).then(|| format!("👀 {} {verb} it", format_user_names(&assignees)));
    let snoozed = item.snoozed_until.filter(|_| item.is_snoozed(now.timestamp())).map(|until| {
        match item.overrides.snooze_chosen_at {
            Some(_) => format!("💤 until {}", format_local_time(until, now)),
            None => "💤 snoozed for a day".to_owned(),
        }
    });
    let line =
        Line::default().join_lines(SEPARATOR, snoozed.into_iter().chain(assigned).map(Line::new));
    (!line.spans.is_empty()).then_some(line)
}

/// Returns numbered links to the messages in `evidence`, each with its quote.
pub fn build_source_lines(evidence: &[Evidence]) -> Vec<Line> {
    let build_line = |(cited, number): (&Evidence, usize)| {
        let quote = format!(" {}", sanitize_line(&cited.quote, MAX_QUOTE_CHARS));
        Line {
            is_quote: true,
            ..Line::default().append_link(format!("[{number}]"), &cited.url).append_text(quote)
        }
    };
    let mut lines: Vec<_> =
        evidence.iter().zip(1..).take(MAX_SOURCE_LINKS).map(build_line).collect();
    if evidence.len() > lines.len() {
        lines.push(Line::new(format!("and {} more", evidence.len() - lines.len())));
    }
    lines
}

pub(super) fn format_age(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_mins() {
        minutes @ ..60 => format!("{}m", minutes.max(1)),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

/// Returns a channel's name, or a feed's host.
pub(super) fn format_source_name(name: &str) -> String {
    let host = name.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    sanitize_line(host.unwrap_or(name), MAX_SOURCE_NAME_CHARS)
}

fn build_row(section: Section, item: &Item, lines: Vec<Line>, now: &ZonedDateTime) -> Row {
    Row {
        section,
        item: Some(item.id.clone()),
        lines,
        status: build_status_line(item, now),
        actions: item.into(),
        menu: item.into(),
        summary: None,
    }
}

pub(super) fn build_title_line(item: &Item, style: Style, url: Option<&str>) -> Line {
    let title = sanitize_line(&item.title, MAX_TITLE_CHARS);
    Line::default().append_span(if title.is_empty() { "Untitled" } else { &title }, style, url)
}

/// Formats `time` in the time zone of `now`.
pub(super) fn format_local_time(time: Timestamp, now: &ZonedDateTime) -> String {
    time.to_zoned_datetime(now.time_zone().clone()).strftime("%a %-d %b %H:%M %Z").to_string()
}

/// Returns the source's name, after the requester's if that is one outsider.
fn format_origin(item: &Item) -> String {
    let source_name = format_source_name(&item.source_name);
    match &item.request.requesters[..] {
        [customer] if customer.is_outsider => {
            format!("{} in {source_name}", sanitize_line(&customer.name, MAX_NAME_CHARS))
        }
        _ => source_name,
    }
}

fn build_source_and_age_line(item: &Item, now: &ZonedDateTime) -> Line {
    let now = now.timestamp();
    let waiting: Vec<_> =
        item.iter_waiting_requesters().map(|requester| &*requester.name).collect();
    let is_merged = item.request.requesters.len() > 1 && !waiting.is_empty();
    let overdue = item.request.get_due_time().filter(|due_at| *due_at <= now);
    let parts = [
        format_origin(item),
        format_age(item.since, now),
        overdue
            .map(|due_at| format!("promise overdue by {}", format_age(due_at, now)))
            .unwrap_or_default(),
        if is_merged {
            format!("waiting: {}", format_waiting_names(&waiting))
        } else {
            String::new()
        },
    ];
    Line::default()
        .join_lines(SEPARATOR, parts.into_iter().filter(|part| !part.is_empty()).map(Line::new))
}

pub(super) fn build_next_step_line(item: &Item) -> Option<Line> {
    build_labelled_line("Next", &item.next_step, MAX_NEXT_STEP_CHARS)
}

fn build_labelled_line(label: &str, value: &Option<String>, max_chars: usize) -> Option<Line> {
    value.as_ref().map(|value| Line::new(format!("{label}: {}", sanitize_line(value, max_chars))))
}

fn build_close_reason_line(item: &Item) -> Option<Line> {
    let ItemState::Closed { reason, .. } = &item.state else { return None };
    Some(match reason {
        CloseReason::Resolved(url) => {
            let label = match item.request.resolution {
                Some((ResolutionKind::Withdrawn, _)) => "withdrawn",
                Some((ResolutionKind::Recovered, _)) => "recovered",
                Some((ResolutionKind::Answered, _)) | None => "resolved",
            };
            Line::default().append_link(label, url)
        }
        CloseReason::CheckMark => Line::new("checked off"),
        CloseReason::Done(names) => {
            let names: Vec<_> = names.iter().map(|name| Some(name.as_str())).collect();
            Line::new(format!("marked done by {}", format_user_names(&names)))
        }
        CloseReason::Dismissed(name) => {
            Line::new(format!("not an item, says {}", format_user_names(&[Some(name)])))
        }
        CloseReason::Muted(name) => Line::new(format!(
            "muted for {} days by {}",
            CLOSED_ITEM_RETENTION.as_hours() / 24,
            format_user_names(&[Some(name)])
        )),
        CloseReason::Deleted => Line::new("its message was deleted"),
        CloseReason::RemovedFromFeed => Line::new("removed from the feed"),
        CloseReason::Expired => Line::new("expired unhandled, and will not be shown again"),
        CloseReason::Reported => return None,
    })
}

/// Names up to `MAX_WAITING_NAMES` users, and counts the rest.
fn format_waiting_names(names: &[&str]) -> String {
    let listed =
        names.iter().take(MAX_WAITING_NAMES).map(|name| sanitize_line(name, MAX_NAME_CHARS));
    let rest =
        names.len().checked_sub(MAX_WAITING_NAMES + 1).map(|count| format!("{} more", count + 1));
    listed.chain(rest).collect::<Vec<_>>().join(", ")
}

fn format_user_names(names: &[Option<&str>]) -> String {
    let format_name =
        |name: &Option<&str>| sanitize_line(name.unwrap_or("someone"), MAX_NAME_CHARS);
    match names {
        [] => String::new(),
        [one] => format_name(one),
        [None, ..] => format!("{} people", names.len()),
        [one, other] => format!("{} and {}", format_name(one), format_name(other)),
        [one, others @ ..] => format!("{} and {} others", format_name(one), others.len()),
    }
}
