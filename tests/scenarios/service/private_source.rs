//! The bot reads the private channel #security, and no feature exposes it to a non-member.

use serde_json::json;
use test_support::model::Reply;

use super::follow_ups::wait_for_thread_reply;
use super::{QUESTION, assert_contains, create_harness_with_question, post_digest};
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses::{build_citation, build_item};
use crate::support::serve_process::{InboundTransport, ServeProcess};

const SECRET: &str = "Who rotated the leaked signing key?";
const CHANNELS: &str = "channels = [\"#support\", \"#security\"]";
const SHARE: &str = "share = [\"#security\"]";

/// `olga` is in #security. `ben` is not, nor is the guest `gus`, who is only in #support.
async fn create_harness(settings: &str) -> (CliHarness, String) {
    let harness = create_harness_with_question().await;
    harness.slack.create_private_channel("security", &["olga"]);
    harness.slack.join_channel("support", &harness.slack.ensure_guest("gus"));
    let secret = harness.slack.add_message("security", "olga", SECRET);
    harness.write_config(&format!("{CHANNELS}\n{settings}"));
    let link = harness.slack.get_permalink("security", &secret);
    (harness, link)
}

#[track_caller]
fn assert_no_leak(harness: &CliHarness, text: &str) {
    for private_text in ["signing key", "security", &harness.slack.get_channel_id("security")] {
        assert!(!text.contains(private_text), "{private_text:?} in:\n{text}");
    }
}

async fn assert_hidden_from_non_members(harness: &CliHarness, server: &ServeProcess, link: &str) {
    let request_count = harness.api.get_requests().len();
    for user in ["ben", "gus"] {
        let preview = server.request_preview(user).await;
        assert_no_leak(harness, &format!("{preview:?}"));
        server.open_home(user).await;
        assert_no_leak(harness, &format!("{:?}", harness.slack.get_home_view(user)));
        assert_no_leak(
            harness,
            &server.run_slash_command(user, "support", &format!("why <{link}>")).await,
        );

        // The response must be identical to that for a nonexistent channel.
        let (real, nonexistent) = (
            server.run_slash_command(user, "support", "#security").await,
            server.run_slash_command(user, "support", "#xyzzy").await,
        );
        assert_eq!(real, nonexistent);
    }
    for request in &harness.api.get_requests()[request_count..] {
        assert_no_leak(harness, &request.get_input_text());
    }
}

async fn assert_hidden_from_follow_up(harness: &CliHarness, server: &ServeProcess) {
    harness.api.set_response_builder(|input| {
        Reply::StructuredOutput(
            json!({"answer": "Refunds", "cite": [build_citation(input, "refunds fail")]}),
        )
    });
    let digest = harness.slack.get_posts("triage").remove(0);
    server
        .send_payload(&harness.slack.simulate_app_mention(
            "triage",
            &digest.ts,
            "olga",
            "what else happened?",
        ))
        .await;
    assert_no_leak(harness, &format!("{:?}", wait_for_thread_reply(harness, 0).await));
    assert_no_leak(harness, &harness.api.get_requests().pop().unwrap().get_input_text());
}

#[tokio::test]
async fn unshared_source_is_visible_only_to_members_on_request() {
    let (harness, link) = create_harness("").await;
    let server = harness.start_server(InboundTransport::Socket).await;
    assert_hidden_from_non_members(&harness, &server, &link).await;
    assert_no_leak(&harness, &format!("{:?}", post_digest(&harness, "a").await));

    assert_contains(&server.run_slash_command("olga", "security", "").await, SECRET);
    assert_contains(
        &server.run_slash_command("olga", "support", &format!("why <{link}>")).await,
        "not allowed to show it",
    );
    assert!(!server.open_home("gus").await.contains("Spent"));
    assert_hidden_from_follow_up(&harness, &server).await;
}

#[tokio::test]
async fn share_applies_only_to_posted_digest() {
    let (harness, link) = create_harness(SHARE).await;
    let server = harness.start_server(InboundTransport::Http).await;
    let partial = server.request_preview("ben").await.render_text();
    assert!(partial.contains(QUESTION) && !partial.contains("[Post]"), "{partial}");
    assert_contains(&server.request_preview("olga").await.render_text(), "[Post]");

    assert_contains(&post_digest(&harness, "a").await.render_text(), SECRET);
    assert_hidden_from_non_members(&harness, &server, &link).await;
    assert_contains(&server.open_home("olga").await, SECRET);
    assert_contains(
        &server.run_slash_command("olga", "support", &format!("why <{link}>")).await,
        SECRET,
    );
    assert_hidden_from_follow_up(&harness, &server).await;
}

#[tokio::test]
async fn why_hides_title_derived_from_private_source() {
    let (harness, _) = create_harness(SHARE).await;
    let public = harness.slack.add_message("support", "ana", "Logins fail too");
    harness.api.set_response_builder(|model_input| {
        let mut both =
            build_item(model_input, "urgent", "The signing key broke logins", "Logins fail");
        both["cite"]
            .as_array_mut()
            .unwrap()
            .push(build_citation(model_input, "leaked signing key"));
        Reply::StructuredOutput(json!({"items": [both]}))
    });
    let server = harness.start_server(InboundTransport::Socket).await;
    assert_contains(&post_digest(&harness, "a").await.render_text(), "signing key broke");

    let why = server
        .run_slash_command(
            "ben",
            "support",
            &format!("why <{}>", harness.slack.get_permalink("support", &public)),
        )
        .await;
    assert_contains(&why, "urgent item");
    assert_no_leak(&harness, &why);
}

#[tokio::test]
async fn preview_hides_earlier_titles_from_non_recipients() {
    let (harness, _) = create_harness("post_to = \"#security\"").await;
    harness.api.set_response_builder(|model_input| {
        Reply::StructuredOutput(json!({"items": [build_item(model_input, "urgent", "The signing key broke refunds", "refunds fail")]}))
    });
    let server = harness.start_server(InboundTransport::Socket).await;
    harness.run_command("run --key a").await.assert_exit_code(0);
    assert_no_leak(&harness, &format!("{:?}", server.request_preview("gus").await));
}

#[tokio::test]
async fn post_button_rechecks_audience() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Socket).await;
    let preview = server.request_preview("ana").await;
    harness.slack.make_channel_private("support");
    assert_contains(
        &server.click_button("ana", &preview, "Post").await,
        "has changed since this preview",
    );
    assert_eq!(harness.render_digests().len(), 0);
}
