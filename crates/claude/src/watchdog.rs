//! Kills the CLI's process group if the service exits without doing so, as it does on SIGKILL.
//!
//! A shell reads a pipe whose only writer is the service, so it reads end-of-file when the service
//! exits. Unlike `PR_SET_PDEATHSIG`, this works on macOS and also kills the CLI's children.

use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};

/// Dropping the result kills the watchdog, and not `process_group`.
pub(crate) fn spawn_watchdog(process_group: Pid) -> Option<Child> {
    Command::new("/bin/sh")
        .args(["-c", r#"read -r _; kill -s KILL -- "-$1""#, "slack-triage-watchdog"])
        .arg(process_group.as_raw_nonzero().to_string())
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // A signal to the service's process group must not be delivered to the watchdog.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .inspect_err(|error| {
            tracing::warn!(%error, "Cannot start /bin/sh, so the CLI would outlive a killed service");
        })
        .ok()
}
