//! Tests the limits derived from `max_run_usd`.

use slack_triage_claude::{Failure, Model, ModelRequest, Price};

use crate::support::{ClaudeHarness, SONNET, build_request, get_outcome_kind};
use crate::{build_init_event, build_print_command, build_success_event, create_scripted_harness};

fn get_token_limit(model: &str, fallback: Option<&str>) -> usize {
    let mut harness = ClaudeHarness::new();
    harness.settings.model = model.into();
    harness.settings.fallback_model = fallback.map(Into::into);
    harness.build_claude().get_input_token_limit(&"word ".repeat(2_000), &build_request().schema)
}

#[test]
fn default_budget_fits_large_model_input() {
    assert!(get_token_limit(SONNET, None) >= 40_000);
}

#[test]
fn token_limit_uses_highest_model_price() {
    let opus = get_token_limit("opus", None);
    assert!(opus < get_token_limit(SONNET, None));
    assert!((1..opus).contains(&get_token_limit("claude-unknown", None)));
    assert!(
        (opus..get_token_limit(SONNET, None)).contains(&get_token_limit("claude-sonnet-4-5", None))
    );
    assert_eq!(get_token_limit(SONNET, Some("claude-opus-5-6")), opus);
    assert_eq!(
        get_token_limit("us.anthropic.claude-sonnet-5-6-v1:0", None),
        get_token_limit(SONNET, None)
    );
}

#[test]
fn unlisted_model_has_highest_price_of_its_family() {
    let [opus, legacy_opus] =
        ["claude-opus-4-6", "claude-opus-4-1"].map(|id| get_token_limit(id, None));
    assert!(opus > 3 * legacy_opus && opus < get_token_limit("opus", None));
    for id in ["claude-opus-6", "us.anthropic.claude-opus-4-5-20251101-v1:0", "Team-Opus"] {
        assert_eq!(get_token_limit(id, None), opus, "{id}");
    }
    for id in ["claude-opus-4-20250514", "claude-opus-4@20250514", "claude-3-opus-latest", "other"]
    {
        assert_eq!(get_token_limit(id, None), legacy_opus, "{id}");
    }
    assert!(get_token_limit("claude-haiku-4-5", None) > get_token_limit(SONNET, None));
}

#[tokio::test]
async fn configured_price_determines_token_limit_and_cost() {
    let mut result_event = build_success_event();
    result_event["total_cost_usd"] = 9.into();
    result_event["modelUsage"] =
        serde_json::json!({"own": {"inputTokens": 1000, "outputTokens": 100}});
    let mut harness =
        create_scripted_harness(&build_print_command(&[build_init_event(), result_event]));
    harness.settings.model = "own".into();
    harness.settings.prices.insert("own".into(), Price { input: 2.0, output: 10.0 });
    let token_limit = harness
        .build_claude()
        .get_input_token_limit(&"word ".repeat(2_000), &build_request().schema);
    assert_eq!(token_limit, get_token_limit(SONNET, None));

    let model_result = harness.send_request(&build_request()).await;
    assert_eq!(model_result.usage.cost_usd, 0.003);
    assert!(!model_result.transcript.attempts[0].arguments.contains(&"--max-budget-usd".into()));
}

#[tokio::test]
async fn token_limit_matches_budget() {
    let record_command = r#"echo $CLAUDE_CODE_MAX_OUTPUT_TOKENS > "$TEST_DIR/output-limit""#;
    let mut harness = create_scripted_harness(&format!(
        "{record_command}\n{}",
        build_print_command(&[build_init_event(), build_success_event()])
    ));
    for usd in [0.05, 0.5, 1.0] {
        harness.settings.max_run_usd = usd;
        let claude = harness.build_claude();
        let token_limit =
            claude.get_input_token_limit(&build_request().prompt, &build_request().schema);
        let build_sized_request =
            |tokens| ModelRequest { input: "7".repeat(tokens), ..build_request() };
        assert_eq!(
            get_outcome_kind(&harness.send_request(&build_sized_request(token_limit)).await),
            "answered"
        );

        // Two replies of `output_limit` tokens plus the input of a third request, at Sonnet's
        // prices.
        let output_limit: usize = std::fs::read_to_string(harness.get_path("output-limit"))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        let input = token_limit + (token_limit + output_limit) + (token_limit + 2 * output_limit);
        let worst_case_usd = (2 * input + 10 * 2 * output_limit) as f64 / 1e6;
        let reserved_usd = claude.estimate_max_cost(&build_sized_request(token_limit));
        assert!(
            worst_case_usd < reserved_usd && reserved_usd <= usd && reserved_usd > usd - 0.001,
            "{worst_case_usd} {reserved_usd}"
        );

        let oversized_result = harness.send_request(&build_sized_request(token_limit + 1)).await;
        assert!(matches!(oversized_result.response, Err(Failure::InputLimitExceeded { .. })));
        assert_eq!(oversized_result.usage.cost_usd, 0.0);
        assert_eq!(claude.estimate_max_cost(&build_sized_request(token_limit * 2)), usd);
    }
}

#[tokio::test]
async fn insufficient_budget_does_not_start_cli() {
    let mut harness = ClaudeHarness::new();
    harness.settings.max_run_usd = 0.01;
    let empty_request = ModelRequest { input: String::new(), ..build_request() };
    let response = harness.send_request(&empty_request).await.response;
    assert!(matches!(response, Err(Failure::InputLimitExceeded { .. })), "{response:?}");
}
