//! Fetches the channels of large digests before they are needed. Changes no cursor or item.
//!
//! No access is checked here: a run reads a snapshot only for a channel that it has authorized.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use triage_core::id::ChannelId;
use triage_core::source::cursor::ScanSummary;
use triage_slack::client::CallPriority;
use triage_slack::history::FetchRequest;
use triage_slack::workspace::{Channel, SnapshotPolicy};

use super::directory::{load_directory, save_directory};
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::Result;
use crate::prefetch_state::FetchCost;
use crate::repository::DigestState;
use crate::stages::{
    CorrectionExamples, FetchRange, FetchRequestBuilder, Recipients, authorize_sources,
    build_initial_checkpoint, find_matching_pattern, resolve_destination,
};

/// Each holds all of a channel's scanned history until its threads are read.
const MAX_CONCURRENT_CHANNELS: usize = 8;

/// Predicts the calls of `digests`, from their last fetch and the threads that events reported.
pub async fn estimate_fetch_cost(engine: &Engine, digests: &[&DigestConfig]) -> Result<FetchCost> {
    let index = engine.repositories.message_index.load_index().await?;
    let (mut costs, mut channel_keys) = (Vec::new(), BTreeSet::new());
    for digest in digests {
        let checkpoint = engine.repositories.checkpoints.get_checkpoint(&digest.name).await?;
        let cursors = checkpoint.map(|it| it.cursors.channels).unwrap_or_default();
        costs.extend(cursors.iter().map(|(id, cursor)| {
            let times = index.get(id).into_iter().flat_map(|activity| activity.threads.values());
            let changed_count = times.filter(|time| **time >= cursor.read_until()).count();
            let scan = cursor.last_scan();
            FetchCost::from(ScanSummary {
                thread_count: scan.thread_count.max(changed_count),
                ..scan
            })
        }));
        channel_keys.extend(cursors.keys().map(ToString::to_string));
        if cursors.is_empty() {
            let keys = list_channel_keys(engine, digest).await;
            costs.extend(keys.iter().map(|_| FetchCost::from(ScanSummary::default())));
            channel_keys.extend(keys);
        }
    }
    let (channel_count, search_count) = (channel_keys.len(), 2 * digests.len());
    Ok(FetchCost { channel_count, search_count, ..costs.into_iter().sum() })
}

/// Returns the references of the named channels and the ids of the matched ones.
async fn list_channel_keys(engine: &Engine, digest: &DigestConfig) -> Vec<String> {
    let mut keys: Vec<_> = digest.sources.iter_named_channels().cloned().collect();
    if digest.sources.iter_patterns().next().is_some() {
        let mut joined = engine.slack.list_joined_channels().await.unwrap_or_default();
        joined
            .retain(|it| find_matching_pattern(&digest.sources, it, &Default::default()).is_some());
        keys.extend(joined.iter().map(|channel| channel.visibility.id.to_string()));
    }
    keys
}

/// Scans each channel of `digests` once, unless it has a snapshot that satisfies `policy`. A channel
/// that cannot be read is skipped, and the run reports its error.
pub async fn prefetch_digests(
    engine: &Engine,
    digests: &[&DigestConfig],
    policy: SnapshotPolicy,
) -> Result<()> {
    load_directory(engine).await;
    let mut channels = ChannelRequests::new();
    for digest in digests {
        add_channel_requests(engine, digest, &mut channels).await?;
    }
    let prefetches = (channels.into_values())
        .map(|(channel, requests)| prefetch_channel(engine, channel, requests, policy));
    let prefetches: Vec<_> = prefetches.collect();
    stream::iter(prefetches).buffer_unordered(MAX_CONCURRENT_CHANNELS).count().await;
    save_directory(engine).await;
    Ok(())
}

type ChannelRequests = BTreeMap<ChannelId, (Channel, BTreeMap<String, FetchRequest>)>;

async fn add_channel_requests(
    engine: &Engine,
    digest: &DigestConfig,
    channels: &mut ChannelRequests,
) -> Result<()> {
    let Engine { repositories, slack, .. } = engine;
    let known_channels = repositories.checkpoints.get_known_channels(&digest.name).await?;
    let mut markers = Vec::new();
    if let Ok(destination) = resolve_destination(slack, digest, &known_channels).await {
        // The searches at the slot then read only later messages.
        let fetch =
            engine.outbox.fetch_recent_markers(&destination.visibility.id, Some(&digest.name));
        markers = fetch.await.unwrap_or_default();
    }
    let until = engine.clock.now();
    let DigestState { checkpoint, items } = match repositories
        .load_digest_state(&digest.name)
        .await?
    {
        Some(state) => state,
        None => {
            let first_served_at =
                repositories.statuses.get_status(&digest.name).await?.first_served_at;
            let checkpoint =
                build_initial_checkpoint(&digest.name, &markers, first_served_at, until);
            DigestState { checkpoint, items: repositories.items.list_items(&digest.name).await? }
        }
    };
    let requests = FetchRequestBuilder {
        sources: &digest.sources,
        cursors: &checkpoint.cursors,
        items: &items,
        corrections: &CorrectionExamples::load(repositories, &digest.name).await?,
        changed_threads: &repositories.changed_threads.list_threads().await?,
        range: FetchRange { until, has_explicit_start: false },
    };
    let access =
        authorize_sources(slack, &digest.sources, Recipients::default(), &known_channels).await;
    for configured in &access.channels {
        if let Some(channel) = configured.get_allowed_channel().filter(|channel| channel.is_member)
        {
            let entry = channels.entry(channel.visibility.id.clone());
            let (_, by_digest) = entry.or_insert_with(|| (channel.clone(), BTreeMap::new()));
            by_digest.insert(digest.name.clone(), requests.build_request(configured));
        }
    }
    Ok(())
}

async fn prefetch_channel(
    engine: &Engine,
    channel: Channel,
    mut requests: BTreeMap<String, FetchRequest>,
    policy: SnapshotPolicy,
) {
    let until = engine.clock.now();
    requests.values_mut().for_each(|request| request.until = until);
    CallPriority::Background
        .run_work(engine.slack.prefetch_channel(&channel, &requests, policy))
        .await
}
