//! Checks the prefetching service with any share of events lost: each message is new in exactly one
//! post of each digest, and a lost event delays it by one slot at most. The environment variables
//! of the digest's simulation apply.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use triage_core::id::Ts;
use triage_engine::context::Engine;
use triage_engine::repository::Repositories;
use triage_sandbox::slack::Fault;
use triage_slack::events::InboundEvent;

use crate::faults::EventCounts;
use crate::support::app_harness::TestClock;
use crate::support::large_workspace::{LargeWorkspace, START};
use crate::{block_on_paused_clock, read_env_number};

const DEFAULT_SEED_COUNT: u64 = 10;
const LOSS_PERCENTS: [u64; 5] = [0, 10, 50, 90, 100];
const SLOT_COUNT: i32 = 6;
const SLOT_INTERVAL: SignedDuration = SignedDuration::from_hours(1);
/// Messages are written in these channels, whose history has several pages.
const ACTIVE_CHANNEL_COUNT: usize = 3;
/// Above 20 channels, a channel without events is not read at the slot. With 300, the prefetch is
/// earlier than the overlap that every cursor keeps for history lag.
const CHANNEL_COUNTS: [usize; 4] = [ACTIVE_CHANNEL_COUNT, 24, 300, ACTIVE_CHANNEL_COUNT];

#[derive(Debug)]
struct WrittenMessage {
    channel: String,
    ts: String,
    root: Option<String>,
    time: Timestamp,
    is_event_lost: bool,
    /// The time of its deletion, and whether that event was lost.
    deletion: Option<(Timestamp, bool)>,
}

struct EventSimulation {
    workspace: LargeWorkspace,
    rng: Rng,
    host_clock: TestClock,
    loss_percent: u64,
    /// Whether only lost events can delay a message.
    is_fault_free: bool,
    /// The channel and `ts` of each thread root.
    roots: Vec<(String, String)>,
    /// By text.
    messages: BTreeMap<String, WrittenMessage>,
}

