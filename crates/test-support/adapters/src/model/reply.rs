//! Scriptable Messages API replies and their wire format.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{OUTPUT_TOOL, Request};

/// Token usage is estimated from byte counts, without a tokenizer.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Clone)]
pub enum Reply {
    /// A call of the output tool. The value is not validated against the schema.
    StructuredOutput(Value),
    /// A call of one of the CLI's built-in tools, with its input.
    ToolCall(&'static str, Value),
    Text(String),
    Refusal,
    /// Text that reaches the request's `max_tokens` limit.
    MaxTokens,
    /// A response whose body ends halfway.
    TruncatedStream,
    /// A response that sends half of its body and then stays open.
    StalledStream,
    Error(ApiError),
    Delayed(Duration, Box<Reply>),
}

#[derive(Debug, Clone, Copy)]
pub enum ApiError {
    NoCredit,
    PromptTooLong,
    Unauthorized,
    Forbidden,
    UnknownModel,
    RateLimited {
        retry_after_seconds: Option<u32>,
    },
    /// A subscription's limit, which resets at a Unix time.
    PlanLimit {
        resets_at: i64,
    },
    Internal,
    Overloaded,
}

impl Reply {
    pub fn with_delay(self, delay: Duration) -> Self {
        Self::Delayed(delay, Box::new(self))
    }

    /// `request_number` makes the reply's ids unique.
    pub(super) async fn build_response(
        mut self,
        request: &Request,
        request_number: usize,
    ) -> Response {
        let build_text_block = |text: &str| json!({"type": "text", "text": text});
        let id = format!("toolu_{request_number}");
        let build_tool_block = |name: &str, input: &Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let (block, stop_reason) = loop {
            break match self {
                Self::Delayed(delay, reply) => {
                    tokio::time::sleep(delay).await;
                    self = *reply;
                    continue;
                }
                Self::Error(error) => return error.into_response(),
                Self::StructuredOutput(ref input) => {
                    (build_tool_block(OUTPUT_TOOL, input), "tool_use")
                }
                Self::ToolCall(name, ref input) => (build_tool_block(name, input), "tool_use"),
                Self::Text(ref content) => (build_text_block(content), "end_turn"),
                Self::Refusal => (build_text_block("No."), "refusal"),
                Self::MaxTokens => (build_text_block("And furthermore"), "max_tokens"),
                Self::TruncatedStream | Self::StalledStream => {
                    (build_text_block("Let me"), "end_turn")
                }
            };
        };
        let output_tokens = match self {
            Self::MaxTokens => request.body["max_tokens"].clone(),
            _ => block.to_string().len().div_ceil(BYTES_PER_TOKEN).into(),
        };
        let input_tokens = request.body_size_bytes.div_ceil(BYTES_PER_TOKEN);
        let message = json!({
            "id": format!("msg_{request_number}"), "type": "message", "role": "assistant",
            "model": request.get_model(), "content": [block],
            "stop_reason": stop_reason, "stop_sequence": null,
            "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
        });

        let (content_type, mut chunks) = if request.body["stream"] == true {
            ("text/event-stream", build_server_sent_events(&message))
        } else {
            ("application/json", message.to_string().split_inclusive(',').map(Into::into).collect())
        };
        if matches!(self, Self::TruncatedStream | Self::StalledStream) {
            chunks.truncate(chunks.len() / 2);
        }
        let chunks = stream::iter([Ok::<_, Infallible>(chunks.concat())]);
        let body = match self {
            Self::StalledStream => Body::from_stream(chunks.chain(stream::pending())),
            _ => Body::from_stream(chunks),
        };
        ([("content-type", content_type)], body).into_response()
    }
}

fn build_server_sent_events(message: &Value) -> Vec<String> {
    let mut start = message.clone();
    start["content"] = json!([]);
    start["stop_reason"] = Value::Null;
    start["usage"]["output_tokens"] = 1.into();
    let mut block = message["content"][0].clone();
    let delta = if block["type"] == "tool_use" {
        let input = std::mem::replace(&mut block["input"], json!({}));
        json!({"type": "input_json_delta", "partial_json": input.to_string()})
    } else {
        json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
    };
    let events = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": null},
            "usage": {"output_tokens": message["usage"]["output_tokens"]},
        }),
        json!({"type": "message_stop"}),
    ];
    let format_event = |event: &Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    events.iter().map(format_event).collect()
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, kind, message) = match self {
            Self::NoCredit => (400, "invalid_request_error", "Your credit balance is too low"),
            Self::PromptTooLong => (
                400,
                "invalid_request_error",
                "prompt is too long: 1200000 tokens > 1000000 maximum",
            ),
            Self::Unauthorized => (401, "authentication_error", "invalid x-api-key"),
            Self::Forbidden => (403, "permission_error", "This credential may not do that"),
            Self::UnknownModel => (404, "not_found_error", "No such model"),
            Self::RateLimited { .. } | Self::PlanLimit { .. } => {
                (429, "rate_limit_error", "Too many requests")
            }
            Self::Internal => (500, "api_error", "Internal server error"),
            Self::Overloaded => (529, "overloaded_error", "Overloaded"),
        };
        let headers = match self {
            Self::RateLimited { retry_after_seconds: Some(seconds) } => {
                vec![("retry-after", seconds.to_string())]
            }
            Self::PlanLimit { resets_at } => vec![
                ("anthropic-ratelimit-unified-status", "rejected".into()),
                ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
                ("anthropic-ratelimit-unified-reset", resets_at.to_string()),
            ],
            _ => Vec::new(),
        };
        let status = StatusCode::from_u16(status).expect("each status above is valid");
        let body = json!({"type": "error", "error": {"type": kind, "message": message}});
        (status, AppendHeaders(headers), Json(body)).into_response()
    }
}
