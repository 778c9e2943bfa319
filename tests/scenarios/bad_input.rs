//! Realistic input either gives the same result as canonical input, or one error message with the
//! cause and no side effects.

use triage_sandbox::slack::BOT_TOKEN;

use crate::support::cli_harness::CliHarness;

async fn assert_usage_error(harness: &CliHarness, line: &str, expected: &str) {
    let output =
        harness.run_command(line).await.assert_exit_code(2).assert_output_contains(expected);
    assert_eq!(output.stderr.trim().lines().count(), 1, "{}", output.stderr);
    assert!(harness.slack.get_all_posts().is_empty() && harness.api.get_requests().is_empty());
}

#[tokio::test]
async fn invalid_config_is_reported() {
    let harness = CliHarness::new().await;
    for (setting, expected) in [
        ("chanels = [\"#a\"]", "unknown field `chanels`"),
        ("Post_To = \"#a\"", "unknown field `Post_To`"),
        ("channels = []", "no sources are configured"),
        ("channels = 5", "(channels)"),
        ("name = \"a/b\"", "no \"/\""),
        ("focus = “payments”", "straight quotes"),
        ("owners = [\"walter\"]", "Copy member ID"),
        ("timezone = \"Mars/Olympus\"", "IANA name"),
        ("schedule = \"twice a day\"", "schedule"),
        ("prompt_file = \"missing.md\"", "missing.md does not exist"),
        ("feeds = [\"http://example.com/feed\"]", "feed 1"),
    ] {
        harness.write_config(setting);
        assert_usage_error(&harness, "run", expected).await;
    }
    for (setting, expected) in [
        ("timeout = 300", "with its unit"),
        ("max_day_usd = \"$5\"", "plain number"),
        ("modle = \"x\"", "`modle`"),
    ] {
        harness.write_config_with_claude("", setting);
        assert_usage_error(&harness, "run", expected).await;
    }
    harness.write_file(
        "slack-triage.toml",
        "[[digest]]".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    assert_usage_error(&harness, "run", "save it as UTF-8").await;
    assert_usage_error(&harness, "run --config other.toml", "slack-triage init").await;
    assert!(!harness.resolve_path("state").exists());
}

#[tokio::test]
async fn syntax_error_omits_secret_on_same_line() {
    let harness = CliHarness::new().await;
    harness.write_config("feeds = [https://example.com/feed?k=hunter2]");
    assert!(
        !harness
            .run_command("run")
            .await
            .assert_exit_code(2)
            .assert_output_contains("line 7")
            .stderr
            .contains("hunter2")
    );
}

#[tokio::test]
async fn config_variants_match_canonical_config() {
    let harness = CliHarness::new().await;
    harness.slack.add_message("support", "ana", "Is checkout down?");
    let fetch_source_reports = async || {
        harness.run_command("preview --json --no-model").await.assert_exit_code(0).parse_json()["sources"].clone()
    };
    let expected_sources = fetch_source_reports().await;

    let (support, alerts) =
        (harness.slack.get_channel_id("support"), harness.slack.get_channel_id("alerts"));
    for setting in [
        "channels = [\"Support\", \" #ALERTS \"]".to_owned(),
        "channels = \"#support, #alerts\"".into(),
        "channels = [\"support\", \"alerts\", \"#support\"]".into(),
        format!("channels = [\"{support}\", \"https://acme.slack.com/archives/{alerts}\"]"),
        "post_to = \"Triage\"\ntimezone = \"europe/berlin\"\nschedule = \"0 8 * * mon-fri\"".into(),
    ] {
        harness.write_config(&setting);
        assert_eq!(fetch_source_reports().await, expected_sources, "{setting}");
    }
    let text = std::fs::read_to_string(harness.resolve_path("slack-triage.toml")).unwrap();
    harness.write_file(
        "slack-triage.toml",
        format!("\u{feff}{}", text.replace("[[digest]]", "[digest]").replace('\n', "\r\n")),
    );
    assert_eq!(fetch_source_reports().await, expected_sources);
}

#[tokio::test]
async fn invalid_token_is_reported_and_padded_token_is_accepted() {
    let mut harness = CliHarness::new().await;
    for (token, expected) in [
        ("", "is not set"),
        ("xoxb-wrong", "Slack rejected"),
        ("xapp-1", "app-level token"),
        ("xoxb-a\nb", "line break"),
    ] {
        harness.set_env("SLACK_BOT_TOKEN", token);
        assert_usage_error(&harness, "run", expected).await;
    }
    assert!(!harness.resolve_path("state").exists());

    harness.set_env("SLACK_BOT_TOKEN", "");
    let file = harness.write_file("token", format!("\u{feff}{BOT_TOKEN}\r\n"));
    harness.set_env("SLACK_BOT_TOKEN_FILE", file.display());
    harness.run_command("run").await.assert_exit_code(0);
}

#[tokio::test]
async fn credential_in_use_is_reported_when_key_and_token_are_set() {
    let mut harness = CliHarness::new().await;
    harness.set_env("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token");
    harness
        .run_command("preview")
        .await
        .assert_exit_code(0)
        .assert_output_contains("ANTHROPIC_API_KEY")
        .assert_output_contains("CLAUDE_CODE_OAUTH_TOKEN");
}

#[tokio::test]
async fn unknown_channel_is_reported_without_side_effects() {
    let harness = CliHarness::new().await;
    for (setting, expected) in
        [("post_to = \"#triag\"", "#triage"), ("channels = [\"#suport\"]", "#support")]
    {
        harness.write_config(setting);
        assert_usage_error(&harness, "run", expected).await;
        assert_usage_error(&harness, "preview", expected).await;
    }
    assert!(harness.read_ledger().await.is_empty());
}

#[tokio::test]
async fn invalid_time_digest_or_export_is_reported() {
    let harness = CliHarness::new().await;
    harness.write_file("notes/readme.txt", "");
    for (line, expected) in [
        ("preview --since 01/02/2027", "--since"),
        ("preview --since 1h --until 2h", "must be before"),
        ("preview --since 2999-01-01", "in the future"),
        ("run other", "Choose from: team"),
        ("preview --dm olga", "member id"),
        ("preview --export missing.zip", "missing.zip"),
        ("brief --export notes", "export"),
    ] {
        assert_usage_error(&harness, line, expected).await;
    }
    assert!(!harness.resolve_path("state").exists());
}

#[tokio::test]
async fn empty_secret_file_is_reported() {
    for name in ["SLACK_BOT_TOKEN", "ANTHROPIC_AUTH_TOKEN", "SLACK_TRIAGE_DATABASE_URL"] {
        let mut harness = CliHarness::new().await;
        harness.env.remove(name);
        harness.set_env(&format!("{name}_FILE"), harness.write_file("secret", "\n").display());
        assert_usage_error(&harness, "run", &format!("{name}_FILE names is empty")).await;
    }
}

#[tokio::test]
async fn paste_artifacts_in_config_are_reported() {
    let harness = CliHarness::new().await;
    for (setting, expected) in [("focus\u{a0}= \"x\"", "no-break"), ("```", "backticks")] {
        harness.write_config(setting);
        assert_usage_error(&harness, "brief", expected).await;
    }
}

#[tokio::test]
async fn context_file_accepts_any_line_endings_up_to_size_limit() {
    let harness = CliHarness::new().await;
    harness.slack.add_message("support", "ana", "Is checkout down?");
    harness.write_config("context_files = \"a.md\"");
    let start = "Refunds: ana\rDisks: ben\r";
    let remaining_bytes = 32 * 1024 - "a.md".len() - start.len();
    harness.write_file("a.md", format!("{start}{}", "x".repeat(remaining_bytes)));
    harness
        .run_command("brief")
        .await
        .assert_exit_code(0)
        .assert_output_contains("| Refunds: ana\n| Disks: ben\n");
    harness.write_file("a.md", format!("{start}{}", "x".repeat(remaining_bytes + 1)));
    harness.run_command("brief").await.assert_output_contains("over the limit of 32 KiB");
}

#[tokio::test]
async fn run_accepts_preview_options_only_with_dry_run() {
    let harness = CliHarness::new().await;
    for option in ["--since 3h", "--until 1h", "--dm U0123ABCD", "--export export.zip"] {
        assert_usage_error(&harness, &format!("run {option}"), "need --dry-run").await;
    }
    harness
        .run_command("run --since 3h --dry-run --no-model --json")
        .await
        .assert_exit_code(0)
        .assert_output_contains("previewed");
    assert!(harness.slack.get_all_posts().is_empty());
}

#[tokio::test]
async fn file_size_limits_are_inclusive() {
    let mut harness = CliHarness::new().await;
    harness.write_config("prompt_file = \"prompt.md\"");
    harness.write_file("prompt.md", "Triage.");
    harness.set_env("SLACK_BOT_TOKEN", "");
    harness.set_env("SLACK_BOT_TOKEN_FILE", harness.write_file("token", BOT_TOKEN).display());
    for (name, kib) in [("slack-triage.toml", 1024), ("prompt.md", 32), ("token", 16)] {
        let text = std::fs::read_to_string(harness.resolve_path(name)).unwrap();
        let pad_text = |bytes: usize| format!("{text}{}", " ".repeat(bytes - text.len()));
        harness.write_file(name, pad_text(kib * 1024 + 1));
        assert_usage_error(&harness, "brief", &format!("over the limit of {kib} KiB")).await;
        harness.write_file(name, pad_text(kib * 1024));
        harness.run_command("brief").await.assert_exit_code(0);
    }
}

#[tokio::test]
async fn undated_export_file_is_read_and_invalid_one_is_named() {
    let harness = CliHarness::new().await;
    let build_day = |ts: &str, text: &str| {
        format!(r#"[{{"type": "message", "user": "U1", "ts": "{ts}.000100", "text": "{text}"}}]"#)
    };
    harness.write_file(
        "export/channels.json",
        r#"[{"id": "C1", "name": "help"}, {"id": "C2", "name": "quiet"}]"#,
    );
    harness.write_file("export/users.json", r#"[{"id": "U1", "name": "ana"}]"#);
    harness.write_file("export/canvases.json", "[]");
    harness.write_file("export/help/2027-01-01.json", "[{");
    let command = "preview --export export --no-model";
    let output = harness.run_command(command).await;
    output.assert_exit_code(2).assert_output_contains("In #help, 2027-01-01.json");

    harness.write_file("export/help/2027-01-01.json", build_day("1798800000", "Morning"));
    harness.write_file(
        "export/help/help.json",
        build_day("1799400000", "Can someone reset my access?"),
    );
    let output = harness.run_command(command).await;
    output.assert_exit_code(0).assert_output_contains("reset my access");
}
