//! Initial setup, `doctor` on invalid setups, and the team's context and prompt files.

use std::path::Path;
use std::process::Stdio;

use serde_json::json;
use test_support::model::{ApiError, Reply};
use tokio::io::{AsyncBufReadExt, BufReader};
use triage_engine::config::Config;
use triage_sandbox::slack::{APP_TOKEN, BOT_TOKEN, Fault};
use url::Url;

use crate::support::cli_harness::{API_KEY, CliHarness};
use crate::support::model_responses;

async fn create_unconfigured_harness() -> CliHarness {
    let mut harness = CliHarness::new().await;
    std::fs::remove_file(harness.resolve_path("slack-triage.toml")).unwrap();
    harness.env.remove("SLACK_BOT_TOKEN");
    harness
}

#[tokio::test]
async fn printed_setup_steps_post_digest_in_sandbox() {
    let mut harness = create_unconfigured_harness().await;
    let mut command = harness.build_command(&["sandbox", "--port", "0"]);
    let mut sandbox = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(sandbox.stdout.take().unwrap()).lines();
    let mut wait_for_line = async |expected: &str| loop {
        let line = lines.next_line().await.unwrap().expect("the sandbox ended");
        if line.contains(expected) {
            return line;
        }
    };

    let init = wait_for_line("slack-triage init").await;
    let steps = harness
        .run_command(init.split_once("slack-triage").unwrap().1)
        .await
        .assert_exit_code(0)
        .stdout;
    let exports = steps.lines().find_map(|line| line.split_once("export ")).unwrap().1;
    for (name, value) in exports.split(' ').filter_map(|pair| pair.split_once('=')) {
        harness.set_env(name, value);
    }
    let commands: Vec<&str> =
        steps.lines().filter_map(|line| line.strip_prefix("  slack-triage ")).collect();
    assert_eq!(commands, ["doctor --no-model", "run --no-model", "runs"]);
    for command in commands {
        harness.run_command(command).await.assert_exit_code(0);
    }

    wait_for_line("received a post in #triage").await;
    harness
        .run_command("run --no-model")
        .await
        .assert_exit_code(0)
        .assert_output_contains("Already posted");
    assert!(harness.api.get_requests().is_empty());
}

#[tokio::test]
async fn init_links_to_manifest_and_never_overwrites_config() {
    let harness = create_unconfigured_harness().await;
    let init = "init --channel help,ops --post-to digest --owner U0123ABCD";
    let steps = harness
        .run_command(init)
        .await
        .assert_exit_code(0)
        .assert_output_contains("#help, #ops, #digest")
        .stdout;
    let link = steps.split_whitespace().find(|word| word.starts_with("https://api.slack.com/"));
    let link = Url::parse(link.unwrap()).unwrap();
    let (_, manifest) = link.query_pairs().find(|(name, _)| name == "manifest_json").unwrap();
    let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["features"]["slash_commands"][0]["command"], "/triage");

    let read_config =
        || std::fs::read_to_string(harness.resolve_path("slack-triage.toml")).unwrap();
    let before = read_config();
    harness.run_command("runs").await.assert_exit_code(0).assert_output_contains("No runs yet");
    harness.run_command("init").await.assert_exit_code(2).assert_output_contains("exists already");
    assert_eq!(read_config(), before);

    harness
        .run_command("init --config other.toml --owner olga")
        .await
        .assert_exit_code(2)
        .assert_output_contains("Copy member ID");
    assert!(!harness.resolve_path("other.toml").exists());
}

#[tokio::test]
async fn doctor_passes_valid_setup_and_calls_model_only_with_flag() {
    let mut harness = CliHarness::new().await;
    harness.set_env("SLACK_APP_TOKEN", APP_TOKEN);
    harness.slack.add_message("support", "ana", "Who can help with refunds?");
    harness
        .run_command("doctor")
        .await
        .assert_exit_code(0)
        .assert_output_contains("next slots")
        .assert_output_contains("about $0.0")
        .assert_output_contains("All checks passed");
    assert!(harness.api.get_requests().is_empty());

    harness.api.set_default_reply(Reply::StructuredOutput(json!({"ok": true})));
    harness
        .run_command("doctor --model")
        .await
        .assert_exit_code(0)
        .assert_output_contains("answered, for $");
    assert_eq!(harness.api.get_requests().len(), 1);
    assert!(!harness.api.get_requests()[0].get_input_text().contains("refunds"));
    assert!(harness.slack.get_all_posts().is_empty());

    harness.api.set_default_reply(Reply::Error(ApiError::Unauthorized));
    harness
        .run_command("doctor --model")
        .await
        .assert_exit_code(1)
        .assert_output_contains("Replace the key");
}

