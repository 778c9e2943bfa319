//! Tests result classification, retries and transcript contents.

use serde_json::json;
use slack_triage_claude::Failure;

use crate::support::{
    ClaudeHarness, KEY, build_fake_cli_command, build_request, build_response, get_outcome_kind,
    outcomes,
};
use crate::{build_init_event, build_print_command, build_success_event, create_scripted_harness};

#[tokio::test]
async fn api_behaviours_map_to_expected_outcomes() {
    outcomes::check_all_cases(&build_fake_cli_command()).await;
}

#[tokio::test]
async fn error_result_with_success_subtype_is_failure() {
    let result = json!({"type": "result", "subtype": "success", "is_error": true, "result": "Quota used up"});
    for events in [&[build_init_event(), result.clone()][..], &[result]] {
        let model_result = create_scripted_harness(&build_print_command(events))
            .send_request(&build_request())
            .await;
        assert_eq!(
            (model_result.usage.exit_code, model_result.transcript.attempts.len()),
            (Some(0), 1)
        );
        let failure = model_result.response.unwrap_err();
        assert!(
            failure.format_remediation().contains("Quota used up"),
            "the remediation must include the CLI message"
        );
        assert!(!failure.to_string().contains("Quota"), "`Display` must omit the CLI message");
    }
}

#[tokio::test]
async fn success_requires_isolation_structured_output_and_no_denied_tool() {
    for (field, value, expected) in [
        ("structured_output", json!(null), "no_answer"),
        ("permission_denials", json!([{"tool_name": "Bash"}]), "tool_denied"),
        ("is_error", json!(null), "other"),
    ] {
        let mut result = build_success_event();
        result[field] = value;
        assert_eq!(
            get_outcome_kind(
                &create_scripted_harness(&build_print_command(&[build_init_event(), result]))
                    .send_request(&build_request())
                    .await
            ),
            expected
        );
    }
    let harness = create_scripted_harness(&build_print_command(&[build_success_event()]));
    assert_eq!(
        harness.send_request(&build_request()).await.response,
        Err(Failure::IsolationUnverified)
    );
}

/// The ledger and the metrics store these strings, so they must not change between releases.
#[test]
fn failure_kind_keeps_released_string() {
    for (failure, expected) in [
        (Failure::TempDirFailed { reason: String::new() }, "no_scratch"),
        (Failure::NotIsolated { tool_names: Vec::new() }, "unsealed"),
        (Failure::IsolationUnverified, "seal_unknown"),
        (Failure::InputLimitExceeded { token_count: 1, token_limit: 0 }, "over_allowance"),
        (Failure::StdoutLimitExceeded, "flooded"),
    ] {
        assert_eq!(failure.kind(), expected);
    }
}

#[tokio::test]
async fn crash_is_retried_only_before_first_request() {
    let crash_once = r#"[ -e "$TEST_DIR/ran" ] || { touch "$TEST_DIR/ran"; kill -KILL $$; }"#;
    let early_crash = create_scripted_harness(&format!(
        "{crash_once}\n{}",
        build_print_command(&[build_init_event(), build_success_event()])
    ));
    let model_result = early_crash.send_request(&build_request()).await;
    assert_eq!((model_result.response, model_result.usage.cost_usd), (Ok(build_response()), 0.01));
    assert_eq!(model_result.transcript.attempts.len(), 2);

    let late_crash = create_scripted_harness(&format!(
        "{}{crash_once}\n{}",
        build_print_command(&[build_init_event()]),
        build_print_command(&[build_success_event()])
    ));
    let model_result = late_crash.send_request(&build_request()).await;
    assert_eq!(
        (get_outcome_kind(&model_result), model_result.transcript.attempts.len()),
        ("killed", 1)
    );
    assert!(model_result.usage.cost_usd > 0.2, "the cost must equal the reservation");
}

#[tokio::test]
async fn missing_cli_has_zero_cost() {
    let model_result = ClaudeHarness::new().send_request(&build_request()).await;
    assert_eq!(
        (get_outcome_kind(&model_result), model_result.usage.cost_usd),
        ("not_started", 0.0)
    );
    assert!(model_result.response.unwrap_err().format_remediation().contains("no-such-cli"));
}

#[tokio::test]
async fn credentials_in_cli_output_are_masked() {
    let login = ["sk", "ant", "oat01", "FAKE"].join("-");
    let mut harness = create_scripted_harness(&format!(
        r#"output="$ANTHROPIC_API_KEY $HTTPS_PROXY {login}"; echo "$output"; echo "$output" >&2; exit 1"#
    ));
    harness.set_env("HTTPS_PROXY", "http://ann:fake-password@proxy.invalid");
    let model_result = harness.send_request(&build_request()).await;
    let masked_output = "[secret] http://[secret]@proxy.invalid [secret]";
    assert_eq!(model_result.transcript.attempts[0].events, [json!(masked_output)]);
    assert_eq!(model_result.transcript.attempts[0].stderr.trim(), masked_output);
    assert!(model_result.response.unwrap_err().format_remediation().ends_with(masked_output));
    assert!(!format!("{:?}", harness.build_claude().credential()).contains(KEY));
}

#[tokio::test]
async fn version_check_rejects_old_cli_or_missing_flag() {
    let create_version_harness = |text: &str, fallback_command: &str| {
        create_scripted_harness(&format!(
            r#"[ "$1" = --version ] && echo '{text}' && exit; {fallback_command}"#
        ))
    };
    assert_eq!(
        create_version_harness("2.10.0 (Claude Code)", "true")
            .build_claude()
            .check_version()
            .await
            .unwrap(),
        "2.10.0"
    );
    for (harness, expected_text) in [
        (create_version_harness("2.1.99 (Claude Code)", ""), "2.1.99"),
        (
            create_version_harness("2.1.300", "echo unknown option --restricted >&2; exit 1"),
            "--restricted",
        ),
        (create_version_harness("some other program", ""), "npm install"),
    ] {
        let failure = harness.build_claude().check_version().await.unwrap_err();
        assert_eq!(failure.kind(), "unsupported");
        assert!(
            failure.format_remediation().contains(expected_text),
            "{}",
            failure.format_remediation()
        );
    }
}
