//! Tests of `serve` through its Slack and operator interfaces.

mod alert_rules;
mod audience;
mod buttons;
mod click_cost;
mod commands;
mod config_changes;
mod corrections;
mod figures;
mod follow_ups;
mod item_lists;
mod menu;
mod operation;
mod previews;
mod private_source;
mod recovery;
mod scheduling;
mod support_team;
mod team_fixture;
mod untrusted_requests;
mod watch;
mod week;
mod why;

use std::path::PathBuf;

use triage_sandbox::slack::{Payload, Post, Slack};

use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::ServeProcess;

const QUESTION: &str = "Can someone tell me why refunds fail since noon?";
const EVERY_TWO_SECONDS: &str = "schedule = \"*/2 * * * * *\"";

async fn create_harness_with_question() -> CliHarness {
    let harness = CliHarness::new().await;
    harness.slack.add_message("support", "ana", QUESTION);
    harness
}

/// Posts a digest with the CLI, even if some sources cannot be fetched.
async fn post_digest(harness: &CliHarness, key: &str) -> Post {
    harness
        .run_command(&format!("run --json --key {key}"))
        .await
        .assert_output_contains("\"posted\"");
    harness.slack.get_posts("triage").into_iter().rfind(|post| post.thread.is_none()).unwrap()
}

/// Chooses `label` on the first item of the newest digest, and waits for that digest's update.
async fn choose_option(
    harness: &CliHarness,
    server: &ServeProcess,
    user: &str,
    label: &str,
) -> Payload {
    let get_newest_post = |slack: &Slack| slack.get_posts("triage").pop().unwrap();
    let post = get_newest_post(&harness.slack);
    let click = harness.slack.build_click(user, &post, label);
    server.send_payload(&click).await;
    let is_updated =
        |slack: &Slack| (get_newest_post(slack).update_count > post.update_count).then_some(());
    harness.slack.wait_for_value("the update", is_updated).await;
    click
}

/// Adds the guest `gus` and the external user `xena` to #support.
fn add_guest_and_external_user(harness: &CliHarness) {
    let slack = &harness.slack;
    slack.share_channel("support");
    for user in [slack.ensure_guest("gus"), slack.ensure_external_user("xena")] {
        slack.join_channel("support", &user);
    }
}

#[track_caller]
fn assert_omits(text: &str, unexpected: &str) {
    assert!(!text.contains(unexpected), "{unexpected:?} in:\n{text}");
}

/// Blocks the fake CLI until a file exists at the returned path. Creates `model-started` first.
fn block_model(harness: &mut CliHarness) -> PathBuf {
    let (release, claude) = (harness.resolve_path("release"), harness.claude_path.display());
    let wait = format!(
        "touch '{}'; while [ ! -e '{}' ] && kill -0 $PPID; do sleep 0.05; done",
        harness.resolve_path("model-started").display(),
        release.display()
    );
    harness.claude_path =
        harness.write_script("blocked-claude", &format!("{wait}; exec '{claude}' \"$@\""));
    harness.write_config("");
    release
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}
