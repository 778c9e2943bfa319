//! Measures the cost of a digest from the requests that the real CLI sends to the fake API.

use std::process::Stdio;

use serde_json::{Value, json};
use test_support::model::{Reply, Request};
use tokio::process::Command;

use crate::peers::{count_tokens, get_claude_path};
use crate::support::cli_harness::CliHarness;
use crate::support::model_responses;
use crate::table::{Goal, format_number, print_comparison};
use crate::windows::{self, TimeWindow, as_json_array, as_json_str};

/// Sonnet prices, in USD per token.
const INPUT_USD_PER_TOKEN: f64 = 2.0 / 1e6;
const OUTPUT_USD_PER_TOKEN: f64 = 10.0 / 1e6;
const CACHE_WRITE_USD_PER_TOKEN: f64 = 2.5 / 1e6;
const CACHE_READ_USD_PER_TOKEN: f64 = 0.1 / 1e6;

/// The cheapest run that the published agent job reports.
const PUBLISHED_USD: f64 = 2.83;
const GOAL_USD: f64 = 0.011;
const GOAL_FIXED_TOKENS: f64 = 1_500.0;
const AGENT_TURNS: usize = 35;
/// The responses that a model wrote in a trial for the windows of `windows.json`.
const RESPONSE_SIZES: [ResponseSize; 3] = [
    ResponseSize { item_count: 0, token_count: 8.0 },
    ResponseSize { item_count: 6, token_count: 279.0 },
    ResponseSize { item_count: 2, token_count: 101.0 },
];
/// The largest response in the same trial, for 93 messages of a simulated support team.
const LARGEST_RESPONSE_SIZE: ResponseSize = ResponseSize { item_count: 27, token_count: 1_224.0 };
const PEER_PROMPT: &str =
    "Tell me what in these Slack messages needs a person, most pressing first.";

#[derive(Clone, Copy)]
struct ResponseSize {
    item_count: usize,
    token_count: f64,
}

impl ResponseSize {
    fn compute_digest_usd(self, request: &RequestTokenCounts) -> f64 {
        request.input * INPUT_USD_PER_TOKEN + self.token_count * OUTPUT_USD_PER_TOKEN
    }
}

/// Token counts of one request that contains one window.
struct RequestTokenCounts {
    input: f64,
    /// Input tokens excluding the window's content.
    fixed: f64,
}

pub async fn run_benchmark() {
    let (mut max_cost_usd, mut fixed, mut plain_fixed) = (0_f64, 0_f64, f64::MAX);
    let (mut digest_usd, mut agent_usd, mut plain_usd) = (0.0, 0.0, 0.0);
    let windows = windows::load_windows();
    for (window, response_size) in windows.iter().zip(RESPONSE_SIZES) {
        let (digest_tokens, plain) = (
            measure_digest_tokens(window, response_size).await,
            measure_plain_cli_tokens(window).await,
        );
        max_cost_usd = max_cost_usd.max(response_size.compute_digest_usd(&digest_tokens));
        (fixed, plain_fixed) = (fixed.max(digest_tokens.fixed), plain_fixed.min(plain.fixed));
        digest_usd += digest_tokens.input * INPUT_USD_PER_TOKEN;
        plain_usd += plain.input * INPUT_USD_PER_TOKEN;
        agent_usd += measure_agent_cost(window).await;
    }

    print_comparison(
        "Cost of a digest of about 100 messages, with output",
        &format!("${max_cost_usd:.4} in one request (estimate)"),
        &format!("${PUBLISHED_USD} to $3.38 in 35 to 45 turns: an agent job (quoted)"),
        Some(PUBLISHED_USD / max_cost_usd),
        Goal::Other(format!("${GOAL_USD}"), max_cost_usd <= GOAL_USD),
    );
    let largest_response_usd = LARGEST_RESPONSE_SIZE
        .compute_digest_usd(&measure_digest_tokens(&windows[1], LARGEST_RESPONSE_SIZE).await);
    print_comparison(
        &format!("The same, if it has {} items", LARGEST_RESPONSE_SIZE.item_count),
        &format!("${largest_response_usd:.4} (estimate)"),
        "",
        None,
        Goal::None,
    );
    let format_mean_cost = |usd: f64| format!("${:.4}", usd / windows.len() as f64);
    for (usd, peer, min_ratio) in [
        (agent_usd, "a scripted 35-turn agent, perfectly cached", 12.0),
        (plain_usd, "a transcript piped to plain `claude -p`", 3.0),
    ] {
        let (peer, ratio) = (format!("{}: {peer}", format_mean_cost(usd)), Some(usd / digest_usd));
        print_comparison(
            "Input cost of a digest",
            &format_mean_cost(digest_usd),
            &peer,
            ratio,
            Goal::MinRatio(min_ratio),
        );
    }
    print_comparison(
        "Fixed tokens in a request",
        &format_number(fixed),
        &format!("{}: plain `claude -p`", format_number(plain_fixed)),
        Some(plain_fixed / fixed),
        Goal::Other(format_number(GOAL_FIXED_TOKENS), fixed <= GOAL_FIXED_TOKENS),
    );
}

/// Returns the tokens that the real CLI sends in addition to the model input.
pub async fn measure_fixed_tokens() -> f64 {
    measure_digest_tokens(&windows::load_windows()[0], RESPONSE_SIZES[0]).await.fixed
}

