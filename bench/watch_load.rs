//! Measures the watch under sustained load, on a paused clock with Slack's rate limits enforced.

use std::time::{Duration, Instant};

use jiff::SignedDuration;
use triage_engine::repository::Repositories;

use crate::inputs::{self, INCIDENT_REPORT, LATENCY, MessageGenerator};
use crate::support::watch_harness::{WatchHarness, sleep_seconds};
use crate::table::{self, format_duration, format_growth, format_number};

const LOAD_SECONDS: u64 = 300;
const REPORT_SECOND: u64 = 150;
/// How long after `LOAD_SECONDS` the alert may still be posted.
const ALERT_TIMEOUT_SECONDS: u64 = 900;

struct LoadResult {
    alert_delay: Option<Duration>,
    call_count: usize,
    real_time: Duration,
}

pub async fn run_benchmark() {
    table::print_header(
        "The watch under load, on a paused clock",
        &["Five minutes of", "Report to alert", "Slack calls", "Real time", "Growth"],
    );
    let events = [measure_load(10, 0).await, measure_load(100, 0).await];
    print_results(["10 events a second", "100 events a second"], events);
    let deadlines = [measure_load(0, 500).await, measure_load(0, 5_000).await];
    print_results(["1,000 overdue deadlines", "10,000 overdue deadlines"], deadlines);
}

fn print_results(cases: [&str; 2], results: [LoadResult; 2]) {
    let growth = format_growth(results[1].real_time.div_duration_f64(results[0].real_time));
    for ((case, result), growth) in cases.into_iter().zip(results).zip(["", &growth]) {
        table::print_row(&[
            case,
            &result.alert_delay.map_or("**none in 15 minutes**".into(), format_duration),
            &format_number(result.call_count as f64),
            &format_duration(result.real_time),
            growth,
        ]);
    }
}

/// Each of `overdue_item_count` items has a reminder and an escalation that are due at the start.
async fn measure_load(events_per_second: usize, overdue_item_count: usize) -> LoadResult {
    let mut harness = WatchHarness::new(
        "2027-03-01T00:00Z",
        "channels = [\"#team-*\"]\n[digest.watch]\nreply_within = \"2d\"\n\
         escalate_to = [\"@leads\"]\n[claude]\nmax_day_usd = 1000",
    );
    let channels = inputs::create_channels(&harness.slack, 10);
    harness.slack.update_settings(|slack| (slack.latency, slack.rate_limits) = (LATENCY, true));
    harness.start_replica().await;
    sleep_seconds(60).await;
    if overdue_item_count > 0 {
        open_overdue_items(&harness, &channels, overdue_item_count).await;
    }

    let mut generator = MessageGenerator::new(&harness.slack);
    let (mut reported_at, mut alert_delay) = (None::<tokio::time::Instant>, None);
    let (start, mut load) = (Instant::now(), None);
    harness.slack.reset_call_counts();
    for second in 0..LOAD_SECONDS + ALERT_TIMEOUT_SECONDS {
        if second == REPORT_SECOND {
            harness.send_message(&channels[0], "ana", INCIDENT_REPORT);
            reported_at = Some(tokio::time::Instant::now());
        } else if second == LOAD_SECONDS {
            load = Some((harness.slack.get_call_counts().values().sum(), start.elapsed()));
        }
        for channel in channels.iter().cycle().take(events_per_second) {
            harness.send_message_event(channel, &generator.add_routine_message(channel), None);
        }
        sleep_seconds(1).await;
        if let (Some(reported_at), None) = (reported_at, alert_delay)
            && harness.get_watch_posts().iter().any(|post| post.render_text().contains("order 7"))
        {
            alert_delay = Some(reported_at.elapsed());
        }
        if load.is_some() && alert_delay.is_some() {
            break;
        }
    }
    harness.stop_replicas().await;
    let (call_count, real_time) = load.unwrap();
    LoadResult { alert_delay, call_count, real_time }
}

async fn open_overdue_items(harness: &WatchHarness, channels: &[String], item_count: usize) {
    harness.clock.add_offset(inputs::MAX_QUESTION_AGE * 11 / 10);
    MessageGenerator::new(&harness.slack).add_questions(channels, item_count);
    sleep_seconds(600).await;
    let repositories = Repositories::open(harness.store.clone()).await.unwrap();
    let items = repositories.items.list_items("team").await.unwrap();
    let waiting_count = items.iter().filter_map(|item| item.get_reply_clock_start()).count();
    assert!(waiting_count >= item_count * 98 / 100, "{waiting_count} of {item_count} items wait");
    harness.clock.add_offset(SignedDuration::from_hours(5 * 24));
}
