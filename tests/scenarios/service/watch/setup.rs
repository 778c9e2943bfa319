//! The watch's config errors, `doctor` checks and demo.

use std::path::Path;

use triage_engine::config::Config;

use super::assert_contains;
use crate::support::cli_harness::CliHarness;

fn parse_watch(settings: &str) -> Result<Config, String> {
    let digest = "[[digest]]\nname = \"team\"\nchannels = \"#a\"\npost_to = \"#b\"";
    Config::parse(&format!("{digest}\n[digest.watch]\n{settings}"), Path::new(""))
}

#[test]
fn errors_name_key_value_and_fix() {
    for (settings, expected) in [
        ("batch_interval = 20", ["watch.batch_interval", "20", "\"20s\""]),
        ("batch_interval = \"10ms\"", ["watch.batch_interval", "10ms", "at least 1s"]),
        ("reply_within = { \"*\" = \"soon\" }", ["watch.reply_within", "soon", "\"30m\""]),
        ("reply_within = { \"#ext-[a\" = \"1h\" }", ["watch.reply_within", "#ext-[a", "#ext-*"]),
        ("notify = [\"oncall\"]", ["watch.notify", "oncall", "@support"]),
        ("escalate_to = [\"#leads\"]", ["watch.escalate_to", "#leads", "U0123ABCD"]),
        ("model = \"--help\"", ["watch.model", "--help", "claude-haiku"]),
    ] {
        let error = parse_watch(settings).err().expect(settings);
        expected.iter().for_each(|part| assert_contains(&error, part));
    }
}

#[test]
fn most_specific_pattern_takes_precedence() {
    let targets = r##"reply_within = { "*" = "4h", "#ext-*" = "2h", "#ext-st*" = "3h", "#ext-s" = "1h", "C9" = "5h" }"##;
    let watch = parse_watch(targets).unwrap().digests.remove(0).watch.unwrap();
    for (id, name, expected_hours) in [
        ("C1", "eng", 4),
        ("C1", "ext-acme", 2),
        ("C1", "ext-stark", 3),
        ("C1", "ext-s", 1),
        ("C9", "ext-stark", 5),
    ] {
        assert_eq!(
            watch.find_reply_target(&id.into(), name).unwrap().as_hours(),
            expected_hours,
            "{name}"
        );
    }
}

#[tokio::test]
async fn doctor_requires_the_group_scope_only_for_a_group() {
    let harness = CliHarness::new().await;
    harness.slack.set_user_group("oncall", &["ben"]);
    harness.slack.add_message("support", "ana", super::QUESTION);
    harness.write_config(
        "responders = \"@oncall\"\n[digest.watch]\nnotify = \"@oncall\"\nreply_within = \"4h\"",
    );
    let output = harness.run_command("doctor --no-model").await.assert_exit_code(0);
    output
        .assert_output_contains("1 member")
        .assert_output_contains("1 request to claude-haiku-5-5");
    harness.write_config("[digest.watch]\nnotify = \"@nobody\"");
    harness
        .run_command("doctor --no-model")
        .await
        .assert_exit_code(1)
        .assert_output_contains("@nobody");

    harness.slack.drop_scope("usergroups:read");
    harness
        .run_command("doctor --no-model")
        .await
        .assert_exit_code(1)
        .assert_output_contains("add usergroups:read");
    harness.write_config(&format!(
        "[digest.watch]\nnotify = \"{}\"",
        harness.slack.ensure_user("ben")
    ));
    harness.run_command("doctor --no-model").await.assert_exit_code(0);
}

#[tokio::test]
async fn demo_shows_an_alert_and_a_reminder() {
    let output = CliHarness::new().await.run_command("demo").await.assert_exit_code(0);
    output.assert_output_contains("🚨 Urgent: ").assert_output_contains("No reply within 4h");
}

#[tokio::test]
async fn demo_shows_its_flapping_alert_as_recovered() {
    let output = CliHarness::new().await.run_command("demo").await.assert_exit_code(0);
    output.assert_output_contains("[RESOLVED] Airlock 2 door sensor (flapping");
}
