//! Sends a model request through the CLI, with one retry if the first attempt produced no output.

use std::collections::BTreeMap;
use std::path::{PathBuf, absolute};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use triage_core::text::estimate_tokens;
use uuid::Uuid;

use crate::budget::Budget;
use crate::event::Event;
use crate::event_monitor::EventMonitor;
use crate::invocation::{Invocation, format_input_line};
use crate::process::{self, LineAction, ProcessLimits, ProcessOutput, TerminationReason};
use crate::transcript::{EventLog, SecretMasker};
use crate::working_directory::WorkingDirectory;
use crate::{
    Attempt, Credential, Failure, Model, ModelRequest, ModelResult, Settings, SetupError,
    Transcript, Usage, outcome,
};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The first CLI version that supports `client_composed`, which no flag check can detect.
const MIN_CLI_VERSION: [u32; 3] = [2, 1, 248];
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Claude {
    invocation: Invocation,
    budget: Budget,
    masker: SecretMasker,
    timeout: Duration,
    temp_dir: PathBuf,
}

impl Claude {
    /// `env` is the service's environment, with each `NAME_FILE` secret resolved to `NAME`.
    pub fn new(settings: Settings, env: &BTreeMap<String, String>) -> Result<Self, SetupError> {
        let settings = settings.into_validated()?;
        let budget = Budget::new(&settings);
        let invocation = Invocation::new(&settings, budget.max_output_tokens, env)?;
        let masker = SecretMasker::new(&invocation.variables);
        let temp_dir = env.get("TMPDIR").and_then(|directory| absolute(directory).ok());
        let temp_dir = temp_dir.unwrap_or_else(std::env::temp_dir);
        Ok(Self { invocation, budget, masker, timeout: settings.timeout, temp_dir })
    }

    pub fn credential(&self) -> &Credential {
        &self.invocation.credential
    }

    /// Returns the CLI version after verifying that the CLI accepts every flag of the isolated
    /// invocation. Sends no model request.
    pub async fn check_version(&self) -> Result<String, Failure> {
        let working_directory = self.create_working_directory("Check.")?;
        let mut version = None;
        let read_version = |line: &str| version = version.take().or_else(|| parse_version(line));
        self.run_check(&working_directory, &["--version".into()], read_version).await?;
        let Some((numbers, version)) = version else {
            return Err(Failure::Unsupported { cli_message: String::new() });
        };
        if numbers.as_slice() < MIN_CLI_VERSION.as_slice() {
            return Err(Failure::Unsupported { cli_message: self.masker.format_excerpt(&version) });
        }
        // With empty stdin, the CLI validates its flags and exits. `--help` does not list all
        // flags.
        let (schema, session_id) = (json!({"type": "object"}), Uuid::new_v4().to_string());
        let arguments =
            self.invocation.build_arguments(&working_directory, &schema, Some(0.01), &session_id);
        self.run_check(&working_directory, &arguments, |_| ()).await?;
        Ok(version)
    }

    /// Fails if the selected credential is a stored login and none exists. Sends no model request.
    pub async fn check_login(&self) -> Result<(), Failure> {
        if !self.credential().is_stored_login() {
            return Ok(());
        }
        let status = self
            .run_check(
                &self.create_working_directory("Check.")?,
                &["auth".into(), "status".into()],
                |_| (),
            )
            .await;
        status.map_err(|_| Failure::NoCredential)
    }

    /// Estimates the cost in USD of one API request with a typical response. Tends to overestimate.
    pub fn estimate_typical_cost(&self, request: &ModelRequest) -> f64 {
        self.budget.estimate_typical_cost(request)
    }

    /// Like `estimate_typical_cost`, for a request with only a few messages.
    pub fn estimate_batch_cost(&self, request: &ModelRequest) -> f64 {
        self.budget.estimate_batch_cost(request)
    }

    async fn run_check(
        &self,
        working_directory: &WorkingDirectory,
        arguments: &[String],
        mut on_line: impl FnMut(&str),
    ) -> Result<(), Failure> {
        let shutdown = &CancellationToken::new();
        let limits = ProcessLimits { deadline: Instant::now() + CHECK_TIMEOUT, shutdown };
        let handle_line = |line: &str| {
            on_line(line);
            LineAction::Continue
        };
        let output = self.run_cli(working_directory, arguments, "", limits, handle_line).await?;
        if output.reason == TerminationReason::Finished
            && output.status.is_some_and(|status| status.success())
        {
            return Ok(());
        }
        Err(match outcome::classify_missing_result(&output, CHECK_TIMEOUT, &self.masker) {
            Failure::NoResult { cli_message } => Failure::Unsupported { cli_message },
            other => other,
        })
    }

    fn create_working_directory(&self, prompt: &str) -> Result<WorkingDirectory, Failure> {
        WorkingDirectory::create(&self.temp_dir, prompt)
            .map_err(|error| Failure::TempDirFailed { reason: error.to_string() })
    }

