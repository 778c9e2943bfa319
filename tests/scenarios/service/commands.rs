//! `/triage`: responses, input errors and limits.

use test_support::model::{ApiError, Reply};
use triage_sandbox::slack::Fault;

use super::{QUESTION, assert_contains, block_model, create_harness_with_question, post_digest};
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses;
use crate::support::serve_process::InboundTransport;

test_support::define_transport_tests!(
    triage_replies_only_to_requester,
    invalid_command_is_reported,
    duplicate_command_is_coalesced_with_running_request,
    redelivered_command_runs_once,
);

async fn triage_replies_only_to_requester(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    harness.slack.add_message_at(
        "alerts",
        "ben",
        "Who owns the disk alarm?",
        get_time_minutes_ago(300),
    );
    let server = harness.start_server(transport).await;

    let command = harness.slack.build_command("ben", "support", "");
    assert_eq!(server.get_ack_text(&command).await, "Reading the messages…");
    let answer = server.wait_for_reply(&command).await;
    assert_contains(&answer, QUESTION);
    assert!(!answer.contains("disk alarm") && !answer.contains("[Done]"), "{answer}");
    let replies = harness.slack.get_url_replies(&command);
    assert_eq!(replies.len(), 1, "the acknowledgement is the only progress notice");
    assert!(replies.iter().all(|reply| reply.extract_mentions().is_empty()));

    let recent = server.run_slash_command("ben", "triage", "#support #alerts 3h").await;
    assert!(recent.contains(QUESTION) && !recent.contains("disk alarm"), "{recent}");
    assert_contains(&server.run_slash_command("ben", "triage", "#alerts 2d").await, "disk alarm");

    assert_eq!(harness.slack.get_all_posts(), []);
    assert_contains(&post_digest(&harness, "a").await.render_text(), "2 new");
}

async fn invalid_command_is_reported(transport: InboundTransport) {
    let harness = CliHarness::new().await;
    harness.slack.create_channel("lobby", &["ana"]);
    harness.slack.remove_bot("lobby");
    let private_channel_id = harness.slack.create_private_channel("payroll", &["ana"]);
    harness.slack.remove_bot("payroll");
    let server = harness.start_server(transport).await;

    let too_many_channels: String = (0..21).map(|index| format!("#c{index} ")).collect();
    for (channel, text, expected) in [
        ("support", "help", "`/triage status`"),
        ("support", "staus", "Did you mean `status`?"),
        ("support", "since mondy", "Did you mean `monday`?"),
        ("support", "support", "Write a channel as `#name`"),
        ("support", "preview tem", "Choose from: team"),
        ("support", "why", "needs a message's link"),
        ("support", "#suport", "Check its name"),
        ("support", "#support #alrets", "Could not read #alrets: check its name"),
        ("support", &too_many_channels, "at most 20 channels"),
        ("alerts", "90d", "30 days"),
        ("lobby", "", "invite"),
        ("payroll", "", "/invite"),
    ] {
        let answer = server.run_slash_command("ana", channel, text).await;
        assert_contains(&answer, expected);
        assert!(!answer.contains(&private_channel_id), "{answer}");
    }
    assert_eq!(harness.api.get_requests().len(), 0);
}

async fn duplicate_command_is_coalesced_with_running_request(transport: InboundTransport) {
    let mut harness = create_harness_with_question().await;
    let release = block_model(&mut harness);
    let server = harness.start_server(transport).await;

    let first = harness.slack.build_command("ana", "support", "preview");
    assert_contains(&server.get_ack_text(&first).await, "Preparing");
    assert_contains(
        &server.run_slash_command("ana", "alerts", "Preview TEAM").await,
        "already running",
    );
    assert_contains(
        &server.run_slash_command("ana", "alerts", "status").await,
        "Last run: none yet",
    );

    std::fs::write(release, "").unwrap();
    assert_contains(&server.wait_for_reply(&first).await, "in your DMs");
    assert_eq!((harness.api.get_requests().len(), harness.render_dms("ana").len()), (1, 1));
    assert_contains(&harness.render_dms("ana")[0], QUESTION);
}

async fn redelivered_command_runs_once(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(transport).await;
    let command = harness.slack.build_command("ana", "support", "");
    server.send_payload(&command).await;
    server.wait_for_reply(&command).await;

    assert!(server.inbound.resend_payload(&command, 1).await.unwrap().payload.is_null());
    server.terminate_process().await.assert_exit_code(0);
    assert_eq!(
        (harness.api.get_requests().len(), harness.slack.get_url_replies(&command).len()),
        (1, 1)
    );
}

