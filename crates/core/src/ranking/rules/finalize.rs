//! Deterministic post-processing for both rankers: resolves items on alert recovery or the
//! requester's confirmation, and reopens items when the requester follows up.

use super::build::build_resolution;
use super::describe::build_quoted_evidence;
use super::parts;
use crate::analysis::alert::AlertState;
use crate::analysis::conversation::{Conversation, ConversationSet, Topic};
use crate::finding::{FindingStatus, Findings, TrackedItem};

pub(crate) fn finalize_findings(set: &ConversationSet, mut findings: Findings) -> Findings {
    for (_, conversation) in set.iter_changed() {
        for (topic_index, topic) in conversation.topics.iter().enumerate() {
            let Some(item) = set.get_tracked_item(topic) else { continue };
            let recovery_index = conversation
                .get_alert(topic_index)
                .filter(|alert| alert.state == AlertState::Recovered)
                .map(|alert| alert.last_index);
            if let Some(index) = recovery_index.or(topic.resolution_index) {
                resolve_items(set, conversation, topic_index, index, &mut findings);
            } else if has_follow_up(conversation, topic) && !has_later_turn(&findings, item) {
                findings.reopened.push(item.id.clone());
            }
        }
    }
    findings.part_updates = parts::collect_updates(set, &findings.resolutions);
    findings.ranked.sort_by_key(|finding| finding.priority);
    findings
}

/// Resolves the topic's open items if the message at `index` is new or updated.
pub(super) fn resolve_items(
    set: &ConversationSet,
    conversation: &Conversation,
    topic_index: usize,
    index: usize,
    findings: &mut Findings,
) {
    let message = conversation.messages[index].message;
    // A message may contain several requests, so only its first item is resolved. A recovery
    // resolves every item that cites the alert.
    let max_count = if conversation.get_alert(topic_index).is_some() { usize::MAX } else { 1 };
    let item_indices = conversation.topics[topic_index].item_indices.iter().take(max_count);
    for item in item_indices.map(|&item_index| &set.tracked_items[item_index]) {
        let is_resolved = findings
            .resolutions
            .iter()
            .any(|resolution| resolution.item == item.id && resolution.evidence.url == message.url);
        if message.is_changed() && !item.is_closed && !is_resolved {
            let evidence = build_quoted_evidence(conversation, index);
            let resolution =
                build_resolution(conversation, topic_index, item, evidence, message.created_at);
            findings.resolutions.push(resolution);
        }
    }
}

/// Whether a new or updated message needs a response. It overrides an earlier check mark.
fn has_follow_up(conversation: &Conversation, topic: &Topic) -> bool {
    topic.status == FindingStatus::Open
        && topic
            .open_request
            .is_some_and(|request| conversation.messages[request.latest_index].message.is_changed())
}

/// Whether the ranker found that `item` is answered, promised or waiting on its requester.
fn has_later_turn(findings: &Findings, item: &TrackedItem) -> bool {
    findings.has_resolution(&item.id)
        || findings.ranked.iter().any(|finding| {
            finding.tracked_item_id.as_ref() == Some(&item.id)
                && finding.status != FindingStatus::Open
        })
}
