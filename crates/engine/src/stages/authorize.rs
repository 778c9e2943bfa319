//! Determines which of the configured sources the recipients can access.
//!
//! Invariant: this runs before anything is fetched, and a check that fails withholds its source.

use std::collections::BTreeSet;

use futures_util::future::{OptionFuture, join, join_all};
use triage_core::access::AccessFilter;
use triage_core::id::{ChannelId, SourceId, UserId};
use triage_core::item::ItemSet;
use triage_slack::workspace::{Channel, Workspace};

use super::denial::{AccessDenial, can_open_channel, check_channel_access};
use super::matched_channel::{is_finished_match, resolve_patterns};
use super::replaced_channel::list_replaced_channels;
use super::resolve::{
    ChannelOrigin, ConfiguredChannel, ResolvedChannel, resolve_destination, resolve_reference,
};
use super::share::{explain_withheld_channels, is_shared_by_pattern};
use crate::config::channel_pattern::is_pattern;
use crate::config::{DigestConfig, Sources};
use crate::diagnostics::Diagnostic;
use crate::error::UserError;
use crate::repository::{KnownChannels, SourceCursors};

/// The same for every cause, so that it does not reveal which private channels exist.
const NO_ALLOWED_CHANNEL_MESSAGE: &str = "I could not open that channel for you. \
    Check its name, as in `/triage #support`. \
    If it is private, we both have to be in it: `/invite` adds me.";

/// The recipients of the result. With both `channel` and `user`, a source must be visible to both.
#[derive(Clone, Copy, Default)]
pub struct Recipients<'a> {
    pub channel: Option<&'a Channel>,
    /// The sources that are allowed in `channel` regardless of its audience.
    pub share: &'a [String],
    pub user: Option<&'a UserId>,
    /// The digest's `post_to`. A user who can open it can also access the feeds and the team
    /// context.
    pub destination: Option<&'a Channel>,
}

impl<'a> Recipients<'a> {
    pub fn from_digest(digest: &'a DigestConfig, destination: &'a Channel) -> Self {
        let destination = Some(destination);
        Self { channel: destination, share: &digest.share, user: None, destination }
    }
}

/// How a run treats channels that it cannot fetch.
#[derive(Clone, Copy, PartialEq)]
pub enum SourcePolicy {
    /// Each is reported in the digest.
    Report,
    /// It is a user error if no source exists, since then the config is wrong.
    RequireExisting,
    /// The user typed the names, so each may be repeated, and it is a user error if none is allowed.
    TypedByUser,
}

pub struct SourceAccess {
    /// Named channels in the config's order, then matches by name, without duplicates.
    pub channels: Vec<ConfiguredChannel>,
    pub allowed_source_ids: BTreeSet<SourceId>,
    /// Whether the recipients can access the digest's feeds, `focus`, context files and items.
    pub(super) allows_team_context: bool,
    /// Replaces the diagnostics of the withheld channels, if there are several.
    pub(super) withheld_diagnostic: Option<Diagnostic>,
    /// The sources of unfinished items, once `remove_finished_matches` has run.
    pub(super) active_source_ids: BTreeSet<SourceId>,
}

impl SourceAccess {
    pub fn to_filter(&self) -> AccessFilter {
        AccessFilter::new(self.allowed_source_ids.clone(), self.allows_team_context)
    }

    /// Whether a channel is denied only because Slack is unavailable.
    pub(crate) fn has_outage(&self) -> bool {
        self.channels.iter().filter_map(ConfiguredChannel::get_denial).any(AccessDenial::is_outage)
    }

    /// Removes the former matches that the digest no longer includes. `items` includes hidden
    /// items.
    pub(crate) fn remove_finished_matches(&mut self, cursors: &SourceCursors, items: &ItemSet) {
        self.active_source_ids = items.collect_active_source_ids();
        self.channels.retain(|channel| {
            let id = channel.to_source().id;
            let is_finished =
                is_finished_match(channel, cursors, self.active_source_ids.contains(&id));
            if is_finished {
                self.allowed_source_ids.remove(&id);
            }
            !is_finished
        });
    }

    pub(crate) fn enforce_policy(&mut self, policy: SourcePolicy) -> Result<(), UserError> {
        let iter_denials = || self.channels.iter().filter_map(ConfiguredChannel::get_denial);
        let has_no_source = self.allowed_source_ids.is_empty();
        match policy {
            SourcePolicy::RequireExisting
                if has_no_source
                    && !self.channels.is_empty()
                    && iter_denials().all(AccessDenial::is_not_found) =>
            {
                let explanations: Vec<_> =
                    iter_denials().map(|denial| &*denial.explanation).collect();
                return Err(UserError::new(explanations.join("\n")));
            }
            SourcePolicy::TypedByUser if has_no_source => {
                return Err(UserError::new(NO_ALLOWED_CHANNEL_MESSAGE));
            }
            SourcePolicy::TypedByUser => self.channels.iter_mut().for_each(use_typed_name),
            SourcePolicy::Report | SourcePolicy::RequireExisting => {}
        }
        Ok(())
    }
}

