//! Measures the model input size on real time windows and on a large volume of alerts.

use std::collections::HashMap;

use regex::Regex;

use crate::peers::count_tokens;
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::table::{Goal, format_number, print_comparison};
use crate::windows::{self, TimeWindow};

/// The token count of the message text according to `windows.json`, slightly below the count
/// measured here.
const TOKENS_GOAL: f64 = 10_856.0;
const PROSE_GOAL: f64 = 0.98;
const ALERT_NAMES: [&str; 5] =
    ["HighErrorRate", "DiskAlmostFull", "QueueLag", "SlowRequests", "PodRestarts"];

pub async fn measure_window_tokens() {
    let harness = CliHarness::new().await;
    let (mut texts, mut retained_count, mut total_count) = (Vec::new(), 0, 0);
    for window in windows::load_windows() {
        let model_input = harness
            .run_command(&format!("brief {}", window.flags))
            .await
            .assert_exit_code(0)
            .stdout;
        let input_word_counts = count_words(&model_input);
        for (word, count) in count_words(&extract_prose(&window)) {
            retained_count += count.min(input_word_counts.get(word).copied().unwrap_or(0));
            total_count += count;
        }
        texts.extend([
            model_input,
            windows::format_csv(&window.messages),
            window.format_bare_text(),
        ]);
    }
    let counts = count_tokens(&texts);
    let [model_input, csv, bare] =
        [0, 1, 2].map(|form| counts.iter().skip(form).step_by(3).sum::<f64>());

    let (measure, our_value) =
        ("Model input tokens, three real windows", format_number(model_input));
    let peer = format!("{}: slack-mcp-server's CSV, imitated", format_number(csv));
    print_comparison(measure, &our_value, &peer, Some(csv / model_input), Goal::None);
    let peer = format!("{}: the bare text", format_number(bare));
    let goal = Goal::Other(format_number(TOKENS_GOAL), model_input <= TOKENS_GOAL);
    print_comparison(measure, &our_value, &peer, Some(bare / model_input), goal);
    let share = retained_count as f64 / total_count as f64;
    let our_value = format!("{:.1}% of {}", share * 100.0, format_number(total_count as f64));
    let goal = Goal::Other(format!("{}%", PROSE_GOAL * 100.0), share >= PROSE_GOAL);
    print_comparison("Prose words kept in those model inputs", &our_value, "", None, goal);
}

/// Returns the text written by users, without code blocks, mentions, URLs and emoji.
fn extract_prose(window: &TimeWindow) -> String {
    let markup = Regex::new(r"(?s)```.*?```|<[^>|]*[>|]|:[a-z0-9_+-]+:|&[a-z]+;").unwrap();
    let user_messages = window.messages.iter().filter(|message| {
        let subtype = windows::as_json_str(&message.raw["subtype"]);
        message.raw["bot_id"].is_null() && !subtype.starts_with("channel_")
    });
    user_messages
        .map(|message| markup.replace_all(message.get_text(), " "))
        .collect::<Vec<_>>()
        .join("\n")
}

fn count_words(text: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

/// Generates five alerts on four hosts, which fire with varying values and resolve in 25% of
/// messages.
pub async fn measure_alert_tokens() {
    let (harness, mut rng) = (CliHarness::new().await, fastrand::Rng::with_seed(1));
    let (bot, mut transcript) = (harness.slack.ensure_bot("alertmanager"), String::new());
    for minutes in (1..=1_000).rev() {
        let (name, host) = (rng.choice(ALERT_NAMES).unwrap(), rng.u8(1..=4));
        let state = if rng.u8(..4) == 0 { "RESOLVED" } else { "FIRING:1" };
        let text = format!(
            "[{state}] {name}\ninstance: web-{host}, value: {:.2}\n<https://alerts.example.com/{name}/{minutes}|Open>",
            rng.f64() * 100.0
        );
        harness.slack.add_message_at("alerts", &bot, &text, get_time_minutes_ago(minutes));
        transcript += &format!("alertmanager: {text}\n");
    }
    let model_input = harness.run_command("brief").await.assert_exit_code(0).stdout;
    assert_eq!(
        model_input.matches("web-").count(),
        ALERT_NAMES.len() * 4,
        "the model input must have one line for each alert fingerprint"
    );
    let [model_input, transcript] = count_tokens(&[model_input, transcript])[..] else {
        unreachable!()
    };
    print_comparison(
        "Model input tokens, 1,000 alerts with 20 fingerprints",
        &format_number(model_input),
        &format!("{}: the transcript", format_number(transcript)),
        Some(transcript / model_input),
        Goal::MinRatio(20.0),
    );
}
