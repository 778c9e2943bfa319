//! Builds the footer: possible misses, source statistics and fetch errors.

use std::collections::BTreeMap;

use super::data::{Digest, PossibleMiss, Scope, SourceStats};
use super::line::{Line, sanitize_line};
use super::rows::{MAX_SOURCE_NAME_CHARS, format_source_name};
use super::section::{Row, Section};
use crate::finding::Ranker;
use crate::item::{CLOSED_ITEM_RETENTION, MAX_OPEN};
use crate::message::mask::MASK;
use crate::source::{FetchStatus, SourceKind};
use crate::text::format_count;

const MAX_LINKS_PER_LINE: usize = 8;
const MAX_FETCH_ERROR_LINES: usize = 4;
const MAX_NOTICE_LINES: usize = 2;
const MAX_REASON_CHARS: usize = 300;

/// Returns the footer lines, and appendix rows for the lines that exceed the limits.
pub(super) fn build_footer(digest: &Digest) -> (Vec<Line>, Vec<Row>) {
    let (mut footer, mut appendix) = (Vec::new(), Vec::new());
    let mut add_lines = |mut lines: Vec<Line>, limit: usize| {
        let rest = lines.split_off(limit.min(lines.len()));
        footer.extend(lines);
        appendix.extend(rest.into_iter().map(|line| Row::from_line(Section::Notes, line)));
    };
    add_lines(build_possible_miss_lines(&digest.possible_misses), 1);
    add_lines(vec![build_summary_line(&digest.sources)], 1);
    add_lines(build_fetch_error_lines(&digest.sources), MAX_FETCH_ERROR_LINES);
    add_lines(build_notice_lines(&digest.sources), MAX_NOTICE_LINES);
    add_lines(build_warning_lines(digest), usize::MAX);
    (footer, appendix)
}

fn build_possible_miss_lines(possible_misses: &[PossibleMiss]) -> Vec<Line> {
    let build_link = |possible_miss: &PossibleMiss| {
        let label =
            Some(format_source_name(&possible_miss.source_name)).filter(|label| !label.is_empty());
        Line::default().append_link(label.as_deref().unwrap_or("message"), &possible_miss.url)
    };
    let prefix = format!(
        "The model dismissed {} that may be waiting: ",
        format_count(possible_misses.len(), "message")
    );
    let build_line = |(index, chunk): (usize, &[PossibleMiss])| {
        Line::new(if index == 0 { &prefix } else { "Also dismissed: " })
            .append_line(Line::default().join_lines(", ", chunk.iter().map(build_link)))
    };
    possible_misses.chunks(MAX_LINKS_PER_LINE).enumerate().map(build_line).collect()
}

fn build_summary_line(sources: &[SourceStats]) -> Line {
    let (unread, read): (Vec<_>, Vec<_>) =
        sources.iter().partition(|stats| matches!(stats.fetch_status, FetchStatus::Unread { .. }));
    let format_kind_count = |(kind, noun)| {
        let source_count = read.iter().filter(|stats| stats.source.kind == kind).count();
        (source_count > 0).then(|| format_count(source_count, noun))
    };
    let kinds = [(SourceKind::Channel, "channel"), (SourceKind::Feed, "feed")];
    let source_counts =
        kinds.into_iter().filter_map(format_kind_count).collect::<Vec<_>>().join(" and ");
    let mut text = match read.iter().map(|stats| stats.changed_count).sum() {
        _ if read.is_empty() => "Read no source".to_owned(),
        0 => format!("No new messages in {source_counts}"),
        message_count => {
            format!("Read {} in {source_counts}", format_count(message_count, "new message"))
        }
    };
    let ignored_count: usize = sources.iter().map(|stats| stats.ignored_count).sum();
    let partial_count = read.iter().filter(|stats| stats.fetch_status != FetchStatus::Read).count();
    for (total, noun, status) in [
        (partial_count, "source", "partly read"),
        (unread.len(), "source", "unread"),
        (ignored_count, "message", "ignored"),
        (sources.iter().map(|stats| stats.muted_count).sum(), "alert message", "muted"),
    ] {
        if total > 0 {
            text += &format!("; {} {status}", format_count(total, noun));
        }
    }
    Line::new(text + ".")
}

