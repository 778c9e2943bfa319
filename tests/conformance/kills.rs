//! Kills the real binary, which uses a state directory, at random times and at each file write.
//!
//! `KILLS` sets the number of random kills. `KILL_STRIDE=1` tests every write.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::read_size_from_env;
use crate::strace::{TraceResult, kill_at_write};
use crate::support::cli_harness::CliHarness;
use crate::support::keys::PostedKeyRecorder;

/// A run waits over 30 minutes for a lock, so a leaked lock causes this timeout.
const RUN_TIMEOUT: Duration = Duration::from_secs(120);
const KILLS_PER_STORE: usize = 10;

struct KillFixture {
    harness: CliHarness,
    keys: PostedKeyRecorder,
    questions: Vec<String>,
    flags: &'static str,
}

impl KillFixture {
    /// If `keeps_markers` is `false`, only the store prevents a duplicate post after a kill.
    async fn new(keeps_markers: bool, flags: &'static str) -> Self {
        let mut harness = CliHarness::new().await;
        harness.set_env("TMPDIR", harness.directory.path().display().to_string());
        harness.write_config_with_claude("", "max_day_usd = 100");
        harness.slack.update_settings(|slack| {
            (slack.drop_metadata, slack.drop_block_ids) = (!keeps_markers, !keeps_markers)
        });
        Self {
            keys: PostedKeyRecorder::attach_to_slack(&harness.slack),
            harness,
            questions: Vec::new(),
            flags,
        }
    }

    fn post_question(&mut self, channel: &str) {
        self.questions.push(format!("Can someone check order {} today?", self.questions.len()));
        self.harness.slack.add_message(channel, "ana", self.questions.last().unwrap());
    }

    fn build_arguments<'a>(&self, key: &'a str) -> Vec<&'a str> {
        ["run", "--json", "--key", key].into_iter().chain(self.flags.split_whitespace()).collect()
    }

    async fn run_digest(&self, key: &str) -> String {
        let output =
            timeout(RUN_TIMEOUT, self.harness.run_with_arguments(&self.build_arguments(key))).await;
        parse_outcome(
            output.expect("the run timed out, probably on a leaked lock").stdout.as_bytes(),
        )
    }

    /// Reruns `key`, then runs a new key, and returns the outcome of the rerun.
    async fn assert_recovery(&self, key: &str) -> String {
        let outcome = self.run_digest(key).await;
        assert_eq!(self.run_digest("recovery").await, "posted");
        self.keys.assert_no_duplicates();
        let channel = self.harness.render_digests().join("\n");
        for question in &self.questions {
            assert!(channel.contains(question), "{question:?} is in no digest:\n{channel}");
        }
        outcome
    }
}

/// Panics on the outcome `failed`, which a store that cannot be opened produces.
#[track_caller]
fn parse_outcome(stdout: &[u8]) -> String {
    let report: Value = serde_json::from_slice(stdout).unwrap();
    let outcome = report["outcome"].as_str().unwrap();
    assert!(["posted", "already_posted", "unconfirmed"].contains(&outcome), "{report:#}");
    outcome.to_owned()
}

#[tokio::test]
async fn random_kills_cause_no_duplicates_or_loss() {
    let (target_kill_count, mut kill_count, mut rng) =
        (read_size_from_env("KILLS", 30), 0, fastrand::Rng::with_seed(1));
    let (mut run_duration, mut outcomes) =
        (Duration::from_secs(1), BTreeMap::<String, usize>::new());
    while kill_count < target_kill_count {
        let (mut fixture, mut key) = (KillFixture::new(rng.bool(), "").await, 0);
        let store_kill_limit = target_kill_count.min(kill_count + KILLS_PER_STORE);
        while kill_count < store_kill_limit {
            fixture.post_question(["support", "alerts"][rng.usize(..2)]);
            let mut command =
                fixture.harness.build_command(&fixture.build_arguments(&key.to_string()));
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let started = Instant::now();
            tokio::select! {
                _ = child.wait() => {}
                () = sleep(run_duration.mul_f64(rng.f64())) => child.start_kill().unwrap(),
            }
            let output = child.wait_with_output().await.unwrap();
            if output.status.signal() == Some(Signal::KILL.as_raw()) {
                kill_count += 1;
                key += usize::from(rng.u8(..3) == 0);
                // Adapt to the machine's speed: increase the kill delay until a run completes.
                run_duration = run_duration.mul_f64(1.05);
                continue;
            }
            let outcome = parse_outcome(&output.stdout);
            if outcome == "posted" {
                run_duration = started.elapsed();
            }
            *outcomes.entry(outcome).or_default() += 1;
            key += 1;
        }
        *outcomes.entry(fixture.assert_recovery(&key.to_string()).await).or_default() += 1;
    }
    println!("{kill_count} kills; the runs between them: {outcomes:?}");
}

/// Kills `run --key {key}` at successive writes, each time with a new harness.
async fn kill_at_each_write(has_state: bool, key: &str) {
    let (mut calls, mut outcomes) =
        (BTreeMap::<String, usize>::new(), BTreeMap::<String, usize>::new());
    let (mut write_number, mut retry_count) = (1, 0);
    loop {
        let mut fixture = KillFixture::new(false, "--no-model").await;
        fixture.post_question("support");
        if has_state {
            assert_eq!(fixture.run_digest("earlier").await, "posted");
            fixture.post_question("alerts");
        }
        let TraceResult { writes, was_killed } =
            kill_at_write(&fixture.harness, &fixture.build_arguments(key), write_number).await;
        let outcome = fixture.assert_recovery(key).await;
        if has_state {
            assert_eq!(
                fixture.run_digest("earlier").await,
                "already_posted",
                "a kill at write {write_number} lost older state"
            );
        }
        if !was_killed {
            assert!(!calls.is_empty(), "strace recorded no write to the state");
            return println!(
                "{key}: {} writes; killed after {calls:?}; then {outcomes:?}",
                writes.len()
            );
        }
        // Two threads can write concurrently, which delays the kill by one write.
        if writes.len() > write_number {
            retry_count += 1;
            assert!(retry_count < 20, "cannot stop at write {write_number}: {writes:?}");
            continue;
        }
        *calls.entry(writes[write_number - 1].clone()).or_default() += 1;
        *outcomes.entry(outcome).or_default() += 1;
        (write_number, retry_count) = (write_number + read_size_from_env("KILL_STRIDE", 7), 0);
    }
}

#[tokio::test]
async fn kill_at_any_write_of_first_start_is_recoverable() {
    kill_at_each_write(false, "first").await;
}

#[tokio::test]
async fn kill_at_any_write_of_restart_is_recoverable() {
    kill_at_each_write(true, "earlier").await;
}

#[tokio::test]
async fn kill_at_any_write_of_posting_is_recoverable() {
    kill_at_each_write(true, "next").await;
}
