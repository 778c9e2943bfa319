//! Selects the digest to post: a preview, one that an earlier run rendered, or a new one.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::SignedDuration;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::id::Ts;
use triage_core::source::SourceBatch;
use triage_slack::workspace::Channel;

use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Error, Result, UserError};
use crate::jobs::rendered_digest::{RenderedDigest, render_and_save};
use crate::jobs::staleness::{has_changed_quote, has_recovered_source, refetch_batch};
use crate::pipeline::{
    LiveSource, TriageRequest, TriageSource, load_triage_input, rank_triage_input,
};
use crate::repository::{DigestCheckpoint, DigestState, Repositories};
use crate::run::{Run, Trigger};
use crate::stages::{
    FetchRange, RankingRecord, Recipients, RunSettings, SourcePolicy, authorize_sources,
    build_initial_checkpoint,
};

/// A digest that starts more than this after its slot is marked as late.
const LATE_THRESHOLD: SignedDuration = SignedDuration::from_mins(15);

/// If most channels fail with a transient error, they are fetched again after each of these delays,
/// so that a short outage does not consume the slot.
const OUTAGE_RETRY_DELAYS: [Duration; 3] =
    [Duration::from_secs(4), Duration::from_secs(8), Duration::from_secs(16)];

/// Fails if the checkpoint or the destination's access has changed since `preview` was rendered.
pub(super) async fn check_preview(
    engine: &Engine,
    digest: &DigestConfig,
    preview: &RenderedDigest,
    destination: &Channel,
) -> Result<()> {
    let checkpoints = &engine.repositories.checkpoints;
    let initial = DigestCheckpoint::from_start_time(preview.marker.since);
    let checkpoint = checkpoints.get_or_create_checkpoint(&digest.name, &initial).await?;
    let problem = if !preview.starts_at(&checkpoint) {
        "A newer digest has been posted since this preview."
    } else if !preview.is_access_unchanged(&engine.slack, digest, destination).await {
        "Access to the digest's sources has changed since this preview."
    } else if is_preview_outdated(engine, preview).await? {
        "A message in this preview has been edited or deleted."
    } else {
        return Ok(());
    };
    Err(UserError::new(format!("{problem} Ask for another.")).into())
}

async fn is_preview_outdated(engine: &Engine, preview: &RenderedDigest) -> Result<bool> {
    let record = engine.repositories.records.load_record::<RankingRecord>(&preview.run).await?;
    let Some(RankingRecord { input, result }) = record else { return Ok(true) };
    let is_quoted = |batch: &&SourceBatch| {
        let mut evidence = result.findings.ranked.iter().flat_map(|finding| &finding.evidence);
        evidence.any(|evidence| evidence.source == batch.source.id)
    };
    let fetches = (input.batches.iter().filter(is_quoted))
        .map(|batch| refetch_batch(&engine.slack, batch, engine.clock.now()));
    Ok(has_changed_quote(&result.findings, &input.batches, &join_all(fetches).await))
}

/// Fetches the sources. Reuses the digest that an earlier run rendered for `key` unless that is out
/// of date, and otherwise ranks them.
pub(super) async fn select_digest(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    key: &IdempotencyKey,
    destination: &Channel,
    markers: &[(Ts, Marker)],
) -> Result<RenderedDigest> {
    let recipients = Recipients::from_digest(digest, destination);
    let state = load_or_create_state(engine, digest, recipients, markers).await?;
    let checkpoint = &state.checkpoint;
    // A first digest that is run manually was not expected at its slot.
    let was_expected = checkpoint.revision > 0 || run.trigger == Trigger::Schedule;
    let is_late = |slot| was_expected && engine.clock.now().duration_since(slot) > LATE_THRESHOLD;
    let missed_slot = match key.trigger {
        DeliveryTrigger::Slot(slot) if is_late(slot) => Some(slot),
        _ => None,
    };
    let settings = RunSettings { missed_slot, ..RunSettings::from_digest(digest) };

    let mut delays = OUTAGE_RETRY_DELAYS.into_iter();
    let input = loop {
        let source = TriageSource::Live(LiveSource {
            engine,
            sources: &digest.sources,
            recipients,
            policy: SourcePolicy::Report,
            state: state.clone(),
            range: FetchRange { until: engine.clock.now(), has_explicit_start: false },
        });
        let input = load_triage_input(run, TriageRequest { settings, source }).await?;
        let failed_count =
            input.ranking_input.batches.iter().filter(|batch| batch.has_transient_error).count();
        let Some(delay) = delays.next().filter(|_| 2 * failed_count > input.channels.len()) else {
            break input;
        };
        let sleep = engine.shutdown.run_until_cancelled(tokio::time::sleep(delay));
        sleep.await.ok_or(Error::Cancelled("waiting for Slack to recover"))?;
    };

    let Repositories { deliveries, records, .. } = &engine.repositories;
    if let Some(entry) = deliveries.get_outbox_entry(&digest.name).await?
        && entry.key == *key
        && let Some(unsent) = records.load_record::<RenderedDigest>(&entry.run).await?
        && unsent.starts_at(checkpoint)
        && let Some(earlier) = records.load_record::<RankingRecord>(&entry.run).await?
        && let (before, now) = (&earlier.input.batches, &input.ranking_input.batches)
        && !has_recovered_source(before, now)
        && !has_changed_quote(&earlier.result.findings, before, now)
        && unsent.is_access_unchanged(&engine.slack, digest, destination).await
    {
        return Ok(unsent);
    }
    let prepared = rank_triage_input(run, &engine.ranking, settings, input).await?;
    render_and_save(engine, &run.id, key.clone(), digest, destination, checkpoint, prepared).await
}

async fn load_or_create_state(
    engine: &Engine,
    digest: &DigestConfig,
    recipients: Recipients<'_>,
    markers: &[(Ts, Marker)],
) -> Result<DigestState> {
    let repositories = &engine.repositories;
    if let Some(state) = repositories.load_digest_state(&digest.name).await? {
        return Ok(state);
    }
    let mut access =
        authorize_sources(&engine.slack, &digest.sources, recipients, &Default::default()).await;
    access.enforce_policy(SourcePolicy::RequireExisting)?;
    let first_served_at = repositories.statuses.get_status(&digest.name).await?.first_served_at;
    let initial =
        build_initial_checkpoint(&digest.name, markers, first_served_at, engine.clock.now());
    let checkpoint =
        repositories.checkpoints.get_or_create_checkpoint(&digest.name, &initial).await?;
    Ok(DigestState { checkpoint, items: repositories.items.list_items(&digest.name).await? })
}