#[tokio::test]
async fn status_reports_last_run_next_run_and_spend() {
    let harness = create_harness_with_question().await;
    harness.slack.ensure_guest("gus");
    let server = harness.start_server(InboundTransport::Socket).await;
    post_digest(&harness, "a").await;

    let status = server.run_slash_command("ben", "support", "status").await;
    for expected in
        ["`team`. Last run: posted ", "Next run: ", "Watch: off", "29 Feb", "last 7 days: $0.0"]
    {
        assert_contains(&status, expected);
    }
    assert!(!status.contains("$0.00."), "{status}");
    assert_eq!(
        server.run_slash_command("gus", "support", "status").await,
        "No digest goes to a channel that you can open."
    );
}

#[tokio::test]
async fn rate_limit_applies_per_user() {
    let harness = CliHarness::new().await;
    let server = harness.start_server(InboundTransport::Http).await;
    for _ in 0..6 {
        assert_contains(&server.run_slash_command("ana", "support", "").await, "nothing");
    }
    assert_contains(
        &server.run_slash_command("ana", "support", "").await,
        "per-user rate limit. Try again in ",
    );
    assert_contains(&server.run_slash_command("ana", "support", "status").await, "Next run");
    assert_contains(&server.run_slash_command("ben", "support", "").await, "nothing");
    assert_contains(
        &server.get_endpoint("/metrics").await.1,
        "slack_triage_requests_refused_total 1\n",
    );
}

#[tokio::test]
async fn failure_is_reported_to_requester() {
    let harness = create_harness_with_question().await;
    harness.api.set_default_reply(Reply::Error(ApiError::NoCredit));
    let server = harness.start_server(InboundTransport::Socket).await;
    let fallback_reply = server.run_slash_command("ana", "support", "").await;
    assert!(
        fallback_reply.contains(QUESTION)
            && fallback_reply.to_lowercase().contains("ranked by rules"),
        "{fallback_reply}"
    );

    let listing = ["users.conversations", "conversations.list"];
    harness.slack.set_call_hook(move |call| {
        listing.contains(&&*call.method).then_some(Fault::Error("access_denied"))
    });
    assert_contains(&server.run_slash_command("ana", "support", "preview").await, "That failed");
    assert_contains(&harness.render_dms("ana")[0], "There is no preview of `team`");
    server.wait_for_log("access_denied").await;
}

#[tokio::test]
async fn commands_cannot_spend_budget_reserved_for_digests() {
    let harness = create_harness_with_question().await;
    let slot_hour = (get_time_minutes_ago(0).as_second() / 3600 + 12) % 24;
    harness.write_config_with_claude(
        &format!("schedule = \"0 {slot_hour} * * *\""),
        "max_run_usd = 0.5\nmax_day_usd = 1.0",
    );
    harness.api.set_default_reply(Reply::MaxTokens);
    let server = harness.start_server(InboundTransport::Http).await;

    let mut request_count = 0;
    while !server
        .run_slash_command(
            &harness.slack.ensure_user(&format!("asker{request_count}")),
            "support",
            "",
        )
        .await
        .contains("is spent")
    {
        request_count += 1;
        assert!(request_count < 20, "the budget was not exhausted after 20 requests");
    }
    assert!(request_count > 0);

    harness.api.set_response_builder(|model_input| {
        Reply::StructuredOutput(model_responses::build_question_response(model_input))
    });
    assert_eq!(
        harness.run_command("run --json").await.assert_exit_code(0).parse_json()["ranked_by"],
        "model"
    );
}

#[tokio::test]
async fn time_argument_uses_timezone_of_digest_for_channel() {
    let harness = create_harness_with_question().await;
    harness.write_config(&format!(
        "channels = \"#alerts\"\n[[digest]]\nname = \"tokyo\"\nchannels = \"#support\"\npost_to = \"#triage\"\n\
         timezone = \"Asia/Tokyo\"\nowners = [\"{}\"]",
        harness.slack.ensure_user("olga")
    ));
    let server = harness.start_server(InboundTransport::Http).await;
    assert_contains(
        &server.run_slash_command("ana", "support", "since yesterday 8am").await,
        " 08:00 to ",
    );
    assert_contains(
        &server.run_slash_command("ana", "support", "2999-01-01").await,
        "is in the future",
    );
}

#[tokio::test]
async fn triage_lists_items_of_channel_that_no_digest_reads() {
    let harness = CliHarness::new().await;
    harness.slack.create_channel("billing", &["ana", "ben"]);
    harness.slack.invite_bot("billing");
    harness.slack.add_message("billing", "ana", QUESTION);
    let server = harness.start_server(InboundTransport::Http).await;
    assert_contains(&server.run_slash_command("ben", "billing", "").await, QUESTION);
}
