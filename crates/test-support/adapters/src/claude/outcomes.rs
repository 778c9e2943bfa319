//! The expected outcome for each API behaviour, for both the real CLI and the fake CLI.

use std::sync::LazyLock;
use std::time::Duration;

use crate::model::{ApiError, Reply};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpSocket;
use triage_claude::{Failure, Model, ModelResult};

use super::{ClaudeHarness, SONNET, TOKEN, build_request, build_response, get_outcome_kind};

const HAIKU: &str = "claude-haiku-5-5";
const RESETS_AT: i64 = 4_000_000_000;

struct TestCase {
    name: &'static str,
    /// The last reply is repeated for further requests.
    replies: Vec<Reply>,
    expected_kind: &'static str,
    request_count: u32,
    setup: fn(&mut ClaudeHarness),
    /// Appended to the flags of the isolated invocation, which they override.
    flags: &'static str,
}

fn build_case(
    name: &'static str,
    replies: &[&Reply],
    expected_kind: &'static str,
    request_count: u32,
) -> TestCase {
    let replies = replies.iter().map(|&reply| reply.clone()).collect();
    TestCase { name, replies, expected_kind, request_count, setup: |_| (), flags: "" }
}

impl TestCase {
    fn with_setup(self, setup: fn(&mut ClaudeHarness)) -> Self {
        Self { setup, ..self }
    }

    fn with_flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }
}

