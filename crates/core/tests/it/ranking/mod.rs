//! Ranking tests, for both the model response and the rules.

mod alerts;
mod carried_items;
mod compaction;
mod grouping;
mod model_input;
mod model_response;
mod model_statuses;
mod rules;
mod turns;

use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use triage_core::analysis::conversation::ConversationSet;
use triage_core::finding::{Finding, Findings, Priority, TrackedItem};
use triage_core::id::{MessageId, Ts};
use triage_core::message::{AccountType, Author, ChangeKind, Message};
use triage_core::policy::Policy;
use triage_core::ranking::model_input::{ModelInput, TeamContext};
use triage_core::source::{Source, SourceBatch, SourceKind};

const LARGE_TOKEN_BUDGET: usize = 40_000;

static DEFAULT_POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);

fn get_fixed_time() -> Timestamp {
    "2027-01-04T08:00:00Z".parse().unwrap()
}

/// Builds a channel batch from `lines` such as `90 ana: text`, which begin with their age in
/// minutes. After the age, `>` marks a reply to the last root and `~` marks context. An author name
/// that ends in `bot` is a bot, and one that ends in `.com` is an external user.
fn build_channel_batch(name: &str, lines: &[impl AsRef<str>]) -> SourceBatch {
    let mut root = None;
    let build_message = |(index, line): (usize, &str)| {
        let (prefix, text) = line.split_once(": ").unwrap();
        let (flags, author) = prefix.split_once(' ').unwrap();
        let minutes = flags.trim_end_matches(['>', '~']).parse().unwrap();
        let created_at = get_fixed_time() - SignedDuration::from_mins(minutes)
            + SignedDuration::from_micros(index as i64);
        let thread = root.filter(|_| flags.contains('>'));
        root = thread.or(Some(Ts::from(created_at)));
        let account_type = match author {
            _ if author.ends_with("bot") => AccountType::Bot,
            _ if author.ends_with(".com") => AccountType::External,
            _ => AccountType::Member,
        };
        Message {
            id: MessageId::Slack { ts: created_at.into(), thread },
            created_at,
            author: Arc::new(Author { id: author.into(), name: author.into(), account_type }),
            text: text.into(),
            url: format!("https://example.slack.com/{name}/{index}"),
            reactions: Vec::new(),
            change_kind: if flags.contains('~') { ChangeKind::Context } else { ChangeKind::New },
            edited_at: None,
            structure: None,
        }
    };
    let source = Source { id: name.into(), name: format!("#{name}"), kind: SourceKind::Channel };
    SourceBatch::new(
        source,
        lines.iter().map(AsRef::as_ref).enumerate().map(build_message).collect(),
    )
}

fn build_model_input(batches: &[SourceBatch], max_tokens: usize) -> ModelInput {
    ModelInput::new(
        &ConversationSet::new(batches, &[], &DEFAULT_POLICY, get_fixed_time()),
        &TeamContext::default(),
        max_tokens,
    )
}

fn rank_batches(batches: &[SourceBatch], tracked: &[TrackedItem]) -> Findings {
    triage_core::ranking::rules::rank_all(&ConversationSet::new(
        batches,
        tracked,
        &DEFAULT_POLICY,
        get_fixed_time(),
    ))
}

/// Returns the `Urgent` and `Action` findings that are open at the fixed time.
fn filter_actionable_findings(findings: &Findings) -> Vec<&Finding> {
    let open = findings.ranked.iter().filter(|finding| finding.status.is_open_at(get_fixed_time()));
    open.filter(|finding| finding.priority != Priority::Fyi).collect()
}

/// Builds a tracked item that cites the first message of `batch`.
fn build_tracked_item(batch: &SourceBatch, is_closed: bool) -> TrackedItem {
    let message = &batch.messages[0];
    TrackedItem {
        id: batch.source.id.as_str().into(),
        priority: Priority::Action,
        title: message.text.clone(),
        message_refs: vec![(batch.source.id.clone(), message.id.clone())],
        source_ids: vec![batch.source.id.clone()],
        requester: Some(message.author.id.clone()),
        alert_fingerprint: None,
        is_closed,
        status: Default::default(),
    }
}
