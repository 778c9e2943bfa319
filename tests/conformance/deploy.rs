//! Validates the files in `deploy/` with the programs that consume them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use triage_sandbox::slack::BOT_TOKEN;
use triage_server::SHUTDOWN_GRACE;

use crate::require_env;
use crate::support::cli_harness::{API_KEY, BINARY, CliHarness};

const INSTALLED_BINARY_PATH: &str = "/usr/local/bin/slack-triage";
const SERVICES: [&str; 2] = ["slack-triage.service", "slack-triage-run.service"];

fn resolve_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read_project_file(path: &str) -> String {
    std::fs::read_to_string(resolve_project_path(path)).unwrap()
}

/// Runs `command`, asserts that it succeeds, and returns its stdout and stderr.
#[track_caller]
fn capture_output(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; see .ci/tools.sh"));
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{command:?}:\n{text}");
    text
}

fn find_unit_values<'a>(unit: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    unit.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
}

#[test]
fn systemd_units_are_valid_and_hardened() {
    let directory = tempfile::tempdir().unwrap();
    let units = [SERVICES[0], SERVICES[1], "slack-triage-run.timer"].map(|name| {
        let path = directory.path().join(name);
        std::fs::write(
            &path,
            read_project_file(&format!("deploy/systemd/{name}"))
                .replace(INSTALLED_BINARY_PATH, BINARY.as_str()),
        )
        .unwrap();
        path
    });
    // An unknown key is only a warning.
    assert_eq!(capture_output(Command::new("systemd-analyze").arg("verify").args(&units)), "");
    for service in &units[..2] {
        capture_output(
            Command::new("systemd-analyze")
                .args(["security", "--offline=true", "--threshold=20"])
                .arg(service),
        );
        let unit = std::fs::read_to_string(service).unwrap();
        let stop_timeout_seconds: u64 =
            find_unit_values(&unit, "TimeoutStopSec").next().unwrap().parse().unwrap();
        assert!(stop_timeout_seconds > SHUTDOWN_GRACE.as_secs());
    }
}

