//! Outages, corrupt records, deletions and renames cause no data loss, leak or service stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use triage_sandbox::slack::{Fault, Slack};

use super::follow_ups::wait_for_thread_reply;
use super::scheduling::start_service;
use super::{QUESTION, assert_contains, create_harness_with_question, post_digest};
use crate::support::app_harness::AppHarness;
use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::InboundTransport;

const SECOND_QUESTION: &str = "Who can approve the vendor contract?";

fn create_harness() -> AppHarness {
    let harness = AppHarness::new("2027-03-01T08:00Z", "schedule = \"0 9,16 * * *\"");
    harness.slack.add_message("support", "ana", QUESTION);
    harness
}

fn render_digests(harness: &AppHarness) -> Vec<String> {
    harness.slack.get_posts("triage").iter().map(|post| post.render_text()).collect()
}

/// Makes every call fail with `fault` from the first one to `first_method` at or after `start`,
/// for `seconds`.
fn schedule_outage(
    harness: &AppHarness,
    start: &str,
    first_method: &'static str,
    seconds: i64,
    fault: Fault,
) {
    let (clock, start) = (harness.clock.clone(), start.parse::<Timestamp>().unwrap());
    let mut started_at = None;
    harness.slack.set_call_hook(move |call| {
        if call.method == first_method && clock.now() >= start {
            started_at.get_or_insert(clock.now());
        }
        started_at
            .filter(|time| clock.now().duration_since(*time).as_secs() < seconds)
            .map(|_| fault.clone())
    });
}