fn build_cases() -> Vec<TestCase> {
    use ApiError::*;
    use Reply::{Error, MaxTokens, Refusal, TruncatedStream};
    let valid = &Reply::StructuredOutput(build_response());
    let invalid = &Reply::StructuredOutput(json!({"items": ["longer than the schema allows"]}));
    let plain_text = &Reply::Text(build_response().to_string());
    let overloaded = &Error(Overloaded);
    let build_rate_limit_reply = |retry_after_seconds| Error(RateLimited { retry_after_seconds });
    // Delays a reply that must not be requested, so that it cannot arrive before the CLI is killed.
    let delayed = &valid.clone().with_delay(Duration::from_secs(600));

    let remove_credential =
        |harness: &mut ClaudeHarness| _ = harness.env.remove("ANTHROPIC_API_KEY");
    let use_subscription = |harness: &mut ClaudeHarness| {
        harness.env.remove("ANTHROPIC_API_KEY");
        harness.set_env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    };
    let set_fallback_model =
        |harness: &mut ClaudeHarness| harness.settings.fallback_model = Some(HAIKU.into());
    let use_closed_port =
        |harness: &mut ClaudeHarness| harness.set_env("ANTHROPIC_BASE_URL", get_closed_port_url());
    vec![
        build_case("answer", &[valid], "answered", 1),
        build_case("answer with a token", &[valid], "answered", 1).with_setup(use_subscription),
        build_case("invalid, then valid", &[invalid, valid], "answered", 2),
        build_case("plain text, then valid", &[plain_text, valid], "answered", 2),
        build_case("one truncated stream", &[&TruncatedStream, valid], "answered", 2),
        build_case("second attempt", &[overloaded, overloaded, overloaded, valid], "answered", 4),
        build_case("fallback on 529", &[overloaded, overloaded, overloaded, valid], "answered", 4)
            .with_setup(set_fallback_model),
        build_case("fallback on 500", &[&Error(Internal), valid], "answered", 2)
            .with_setup(set_fallback_model),
        build_case(
            "fallback on 404",
            &[&Error(UnknownModel), &Error(UnknownModel), valid],
            "answered",
            2,
        )
        .with_setup(set_fallback_model),
        build_case("401", &[&Error(Unauthorized)], "unauthorized", 3),
        build_case("403", &[&Error(Forbidden)], "unauthorized", 1),
        build_case("404", &[&Error(UnknownModel)], "unknown_model", 1),
        build_case("no credit", &[&Error(NoCredit)], "rejected", 1),
        build_case("429", &[&build_rate_limit_reply(None)], "rate_limited", 3),
        build_case(
            "429 with long Retry-After",
            &[&build_rate_limit_reply(Some(600))],
            "rate_limited",
            1,
        ),
        build_case("500", &[&Error(Internal)], "server_error", 6),
        build_case("529", &[overloaded], "overloaded", 6),
        build_case("billed reply, then 529", &[invalid, overloaded], "overloaded", 4),
        build_case("plan limit", &[&Error(PlanLimit { resets_at: RESETS_AT })], "plan_limit", 1)
            .with_setup(use_subscription),
        build_case("connection refused", &[valid], "unreachable", 6).with_setup(use_closed_port),
        build_case("always truncated", &[&TruncatedStream], "stream_broken", 2),
        build_case("no credentials", &[valid], "no_credential", 0).with_setup(remove_credential),
        build_case("max_tokens", &[&MaxTokens, &MaxTokens, delayed], "output_too_long", 2),
        build_case(
            "invalid, then truncated",
            &[invalid, &TruncatedStream, delayed],
            "stream_broken",
            2,
        ),
        build_case("refusal", &[&Refusal], "refused", 1),
        build_case("prompt too long", &[&Error(PromptTooLong)], "prompt_too_long", 1),
        build_case("budget", &[valid], "budget_exceeded", 1)
            .with_flags("--max-budget-usd 0.000001"),
        build_case("turns", &[invalid], "invalid_answer", 2),
        build_case("turns unlimited", &[invalid, invalid, delayed], "invalid_answer", 2)
            .with_flags("--max-turns 99"),
        build_case("plain text twice", &[plain_text], "no_answer", 2),
        build_case("unknown flag", &[valid], "no_result", 0).with_flags("--no-such-flag"),
        build_case("bad schema", &[valid], "no_result", 0)
            .with_flags(r#"--json-schema '{"colour":1}'"#),
    ]
}

/// Returns the URL of a port that refuses connections. It stays bound so that it cannot be reused.
fn get_closed_port_url() -> String {
    static SOCKET: LazyLock<TcpSocket> = LazyLock::new(|| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    format!("http://{}", SOCKET.local_addr().unwrap())
}

/// Runs every case against the CLI that the shell command `cli` starts.
pub async fn check_all_cases(cli: &str) -> Vec<(&'static str, ModelResult)> {
    stream::iter(build_cases()).map(|case| check_case(cli, case)).buffered(2).collect().await
}

async fn check_case(cli: &str, case: TestCase) -> (&'static str, ModelResult) {
    let name = case.name;
    let mut harness = ClaudeHarness::new();
    let api = harness.start_api().await;
    harness.install_script(&format!(r#"exec {cli} "$@" {}"#, case.flags));
    (case.setup)(&mut harness);
    for reply in case.replies {
        api.enqueue_reply(reply.clone());
        api.set_default_reply(reply);
    }

    let model_result = harness.send_request(&build_request()).await;
    let usage = &model_result.usage;
    assert_eq!(
        (get_outcome_kind(&model_result), usage.requests),
        (case.expected_kind, case.request_count),
        "{name}: {model_result:#?}"
    );
    assert!(usage.cost_usd <= harness.build_claude().estimate_max_cost(&build_request()), "{name}");
    assert_eq!(
        usage.cost_usd > 0.0,
        usage.model.is_some(),
        "{name}: cost must be positive exactly if a model replied"
    );
    // One extra request may be in flight when the CLI is killed, or follow a 404 without an event.
    assert!(api.get_requests().len() <= case.request_count as usize + 1, "{name}");
    assert_eq!(
        model_result.transcript.is_model_not_found,
        name == "fallback on 404",
        "{name}: {model_result:#?}"
    );
    match &model_result.response {
        Ok(response) => {
            assert_eq!(*response, build_response(), "{name}");
            let unreported_count = usize::from(model_result.transcript.is_model_not_found);
            assert_eq!(
                api.get_requests().len(),
                case.request_count as usize + unreported_count,
                "{name}"
            );
            let model = harness.settings.fallback_model.as_deref().unwrap_or(SONNET);
            assert_eq!(usage.model.as_deref(), Some(model), "{name}");
            assert!(usage.input_tokens > 0 && usage.output_tokens > 0, "{name}");
        }
        Err(Failure::PlanLimit { resets_at }) => {
            assert_eq!(resets_at.map(|time| time.as_second()), Some(RESETS_AT));
        }
        Err(_) => {}
    }
    (name, model_result)
}
