//! Drives one simulation of the watch. Each run is a separate process.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;
use triage_core::delivery::DeliveryTrigger;
use triage_engine::config::Config;
use triage_engine::jobs::publish_digest;
use triage_engine::jobs::watch::{ChannelChange, ChannelChanges, WatchRequest, run_watch};
use triage_engine::run::{Run, RunId, Trigger};
use triage_feeds::Fetcher;

use super::invariants::{History, Request};
use crate::environment::{FEED_URL, Simulation};
use crate::faults::Fault;
use crate::feed::SimulatedFeed;
use crate::process::SimulatedProcess;
use crate::support::cli_harness::build_team_config;
use crate::support::model_responses::build_order_response;

const ROUNDS: usize = 14;
const MINUTE: u64 = 60;
const MAX_SKEW_SECONDS: u64 = 3600;
const WATCH: &str =
    "[digest.watch]\nnotify = \"@oncall\"\nescalate_to = \"@oncall\"\nreply_within = \"15m\"";

fn format_request(order: usize, is_urgent: bool) -> String {
    match is_urgent {
        true => format!("Production is down, customers cannot pay for order {order}!"),
        false => format!("Can someone check order {order} today?"),
    }
}

pub struct WatchDriver {
    pub simulation: Arc<Simulation>,
    history: History,
    enabled_at: Timestamp,
    /// The events to deliver, each with its delay as a number of runs.
    events: Vec<(u64, &'static str, ChannelChange)>,
    skew_seconds: i64,
}

impl WatchDriver {
    pub fn new(mut simulation: Simulation) -> Self {
        let harness = &mut simulation.harness;
        let settings = format!("feeds = \"{FEED_URL}\"\n{WATCH}");
        harness.config =
            Config::parse(&build_team_config(&harness.slack, &settings), Path::new("")).unwrap();
        harness.slack.set_user_group("oncall", &["ben"]);
        harness.model.set_response_builder(|input| Ok(build_order_response(input)));
        let mut history = History::default();
        if simulation.should_inject("slack", Fault::HistoryLags) {
            history.lag = simulation.injector.sample_duration(&[5, 5 * MINUTE]);
            simulation.harness.slack.update_settings(|settings| settings.history_lag = history.lag);
        }
        let enabled_at = simulation.harness.clock.now();
        Self {
            simulation: Arc::new(simulation),
            history,
            enabled_at,
            events: Vec::new(),
            skew_seconds: 0,
        }
    }

    pub async fn run_simulation(mut self) -> Result<(), String> {
        let simulation = self.simulation.clone();
        let injector = &simulation.injector;
        for _ in 0..ROUNDS {
            self.edit_request();
            self.post_messages().await;
            if injector.sample_one_in(3) {
                simulation.publish_feed_entry();
            }
            sleep(injector.sample_duration(&[20, 5 * MINUTE, 20 * MINUTE])).await;
            self.inject_clock_skew();
            if injector.sample_one_in(5) && injector.sample_fault(Fault::StoreLost) {
                simulation.wait_until_idle().await;
                simulation.log_and_count_event("host", format!("{:?}", Fault::StoreLost));
                simulation.reset_store();
                self.enabled_at = simulation.harness.clock.now();
            }
            let has_outage = simulation.should_inject("slack", Fault::Outage);
            *simulation.calls_until_outage.lock().unwrap() =
                has_outage.then(|| injector.sample_number(0..=15));
            self.spawn_process(false, injector.sample_one_in(2));
            if simulation.should_inject("host", Fault::ConcurrentRun) {
                sleep(injector.sample_duration(&[1, 8])).await;
                self.spawn_process(injector.sample_one_in(3), true);
            }
            sleep(injector.sample_duration(&[10, MINUTE])).await;
        }
        injector.disable_faults();
        *simulation.calls_until_outage.lock().unwrap() = None;
        simulation.wait_until_idle().await;
        self.set_skew(0);
        for _ in 0..8 {
            sleep(Duration::from_secs(11 * MINUTE)).await;
            self.spawn_process(false, true);
            simulation.wait_until_idle().await;
        }
        self.history.check_posts(&simulation)?;
        self.history.check_due_notices(&simulation, self.enabled_at).await
    }

