//! Tests rate limiting in simulated time.

use std::sync::Mutex;

use futures_util::future::join_all;
use triage_core::source::FetchStatus;
use triage_sandbox::slack::Fault;

use super::*;

fn add_changed_threads(harness: &WorkspaceHarness, channel: &str, count: usize) {
    for _ in 0..count {
        let root =
            harness.slack.add_message_at(channel, "ada", "root", harness.get_time_hours_ago(48));
        harness.slack.add_reply_at(channel, &root, "bo", "reply", harness.get_time_hours_ago(1));
    }
}

/// Records the time of each call to `method`, and injects `first_fault` into the first call.
fn record_call_times(
    slack: &Slack,
    method: &'static str,
    mut first_fault: Option<Fault>,
) -> Arc<Mutex<Vec<Instant>>> {
    let times = Arc::new(Mutex::new(Vec::new()));
    let recorded_times = times.clone();
    slack.set_call_hook(move |call| {
        (call.method == method).then(|| recorded_times.lock().unwrap().push(Instant::now()))?;
        first_fault.take()
    });
    times
}

#[tokio::test(start_paused = true)]
async fn channels_and_threads_are_fetched_concurrently() {
    let harness = WorkspaceHarness::new().await;
    let names: Vec<String> = (0..10).map(|index| format!("team-{index}")).collect();
    for name in &names {
        harness.slack.create_channel(name, &[]);
        add_changed_threads(&harness, name, 4);
    }
    let latency = Duration::from_millis(100);
    harness
        .slack
        .update_settings(|settings| (settings.latency, settings.rate_limits) = (latency, true));
    harness.slack.reset_call_counts();
    let start = Instant::now();
    let fetch_channel = async |name| {
        harness
            .workspace
            .fetch_messages(&harness.resolve_channel(name).await, &harness.request)
            .await
    };
    let results = join_all(names.iter().map(|name| fetch_channel(name))).await;

    assert!(results.iter().all(|(batch, _)| batch.iter_changed().count() == 4));
    let calls: usize = harness.slack.get_call_counts().values().sum();
    assert_eq!((calls, start.elapsed()), (53, 4 * latency));
}

#[tokio::test(start_paused = true)]
async fn call_rate_reaches_but_does_not_exceed_tier_limit() {
    let mut harness = WorkspaceHarness::new().await;
    add_changed_threads(&harness, "support", 200);
    let times = record_call_times(&harness.slack, "conversations.replies", None);
    assert_eq!(harness.fetch_batch().await.iter_changed().count(), 200);
    let times = times.lock().unwrap();
    assert!(times.windows(51).all(|calls| calls[50] - calls[0] > Duration::from_secs(60)));
    assert_eq!((times[199] - times[0]).as_secs(), 3 * 61);
}

#[tokio::test(start_paused = true)]
async fn retry_after_pauses_all_callers_of_method() {
    let mut harness = WorkspaceHarness::new().await;
    add_changed_threads(&harness, "support", 5);
    let times =
        record_call_times(&harness.slack, "conversations.replies", Some(Fault::RateLimited(30)));
    assert_eq!(harness.fetch_batch().await.fetch_status, FetchStatus::Read);
    let times = times.lock().unwrap();
    assert_eq!(times.len(), 6);
    assert!(times[1..].iter().all(|at| *at - times[0] >= Duration::from_secs(30)));
}

#[tokio::test(start_paused = true)]
async fn long_retry_after_fails_without_waiting() {
    let mut harness = WorkspaceHarness::new().await;
    harness.slack.enqueue_fault("conversations.history", Fault::RateLimited(u64::MAX));
    let start = Instant::now();
    assert_contains(harness.fetch_batch().await.fetch_status.reason().unwrap(), "rate limiting");
    assert!(start.elapsed() < Duration::from_secs(5));
    assert_eq!(harness.slack.count_calls("conversations.history"), 1);
}

#[tokio::test(start_paused = true)]
async fn non_marketplace_rate_limit_is_reported_within_five_minutes() {
    let mut harness = WorkspaceHarness::new().await;
    add_changed_threads(&harness, "support", 300);
    harness
        .slack
        .update_settings(|settings| (settings.commercial_app, settings.rate_limits) = (true, true));
    let start = Instant::now();
    assert_partial_fetch(&harness.fetch_batch().await, "distributed outside its Marketplace");
    assert!(start.elapsed() < Duration::from_secs(300), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn posts_to_same_channel_are_one_second_apart() {
    let harness = WorkspaceHarness::new().await;
    let start = Instant::now();
    for (channel, seconds) in [("C1", 0), ("C2", 0), ("C1", 1), ("C1", 2)] {
        drop(harness.workspace.acquire_post_permit(channel).await);
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}
