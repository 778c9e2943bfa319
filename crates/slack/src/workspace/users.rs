//! Fetches user profiles individually, or through users.list when that takes fewer calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use triage_core::id::UserId;

use super::user_listing::{PendingLookups, UserListing};
use super::{ACCESS_TTL, CONCURRENCY, Workspace};
use crate::client::{ApiError, Method, PAGE_SIZE};
use crate::message::Profile;

/// Up to this many users, of all concurrent tasks, are always fetched individually.
const MAX_INDIVIDUAL_LOOKUPS: usize = 40;
/// If users.list fails, up to this many users are fetched individually: two minutes of its limit.
const MAX_FALLBACK_LOOKUPS: usize = 200;
const LIST_RETRY_DELAYS: [Duration; 3] =
    [Duration::from_secs(4), Duration::from_secs(8), Duration::from_secs(16)];
/// One page of users.list uses the same fraction of its rate limit as this many users.info calls.
const LOOKUPS_PER_PAGE: usize =
    Method::USER_INFO.calls_per_minute / Method::USER_LIST.calls_per_minute;

#[derive(Clone, Copy)]
pub(super) struct ProfileMaxAge {
    pub preferred: Duration,
    /// Applies in a large workspace, and when too many profiles need an individual lookup.
    pub limit: Duration,
}

impl Workspace {
    pub async fn fetch_profile(&self, user_id: &UserId) -> Result<Profile, ApiError> {
        self.find_profile(user_id, ACCESS_TTL).await?.ok_or_else(|| ApiError::Rejected {
            method: Method::USER_INFO.name,
            code: "user_not_found".to_owned(),
            required_scope: None,
        })
    }

    pub(super) async fn find_profile(
        &self,
        user_id: &UserId,
        max_age: Duration,
    ) -> Result<Option<Profile>, ApiError> {
        #[derive(Deserialize)]
        struct UserInfoResponse<'a> {
            #[serde(borrow)]
            user: &'a RawValue,
        }
        let fetch = async {
            match self
                .api
                .call_with_retry(Method::USER_INFO, &[("user", user_id.to_string())])
                .await
            {
                Ok(response) => Ok(Some(Profile::from_user(
                    response.parse::<UserInfoResponse>()?.user,
                    &self.identity.to_team_identity(),
                ))),
                Err(error) => match error.code() {
                    Some("user_not_found" | "user_not_visible") => Ok(None),
                    _ => Err(error),
                },
            }
        };
        self.profiles.get_or_fetch(user_id, max_age, fetch).await
    }

    /// Adds the profiles of `user_ids` to `found`, which keeps partial results after an error or a
    /// timeout. The lookups that share `pending_total` count together towards a listing.
    pub(super) async fn fetch_profiles(
        &self,
        user_ids: &BTreeSet<UserId>,
        max_age: ProfileMaxAge,
        pending_total: &AtomicUsize,
        found: &mut HashMap<UserId, Profile>,
    ) -> Result<(), ApiError> {
        let mut missing = user_ids.clone();
        let is_large = self.profiles.count_entries() > PAGE_SIZE;
        let cache_age = if is_large { max_age.limit } else { max_age.preferred };
        self.take_cached_profiles(&mut missing, cache_age, found);
        let mut pending = PendingLookups::new(pending_total, missing.len());
        if !missing.is_empty() && pending.get_total() > MAX_INDIVIDUAL_LOOKUPS {
            self.list_users(&mut missing, &mut pending, max_age.limit, found).await?;
        }
        let max_age = max_age.preferred;
        let mut lookups = stream::iter(missing)
            .map(|user_id| async move { (self.find_profile(&user_id, max_age).await, user_id) })
            .buffer_unordered(CONCURRENCY);
        let mut failures = Vec::new();
        while let Some((result, user_id)) = lookups.next().await {
            match result {
                Ok(profile) => found.extend(profile.map(|profile| (user_id, profile))),
                Err(error) => failures.push(error),
            }
            // This many failures indicate an outage rather than a problem with individual users.
            if failures.len() >= CONCURRENCY {
                break;
            }
        }
        failures.pop().map_or(Ok(()), Err)
    }

    /// Moves each user whose profile is cached from `missing` to `found`.
    fn take_cached_profiles(
        &self,
        missing: &mut BTreeSet<UserId>,
        max_age: Duration,
        found: &mut HashMap<UserId, Profile>,
    ) {
        missing.retain(|user_id| {
            let Some(profile) = self.profiles.get(user_id, max_age) else { return true };
            found.extend(profile.map(|profile| (user_id.clone(), profile)));
            false
        });
    }

    /// Moves users from `missing` to `found`, and continues the listing of all users until that
    /// costs as much as the individual lookups of all waiting tasks.
    async fn list_users(
        &self,
        missing: &mut BTreeSet<UserId>,
        pending: &mut PendingLookups<'_>,
        max_age: Duration,
        found: &mut HashMap<UserId, Profile>,
    ) -> Result<(), ApiError> {
        self.take_cached_profiles(missing, max_age, found);
        pending.set_count(missing.len());
        if missing.is_empty() {
            return Ok(());
        }
        let mut listing = self.user_listing.lock().await;
        if listing.started.is_some_and(|started| started.elapsed() >= max_age) {
            *listing = UserListing::default();
        }
        let (mut delays, mut lookup_cost, mut peak_count) = (LIST_RETRY_DELAYS.into_iter(), 0, 0);
        loop {
            self.take_cached_profiles(missing, max_age, found);
            pending.set_count(missing.len());
            peak_count = pending.get_total().max(peak_count);
            let is_cheaper = peak_count > lookup_cost.max(MAX_INDIVIDUAL_LOOKUPS);
            if missing.is_empty() || !is_cheaper || listing.is_complete() {
                return Ok(());
            }
            lookup_cost += LOOKUPS_PER_PAGE;
            if let Err(error) = self.fetch_user_page(&mut listing).await {
                // The cursor may have expired.
                *listing = UserListing::default();
                match delays.next().filter(|_| error.is_transient()) {
                    _ if missing.len() <= MAX_FALLBACK_LOOKUPS => return Ok(()),
                    Some(delay) => tokio::time::sleep(delay).await,
                    None => return Err(error),
                }
            }
        }
    }

    /// Caches every user on the next page of `listing`.
    async fn fetch_user_page(&self, listing: &mut UserListing) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct UserListResponse<'a> {
            #[serde(borrow)]
            members: Vec<&'a RawValue>,
        }
        #[derive(Deserialize)]
        struct ListedUser {
            id: UserId,
        }
        let mut form = vec![("team_id", self.identity.team_id.clone())];
        form.extend(listing.next_cursor.clone().map(|cursor| ("cursor", cursor)));
        let mut pages = self.api.create_paginator(Method::USER_LIST, form);
        let Some(page) = pages.fetch_next_page().await? else { return Ok(()) };
        for user in page.parse::<UserListResponse>()?.members {
            if let Ok(ListedUser { id }) = serde_json::from_str(user.get()) {
                let profile = Profile::from_user(user, &self.identity.to_team_identity());
                self.profiles.insert(id, Some(profile), Duration::ZERO);
            }
        }
        listing.started.get_or_insert_with(Instant::now);
        listing.next_cursor = pages.get_next_cursor();
        // A listing of one page is cheaper to repeat than to store.
        self.has_unsaved_directory.fetch_or(listing.next_cursor.is_some(), Ordering::Relaxed);
        Ok(())
    }
}
