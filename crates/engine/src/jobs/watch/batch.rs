//! Fetches and ranks one batch, and commits its cursors and item events.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use triage_core::finding::Priority;
use triage_core::id::{ChannelId, SourceId};
use triage_core::item::{Item, ItemSet};
use triage_core::watch::compute_batch_events;
use triage_slack::history::ScanDepth;

use super::context::WatchContext;
use super::request::{WatchReport, WatchRequest};
use crate::diagnostics::{Diagnostic, Topic};
use crate::error::Result;
use crate::pipeline::TriageInput;
use crate::repository::WatchCheckpoint;
use crate::run::{Outcome, Run, RunSummary};
use crate::stages::{ChannelScope, FetchScope, RankingRecord};

/// Slack allows 50 history calls a minute, which digests and commands need too.
const MAX_POLLED_CHANNELS: usize = 10;
/// A channel is polled at most once in this many polls.
const POLLS_PER_CHANNEL: i32 = 5;
/// The number of open urgent items into which a new report may be merged.
const MAX_URGENT_ITEMS: usize = 10;

/// Returns `false` if a concurrent run committed first.
pub(super) async fn rank_batch(
    context: &mut WatchContext<'_>,
    run: &mut Run,
    request: &WatchRequest,
    report: &mut WatchReport,
) -> Result<bool> {
    let (engine, digest, now) = (context.engine, context.digest, context.engine.clock.now());
    let must_resolve = must_resolve_sources(context, request, now);
    let mut scope = build_scope(context, request, must_resolve, now);
    if scope.channels.is_empty() && !scope.includes_feeds && !must_resolve {
        return Ok(true);
    }
    let (items, destination) = (context.list_items().await?, context.resolve_destination().await?);
    let source_ids =
        add_related_sources(context, &mut scope, &items, !request.changes.is_empty(), now);
    let source_ids = (!must_resolve).then_some(&source_ids);
    let input = context
        .load_input(run, &destination, &scope, source_ids, items, engine.clock.now())
        .await?;
    let mut next = advance_checkpoint(&context.checkpoint, &input, &scope, must_resolve);

    let TriageInput { ranking_input, filter, sources, .. } = input;
    let ranking = &engine.watch_rankings[&digest.name];
    let result = ranking.rank_input(run, &ranking_input, &digest.prompt).await?;
    let record = RankingRecord { input: ranking_input.into_inner(), result };
    let RankingRecord { input, result } = &record;
    let message_count = sources.iter().map(|source| source.messages).sum();
    if message_count > 0 {
        let detail = result.failure.as_ref().map(|failure| failure.message.clone());
        let summary =
            RunSummary { messages: message_count, detail, ..run.to_summary(Outcome::Ranked, None) };
        engine.repositories.ledger.log_run(report.summary.insert(summary).clone()).await;
        ranking.save_record(run, &record).await?;
    }
    report.diagnostics.extend(
        result.failure.clone().map(|failure| Diagnostic { topic: Topic::WatchModel, ..failure }),
    );

    let compute_events = |items: &ItemSet| {
        let (items, run_id) = (filter.apply(items.clone()), run.id.as_str());
        compute_batch_events(
            &items,
            &result.findings,
            &input.batches,
            &input.policy,
            run_id,
            input.now,
        )
    };
    let commit = engine.repositories.watches.commit_batch(
        &digest.name,
        &mut next,
        compute_events,
        input.now,
        &engine.clock,
    );
    if !commit.await? {
        return Ok(false);
    }
    for (id, change) in &request.changes {
        let cursor =
            next.cursors.channels.get(id).filter(|_| filter.allows_source(&id.as_str().into()));
        if cursor.zip(change.newest_ts).is_some_and(|(cursor, ts)| cursor.is_new(ts)) {
            report.pending_changes.insert(id.clone(), change.clone());
        }
    }
    context.checkpoint = next;
    Ok(true)
}

/// The sources are resolved about as often as every channel is polled, and for an unknown channel.
fn must_resolve_sources(context: &WatchContext, request: &WatchRequest, now: Timestamp) -> bool {
    let WatchCheckpoint { channels, other_channels, cursors, .. } = &context.checkpoint;
    let round_count =
        i32::try_from(channels.len().div_ceil(MAX_POLLED_CHANNELS).max(1)).unwrap_or(i32::MAX);
    let interval =
        (context.config.get_poll_interval() * POLLS_PER_CHANNEL).saturating_mul(round_count);
    request.is_first_run
        || (request.is_poll && now.duration_since(cursors.until).abs() >= interval)
        || request
            .changes
            .keys()
            .any(|id| !channels.contains_key(id) && !other_channels.contains(id))
}

