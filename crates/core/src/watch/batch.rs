//! Converts the findings of one batch to item events.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::reply_clock::compute_reply_clock_events;
use crate::finding::{Findings, Priority};
use crate::id::ItemId;
use crate::item::{CloseReason, ItemEvent, ItemEvents, ItemSet, apply_findings};
use crate::policy::Policy;
use crate::source::SourceBatch;

/// Returns the events of the run `run_id`, which fetched `batches` up to `until`. The events of
/// each item start with [`ItemEvent::Watched`].
///
/// `fyi` findings, expiry and the removal of reported items are deferred to the digest, which ranks
/// every message again and reports them.
pub fn compute_batch_events(
    items: &ItemSet,
    findings: &Findings,
    batches: &[SourceBatch],
    policy: &Policy,
    run_id: &str,
    until: Timestamp,
) -> ItemEvents {
    let mut findings = findings.clone();
    findings.ranked.retain(|finding| finding.priority != Priority::Fyi);
    let outcome = apply_findings(items.clone(), &findings, batches, policy, until);
    let mut events = outcome.events;
    events.extend(compute_reply_clock_events(&outcome.items, batches, policy, until));
    events.retain(|(id, event)| match event {
        ItemEvent::Closed(CloseReason::Expired) => false,
        ItemEvent::Purged => items.get(id).is_none_or(|item| item.watch.is_provisional),
        _ => true,
    });

    let mut run_ids: BTreeMap<ItemId, Option<String>> = BTreeMap::new();
    for (id, event) in &mut events {
        let item_run_id = run_ids.entry(id.clone()).or_default();
        if matches!(event, ItemEvent::Opened(_) | ItemEvent::Updated) {
            *item_run_id = Some(run_id.to_owned());
        }
        if let ItemEvent::Opened(item) = event {
            (item.watch.is_provisional, item.watch.run_id) = (true, item_run_id.clone());
        }
    }
    let watched = run_ids.into_iter().map(|(id, run_id)| (id, ItemEvent::Watched(run_id)));
    watched.chain(events).collect()
}
