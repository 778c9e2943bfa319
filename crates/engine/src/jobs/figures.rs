//! Loads the input of the service figures, and posts the figures on `weekly_schedule`.

use jiff::{SignedDuration, Timestamp};
use triage_core::access::Visible;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::digest::Line;
use triage_core::figures::{Backlog, ServiceClock, TimingSet, build_figure_lines};
use triage_core::item::ItemSet;
use triage_core::text::format_count;
use triage_slack::block_kit;

use crate::config::DigestConfig;
use crate::context::Engine;
use crate::error::{Error, Result};
use crate::outbox::OutboxMessage;
use crate::repository::Repositories;
use crate::stages::{Recipients, authorize_sources, resolve_destination};

pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A digest's stored items and request timings, before any access filter.
pub struct ServiceHistory {
    pub items: ItemSet,
    /// May start before the requested time.
    pub timings: TimingSet,
    /// The end of the last posted digest.
    pub read_until: Timestamp,
}

pub async fn load_service_history(
    repositories: &Repositories,
    digest: &DigestConfig,
    since: Timestamp,
    now: Timestamp,
) -> Result<ServiceHistory> {
    let checkpoint = repositories.checkpoints.get_checkpoint(&digest.name).await?;
    let items = repositories.items.list_items(&digest.name).await?;
    let timings = repositories.request_timings.list_timings(&digest.name, since, &items).await?;
    let read_until = checkpoint.map_or(now, |checkpoint| checkpoint.cursors.until.min(now));
    Ok(ServiceHistory { items, timings, read_until })
}

pub fn build_service_clock(digest: &DigestConfig, read_until: Timestamp) -> ServiceClock<'_> {
    ServiceClock {
        working_hours: &digest.working_hours,
        read_until,
        find_reply_target: Box::new(|timing| {
            let watch = digest.watch.as_ref()?;
            watch.find_reply_target(&timing.source.as_str().into(), &timing.source_name)
        }),
    }
}

/// Posts the figures of the week up to the last digest, at most once for `slot`. The period starts
/// no later than the previous one ended, so that no request is skipped.
pub async fn post_weekly_figures(
    engine: &Engine,
    digest: &DigestConfig,
    slot: Timestamp,
) -> Result<()> {
    let (Engine { repositories, slack, outbox, .. }, now) = (engine, engine.clock.now());
    let checkpoint = repositories.checkpoints.get_checkpoint(&digest.name).await?;
    let until = checkpoint.as_ref().map_or(now, |checkpoint| checkpoint.cursors.until.min(now));
    let previous_until = repositories.statuses.get_status(&digest.name).await?.figures_until;
    let since = previous_until.unwrap_or(until).min(until - WEEK);
    let history = load_service_history(repositories, digest, since, now).await?;

    let known_channels =
        checkpoint.as_ref().map(|checkpoint| checkpoint.cursors.known_channels.clone());
    let known_channels = known_channels.unwrap_or_default();
    let destination = resolve_destination(slack, digest, &known_channels).await?;
    let recipients = Recipients::from_digest(digest, &destination);
    let access = authorize_sources(slack, &digest.sources, recipients, &known_channels).await;
    if access.has_outage() {
        return Err(Error::AccessUnchecked);
    }
    let filter = access.to_filter();
    let (timings, items) = (filter.apply(history.timings), filter.apply(history.items));
    let mut lines = build_post_lines(digest, &timings, &items, since..until, now);
    let omitted_count =
        access.channels.iter().filter(|channel| channel.get_allowed_channel().is_none()).count();
    if checkpoint.is_none_or(|checkpoint| checkpoint.revision == 0) {
        lines.truncate(1);
        lines.push(Line::new("No digest has been posted yet, so there are no figures."));
    } else if omitted_count > 0 {
        let channels = format_count(omitted_count, "channel");
        lines.push(Line::new(format!(
            "⚠️ This omits {channels} that the digest could not read or may not show here."
        )));
    }

    let key = IdempotencyKey::new(&digest.name, DeliveryTrigger::Figures(slot));
    let (channel, content) =
        (destination.visibility.id.as_str(), block_kit::render_line_list(&lines));
    let marker = Some(Marker { key: key.clone(), since, resume: until });
    outbox
        .send_message(&OutboxMessage { marker, ..OutboxMessage::new(key, channel, None, content) })
        .await?;
    let update = repositories.statuses.update_status(&digest.name, |status| {
        (status.figures_slot, status.figures_until) = (Some(slot), Some(until));
    });
    update.await
}

fn build_post_lines(
    digest: &DigestConfig,
    timings: &Visible<TimingSet>,
    items: &Visible<ItemSet>,
    period: std::ops::Range<Timestamp>,
    now: Timestamp,
) -> Vec<Line> {
    let requests = timings.iter().filter(|timing| period.contains(&timing.get_request_time()));
    let figures = build_service_clock(digest, period.end).compute_figures(requests);
    let [since, until] = [period.start, period.end].map(|time| digest.format_local_time(time));
    let heading = Line::default()
        .append_strong_text(&digest.name)
        .append_text(format!(": service figures, {since} to {until}"));
    [heading]
        .into_iter()
        .chain(build_figure_lines(
            &figures,
            &Backlog::from_items(items, now),
            digest.working_hours.is_always_working_time(),
        ))
        .collect()
}
