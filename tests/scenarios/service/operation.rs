//! Scheduling, events, shutdown, health checks, metrics and logs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use triage_sandbox::slack::{APP_TOKEN, BOT_TOKEN, Fault, SIGNING_SECRET, Slack};

use super::{
    EVERY_TWO_SECONDS, QUESTION, assert_contains, block_model, create_harness_with_question,
    post_digest,
};
use crate::support::cli_harness::{API_KEY, CliHarness, get_time_minutes_ago};
use crate::support::serve_process::InboundTransport;

test_support::define_transport_tests!(
    scheduler_posts_and_logs_no_sensitive_data,
    reply_event_adds_old_thread_to_next_digest,
    revoked_token_fails_health_check,
);

async fn wait_for_digests(harness: &CliHarness, count: usize) -> Vec<String> {
    harness
        .slack
        .wait_for_value("a digest", |_| {
            Some(harness.render_digests()).filter(|digests| digests.len() >= count)
        })
        .await
}

async fn scheduler_posts_and_logs_no_sensitive_data(transport: InboundTransport) {
    let mut harness = create_harness_with_question().await;
    // The fake Slack counts calls to any method, so it also serves as the heartbeat endpoint.
    harness.write_config(&format!(
        "{EVERY_TWO_SECONDS}\nheartbeat_url = \"{}heartbeat-secret\"",
        harness.slack_server.get_api_url()
    ));
    harness.set_env("SLACK_TRIAGE_LOG_FORMAT", "json");
    harness.set_env("SLACK_TRIAGE_LOG", "debug");
    let server = harness.start_server(transport).await;

    let posted = wait_for_digests(&harness, 2).await;
    assert!(
        posted[0].contains(QUESTION) && posted[0].contains("1 new") && posted[0].contains("[Done]"),
        "{}",
        posted[0]
    );
    assert_contains(&posted[1], "none new");
    assert_eq!(harness.api.get_requests().len(), 1);
    assert_contains(&server.run_slash_command("ana", "support", "").await, QUESTION);

    assert_eq!(server.get_endpoint("/healthz").await, (200, "ok\n".into()));
    let (_, metrics) = server.get_endpoint("/metrics").await;
    for expected in [
        "trigger=\"schedule\",outcome=\"posted\"}",
        "slack_triage_healthy 1",
        "slack_triage_last_success_timestamp_seconds{digest=\"team\"} 1",
    ] {
        assert_contains(&metrics, expected);
    }

    let log = server.terminate_process().await.assert_exit_code(0).stderr;
    let posts = harness.slack.get_posts("triage");
    let keys: BTreeSet<_> = posts
        .iter()
        .map(|post| post.metadata.as_ref().unwrap()["event_payload"]["key"].to_string())
        .collect();
    assert_eq!(
        (keys.len(), harness.slack.count_calls("heartbeat-secret")),
        (posts.len(), posts.len())
    );

    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for row in harness.read_ledger().await.iter().filter(|row| row["outcome"] != "missed") {
        assert!(lines.iter().any(|line| line["run"] == row["run"]), "{row} is not in:\n{log}");
    }
    for sensitive_text in [
        "refunds",
        BOT_TOKEN,
        APP_TOKEN,
        SIGNING_SECRET,
        API_KEY,
        "ticket=",
        "/respond/",
        "heartbeat-secret",
    ] {
        assert!(!log.contains(sensitive_text), "{sensitive_text:?} in:\n{log}");
    }
}

async fn reply_event_adds_old_thread_to_next_digest(transport: InboundTransport) {
    let harness = CliHarness::new().await;
    let add_old_message = |text| {
        harness.slack.add_message_at("support", "ana", text, get_time_minutes_ago(90 * 24 * 60))
    };
    let (root_with_event, root_without_event) =
        (add_old_message("Refunds are slow today"), add_old_message("Invoices are slow today"));
    // A scan then ends before the page that holds the roots.
    harness.slack.add_message_at("support", "ana", "Hello", get_time_minutes_ago(60 * 24 * 60));
    harness.slack.update_settings(|settings| settings.max_page_size = Some(1));
    post_digest(&harness, "a").await;
    let server = harness.start_server(transport).await;

    let reply = harness.slack.add_reply(
        "support",
        &root_with_event,
        "ana",
        "Why does every refund fail now?",
    );
    harness.slack.add_reply(
        "support",
        &root_without_event,
        "ana",
        "Why does every invoice fail now?",
    );
    server.send_payload(&harness.slack.build_message_event("support", &reply)).await;
    server.terminate_process().await.assert_exit_code(0);
    assert_eq!((harness.api.get_requests().len(), harness.render_digests().len()), (0, 1));

    let digest = post_digest(&harness, "b").await.render_text();
    assert!(digest.contains("every refund fail") && !digest.contains("invoice"), "{digest}");
    assert_contains(&harness.api.get_requests()[0].get_input_text(), "Refunds are slow today");
}

#[tokio::test]
async fn edit_event_adds_bot_reply_to_next_digest() {
    let harness = CliHarness::new().await;
    let add_pager_message = |text: &str, root: Option<&str>, minutes| {
        let message = serde_json::json!({"bot_id": "B0PAGER", "username": "Pager", "text": text, "thread_ts": root});
        harness.slack.add_raw_message_at("alerts", message, get_time_minutes_ago(minutes))
    };
    let root = add_pager_message("[FIRING] DiskFull host=db1", None, 600);
    let reply = add_pager_message("[RESOLVED] DiskFull host=db1", Some(&root), 500);
    harness.slack.add_message_at("alerts", "ana", "Good morning", get_time_minutes_ago(5));
    harness.run_command("run --no-model --key a").await.assert_exit_code(0);
    assert_contains(&harness.render_digests()[0], "nothing needs a person");

    let server = harness.start_server(InboundTransport::Http).await;
    server
        .send_payload(&harness.slack.simulate_message_edit(
            "alerts",
            &reply,
            "[FIRING] DiskFull host=db1",
        ))
        .await;
    server.terminate_process().await.assert_exit_code(0);
    // An edit's timestamp is its whole second plus the fraction of the message's `ts`, so it may be
    // in the future.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    harness.run_command("run --no-model --key b").await.assert_exit_code(0);
    assert_contains(&harness.render_digests()[1], "1 item needs a person");
}

