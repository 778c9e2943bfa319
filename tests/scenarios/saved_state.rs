//! A state directory written by release 0.1. Every later release must read all of it.
//!
//! Never regenerate the fixture: add a separate fixture for each new format.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use triage_core::delivery::DeliveryTrigger;
use triage_core::id::Ts;
use triage_engine::jobs::publish_digest;
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, Run, Trigger};

use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::CliHarness;
use crate::support::saved_workspace::{self, copy_recursively};

const REFUNDS: &str = "Why do refunds fail?";
const CERTIFICATE: &str = "Who renews the certificate?";
const KEYS: &str = "Who has the keys?";

fn get_fixture_path(name: &str) -> PathBuf {
    saved_workspace::get_fixture_path("format-1", name)
}

#[tokio::test]
async fn commands_read_format_1_ledger_and_records() {
    let harness = CliHarness::new().await;
    copy_recursively(&get_fixture_path("state"), &harness.resolve_path("state"));

    let ledger = harness.read_ledger().await;
    let outcomes: Vec<&Value> = ledger.iter().map(|row| &row["outcome"]).collect();
    assert_eq!(outcomes, ["posted", "already_posted"]);
    assert!(ledger[0]["messages"] == 4 && ledger[0]["cost_usd"].as_f64() > Some(0.0));

    let stdout = harness.run_command("runs show last").await.assert_exit_code(0).stdout;
    let (ranking_section, digest) = stdout.split_once("── Digest ──").unwrap();
    assert!(
        ranking_section.contains("── Model response ──") && digest.contains(REFUNDS),
        "{stdout}"
    );
    harness
        .run_command("replay last")
        .await
        .assert_exit_code(0)
        .assert_output_contains("0 of 3 changed");
}

#[tokio::test]
async fn digest_resumes_from_format_1_claim_cursors_items_and_clicks() {
    let directory = tempfile::tempdir().unwrap();
    copy_recursively(&get_fixture_path("state"), &directory.path().join("state"));
    let store = triage_store::open_embedded(&directory.path().join("state")).await.unwrap();
    let repositories = Repositories::open(store.clone()).await.unwrap();
    let saved_cursors =
        repositories.checkpoints.get_checkpoint("team").await.unwrap().unwrap().cursors;
    assert_eq!((saved_cursors.channels.len(), saved_cursors.feeds.len()), (2, 1));
    assert!(repositories.statuses.get_status("team").await.unwrap().last_success_at.is_some());
    assert_eq!(
        repositories
            .deliveries
            .list_posted_digests(Timestamp::UNIX_EPOCH.into())
            .await
            .unwrap()
            .len(),
        1
    );

    // The clock is one hour after the fixture was saved. Slack has the same messages but no digest.
    let start_time = saved_cursors.until + SignedDuration::from_hours(1);
    let harness = AppHarness { store, ..AppHarness::new(&start_time.to_string(), "") };
    let messages = std::fs::read_to_string(get_fixture_path("support.json")).unwrap();
    for message in serde_json::from_str::<Vec<Value>>(&messages).unwrap() {
        let ts: Ts = message["ts"].as_str().unwrap().parse().unwrap();
        harness.slack.add_raw_message_at("support", message, ts.to_timestamp());
    }
    harness.slack.add_message_at(
        "support",
        "ben",
        "Is the wiki down?",
        start_time - SignedDuration::from_mins(1),
    );

    tokio::time::pause();
    let (engine, digest) = (harness.build_engine().await, &harness.config.digests[0]);
    let publish_with_key = async |key: &str| {
        let mut run = Run::start("team", Trigger::Run, harness.clock.now());
        publish_digest(&engine, &mut run, digest, DeliveryTrigger::Key(key.into())).await
    };
    assert_eq!(publish_with_key("saved").await.outcome, Outcome::AlreadyPosted);
    assert!(harness.slack.get_all_posts().is_empty());

    let report = publish_with_key("next").await;
    assert_eq!((report.outcome, report.sources[0].messages), (Outcome::Posted, 1));
    let titles: Vec<&str> = report.items.iter().map(|item| item.title.as_str()).collect();
    let is_open = |substring| titles.iter().any(|title| title.contains(substring));
    assert_eq!([REFUNDS, CERTIFICATE, "wiki", KEYS].map(is_open), [true, true, true, false]);
    let post = harness.slack.get_posts("triage")[0].render_text();
    assert!(post.contains("olga"), "the digest must show olga as the assignee:\n{post}");
    repositories.close().await;
}