/// Returns one line per fetch error reason, listing the affected sources.
fn build_fetch_error_lines(sources: &[SourceStats]) -> Vec<Line> {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for stats in sources {
        let key = match &stats.fetch_status {
            FetchStatus::Read => continue,
            FetchStatus::Unread { reason } => ("Could not read", reason),
            FetchStatus::Partial { reason } => ("Read only part of", reason),
        };
        by_reason.entry(key).or_default().push(stats);
    }
    let mut lines = Vec::new();
    for ((prefix, reason), mut sources) in by_reason {
        // Channels whose names are redacted share one placeholder name.
        sources.dedup_by_key(|stats| &stats.source.name);
        lines.extend(build_source_lines(&format!("⚠️ {prefix} "), &sources, reason));
    }
    lines
}

/// Returns one line per notice, listing the affected sources.
fn build_notice_lines(sources: &[SourceStats]) -> Vec<Line> {
    let mut by_notice: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for stats in sources {
        if let Some(notice) = &stats.notice {
            by_notice.entry(notice).or_default().push(stats);
        }
    }
    by_notice
        .into_iter()
        .flat_map(|(notice, sources)| build_source_lines("", &sources, notice))
        .collect()
}

fn build_source_lines(prefix: &str, sources: &[&SourceStats], reason: &str) -> Vec<Line> {
    let build_line = |chunk: &[&SourceStats]| {
        Line::new(prefix)
            .append_line(
                Line::default().join_lines(", ", chunk.iter().copied().map(build_source_label)),
            )
            .append_text(format_reason(reason))
    };
    sources.chunks(MAX_LINKS_PER_LINE).map(build_line).collect()
}

fn build_warning_lines(digest: &Digest) -> Vec<Line> {
    let (header, mut warnings) = (&digest.header, Vec::new());
    let has_changes = digest.sources.iter().any(|stats| stats.changed_count > 0);
    match (header.ranked_by, &header.model_failure) {
        (Ranker::Rules, Some(reason)) => {
            warnings
                .push(format!("⚠️ Ranked by rules, without the model{}", format_reason(reason)));
        }
        (Ranker::Rules, None) if has_changes => warnings.push("Ranked by rules.".to_owned()),
        (Ranker::Model, _) if digest.omitted_count > 0 => warnings.push(format!(
            "The model did not see {}, which the rules ranked.",
            format_count(digest.omitted_count, "message")
        )),
        _ => {}
    }
    if digest.muted_item_count > 0 && digest.scope != Scope::Assigned {
        let alerts = format_count(digest.muted_item_count, "alert");
        warnings.push(format!("{alerts} muted from the menu; App Home can undo that."));
    }
    let period = digest.now.duration_since(header.since);
    if digest.scope == Scope::CatchUp && period > CLOSED_ITEM_RETENTION {
        let day_count = CLOSED_ITEM_RETENTION.as_hours() / 24;
        warnings.push(format!(
            "Closed items are kept for {day_count} days, so older ones are missing."
        ));
    }
    if digest.dropped_count > 0 {
        warnings.push(format!(
            "⚠️ Dropped {}, those of lowest priority: a digest keeps at most {MAX_OPEN} open.",
            format_count(digest.dropped_count, "item")
        ));
    }
    warnings.into_iter().map(Line::new).collect()
}

/// A feed's name is its configured URL, so it is rendered as a link unless part of it is masked.
fn build_source_label(stats: &SourceStats) -> Line {
    let name = &stats.source.name;
    match (stats.source.kind, name.split_once("://")) {
        (SourceKind::Feed, Some((_, address))) if address.contains(MASK) => {
            Line::new(sanitize_line(address, MAX_SOURCE_NAME_CHARS))
        }
        (SourceKind::Feed, Some((_, address))) => {
            Line::default().append_link(sanitize_line(address, MAX_SOURCE_NAME_CHARS), name)
        }
        _ => Line::new(format_source_name(name)),
    }
}

fn format_reason(reason: &str) -> String {
    let reason = sanitize_line(reason, MAX_REASON_CHARS);
    format!(": {reason}{}", if reason.ends_with(['.', '…', '?', '!']) { "" } else { "." })
}
