//! Resolves channel references, with one listing for all of a run's channels.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Deserialize;
use triage_core::id::ChannelId;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

use super::channel::{Channel, ChannelListKind, ChannelReference};
use super::{ACCESS_TTL, DIRECTORY_TTL, NAME_TTL, Workspace};
use crate::client::{ApiError, Method, PAGE_SIZE};

/// Slack's limit on a channel's name.
const MAX_NAME_CHARS: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChannelError {
    /// `suggestion` is a similar public channel name, without `#`.
    #[error("the bot cannot find the channel {reference}; {}", format_remediation(.suggestion.as_deref()))]
    NotFound { reference: String, suggestion: Option<String> },
    #[error(transparent)]
    Api(#[from] ApiError),
}

fn format_remediation(suggestion: Option<&str>) -> String {
    let hint = suggestion.map_or("check the name".to_owned(), |name| format!("try #{name}"));
    format!("{hint} or, if it is private, invite the bot there with /invite")
}

impl Workspace {
    /// `reference` is a name, an id, a link or a mention. `previous_id` is the id that it resolved
    /// to in an earlier run, which is used unless the bot is in another channel of that name.
    pub async fn resolve_channel(
        &self,
        reference: &str,
        previous_id: Option<&ChannelId>,
    ) -> Result<Channel, ChannelError> {
        let parsed_reference = ChannelReference::parse(reference);
        let joined = self.fetch_channel_list(ChannelListKind::Joined).await?;
        if let Some(channel) = joined.iter().find(|channel| parsed_reference.matches(channel)) {
            return Ok(channel.clone());
        }
        if let Some(id) = &parsed_reference.id
            && let Some(channel) = self.fetch_channel_by_id(id).await?
        {
            return Ok(channel);
        }
        let previous_channel = match previous_id {
            Some(id) => self.fetch_channel_by_id(id).await?.map(|channel| {
                let renamed_from =
                    parsed_reference.name.clone().filter(|_| !parsed_reference.matches(&channel));
                Channel { renamed_from, ..channel }
            }),
            None => None,
        };
        // A newer channel may reuse an archived channel's old name.
        let is_superseded =
            |channel: &Channel| channel.is_archived && channel.renamed_from.is_some();
        if let Some(channel) = previous_channel.clone().filter(|channel| !is_superseded(channel)) {
            return Ok(channel);
        }
        let reference = truncate_with_ellipsis(&to_single_line(reference), 2 * MAX_NAME_CHARS);
        // `joined` lists a new channel once the bot is invited, unless the server lacks that list.
        let cached_miss = self.missing_channels.get(&reference, DIRECTORY_TTL);
        let suggestion = match cached_miss.filter(|_| !joined.is_empty()) {
            Some(suggestion) => suggestion,
            None => {
                let visible = self.fetch_channel_list(ChannelListKind::Visible).await?;
                if let Some(channel) = visible.iter().find(|it| parsed_reference.matches(it)) {
                    return Ok(channel.clone());
                }
                let name = parsed_reference.name;
                let suggestion = name.and_then(|name| find_similar_public_name(&name, &visible));
                if visible.len() > PAGE_SIZE {
                    self.missing_channels.insert(
                        reference.clone(),
                        suggestion.clone(),
                        Duration::ZERO,
                    );
                    self.has_unsaved_directory.store(true, Ordering::Relaxed);
                }
                suggestion
            }
        };
        previous_channel.ok_or(ChannelError::NotFound { reference, suggestion })
    }

    /// Returns the unarchived channels that the bot is in, by name.
    pub async fn list_joined_channels(&self) -> Result<Vec<Channel>, ApiError> {
        let mut listed = self.fetch_channel_list(ChannelListKind::Joined).await?;
        // The list is also empty if the server lacks users.conversations.
        if listed.is_empty() {
            listed = self.fetch_channel_list(ChannelListKind::Visible).await?;
        }
        Ok(select_active_channels(&listed, true))
    }

    /// Returns the unarchived public channels that the bot is not in, by name.
    pub async fn list_unjoined_channels(&self) -> Result<Vec<Channel>, ApiError> {
        Ok(select_active_channels(&self.fetch_channel_list(ChannelListKind::Visible).await?, false))
    }

    /// Returns the name for a mention of `id`. Returns `None` for a private channel, whose name not
    /// every reader may see.
    pub(super) async fn fetch_public_name(&self, id: &ChannelId) -> Option<String> {
        let fetch = async {
            let channel = self.fetch_channel_by_id(id).await?;
            Ok(channel.filter(|channel| channel.visibility.is_public).map(|channel| channel.name))
        };
        self.channel_names.get_or_fetch(id, NAME_TTL, fetch).await.ok()?
    }

    async fn fetch_channel_by_id(&self, id: &ChannelId) -> Result<Option<Channel>, ApiError> {
        #[derive(Deserialize)]
        struct ChannelInfoResponse {
            channel: Channel,
        }
        for listing in [ChannelListKind::Joined, ChannelListKind::Visible] {
            let listed = self.channel_lists.get(&listing, ACCESS_TTL).unwrap_or_default();
            if let Some(channel) = listed.iter().find(|channel| channel.visibility.id == *id) {
                return Ok(Some(channel.clone()));
            }
        }
        let fetch = async {
            let response = self
                .api
                .call_with_retry(Method::CHANNEL_INFO, &[("channel", id.to_string())])
                .await?;
            Ok(response.parse::<ChannelInfoResponse>()?.channel)
        };
        match self.channels.get_or_fetch(id, ACCESS_TTL, fetch).await {
            Err(error) if error.code() == Some("channel_not_found") => Ok(None),
            result => result.map(Some),
        }
    }

    async fn fetch_channel_list(
        &self,
        listing: ChannelListKind,
    ) -> Result<Arc<[Channel]>, ApiError> {
        let fetch = async {
            match listing {
                ChannelListKind::Visible => self.list_channels(Method::CHANNEL_LIST).await,
                ChannelListKind::Joined => {
                    match self.list_channels(Method::JOINED_CHANNELS).await {
                        Err(error) if is_unknown_method(&error) => Ok(Arc::default()),
                        result => result,
                    }
                }
            }
        };
        self.channel_lists.get_or_fetch(&listing, ACCESS_TTL, fetch).await
    }

    async fn list_channels(&self, method: Method) -> Result<Arc<[Channel]>, ApiError> {
        #[derive(Deserialize)]
        struct ChannelListResponse {
            channels: Vec<Channel>,
        }
        let form = vec![
            ("types", "public_channel,private_channel".to_owned()),
            // Required for an organisation-wide token, and ignored for any other.
            ("team_id", self.identity.team_id.clone()),
        ];
        let (mut pages, mut channels) = (self.api.create_paginator(method, form), Vec::new());
        while let Some(page) = pages.fetch_next_page().await? {
            channels.extend(page.parse::<ChannelListResponse>()?.channels);
        }
        Ok(channels.into())
    }
}

fn select_active_channels(channels: &[Channel], is_member: bool) -> Vec<Channel> {
    let is_selected = |channel: &&Channel| channel.is_member == is_member && !channel.is_archived;
    let mut selected: Vec<_> = channels.iter().filter(is_selected).cloned().collect();
    selected.sort_by(|left, right| left.name.cmp(&right.name));
    selected
}

/// Emulators lack users.conversations.
fn is_unknown_method(error: &ApiError) -> bool {
    error.code() == Some("unknown_method") || matches!(error, ApiError::Status { status: 404, .. })
}

fn find_similar_public_name(name: &str, channels: &[Channel]) -> Option<String> {
    let name = truncate_with_ellipsis(name, MAX_NAME_CHARS);
    let active_channels =
        channels.iter().filter(|channel| channel.visibility.is_public && !channel.is_archived);
    active_channels
        .map(|channel| (strsim::normalized_damerau_levenshtein(&name, &channel.name), channel))
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, channel)| channel.name.clone())
}
