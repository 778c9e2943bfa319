//! Orders the stages for every caller: the schedule, `run`, previews, `/triage`, `doctor`, `brief`
//! and the demo.
//!
//! ```text
//! resolve ─> authorize ─> fetch ─> analyze ─> rank ─> item events
//! ```
//!
//! Invariant: nothing here posts, or changes a cursor or an item. The caller commits the
//! `ChangeSet` through the outbox.

use std::collections::BTreeSet;

use jiff::Timestamp;
use triage_core::access::{AccessFilter, Visible};
use triage_core::digest::{Digest, DigestHeader};
use triage_core::id::SourceId;
use triage_core::item::{
    ItemEvents, ItemSet, SharedAction, apply_findings, apply_shared_actions, expire_hidden_items,
};
use triage_core::policy::Policy;
use triage_core::source::SourceBatch;
use triage_core::source::cursor::ChannelCursor;
use triage_slack::workspace::{Channel, SnapshotPolicy};

use crate::config::{DigestConfig, Sources};
use crate::context::Engine;
use crate::diagnostics::Diagnostic;
use crate::error::{Error, Result};
use crate::prefetch_state::FetchCost;
use crate::repository::{ChangeSet, DigestState, MessageIndex};
use crate::run::{Progress, Run};
use crate::stages::{
    ConfiguredChannel, CorrectionExamples, FetchRange, FetchRequestBuilder, FetchResult,
    FetchScope, PreparedDigest, RankingInput, RankingRecord, RankingService, Recipients,
    RemovedSources, RunSettings, SourceAccess, SourceFetcher, SourcePolicy, SourceReport,
    authorize_sources, compute_resume_time, load_policy, load_team_context,
};

pub struct TriageRequest<'a> {
    pub settings: RunSettings<'a>,
    pub source: TriageSource<'a>,
}

pub enum TriageSource<'a> {
    Live(LiveSource<'a>),
    Scoped(LiveSource<'a>, &'a FetchScope),
    /// An export has no cursors, earlier items or access rules.
    Export {
        batches: Vec<SourceBatch>,
        since: Timestamp,
        until: Timestamp,
    },
}

/// Channels and feeds to fetch, starting at the cursors in `state`.
pub struct LiveSource<'a> {
    pub engine: &'a Engine,
    pub sources: &'a Sources,
    pub recipients: Recipients<'a>,
    pub policy: SourcePolicy,
    pub state: DigestState,
    pub range: FetchRange,
}

/// The result of the stages before ranking.
pub struct TriageInput {
    pub ranking_input: Visible<RankingInput>,
    pub channels: Vec<ConfiguredChannel>,
    pub sources: Vec<SourceReport>,
    since: Timestamp,
    follows_state_loss: bool,
    pub(crate) filter: AccessFilter,
    items: Visible<ItemSet>,
    shared_actions: Vec<SharedAction>,
    pub diagnostics: Vec<Diagnostic>,
    allowed_source_ids: BTreeSet<SourceId>,
    /// The new cursors, and the events of the items that the recipients cannot access.
    pub(crate) changes: ChangeSet,
}

/// Runs every stage, and saves the run's ranking record.
pub async fn run_triage(
    run: &mut Run,
    ranking: &RankingService,
    request: TriageRequest<'_>,
) -> Result<PreparedDigest> {
    let settings = request.settings;
    let input = load_triage_input(run, request).await?;
    rank_triage_input(run, ranking, settings, input).await
}

/// Runs the stages from ranking on, for a caller that had to inspect `input` first.
pub(crate) async fn rank_triage_input(
    run: &mut Run,
    ranking: &RankingService,
    settings: RunSettings<'_>,
    input: TriageInput,
) -> Result<PreparedDigest> {
    let TriageInput { ranking_input, filter, mut changes, .. } = input;
    let result = ranking.rank_input(run, &ranking_input, &settings.get_prompt()).await?;

    let (batches, now) = (ranking_input.project(|input| &input.batches[..]), ranking_input.now);
    let mut outcome = apply_findings(
        input.items.into_inner(),
        &result.findings,
        &batches,
        &ranking_input.policy,
        now,
    );
    apply_shared_actions(&mut outcome, &input.shared_actions, &batches, now);
    changes.item_events.extend(outcome.events);
    changes.request_timings.clone_from(&result.request_timings);
    let header = DigestHeader {
        name: settings.name.to_owned(),
        since: input.since.min(now),
        until: now,
        zone: settings.get_time_zone().iana_name().unwrap_or("UTC").to_owned(),
        missed_slot: settings.missed_slot,
        follows_state_loss: input.follows_state_loss,
        ranked_by: result.ranked_by,
        model_failure: result.failure.as_ref().map(|failure| failure.message.clone()),
        controls: settings.config.map(DigestConfig::get_item_controls).unwrap_or_default(),
    };
    let items = filter.for_ranked_items().apply(outcome.items);
    let model_fallback = Diagnostic::from_model_fallback(result.cli.as_ref(), &run.usage);
    let prepared = PreparedDigest {
        digest: Digest::new(header, &items, outcome.dropped_count, &result.findings, &batches),
        ranked_by: result.ranked_by,
        model_failure: result.failure.clone(),
        sources: input.sources,
        diagnostics: input.diagnostics.into_iter().chain(model_fallback).collect(),
        allowed_source_ids: input.allowed_source_ids,
        resume: compute_resume_time(&changes.cursors, &batches),
        changes,
    };
    ranking.save_record(run, &RankingRecord { input: ranking_input.into_inner(), result }).await?;
    Ok(prepared)
}

