//! The bot's access to one workspace: channels, users, reading and posting.
//!
//! A long-lived service shares one `Workspace` between runs, so every cache expires and is bounded.

mod audience;
mod cache;
mod channel;
mod channel_lookup;
mod directory;
mod fetch_errors;
mod history_buffer;
mod history_pages;
mod identity;
mod marker_scan;
mod markers;
mod page;
mod post;
mod prefetch;
mod read;
mod scan;
mod scan_range;
mod snapshot;
mod snapshot_store;
mod threads;
mod user_group;
mod user_group_lookup;
mod user_listing;
mod users;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use triage_core::id::{ChannelId, MessageId, UserId};

use crate::client::{ApiClient, ApiError, SlidingWindowLimiter};
use crate::message::{Profile, build_permalink};
use cache::Cache;
pub use channel::Channel;
use channel::ChannelListKind;
pub use channel_lookup::ChannelError;
pub use directory::Directory;
pub use identity::Identity;
use marker_scan::MarkerScan;
pub use post::PostPermit;
pub use snapshot::{ChannelActivity, SnapshotPolicy};
use snapshot_store::SnapshotStore;
pub use user_group::UserGroup;
pub use user_group_lookup::{UserGroupError, UserOrGroup};
use user_listing::UserListing;

/// The cache lifetime of a channel's visibility and members.
const ACCESS_TTL: Duration = Duration::from_secs(5);
/// The cache lifetime of a name.
const NAME_TTL: Duration = Duration::from_secs(3600);
/// The cache lifetime of a result that takes a listing of all users or all channels.
pub const DIRECTORY_TTL: Duration = Duration::from_hours(24);
/// The maximum number of concurrent calls per task.
const CONCURRENCY: usize = 16;

const CHANNEL_CACHE_CAPACITY: usize = 2_000;
const MEMBER_LIST_CACHE_CAPACITY: usize = 64;
const PROFILE_CACHE_CAPACITY: usize = 50_000;

pub struct Workspace {
    api: ApiClient,
    identity: Identity,
    channel_lists: Cache<ChannelListKind, Arc<[Channel]>>,
    channels: Cache<ChannelId, Channel>,
    channel_names: Cache<ChannelId, Option<String>>,
    members: Cache<ChannelId, Arc<BTreeSet<UserId>>>,
    /// `None` for a user that Slack did not find.
    profiles: Cache<UserId, Option<Profile>>,
    user_listing: tokio::sync::Mutex<UserListing>,
    /// The numbers of names that tasks without and with a `CallPriority` wait for.
    pending_names: AtomicUsize,
    pending_digest_names: AtomicUsize,
    /// The references that a long listing did not contain, each with a similar name.
    missing_channels: Cache<String, Option<String>>,
    has_unsaved_directory: AtomicBool,
    snapshots: SnapshotStore,
    marker_scans: quick_cache::sync::Cache<ChannelId, Arc<tokio::sync::Mutex<MarkerScan>>>,
    user_groups: Cache<(), Arc<[UserGroup]>>,
    group_members: Cache<String, Arc<[UserId]>>,
    post_limiters: quick_cache::sync::Cache<String, Arc<SlidingWindowLimiter>>,
    is_metadata_rejected: AtomicBool,
}

impl Workspace {
    pub async fn connect(api: ApiClient) -> Result<Self, ApiError> {
        let identity = Identity::fetch(&api).await?;
        Ok(Self {
            api,
            identity,
            channel_lists: Cache::new(2),
            channels: Cache::new(CHANNEL_CACHE_CAPACITY),
            channel_names: Cache::new(CHANNEL_CACHE_CAPACITY),
            members: Cache::new(MEMBER_LIST_CACHE_CAPACITY),
            profiles: Cache::new(PROFILE_CACHE_CAPACITY),
            user_groups: Cache::new(1),
            user_listing: tokio::sync::Mutex::default(),
            pending_names: AtomicUsize::new(0),
            pending_digest_names: AtomicUsize::new(0),
            missing_channels: Cache::new(CHANNEL_CACHE_CAPACITY),
            has_unsaved_directory: AtomicBool::new(false),
            snapshots: SnapshotStore::default(),
            marker_scans: quick_cache::sync::Cache::new(CHANNEL_CACHE_CAPACITY),
            group_members: Cache::new(MEMBER_LIST_CACHE_CAPACITY),
            post_limiters: quick_cache::sync::Cache::new(CHANNEL_CACHE_CAPACITY),
            is_metadata_rejected: AtomicBool::new(false),
        })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Checks that Slack still accepts the token.
    pub async fn check_token(&self) -> Result<(), ApiError> {
        Identity::fetch(&self.api).await.map(drop)
    }

    /// Clears cached channel visibility and members, so that a run does not use an earlier run's
    /// data.
    pub fn clear_access_caches(&self) {
        self.channel_lists.clear();
        self.channels.clear();
        self.members.clear();
    }

    pub fn build_permalink(&self, channel: &ChannelId, message: &MessageId) -> String {
        build_permalink(&self.identity.url, channel, message)
    }
}
