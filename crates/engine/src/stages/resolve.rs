//! Resolves the channel references of the config to channels.

use triage_core::id::ChannelId;
use triage_core::source::{Source, SourceKind};
use triage_slack::workspace::{Channel, ChannelError, Workspace};

use super::denial::AccessDenial;
use crate::config::channel_pattern::matches_channel;
use crate::config::{DigestConfig, Sources};
use crate::error::{Error, Result, UserError};
use crate::repository::{KnownChannel, KnownChannels};

pub struct ConfiguredChannel {
    /// The configured value if `origin` is `Named` or `UnresolvedPattern`, otherwise the id.
    pub reference: String,
    pub(super) origin: ChannelOrigin,
    pub(super) resolved: ResolvedChannel,
}

/// The reason that a run includes a channel.
#[derive(Clone, PartialEq)]
pub(super) enum ChannelOrigin {
    Named,
    /// Holds the reference that resolved to this channel until another channel was given its name.
    Replaced(String),
    /// Holds the pattern.
    Matched(String),
    /// A pattern matched the channel in an earlier run, and none does now.
    Unmatched {
        is_excluded: bool,
    },
    /// Represents all channels of a pattern, which could not be listed or do not exist.
    UnresolvedPattern,
}

pub(super) enum ResolvedChannel {
    Allowed(Channel),
    /// The recipients cannot access the channel, or the access check failed.
    Denied(Channel, AccessDenial),
    /// The lookup failed.
    Unresolved(AccessDenial),
}

impl ConfiguredChannel {
    pub(super) fn get_former_reference(&self) -> Option<&String> {
        match &self.origin {
            ChannelOrigin::Replaced(reference) => Some(reference),
            _ => None,
        }
    }

    /// Whether the recipients' lack of access is the reason that the channel is not read.
    pub fn is_withheld(&self) -> bool {
        self.get_denial().is_some_and(|denial| denial.audience_cause.is_some())
    }

    pub fn get_channel(&self) -> Option<&Channel> {
        match &self.resolved {
            ResolvedChannel::Allowed(channel) | ResolvedChannel::Denied(channel, _) => {
                Some(channel)
            }
            ResolvedChannel::Unresolved(_) => None,
        }
    }

    pub fn get_allowed_channel(&self) -> Option<&Channel> {
        self.get_channel().filter(|_| self.get_denial().is_none())
    }

    pub(super) fn get_denial(&self) -> Option<&AccessDenial> {
        match &self.resolved {
            ResolvedChannel::Allowed(_) => None,
            ResolvedChannel::Denied(_, denial) | ResolvedChannel::Unresolved(denial) => {
                Some(denial)
            }
        }
    }

    pub(super) fn to_source(&self) -> Source {
        self.get_channel().map(Channel::to_source).unwrap_or_else(|| Source {
            id: self.reference.as_str().into(),
            name: format!("#{}", self.reference.trim_start_matches('#')),
            kind: SourceKind::Channel,
        })
    }
}

/// Falls back to the id in `known_channels` if the channel has been renamed.
pub(super) async fn resolve_reference(
    slack: &Workspace,
    reference: &str,
    known_channels: &KnownChannels,
) -> Result<Channel, ChannelError> {
    slack.resolve_channel(reference, known_channels.get(reference).map(|known| &known.id)).await
}

/// Resolves `digest.post_to`.
pub async fn resolve_destination(
    slack: &Workspace,
    digest: &DigestConfig,
    known_channels: &KnownChannels,
) -> Result<Channel> {
    resolve_reference(slack, &digest.post_to, known_channels).await.map_err(|error| match error {
        ChannelError::NotFound { .. } => UserError::new(format!("post_to: {error}")).into(),
        error => Error::Destination(error),
    })
}

/// Returns the first pattern of `sources` that selects `channel`, if the bot is in it.
pub fn find_matching_pattern<'a>(
    sources: &'a Sources,
    channel: &Channel,
    known_channels: &KnownChannels,
) -> Option<&'a String> {
    let pattern = sources.iter_patterns().find(|pattern| matches_channel(pattern, channel))?;
    (!is_excluded(sources, &channel.visibility.id, Some(channel), known_channels))
        .then_some(pattern)
}

/// `channel` is `None` if the bot can no longer look up `id`.
pub(super) fn is_excluded(
    sources: &Sources,
    id: &ChannelId,
    channel: Option<&Channel>,
    known_channels: &KnownChannels,
) -> bool {
    sources.exclusions.iter().flatten().any(|reference| {
        reference == id.as_str()
            || channel.is_some_and(|channel| matches_channel(reference, channel))
            || known_channels.get(reference).is_some_and(|known| known.id == *id)
    })
}

/// Whether the next run of a digest with `sources` includes `channel`, regardless of access.
pub fn is_source_channel(
    sources: &Sources,
    channel: &Channel,
    known_channels: &KnownChannels,
) -> bool {
    let id = &channel.visibility.id;
    let is_known_source = |(key, known): (&String, &KnownChannel)| match known.match_state {
        _ if known.id != *id => false,
        Some(_) => {
            sources.iter_patterns().next().is_some()
                && !is_excluded(sources, id, Some(channel), known_channels)
        }
        None => sources.channels.contains(known.former_reference.as_ref().unwrap_or(key)),
    };
    sources.iter_named_channels().any(|reference| channel.matches_reference(reference))
        || (channel.is_member && find_matching_pattern(sources, channel, known_channels).is_some())
        || known_channels.iter().any(is_known_source)
}
