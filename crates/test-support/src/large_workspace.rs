//! Workspaces that are too large to fetch at a slot, served in-process on tokio's paused clock.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};
use triage_engine::config::Config;
use triage_engine::context::Engine;
use triage_engine::repository::Repositories;
use triage_engine::run::{Outcome, RunSummary, Trigger};
use triage_engine::stages::RankingRecord;
use triage_server::Service;
use triage_slack::events::{EventHandler, InboundEvent, Responder};

use crate::app_harness::AppHarness;

/// Half an hour before the first slot. The schedule has slots at 08:00 and 15:00.
pub const START: &str = "2027-01-04T07:30:00Z";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_mins(30);

/// The channels are `team-N`, and the digests `dN`.
pub struct LargeWorkspace {
    pub app: AppHarness,
    pub replicas: Vec<(Arc<Service>, Arc<dyn EventHandler>)>,
}

impl LargeWorkspace {
    /// Slack's rate limits are enforced.
    pub fn new(channel_count: usize) -> Self {
        let app = AppHarness::new(START, "");
        for index in 0..channel_count {
            app.slack.create_channel(&format!("team-{index}"), &["olga", "ana"]);
        }
        app.slack.update_settings(|settings| settings.rate_limits = true);
        let mut workspace = Self { app, replicas: Vec::new() };
        workspace.set_digests(&[(vec!["team-*".into()], "triage".into())], "0 8,15 * * *");
        workspace
    }

    /// Each digest is its `channels` and its `post_to`, which is created unless it exists.
    pub fn set_digests(&mut self, digests: &[(Vec<String>, String)], schedule: &str) {
        let (slack, mut config) = (&self.app.slack, String::new());
        let mut destinations = std::collections::BTreeSet::from(["triage"]);
        for (index, (channels, post_to)) in digests.iter().enumerate() {
            if destinations.insert(post_to) {
                slack.create_channel(post_to, &["olga"]);
            }
            let owner = slack.ensure_user("olga");
            config += &format!(
                "[[digest]]\nname = \"d{index}\"\nchannels = {channels:?}\npost_to = {post_to:?}\n\
                 owners = [{owner:?}]\ntimezone = \"UTC\"\nschedule = {schedule:?}\n"
            );
        }
        self.app.config = Config::parse(&config, Path::new("")).unwrap();
    }

    /// Adds `count` messages to `channel`, evenly spread from 29 days ago to 2 days ago. Returns the
    /// `ts` of the oldest.
    pub fn add_old_messages(&self, channel: &str, count: usize) -> String {
        let start = self.app.clock.now() - SignedDuration::from_hours(29 * 24);
        let interval = SignedDuration::from_hours(27 * 24) / count as i32;
        let add_message = |index: usize| {
            let text = format!("We shipped build {index}.");
            self.app.slack.add_message_at(channel, "ana", &text, start + interval * index as i32)
        };
        (0..count).map(add_message).reduce(|oldest, _| oldest).unwrap()
    }

    pub async fn start_replica(&mut self) {
        self.start_engine(self.app.build_engine().await);
    }

    pub fn start_engine(&mut self, engine: Engine) {
        let service = Service::new(engine);
        service.start();
        self.replicas.push((service.clone(), service.create_handler()));
    }

    /// Delivers `event` to the newest replica only.
    pub fn send_event(&self, event: InboundEvent) {
        if let Some((_, handler)) = self.replicas.last() {
            handler.handle_event(event);
        }
    }

    /// Returns the event of an edit or a deletion in the thread of `root`.
    pub fn build_change_event(&self, channel: &str, root: &str) -> InboundEvent {
        let channel = self.app.slack.get_channel_id(channel).as_str().into();
        InboundEvent::MessageChanged { channel, new_ts: None, root: root.parse().ok() }
    }

    /// Adds a message and delivers its event. Returns its `ts`.
    pub fn send_message(
        &self,
        channel: &str,
        root: Option<&str>,
        user: &str,
        text: &str,
    ) -> String {
        let ts = match root {
            Some(root) => self.app.slack.add_reply(channel, root, user, text),
            None => self.app.slack.add_message(channel, user, text),
        };
        self.send_event(self.app.build_message_event(channel, &ts, root));
        ts
    }

    /// Waits for `slot`, resets the call counts, and returns the time until every digest is posted.
    pub async fn post_slot(&self, slot: &str) -> Duration {
        let slot: Timestamp = slot.parse().unwrap();
        self.app.clock.sleep_until(&(slot - Duration::from_millis(1)).to_string()).await;
        self.app.slack.reset_call_counts();
        let is_posted = |run: &RunSummary| run.outcome == Outcome::Posted;
        self.wait_for_runs(slot, self.app.config.digests.len(), is_posted).await
    }

    /// Sends `/triage` without arguments in `channel`, and returns the time until its run ends.
    pub async fn run_command(&self, channel: &str) -> Duration {
        let (slack, now) = (&self.app.slack, self.app.clock.now());
        self.send_event(InboundEvent::Command {
            user: slack.ensure_user("olga").as_str().into(),
            channel: slack.get_channel_id(channel).as_str().into(),
            text: String::new(),
            id: String::new(),
            responder: Responder::new(String::new()),
        });
        let is_answered = |run: &RunSummary| {
            assert_ne!(run.outcome, Outcome::Failed, "{:?}", run.detail);
            run.trigger == Trigger::Command && run.outcome != Outcome::Unfinished
        };
        self.wait_for_runs(now, 1, is_answered).await
    }

    /// Returns each finished run since `since`, oldest first, with the texts that were new in it.
    pub async fn list_runs(&self, since: Timestamp) -> Vec<(RunSummary, Vec<String>)> {
        let repositories = Repositories::open(self.app.store.clone()).await.unwrap();
        let mut runs = Vec::new();
        for run in repositories.ledger.list_runs(since).await.unwrap() {
            let record = repositories.records.load_record::<RankingRecord>(&run.run).await.unwrap();
            let batches = record.map(|record| record.input.batches).unwrap_or_default();
            let changed = batches.iter().flat_map(|batch| batch.iter_changed());
            runs.push((run, changed.map(|message| message.text.clone()).collect()));
        }
        runs
    }

    async fn wait_for_runs(
        &self,
        since: Timestamp,
        count: usize,
        predicate: impl Fn(&RunSummary) -> bool,
    ) -> Duration {
        let ledger = Repositories::open(self.app.store.clone()).await.unwrap().ledger;
        let start = Instant::now();
        loop {
            let runs = ledger.list_runs(since).await.unwrap();
            if runs.iter().filter(|run| run.time >= since && predicate(run)).count() >= count {
                return start.elapsed();
            }
            assert!(start.elapsed() < TIMEOUT, "expected {count} matching runs of {}", runs.len());
            sleep(POLL_INTERVAL).await;
        }
    }
}
