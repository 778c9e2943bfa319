//! Monitors the CLI's event stream and kills the CLI if it is not isolated or exceeds
//! `MAX_REPLIES`.

use jiff::Timestamp;

use crate::budget::MAX_REPLIES;
use crate::event::{Event, InitEvent, Message, ResultEvent, StreamEvent, SystemEvent};
use crate::process::LineAction;
use crate::{Failure, Usage};

const OUTPUT_TOOL: &str = "StructuredOutput";
/// The `model` value of a message that the CLI generated itself.
const SYNTHETIC_MODEL: &str = "<synthetic>";

#[derive(Default)]
pub struct EventMonitor {
    pub has_init_event: bool,
    pub cli_version: Option<String>,
    pub used_fallback: bool,
    pub is_model_not_found: bool,
    pub plan_resets_at: Option<Timestamp>,
    pub result_event: Option<ResultEvent>,
    /// The reason for which the monitor killed the child process.
    pub kill_reason: Option<Failure>,
    request_count: u32,
    reply_count: u32,
    /// The value of `request_count` when the latest reply started.
    request_count_at_last_reply: Option<u32>,
    model: Option<String>,
    /// The stop reason of the latest reply, once it is complete.
    stop_reason: Option<String>,
}

impl EventMonitor {
    pub fn handle_event(&mut self, event: Event) -> LineAction {
        match self.check_event(event) {
            Err(failure) => {
                self.kill_reason = Some(failure);
                LineAction::Kill
            }
            Ok(()) if self.result_event.is_some() => LineAction::Finish,
            Ok(()) => LineAction::Continue,
        }
    }

    fn check_event(&mut self, event: Event) -> Result<(), Failure> {
        match event {
            Event::System(SystemEvent::Init(init)) => self.check_isolation(init)?,
            Event::System(SystemEvent::Status { status })
                if status.as_deref() == Some("requesting") =>
            {
                self.record_request()?;
            }
            Event::System(SystemEvent::ApiRetry) => self.record_request()?,
            Event::System(SystemEvent::ModelFallback { trigger }) => {
                self.used_fallback = true;
                self.is_model_not_found |= trigger.as_deref() == Some("model_not_found");
                self.record_request()?;
            }
            Event::Stream { event: StreamEvent::MessageStart { message } } => {
                self.check_reply_limit()?;
                self.record_reply(message);
            }
            Event::Stream { event: StreamEvent::MessageDelta { delta } } => {
                self.stop_reason = delta.stop_reason;
            }
            Event::Assistant { message } if message.model.as_deref() != Some(SYNTHETIC_MODEL) => {
                self.require_init()?;
                // A non-streamed reply produces only this event.
                if self.request_count_at_last_reply != Some(self.request_count) {
                    self.record_reply(message);
                }
            }
            Event::RateLimit { rate_limit_info } => {
                self.plan_resets_at =
                    rate_limit_info.resets_at.and_then(|time| Timestamp::from_second(time).ok());
            }
            Event::Result(result_event) => self.result_event = Some(*result_event),
            _ => {}
        }
        Ok(())
    }

    fn check_isolation(&mut self, init: InitEvent) -> Result<(), Failure> {
        self.has_init_event = true;
        self.cli_version = init.claude_code_version;
        let tools = init.tools.into_iter().filter(|tool| tool != OUTPUT_TOOL);
        let servers = init.mcp_servers.iter().map(|server| {
            format!("the MCP server {}", server["name"].as_str().unwrap_or("with no name"))
        });
        let tool_names: Vec<_> = tools.chain(servers).collect();
        if tool_names.is_empty() { Ok(()) } else { Err(Failure::NotIsolated { tool_names }) }
    }

    fn require_init(&self) -> Result<(), Failure> {
        if self.has_init_event { Ok(()) } else { Err(Failure::IsolationUnverified) }
    }

    fn record_request(&mut self) -> Result<(), Failure> {
        self.check_reply_limit()?;
        self.request_count += 1;
        Ok(())
    }

    fn record_reply(&mut self, message: Message) {
        self.reply_count += 1;
        self.request_count_at_last_reply = Some(self.request_count);
        self.stop_reason = message.stop_reason;
        self.model = message.model;
    }

    fn check_reply_limit(&self) -> Result<(), Failure> {
        self.require_init()?;
        if self.reply_count < MAX_REPLIES {
            return Ok(());
        }
        Err(self.classify_invalid_reply())
    }

    /// Returns the failure for the latest reply, which contained no valid response.
    pub fn classify_invalid_reply(&self) -> Failure {
        match self.stop_reason.as_deref() {
            None if self.has_reply() => Failure::StreamInterrupted,
            Some("max_tokens") => Failure::OutputTooLong,
            Some("end_turn") => Failure::NoStructuredOutput,
            Some("refusal") => Failure::Refused,
            _ => Failure::InvalidResponse,
        }
    }

    pub fn has_reply(&self) -> bool {
        self.reply_count > 0
    }

    /// Uses `default_cost_usd` if the CLI reported no cost.
    pub fn compute_usage(&self, default_cost_usd: f64) -> Usage {
        let mut usage = Usage {
            requests: self.request_count.max(self.reply_count),
            cost_usd: default_cost_usd,
            model: self.model.clone(),
            ..Usage::default()
        };
        let Some(result_event) = &self.result_event else { return usage };
        if result_event.api_error.as_deref() == Some("no_credential") {
            usage.requests = 0;
        }
        usage.turns = result_event.num_turns;
        usage.cost_usd =
            result_event.total_cost_usd.filter(|usd| *usd >= 0.0).unwrap_or(default_cost_usd);
        for tokens in result_event.model_usage.values() {
            usage.input_tokens += u64::from(tokens.input_tokens)
                + u64::from(tokens.cache_read_input_tokens)
                + u64::from(tokens.cache_creation_input_tokens);
            usage.output_tokens += u64::from(tokens.output_tokens);
        }
        usage
    }
}
