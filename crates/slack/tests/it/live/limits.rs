//! Tests each documented read limit: the excess is reported, and the cursor advances.

use serde_json::json;
use triage_core::source::FetchStatus;

use super::*;

/// Adds `count` messages to `#support`, one per millisecond from `start`.
fn add_messages(harness: &WorkspaceHarness, count: i64, start: Timestamp) {
    for index in 0..count {
        let at = start + SignedDuration::from_millis(index);
        harness.slack.add_raw_message_at("support", json!({"text": "x"}), at);
    }
}

#[tokio::test(start_paused = true)]
async fn message_limit_keeps_newest_messages() {
    let mut harness = WorkspaceHarness::new().await;
    add_messages(&harness, 152_000, harness.get_time_hours_ago(1));
    harness.slack.add_message("support", "ada", "newest");
    let batch = harness.fetch_batch().await;
    assert_partial_fetch(&batch, "more than 150000 messages");
    assert!(batch.iter_changed().count() >= 150_000);
    assert_eq!(collect_changed_texts(&batch).last(), Some(&"newest"));

    // The 152,000 messages are now in the lookback period.
    advance_hours(2).await;
    harness.slack.add_message("support", "ada", "next");
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_texts(&batch), ["next"]);
    assert_partial_fetch(&batch, "100000 earlier messages");
}

#[tokio::test(start_paused = true)]
async fn thread_limit_keeps_latest_threads() {
    let mut harness = WorkspaceHarness::new().await;
    for index in 0..503 {
        let root =
            harness.slack.add_message_at("support", "ada", "root", harness.get_time_hours_ago(48));
        harness.slack.add_reply("support", &root, "bo", &index.to_string());
    }
    advance_hours(1).await;
    let batch = harness.fetch_batch().await;
    assert_partial_fetch(&batch, "skipped 3 threads");
    assert_eq!((batch.iter_changed().count(), collect_changed_texts(&batch)[0]), (500, "3"));
    let next = harness.fetch_batch().await;
    assert_eq!((next.messages.len(), next.fetch_status), (0, FetchStatus::Read));
}

#[tokio::test(start_paused = true)]
async fn cursor_older_than_lookback_is_reported_once() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.add_message("support", "ada", "too old");
    advance_hours(10 * 24).await;
    harness.slack.add_message("support", "ada", "within lookback");
    advance_hours(25 * 24).await;
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_changed_texts(&batch), ["within lookback"]);
    assert_partial_fetch(&batch, "30 days");
    let next = harness.fetch_batch().await;
    assert_eq!((next.messages.len(), next.fetch_status), (0, FetchStatus::Read));
}

#[tokio::test(start_paused = true)]
async fn oversized_thread_keeps_root_and_newest_replies() {
    let mut harness = WorkspaceHarness::with_rewriter(Some(|method, body| {
        if method == "conversations.replies" {
            let root = body["messages"][0]["ts"].clone();
            let build_reply =
                |index| json!({"ts": format!("1799999000.{index:06}"), "thread_ts": root, "text": "x"});
            body["messages"].as_array_mut().unwrap().extend((0..20_000).map(build_reply));
        }
    }))
    .await;
    let root =
        harness.slack.add_message_at("support", "ada", "root", harness.get_time_hours_ago(48));
    harness.slack.add_reply("support", &root, "bo", "newest");
    let batch = harness.fetch_batch().await;
    assert_partial_fetch(&batch, "newest 20000 messages");
    let texts = collect_texts(&batch);
    assert_eq!((texts[0], texts[texts.len() - 1], texts.len()), ("root", "newest", 20_000));
}

#[tokio::test(start_paused = true)]
async fn pagination_stops_after_5000_pages() {
    for (page_count, is_complete) in [(5_000, true), (5_001, false)] {
        let mut harness = WorkspaceHarness::new().await;
        harness.slack.update_settings(|slack| slack.max_page_size = Some(1));
        add_messages(&harness, page_count, harness.get_time_hours_ago(1));
        let batch = harness.fetch_batch().await;
        assert_eq!(
            (batch.iter_changed().count(), batch.fetch_status == FetchStatus::Read),
            (5_000, is_complete)
        );
    }
}