    async fn run_cli(
        &self,
        working_directory: &WorkingDirectory,
        arguments: &[String],
        input: &str,
        limits: ProcessLimits<'_>,
        on_line: impl FnMut(&str) -> LineAction,
    ) -> Result<ProcessOutput, Failure> {
        let command = self.invocation.build_command(working_directory, arguments);
        process::run_process(command, input, limits, on_line).await.map_err(|error| {
            Failure::SpawnFailed {
                command: self.invocation.program.display().to_string(),
                reason: error.to_string(),
            }
        })
    }

    /// Returns `Err` only if the CLI was not started.
    async fn attempt_request(
        &self,
        request: &ModelRequest,
        limits: ProcessLimits<'_>,
    ) -> Result<ModelResult, Failure> {
        let token_count = estimate_tokens(&request.input);
        let token_limit = self.get_input_token_limit(&request.prompt, &request.schema);
        if token_count > token_limit || token_limit == 0 {
            return Err(Failure::InputLimitExceeded { token_count, token_limit });
        }
        if limits.shutdown.is_cancelled() {
            return Err(Failure::Shutdown);
        }
        let reservation = self.estimate_max_cost(request);
        let session_id = Uuid::new_v4().to_string();
        let working_directory = self.create_working_directory(&request.prompt)?;
        let arguments = self.invocation.build_arguments(
            &working_directory,
            &request.schema,
            // At its own prices, the CLI could discard a response that is within the budget.
            (!self.budget.has_configured_price()).then_some(reservation),
            &session_id,
        );

        let (mut monitor, mut log) = (EventMonitor::default(), EventLog::default());
        let handle_line = |line: &str| {
            let event = serde_json::from_str(line).unwrap_or(Event::Other);
            if !matches!(event, Event::Stream { .. }) {
                log.push_line(line, &self.masker);
            }
            monitor.handle_event(event)
        };
        let input = format_input_line(&request.input);
        let output =
            self.run_cli(&working_directory, &arguments, &input, limits, handle_line).await?;

        // The CLI emits its init event before its first API request.
        let sent_no_request = !monitor.has_init_event
            && monitor.result_event.is_none()
            && output.reason == TerminationReason::Finished;
        let usage = monitor.compute_usage(if sent_no_request { 0.0 } else { reservation });
        let cost_usd = self.budget.compute_cost(&usage, monitor.used_fallback);
        let exit_code = output.status.and_then(|status| status.code());
        let attempt = log.into_attempt(arguments, &self.masker.mask_secrets(&output.stderr));
        Ok(ModelResult {
            response: outcome::classify_outcome(&monitor, &output, self.timeout, &self.masker),
            usage: Usage { session_id: Some(session_id), exit_code, cost_usd, ..usage },
            transcript: Transcript {
                cli_version: monitor.cli_version,
                is_model_not_found: monitor.is_model_not_found,
                attempts: vec![Attempt { exit_code, ..attempt }],
            },
        })
    }
}

#[async_trait]
impl Model for Claude {
    fn get_input_token_limit(&self, prompt: &str, schema: &Value) -> usize {
        self.budget.get_input_token_limit(prompt, schema)
    }

    fn estimate_max_cost(&self, request: &ModelRequest) -> f64 {
        self.budget.estimate_max_cost(request)
    }

    async fn send_request(
        &self,
        request: &ModelRequest,
        shutdown: &CancellationToken,
    ) -> ModelResult {
        let limits = ProcessLimits { deadline: Instant::now() + self.timeout, shutdown };
        let first_result =
            self.attempt_request(request, limits).await.unwrap_or_else(|failure| ModelResult {
                response: Err(failure),
                usage: Usage::default(),
                transcript: Transcript::default(),
            });
        let Err(failure) = &first_result.response else { return first_result };
        // A retry needs the full reservation, so the first attempt must have cost nothing.
        let produced_no_output =
            first_result.usage.cost_usd == 0.0 && first_result.usage.model.is_none();
        let is_before_deadline = Instant::now() + 2 * RETRY_DELAY < limits.deadline;
        if !(failure.is_transient() && produced_no_output && is_before_deadline) {
            return first_result;
        }
        tracing::info!(cause = failure.kind(), "The model request produced no output; retrying");
        shutdown.run_until_cancelled(sleep(RETRY_DELAY)).await;
        let Ok(mut second_result) = self.attempt_request(request, limits).await else {
            return first_result;
        };
        second_result.usage.requests += first_result.usage.requests;
        second_result.transcript.attempts.splice(..0, first_result.transcript.attempts);
        second_result
    }
}

/// Parses a line such as `2.1.361 (Claude Code)`.
fn parse_version(line: &str) -> Option<(Vec<u32>, String)> {
    let version = line.split_whitespace().next()?;
    let numbers = version.split(['.', '-']).take(3).map(|number| number.parse().ok());
    Some((numbers.collect::<Option<_>>()?, version.to_owned()))
}