fn build_scope(
    context: &WatchContext,
    request: &WatchRequest,
    must_resolve: bool,
    now: Timestamp,
) -> FetchScope {
    let (mut scope, channels) = (context.create_scope(), &context.checkpoint.channels);
    if request.is_poll {
        scope.includes_feeds = !context.digest.sources.feeds.is_empty();
        let interval = context.config.get_poll_interval() * POLLS_PER_CHANNEL;
        let mut due: Vec<_> = (channels.iter())
            .filter(|(_, channel)| {
                channel.polled_at.is_none_or(|time| now.duration_since(time).abs() >= interval)
            })
            .collect();
        due.sort_by_key(|(_, channel)| channel.polled_at.filter(|time| *time <= now));
        for (id, _) in due.into_iter().take(MAX_POLLED_CHANNELS) {
            scope.channels.insert(
                id.clone(),
                ChannelScope { depth: ScanDepth::Recent, threads: BTreeSet::new() },
            );
        }
    }
    for (id, change) in
        request.changes.iter().filter(|(id, _)| must_resolve || channels.contains_key(id))
    {
        scope.add_channel(id, change.threads.iter().copied());
    }
    scope
}

/// Returns the sources to authorize, so that every item that the batch may change is visible. With
/// `has_events`, adds the channels of recent urgent items to `scope`, so that the model input
/// includes the reports with which a new one may be merged.
fn add_related_sources(
    context: &WatchContext,
    scope: &mut FetchScope,
    items: &ItemSet,
    has_events: bool,
    now: Timestamp,
) -> BTreeSet<SourceId> {
    let mut urgent: Vec<_> =
        items.iter().filter(|item| item.is_open() && item.priority == Priority::Urgent).collect();
    urgent.sort_by_key(|item| Reverse(item.updated_at));
    urgent.truncate(MAX_URGENT_ITEMS);
    let is_recent =
        |item: &&&Item| now.duration_since(item.since) < ScanDepth::Latest.get_lookback();
    if has_events && !scope.channels.is_empty() {
        let first_refs =
            urgent.iter().filter(is_recent).filter_map(|item| item.message_refs.first());
        for id in first_refs.filter_map(|first| context.find_channel_id(&first.source)) {
            scope.add_channel(id, []);
        }
    }
    let is_fetched = |source: &SourceId| match context.find_channel_id(source) {
        Some(id) => scope.channels.contains_key(id),
        None => scope.includes_feeds,
    };
    let related = items.iter().filter(|item| item.sources.iter().any(is_fetched)).chain(urgent);
    let fetched = scope.channels.keys().map(|id| SourceId::from(id.as_str()));
    related.flat_map(|item| item.sources.iter().cloned()).chain(fetched).collect()
}

fn advance_checkpoint(
    previous: &WatchCheckpoint,
    input: &TriageInput,
    scope: &FetchScope,
    is_resolved: bool,
) -> WatchCheckpoint {
    let (mut next, cursors) = (previous.clone(), input.changes.cursors.clone());
    let until = cursors.until;
    if is_resolved {
        let get_channel =
            |id: &ChannelId| (id.clone(), previous.channels.get(id).cloned().unwrap_or_default());
        next.channels = cursors.channels.keys().map(get_channel).collect();
        next.other_channels.extend(scope.channels.keys().cloned());
        next.other_channels.retain(|id| !cursors.channels.contains_key(id));
        next.cursors = cursors;
    } else {
        next.cursors.channels.extend(cursors.channels);
        next.cursors.feeds = cursors.feeds;
    }
    for channel in input.channels.iter().filter_map(|channel| channel.get_channel()) {
        if let Some(watched) = next.channels.get_mut(&channel.visibility.id) {
            watched.name.clone_from(&channel.name);
        }
    }
    for (id, _) in scope.channels.iter().filter(|(_, channel)| channel.depth == ScanDepth::Recent) {
        if let Some(watched) = next.channels.get_mut(id) {
            watched.polled_at = Some(until);
        }
    }
    next
}
