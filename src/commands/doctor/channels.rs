//! Checks `share` and the channel patterns against the channels that the bot is in.

use triage_core::text::format_count;
use triage_engine::config::DigestConfig;
use triage_engine::config::channel_pattern::{is_pattern, matches_channel};
use triage_engine::context::Engine;
use triage_engine::repository::KnownChannels;
use triage_engine::stages::{
    ConfiguredChannel, find_matching_pattern, is_shared_by_pattern, is_source_channel,
};
use triage_slack::workspace::Channel;

use super::reporter::CheckReporter;

pub fn check_share(
    checks: &mut CheckReporter,
    digest: &DigestConfig,
    channels: &[ConfiguredChannel],
    destination: Option<&Channel>,
) {
    let post_to = &digest.post_to;
    for shared in &digest.share {
        let is_named_source = |source: &ConfiguredChannel| {
            source.reference == *shared
                || source.get_channel().is_some_and(|channel| channel.matches_reference(shared))
        };
        match destination {
            _ if !is_pattern(shared) && channels.iter().any(is_named_source) => checks.report_note(
                "share",
                format!("{shared} is posted to {post_to} regardless of who can read it"),
            ),
            _ if !is_pattern(shared) => checks.report_failure(
                "share",
                format!("{shared} is not in `channels`; add it there, or remove it from `share`"),
            ),
            Some(destination) if destination.visibility.is_externally_shared => checks.report_failure(
                "share",
                format!("{shared} matches nothing, because {post_to} is shared with another organisation; list each channel by name"),
            ),
            Some(destination) => {
                let sources = channels.iter().filter_map(ConfiguredChannel::get_channel);
                let count = sources.filter(|source| is_shared_by_pattern(shared, source, destination)).count();
                checks.report_note(
                    "share",
                    format!(
                        "{shared} matches {}, posted to {post_to} regardless of who can read it",
                        format_count(count, "public or externally shared channel")
                    ),
                );
            }
            None => {}
        }
    }
}

pub async fn check_patterns(
    checks: &mut CheckReporter,
    engine: &Engine,
    digest: &DigestConfig,
    channels: &[ConfiguredChannel],
    known_channels: &KnownChannels,
) {
    if digest.sources.iter_patterns().next().is_none() {
        return;
    }
    let unjoined = engine.slack.list_unjoined_channels().await;
    let Some(unjoined) = checks.check_result("patterns", unjoined) else { return };
    let joined = engine.slack.list_joined_channels().await;
    let Some(joined) = checks.check_result("patterns", joined) else { return };
    for pattern in digest.sources.iter_patterns() {
        let sources = channels.iter().filter_map(ConfiguredChannel::get_channel);
        let match_count = sources
            .filter(|channel| channel.is_member && matches_channel(pattern, channel))
            .count();
        let excluded = joined.iter().filter(|channel| {
            matches_channel(pattern, channel)
                && find_matching_pattern(&digest.sources, channel, known_channels).is_none()
        });
        let matches = format!("matches {}", format_count(match_count, "channel"));
        let message = match (match_count, excluded.count()) {
            (0, 0) => "matches no channel that the bot is in".to_owned(),
            (_, 0) => matches,
            (_, count) => format!("{matches}; `exclude` or a `post_to` removes {count} more"),
        };
        match match_count {
            0 => checks.report_note(pattern, message),
            _ => checks.report_pass(pattern, message),
        }
        let missing = unjoined.iter().filter(|channel| {
            find_matching_pattern(&digest.sources, channel, known_channels) == Some(pattern)
        });
        if let Some(names) = join_channel_names(missing) {
            let fix = "/invite the bot there, or add the name to `exclude`";
            checks.report_note(
                pattern,
                format!("not read, because the bot is not in {names}; {fix}"),
            );
        }
    }
}

/// Names the channels that the bot is in, and that no digest reads, excludes or posts to.
pub async fn check_unread_channels(checks: &mut CheckReporter, engine: &Engine) {
    // The checks of each digest have already reported a failed listing.
    let Ok(mut unread) = engine.slack.list_joined_channels().await else { return };
    for digest in &engine.config.digests {
        let known_channels = engine.repositories.checkpoints.get_known_channels(&digest.name).await;
        let known_channels = known_channels.unwrap_or_default();
        let destination_id = known_channels.get(&digest.post_to).map(|destination| &destination.id);
        unread.retain(|channel| {
            let mut exclusions = digest.sources.exclusions.iter().flatten();
            !is_source_channel(&digest.sources, channel, &known_channels)
                && destination_id != Some(&channel.visibility.id)
                && !exclusions.any(|reference| matches_channel(reference, channel))
        });
    }
    if let Some(names) = join_channel_names(unread.iter()) {
        let fix = "add each name to `channels` or to `exclude`";
        checks.report_note(
            "channels",
            format!("the bot is in {names}, which no digest reads; {fix}"),
        );
    }
}

fn join_channel_names<'a>(channels: impl Iterator<Item = &'a Channel>) -> Option<String> {
    channels.map(|channel| channel.to_source().name).reduce(|joined, name| joined + ", " + &name)
}
