//! Fetches what `triage_core::access` needs to decide who may see a channel.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use serde::Deserialize;
use triage_core::access::{AccessDecision, Audience, DenialReason, check_access};
use triage_core::id::{ChannelId, UserId};
use triage_core::message::AccountType;

use super::users::ProfileMaxAge;
use super::{ACCESS_TTL, Channel, Workspace};
use crate::client::{ApiError, Method};
use crate::message::Profile;

/// The cache lifetime of channel members' account types. A refresh takes one call per member.
const ACCOUNT_TYPE_TTL: Duration = Duration::from_secs(60);

impl Workspace {
    pub async fn fetch_channel_audience(&self, channel: &Channel) -> Result<Audience, ApiError> {
        let members = self.fetch_members(&channel.visibility.id).await?;
        let mut profiles = Default::default();
        let max_age = ProfileMaxAge { preferred: ACCOUNT_TYPE_TTL, limit: ACCOUNT_TYPE_TTL };
        self.fetch_profiles(&members, max_age, &AtomicUsize::new(0), &mut profiles).await?;
        let users = members.iter().map(|id| (id.clone(), get_account_type(profiles.get(id))));
        Ok(Audience { channel: Some(channel.visibility.clone()), users: users.collect() })
    }

    pub async fn fetch_user_audience(&self, user_id: &UserId) -> Result<Audience, ApiError> {
        let profile = self.find_profile(user_id, ACCESS_TTL).await?;
        Ok(Audience::from_user(user_id.clone(), get_account_type(profile.as_ref())))
    }

    /// Returns `None` if `audience` may see `source`. On an error the caller must withhold
    /// `source`.
    pub async fn check_access(
        &self,
        source: &Channel,
        audience: &Audience,
    ) -> Result<Option<DenialReason>, ApiError> {
        let mut members = None;
        loop {
            match check_access(&source.visibility, members.as_deref(), audience) {
                AccessDecision::Allowed => return Ok(None),
                AccessDecision::Denied(denial) => return Ok(Some(denial)),
                AccessDecision::NeedsMembers => {
                    members = Some(self.fetch_members(&source.visibility.id).await?)
                }
            }
        }
    }

    pub async fn is_channel_member(
        &self,
        channel: &ChannelId,
        user_id: &UserId,
    ) -> Result<bool, ApiError> {
        Ok(self.fetch_members(channel).await?.contains(user_id))
    }

    async fn fetch_members(&self, channel: &ChannelId) -> Result<Arc<BTreeSet<UserId>>, ApiError> {
        #[derive(Deserialize)]
        struct MembersResponse {
            members: Vec<UserId>,
        }
        let fetch = async {
            let mut pages =
                self.api.create_paginator(Method::MEMBERS, vec![("channel", channel.to_string())]);
            let mut members = BTreeSet::new();
            while let Some(page) = pages.fetch_next_page().await? {
                members.extend(page.parse::<MembersResponse>()?.members);
            }
            Ok(Arc::new(members))
        };
        self.members.get_or_fetch(channel, ACCESS_TTL, fetch).await
    }
}

fn get_account_type(profile: Option<&Profile>) -> AccountType {
    profile.map_or(AccountType::Unknown, |profile| profile.account_type)
}
