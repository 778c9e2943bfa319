//! Runs the real pipeline in-process on tokio's paused clock, for scenarios that span days.

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use triage_claude::{Failure, Model, ModelRequest, ModelResult, Usage};
use triage_core::delivery::DeliveryTrigger;
use triage_engine::clock::Clock;
use triage_engine::config::Config;
use triage_engine::context::{Dependencies, Engine};
use triage_engine::jobs::{RunReport, delete_expired_state, publish_digest};
use triage_engine::repository::Repositories;
use triage_engine::run::{Run, Trigger};
use triage_engine::stages::ModelClient;
use triage_sandbox::slack::Slack;
use triage_slack::client::{ApiClient, HttpResponse, Transport, TransportError};
use triage_slack::events::InboundEvent;
use triage_slack::workspace::Workspace;
use triage_store::{MemoryStore, Store};

use super::cli_harness::{build_team_config, seed_workspace};
use super::model_responses;
use crate::slack::in_process::InProcessTransport;

/// Tokio's clock plus an adjustable offset, which simulates a system suspend.
#[derive(Clone)]
pub struct TestClock {
    start: (Timestamp, Instant),
    offset_seconds: Arc<AtomicI64>,
}

impl TestClock {
    pub fn starting_at(start_time: &str) -> Self {
        Self {
            start: (start_time.parse().unwrap(), Instant::now()),
            offset_seconds: Arc::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.start.0
            + self.start.1.elapsed()
            + SignedDuration::from_secs(self.offset_seconds.load(Ordering::SeqCst))
    }

    pub fn add_offset(&self, offset: SignedDuration) {
        self.offset_seconds.fetch_add(offset.as_secs(), Ordering::SeqCst);
    }

    pub async fn sleep_until(&self, time: &str) {
        let duration = time.parse::<Timestamp>().unwrap().duration_since(self.now());
        tokio::time::sleep(Duration::try_from(duration).expect("`time` is in the past")).await;
    }

    pub fn to_clock(&self) -> Clock {
        let clock = self.clone();
        Clock::new(move || clock.now())
    }
}

/// Calls the fake Slack without a socket.
pub struct DelayedTransport(pub Slack);

#[async_trait]
impl Transport for DelayedTransport {
    async fn send(
        &self,
        method: &str,
        form: &[(&str, String)],
    ) -> Result<HttpResponse, TransportError> {
        // Advance the clock, so that the next event has a later timestamp.
        tokio::time::sleep(Duration::from_millis(1)).await;
        InProcessTransport(self.0.clone(), None).send(method, form).await
    }
}

type ResponseBuilder = Box<dyn FnMut(&str) -> Result<Value, Failure> + Send>;

/// A fake model that responds with `response_builder` and records its inputs.
pub struct ScriptedModel {
    response_builder: Mutex<ResponseBuilder>,
    pub inputs: Mutex<Vec<String>>,
}

impl ScriptedModel {
    pub fn set_response_builder(
        &self,
        response_builder: impl FnMut(&str) -> Result<Value, Failure> + Send + 'static,
    ) {
        *self.response_builder.lock().unwrap() = Box::new(response_builder);
    }

    pub fn count_calls(&self) -> usize {
        self.inputs.lock().unwrap().len()
    }
}

impl Default for ScriptedModel {
    fn default() -> Self {
        Self {
            response_builder: Mutex::new(Box::new(|model_input| {
                Ok(model_responses::build_question_response(model_input))
            })),
            inputs: Mutex::default(),
        }
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn get_input_token_limit(&self, _: &str, _: &Value) -> usize {
        40_000
    }

    fn estimate_max_cost(&self, _: &ModelRequest) -> f64 {
        0.25
    }

    async fn send_request(&self, request: &ModelRequest, _: &CancellationToken) -> ModelResult {
        self.inputs.lock().unwrap().push(request.input.clone());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let response = self.response_builder.lock().unwrap()(&request.input);
        ModelResult {
            response,
            usage: Usage { requests: 1, cost_usd: 0.01, ..Usage::default() },
            transcript: Default::default(),
        }
    }
}

/// The state that persists across simulated restarts.
pub struct AppHarness {
    pub clock: TestClock,
    pub slack: Slack,
    pub model: Arc<ScriptedModel>,
    /// If false, the rules rank.
    pub use_model: bool,
    pub store: Arc<dyn Store>,
    pub config: Config,
}

impl AppHarness {
    /// `settings` overrides the config of the digest `team`; see `build_team_config`.
    pub fn new(start: &str, settings: &str) -> Self {
        let clock = TestClock::starting_at(start);
        let slack_clock = clock.clone();
        let slack = Slack::with_clock(Arc::new(move || slack_clock.now()));
        seed_workspace(&slack);
        let config = Config::parse(&build_team_config(&slack, settings), Path::new("")).unwrap();
        Self {
            clock,
            slack,
            model: Arc::default(),
            use_model: true,
            store: Arc::new(MemoryStore::default()),
            config,
        }
    }

    pub async fn build_dependencies(&self) -> Dependencies {
        Dependencies {
            repositories: Repositories::open(self.store.clone()).await.unwrap(),
            slack: Workspace::connect(ApiClient::with_transport(Arc::new(DelayedTransport(
                self.slack.clone(),
            ))))
            .await
            .unwrap(),
            model: ModelClient::from_model(self.model.clone(), self.use_model),
            clock: self.clock.to_clock(),
            shutdown: CancellationToken::new(),
        }
    }

    /// Returns the event of the new message `ts`, which is a reply if it has a `root`.
    pub fn build_message_event(&self, channel: &str, ts: &str, root: Option<&str>) -> InboundEvent {
        let channel = self.slack.get_channel_id(channel).as_str().into();
        let ts = ts.parse().unwrap();
        match root.map(|root| root.parse().unwrap()) {
            Some(root) => InboundEvent::ThreadChanged { channel, root, reply: ts, is_edit: false },
            None => InboundEvent::MessageChanged { channel, new_ts: Some(ts), root: None },
        }
    }

    /// Simulates a process start.
    pub async fn build_engine(&self) -> Engine {
        Engine::new(self.config.clone(), self.build_dependencies().await)
    }

    /// Equivalent to `slack-triage run`.
    pub async fn run_digest(&self) -> RunReport {
        let (engine, digest) = (self.build_engine().await, &self.config.digests[0]);
        let mut run = Run::start(&digest.name, Trigger::Run, self.clock.now());
        let slot = digest.schedule.find_latest_slot(run.started_at).unwrap();
        let report = publish_digest(&engine, &mut run, digest, DeliveryTrigger::Slot(slot)).await;
        delete_expired_state(&engine).await;
        report
    }
}
