//! Real workspaces, read as exports and replayed through the fake Slack.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use triage_core::id::Ts;
use triage_core::source::cursor::LOOKBACK;
use triage_engine::repository::Repositories;
use triage_engine::run::Outcome;
use triage_slack::export::Export;
use triage_slack::message::parse_permalink;

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::CliHarness;
use crate::{read_json, resolve_shared_path};

pub fn load_windows() -> Vec<Value> {
    read_json(resolve_shared_path("data/windows.json"))["windows"].as_array().unwrap().clone()
}

pub fn parse_names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

pub fn count_messages(report: &Value) -> u64 {
    report["sources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|source| source["messages"].as_u64().unwrap())
        .sum()
}

/// Returns the unparsed JSON of every message in `export`, keyed by channel id and `ts`.
fn load_raw_messages(export: &Path) -> BTreeMap<(String, Ts), Value> {
    let mut messages = BTreeMap::new();
    for channel in read_json(export.join("channels.json")).as_array().unwrap() {
        for day in std::fs::read_dir(export.join(channel["name"].as_str().unwrap())).unwrap() {
            for message in read_json(day.unwrap().path()).as_array().unwrap() {
                let ts = message["ts"].as_str().unwrap().parse().unwrap();
                messages.insert((channel["id"].as_str().unwrap().to_owned(), ts), message.clone());
            }
        }
    }
    messages
}

#[tokio::test]
async fn export_windows_have_correct_counts_links_and_quotes() {
    let harness = CliHarness::new().await;
    std::fs::remove_file(harness.resolve_path("slack-triage.toml")).unwrap();
    let mut checked_count = 0;
    for window in load_windows() {
        let export = resolve_shared_path("data").join(window["path"].as_str().unwrap());
        let (since, until) = (window["since"].as_str().unwrap(), window["until"].as_str().unwrap());
        let line = format!(
            "preview --no-model --export {} --since {since} --until {until}",
            export.display()
        );
        let report =
            harness.run_command(&format!("{line} --json")).await.assert_exit_code(0).parse_json();
        assert_eq!(
            count_messages(&report),
            window["messages_without_join_leave"],
            "{}",
            window["workspace"]
        );

        let (printed, messages) = (
            harness.run_command(&line).await.assert_exit_code(0).stdout,
            load_raw_messages(&export),
        );
        for item in report["items"].as_array().unwrap() {
            assert!(printed.contains(item["evidence"][0]["url"].as_str().unwrap()));
            for evidence in item["evidence"].as_array().unwrap() {
                let (channel, id) = parse_permalink(evidence["url"].as_str().unwrap()).unwrap();
                let message = &messages[&(channel.to_string(), id.ts().unwrap())];
                let root = message["thread_ts"].as_str().filter(|root| message["ts"] != *root);
                assert_eq!(id.thread().map(|root| root.to_string()).as_deref(), root);

                // Skip mentions: the quote contains names where the raw message contains ids.
                let prose = evidence["quote"]
                    .as_str()
                    .unwrap()
                    .split_whitespace()
                    .filter(|word| !word.starts_with(['@', '#']));
                let quote_words: Vec<&str> =
                    prose.flat_map(|word| word.split(|c: char| !c.is_alphanumeric())).collect();
                let found_count =
                    quote_words.iter().filter(|word| message.to_string().contains(**word)).count();
                assert!(found_count * 10 >= quote_words.len() * 8, "{evidence}");
                checked_count += 1;
            }
        }
    }
    assert!(checked_count >= 5);
    assert!(!harness.resolve_path("state").exists());
}

#[tokio::test]
async fn rules_meet_recall_and_precision_thresholds() {
    let (export, labels) =
        (resolve_shared_path("data/exports"), resolve_shared_path("data/labels.json"));
    let line = format!(
        "eval --no-model --json --export {} --labels {}",
        export.display(),
        labels.display()
    );
    let total =
        &CliHarness::new().await.run_command(&line).await.assert_exit_code(0).parse_json()["total"];
    assert!(
        total["recall"].as_f64().unwrap() >= 0.80 && total["precision"].as_f64().unwrap() >= 0.35,
        "{total}"
    );
}

#[tokio::test(start_paused = true)]
async fn replay_by_slot_reports_each_message_as_new_once() {
    let export = resolve_shared_path("data/exports/r-contributors");
    let (start, end): (Timestamp, Timestamp) =
        ("2023-07-31T08:00:00Z".parse().unwrap(), "2024-04-02T00:00:00Z".parse().unwrap());
    let all_batches = Export::open(&export).unwrap().read_channels(&[], start, end, &[]).unwrap();
    let channels: Vec<&str> = all_batches.iter().map(|batch| batch.source.name.as_str()).collect();
    let harness = AppHarness::new(&start.to_string(), &format!("channels = {channels:?}"));
    harness.slack.load_export(&export, SignedDuration::ZERO).unwrap();

    let (mut new_counts, mut run_count) = (BTreeMap::new(), 0);
    for slot in harness.config.digests[0].schedule.iter_slots(start, end) {
        harness
            .clock
            .add_offset(slot.duration_since(harness.clock.now()) + SignedDuration::from_secs(2));
        let report = harness.run_digest().await;
        assert_eq!(report.outcome, Outcome::Posted, "{:?}", report.error);
        let record: triage_engine::stages::RankingRecord =
            Repositories::open(harness.store.clone())
                .await
                .unwrap()
                .records
                .load_record(&report.run)
                .await
                .unwrap()
                .unwrap();
        for batch in &record.input.batches {
            for message in batch
                .iter_changed()
                .filter(|message| message.change_kind == triage_core::message::ChangeKind::New)
            {
                *new_counts.entry((batch.source.name.clone(), message.id.ts())).or_insert(0) += 1;
            }
        }
        run_count += 1;
    }

    let (mut new_once_count, mut past_lookback_count) = (0, 0);
    for batch in &all_batches {
        for message in batch.iter_changed() {
            let root_is_old = message.id.thread().is_some_and(|root| {
                root < Ts::from(message.created_at - LOOKBACK) || root < start.into()
            });
            match new_counts.get(&(batch.source.name.clone(), message.id.ts())) {
                Some(1) => new_once_count += 1,
                None if root_is_old => past_lookback_count += 1,
                count => panic!("{} was new {count:?} times", message.url),
            }
        }
    }
    assert_eq!(new_once_count, new_counts.len());
    let call_count: usize = harness.slack.get_call_counts().values().sum();
    println!(
        "{new_once_count} new once, {past_lookback_count} past the lookback; {call_count} calls in {run_count} runs: {:?}",
        harness.slack.get_call_counts()
    );
}
