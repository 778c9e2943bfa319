//! Measures the product's grouping on the labelled data in `SHARED_DIR`.

use std::collections::HashMap;
use std::sync::Arc;

use grouping_training::corpus::{
    ChatLog, ChatMessage, get_data_directory, load_irc_logs, score_logs,
};
use grouping_training::metric::OneToOne;
use jiff::Timestamp;
use triage_core::analysis::conversation::ConversationSet;
use triage_core::id::MessageId;
use triage_core::message::{AccountType, Author, ChangeKind, Message};
use triage_core::policy::Policy;
use triage_core::source::{Source, SourceBatch, SourceKind};
use triage_slack::export::Export;

/// Returns the conversation index of each message in `batch`.
fn predict_conversations(batch: &SourceBatch) -> Vec<usize> {
    let (batches, policy) = (std::slice::from_ref(batch), Policy::default());
    let set = ConversationSet::new(batches, &[], &policy, Timestamp::UNIX_EPOCH);
    let indices: HashMap<_, _> = set
        .iter_messages_with_conversation_index()
        .map(|(index, message)| (&message.id, index))
        .collect();
    batch.messages.iter().map(|message| indices[&message.id]).collect()
}

fn build_batch(log: &ChatLog) -> SourceBatch {
    let build_message = |(index, message): (usize, &ChatMessage)| {
        let created_at =
            Timestamp::new(1_700_000_000 + message.second, index as i32 * 1000).unwrap();
        let name = message.author.as_str();
        let author =
            Author { id: name.into(), name: name.into(), account_type: AccountType::Member };
        Message {
            id: MessageId::Slack { ts: created_at.into(), thread: None },
            created_at,
            edited_at: None,
            structure: None,
            author: Arc::new(author),
            text: message.text.clone(),
            url: String::new(),
            reactions: Vec::new(),
            change_kind: ChangeKind::New,
        }
    };
    let source = Source { id: "irc".into(), name: "#irc".into(), kind: SourceKind::Channel };
    SourceBatch::new(source, log.messages.iter().enumerate().map(build_message).collect())
}

#[test]
fn irc_grouping_meets_one_to_one_threshold() {
    let scores = ["dev", "new-domains"].map(|name| {
        let logs = load_irc_logs(&get_data_directory().unwrap().join("irc").join(name)).unwrap();
        let score = score_logs(&logs, |log| predict_conversations(&build_batch(log)));
        println!("irc/{name}: {score:.1}");
        score
    });
    assert!(scores.iter().all(|&score| score >= 76.0), "{scores:?}");
}

/// Moves every reply of `workspace` to top level, and scores the grouping with threads as labels.
/// Returns the scores of all messages, and of only those in a thread with replies: an unthreaded
/// answer is labelled as a conversation of its own, so splitting increases the first score.
fn score_flattened_threads(workspace: &str) -> [f64; 2] {
    let export = Export::open(&get_data_directory().unwrap().join("exports").join(workspace));
    let until = "2030-01-01T00:00:00Z".parse().unwrap();
    let since = "2010-01-01T00:00:00Z".parse().unwrap();
    let (mut all, mut threaded) = (OneToOne::default(), OneToOne::default());
    for mut batch in export.unwrap().read_channels(&[], since, until, &[]).unwrap() {
        batch.messages.retain(|message| message.author.account_type != AccountType::Bot);
        let (mut labels, mut label_by_root) = (Vec::new(), HashMap::new());
        let mut thread_sizes = vec![0; batch.messages.len()];
        for message in &mut batch.messages {
            let label = *label_by_root.entry(message.id.get_root_ts()).or_insert(labels.len());
            labels.push(label);
            thread_sizes[label] += 1;
            message.id = MessageId::Slack { ts: message.id.ts().unwrap(), thread: None };
        }
        let pairs = labels.into_iter().zip(predict_conversations(&batch));
        all.add_channel(pairs.clone());
        threaded.add_channel(pairs.filter(|&(label, _)| thread_sizes[label] > 1));
    }
    [all.to_percent(), threaded.to_percent()]
}

#[test]
fn flattened_slack_threads_score_at_least_rule_baseline() {
    // The scores of the rules of version 0.1.0.
    let baselines = [("r-contributors", [51.5, 51.3]), ("clojurians", [14.8, 67.0])];
    let results = baselines.map(|(workspace, baseline)| {
        let scores = score_flattened_threads(workspace);
        println!("{workspace}: {scores:.1?}, baseline {baseline:?}");
        scores[0] >= baseline[0] && scores[1] >= baseline[1]
    });
    assert_eq!(results, [true; 2]);
}
