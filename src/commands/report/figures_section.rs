//! Renders the service figures of one digest or export.

use maud::{Html, html};
use triage_core::figures::{Percentiles, ServiceFigures, format_time_basis, format_working_time};
use triage_core::text::{format_count, to_single_line};

use super::run_stats::format_date;
use super::service_report::ServiceReport;

pub fn render_figures(report: &ServiceReport) -> Html {
    let (total, has_targets) = (&report.total, report.total.targeted_count > 0);
    html! {
        h2 { "Service figures: " (to_single_line(&report.name)) }
        @for warning in &report.warnings { p.failure { (to_single_line(warning)) } }
        @if total.request_count == 0 {
            p { "No request was recorded in these weeks." }
        } @else {
            div.tiles {
                @for (title, percentiles) in [("first reply", total.first_reply), ("time to close", total.closure)] {
                    @let [median, p90] = format_percentiles(percentiles);
                    p { b { (median) } "median " (title) br; span.muted { "p90 " (p90) } }
                }
                p {
                    b { (total.request_count) } @if total.request_count == 1 { "request" } @else { "requests" }
                    br; span.muted {
                        (total.unanswered_count) " without a reply"
                        @if total.expired_count > 0 { ", " (total.expired_count) " expired" }
                    }
                }
                @if has_targets {
                    p { b { (total.missed_target_count) } "missed the reply target" br; span.muted { "of " (total.targeted_count) } }
                }
            }
            p.muted {
                "Requests up to " (report.read_until.strftime("%-d %b %Y %H:%M")) ". "
                (format_time_basis(report.is_always_working_time)) " "
                "An unanswered request counts with its waiting time so far. 90% of requests took at most the p90."
            }
        }
        h3 { (format_count(report.backlog.item_count, "open item")) }
        div.groupings { @for (name, counts) in report.backlog.iter_groupings() {
            table {
                tr { th { "By " (name) } th { "Items" } }
                @for (label, count) in counts { tr { td { (to_single_line(label)) } td { (count) } } }
            }
        } }
        @if total.request_count > 0 {
            h3 { "Requests by week" }
            (render_table("Week of", report.by_week.iter().map(|(monday, figures)| (format_date(*monday), figures)), has_targets))
            h3 { "Requests by channel" }
            (render_table("Channel", report.by_channel.iter().map(|(name, figures)| (to_single_line(name), figures)), has_targets))
        }
    }
}

fn render_table<'a>(
    heading: &str,
    rows: impl Iterator<Item = (String, &'a ServiceFigures)>,
    has_targets: bool,
) -> Html {
    html! {
        div.scrollable { table {
            tr {
                th { (heading) } th { "Asked" } th { "No reply" }
                @for title in ["First reply", "Close"] { th { (title) br; "median" br; "p90" } }
                @if has_targets { th { "Missed" br; "target" } }
            }
            @for (name, figures) in rows {
                tr {
                    td { (name) } td { (figures.request_count) } td { (figures.unanswered_count) }
                    @for [median, p90] in [figures.first_reply, figures.closure].map(format_percentiles) {
                        td { (median) br; span.p90 { (p90) } }
                    }
                    @if has_targets { td.failure[figures.missed_target_count > 0] { (figures.missed_target_count) } }
                }
            }
        } }
    }
}

fn format_percentiles(percentiles: Option<Percentiles>) -> [String; 2] {
    match percentiles {
        Some(Percentiles { median, p90 }) => [median, p90].map(format_working_time),
        None => ["–".into(), "–".into()],
    }
}
