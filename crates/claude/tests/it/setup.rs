//! Tests credentials, settings and the child's arguments and environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slack_triage_claude::{Claude, Settings, SetupError};

use crate::support::{ClaudeHarness, KEY, TOKEN, build_request, build_response};
use crate::{build_init_event, build_print_command, build_success_event, create_scripted_harness};

const API_KEY: &str = "ANTHROPIC_API_KEY";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

/// Creates a harness whose CLI records its input. The environment includes variables that must not
/// be passed to the CLI.
fn create_recording_harness(variables: &[(&str, &str)]) -> ClaudeHarness {
    let record_command =
        r#"env > "$TEST_DIR/env"; cat > "$TEST_DIR/stdin"; ls -A > "$TEST_DIR/cwd""#;
    let mut harness = create_scripted_harness(&format!(
        "{record_command}\n{}",
        build_print_command(&[build_init_event(), build_success_event()])
    ));
    for name in ["SLACK_BOT_TOKEN", "NODE_OPTIONS", "AWS_SECRET_ACCESS_KEY", "AZURE_CLIENT_ID"] {
        harness.set_env(name, "fake");
    }
    harness.set_env("USER", "triage");
    variables.iter().for_each(|(name, value)| harness.set_env(name, value));
    harness
}

async fn capture_child_env(harness: &ClaudeHarness) -> BTreeMap<String, String> {
    assert_eq!(harness.send_request(&build_request()).await.response, Ok(build_response()));
    let text = std::fs::read_to_string(harness.get_path("env")).unwrap();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let is_shell_variable = |name| ["PWD", "OLDPWD", "SHLVL", "_"].contains(&name);
    pairs
        .filter(|(name, _)| !is_shell_variable(*name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn get_setup_error(variables: &[(&str, &str)]) -> Option<SetupError> {
    let env = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Claude::new(ClaudeHarness::new().settings, &env).err()
}

fn build_fake_token(kind: &str) -> String {
    ["sk", "ant", kind, "MADE", "UP"].join("-")
}

#[tokio::test]
async fn isolated_invocation_matches_snapshot() {
    let harness = create_recording_harness(&[(OAUTH_TOKEN, TOKEN)]);
    let env = capture_child_env(&harness).await;
    let model_result = harness.send_request(&build_request()).await;
    let read_file = |name| std::fs::read_to_string(harness.get_path(name)).unwrap();
    assert_eq!(read_file("cwd"), "");

    let variables: String = env.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let arguments = model_result.transcript.attempts[0].arguments.join(" ").replace("  ", " '' ");
    let arguments = arguments.replace(" --", "\n--");
    let text = format!("{}\n\n{variables}\n{arguments}\n\n", harness.build_claude().credential());
    let directory_pattern = regex::Regex::new(r"/[^\s=]*slack-triage-claude-\w+").unwrap();
    let text = directory_pattern
        .replace_all(&text, "WORKING_DIRECTORY")
        .replace(&model_result.usage.session_id.unwrap(), "ID");
    // The schema's text depends on how JSON objects are ordered.
    let schema = regex::Regex::new(r"--json-schema .*").unwrap();
    insta::assert_snapshot!(schema.replace(text.trim(), "--json-schema SCHEMA"));

    let line: serde_json::Value = serde_json::from_str(&read_file("stdin")).unwrap();
    assert_eq!(line["client_composed"], true);
    assert_eq!(line["message"]["content"], build_request().input);
}

#[tokio::test]
async fn stored_login_is_used_without_copying() {
    let harness = create_recording_harness(&[(API_KEY, " \n"), ("CLAUDE_CONFIG_DIR", "/config")]);
    let env = capture_child_env(&harness).await;
    assert_eq!(harness.build_claude().credential().to_string(), "the CLI's stored login");
    assert_eq!(Path::new(&env["HOME"]), harness.get_path("home"));
    assert_eq!((&*env["USER"], &*env["CLAUDE_SECURESTORAGE_CONFIG_DIR"]), ("triage", "/config"));
    assert!(Path::new(&env["CLAUDE_CONFIG_DIR"]).starts_with(harness.get_path("tmp")));
    assert!(!env.contains_key(API_KEY) && !env.contains_key("SLACK_BOT_TOKEN"));
}

#[tokio::test]
async fn gateway_token_excludes_other_credentials() {
    let harness = create_recording_harness(&[("ANTHROPIC_AUTH_TOKEN", "fake-gateway-token\n")]);
    let env = capture_child_env(&harness).await;
    assert_eq!(
        harness.build_claude().credential().to_string(),
        "the gateway token in ANTHROPIC_AUTH_TOKEN, which takes precedence over ANTHROPIC_API_KEY"
    );
    assert_eq!(env["ANTHROPIC_AUTH_TOKEN"], "fake-gateway-token");
    assert!(!env.contains_key(API_KEY) && Path::new(&env["HOME"]) != harness.get_path("home"));
}

#[tokio::test]
async fn environment_includes_only_selected_provider_variables() {
    let harness = create_recording_harness(&[
        ("CLAUDE_CODE_USE_BEDROCK", "True"),
        ("CLAUDE_CODE_USE_FOUNDRY", "0"),
        ("AWS_CONFIG_FILE", "aws/config"),
    ]);
    let env = capture_child_env(&harness).await;
    assert_eq!(
        harness.build_claude().credential().to_string(),
        "Amazon Bedrock (CLAUDE_CODE_USE_BEDROCK), which takes precedence over ANTHROPIC_API_KEY"
    );
    assert_eq!(env["AWS_SECRET_ACCESS_KEY"], "fake");
    assert_eq!(Path::new(&env["AWS_CONFIG_FILE"]), std::path::absolute("aws/config").unwrap());
    for name in ["AZURE_CLIENT_ID", API_KEY, "SLACK_BOT_TOKEN"] {
        assert!(!env.contains_key(name), "{name}");
    }
    let both = [("CLAUDE_CODE_USE_BEDROCK", "1"), ("CLAUDE_CODE_USE_VERTEX", "1")];
    assert!(matches!(get_setup_error(&both), Some(SetupError::ConflictingProviders(..))));
}

#[tokio::test]
async fn padded_or_wrapped_token_is_normalized() {
    let token = build_fake_token("oat01");
    let (start, end) = token.split_at(15);
    for raw_value in [
        format!("\u{feff} {token}\r\n"),
        format!("\"{token}\""),
        format!("{start}\r\n  {end}"),
        format!("{start} {end}"),
    ] {
        let harness = create_recording_harness(&[(API_KEY, ""), (OAUTH_TOKEN, &raw_value)]);
        assert_eq!(capture_child_env(&harness).await[OAUTH_TOKEN], token, "{raw_value:?}");
    }
}

#[test]
fn malformed_token_error_names_variable() {
    let key = build_fake_token("api03");
    for raw_value in [
        format!("{key}\n{key}"),
        format!("{API_KEY}={key}"),
        format!("{key}…"),
        format!("{key}\nStore this key somewhere safe"),
        format!("Bearer {KEY}"),
    ] {
        let expected = SetupError::MalformedSecret(API_KEY);
        assert_eq!(get_setup_error(&[(API_KEY, &raw_value)]), Some(expected), "{raw_value:?}");
    }
    let misplaced = SetupError::MisplacedSecret { found_in: OAUTH_TOKEN, belongs_in: API_KEY };
    assert_eq!(get_setup_error(&[(OAUTH_TOKEN, &key)]), Some(misplaced));
}

#[tokio::test]
async fn plain_http_requires_loopback_and_bypasses_proxy() {
    let is_rejected = |url| get_setup_error(&[("ANTHROPIC_BASE_URL", url)]).is_some();
    for url in ["https://api.invalid", "http://localhost:1", "http://127.0.0.1", "http://[::1]/"] {
        assert!(!is_rejected(url), "{url}");
    }
    for url in ["http://api.invalid", "http://localhost@api.invalid", "api.invalid", "ftp://[::1]"]
    {
        assert!(is_rejected(url), "{url}");
    }
    let harness = create_recording_harness(&[
        ("ANTHROPIC_BASE_URL", "http://localhost:1"),
        ("NO_PROXY", "a.invalid"),
    ]);
    assert_eq!(capture_child_env(&harness).await["no_proxy"], "localhost,a.invalid");
}

#[tokio::test]
async fn relative_command_resolves_against_working_directory() {
    let mut harness = create_recording_harness(&[]);
    let to_root: PathBuf = std::env::current_dir().unwrap().iter().skip(1).map(|_| "..").collect();
    let relative =
        Path::new("tests/..").join(to_root).join(harness.get_path("").strip_prefix("/").unwrap());
    harness.settings.command = relative.join("cli");
    assert_eq!(harness.send_request(&build_request()).await.response, Ok(build_response()));

    harness.settings.command = "cli".into();
    harness.set_env("PATH", format!("{}:/usr/bin:/bin", relative.display()));
    assert_eq!(harness.send_request(&build_request()).await.response, Ok(build_response()));
}

#[test]
fn invalid_setting_error_names_key() {
    let build_valid_settings = || ClaudeHarness::new().settings;
    for (key, settings) in [
        ("model", Settings { model: "--tools".into(), ..build_valid_settings() }),
        (
            "fallback_model",
            Settings { fallback_model: Some("haiku,opus".into()), ..build_valid_settings() },
        ),
        ("timeout", Settings { timeout: Duration::MAX, ..build_valid_settings() }),
        (
            "prices",
            Settings {
                prices: [("a".into(), slack_triage_claude::Price { input: -1.0, output: 1.0 })]
                    .into(),
                ..build_valid_settings()
            },
        ),
        ("max_run_usd", Settings { max_run_usd: f64::NAN, ..build_valid_settings() }),
    ] {
        let error = Claude::new(settings, &BTreeMap::new()).err().unwrap();
        assert!(error.to_string().starts_with(&format!("`{key}` under [claude]")), "{error}");
    }
}