/// Runs the stages before ranking, for callers that make no model request.
pub async fn load_triage_input(run: &Run, request: TriageRequest<'_>) -> Result<TriageInput> {
    let (live, scope) = match request.source {
        TriageSource::Live(live) => (live, None),
        TriageSource::Scoped(live, scope) => (live, Some(scope)),
        TriageSource::Export { batches, since, until } => {
            let (fetched, filter) = (FetchResult::new(batches, until), AccessFilter::allow_all());
            let items = filter.apply(ItemSet::default());
            let policy = load_policy(None, request.settings).await;
            return Ok(build_input(
                request.settings,
                fetched,
                since,
                filter,
                items,
                Vec::new(),
                policy,
            ));
        }
    };
    let LiveSource { engine, sources, recipients, policy, state, range } = live;
    let DigestState { checkpoint, items } = state;
    let cursors = &checkpoint.cursors;
    let mut access =
        authorize_sources(&engine.slack, sources, recipients, &cursors.known_channels).await;
    access.enforce_policy(policy)?;
    access.remove_finished_matches(cursors, &items);

    let filter = access.to_filter();
    let team_policy = load_policy(Some(&engine.slack), request.settings).await;
    let hidden_items = items.iter().filter(|item| !filter.allows_item(&item.sources));
    // The watch and a user's command may pass only some of the digest's sources.
    let removed = match (scope, recipients.user) {
        (None, None) => RemovedSources::new(sources, &access, &cursors.known_channels, &items),
        _ => RemovedSources::default(),
    };
    let hidden_item_events = expire_hidden_items(hidden_items, &team_policy.0, range.until);
    let cited_source_ids = items.collect_source_ids();
    let items = filter.apply(items);

    run.report_progress(Progress::Fetching { source_count: access.allowed_source_ids.len() });
    let (corrections, shared_actions) = match request.settings.config {
        Some(digest) if filter.allows_team_context() => (
            CorrectionExamples::load(&engine.repositories, &digest.name).await?,
            engine.repositories.shared_actions.list_actions(&digest.name).await?,
        ),
        _ => Default::default(),
    };
    let changed_threads = &engine.repositories.changed_threads.list_threads().await?;
    let requests = FetchRequestBuilder {
        sources,
        cursors,
        items: &items,
        corrections: &corrections,
        changed_threads,
        range,
    };
    let snapshots = load_snapshot_policy(engine, run, &access, &requests).await?;
    let fetcher = SourceFetcher {
        slack: &engine.slack,
        feeds: &engine.feeds,
        clock: &engine.clock,
        scope,
        snapshots,
        digest_name: request.settings.name,
    };
    let fetch = fetcher.fetch_sources(&requests, &access, &cited_source_ids);
    let fetched = engine.shutdown.run_until_cancelled(fetch).await;
    let mut fetched = fetched.ok_or(Error::Cancelled("reading"))?;
    removed.report_hidden_items(&mut fetched.batches);
    fetched.diagnostics.extend(request.settings.config.and_then(|it| removed.to_diagnostic(it)));
    let input = build_input(
        request.settings,
        fetched,
        cursors.until,
        filter,
        items,
        hidden_item_events,
        team_policy,
    );
    let mut ranking_input = input.ranking_input.into_inner();
    ranking_input.team_context.corrections = corrections.select_confirmed(&ranking_input.batches);
    let ranking_input = input.filter.apply(ranking_input);
    let (channels, follows_state_loss) = (access.channels, cursors.follows_state_loss);
    Ok(TriageInput { ranking_input, channels, shared_actions, follows_state_loss, ..input })
}

/// Returns `None` if the run must scan history itself.
async fn load_snapshot_policy(
    engine: &Engine,
    run: &Run,
    access: &SourceAccess,
    requests: &FetchRequestBuilder<'_>,
) -> Result<Option<(SnapshotPolicy, MessageIndex)>> {
    let get_cost = |channel: &Channel| {
        let cursor = requests.cursors.channels.get(&channel.visibility.id);
        FetchCost::from(cursor.map(ChannelCursor::last_scan).unwrap_or_default())
    };
    let channels = access.channels.iter().filter_map(ConfiguredChannel::get_allowed_channel);
    let policy =
        engine.prefetch.get_policy(run, channels.map(get_cost).sum(), requests.range.until);
    match policy.filter(|_| !requests.range.has_explicit_start) {
        Some(policy) => Ok(Some((policy, engine.repositories.message_index.load_index().await?))),
        None => Ok(None),
    }
}

fn build_input(
    settings: RunSettings,
    fetched: FetchResult,
    since: Timestamp,
    filter: AccessFilter,
    items: Visible<ItemSet>,
    item_events: ItemEvents,
    (policy, policy_diagnostic): (Policy, Option<Diagnostic>),
) -> TriageInput {
    let FetchResult { batches, sources, mut diagnostics, allowed_source_ids, cursors } = fetched;
    let digest = settings.config.filter(|_| filter.allows_team_context());
    let (team_context, diagnostic) = digest.map(load_team_context).unwrap_or_default();
    diagnostics.extend(diagnostic.into_iter().chain(policy_diagnostic));
    let tracked_items = items.list_tracked_items();
    let ranking_input =
        RankingInput { batches, tracked_items, team_context, policy, now: cursors.until };
    TriageInput {
        ranking_input: filter.apply(ranking_input),
        channels: Vec::new(),
        sources,
        since,
        follows_state_loss: false,
        filter,
        items,
        shared_actions: Vec::new(),
        diagnostics,
        allowed_source_ids,
        changes: ChangeSet { cursors, item_events, request_timings: Vec::new() },
    }
}