#[tokio::test(start_paused = true)]
async fn short_outage_at_any_step_does_not_consume_the_slot() {
    for first_method in [
        "users.conversations",
        "conversations.members",
        "conversations.history",
        "chat.postMessage",
    ] {
        for (seconds, fault) in [
            (3, Fault::Refused),
            (10, Fault::Refused),
            (90, Fault::Refused),
            (7, Fault::Error("invalid_auth")),
        ] {
            let harness = create_harness();
            schedule_outage(&harness, "2027-03-01T09:00Z", first_method, seconds, fault.clone());
            let service = start_service(&harness).await;
            harness.clock.sleep_until("2027-03-01T09:10Z").await;
            service.stop().await;
            let digests = render_digests(&harness);
            let context = format!("{fault:?} for {seconds} s from {first_method}: {digests:#?}");
            assert!(
                digests.len() == 1 && digests[0].contains(QUESTION) && !digests[0].contains("not"),
                "{context}"
            );
            assert_eq!(harness.model.count_calls(), 1, "{context}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn first_digest_covers_the_time_since_serve_started() {
    let harness = AppHarness::new("2027-03-05T16:00Z", "schedule = \"0 8,15 * * Mon-Fri\"");
    let service = start_service(&harness).await;
    harness.clock.sleep_until("2027-03-05T17:00Z").await;
    harness.slack.add_message("support", "ana", QUESTION);
    service.stop().await;
    harness.clock.sleep_until("2027-03-07T12:00Z").await;
    let _service = start_service(&harness).await;
    harness.clock.sleep_until("2027-03-08T08:05Z").await;
    assert_contains(&render_digests(&harness)[0], QUESTION);
}

#[tokio::test(start_paused = true)]
async fn service_stops_within_two_seconds_while_slack_hangs() {
    for method in ["users.conversations", "conversations.history"] {
        let harness = create_harness();
        let service = start_service(&harness).await;
        harness
            .slack
            .set_call_hook(move |call| (call.method == method).then_some(Fault::RateLimited(100)));
        harness.clock.sleep_until("2027-03-01T09:00:05Z").await;
        let started = Instant::now();
        service.stop().await;
        assert!(started.elapsed() <= Duration::from_secs(2), "{method}: {:?}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn corrupt_record_does_not_block_later_digests() {
    let harness = create_harness();
    harness.run_digest().await;
    for name in harness.store.list_record_names().await.unwrap() {
        harness.store.put_record(&name, "{\"run\":").await.unwrap();
    }
    harness.slack.add_message("alerts", "ben", SECOND_QUESTION);
    harness.clock.sleep_until("2027-03-01T09:01Z").await;
    harness.run_digest().await;
    assert_contains(&render_digests(&harness)[1], SECOND_QUESTION);
}

#[tokio::test(start_paused = true)]
async fn renamed_digest_keeps_its_slot_and_items() {
    let mut harness = create_harness();
    for name in ["team", "support-team", "team"] {
        harness.config.digests[0].name = name.into();
        harness.run_digest().await;
    }
    assert_eq!(render_digests(&harness).len(), 1);

    harness.config.digests[0].name = "support-team".into();
    harness.clock.sleep_until("2027-03-01T09:01Z").await;
    assert!(!harness.run_digest().await.items[0].new);
    harness.config.digests[0].name = "team".into();
    harness.run_digest().await;
    assert_eq!((render_digests(&harness).len(), harness.model.count_calls()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn deleted_text_is_in_neither_a_retry_nor_a_later_digest() {
    let harness = create_harness();
    let second = harness.slack.add_message("alerts", "ben", SECOND_QUESTION);
    harness.slack.enqueue_fault("chat.postMessage", Fault::Error("restricted_action"));
    harness.run_digest().await;
    harness.slack.delete_message("alerts", &second);
    harness.run_digest().await;

    let first = harness.slack.get_messages("support")[0]["ts"].as_str().unwrap().to_owned();
    harness.slack.delete_message("support", &first);
    harness.clock.sleep_until("2027-03-01T09:01Z").await;
    harness.run_digest().await;
    let digests = render_digests(&harness);
    assert!(digests[0].contains(QUESTION) && !digests[0].contains("vendor"), "{}", digests[0]);
    assert!(
        digests[1].contains("was deleted") && !digests[1].contains("refunds"),
        "{}",
        digests[1]
    );
}

#[tokio::test]
async fn deleted_or_edited_text_is_in_no_follow_up_why_or_posted_preview() {
    let harness = create_harness_with_question().await;
    let deleted = harness.slack.add_message("alerts", "ben", SECOND_QUESTION);
    let edited = harness.slack.add_message("alerts", "ana", "My salary is 4711, is that right?");
    let server = harness.start_server(InboundTransport::Http).await;
    let preview = server.request_preview("olga").await;
    harness.slack.edit_message("alerts", &edited, "Is my payslip right?");
    assert_contains(&server.click_button("olga", &preview, "Post").await, "edited or deleted");

    let digest = post_digest(&harness, "a").await;
    harness.slack.delete_message("alerts", &deleted);
    harness.slack.edit_message("alerts", &edited, "Is the report right?");
    let mention = harness.slack.simulate_app_mention("triage", &digest.ts, "ben", "what is open?");
    server.send_payload(&mention).await;
    wait_for_thread_reply(&harness, 0).await;
    let input = harness.api.get_requests().last().unwrap().get_input_text();
    assert!(input.contains(QUESTION) && input.contains("the report"), "{input}");
    assert!(!input.contains("vendor") && !input.contains("payslip"), "{input}");

    let channel = harness.slack.get_channel_id("alerts");
    let link =
        format!("https://sandbox.slack.example/archives/{channel}/p{}", deleted.replace('.', ""));
    let answer = server.run_slash_command("ana", "support", &format!("why {link}")).await;
    assert!(answer.contains("It became") && !answer.contains("vendor"), "{answer}");
}

#[tokio::test]
async fn serve_resumes_after_brief_invalid_auth() {
    let harness = create_harness_with_question().await;
    harness.write_config("[server]");
    let server = harness.start_server(InboundTransport::Socket).await;
    let is_down = Arc::new(AtomicBool::new(true));
    let is_hook_down = is_down.clone();
    harness.slack.set_call_hook(move |_| {
        is_hook_down.load(Ordering::SeqCst).then_some(Fault::Error("invalid_auth"))
    });
    server.send_payload(&harness.slack.build_command("ana", "support", "preview")).await;
    server.wait_for_log("no longer accepts").await;
    harness.slack.drop_connections();
    server.wait_for_log("rejected SLACK_APP_TOKEN").await;

    is_down.store(false, Ordering::SeqCst);
    server.wait_for_log("accepts SLACK_BOT_TOKEN again").await;
    harness
        .slack
        .wait_for_value("the socket", |slack| (slack.count_active_connections() > 0).then_some(()))
        .await;
    assert_contains(&server.run_slash_command("ben", "support", "").await, QUESTION);
}

#[tokio::test]
async fn serve_waits_for_slack_and_store_and_notifies_owners() {
    let harness = CliHarness::new().await;
    let state_path = harness.write_file("state", "not a directory");
    (0..4).for_each(|_| harness.slack.enqueue_fault("auth.test", Fault::StatusBefore(503)));
    let repair = async {
        let get_notice = |_: &Slack| harness.render_dms("olga").pop();
        assert_contains(&harness.slack.wait_for_value("the notice", get_notice).await, "state");
        std::fs::remove_file(&state_path).unwrap();
    };
    let (server, ()) = tokio::join!(harness.start_server(InboundTransport::Http), repair);
    assert_contains(&server.get_log(), "Returning HTTP 503");
    assert_eq!(
        (server.get_endpoint("/healthz").await.0, harness.render_dms("olga").len()),
        (200, 1)
    );

    // No record can be written any more, as on a full disk.
    std::fs::remove_dir_all(harness.resolve_path("state/records")).unwrap();
    harness.write_file("state/records", "");
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(server.get_endpoint("/healthz").await.0, 503);
}

#[tokio::test]
async fn run_notifies_owners_if_store_cannot_be_opened() {
    let harness = CliHarness::new().await;
    harness.write_file("state", "not a directory");
    harness.run_command("run").await.assert_exit_code(1);
    assert_contains(&harness.render_dms("olga")[0], "It was not posted");
}

#[tokio::test(start_paused = true)]
async fn failed_user_listing_is_retried_without_single_lookups() {
    let harness = create_harness();
    for index in 0..300 {
        let name = format!("user{index}");
        harness.slack.add_message(["support", "alerts"][index % 50 / 49], &name, "Shipped it.");
    }
    (0..5).for_each(|_| harness.slack.enqueue_fault("users.list", Fault::StatusBefore(503)));
    harness.run_digest().await;
    assert!(
        harness.slack.count_calls("users.info") < 20,
        "{}",
        harness.slack.count_calls("users.info")
    );
    assert_eq!(harness.slack.count_calls("users.list"), 6);
}
