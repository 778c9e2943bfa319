//! Generates deterministic workspaces, feeds, ledgers and exports.

use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::net::TcpListener;
use triage_core::id::Ts;
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, Run, RunSummary, Trigger};
use triage_sandbox::slack::Slack;

use crate::support::cli_harness::CliHarness;

/// Latency per Slack call, in the benchmarks that simulate latency.
pub const LATENCY: Duration = Duration::from_millis(100);

pub const MAX_QUESTION_AGE: SignedDuration = SignedDuration::from_hours(20);
/// The scripted model and the rules both rank it as urgent. It has none of `WORDS`, which could make
/// a routine message its answer.
pub const INCIDENT_REPORT: &str = "Production is down, customers cannot pay for order 7";

const AUTHOR_COUNT: usize = 30;
const WORDS: &str = "invoice refund export webhook checkout search billing report login token \
    queue cache index schema backup replica gateway worker upload coupon ledger payout tenant region";

/// Creates `count` public channels and returns their names.
pub fn create_channels(slack: &Slack, count: usize) -> Vec<String> {
    let names: Vec<String> = (0..count).map(|index| format!("team-{index}")).collect();
    names.iter().for_each(|name| _ = slack.create_channel(name, &["olga", "ana"]));
    names
}

fn generate_words(rng: &mut Rng, count: usize) -> String {
    let words: Vec<&str> = WORDS.split_whitespace().collect();
    (0..count).map(|_| *rng.choice(&words).unwrap()).collect::<Vec<_>>().join(" ")
}

/// Adds messages to channels in round-robin order.
pub struct MessageGenerator<'a> {
    slack: &'a Slack,
    rng: Rng,
}

impl<'a> MessageGenerator<'a> {
    pub fn new(slack: &'a Slack) -> Self {
        Self { slack, rng: Rng::with_seed(1) }
    }

    /// Adds `count` recent questions. Authors differ within a channel, so each question becomes an
    /// open item.
    pub fn add_questions(&mut self, channels: &[String], count: usize) {
        let interval = SignedDuration::from_secs(30).min(MAX_QUESTION_AGE / count.max(1) as i32);
        for (index, channel) in channels.iter().cycle().take(count).enumerate() {
            let text = format!("Can someone look at the {}?", generate_words(&mut self.rng, 6));
            let at = self.slack.get_current_time() - interval * (count - index) as i32;
            self.slack.add_message_at(
                channel,
                &format!("asker{}", index / channels.len()),
                &text,
                at,
            );
        }
    }

    /// Adds `count` messages that need no action, timestamped one second ago.
    pub fn add_routine_messages(&mut self, channels: &[String], count: usize) {
        for channel in channels.iter().cycle().take(count) {
            let (author, text) = self.generate_message();
            self.slack.add_message_at(
                channel,
                &author,
                &text,
                self.slack.get_current_time() - SignedDuration::from_secs(1),
            );
        }
    }

    /// Adds a message that needs no action, and returns its `ts`.
    pub fn add_routine_message(&mut self, channel: &str) -> String {
        let (author, text) = self.generate_message();
        self.slack.add_message(channel, &author, &text)
    }

    /// Adds `count` threads that are one week old, each with a reply that is one hour old.
    pub fn add_late_replies(&mut self, channels: &[String], count: usize) {
        let get_time_hours_ago =
            |hours| self.slack.get_current_time() - SignedDuration::from_hours(hours);
        let (root_time, reply_time) = (get_time_hours_ago(7 * 24), get_time_hours_ago(1));
        for channel in channels.iter().cycle().take(count) {
            let ((root_author, root_text), (author, text)) =
                (self.generate_message(), self.generate_message());
            let root = self.slack.add_message_at(channel, &root_author, &root_text, root_time);
            self.slack.add_reply_at(channel, &root, &author, &text, reply_time);
        }
    }

    fn generate_message(&mut self) -> (String, String) {
        let author = format!("person{}", self.rng.usize(..AUTHOR_COUNT));
        (author, format!("We shipped the {}.", generate_words(&mut self.rng, 12)))
    }
}

/// Serves `count` feeds on loopback, each with one entry per day for 20 days. Returns their URLs.
pub async fn serve_feeds(count: usize) -> Vec<String> {
    let now = Timestamp::now();
    let render_feed = move |Path(feed): Path<u64>| async move {
        let mut rng = Rng::with_seed(feed);
        let entries = (0..20).map(|day| {
            let (title, summary) = (generate_words(&mut rng, 5), generate_words(&mut rng, 80));
            let updated = now - SignedDuration::from_hours(day * 24 + 1);
            format!(
                "<entry><id>urn:{feed}:{day}</id><title>{title}</title><updated>{updated:.0}</updated>\
                 <summary type=\"html\">&lt;p&gt;{summary}&lt;/p&gt;</summary></entry>"
            )
        });
        format!(
            "<feed xmlns=\"http://www.w3.org/2005/Atom\">{}</feed>",
            entries.collect::<String>()
        )
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        axum::serve(listener, Router::new().route("/{feed}", get(render_feed))).into_future(),
    );
    (0..count).map(|feed| format!("http://{address}/{feed}")).collect()
}

/// Writes `row_count` ledger rows, evenly spaced over the last year.
pub async fn write_ledger(repositories: &Repositories, row_count: usize) {
    let (now, interval) =
        (Timestamp::now(), SignedDuration::from_hours(365 * 24) / row_count as i32);
    let build_row = |index: usize| {
        let run = Run::start("team", Trigger::Schedule, now - interval * (index as i32 + 1));
        RunSummary {
            messages: 100,
            input_tokens: 5_000,
            cost_usd: 0.015,
            ..run.to_summary(Outcome::Posted, None)
        }
    };
    for rows in (0..row_count).map(build_row).collect::<Vec<_>>().chunks(100) {
        repositories.ledger.write_runs(rows).await.unwrap();
    }
}

/// Writes the directory `export`, with ten messages per day in each of ten channels, and
/// `labels.json` for its last day.
pub fn write_export(harness: &CliHarness, days: i64) {
    let (end, mut rng): (Timestamp, _) =
        ("2026-01-01T00:00:00Z".parse().unwrap(), Rng::with_seed(1));
    let names: Vec<String> = (0..10).map(|index| format!("team-{index}")).collect();
    for start in (1..=days).map(|day| end - SignedDuration::from_hours(day * 24)) {
        for name in &names {
            let build_message = |hour: i64| {
                let ts = Ts::from(start + SignedDuration::from_hours(hour)).to_string();
                json!({"type": "message", "user": format!("U{hour}"), "ts": ts, "text": generate_words(&mut rng, 12)})
            };
            let day = json!((8..18).map(build_message).collect::<Vec<_>>());
            harness.write_file(
                &format!("export/{name}/{}.json", start.strftime("%F")),
                day.to_string(),
            );
        }
    }
    let build_channel = |(index, name)| json!({"id": format!("C0000000{index}"), "name": name});
    harness.write_file(
        "export/channels.json",
        json!(Vec::from_iter(names.iter().enumerate().map(build_channel))).to_string(),
    );
    let since = end - SignedDuration::from_hours(24);
    let window = json!({"name": "last-day", "channels": names, "since": since, "until": end, "needs": [], "unsure": []});
    harness.write_file("labels.json", json!([window]).to_string());
}
