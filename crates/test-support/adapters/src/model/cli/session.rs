//! The fake CLI's session: retries, schema repair turns, limits and output events.

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::client::{Client, RequestError};
use super::options::Options;
use super::process::{VERSION, get_env_var, print_line};
use super::schema;
use crate::model::OUTPUT_TOOL;

/// The maximum number of continuation requests after `max_tokens`, independent of `--max-turns`.
const MAX_CONTINUATIONS: u32 = 3;
const MAX_RETRY_AFTER_SECONDS: i64 = 60;

pub struct Session {
    options: Options,
    client: Client,
    messages: Vec<Value>,
    turn_count: u32,
    /// Input and output token counts, by model.
    usage: BTreeMap<String, (u64, u64)>,
}

impl Session {
    pub fn new(options: Options, input: &str) -> Result<Self, String> {
        let client = Client::new(options.bare)?;
        let messages = vec![json!({"role": "user", "content": [{"type": "text", "text": input}]})];
        Ok(Self { options, client, messages, turn_count: 1, usage: BTreeMap::new() })
    }

    pub async fn run_to_completion(mut self) -> ExitCode {
        let builtin_tools = self.options.has_builtin_tools.then_some("Bash");
        let tools: Vec<_> = builtin_tools.into_iter().chain([OUTPUT_TOOL]).collect();
        self.emit_event(json!({
            "type": "system", "subtype": "init", "tools": tools, "mcp_servers": [],
            "model": self.options.model, "claude_code_version": VERSION,
        }));
        let mut result = self.run_turns().await;
        let code = if result["is_error"] == true { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        result["type"] = "result".into();
        result["num_turns"] = self.turn_count.into();
        result["total_cost_usd"] = self.compute_cost_usd().into();
        result["permission_denials"] = json!([]);
        let to_usage_json = |(input, output)| json!({"inputTokens": input, "outputTokens": output});
        result["modelUsage"] =
            self.usage.iter().map(|(model, counts)| (model, to_usage_json(*counts))).collect();
        self.emit_event(result);
        code
    }

    /// Runs turns until the session ends. Returns the result fields that describe the outcome.
    async fn run_turns(&mut self) -> Value {
        let (mut continuation_count, mut was_reprompted) = (0, false);
        loop {
            let message = match self.send_request_with_retries().await {
                Ok(message) => message,
                Err(error) => return self.report_request_error(error),
            };
            self.emit_event(json!({"type": "assistant", "message": message}));
            if self.compute_cost_usd() >= self.options.max_budget_usd {
                return build_limit_result("error_max_budget_usd", "budget_exhausted");
            }
            let block = &message["content"][0];
            let follow_up = match message["stop_reason"].as_str() {
                Some("refusal") => {
                    return build_api_error_result("stop_reason", "refusal", "Refused");
                }
                Some("max_tokens") if continuation_count == MAX_CONTINUATIONS => {
                    return build_api_error_result(
                        "api_error",
                        "max_output_tokens",
                        "The reply is too long",
                    );
                }
                Some("max_tokens") => {
                    continuation_count += 1;
                    json!({"type": "text", "text": "Go on."})
                }
                Some("tool_use") => {
                    self.turn_count += 1;
                    if schema::matches_schema(
                        &block["input"],
                        &self.options.schema,
                        &self.options.schema,
                    ) {
                        return build_success_result("structured_output", &block["input"]);
                    }
                    json!({
                        "type": "tool_result", "tool_use_id": block["id"], "is_error": true,
                        "content": "That does not fit the schema.",
                    })
                }
                _ if was_reprompted => return build_success_result("result", &block["text"]),
                _ => {
                    self.turn_count += 1;
                    was_reprompted = true;
                    json!({"type": "text", "text": "Answer with the tool."})
                }
            };
            let follow_up = json!({"role": "user", "content": [follow_up]});
            self.emit_event(json!({"type": "user", "message": follow_up}));
            if self.turn_count > self.options.max_turns {
                return build_limit_result("error_max_turns", "max_turns");
            }
            self.messages.extend([json!({"role": "assistant", "content": [block]}), follow_up]);
        }
    }

    async fn send_request_with_retries(&mut self) -> Result<Value, RequestError> {
        let max_retries = parse_env_number("CLAUDE_CODE_MAX_RETRIES").unwrap_or(10);
        let (mut retry_count, mut was_truncated, mut was_not_found) = (0, false, false);
        self.emit_event(json!({"type": "system", "subtype": "status", "status": "requesting"}));
        loop {
            let previous_cost_usd = self.compute_cost_usd();
            let error = match self.send_request().await {
                Ok(message) => return Ok(message),
                Err(error) => error,
            };
            let has_retries = retry_count < max_retries;
            let (may_retry, may_fall_back) = match error {
                // A truncated response is retried only once.
                RequestError::Connection if self.compute_cost_usd() > previous_cost_usd => {
                    (!std::mem::replace(&mut was_truncated, true), false)
                }
                RequestError::Connection | RequestError::Http { status: 401, .. } => (true, false),
                RequestError::Http { status: 429, retry_after, plan_resets_at: None, .. } => {
                    (retry_after <= Some(MAX_RETRY_AFTER_SECONDS), false)
                }
                RequestError::Http { status: 529, .. } => (true, !has_retries),
                RequestError::Http { status: 500.., .. } => (true, true),
                // The first HTTP 404 is retried without an event.
                RequestError::Http { status: 404, .. }
                    if !std::mem::replace(&mut was_not_found, true) =>
                {
                    continue;
                }
                RequestError::Http { status: 404, .. } => (false, true),
                RequestError::Http { .. } | RequestError::NoCredential => (false, false),
            };
            if let Some(model) = self.options.fallback_model.take_if(|_| may_fall_back) {
                let trigger = match error {
                    RequestError::Http { status: 404, .. } => "model_not_found",
                    RequestError::Http { status: 529, .. } => "overloaded",
                    _ => "server_error",
                };
                self.emit_event(
                    json!({"type": "system", "subtype": "model_fallback", "trigger": trigger}),
                );
                (self.options.model, retry_count) = (model, 0);
            } else if may_retry && has_retries {
                retry_count += 1;
                self.emit_event(
                    json!({"type": "system", "subtype": "api_retry", "attempt": retry_count}),
                );
            } else {
                return Err(error);
            }
        }
    }

    async fn send_request(&mut self) -> Result<Value, RequestError> {
        let body = json!({
            "model": self.options.model, "messages": self.messages, "stream": true,
            "system": [{"type": "text", "text": self.options.system_prompt}],
            "tools": [{"name": OUTPUT_TOOL, "input_schema": self.options.schema}],
            "max_tokens": parse_env_number("CLAUDE_CODE_MAX_OUTPUT_TOKENS").unwrap_or(128_000),
        });
        let (mut input, mut output) = (None, None);
        let handle_event = |event: &Value| {
            let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
            input = usage["input_tokens"].as_u64().or(input);
            output = usage["output_tokens"].as_u64().or(output);
            if self.options.partial_messages {
                self.emit_event(json!({"type": "stream_event", "event": event}));
            }
        };
        let outcome = self.client.send_request(&body, handle_event).await;
        if let (Some(input), Some(output)) = (input, output) {
            let total = self.usage.entry(self.options.model.clone()).or_default();
            *total = (total.0 + input, total.1 + output);
        }
        outcome
    }

    fn report_request_error(&self, error: RequestError) -> Value {
        match error {
            RequestError::NoCredential => {
                build_api_error_result("api_error", "no_credential", "Not logged in")
            }
            RequestError::Connection => {
                build_api_error_result("api_error", "connection_failed", "No connection")
            }
            RequestError::Http { status, message, plan_resets_at, .. } => {
                let mut result = build_api_error_result("api_error_status", status, &message);
                if let Some(time) = plan_resets_at {
                    let info = json!({"status": "rejected", "resetsAt": time});
                    self.emit_event(json!({"type": "rate_limit_event", "rate_limit_info": info}));
                    result["api_error"] = "usage_limit_reached".into();
                } else if message.starts_with("prompt is too long") {
                    result["terminal_reason"] = "prompt_too_long".into();
                }
                result
            }
        }
    }

    fn compute_cost_usd(&self) -> f64 {
        let compute_model_cost = |(model, &(input, output)): (&String, &(u64, u64))| {
            let prices = [("haiku", 0.1), ("sonnet", 2.0)];
            let per_million = prices.iter().find(|(name, _)| model.contains(name));
            // Output costs five times input on every model.
            (input + 5 * output) as f64 * per_million.map_or(4.0, |(_, usd)| *usd) / 1e6
        };
        self.usage.iter().map(compute_model_cost).fold(0.0, |total, usd| total + usd)
    }

    fn emit_event(&self, mut event: Value) {
        event["session_id"] = self.options.session_id.as_str().into();
        print_line(event);
    }
}

fn parse_env_number(name: &str) -> Option<u32> {
    get_env_var(name)?.parse().ok()
}

fn build_success_result(field: &str, value: &Value) -> Value {
    json!({"subtype": "success", "is_error": false, "terminal_reason": "completed", field: value})
}

/// The real CLI also reports API errors with the subtype `success`.
fn build_api_error_result(field: &str, value: impl Into<Value>, text: &str) -> Value {
    json!({
        "subtype": "success", "is_error": true, "terminal_reason": "api_error",
        "result": text, field: value.into(),
    })
}

fn build_limit_result(subtype: &str, reason: &str) -> Value {
    json!({"subtype": subtype, "is_error": true, "terminal_reason": reason, "errors": [reason]})
}