/// Returns the token counts of slack-triage's request.
async fn measure_digest_tokens(
    window: &TimeWindow,
    ResponseSize { item_count, .. }: ResponseSize,
) -> RequestTokenCounts {
    let mut harness = CliHarness::new().await;
    harness.claude_path = get_claude_path();
    harness.write_config("");
    harness.api.set_response_builder(move |model_input| {
        Reply::StructuredOutput(build_model_response(model_input, item_count))
    });
    let report = harness
        .run_command(&format!("preview --json {}", window.flags))
        .await
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(report["ranked_by"], "model");
    let [request] = &harness.api.get_requests()[..] else {
        panic!("expected exactly 1 request per digest")
    };
    let model_input =
        harness.run_command(&format!("brief {}", window.flags)).await.assert_exit_code(0).stdout;
    let counts = count_tokens(&[extract_request_text(request), model_input]);
    RequestTokenCounts { input: counts[0], fixed: counts[0] - counts[1] }
}

/// Builds a model response with `item_count` items that pass verification.
fn build_model_response(model_input: &str, item_count: usize) -> Value {
    let messages =
        model_responses::parse_messages(model_input).filter(|(_, text)| text.len() >= 60);
    let build_item = |(id, text): (u64, &str)| {
        json!({
            "cite": [{"id": id, "quote": text.chars().take(36).collect::<String>()}],
            "priority": "action",
            "title": "Question about a failing build after the upgrade has no answer",
            "next": "Reply or point to the maintainer",
        })
    };
    let items: Vec<Value> = messages.take(item_count).map(build_item).collect();
    assert_eq!(items.len(), item_count);
    json!({"items": items, "complete": true})
}

async fn measure_plain_cli_tokens(window: &TimeWindow) -> RequestTokenCounts {
    let harness = CliHarness::new().await;
    harness.api.set_default_reply(Reply::Text("Nothing.".into()));
    let transcript =
        std::fs::File::open(harness.write_file("transcript", window.format_transcript())).unwrap();
    let [request] = &run_claude(&harness, &[], transcript.into()).await[..] else {
        panic!("expected exactly 1 request per plain CLI call")
    };
    assert!(request.get_input_text().contains(window.format_transcript().trim()));
    let counts = count_tokens(&[extract_request_text(request), window.format_transcript()]);
    RequestTokenCounts { input: counts[0], fixed: counts[0] - counts[1] }
}

/// Returns the input cost in USD of an agent that reads one part of the window's CSV per turn and
/// then responds.
async fn measure_agent_cost(window: &TimeWindow) -> f64 {
    let (harness, parts) = (CliHarness::new().await, AGENT_TURNS - 1);
    for part in 0..parts {
        let [start, end] = [part, part + 1].map(|part| part * window.messages.len() / parts);
        let path = harness
            .write_file(&format!("{part}.csv"), windows::format_csv(&window.messages[start..end]));
        harness.api.enqueue_reply(Reply::ToolCall("Read", json!({"file_path": path})));
    }
    harness.api.enqueue_reply(Reply::Text("Nothing.".into()));
    let tool_flags =
        ["--allowedTools", "Read", "--disallowedTools", "Edit,Write,WebFetch,WebSearch"];
    let requests = run_claude(&harness, &tool_flags, Stdio::null()).await;
    let turns: Vec<String> = requests.iter().map(extract_request_text).collect();
    assert_eq!(turns.len(), AGENT_TURNS);
    assert!(
        window
            .messages
            .iter()
            .all(|message| turns[parts].contains(as_json_str(&message.raw["ts"])))
    );

    // Every token is written to the cache once, and read from it in each later turn.
    let sizes = count_tokens(&turns);
    sizes[parts] * CACHE_WRITE_USD_PER_TOKEN
        + sizes[..parts].iter().sum::<f64>() * CACHE_READ_USD_PER_TOKEN
}

async fn run_claude(harness: &CliHarness, flags: &[&str], stdin: Stdio) -> Vec<Request> {
    let mut command = Command::new(get_claude_path());
    command.args(["-p", PEER_PROMPT, "--model", "sonnet"]).args(flags).stdin(stdin);
    command.current_dir(harness.directory.path()).env_clear().envs(&harness.env);
    let output =
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    harness.api.get_requests()
}

/// Returns the text of the tools, system prompt and messages, without the enclosing JSON.
fn extract_request_text(request: &Request) -> String {
    let tools = as_json_array(&request.body["tools"]).iter().map(|tool| {
        format!(
            "{}\n{}\n{}\n",
            as_json_str(&tool["name"]),
            as_json_str(&tool["description"]),
            tool["input_schema"]
        )
    });
    let messages = as_json_array(&request.body["messages"]).iter().map(extract_content_text);
    tools.chain([extract_content_text(&request.body["system"])]).chain(messages).collect()
}

fn extract_content_text(content: &Value) -> String {
    match content {
        Value::String(text) => format!("{text}\n"),
        Value::Array(blocks) => blocks.iter().map(extract_content_text).collect(),
        Value::Object(_) if content["type"] == "tool_use" => content["input"].to_string(),
        Value::Object(_) => {
            extract_content_text(&content["text"]) + &extract_content_text(&content["content"])
        }
        _ => String::new(),
    }
}
