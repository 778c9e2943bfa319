//! Trains the link model, and writes its weights and vocabulary into `crates/core`:
//!
//! ```sh
//! SHARED_DIR=../shared cargo run --release -p slack-triage-grouping-training
//! ```
//!
//! It reads only `data/irc/train` and `data/company`, and every random choice is seeded.

mod optimizer;
mod synthetic;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use grouping_training::corpus::{ChatLog, get_data_directory, load_irc_logs, score_logs};
use triage_core::analysis::conversation::link::{
    ChannelHistory, LinkModel, LinkQuery, ParsedMessage, Vocabulary, iter_words,
};

use crate::optimizer::{Example, Optimizer};
use crate::synthetic::{Thread, build_synthetic_log, extract_threads, load_company_threads};

const OUTPUT_DIRECTORY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../core/src/analysis/conversation/link");
const VOCABULARY_SIZE: usize = 240;
const ROUND_COUNT: usize = 8;
const EPOCHS_PER_ROUND: usize = 1;
/// The number of synthetic logs that each round builds from IRC and from company threads.
const SYNTHETIC_LOG_COUNTS: [usize; 2] = [1400, 700];
/// One in this many logs and threads is held out for model selection.
const VALIDATION_INTERVAL: usize = 8;
/// The number of unlabelled messages that are replayed before an IRC log's labelled ones.
const CONTEXT_MESSAGE_COUNT: usize = 150;

fn main() -> Result<()> {
    let (data_directory, mut rng) = (get_data_directory()?, Rng::with_seed(1));
    let (logs, validation_logs) =
        split_validation(load_irc_logs(&data_directory.join("irc/train"))?);
    let (company_threads, validation_threads) =
        split_validation(load_company_threads(&data_directory.join("company"))?);
    let corpora = [logs.iter().flat_map(extract_threads).collect(), company_threads];
    let validation_corpora =
        [validation_logs.iter().flat_map(extract_threads).collect(), validation_threads];
    let synthetic_validation_logs = build_synthetic_logs(&validation_corpora, [100, 100], &mut rng);

    let words = select_vocabulary(&corpora);
    let mut optimizer = Optimizer::new(LinkModel::new(Vocabulary::parse(&words)), &mut rng);
    for round in 0..ROUND_COUNT {
        // Later rounds follow the model's own links in half of the logs, so that it learns to
        // recover from its errors (DAgger).
        let mut examples = Vec::new();
        for log in
            logs.iter().chain(&build_synthetic_logs(&corpora, SYNTHETIC_LOG_COUNTS, &mut rng))
        {
            replay_log(log, &optimizer.model, round == 0 || rng.bool(), &mut examples);
        }
        for _ in 0..EPOCHS_PER_ROUND {
            rng.shuffle(&mut examples);
            examples.iter().for_each(|example| optimizer.apply_example(example, &mut rng));
        }
        let predict_conversations =
            |log: &ChatLog| replay_log(log, &optimizer.model, false, &mut Vec::new());
        println!(
            "round {round}: {} examples; held-out one-to-one {:.1} on IRC, {:.1} on synthetic logs",
            examples.len(),
            score_logs(&validation_logs, predict_conversations),
            score_logs(&synthetic_validation_logs, predict_conversations),
        );
    }
    fs::write(Path::new(OUTPUT_DIRECTORY).join("vocabulary.txt"), words)?;
    fs::write(Path::new(OUTPUT_DIRECTORY).join("weights.bin"), optimizer.model.to_bytes())?;
    Ok(())
}

/// Returns the training items and the held-out items.
fn split_validation<T>(mut items: Vec<T>) -> (Vec<T>, Vec<T>) {
    let mut indices = 0..;
    let is_held_out = |_: &mut T| indices.next().is_some_and(|i| i % VALIDATION_INTERVAL == 0);
    let held_out = items.extract_if(.., is_held_out).collect();
    (items, held_out)
}

fn build_synthetic_logs(
    corpora: &[Vec<Thread>; 2],
    counts: [usize; 2],
    rng: &mut Rng,
) -> Vec<ChatLog> {
    let corpora =
        corpora.iter().zip(counts).flat_map(|(corpus, count)| std::iter::repeat_n(corpus, count));
    corpora.map(|corpus| build_synthetic_log(corpus, rng)).collect()
}

/// Returns the words that are frequent in both corpora, one per line. A word that is frequent in only
/// one is specific to its domain.
fn select_vocabulary(corpora: &[Vec<Thread>; 2]) -> String {
    let mut frequencies: BTreeMap<String, [f64; 2]> = BTreeMap::new();
    for (pool_index, corpus) in corpora.iter().enumerate() {
        let message_count: usize = corpus.iter().map(Vec::len).sum();
        for word in corpus.iter().flatten().flat_map(|message| iter_words(&message.text)) {
            let word = word.replace(['\'', '’'], "").to_lowercase();
            frequencies.entry(word).or_default()[pool_index] += 1.0 / message_count as f64;
        }
    }
    frequencies.retain(|word, _| !word.is_empty() && word.chars().all(char::is_alphabetic));
    // The company corpus is small, so its frequencies are smoothed.
    let score_word = |[irc, company]: [f64; 2]| irc.min(2.0 * company + 0.001);
    let mut entries = Vec::from_iter(frequencies);
    entries.sort_by(|left, right| score_word(right.1).total_cmp(&score_word(left.1)));
    entries.truncate(VOCABULARY_SIZE);
    entries.into_iter().map(|(word, _)| word + "\n").collect()
}

/// Groups `log`, appends an example for each labelled message, and returns each message's
/// conversation. With `follows_labels`, the labels take precedence over the model's selection.
fn replay_log(
    log: &ChatLog,
    model: &LinkModel,
    follows_labels: bool,
    examples: &mut Vec<Example>,
) -> Vec<usize> {
    let unlabelled_count = log.messages.iter().take_while(|m| m.label.is_none()).count();
    let start_index = unlabelled_count.saturating_sub(CONTEXT_MESSAGE_COUNT);
    // A conversation's id is the index of its first message.
    let mut conversations = Vec::from_iter(0..log.messages.len());
    let mut history = ChannelHistory::default();
    for (index, message) in log.messages.iter().enumerate().skip(start_index) {
        let (author, text) = (&message.author, &message.text);
        let parsed = ParsedMessage::new(author, author, message.second, text, &model.vocabulary);
        let query = LinkQuery::new(&parsed, &history);
        let parent_indices = message.parent_indices.iter();
        let is_target = |&candidate: &usize| match query.candidates[candidate].conversation {
            Some(id) => parent_indices.clone().any(|&parent| conversations[parent] == id),
            None => message.label.is_some() && message.parent_indices.is_empty(),
        };
        let target_indices: Vec<usize> = (0..query.candidates.len()).filter(is_target).collect();
        let candidate = match target_indices.first() {
            Some(&target) if follows_labels => &query.candidates[target],
            _ => model.select_candidate(&query),
        };
        conversations[index] = candidate.conversation.unwrap_or(index);
        history.record_message(&parsed, conversations[index]);
        if !target_indices.is_empty() {
            examples.push(Example { query, target_indices });
        }
    }
    conversations
}
