//! An item's buttons, on a digest and on App Home.

use std::time::Duration;

use triage_sandbox::slack::{Button, Content, Fault, Slack};

use super::{QUESTION, assert_contains, create_harness_with_question, post_digest};
use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::InboundTransport;

test_support::define_transport_tests!(
    concurrent_clicks_are_all_rendered,
    home_lists_assigned_items_first
);

const SECOND_QUESTION: &str = "Is the invoice job stuck as well?";
const THIRD_QUESTION: &str = "Who can approve the vendor contract?";

async fn create_harness_with_three_questions() -> CliHarness {
    let harness = create_harness_with_question().await;
    harness.slack.add_message("support", "ben", SECOND_QUESTION);
    harness.slack.add_message("alerts", "ben", THIRD_QUESTION);
    harness
}

/// Creates more items than fit in one post with buttons.
async fn create_harness_with_tickets() -> CliHarness {
    let harness = CliHarness::new().await;
    for index in 0..30 {
        harness.slack.add_message("support", "ana", &format!("Who takes ticket {index}?"));
    }
    harness
}

/// Returns the button with `label` on the open item at `index`.
fn find_button(content: &Content, index: usize, label: &str) -> Button {
    content.extract_buttons().into_iter().filter(|button| button.label == label).nth(index).unwrap()
}

/// Waits until the digest at `index` contains every string in `expected`.
async fn wait_for_digest_text(harness: &CliHarness, index: usize, expected: &[&str]) -> String {
    let has_all = |text: &String| expected.iter().all(|word| text.contains(word));
    harness
        .slack
        .wait_for_value(&expected.join(", "), |_| {
            harness.render_digests().into_iter().nth(index).filter(has_all)
        })
        .await
}

async fn concurrent_clicks_are_all_rendered(transport: InboundTransport) {
    let harness = create_harness_with_three_questions().await;
    let server = harness.start_server(transport).await;
    let post = post_digest(&harness, "a").await;

    // The first update, which contains only the first click, completes last.
    harness.slack.enqueue_fault("chat.update", Fault::DelayBefore(Duration::from_millis(500)));
    let clicks =
        [("ana", 0, "Mine"), ("ben", 0, "Mine"), ("olga", 1, "Done"), ("ana", 2, "Snooze")];
    let clicks = clicks.map(|(user, index, label)| {
        harness.slack.build_button_click(user, &post, &find_button(&post, index, label))
    });
    futures_util::future::join_all(clicks.iter().map(|click| server.send_payload(click))).await;
    server.terminate_process().await.assert_exit_code(0);

    let updated = harness.render_digests().remove(0);
    assert!(
        updated.contains("ana and ben have it") || updated.contains("ben and ana have it"),
        "{updated}"
    );
    for expected in ["1 item needs a person", "marked done by olga", "snoozed for a day"] {
        assert_contains(&updated, expected);
    }
    assert_eq!(harness.slack.get_posts("triage")[0].extract_mentions(), [""; 0]);

    let next = post_digest(&harness, "b").await.render_text();
    assert!(
        next.contains(QUESTION) && !next.contains(THIRD_QUESTION) && !next.contains("[Done]"),
        "{next}"
    );
    assert_eq!(harness.api.get_requests().len(), 1);
}

async fn home_lists_assigned_items_first(transport: InboundTransport) {
    let harness = create_harness_with_three_questions().await;
    let server = harness.start_server(transport).await;
    assert_contains(&server.open_home("ana").await, "Last run: none yet");
    post_digest(&harness, "a").await;

    let home = server.open_home("ana").await;
    for expected in ["3 open items", "Next run: ", "Last run: posted", "Spent this week: $0.0"] {
        assert_contains(&home, expected);
    }
    let click_button = async |index, label, expected| {
        let button = find_button(&harness.slack.get_home_view("ana").unwrap(), index, label);
        server.send_payload(&harness.slack.build_home_button_click("ana", &button)).await;
        let find_updated_view = |slack: &Slack| {
            Some(slack.get_home_view("ana")?.render_text()).filter(|home| home.contains(expected))
        };
        harness.slack.wait_for_value(expected, find_updated_view).await
    };
    let home = click_button(2, "Mine", "Yours").await;
    assert!(home.find(THIRD_QUESTION) < home.find(QUESTION), "{home}");
    assert!(!click_button(1, "Done", "2 open items").await.contains(QUESTION));
    assert!(!click_button(1, "Snooze", "1 snoozed").await.contains(SECOND_QUESTION));

    wait_for_digest_text(&harness, 0, &["1 item needs a person", "done by ana", "snoozed"]).await;
    assert!(!server.open_home("ben").await.contains("Yours"));
}

#[tokio::test]
async fn click_on_older_digest_also_updates_newest() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Socket).await;
    let older = post_digest(&harness, "a").await;
    post_digest(&harness, "b").await;
    server.send_payload(&harness.slack.build_click("ben", &older, "Done")).await;
    for index in 0..2 {
        wait_for_digest_text(&harness, index, &["nothing needs a person", "ben"]).await;
    }
}

#[tokio::test]
async fn undo_reopens_closed_item() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Http).await;
    let post = post_digest(&harness, "a").await;
    server.send_payload(&harness.slack.build_click("ben", &post, "Done")).await;
    assert!(
        !wait_for_digest_text(&harness, 0, &["marked done by ben", "[Undo]"])
            .await
            .contains("[Done]")
    );

    server
        .send_payload(&harness.slack.build_click(
            "ana",
            &harness.slack.get_posts("triage")[0],
            "Undo",
        ))
        .await;
    assert_eq!(wait_for_digest_text(&harness, 0, &["[Done]"]).await, post.render_text());
    assert_contains(&post_digest(&harness, "b").await.render_text(), "1 item needs a person");
}

#[tokio::test]
async fn update_keeps_all_items_of_digest_posted_without_buttons() {
    let harness = create_harness_with_tickets().await;
    let posted = post_digest(&harness, "a").await;
    let server = harness.start_server(InboundTransport::Socket).await;
    server.open_home("ben").await;
    server.send_payload(&harness.slack.build_home_click("ben", "Mine")).await;

    let count_tickets = |text: &str| text.matches("Who takes ticket").count();
    assert!(count_tickets(&posted.render_text()) >= 10, "{}", posted.render_text());
    assert_eq!(
        count_tickets(&wait_for_digest_text(&harness, 0, &["ben"]).await),
        count_tickets(&posted.render_text())
    );
}

#[tokio::test]
async fn click_in_overflow_decrements_count_in_root_post() {
    let harness = create_harness_with_tickets().await;
    let server = harness.start_server(InboundTransport::Http).await;
    post_digest(&harness, "a").await;
    server
        .send_payload(&harness.slack.build_click(
            "ben",
            &harness.slack.get_posts("triage")[1],
            "Done",
        ))
        .await;
    wait_for_digest_text(&harness, 1, &["marked done by ben"]).await;
    wait_for_digest_text(&harness, 0, &["29 items need a person"]).await;
}

#[tokio::test]
async fn click_is_recorded_when_digest_update_fails() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Http).await;
    let post = post_digest(&harness, "a").await;
    harness.slack.enqueue_fault("chat.update", Fault::Error("edit_window_closed"));
    assert_contains(&server.click_button("ben", &post, "Done").await, "Noted.");
    assert_contains(&post_digest(&harness, "b").await.render_text(), "nothing needs a person");
}