/// systemd is not running here, so the system calls are traced and compared with
/// `SystemCallFilter`.
#[tokio::test]
async fn oneshot_unit_posts_with_credentials_within_syscall_filter() {
    let mut harness = CliHarness::new().await;
    harness.claude_path = require_env("CONFORMANCE_CLAUDE").into();
    harness.write_config("");
    harness.slack.add_message("support", "ana", "Why do refunds fail?");

    let unit = read_project_file("deploy/systemd/slack-triage-run.service");
    for (name, secret) in [("SLACK_BOT_TOKEN", BOT_TOKEN), ("ANTHROPIC_API_KEY", API_KEY)] {
        let credential = find_unit_values(&unit, "Environment")
            .find_map(|line| line.strip_prefix(&format!("{name}_FILE=%d/")));
        let credential = credential.unwrap();
        assert!(
            find_unit_values(&unit, "LoadCredential")
                .any(|line| line.starts_with(&format!("{credential}:/")))
        );
        harness.env.remove(name);
        harness.set_env(
            &format!("{name}_FILE"),
            harness.write_file(credential, format!("{secret}\n")).display(),
        );
    }
    let mut traced = tokio::process::Command::new("strace");
    traced.args([
        "--follow-forks",
        "--summary-only",
        "--summary-columns=name",
        "--output=calls",
        BINARY.as_str(),
    ]);
    traced.args(find_unit_values(&unit, "ExecStart").next().unwrap().split(' ').skip(1));
    let run_output = traced
        .current_dir(harness.resolve_path(""))
        .env_clear()
        .envs(&harness.env)
        .output()
        .await
        .unwrap();
    assert!(run_output.status.success(), "{}", String::from_utf8_lossy(&run_output.stderr));
    assert_eq!((harness.render_digests().len(), harness.api.get_requests().len()), (1, 1));

    let calls = std::fs::read_to_string(harness.resolve_path("calls")).unwrap();
    let calls = calls
        .split_whitespace()
        .filter(|word| !["syscall", "total"].contains(word) && !word.starts_with('-'));
    let calls: BTreeSet<String> = calls.map(str::to_owned).collect();
    assert!(calls.contains("execve"));
    for service in SERVICES {
        let unit = read_project_file(&format!("deploy/systemd/{service}"));
        let allowed = find_unit_values(&unit, "SystemCallFilter")
            .flat_map(str::split_whitespace)
            .flat_map(expand_syscall_group)
            .collect();
        assert_eq!(calls.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
    }
}

fn expand_syscall_group(name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let listing = capture_output(Command::new("systemd-analyze").args(["syscall-filter", name]));
    let members = listing.lines().skip(1).map(str::trim).filter(|line| !line.starts_with('#'));
    members.flat_map(expand_syscall_group).collect()
}

#[test]
fn compose_passes_env_file_and_starts_postgresql_only_in_its_profile() {
    let directory = tempfile::tempdir().unwrap();
    let variables = ["HTTPS_PROXY", "CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", "SLACK_BOT_TOKEN"];
    let env_file = variables.map(|name| format!("{name}=set\n")).concat();
    std::fs::write(directory.path().join(".env"), env_file).unwrap();
    std::fs::write(
        directory.path().join("docker-compose.yml"),
        read_project_file("docker-compose.yml"),
    )
    .unwrap();
    let run_compose = |arguments: &[&str]| {
        let mut command = Command::new("docker-compose");
        command.env_clear().env("PATH", require_env("PATH")).current_dir(&directory);
        capture_output(command.args(arguments))
    };
    let config: Value =
        serde_saphyr::from_str(&run_compose(&["--profile", "postgres", "config"])).unwrap();
    let (service, postgres) =
        (&config["services"]["slack-triage"], &config["services"]["postgres"]);
    assert_eq!(
        (&service["profiles"], &postgres["profiles"][0]),
        (&Value::Null, &"postgres".into())
    );
    let mut environment = service["environment"].as_object().unwrap().clone();
    assert!(variables.iter().all(|name| environment.remove(*name) == Some("set".into())));
    assert!(environment.values().all(|value| value == ""));
    let grace_period: jiff::SignedDuration =
        service["stop_grace_period"].as_str().unwrap().parse().unwrap();
    assert!(grace_period.unsigned_abs().as_secs() > SHUTDOWN_GRACE.as_secs());
}

#[test]
fn image_pins_tested_cli_and_build_context_is_complete() {
    let package = triage_claude::INSTALL_COMMAND.rsplit(' ').next().unwrap();
    assert!(
        read_project_file("deploy/Dockerfile").contains(package)
            && read_project_file(".ci/tools.sh").contains(package)
    );

    let (context, ignore) = (tempfile::tempdir().unwrap(), read_project_file(".dockerignore"));
    let included_paths = ignore.lines().filter_map(|line| line.strip_prefix('!'));
    capture_output(
        Command::new("cp")
            .current_dir(resolve_project_path(""))
            .args(["-r", "--parents"])
            .args(included_paths)
            .arg(context.path()),
    );
    let metadata = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    capture_output(Command::new(env!("CARGO")).current_dir(context.path()).args(metadata));
}

#[test]
fn launchd_agent_is_valid_plist_that_runs_serve() {
    let script =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let mut python = Command::new(require_env("CONFORMANCE_PYTHON"));
    let agent = capture_output(
        python.args(["-c", script]).arg(resolve_project_path("deploy/slack-triage.plist")),
    );
    let agent: Value = serde_json::from_str(&agent).unwrap();
    assert_eq!(agent["ProgramArguments"][1], "serve");
    assert!(agent["ExitTimeOut"].as_u64().unwrap() > SHUTDOWN_GRACE.as_secs());
    let variables = agent["EnvironmentVariables"].as_object().unwrap();
    assert!(variables.values().all(|path| path.as_str().unwrap().starts_with('/')));
}

#[test]
fn alert_rules_pass_promtool_tests() {
    capture_output(
        Command::new("promtool")
            .args(["test", "rules"])
            .arg(resolve_project_path("tests/fixtures/alert-cases.yml")),
    );
}
