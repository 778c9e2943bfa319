//! Reply targets, overdue promises and ended snoozes.

use serde_json::json;

use super::{ANSWER, QUESTION, START, WATCH, assert_contains, assert_post, start_watch};
use crate::support::model_responses::{build_citation, build_item};
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

const MINUTE: u64 = 60;

#[tokio::test(start_paused = true)]
async fn deadlines_fire_once_across_restarts_and_replicas() {
    let mut harness = start_watch("").await;
    let root = harness.send_message("support", "ana", QUESTION);
    sleep_seconds(20 * MINUTE).await;
    harness.stop_replicas().await;
    harness.start_replica().await;
    harness.start_replica().await;
    harness.clock.sleep_until("2027-03-01T09:29:59Z").await;
    let [] = harness.expect_posts();
    sleep_seconds(5).await;
    let [reminder] = harness.expect_posts();
    assert_post(&reminder, "No reply within 30m", &[&harness.oncall]);
    insta::assert_snapshot!(reminder.render_text());

    harness.stop_replicas().await;
    harness.start_replica().await;
    harness.start_replica().await;
    sleep_seconds(180 * MINUTE).await;
    let [_, escalation] = harness.expect_posts();
    assert_post(&escalation, "Escalated, no reply within 1h", &[&harness.leads]);

    harness.send_reply("support", &root, "ben", ANSWER);
    sleep_seconds(MINUTE).await;
    for post in harness.expect_posts::<2>() {
        assert_contains(&post.render_text(), "Closed: ");
    }
}

#[tokio::test(start_paused = true)]
async fn reply_timer_counts_only_working_time() {
    for (start, holidays, expected) in [
        ("2027-01-08T16:30-05:00", "", "2027-01-11T09:30-05:00"),
        ("2027-01-15T16:30-05:00", "\"2027-01-18\"", "2027-01-19T09:30-05:00"),
        ("2027-03-12T16:30-05:00", "", "2027-03-15T09:30-04:00"),
    ] {
        let settings = format!(
            "timezone = \"America/New_York\"\nhours = \"Mon-Fri 09:00-17:00\"\nholidays = [{holidays}]\n\
             [digest.watch]\nreply_within = \"1h\"\nbatch_interval = \"10m\""
        );
        let mut harness = WatchHarness::new(start, &settings);
        harness.start_replica().await;
        harness.send_message("support", "ana", QUESTION);
        harness.clock.sleep_until(expected).await;
        let [] = harness.expect_posts();
        sleep_seconds(5).await;
        let [reminder] = harness.expect_posts();
        assert_post(&reminder, "No reply within 1h", &[]);
        harness.stop_replicas().await;
    }
}

#[tokio::test(start_paused = true)]
async fn reply_whose_event_is_lost_prevents_the_reminder() {
    let harness = start_watch("").await;
    let root = harness.send_message("support", "ana", QUESTION);
    harness.clock.sleep_until("2027-03-01T09:30:00Z").await;
    harness.slack.add_reply("support", &root, "ben", ANSWER);
    sleep_seconds(120 * MINUTE).await;
    let [] = harness.expect_posts();
}

#[tokio::test(start_paused = true)]
async fn reply_timer_stops_at_reply_and_restarts_at_requester_message() {
    let harness = start_watch("").await;
    let root = harness.send_message("support", "ana", QUESTION);
    sleep_seconds(10 * MINUTE).await;
    // The model reports nothing about the replies.
    harness.model.set_response_builder(|_| Ok(json!({"items": [], "complete": true})));
    harness.send_reply(
        "support",
        &root,
        "ben",
        "Which account is that on? Can you send me the id?",
    );
    harness.clock.sleep_until("2027-03-01T12:00Z").await;
    let [] = harness.expect_posts();

    harness.send_reply("support", &root, "ana", "It is account 42. Can you take a look?");
    sleep_seconds(29 * MINUTE).await;
    let [] = harness.expect_posts();
    sleep_seconds(2 * MINUTE).await;
    let [reminder] = harness.expect_posts();
    assert_contains(&reminder.render_text(), "since Mon 1 Mar 12:00 UTC");
}

#[tokio::test(start_paused = true)]
async fn me_too_and_bot_reply_do_not_stop_reply_timer() {
    let harness = start_watch("").await;
    let root = harness.send_message("support", "ana", QUESTION);
    sleep_seconds(MINUTE).await;
    harness.send_reply("support", &root, "ben", "Same here, +1");
    harness.slack.ensure_bot("helpbot");
    harness.send_reply("support", &root, "helpbot", "Thanks, we have received your request.");
    sleep_seconds(30 * MINUTE).await;
    let [_] = harness.expect_posts();
}

#[tokio::test(start_paused = true)]
async fn request_older_than_watch_gets_no_reminder() {
    let mut harness = WatchHarness::new(START, WATCH);
    harness.slack.add_message("support", "ana", QUESTION);
    harness.slack.add_message("alerts", "ana", "Customers cannot pay for order 2");
    sleep_seconds(MINUTE).await;
    harness.run_digest().await;
    harness.start_replica().await;
    sleep_seconds(120 * MINUTE).await;
    let [] = harness.expect_posts();
}

#[tokio::test(start_paused = true)]
async fn overdue_promise_mentions_its_author_only_if_a_responder() {
    for (settings, mentions_author) in [("responders = [\"@leads\"]", true), ("", false)] {
        let mut harness = start_watch(settings).await;
        harness.model.set_response_builder(|input| {
            let mut item = build_item(input, "action", "Check order 1", "check order 1");
            (item["promised"], item["due"]) =
                (build_citation(input, "I will")["id"].clone(), json!("2h"));
            Ok(json!({"items": [item], "complete": true}))
        });
        let root = harness.send_message("support", "ana", QUESTION);
        harness.send_reply("support", &root, "olga", "I will do that in two hours.");
        sleep_seconds(119 * MINUTE).await;
        let [] = harness.expect_posts();
        sleep_seconds(120 * MINUTE).await;
        let [reminder] = harness.expect_posts();
        let expected = if mentions_author {
            harness.slack.ensure_user("olga")
        } else {
            harness.oncall.clone()
        };
        assert_post(&reminder, "Promise overdue", &[&expected]);
        harness.stop_replicas().await;
    }
}

#[tokio::test(start_paused = true)]
async fn ended_snooze_mentions_the_assignee() {
    let mut harness = WatchHarness::new(
        START,
        "[digest.watch]\nnotify = \"@oncall\"\nreply_within = \"30m\"\nbatch_interval = \"5m\"",
    );
    harness.start_replica().await;
    harness.send_message("support", "ana", QUESTION);
    sleep_seconds(31 * MINUTE).await;
    let [reminder] = harness.expect_posts();
    harness.click_button("olga", &reminder, "Mine").await;
    harness.click_button("olga", &reminder, "Snooze").await;
    let [reminder] = harness.expect_posts();
    assert_contains(&reminder.render_text(), "Snoozed: ");
    sleep_seconds(30 * 60 * MINUTE).await;
    let [_, ended] = harness.expect_posts();
    assert_post(&ended, "Snooze ended", &[&harness.slack.ensure_user("olga")]);
}
