//! A digest is posted exactly once, or the failure is reported.

use std::time::Duration;

use serde_json::json;
use test_support::model::Reply;
use triage_sandbox::slack::Fault;

use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses;

const POST: &str = "chat.postMessage";
const QUESTION: &str = "Why do refunds fail since noon?";

async fn create_harness_with_question() -> CliHarness {
    let harness = CliHarness::new().await;
    harness.slack.add_message_at("support", "ana", QUESTION, get_time_minutes_ago(30));
    harness
}

#[tokio::test]
async fn second_run_skips_model_request_and_post() {
    let harness = create_harness_with_question().await;
    let question_ts = &harness.slack.get_messages("support")[0]["ts"];

    let first = harness
        .run_command("run --json")
        .await
        .assert_exit_code(0)
        .assert_output_contains("the slot of")
        .parse_json();
    assert_eq!((&first["outcome"], &first["ranked_by"]), (&json!("posted"), &json!("model")));
    assert_eq!(
        first["sources"][0],
        json!({"name": "#support", "status": "read", "messages": 1, "ignored": 0})
    );
    assert_eq!(
        first["items"][0]["evidence"],
        json!([{"url": harness.slack.get_permalink("support", question_ts.as_str().unwrap()), "quote": QUESTION}])
    );
    assert_eq!(first["model"]["requests"], 1);

    assert_eq!(
        harness.run_command("run --json").await.assert_exit_code(0).parse_json()["outcome"],
        "already_posted"
    );
    assert_eq!((harness.api.get_requests().len(), harness.slack.count_calls(POST)), (1, 1));
}

#[tokio::test]
async fn empty_window_skips_model_and_posts_one_line() {
    let harness = CliHarness::new().await;
    harness.run_command("run").await.assert_exit_code(0);
    assert!(harness.api.get_requests().is_empty());
    assert_eq!(
        harness.render_digests()[0].trim().lines().count(),
        1,
        "{}",
        harness.render_digests()[0]
    );
}

#[tokio::test]
async fn concurrent_runs_call_model_once_and_post_once() {
    let harness = create_harness_with_question().await;
    let runs =
        futures_util::future::join_all((0..4).map(|_| harness.run_command("run --json"))).await;
    let posted = runs
        .into_iter()
        .filter(|output| output.exit_code == 0 && output.parse_json()["outcome"] == "posted");
    assert_eq!(posted.count(), 1);
    assert_eq!((harness.api.get_requests().len(), harness.render_digests().len()), (1, 1));
}

#[tokio::test]
async fn key_posts_once_without_consuming_slot() {
    let harness = CliHarness::new().await;
    for (line, outcome) in
        [("run --key a", "posted"), ("run --key a", "already_posted"), ("run", "posted")]
    {
        assert_eq!(
            harness.run_command(&format!("{line} --json")).await.assert_exit_code(0).parse_json()["outcome"],
            outcome,
            "{line}"
        );
    }
}

#[tokio::test]
async fn preview_does_not_advance_cursors() {
    let harness = CliHarness::new().await;
    harness.run_command("run --key earlier").await.assert_exit_code(0);
    let questions = ["Is checkout down?", "Who can restart the ledger?", "Why is search empty?"];
    for (person, text) in ["ana", "ben", "cleo"].into_iter().zip(questions) {
        harness.slack.add_message("support", person, text);
    }

    harness
        .run_command(&format!("preview --dm {}", harness.slack.ensure_user("ben")))
        .await
        .assert_exit_code(0)
        .assert_output_contains(questions[0]);
    assert_eq!((harness.render_dms("ben").len(), harness.render_digests().len()), (1, 1));

    let posted = harness.run_command("run --json").await.assert_exit_code(0).parse_json();
    assert_eq!(posted["sources"][0]["messages"], 3);
    assert!(
        questions.iter().all(|question| harness.render_digests()[1].contains(question)),
        "{}",
        harness.render_digests()[1]
    );
}

