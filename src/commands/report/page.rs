//! Renders the report's HTML, which has no scripts and no external resources.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use maud::{DOCTYPE, Html, html};
use triage_core::text::{format_usd, to_single_line};
use triage_engine::run::{Outcome, RunSummary};

use super::figures_section::render_figures;
use super::run_stats::{self, RunStats, format_date};
use super::service_report::ServiceReport;

const STYLE: &str = include_str!("page.css");
const MAX_LISTED_FAILURES: usize = 10;
/// Limits the bar width when the ledger covers only a few weeks.
const MIN_BAR_COUNT: usize = 8;

/// A metric that is shown as a chart and as a table column.
struct Metric {
    title: &'static str,
    get_value: fn(&RunStats) -> Option<f64>,
    format_value: fn(f64) -> String,
}

const METRICS: [Metric; 4] = [
    Metric { title: "Cost", get_value: |stats| Some(stats.cost_usd), format_value: format_usd },
    Metric {
        title: "Tokens",
        get_value: |stats| Some(stats.token_count as f64),
        format_value: abbreviate_number,
    },
    Metric {
        title: "Mean run time",
        get_value: RunStats::compute_mean_seconds,
        format_value: |seconds| format!("{seconds:.1} s"),
    },
    Metric {
        title: "Open items",
        get_value: |stats| stats.count_open_items().map(|items| items as f64),
        format_value: abbreviate_number,
    },
];

impl Metric {
    fn format_stats(&self, stats: &RunStats) -> String {
        (self.get_value)(stats).map_or_else(|| "–".into(), self.format_value)
    }
}

fn abbreviate_number(number: f64) -> String {
    match number {
        ..1e4 => format!("{number:.0}"),
        1e4..1e6 => format!("{:.0}k", number / 1e3),
        _ => format!("{:.1}M", number / 1e6),
    }
}

/// `summaries` is `None` for an export, whose end is `now`.
pub fn render_page(
    reports: &[ServiceReport],
    summaries: Option<&[RunSummary]>,
    now: Timestamp,
    zone: &TimeZone,
) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "slack-triage report" }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body {
                h1 { "slack-triage report" }
                p.muted {
                    "Up to " (format_date(zone.to_datetime(now).date())) ". Weeks start on Monday, "
                    (zone.iana_name().unwrap_or("local time")) ", and the last is incomplete."
                    @if summaries.is_none() { " Rules found the requests and their answers, so the figures are estimates." }
                }
                @for report in reports { (render_figures(report)) }
                @if let Some(summaries @ [first, ..]) = summaries {
                    h2 { "Runs since " (format_date(zone.to_datetime(first.time).date())) }
                    (render_statistics(summaries, now, zone))
                } @else if summaries.is_some() {
                    p { "No runs in these weeks. " code { "--weeks" } " includes earlier weeks." }
                }
            }
        }
    }
}

fn render_statistics(summaries: &[RunSummary], now: Timestamp, zone: &TimeZone) -> Html {
    let (total, weeks) =
        (RunStats::from_summaries(summaries), run_stats::group_by_week(summaries, now, zone));
    let (digests, failures) =
        (run_stats::group_by_digest(summaries), run_stats::group_failures(summaries));
    html! {
        div.totals {
            p { b { (total.posted_count) } @if total.posted_count == 1 { " digest posted" } @else { " digests posted" } }
            p { b { (format_usd(total.cost_usd)) } " spent" }
            p { b { (total.failure_count) } @if total.failure_count == 1 { " run with a fault" } @else { " runs with a fault" } }
        }
        div.charts { @for metric in &METRICS { (render_chart(metric, &weeks)) } }
        h3 { "By digest" }
        (render_table("Digest", digests.iter().map(|(name, stats)| (to_single_line(name), stats))))
        @if !failures.is_empty() {
            h3 { "Latest faults" }
            ul { @for (summary, occurrence_count) in failures.iter().take(MAX_LISTED_FAILURES) { (render_failure(summary, *occurrence_count, zone)) } }
        }
        h3 { "By week" }
        (render_table("Week of", weeks.iter().rev().map(|(monday, stats)| (format_date(*monday), stats))))
    }
}

fn render_failure(summary: &RunSummary, occurrence_count: usize, zone: &TimeZone) -> Html {
    let detail = match (&summary.detail, summary.outcome) {
        (Some(detail), _) => to_single_line(detail),
        (None, Outcome::Missed) => {
            "The service was not running, so a later digest covers the slot.".into()
        }
        (None, Outcome::Unfinished) => {
            "The run is calling the model, or was killed during the call.".into()
        }
        (None, _) => String::new(),
    };
    html! {
        li {
            b { (to_single_line(&summary.digest)) ": " (summary.outcome.to_string()) }
            span.muted {
                @if occurrence_count > 1 { " " (occurrence_count) " times, last on" }
                (zone.to_datetime(summary.time).strftime(" %-d %b %Y at %H:%M")) ", run " (summary.run)
            }
            br; (detail)
        }
    }
}

/// Renders a bar chart of `metric`. The SVG scales with the page, so the labels are outside it
/// to keep their size.
fn render_chart(metric: &Metric, weeks: &BTreeMap<Date, RunStats>) -> Html {
    let max_value = weeks.values().filter_map(metric.get_value).fold(0.0, f64::max);
    let bar_count = weeks.len().max(MIN_BAR_COUNT);
    html! {
        figure {
            figcaption {
                b { (metric.title) " by week" }
                span.muted { "highest " ((metric.format_value)(max_value)) }
            }
            svg role="img" aria-label={ (metric.title) " by week" }
                viewBox={ "0 0 " (bar_count) " 100" } preserveAspectRatio="none" {
                @for (index, (monday, week)) in (bar_count - weeks.len()..).zip(weeks) {
                    @let value = (metric.get_value)(week).unwrap_or_default();
                    @let height = 100.0 * value / max_value.max(f64::MIN_POSITIVE);
                    rect x={ (index) ".1" } width="0.8"
                        y=(format!("{:.1}", 100.0 - height)) height=(format!("{height:.1}")) {
                        title { (format_date(*monday)) ": " (metric.format_stats(week)) }
                    }
                }
            }
            @if let Some((last, _)) = weeks.last_key_value() {
                div.axis.muted {
                    span { (format_date(*last - (bar_count as i64 - 1).weeks())) }
                    span { (format_date(*last)) }
                }
            }
        }
    }
}

fn render_table<'a>(heading: &str, entries: impl Iterator<Item = (String, &'a RunStats)>) -> Html {
    html! {
        div.scrollable { table {
            tr {
                th { (heading) } th { "Posted" } th { "Faults" }
                @for metric in &METRICS { th { (metric.title) } }
            }
            @for (name, stats) in entries {
                tr {
                    td { (name) } td { (stats.posted_count) } td.failure[stats.failure_count > 0] { (stats.failure_count) }
                    @for metric in &METRICS { td { (metric.format_stats(stats)) } }
                }
            }
        } }
    }
}
