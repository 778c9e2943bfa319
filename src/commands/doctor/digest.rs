//! Checks a digest's destination, owners, sources, access, next slots and estimated cost.

use triage_claude::Claude;
use triage_core::access::Visible;
use triage_core::delivery::DeliveryState;
use triage_core::message::AccountType;
use triage_core::source::cursor::{INITIAL_FETCH_RANGE, LOOKBACK};
use triage_core::text::format_count;
use triage_slack::workspace::Channel;

use super::channels::{check_patterns, check_share};
use super::reporter::CheckReporter;
use super::watch::{check_responders, check_watch};
use triage_engine::config::DigestConfig;
use triage_engine::context::Engine;
use triage_engine::diagnostics::Topic;
use triage_engine::pipeline::{LiveSource, TriageRequest, TriageSource, load_triage_input};
use triage_engine::repository::DigestState;
use triage_engine::run::{Run, Trigger};
use triage_engine::stages::{
    ConfiguredChannel, FetchRange, RankingInput, Recipients, RunSettings, SourcePolicy,
    build_ranking_request, load_team_context, resolve_destination,
};

const DISPLAYED_SLOT_COUNT: usize = 3;

pub async fn check_digest(checks: &mut CheckReporter, engine: &Engine, digest: &DigestConfig) {
    let now = engine.clock.now();
    let slots = std::iter::successors(digest.schedule.find_next_slot(now), |slot| {
        digest.schedule.find_next_slot(*slot)
    })
    .take(DISPLAYED_SLOT_COUNT);
    checks.report_pass(
        "next slots",
        slots.map(|slot| digest.format_local_time(slot)).collect::<Vec<_>>().join(", "),
    );
    if let Some(slot) =
        digest.weekly_schedule.as_ref().and_then(|schedule| schedule.find_next_slot(now))
    {
        checks.report_pass("next figures", digest.format_local_time(slot));
    }
    check_owners(checks, engine, digest).await;
    check_responders(checks, engine, digest).await;
    match load_team_context(digest) {
        (_, Some(diagnostic)) => checks.report_failure("context_files", diagnostic.message),
        (team_context, None) if !team_context.files.is_empty() => {
            checks.report_pass("context_files", format_count(team_context.files.len(), "file"))
        }
        _ => {}
    }

    let known_channels =
        engine.repositories.checkpoints.get_known_channels(&digest.name).await.unwrap_or_default();
    let destination = checks.check_result(
        &digest.post_to,
        resolve_destination(&engine.slack, digest, &known_channels).await,
    );
    if let Some(destination) = &destination {
        check_destination(checks, engine, digest, destination).await;
    }
    let recipients = destination
        .as_ref()
        .map_or_else(Recipients::default, |channel| Recipients::from_digest(digest, channel));
    let mut state = DigestState::from_start_time(now - INITIAL_FETCH_RANGE);
    state.checkpoint.cursors.known_channels = known_channels.clone();
    let source = TriageSource::Live(LiveSource {
        engine,
        sources: &digest.sources,
        recipients,
        policy: SourcePolicy::Report,
        state,
        range: FetchRange { until: now, has_explicit_start: false },
    });
    let request = TriageRequest { settings: RunSettings::from_digest(digest), source };
    let input = load_triage_input(&Run::start(&digest.name, Trigger::Doctor, now), request).await;
    let Some(input) = checks.check_result("sources", input) else { return };
    check_channels(checks, engine, &input.channels).await;
    check_share(checks, digest, &input.channels, destination.as_ref());
    check_patterns(checks, engine, digest, &input.channels, &known_channels).await;
    let withheld =
        input.diagnostics.iter().find(|diagnostic| diagnostic.topic == Topic::WithheldChannels);
    if let Some(diagnostic) = withheld {
        checks.report_failure("access", &diagnostic.message);
    }
    for (index, source) in input.sources.iter().enumerate() {
        if withheld.is_some()
            && input.channels.get(index).is_some_and(ConfiguredChannel::is_withheld)
        {
            continue;
        }
        match source.fetch_status.reason() {
            Some(reason) => checks.report_failure(&source.name, reason),
            None => checks.report_pass(
                &source.name,
                format!("{} in the last day", format_count(source.messages, "message")),
            ),
        }
    }
    check_cost(checks, engine, digest, &input.ranking_input);
    check_watch(checks, engine, digest, &input).await;
}

