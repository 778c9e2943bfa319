//! Checks that a call terminates and leaves no process or directory, whatever the child does.

use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;
use slack_triage_claude::{Failure, Model};
use tokio_util::sync::CancellationToken;

use crate::support::{ClaudeHarness, build_request, build_response, get_outcome_kind};
use crate::{build_init_event, build_print_command, build_success_event, create_scripted_harness};

/// Starts a child and a grandchild that keeps stdout open. Neither exits on SIGTERM.
const IGNORE_SIGTERM_SCRIPT: &str = r#"
    trap '' TERM
    sleep 600 &
    trap 'touch "$TEST_DIR/got-sigterm"' TERM
    echo $$ $! > "$TEST_DIR/new" && mv "$TEST_DIR/new" "$TEST_DIR/pids"
"#;

fn create_hanging_harness() -> ClaudeHarness {
    create_scripted_harness(&format!(
        "{IGNORE_SIGTERM_SCRIPT}{}while :; do wait; done",
        build_print_command(&[build_init_event()])
    ))
}

async fn wait_until(description: &str, condition: impl Fn() -> bool) {
    for _ in 0..3_000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("timed out waiting until: {description}");
}

async fn wait_for_start(harness: &ClaudeHarness) {
    wait_until("the child started", || harness.get_path("pids").exists()).await;
}

async fn wait_for_exit(harness: &ClaudeHarness) {
    let pids = std::fs::read_to_string(harness.get_path("pids")).unwrap();
    for pid in pids.split_whitespace() {
        let has_exited = || {
            let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap();
            state.stdout.trim_ascii().first().is_none_or(|&state| state == b'Z')
        };
        wait_until("the process ended", has_exited).await;
    }
}

async fn assert_no_resources_remain(harness: &ClaudeHarness) {
    wait_for_exit(harness).await;
    harness.assert_temp_dir_empty();
}

#[tokio::test]
async fn sigkill_of_service_terminates_process_group() {
    const CLI_VARIABLE: &str = "CLAUDE_TEST_CLI";
    if let Some(cli_path) = std::env::var_os(CLI_VARIABLE) {
        let mut harness = ClaudeHarness::new();
        harness.settings.command = cli_path.into();
        harness.send_request(&build_request()).await;
        return;
    }
    let mut harness = ClaudeHarness::new();
    harness
        .install_script(&format!("cat > /dev/null\n{IGNORE_SIGTERM_SCRIPT}while :; do wait; done"));
    let mut service = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact"])
        .env(CLI_VARIABLE, &harness.settings.command)
        .env("TMPDIR", harness.get_path("tmp"))
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_for_start(&harness).await;
    service.kill().unwrap();
    service.wait().unwrap();
    wait_for_exit(&harness).await;
}

#[tokio::test]
async fn timeout_terminates_process_group() {
    let mut harness = create_hanging_harness();
    harness.settings.timeout = Duration::from_secs(3);
    let model_result = harness.send_request(&build_request()).await;
    assert_eq!(get_outcome_kind(&model_result), "timed_out");
    assert_eq!(
        model_result.usage.cost_usd,
        harness.build_claude().estimate_max_cost(&build_request())
    );
    assert!(harness.get_path("got-sigterm").exists(), "expected SIGTERM before SIGKILL");
    assert_no_resources_remain(&harness).await;
}

#[tokio::test]
async fn shutdown_terminates_process_group_and_prevents_new_calls() {
    let (harness, model_request, shutdown) =
        (create_hanging_harness(), build_request(), CancellationToken::new());
    let claude = harness.build_claude();
    let stop = async {
        wait_for_start(&harness).await;
        shutdown.cancel();
    };
    let (model_result, ()) = tokio::join!(claude.send_request(&model_request, &shutdown), stop);
    assert_eq!(get_outcome_kind(&model_result), "shutdown");
    assert_no_resources_remain(&harness).await;

    let result_after_shutdown = claude.send_request(&model_request, &shutdown).await;
    assert_eq!(
        (get_outcome_kind(&result_after_shutdown), result_after_shutdown.usage.cost_usd),
        ("shutdown", 0.0)
    );
    assert_eq!(result_after_shutdown.transcript.attempts, []);
}

