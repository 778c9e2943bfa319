//! Checks each outcome of the real CLI, and that the fake CLI produces the same outcome.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use slack_triage_claude::{Model, ModelResult};
use test_support::model::Reply;

use crate::get_real_cli_path;
use crate::support::outcomes::check_all_cases;
use crate::support::{
    ClaudeHarness, build_fake_cli_command, build_request, build_response, get_outcome_kind,
    quote_path,
};

/// Returns the fields that the service records for a call, and the `result` event fields that it
/// classifies by.
fn summarize_result(model_result: &ModelResult) -> Value {
    let attempts = &model_result.transcript.attempts;
    let events = attempts.iter().flat_map(|attempt| &attempt.events);
    let fields = ["subtype", "is_error", "terminal_reason", "api_error_status"];
    let results: Vec<_> = events
        .filter(|event| event["type"] == "result")
        .map(|result| fields.map(|field| &result[field]))
        .collect();
    let usage = &model_result.usage;
    json!({
        "kind": get_outcome_kind(model_result), "attempts": attempts.len(), "results": results,
        "exit_code": usage.exit_code, "turns": usage.turns, "model": usage.model,
        "version": model_result.transcript.cli_version,
    })
}

#[tokio::test]
async fn fake_cli_outcomes_match_real_cli() {
    let real = check_all_cases(&quote_path(&get_real_cli_path())).await;
    let fake = check_all_cases(&build_fake_cli_command()).await;
    let differences: Vec<_> = (real.iter().zip(&fake))
        .map(|((name, real), (_, fake))| (name, summarize_result(real), summarize_result(fake)))
        .filter(|(_, real, fake)| real != fake)
        .map(|(name, real, fake)| format!("{name}\n real     {real}\n fake     {fake}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn version_check_sends_no_model_request() {
    for cli in [quote_path(&get_real_cli_path()), build_fake_cli_command()] {
        let mut harness = ClaudeHarness::new();
        let api = harness.start_api().await;
        harness.install_script(&format!(r#"exec {cli} "$@""#));
        assert_eq!(harness.build_claude().check_version().await.unwrap(), "2.1.361");

        harness.install_script(&format!(
            r#"[ $# = 1 ] || set -- "$@" --no-such-flag; exec {cli} "$@""#
        ));
        assert!(
            harness
                .build_claude()
                .check_version()
                .await
                .unwrap_err()
                .format_remediation()
                .contains("--no-such-flag")
        );
        assert!(api.get_requests().is_empty());
    }
}

#[tokio::test]
async fn external_signal_causes_failure() {
    for (signal, expected, code) in [(Signal::INT, "interrupted", 0), (Signal::TERM, "killed", 143)]
    {
        let mut harness = ClaudeHarness::new();
        let api = harness.start_api().await;
        harness.install_script(&format!(
            r#"echo $$ > "$TEST_DIR/pid"; exec {} "$@""#,
            quote_path(&get_real_cli_path())
        ));
        let pid_file = harness.get_path("pid");
        api.set_response_builder(move |_| {
            let pid = std::fs::read_to_string(&pid_file).unwrap().trim().parse().unwrap();
            kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
            Reply::StalledStream
        });
        let model_result = harness.send_request(&build_request()).await;
        assert_eq!(
            (get_outcome_kind(&model_result), model_result.usage.exit_code),
            (expected, Some(code))
        );
        assert_eq!(api.get_requests().len(), 1);
    }
}

#[tokio::test]
async fn stalled_reply_times_out() {
    let mut harness = ClaudeHarness::new();
    let api = harness.start_api().await;
    api.set_default_reply(Reply::StalledStream);
    harness.settings.command = get_real_cli_path();
    harness.settings.timeout = Duration::from_secs(20);
    let model_result = harness.send_request(&build_request()).await;
    assert_eq!((get_outcome_kind(&model_result), api.get_requests().len()), ("timed_out", 1));
    assert_eq!(
        model_result.usage.cost_usd,
        harness.build_claude().estimate_max_cost(&build_request())
    );
}

/// The limits of the isolated invocation normally prevent these outcomes, so a wrapper script
/// forces them.
#[tokio::test]
async fn outcomes_prevented_by_invocation_limits_are_classified() {
    let invalid = Reply::StructuredOutput(json!({}));
    let event_filter = r#"| grep -E '"subtype":"init"|"type":"result"'"#;
    for (prefix, suffix, reply, expected, request_count) in [
        ("", format!("--max-turns 9 {event_filter}"), invalid, "invalid_answer", 5),
        ("", event_filter.into(), Reply::MaxTokens, "output_too_long", 4),
        ("", "< /dev/null".into(), Reply::StructuredOutput(build_response()), "no_result", 0),
        ("echo '{' |", String::new(), Reply::StructuredOutput(build_response()), "no_result", 0),
    ] {
        let mut harness = ClaudeHarness::new();
        let api = harness.start_api().await;
        api.set_default_reply(reply);
        let cli = quote_path(&get_real_cli_path());
        harness.install_script(&format!(r#"{prefix} {cli} "$@" --max-budget-usd 9 {suffix}"#));
        let model_result = harness.send_request(&build_request()).await;
        assert_eq!(
            (get_outcome_kind(&model_result), api.get_requests().len()),
            (expected, request_count),
            "{model_result:#?}"
        );
    }
}