/// A function that injects a fault, and the substrings expected in the single line that reports its
/// cause and remediation.
type FaultCase = (fn(&mut CliHarness), &'static [&'static str]);

#[rustfmt::skip]
const FAULTS: &[FaultCase] = &[
    (|harness| harness.write_config("chanels = []"), &["line", "chanels", "channels"]),
    (|harness| harness.write_config("timezone = \"Mars/Olympus\""), &["Mars/Olympus", "IANA name"]),
    (|harness| drop(harness.write_file("state", "a file")), &["store", "state directory"]),
    (|harness| drop(harness.write_file("state/format", "99")), &["format 99", "upgrade slack-triage"]),
    (|harness| drop(harness.env.remove("SLACK_BOT_TOKEN")), &["SLACK_BOT_TOKEN is not set", "OAuth & Permissions"]),
    (|harness| harness.set_env("SLACK_BOT_TOKEN", APP_TOKEN), &["contains an app-level token", "xoxb-"]),
    (|harness| harness.slack.revoke_token(), &["SLACK_BOT_TOKEN", "copy the token again"]),
    (|harness| harness.set_env("SLACK_APP_TOKEN", "xapp-wrong"), &["SLACK_APP_TOKEN", "copy the token again"]),
    (|harness| harness.slack.drop_scope("chat:write"), &["chat:write", "reinstall"]),
    (|harness| harness.slack.remove_bot("support"), &["#support", "/invite"]),
    (|harness| harness.slack.remove_bot("triage"), &["#triage", "/invite"]),
    (|harness| harness.slack.archive_channel("triage"), &["#triage", "unarchive"]),
    (|harness| harness.write_config("channels = [\"suport\", \"alerts\"]"), &["suport", "try #support"]),
    (|harness| harness.write_config("share = [\"#eng\"]"), &["#eng", "remove it from `share`"]),
    (|harness| harness.write_config("owners = [\"U0NOBODY1\"]"), &["U0NOBODY1", "Copy member ID"]),
    (|harness| drop(harness.slack.deactivate_user("olga")), &["deactivated", "`owners`"]),
    (|harness| harness.write_config("context_files = [\"OWNERS.md\"]"), &["OWNERS.md", "matches no file"]),
    (|harness| harness.write_config_with_claude("", "max_run_usd = 0.001"), &["max_run_usd", "raise it"]),
    (|harness| harness.set_env("ANTHROPIC_API_KEY", ["sk-ant", "oat01", "FAKE"].join("-")), &["move it to CLAUDE_CODE_OAUTH_TOKEN"]),
    (|harness| std::fs::remove_file(&harness.claude_path).unwrap(), &["could not be started", "npm install"]),
    (|harness| drop(harness.write_script("fake-claude", "echo '1.0.0 (Claude Code)'")), &["1.0.0", "npm install"]),
    (|harness| harness.write_config(&format!("feeds = [\"http://127.0.0.1:{}/gone.atom\"]", harness.slack_server.get_port())), &["gone.atom", "404"]),
    (reject_thread_requests, &["threads", "conversations.replies", "reinstall"]),
    (add_private_source, &["#security", "share = [\"#security\"]"]),
];

fn reject_thread_requests(harness: &mut CliHarness) {
    harness.slack.set_call_hook(|call| {
        (call.method == "conversations.replies").then_some(Fault::Error("missing_scope"))
    });
}

fn add_private_source(harness: &mut CliHarness) {
    harness.slack.create_private_channel("security", &["olga"]);
    harness.write_config("channels = [\"#support\", \"#security\"]");
}

