//! The text of the figures, for Slack and the terminal.

use jiff::SignedDuration;

use super::backlog::Backlog;
use super::summary::{Percentiles, ServiceFigures};
use crate::digest::Line;
use crate::text::{format_count, to_single_line, truncate_with_ellipsis};

const MAX_LISTED_GROUPS: usize = 6;
const MAX_NAME_CHARS: usize = 60;

/// Uses no unit above hours, since a working day has no fixed length.
pub fn format_working_time(duration: SignedDuration) -> String {
    match (duration.as_hours(), duration.as_mins() % 60) {
        (0, 0) => format!("{}s", duration.as_secs()),
        (0, minutes) => format!("{minutes}m"),
        (hours @ 10.., _) | (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

/// States which hours the figures count.
pub fn format_time_basis(is_always_working_time: bool) -> &'static str {
    match is_always_working_time {
        true => "Times count every hour of every day.",
        false => "Times are working time.",
    }
}

pub fn build_figure_lines(
    figures: &ServiceFigures,
    backlog: &Backlog,
    is_always_working_time: bool,
) -> Vec<Line> {
    let build_line = |label: &str, text: String| {
        Line::default().append_strong_text(label).append_text(format!(": {text}"))
    };
    let states = [
        (figures.unanswered_count, "without a reply"),
        (figures.open_count, "still open"),
        (figures.expired_count, "expired"),
    ];
    let states = states
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!(", {count} {state}"));
    let mut lines = vec![build_line(
        "Requests",
        figures.request_count.to_string() + &states.collect::<String>(),
    )];
    for (label, percentiles) in
        [("First reply", figures.first_reply), ("Time to close", figures.closure)]
    {
        lines.extend(percentiles.map(|Percentiles { median, p90 }| {
            build_line(
                label,
                format!("median {}, p90 {}", format_working_time(median), format_working_time(p90)),
            )
        }));
    }
    if figures.targeted_count > 0 {
        let text = format!("{} of {}", figures.missed_target_count, figures.targeted_count);
        lines.push(build_line("Missed reply targets", text));
    }
    lines.push(build_line("Open now", format_count(backlog.item_count, "item")));
    lines.extend(
        backlog
            .iter_groupings()
            .map(|(name, counts)| Line::new(format!("By {name}: {}", format_counts(counts)))),
    );
    if figures.request_count > 0 {
        let basis = format_time_basis(is_always_working_time);
        lines.push(Line::new(format!(
            "{basis} A request that still waits counts with its wait so far."
        )));
    }
    lines
}

fn format_counts(counts: &[(String, usize)]) -> String {
    let (listed, omitted) = counts.split_at(MAX_LISTED_GROUPS.min(counts.len()));
    let format_name = |name: &str| truncate_with_ellipsis(&to_single_line(name), MAX_NAME_CHARS);
    let listed = listed.iter().map(|(name, count)| format!("{} ({count})", format_name(name)));
    let omitted_total: usize = omitted.iter().map(|(_, count)| count).sum();
    let rest = (omitted_total > 0).then(|| format!("others ({omitted_total})"));
    listed.chain(rest).collect::<Vec<_>>().join(", ")
}
