//! Aggregates run summaries by week, by digest and by failure.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use triage_engine::run::{Outcome, RunSummary};

#[derive(Default)]
pub struct RunStats {
    pub posted_count: usize,
    pub failure_count: usize,
    pub cost_usd: f64,
    pub token_count: u64,
    posting_seconds: f64,
    /// The open item count of each digest at its last post.
    open_items_by_digest: BTreeMap<String, usize>,
}

impl RunStats {
    pub fn from_summaries(summaries: &[RunSummary]) -> Self {
        let mut stats = Self::default();
        summaries.iter().for_each(|summary| stats.add_summary(summary));
        stats
    }

    /// Must be called in chronological order.
    fn add_summary(&mut self, summary: &RunSummary) {
        self.cost_usd += summary.cost_usd;
        self.token_count += summary.input_tokens + summary.output_tokens;
        self.failure_count += usize::from(is_failure(summary));
        if summary.outcome == Outcome::Posted {
            self.posted_count += 1;
            self.posting_seconds += summary.seconds;
            self.open_items_by_digest
                .insert(summary.digest.clone(), summary.open_items.unwrap_or_default());
        }
    }

    pub fn compute_mean_seconds(&self) -> Option<f64> {
        (self.posted_count > 0).then(|| self.posting_seconds / self.posted_count as f64)
    }

    /// Returns `None` if nothing was posted, since only a post records the count.
    pub fn count_open_items(&self) -> Option<usize> {
        (self.posted_count > 0).then(|| self.open_items_by_digest.values().sum())
    }
}

fn is_failure(summary: &RunSummary) -> bool {
    summary.detail.is_some()
        || matches!(summary.outcome, Outcome::Missed | Outcome::Unfinished | Outcome::Failed)
}

pub fn format_date(date: Date) -> String {
    date.strftime("%-d %b %Y").to_string()
}

pub fn get_week_start(time: Timestamp, zone: &TimeZone) -> Date {
    let date = zone.to_datetime(time).date();
    date - i64::from(date.weekday().to_monday_zero_offset()).days()
}

/// Returns an entry for every week from the first run to `now`, including weeks without runs.
pub fn group_by_week(
    summaries: &[RunSummary],
    now: Timestamp,
    zone: &TimeZone,
) -> BTreeMap<Date, RunStats> {
    let first = get_week_start(summaries.first().map_or(now, |summary| summary.time), zone);
    let week_starts = first.series(1.week()).take_while(|day| *day <= get_week_start(now, zone));
    let mut weeks: BTreeMap<Date, RunStats> =
        week_starts.map(|day| (day, RunStats::default())).collect();
    summaries.iter().for_each(|summary| {
        weeks.entry(get_week_start(summary.time, zone)).or_default().add_summary(summary)
    });
    weeks
}

pub fn group_by_digest(summaries: &[RunSummary]) -> BTreeMap<&str, RunStats> {
    let mut digests = BTreeMap::<&str, RunStats>::new();
    summaries
        .iter()
        .for_each(|summary| digests.entry(&summary.digest).or_default().add_summary(summary));
    digests
}

/// Returns the latest summary and the occurrence count of each distinct failure, newest first.
/// Grouping prevents the retries of one outage from displacing all other failures.
pub fn group_failures(summaries: &[RunSummary]) -> Vec<(&RunSummary, usize)> {
    let mut causes = BTreeMap::new();
    for summary in summaries.iter().rev().filter(|summary| is_failure(summary)) {
        causes
            .entry((&summary.digest, summary.outcome.to_string(), &summary.detail))
            .or_insert((summary, 0))
            .1 += 1;
    }
    let mut failures: Vec<_> = causes.into_values().collect();
    failures.sort_by_key(|(summary, _)| std::cmp::Reverse(summary.time));
    failures
}
