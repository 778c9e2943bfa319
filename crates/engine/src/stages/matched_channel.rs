//! Resolves channel patterns, computes the start time of a new match, and removes former matches.

use futures_util::future::join_all;
use jiff::Timestamp;
use triage_core::source::cursor::INITIAL_FETCH_RANGE;
use triage_core::source::{FetchStatus, SourceBatch};
use triage_slack::workspace::{ChannelError, Workspace};

use super::denial::AccessDenial;
use super::resolve::{
    ChannelOrigin, ConfiguredChannel, ResolvedChannel, find_matching_pattern, is_excluded,
    resolve_reference,
};
use crate::config::Sources;
use crate::repository::{KnownChannels, MatchState, SourceCursors};

const NEW_MATCH_NOTICE: &str = "new to this digest, and read from now on";

/// Returns the current and the former matches of the patterns of `sources`, not yet authorized.
pub(super) async fn resolve_patterns(
    slack: &Workspace,
    sources: &Sources,
    known_channels: &KnownChannels,
) -> Vec<ConfiguredChannel> {
    if sources.iter_patterns().next().is_none() {
        return Vec::new();
    }
    let list_unresolved = |build_denial: &dyn Fn(&str) -> AccessDenial| {
        let to_channel = |pattern: &String| ConfiguredChannel {
            reference: pattern.clone(),
            origin: ChannelOrigin::UnresolvedPattern,
            resolved: ResolvedChannel::Unresolved(build_denial(pattern)),
        };
        sources.iter_patterns().map(to_channel).collect()
    };
    let joined = match slack.list_joined_channels().await {
        Ok(joined) => joined,
        Err(error) => {
            let error = ChannelError::from(error);
            return list_unresolved(&|_| AccessDenial::from_lookup_error(&error, true));
        }
    };
    let mut channels: Vec<_> = (joined.into_iter())
        .filter_map(|channel| {
            let pattern = find_matching_pattern(sources, &channel, known_channels)?;
            Some(ConfiguredChannel {
                reference: channel.visibility.id.to_string(),
                origin: ChannelOrigin::Matched(pattern.clone()),
                resolved: ResolvedChannel::Allowed(channel),
            })
        })
        .collect();

    let matched_ids: std::collections::HashSet<_> =
        channels.iter().map(|channel| channel.reference.as_str()).collect();
    let unmatched = (known_channels.values())
        .filter(|known| known.match_state.is_some() && !matched_ids.contains(known.id.as_str()));
    let unmatched = join_all(unmatched.map(|known| async move {
        let lookup = resolve_reference(slack, known.id.as_str(), known_channels).await;
        let is_excluded = is_excluded(sources, &known.id, lookup.as_ref().ok(), known_channels);
        let resolved = match lookup {
            Ok(channel) => ResolvedChannel::Allowed(channel),
            Err(error) => {
                ResolvedChannel::Unresolved(AccessDenial::from_unresolved_match(&error, known))
            }
        };
        let origin = ChannelOrigin::Unmatched { is_excluded };
        ConfiguredChannel { reference: known.id.to_string(), origin, resolved }
    }))
    .await;
    channels.extend(unmatched);

    let has_other_source =
        sources.iter_named_channels().next().is_some() || !sources.feeds.is_empty();
    if channels.is_empty() && !has_other_source {
        return list_unresolved(&AccessDenial::from_unmatched_pattern);
    }
    channels
}

/// Returns the start time of a new match of `pattern`: a day before `until`, or at the last digest
/// if that is earlier, so that no message is skipped if digests are more than a day apart.
pub(super) fn compute_match_start(
    cursors: &SourceCursors,
    pattern: &str,
    until: Timestamp,
) -> Timestamp {
    let last_listed_at = cursors.start_times.get(pattern).copied().unwrap_or(cursors.until);
    if is_first_run(cursors) {
        last_listed_at
    } else {
        last_listed_at.min(until - INITIAL_FETCH_RANGE)
    }
}

/// A first run starts at a marker or a day ago, and none of its channels is reported as new.
fn is_first_run(cursors: &SourceCursors) -> bool {
    cursors.known_channels.is_empty()
}

/// Whether `channel` is a former match that no digest has to report again.
pub(super) fn is_finished_match(
    channel: &ConfiguredChannel,
    cursors: &SourceCursors,
    has_items: bool,
) -> bool {
    let ChannelOrigin::Unmatched { is_excluded } = channel.origin else { return false };
    match get_match_state(channel, cursors) {
        _ if is_excluded && channel.get_denial().is_some() => true,
        Some(MatchState::Ended) => !has_items,
        _ => false,
    }
}

fn get_match_state(channel: &ConfiguredChannel, cursors: &SourceCursors) -> Option<MatchState> {
    cursors.known_channels.get(&channel.reference)?.match_state
}

/// Sets `batch.notice` for a current match, and returns its next state.
pub(super) fn update_matched_channel(
    channel: &ConfiguredChannel,
    batch: &mut SourceBatch,
    cursors: &SourceCursors,
    has_explicit_start: bool,
) -> MatchState {
    let is_new = match get_match_state(channel, cursors) {
        Some(state) => state == MatchState::Pending,
        None => {
            !is_first_run(cursors)
                && !cursors.channels.contains_key(&channel.reference.as_str().into())
        }
    };
    match batch.fetch_status {
        _ if !is_new || has_explicit_start => MatchState::Active,
        FetchStatus::Unread { .. } => MatchState::Pending,
        _ => {
            batch.notice = Some(NEW_MATCH_NOTICE.into());
            MatchState::Active
        }
    }
}

/// Sets `batch.notice` for a former match. Returns its next state, or `None` if the next run must
/// not consider it.
pub(super) fn update_unmatched_channel(
    channel: &ConfiguredChannel,
    batch: &mut SourceBatch,
    is_excluded: bool,
    has_items: bool,
) -> Option<MatchState> {
    if is_excluded {
        let items = if has_items { ", and its items are listed for the last time" } else { "" };
        batch.notice = Some(format!("now excluded, so it is no longer read{items}"));
        return None;
    }
    if let Some(channel) = channel.get_allowed_channel() {
        let cause = match () {
            () if channel.is_archived => "archived",
            () if !channel.is_member => "the bot has left it",
            () => "no pattern matches it any more",
        };
        batch.notice = Some(format!("{cause}, so it stays in this digest only while it has items"));
    }
    let is_retried =
        batch.has_transient_error || matches!(batch.fetch_status, FetchStatus::Partial { .. });
    Some(if is_retried { MatchState::Active } else { MatchState::Ended })
}
