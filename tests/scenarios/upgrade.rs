//! The state directory and the backup of each format open without data loss.
//!
//! Never regenerate the fixture of a released format: add a fixture for each new format.

use std::fs;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use test_support::model::Reply;
use triage_sandbox::slack::{Fault, Slack};

use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses::{build_citation, build_question_response};
use crate::support::saved_workspace::*;
use crate::support::serve_process::InboundTransport;

async fn assert_fixture_opens_without_data_loss(fixture: &str, directory: &str) {
    let harness = CliHarness::new().await;
    copy_recursively(&get_fixture_path(fixture, directory), &harness.resolve_path(directory));
    if directory == "backup" {
        harness.run_command("state restore backup").await.assert_exit_code(0);
    }
    assert_records_replay(&harness).await;
    assert_eq!(fs::read_to_string(harness.resolve_path("state/format")).unwrap(), "2\n");
    let store = triage_store::open_embedded(&harness.resolve_path("state")).await.unwrap();
    assert_service_resumes(fixture, store).await;
}

#[tokio::test]
async fn format_1_state_directory_opens_without_data_loss() {
    assert_fixture_opens_without_data_loss(FORMAT_1_FIXTURE, "state").await;
}

#[tokio::test]
async fn format_1_backup_opens_without_data_loss() {
    assert_fixture_opens_without_data_loss(FORMAT_1_FIXTURE, "backup").await;
}

#[tokio::test]
async fn format_2_state_directory_opens_without_data_loss() {
    assert_fixture_opens_without_data_loss(FORMAT_2_FIXTURE, "state").await;
}

#[tokio::test]
async fn format_2_backup_opens_without_data_loss() {
    assert_fixture_opens_without_data_loss(FORMAT_2_FIXTURE, "backup").await;
}

/// Writes tests/fixtures/format-2 with this build, or `FORMAT_1_FIXTURE` with the binary in
/// `RELEASED_BINARY`. If `FIXTURE_DATABASE_URL` names an empty database, also writes its rows.
#[tokio::test]
#[ignore = "writes the fixture, which is done once for each format"]
async fn write_fixture() {
    let (mut harness, mut fixture) = (CliHarness::new().await, FORMAT_2_FIXTURE);
    if let Some(path) = std::env::var_os("RELEASED_BINARY") {
        (harness.binary_path, fixture) = (path.into(), FORMAT_1_FIXTURE);
    }
    fs::create_dir(get_fixture_path(fixture, "")).expect("the fixture must not exist yet");
    let saved = run_fixture_scenario(&harness).await;
    let json = serde_json::to_string_pretty(&saved).unwrap();
    fs::write(get_fixture_path(fixture, "slack.json"), json + "\n").unwrap();

    copy_recursively(&harness.resolve_path("state"), &get_fixture_path(fixture, "state"));
    harness.run_command("state backup backup").await.assert_exit_code(0);
    copy_recursively(&harness.resolve_path("backup"), &get_fixture_path(fixture, "backup"));
    if let Ok(url) = std::env::var("FIXTURE_DATABASE_URL") {
        harness.set_env("SLACK_TRIAGE_DATABASE_URL", &url);
        harness.run_command("state migrate").await.assert_exit_code(0);
        let mut dump = Command::new("pg_dump");
        dump.args([&url, "--no-owner", "--file"]).arg(get_fixture_path(fixture, "postgres.sql"));
        assert!(dump.status().unwrap().success());
    }
}

async fn run_fixture_scenario(harness: &CliHarness) -> SavedWorkspace {
    let slack = &harness.slack;
    create_ops_channels(slack);
    harness.write_config(&build_ops_config());
    for (question, index) in
        [UNCLICKED, ASSIGNED, DONE, ALSO_DONE, SNOOZED, REOPENED].iter().zip(0..)
    {
        slack.add_message_at("support", "ana", question, get_time_minutes_ago(200 - 30 * index));
    }
    slack.add_message_at("ops", "ana", UNCONFIRMED, get_time_minutes_ago(30));
    let server = harness.start_server(InboundTransport::Socket).await;
    let report = harness.run_command("run team --json").await.assert_exit_code(0).parse_json();

    let clicks = [
        (ASSIGNED, "Mine"),
        (DONE, "Done"),
        (ALSO_DONE, "Done"),
        (SNOOZED, "Snooze"),
        (REOPENED, "Done"),
        (REOPENED, "Undo"),
    ];
    for (question, label) in clicks {
        let post = slack.get_posts("triage").remove(0);
        let button = find_button(&post, question, label);
        server.send_payload(&slack.build_button_click("olga", &post, &button)).await;
        let is_updated =
            |slack: &Slack| (slack.get_posts("triage")[0].content != post.content).then_some(());
        slack.wait_for_value(label, is_updated).await;
    }

    harness.api.set_response_builder(|input| {
        Reply::StructuredOutput(
            json!({"answer": "Nobody knows.", "cite": [build_citation(input, "refunds")]}),
        )
    });
    let root = slack.get_posts("triage").remove(0).ts;
    let mention = slack.simulate_app_mention("triage", &root, "ben", "why do they fail?");
    server.send_payload(&mention).await;
    slack.wait_for_value("the answer", |slack| slack.get_posts("triage").get(1).cloned()).await;

    harness
        .api
        .set_response_builder(|input| Reply::StructuredOutput(build_question_response(input)));
    slack.add_message("support", "ben", PREVIEWED);
    let reply = server.run_slash_command("ben", "triage", "preview team").await;
    assert!(reply.contains("in your DMs"), "{reply}");
    server.terminate_process().await.assert_exit_code(0);

    slack.update_settings(|settings| settings.history_lag = Duration::from_secs(600));
    slack.enqueue_fault("chat.postMessage", Fault::ReplyLost);
    harness
        .run_command("run ops --key lost --json")
        .await
        .assert_output_contains("\"unconfirmed\"");
    slack.update_settings(|settings| settings.history_lag = Duration::ZERO);

    let dm = (slack.ensure_user("ben"), slack.get_dms("ben").remove(0).channel);
    let channels = CHANNELS.map(|name| (name.to_owned(), name.to_owned())).into_iter().chain([dm]);
    let read_channel = |(name, channel): (String, String)| {
        slack.get_messages(&channel).into_iter().map(move |message| (name.clone(), message))
    };
    SavedWorkspace {
        saved_at: Timestamp::now(),
        slot: report["slot"].as_str().unwrap().parse().unwrap(),
        mention: mention.body["event"].clone(),
        messages: channels.flat_map(read_channel).collect(),
    }
}
