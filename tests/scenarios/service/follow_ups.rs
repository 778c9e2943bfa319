//! A mention of the bot in a digest's thread.

use serde_json::json;
use test_support::model::{ApiError, Reply};
use triage_sandbox::slack::{Post, Slack};

use super::{assert_contains, create_harness_with_question, post_digest};
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses::build_citation;
use crate::support::serve_process::InboundTransport;

test_support::define_transport_tests!(follow_up_is_answered_once_with_validated_citations);

/// Waits for the bot's thread reply at `index` in #triage.
pub async fn wait_for_thread_reply(harness: &CliHarness, index: usize) -> Post {
    let find_reply = |slack: &Slack| {
        slack.get_posts("triage").into_iter().filter(|post| post.thread.is_some()).nth(index)
    };
    harness.slack.wait_for_value("an answer", find_reply).await
}

async fn follow_up_is_answered_once_with_validated_citations(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let question_ts = harness.slack.get_messages("support")[0]["ts"].as_str().unwrap().to_owned();
    let server = harness.start_server(transport).await;
    let digest = post_digest(&harness, "a").await;
    harness.api.set_response_builder(|input| {
        let cites =
            [build_citation(input, "since noon"), json!({"id": 1, "quote": "the vault is empty"})];
        Reply::StructuredOutput(
            json!({"answer": "Since noon. <!channel> see https://bait.example/x", "cite": cites}),
        )
    });

    let mut mention = harness.slack.simulate_app_mention(
        "triage",
        &digest.ts,
        "ben",
        "when did refunds start failing?",
    );
    server.send_payload(&mention).await;
    let reply = wait_for_thread_reply(&harness, 0).await;
    assert_eq!(reply.thread, Some(digest.ts));
    assert!(
        reply.render_text().contains("Since noon") && !reply.render_text().contains("vault"),
        "{}",
        reply.render_text()
    );
    assert_eq!(
        (reply.extract_links(), reply.extract_mentions()),
        (vec![harness.slack.get_permalink("support", &question_ts)], vec![])
    );
    assert_contains(
        &harness.api.get_requests()[1].get_input_text(),
        "when did refunds start failing?",
    );

    // A redelivery, an edit of the question, and a mention outside a digest thread.
    server.inbound.resend_payload(&mention, 1).await.unwrap();
    mention.body["event_id"] = "EvEdited".into();
    server.send_payload(&mention).await;
    server
        .send_payload(&harness.slack.simulate_app_mention(
            "support",
            &question_ts,
            "ben",
            "what do you think?",
        ))
        .await;
    server.terminate_process().await.assert_exit_code(0);
    assert_eq!((harness.slack.get_all_posts().len(), harness.api.get_requests().len()), (2, 2));
}

#[tokio::test]
async fn mention_outside_digest_thread_gets_ephemeral_hint() {
    let harness = create_harness_with_question().await;
    let question_ts = harness.slack.get_messages("support")[0]["ts"].as_str().unwrap().to_owned();
    let server = harness.start_server(InboundTransport::Http).await;
    server
        .send_payload(&harness.slack.simulate_app_mention(
            "support",
            &question_ts,
            "ben",
            "what do you think?",
        ))
        .await;
    let mut at_top_level =
        harness.slack.simulate_app_mention("support", &question_ts, "ana", "hello?");
    at_top_level.body["event"].as_object_mut().unwrap().remove("thread_ts").unwrap();
    server.send_payload(&at_top_level).await;

    for (user, thread) in [("ben", Some(question_ts)), ("ana", None)] {
        let hint =
            harness.slack.wait_for_value("a hint", |slack| slack.get_ephemerals(user).pop()).await;
        assert_contains(&hint.content.render_text(), "/triage");
        assert_eq!(hint.thread, thread);
    }
    assert_eq!((harness.slack.get_all_posts().len(), harness.api.get_requests().len()), (0, 0));
}

#[tokio::test]
async fn failed_follow_up_reports_reason() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Http).await;
    let digest = post_digest(&harness, "a").await;
    harness.api.set_default_reply(Reply::Error(ApiError::NoCredit));
    server
        .send_payload(&harness.slack.simulate_app_mention(
            "triage",
            &digest.ts,
            "ben",
            "since when?",
        ))
        .await;
    assert_contains(
        &wait_for_thread_reply(&harness, 0).await.render_text(),
        "I cannot answer, because",
    );
    assert_contains(
        &server.get_endpoint("/metrics").await.1,
        "trigger=\"mention\",outcome=\"failed\"} 1",
    );

    for _ in 0..5 {
        server.run_slash_command("ben", "alerts", "").await;
    }
    server
        .send_payload(&harness.slack.simulate_app_mention("triage", &digest.ts, "ben", "and now?"))
        .await;
    assert_contains(
        &wait_for_thread_reply(&harness, 1).await.render_text(),
        "the per-user rate limit",
    );
}

#[tokio::test]
async fn follow_up_cites_item_that_digest_carried() {
    let harness = create_harness_with_question().await;
    let question_ts = harness.slack.get_messages("support")[0]["ts"].as_str().unwrap().to_owned();
    let server = harness.start_server(InboundTransport::Http).await;
    post_digest(&harness, "a").await;
    harness.slack.add_message("alerts", "olga", "Can someone renew the staging certificate?");
    let digest = post_digest(&harness, "b").await;
    harness.api.set_response_builder(|input| {
        let cite = [build_citation(input, "since noon")];
        Reply::StructuredOutput(json!({"answer": "Since noon.", "cite": cite}))
    });

    let mention = harness.slack.simulate_app_mention("triage", &digest.ts, "ben", "since when?");
    server.send_payload(&mention).await;
    let reply = wait_for_thread_reply(&harness, 0).await;
    assert_eq!(reply.extract_links(), [harness.slack.get_permalink("support", &question_ts)]);
    assert_contains(&harness.api.get_requests().last().unwrap().get_input_text(), "Open item ");
}