/// Makes a private channel indistinguishable from one that does not exist.
fn use_typed_name(channel: &mut ConfiguredChannel) {
    if let Some(denial) = channel.get_denial().filter(|denial| !denial.can_name_channel) {
        channel.resolved = ResolvedChannel::Unresolved(AccessDenial {
            reason: "check its name and, if it is private, that both you and the bot are in it"
                .into(),
            can_name_channel: true,
            ..denial.clone()
        });
    }
}

pub async fn authorize_sources(
    slack: &Workspace,
    sources: &Sources,
    recipients: Recipients<'_>,
    known_channels: &KnownChannels,
) -> SourceAccess {
    let channel_audience = recipients.channel.map(|channel| slack.fetch_channel_audience(channel));
    let channel_audience = &OptionFuture::from(channel_audience).await;
    let user_audience = recipients.user.map(|user| slack.fetch_user_audience(user));
    let user_audience = &OptionFuture::from(user_audience).await;
    let shared = recipients
        .share
        .iter()
        .filter(|reference| !is_pattern(reference))
        .map(|reference| resolve_reference(slack, reference, known_channels));
    let shared_ids: &BTreeSet<ChannelId> = &join_all(shared)
        .await
        .into_iter()
        .flatten()
        .map(|channel| channel.visibility.id)
        .collect();

    let resolve_channel = |reference: String, origin| async move {
        let resolved = match resolve_reference(slack, &reference, known_channels).await {
            Ok(channel) => ResolvedChannel::Allowed(channel),
            Err(error) => {
                let was_public =
                    known_channels.get(&reference).is_some_and(|known| known.is_public);
                ResolvedChannel::Unresolved(AccessDenial::from_lookup_error(&error, was_public))
            }
        };
        ConfiguredChannel { reference, origin, resolved }
    };
    let named = (sources.iter_named_channels())
        .map(|reference| resolve_channel(reference.clone(), ChannelOrigin::Named));
    let (mut channels, matched) =
        join(join_all(named), resolve_patterns(slack, sources, known_channels)).await;
    let replaced = list_replaced_channels(&channels, known_channels);
    channels.extend(matched);
    for (id, former_reference) in replaced {
        channels
            .push(resolve_channel(id.to_string(), ChannelOrigin::Replaced(former_reference)).await);
    }
    let mut listed_ids = BTreeSet::new();
    channels.retain(|channel| listed_ids.insert(channel.to_source().id));

    let is_shared = |source: &Channel| {
        let matches_source = |destination| {
            recipients
                .share
                .iter()
                .any(|pattern| is_shared_by_pattern(pattern, source, destination))
        };
        shared_ids.contains(&source.visibility.id) || recipients.channel.is_some_and(matches_source)
    };
    let authorize_channel = |mut configured: ConfiguredChannel| async move {
        if let ResolvedChannel::Allowed(channel) = &configured.resolved {
            let audiences =
                channel_audience.iter().filter(|_| !is_shared(channel)).chain(user_audience);
            if let Some(denial) = check_channel_access(slack, channel, audiences.collect()).await {
                configured.resolved = ResolvedChannel::Denied(channel.clone(), denial);
            }
        }
        configured
    };
    let mut channels = join_all(channels.into_iter().map(authorize_channel)).await;
    let withheld_diagnostic = (recipients.channel).and_then(|destination| {
        explain_withheld_channels(&mut channels, recipients.share, destination)
    });

    let allows_team_context = match (recipients.user, recipients.destination) {
        (None, _) => true,
        (Some(user), Some(destination)) => can_open_channel(slack, user, destination).await,
        (Some(_), None) => false,
    };
    let feed_ids =
        sources.feeds.iter().filter(|_| allows_team_context).map(|feed| feed.source().id);
    let allowed_source_ids = (channels.iter().filter_map(ConfiguredChannel::get_allowed_channel))
        .map(|channel| channel.to_source().id)
        .chain(feed_ids)
        .collect();
    SourceAccess {
        channels,
        allowed_source_ids,
        allows_team_context,
        withheld_diagnostic,
        active_source_ids: BTreeSet::new(),
    }
}

/// Returns the access filter of `user` for `digest`. `share` does not apply.
pub async fn authorize_user(
    slack: &Workspace,
    digest: &DigestConfig,
    user: &UserId,
    known_channels: &KnownChannels,
) -> AccessFilter {
    let destination = resolve_destination(slack, digest, known_channels).await.ok();
    let recipients =
        Recipients { user: Some(user), destination: destination.as_ref(), ..Recipients::default() };
    authorize_sources(slack, &digest.sources, recipients, known_channels).await.to_filter()
}