#[tokio::test]
async fn doctor_reports_each_injected_fault_with_remediation_without_posting() {
    let mut unreported_faults = Vec::new();
    for (inject_fault, expected) in FAULTS {
        let mut harness = CliHarness::new().await;
        harness.slack.add_message("support", "ana", "Who can help with refunds?");
        inject_fault(&mut harness);
        let output = harness.run_command("doctor").await;
        let failures: Vec<&str> =
            output.stdout.lines().filter(|line| line.starts_with("FAIL")).collect();
        let is_reported =
            matches!(failures[..], [line] if expected.iter().all(|word| line.contains(word)));
        if !is_reported || output.exit_code == 0 {
            unreported_faults.push(format!("{expected:?}:\n{}{}", output.stdout, output.stderr));
        }
        assert!(
            harness.slack.get_all_posts().is_empty() && harness.api.get_requests().is_empty(),
            "{expected:?}"
        );
        assert!(
            [BOT_TOKEN, APP_TOKEN, API_KEY].iter().all(|secret| !output.stdout.contains(secret))
        );
    }
    assert!(unreported_faults.is_empty(), "{}", unreported_faults.join("\n"));
}

#[tokio::test]
async fn context_files_are_sent_to_model_and_suggested_owner_is_not_notified() {
    let harness = CliHarness::new().await;
    let ben = harness.slack.ensure_user("ben");
    harness.write_file("notes/OWNERS.md", format!("\u{feff}Refunds: Ben Okafor <@{ben}>\r\n"));
    harness.write_file("notes/.env.md", "hidden from wildcards");
    harness.write_file("prompt.md", "This is a custom prompt.");
    harness.write_config("context_files = [\"notes/*.md\"]\nprompt_file = \"prompt.md\"\nfocus = \"Refunds come first.\"");
    harness.slack.add_message("support", "ana", "Why do refunds fail?");
    harness.api.set_response_builder(|model_input| {
        let mut item =
            model_responses::build_item(model_input, "urgent", "Refunds fail", "refunds fail");
        item["owner"] = "Ben Okafor".into();
        Reply::StructuredOutput(json!({"items": [item]}))
    });

    harness.run_command("run").await.assert_exit_code(0);
    let request = &harness.api.get_requests()[0];
    assert!(
        request.get_system_prompt().contains("This is a custom prompt."),
        "{}",
        request.get_system_prompt()
    );
    let model_input = request.get_input_text();
    assert!(
        model_input.contains("Refunds come first.") && model_input.contains("Refunds: Ben Okafor"),
        "{model_input}"
    );
    assert!(!model_input.contains("hidden from wildcards"));
    let post = &harness.slack.get_posts("triage")[0];
    assert!(post.render_text().contains("Ben Okafor"), "{}", post.render_text());
    assert_eq!(post.extract_mentions(), [""; 0]);
}

#[tokio::test]
async fn every_command_has_help_example_and_completions() {
    let harness = create_unconfigured_harness().await;
    let help = harness.run_command("--help").await.assert_exit_code(0).stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<&str> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(names.contains(&"doctor"), "{help}");

    let completions = harness.run_command("completions bash").await.assert_exit_code(0).stdout;
    for name in names {
        let help = harness.run_with_arguments(&[name, "--help"]).await.assert_exit_code(0).stdout;
        let examples = help.split_once("Example").unwrap_or_default().1;
        assert!(examples.contains(&format!("slack-triage {name}")), "{help}");
        assert!(completions.contains(name));
    }
}

#[test]
fn manual_documents_every_config_key() {
    let manual = include_str!("../../docs/configuration.md");
    for table in ["", "[slack]", "[claude]", "[server]", "[[digest]]"] {
        let parse_error =
            Config::parse(&format!("{table}\nunknown = 1"), Path::new("")).err().unwrap();
        let keys = parse_error.split_once("expected").unwrap().1.split('`').skip(1).step_by(2);
        for key in keys {
            let spellings = [format!("`{key}`"), format!(".{key}`"), format!("[{key}]")];
            assert!(spellings.iter().any(|spelling| manual.contains(spelling)), "{table} {key}");
        }
    }
}
