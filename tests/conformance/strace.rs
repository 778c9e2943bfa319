//! Kills the real binary just after a chosen write to its state.
//!
//! strace's `when=N` counts each thread and each system call separately, so it cannot select every
//! write. Instead, strace stops the process after each write, and this module counts them.

use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::support::cli_harness::{BINARY, CliHarness};

/// The `?` prefix skips a system call that this architecture lacks.
const WRITE_SYSCALLS: &str = "?open,openat,?creat,?mkdir,mkdirat,write,writev,pwrite64,pwritev,fsync,fdatasync,\
    sync_file_range,ftruncate,fallocate,?rename,?renameat,renameat2,?link,linkat,?unlink,unlinkat,?rmdir,\
    ?chmod,fchmod,fchmodat,flock,bind";
/// When threads stop concurrently, their reports can interleave and leave the process stopped. It
/// is signalled after this long without output.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const RUN_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPORTED_CALLS: usize = 30;

pub struct TraceResult {
    /// The name of each call that wrote to the state.
    pub writes: Vec<String>,
    /// `false` if the run exited before write number `write_number`.
    pub was_killed: bool,
}

pub async fn kill_at_write(
    harness: &CliHarness,
    arguments: &[&str],
    write_number: usize,
) -> TraceResult {
    let (mut strace, started) = (spawn_strace(harness, arguments), Instant::now());
    let mut lines = BufReader::new(strace.stderr.take().unwrap()).lines();
    let mut traced = TraceResult { writes: Vec::new(), was_killed: false };
    let (mut process, mut stopping_thread, mut calls) = (None, None, Vec::new());
    loop {
        assert!(
            started.elapsed() < RUN_TIMEOUT,
            "the run hangs after:\n{}",
            format_last_calls(&calls)
        );
        let should_signal = match timeout(IDLE_TIMEOUT, lines.next_line()).await {
            // After a kill, strace can hang waiting for threads that have exited.
            Err(_) if traced.was_killed => break,
            Err(_) => true,
            Ok(line) => {
                let Some(line) = line.unwrap() else { break };
                let (thread, event) = line.split_once(' ').unwrap_or_default();
                let (thread, event) = (thread.parse().ok().and_then(Pid::from_raw), event.trim());
                process = process.or(thread);
                if is_state_write(event) {
                    traced.writes.push(event.split('(').next().unwrap().to_owned());
                }
                if event.starts_with("--- SIGSTOP") {
                    stopping_thread = thread;
                } else if !event.starts_with("---") {
                    calls.push(line.clone());
                }
                event.starts_with("--- stopped") && thread == stopping_thread
            }
        };
        if let Some(process) = process.filter(|_| should_signal && !traced.was_killed) {
            traced.was_killed = traced.writes.len() >= write_number;
            let signal = if traced.was_killed { Signal::KILL } else { Signal::CONT };
            // The process may already have exited.
            let _ = kill_process(process, signal);
        }
    }
    if traced.was_killed {
        strace.kill().await.unwrap();
    } else {
        let status = strace.wait().await.unwrap();
        assert!(
            status.success(),
            "the run ended with {status} after:\n{}",
            format_last_calls(&calls)
        );
    }
    traced
}

fn spawn_strace(harness: &CliHarness, arguments: &[&str]) -> Child {
    Command::new("strace")
        .args(["--follow-forks", "--decode-fds=path", "--string-limit=0", "--output=/dev/stderr"])
        .arg(format!("--trace={WRITE_SYSCALLS}"))
        .arg(format!("--inject={WRITE_SYSCALLS}:signal=STOP"))
        // Redirect the binary's stderr, which would otherwise interleave with strace's output.
        .args(["/bin/sh", "-c", r#"exec "$0" "$@" 2>&1"#, BINARY.as_str()])
        .args(arguments)
        .current_dir(harness.directory.path())
        .env_clear()
        .envs(&harness.env)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("strace is installed")
}

fn is_state_write(call: &str) -> bool {
    let only_opens =
        call.starts_with("open") && !call.contains("O_CREAT") && !call.contains("O_TRUNC");
    let is_whole_call = !call.starts_with("<...");
    is_whole_call && (call.contains("/state") || call.contains("\"state")) && !only_opens
}

fn format_last_calls(calls: &[String]) -> String {
    calls[calls.len().saturating_sub(MAX_REPORTED_CALLS)..].join("\n")
}
