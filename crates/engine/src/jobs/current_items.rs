//! A digest's stored items, updated with its new messages and filtered for one user. Nothing is
//! committed.

use std::collections::BTreeSet;

use triage_core::access::{AccessFilter, Visible};
use triage_core::id::{ItemId, SourceId, UserId};
use triage_core::item::{Item, ItemSet};
use triage_core::source::cursor::INITIAL_FETCH_RANGE;

use crate::config::{DigestConfig, Sources};
use crate::context::Engine;
use crate::error::Result;
use crate::pipeline::{LiveSource, TriageRequest, TriageSource, run_triage};
use crate::repository::{DigestCheckpoint, DigestState};
use crate::run::Run;
use crate::stages::{
    FetchRange, PreparedDigest, Recipients, RunSettings, SourcePolicy, authorize_sources,
    authorize_user, resolve_destination,
};

pub struct CurrentItems {
    pub prepared: PreparedDigest,
    /// The stored items, including closed ones, with the events of the new messages applied.
    pub items: Visible<ItemSet>,
    /// The items that only the new messages have opened.
    pub unstored_ids: BTreeSet<ItemId>,
}

/// Returns the access filter of `user` for `digest`.
pub async fn load_user_filter(
    engine: &Engine,
    digest: &DigestConfig,
    user: &UserId,
) -> Result<AccessFilter> {
    let known_channels = engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
    Ok(authorize_user(&engine.slack, digest, user, &known_channels).await)
}

/// Returns the access filter for the audience of the digest's `post_to`.
pub(super) async fn load_destination_filter(
    engine: &Engine,
    digest: &DigestConfig,
) -> Result<AccessFilter> {
    let known_channels = engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
    let destination = resolve_destination(&engine.slack, digest, &known_channels).await?;
    let recipients = Recipients::from_digest(digest, &destination);
    Ok(authorize_sources(&engine.slack, &digest.sources, recipients, &known_channels)
        .await
        .to_filter())
}

/// `user` must be able to open the digest's `post_to`. With `channel`, fetches only that channel and
/// the sources that share an open item with it.
pub async fn load_current_items(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    user: &UserId,
    channel: Option<&SourceId>,
) -> Result<CurrentItems> {
    let (repositories, now) = (&engine.repositories, engine.clock.now());
    let checkpoint = repositories.checkpoints.get_checkpoint(&digest.name).await?;
    let checkpoint =
        checkpoint.unwrap_or_else(|| DigestCheckpoint::from_start_time(now - INITIAL_FETCH_RANGE));
    let stored = repositories.items.list_items(&digest.name).await?;
    let destination =
        resolve_destination(&engine.slack, digest, &checkpoint.cursors.known_channels).await?;
    let sources = match channel {
        Some(channel) => select_related_sources(&digest.sources, &stored, channel),
        None => digest.sources.clone(),
    };
    let source = TriageSource::Live(LiveSource {
        engine,
        sources: &sources,
        recipients: Recipients {
            user: Some(user),
            destination: Some(&destination),
            ..Recipients::default()
        },
        policy: SourcePolicy::Report,
        state: DigestState { checkpoint, items: stored.clone() },
        range: FetchRange { until: now, has_explicit_start: false },
    });
    let request = TriageRequest { settings: RunSettings::from_digest(digest), source };
    let prepared = run_triage(run, &engine.ranking, request).await?;

    let mut items = stored.clone();
    items.apply_events(&prepared.changes.item_events, now);
    let unstored_ids =
        items.iter().map(|item| item.id.clone()).filter(|id| stored.get(id).is_none()).collect();
    let items = AccessFilter::new(prepared.allowed_source_ids.clone(), true).apply(items);
    Ok(CurrentItems { prepared, items, unstored_ids })
}

fn select_related_sources(all: &Sources, items: &ItemSet, channel: &SourceId) -> Sources {
    let related = items.iter().filter(|item| item.is_open() && item.sources.contains(channel));
    let mut ids: BTreeSet<_> = related.flat_map(|item| &item.sources).chain([channel]).collect();
    let feeds = all.feeds.iter().filter(|feed| ids.remove(&feed.source().id)).cloned().collect();
    Sources { channels: ids.iter().map(ToString::to_string).collect(), feeds, ..all.clone() }
}

/// Whether a digest has an open item that cites one of `channels`, or that it posts to one of them.
pub async fn has_open_items(engine: &Engine, channels: &BTreeSet<SourceId>) -> Result<bool> {
    for digest in &engine.config.digests {
        let known_channels =
            engine.repositories.checkpoints.get_known_channels(&digest.name).await?;
        let is_destination = known_channels
            .get(&digest.post_to)
            .is_some_and(|known| channels.contains(&(&known.id).into()));
        let is_relevant = |item: &Item| {
            item.is_actionable() && (is_destination || !item.sources.is_disjoint(channels))
        };
        if engine.repositories.items.list_items(&digest.name).await?.iter().any(is_relevant) {
            return Ok(true);
        }
    }
    Ok(false)
}