#[tokio::test]
async fn post_with_lost_response_is_found_in_history() {
    let harness = create_harness_with_question().await;
    harness.slack.enqueue_fault(POST, Fault::ReplyLost);
    assert_eq!(
        harness.run_command("run --json").await.assert_exit_code(0).parse_json()["outcome"],
        "posted"
    );
    assert_eq!(harness.slack.count_calls(POST), 1);
}

#[tokio::test]
async fn post_with_lost_response_is_unconfirmed_while_history_lags() {
    let harness = create_harness_with_question().await;
    harness.slack.update_settings(|slack| slack.history_lag = Duration::from_secs(600));
    harness.slack.enqueue_fault(POST, Fault::ReplyLost);
    for _ in 0..2 {
        assert_eq!(
            harness.run_command("run --json").await.assert_exit_code(1).parse_json()["outcome"],
            "unconfirmed"
        );
    }
    assert_eq!(harness.render_dms("olga").len(), 1);
    assert!(harness.render_dms("olga")[0].contains("may or may not have reached Slack"));

    harness.slack.update_settings(|slack| slack.history_lag = Duration::ZERO);
    assert_eq!(
        harness.run_command("run --key next --json").await.assert_exit_code(0).parse_json()["sources"]
            [0]["messages"],
        0
    );
    assert_eq!(harness.render_digests().len(), 2);
}

#[tokio::test]
async fn next_digest_covers_lost_post() {
    let harness = create_harness_with_question().await;
    harness.slack.enqueue_fault(POST, Fault::RequestLost);
    harness.run_command("run").await.assert_exit_code(1);
    harness.run_command("run --key next").await.assert_exit_code(0);
    assert!(matches!(harness.render_digests().as_slice(), [only] if only.contains(QUESTION)));
}

#[tokio::test]
async fn rejected_digest_notifies_owners_and_is_retried_without_model_request() {
    let harness = create_harness_with_question().await;
    harness.slack.enqueue_fault(POST, Fault::Error("restricted_action"));
    assert_eq!(
        harness.run_command("run --json").await.assert_exit_code(1).parse_json()["outcome"],
        "failed"
    );
    assert!(
        harness.render_dms("olga")[0].contains("ask an administrator"),
        "{:?}",
        harness.render_dms("olga")
    );

    harness.run_command("run").await.assert_exit_code(0);
    assert!(harness.render_digests()[0].contains(QUESTION));
    assert_eq!(harness.api.get_requests().len(), 1);
}

#[tokio::test]
async fn rate_limited_post_is_retried() {
    let harness = create_harness_with_question().await;
    harness.slack.enqueue_fault(POST, Fault::RateLimited(1));
    harness.run_command("run").await.assert_exit_code(0);
    assert_eq!((harness.slack.count_calls(POST), harness.render_digests().len()), (2, 1));
}

#[tokio::test]
async fn rejected_blocks_are_retried_once_as_plain_text() {
    let harness = create_harness_with_question().await;
    harness.slack.enqueue_fault(POST, Fault::Error("invalid_blocks"));
    harness.run_command("run").await.assert_exit_code(0);
    let post = &harness.slack.get_posts("triage")[0];
    assert!(post.blocks.is_empty() && post.text.contains(QUESTION), "{}", post.text);
}

#[tokio::test]
async fn digest_resumes_from_marker_after_state_loss() {
    for drop_metadata in [false, true] {
        let harness = create_harness_with_question().await;
        harness.slack.update_settings(|slack| {
            (slack.drop_metadata, slack.drop_block_ids) = (drop_metadata, !drop_metadata)
        });
        harness.run_command("run").await.assert_exit_code(0);
        std::fs::remove_dir_all(harness.resolve_path("state")).unwrap();

        assert_eq!(
            harness.run_command("run --json").await.assert_exit_code(0).parse_json()["outcome"],
            "already_posted"
        );
        harness.slack.add_message("support", "ben", "Is the export stuck?");
        assert_eq!(
            harness.run_command("run --key next --json").await.assert_exit_code(0).parse_json()["sources"]
                [0]["messages"],
            1
        );
    }
}