async fn revoked_token_fails_health_check(transport: InboundTransport) {
    let harness = CliHarness::new().await;
    let server = harness.start_server(transport).await;
    server.send_payload(&harness.slack.simulate_token_revocation()).await;
    server.wait_for_log("no longer accepts").await;

    let (status, body) = server.get_endpoint("/healthz").await;
    assert!(status == 503 && body.contains("Reinstall the app"), "{status} {body}");
    assert_contains(&server.get_endpoint("/metrics").await.1, "slack_triage_healthy 0");
    server.terminate_process().await.assert_exit_code(0);
}

#[tokio::test]
async fn revoked_token_stops_service_without_health_endpoint() {
    let harness = CliHarness::new().await;
    harness.write_config(&format!("{EVERY_TWO_SECONDS}\n[server]"));
    let server = harness.start_server(InboundTransport::Socket).await;
    harness.slack.revoke_token();
    server
        .wait_for_exit()
        .await
        .assert_exit_code(2)
        .assert_output_contains("no longer accepts SLACK_BOT_TOKEN");
}

#[tokio::test]
async fn cli_commands_work_while_serve_runs() {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(InboundTransport::Socket).await;
    harness.run_command("preview").await.assert_exit_code(0).assert_output_contains("refunds fail");
    let olga = harness.slack.ensure_user("olga");
    harness.run_command(&format!("preview --dm {olga}")).await.assert_exit_code(0);
    assert_contains(
        &server.click_button("olga", &harness.slack.get_dms("olga").pop().unwrap(), "Post").await,
        "Posted.",
    );
    assert_contains(&post_digest(&harness, "a").await.render_text(), "[Done]");
    harness
        .run_command("runs")
        .await
        .assert_exit_code(0)
        .assert_output_contains("button")
        .assert_output_contains("previewed");
}

#[tokio::test]
async fn shutdown_waits_for_in_flight_post() {
    let harness = create_harness_with_question().await;
    harness.write_config(EVERY_TWO_SECONDS);
    harness
        .slack
        .enqueue_fault("chat.postMessage", Fault::DelayBefore(Duration::from_millis(1_500)));
    let server = harness.start_server(InboundTransport::Http).await;
    harness
        .slack
        .wait_for_value("the post", |slack| {
            (slack.count_calls("chat.postMessage") > 0).then_some(())
        })
        .await;
    server.terminate_process().await.assert_exit_code(0);

    assert_contains(&harness.render_digests()[0], "1 new");
    assert!(harness.read_ledger().await.iter().any(|row| row["outcome"] == "posted"));
    assert_eq!(harness.render_dms("olga"), [""; 0]);
    assert_contains(&post_digest(&harness, "a").await.render_text(), "none new");
}

#[tokio::test]
async fn shutdown_notifies_pending_requesters() {
    let mut harness = create_harness_with_question().await;
    block_model(&mut harness);
    let server = harness.start_server(InboundTransport::Socket).await;
    let build_command = |index| {
        harness.slack.build_command(
            &harness.slack.ensure_user(&format!("asker{index}")),
            "support",
            "",
        )
    };
    let commands: Vec<_> = (0..6).map(build_command).collect();
    for command in &commands {
        server.send_payload(command).await;
    }
    let has_started = |_: &Slack| harness.resolve_path("model-started").exists().then_some(());
    harness.slack.wait_for_value("the model call", has_started).await;
    harness
        .slack
        .set_call_hook(|call| (call.method == "users.info").then_some(Fault::RateLimited(100)));
    let status =
        harness.slack.build_command(&harness.slack.ensure_user("newcomer"), "support", "status");
    server.send_payload(&status).await;

    server.terminate_process().await.assert_exit_code(0);
    for command in commands.iter().chain([&status]) {
        assert_contains(
            &harness.slack.get_url_replies(command).pop().unwrap().render_text(),
            "The service stopped before",
        );
    }
}

#[tokio::test]
async fn hung_cli_blocks_neither_commands_nor_next_slot() {
    let mut harness = create_harness_with_question().await;
    let pids = harness.resolve_path("pids");
    harness.claude_path = harness.write_script(
        "hung-claude",
        &format!("sleep 600 & echo $$ $! >{}; trap '' TERM; sleep 600", pids.display()),
    );
    harness.write_config_with_claude(EVERY_TWO_SECONDS, "timeout = \"4s\"");
    let server = harness.start_server(InboundTransport::Socket).await;
    let read_pids =
        |_: &Slack| std::fs::read_to_string(&pids).ok().filter(|pids| pids.ends_with('\n'));
    let pids = harness.slack.wait_for_value("the ranker", read_pids).await;
    assert_contains(&server.run_slash_command("ana", "support", "status").await, "Next run");

    assert_contains(&wait_for_digests(&harness, 2).await[0], QUESTION);
    for pid in pids.split_whitespace() {
        crate::support::cli_harness::assert_process_exited(pid);
    }
    let [owner_dm] = &harness.render_dms("olga")[..] else {
        panic!("{:?}", harness.render_dms("olga"))
    };
    assert_contains(owner_dm, "Ranked by rules");
}