#[tokio::test]
async fn dropped_future_terminates_process_group() {
    let (harness, model_request) = (create_hanging_harness(), build_request());
    tokio::select! {
        model_result = harness.send_request(&model_request) => panic!("the call returned before it was dropped: {model_result:?}"),
        () = wait_for_start(&harness) => {}
    }
    assert_no_resources_remain(&harness).await;
}

#[tokio::test]
async fn response_is_returned_when_pipe_or_child_stays_open() {
    for last_command in ["exit 0", "exec sleep 600"] {
        let harness = create_scripted_harness(&format!(
            "{IGNORE_SIGTERM_SCRIPT}{}{last_command}",
            build_print_command(&[build_init_event(), build_success_event()])
        ));
        assert_eq!(harness.send_request(&build_request()).await.response, Ok(build_response()));
        assert_no_resources_remain(&harness).await;
    }
}

#[tokio::test]
async fn isolation_failure_kills_cli_immediately() {
    let build_init_event_with = |field: &str, value| {
        let mut event = build_init_event();
        event[field] = value;
        event
    };
    let reply = json!({"type": "assistant", "message": {"model": "any"}});
    let build_failure = |name: &str| Failure::NotIsolated { tool_names: vec![name.into()] };
    for (event, expected, expected_text) in [
        (
            build_init_event_with("tools", json!(["StructuredOutput", "Bash"])),
            build_failure("Bash"),
            "Bash",
        ),
        (
            build_init_event_with("mcp_servers", json!([{"name": "notes"}])),
            build_failure("the MCP server notes"),
            "MCP server notes",
        ),
        (build_init_event_with("tools", json!(null)), Failure::IsolationUnverified, "npm install"),
    ] {
        let harness = create_scripted_harness(&format!(
            "{IGNORE_SIGTERM_SCRIPT}{}wait",
            build_print_command(&[event, reply.clone(), build_success_event()])
        ));
        let failure = harness.send_request(&build_request()).await.response.unwrap_err();
        assert_eq!(failure, expected);
        assert!(
            failure.format_remediation().contains(expected_text),
            "{}",
            failure.format_remediation()
        );
        assert!(
            !harness.get_path("got-sigterm").exists(),
            "expected SIGKILL without a preceding SIGTERM"
        );
        assert_no_resources_remain(&harness).await;
    }
}

#[tokio::test]
async fn full_pipes_do_not_deadlock_and_the_transcript_stays_small() {
    let print_filler = "head -c 1000000 /dev/zero | tr '\\0' e >&2; yes filler | head -n 30000";
    let harness = create_scripted_harness(&format!(
        "{print_filler}; cat > \"$TEST_DIR/in\"\n{}",
        build_print_command(&[build_init_event(), build_success_event()])
    ));
    let mut model_request = build_request();
    model_request.input = "disk full ".repeat(15_000);
    let model_result = harness.send_request(&model_request).await;
    assert_eq!(model_result.response, Ok(build_response()));
    assert!(
        std::fs::read_to_string(harness.get_path("in")).unwrap().contains(&model_request.input)
    );
    assert!(serde_json::to_string(&model_result.transcript).unwrap().len() < 20_000);
    assert_eq!(model_result.transcript.attempts[0].events.last(), Some(&build_success_event()));
}

#[tokio::test]
async fn unterminated_line_exceeds_stdout_limit() {
    let harness = create_scripted_harness("exec cat /dev/zero");
    assert_eq!(
        harness.send_request(&build_request()).await.response,
        Err(Failure::StdoutLimitExceeded)
    );
}

#[tokio::test]
async fn stale_working_directory_is_removed() {
    let harness =
        create_scripted_harness(&build_print_command(&[build_init_event(), build_success_event()]));
    let three_days_ago = SystemTime::now() - Duration::from_secs(3 * 24 * 60 * 60);
    let directories = [
        ("tmp/slack-triage-claude-old", three_days_ago, false),
        ("tmp/slack-triage-claude-recent", SystemTime::now(), true),
        ("tmp/unrelated", three_days_ago, true),
    ];
    for (name, modified, _) in directories {
        std::fs::create_dir(harness.get_path(name)).unwrap();
        std::fs::File::open(harness.get_path(name)).unwrap().set_modified(modified).unwrap();
    }
    harness.build_claude().send_request(&build_request(), &CancellationToken::new()).await;
    for (name, _, should_exist) in directories {
        assert_eq!(harness.get_path(name).exists(), should_exist, "{name}");
    }
}