#[tokio::test]
async fn only_first_digest_after_state_loss_reports_lost_items() {
    let harness = create_harness_with_question().await;
    harness.run_command("run").await.assert_exit_code(0);
    std::fs::remove_dir_all(harness.resolve_path("state")).unwrap();
    for key in ["first", "second"] {
        harness.run_command(&format!("run --key {key}")).await.assert_exit_code(0);
    }
    let posts = harness.slack.get_posts("triage");
    assert!(
        posts[1].text.contains("earlier items are lost, so something may be waiting"),
        "{posts:?}"
    );
    let has_note =
        |index: usize| format!("{:?}", posts[index].blocks).contains("stored state was missing");
    assert_eq!([0, 1, 2].map(has_note), [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn already_posted_slot_counts_as_success() {
    let mut harness = crate::support::app_harness::AppHarness::new("2027-01-04T08:00:05Z", "");
    harness.run_digest().await;
    harness.store = std::sync::Arc::new(triage_store::MemoryStore::default());
    harness.run_digest().await;
    assert_eq!(harness.slack.get_posts("triage").len(), 1);
    assert!(
        harness
            .build_engine()
            .await
            .repositories
            .statuses
            .get_status("team")
            .await
            .unwrap()
            .last_success_at
            .is_some()
    );
}

async fn create_harness_with_overflow() -> CliHarness {
    let harness = CliHarness::new().await;
    for index in 0..70 {
        harness.slack.add_message_at(
            "support",
            &format!("person{index}"),
            &format!("Why is invoice {index:02} wrong?"),
            get_time_minutes_ago(200 - index),
        );
    }
    harness.api.set_response_builder(|model_input| {
        let mut response = model_responses::build_question_response(model_input);
        response["items"][0]["title"] = "障害👩‍👩‍👧".repeat(600).into();
        Reply::StructuredOutput(response)
    });
    harness
}

#[tokio::test]
async fn overflow_is_posted_in_thread() {
    let harness = create_harness_with_overflow().await;
    assert_eq!(
        harness.run_command("run --json").await.assert_exit_code(0).parse_json()["items"]
            .as_array()
            .unwrap()
            .len(),
        70
    );
    let posts = harness.slack.get_posts("triage");
    assert!(
        posts.len() > 1 && posts[1..].iter().all(|part| part.thread.as_ref() == Some(&posts[0].ts))
    );
    assert!(
        harness.render_digests()[0].contains("障害")
            && harness.render_digests()[0].contains("in the thread"),
        "{}",
        harness.render_digests()[0]
    );
    let all = harness.render_digests().concat();
    assert!((0..70).all(|index| all.contains(&format!("invoice {index:02}"))));
}

#[tokio::test]
async fn undelivered_items_stay_new() {
    let harness = create_harness_with_overflow().await;
    harness.slack.set_call_hook(|call| {
        (call.method == POST && call.get_arg("thread_ts").is_some())
            .then_some(Fault::Error("restricted_action"))
    });
    harness.run_command("run").await.assert_exit_code(0);
    let digest = harness.render_digests().remove(0);
    // The items after this heading have only a title, and their rows are in the failed parts.
    let (rows, _) = digest.split_once("Urgent, new or changed").unwrap();
    let shown_count = (0..70).filter(|index| rows.contains(&format!("invoice {index:02}"))).count();

    let next = harness.run_command("preview --json").await.assert_exit_code(0).parse_json();
    let still_new = next["items"].as_array().unwrap().iter().filter(|item| item["new"] == true);
    assert!(shown_count < 70);
    assert_eq!(still_new.count(), 70 - shown_count);
}

#[tokio::test]
async fn digest_is_posted_once_when_metadata_is_rejected() {
    let harness = CliHarness::new().await;
    let fault = Fault::Error("invalid_metadata_schema");
    harness.slack.set_call_hook(move |call| call.get_arg("metadata").map(|_| fault.clone()));
    harness.run_command("run --no-model").await.assert_exit_code(0);
    std::fs::remove_dir_all(harness.resolve_path("state")).unwrap();
    let second_report =
        harness.run_command("run --no-model --json").await.assert_exit_code(0).parse_json();
    assert_eq!(
        (&second_report["outcome"], harness.render_digests().len()),
        (&"already_posted".into(), 1)
    );
}
