//! Drives one simulation: posts messages, starts runs and injects faults, then disables the faults
//! and checks the invariants.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use triage_core::delivery::DeliveryTrigger;
use triage_core::id::Ts;
use triage_core::item::{Item, ItemSet, ItemStatus};
use triage_core::source::FetchStatus;
use triage_core::source::cursor::OVERLAP;
use triage_engine::context::Engine;
use triage_engine::jobs::{
    RenderedDigest, RunReport, TimeRange, create_preview, delete_expired_state, publish_digest,
    publish_preview,
};
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, Run, RunId, Trigger};
use triage_engine::stages::SourceReport;
use triage_feeds::Fetcher;

use crate::environment::Simulation;
use crate::faults::Fault;
use crate::feed::SimulatedFeed;
use crate::process::SimulatedProcess;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const ROUNDS: usize = 8;
/// More questions than fit in one Slack message.
const BURST_SIZE: u64 = 60;
/// Well below the two days after which a digest reports a failing fetch and stops retrying it.
const MAX_SKEW_SECONDS: u64 = 12 * HOUR;

const RECOVERY_KEYS: [&str; 2] = ["recovery", "after"];

#[derive(Clone, Debug)]
enum Job {
    /// The latest slot by the host clock, as `run` and `serve` choose it.
    PublishLatestSlot,
    PublishWithTrigger(DeliveryTrigger),
    Preview,
    /// A click on the Post button of this run's preview.
    PublishPreview(RunId),
}

