//! Builds low-traffic, Slack-like channels from the conversations of the training data.
//!
//! In #ubuntu a reply follows within a minute and names its addressee. A model trained only on that
//! would split a question from the unaddressed answer that follows an hour later.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use grouping_training::corpus::{ChatLog, ChatMessage, list_files};
use serde_json::Value;

const MAX_CONVERSATION_MESSAGES: usize = 24;
/// IRC conversations often start with "hi" or "test". In Slack, such a short message is a reply.
const MIN_FIRST_MESSAGE_WORDS: usize = 5;

pub type Thread = Vec<ChatMessage>;

/// Loads the model-written threads of `data/company`, without bot messages.
pub fn load_company_threads(directory: &Path) -> Result<Vec<Thread>> {
    let mut threads = Vec::new();
    for path in list_files(directory, ".json")? {
        let entries: Vec<Value> = serde_json::from_slice(&fs::read(&path)?)?;
        for mut entry in entries {
            let messages: Vec<(String, i64, String)> =
                serde_json::from_value(entry["messages"].take())
                    .with_context(|| path.display().to_string())?;
            let messages = messages.into_iter().filter(|(author, ..)| author != "bot");
            threads.push(Thread::from_iter(messages.map(|(author, minutes_ago, text)| {
                let second = -60 * minutes_ago;
                ChatMessage { author, second, text, label: None, parent_indices: Vec::new() }
            })));
        }
    }
    threads.retain(|thread| !thread.is_empty());
    Ok(threads)
}

/// Returns the labelled conversations of `log` that start within its labelled lines.
pub fn extract_threads(log: &ChatLog) -> impl Iterator<Item = Thread> {
    let mut threads: BTreeMap<usize, Thread> = BTreeMap::new();
    for message in &log.messages {
        if let Some(label) = message.label {
            threads.entry(label).or_default().push(message.clone());
        }
    }
    threads.into_values().filter(|thread| {
        thread[0].parent_indices.is_empty()
            && thread[0].text.split_whitespace().count() >= MIN_FIRST_MESSAGE_WORDS
    })
}

fn sample_log_uniform(rng: &mut Rng, min: f64, max: f64) -> f64 {
    min * (max / min).powf(rng.f64())
}

/// Samples a heavy-tailed delay. `spread` is the scale of the logistic distribution of its log.
fn sample_delay(rng: &mut Rng, median_seconds: f64, spread: f64) -> i64 {
    let quantile = rng.f64().clamp(0.001, 0.999);
    (median_seconds * (quantile / (1.0 - quantile)).powf(spread)).min(7.0 * 86_400.0) as i64
}

/// The sampling parameters of one synthetic channel.
struct ChannelStyle {
    median_start_gap_seconds: f64,
    median_reply_seconds: f64,
    user_count: usize,
    /// The probability that a leading mention is kept.
    mention_rate: f64,
    /// The probability that the replies to a message are in its thread, and so not at top level.
    thread_rate: f64,
    /// Whether letters are substituted, which simulates a language outside the vocabulary.
    is_ciphered: bool,
}

/// Interleaves random `threads` with new timing and authors.
pub fn build_synthetic_log(threads: &[Thread], rng: &mut Rng) -> ChatLog {
    let median_start_gap_seconds = sample_log_uniform(rng, 5.0 * 60.0, 2.0 * 86_400.0);
    let style = ChannelStyle {
        median_start_gap_seconds,
        // From about 30 seconds at the highest message rate to 15 minutes at the lowest.
        median_reply_seconds: median_start_gap_seconds.sqrt() * sample_log_uniform(rng, 0.7, 7.0),
        user_count: rng.usize(5..60),
        mention_rate: 0.3 * rng.f64(),
        thread_rate: if rng.bool() { 0.0 } else { 0.9 * rng.f64() },
        is_ciphered: rng.f64() < 0.15,
    };
    let (mut messages, mut second) = (Vec::new(), 0);
    // A digest reads a short window, so many logs are short.
    for label in 0..sample_log_uniform(rng, 2.0, 60.0) as usize {
        second += sample_delay(rng, style.median_start_gap_seconds, 0.9);
        let thread = restyle_thread(&threads[rng.usize(..threads.len())], second, &style, rng);
        messages.extend(
            thread.into_iter().map(|message| ChatMessage { label: Some(label), ..message }),
        );
    }
    messages.sort_by_key(|message| message.second);
    let mut last_indices = HashMap::new();
    for (index, message) in messages.iter_mut().enumerate() {
        message.parent_indices = last_indices.insert(message.label, index).into_iter().collect();
    }
    ChatLog { messages, system_line_count: 0 }
}

fn restyle_thread(thread: &Thread, mut second: i64, style: &ChannelStyle, rng: &mut Rng) -> Thread {
    let is_threaded = rng.f64() < style.thread_rate;
    let mut user_by_name: HashMap<String, usize> = HashMap::new();
    let mut messages = Thread::new();
    for message in thread.iter().take(MAX_CONVERSATION_MESSAGES) {
        // A few users write most messages.
        let mut user = sample_log_uniform(rng, 1.0, style.user_count as f64) as usize;
        while user_by_name.values().any(|&other| other == user) {
            user += 1;
        }
        let user = *user_by_name.entry(message.author.to_lowercase()).or_insert(user);
        let keeps_mention = rng.f64() < style.mention_rate;
        let restyle_token = |(index, token): (usize, &str)| {
            let name = token.trim_matches(['@', ',', ':', '.', '!', '?']).to_lowercase();
            match user_by_name.get(&name) {
                Some(user) => keeps_mention.then(|| format!("@user{user}")),
                None if index == 0 && token.starts_with('@') && !keeps_mention => None,
                None if style.is_ciphered => Some(token.chars().map(rotate_letter).collect()),
                None => Some(token.to_owned()),
            }
        };
        let tokens = message.text.split_whitespace().enumerate().filter_map(restyle_token);
        let (author, text) = (format!("user{user}"), tokens.collect::<Vec<_>>().join(" "));
        match messages.last_mut() {
            // Slack messages are longer than IRC lines.
            Some(last) if last.author == author && rng.bool() => {
                last.text = format!("{} {text}", last.text);
                continue;
            }
            Some(last) if last.author == author => second += sample_delay(rng, 90.0, 1.4),
            Some(_) if is_threaded => break,
            Some(_) => second += sample_delay(rng, style.median_reply_seconds, 1.25),
            None => {}
        }
        messages.push(ChatMessage {
            author,
            second,
            text,
            label: None,
            parent_indices: Vec::new(),
        });
    }
    messages
}

/// ROT13.
fn rotate_letter(c: char) -> char {
    match c.to_ascii_lowercase() {
        'a'..='m' => char::from(c as u8 + 13),
        'n'..='z' => char::from(c as u8 - 13),
        _ => c,
    }
}
