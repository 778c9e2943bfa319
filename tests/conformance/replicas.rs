//! Three real `serve` replicas on one PostgreSQL, under kills, pauses and database restarts.
//!
//! `REPLICA_SLOTS` sets how many slots must be posted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use test_support::model::Reply;
use tokio::process::{Child, Command};
use tokio::time::sleep;
use triage_sandbox::slack::SIGNING_SECRET;

use crate::database::PostgresServer;
use crate::support::cli_harness::CliHarness;
use crate::support::keys::PostedKeyRecorder;
use crate::support::model_responses;
use crate::{read_size_from_env, require_env};

const DIGEST_COUNT: usize = 4;
/// Long enough for PostgreSQL to terminate an idle replica's session, which releases its locks.
const LONG_PAUSE: Duration = Duration::from_secs(30);
/// The number of slots between database restarts, and between long pauses.
const RARE_FAULT_INTERVAL_SLOTS: usize = 100;
/// The test fails if no new slot is posted within this duration.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(180);

struct Replica {
    child: Child,
    log: NamedTempFile,
    paused_until: Option<Instant>,
    /// Disconnected from the database, by a restart or by a pause longer than its timeouts.
    was_disconnected: bool,
}

impl Replica {
    fn spawn_process(harness: &CliHarness) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child =
            harness.build_command(&["serve"]).stderr(log.reopen().unwrap()).spawn().unwrap();
        Self { child, log, paused_until: None, was_disconnected: false }
    }

    fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    fn pause_process(&mut self, duration: Duration) {
        self.send_signal(Signal::STOP);
        self.paused_until = Some(Instant::now() + duration);
    }

    /// Resumes the replica if its pause has elapsed. A replica may exit only if it was disconnected
    /// during startup; it is then restarted, as a supervisor would do.
    fn supervise_process(&mut self, harness: &CliHarness) {
        if let Some(status) = self.child.try_wait().unwrap() {
            let log = self.read_log();
            assert!(self.was_disconnected && log.starts_with("error: "), "{status}:\n{log}");
            *self = Self::spawn_process(harness);
        }
        if self.paused_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.send_signal(Signal::CONT);
        }
    }
}

/// Digest `d0` reads #from0 and posts to #to0 every two seconds, and so on.
async fn create_harness(server: &PostgresServer) -> CliHarness {
    let mut harness = CliHarness::new().await;
    harness.set_env("SLACK_TRIAGE_DATABASE_URL", server.create_database().await);
    harness.set_env("SLACK_SIGNING_SECRET", SIGNING_SECRET);
    harness.set_env("TMPDIR", harness.directory.path().display().to_string());

    let mut config = format!(
        "[server]\nlisten = \"127.0.0.1:0\"\n[slack]\napi_url = \"{}\"\n[claude]\ncommand = {:?}\nmax_day_usd = 1000\n",
        harness.slack_server.get_api_url(),
        harness.claude_path
    );
    for index in 0..DIGEST_COUNT {
        let [from, to] = ["from", "to"]
            .map(|name| harness.slack.create_channel(&format!("{name}{index}"), &["olga", "ana"]));
        let owner = harness.slack.ensure_user("olga");
        config += &format!(
            "[[digest]]\nname = \"d{index}\"\nchannels = [{from:?}]\npost_to = {to:?}\nowners = [{owner:?}]\nschedule = \"*/2 * * * * *\"\n"
        );
    }
    harness.write_file("slack-triage.toml", config);
    // An `fyi` item is shown once and not carried over, so the posts show which messages were
    // covered.
    harness.api.set_response_builder(|model_input| {
        let mut response = model_responses::build_question_response(model_input);
        response["items"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|item| item["priority"] = "fyi".into());
        Reply::StructuredOutput(response)
    });
    harness
}

async fn assert_command_succeeds(command: &mut Command) {
    assert!(
        command.status().await.unwrap().success(),
        "{:?} failed",
        command.as_std().get_program()
    );
}

fn join_logs(replicas: &[Replica]) -> String {
    replicas.iter().map(Replica::read_log).collect::<Vec<_>>().join("\n")
}

fn find_unreported_messages<'a>(
    harness: &CliHarness,
    sent_texts: &'a [Vec<String>],
) -> Vec<&'a String> {
    let find_unreported_texts = |(index, texts): (usize, &'a Vec<String>)| {
        let channel: String = harness
            .slack
            .get_posts(&format!("to{index}"))
            .iter()
            .map(|post| post.render_text())
            .collect();
        texts.iter().filter(move |text| !channel.contains(*text))
    };
    sent_texts.iter().enumerate().flat_map(find_unreported_texts).collect()
}

