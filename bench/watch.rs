//! Measures the model cost of a watched day, by replaying real messages on a paused clock.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::peers::{count_tokens, get_data_path};
use crate::support::model_responses::parse_messages;
use crate::support::watch_harness::{WatchHarness, sleep_seconds};
use crate::table::{Goal, format_number, print_comparison};
use crate::windows::{Message, as_json_str, load_messages};

/// Haiku prices below 100,000 input tokens, in USD per token.
const INPUT_USD_PER_TOKEN: f64 = 0.10 / 1e6;
const OUTPUT_USD_PER_TOKEN: f64 = 0.50 / 1e6;
const GOAL_USD: f64 = 0.15;
const MESSAGE_COUNT: usize = 1_000;
/// More than the three items for 100 messages in the responses to the windows of `windows.json`.
const REQUESTS_PER_ITEM: usize = 20;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// `fixed_tokens` is the number of tokens that the CLI adds to each model input.
pub async fn run_benchmark(fixed_tokens: f64) {
    let mut messages = load_messages(&get_data_path("exports/clojurians"), |_| true);
    messages.retain(|message| message.raw["subtype"].is_null());
    messages.sort_by_key(Message::get_timestamp);
    messages.truncate(MESSAGE_COUNT);
    let start = messages[0].get_timestamp();
    let span = messages[MESSAGE_COUNT - 1].get_timestamp().duration_since(start);
    let scale_gap = |message: &Message| {
        DAY.mul_f64(message.get_timestamp().duration_since(start).div_duration_f64(span))
    };
    let cases: [(_, Vec<_>); 2] = [
        ("their real gaps, scaled", messages.iter().map(scale_gap).collect()),
        (
            "each in its own batch",
            (0..MESSAGE_COUNT as i32).map(|index| DAY * index / MESSAGE_COUNT as i32).collect(),
        ),
    ];
    for (case, offsets) in cases {
        let (inputs, outputs) = replay_messages(&messages, &offsets).await;
        let [input_tokens, output_tokens] =
            [&inputs, &outputs].map(|texts| count_tokens(texts).iter().sum::<f64>());
        let input_tokens = input_tokens + fixed_tokens * inputs.len() as f64;
        let usd = input_tokens * INPUT_USD_PER_TOKEN + output_tokens * OUTPUT_USD_PER_TOKEN;
        let [requests, input_tokens, output_tokens] =
            [inputs.len() as f64, input_tokens, output_tokens].map(format_number);
        print_comparison(
            &format!("Cost of a watched day of 1,000 messages, {case}"),
            &format!(
                "${usd:.3}: {requests} requests, {input_tokens} input and {output_tokens} output tokens (estimate)"
            ),
            "",
            None,
            Goal::Other(format!("${GOAL_USD}"), usd <= GOAL_USD),
        );
    }
}

/// Returns the model's inputs and responses.
async fn replay_messages(
    messages: &[Message],
    offsets: &[SignedDuration],
) -> (Vec<String>, Vec<String>) {
    let channels: BTreeSet<_> =
        messages.iter().map(|message| message.channel.to_lowercase()).collect();
    // The fake model reports $0.01 for a request, which must not exhaust the budget.
    let settings = format!(
        "channels = {}\n[digest.watch]\nreply_within = \"4h\"\n[claude]\nmax_day_usd = 1000",
        json!(channels)
    );
    let mut harness = WatchHarness::new("2027-03-01T00:00Z", &settings);
    channels.iter().for_each(|name| drop(harness.slack.create_channel(name, &["olga"])));
    let outputs = Arc::new(Mutex::new(Vec::new()));
    let shared_outputs = outputs.clone();
    harness.model.set_response_builder(move |input| {
        let mut outputs = shared_outputs.lock().unwrap();
        let response = build_model_response(input, outputs.len() % REQUESTS_PER_ITEM == 0);
        outputs.push(response.to_string());
        Ok(response)
    });
    harness.start_replica().await;

    let (start, mut roots) = (harness.clock.now(), HashMap::<_, String>::new());
    for (Message { raw, channel, .. }, offset) in messages.iter().zip(offsets) {
        harness.clock.sleep_until(&(start + *offset).max(harness.clock.now()).to_string()).await;
        let (channel, user, text) = (
            channel.to_lowercase(),
            as_json_str(&raw["user"]).to_lowercase(),
            as_json_str(&raw["text"]),
        );
        match roots.get(&(channel.clone(), &raw["thread_ts"])) {
            Some(root) => harness.send_reply(&channel, root, &user, text),
            None => {
                let ts = harness.send_message(&channel, &user, text);
                roots.insert((channel, &raw["ts"]), ts);
            }
        }
    }
    sleep_seconds(60).await;
    harness.stop_replicas().await;
    (harness.model.inputs.lock().unwrap().clone(), outputs.lock().unwrap().clone())
}

/// It resolves no item, so the open items that are sent with each request only accumulate.
fn build_model_response(model_input: &str, has_item: bool) -> Value {
    let item = parse_messages(model_input).last().filter(|_| has_item).map(|(id, text)| {
        json!({
            "cite": [{"id": id, "quote": text.chars().take(60).collect::<String>()}],
            "priority": "action",
            "title": "Question about a failing build after upgrading has had no answer",
            "next": "Reply in the thread or point to the maintainer",
        })
    });
    json!({"items": Vec::from_iter(item), "complete": true})
}
