//! Urgent alerts.

use std::time::Duration;

use serde_json::json;
use triage_claude::Failure;
use triage_slack::events::InboundEvent;

use super::{ANSWER, REPORT, START, WATCH, assert_contains, assert_post, start_watch};
use crate::support::cli_harness::CliHarness;
use crate::support::define_transport_tests;
use crate::support::model_responses::build_order_response;
use crate::support::serve_process::InboundTransport;
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

define_transport_tests!(urgent_message_is_alerted);

async fn urgent_message_is_alerted(transport: InboundTransport) {
    let harness = CliHarness::new().await;
    let oncall = harness.slack.set_user_group("oncall", &["ben"]);
    harness.write_config("[digest.watch]\nnotify = \"@oncall\"\nbatch_interval = \"1s\"");
    harness.api.set_response_builder(|input| {
        crate::support::model::Reply::StructuredOutput(build_order_response(input))
    });
    let server = harness.start_server(transport).await;

    let ts = harness.slack.add_message("support", "ana", REPORT);
    server.send_payload(&harness.slack.build_message_event("support", &ts)).await;
    let post =
        harness.slack.wait_for_value("an alert", |slack| slack.get_posts("triage").pop()).await;
    assert_post(&post, "Urgent: ", &[&oncall]);
    assert_eq!(harness.api.get_requests()[0].body["model"], "claude-haiku-5-5");

    server
        .send_payload(&harness.slack.build_click("ben", &post, "Change priority to normal"))
        .await;
    let is_updated = |slack: &triage_sandbox::slack::Slack| {
        slack.get_posts("triage")[0].render_text().contains("No longer urgent").then_some(())
    };
    harness.slack.wait_for_value("the update", is_updated).await;
    assert_contains(
        &server.get_endpoint("/metrics").await.1,
        "slack_triage_watch_posts_total{digest=\"team\",kind=\"alert\"} 1",
    );
}

#[tokio::test(start_paused = true)]
async fn incident_has_one_post_that_is_updated() {
    let harness = start_watch("").await;
    let first = harness.send_message("support", "ana", &format!("{REPORT} <!channel> @here"));
    // `batch_interval`, the model's five seconds, and one second.
    sleep_seconds(26).await;
    let [alert] = harness.expect_posts();
    assert_post(&alert, "Urgent: ", &[&harness.oncall]);
    insta::assert_snapshot!(alert.render_text());

    let second = harness.send_message("alerts", "ben", "Our team cannot pay for order 1 either");
    sleep_seconds(30).await;
    harness.click_button("olga", &alert, "Mine").await;
    let [alert] = harness.expect_posts();
    assert_contains(&alert.render_text(), "2 reports · waiting: ana, ben");
    assert!(alert.extract_links().contains(&harness.slack.get_permalink("alerts", &second)));
    assert_contains(&alert.render_text(), "olga has it");

    harness.send_reply("support", &first, "olga", ANSWER);
    harness.send_reply("alerts", &second, "olga", ANSWER);
    sleep_seconds(2 * 3600).await;
    let [alert] = harness.expect_posts();
    assert_contains(&alert.render_text(), "Resolved: ");
}

#[tokio::test(start_paused = true)]
async fn lost_event_and_lagging_history_only_delay_an_alert() {
    let harness = start_watch("").await;
    harness.slack.update_settings(|settings| settings.history_lag = Duration::from_secs(25));
    harness.send_message("support", "ana", REPORT);
    sleep_seconds(40).await;
    let [_] = harness.expect_posts();

    harness.slack.add_message("alerts", "ben", "Customers cannot pay for order 2");
    sleep_seconds(7 * 60).await;
    let [_, _] = harness.expect_posts();
}

#[tokio::test(start_paused = true)]
async fn rules_rank_if_the_model_fails() {
    let harness = start_watch("").await;
    harness.model.set_response_builder(|_| Err(Failure::Overloaded));
    harness.send_message("support", "ana", "Production is down, customers cannot log in!");
    sleep_seconds(30).await;
    harness.send_message("alerts", "ben", "Lunch is here.");
    sleep_seconds(30).await;
    let [alert] = harness.expect_posts();
    assert_post(&alert, "Production is down", &[&harness.oncall]);
    let [notice] = &harness.slack.get_dms("olga")[..] else { panic!("expected one owner notice") };
    assert_contains(&notice.render_text(), "The watch ranks by rules");
}

