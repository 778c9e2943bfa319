//! Channels, and references to them by name, id or link.

use std::collections::BTreeSet;

use serde::Deserialize;
use triage_core::access::{ChannelVisibility, GridSharing};
use triage_core::id::ChannelId;
use triage_core::source::{Source, SourceKind};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "RawChannel")]
pub struct Channel {
    pub visibility: ChannelVisibility,
    /// Without `#`.
    pub name: String,
    /// Only a hint: access is determined by whether the history request succeeds.
    pub is_member: bool,
    pub is_archived: bool,
    /// The requested name, if the channel has since been renamed.
    pub renamed_from: Option<String>,
}

impl Channel {
    pub fn to_source(&self) -> Source {
        let name = format!("#{}", self.name);
        Source { id: (&self.visibility.id).into(), name, kind: SourceKind::Channel }
    }

    /// Whether `reference`, a user-supplied name, id or link, identifies this channel.
    pub fn matches_reference(&self, reference: &str) -> bool {
        ChannelReference::parse(reference).matches(self)
    }

    /// Returns the digest's notice for a renamed or archived channel.
    pub(super) fn build_notice(&self) -> Option<String> {
        let renamed = self.renamed_from.as_ref();
        let renamed =
            renamed.map(|old_name| format!("renamed from #{old_name}; update the config"));
        let archived = self.is_archived.then(|| "archived, so it gets no new messages".to_owned());
        renamed.into_iter().chain(archived).reduce(|first, second| format!("{first}; {second}"))
    }
}

#[derive(Deserialize)]
struct RawChannel {
    id: ChannelId,
    name: Option<String>,
    is_private: Option<bool>,
    is_im: Option<bool>,
    is_member: Option<bool>,
    is_archived: Option<bool>,
    is_ext_shared: Option<bool>,
    is_pending_ext_shared: Option<bool>,
    is_org_shared: Option<bool>,
    is_global_shared: Option<bool>,
    internal_team_ids: Option<BTreeSet<String>>,
    shared_team_ids: Option<BTreeSet<String>>,
}

impl From<RawChannel> for Channel {
    fn from(channel: RawChannel) -> Self {
        let is_true = |flag| flag == Some(true);
        let is_public = channel.is_private == Some(false) && !is_true(channel.is_im);
        // `shared_team_ids` may contain the organisation's id (`E…`) in place of its workspaces.
        let lists_workspaces =
            |ids: &BTreeSet<String>| !ids.is_empty() && ids.iter().all(|id| id.starts_with('T'));
        let workspace_ids = [channel.internal_team_ids, channel.shared_team_ids]
            .into_iter()
            .flatten()
            .find(lists_workspaces);
        let grid_sharing = match workspace_ids {
            _ if is_true(channel.is_global_shared) => Some(GridSharing::AllWorkspaces),
            _ if !is_true(channel.is_org_shared) => None,
            Some(ids) => Some(GridSharing::Workspaces(ids)),
            None => Some(GridSharing::Unknown),
        };
        Self {
            name: channel.name.unwrap_or_else(|| channel.id.to_string()),
            visibility: ChannelVisibility {
                id: channel.id,
                is_public,
                is_externally_shared: is_true(channel.is_ext_shared)
                    || is_true(channel.is_pending_ext_shared),
                grid_sharing,
            },
            // users.conversations omits `is_member`.
            is_member: channel.is_member.unwrap_or(true),
            is_archived: is_true(channel.is_archived),
            renamed_from: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ChannelListKind {
    /// The channels that the bot is a member of. This list is short and nearly always sufficient.
    Joined,
    Visible,
}

/// An ambiguous reference such as `CUSTOMERS` sets both `id` and `name`.
#[derive(Debug, PartialEq)]
pub(super) struct ChannelReference {
    pub id: Option<ChannelId>,
    /// In lower case, as Slack stores names.
    pub name: Option<String>,
}

impl ChannelReference {
    pub fn parse(text: &str) -> Self {
        let text = text.trim().trim_start_matches('<').trim_end_matches('>');
        let text = text.split(['|', '?']).next().unwrap_or_default();
        if text.contains('/') {
            return Self { id: text.split('/').find_map(parse_channel_id), name: None };
        }
        let text = text.trim_start_matches('#').trim();
        Self { id: parse_channel_id(text), name: Some(text.to_lowercase()) }
    }

    pub fn matches(&self, channel: &Channel) -> bool {
        self.id.as_ref() == Some(&channel.visibility.id)
            || self.name.as_ref().is_some_and(|name| {
                *name == channel.name || name.eq_ignore_ascii_case(channel.visibility.id.as_str())
            })
    }
}

fn parse_channel_id(text: &str) -> Option<ChannelId> {
    let is_id = text.starts_with(['C', 'G', 'D'])
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    is_id.then(|| text.into())
}
