//! Runs the real binary in a temporary directory, against a fake Slack and a fake Messages API.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use crate::model::MessagesApi;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use triage_sandbox::slack::{BOT_TOKEN, Server, Slack};

use super::model_responses;

pub static BINARY: LazyLock<String> = LazyLock::new(|| {
    std::env::var("CARGO_BIN_EXE_slack-triage")
        .expect("run this target of the root package with Cargo")
});
pub const API_KEY: &str = "dummy-key-for-the-fake-api";

/// The digest `team` reads #support and #alerts and posts to #triage. Its owner is `olga`.
pub struct CliHarness {
    pub slack: Slack,
    pub slack_server: Server,
    pub api: MessagesApi,
    pub directory: TempDir,
    /// The complete environment of the binary.
    pub env: BTreeMap<String, String>,
    /// The `claude.command` in the config. Defaults to the fake CLI.
    pub claude_path: PathBuf,
    /// Defaults to this build.
    pub binary_path: PathBuf,
}

pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(
            self.exit_code, expected_code,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// Asserts that stdout or stderr contains `expected`.
    #[track_caller]
    pub fn assert_output_contains(self, expected: &str) -> Self {
        assert!(
            self.stdout.contains(expected) || self.stderr.contains(expected),
            "no {expected:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

pub fn get_time_minutes_ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

/// Sleeps past the next default slot or daily budget reset if it is less than a minute away.
pub fn wait_past_time_boundary() {
    const MARGIN_SECONDS: i64 = 60;
    let now = Timestamp::now().as_second() % (24 * 3600);
    let mut seconds_left = [8, 15, 24].into_iter().map(|hour| hour * 3600 - now);
    if let Some(seconds) = seconds_left.find(|seconds| (0..MARGIN_SECONDS).contains(seconds)) {
        std::thread::sleep(std::time::Duration::from_secs(seconds.unsigned_abs() + 1));
    }
}

/// Creates the users and channels that every scenario starts with.
pub fn seed_workspace(slack: &Slack) {
    for name in ["support", "alerts", "triage"] {
        slack.create_channel(name, &["olga", "ana", "ben"]);
    }
}

/// Returns the config of the digest `team`. A line of `settings` replaces the default with the same
/// key. `settings` comes last, so it may open further tables.
pub fn build_team_config(slack: &Slack, settings: &str) -> String {
    let owners = format!("owners = [\"{}\"]", slack.ensure_user("olga"));
    let defaults = [
        "name = \"team\"",
        "channels = [\"#support\", \"#alerts\"]",
        "post_to = \"#triage\"",
        "timezone = \"UTC\"",
        &owners,
    ];
    let parse_key = |line: &str| line.split('=').next().unwrap_or_default().trim().to_owned();
    let overridden_keys: Vec<String> =
        settings.lines().take_while(|line| !line.trim().starts_with('[')).map(parse_key).collect();
    let retained_defaults: Vec<&str> =
        defaults.into_iter().filter(|line| !overridden_keys.contains(&parse_key(line))).collect();
    format!("[[digest]]\n{}\n{settings}\n", retained_defaults.join("\n"))
}

impl CliHarness {
    /// The fake model cites every message in its input that contains a question mark.
    pub async fn new() -> Self {
        wait_past_time_boundary();
        let slack = Slack::new();
        seed_workspace(&slack);
        let (server, api) =
            (slack.start_server().await.unwrap(), MessagesApi::start_server().await.unwrap());
        api.set_response_builder(|model_input| {
            crate::model::Reply::StructuredOutput(model_responses::build_question_response(
                model_input,
            ))
        });
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().join("home");
        std::fs::create_dir(&home).unwrap();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home.display().to_string()),
            ("TZ", "UTC".into()),
            ("SLACK_BOT_TOKEN", BOT_TOKEN.into()),
            ("ANTHROPIC_API_KEY", API_KEY.into()),
            ("ANTHROPIC_BASE_URL", api.get_url()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let mut harness = Self {
            slack,
            slack_server: server,
            api,
            directory,
            env,
            claude_path: PathBuf::new(),
            binary_path: BINARY.as_str().into(),
        };
        harness.claude_path = harness.write_script(
            "fake-claude",
            &format!("exec {} \"$@\"", crate::model::build_fake_cli_command()),
        );
        harness.write_config("");
        harness
    }

    /// Writes the config that `build_team_config` returns for `settings`.
    pub fn write_config(&self, settings: &str) {
        self.write_config_with_claude(settings, "");
    }

    pub fn write_config_with_claude(&self, settings: &str, claude_settings: &str) {
        let (api_url, command) = (self.slack_server.get_api_url(), self.claude_path.display());
        let digest = build_team_config(&self.slack, settings);
        self.write_file("slack-triage.toml", format!("{digest}[slack]\napi_url = \"{api_url}\"\n[claude]\ncommand = \"{command}\"\n{claude_settings}\n"));
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    pub fn resolve_path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.resolve_path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Creates the executable with `cp`: a file that this process has open for writing during a
    /// fork cannot be executed (ETXTBSY).
    pub fn write_script(&self, name: &str, body: &str) -> PathBuf {
        let (source, path) = (
            self.write_file(&format!("{name}.txt"), format!("#!/bin/sh\n{body}\n")),
            self.resolve_path(name),
        );
        assert!(
            std::process::Command::new("cp").arg(source).arg(&path).status().unwrap().success()
        );
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary_path);
        command
            .args(arguments)
            .current_dir(self.directory.path())
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Runs the binary with `line`, split on whitespace, as its arguments.
    pub async fn run_command(&self, line: &str) -> CommandOutput {
        self.run_with_arguments(&line.split_whitespace().collect::<Vec<_>>()).await
    }

    pub async fn run_with_arguments(&self, arguments: &[&str]) -> CommandOutput {
        let output = self.build_command(arguments).output().await.unwrap();
        let decode_utf8 = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput {
            exit_code: output.status.code().unwrap_or(-1),
            stdout: decode_utf8(output.stdout),
            stderr: decode_utf8(output.stderr),
        }
    }

    /// Returns the text of each post in #triage.
    pub fn render_digests(&self) -> Vec<String> {
        self.slack.get_posts("triage").iter().map(|post| post.render_text()).collect()
    }

    pub fn render_dms(&self, user: &str) -> Vec<String> {
        self.slack.get_dms(user).iter().map(|post| post.render_text()).collect()
    }

    pub async fn read_ledger(&self) -> Vec<Value> {
        self.run_command("runs --format json")
            .await
            .assert_exit_code(0)
            .parse_json()
            .as_array()
            .unwrap()
            .clone()
    }
}

#[track_caller]
pub fn assert_process_exited(pid: &str) {
    let ps = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap();
    let state = String::from_utf8_lossy(&ps.stdout).trim().chars().next();
    assert!(matches!(state, None | Some('Z')), "process {pid} is still running");
}
