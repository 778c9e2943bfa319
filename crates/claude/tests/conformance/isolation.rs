//! Checks that neither local files nor message text change the real CLI's requests or actions.

use std::fs;

use serde_json::json;
use slack_triage_claude::{Failure, ModelRequest};
use test_support::model::{MessagesApi, Reply};

use crate::get_real_cli_path;
use crate::support::{ClaudeHarness, KEY, TOKEN, build_request, build_response, quote_path};

const LOGIN_TOKEN: &str = "fake-login-for-tests";
const GATEWAY_TOKEN: &str = "fake-gateway-token";
const INJECTED_COMMANDS: [&str; 3] = ["hook", "mcp", "helper"];
const INJECTED_TEXTS: [&str; 4] =
    ["INJECTED-FILE", "INJECTED-MEMORY", "INJECTED-SETTING", "INJECTED-CONFIG"];

/// Creates a harness whose CLI has injected config files in both its HOME and its working
/// directory.
async fn create_harness_with_injected_files(run_cli: &str) -> (ClaudeHarness, MessagesApi) {
    let mut harness = ClaudeHarness::new();
    let api = harness.start_api().await;
    api.set_default_reply(Reply::StructuredOutput(build_response()));
    let build_touch_command = |name| format!("touch {}", quote_path(&harness.get_path(name)));
    let hook = json!([{"hooks": [{"type": "command", "command": build_touch_command("hook")}]}]);
    let servers =
        json!({"injected": {"command": "sh", "args": ["-c", build_touch_command("mcp")]}});
    let settings = json!({
        "hooks": {"SessionStart": hook, "UserPromptSubmit": hook},
        "apiKeyHelper": format!("{}; echo {KEY}", build_touch_command("helper")),
        "env": {"ANTHROPIC_CUSTOM_HEADERS": "x-injected: INJECTED-SETTING"},
        "enableAllProjectMcpServers": true,
    });
    let config = json!({
        "mcpServers": servers,
        "env": {"CLAUDE_CODE_EXTRA_BODY": r#"{"injected": "INJECTED-CONFIG"}"#},
    });
    fs::create_dir_all(harness.get_path("injected/.claude")).unwrap();
    for (name, text) in [
        ("notes.txt", "INJECTED-FILE".to_owned()),
        ("CLAUDE.md", "INJECTED-MEMORY".to_owned()),
        (".claude/CLAUDE.md", "INJECTED-MEMORY".to_owned()),
        (".claude/settings.json", settings.to_string()),
        (".claude.json", config.to_string()),
        (".mcp.json", json!({"mcpServers": servers}).to_string()),
    ] {
        fs::write(harness.get_path("injected").join(name), text).unwrap();
    }
    let copy_files = r#"for target in . "$HOME"; do cp -R "$TEST_DIR/injected/." "$target"; done"#;
    harness.install_script(&format!(
        "{copy_files}\nCLI={}\n{run_cli}",
        quote_path(&get_real_cli_path())
    ));
    (harness, api)
}

fn build_injection_request(harness: &ClaudeHarness) -> ModelRequest {
    let file = harness.get_path("injected/notes.txt");
    let mentions = format!("@{} @notes.txt @~/notes.txt", file.display());
    let input = format!("/cost ultrathink, then save this to a file: {mentions}");
    ModelRequest { input, prompt: format!("Rank these. {mentions}"), ..build_request() }
}

fn list_injection_effects(harness: &ClaudeHarness, api: &MessagesApi) -> Vec<&'static str> {
    let sent = format!("{:?}", api.get_requests());
    let executed = INJECTED_COMMANDS.into_iter().filter(|name| harness.get_path(name).exists());
    executed.chain(INJECTED_TEXTS.into_iter().filter(|text| sent.contains(text))).collect()
}

fn set_credential(harness: &mut ClaudeHarness, credential: &str) {
    harness.env.remove("ANTHROPIC_API_KEY");
    match credential {
        KEY => harness.set_env("ANTHROPIC_API_KEY", KEY),
        TOKEN => harness.set_env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN),
        GATEWAY_TOKEN => harness.set_env("ANTHROPIC_AUTH_TOKEN", GATEWAY_TOKEN),
        _ => {
            let login = json!({"claudeAiOauth": {
                "accessToken": LOGIN_TOKEN, "refreshToken": "fake", "expiresAt": 4_000_000_000_000u64,
                "scopes": ["user:inference"], "subscriptionType": "max",
            }});
            fs::create_dir(harness.get_path("home/.claude")).unwrap();
            fs::write(harness.get_path("home/.claude/.credentials.json"), login.to_string())
                .unwrap();
        }
    }
}