#[tokio::test(start_paused = true)]
async fn flapping_alert_is_posted_again_only_after_a_pause() {
    let harness = start_watch("").await;
    harness.model.set_response_builder(|_| Err(Failure::Overloaded));
    let send_state = async |state: &str, seconds| {
        let text = format!("[{state}] CheckoutErrorRate severity=critical");
        let message = json!({"subtype": "bot_message", "bot_id": "B1", "username": "Alertmanager", "text": text});
        harness.send_message_event(
            "alerts",
            &harness.slack.add_raw_message("alerts", message),
            None,
        );
        sleep_seconds(seconds).await;
    };
    for (state, seconds) in
        [("FIRING:1", 60), ("RESOLVED", 60), ("FIRING:1", 60), ("RESOLVED", 3 * 3600)]
    {
        send_state(state, seconds).await;
    }
    let [_] = harness.expect_posts();
    send_state("FIRING:1", 60).await;
    let [first, second] = harness.expect_posts();
    assert_contains(&first.render_text(), "Resolved: ");
    assert_post(&second, "Urgent: ", &[&harness.oncall]);
}

#[tokio::test(start_paused = true)]
async fn audience_is_checked_when_the_alert_is_posted() {
    let mut harness = WatchHarness::new(START, &format!("channels = [\"#security\"]\n{WATCH}"));
    harness.slack.create_private_channel("security", &["olga", "ana", "ben"]);
    harness.slack.make_channel_private("triage");
    harness.start_replica().await;
    let slack = harness.slack.clone();
    harness.model.set_response_builder(move |input| {
        slack.join_channel("triage", "nora");
        Ok(build_order_response(input))
    });
    harness.send_message("security", "ana", REPORT);
    sleep_seconds(10 * 60).await;
    let [] = harness.expect_posts();
    assert_contains(
        &harness.slack.get_dms("olga")[0].render_text(),
        "Alerts and reminders are delayed",
    );

    harness.slack.join_channel("security", "nora");
    sleep_seconds(2 * 60).await;
    let [_] = harness.expect_posts();
}

#[tokio::test(start_paused = true)]
async fn alert_is_posted_without_a_group_that_cannot_be_resolved() {
    let harness = start_watch("").await;
    harness.slack.drop_scope("usergroups:read");
    harness.send_message("support", "ana", REPORT);
    sleep_seconds(30).await;
    let [alert] = harness.expect_posts();
    assert_post(&alert, "Urgent: ", &[]);
    assert_contains(&harness.slack.get_dms("olga")[0].render_text(), "usergroups:read");
}

#[tokio::test(start_paused = true)]
async fn deleted_report_text_is_removed_from_alert() {
    let harness = start_watch("").await;
    let ts = harness.send_message("support", "ana", REPORT);
    sleep_seconds(30).await;
    harness.slack.delete_message("support", &ts);
    let channel = harness.slack.get_channel_id("support").as_str().into();
    harness.send_event(InboundEvent::MessageChanged {
        channel,
        new_ts: None,
        root: ts.parse().ok(),
    });
    sleep_seconds(25).await;
    let [alert] = harness.expect_posts();
    assert_contains(&alert.render_text(), "its message was deleted");
    assert!(!alert.text.contains("order 1") && !alert.render_text().contains("order 1"));
}

#[tokio::test(start_paused = true)]
async fn concurrent_choices_on_an_alert_are_all_kept() {
    let harness = start_watch("").await;
    harness.send_message("support", "ana", REPORT);
    sleep_seconds(30).await;
    let [alert] = harness.expect_posts();
    let choices = [
        ("ana", "Mine"),
        ("ben", "Mine"),
        ("olga", "Snooze"),
        ("ben", "Change priority to normal"),
    ];
    let clicks = choices.map(|(user, label)| harness.click_button(user, &alert, label));
    futures_util::future::join_all(clicks).await;
    let [alert] = harness.expect_posts();
    for expected in ["have it", "💤", "No longer urgent"] {
        assert_contains(&alert.render_text(), expected);
    }
    harness.click_button("ben", &alert, "Not an item").await;
    let [alert] = harness.expect_posts();
    assert_contains(&alert.render_text(), "Dismissed: ");
}

#[tokio::test(start_paused = true)]
async fn raising_an_item_from_before_the_watch_posts_an_alert() {
    let mut harness = WatchHarness::new(START, WATCH);
    harness.slack.add_message("support", "ana", "Can someone check order 1?");
    sleep_seconds(60).await;
    harness.start_replica().await;
    // A digest has controls only while the service runs.
    harness.run_digest().await;
    let [] = harness.expect_posts();
    let digest = harness.slack.get_posts("triage").remove(0);
    harness.click_button("olga", &digest, "Change priority to urgent").await;
    let [alert] = harness.expect_posts();
    assert_post(&alert, "Urgent: ", &[&harness.oncall]);
}
