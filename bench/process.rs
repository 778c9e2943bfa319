//! Measures the time and the peak memory of the binary's processes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::Command;

use crate::peers::read_proc_megabytes;
use crate::support::cli_harness::CliHarness;

/// A process that uses no CPU for this long has finished its work.
const IDLE_PERIOD: Duration = Duration::from_millis(120);

#[derive(Clone, Copy)]
pub struct Measurement {
    pub duration: Duration,
    pub peak_megabytes: f64,
}

/// Runs the binary under GNU `time`. A direct child would inherit this process's peak memory.
pub async fn measure_command(harness: &CliHarness, command_line: &str) -> Measurement {
    let mut command = Command::new("time");
    command.args(["--format", "\n%M"]).arg(&harness.binary_path);
    command.args(command_line.split_whitespace()).current_dir(harness.directory.path());
    command.env_clear().envs(&harness.env).stdin(Stdio::null());
    let start = Instant::now();
    let output = command.output().await.expect("GNU time must be installed");
    let (duration, stderr) = (start.elapsed(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && !output.stdout.is_empty(), "`{command_line}`: {stderr}");
    let kibibytes: f64 = stderr.lines().last().unwrap().parse().unwrap();
    Measurement { duration, peak_megabytes: kibibytes * 1024.0 / 1e6 }
}

/// Returns the run with the median duration.
pub async fn measure_median(
    harness: &CliHarness,
    command_line: &str,
    run_count: usize,
) -> Measurement {
    let mut measurements = Vec::new();
    for _ in 0..run_count {
        measurements.push(measure_command(harness, command_line).await);
    }
    measurements.sort_by_key(|measurement| measurement.duration);
    measurements[run_count / 2]
}

/// Waits until process `pid` is idle, and resets its peak memory to its current memory.
pub async fn wait_until_idle(pid: u32) {
    let read_cpu_ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        // `utime` and `stime`, and the same for its children.
        fields.skip(11).take(4).map(|field| field.parse::<u64>().unwrap()).sum::<u64>()
    };
    loop {
        let ticks = read_cpu_ticks();
        tokio::time::sleep(IDLE_PERIOD).await;
        if read_cpu_ticks() == ticks {
            return std::fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
        }
    }
}

/// Returns the peak memory of process `pid` since its start or the last `wait_until_idle`.
pub fn read_peak_megabytes(pid: u32) -> f64 {
    read_proc_megabytes(&format!("{pid}/status"), "VmHWM")
}
