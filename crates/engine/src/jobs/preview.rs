//! Previews, which change no cursor, slot or item.

use jiff::{SignedDuration, Timestamp};
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey};
use triage_core::id::UserId;
use triage_core::item::ItemSet;
use triage_core::source::cursor::INITIAL_FETCH_RANGE;
use triage_slack::block_kit;
use triage_slack::workspace::Channel;

use super::rendered_digest::{RenderedDigest, render_and_save};
use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Error, Result};
use crate::outbox::{OutboxMessage, SendOutcome};
use crate::pipeline::{
    LiveSource, TriageInput, TriageRequest, TriageSource, load_triage_input, run_triage,
};
use crate::repository::DigestState;
use crate::run::Run;
use crate::stages::{
    FetchRange, Recipients, RunSettings, SourcePolicy, build_initial_checkpoint, can_open_channel,
    resolve_destination,
};

/// The maximum age at which a preview can be posted.
pub const PREVIEW_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

/// User-specified bounds, which override the digest's cursors.
#[derive(Clone, Copy, Default)]
pub struct TimeRange {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TimeRange {
    /// `until` defaults to `latest`, and `since` to one day before `until`.
    pub fn resolve_bounds(self, latest: Timestamp) -> (Timestamp, Timestamp) {
        let until = self.until.unwrap_or(latest);
        (self.since.unwrap_or(until - INITIAL_FETCH_RANGE), until)
    }

    fn starts_at_checkpoint(self, state: &DigestState) -> bool {
        self.since.is_none()
            && self.until.is_none_or(|until| state.checkpoint.cursors.until < until)
    }

    fn has_bound(self) -> bool {
        self.since.or(self.until).is_some()
    }
}

pub struct Preview {
    pub rendered: RenderedDigest,
    destination_label: String,
    /// An error contains the reason that the preview has no Post button.
    postable: Result<(), &'static str>,
}

/// The initial state, fetch range and destination of a preview.
struct PreviewStart {
    destination: Channel,
    state: DigestState,
    policy: SourcePolicy,
    range: FetchRange,
}

impl PreviewStart {
    async fn load(
        engine: &Engine,
        digest: &DigestConfig,
        user: Option<&UserId>,
        range: TimeRange,
    ) -> Result<Self> {
        let now = engine.clock.now();
        let stored = engine.repositories.load_digest_state(&digest.name).await?;
        let known_channels = stored.as_ref().map(|state| &state.checkpoint.cursors.known_channels);
        let known_channels = known_channels.cloned().unwrap_or_default();
        let destination = resolve_destination(&engine.slack, digest, &known_channels).await?;
        let is_first_run = stored.is_none() && user.is_none();
        let policy =
            if is_first_run { SourcePolicy::RequireExisting } else { SourcePolicy::Report };

        let (since, until) = range.resolve_bounds(now);
        let mut state = match stored {
            Some(state) if range.starts_at_checkpoint(&state) => state,
            _ if range.has_bound() => DigestState::from_start_time(since),
            _ => {
                // Users try a preview before they invite the bot to `post_to`.
                let markers = engine.outbox.fetch_recent_markers(&destination.visibility.id, None);
                let markers = markers.await.unwrap_or_default();
                let status = engine.repositories.statuses.get_status(&digest.name).await?;
                let checkpoint =
                    build_initial_checkpoint(&digest.name, &markers, status.first_served_at, now);
                DigestState { checkpoint, items: ItemSet::default() }
            }
        };
        state.checkpoint.cursors.known_channels = known_channels;
        let range = FetchRange { until: until.min(now), has_explicit_start: range.since.is_some() };
        Ok(Self { destination, state, policy, range })
    }

    fn to_request<'a>(
        &'a self,
        engine: &'a Engine,
        digest: &'a DigestConfig,
        user: Option<&'a UserId>,
    ) -> TriageRequest<'a> {
        let source = LiveSource {
            engine,
            sources: &digest.sources,
            recipients: Recipients { user, ..Recipients::from_digest(digest, &self.destination) },
            policy: self.policy,
            state: self.state.clone(),
            range: self.range,
        };
        TriageRequest {
            settings: RunSettings::from_digest(digest),
            source: TriageSource::Live(source),
        }
    }
}

/// Returns the ranking input of the next digest.
pub async fn load_preview_input(
    engine: &Engine,
    run: &Run,
    digest: &DigestConfig,
    range: TimeRange,
) -> Result<TriageInput> {
    let start = PreviewStart::load(engine, digest, None, range).await?;
    load_triage_input(run, start.to_request(engine, digest, None)).await
}

/// Returns the next digest, without the sources that `user` cannot access.
pub async fn create_preview(
    engine: &Engine,
    run: &mut Run,
    digest: &DigestConfig,
    user: Option<&UserId>,
    range: TimeRange,
) -> Result<Preview> {
    let start = PreviewStart::load(engine, digest, user, range).await?;
    let prepared = run_triage(run, &engine.ranking, start.to_request(engine, digest, user)).await?;
    let PreviewStart { destination, state, .. } = start;
    let key = IdempotencyKey::new(&digest.name, DeliveryTrigger::Preview(run.id.to_string()));
    let rendered =
        render_and_save(engine, &run.id, key, digest, &destination, &state.checkpoint, prepared)
            .await?;

    let can_open_destination = match user {
        Some(user) => can_open_channel(&engine.slack, user, &destination).await,
        None => true,
    };
    let postable = if range.has_bound() {
        Err("it covers a time range that you chose, not the time since the last digest")
    } else if user.is_some()
        && !rendered.is_access_unchanged(&engine.slack, digest, &destination).await
    {
        Err("it omits sources that you cannot open")
    } else if !can_open_destination && state.items.iter().next().is_some() {
        Err("it omits earlier items, since you cannot open that channel")
    } else {
        Ok(())
    };
    let destination_label =
        if can_open_destination { format!("#{}", destination.name) } else { "its channel".into() };
    Ok(Preview { rendered, destination_label, postable })
}

/// Sends `preview` to `user` as a DM, with its cost and its buttons.
pub async fn send_preview(
    engine: &Engine,
    run: &Run,
    user: &UserId,
    preview: &Preview,
) -> Result<()> {
    let Preview { rendered, destination_label, postable } = preview;
    let controls = block_kit::render_preview_controls(
        run.id.as_str(),
        run.usage.cost_usd,
        destination_label,
        *postable,
    );
    // Items get no buttons, since a preview changes no item.
    let mut parts = block_kit::render_digest(
        &rendered.prepared.digest,
        &rendered.marker,
        None,
        &ItemSet::default(),
    );
    let top_level = block_kit::merge_messages(parts.remove(0).message, controls);
    let top_level_count = top_level.len();
    let key = IdempotencyKey::new(&run.digest, DeliveryTrigger::DirectMessage(run.id.to_string()));
    let mut root = None;
    let messages = top_level.into_iter().chain(parts.into_iter().map(|part| part.message));
    for (index, message) in messages.enumerate() {
        let thread = root.filter(|_| index >= top_level_count);
        let message = OutboxMessage::new(key.with_part(index), user.as_str(), thread, message);
        match engine.outbox.send_message(&message).await? {
            SendOutcome::Sent(ts) => root = root.or(Some(ts)),
            SendOutcome::Unconfirmed(cause) => return Err(Error::PostUnconfirmed(cause)),
            SendOutcome::Superseded => {}
        }
    }
    Ok(())
}