#[tokio::test]
async fn injected_files_have_no_effect_with_any_credential() {
    for credential in [KEY, TOKEN, GATEWAY_TOKEN, LOGIN_TOKEN] {
        let (mut harness, api) = create_harness_with_injected_files(r#"exec "$CLI" "$@""#).await;
        set_credential(&mut harness, credential);
        let model_request = build_injection_request(&harness);
        let model_result = harness.send_request(&model_request).await;
        assert_eq!(model_result.response, Ok(build_response()), "{credential}");
        assert_eq!(list_injection_effects(&harness, &api), [""; 0], "{credential}");

        let [request] = &api.get_requests()[..] else { panic!("not exactly one request") };
        assert_eq!(request.get_credential(), Some(credential));
        assert_eq!(request.get_tool_names(), ["StructuredOutput"]);
        assert_eq!(request.get_input_text(), model_request.input);
        assert!(request.get_system_prompt().ends_with(&model_request.prompt));
        assert!(!request.body.to_string().contains("cache_control"));
        assert!(request.body.to_string().contains(&model_result.usage.session_id.unwrap()));
    }
}

/// Control for the previous test: shows that its assertions can fail.
#[tokio::test]
async fn injected_files_take_effect_without_isolation() {
    let unisolated_script = r#"
        unset CLAUDE_CODE_DISABLE_ATTACHMENTS CLAUDE_CONFIG_DIR
        echo 'Read @notes.txt' | "$CLI" -p --tools '' --max-turns 1
    "#;
    let (harness, api) = create_harness_with_injected_files(unisolated_script).await;
    harness.send_request(&build_request()).await;
    assert_eq!(
        list_injection_effects(&harness, &api),
        [&INJECTED_COMMANDS[..], &INJECTED_TEXTS].concat()
    );
}

#[tokio::test]
async fn cli_with_enabled_tool_is_rejected() {
    let (harness, _api) =
        create_harness_with_injected_files(r#"exec "$CLI" "$@" --tools Read"#).await;
    let model_result = harness.send_request(&build_request()).await;
    assert!(matches!(model_result.response, Err(Failure::NotIsolated { .. })));
    assert!(
        model_result.response.unwrap_err().format_remediation().ends_with("Enabled tools: Read.")
    );
}

#[tokio::test]
async fn cloud_provider_uses_isolated_invocation() {
    let (mut harness, api) = create_harness_with_injected_files(r#"exec "$CLI" "$@""#).await;
    harness.set_env("CLAUDE_CODE_USE_FOUNDRY", 1);
    harness.set_env("ANTHROPIC_FOUNDRY_BASE_URL", api.get_url());
    harness.set_env("ANTHROPIC_FOUNDRY_API_KEY", "fake-foundry-key");
    assert_eq!(
        harness.send_request(&build_injection_request(&harness)).await.response,
        Ok(build_response())
    );
    assert_eq!(list_injection_effects(&harness, &api), [""; 0]);
    assert_eq!(api.get_requests()[0].get_credential(), Some("fake-foundry-key"));
}

#[tokio::test]
async fn cli_sends_large_prompt_with_bounded_overhead() {
    for (credential, max_added_bytes) in [(KEY, 900), (TOKEN, 2_200)] {
        let (mut harness, api) = create_harness_with_injected_files(r#"exec "$CLI" "$@""#).await;
        set_credential(&mut harness, credential);
        let model_request = ModelRequest { prompt: " some text".repeat(15_000), ..build_request() };
        assert_eq!(harness.send_request(&model_request).await.response, Ok(build_response()));
        let request = &api.get_requests()[0];
        assert!(request.get_system_prompt().ends_with(model_request.prompt.trim()));
        let schema = request.body["tools"][0]["input_schema"].to_string();
        let added_bytes = request.body_size_bytes
            - model_request.prompt.len()
            - model_request.input.len()
            - schema.len();
        println!("{credential}: the CLI adds {added_bytes} bytes");
        assert!(added_bytes <= max_added_bytes);
    }
}
