//! Groups the service figures of one digest or export by week and by channel.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use triage_core::figures::{Backlog, ServiceClock, ServiceFigures, TimingSet};

use super::run_stats::get_week_start;

pub struct ServiceReport {
    pub name: String,
    /// The end of the period, in the digest's time zone.
    pub read_until: DateTime,
    pub total: ServiceFigures,
    /// By the Monday of the week in which each request was made, newest first.
    pub by_week: Vec<(Date, ServiceFigures)>,
    /// Ordered by missed targets, then by requests, both descending.
    pub by_channel: Vec<(String, ServiceFigures)>,
    pub backlog: Backlog,
    pub is_always_working_time: bool,
    pub warnings: Vec<String>,
}

impl ServiceReport {
    pub fn new(
        name: &str,
        timings: &TimingSet,
        since: Timestamp,
        clock: &ServiceClock,
        backlog: Backlog,
    ) -> Self {
        // The watch stores requests that no digest has read yet, and those have no measured wait.
        let period = since..=clock.read_until;
        let requests: Vec<_> =
            timings.iter().filter(|timing| period.contains(&timing.get_request_time())).collect();
        let (mut weeks, mut channels) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, (&str, Vec<_>)>::new());
        for &timing in &requests {
            let monday = get_week_start(timing.get_request_time(), clock.working_hours.zone());
            weeks.entry(monday).or_default().push(timing);
            let (latest_name, timings) =
                channels.entry(&timing.source).or_insert((timing.source.as_str(), Vec::new()));
            if !timing.source_name.is_empty() {
                *latest_name = &timing.source_name;
            }
            timings.push(timing);
        }
        let mut by_channel: Vec<_> = (channels.into_values())
            .map(|(name, timings)| (name.to_owned(), clock.compute_figures(timings)))
            .collect();
        by_channel.sort_by_key(|(name, figures)| {
            (Reverse((figures.missed_target_count, figures.request_count)), name.clone())
        });
        Self {
            name: name.to_owned(),
            read_until: clock.working_hours.zone().to_datetime(clock.read_until),
            total: clock.compute_figures(requests),
            by_week: weeks
                .into_iter()
                .rev()
                .map(|(monday, timings)| (monday, clock.compute_figures(timings)))
                .collect(),
            by_channel,
            backlog,
            is_always_working_time: clock.working_hours.is_always_working_time(),
            warnings: Vec::new(),
        }
    }
}