impl EventSimulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut workspace =
            LargeWorkspace::new(CHANNEL_COUNTS[seed as usize % CHANNEL_COUNTS.len()]);
        let digests = vec![(vec!["team-*".into()], "triage".into()); rng.usize(1..=2)];
        workspace.set_digests(&digests, "0 * * * *");
        workspace.app.use_model = false;
        let (host_clock, is_fault_free) = (TestClock::starting_at(START), rng.bool());
        let slack = &workspace.app.slack;
        slack.update_settings(|settings| settings.max_page_size = Some(5));
        if !is_fault_free {
            host_clock.add_offset(SignedDuration::from_mins(rng.i64(-20..=20)));
            let lag = Duration::from_secs(rng.u64(..=600) * rng.u64(..=1));
            slack.update_settings(|settings| settings.history_lag = lag);
            let (mut rng, mut failure_count) = (rng.fork(), 0);
            slack.set_call_hook(move |call| {
                if !matches!(&*call.method, "conversations.history" | "conversations.replies") {
                    return None;
                }
                // A single failure would be masked by the client's retries.
                failure_count = if rng.u64(..60) == 0 { 8 } else { failure_count - 1 };
                (failure_count > 0).then_some(Fault::StatusBefore(503))
            });
        }
        let roots = (0..ACTIVE_CHANNEL_COUNT * 4).map(|index| {
            let channel = format!("team-{}", index % ACTIVE_CHANNEL_COUNT);
            let oldest = workspace.add_old_messages(&channel, 5);
            (channel, oldest)
        });
        let (roots, messages) = (roots.collect(), BTreeMap::new());
        let loss_percent = LOSS_PERCENTS[seed as usize % LOSS_PERCENTS.len()];
        Self { workspace, rng, host_clock, loss_percent, is_fault_free, roots, messages }
    }

    async fn start_replica(&mut self) {
        let mut dependencies = self.workspace.app.build_dependencies().await;
        dependencies.clock = self.host_clock.to_clock();
        self.workspace.start_engine(Engine::new(self.workspace.app.config.clone(), dependencies));
    }

    async fn run_slots(&mut self) {
        for _ in 0..self.rng.usize(1..=2) {
            self.start_replica().await;
        }
        let first_slot = START.parse::<Timestamp>().unwrap() + SLOT_INTERVAL / 2;
        for slot in (0..SLOT_COUNT).map(|index| first_slot + SLOT_INTERVAL * index) {
            // Most messages are written between the prefetch and the slot.
            let mut sample_lead_time = || {
                let max_seconds = *self.rng.choice(&[30, 300, 900, 1_500]).unwrap();
                SignedDuration::from_secs(self.rng.i64(3..max_seconds))
            };
            let mut times: Vec<_> = (0..12).map(|_| slot - sample_lead_time()).collect();
            times.sort();
            for time in times {
                let delay = time.duration_since(self.host_clock.now());
                tokio::time::sleep(delay.try_into().unwrap_or_default()).await;
                self.run_step().await;
            }
        }
        tokio::time::sleep(Duration::from_mins(30)).await;
        self.workspace.app.slack.set_call_hook(|_| None);
        tokio::time::sleep(SLOT_INTERVAL.unsigned_abs() * 3).await;
    }

    async fn run_step(&mut self) {
        match self.rng.u64(..40) {
            0 if !self.is_fault_free => {
                let (service, _) = self.workspace.replicas.remove(0);
                service.stop().await;
                self.start_replica().await;
            }
            1..=3 => self.delete_message(),
            _ => self.write_message(),
        }
    }

    fn write_message(&mut self) {
        let (slack, text) = (&self.workspace.app.slack, format!("Order {}.", self.messages.len()));
        let (channel, root) = self.rng.choice(&self.roots).unwrap().clone();
        let root = self.rng.bool().then_some(root);
        let ts = match &root {
            Some(root) => slack.add_reply(&channel, root, "ben", &text),
            None => slack.add_message(&channel, "ben", &text),
        };
        if root.is_none() && self.rng.bool() {
            self.roots.push((channel.clone(), ts.clone()));
        }
        let event = self.workspace.app.build_message_event(&channel, &ts, root.as_deref());
        let (time, is_event_lost) = (self.host_clock.now(), self.send_or_lose_event(event));
        let message = WrittenMessage { channel, ts, root, time, is_event_lost, deletion: None };
        self.messages.insert(text, message);
    }

    fn delete_message(&mut self) {
        let is_deletable = |(_, message): &(&String, &WrittenMessage)| {
            message.deletion.is_none() && !self.roots.iter().any(|(_, root)| *root == message.ts)
        };
        let newest = self.messages.iter().filter(is_deletable).max_by_key(|(_, it)| it.time);
        let Some((text, WrittenMessage { channel, ts, root, .. })) = newest else { return };
        self.workspace.app.slack.delete_message(channel, ts);
        let event = self.workspace.build_change_event(channel, root.as_ref().unwrap_or(ts));
        let text = text.clone();
        let deletion = Some((self.host_clock.now(), self.send_or_lose_event(event)));
        self.messages.get_mut(&text).unwrap().deletion = deletion;
    }

    /// Returns `true` if the event is lost.
    fn send_or_lose_event(&mut self, event: InboundEvent) -> bool {
        let is_lost = self.rng.u64(..100) < self.loss_percent;
        if !is_lost {
            self.rng.choice(&self.workspace.replicas).unwrap().1.handle_event(event);
        }
        is_lost
    }

    async fn print_history(&self) {
        self.messages.iter().for_each(|(text, message)| println!("{text} {message:?}"));
        for (run, texts) in self.workspace.list_runs(Timestamp::UNIX_EPOCH).await {
            println!("{} {} {} {:?} {texts:?}", run.time, run.digest, run.outcome, run.detail);
        }
    }

    async fn check_coverage(&self, counts: &mut EventCounts) -> Result<(), String> {
        let repositories = Repositories::open(self.workspace.app.store.clone()).await.unwrap();
        // A retry posts what an earlier run rendered, so the ledger's outcomes do not identify it.
        let posted = repositories.deliveries.list_posted_digests(Ts::default()).await.unwrap();
        let mut runs = self.workspace.list_runs(Timestamp::UNIX_EPOCH).await;
        runs.retain(|(run, _)| posted.iter().any(|digest| digest.run == run.run));
        for digest in &self.workspace.app.config.digests {
            let runs: Vec<_> = runs.iter().filter(|(run, _)| run.digest == digest.name).collect();
            for (text, message) in &self.messages {
                let covering = runs.iter().filter(|(_, texts)| texts.contains(text));
                let times: Vec<_> = covering.map(|(run, _)| run.time).collect();
                let event = self.classify_coverage(message, &times);
                let event =
                    event.map_err(|error| format!("{} in {}: {error}", text, digest.name))?;
                *counts.entry(event.to_owned()).or_default() += 1;
            }
        }
        Ok(())
    }

    /// `times` are the starts of the posted runs in which `message` was new.
    fn classify_coverage(
        &self,
        message: &WrittenMessage,
        times: &[Timestamp],
    ) -> Result<&'static str, &'static str> {
        let time = match (times, message.deletion) {
            ([], None) => return Err("never covered"),
            ([], Some(_)) => return Ok("deleted before its digest"),
            ([time], _) => *time,
            _ => return Err("covered twice"),
        };
        let slot_count = time.duration_since(message.time).as_secs() / SLOT_INTERVAL.as_secs();
        match (slot_count, message.deletion) {
            _ if !self.is_fault_free => Ok("covered under other faults"),
            (_, Some((deleted_at, false))) if deleted_at < time => {
                Err("covered after its deletion")
            }
            (0, _) => Ok("covered at its slot"),
            (1, _) if message.is_event_lost => Ok("delayed by a lost event"),
            _ => Err("covered late"),
        }
    }
}

#[test]
fn no_message_is_lost_with_any_share_of_events_lost() {
    let only_seed = read_env_number("SIMULATION_SEED");
    let seed_count = read_env_number("SIMULATION_HISTORIES").unwrap_or(DEFAULT_SEED_COUNT);
    let (mut counts, mut violations) = (EventCounts::new(), Vec::new());
    for seed in only_seed.map_or(0..seed_count, |seed| seed..seed + 1) {
        let result = block_on_paused_clock(async {
            let mut simulation = EventSimulation::new(seed);
            simulation.run_slots().await;
            if only_seed.is_some() {
                simulation.print_history().await;
            }
            simulation.check_coverage(&mut counts).await
        });
        violations.extend(result.err().map(|error| format!("SIMULATION_SEED={seed}: {error}")));
    }
    counts.iter().for_each(|(name, count)| println!("{count:>8} {name}"));
    assert!(violations.is_empty(), "{violations:#?}");
    // Without a delayed message, no digest has read from a snapshot.
    assert!(only_seed.is_some() || counts.contains_key("delayed by a lost event"));
}