    async fn post_messages(&mut self) {
        let simulation = self.simulation.clone();
        let (injector, slack) = (&simulation.injector, &simulation.harness.slack);
        for _ in 0..if injector.sample_one_in(12) { 7 } else { injector.sample_number(0..=1) } {
            sleep(Duration::from_secs(1)).await;
            let (order, is_urgent) = (self.history.requests.len(), injector.sample_one_in(3));
            let text = format_request(order, is_urgent);
            let channel = injector.choose_element(&["support", "alerts"]);
            let ts = slack.add_message(channel, &format!("user{order}"), &text).parse().unwrap();
            simulation.log_event(channel, text);
            self.history.requests.push(Request { channel, ts, is_urgent, answered_at: None });
            self.add_event(
                channel,
                ChannelChange { newest_ts: Some(ts), ..ChannelChange::default() },
            );
        }
        let order = injector.sample_number(0..=self.history.requests.len() as u64) as usize;
        if let Some(request) =
            self.history.requests.get_mut(order).filter(|request| request.answered_at.is_none())
        {
            let (channel, root, text) =
                (request.channel, request.ts, format!("Done, order {order} is fixed now."));
            simulation.log_event(channel, &text);
            let newest_ts = if simulation.should_inject(channel, Fault::MessageDeleted) {
                slack.delete_message(channel, &root.to_string());
                None
            } else {
                slack.add_reply(channel, &root.to_string(), "olga", &text).parse().ok()
            };
            request.answered_at = Some(simulation.harness.clock.now());
            self.add_event(channel, ChannelChange { newest_ts, threads: [root].into() });
        }
    }

    /// Extends the newest request if it is unanswered, which must not repeat any of its notices.
    fn edit_request(&mut self) {
        let simulation = self.simulation.clone();
        if let Some((order, request)) = self.history.requests.iter().enumerate().next_back()
            && request.answered_at.is_none()
            && simulation.should_inject(request.channel, Fault::MessageEdited)
        {
            let (channel, ts) = (request.channel, request.ts);
            let text =
                format!("{} It started this morning.", format_request(order, request.is_urgent));
            simulation.harness.slack.edit_message(channel, &ts.to_string(), &text);
            self.add_event(channel, ChannelChange { newest_ts: None, threads: [ts].into() });
        }
    }

    fn add_event(&mut self, channel: &'static str, change: ChannelChange) {
        let (name, delays): (_, &[u64]) = match self.simulation.injector.sample_number(0..=5) {
            0 => ("event lost", &[]),
            1 => ("event late", &[3]),
            2 => ("event repeated", &[0, 1]),
            _ => ("event delivered", &[0]),
        };
        self.simulation.log_and_count_event("slack", name);
        self.events.extend(delays.iter().map(|delay| (*delay, channel, change.clone())));
    }

    fn inject_clock_skew(&mut self) {
        for (fault, sign) in [(Fault::ClockJumpsAhead, 1), (Fault::ClockJumpsBack, -1)] {
            if self.simulation.should_inject("host", fault) {
                self.set_skew(
                    sign * self.simulation.injector.sample_number(1..=MAX_SKEW_SECONDS) as i64,
                );
            }
        }
    }

    fn set_skew(&mut self, skew_seconds: i64) {
        self.simulation
            .host_clock
            .add_offset(SignedDuration::from_secs(skew_seconds - self.skew_seconds));
        self.simulation.log_event("host", format!("the clock is {skew_seconds} s ahead"));
        self.skew_seconds = skew_seconds;
    }

    fn spawn_process(&mut self, is_digest: bool, is_poll: bool) {
        let (simulation, name) =
            (self.simulation.clone(), format!("{:06}", self.history.start_times.len()));
        self.history.start_times.insert(name.clone(), simulation.harness.clock.now());
        let mut changes = ChannelChanges::new();
        for (_, channel, change) in self.events.extract_if(.., |(delay, ..)| {
            !is_digest && std::mem::replace(delay, delay.saturating_sub(1)) == 0
        }) {
            let id = simulation.harness.slack.get_channel_id(channel);
            changes.entry(id.as_str().into()).or_default().merge_change(change);
        }
        let request =
            WatchRequest { enabled_at: self.enabled_at, changes, is_poll, is_first_run: is_poll };
        let trigger = if is_digest { Trigger::Run } else { Trigger::Watch };
        let mut run = Run::start("team", trigger, simulation.host_clock.now());
        run.id = RunId::new(run.started_at, &name);
        simulation.log_event(&name, format!("starts {trigger}"));
        self.simulation.tasks.spawn_local(SimulatedProcess::run_process(
            simulation.clone(),
            name.clone(),
            async move |mut engine, process| {
                engine.feeds = Fetcher::with_transport(SimulatedFeed(process));
                let digest = &engine.config.digests[0];
                if is_digest {
                    publish_digest(&engine, &mut run, digest, DeliveryTrigger::Key(name)).await;
                } else if let Some(failure) =
                    run_watch(&engine, &mut run, digest, &request).await.failure
                {
                    simulation.log_event(&name, failure.message);
                }
            },
        ));
    }
}