pub struct SimulationDriver {
    simulation: Arc<Simulation>,
    message_count: usize,
    process_count: usize,
    thread_roots: Vec<(&'static str, String)>,
    /// The channel, `ts` and text of each top-level message that may be edited or deleted.
    mutable_messages: Vec<(&'static str, String, String)>,
    previews: Vec<RunId>,
    running: Vec<JoinHandle<Option<Option<RunReport>>>>,
    /// The host clock minus Slack's clock.
    skew_seconds: i64,
}

impl SimulationDriver {
    pub fn new(simulation: Arc<Simulation>) -> Self {
        Self {
            simulation,
            message_count: 0,
            process_count: 0,
            thread_roots: Vec::new(),
            mutable_messages: Vec::new(),
            previews: Vec::new(),
            running: Vec::new(),
            skew_seconds: 0,
        }
    }

    /// Returns an error that describes the violated invariant, if any.
    pub async fn run_simulation(mut self) -> Result<(), String> {
        let simulation = self.simulation.clone();
        let old_time = simulation.harness.clock.now() - SignedDuration::from_hours(5 * 24);
        self.thread_roots.push((
            "support",
            simulation.harness.slack.add_message_at("support", "ana", "An old thread", old_time),
        ));
        for _ in 0..ROUNDS {
            self.run_round().await;
            self.load_items().await;
        }
        simulation.injector.disable_faults();
        for process in self.running.drain(..) {
            process.await.map_err(|error| format!("a process panicked: {error}"))?;
        }
        simulation.wait_until_idle().await;
        self.set_skew(0);
        self.set_lag(Duration::ZERO);
        sleep(Duration::from_secs(1)).await;
        let recovered = self.check_recovery().await;

        let checker = simulation.checker.lock().unwrap();
        checker
            .exemptions
            .iter()
            .for_each(|&reason| simulation.injector.count_event(reason.into()));
        checker.check_no_duplicates()?;
        checker.check_no_loss()?;
        checker.check_no_deleted_text(&RECOVERY_KEYS)?;
        checker.violation.clone().map_or(recovered, Err)
    }

    async fn run_round(&mut self) {
        let (simulation, injector) = (self.simulation.clone(), &self.simulation.clone().injector);
        self.post_messages();
        sleep(injector.sample_duration(&[MINUTE, 20 * MINUTE, 6 * HOUR])).await;
        self.post_messages();
        if injector.sample_one_in(3) {
            simulation.publish_feed_entry();
        }
        self.change_message().await;
        sleep(injector.sample_duration(&[1, 10 * MINUTE])).await;

        let has_lag = simulation.should_inject("slack", Fault::HistoryLags);
        self.set_lag(if has_lag {
            injector.sample_duration(&[5, OVERLAP.as_secs() as u64])
        } else {
            Duration::ZERO
        });
        self.inject_clock_skew();
        let mut job = self.choose_job();
        if simulation.injector.sample_fault(Fault::StoreLost) && self.inject_store_loss().await {
            job = simulation
                .checker
                .lock()
                .unwrap()
                .get_latest_trigger()
                .filter(|_| injector.sample_one_in(2))
                .map_or(job, Job::PublishWithTrigger);
        }
        if simulation.should_inject("slack", Fault::Outage) {
            *simulation.calls_until_outage.lock().unwrap() = Some(injector.sample_number(0..=10));
            let attempt = self.spawn_process(job.clone());
            self.running.push(attempt);
            sleep(injector.sample_duration(&[10, 2 * MINUTE])).await;
            *simulation.calls_until_outage.lock().unwrap() = None;
        }
        let first = self.spawn_process(job.clone());
        self.running.push(first);
        for _ in 0..2 {
            if simulation.injector.sample_fault(Fault::ConcurrentRun) {
                sleep(injector.sample_duration(&[1, 8]) * injector.sample_number(0..=1) as u32)
                    .await;
                if !simulation.tasks.is_empty() {
                    simulation.log_and_count_event("host", format!("{:?}", Fault::ConcurrentRun));
                }
                let concurrent_run = self.spawn_process(if injector.sample_one_in(2) {
                    job.clone()
                } else {
                    self.choose_job()
                });
                self.running.push(concurrent_run);
            }
        }
        sleep(injector.sample_duration(&[2, MINUTE])).await;
    }

    fn post_messages(&mut self) {
        let simulation = self.simulation.clone();
        let (injector, slack) = (&simulation.injector, &simulation.harness.slack);
        let is_burst = injector.sample_one_in(40);
        for _ in 0..if is_burst { BURST_SIZE } else { injector.sample_number(0..=2) } {
            self.message_count += 1;
            let (index, author) = (self.message_count, injector.choose_element(&["ana", "ben"]));
            let text = match is_burst || injector.sample_one_in(3) {
                true => format!("Can someone check order {index} for us?"),
                false => format!("Shipped order {index} just now."),
            };
            let (channel, ts) = if !is_burst && injector.sample_one_in(3) {
                let (channel, root) = injector.choose_element(&self.thread_roots);
                simulation.log_event(author, format!("in thread {root} of #{channel}: {text}"));
                injector.count_event("reply".into());
                (channel, slack.add_reply(channel, &root, author, &text))
            } else {
                let channel = injector.choose_element(&["support", "alerts"]);
                simulation.log_event(author, format!("in #{channel}: {text}"));
                self.thread_roots.push((channel, slack.add_message(channel, author, &text)));
                self.mutable_messages.push((
                    channel,
                    self.thread_roots.last().unwrap().1.clone(),
                    text.clone(),
                ));
                self.thread_roots.last().unwrap().clone()
            };
            let time = ts.parse::<Ts>().unwrap().to_timestamp();
            simulation.checker.lock().unwrap().record_message(&format!("#{channel}"), time, &text);
            injector.count_event("message".into());
        }
    }

    /// Edits a top-level message into a new question, or deletes it.
    async fn change_message(&mut self) {
        let (simulation, slack) = (&self.simulation, &self.simulation.harness.slack);
        for fault in [Fault::MessageEdited, Fault::MessageDeleted] {
            if self.mutable_messages.is_empty() || !simulation.should_inject("slack", fault) {
                continue;
            }
            let index =
                simulation.injector.sample_number(0..=self.mutable_messages.len() as u64 - 1);
            let (channel, ts, text) = self.mutable_messages.swap_remove(index as usize);
            if fault == Fault::MessageEdited && !self.has_content_hashes(channel).await {
                continue;
            }
            simulation.log_event("slack", format!("changes {ts} in #{channel}: {text}"));
            let mut checker = simulation.checker.lock().unwrap();
            if fault == Fault::MessageDeleted {
                slack.delete_message(channel, &ts);
                self.thread_roots.retain(|(_, root)| *root != ts);
                checker.record_deletion(&text);
            } else {
                self.message_count += 1;
                let new_text =
                    format!("Edited: who will refund invoice {} for us?", self.message_count);
                slack.edit_message(channel, &ts, &new_text);
                checker.exclude_message(&text);
                // The edit's `ts` follows those of the messages posted at the same instant.
                let edited_at = simulation.harness.clock.now() + SignedDuration::from_micros(500);
                checker.record_write(edited_at, &new_text);
                checker.record_message(
                    &format!("#{channel}"),
                    ts.parse::<Ts>().unwrap().to_timestamp(),
                    &new_text,
                );
            }
        }
    }

    fn inject_clock_skew(&mut self) {
        for (fault, sign) in [(Fault::ClockJumpsAhead, 1), (Fault::ClockJumpsBack, -1)] {
            let jump = 1 + self
                .simulation
                .injector
                .sample_duration(&[MINUTE, HOUR, MAX_SKEW_SECONDS])
                .as_secs() as i64;
            let skew = self.skew_seconds + sign * jump;
            if skew.unsigned_abs() <= MAX_SKEW_SECONDS
                && self.simulation.should_inject("host", fault)
            {
                self.set_skew(skew);
            }
        }
    }

    fn set_skew(&mut self, skew: i64) {
        self.simulation.host_clock.add_offset(SignedDuration::from_secs(skew - self.skew_seconds));
        self.simulation.log_event("host", format!("the clock is {skew} s ahead"));
        self.skew_seconds = skew;
    }

    fn set_lag(&self, lag: Duration) {
        self.simulation.harness.slack.update_settings(|settings| settings.history_lag = lag);
        if !lag.is_zero() {
            self.simulation.log_event("slack", format!("history lags by {lag:?}"));
        }
    }

    /// Resets the store only if the markers allow recovery: Slack kept all of them and history
    /// returns them. Returns `true` if the store was reset.
    async fn inject_store_loss(&self) -> bool {
        let simulation = &self.simulation;
        simulation.wait_until_idle().await;
        if !simulation.checker.lock().unwrap().has_usable_markers() {
            return false;
        }
        sleep(OVERLAP.unsigned_abs()).await;
        simulation.log_and_count_event("host", format!("{:?}", Fault::StoreLost));
        simulation.checker.lock().unwrap().record_store_loss();
        simulation.reset_store();
        true
    }

    fn choose_job(&self) -> Job {
        let injector = &self.simulation.injector;
        match (injector.sample_number(0..=9), self.previews.last()) {
            (0..=2, Some(preview)) => Job::PublishPreview(preview.clone()),
            (0..=3, _) => Job::Preview,
            (4..=6, _) => Job::PublishWithTrigger(DeliveryTrigger::Key(format!(
                "k{}",
                injector.sample_number(0..=5)
            ))),
            _ => Job::PublishLatestSlot,
        }
    }

    fn spawn_process(&mut self, job: Job) -> JoinHandle<Option<Option<RunReport>>> {
        self.process_count += 1;
        let (simulation, name) = (self.simulation.clone(), format!("{:06}", self.process_count));
        let mut run = Run::start("team", Trigger::Run, simulation.host_clock.now());
        run.id = RunId::new(run.started_at, &name);
        simulation.log_event(&name, format!("starts {job:?}"));
        if matches!(job, Job::Preview) {
            self.previews.push(run.id.clone());
        }
        self.simulation.tasks.spawn_local(SimulatedProcess::run_process(
            simulation.clone(),
            name.clone(),
            async move |mut engine, process| {
                engine.feeds = Fetcher::with_transport(SimulatedFeed(process.clone()));
                let report = run_job(&engine, &mut run, &job).await?;
                let is_preview = matches!(
                    job,
                    Job::PublishPreview(_) | Job::PublishWithTrigger(DeliveryTrigger::Preview(_))
                );
                let is_unread = |source: &SourceReport| {
                    matches!(source.fetch_status, FetchStatus::Unread { .. })
                };
                if report.outcome == Outcome::Posted
                    && !is_preview
                    && !process.had_read_fault.load(Ordering::Relaxed)
                    && report.sources.iter().any(is_unread)
                {
                    let violation =
                        format!("process {name} reported a source as unread after its outage");
                    simulation.checker.lock().unwrap().record_violation(violation);
                }
                let kind = if matches!(job, Job::PublishPreview(_)) { "preview" } else { "run" };
                simulation.log_and_count_event(&name, format!("{kind} {}", report.outcome));
                report.error.iter().for_each(|error| simulation.log_event(&name, error));
                Some(report)
            },
        ))
    }

    /// Checks that, with faults disabled, one digest is posted and the next has no new messages or
    /// items.
    async fn check_recovery(&mut self) -> Result<(), String> {
        let mut new_count = 0;
        for key in RECOVERY_KEYS {
            let report = self
                .spawn_process(Job::PublishWithTrigger(DeliveryTrigger::Key(key.into())))
                .await
                .unwrap()
                .flatten()
                .unwrap();
            if report.outcome != Outcome::Posted {
                return Err(format!("no recovery: {:?}", report.error));
            }
            let items = self.load_items().await;
            let now = self.simulation.host_clock.now();
            let is_due = |item: &&Item| {
                matches!(item.get_status(now), ItemStatus::Open | ItemStatus::Closed)
            };
            let pending =
                items.iter().filter(is_due).filter(|item| item.pending_change.is_some()).count();
            new_count =
                pending + report.sources.iter().map(|source| source.messages).sum::<usize>();
        }
        if new_count > 0 {
            Err(format!("no recovery: {new_count} messages or items are still new"))
        } else {
            Ok(())
        }
    }

    /// Until a digest has stored a channel's hashes, only its new messages are read.
    async fn has_content_hashes(&self, channel: &str) -> bool {
        let repositories = Repositories::open(self.simulation.get_store()).await.unwrap();
        let checkpoint = repositories.checkpoints.get_checkpoint("team").await.unwrap();
        let id = self.simulation.harness.slack.get_channel_id(channel).as_str().into();
        checkpoint.is_some_and(|checkpoint| {
            checkpoint.cursors.channels.get(&id).is_some_and(|cursor| cursor.has_content_hashes())
        })
    }

    async fn load_items(&self) -> ItemSet {
        let repositories = Repositories::open(self.simulation.get_store()).await.unwrap();
        let items = repositories.items.list_items("team").await.unwrap();
        self.simulation.checker.lock().unwrap().record_items(&items);
        items
    }
}

/// Returns the report if `job` reached the publish step.
async fn run_job(engine: &Engine, run: &mut Run, job: &Job) -> Option<RunReport> {
    let digest = &engine.config.digests[0];
    let report = match job {
        Job::PublishLatestSlot => {
            publish_digest(
                engine,
                run,
                digest,
                DeliveryTrigger::Slot(digest.schedule.find_latest_slot(run.started_at)?),
            )
            .await
        }
        Job::PublishWithTrigger(DeliveryTrigger::Preview(preview_run_id)) => {
            return Box::pin(run_job(
                engine,
                run,
                &Job::PublishPreview(preview_run_id.clone().into()),
            ))
            .await;
        }
        Job::PublishWithTrigger(trigger) => {
            publish_digest(engine, run, digest, trigger.clone()).await
        }
        Job::Preview => {
            return create_preview(engine, run, digest, None, TimeRange::default())
                .await
                .ok()
                .and(None);
        }
        Job::PublishPreview(preview_run_id) => {
            let rendered_digest = engine
                .repositories
                .records
                .load_record::<RenderedDigest>(preview_run_id)
                .await
                .ok()??;
            run.trigger = Trigger::Button;
            publish_preview(engine, run, digest, rendered_digest).await
        }
    };
    delete_expired_state(engine).await;
    Some(report)
}
