//! Selects the older messages that are needed as context for the new ones.

use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;
use triage_core::id::Ts;
use triage_core::message::ChangeKind;
use triage_core::source::CONTEXT_MESSAGE_COUNT;

use crate::message::{MessageKind, RawMessage};

/// A top-level message may continue a conversation from up to this long before it.
pub const CONTEXT_PERIOD: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct Candidate {
    pub raw: RawMessage,
    pub change_kind: ChangeKind,
}

impl Candidate {
    pub fn is_changed(&self) -> bool {
        self.change_kind != ChangeKind::Context
    }
}

/// Removes the messages that are not new, updated or context. `candidates` are oldest first.
pub(super) fn retain_relevant_messages(candidates: &mut Vec<Candidate>, cited: &BTreeSet<Ts>) {
    if candidates.iter().all(Candidate::is_changed) {
        return;
    }
    let iter_changed = || candidates.iter().filter(|candidate| candidate.is_changed());
    let active_threads: HashSet<Ts> =
        iter_changed().map(|candidate| candidate.raw.get_root_ts()).collect();
    let first_user_message = iter_changed()
        .map(|candidate| &candidate.raw)
        .find(|raw| raw.is_top_level() && raw.is_from_person());
    let adjacent_timestamps =
        first_user_message.map(|message| find_adjacent_messages(candidates, message.ts, cited));
    let adjacent_timestamps = adjacent_timestamps.unwrap_or_default();
    candidates.retain(|Candidate { raw, .. }| {
        active_threads.contains(&raw.get_root_ts())
            || cited.contains(&raw.ts)
            || adjacent_timestamps.contains(&raw.ts)
    });
}

/// Without threads, the answer to a question is among the adjacent top-level messages.
fn find_adjacent_messages(
    candidates: &[Candidate],
    first_new_ts: Ts,
    cited: &BTreeSet<Ts>,
) -> HashSet<Ts> {
    let top_level: Vec<Ts> = candidates
        .iter()
        .map(|candidate| &candidate.raw)
        .filter(|raw| raw.kind == MessageKind::Message && raw.is_top_level())
        .map(|raw| raw.ts)
        .collect();
    let before = top_level[..top_level.partition_point(|&ts| ts < first_new_ts)].iter().rev();
    let preceding = before
        .take(CONTEXT_MESSAGE_COUNT)
        .filter(|&&ts| ts >= first_new_ts.saturating_sub(CONTEXT_PERIOD));
    let cited_indices = cited.iter().filter_map(|ts| top_level.binary_search(ts).ok());
    let following =
        cited_indices.flat_map(|index| top_level[index + 1..].iter().take(CONTEXT_MESSAGE_COUNT));
    preceding.chain(following).copied().collect()
}
