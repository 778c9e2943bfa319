//! Runs a child process in a new process group and terminates the whole group afterwards.

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

use crate::watchdog::spawn_watchdog;

pub(crate) const MAX_LINE_BYTES: usize = 4 << 20;
pub(crate) const MAX_STDOUT_BYTES: usize = 64 << 20;
/// Further bytes are read and discarded, so that the child never blocks on stderr.
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The delay between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The delay between SIGTERM and SIGKILL when the future is dropped, where waiting blocks the
/// thread.
const DROP_GRACE_PERIOD: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The timeout for the child to exit after its last line, or for its pipes to close after it exits.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct ProcessLimits<'a> {
    pub deadline: Instant,
    pub shutdown: &'a CancellationToken,
}

/// The action that the `on_line` callback requests.
pub enum LineAction {
    Continue,
    /// No more output is needed; the child must exit within `EXIT_TIMEOUT`.
    Finish,
    Kill,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TerminationReason {
    Finished,
    Killed,
    TimedOut,
    Shutdown,
    StdoutLimitExceeded,
}

pub struct ProcessOutput {
    pub reason: TerminationReason,
    pub status: Option<ExitStatus>,
    pub stderr: String,
}

/// Fails only if the child could not be started.
pub async fn run_process(
    mut command: Command,
    input: &str,
    limits: ProcessLimits<'_>,
    mut on_line: impl FnMut(&str) -> LineAction,
) -> io::Result<ProcessOutput> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = ProcessGroup::spawn(command)?;
    let child = &mut group.leader;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(mut stdin), Some(stdout), Some(mut stderr)) = pipes else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    // Closes stdin on completion. A write error is ignored, because the exit status reports the
    // cause.
    let mut write_stdin = pin!(async move { stdin.write_all(input.as_bytes()).await });
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
    let mut lines = FramedRead::new(stdout, codec);

    let (mut is_stdin_open, mut is_running, mut is_stdout_open, mut is_stderr_open) =
        (true, true, true, true);
    let mut exit_deadline = None;
    let mut stdout_bytes = 0;
    let mut captured_stderr = Vec::new();
    let mut chunk = vec![0; 8 << 10];
    let reason = loop {
        if !(is_running || is_stdout_open || is_stderr_open) {
            break TerminationReason::Finished;
        }
        tokio::select! {
            biased;
            () = limits.shutdown.cancelled() => break TerminationReason::Shutdown,
            () = sleep_until(limits.deadline) => break TerminationReason::TimedOut,
            _ = &mut write_stdin, if is_stdin_open => is_stdin_open = false,
            _ = group.leader.wait(), if is_running => {
                is_running = false;
                // A grandchild may still hold the pipes.
                group.send_signal(Signal::TERM);
                exit_deadline = Some(Instant::now() + EXIT_TIMEOUT);
            }
            line = lines.next(), if is_stdout_open => match line {
                None => is_stdout_open = false,
                Some(Ok(line)) if stdout_bytes + line.len() < MAX_STDOUT_BYTES => {
                    stdout_bytes += line.len() + 1;
                    match on_line(&String::from_utf8_lossy(&line)) {
                        LineAction::Continue => {}
                        LineAction::Finish => _ = exit_deadline.get_or_insert(Instant::now() + EXIT_TIMEOUT),
                        LineAction::Kill => break TerminationReason::Killed,
                    }
                }
                Some(_) => break TerminationReason::StdoutLimitExceeded,
            },
            read = stderr.read(&mut chunk), if is_stderr_open => match read {
                Ok(0) | Err(_) => is_stderr_open = false,
                Ok(byte_count) => captured_stderr.extend(&chunk[..byte_count.min(MAX_STDERR_BYTES - captured_stderr.len())]),
            },
            () = sleep_until(exit_deadline.unwrap_or(limits.deadline)), if exit_deadline.is_some() => {
                break TerminationReason::Finished;
            }
        }
    };
    let status = group
        .terminate_processes(if reason == TerminationReason::Killed {
            Signal::KILL
        } else {
            Signal::TERM
        })
        .await;
    Ok(ProcessOutput {
        reason,
        status,
        stderr: String::from_utf8_lossy(&captured_stderr).into_owned(),
    })
}

struct ProcessGroup {
    leader: Child,
    /// `None` once the group has exited, because the OS may reuse the id.
    id: Option<Pid>,
    _watchdog: Option<Child>,
}

impl ProcessGroup {
    fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).kill_on_drop(true).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        // If the service is killed before this, the CLI has no input and exits by itself.
        Ok(Self { leader, id, _watchdog: id.and_then(spawn_watchdog) })
    }

    fn send_signal(&mut self, signal: Signal) {
        self.id = self.id.filter(|&id| kill_process_group(id, signal).is_ok());
    }

    fn is_alive(&mut self) -> bool {
        // A zombie leader remains a group member until it is reaped.
        let _ = self.leader.try_wait();
        self.id = self.id.filter(|&id| test_kill_process_group(id).is_ok());
        self.id.is_some()
    }

    fn kill_processes(&mut self) {
        self.send_signal(Signal::KILL);
        self.id = None;
    }

    async fn terminate_processes(&mut self, initial_signal: Signal) -> Option<ExitStatus> {
        self.send_signal(initial_signal);
        let deadline = Instant::now() + GRACE_PERIOD;
        while self.is_alive() && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        self.kill_processes();
        tokio::time::timeout(GRACE_PERIOD, self.leader.wait()).await.ok()?.ok()
    }
}

impl Drop for ProcessGroup {
    /// Blocks for up to `DROP_GRACE_PERIOD`, because a task or thread would not outlive an exiting
    /// service.
    fn drop(&mut self) {
        self.send_signal(Signal::TERM);
        let started_at = std::time::Instant::now();
        while self.is_alive() && started_at.elapsed() < DROP_GRACE_PERIOD {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.kill_processes();
    }
}
