//! The model's id, price and credential.

use test_support::model::{ApiError, Reply};

use crate::support::cli_harness::CliHarness;

#[tokio::test]
async fn owners_are_notified_once_that_fallback_replaces_unknown_model() {
    let harness = CliHarness::new().await;
    harness.write_config_with_claude("", "fallback_model = \"claude-haiku-5-5\"");
    // The CLI repeats a request once after HTTP 404.
    let enqueue_404 =
        || (0..2).for_each(|_| harness.api.enqueue_reply(Reply::Error(ApiError::UnknownModel)));
    for key in ["first", "second"] {
        harness.slack.add_message("support", "ana", &format!("Who has the {key} key?"));
        enqueue_404();
        let output = harness.run_command(&format!("run --json --key {key}")).await;
        assert_eq!(output.assert_exit_code(0).parse_json()["ranked_by"], "model");
        harness.run_command(&format!("run --key empty-{key}")).await.assert_exit_code(0);
    }
    let [notice] = &harness.render_dms("olga")[..] else { panic!("expected one notice") };
    assert!(notice.contains("404") && notice.contains("claude-haiku-5-5"), "{notice}");

    enqueue_404();
    harness.run_command("doctor --model").await.assert_exit_code(1).assert_output_contains("404");
}

#[tokio::test]
async fn configured_price_determines_recorded_cost() {
    let harness = CliHarness::new().await;
    let settings = "model = \"own\"\n[claude.prices]\nown = { input = 1, output = 0 }";
    harness.write_config_with_claude("", settings);
    harness.slack.add_message("support", "ana", "Why do refunds fail?");
    harness.run_command("run").await.assert_exit_code(0);
    let row = &harness.read_ledger().await[0];
    assert_eq!(row["cost_usd"].as_f64().unwrap(), row["input_tokens"].as_f64().unwrap() / 1e6);
}

#[tokio::test]
async fn empty_api_key_file_selects_subscription_and_doctor_states_consequence() {
    let mut harness = CliHarness::new().await;
    assert!(!harness.run_command("doctor").await.stdout.contains("train"));
    harness.env.remove("ANTHROPIC_API_KEY");
    harness.set_env("ANTHROPIC_API_KEY_FILE", harness.write_file("key", "").display());
    harness.set_env("CLAUDE_CODE_OAUTH_TOKEN", "fake-token");
    harness.run_command("doctor").await.assert_exit_code(0).assert_output_contains("may train");
}