async fn check_owners(checks: &mut CheckReporter, engine: &Engine, digest: &DigestConfig) {
    if digest.owners.is_empty() {
        checks.report_note("owners", "nobody would be notified of a failure, and `serve` needs one; add your member id to `owners`");
    }
    for owner in &digest.owners {
        let check_name = format!("owner {owner}");
        match checks.check_result(&check_name, engine.slack.fetch_profile(owner).await) {
            Some(profile) if matches!(profile.account_type, AccountType::Member | AccountType::GridMember | AccountType::Guest) => checks.report_pass(&check_name, profile.name),
            Some(_) => checks.report_failure(&check_name, "is deactivated, a bot or from another organisation; put a colleague's member id in `owners`"),
            None => {}
        }
    }
}

async fn check_destination(
    checks: &mut CheckReporter,
    engine: &Engine,
    digest: &DigestConfig,
    channel: &Channel,
) {
    let check_name = format!("#{}", channel.name);
    if channel.is_archived {
        return checks.report_failure(&check_name, "is archived; unarchive it, or change post_to");
    }
    let markers = engine.outbox.fetch_recent_markers(&channel.visibility.id, None).await;
    let Some(markers) = checks.check_result(&check_name, markers) else { return };
    checks.report_pass(&check_name, "the bot is in it, and can read its own posts");

    // Only a live workspace can confirm that Slack preserves a post's marker.
    let Ok(Some(outbox)) = engine.repositories.deliveries.get_outbox_entry(&digest.name).await
    else {
        return;
    };
    let Ok(DeliveryState::Sent(ts)) = engine.repositories.deliveries.get_state(&outbox.key).await
    else {
        return;
    };
    if markers.iter().any(|(_, marker)| marker.key == outbox.key) {
        checks.report_pass("marker", "Slack kept the last digest's marker");
    } else if outbox.channel == channel.visibility.id
        && ts.to_timestamp() > engine.clock.now() - LOOKBACK
    {
        checks.report_note("marker", "the last digest is deleted, or Slack dropped its marker; if so, a post whose API response is lost stays unconfirmed");
    }
}

async fn check_channels(
    checks: &mut CheckReporter,
    engine: &Engine,
    channels: &[ConfiguredChannel],
) {
    let iter_accessible_channels =
        || channels.iter().filter_map(ConfiguredChannel::get_allowed_channel);
    // Thread access depends on the scope, so one public and one private channel are sufficient.
    for is_public in [true, false] {
        for channel in
            iter_accessible_channels().filter(|channel| channel.visibility.is_public == is_public)
        {
            match engine.slack.check_thread_access(&channel.visibility.id).await {
                Ok(true) => {
                    checks.report_pass("threads", format!("can be read in #{}", channel.name))
                }
                Err(error) if error.to_string().contains("conversations.replies") => {
                    checks.report_failure("threads", error)
                }
                _ => continue,
            }
            break;
        }
    }
}

fn check_cost(
    checks: &mut CheckReporter,
    engine: &Engine,
    digest: &DigestConfig,
    input: &Visible<RankingInput>,
) {
    let Ok(claude) = Claude::new(engine.config.claude.to_settings(), &Default::default()) else {
        return;
    };
    let model_input =
        engine.ranking.build_model_input(input, &input.build_conversations(), &digest.prompt);
    let request = build_ranking_request(&digest.prompt, &model_input);
    let limits = &engine.config.claude;
    if engine.ranking.get_input_token_budget(&digest.prompt) == 0 {
        return checks.report_failure(
            "cost",
            "max_run_usd or max_day_usd is too low for any message; raise it under [claude]",
        );
    }
    let (estimated_usd, max_run_usd, max_day_usd) =
        (claude.estimate_typical_cost(&request), limits.max_run_usd, limits.max_day_usd);
    checks.report_pass("cost", format!("about ${estimated_usd:.3} for a digest of the last day; at most ${max_run_usd:.2} a run and ${max_day_usd:.2} a day"));
}