#[tokio::test]
async fn three_replicas_cause_no_duplicates_or_loss() {
    let server = PostgresServer::acquire_lock().await;
    let (harness, min_slot_count, mut rng) = (
        create_harness(&server).await,
        read_size_from_env("REPLICA_SLOTS", 30),
        fastrand::Rng::with_seed(1),
    );
    let keys = PostedKeyRecorder::attach_to_slack(&harness.slack);
    let mut replicas = [(); 3].map(|()| Replica::spawn_process(&harness));
    let (mut sent_texts, mut faults) =
        (vec![Vec::new(); DIGEST_COUNT], BTreeMap::<&str, usize>::new());
    let (mut next_restart, mut next_long_pause) = (10, RARE_FAULT_INTERVAL_SLOTS / 2);
    let (mut slot_count, mut last_progress_at) = (0, Instant::now());

    while slot_count < min_slot_count || faults.len() < 3 {
        let index = rng.usize(..DIGEST_COUNT);
        let text = format!("Did you see order {} today?", sent_texts[index].len());
        harness.slack.add_message(&format!("from{index}"), "ana", &text);
        sent_texts[index].push(text);
        // Half of the time Slack keeps no marker, and only the database prevents a second post.
        let drops_markers = rng.bool();
        harness.slack.update_settings(|slack| {
            (slack.drop_metadata, slack.drop_block_ids) = (drops_markers, drops_markers)
        });

        // Inject faults just after a slot or a post, when there is work to interrupt.
        let call_count = harness.slack.count_calls("conversations.history");
        let deadline = Instant::now() + Duration::from_secs(2);
        while harness.slack.count_calls("conversations.history") == call_count
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(5)).await;
        }
        sleep(Duration::from_millis(rng.u64(..300))).await;

        replicas.iter_mut().for_each(|replica| replica.supervise_process(&harness));
        let replica = &mut replicas[rng.usize(..3)];
        let mut count_fault = |fault| *faults.entry(fault).or_default() += 1;
        match rng.u8(..4) {
            _ if replica.paused_until.is_some() => {}
            _ if slot_count >= next_restart => {
                // The paused replica loses its locks before it resumes.
                replica.pause_process(Duration::from_secs(5));
                assert_command_succeeds(
                    Command::new("sh").args(["-c", &require_env("CONFORMANCE_DATABASE_RESTART")]),
                )
                .await;
                replicas.iter_mut().for_each(|replica| replica.was_disconnected = true);
                next_restart += RARE_FAULT_INTERVAL_SLOTS;
                count_fault("database restart");
            }
            _ if slot_count >= next_long_pause => {
                replica.pause_process(LONG_PAUSE);
                replica.was_disconnected = true;
                next_long_pause += RARE_FAULT_INTERVAL_SLOTS;
                count_fault("long pause");
            }
            0 | 1 => {
                replica.child.kill().await.unwrap();
                *replica = Replica::spawn_process(&harness);
                count_fault("kill");
            }
            2 => {
                replica.pause_process(Duration::from_millis(rng.u64(..3000)));
                count_fault("pause");
            }
            _ => {}
        }
        keys.assert_no_duplicates();
        if keys.count_digests() > slot_count {
            (slot_count, last_progress_at) = (keys.count_digests(), Instant::now());
        }
        assert!(
            last_progress_at.elapsed() < PROGRESS_TIMEOUT,
            "no progress after {slot_count} slots:\n{}",
            join_logs(&replicas)
        );
    }

    let faults_stopped_at = Instant::now();
    while !find_unreported_messages(&harness, &sent_texts).is_empty() {
        assert!(
            faults_stopped_at.elapsed() < PROGRESS_TIMEOUT,
            "in no digest: {:?}\n{}",
            find_unreported_messages(&harness, &sent_texts),
            join_logs(&replicas)
        );
        replicas.iter_mut().for_each(|replica| replica.supervise_process(&harness));
        sleep(Duration::from_millis(500)).await;
    }
    keys.assert_no_duplicates();
    let mut outcomes = BTreeMap::<String, usize>::new();
    for row in harness.read_ledger().await {
        *outcomes.entry(row["outcome"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    println!(
        "{slot_count} slots and {} messages under {faults:?}; the ledger: {outcomes:?}",
        sent_texts.concat().len()
    );
}
