//! `/triage`, `/triage DIGEST`, `mine`, `catchup` and App Home show the stored items.

use serde_json::json;
use test_support::model::Reply;
use triage_sandbox::slack::Slack;

use super::{
    QUESTION, add_guest_and_external_user, assert_contains, assert_omits, choose_option,
    create_harness_with_question, post_digest,
};
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::serve_process::InboundTransport;

const NO_ITEMS_HEADLINE: &str = "nothing needs a person";
const NEW_QUESTION: &str = "Who owns the disk alarm?";

#[tokio::test]
async fn commands_list_stored_and_new_items_and_commit_nothing() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;
    choose_option(&harness, &server, "ben", "Mine").await;
    assert_contains(&server.run_slash_command("olga", "triage", "").await, "ben has it");
    assert_eq!(harness.api.get_requests().len(), 1, "nothing is new");

    harness.slack.add_message("alerts", "ben", NEW_QUESTION);
    for (user, channel, text, expected, unexpected) in [
        ("olga", "triage", "", "2 items need a person* (1 new)", "[Done]"),
        ("olga", "alerts", "TEAM", "2 items need a person* (1 new)", "[Done]"),
        ("olga", "support", "", QUESTION, NEW_QUESTION),
        ("ana", "support", "#alerts", NEW_QUESTION, QUESTION),
        ("ben", "alerts", "mine", QUESTION, NEW_QUESTION),
        ("ana", "alerts", "mine", "you have 0 items", QUESTION),
    ] {
        let answer = server.run_slash_command(user, channel, text).await;
        assert_contains(&answer, expected);
        assert_omits(&answer, unexpected);
    }

    choose_option(&harness, &server, "ben", "Done").await;
    assert_contains(&server.run_slash_command("ben", "support", "").await, NO_ITEMS_HEADLINE);
    assert_contains(&post_digest(&harness, "b").await.render_text(), "1 new");
    let summary = server.run_slash_command("ben", "support", "catchup 3d").await;
    let (opened, closed) = summary.split_once("Closed").expect(&summary);
    assert!(opened.contains("Opened") && opened.contains(NEW_QUESTION), "{summary}");
    assert!(closed.contains(QUESTION) && closed.contains("marked done by ben"), "{summary}");
}

#[tokio::test]
async fn possible_miss_prevents_no_items_headline_in_every_answer() {
    let harness = CliHarness::new().await;
    let outage = "Checkout is down for all customers! Can anyone help?";
    harness.slack.add_message_at("support", "ana", outage, get_time_minutes_ago(300));
    harness.api.set_response_builder(|_| Reply::StructuredOutput(json!({"items": []})));
    let server = harness.start_server(InboundTransport::Http).await;
    post_digest(&harness, "a").await;
    for (channel, text, expected) in [
        ("triage", "", outage),
        ("support", "", outage),
        ("support", "catchup", outage),
        ("support", "1h", "earlier items may be open"),
        ("triage", "1h", "earlier items may be open"),
    ] {
        let answer = server.run_slash_command("ben", channel, text).await;
        assert_contains(&answer, expected);
        assert_omits(&answer, NO_ITEMS_HEADLINE);
    }
    assert_contains(&server.open_home("ben").await, "1 open item");
}

#[tokio::test]
async fn lists_hide_items_from_guest_external_user_and_non_member() {
    let harness = create_harness_with_question().await;
    add_guest_and_external_user(&harness);
    harness.slack.create_private_channel("security", &["olga"]);
    harness.slack.add_message("security", "olga", "Who rotated the signing key?");
    harness.write_config("channels = [\"#support\", \"#security\"]\nshare = [\"#security\"]");
    let server = harness.start_server(InboundTransport::Socket).await;
    assert_contains(&post_digest(&harness, "a").await.render_text(), "signing key");
    choose_option(&harness, &server, "olga", "Mine").await;

    for text in ["", "team", "mine", "catchup"] {
        for user in ["gus", "xena"] {
            let answer = server.run_slash_command(user, "support", text).await;
            assert_contains(&answer, if text.is_empty() { QUESTION } else { "that you can open" });
            assert!(!answer.contains("signing key") && !answer.contains("olga"), "{answer}");
        }
        let answer = server.run_slash_command("ben", "triage", text).await;
        assert!(!answer.contains("signing key") && !answer.contains("security"), "{answer}");
        assert_contains(&answer, "1 source not fully read");
    }
    for user in ["gus", "xena"] {
        assert_eq!(server.open_home(user).await, "*No digest goes to a channel that you can open*");
    }
    assert_contains(&server.run_slash_command("olga", "triage", "").await, "signing key");
}

#[tokio::test]
async fn home_refreshes_and_keeps_its_filter() {
    let harness = create_harness_with_question().await;
    harness.slack.create_private_channel("security", &["olga"]);
    harness.write_config("timezone = \"Asia/Tokyo\"\nchannels = [\"#support\", \"#alerts\", \"#security\"]\nshare = [\"#security\"]");
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;
    harness.slack.add_message("alerts", "ana", NEW_QUESTION);
    harness.slack.add_message("security", "olga", "Who rotated the signing key?");
    assert_contains(&server.open_home("ben").await, "29 Feb 00:00 JST");
    let click_button = async |label, expected| {
        server.send_payload(&harness.slack.build_home_click("ben", label)).await;
        let find_view = |slack: &Slack| {
            Some(slack.get_home_view("ben")?.render_text()).filter(|home| home.contains(expected))
        };
        harness.slack.wait_for_value(expected, find_view).await
    };
    let home = click_button("Refresh", NEW_QUESTION).await;
    assert_eq!(home.matches("[Done]").count(), 1, "a new item has no controls: {home}");
    assert_omits(&home, "signing key");

    click_button("Not an item", "0 open items").await;
    assert_contains(&click_button("Closed or muted", "[Undo]").await, "not an item, says ben");
    assert_contains(&server.open_home("ben").await, "[Closed or muted ▾]");
    assert_contains(&click_button("Undo", "1 open item").await, "No item matches this filter");
}
