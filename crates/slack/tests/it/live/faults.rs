//! Tests the fetch status and the cursor when Slack calls fail.

use serde_json::json;
use triage_core::source::FetchStatus;
use triage_sandbox::slack::Fault;

use super::*;

#[tokio::test(start_paused = true)]
async fn inaccessible_channel_is_unread_and_fetched_after_invite() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.add_message("support", "ada", "checkout is down");
    harness.slack.remove_bot("support");
    let before = harness.request.cursor.clone();
    let status = harness.fetch_batch().await.fetch_status;
    assert!(matches!(status, FetchStatus::Unread { .. }));
    assert_contains(status.reason().unwrap(), "/invite");
    assert_eq!(harness.request.cursor, before);

    advance_hours(20 * 24).await;
    harness.slack.invite_bot("support");
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["checkout is down"]);
}

#[tokio::test(start_paused = true)]
async fn transient_errors_are_retried() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.add_message("support", "ada", "hello");
    for fault in [Fault::InvalidBody, Fault::ReplyLost, Fault::StatusBefore(502)] {
        harness.slack.enqueue_fault("conversations.history", fault);
    }
    let batch = harness.fetch_batch().await;
    assert_eq!(
        (collect_changed_texts(&batch), &batch.fetch_status),
        (vec!["hello"], &FetchStatus::Read)
    );
}

#[tokio::test(start_paused = true)]
async fn pagination_error_returns_first_page_and_retries_remainder() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.update_settings(|settings| settings.max_page_size = Some(1));
    harness.slack.add_message("support", "ada", "first");
    advance_hours(2).await;
    harness.slack.add_message("support", "ada", "second");
    harness
        .slack
        .set_call_hook(|call| call.get_arg("cursor").map(|_| Fault::Error("invalid_cursor")));
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_changed_texts(&batch), ["second"]);
    assert_partial_fetch(&batch, "tries again");

    harness.slack.clear_faults();
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["first"]);
}

#[tokio::test(start_paused = true)]
async fn failing_thread_is_retried_for_two_days_then_reported_and_skipped() {
    let mut harness = WorkspaceHarness::new().await;
    let root = harness.slack.add_message("support", "ada", "root");
    advance_hours(1).await;
    harness.slack.add_reply("support", &root, "bo", "reply");
    fail_all_calls(&harness.slack, "conversations.replies", "internal_error");
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["root"]);
    advance_hours(24).await;
    assert_partial_fetch(&harness.fetch_batch().await, "tries again");
    advance_hours(24).await;
    assert_partial_fetch(&harness.fetch_batch().await, "several failed runs");
    assert_eq!(harness.fetch_batch().await.fetch_status, FetchStatus::Read);
}

#[tokio::test(start_paused = true)]
async fn first_error_after_schedule_gap_is_retried() {
    let mut harness = WorkspaceHarness::new().await;
    let root = harness.slack.add_message("support", "ada", "root");
    harness.slack.add_reply("support", &root, "bo", "reply");
    advance_hours(4 * 24).await;
    fail_all_calls(&harness.slack, "conversations.replies", "internal_error");
    assert_partial_fetch(&harness.fetch_batch().await, "tries again");
    harness.slack.clear_faults();
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["reply"]);
}

#[tokio::test(start_paused = true)]
async fn permanent_thread_error_is_reported_once() {
    let mut harness = WorkspaceHarness::new().await;
    let root = harness.slack.add_message("support", "ada", "root");
    harness.slack.add_reply("support", &root, "bo", "reply");
    advance_hours(1).await;
    fail_all_calls(&harness.slack, "conversations.replies", "thread_not_found");
    assert_partial_fetch(&harness.fetch_batch().await, "1 thread could not be read");
    assert_eq!(harness.fetch_batch().await.fetch_status, FetchStatus::Read);
}

#[tokio::test(start_paused = true)]
async fn outage_defers_remaining_threads() {
    let mut harness = WorkspaceHarness::new().await;
    for _ in 0..200 {
        let root =
            harness.slack.add_message_at("support", "ada", "root", harness.get_time_hours_ago(48));
        harness.slack.add_reply("support", &root, "bo", "reply");
    }
    fail_all_calls(&harness.slack, "conversations.replies", "service_unavailable");
    assert_partial_fetch(&harness.fetch_batch().await, "200 threads could not be read");
    assert!(harness.slack.count_calls("conversations.replies") <= 200);
    harness.slack.clear_faults();
    assert_eq!(harness.fetch_batch().await.iter_changed().count(), 200);
}

#[tokio::test(start_paused = true)]
async fn malformed_message_is_skipped() {
    let mut harness = WorkspaceHarness::with_rewriter(Some(|method, body| {
        if method == "conversations.history" {
            body["messages"].as_array_mut().unwrap().insert(1, json!({"ts": ["what"]}));
        }
    }))
    .await;
    harness.slack.add_message("support", "ada", "before");
    let malformed =
        json!({"text": "after", "blocks": [{"type": "gauge"}], "metadata": 7, "user": []});
    harness.slack.add_raw_message("support", malformed);
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_changed_texts(&batch), ["before", "after"]);
    assert_partial_fetch(&batch, "1 malformed message");
    assert_eq!(harness.fetch_batch().await.fetch_status, FetchStatus::Read);
}

#[tokio::test(start_paused = true)]
async fn repeated_cursor_stops_pagination() {
    let mut harness = WorkspaceHarness::with_rewriter(Some(|method, body| {
        if method == "conversations.history" {
            let message = json!({"ts": "1799999999.000001", "text": "again"});
            let paging = json!({"next_cursor": "same"});
            *body = json!({"ok": true, "messages": [message], "response_metadata": paging});
        }
    }))
    .await;
    let batch = harness.fetch_batch().await;
    assert_eq!(collect_changed_texts(&batch), ["again"]);
    assert_partial_fetch(&batch, "repeated a pagination cursor");
}

#[tokio::test(start_paused = true)]
async fn missing_scope_is_reported() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.drop_scope("channels:history");
    assert_contains(
        harness.fetch_batch().await.fetch_status.reason().unwrap(),
        "the scope channels:history",
    );
}

#[tokio::test(start_paused = true)]
async fn future_clock_does_not_skip_later_messages() {
    let mut harness = WorkspaceHarness::new().await;
    let channel = harness.resolve_channel("support").await;
    harness.request.until = harness.get_time_hours_ago(-365 * 24);
    harness.request.cursor = harness.workspace.fetch_messages(&channel, &harness.request).await.1;
    harness.slack.add_message("support", "ada", "hello");
    assert_eq!(collect_changed_texts(&harness.fetch_batch().await), ["hello"]);
}
