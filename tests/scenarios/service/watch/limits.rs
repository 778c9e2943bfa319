//! The limits on the watch's posts and spending.

use triage_core::finding::Ranker;

use super::{QUESTION, REPORT, START, assert_contains, assert_post, start_watch};
use crate::support::watch_harness::{WatchHarness, sleep_seconds};

#[tokio::test(start_paused = true)]
async fn config_without_watch_posts_and_fetches_nothing() {
    let mut harness = WatchHarness::new(START, "");
    harness.start_replica().await;
    harness.send_message("support", "ana", REPORT);
    sleep_seconds(3600).await;
    assert_eq!((harness.slack.get_all_posts().len(), harness.model.count_calls()), (0, 0));
    assert_eq!(harness.slack.count_calls("conversations.history"), 0);
}

#[tokio::test(start_paused = true)]
async fn hour_without_new_messages_makes_no_model_request() {
    let harness = start_watch("").await;
    let ts = harness.send_message("support", "ana", QUESTION);
    sleep_seconds(60).await;
    assert_eq!(harness.model.count_calls(), 1);
    harness.send_message_event("support", &ts, None);
    sleep_seconds(3600).await;
    assert_eq!(harness.model.count_calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn message_burst_produces_five_posts_and_one_overflow_post() {
    let harness = start_watch("").await;
    for second in 0..60 {
        for index in 0..17 {
            let order = second * 17 + index;
            let text = if index == 0 {
                format!("Customers cannot pay for order {order}")
            } else {
                format!("Shipped order {order}.")
            };
            harness.send_message("support", &format!("user{index}"), &text);
        }
        sleep_seconds(1).await;
    }
    sleep_seconds(120).await;
    let [alerts @ .., overflow] = harness.expect_posts::<6>();
    alerts.iter().for_each(|alert| assert_post(alert, "Urgent: ", &[&harness.oncall]));
    assert_post(&overflow, "more items, listed here after 5 posts", &[]);
    assert!(overflow.update_count > 0 && harness.model.count_calls() <= 4);
}

#[tokio::test(start_paused = true)]
async fn alert_after_five_reminders_is_mentioned_once_the_limit_allows() {
    let harness = start_watch("").await;
    for order in 2..8 {
        harness.send_message(
            "support",
            &format!("user{order}"),
            &format!("Can someone check order {order} today?"),
        );
    }
    sleep_seconds(31 * 60).await;
    harness.send_message("alerts", "ana", REPORT);
    sleep_seconds(60).await;
    let [.., overflow] = harness.expect_posts::<6>();
    assert_contains(&overflow.render_text(), "Payment fails for order 1");
    sleep_seconds(15 * 60).await;
    let [.., alert] = harness.expect_posts::<7>();
    assert_post(&alert, "Payment fails for order 1", &[&harness.oncall]);
}

#[tokio::test(start_paused = true)]
async fn exhausted_watch_budget_does_not_affect_digest_budget() {
    let harness = start_watch("").await;
    // Each request costs $0.01 and reserves $0.25, of a share of $1.
    for index in 0..90 {
        harness.send_message("alerts", "ben", &format!("Shipped parcel {index}."));
        sleep_seconds(30).await;
    }
    assert!((75..=76).contains(&harness.model.count_calls()));
    harness.send_message("support", "ana", "Production is down, customers cannot log in!");
    sleep_seconds(30).await;
    let [_] = harness.expect_posts();
    assert_contains(
        &harness.slack.get_dms("olga")[0].render_text(),
        "budget for the watch is spent",
    );
    assert_eq!(harness.run_digest().await.ranked_by, Ranker::Model);
}

#[tokio::test(start_paused = true)]
async fn reminder_backlog_does_not_delay_an_alert() {
    let harness = start_watch("").await;
    for order in 2..152 {
        let question = format!("Can someone check order {order} today?");
        harness.send_message("support", &format!("user{order}"), &question);
    }
    sleep_seconds(30 * 60 + 15).await;
    harness.send_message("alerts", "ana", REPORT);
    sleep_seconds(30).await;
    let [.., overflow] = harness.expect_posts::<6>();
    assert_contains(&overflow.render_text(), "Payment fails for order 1 ");
    sleep_seconds(5 * 60).await;
    let [.., overflow] = harness.expect_posts::<6>();
    assert_contains(&overflow.render_text(), "146 more items");
}
