//! Fetches the conversation of each due notice again, so that none is sent for an answered request.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::SignedDuration;
use triage_core::id::{SourceId, Ts};
use triage_core::item::{Item, ItemSet, MessageRef};
use triage_core::ranking::rules;
use triage_core::source::SourceBatch;
use triage_core::watch::{Notice, NoticeKind, PostLog, WatchPolicy, compute_batch_events};
use triage_slack::workspace::Channel;

use super::context::WatchContext;
use super::request::WatchReport;
use crate::error::Result;
use crate::run::Run;

/// Each notice requires one API call, so further notices are deferred. The sources share this
/// limit, but each gets at least one notice, so that a failing source blocks no other.
const MAX_NOTICES_PER_RUN: usize = 10;
/// Keeps a backlog below Slack's rate limit, since the next batch would wait for a throttled run.
const BACKLOG_INTERVAL: SignedDuration = SignedDuration::from_secs(20);
const MAX_THREADS_PER_ITEM: usize = 20;
/// The fetch extends this far past the local clock, which may be behind the `ts` of a reply.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

pub(super) struct Confirmation<'a> {
    pub context: &'a WatchContext<'a>,
    pub destination: &'a Channel,
    pub items: &'a ItemSet,
    pub log: &'a PostLog,
    pub policy: &'a WatchPolicy,
}

impl Confirmation<'_> {
    /// Returns those of `notices` that history confirms. `report` gets the conversations that must
    /// be ranked first, and the cause if one could not be fetched.
    pub async fn confirm_notices(
        &self,
        run: &Run,
        notices: Vec<Notice>,
        report: &mut WatchReport,
    ) -> Result<Vec<Notice>> {
        // This run has just fetched the message of such an alert.
        let (mut confirmed, unconfirmed): (Vec<_>, Vec<_>) =
            notices.into_iter().partition(|notice| {
                notice.kind == NoticeKind::Alert
                    && notice.run_id.as_deref() == Some(run.id.as_str())
            });
        let (mut scope, mut source_ids) = (self.context.create_scope(), BTreeSet::new());
        let (mut selected, mut counts, mut has_remaining) = (Vec::new(), HashMap::new(), false);
        let items = unconfirmed.iter().filter_map(|notice| self.items.get(&notice.item));
        let source_count = items.map(|item| &item.sources).collect::<HashSet<_>>().len();
        for notice in unconfirmed {
            let Some(item) = self.items.get(&notice.item) else { continue };
            let count: &mut usize = counts.entry(&item.sources).or_default();
            *count += 1;
            if *count > MAX_NOTICES_PER_RUN.div_ceil(source_count) {
                has_remaining = true;
                continue;
            }
            source_ids.extend(item.sources.iter().cloned());
            for (message_ref, root) in iter_threads(item) {
                self.context
                    .find_channel_id(&message_ref.source)
                    .into_iter()
                    .for_each(|id| scope.add_channel(id, [root]));
            }
            selected.push((notice, item));
        }
        if selected.is_empty() {
            return Ok(confirmed);
        }

        let now = self.context.engine.clock.now();
        let load = self.context.load_input(
            run,
            self.destination,
            &scope,
            Some(&source_ids),
            self.items.clone(),
            now + MAX_CLOCK_SKEW,
        );
        let input = load.await?;
        let (ranking_input, mut items) =
            (&input.ranking_input, input.filter.apply(self.items.clone()).into_inner());
        let batches = &ranking_input.batches;
        let findings = rules::rank_all(&ranking_input.build_conversations());
        let events = compute_batch_events(
            &items,
            &findings,
            batches,
            &self.policy.policy,
            run.id.as_str(),
            now,
        );
        items.apply_events(&events, now);
        let current = self.log.list_notices(&items, self.policy);
        let current_ids: HashSet<_> = current.iter().map(|notice| &notice.id).collect();

        for (notice, item) in selected {
            let is_read = |source: &SourceId| {
                batches.iter().any(|batch| {
                    batch.source.id == *source && batch.fetch_status.reason().is_none()
                })
            };
            if !input.filter.allows_item(&item.sources) || !item.sources.iter().all(is_read) {
                let causes = input.sources.iter().filter_map(|source| {
                    Some(format!("{}: {}", source.name, source.fetch_status.reason()?))
                });
                report.record_failure("unread", &causes.collect::<Vec<_>>().join("; "));
            } else if current_ids.contains(&notice.id)
                && (notice.kind == NoticeKind::Alert || !has_new_reply(item, batches))
            {
                if has_remaining {
                    report.next_deadline =
                        report.next_deadline.into_iter().chain([now + BACKLOG_INTERVAL]).min();
                }
                confirmed.push(notice);
            } else {
                for (message_ref, root) in iter_threads(item) {
                    let change = report.pending_changes.entry(message_ref.source.as_str().into());
                    change.or_default().threads.insert(root);
                }
            }
        }
        confirmed.sort_by_key(|notice| notice.kind);
        Ok(confirmed)
    }
}

fn iter_threads(item: &Item) -> impl Iterator<Item = (&MessageRef, Ts)> {
    let threads =
        item.message_refs.iter().filter_map(|own| Some((own, own.message.get_root_ts()?)));
    threads.take(MAX_THREADS_PER_ITEM)
}

/// Whether a thread of `item` has a message that the watch has not ranked.
fn has_new_reply(item: &Item, batches: &[SourceBatch]) -> bool {
    iter_threads(item).any(|(message_ref, root)| {
        (batches.iter().filter(|batch| batch.source.id == message_ref.source))
            .flat_map(SourceBatch::iter_changed)
            .any(|message| message.id.get_root_ts() == Some(root))
    })
}
