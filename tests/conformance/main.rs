//! Tests against real dependencies: the Claude CLI from npm, real exports, third-party emulators
//! and PostgreSQL. `.ci/run` installs them, and a test fails if a dependency is missing.

mod alert_shapes;
mod alertmanager;
mod database;
mod deploy;
mod emulators;
mod high_volume;
mod kills;
mod load;
mod postgres;
mod real_cli;
mod real_data;
mod replicas;
mod slack_sdk;
mod strace;
mod upgrade;

use std::path::PathBuf;
use test_support as support;

fn require_env(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/run"))
}

fn resolve_shared_path(path: &str) -> PathBuf {
    PathBuf::from(require_env("SHARED_DIR")).join(path)
}

fn read_json(path: impl AsRef<std::path::Path>) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Returns the number in the environment variable `variable`, or `default` if it is unset.
fn read_size_from_env(variable: &str, default: usize) -> usize {
    let parse_size = |value: String| {
        value.parse().unwrap_or_else(|_| panic!("{variable} must be a number, got {value:?}"))
    };
    std::env::var(variable).map_or(default, parse_size)
}

test_support::define_fake_cli_test!();
